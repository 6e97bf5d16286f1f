//! Tells the brackets of a sentence, such as `[1]`, `- [ ]` and `string[]`, from an answer.

use core::ops::Range;

use super::fence::Fence;
use super::lex::skip_while;
use super::marker::Marker;

/// Where a whole value stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// It has its lines to itself, but for emphasis and tags.
    Apart,
    /// It ends a line of prose, after a colon.
    Announced,
    /// It shares a line with other text.
    InLine,
}

impl Place {
    /// `floor` is where the last reasoning ended or the open fence began, which counts as the start
    /// of a line.
    #[inline]
    pub(super) fn of(bytes: &[u8], value: Range<usize>, floor: usize, fenced: bool) -> Self {
        if !ends_line(bytes, value.end, fenced) {
            return Self::InLine;
        }
        let before = without_decoration(&bytes[floor.min(value.start)..value.start]);
        match before {
            [] | [.., b'\n'] => Self::Apart,
            _ if !fenced && before.ends_with(b":") => Self::Announced,
            _ => Self::InLine,
        }
    }
}

/// Whether a value, in compact JSON, is one that prose uses as punctuation: empty, or a list of
/// one number.
#[inline]
pub(super) fn may_be_punctuation(json: &str) -> bool {
    json.len() == 2 || (is_list_of_numbers(json) && !json.contains(','))
}

/// Judges by the first element.
#[inline]
pub(super) fn is_list_of_numbers(json: &str) -> bool {
    matches!(json.as_bytes(), [b'[', b'0'..=b'9' | b'-', ..])
}

fn is_decoration(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'*' | b'`')
}

fn is_in_tag(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'/' | b'|' | b'_' | b'-')
}

fn without_decoration(mut before: &[u8]) -> &[u8] {
    loop {
        before = match before {
            [rest @ .., byte] if is_decoration(*byte) => rest,
            [rest @ .., b'>'] => match rest.iter().rposition(|&byte| !is_in_tag(byte)) {
                Some(start) if rest[start] == b'<' => &rest[..start],
                _ => return before,
            },
            _ => return before,
        };
    }
}

fn ends_line(bytes: &[u8], mut at: usize, fenced: bool) -> bool {
    loop {
        at = match bytes.get(at) {
            None | Some(b'\n') => return true,
            _ if fenced && Fence::at(bytes, at).is_some() => return true,
            _ if Marker::at(bytes, at).is_some() => return true,
            Some(&byte) if is_decoration(byte) || byte == b'.' => at + 1,
            Some(b'<') => match skip_while(bytes, at + 1, is_in_tag) {
                end if bytes.get(end) == Some(&b'>') => end + 1,
                _ => return false,
            },
            _ => return false,
        };
    }
}
