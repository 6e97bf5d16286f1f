//! What the library adds to the caller's request: a default output cap, and a correction.

use alloc::{borrow::Cow, format, string::String};

use crate::request::DefaultCap;
use crate::{Message, ModelInfo, Request};

/// The highest that the default cap is raised to for a long answer, which may be a model that
/// repeats itself.
const MAX_CAP_FOR_TEXT: u32 = 4 * Request::DEFAULT_MAX_TOKENS;

/// The caps that a model gets in turn while its reasoning is cut off. Each cut is paid for in full
/// and yields nothing, so the steps are few and large.
const CAPS_FOR_REASONING: [u32; 2] = [32_000, 128_000];

/// How much of a rejected reply, or of the complaint about it, goes back to the model.
const SHOWN_BYTES: usize = 8 << 10;

/// The caller's request, which never changes, and what is sent with it.
pub(super) struct Dialogue<'a> {
    request: Cow<'a, Request>,
    /// The most input tokens that the caller's request takes.
    input_bound: u64,
    cap: DefaultCap,
    correction: Option<Correction>,
    asked_for_less: bool,
    revision: u32,
}

struct Correction {
    rejected_reply: Option<Message>,
    complaint: Message,
}

impl<'a> Dialogue<'a> {
    pub(super) fn new(request: Cow<'a, Request>, input_bound: u64) -> Self {
        Self {
            cap: request.default_cap,
            request,
            input_bound,
            correction: None,
            asked_for_less: false,
            revision: 0,
        }
    }

    /// The request as the caller made it.
    pub(super) fn request(&self) -> &Request {
        &self.request
    }

    /// The request to send now.
    pub(super) fn next_request(&self) -> Request {
        let mut request = self.request().clone();
        request.default_cap = self.cap;
        if let Some(Correction { rejected_reply, complaint }) = &self.correction {
            request.messages.extend(rejected_reply.clone());
            request.add_to_users_turn(&complaint.text);
        }
        request
    }

    /// The most input tokens that the next request takes.
    pub(super) fn input_bound(&self, model: &ModelInfo) -> u64 {
        let added =
            self.correction.iter().flat_map(|it| it.rejected_reply.iter().chain([&it.complaint]));
        added.map(|message| message.input_bound(model)).fold(self.input_bound, u64::saturating_add)
    }

    /// The output cap of the next request.
    pub(super) fn output_cap(&self) -> u32 {
        self.request.max_tokens.unwrap_or(self.cap.tokens)
    }

    /// Goes up whenever a reply or an error changes the next request.
    pub(super) fn revision(&self) -> u32 {
        self.revision
    }

    /// Starts from the cap that the model's other tasks have needed.
    pub(super) fn adopt_cap(&mut self, learned: u32) {
        if !self.cap.is_final {
            self.cap.tokens = self.cap.tokens.max(learned);
        }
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

    /// Changes the request after a reply was cut off at `cap`, or returns `false` if nothing is
    /// left to try.
    pub(super) fn make_room(&mut self, cap: u32, was_reasoning: bool) -> bool {
        let raised = if self.request.max_tokens.is_some() || self.cap.is_final {
            None
        } else if was_reasoning {
            CAPS_FOR_REASONING.into_iter().find(|&higher| higher > cap)
        } else {
            (cap < MAX_CAP_FOR_TEXT).then(|| MAX_CAP_FOR_TEXT.min(cap * 2))
        };
        if let Some(raised) = raised {
            self.cap.tokens = raised;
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

    /// Lowers a default cap that the provider refused to `most`, or leaves it to the provider.
    /// Returns whether that changes the request.
    pub(super) fn give_way(&mut self, most: Option<u32>) -> bool {
        let lowered = match most {
            Some(most) => DefaultCap { tokens: self.cap.tokens.min(most), ..self.cap },
            None => DefaultCap { is_refused: true, ..self.cap },
        };
        if self.request.max_tokens.is_some() || lowered == self.cap || lowered.tokens == 0 {
            return false;
        }
        self.cap = DefaultCap { is_final: true, ..lowered };
        self.revision = self.revision.wrapping_add(1);
        true
    }

    fn correct(&mut self, reply: Option<&str>, complaint: String) {
        self.revision = self.revision.wrapping_add(1);
        self.correction = Some(Correction {
            rejected_reply: reply.map(|reply| Message::assistant(excerpt(reply))),
            complaint: Message::user(complaint),
        });
    }
}

fn excerpt(text: &str) -> String {
    let text = text.trim();
    let end = (0..=SHOWN_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    if end == text.len() { text.into() } else { format!("{}…", &text[..end]) }
}
