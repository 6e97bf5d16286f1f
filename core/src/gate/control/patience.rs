//! What a paused service says to the tasks that wait for it.

use alloc::format;
use core::time::Duration;

use super::breaker::FIRST_PAUSE;
use super::controller::Controller;
use super::fault::Fault;
use super::outage::Outage;
use super::visit::Caller;
use crate::FailureKind;
use crate::clock::Nanos;
use crate::gate::Refusal;

/// So many failed probes show that it is the service that fails, and not a few bad items.
const PROBES: u32 = 2;

impl Controller {
    pub(super) fn is_proven_down(&self) -> bool {
        self.breaker.failed_probes() >= PROBES
    }

    /// Before this time no call can start.
    pub(super) fn paused_until(&self) -> Nanos {
        if self.breaker.is_probing() { 0 } else { self.breaker.ready_at() }
    }

    /// When the next probe may go out, if `caller` is to make it. One goes as its patience ends.
    pub(super) fn next_probe(&self, caller: &Caller) -> Nanos {
        let usual = self.breaker.ready_at();
        let Some(outage) = self.outage.as_ref().filter(|_| !self.breaker.is_probing()) else {
            return usual;
        };
        let last = last_probe(outage, caller);
        if last <= outage.latest && self.is_proven_down() {
            return usual;
        }
        usual.min(last.max(outage.latest.saturating_add(FIRST_PAUSE)))
    }

    /// Why `caller` does not wait for the service, which is called `name`. A task that can be the
    /// next probe is never turned away, so a service that was given up on can come back.
    pub(super) fn refusal(
        &self,
        name: &str,
        caller: &Caller,
        now: Nanos,
        in_use: usize,
    ) -> Option<Refusal> {
        let outage = self.outage.as_ref().filter(|_| self.breaker.is_open())?;
        if now >= self.next_probe(caller) {
            return None;
        }
        let kind = outage.fault.kind();
        let patience = caller.patience.at(outage.since());
        let give_up =
            |what| Some(Refusal::giving_up(kind, format!("`{name}` {what}"), outage.since()));
        if self.is_proven_down() && in_use == 0 && outage.latest > caller.patience.began {
            if outage.asked > patience {
                let (wait, patience) =
                    (Duration::from_nanos(outage.asked), Duration::from_nanos(patience));
                return give_up(format!(
                    "asks for a wait of {wait:?}, and the patience is {patience:?}"
                ));
            }
            if outage.latest >= last_probe(outage, caller) {
                return give_up(outage.describe(&caller.patience));
            }
        }
        if caller.avoids_errors && outage.fault != Fault::Throttled {
            return Some(Refusal::new(FailureKind::Error, format!("`{name}` is failing calls")));
        }
        let reason = || format!("`{name}` is paused");
        caller.avoids_throttling.then(|| Refusal::new(FailureKind::Throttled, reason()))
    }
}

/// A run's last probe comes after the wait that was asked for as its patience ended.
fn last_probe(outage: &Outage, caller: &Caller) -> Nanos {
    outage.patience_ends(&caller.patience).saturating_add(outage.asked)
}
