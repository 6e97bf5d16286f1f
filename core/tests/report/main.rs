//! The simulated provider, reports and the sweep, all in virtual time.

mod provider;
mod sweep;
mod totals;

use core::time::Duration;

use fanlane::testing::{SimProfile, SimProvider, VirtualClock};

const SECOND: Duration = Duration::from_secs(1);

fn simulate(seed: u64, profile: SimProfile) -> (VirtualClock, SimProvider<VirtualClock>) {
    let clock = VirtualClock::with_seed(seed);
    (clock.clone(), SimProvider::new(clock, seed, profile))
}
