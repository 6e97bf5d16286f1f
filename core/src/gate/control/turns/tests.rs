use super::*;

/// After a service has accepted 1,000 a second for ten seconds.
fn measured() -> Turns {
    let mut turns = Turns::new(0);
    (0..10).for_each(|n| turns.answered(&Ended::at(0, n * 1_000, 1_000), 1_000, false));
    turns
}

#[test]
fn the_hold_is_what_the_service_needs_to_save_up_and_grows_to_a_minute() {
    let turns = measured();
    assert!(turns.is_large(8_000) && !turns.is_large(2_000));
    assert_eq!([0, 1, 2].map(|turn| turns.ready_at(8_000, turn, 0) / SECOND), [10, 40, 60]);
}

#[test]
fn turns_that_have_never_helped_are_given_up_for_a_while() {
    for have_helped in [false, true] {
        let mut turns = measured();
        turns.answered(&Ended::at(0, 10_000, 0), 1_000, have_helped);
        (0..Turns::EACH).for_each(|turn| turns.refused(8_000, turn, 0));
        assert_eq!(turns.are_given(SECOND), have_helped);
        assert!(turns.are_given(REST * LONGEST_HOLD));
    }
}
