use super::*;

/// How many failures it takes for a cluster, when every `nth` call fails.
fn needed(clusters: &mut Clusters, nth: i64, is_testing: bool) -> Option<i64> {
    clusters.recent.clear();
    (1..100).find(|n| clusters.failed(Ended::at(n * nth, 0, 0), false, is_testing).is_some())
}

fn with_background(share: f64) -> Clusters {
    Clusters { safe_calls: 400.0, safe_failures: FORGIVEN + 400.0 * share, ..Clusters::default() }
}

#[test]
fn one_failure_ends_a_test_and_it_takes_several_otherwise() {
    let clusters = &mut Clusters::default();
    assert_eq!([true, false].map(|is_testing| needed(clusters, 1, is_testing)), [Some(1), Some(4)]);
    assert!(needed(clusters, 10, false).is_some() && needed(clusters, 50, false).is_none());
}

#[test]
fn a_background_is_tolerated_and_a_limit_is_still_seen() {
    let clusters = &mut with_background(0.1);
    assert!(needed(clusters, 10, true).is_none() && needed(clusters, 2, true).is_some());
}

#[test]
fn only_failures_at_a_safe_speed_are_background() {
    for is_safe in [true, false] {
        let mut clusters = Clusters::default();
        for position in 0..1_000 {
            clusters.start(is_safe);
            if position % 20 == 0 {
                clusters.failed(Ended::at(position, 0, 0), is_safe, false);
            }
        }
        let expected = if is_safe { 0.05 } else { 0.0 };
        assert!((clusters.background() - expected).abs() < 0.01);
    }
}
