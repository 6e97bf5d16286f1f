//! A seeded fault simulation: random shapes, gates and faults, with every invariant checked.
//!
//! `FANLANE_SEEDS=FROM..TO` chooses the seeds. One seed alone also prints its events.

mod executor;
mod limits;
mod shapes;
mod tasks;
mod world;

use std::cell::Cell;
use std::ops::Range;
use std::panic;

use world::World;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("FANLANE_SEEDS") else { return 0..3_000 };
    let (from, to) = range.split_once("..").expect("FANLANE_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

fn simulate(seed: u64, is_verbose: bool) {
    let world = World::new(seed, is_verbose);
    let runs = (0..world.pick(&[1, 1, 2, 3, 5])).map(|_| shapes::top_level(&world));
    executor::run(&world, runs.collect());
    world.audit();
}

#[test]
fn random_faults_break_no_invariant() {
    // A runner catches panics, those of a failed check too. Injected ones bypass this hook.
    thread_local!(static PANICKED: Cell<bool> = const { Cell::new(false) });
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !PANICKED.replace(true) {
            report(info);
        }
    }));

    let is_verbose = seeds().count() == 1;
    let fails = |&seed: &u64| {
        let memory = allocation_counter::measure(|| {
            _ = panic::catch_unwind(|| simulate(seed, is_verbose));
        });
        let cause = match PANICKED.take() {
            true => "panicked",
            false if memory.bytes_current != 0 && !is_verbose => "leaked",
            false => return false,
        };
        eprintln!("seed {seed} {cause}");
        true
    };
    let failed = Vec::from_iter(seeds().filter(fails).take(20));
    assert!(failed.is_empty(), "failed seeds: {failed:?}");
}
