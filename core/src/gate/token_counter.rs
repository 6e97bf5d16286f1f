//! What a rate charges for a call: its expected use when it starts, and its real use afterwards.

use alloc::format;

use super::forecast::{Forecast, Kind};
use super::{CallSize, Ending, Outcome, Rate, Refusal, Tokens};
use crate::{FailureKind, Usage};

/// With nothing stated and no reply yet, a call is charged this part of the smallest limit.
const FIRST_GUESS: u64 = 60;

/// Counts the tokens of calls for a [`Rate`], and learns what calls use. With it, a gate that keeps
/// a rate elsewhere counts as a [`Resource`](crate::Resource) does.
///
/// ```
/// use fanlane::gate::{CallSize, Ending, Outcome, Request, TokenCounter};
/// use fanlane::{Rate, Usage};
///
/// let (rate, mut counter) = (Rate::tokens_per_minute(60_000), TokenCounter::default());
/// let call = CallSize::of(&Request::new());
/// let charged = counter.charge(&rate, &call);
///
/// let used = Usage::model_call(300, 50);
/// let outcome = Outcome::new(Ending::Answered).with_usage(&used);
/// assert_eq!(counter.used(&rate, &charged, &outcome), used);
/// counter.learn(&outcome);
/// assert_eq!(counter.charge(&rate, &call).total_tokens(), 350);
/// ```
#[derive(Debug, Default)]
pub struct TokenCounter {
    forecast: Forecast,
}

impl TokenCounter {
    /// Refuses a call if the caller's own estimate is above a limit of the gate called `name`.
    /// A bound or a learned figure refuses nothing, since the call may well fit.
    ///
    /// # Errors
    /// With [`FailureKind::Refused`], in that case.
    pub fn check(rate: &Rate, call: &CallSize, name: &str) -> Result<(), Refusal> {
        let Some(estimate) = call.estimate() else { return Ok(()) };
        for (counted, limit, _) in rate.token_limits() {
            let tokens = counted.of(estimate);
            if tokens > limit {
                let noun = counted.as_str().replace('_', " ");
                let reason =
                    format!("the task expects {tokens} {noun}, and `{name}` allows {limit}");
                return Err(Refusal::new(FailureKind::Refused, reason));
            }
        }
        Ok(())
    }

    /// What to charge when the call starts. Each limit takes [its part](Tokens::of) of that, or
    /// its whole allowance if that is less.
    pub fn charge(&self, rate: &Rate, call: &CallSize) -> Usage {
        let expected = self.forecast.expected(call).unwrap_or_else(|| first_guess(rate));
        with_cap(rate, expected, call.stated.as_ref())
    }

    /// What takes the place of `charged`, now that the call has ended.
    pub fn used(&self, rate: &Rate, charged: &Usage, outcome: &Outcome<'_>) -> Usage {
        match outcome.usage() {
            Some(usage) if usage.total_tokens() == 0 => *usage,
            Some(usage) => with_cap(rate, *usage, outcome.estimate()),
            None => {
                let has_no_figure = outcome.estimate().is_none() && outcome.reported().is_none();
                if has_no_figure && outcome.ending() == Ending::Answered {
                    Usage::ZERO
                } else {
                    *charged
                }
            }
        }
    }

    /// Learns from a call that has ended.
    pub fn learn(&mut self, outcome: &Outcome<'_>) {
        self.forecast.learn(outcome);
    }

    /// What calls of the same kind as one that has ended use on average.
    pub(super) fn typical(&self, outcome: &Outcome<'_>) -> Usage {
        let any_call = CallSize { kind: Kind::of(outcome.label), stated: None, is_bound: false };
        let mean = self.forecast.expected(&any_call).filter(|usage| usage.total_tokens() > 0);
        mean.or(outcome.estimate().filter(|_| !outcome.label.is_bound).copied()).unwrap_or_default()
    }
}

fn first_guess(rate: &Rate) -> Usage {
    let smallest = |is_output: bool| {
        let limits = rate.token_limits().filter(|it| (it.0 == Tokens::Output) == is_output);
        limits.map(|(_, limit, _)| limit / FIRST_GUESS).min().unwrap_or(0)
    };
    Usage::model_call(smallest(false), smallest(true))
}

fn with_cap(rate: &Rate, mut usage: Usage, stated: Option<&Usage>) -> Usage {
    if let Some(stated) = stated.filter(|_| rate.reserves_output_cap()) {
        usage.output_tokens = usage.output_tokens.max(stated.output_tokens);
    }
    usage
}
