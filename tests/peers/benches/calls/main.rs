//! The CPU time that a whole call over loopback costs the client's thread, beside async-openai and
//! genai, with bare reqwest as the floor.
//!
//! The contestants take turns in short rounds, and a figure is the median of its rounds. Every
//! reply is checked. An argument picks the rows whose names have it.

mod clients;
mod server;

use cpu_time::ThreadTime;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};

use clients::{CONTESTANTS, Caller, Job};

const ROUNDS: usize = 41;
const LANES: usize = 8;

const ENGLISH: &str = "the of a to report invoice because customer would never shipment, \
                       quarterly it. \"late\" and we is estimate that in delivery.\n";
const MIXED: &str =
    "der Größe счёт-фактура 請求書 の 配送 は livraison été «поздно» 🚚 und 見積もり。\n";

/// The prompt's language and bytes, the reply's words, and whether they are streamed.
const ROWS: [(&str, &str, usize, usize, bool); 7] = [
    ("0.6 KB", ENGLISH, 600, 50, false),
    ("6 KB", ENGLISH, 6_000, 50, false),
    ("60 KB", ENGLISH, 60_000, 50, false),
    ("60 KB, mixed scripts", MIXED, 60_000, 50, false),
    ("0.6 KB, reply of 800 words", ENGLISH, 600, 800, false),
    ("6 KB, 20 words streamed", ENGLISH, 6_000, 20, true),
    ("6 KB, 300 words streamed", ENGLISH, 6_000, 300, true),
];

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn words(language: &str) -> impl Iterator<Item = String> {
    let (known, mut random) = (Vec::from_iter(language.split(' ')), fastrand::Rng::with_seed(7));
    std::iter::repeat_with(move || format!(" {}", random.choice(&known).unwrap()))
}

/// Microseconds of this thread's time for one call.
fn round(runtime: &Runtime, call: &Caller, calls_each: usize, expected: &str) -> f64 {
    let lane = async || {
        for _ in 0..calls_each {
            assert!(call().await.is_none_or(|text| text.trim() == expected.trim()));
        }
    };
    let start = ThreadTime::now();
    runtime.block_on(join_all((0..LANES).map(|_| lane())));
    start.elapsed().as_secs_f64() * 1e6 / (LANES * calls_each) as f64
}

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    print!("{:28}", "µs a call");
    CONTESTANTS.iter().for_each(|(name, _)| print!("{name:>13}"));
    println!("  in all (goal 1x)  above the floor (goal 2x)");

    for (name, language, prompt_bytes, reply_words, is_streamed) in ROWS {
        if filter.as_ref().is_some_and(|filter| !name.contains(filter)) {
            continue;
        }
        let mut prompt = String::from_iter(words(language).take(prompt_bytes));
        prompt.truncate(prompt.floor_char_boundary(prompt_bytes));
        let reply = Vec::from_iter(words(language).take(reply_words));
        let job = Job {
            url: server::start(&reply, is_streamed).leak(),
            prompt: prompt.leak(),
            is_streamed,
        };

        let (runtime, expected) = (runtime(), reply.concat());
        let mut contestants = CONTESTANTS.map(|(_, connect)| (connect(job), Vec::new()));
        let calls_each = if is_streamed { 600 / reply_words } else { 25 };
        for _ in 0..ROUNDS {
            for (call, times) in &mut contestants {
                times.push(round(&runtime, call, calls_each, &expected));
            }
        }
        let medians = contestants
            .map(|(_, mut times)| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);

        let [floor, ours, peers @ ..] = medians;
        let best = peers.into_iter().fold(f64::MAX, f64::min);
        let (in_all, above) = (best / ours, (best - floor) / (ours - floor));
        print!("{name:28}");
        medians.iter().for_each(|time| print!("{time:13.1}"));
        println!(
            "{in_all:17.2}x{above:16.2}x{}",
            if in_all < 1.0 || above < 2.0 { " missed" } else { "" }
        );
    }
}
