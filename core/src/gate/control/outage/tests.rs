use super::*;

const DEFAULT: Patience =
    Patience { span: SHORT_PATIENCE, began: 0, is_default: true, has_many_tasks: false };

/// The second at which the patience ends, after these faults at these seconds.
fn ends(faults: &[(Fault, u64)], has_worked: bool, patience: Patience) -> u64 {
    let call = |second: u64| Ended::at(0, second * 1_000, 0);
    let mut outage = Outage::new(faults[0].0, &call(faults[0].1), has_worked);
    faults.iter().for_each(|&(fault, at)| outage.add(fault, 0, &call(at), &History::default()));
    outage.patience_ends(&patience) / SECOND
}

#[test]
fn the_default_patience_fits_the_job() {
    let at = |second, patience| ends(&[(Fault::Throttled, second)], true, patience) - second;
    assert_eq!([at(10, DEFAULT), at(130, DEFAULT)], [120, 3_600]);
    assert_eq!(at(10, Patience { has_many_tasks: true, ..DEFAULT }), 3_600);
    assert_eq!(at(130, Patience { is_default: false, ..DEFAULT }), 120);
}

#[test]
fn a_run_does_not_count_what_happened_before_it() {
    assert_eq!(
        ends(&[(Fault::Throttled, 10)], true, Patience { began: 50 * SECOND, ..DEFAULT }),
        170
    );
}

#[test]
fn an_address_is_wrong_only_if_nothing_has_ever_answered() {
    assert_eq!(ends(&[(Fault::Unreachable, 0)], false, DEFAULT), 45);
    assert_eq!(ends(&[(Fault::Unreachable, 0)], true, DEFAULT), 120);
    assert_eq!(ends(&[(Fault::Unavailable, 0), (Fault::Unreachable, 1)], false, DEFAULT), 120);
}

#[test]
fn an_error_that_may_be_fatal_gets_its_minute_also_late_in_an_outage() {
    let faults = [(Fault::Unavailable, 200), (Fault::MaybeFatal, 800)];
    assert_eq!(ends(&faults, true, DEFAULT), 860);
}
