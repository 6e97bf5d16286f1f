//! How a request changes after a reply that will not do.

use alloc::{format, string::String};

use crate::{Message, Request, Role};

/// The highest that the default output cap is raised to.
const MAX_RAISED_CAP: u32 = 4 * Request::DEFAULT_MAX_TOKENS;

/// How much of a rejected reply, or of the complaint about it, goes back to the model.
const SHOWN_BYTES: usize = 8 << 10;

/// The caller's request, followed by at most one correction.
pub(super) struct Dialogue {
    request: Request,
    /// How many messages are the caller's, and how many bytes of the last of them.
    own: (usize, usize),
    may_raise_cap: bool,
    asked_for_less: bool,
    revision: u32,
}

impl Dialogue {
    pub(super) fn new(request: Request) -> Self {
        Self {
            own: (
                request.messages.len(),
                request.messages.last().map_or(0, |last| last.text.len()),
            ),
            may_raise_cap: request.max_tokens.is_none(),
            asked_for_less: false,
            revision: 0,
            request,
        }
    }

    pub(super) fn request(&self) -> &Request {
        &self.request
    }

    /// Goes up whenever the request changes.
    pub(super) fn revision(&self) -> u32 {
        self.revision
    }

    /// Pass the reply only if it is worth mending: a model tends to repeat what it is shown.
    pub(super) fn complain(&mut self, reply: Option<&str>, reason: &str, wants_json: bool) {
        let (wanted, reason) =
            (if wants_json { "only the JSON" } else { "a better one" }, excerpt(reason));
        self.correct(
            reply,
            format!("Your last reply was rejected: {reason}\nReply again with {wanted}."),
        );
    }

    /// Changes the request after a cut-off reply, or returns `false` if nothing is left to try.
    pub(super) fn make_room(&mut self) -> bool {
        let cap = self.request.output_cap();
        if self.may_raise_cap && cap < MAX_RAISED_CAP {
            self.request.max_tokens = Some(cap * 2);
            self.revision = self.revision.wrapping_add(1);
        } else if !self.asked_for_less {
            self.asked_for_less = true;
            let plea = "Your last reply was rejected: it was too long and was cut off.\n\
                        Reply again, much shorter, with only what was asked for.";
            self.correct(None, plea.into());
        } else {
            return false;
        }
        true
    }

    fn correct(&mut self, reply: Option<&str>, correction: String) {
        self.revision = self.revision.wrapping_add(1);
        let (messages, (count, last_bytes)) = (&mut self.request.messages, self.own);
        messages.truncate(count);
        if let Some(last) = messages.last_mut() {
            last.text.truncate(last_bytes);
        }
        messages.extend(reply.map(|reply| Message { role: Role::Assistant, text: excerpt(reply) }));
        match messages.last_mut() {
            // Many chat templates refuse two turns of the user's in a row.
            Some(Message { role: Role::User, text }) => text.extend(["\n\n", &correction]),
            _ => messages.push(Message { role: Role::User, text: correction }),
        }
    }
}

fn excerpt(text: &str) -> String {
    let text = text.trim();
    let end = (0..=SHOWN_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    if end == text.len() { text.into() } else { format!("{}…", &text[..end]) }
}
