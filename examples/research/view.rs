//! What reaches the terminal: the live tree of agents, and text that is safe to print.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanlane::{Clock, Event, Step, TaskId};
use fanlane_smol::SmolClock;
use futures_lite::future;
use indicatif::{ProgressBar, ProgressStyle};

/// Spells out the characters that would command a terminal, or reorder what it shows.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::new();
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The agents, in the order in which they began. Events have no text of a model's or a file's.
#[derive(Clone, Default)]
pub(crate) struct Tree(Arc<Mutex<Vec<Row>>>);

struct Row {
    id: TaskId,
    parent: Option<TaskId>,
    name: String,
    turns: u64,
    tokens: u64,
    state: String,
}

impl Tree {
    pub(crate) fn observer(&self) -> impl Fn(&Event<'_>) + Send + Sync + use<> {
        let rows = self.0.clone();
        move |event| record(&mut rows.lock().unwrap(), event)
    }

    /// Awaits `work`, and meanwhile draws the tree if standard error is a terminal.
    pub(crate) async fn show<T>(&self, work: impl Future<Output = T>) -> T {
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let area = ProgressBar::no_length().with_style(style);
        let draw = async {
            loop {
                area.set_message(self.to_string());
                SmolClock.sleep(Duration::from_millis(100)).await;
            }
        };
        let output = future::or(work, draw).await;
        area.finish_and_clear();
        output
    }
}

fn record(rows: &mut Vec<Row>, event: &Event<'_>) {
    if event.is_nested_run && matches!(event.step, Step::Queued) {
        let Event { id, parent, task, .. } = *event;
        let name = if parent.is_some() { format!("{task} {}", rows.len()) } else { task.into() };
        rows.push(Row { id, parent, name, turns: 0, tokens: 0, state: String::new() });
    }
    if let Some(agent) = rows.iter_mut().find(|row| Some(row.id) == event.parent) {
        match (event.kind, event.step) {
            ("llm", Step::Queued) => agent.state = "waiting".into(),
            ("llm", Step::Started { .. }) => agent.state = "thinking".into(),
            ("llm", Step::Retrying { cause, .. }) => agent.state = format!("retrying: {cause}"),
            ("llm", Step::Ended { usage, .. }) => agent.tokens += usage.total_tokens(),
            ("llm", Step::Settled { failure: None, .. }) => agent.turns += 1,
            (_, Step::Queued) => agent.state = format!("calling {}", event.task),
            _ => {}
        }
    }
    if let Step::Settled { failure, .. } = event.step
        && let Some(agent) = rows.iter_mut().find(|row| row.id == event.id)
    {
        agent.state = failure.map_or("done".into(), |kind| kind.to_string());
    }
}

impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0.lock().unwrap();
        write!(f, "{:16}{:>6}{:>9}", "agent", "turns", "tokens")?;
        for (position, Row { parent, name, turns, tokens, state, .. }) in rows.iter().enumerate() {
            // Only the lead has subagents.
            let branch = match parent {
                None => "",
                Some(_) if position + 1 < rows.len() => "├─ ",
                Some(_) => "└─ ",
            };
            write!(f, "\n{:16}{turns:6}{tokens:9}  {state}", format!("{branch}{name}"))?;
        }
        Ok(())
    }
}
