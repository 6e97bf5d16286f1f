//! Automatic concurrency beside a published law, on servers whose capacity neither is told.

use crate::family::{Case, MOST, Overload, Score};
use crate::gradient2::Gradient2;

/// The slots, and those in the middle third of the job.
const CAPACITIES: [(usize, usize); 6] =
    [(4, 4), (8, 8), (64, 64), (1_000, 1_000), (64, 16), (64, 256)];

pub(crate) fn print_table(seeds: std::ops::Range<u64>) {
    println!(
        "\nspeed against the best fixed number (worst seed), calls in flight a slot, calls refused\n"
    );
    println!(
        "{:24}{:>27}{:>27}{:>27}  seeds on which fanlane misses a goal",
        "", "fanlane", "Gradient2", "Gradient2, 1 to 10,000"
    );
    for overload in [Overload::Queues, Overload::SlowsDown, Overload::Refuses] {
        for (slots, slots_meanwhile) in CAPACITIES {
            let case = |seed| Case { slots_meanwhile, ..Case::new(overload, slots, seed) };
            let scores: Vec<_> = seeds.clone().map(|seed| compare(case(seed))).collect();
            let moves = if slots_meanwhile == slots {
                String::new()
            } else {
                format!(" to {slots_meanwhile}")
            };
            print!("{:24}", format!("{overload:?}, {slots}{moves}"));
            for client in 0..3 {
                print!("{:>27}", cell(&Vec::from_iter(scores.iter().map(|it| it[client]))));
            }
            println!("  {}", scores.iter().filter(|[ours, ..]| !ours.meets_goals()).count());
        }
    }
}

fn compare(case: Case) -> [Score; 3] {
    let best_time = case.best_time();
    let peer = |bounds| {
        case.score(best_time, async |clock, provider| {
            Gradient2::new(bounds).run(case.calls(), clock, provider).await
        })
    };
    [case.automatic(best_time), peer(Gradient2::DEFAULT_BOUNDS), peer((1.0, MOST as f64))]
}

fn cell(scores: &[Score]) -> String {
    let mean = |part: fn(&Score) -> f64| scores.iter().map(part).sum::<f64>() / scores.len() as f64;
    let worst = scores.iter().map(|score| score.speed).fold(f64::INFINITY, f64::min);
    let (speed, refused) = (mean(|score| score.speed), mean(|score| score.refused));
    let [speed, worst, refused] = [speed, worst, refused].map(|part| 100.0 * part);
    format!("{speed:.0}% ({worst:.0}%) {:5.1} {refused:4.1}%", mean(|it| it.in_flight / it.slots))
}
