//! A task's outcome.

use alloc::boxed::Box;
use core::fmt;
use core::time::Duration;

use crate::clock::Nanos;
use crate::pool::Fallible;
use crate::seldom::Seldom;
use crate::work::Notes;
use crate::{Failure, Name, Usage};

/// A task's outcome: its value or failure, and what it took.
///
/// For a pipeline's item, the name is that of the last stage that it reached, and the counts and
/// times cover all its stages.
///
/// With the `serde` feature it serializes as `name`, `index`, `status` (`"ok"` or the
/// [`FailureKind`](crate::FailureKind)), `attempts`, `run_secs`, `queue_secs`, `usage`, and
/// `value` or `error` (the failure's text); `served_by`, `cache_hit` and `may_have_happened`
/// appear where they apply.
#[derive(Clone)]
#[must_use = "the task may have failed"]
pub struct Settled<T, E> {
    pub(crate) record: Record,
    pub(crate) result: Result<T, Failure<E>>,
}

/// All of an outcome but its result. Its fields are whole words, since a copy of smaller ones
/// that were just written stalls the processor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub(crate) name: Name,
    pub(crate) index: usize,
    pub(crate) attempts: u64,
    pub(crate) ran: Nanos,
    pub(crate) queued: Nanos,
    pub(crate) notes: Seldom<Box<Notes>>,
}

impl Record {
    #[inline(always)]
    pub(crate) fn take(&mut self, name: Name) -> Self {
        let Self { index, attempts, ran, queued, .. } = *self;
        Self { name, index, attempts, ran, queued, notes: core::mem::take(&mut self.notes) }
    }

    /// Makes a record that has been [taken](Self::take) that of a new task.
    #[inline(always)]
    pub(crate) fn reset(&mut self, index: usize) {
        (self.index, self.attempts, self.ran, self.queued) = (index, 0, 0, 0);
    }

    /// Adds a later stage, whose name it takes, and gives its result.
    #[inline]
    pub(crate) fn add<T, E>(&mut self, settled: Settled<T, E>) -> Result<T, Failure<E>> {
        let Settled { record: mut stage, result } = settled;
        self.name = stage.name;
        self.attempts += stage.attempts;
        self.ran = self.ran.saturating_add(stage.ran);
        self.queued = self.queued.saturating_add(stage.queued);
        self.add_notes(stage.notes.take());
        result
    }

    #[inline]
    pub(crate) fn attempts(&self) -> u32 {
        self.attempts.try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_cache_hit(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| notes.cache_hit)
    }

    #[inline]
    pub(crate) fn usage(&self) -> &Usage {
        self.notes.as_ref().and_then(|notes| notes.usage.as_ref()).unwrap_or(&Usage::ZERO)
    }

    /// Adds a later attempt's notes.
    #[inline(always)]
    pub(crate) fn add_notes(&mut self, later: Option<Box<Notes>>) {
        let Some(mut later) = later else { return };
        if let Some(earlier) = self.notes.take() {
            later.follow(earlier);
        }
        *self.notes = Some(later);
    }
}

impl<T, E> Settled<T, E> {
    /// The value, or why there is none.
    ///
    /// # Errors
    /// If the task failed.
    pub fn result(&self) -> Result<&T, &Failure<E>> {
        self.result.as_ref()
    }

    /// Gives [`result`](Self::result) away. Before a `?` into anyhow or a boxed error, add
    /// [`.map_err(Failure::into_chain)`](Failure::into_chain) to keep the error's causes.
    ///
    /// # Errors
    /// If the task failed.
    pub fn into_result(self) -> Result<T, Failure<E>> {
        self.result
    }

    /// Whether there is a value.
    pub fn is_ok(&self) -> bool {
        self.result.is_ok()
    }

    /// The task's name.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    /// The item's position in the input.
    pub fn index(&self) -> usize {
        self.record.index
    }

    /// How many attempts started, throttled ones and hedges included.
    pub fn attempts(&self) -> u32 {
        self.record.attempts()
    }

    /// How long its attempts ran in all. Zero on an untimed runner.
    pub fn run_time(&self) -> Duration {
        Duration::from_nanos(self.record.ran)
    }

    /// How long it waited at gates, for throttling too.
    pub fn queue_time(&self) -> Duration {
        Duration::from_nanos(self.record.queued)
    }

    /// What all its attempts used, failed ones included.
    pub fn usage(&self) -> Usage {
        *self.record.usage()
    }

    /// Who answered last, if the task said: for a model call, the model.
    pub fn served_by(&self) -> Option<&str> {
        self.record.notes.as_ref()?.served_by.as_deref()
    }

    /// Whether the value came from a cache or from an identical task's call. In a pipeline,
    /// whether any stage's did.
    pub fn is_cache_hit(&self) -> bool {
        self.record.is_cache_hit()
    }
}

impl<T, E> Fallible for Settled<T, E> {
    type Ok = T;
    type Err = Failure<E>;

    #[inline]
    fn into_result(self) -> Result<T, Failure<E>> {
        self.result
    }
}

impl<T: fmt::Debug, E: fmt::Debug> fmt::Debug for Settled<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settled")
            .field("name", &self.name())
            .field("index", &self.index())
            .field("attempts", &self.attempts())
            .field("result", &self.result)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "serde")]
impl<T: serde::Serialize, E: fmt::Display> serde::Serialize for Settled<T, E> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.name())?;
        map.serialize_entry("index", &self.index())?;
        match &self.result {
            Ok(value) => {
                map.serialize_entry("status", "ok")?;
                map.serialize_entry("value", value)?;
            }
            Err(failure) => {
                map.serialize_entry("status", &failure.kind())?;
                map.serialize_entry("error", &format_args!("{failure}"))?;
                if failure.may_have_happened() {
                    map.serialize_entry("may_have_happened", &true)?;
                }
            }
        }
        map.serialize_entry("attempts", &self.attempts())?;
        map.serialize_entry("run_secs", &self.run_time().as_secs_f64())?;
        map.serialize_entry("queue_secs", &self.queue_time().as_secs_f64())?;
        map.serialize_entry("usage", self.record.usage())?;
        if let Some(served_by) = self.served_by() {
            map.serialize_entry("served_by", served_by)?;
        }
        if self.is_cache_hit() {
            map.serialize_entry("cache_hit", &true)?;
        }
        map.end()
    }
}
