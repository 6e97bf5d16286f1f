use super::*;

#[test]
fn calls_that_never_started_leave_no_gap() {
    let mut positions = Positions::new(10, 0);
    [14, 12].into_iter().for_each(|serial| positions.skip(serial));
    assert_eq!([11, 13, 15].map(|serial| positions.of_serial(serial)), [11, 12, 13]);
}

#[test]
fn calls_from_the_fast_path_come_first_in_the_order_of_their_levels_at_any_weight() {
    for weight in [1, 1_024] {
        let positions = Positions::new(0, 3 * weight);
        let position = |calls| positions.of(Stamp::of_fast_path(calls * weight), weight);
        assert_eq!([1, 2, 3].map(position), [-2, -1, 0]);
    }
}
