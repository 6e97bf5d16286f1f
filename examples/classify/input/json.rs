//! JSON Lines, and JSON arrays of any length.

use std::io::{self, BufRead, Read};
use std::{fmt, iter};

use anyhow::{bail, ensure};
use serde::de::{Deserialize, Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};

use super::source::Source;
use super::{Columns, MAX_RECORD_BYTES, Ticket};

pub(super) const NO_OBJECT: &str =
    r#"expected one object for each ticket, like {"id": 1, "body": "..."}"#;

/// One object on each line. A bad line is a bad ticket, and the rest go on.
pub(super) fn lines(
    mut text: impl BufRead,
    columns: Columns,
) -> impl Iterator<Item = anyhow::Result<Ticket>> {
    let lines = iter::from_fn(move || read_line(&mut text).transpose());
    lines.zip(1..).filter_map(move |(bytes, line)| match bytes {
        Ok(bytes) if bytes.len() <= MAX_RECORD_BYTES && bytes.trim_ascii().is_empty() => None,
        Ok(bytes) => Some(Ok(ticket(&bytes, line, &columns))),
        Err(error) => Some(Err(error.into())),
    })
}

/// Keeps only enough of an overlong line to tell that it is one.
fn read_line(text: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = text.take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
    if bytes.pop_if(|last| *last == b'\n').is_none() && length > MAX_RECORD_BYTES {
        text.skip_until(b'\n')?;
    }
    Ok((length > 0).then_some(bytes))
}

/// Objects in any layout, alone or in arrays. After a syntax error there is no telling where the
/// next one starts, so that ends the file.
pub(super) fn values(
    text: impl BufRead,
    columns: Columns,
) -> impl Iterator<Item = anyhow::Result<Ticket>> {
    let (mut source, mut in_array) = (Source::new(text), false);
    iter::from_fn(move || next_value(&mut source, &mut in_array, &columns).transpose())
}

fn next_value(
    source: &mut Source<impl BufRead>,
    in_array: &mut bool,
    columns: &Columns,
) -> anyhow::Result<Option<Ticket>> {
    loop {
        let line = source.line();
        match (source.inner.fill_buf()?.first(), *in_array) {
            (Some(b'{'), _) => break,
            (Some(b'['), false) | (Some(b']'), true) => *in_array = !*in_array,
            (Some(b',' | b' ' | b'\t' | b'\r' | b'\n'), _) => {}
            (Some(_), _) => bail!("line {line}: {NO_OBJECT}"),
            (None, _) => {
                ensure!(!*in_array, "line {line}: the array is cut off before its `]`");
                return Ok(None);
            }
        }
        source.read_exact(&mut [0])?;
        source.release(1);
    }
    let line = source.line();
    // serde_json reads no further than the object's last brace.
    match Box::<RawValue>::deserialize(&mut Deserializer::from_reader(&mut *source)) {
        Ok(object) => {
            source.release(object.get().len());
            Ok(Some(ticket(object.get().as_bytes(), line, columns)))
        }
        Err(error) if error.is_io() => Err(io::Error::from(error).into()),
        Err(error) => {
            bail!("line {}: {}", line + error.line().saturating_sub(1) as u64, cause(&error))
        }
    }
}

/// The ticket in the text of one object.
pub(super) fn ticket(bytes: &[u8], line: u64, columns: &Columns) -> Ticket {
    let bad = |id, problem: &str| Ticket::bad(line, id, problem);
    if bytes.len() > MAX_RECORD_BYTES {
        return bad(None, "longer than 1 MiB");
    }
    if !bytes.trim_ascii().starts_with(b"{") {
        return bad(None, NO_OBJECT);
    }
    let mut json = Deserializer::from_slice(bytes);
    let (keys, values) = match json
        .deserialize_map(Members(columns))
        .and_then(|it| json.end().map(|()| it))
    {
        Ok(members) => members,
        Err(error) => return bad(None, &format!("{} at column {}", cause(&error), error.column())),
    };
    let id = match columns.find_id(&keys).map(|index| values[index]) {
        Ok(id) if !id.get().starts_with(['{', '[', 't', 'f', 'n']) => Some(id.to_owned()),
        Ok(_) => return bad(None, &format!("`{}` must be a string or a number", columns.id)),
        Err(problem) => return bad(None, &problem),
    };
    match columns.find_body(&keys).map(|index| serde_json::from_str::<String>(values[index].get()))
    {
        Ok(Ok(body)) if !body.trim().is_empty() => Ticket { line, id, body: Ok(body) },
        Ok(_) => bad(id, &format!("`{}` must be a string with some text in it", columns.body)),
        Err(problem) => bad(id, &problem),
    }
}

/// An error without its position, which counts from the start of the object.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line ") {
        Some(("invalid unicode code point", _)) => "the text is not UTF-8".into(),
        Some((cause, _)) => cause.into(),
        None => message,
    }
}

/// Lists an object's keys, repeats included, and their values. Those of other columns are `null`.
struct Members<'a>(&'a Columns);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = (Vec<String>, Vec<&'de RawValue>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            let is_wanted = self.0.has(&key);
            values.push(if is_wanted {
                map.next_value()?
            } else {
                map.next_value().map(|IgnoredAny| RawValue::NULL)?
            });
            keys.push(key);
        }
        Ok((keys, values))
    }
}
