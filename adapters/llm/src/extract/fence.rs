//! Markdown's code fences.

use super::lex::skip_while;

/// A run of three or more backticks or tildes.
#[derive(Clone, Copy)]
pub(super) struct Fence {
    mark: u8,
    length: usize,
    pub(super) starts_line: bool,
    /// At most a language stands between the run and the end of its line, or a bracket.
    heads_code: bool,
    /// A word follows the run, and no value ends just before it.
    names_language: bool,
    pub(super) end: usize,
}

impl Fence {
    pub(super) fn at(bytes: &[u8], start: usize) -> Option<Self> {
        let mark = match bytes[start..] {
            [b'`', b'`', b'`', ..] => b'`',
            [b'~', b'~', b'~', ..] => b'~',
            _ => return None,
        };
        let is_blank = |byte| matches!(byte, b' ' | b'\t' | b'\r');
        let end = skip_while(bytes, start, |byte| byte == mark);
        let language_end = skip_while(bytes, end, |byte| byte.is_ascii_alphanumeric());
        let next = bytes.get(skip_while(bytes, language_end, is_blank));
        let previous = bytes[..start].iter().rfind(|&&byte| !is_blank(byte));
        Some(Self {
            mark,
            length: end - start,
            starts_line: matches!(previous, None | Some(b'\n')),
            heads_code: matches!(next, None | Some(b'\n' | b'{' | b'[')),
            names_language: language_end > end && !matches!(previous, Some(b'}' | b']')),
            end,
        })
    }

    /// The fence that is open after this run, given the one that was open before it.
    pub(super) fn follow(self, open: Option<Self>) -> Option<Self> {
        match open {
            Some(open) if open.mark != self.mark || open.length > self.length => Some(open),
            // A run with a language never closes, so one lost run does not invert all the rest.
            Some(_) => (self.names_language && self.heads_code).then_some(self),
            None => (self.starts_line || (self.heads_code && self.mark == b'`')).then_some(self),
        }
    }
}
