//! The window alone, against a server that is only arithmetic.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use super::*;

/// A client that keeps the window full, and a server that serves `slots` calls at a time.
#[derive(Default)]
struct Loop {
    window: Window,
    now: Nanos,
    serial: u64,
    /// The end, the start and the serial of each call in flight.
    calls: BinaryHeap<Reverse<(Nanos, Nanos, u64)>>,
    busy_until: BinaryHeap<Reverse<Nanos>>,
    weight: usize,
    most: usize,
}

impl Loop {
    fn new() -> Self {
        Self { weight: 1, most: usize::MAX, ..Self::default() }
    }

    /// Runs for so many `latency`s, and gives the mean number of calls in flight in the last half.
    fn run(&mut self, rounds: u64, slots: usize, latency: Nanos) -> usize {
        let (half, end) = (self.now + rounds * latency / 2, self.now + rounds * latency);
        let mut area = 0;
        while self.now < end {
            while self.calls.len() < self.most
                && self.window.has_room(self.calls.len() * self.weight, true)
            {
                self.start(slots, latency);
            }
            let in_flight = self.calls.len() as u64;
            let Reverse((ended, started, serial)) = self.calls.pop().expect("a call has started");
            area += in_flight * ended.saturating_sub(self.now.max(half));
            self.now = ended;
            self.window.end(serial, started, Some(ended - started));
        }
        (area / (self.now - half)) as usize
    }

    fn start(&mut self, slots: usize, latency: Nanos) {
        let mut begins = self.now;
        while self.busy_until.len() >= slots {
            begins = begins.max(self.busy_until.pop().expect("it is not empty").0);
        }
        self.serial += 1;
        self.busy_until.push(Reverse(begins + latency));
        self.calls.push(Reverse((begins + latency, self.now, self.serial)));
        let (serial, weight) = (self.serial, self.weight);
        let call = Start { serial, weight, permits: self.calls.len() * weight, is_automatic: true };
        self.window.start(call, self.now);
    }

    fn assert_settles(&mut self, slots: usize, latency: Nanos) {
        let in_flight = self.run(200, slots, latency);
        assert!((slots..=2 * slots + 4).contains(&in_flight), "{in_flight} for {slots} slots");
    }
}

#[test]
fn it_settles_a_little_above_the_slots_at_any_weight_and_latency() {
    for (slots, weight, latency) in [(4, 1, SECOND), (30, 1_024, 1_000), (200, 3, 90 * SECOND)] {
        Loop { weight, ..Loop::new() }.assert_settles(slots, latency);
    }
}

#[test]
fn it_follows_the_capacity_down_and_up() {
    let mut client = Loop::new();
    for slots in [64, 8, 128, 40] {
        client.assert_settles(slots, SECOND);
    }
}

#[test]
fn longer_or_shorter_calls_are_not_taken_for_another_capacity() {
    let mut client = Loop::new();
    for latency in [SECOND, 10 * SECOND, 3 * SECOND, 4 * SECOND] {
        client.assert_settles(50, latency);
    }
}

#[test]
fn a_limit_that_is_not_used_does_not_grow() {
    let mut client = Loop { most: 10, ..Loop::new() };
    client.run(200, 1_000, SECOND);
    assert_eq!(client.window.limit(true), Some(20));
}

#[test]
fn a_target_holds_the_window_below_what_the_search_would_take() {
    let mut client = Loop::new();
    client.window.set_target(SECOND / 2);
    assert_eq!(client.run(200, 100, SECOND), 1);
    assert!(client.run(1_000, 100, SECOND / 4) >= 100);
}

#[test]
fn what_was_found_holds_back_only_callers_that_asked_for_it_and_is_forgotten() {
    let mut client = Loop::new();
    client.run(100, 20, SECOND);
    let Loop { mut window, now, .. } = client;
    assert!(!window.has_room(1_000, true) && window.has_room(1_000, false));
    assert!(!window.is_idle(now) && window.is_idle(now + MEMORY));
    window.advance(now + MEMORY);
    assert!(!window.applies());
}
