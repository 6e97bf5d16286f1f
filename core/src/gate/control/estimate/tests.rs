use super::*;

fn round(accepted: f64, seconds: f64) -> Findings {
    Findings { accepted, seconds, was_binding: true, weight: 1, ..Findings::default() }
}

fn at_level(level: usize, last_level: usize) -> Findings {
    Findings { level: Some(level), last_level: Some(last_level), ..round(100.0, 2.0) }
}

fn grown(mut estimate: Estimate, progress: f64) -> Estimate {
    estimate.advance(progress);
    estimate
}

#[test]
fn a_rate_is_held_up_to_the_horizon_and_then_outgrown() {
    let estimate = Estimate::measured(50.0, 100.0);
    assert!(grown(estimate, 0.7).pace() <= 50.0 && grown(estimate, 0.7).is_safe());
    assert!(grown(estimate, 3.0).pace() > 200.0 && !grown(estimate, 3.0).is_safe());
}

#[test]
fn a_long_round_is_believed_and_a_short_one_only_in_part() {
    let estimate = Estimate::measured(50.0, 100.0);
    assert_eq!(estimate.revised(&round(41.0, 2.0)).proven, 20.0);
    assert_eq!(estimate.revised(&round(1.0, 2.0)).proven, KEPT * 50.0);
}

#[test]
fn a_higher_pace_is_tried_until_it_is_refused_at_once() {
    let test = |estimate| grown(estimate, 1.5).revised(&round(151.0, 3.0));
    let trial = test(Estimate::measured(50.0, 100.0));
    assert!(trial.is_trial() && trial.pace() > 55.0);
    let settled = trial.revised(&round(3.0, 0.07));
    assert_eq!(settled.proven, 50.0);
    assert!(!test(settled).is_trial());
}

#[test]
fn a_window_needs_two_rounds_that_agree_and_moves_only_once_it_is_confirmed() {
    let estimate = Estimate::measured(50.0, 100.0);
    assert_eq!(estimate.revised(&at_level(20, 21)).window(), usize::MAX);
    let unconfirmed = estimate.revised(&at_level(20, 20));
    assert_eq!(unconfirmed.window(), 20);
    assert_eq!(unconfirmed.revised(&at_level(10, 20)).window(), usize::MAX);
    assert_eq!(unconfirmed.revised(&at_level(20, 20)).revised(&at_level(10, 20)).window(), 10);
}

#[test]
fn a_round_with_no_accepted_call_halves_a_guess() {
    let guess = Estimate::guess(100.0);
    assert_eq!(guess.revised(&round(0.0, 0.0)).pace(), guess.pace() / 2.0);
}

#[test]
fn a_window_that_proves_wrong_gives_way_to_the_rate_of_the_round_before_it() {
    let window = Estimate::guess(4.0);
    let window = grown(window, 8.0).revised(&at_level(7, 7));
    assert_eq!(window.revised(&round(0.0, 0.0)).proven, 49.5);
}
