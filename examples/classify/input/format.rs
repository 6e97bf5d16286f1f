//! Tells a file's format by its first lines, since a pipe has no name to go by.

use std::io::{BufRead, Read};

use anyhow::{bail, ensure};

use super::{Columns, MAX_PREAMBLE, MAX_RECORD_BYTES, json, table};

pub(super) enum Format {
    JsonLines,
    /// An array of objects, or objects that are not simply one on each line.
    JsonValues,
    Table {
        delimiter: u8,
    },
}

impl Format {
    /// Moves lines from `text` to `head` until they show the format, and waits for no more.
    pub(super) fn of(
        text: &mut impl BufRead,
        head: &mut Vec<u8>,
        columns: &Columns,
    ) -> anyhow::Result<Self> {
        let mut text = text.take(MAX_RECORD_BYTES as u64);
        let mut lines = 0;
        while lines < MAX_PREAMBLE {
            let start = head.len();
            if text.read_until(b'\n', head)? == 0 {
                break;
            }
            let line = head[start..].trim_ascii();
            if line.is_empty() {
                continue;
            }
            lines += 1;
            if let Some(format) = Self::of_json(head.trim_ascii()) {
                return Ok(format);
            }
            if let Some(delimiter) = table::delimiter(head, columns) {
                return Ok(Self::Table { delimiter });
            }
            // The lines above this one are bad lines, and get their records.
            if json::ticket(line, 0, columns).body.is_ok() {
                return Ok(Self::JsonLines);
            }
            let opens_json = line == b"[" || matches!(Self::of_json(line), Some(Self::JsonValues));
            ensure!(lines == 1 || !opens_json, "there is other text before the JSON; remove it");
        }
        ensure!(
            !head.contains(&0),
            r#"it is not text in UTF-8; save a spreadsheet as "CSV UTF-8""#
        );
        match head.trim_ascii() {
            [] => Ok(Self::JsonLines),
            [b'[', ..] => bail!(json::NO_OBJECT),
            _ => bail!(table::no_header(head, columns)),
        }
    }

    fn of_json(start: &[u8]) -> Option<Self> {
        match start {
            [b'[', rest @ ..] if matches!(rest.trim_ascii(), [b'{' | b']', ..]) => {
                Some(Self::JsonValues)
            }
            [b'{'] | [b'{', .., b'}', b','] => Some(Self::JsonValues),
            // Lines that end in a carriage return alone arrive as one.
            [b'{', ..] if start.contains(&b'\r') => Some(Self::JsonValues),
            [b'{', ..] => Some(Self::JsonLines),
            _ => None,
        }
    }
}
