//! The spans of a run, its tasks and their attempts.
//!
//! They all share one executor task, so each names its parent outright, and an attempt's span is
//! entered only while its work is polled. No value, error or reason goes into them, since any of
//! those could quote a prompt or a reply.

#[cfg(not(feature = "tracing"))]
pub(super) use off::Span;
#[cfg(feature = "tracing")]
pub(super) use on::Span;

#[cfg(feature = "tracing")]
mod on {
    use core::time::Duration;

    use tracing::field;

    use crate::gate::Ending;
    use crate::runner::{Policy, Record};
    use crate::task::Spec;
    use crate::{FailureKind, Name};

    /// OpenTelemetry's integers are signed, and it exports an unsigned one as text.
    fn signed(number: impl TryInto<i64>) -> i64 {
        number.try_into().unwrap_or(i64::MAX)
    }

    /// Boxed, and absent when nobody listens, so that it adds little to every lane.
    #[derive(Default)]
    pub(crate) struct Span(Option<alloc::boxed::Box<tracing::Span>>);

    impl Span {
        #[inline]
        fn new(span: tracing::Span) -> Self {
            Self((!span.is_disabled()).then(|| span.into()))
        }

        fn id(&self) -> Option<tracing::Id> {
            self.0.as_ref()?.id()
        }

        pub(crate) fn run(policy: &Policy) -> Self {
            let (concurrency, tenant) = (signed(policy.concurrency), policy.tenant.as_deref());
            Self::new(tracing::info_span!(target: "fanlane", "run", concurrency, tenant))
        }

        #[inline]
        pub(crate) fn task(&self, spec: &Spec, index: usize) -> Self {
            Self::new(tracing::info_span!(
                target: "fanlane", parent: self.id(), "task",
                task = &*spec.name, kind = spec.kind, index = signed(index), otel.status_code = field::Empty,
            ))
        }

        #[inline]
        pub(crate) fn attempt(&self, attempt: u32, hedge: bool) -> Self {
            Self::new(tracing::info_span!(
                target: "fanlane", parent: self.id(), "attempt",
                attempt = signed(attempt), hedge, ending = field::Empty,
            ))
        }

        #[inline]
        pub(crate) fn enter(&self) -> Option<tracing::span::EnteredSpan> {
            self.0.as_deref().cloned().map(tracing::Span::entered)
        }

        #[inline]
        pub(crate) fn end_attempt(&mut self, ending: Ending) {
            if let Some(span) = self.0.take() {
                span.record("ending", field::debug(ending));
            }
        }

        #[inline]
        pub(crate) fn end_task(
            &mut self,
            name: &Name,
            kind: &str,
            record: &Record,
            failure: Option<FailureKind>,
        ) {
            let span = core::mem::take(self);
            if let (Some(span), Some(_)) = (&span.0, failure) {
                span.record("otel.status_code", "ERROR");
            }
            tracing::info!(
                target: "fanlane", parent: span.id(),
                task = &**name,
                kind,
                index = signed(record.index),
                ok = failure.is_none(),
                failure = failure.map(field::display),
                attempts = signed(record.attempts),
                cache_hit = record.is_cache_hit(),
                run_secs = Duration::from_nanos(record.ran).as_secs_f64(),
                queue_secs = Duration::from_nanos(record.queued).as_secs_f64(),
                input_tokens = signed(record.usage().input_tokens),
                output_tokens = signed(record.usage().output_tokens),
                cost_nanos = signed(record.usage().cost.as_nanos()),
                "settled",
            );
        }
    }
}

#[cfg(not(feature = "tracing"))]
mod off {
    use crate::gate::Ending;
    use crate::runner::{Policy, Record};
    use crate::task::Spec;
    use crate::{FailureKind, Name};

    #[derive(Default)]
    pub(crate) struct Span(());

    impl Span {
        #[inline]
        pub(crate) fn run(_: &Policy) -> Self {
            Self(())
        }

        #[inline]
        pub(crate) fn task(&self, _: &Spec, _index: usize) -> Self {
            Self(())
        }

        #[inline]
        pub(crate) fn attempt(&self, _attempt: u32, _hedge: bool) -> Self {
            Self(())
        }

        #[inline]
        pub(crate) fn enter(&self) -> Option<()> {
            None
        }

        #[inline]
        pub(crate) fn end_attempt(&mut self, _: Ending) {}

        #[inline]
        pub(crate) fn end_task(
            &mut self,
            _: &Name,
            _kind: &str,
            _: &Record,
            _: Option<FailureKind>,
        ) {
        }
    }
}
