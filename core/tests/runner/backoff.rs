use std::collections::BTreeSet;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Backoff, Clock, FailureKind, Verdict};

use crate::support::{RETRY, Service, brief, secs, throttled};

fn gaps(starts: &[Duration]) -> Vec<Duration> {
    starts.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// How many of ten equal parts of `from..to` have one of `times`. All must be inside.
fn tenths_hit(times: &[Duration], from: Duration, to: Duration) -> usize {
    assert!(times.iter().all(|time| (from..=to).contains(time)));
    let tenth = |time: &Duration| ((*time - from).div_duration_f64(to - from) * 9.99) as u8;
    BTreeSet::from_iter(times.iter().map(tenth)).len()
}

#[test]
fn the_default_waits_half_a_second_doubling_to_eight() {
    let service = Service::default();
    _ = service.run(service.clock.runner().retries(7).run(service.task("down", &[(0, RETRY)])));
    let waits = gaps(&service.starts("down"));
    assert_eq!(waits.len(), 7);
    for (wait, most) in waits.into_iter().zip([0.5, 1.0, 2.0, 4.0, 8.0, 8.0, 8.0]) {
        assert!((most / 2.0..=most).contains(&wait.as_secs_f64()), "{wait:?}");
    }
}

#[test]
fn a_task_replaces_the_runners_schedule() {
    let service = Service::default();
    let linear = Backoff::from_fn(|retry| secs(10 * u64::from(retry))).jitter(0.0);
    let tasks = [
        service.task("linear", &[(0, RETRY)]).backoff(linear),
        service.task("none", &[(0, RETRY)]).backoff(Backoff::NONE),
        service.task("inherits", &[(0, RETRY)]),
    ];
    _ = service.run(service.runner().parallel(tasks));
    assert_eq!(service.starts("linear"), [0, 10, 30].map(secs));
    assert_eq!(service.starts("none"), [0, 0, 0].map(secs));
    assert_eq!(service.starts("inherits"), [0, 1, 2].map(secs));
}

#[test]
fn tasks_that_fail_together_come_back_apart_also_at_the_cap() {
    let capped = Backoff::exponential(secs(100), secs(8));
    for (backoff, most) in [(Backoff::default(), secs(1) / 2), (capped, secs(8))] {
        let service = Service::default();
        let tasks = (0..1_000).map(|_| service.task("job", &[(0, RETRY), (0, Ok(0))]));
        _ = service.run(service.clock.runner().concurrency(1_000).backoff(backoff).parallel(tasks));
        assert_eq!(tenths_hit(&service.starts("job")[1_000..], most / 2, most), 10);
    }
}

#[test]
fn tasks_that_are_throttled_together_come_back_apart_and_never_early() {
    let service = Service::default();
    let tasks = (0..1_000).map(|_| service.task("job", &[(1, throttled(30)), (1, Ok(0))]));
    let settled = service.run(service.runner().concurrency(1_000).parallel(tasks));
    assert!(settled.iter().all(|settled| settled.is_ok()));
    let retries = &service.starts("job")[1_000..];
    assert!(retries[0] >= secs(31));
    let largest_burst = retries.chunk_by(|a, b| a == b).map(<[_]>::len).max();
    assert!(largest_burst < Some(100), "{largest_burst:?}");
}

#[test]
fn processes_draw_different_jitter() {
    /// Virtual time, with the seed that real clocks have.
    #[derive(Clone)]
    struct Unseeded(VirtualClock);

    impl Clock for Unseeded {
        type Sleep = <VirtualClock as Clock>::Sleep;

        fn now(&self) -> Duration {
            self.0.now()
        }

        fn sleep_until(&self, at: Duration) -> Self::Sleep {
            self.0.sleep_until(at)
        }
    }

    for reply in [RETRY, throttled(30)] {
        let retry_time = |_| {
            let service = Service::default();
            let runner = fanlane::Runner::new(Unseeded(service.clock.clone()));
            _ = service.run(runner.run(service.task("job", &[(0, reply), (0, Ok(0))])));
            service.now()
        };
        assert!(BTreeSet::from_iter((0..20).map(retry_time)).len() > 15, "{reply:?}");
    }
}

#[test]
fn virtual_time_repeats_its_jitter_for_one_seed() {
    let end = |seed| {
        let service = Service::with_clock(VirtualClock::with_seed(seed));
        _ = service.run(service.clock.runner().run(service.task("down", &[(0, RETRY)])));
        service.now()
    };
    assert!(end(1) == end(1) && end(1) != end(2));
}

#[test]
fn extreme_schedules_stay_within_their_bound() {
    let spans = [Duration::ZERO, Duration::from_nanos(1), secs(8), Duration::MAX];
    for (first, most) in spans.into_iter().flat_map(|first| spans.map(|most| (first, most))) {
        for factor in [1.0, 2.0, f64::MAX, f64::INFINITY] {
            let backoff = Backoff::exponential(first, most).factor(factor);
            let waits = [0, 1, 2, 64, 1_100, u32::MAX].map(|retry| backoff.longest_wait(retry));
            assert!(waits.is_sorted() && waits[5] <= most, "{backoff:?}: {waits:?}");
        }
    }
}

#[test]
fn extreme_settings_neither_panic_nor_wait_past_the_deadline() {
    let service = Service::default();
    let runner = service.runner().retries(u32::MAX).timeout(Duration::MAX).patience(Duration::MAX);
    let forever = Backoff::exponential(Duration::MAX, Duration::MAX);
    let flaky = service.task("flaky", &[(1, RETRY), (1, Ok(7))]);
    assert_eq!(brief(&service.run(runner.clone().deadline(Duration::MAX).run(flaky))), (Ok(7), 2));
    for reply in [RETRY, Err(Verdict::Throttled(Some(Duration::MAX)))] {
        let down = service.task("down", &[(0, reply)]).backoff(forever);
        let settled = service.run(runner.clone().deadline(secs(60)).run(down));
        assert_eq!((brief(&settled), service.now()), ((Err(FailureKind::Deadline), 1), secs(3)));
    }
}
