//! `Task`, and the settings that go on one.

use core::fmt;
use core::time::Duration;

use super::{Backoff, Hedge, Spec};
use crate::clock::nanos;
use crate::gate::GateHandle;
use crate::{Name, Usage};

/// Named work that can be attempted again, with its policy. A [`Runner`](crate::Runner) runs it.
///
/// Make one with [`task`](crate::task()), [`task_with`](crate::task_with) or
/// [`once`](crate::once). A function returns one as `Task<impl Work<Output = T, Error = E>>`, or
/// as a [`BoxTask`](crate::BoxTask).
///
/// ```
/// use core::time::Duration;
/// use fanlane::{Task, Verdict, Work, task, testing::VirtualClock};
///
/// fn parse(text: &str) -> Task<impl Work<Output = u8, Error = core::num::ParseIntError>> {
///     task("parse", move |_| async move { text.parse::<u8>() })
///         .classify(|_| Verdict::Fail)
///         .validate(|&n| if n > 0 { Ok(()) } else { Err("zero") })
///         .timeout(Duration::from_secs(5))
/// }
///
/// let clock = VirtualClock::new();
/// let settled = clock.block_on(clock.runner().parallel(["7", "x"].map(parse)));
/// assert_eq!((settled[0].result(), settled[1].attempts()), (Ok(&7), 1));
/// ```
#[must_use = "a task does nothing until a runner runs it"]
pub struct Task<W> {
    pub(crate) spec: Spec,
    pub(crate) work: W,
}

impl<W> Task<W> {
    /// A task from your own implementation of [`Work`](crate::Work).
    #[inline]
    pub fn new(name: impl Into<Name>, work: W) -> Self {
        Self { spec: Spec::new(name.into()), work }
    }

    /// The same task, with its name and policy, around other work. That usually holds the old work
    /// and passes every method on to it; [`Lookup`](crate::work::Lookup) has an example.
    #[inline]
    pub fn wrap<W2>(self, wrap: impl FnOnce(W) -> W2) -> Task<W2> {
        Task { spec: self.spec, work: wrap(self.work) }
    }

    /// Has the runner call the work's [`poll_lookup`](crate::Work::poll_lookup) before the task's
    /// attempts, and its [`poll_commit`](crate::Work::poll_commit) after each.
    #[inline]
    pub fn with_lookup(mut self) -> Self {
        self.spec.has_lookup = true;
        self
    }

    /// Like [`with_lookup`](Self::with_lookup), but only in a run that has a journal. It is for work
    /// that holds a `journal::Ticket`.
    #[inline]
    pub fn with_journal(mut self) -> Self {
        self.spec.is_journaled = true;
        self
    }

    /// The task's name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The group that reports count this task in.
    #[inline]
    pub fn kind(mut self, kind: &'static str) -> Self {
        self.spec.kind = kind;
        self
    }

    /// Overrides [`Runner::retries`](crate::Runner::retries).
    #[inline]
    pub fn retries(mut self, retries: u32) -> Self {
        self.spec.retries = Some(retries);
        self
    }

    /// Overrides [`Runner::timeout`](crate::Runner::timeout). `Duration::MAX` means none. A
    /// [nested run](crate::Batch::into_task) ignores it: give its runner a deadline.
    #[inline]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout = Some(nanos(timeout));
        self
    }

    /// Overrides [`Runner::backoff`](crate::Runner::backoff).
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.spec.rare_mut().backoff = Some(backoff);
        self
    }

    /// Puts each attempt behind a gate, such as a resource or a budget, as well as the runner's.
    /// For a [nested run](crate::Batch::into_task), those are the attempts inside it.
    #[inline]
    pub fn using(mut self, gate: impl AsRef<GateHandle>) -> Self {
        self.spec.gates.add(gate.as_ref());
        self
    }

    /// What one attempt uses at most. Budgets and rate limits reserve it, then settle the real
    /// [usage](Self::usage).
    #[inline]
    pub fn estimate(mut self, estimate: Usage) -> Self {
        (self.spec.estimate, self.spec.is_bound) = (Some(estimate), false);
        self
    }

    /// The most that one attempt can use, for a task that usually uses far less, as a model call
    /// does. Budgets reserve it, while rates charge what such calls have been using. An
    /// [`estimate`](Self::estimate) takes its place.
    ///
    /// The task's work may change it before each attempt; see
    /// [`Signal::Preparing`](crate::work::Signal::Preparing).
    #[inline]
    pub fn bound(mut self, bound: Usage) -> Self {
        let spec = &mut self.spec;
        spec.is_prepared = true;
        if spec.is_bound || spec.estimate.is_none() {
            (spec.estimate, spec.is_bound) = (Some(bound), true);
        }
        self
    }

    /// Starts a second attempt beside a slow one, and takes the first to succeed. Use it only
    /// for work that is safe to repeat. A task made by [`once`](crate::once) ignores it.
    pub fn hedge(mut self, hedge: &Hedge) -> Self {
        self.spec.rare_mut().hedge = Some(hedge.clone());
        self
    }

    /// Marks a side effect that must not be repeated, as if the task had been made by
    /// [`once`](crate::once).
    pub fn at_most_once(mut self) -> Self {
        self.spec.once = true;
        self
    }

    /// Marks a side effect that the service carries out once for each key. Every attempt finds
    /// the key in its [`Attempt`](crate::Attempt), and a failure says if the work
    /// [may have happened](crate::Failure::may_have_happened). Derive the key from the input, so
    /// that it is the same after a restart.
    ///
    /// When a write is in doubt, ask the service by its key. A dropped request can still arrive
    /// after that look-up, so wait out the service's own time limit before you act on "unpaid".
    /// Here the bank takes the money for order 2 but answers too late, and the request for order 3
    /// never arrives:
    ///
    /// ```
    /// use std::{cell::RefCell, collections::BTreeMap, time::Duration};
    /// use fanlane::{Clock, task, testing::VirtualClock};
    ///
    /// struct Bank { clock: VirtualClock, charges: RefCell<BTreeMap<String, u32>> }
    ///
    /// impl Bank {
    ///     async fn charge(&self, key: &str, order: u32) -> Result<(), String> {
    ///         if order != 3 {
    ///             self.charges.borrow_mut().entry(key.into()).or_insert(order);
    ///         }
    ///         self.clock.sleep(Duration::from_secs(if order == 1 { 1 } else { 600 })).await;
    ///         Ok(())
    ///     }
    ///
    ///     async fn has_charged(&self, key: &str) -> Result<bool, String> {
    ///         Ok(self.charges.borrow().contains_key(key))
    ///     }
    /// }
    ///
    /// #[derive(Debug, PartialEq)]
    /// enum Payment { Paid, Unpaid, Unknown }
    ///
    /// let clock = VirtualClock::new();
    /// let bank = &Bank { clock: clock.clone(), charges: RefCell::default() };
    /// let runner = clock.runner().timeout(Duration::from_secs(10));
    /// let key = |order: u32| format!("charge-order-{order}");
    ///
    /// let pay = async |order: u32| {
    ///     let charge = task("charge", move |attempt| async move {
    ///         bank.charge(attempt.idempotency_key().unwrap(), order).await
    ///     });
    ///     match runner.run(charge.idempotency_key(key(order))).await.into_result() {
    ///         Ok(()) => Payment::Paid,
    ///         Err(failure) if !failure.may_have_happened() => Payment::Unpaid,
    ///         Err(_) => {
    ///             let key = &key(order);
    ///             match runner.run(task("look up", |_| bank.has_charged(key))).await.into_result() {
    ///                 Ok(true) => Payment::Paid,
    ///                 Ok(false) => Payment::Unpaid,
    ///                 Err(_) => Payment::Unknown, // keep it, and ask again later
    ///             }
    ///         }
    ///     }
    /// };
    ///
    /// let payments = clock.block_on(fanlane::map([1, 2, 3], 3, &pay));
    /// assert_eq!(payments, [Payment::Paid, Payment::Paid, Payment::Unpaid]);
    ///
    /// // A restart sends the same keys, so nobody pays twice.
    /// clock.block_on(fanlane::map([1, 2, 3], 3, &pay));
    /// assert_eq!(Vec::from_iter(bank.charges.borrow().values()), [&1, &2]);
    /// ```
    pub fn idempotency_key(mut self, key: impl Into<Name>) -> Self {
        self.spec.rare_mut().idempotency_key = Some(key.into());
        self
    }

    /// Names the service that the task calls. Once it has given a
    /// [`Verdict::Stop`](crate::Verdict::Stop), the run's later tasks for it go straight to their
    /// [fallback](Self::fallback).
    #[inline]
    pub fn service(mut self, service: impl Into<Name>) -> Self {
        *self.spec.service = Some(service.into());
        self
    }
}

impl<W> fmt::Debug for Task<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("name", &self.spec.name)
            .field("kind", &self.spec.kind)
            .finish_non_exhaustive()
    }
}
