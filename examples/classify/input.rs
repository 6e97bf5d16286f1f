//! Reads tickets from JSON Lines.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::{fs::File, path::Path};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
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

/// The file, standard input for `-`, or else the sample, with a bar for its tickets.
pub(crate) fn open(
    file: Option<&Path>,
) -> anyhow::Result<(impl Iterator<Item = io::Result<Ticket>> + use<>, ProgressBar)> {
    let open = || -> anyhow::Result<Box<dyn Read + Send>> {
        Ok(match file {
            None => Box::new(crate::label::SAMPLE.as_bytes()),
            Some(path) if path == "-" => Box::new(io::stdin()),
            Some(path) => {
                Box::new(File::open(path).with_context(|| format!("cannot open {path:?}"))?)
            }
        })
    };
    let bar = ProgressBar::no_length();
    // The bar's length takes a pass of its own, which a pipe cannot give.
    if io::stderr().is_terminal() && file.is_none_or(|path| path != "-" && path.is_file()) {
        bar.set_length(tickets(open()?).map_while(Result::ok).count() as u64);
    }
    Ok((tickets(open()?), bar))
}

fn tickets(input: impl Read) -> impl Iterator<Item = io::Result<Ticket>> {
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
