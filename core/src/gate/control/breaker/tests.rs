use alloc::vec::Vec;

use super::*;

fn opens(positions: &[i64], is_witness: bool) -> bool {
    let mut breaker = Breaker::default();
    positions.iter().any(|&position| breaker.failed(&Ended::at(position, 0, 20), is_witness, 0, 3))
}

fn opened() -> Breaker {
    let mut breaker = Breaker::default();
    (1..=3).for_each(|position| _ = breaker.failed(&Ended::at(position, 0, 0), true, 0, 3));
    breaker
}

/// The pause before each of so many probes, which all fail at once.
fn pauses(probes: i64, asked: Nanos) -> Vec<Nanos> {
    let (mut breaker, mut now) = (opened(), 0);
    let probe = |position| {
        let pause = breaker.ready_at() - now;
        now += pause;
        assert!(breaker.start(position, now, 0));
        breaker.failed(&Ended { position, ended: now, ..Ended::default() }, true, asked, 3);
        pause
    };
    (4..4 + probes).map(probe).collect()
}

#[test]
fn only_witnesses_in_a_row_open_it_whatever_the_order_of_their_replies() {
    assert!(opens(&[5, 6, 7], true) && opens(&[6, 5, 7], true));
    assert!(!opens(&[5, 6], true) && !opens(&[5, 9, 13, 17], true));
    assert!(!opens(&[5, 6, 7, 8], false));
}

#[test]
fn pauses_double_and_then_grow_with_the_outage_up_to_half_a_minute() {
    let unasked = pauses(60, 0);
    assert_eq!(unasked[..6], [250, 500, 1_000, 2_000, 4_000, 4_000].map(|it| it * MILLISECOND));
    assert!(unasked.is_sorted() && unasked[59] == LONGEST_PAUSE);
    assert_eq!(pauses(8, 60 * SECOND)[5..], [8, 16, 30].map(|it| it * SECOND));
}

#[test]
fn a_later_success_closes_it_and_one_from_before_does_not() {
    let mut breaker = opened();
    breaker.answered(&Ended::at(0, 0, 100));
    assert!(breaker.is_open());
    breaker.answered(&Ended::at(4, 250, 100));
    assert!(!breaker.is_open());
}

#[test]
fn a_probe_that_is_not_refused_in_time_lets_the_others_follow() {
    let mut breaker = opened();
    assert!(breaker.start(4, SECOND, 20 * MILLISECOND));
    assert_eq!(breaker.ready_at(), SECOND + 40 * MILLISECOND);
    assert!(!breaker.start(5, breaker.ready_at(), 0) && !breaker.is_open());
}

#[test]
fn a_probe_that_tells_nothing_is_replaced_at_once() {
    let mut breaker = opened();
    breaker.start(4, SECOND, SECOND);
    breaker.inconclusive(&Ended::at(4, 1_000, 5));
    assert_eq!(breaker.ready_at(), 1_005 * MILLISECOND);
    assert!(breaker.start(5, breaker.ready_at(), 0));
}
