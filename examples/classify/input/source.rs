//! What a parser does not tell: on which line a record starts, and how it was written.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::MAX_RECORD_BYTES;

/// Keeps the bytes that a parser has read until they are released, and lets no record grow without
/// bound.
pub(super) struct Source<R> {
    pub(super) inner: R,
    held: VecDeque<u8>,
    line: u64,
    last: u8,
}

/// How one record was written.
pub(super) struct Written {
    pub(super) line: u64,
    pub(super) quotes: usize,
}

impl<R> Source<R> {
    pub(super) fn new(inner: R) -> Self {
        Self { inner, held: VecDeque::new(), line: 1, last: 0 }
    }

    /// The line of the first byte that is held.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Releases the bytes of one record, with the blank lines before it.
    pub(super) fn release(&mut self, length: usize) -> Written {
        let (mut start, mut quotes) = (None, 0);
        for byte in self.held.drain(..length.min(self.held.len())) {
            match byte {
                b'\n' if self.last == b'\r' => {}
                b'\n' | b'\r' => self.line += 1,
                _ => _ = start.get_or_insert(self.line),
            }
            quotes += usize::from(byte == b'"');
            self.last = byte;
        }
        Written { line: start.unwrap_or(self.line), quotes }
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A parser asks for more only once it has used what is held, so all that is one record.
        if self.held.len() > MAX_RECORD_BYTES {
            let line = self.release(usize::MAX).line;
            let problem = "a record is longer than 1 MiB, or a quotation mark is not closed";
            return Err(io::Error::other(format!("line {line}: {problem}")));
        }
        let length = self.inner.read(buffer)?;
        self.held.extend(&buffer[..length]);
        Ok(length)
    }
}
