//! The markup that models put around their reasoning, when a server leaves it in the reply.

use super::lex::{skip_space, skip_while};

/// How each form of reasoning opens and closes. Letter case does not count, and `*` stands for a
/// tag's attributes, if it has any.
const FORMS: [[&str; 2]; 17] = [
    ["<think*>", "</think*>"],
    ["<thinking*>", "</thinking*>"],
    ["<thought*>", "</thought*>"],
    ["<thoughts*>", "</thoughts*>"],
    ["<thought_process*>", "</thought_process*>"],
    ["<reasoning*>", "</reasoning*>"],
    ["<reflection*>", "</reflection*>"],
    ["<scratchpad*>", "</scratchpad*>"],
    ["<seed:think>", "</seed:think>"],
    ["<mm:think>", "</mm:think>"],
    ["[think]", "[/think]"],
    ["◁think▷", "◁/think▷"],
    ["<|start_thinking|>", "<|end_thinking|>"],
    ["<|begin_of_thought|>", "<|end_of_thought|>"],
    ["<|inner_prefix|>", "<|inner_suffix|>"],
    ["<|channel>thought", "<channel|>"],
    // Several messages may come before the final one, and none of them is the answer.
    ["<|channel|>analysis", "<|channel|>final"],
];

/// The tokens that some of those forms put before the answer, and after it.
const BEFORE_ANSWER: [&str; 5] = [
    "<|start|>assistant",
    "<|constrain|>json",
    "<|message|>",
    "<|start_response|>",
    "<|begin_of_solution|>",
];
const AFTER_ANSWER: [&str; 4] =
    ["<|return|>", "<|end|>", "<|end_response|>", "<|end_of_solution|>"];

/// Bounds how far a stream has to be read before a tag is known to be one.
const MAX_ATTRIBUTE_BYTES: usize = 200;

/// For the first two bytes of a marker, which values they can have. It spares most text a walk
/// through the table.
pub(super) const MARKER_BYTES: [[bool; 256]; 2] = {
    let mut table = [[false; 256]; 2];
    let mut index = 0;
    while index < 2 * FORMS.len() {
        let bytes = FORMS[index / 2][index % 2].as_bytes();
        table[0][bytes[0] as usize] = true;
        table[1][bytes[1] as usize] = true;
        table[1][bytes[1].to_ascii_uppercase() as usize] = true;
        index += 1;
    }
    table
};

/// The reply after the reasoning that opens it, which is `""` if it is all reasoning. A reply that
/// opens with none comes back as it is.
pub(crate) fn without_reasoning(reply: &str) -> &str {
    let mut opening = Opening::default();
    opening.answer_start(reply);
    if !opening.has_reasoning {
        // Some chat templates put the opening marker in the prompt.
        let Some(marker) = lone_closing_marker(reply) else { return reply };
        opening = Opening { at: marker.end, has_reasoning: true, ..Opening::default() };
        opening.answer_start(reply);
    }
    match opening.open {
        Some(_) => "",
        None => without_last_token(&reply[opening.at..]),
    }
}

/// Whether the answer stops where `rest` starts.
pub(super) fn ends_answer(rest: &[u8]) -> bool {
    rest.is_empty() || AFTER_ANSWER.iter().any(|token| compare(token, rest) != Match::No)
}

/// The answer without the token that ends it in some forms.
pub(super) fn without_last_token(answer: &str) -> &str {
    let trimmed = answer.trim_end();
    let before = |token: &&str| {
        let (before, end) = trimmed.split_at_checked(trimmed.len().checked_sub(token.len())?)?;
        end.eq_ignore_ascii_case(token).then_some(before)
    };
    AFTER_ANSWER.iter().find_map(before).unwrap_or(answer)
}

/// Follows the start of a reply as it grows, to tell where the reasoning that opens it ends.
#[derive(Clone, Default)]
pub(crate) struct Opening {
    /// All before this offset is reasoning, its markup or white space.
    at: usize,
    /// The marker of the reasoning that `at` lies in.
    open: Option<Marker>,
    has_reasoning: bool,
}

impl Opening {
    /// Where the answer starts in `prefix`, or `None` while that is inside reasoning or may yet
    /// open some. Each call must pass the text of the one before, with more at its end; together
    /// they take linear time.
    ///
    /// If the reply ends on `None`, [`without_reasoning`] gives what was held back. Reasoning whose
    /// opening marker was in the prompt looks like an answer until it closes, so it is not held.
    pub(crate) fn answer_start(&mut self, prefix: &str) -> Option<usize> {
        let bytes = prefix.as_bytes();
        loop {
            if let Some(open) = self.open {
                let rest = &bytes[self.at..];
                self.at += memchr::memchr(open.first_closing_byte(), rest).unwrap_or(rest.len());
                match compare(FORMS[open.form][1], &bytes[self.at..]) {
                    Match::Whole(length) => (self.at, self.open) = (self.at + length, None),
                    Match::SoFar => return None,
                    Match::No => self.at += 1,
                }
                continue;
            }
            self.at = skip_framing(bytes, self.at);
            if let Some(marker) = Marker::at(bytes, self.at) {
                self.open = (!marker.closing).then_some(marker);
                (self.at, self.has_reasoning) = (marker.end, true);
                continue;
            }
            let mut patterns = FORMS.as_flattened().iter().chain(&BEFORE_ANSWER);
            if patterns.any(|pattern| compare(pattern, &bytes[self.at..]) == Match::SoFar) {
                return None;
            }
            return Some(if self.has_reasoning { self.at } else { 0 });
        }
    }
}

/// The opening or the closing marker of one form.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    form: usize,
    pub(super) closing: bool,
    pub(super) end: usize,
}

impl Marker {
    #[inline]
    pub(super) fn at(bytes: &[u8], start: usize) -> Option<Self> {
        let [first, second] = bytes[start..].first_chunk()?.map(usize::from);
        if !(MARKER_BYTES[0][first] && MARKER_BYTES[1][second]) {
            return None;
        }
        Self::look_up(bytes, start)
    }

    fn look_up(bytes: &[u8], start: usize) -> Option<Self> {
        FORMS.as_flattened().iter().enumerate().find_map(|(index, pattern)| {
            let Match::Whole(length) = compare(pattern, &bytes[start..]) else { return None };
            Some(Self { form: index / 2, closing: index % 2 == 1, end: start + length })
        })
    }

    /// Each marker in `bytes`, with its start.
    pub(super) fn all(bytes: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        (0..bytes.len()).filter_map(|at| Some((at, Self::at(bytes, at)?)))
    }

    pub(super) fn first_closing_byte(self) -> u8 {
        FORMS[self.form][1].as_bytes()[0]
    }

    pub(super) fn closes(self, opening: Self) -> bool {
        self.closing && self.form == opening.form
    }
}

#[inline]
pub(super) fn may_start_marker(byte: u8) -> bool {
    MARKER_BYTES[0][usize::from(byte)]
}

/// Skips white space, a byte order mark and the tokens that lead up to an answer.
pub(super) fn skip_framing(bytes: &[u8], mut at: usize) -> usize {
    'skip: loop {
        at = skip_space(bytes, at);
        if !bytes.get(at).is_some_and(|&byte| byte == b'<' || !byte.is_ascii()) {
            return at;
        }
        for token in BEFORE_ANSWER.iter().chain(&["\u{feff}"]) {
            if let Match::Whole(length) = compare(token, &bytes[at..]) {
                at += length;
                continue 'skip;
            }
        }
        return at;
    }
}

/// The first marker in `reply`, if it closes reasoning and the text is not just speaking of it: in
/// a code fence, between quotation marks or backticks, or as a word of a sentence.
fn lone_closing_marker(reply: &str) -> Option<Marker> {
    let (start, marker) = Marker::all(reply.as_bytes()).next()?;
    let (before, after) = (&reply[..start], &reply[marker.end..]);
    let line = before.rsplit('\n').next()?;
    let is_fenced = before.matches("```").count() % 2 == 1;
    let is_quoted = ['"', '`'].iter().any(|&mark| line.matches(mark).count() % 2 == 1);
    let is_word = line.ends_with([' ', '(', '\'', '“']) && !line.trim().is_empty();
    let ends_line = after.trim_start_matches([' ', '\r']).starts_with('\n');
    let is_mention = is_fenced || (!ends_line && (is_quoted || is_word));
    (marker.closing && !is_mention).then_some(marker)
}

#[derive(PartialEq)]
enum Match {
    /// The text starts with the pattern, and this many bytes make it up.
    Whole(usize),
    /// The text ends before the pattern does.
    SoFar,
    No,
}

fn compare(pattern: &str, text: &[u8]) -> Match {
    let mut at = 0;
    for wanted in pattern.bytes() {
        if wanted == b'*' {
            let rest = &text[at..text.len().min(at + MAX_ATTRIBUTE_BYTES)];
            if !rest.starts_with(b" ") {
                continue;
            }
            let attributes = &rest[..skip_while(rest, 0, |byte| !b"<>\n".contains(&byte))];
            at += attributes.len();
            // `<think it over>` is prose.
            if at < text.len() && !attributes.trim_ascii().is_empty() && !attributes.contains(&b'=')
            {
                return Match::No;
            }
            continue;
        }
        match text.get(at) {
            None => return Match::SoFar,
            Some(byte) if byte.to_ascii_lowercase() == wanted => at += 1,
            Some(_) => return Match::No,
        }
    }
    Match::Whole(at)
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::*;

    /// Where a stream that grows by one character at a time is first said to have its answer.
    fn streamed(reply: &str) -> Option<&str> {
        let mut opening = Opening::default();
        let mut ends = (0..=reply.len()).filter(|&end| reply.is_char_boundary(end));
        ends.find_map(|end| opening.answer_start(&reply[..end])).map(|start| &reply[start..])
    }

    #[test]
    fn each_form_is_dropped_from_a_whole_reply_and_from_a_stream() {
        for [open, close] in FORMS.map(|form| form.map(|pattern| pattern.replace('*', ""))) {
            let unclosed = format!(" {open}a < b [or] ◁ not");
            assert_eq!((without_reasoning(&unclosed), streamed(&unclosed)), ("", None));
            let alone = format!("{unclosed}{close}\n");
            assert_eq!((without_reasoning(&alone), streamed(&alone)), ("", None));
            let reply = format!("{alone}{}\n<b>Yes</b>\n", alone.to_uppercase());
            assert_eq!(without_reasoning(&reply), "<b>Yes</b>\n");
            assert_eq!(streamed(&reply), Some("<b>Yes</b>\n"));
        }
    }

    #[test]
    fn the_tokens_around_an_answer_go_with_the_reasoning() {
        for reply in [
            "<think effort=\"low\">Hm.</think >Yes",
            "<|start|>assistant<|channel|>analysis<|message|>Hm.<|end|>\
             <|start|>assistant<|channel|>final <|constrain|>json<|message|>Yes<|return|>",
            "<|channel|>final<|message|>Yes",
            "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Yes<|END_RESPONSE|>\n",
        ] {
            assert_eq!(without_reasoning(reply), "Yes");
            assert!(streamed(reply).unwrap().starts_with("Yes"), "{reply}");
        }
    }

    #[test]
    fn reasoning_that_the_prompt_opened_is_dropped() {
        for reply in ["Hm, 6\" or so.\n</think>\n\nYes", "Hm.</think>Yes", "Hm. </think>\r\nYes"] {
            assert_eq!(without_reasoning(reply), "Yes");
        }
    }

    #[test]
    fn a_reply_that_opens_with_no_reasoning_is_whole() {
        for reply in [
            "  Yes\n",
            "<think it over> <thinker>",
            "[thinking aloud] Yes",
            "Models write <think>a draft</think> first.",
            "It ends at </think> as a rule.",
            "It ends at `</think>`.",
            "It ends at:\n```\n</think>\n```",
            r#"{"title": "a</think>b"}"#,
        ] {
            assert_eq!((without_reasoning(reply), streamed(reply)), (reply, Some(reply)));
        }
        assert_eq!((without_reasoning("<th"), streamed("<th")), ("<th", None));
    }
}
