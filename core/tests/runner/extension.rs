//! Gates and wrappers that are written outside the crate.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use fanlane::gate::{Ending, Entry, Gate, GateHandle, Outcome, Pass, Request, Waiter};
use fanlane::testing::{VirtualClock, VirtualSleep};
use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{CancelToken, Clock, Failure, FailureKind, Resource, Task, Verdict, Work};

use crate::support::{RETRY, Service, secs};

/// Starts nothing for ten seconds after a failure.
#[derive(Default)]
struct Cooldown(Mutex<Duration>);

struct Until(Duration);

impl Gate for Cooldown {
    fn name(&self) -> &str {
        "cooldown"
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        match *self.0.lock().unwrap() {
            until if request.now() < Some(until) => Entry::Wait(Box::new(Until(until))),
            _ => Entry::Admit(Pass(0)),
        }
    }

    fn leave(&self, _pass: Pass, outcome: &Outcome<'_>) {
        if outcome.ending() == Ending::Failed {
            *self.0.lock().unwrap() = outcome.ended() + secs(10);
        }
    }
}

impl Waiter for Until {
    fn poll(&mut self, request: &mut Request<'_>, _cx: &mut Context<'_>) -> Poll<Entry> {
        if request.now() >= Some(self.0) {
            return Poll::Ready(Entry::Admit(Pass(0)));
        }
        request.wake_at(self.0);
        Poll::Pending
    }
}

#[test]
fn a_gate_behaves_in_a_run_as_it_does_alone() {
    let gate = Cooldown::default();
    let Entry::Admit(pass) = gate.enter(&mut Request::new().at(secs(0))) else { panic!() };
    gate.leave(pass, &Outcome::new(Ending::Failed).between(secs(0), secs(1)));
    let mut request = Request::new().at(secs(2));
    let Entry::Wait(mut waiter) = gate.enter(&mut request) else { panic!() };
    assert!(waiter.poll(&mut request, &mut Context::from_waker(Waker::noop())).is_pending());
    assert_eq!(request.wakes_at(), Some(secs(11)));

    let service = Service::default();
    let flaky = service.task("flaky", &[(1, RETRY), (1, Ok(1))]);
    _ = service.run(service.runner().using(GateHandle::new(Cooldown::default())).run(flaky));
    assert_eq!(service.starts("flaky"), [0, 11].map(secs));
}

/// A store that takes five seconds to look something up or to write.
#[derive(Default)]
struct Store {
    kept: Option<u32>,
    is_full: bool,
    commits: RefCell<Vec<Option<FailureKind>>>,
}

struct Stored<'a, W> {
    work: Pin<Box<W>>,
    store: &'a Store,
    clock: &'a VirtualClock,
    delay: Option<Pin<Box<VirtualSleep>>>,
}

impl Store {
    fn wrap<'a, W: Work>(&'a self, clock: &'a VirtualClock, task: Task<W>) -> Task<Stored<'a, W>> {
        task.wrap(|work| Stored { work: Box::pin(work), store: self, clock, delay: None })
            .with_lookup()
    }
}

impl<W> Stored<'_, W> {
    fn poll_delay(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(
            self.delay.get_or_insert_with(|| Box::pin(self.clock.sleep(secs(5)))).as_mut().poll(cx)
        );
        self.delay = None;
        Poll::Ready(())
    }
}

impl<W: Work<Output = u32>> Work for Stored<'_, W> {
    type Output = u32;
    type Error = W::Error;

    fn poll(
        mut self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<u32, W::Error>> {
        self.work.as_mut().poll(call, cx)
    }

    fn signal(mut self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.work.as_mut().signal(signal);
    }

    fn poll_lookup(
        mut self: Pin<&mut Self>,
        _: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<u32, W::Error>> {
        ready!(self.poll_delay(cx));
        Poll::Ready(self.store.kept.map_or(Lookup::Missed, |value| Lookup::Found(Ok(value))))
    }

    fn poll_commit(
        mut self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        ready!(self.poll_delay(cx));
        self.store.commits.borrow_mut().push(commit.failure());
        let full =
            Failure::new(FailureKind::Error).with_verdict(Verdict::Stop).with_reason("disk full");
        Poll::Ready(if self.store.is_full { Err(full) } else { Ok(()) })
    }
}

#[test]
fn a_task_waits_for_its_lookup_and_each_commit_and_holds_no_permit_meanwhile() {
    let (service, store, only) = (Service::default(), Store::default(), Resource::new("only", 1));
    let stored = store.wrap(&service.clock, service.task("stored", &[(1, RETRY), (1, Ok(7))]));
    let runner = service.runner().using(&only).backoff(fanlane::Backoff::NONE);
    let settled = service.run_and(runner.run(stored), 15, || assert_eq!(only.in_use(), 0));
    assert_eq!((settled.result(), service.now()), (Ok(&7), secs(17)));
    assert_eq!(service.starts("stored"), [5, 11].map(secs));
    assert_eq!(*store.commits.borrow(), [Some(FailureKind::Error), None]);
}

#[test]
fn a_value_that_is_found_passes_the_validators_but_no_gate() {
    for (kept, expected) in [(3, (3, 0)), (99, (7, 1))] {
        let (service, store) = (Service::default(), Store { kept: Some(kept), ..Store::default() });
        let stored = store.wrap(&service.clock, service.task("stored", &[(1, Ok(7))]));
        let stored = stored.validate(|&value| if value < 10 { Ok(()) } else { Err("too large") });
        let budget = fanlane::Budget::calls(expected.1.into());
        let settled = service.run(service.runner().budget(&budget).run(stored));
        assert_eq!((*settled.result().unwrap(), settled.attempts()), expected);
    }
}

#[test]
fn a_commit_that_fails_takes_the_place_of_the_result() {
    let (service, store) = (Service::default(), Store { is_full: true, ..Store::default() });
    let stored = |_| store.wrap(&service.clock, service.task("stored", &[(1, Ok(7))]));
    let settled = service.run(service.runner().concurrency(1).parallel((0..2).map(stored)));
    assert_eq!(settled[0].result().unwrap_err().reason(), Some("disk full"));
    assert_eq!(settled[1].result().unwrap_err().kind(), FailureKind::Stopped);
}

#[test]
fn draining_waits_for_a_commit_and_cancelling_does_not() {
    for (is_drained, expected) in [(true, (true, 11)), (false, (false, 8))] {
        let (service, store, stop) = (Service::default(), Store::default(), CancelToken::new());
        let stored = store.wrap(&service.clock, service.task("stored", &[(1, Ok(7))]));
        let halt = || if is_drained { stop.drain("enough") } else { stop.cancel("enough") };
        let settled = service.run_and(service.runner().cancel_on(&stop).run(stored), 8, halt);
        assert_eq!((settled.is_ok(), service.now().as_secs()), expected);
    }
}
