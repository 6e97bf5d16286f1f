//! What calls turn out to use, learned from the replies to calls of the same kind.
//!
//! Rates and budgets both go by this. A rate wants what a call is expected to use, and a budget
//! the most that one has used.

use alloc::vec::Vec;

use super::{Ending, Outcome, Request};
use crate::{Money, Name, Usage};

/// Kinds beyond this many push the oldest out.
const MOST_KINDS: usize = 64;

/// Means and recent maxima cover about this many replies.
const RECENT: u64 = 16;

/// Before the first reply, a call is expected to use this part of its bound. A bound takes each
/// byte for a token, and a token of English has about four.
const FIRST_PART_OF_BOUND: u64 = 4;

/// What a task says about itself that tells which earlier calls are like its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Label<'a> {
    pub(crate) service: Option<&'a Name>,
    pub(crate) kind: &'static str,
    /// Whether its estimate is only a bound.
    pub(crate) is_bound: bool,
    /// Whether it was given [`Task::usage`](crate::Task::usage). It is then not like the tasks
    /// that report nothing, whatever their kind.
    pub(crate) is_metered: bool,
}

/// Equal for tasks that have the same [service](crate::Task::service) and [kind](crate::Task::kind).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind(u64);

impl Kind {
    /// A hash, so that it is quick to copy and compare. A collision would only mix two averages.
    pub(crate) fn of(Label { service, kind, is_metered, .. }: Label<'_>) -> Self {
        let service = service.map_or("", |name| name);
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let mut hash = 2 * service.len() as u64 + u64::from(is_metered);
        for text in [service, kind] {
            let mut words = text.as_bytes().chunks_exact(8);
            for word in &mut words {
                hash = mix(hash, u64::from_le_bytes(word.try_into().expect("it has 8 bytes")));
            }
            hash = mix(
                hash,
                words.remainder().iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            );
        }
        Self(hash)
    }
}

/// What a [`Request`] says about the size of its call, for a gate to keep while the call waits.
#[derive(Clone, Copy, Debug)]
pub struct CallSize {
    pub(super) kind: Kind,
    /// The caller's estimate, or else the task's bound.
    pub(super) stated: Option<Usage>,
    pub(super) is_bound: bool,
}

impl CallSize {
    /// Reads a request.
    pub fn of(request: &Request<'_>) -> Self {
        Self {
            kind: Kind::of(request.label),
            stated: request.estimate().copied(),
            is_bound: request.label.is_bound,
        }
    }

    /// The caller's own estimate, which nothing that is learned replaces.
    pub(super) fn estimate(&self) -> Option<&Usage> {
        self.stated.as_ref().filter(|_| !self.is_bound)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Forecast {
    kinds: Vec<(Kind, History)>,
}

#[derive(Debug, Default)]
struct History {
    /// Calls whose usage is known, and those of them that used something.
    known: u64,
    replies: u64,
    /// The means of their input, their cached input and their output.
    means: [f64; 3],
    /// The mean of the bounds on their input, or zero if they had none.
    input_bound: f64,
    most: Amounts,
    total: Amounts,
    /// Of the present run of `RECENT` replies, and of the one before.
    recent: [Amounts; 2],
}

/// What budgets count of some calls: their tokens and their cost.
#[derive(Clone, Copy, Debug, Default)]
struct Amounts {
    tokens: u64,
    cost: u64,
}

impl Amounts {
    fn combine(self, other: Self, how: impl Fn(u64, u64) -> u64) -> Self {
        Self { tokens: how(self.tokens, other.tokens), cost: how(self.cost, other.cost) }
    }

    fn usage(self) -> Usage {
        Usage::tokens(self.tokens).with_cost(Money::nanos(self.cost))
    }
}

impl Forecast {
    fn history(&self, kind: Kind) -> Option<&History> {
        self.kinds.iter().find(|(known, _)| *known == kind).map(|(_, history)| history)
    }

    /// The tokens that a call is expected to use. `None` if nothing is stated or known.
    pub(crate) fn expected(&self, call: &CallSize) -> Option<Usage> {
        if let Some(estimate) = call.estimate() {
            return Some(*estimate);
        }
        let history = self.history(call.kind);
        let Some(bound) = &call.stated else { return history.map(|it| it.scaled(1.0)) };
        let Some(history) = history.filter(|it| it.replies > 0) else {
            let part = |tokens| tokens / FIRST_PART_OF_BOUND;
            return Some(Usage::model_call(part(bound.input_tokens), part(bound.output_tokens)));
        };
        // A longer prompt has more tokens, while a higher cap does not make a reply longer.
        let has_bounds = history.input_bound > 0.0;
        let mut usage = history.scaled(if has_bounds {
            bound.input_tokens as f64 / history.input_bound
        } else {
            1.0
        });
        if usage.total_tokens() > bound.total_tokens() {
            usage = Usage { cache_read_tokens: usage.cache_read_tokens, ..*bound };
        }
        Some(usage)
    }

    /// How many calls of this kind have shown what they use.
    pub(crate) fn known(&self, kind: Kind) -> u64 {
        self.history(kind).map_or(0, |history| history.known)
    }

    /// The most tokens and the highest cost that one of them has had.
    pub(crate) fn most(&self, kind: Kind) -> Usage {
        self.history(kind).map_or(Usage::ZERO, |history| history.most.usage())
    }

    /// The same among the latest calls.
    pub(crate) fn most_recently(&self, kind: Kind) -> Usage {
        let [present, before] =
            self.history(kind).map(|history| history.recent).unwrap_or_default();
        present.combine(before, u64::max).usage()
    }

    /// The mean tokens and cost of all calls of this kind that used any.
    pub(crate) fn mean(&self, kind: Kind) -> Usage {
        let Some(&History { total, replies, .. }) = self.history(kind) else { return Usage::ZERO };
        total.combine(total, |sum, _| sum / replies.max(1)).usage()
    }

    /// Takes in what an attempt used, if that is known. A success that reports nothing, or only
    /// calls to tools, shows a kind that may use nothing. An empty report shows nothing at all.
    #[inline]
    pub(crate) fn learn(&mut self, outcome: &Outcome<'_>) {
        let is_answered = outcome.ending() == Ending::Answered;
        let usage = match outcome.usage() {
            Some(usage) if usage.total_tokens() > 0 || usage.cost > Money::ZERO => Some(usage),
            Some(usage) if is_answered && usage.tool_calls > 0 => None,
            None if is_answered && outcome.reported().is_none() && outcome.estimate().is_none() => {
                None
            }
            _ => return,
        };
        let kind = Kind::of(outcome.label);
        let position = self.kinds.iter().position(|(known, _)| *known == kind);
        let position = position.unwrap_or_else(|| self.add_kind(kind));
        let history = &mut self.kinds[position].1;
        history.known += 1;
        if let Some(usage) = usage {
            let bound = outcome.estimate().map_or(0, |bound| bound.input_tokens);
            history.add(usage, bound);
        }
    }

    #[cold]
    fn add_kind(&mut self, kind: Kind) -> usize {
        if self.kinds.len() == MOST_KINDS {
            self.kinds.remove(0);
        }
        self.kinds.push((kind, History::default()));
        self.kinds.len() - 1
    }
}

impl History {
    #[inline]
    fn add(&mut self, usage: &Usage, input_bound: u64) {
        if self.replies % RECENT == 0 {
            self.recent = [Amounts::default(), self.recent[0]];
        }
        self.replies += 1;
        let used = Amounts { tokens: usage.total_tokens(), cost: usage.cost.as_nanos() };
        self.most = self.most.combine(used, u64::max);
        self.total = self.total.combine(used, u64::saturating_add);
        self.recent[0] = self.recent[0].combine(used, u64::max);

        let weight = 1.0 / self.replies.min(RECENT) as f64;
        let tokens = [usage.input_tokens, usage.cache_read_tokens, usage.output_tokens];
        for (mean, tokens) in self.means.iter_mut().zip(tokens) {
            *mean += weight * (tokens as f64 - *mean);
        }
        self.input_bound += weight * (input_bound as f64 - self.input_bound);
    }

    /// The mean usage, with `factor` times the input.
    fn scaled(&self, factor: f64) -> Usage {
        let [input, cached, output] = self.means;
        let round = |tokens: f64| (tokens + 0.5) as u64;
        let usage = Usage::model_call(round(factor * input), round(output));
        Usage { cache_read_tokens: round(factor * cached), ..usage }
    }
}
