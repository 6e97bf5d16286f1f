//! The tokens of JSON as models write it.

use super::marker::{Marker, may_start_marker};

#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    Open(Bracket),
    Close(Bracket),
    Comma,
    Colon,
    /// A string with its quotes. It is `plain` if JSON escapes nothing that is between them.
    Text {
        source: &'a str,
        plain: bool,
    },
    /// A number, a literal, a bare key or a word of prose.
    Word(&'a str),
    Junk,
    /// A string that the text ends in.
    UnclosedText,
    /// The end of the text, perhaps inside a comment.
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bracket {
    Array,
    Object,
}

impl Bracket {
    /// The kind of an opening or closing bracket.
    pub(super) fn of(byte: u8) -> Self {
        match byte {
            b'[' | b']' => Self::Array,
            _ => Self::Object,
        }
    }
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    /// Where the last token starts.
    pub(super) start: usize,
    /// Where the last token ends.
    pub(super) end: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str, at: usize) -> Self {
        Self { text, start: at, end: at }
    }

    #[inline(always)] // The caller's match on the token then merges with the match here.
    pub(super) fn next(&mut self) -> Token<'a> {
        let bytes = self.text.as_bytes();
        loop {
            let at = skip_space(bytes, self.end);
            self.start = at;
            let Some(&byte) = bytes.get(at) else {
                return Token::End;
            };
            self.end = at + 1;
            return match byte {
                b'{' | b'[' => Token::Open(Bracket::of(byte)),
                b'}' | b']' => Token::Close(Bracket::of(byte)),
                b',' => Token::Comma,
                b':' => Token::Colon,
                b'"' | b'\'' => match quoted(bytes, at) {
                    Quoted::Closed { end, plain } => {
                        self.end = end;
                        Token::Text { source: &self.text[at..end], plain }
                    }
                    Quoted::Stray => Token::Junk,
                    Quoted::Unclosed => Token::UnclosedText,
                },
                b'/' | b'#' => match comment_end(bytes, at) {
                    Some(end) => {
                        self.end = end;
                        continue;
                    }
                    None => Token::Junk,
                },
                _ if is_word(byte) => {
                    self.end = skip_while(bytes, at, is_word);
                    Token::Word(&self.text[at..self.end])
                }
                _ => Token::Junk,
            };
        }
    }
}

/// What a quotation mark turns out to start.
pub(super) enum Quoted {
    Closed {
        end: usize,
        plain: bool,
    },
    /// Nothing: the next such mark runs into a word, so it opens a string or is an apostrophe.
    Stray,
    Unclosed,
}

#[inline]
pub(super) fn quoted(bytes: &[u8], start: usize) -> Quoted {
    let quote = bytes[start];
    let mut plain = true;
    let mut at = start + 1;
    loop {
        at = skip_plain(bytes, at, quote);
        match bytes.get(at) {
            None => return Quoted::Unclosed,
            Some(b'\\') => at += 2,
            Some(&byte) if byte != quote => at += 1,
            Some(_) if bytes.get(at + 1).copied().is_some_and(is_word) => return Quoted::Stray,
            Some(_) => return Quoted::Closed { end: at + 1, plain },
        }
        plain = false;
    }
}

/// Skips to the next `quote`, or the next byte that JSON escapes in a string.
#[inline]
pub(super) fn skip_plain(bytes: &[u8], mut at: usize, quote: u8) -> usize {
    // Eight bytes at a time. A borrow can set a false mark, but only above a true one.
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let marks = (below(word, b' ') | equal(quote) | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    skip_while(bytes, at, |byte| byte != quote && !matches!(byte, b'"' | b'\\' | ..b' '))
}

/// Where the comment at `start` ends, if there is one.
pub(super) fn comment_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (body, terminator): (usize, &[u8]) = match bytes[start..] {
        // `[#12]`, `{#if}` and `color: #fff` are no comments.
        [b'#', ..] if matches!(bytes[..start], [.., b'[' | b'{']) => return None,
        [b'#', next, ..] if is_word(next) && byte_before(bytes, start) == Some(b':') => {
            return None;
        }
        [b'#', ..] | [b'/', b'/', ..] | [b'/'] => (start + 1, b"\n"),
        [b'/', b'*', ..] => (start + 2, b"*/"),
        _ => return None,
    };
    let mut at = body;
    loop {
        at = skip_while(bytes, at, |byte| byte != terminator[0] && !may_start_marker(byte));
        if bytes[at..].starts_with(terminator) {
            return Some(at + terminator.len());
        }
        // Only a string can hide the end of the model's reasoning.
        if at == bytes.len() || Marker::at(bytes, at).is_some_and(|marker| marker.closing) {
            return Some(at);
        }
        at += 1;
    }
}

/// Every byte of a non-ASCII character counts, so that a word ends on a character boundary.
#[inline]
pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'-' | b'+' | b'.' | 0x80..)
}

#[inline]
pub(super) fn skip_while(bytes: &[u8], mut at: usize, skip: impl Fn(u8) -> bool) -> usize {
    while at < bytes.len() && skip(bytes[at]) {
        at += 1;
    }
    at
}

#[inline]
pub(super) fn skip_space(bytes: &[u8], at: usize) -> usize {
    skip_while(bytes, at, |byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'))
}

/// The first byte from `at` on that is not white space.
pub(super) fn byte_after(bytes: &[u8], at: usize) -> Option<u8> {
    bytes.get(skip_space(bytes, at)).copied()
}

/// The last byte before `at` that is not white space.
pub(super) fn byte_before(bytes: &[u8], at: usize) -> Option<u8> {
    bytes[..at].trim_ascii_end().last().copied()
}
