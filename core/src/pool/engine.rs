//! The one scheduling loop: fill free lanes, poll woken ones, hand results on.

use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::feed::{Dry, Next};
use super::lanes::{Lanes, Place};

/// The work between two yields to the executor, counted in finished jobs. A yield costs some
/// tens of nanoseconds, which this makes invisible even for jobs that are ready at once.
const BUDGET: isize = 512;

/// A poll that leaves its job pending costs more, which ends a turn after 128 of them. That is
/// tokio's own budget, past which its futures only return `Pending`.
const PENDING_COST: isize = BUDGET / 128;

/// Where jobs come from and how they are polled. Plain futures and a runner's tasks differ
/// only in this.
pub trait Schedule {
    type Job;
    type Output;
    /// What a consumer with the final state `B` returns.
    type End<B>;
    /// What awaiting the batch returns.
    type Collected;

    /// How many jobs may be in the lanes now.
    fn limit(&self) -> usize;
    /// How many lanes are likely to be needed, with one in which to find that the input has
    /// ended. It only sizes allocations.
    fn likely_lanes(&self) -> usize;
    /// Says that every result is wanted in one `Vec`, and returns how many are expected.
    fn will_collect(&mut self) -> usize;
    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Job>;
    fn poll_job(
        &mut self,
        job: Pin<&mut Self::Job>,
        place: Place,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output>;
    fn end<B>(&mut self, state: B) -> Self::End<B>;
    fn collected(&mut self, results: Vec<Self::Output>) -> Self::Collected;

    /// Called before each turn, which `Pending` puts off.
    #[inline]
    fn begin_turn(&mut self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    /// Called after each turn, which may leave work to wait for.
    #[inline]
    fn end_turn(&mut self, _will_wait: bool, _cx: &mut Context<'_>) {}

    /// Called when the jobs that were left have been dropped.
    #[inline]
    fn close(&mut self) {}

    /// Called after each `poll_job`.
    #[inline]
    fn after_poll(&mut self, _has_ended: bool) {}

    /// Whether a job that is still pending has got somewhere since the last call.
    #[inline]
    fn take_progress(&mut self) -> bool {
        false
    }

    /// A lane to poll although its waker has not fired.
    #[inline]
    fn due(&mut self) -> Option<usize> {
        None
    }

    /// Called when code that may have taken any time has run between two jobs.
    #[inline]
    fn time_passed(&mut self) {}
}

/// Where results go.
pub(crate) trait Sink<T> {
    /// Whether `put` calls the user's code.
    const IS_CONSUMER: bool = false;

    /// Whether another job may start, given that `free` lanes are free.
    #[inline]
    fn has_room(&self, _free: usize) -> bool {
        true
    }

    /// Takes a result. `Break` ends the turn at once.
    fn put(&mut self, index: usize, output: T) -> ControlFlow<()>;
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// No job is running, and the input has none.
    Idle,
    /// Jobs, the input or the sink must move first.
    Waiting,
    /// The executor must get control now; the task has been woken.
    Yield,
    /// The sink wants no more.
    Broken,
}

pub(crate) struct Engine<S, J> {
    // Dropped before `schedule`, since jobs may hold what it has to account for.
    lanes: Lanes<J>,
    pub(crate) schedule: S,
    started: usize,
    input_done: bool,
    /// Carried between turns, because a stream takes many turns in one poll of its task.
    budget: isize,
    /// The last turn ran out while starting jobs. The next serves woken ones first, or endless
    /// ready jobs would starve them.
    wakes_first: bool,
}

// Jobs are pinned on the heap, and nothing else is ever pinned.
impl<S, J> Unpin for Engine<S, J> {}

impl<S, J> Engine<S, J> {
    #[inline]
    pub(crate) fn new(schedule: S) -> Self {
        Self {
            lanes: Lanes::new(),
            schedule,
            started: 0,
            input_done: false,
            budget: BUDGET,
            wakes_first: false,
        }
    }

    pub(crate) fn started(&self) -> usize {
        self.started
    }

    /// `Debug` for the public type `name` that wraps this engine.
    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("started", &self.started)
            .field("running", &self.lanes.busy())
            .finish_non_exhaustive()
    }
}

impl<S: Schedule<Job = J>, J> Engine<S, J> {
    /// Drops every running job and starts no more.
    #[inline]
    pub(crate) fn close(&mut self) {
        self.input_done = true;
        self.lanes = Lanes::new();
        self.schedule.close();
    }

    /// Does what can be done now, within the budget.
    #[inline]
    pub(crate) fn turn<K: Sink<S::Output>>(&mut self, sink: &mut K, cx: &mut Context<'_>) -> Turn {
        if self.schedule.begin_turn(cx).is_pending() {
            return Turn::Yield;
        }
        self.lanes.set_parent(cx.waker());
        let turn = self.work(sink, cx);
        if turn == Turn::Yield {
            self.budget = BUDGET;
            cx.waker().wake_by_ref();
        }
        self.schedule.end_turn(matches!(turn, Turn::Waiting | Turn::Yield), cx);
        turn
    }

    #[inline(always)]
    fn work<K: Sink<S::Output>>(&mut self, sink: &mut K, cx: &mut Context<'_>) -> Turn {
        let Self { lanes, schedule, started, input_done, budget, wakes_first } = self;
        let mut input_waits = core::mem::take(wakes_first);
        let mut pull = !*input_done && !input_waits;
        // Another round needs a job to have started, advanced or ended in the last one. Otherwise a
        // job that keeps waking itself would spin here, and exponentially so in nested pools.
        let mut progressed = true;
        loop {
            let mut input_empty = *input_done;
            'fill: while pull && has_room(schedule, sink, lanes.busy()) {
                if *budget <= 0 {
                    *wakes_first = lanes.busy() > 0;
                    return Turn::Yield;
                }
                if lanes.is_full() {
                    lanes.grow(schedule.likely_lanes(), cx.waker());
                }
                let (busy, mut lane) = (lanes.busy(), lanes.vacant());
                loop {
                    let polled = match lane.start(*started, schedule, sink, cx) {
                        Ok(polled) => polled,
                        Err(dry) => {
                            *input_done = dry == Dry::Done;
                            input_empty = dry != Dry::Pending;
                            // A job or the consumer may refill an empty input in this very turn.
                            pull = dry == Dry::Empty;
                            break 'fill;
                        }
                    };
                    (*started, progressed) = (*started + 1, true);
                    let Poll::Ready(flow) = polled else {
                        *budget -= PENDING_COST;
                        break;
                    };
                    *budget -= 1;
                    if flow.is_break() {
                        return Turn::Broken;
                    }
                    if *budget <= 0 || !has_room(schedule, sink, busy) {
                        break;
                    }
                }
            }

            if lanes.busy() == 0 && !input_waits {
                return if input_empty { Turn::Idle } else { Turn::Waiting };
            }
            if *budget <= 0 {
                return Turn::Yield;
            }
            let due = schedule.due();
            let may_renew = || core::mem::take(&mut progressed) | schedule.take_progress();
            let Some(lane) = due.or_else(|| lanes.next_woken(may_renew)) else {
                if core::mem::take(&mut input_waits) {
                    pull = !*input_done;
                    continue;
                }
                return Turn::Waiting;
            };
            match lanes.resume(lane, schedule, sink) {
                Poll::Pending => *budget -= PENDING_COST,
                Poll::Ready(flow) => {
                    *budget -= 1;
                    progressed = true;
                    if flow.is_break() {
                        return Turn::Broken;
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn has_room<S: Schedule>(schedule: &S, sink: &impl Sink<S::Output>, busy: usize) -> bool {
    busy < schedule.limit() && sink.has_room(schedule.limit() - busy)
}
