//! The CPU time of a turn and the peak memory, for agents on an instant model, beside rig's loop.
//!
//! Each turn but the last makes one call of a typed tool. The model yields once before it replies,
//! so that all the agents are in mid-conversation together. The two take turns in rounds, and a
//! time is the median of its rounds. Every answer is checked.

mod ours;
mod rig;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cpu_time::ProcessTime;

const ROUNDS: usize = 5;
const SYSTEM: &str = "You answer from the pages of a book.";
const GOAL: &str = "Read until you know the ending.";
const ANSWER: &str = "They all live.";

static PAGES_READ: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
struct Job {
    agents: usize,
    turns: usize,
    page_bytes: usize,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    number: usize,
}

impl Job {
    fn read(self, page: Page) -> String {
        PAGES_READ.fetch_add(1, Relaxed);
        ["a", "b"][page.number % 2].repeat(self.page_bytes)
    }

    fn check(self, run: &impl AsyncFn(Self) -> Vec<String>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(runtime.block_on(run(self)), vec![ANSWER; self.agents]);
        assert_eq!(PAGES_READ.swap(0, Relaxed), self.agents * (self.turns - 1));
    }

    /// Microseconds for a turn, with the counting of allocations turned off.
    fn time(self, run: impl AsyncFn(Self) -> Vec<String>) -> f64 {
        let start = ProcessTime::now();
        allocation_counter::opt_out(|| self.check(&run));
        start.elapsed().as_secs_f64() * 1e6 / (self.agents * self.turns) as f64
    }

    /// The most megabytes that are allocated at once.
    fn memory(self, run: impl AsyncFn(Self) -> Vec<String>) -> f64 {
        allocation_counter::measure(|| self.check(&run)).bytes_max as f64 / 1e6
    }
}

async fn yield_once() {
    tokio::task::yield_now().await;
}

fn main() {
    println!(
        "agents  turns  result   µs a turn: fanlane     rig  (goal 2x)   MB: fanlane     rig  (goal 1x)"
    );
    for (agents, turns, page_bytes) in
        [(1_000, 10, 200), (1_000, 10, 8_000), (1_000, 2, 200), (20, 100, 1_000)]
    {
        let job = Job { agents, turns, page_bytes };
        let rounds = [(); ROUNDS].map(|()| [job.time(ours::run), job.time(rig::run)]);
        let [time, peer_time] = [0, 1].map(|who| {
            *rounds.map(|round| round[who]).select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
        });
        let (memory, peer_memory) = (job.memory(ours::run), job.memory(rig::run));
        let (faster, smaller) = (peer_time / time, peer_memory / memory);
        println!(
            "{agents:6}{turns:7}{page_bytes:8}{time:21.1}{peer_time:8.1}{faster:10.1}x{memory:14.1}{peer_memory:8.1}{smaller:10.1}x{}",
            if faster < 2.0 || smaller < 1.0 { " missed" } else { "" }
        );
    }
}
