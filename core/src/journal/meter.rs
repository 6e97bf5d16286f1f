//! Turns attempts into changes of a journal's totals.

use alloc::collections::BTreeMap;

use super::Totals;
use super::totals::Account;
use crate::gate::{self, Claim, Measure, Outcome, Request};
use crate::report::Assumed;
use crate::tree::TaskId;
use crate::{Money, Usage};

/// A task, and the number of one of its attempts.
pub(crate) type AttemptId = (TaskId, u32);

/// An attempt's bound is written before it starts, and replaced by what it is charged when it ends.
/// So a kill leaves the calls in flight counted, as a budget counts calls that are dropped.
pub(super) struct Meter {
    /// The bounds of the running attempts.
    running: BTreeMap<AttemptId, Usage>,
    /// What a budget of each kind would charge, for runs that have none.
    tokens: gate::Account,
    cost: gate::Account,
}

impl Meter {
    pub(super) fn new() -> Self {
        let [tokens, cost] = [Measure::Tokens, Measure::Cost].map(gate::Account::new);
        Self { running: BTreeMap::new(), tokens, cost }
    }

    pub(super) fn start(&mut self, attempt: AttemptId, bound: &Usage) -> Totals {
        let mut change = Totals::default();
        change.add(Account::Assumed, self.running.entry(attempt).or_insert(*bound));
        change
    }

    /// Takes back the bound of an attempt that did not start after all.
    pub(super) fn cancel(&mut self, attempt: AttemptId) -> Option<Totals> {
        let mut change = Totals::default();
        change.subtract(Account::Assumed, &self.running.remove(&attempt)?);
        Some(change)
    }

    /// `budgeted` is what the run's own budgets have charged beyond the reported usage.
    pub(super) fn end(
        &mut self,
        attempt: AttemptId,
        outcome: &Outcome<'_>,
        budgeted: Assumed,
    ) -> Option<Totals> {
        let bound = self.running.remove(&attempt).or(outcome.reported().map(|_| Usage::ZERO))?;
        let used = outcome.reported().unwrap_or(&Usage::ZERO);
        let tokens = assume(&mut self.tokens, Measure::Tokens, outcome, budgeted.tokens);
        let cost = assume(&mut self.cost, Measure::Cost, outcome, budgeted.cost.as_nanos());

        let mut assumed = Usage::ZERO.with_cost(Money::nanos(cost));
        assumed.input_tokens = tokens.min(bound.input_tokens.saturating_sub(used.input_tokens));
        assumed.output_tokens = tokens - assumed.input_tokens;
        if outcome.usage().is_none() {
            assumed.model_calls = bound.model_calls.saturating_sub(used.model_calls);
            assumed.tool_calls = bound.tool_calls.saturating_sub(used.tool_calls);
        }

        let mut change = Totals::default();
        change.add(Account::Used, used);
        change.add(Account::Assumed, &assumed);
        change.subtract(Account::Assumed, &bound);
        if outcome.usage().is_some_and(|usage| usage.total_tokens() > 0) {
            change.add(Account::Answered, &bound);
        }
        Some(change)
    }
}

/// What is charged beyond the reported usage. A real budget's figure comes first, since it may have
/// learned from calls that this journal has not seen.
fn assume(
    account: &mut gate::Account,
    measure: Measure,
    outcome: &Outcome<'_>,
    budgeted: u64,
) -> u64 {
    let request = Request { estimate: outcome.estimate, label: outcome.label, ..Request::new() };
    // A call with no price has no cost to count.
    let Ok(claim) = Claim::new(measure, &request) else { return 0 };
    let pass = account.reserve(&claim);
    let reported = outcome.reported().map_or(0, |usage| measure.of(usage));
    let own = account.settle(pass, outcome).saturating_sub(reported);
    if budgeted > 0 { budgeted } else { own }
}
