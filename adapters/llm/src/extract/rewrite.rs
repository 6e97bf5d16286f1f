//! Rewrites one object or array as strict, compact JSON, mending the slips that have one meaning.

use alloc::string::String;

use super::MAX_DEPTH;
use super::latex;
use super::lex::{Bracket, Lexer, Token, byte_after, skip_plain, skip_while};
use super::marker::Marker;

/// What the grammar allows next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Value,
    Element,
    Key,
    Colon,
    Separator,
    /// A string like the one that was found, with no stray backslash or control character.
    Escaped,
}

impl Expect {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Value | Self::Element => "a JSON value",
            Self::Key => "a key",
            Self::Colon => "`:`",
            Self::Separator => "`,` or the matching closing bracket",
            Self::Escaped => r"valid escapes, with a backslash of the text written as `\\`,",
        }
    }
}

/// The open brackets, one bit each.
#[derive(Clone, Copy, Default)]
pub(super) struct Nesting {
    objects: u128,
    depth: u32,
}

impl Nesting {
    fn push(&mut self, bracket: Bracket) {
        self.objects = self.objects << 1 | u128::from(bracket == Bracket::Object);
        self.depth += 1;
    }

    fn pop(&mut self) {
        self.objects >>= 1;
        self.depth -= 1;
    }

    fn bracket(self, levels_out: u32) -> Bracket {
        match self.objects >> levels_out & 1 {
            0 => Bracket::Array,
            _ => Bracket::Object,
        }
    }

    fn member(self) -> Expect {
        match self.bracket(0) {
            Bracket::Array => Expect::Element,
            Bracket::Object => Expect::Key,
        }
    }

    pub(super) fn outermost_first(self) -> impl Iterator<Item = Bracket> {
        (0..self.depth).rev().map(move |level| self.bracket(level))
    }
}

/// Where and why rewriting stopped short of the closing bracket.
pub(super) struct Stop {
    pub(super) cause: Cause,
    /// The start of the token that was not taken.
    pub(super) at: usize,
    pub(super) open: Nesting,
    /// A key with its colon, a string or a whole inner value was read, which prose such as
    /// `[0, 10)` or `{name}` does not have.
    pub(super) looks_like_json: bool,
}

pub(super) enum Cause {
    End,
    Unexpected(Expect),
    TooDeep,
}

/// Appends the value that opens at `start` to `json`, and returns where it ends.
///
/// After an error, what was appended is the start of a valid value.
pub(super) fn rewrite(text: &str, start: usize, json: &mut String) -> Result<usize, Stop> {
    let mut lexer = Lexer::new(text, start);
    let mut open = Nesting::default();
    let mut expect = Expect::Value;
    let mut looks_like_json = false;
    let cause = loop {
        expect = match (lexer.next(), expect) {
            (Token::Open(bracket), Expect::Value | Expect::Element) => {
                // A value that reasoning leaves open does not swallow the `[` of `[/THINK]`.
                if open.depth > 0 && Marker::at(text.as_bytes(), lexer.start).is_some() {
                    break Cause::Unexpected(expect);
                }
                if open.depth == MAX_DEPTH {
                    break Cause::TooDeep;
                }
                json.push(char::from(text.as_bytes()[lexer.start]));
                open.push(bracket);
                open.member()
            }
            (Token::Close(bracket), Expect::Element | Expect::Key | Expect::Separator)
                if bracket == open.bracket(0) =>
            {
                if json.ends_with(',') {
                    json.pop();
                }
                json.push(char::from(text.as_bytes()[lexer.start]));
                open.pop();
                if open.depth == 0 {
                    return Ok(lexer.end);
                }
                looks_like_json = true;
                Expect::Separator
            }
            (Token::Comma, Expect::Separator) => {
                json.push(',');
                open.member()
            }
            (Token::Colon, Expect::Colon) => {
                json.push(':');
                looks_like_json = true;
                Expect::Value
            }
            (Token::Text { source, plain }, Expect::Value | Expect::Element | Expect::Key) => {
                looks_like_json = true;
                if plain {
                    json.push('"');
                    json.push_str(&source[1..source.len() - 1]);
                    json.push('"');
                } else if push_string(source, json).is_none() {
                    break Cause::Unexpected(Expect::Escaped);
                }
                match expect {
                    Expect::Key => Expect::Colon,
                    _ => Expect::Separator,
                }
            }
            (Token::Word(word), Expect::Key) => {
                if !is_bare_key(word) {
                    looks_like_json |= byte_after(text.as_bytes(), lexer.end) == Some(b':');
                    break Cause::Unexpected(expect);
                }
                if lexer.end == text.len() {
                    break Cause::End;
                }
                json.extend(["\"", word, "\""]);
                Expect::Colon
            }
            (Token::Word(word), Expect::Value | Expect::Element) => {
                if lexer.end == text.len() && starts_scalar(word) {
                    break Cause::End;
                }
                match scalar(word) {
                    Some(scalar) => json.push_str(scalar),
                    None => break Cause::Unexpected(expect),
                }
                Expect::Separator
            }
            (Token::UnclosedText, Expect::Value | Expect::Element | Expect::Key)
            | (Token::End, _) => break Cause::End,
            _ => break Cause::Unexpected(expect),
        };
    };
    Err(Stop { cause, at: lexer.start, open, looks_like_json })
}

const LITERALS: [(&str, &str); 6] = [
    ("true", "true"),
    ("false", "false"),
    ("null", "null"),
    ("True", "true"),
    ("False", "false"),
    ("None", "null"),
];

pub(super) fn scalar(word: &str) -> Option<&str> {
    if is_number(word.as_bytes()) {
        return Some(word);
    }
    LITERALS.iter().find(|(spelling, _)| *spelling == word).map(|(_, json)| *json)
}

fn starts_scalar(word: &str) -> bool {
    word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        || LITERALS.iter().any(|(spelling, _)| spelling.starts_with(word))
}

/// JSON's grammar exactly: `010` may be octal, and `1,000` is not two numbers.
fn is_number(word: &[u8]) -> bool {
    fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
        let count = skip_while(bytes, 0, |byte| byte.is_ascii_digit());
        (count > 0).then(|| &bytes[count..])
    }
    let after_integer = match word.strip_prefix(b"-").unwrap_or(word) {
        [b'0', rest @ ..] => Some(rest),
        digits => after_digits(digits),
    };
    let after_fraction = match after_integer {
        Some([b'.', digits @ ..]) => after_digits(digits),
        rest => rest,
    };
    let after_exponent = match after_fraction {
        Some([b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..]) => {
            after_digits(digits)
        }
        rest => rest,
    };
    matches!(after_exponent, Some([]))
}

fn is_bare_key(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$' | '-' | '.'))
}

/// Appends a quoted string as JSON, unless it has an escape or a control character of no one
/// meaning, such as the `\d` of a path or a pattern, or the `\f` of LaTeX's `\frac`.
pub(super) fn push_string(source: &str, json: &mut String) -> Option<()> {
    let text = &source[1..source.len() - 1];
    let mut rest = text;
    json.push('"');
    loop {
        let run = skip_plain(rest.as_bytes(), 0, b'"');
        json.push_str(&rest[..run]);
        rest = &rest[run..];
        let (length, escaped) = match rest.as_bytes() {
            [] => break,
            [b'"', ..] => (1, "\\\""),
            [b'\n', ..] => (1, "\\n"),
            [b'\r', ..] => (1, "\\r"),
            [b'\t', ..] => (1, "\\t"),
            [b'\\', b'\'', ..] => (2, "'"),
            [b'\\', ..] if latex::is_at(text.as_bytes(), text.len() - rest.len()) => return None,
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => (2, &rest[..2]),
            [b'\\', b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {
                (6, &rest[..6])
            }
            _ => return None,
        };
        json.push_str(escaped);
        rest = &rest[length..];
    }
    json.push('"');
    Some(())
}
