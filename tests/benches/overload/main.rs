//! Clients with default settings against overloaded providers, in virtual time.
//!
//! The figures are the same on every machine. `OVERLOAD_SEED` picks the first of the seeds.
//! With the argument `automatic` it measures automatic concurrency instead.

mod automatic;
#[path = "../../../core/tests/speed/family.rs"]
mod family;
mod gradient2;
mod peers;
#[path = "../../../core/tests/resource/scenario.rs"]
mod scenario;

use fanlane::Rate;
use peers::Peer;
use scenario::{BASE, SCENARIOS, Score};

const SEEDS: u64 = 10;

/// The most that may be refused, and the least of the capacity to use, with no task lost.
type Goal = (f64, f64);
const LEARNING: Goal = (0.06, 0.9);
const TOLD: Goal = (0.0, 0.97);

fn main() {
    let first = std::env::var("OVERLOAD_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    if std::env::args().any(|argument| argument == "automatic") {
        return automatic::print_table(first..first + SEEDS);
    }
    let row = |name: &str, goal: Option<Goal>, client: &dyn Fn(u64) -> Score| {
        print_row(name, goal, &(first..first + SEEDS).map(client).collect::<Vec<_>>());
    };
    println!(
        "{:46} {:>7} {:>8} {:>9} {:>7}",
        "mean of 10 seeds", "lost", "refused", "capacity", "worst"
    );

    println!("\n{}", BASE.name);
    row("immediate retries", None, &|seed| Peer::Immediate.score(&BASE, seed));
    row("backon", None, &|seed| Peer::Backon.score(&BASE, seed));
    row("fanlane", Some(LEARNING), &|seed| BASE.fanlane(seed, None));
    row("backon + governor, told the rate", None, &|seed| Peer::Governed(50).score(&BASE, seed));
    let rate = Rate::requests_per_second(50);
    row("fanlane, told the rate", Some(TOLD), &|seed| BASE.fanlane(seed, Some(rate)));

    for scenario in &SCENARIOS[1..] {
        println!("\n{}", scenario.name);
        row("backon", None, &|seed| Peer::Backon.score(scenario, seed));
        row("fanlane", Some(LEARNING), &|seed| scenario.fanlane(seed, None));
    }
}

fn print_row(name: &str, goal: Option<Goal>, scores: &[Score]) {
    let mean = |part: fn(&Score) -> f64| scores.iter().map(part).sum::<f64>() / scores.len() as f64;
    let (lost, refused) = (mean(|score| score.lost as f64), mean(|score| score.refused));
    let capacity = mean(|score| score.capacity);
    let worst = scores.iter().map(|score| score.capacity).fold(f64::INFINITY, f64::min);
    let verdict = match goal {
        Some((most, least)) if lost > 0.0 || refused > most || capacity < least => "  goal missed",
        _ => "",
    };
    let [refused, capacity, worst] = [refused, capacity, worst].map(|part| 100.0 * part);
    println!("  {name:44} {lost:7.0} {refused:7.1}% {capacity:8.1}% {worst:6.1}%{verdict}");
}
