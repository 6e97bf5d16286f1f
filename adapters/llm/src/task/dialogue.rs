//! How a request changes after a reply that will not do.

use alloc::{format, string::String};

use crate::{Message, Request, Role};

/// The highest that the default output cap is raised to.
const MAX_RAISED_CAP: u32 = 4 * Request::DEFAULT_MAX_TOKENS;

/// How much of a rejected reply, or of the complaint about it, goes back to the model.
const SHOWN_BYTES: usize = 8 << 10;

/// How much of a cut-off reply does. More would only invite the model to go on with it.
const SHOWN_BYTES_OF_CUT_OFF: usize = 200;

/// The caller's request, followed by at most one rejected reply and what was wrong with it.
pub(super) struct Dialogue {
    request: Request,
    own_messages: usize,
    may_raise_cap: bool,
    asked_for_less: bool,
    revision: u32,
}

impl Dialogue {
    pub(super) fn new(request: Request) -> Self {
        Self {
            own_messages: request.messages.len(),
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

    pub(super) fn complain(&mut self, reply: &str, reason: &str, wants_json: bool) {
        let wanted = if wants_json { "only the corrected JSON" } else { "a corrected answer" };
        let reason = excerpt(reason, SHOWN_BYTES);
        let complaint = format!("That reply cannot be used: {reason}\nReply again with {wanted}.");
        self.follow_up(excerpt(reply, SHOWN_BYTES), complaint);
    }

    /// Changes the request after a cut-off reply, or returns `false` if nothing is left to try.
    pub(super) fn make_room(&mut self, reply: &str) -> bool {
        let cap = self.request.output_cap();
        if self.may_raise_cap && cap < MAX_RAISED_CAP {
            self.request.max_tokens = Some(cap * 2);
            self.revision += 1;
            return true;
        }
        if self.asked_for_less {
            return false;
        }
        self.asked_for_less = true;
        let plea = format!(
            "That reply was cut off at {cap} tokens. Start again and be much shorter, with no \
             explanation."
        );
        self.follow_up(excerpt(reply, SHOWN_BYTES_OF_CUT_OFF), plea);
        true
    }

    fn follow_up(&mut self, reply: String, complaint: String) {
        self.revision = self.revision.wrapping_add(1);
        self.request.messages.truncate(self.own_messages);
        self.request.messages.extend([
            Message { role: Role::Assistant, text: reply },
            Message { role: Role::User, text: complaint },
        ]);
    }
}

/// The start of `text`. It is never blank, which providers refuse in a message.
fn excerpt(text: &str, bytes: usize) -> String {
    match text.trim() {
        "" => "(nothing)".into(),
        text if text.len() <= bytes => text.into(),
        text => {
            let end = (0..=bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            format!("{}…", &text[..end])
        }
    }
}
