//! Reads tickets from JSON Lines.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::value::RawValue;

const MAX_LINE_BYTES: usize = 1 << 20;

/// One line that is not blank.
pub(crate) struct Ticket {
    pub(crate) line: u64,
    /// As it was written, so that a long number keeps its digits.
    pub(crate) id: Option<Box<RawValue>>,
    /// The ticket's text, or what is wrong with the line.
    pub(crate) body: Result<String, String>,
}

pub(crate) fn tickets(input: impl Read) -> impl Iterator<Item = io::Result<Ticket>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut reader = BufReader::new(text);
    let lines = std::iter::from_fn(move || read_line(&mut reader).transpose());
    lines.zip(1..).filter_map(|(bytes, line)| match bytes {
        Ok(bytes) if bytes.len() <= MAX_LINE_BYTES && bytes.trim_ascii().is_empty() => None,
        bytes => Some(bytes.map(|bytes| parse(&bytes, line))),
    })
}

/// Keeps only enough of an overlong line to tell that it is one.
fn read_line(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = reader.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
    if bytes.pop_if(|last| *last == b'\n').is_none() && length > MAX_LINE_BYTES {
        reader.skip_until(b'\n')?;
    }
    Ok((length > 0).then_some(bytes))
}

fn parse(bytes: &[u8], line: u64) -> Ticket {
    #[derive(Deserialize)]
    struct Fields {
        id: Box<RawValue>,
        #[serde(default)]
        body: serde_json::Value,
    }

    let bad = |id, problem: &str| Ticket { line, id, body: Err(format!("line {line}: {problem}")) };
    if bytes.len() > MAX_LINE_BYTES {
        return bad(None, "longer than 1 MiB");
    }
    if !bytes.trim_ascii().starts_with(b"{") {
        return bad(None, r#"expected one object on each line, like {"id": 1, "body": "..."}"#);
    }
    match serde_json::from_slice(bytes) {
        Err(error) => bad(None, &error.to_string().replace(" at line 1 ", " at ")),
        Ok(Fields { id, .. }) if id.get().starts_with(['{', '[', 't', 'f', 'n']) => {
            bad(None, "`id` must be a string or a number")
        }
        Ok(Fields { id, body: serde_json::Value::String(body) }) if !body.trim().is_empty() => {
            Ticket { line, id: Some(id), body: Ok(body) }
        }
        Ok(Fields { id, .. }) => bad(Some(id), "`body` must be a string with some text in it"),
    }
}
