//! The program on a simulated board.

use std::cell::Cell;
use std::time::Duration;

use fanlane_bare::Board;

/// Its rests end early, as interrupts would make them.
#[derive(Default)]
struct Simulated(Cell<Duration>);

impl Board for Simulated {
    fn now(&self) -> Duration {
        self.0.get()
    }

    fn rest_until(&self, at: Duration) {
        self.0.set(at.min(self.now() + Duration::from_millis(300)));
    }
}

#[test]
fn the_program_runs_on_its_own_executor_and_clock() {
    assert_eq!(fanlane_bare::run(&Simulated::default()), 1 + 2 + 2 + 3);
}
