//! A live view of a report.

use std::io::{self, IsTerminal, LineWriter, Write};
use std::time::Duration;

use fanlane::{Clock, Report};
use fanlane_smol::SmolClock;
use futures_lite::future;
use indicatif::{ProgressBar, ProgressStyle};

/// Awaits `work`, and meanwhile shows the report's progress in `bar`, which draws only if
/// standard error is a terminal. Print through [`print_beside`] while it runs.
pub async fn with_progress<T>(
    bar: &ProgressBar,
    report: &Report,
    work: impl Future<Output = T>,
) -> T {
    let template = match bar.length() {
        Some(_) => "{elapsed_precise} {bar:24} {pos}/{len}: {msg}",
        None => "{elapsed_precise} {spinner} {pos} done: {msg}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    let draw = async {
        loop {
            let now = report.progress();
            bar.set_position(now.done + now.failed);
            let (failed, running, waiting) = (now.failed, now.running, now.waiting);
            bar.set_message(format!("{failed} failed, {running} running, {waiting} waiting"));
            SmolClock.sleep(Duration::from_millis(100)).await;
        }
    };
    let output = future::or(work, draw).await;
    bar.finish_and_clear();
    output
}

/// Standard output, written line by line, and around `bar` if they share a terminal.
pub fn print_beside(bar: &ProgressBar) -> impl Write + Send + use<> {
    LineWriter::new(Beside(io::stdout().is_terminal().then(|| bar.clone())))
}

struct Beside(Option<ProgressBar>);

impl Write for Beside {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &self.0 {
            Some(bar) => bar.suspend(|| io::stdout().write(bytes)),
            None => io::stdout().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
