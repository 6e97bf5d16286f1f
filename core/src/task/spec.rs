//! A task's name and policy, apart from its code.

use alloc::{boxed::Box, vec::Vec};
use core::mem::{self, ManuallyDrop};

use super::own_gates::OwnGates;
use super::{Backoff, Hedge};
use crate::clock::Nanos;
use crate::gate::{Earmark, Label};
use crate::seldom::Seldom;
use crate::{FailureKind, Name, Usage};

/// What is unset here comes from the runner.
#[derive(Debug, Default)]
pub(crate) struct Spec {
    pub(crate) name: Name,
    pub(crate) kind: &'static str,
    pub(crate) retries: Option<u32>,
    pub(crate) timeout: Option<Nanos>,
    pub(crate) gates: OwnGates,
    /// Made by `once`: never repeated, hedged or shared.
    pub(crate) once: bool,
    /// A whole run: it has no retries, timeout or gates of its own, and stops itself.
    pub(crate) nested: bool,
    /// The work is asked for a result before its attempts, and to commit after each.
    pub(crate) has_lookup: bool,
    /// It has a lookup in a run that has a journal.
    pub(crate) is_journaled: bool,
    /// It was given a way to measure its usage.
    pub(crate) is_metered: bool,
    /// Whether `estimate` is only an upper bound, which the work may change before each attempt.
    pub(crate) is_bound: bool,
    /// Whether the work hears of each attempt before it asks its gates.
    pub(crate) is_prepared: bool,
    pub(crate) estimate: Option<Usage>,
    pub(crate) service: Seldom<Name>,
    pub(crate) rare: Seldom<Box<RareSettings>>,
}

/// The settings that most tasks do without, model calls among them.
#[derive(Debug, Default)]
pub(crate) struct RareSettings {
    /// Whether it is a nested task that is attempted again when its value is rejected.
    pub(crate) is_revisable: bool,
    /// With what is to be left in it.
    pub(crate) earmark: Option<Box<(Earmark, Usage)>>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) idempotency_key: Option<Name>,
    /// The later routes, in order.
    pub(crate) fallbacks: Vec<Route>,
}

#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) on: Vec<FailureKind>,
    pub(crate) spec: Spec,
    /// How many of the next routes are this one's own fallbacks, and serve no earlier route.
    pub(crate) own_routes: usize,
}

impl Spec {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// Takes the place of a spec whose task has settled, and which so owns nothing.
    ///
    /// It goes field by field. A copy of the whole would read in large pieces what has just been
    /// written in small ones, which stalls the processor.
    #[inline(always)]
    pub(crate) fn replace_released(&mut self, new: Self) {
        macro_rules! put {
            ($($field:ident)*) => {
                let Self { $($field),* } = new;
                $(_ = ManuallyDrop::new(mem::replace(&mut self.$field, $field));)*
            };
        }
        put!(name kind retries timeout gates once nested has_lookup is_journaled is_metered is_bound
            is_prepared estimate service rare);
    }

    /// Drops the gates and all else that is shared, once the task has settled.
    #[inline(always)]
    pub(crate) fn release(&mut self) {
        self.gates.clear();
        self.service.clear();
        self.rare.clear();
    }

    pub(crate) fn rare_mut(&mut self) -> &mut RareSettings {
        self.rare.get_or_insert_default()
    }

    /// Whether it would rather turn to a fallback than be held back by throttling.
    #[inline]
    pub(crate) fn avoids_throttling(&self) -> bool {
        self.fallback_for(FailureKind::Throttled).is_some()
    }

    #[inline]
    pub(crate) fn estimate(&self) -> Option<&Usage> {
        self.estimate.as_ref()
    }

    #[inline]
    pub(crate) fn earmark(&self) -> Option<&(Earmark, Usage)> {
        self.rare.as_ref()?.earmark.as_deref()
    }

    /// How often it may be tried again after a failure of this `kind`, on a runner with `retries`.
    pub(crate) fn retries_after(&self, kind: FailureKind, retries: u32) -> u32 {
        let retries = self.retries.unwrap_or(retries);
        if kind == FailureKind::Invalid && self.rare.as_ref().is_some_and(|it| it.is_revisable) {
            // The work hears of its last rejection too, and gives the failure itself.
            retries.saturating_add(1)
        } else if self.once || self.nested {
            0
        } else {
            retries
        }
    }

    #[inline]
    pub(crate) fn hedge(&self) -> Option<&Hedge> {
        self.rare.as_ref()?.hedge.as_ref().filter(|_| !self.once && !self.nested)
    }

    #[inline]
    pub(crate) fn idempotency_key(&self) -> Option<&Name> {
        self.rare.as_ref()?.idempotency_key.as_ref()
    }

    #[inline]
    pub(crate) fn label(&self) -> Label<'_> {
        let Self { kind, is_bound, is_metered, .. } = *self;
        Label { service: self.service(), kind, is_bound, is_metered }
    }

    #[inline]
    pub(crate) fn service(&self) -> Option<&Name> {
        self.service.as_ref()
    }

    pub(crate) fn has_side_effect(&self) -> bool {
        self.once || self.idempotency_key().is_some()
    }

    #[inline]
    pub(crate) fn fallback_for(&self, kind: FailureKind) -> Option<usize> {
        let (routes, mut position) = (&self.rare.as_ref()?.fallbacks, 0);
        while !routes.get(position)?.on.contains(&kind) {
            position += 1 + routes[position].own_routes;
        }
        Some(position)
    }

    /// Every kind of failure that some fallback is for.
    pub(crate) fn fallback_causes(&self) -> impl Iterator<Item = FailureKind> {
        self.rare.iter().flat_map(|rare| &rare.fallbacks).flat_map(|route| route.on.iter().copied())
    }

    /// Becomes the spec of the fallback at `position`, which takes over the later ones and the
    /// settings that it leaves unset. Gates, the estimate and hedging belong to one service.
    pub(crate) fn fall_back(&mut self, position: usize) {
        let rare = self.rare_mut();
        let later = rare.fallbacks.split_off(position + 1);
        let Some(Route { spec: mut next, .. }) = rare.fallbacks.pop() else { return };
        let next_rare = next.rare_mut();
        next_rare.fallbacks = later;
        next_rare.backoff = next_rare.backoff.or(rare.backoff);
        next_rare.idempotency_key =
            next_rare.idempotency_key.take().or(rare.idempotency_key.take());
        // Work that wraps both routes still wants to commit.
        next.has_lookup |= self.has_lookup;
        next.is_journaled |= self.is_journaled;
        next.retries = next.retries.or(self.retries);
        next.timeout = next.timeout.or(self.timeout);
        next.kind = if self.kind.is_empty() { next.kind } else { self.kind };
        *self = next;
    }
}
