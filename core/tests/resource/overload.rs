//! The overload benchmark's goals, on one seed of its smaller rows.

use fanlane::Rate;

use crate::scenario::{BASE, SCENARIOS};

const SEED: u64 = 7;

#[test]
fn default_settings_lose_nothing_and_waste_little() {
    for scenario in SCENARIOS.iter().filter(|scenario| scenario.tasks <= BASE.tasks) {
        let score = scenario.fanlane(SEED, None);
        let is_met = score.lost == 0 && score.refused <= 0.06 && score.capacity >= 0.9;
        assert!(is_met, "{}: {score:?}", scenario.name);
    }
}

#[test]
fn told_the_rate_no_call_is_refused() {
    let score = BASE.fanlane(SEED, Some(Rate::requests_per_second(50)));
    assert!(score.lost == 0 && score.refused == 0.0 && score.capacity >= 0.97, "{score:?}");
}
