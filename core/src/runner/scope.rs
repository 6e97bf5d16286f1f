//! The link between a nested task and the runs inside it.
//!
//! Any run finds the task that awaits it through the [tree](crate::tree). A nested task gives its runs
//! more than that: its gates, observers and deadline go down in their policy, its halts go down
//! through a token, and their usage comes back up through a [`Scope`].

use core::mem;
use core::task::{Context, Poll};

use super::Policy;
use crate::cancel::Force;
use crate::clock::NEVER;
use crate::sync::{Arc, Mutex};
use crate::tree::{self, Node};
use crate::work::{Attempted, Call};
use crate::{CancelToken, Usage};

/// What attempts have used, whether or not their tasks settle.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub(crate) usage: Usage,
    /// The attempts at side effects that have started and not returned an error.
    pub(super) effects: i64,
}

/// What the runs inside one nested task share with it.
pub(crate) struct Scope {
    /// The parent of those runs that are polled elsewhere, as after a spawn.
    pub(super) node: Node,
    news: Mutex<News>,
}

#[derive(Default)]
struct News {
    /// The usage is what the nested task has yet to report.
    totals: Totals,
    /// Whether a run has been polled in the nested task's latest poll, and has not ended.
    is_awaiting_run: bool,
}

impl Scope {
    /// Hands over what a run has used since it last did so.
    pub(super) fn add(&self, totals: Totals, will_wait: bool) {
        let mut news = self.news.lock();
        news.totals.usage += totals.usage;
        news.totals.effects += totals.effects;
        news.is_awaiting_run |= will_wait;
    }
}

/// The nested task's end of the link. Dropping it cancels runs that would outlive the task.
pub(crate) struct Nesting {
    scope: Arc<Scope>,
    token: CancelToken,
}

impl Nesting {
    /// Makes `policy` that of runs inside the task that `call` is an attempt of.
    pub(crate) fn new(policy: &mut Arc<Policy>, call: &Call<'_>, cx: &Context<'_>) -> Self {
        let node = tree::enclosing_task(cx.waker()).expect("a runner is polling the nested task");
        let (scope, token) = (Arc::new(Scope { node, news: Mutex::default() }), CancelToken::new());
        let policy = Arc::make_mut(policy);
        policy.inherit(call.policy, call.spec);
        policy.scope = Some(scope.clone());
        policy.tokens.push(token.clone());
        if let (Some(now), true) = (call.now, policy.timed && call.deadline != NEVER) {
            // As a span, since the two runs need not share a clock.
            policy.deadline = policy.deadline.min(call.deadline.saturating_sub(now));
        }
        Self { scope, token }
    }

    /// Polls the nested task's future. If its run has been cancelled and it awaits something other
    /// than an inner run, this gives the failure at once, and the caller drops the future.
    pub(crate) fn poll<T, E>(
        &self,
        call: &mut Call<'_>,
        poll: impl FnOnce() -> Poll<Attempted<T, E>>,
    ) -> Poll<Attempted<T, E>> {
        self.pass_halt_down(call);
        let polled = poll();
        let is_awaiting_run = self.pass_usage_up(call);
        match call.halt {
            Some(halt) if halt.force == Force::Abort && polled.is_pending() && !is_awaiting_run => {
                Poll::Ready(Err(halt.failure()))
            }
            _ => polled,
        }
    }

    fn pass_halt_down(&self, call: &Call<'_>) {
        if let Some(halt) = call.halt {
            self.token.raise(halt.clone());
            self.scope.news.lock().is_awaiting_run = false;
        }
    }

    /// Reports what the runs have used since the last call, and says whether one of them waits.
    pub(crate) fn pass_usage_up(&self, call: &mut Call<'_>) -> bool {
        let mut news = self.scope.news.lock();
        call.report(mem::take(&mut news.totals.usage));
        call.notes.get_or_insert_default().has_inner_effects = news.totals.effects > 0;
        news.is_awaiting_run
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        self.token.cancel("the task that it runs inside has ended");
    }
}
