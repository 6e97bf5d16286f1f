//! The gate that throttled tasks wait at when they name no resource.

use alloc::boxed::Box;
use core::task::{Context, Poll};
use core::time::Duration;

use super::{Ending, Entry, Gate, GateHandle, Outcome, Pass, Request, Waiter};
use crate::sync::{Arc, Mutex};

pub(crate) fn runner_pacer() -> GateHandle {
    GateHandle::new(Pause(Arc::default()))
}

#[derive(Clone)]
struct Pause(Arc<Mutex<Duration>>);

impl Gate for Pause {
    fn name(&self) -> &str {
        "runner"
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        let until = *self.0.lock();
        if until.is_zero() || request.now() >= Some(until) {
            Entry::Admit(Pass(0))
        } else {
            Entry::Wait(Box::new(self.clone()))
        }
    }

    fn leave(&self, _pass: Pass, outcome: &Outcome<'_>) {
        if let Ending::Throttled(wait) = outcome.ending() {
            *self.0.lock() = outcome.ended().saturating_add(wait.unwrap_or(Duration::from_secs(1)));
        }
    }
}

impl Waiter for Pause {
    fn poll(&mut self, request: &mut Request<'_>, _cx: &mut Context<'_>) -> Poll<Entry> {
        let until = *self.0.lock();
        if request.now() >= Some(until) {
            return Poll::Ready(Entry::Admit(Pass(0)));
        }
        request.wake_at(until);
        Poll::Pending
    }
}
