//! One running attempt: polling its work, under its timeout.

use alloc::{boxed::Box, format};
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::{Lane, Policy};
use crate::clock::{NEVER, Nanos};
use crate::seldom::Seldom;
use crate::task::Spec;
use crate::work::{Attempted, Call, Notes, Signal, Work};
use crate::{Failure, FailureKind};

#[derive(Default)]
pub(super) struct Flight {
    /// The attempt's number while it runs, and otherwise 0.
    pub(super) number: u32,
    pub(super) started: Nanos,
    pub(super) notes: Seldom<Box<Notes>>,
    expiry: Expiry,
    expires: Nanos,
}

/// What is known of the time at which an attempt times out.
///
/// `started` is the last time read before the attempt, so a slow input iterator may lie between
/// the two. The timeout therefore counts from the first time read after the attempt began.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expiry {
    /// The attempt has not had to wait yet.
    #[default]
    Unset,
    /// That reading is the lane's stamp, which is looked up only if `expires` comes.
    NotBefore,
    Exact,
}

/// How an attempt stands to its task's hedge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It has no hedge, and no ledger.
    Plain,
    Alone,
    Hedged,
    Hedge,
}

#[inline]
fn timeout_of(spec: &Spec, policy: &Policy) -> Nanos {
    if spec.nested { NEVER } else { spec.timeout.unwrap_or(policy.timeout) }
}

/// Whether the task has a timeout that its runner cannot keep.
#[inline(always)]
pub(super) fn lacks_clock(spec: &Spec, policy: &Policy) -> bool {
    !policy.timed && timeout_of(spec, policy) != NEVER
}

/// Tells the work that its value is the task's result. That is decided, so a panic changes nothing.
#[inline(always)]
pub(super) fn accept<W: Work>(work: Pin<&mut W>, now: Nanos) {
    _ = catching::<_, W::Error>(|| {
        work.signal(&mut Signal::Accepted { now: Duration::from_nanos(now) })
    });
}

impl Flight {
    #[inline(always)]
    pub(super) fn begin(&mut self, number: u32, now: Nanos) {
        (self.number, self.started, self.expiry) = (number, now, Expiry::Unset);
    }

    #[inline(always)]
    pub(super) fn call<'a>(&'a mut self, spec: &'a Spec, role: Role, lane: &'a Lane) -> Call<'a> {
        Call {
            spec: (role != Role::Plain).then_some(spec),
            notes: &mut self.notes,
            number: self.number,
            index: lane.place.index,
            is_hedge: role == Role::Hedge,
            timeout: timeout_of(spec, &lane.run.policy),
            now: lane.run.policy.timed.then_some(self.started),
            deadline: lane.run.terms.deadline,
            halt: lane.halt(),
            policy: &*lane.run.policy,
        }
    }

    /// A panic or a timeout is a failure, after which the work's future is still to be dropped.
    ///
    /// `role` is a closure so that each caller gets its own copy of the code inside `catching`,
    /// which the compiler then inlines.
    #[inline(always)]
    pub(super) fn poll<W: Work>(
        &mut self,
        work: Pin<&mut W>,
        spec: &Spec,
        role: impl Fn() -> Role,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, W::Error>> {
        let polled = catching(|| work.poll(&mut self.call(spec, role(), lane), cx))?;
        lane.run.time_passed();
        if polled.is_ready() {
            return polled;
        }
        let timeout = timeout_of(spec, &lane.run.policy);
        if timeout != NEVER && self.has_timed_out(timeout, role(), lane) {
            return Poll::Ready(Err(timed_out(timeout)));
        }
        Poll::Pending
    }

    /// Whether a waiting attempt's time is up. If not, it is polled again by then.
    #[inline(always)]
    fn has_timed_out(&mut self, timeout: Nanos, role: Role, lane: &mut Lane<'_>) -> bool {
        if self.expiry == Expiry::Unset {
            // A lane has one stamp, which two attempts cannot share.
            let (expiry, from) = if matches!(role, Role::Plain | Role::Alone)
                && lane.run.timers.await_stamp(lane.place.lane)
            {
                (Expiry::NotBefore, self.started)
            } else {
                (Expiry::Exact, lane.now())
            };
            (self.expiry, self.expires) = (expiry, from.saturating_add(timeout));
        }
        lane.has_reached(self.expires) && self.is_overdue(timeout, &mut lane.detour())
    }

    #[cold]
    fn is_overdue(&mut self, timeout: Nanos, lane: &mut Lane<'_>) -> bool {
        if self.expiry == Expiry::NotBefore {
            lane.now();
            let from = lane.run.timers.stamp_of(lane.place.lane);
            (self.expiry, self.expires) = (Expiry::Exact, from.saturating_add(timeout));
        }
        lane.has_reached(self.expires)
    }
}

#[cold]
fn timed_out<E>(timeout: Nanos) -> Failure<E> {
    let reason = format!("no result in {:?}", Duration::from_nanos(timeout));
    Failure::new(FailureKind::Timeout).with_reason(reason)
}

/// Runs a task's code. With `std`, its panic becomes a failure.
#[inline(always)]
pub(crate) fn catching<R, E>(code: impl FnOnce() -> R) -> Result<R, Failure<E>> {
    #[cfg(feature = "std")]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(code)).map_err(panicked);
    #[cfg(not(feature = "std"))]
    Ok(code())
}

#[cfg(feature = "std")]
#[cold]
fn panicked<E>(payload: Box<dyn core::any::Any + Send>) -> Failure<E> {
    let literal = payload.downcast_ref::<&str>().copied();
    let message = literal.or(payload.downcast_ref::<alloc::string::String>().map(|text| &**text));
    Failure::new(FailureKind::Panic).with_reason(message.unwrap_or("a value that is not text"))
}
