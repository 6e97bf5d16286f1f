//! From measurements to a recommendation. Every list of settings here ascends from the baseline.

use alloc::{format, string::String, vec::Vec};

use super::{Advice, Limit, Setting, Symptom};
use crate::report::Brief;

/// Throughput is flat if it makes less than this share of the gain that the added lanes promise.
const LEAST_GAIN: f64 = 0.25;
/// Lanes are used in full while each does at least this share of a baseline lane's work.
const FULL_USE: f64 = 0.85;
/// With fewer units a lane, starting up is much of a trial.
const AMPLE_UNITS_PER_LANE: usize = 8;

/// A setting between those tried that would improve the advice.
pub(super) fn worth_trying(settings: &[Setting]) -> Option<usize> {
    let Knee { limit, last_sound, .. } = Knee::find(settings)?;
    // Below a cliff, throughput gives no hint of how near the edge is.
    let gap = limit.seen_at - last_sound.concurrency;
    let is_cliff = limit.symptom != Symptom::Flat && is_used_in_full(last_sound, &settings[0]);
    if is_cliff && gap > (last_sound.concurrency / 4).max(1) {
        return Some(last_sound.concurrency + gap / 2);
    }
    let target = with_headroom(limit.capacity);
    let nearest = settings.iter().rfind(|setting| setting.concurrency <= target)?;
    (nearest.concurrency * 5 < target * 4).then_some(target)
}

pub(super) fn advise(settings: &[Setting]) -> Option<Advice> {
    let (baseline, highest) = (settings.first()?, settings.last()?);
    if baseline.per_minute == 0.0 {
        return None;
    }
    let knee = Knee::find(settings);
    let target = knee.as_ref().map_or(usize::MAX, |knee| with_headroom(knee.limit.capacity));
    let within = || settings.iter().filter(|setting| setting.concurrency <= target);
    let chosen =
        within().rfind(|it| it.success_rate() >= baseline.success_rate()).unwrap_or(baseline);

    let mut reasons = Vec::from([match &knee {
        Some(knee) => knee.describe(baseline, chosen),
        None => format!(
            "Nothing up to {} shows a limit, so the headroom is unknown: sweep higher.",
            highest.concurrency
        ),
    }]);
    if let Some(passed_over) = within().next_back().filter(|it| it.concurrency > chosen.concurrency)
    {
        reasons.push(format!(
            "{} is passed over: {} of its {} units succeeded, against {} of {} at the baseline.",
            passed_over.concurrency,
            passed_over.successes,
            passed_over.units,
            baseline.successes,
            baseline.units,
        ));
    }
    let units = baseline.trials[0].latencies.len();
    let lanes = knee.as_ref().map_or(highest, |knee| knee.last_sound).concurrency;
    if units / AMPLE_UNITS_PER_LANE < lanes {
        reasons
            .push(format!("{units} units are few for a concurrency of {lanes}, so this is rough."));
    }
    let limit = knee.map(|knee| knee.limit);
    Some(Advice { concurrency: chosen.concurrency, limit, reason: reasons.join(" ") })
}

/// Four fifths, rounded down.
fn with_headroom(capacity: usize) -> usize {
    (capacity - capacity.div_ceil(5)).max(1)
}

/// The setting from which on all show a symptom, and what follows from it.
struct Knee<'a> {
    limit: Limit,
    last_sound: &'a Setting,
    strained: &'a Setting,
}

impl<'a> Knee<'a> {
    fn find(settings: &'a [Setting]) -> Option<Self> {
        let baseline = settings.first().filter(|baseline| baseline.per_minute > 0.0)?;
        // A symptom that goes away under more load was chance.
        let (position, symptom) =
            (1..settings.len()).rev().map_while(|at| Some((at, symptom(settings, at)?))).last()?;
        let (last_sound, strained) = (&settings[position - 1], &settings[position]);

        let most = settings[..=position].iter().map(|it| lanes_worth(it, baseline));
        let most = most.fold(0.0, f64::max);
        // Where the two agree, the last setting before a cliff is the less noisy.
        let is_edge = symptom != Symptom::Flat && most >= 0.92 * last_sound.concurrency as f64;
        let capacity = if is_edge { last_sound.concurrency } else { (most + 0.5) as usize };
        let capacity = capacity.clamp(baseline.concurrency, strained.concurrency - 1);
        let limit = Limit { capacity, seen_at: strained.concurrency, symptom };
        Some(Self { limit, last_sound, strained })
    }

    fn describe(&self, baseline: &Setting, chosen: &Setting) -> String {
        let Self { limit: Limit { capacity, seen_at, symptom }, strained, .. } = self;
        let evidence = match symptom {
            Symptom::Failures => format!(
                "success falls from {} to {}",
                Brief(baseline.success_rate()),
                Brief(strained.success_rate())
            ),
            Symptom::Errors => format!(
                "errors rise from {} to {} of attempts",
                Brief(baseline.error_rate),
                Brief(strained.error_rate)
            ),
            Symptom::Flat => format!(
                "throughput has flattened, at {:.1} times the baseline's",
                strained.per_minute / baseline.per_minute
            ),
            Symptom::Tail => format!(
                "p95 latency rises from {} to {}",
                Brief(baseline.latency.p95),
                Brief(strained.latency.p95)
            ),
        };
        let capacity = match (chosen.concurrency, capacity - chosen.concurrency) {
            (1, 0) => "More than one at a time gains little".into(),
            (lowest, 0) => format!("The capacity is at most {lowest}, so sweep lower"),
            (lanes, spare) => format!(
                "The capacity is about {capacity}, and {lanes} leaves {}% of it free",
                spare * 100 / capacity
            ),
        };
        format!("At {seen_at} lanes {evidence}. {capacity}.")
    }
}

fn symptom(settings: &[Setting], position: usize) -> Option<Symptom> {
    let (baseline, setting) = (&settings[0], &settings[position]);
    let rises = |share: &dyn Fn(&Setting) -> Share| share(setting).surely_exceeds(share(baseline));
    let too_slow = baseline.latency.p95.saturating_mul(2);
    let late = |it: &Setting| {
        let latencies = it.trials.iter().flat_map(|trial| &trial.latencies);
        Share(latencies.filter(|&&time| time > too_slow).count() as f64 / it.units as f64, it.units)
    };
    if rises(&|it| Share(1.0 - it.success_rate(), it.units)) {
        Some(Symptom::Failures)
    } else if rises(&|it| Share(it.error_rate, it.summary.total.attempts)) {
        Some(Symptom::Errors)
    } else if is_flat(settings, position) {
        Some(Symptom::Flat)
    } else {
        (setting.latency.p95 > too_slow && rises(&late)).then_some(Symptom::Tail)
    }
}

/// Whether neither this setting nor any higher one gains much.
fn is_flat(settings: &[Setting], position: usize) -> bool {
    let setting = &settings[position];
    if position + 1 == settings.len() && !is_used_in_full(setting, &settings[0]) {
        return true;
    }
    // A step of less than half would drown in the noise.
    let step_below = settings.iter().rfind(|it| it.concurrency * 3 <= setting.concurrency * 2);
    step_below.is_some_and(|below| {
        let promised = setting.concurrency as f64 / below.concurrency as f64 - 1.0;
        let enough = below.per_minute * (1.0 + LEAST_GAIN * promised);
        settings[position..].iter().all(|higher| higher.per_minute < enough)
    })
}

/// How many lanes at the baseline's speed would give the setting's throughput.
fn lanes_worth(setting: &Setting, baseline: &Setting) -> f64 {
    setting.per_minute / baseline.per_minute * baseline.concurrency as f64
}

fn is_used_in_full(setting: &Setting, baseline: &Setting) -> bool {
    lanes_worth(setting, baseline) >= FULL_USE * setting.concurrency as f64
}

/// A share, and the size of the sample that it is a share of.
#[derive(Clone, Copy)]
struct Share(f64, u64);

impl Share {
    /// The test of two proportions, at three standard errors.
    fn surely_exceeds(self, other: Self) -> bool {
        let (size, other_size) = (self.1 as f64, other.1 as f64);
        let pooled = (self.0 * size + other.0 * other_size) / (size + other_size);
        let variance = pooled * (1.0 - pooled) * (1.0 / size + 1.0 / other_size);
        let excess = self.0 - other.0;
        excess > 0.0 && excess * excess > 9.0 * variance
    }
}
