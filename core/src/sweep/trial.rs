//! One measurement: the whole workload, once, at one setting.

use alloc::{format, string::String, vec::Vec};
use core::time::Duration;

use futures_lite::StreamExt;

use super::{Series, Sweep, Trial};
use crate::gate::GateHandle;
use crate::sync::{Arc, Mutex};
use crate::{Clock, FailureKind, Report, Runner, Step, Task, Work};

/// What all the trials of a sweep have in common.
pub(super) struct Bench<'a, C, F, A> {
    sweep: &'a Sweep,
    runner: &'a Runner<C>,
    workload: F,
    accept: A,
    /// The gates of the last trial that learn a pace, if there was a trial.
    last_pacing_gates: Option<Vec<GateHandle>>,
}

impl<'a, C: Clock, F, A> Bench<'a, C, F, A> {
    pub(super) fn new(sweep: &'a Sweep, runner: &'a Runner<C>, workload: F, accept: A) -> Self {
        Self { sweep, runner, workload, accept, last_pacing_gates: None }
    }

    /// Measures one more trial of `series`, or says why it cannot.
    pub(super) async fn add_trial<Z, I, W, T, E>(
        &mut self,
        series: &mut Series,
    ) -> Result<(), String>
    where
        C: Clock<Sleep = Z>,
        Z: Future<Output = ()>,
        F: FnMut(Runner<C>) -> I,
        A: FnMut(usize, &T) -> bool,
        I: IntoIterator<Item = Task<W>>,
        W: Work<Output = T, Error = E>,
    {
        let clock = &self.runner.clock;
        if self.last_pacing_gates.is_some() && !self.sweep.pause.is_zero() {
            clock.sleep(self.sweep.pause).await;
        }
        let (report, began_warm) = (Report::new(), Arc::new(Mutex::new(None)));
        let runner = self.runner.unpaced().report(&report).report(&series.report);
        let runner = note_first_lookup(runner, began_warm.clone());
        let units = Vec::from_iter((self.workload)(runner.clone()));
        self.check(&units)?;

        let pulled = Mutex::new(Vec::with_capacity(units.len()));
        let mut latencies = alloc::vec![Duration::ZERO; units.len()];
        let mut successes = Vec::new();
        let units = Stamped { units: units.into_iter(), clock, pulled: &pulled };
        let mut run = runner.concurrency(series.concurrency).parallel(units).into_stream();
        while let Some((index, settled)) = run.next().await {
            if run.stopped().is_some() {
                continue;
            }
            let now = clock.now();
            latencies[index] = now.saturating_sub(pulled.lock()[index]);
            if settled.result().is_ok_and(|value| (self.accept)(index, value)) {
                successes.push(now);
            }
        }
        if let Some(stopped) = run.stopped() {
            return Err(stopped.reason().into());
        }
        if *began_warm.lock() == Some(true) {
            return Err("a trial began with a warm cache; make the cache in the workload".into());
        }

        let summary = report.summary();
        // It would look like a service that fails under load.
        let policy = &self.runner.policy;
        let has_shared_gates = !policy.gates.is_empty() || !policy.per_tenant.is_empty();
        if has_shared_gates && summary.total.failures.contains_key(&FailureKind::Budget) {
            return Err("the budget ran out".into());
        }

        let pulled = pulled.lock();
        let (first, last) = (pulled[0], pulled[pulled.len() - 1]);
        if first == last && !successes.is_empty() {
            return Err("the workload takes no time on the runner's clock".into());
        }
        let busy_successes = successes.partition_point(|&at| at <= last) as u64;
        series.add(Trial {
            successes: successes.len() as u64,
            elapsed: clock.now().saturating_sub(first),
            busy: last - first,
            busy_successes,
            latencies,
            summary,
        });
        Ok(())
    }

    /// Refuses a workload that would mislead, before it costs a call.
    fn check<W>(&mut self, units: &[Task<W>]) -> Result<(), String> {
        let policy = &self.runner.policy;
        if !policy.timed {
            return Err("the runner has no clock".into());
        }
        let highest = self.sweep.concurrencies.last().copied().unwrap_or(1);
        if units.len() / 2 < highest {
            return Err(format!(
                "measuring {highest} lanes takes at least {} units, and the workload has {}",
                highest.saturating_mul(2),
                units.len()
            ));
        }
        if let Some(gate) = policy.gates.iter().find(|gate| gate.services().is_some()) {
            return Err(inherited(gate));
        }
        let named = units.iter().flat_map(|unit| unit.spec.gates.iter());
        let mut pacing: Vec<GateHandle> =
            named.filter(|gate| gate.services().is_some()).cloned().collect();
        pacing.sort_unstable_by_key(address);
        pacing.dedup_by_key(|gate| address(gate));
        let is_named_again =
            |gate: &&GateHandle| pacing.binary_search_by_key(&address(gate), address).is_ok();
        if let Some(gate) = self.last_pacing_gates.iter().flatten().find(is_named_again) {
            return Err(inherited(gate));
        }
        self.last_pacing_gates = Some(pacing);
        Ok(())
    }
}

fn address(gate: &GateHandle) -> usize {
    core::ptr::from_ref(gate.gate()).addr()
}

fn inherited(gate: &GateHandle) -> String {
    format!(
        "resource `{}` would carry its pace from one trial to the next; make it in the workload",
        gate.gate().name()
    )
}

/// Sets `was_hit` at the first lookup in a cache. In an empty cache that one is a miss.
fn note_first_lookup<C: Clock>(runner: Runner<C>, was_hit: Arc<Mutex<Option<bool>>>) -> Runner<C> {
    runner.observe(move |event| {
        if let Step::CacheHit | Step::CacheMiss = event.step {
            was_hit.lock().get_or_insert(matches!(event.step, Step::CacheHit));
        }
    })
}

/// Units that note when a lane takes them.
struct Stamped<'a, C, W> {
    units: alloc::vec::IntoIter<Task<W>>,
    clock: &'a C,
    pulled: &'a Mutex<Vec<Duration>>,
}

impl<C: Clock, W> Iterator for Stamped<'_, C, W> {
    type Item = Task<W>;

    fn next(&mut self) -> Option<Task<W>> {
        let (unit, now) = (self.units.next()?, self.clock.now());
        self.pulled.lock().push(now);
        Some(unit)
    }
}
