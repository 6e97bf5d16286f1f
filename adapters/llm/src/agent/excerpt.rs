//! As much of a conversation as fits a given room. Sizes are bounds on tokens, which for text
//! are its bytes.
//!
//! A provider may sign its reasoning together with all that came before it, so nothing ahead of
//! such a turn is changed. The results after it are cut, the largest first. If that is not enough,
//! the latest turns are left out, each with its results.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use super::told::cut;
use crate::{Message, ModelInfo, Part, ToolResult};

/// A result that is cut shorter than this says next to nothing.
pub(super) const SHORTEST_RESULT_BYTES: usize = 64;

/// A bound on the words that say that a result was cut.
const CUT_NOTE_BYTES: usize = 48;

/// The most that the names of tools take in the note on turns that are left out.
const NAMES_BYTES: usize = 200;

/// The part of a conversation that is sent.
#[derive(Clone, Copy)]
pub(super) struct Excerpt {
    /// How many messages it keeps, from the first.
    pub(super) length: usize,
    /// The first message whose results may be cut.
    first_cut: usize,
    result_bytes: usize,
}

impl Excerpt {
    /// The largest that fits `room`, or else the smallest. It keeps the goal's messages.
    pub(super) fn within(room: u64, all: &[Message], goal: usize, model: &ModelInfo) -> Self {
        let fits = |excerpt: Self| size(&excerpt.of(all), model) <= room;
        let mut excerpt = Self::shortest(all);
        while excerpt.length > goal && !fits(excerpt) {
            excerpt = Self::shortest(&all[..excerpt.length.saturating_sub(2).max(goal)]);
        }
        let longest = all.iter().flat_map(results_in).map(|result| result.text.len()).max();
        let mut too_many = longest.unwrap_or(0) + 1;
        while excerpt.result_bytes + 1 < too_many {
            let result_bytes = excerpt.result_bytes.midpoint(too_many);
            if fits(Self { result_bytes, ..excerpt }) {
                excerpt.result_bytes = result_bytes;
            } else {
                too_many = result_bytes;
            }
        }
        excerpt
    }

    /// All of `messages`, with the results as short as they may be.
    fn shortest(messages: &[Message]) -> Self {
        let signed = messages.iter().rposition(|message| message.provider_turn().is_some());
        Self {
            length: messages.len(),
            first_cut: signed.unwrap_or(0),
            result_bytes: SHORTEST_RESULT_BYTES,
        }
    }

    pub(super) fn of(&self, all: &[Message]) -> Vec<Message> {
        let (whole, rest) = all[..self.length].split_at(self.first_cut);
        let rest = rest.iter().map(|message| with_results_cut(message, self.result_bytes));
        whole.iter().cloned().chain(rest).collect()
    }
}

pub(super) fn size(messages: &[Message], model: &ModelInfo) -> u64 {
    messages.iter().map(|message| message.input_bound(model)).sum()
}

/// Whether there is an excerpt that is smaller than `messages`.
pub(super) fn can_shrink(messages: &[Message], goal: usize) -> bool {
    messages.len() > goal || {
        let mut results =
            messages[Excerpt::shortest(messages).first_cut..].iter().flat_map(results_in);
        results.any(|result| result.text.len() > SHORTEST_RESULT_BYTES + CUT_NOTE_BYTES)
    }
}

/// Tells the model of turns that it no longer sees, since their calls may have had effects.
pub(super) fn note_on(left_out: &[Message]) -> String {
    let calls = left_out.iter().flat_map(Message::tool_calls);
    let names = Vec::from_iter(BTreeSet::from_iter(calls.map(|call| call.name.as_str())));
    let note = "Your latest turns are left out for lack of room.";
    match cut(names.join(", "), NAMES_BYTES) {
        names if names.is_empty() => note.into(),
        names => format!("{note} In them you called: {names}."),
    }
}

/// Leaves alone a result that the note on its cut would make no shorter.
pub(super) fn with_results_cut(message: &Message, most_bytes: usize) -> Message {
    let is_long = |result: &ToolResult| result.text.len() > most_bytes + CUT_NOTE_BYTES;
    if !results_in(message).any(is_long) {
        return message.clone();
    }
    let parts = message.parts().iter().cloned().map(|part| match part {
        Part::ToolResult(result) if is_long(&result) => {
            ToolResult { text: cut(result.text, most_bytes), ..result }.into()
        }
        other => other,
    });
    parts.fold(Message::user(&message.text), Message::with)
}

pub(super) fn results_in(message: &Message) -> impl Iterator<Item = &ToolResult> {
    message.parts().iter().filter_map(|part| match part {
        Part::ToolResult(result) => Some(result),
        _ => None,
    })
}
