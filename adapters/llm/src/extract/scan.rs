//! Walks a reply from start to end and lists its top-level objects and arrays.
//!
//! Each opening bracket goes to [`rewrite`]. Where that gives up, the walk resumes at the token it
//! gave up on, with the brackets still open, so time is linear. Such a bracket is either broken
//! JSON, which hides all that follows until it or its fence closes, or prose like `:-[`, which
//! hides what follows only if it does close.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::ExtractError;
use super::fence::Fence;
use super::lex::{
    Bracket, Quoted, byte_after, byte_before, comment_end, is_word, quoted, skip_space, skip_while,
};
use super::marker::{FIRST_BYTES, Marker, ends_answer, skip_framing};
use super::prose::Place;
use super::rewrite::{Cause, Expect, Stop, rewrite};

/// A top-level object or array, or an attempt at one.
pub(super) struct Found {
    pub(super) form: Form,
    pub(super) fenced: bool,
    /// Its strict form in [`Scan::json`], as far as it is valid.
    pub(super) json: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Whole(Place),
    /// Valid up to the end of the reply or of its fence.
    Unfinished,
    /// Has a syntax error at this offset in the reply.
    Broken(usize, Expect),
    /// Has a member at this offset in the reply, but no valid start.
    Stray(usize),
    /// Has a syntax error, and is cut off as well.
    BrokenOff,
}

pub(super) struct Scan {
    pub(super) found: Vec<Found>,
    pub(super) json: String,
    /// Where the reasoning that opens the reply ends.
    pub(super) text_start: usize,
}

pub(super) fn scan(reply: &str) -> Result<Scan, ExtractError> {
    let text_start = skip_framing(reply.as_bytes(), 0);
    let mut scanner = Scanner {
        reply,
        bytes: reply.as_bytes(),
        found: Vec::new(),
        json: String::with_capacity(reply.len()),
        fence: None,
        open: Vec::new(),
        broken: None,
        abandoned: None,
        doubted: 0,
        text_start,
        floor: text_start,
    };
    scanner.run()?;
    let Scanner { mut found, json, doubted, text_start, .. } = scanner;
    found.retain(|found| !matches!(found.form, Form::Whole(_)) || found.json.start >= doubted);
    Ok(Scan { found, json, text_start })
}

struct Scanner<'a> {
    reply: &'a str,
    bytes: &'a [u8],
    found: Vec<Found>,
    json: String,
    fence: Option<Fence>,
    /// Brackets that started no valid value, each with the length of `found` at the time.
    open: Vec<(Bracket, usize)>,
    broken: Option<Broken>,
    /// The entry of `open` for the last broken value that a fence seemed to end.
    abandoned: Option<(Bracket, usize)>,
    /// The values in `json` before this offset may be reasoning.
    doubted: usize,
    text_start: usize,
    /// Where the last reasoning ended, or the last fence opened.
    floor: usize,
}

/// The outermost of the open brackets that is known to be JSON and not prose.
struct Broken {
    /// How many brackets are open around it.
    depth: usize,
    start: usize,
}

impl Scanner<'_> {
    fn run(&mut self) -> Result<(), ExtractError> {
        let mut at = self.skip_lone_string(self.text_start);
        loop {
            at = skip_prose(self.bytes, at);
            if let Some(marker) = Marker::at(self.bytes, at) {
                at = self.reasoning(at, marker)?;
                continue;
            }
            at = match self.bytes.get(at) {
                None => break,
                Some(b'{' | b'[') => self.opening_bracket(at)?,
                Some(b'}' | b']') => self.closing_bracket(at),
                Some(b'`' | b'~') => self.fence(at),
                Some(b'"' | b'\'') => self.quote(at),
                Some(b'/' | b'#') => self.comment(at),
                Some(_) => at + 1,
            };
        }
        self.abandon_brackets(at);
        Ok(())
    }

    fn opening_bracket(&mut self, at: usize) -> Result<usize, ExtractError> {
        if is_quoted_bracket(self.bytes, at) {
            return Ok(at + 2);
        }
        let before = byte_before(self.bytes, at);
        let around = self.open.last().map(|&(bracket, _)| bracket);
        if (around, before) == (Some(Bracket::Array), Some(b',')) {
            self.not_prose_after_all(at);
        }
        let json_start = self.json.len();
        match rewrite(self.reply, at, &mut self.json) {
            Ok(end) => {
                let after = byte_after(self.bytes, end);
                if (around, before, after) == (Some(Bracket::Object), Some(b':'), Some(b',')) {
                    self.not_prose_after_all(at);
                }
                self.reopen_if_member(end);
                let place = Place::of(self.bytes, at..end, self.floor, self.fence.is_some());
                self.record(Form::Whole(place), json_start);
                Ok(end)
            }
            Err(stop) => self.stopped(at, json_start, &stop),
        }
    }

    fn stopped(&mut self, start: usize, json: usize, stop: &Stop) -> Result<usize, ExtractError> {
        let expected = match stop.cause {
            Cause::TooDeep => return Err(ExtractError::TooDeep),
            Cause::End => {
                self.doubt_hidden_marker(start..self.bytes.len());
                self.record(Form::Unfinished, json);
                return Ok(self.bytes.len());
            }
            Cause::Unexpected(expected) => expected,
        };
        if is_code_span(self.bytes, start..stop.at) {
            return Ok(stop.at);
        }
        let has_content = self.json.len() > json + 1;
        if has_content && Fence::at(self.bytes, stop.at).is_some() {
            self.record(Form::Unfinished, json);
            self.mark_broken(self.open.len(), start);
        } else if stop.looks_like_json {
            self.record(Form::Broken(stop.at, expected), json);
            self.mark_broken(self.open.len(), start);
        }
        let found = self.found.len();
        self.open.extend(stop.open.outermost_first().map(|bracket| (bracket, found)));
        Ok(stop.at)
    }

    fn closing_bracket(&mut self, at: usize) -> usize {
        // If an abandoned value closes after all, its fences were inside one of its strings.
        match self.open.last().or(self.abandoned.as_ref()) {
            Some(&(bracket, found)) if bracket == Bracket::of(self.bytes[at]) => {
                self.open.pop().or_else(|| self.abandoned.take());
                self.found.truncate(found);
                self.broken.take_if(|broken| broken.depth == self.open.len());
                self.reopen_if_member(at + 1);
            }
            _ => {}
        }
        at + 1
    }

    fn reasoning(&mut self, start: usize, marker: Marker) -> Result<usize, ExtractError> {
        let end = if marker.closing {
            // The opening marker was in the prompt, so all up to here was reasoning.
            self.found.clear();
            self.open.clear();
            (self.fence, self.broken, self.abandoned) = (None, None, None);
            marker.end
        } else {
            self.skip_reasoning(marker).ok_or(ExtractError::Truncated)?
        };
        self.floor = skip_framing(self.bytes, end);
        if marker.closing || start == self.text_start {
            self.text_start = self.floor;
        }
        Ok(self.skip_lone_string(self.floor))
    }

    /// Finds the end of the closing marker. Values are read only so that their strings are skipped.
    fn skip_reasoning(&mut self, opening: Marker) -> Option<usize> {
        let json_length = self.json.len();
        let mut at = opening.end;
        loop {
            at += memchr::memchr3(opening.first_closing_byte(), b'{', b'[', &self.bytes[at..])?;
            let is_bracket = matches!(self.bytes[at], b'{' | b'[');
            at = match Marker::at(self.bytes, at) {
                Some(marker) if marker.closes(opening) => return Some(marker.end),
                _ if !is_bracket || is_quoted_bracket(self.bytes, at) => at + 1,
                _ => rewrite(self.reply, at, &mut self.json).unwrap_or_else(|stop| stop.at),
            };
            self.json.truncate(json_length);
        }
    }

    fn fence(&mut self, at: usize) -> usize {
        let Some(run) = Fence::at(self.bytes, at) else {
            return at + 1;
        };
        let fence = run.follow(self.fence);
        // In the middle of a line of broken JSON, a run is more likely part of a string.
        if run.starts_line || fence.is_none() || self.broken.is_none() {
            if run.starts_line || self.fence.is_some() || fence.is_some() {
                self.abandon_brackets(at);
            }
            self.fence = fence;
        }
        let code = skip_while(self.bytes, run.end, |byte| byte.is_ascii_alphanumeric());
        if self.fence.is_some() {
            self.floor = code;
        }
        self.skip_lone_string(code)
    }

    /// Skips a string between open brackets. In prose, quotation marks mean nothing.
    fn quote(&mut self, at: usize) -> usize {
        let Some(&(around, _)) = self.open.last() else {
            return at + 1;
        };
        let is_apostrophe_or_inch = match byte_before(self.bytes, at) {
            Some(b'{' | b'[' | b',' | b':') => false,
            _ => {
                self.broken.is_none() || !matches!(self.bytes[at - 1], b' ' | b'\n' | b'\t' | b'(')
            }
        };
        if is_apostrophe_or_inch {
            return at + 1;
        }
        match quoted(self.bytes, at) {
            Quoted::Closed { end, .. } => {
                if around == Bracket::Object && byte_after(self.bytes, end) == Some(b':') {
                    self.not_prose_after_all(at);
                }
                if self.broken.is_none() {
                    self.doubt_hidden_marker(at..end);
                }
                end
            }
            Quoted::Unclosed if self.broken.is_some() => self.bytes.len(),
            Quoted::Unclosed | Quoted::Stray => at + 1,
        }
    }

    /// Skips a comment in broken JSON, but not the likes of `http://` or `#fff`.
    fn comment(&self, at: usize) -> usize {
        let plausible = self.broken.is_some()
            && self.bytes[at - 1] != b':'
            && (self.bytes[at] == b'/' || self.bytes.get(at + 1) == Some(&b' '));
        plausible.then(|| comment_end(self.bytes, at)).flatten().unwrap_or(at + 1)
    }

    /// Skips a JSON string that is all of the reply or fence: what it holds is nested in it.
    fn skip_lone_string(&self, at: usize) -> usize {
        let start = skip_space(self.bytes, at);
        if self.bytes.get(start) == Some(&b'"') {
            if let Quoted::Closed { end, .. } = quoted(self.bytes, start) {
                let next = skip_space(self.bytes, end);
                if ends_answer(&self.bytes[next..]) || Fence::at(self.bytes, next).is_some() {
                    return end;
                }
            }
        }
        at
    }

    fn record(&mut self, form: Form, json_start: usize) {
        if self.broken.is_none() {
            let (fenced, json) = (self.fence.is_some(), json_start..self.json.len());
            self.found.push(Found { form, fenced, json });
        }
    }

    fn mark_broken(&mut self, depth: usize, start: usize) {
        self.broken.get_or_insert(Broken { depth, start });
    }

    /// The innermost open bracket has a member at `at`, so it is broken JSON.
    fn not_prose_after_all(&mut self, at: usize) {
        if let (None, Some(&(bracket, found))) = (&self.broken, self.open.last()) {
            self.open.pop();
            self.found.truncate(found);
            self.open_broken(bracket, at);
        }
    }

    /// A value with `, "key":` after it lies in an object that lost a brace or closed too early.
    fn reopen_if_member(&mut self, end: usize) {
        let comma = skip_space(self.bytes, end);
        if self.broken.is_some() || self.bytes.get(comma) != Some(&b',') {
            return;
        }
        let key = skip_space(self.bytes, comma + 1);
        if let Some(b'"' | b'\'') = self.bytes.get(key) {
            if let Quoted::Closed { end, .. } = quoted(self.bytes, key) {
                if byte_after(self.bytes, end) == Some(b':') {
                    self.open_broken(Bracket::Object, comma);
                }
            }
        }
    }

    fn open_broken(&mut self, bracket: Bracket, at: usize) {
        self.record(Form::Stray(at), self.json.len());
        self.mark_broken(self.open.len(), at);
        self.open.push((bracket, self.found.len()));
    }

    /// Gives up on the open brackets, at a fence or the end of the reply.
    fn abandon_brackets(&mut self, at: usize) {
        let open = core::mem::take(&mut self.open);
        let Some(broken) = self.broken.take() else {
            return;
        };
        self.abandoned = Some(open[broken.depth]);
        self.doubt_hidden_marker(broken.start..at);
        let stops_midway = !matches!(byte_before(self.bytes, at), Some(b'}' | b']'));
        match self.found.last_mut() {
            Some(last) if stops_midway && last.form != Form::Unfinished => {
                last.form = Form::BrokenOff
            }
            _ => {}
        }
    }

    /// A closing marker in a string of something that is not valid JSON may be a real one, which
    /// would make all before it reasoning.
    fn doubt_hidden_marker(&mut self, span: Range<usize>) {
        if Marker::all(&self.bytes[span]).any(|(_, marker)| marker.closing) {
            self.doubted = self.json.len();
        }
    }
}

/// Whether prose is speaking of the bracket itself, as in `a "[" is missing`.
fn is_quoted_bracket(bytes: &[u8], at: usize) -> bool {
    matches!(bytes[..at], [.., quote @ (b'"' | b'\'')] if bytes.get(at + 1) == Some(&quote))
        && !bytes.get(at + 2).is_some_and(|&byte| is_word(byte) && byte != b'.')
}

/// Whether prose is quoting a fragment between single backticks.
fn is_code_span(bytes: &[u8], span: Range<usize>) -> bool {
    matches!(bytes[..span.start], [.., b' ', b'`'])
        && matches!(bytes[span.end..], [b'`', b' ' | b'\n' | b'.' | b',', ..])
}

#[inline]
fn skip_prose(bytes: &[u8], mut at: usize) -> usize {
    let is_significant = |byte: u8| SIGNIFICANT[usize::from(byte)];
    // Eight bytes at a time, with one branch for them all.
    while let Some(chunk @ &[first, ..]) = bytes[at..].first_chunk::<8>() {
        if is_significant(first)
            || chunk.iter().fold(false, |any, &byte| any | is_significant(byte))
        {
            break;
        }
        at += chunk.len();
    }
    skip_while(bytes, at, |byte| !is_significant(byte))
}

/// The bytes that [`Scanner::run`] acts on.
const SIGNIFICANT: [bool; 256] = {
    let mut table = FIRST_BYTES;
    let mut bytes: &[u8] = b"{}[]`~\"'/#";
    while let [byte, rest @ ..] = bytes {
        table[*byte as usize] = true;
        bytes = rest;
    }
    table
};
