//! Notices a service that refuses some calls however slowly they come.
//!
//! One that is overloaded by its other clients does. Taking each of its refusals for a limit would
//! cut the pace without end.

use super::plan::Findings;

/// So many riddles show that slowing down does not help.
const RIDDLES: u32 = 5;
/// Rounds after which the service is tried for a real limit again.
const SPELL: u32 = 48;
/// The pace in a spell, as a multiple of what gets through, so that the pauses do the slowing.
const BOLDNESS: f64 = 4.0;
/// So many rounds in a row that get the same rate through end a spell, as only a limit is so even.
const EVEN_ROUNDS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub(crate) struct Noise {
    /// The highest rate that the service has lately sustained for a round.
    sustained: f64,
    /// Refusals at a pace not far above that, which no estimate had foreseen.
    riddles: u32,
    rounds_left: u32,
    even_rounds: u32,
    last_rate: f64,
    /// Sums over recent rounds, in which older ones fade.
    accepted: f64,
    elapsed: f64,
}

impl Noise {
    /// Returns the pace to use in place of the estimate, while refusals look random.
    pub(crate) fn weigh(
        &mut self,
        round: &Findings,
        is_confirmed: bool,
        outlasted_hold: bool,
    ) -> Option<f64> {
        let rate = round.accepted / round.elapsed.max(1e-3);
        let is_even = (rate - self.last_rate).abs() <= 0.1 * rate;
        self.even_rounds = if is_even { self.even_rounds.saturating_add(1) } else { 0 };
        self.last_rate = rate;
        self.accepted = 0.8 * self.accepted + round.accepted;
        self.elapsed = 0.8 * self.elapsed + round.elapsed;

        if self.rounds_left > 0 {
            self.rounds_left =
                if self.even_rounds < EVEN_ROUNDS { self.rounds_left - 1 } else { 0 };
        } else if outlasted_hold && is_confirmed {
            (self.riddles, self.sustained) = (self.riddles.saturating_sub(2), rate);
        } else if !is_confirmed && round.refused_pace <= 1.5 * self.sustained {
            self.riddles += 1;
            if self.riddles == RIDDLES {
                (self.riddles, self.rounds_left, self.even_rounds) = (RIDDLES - 2, SPELL, 0);
            }
        }
        self.sustained = self.sustained.max(rate);
        (self.rounds_left > 0).then(|| BOLDNESS * self.accepted / self.elapsed.max(1e-3))
    }
}
