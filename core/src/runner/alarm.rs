//! A run's clock, and its one sleep.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::Context;
use core::time::Duration;

use super::RunState;
use crate::Clock;
use crate::cancel::Force;
use crate::clock::{NEVER, Nanos};
use crate::pool::{Dry, Turn};

/// Wakes a run at its earliest timer or its deadline. `Z` is the clock's sleep.
pub(super) struct Alarm<C, Z> {
    pub(super) clock: C,
    /// The box is kept for the next sleep.
    sleep: Option<Pin<Box<Z>>>,
    sleeps_until: Nanos,
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> Alarm<C, Z> {
    #[inline]
    pub(super) fn new(clock: C) -> Self {
        Self { clock, sleep: None, sleeps_until: NEVER }
    }

    /// Whether the sleep has just ended.
    #[inline]
    pub(super) fn poll_sleep(&mut self, run: &mut RunState, cx: &mut Context<'_>) -> bool {
        let sleep = self.sleep.as_mut().filter(|_| self.sleeps_until != NEVER);
        let ended = sleep.is_some_and(|sleep| sleep.as_mut().poll(cx).is_ready());
        if ended {
            self.sleeps_until = NEVER;
            let now = run.now(&self.clock);
            run.timers.expire(now, &mut run.due);
            run.check_deadline();
        }
        ended
    }

    /// Ends the run's turn, and sees that a run which goes on is woken in time.
    #[inline]
    pub(super) fn end_turn(&mut self, run: &mut RunState, turn: Turn, cx: &mut Context<'_>) {
        run.end_turn(turn);
        if !matches!(turn, Turn::Waiting | Turn::Yield) {
            return;
        }
        // A turn does not ask a pending input twice, so it takes another to see that it is over.
        if run.input.take_if(|dry| *dry == Dry::Pending).is_some() && run.halt.is_some() {
            cx.waker().wake_by_ref();
        }
        if run.timers.awaits_reading() {
            run.now(&self.clock);
        }
        let deadline = if run.force() == Some(Force::Abort) { NEVER } else { run.terms.deadline };
        let at = run.timers.earliest().min(deadline);
        if at >= self.sleeps_until {
            return;
        }
        let sleep = self.clock.sleep_until(Duration::from_nanos(at));
        match &mut self.sleep {
            Some(old) => old.set(sleep),
            None => self.sleep = Some(Box::pin(sleep)),
        }
        self.sleeps_until = at;
        if self.poll_sleep(run, cx) {
            cx.waker().wake_by_ref();
        }
    }
}
