//! CSV and TSV, as spreadsheets export them.

use std::io::Read;
use std::iter;

use anyhow::{Context, anyhow, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::source::Source;
use super::{Columns, MAX_PREAMBLE, Ticket};

const NOT_UTF_8: &str = r#"the text is not UTF-8; save the spreadsheet as "CSV UTF-8""#;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The delimiter by which one of the first rows is a header with both columns.
pub(super) fn delimiter(head: &[u8], columns: &Columns) -> Option<u8> {
    DELIMITERS.into_iter().find(|&delimiter| {
        first_rows(head, delimiter).any(|names| Header::new(names, columns).is_ok())
    })
}

/// What is wrong with the row that looks most like a header.
pub(super) fn no_header(head: &[u8], columns: &Columns) -> String {
    let rows = DELIMITERS.into_iter().flat_map(|delimiter| first_rows(head, delimiter).enumerate());
    let likeliest = rows.max_by_key(|(index, names)| {
        let has_several = names.iter().filter(|name| !name.is_empty()).count() > 1;
        let known = names.iter().filter(|name| columns.has(name)).count();
        (known, has_several, std::cmp::Reverse(*index), names.len())
    });
    let problem = likeliest.and_then(|(_, names)| Header::new(names, columns).err());
    format!(
        "it is neither JSON nor a table with the header needed: {}",
        problem.unwrap_or_default()
    )
}

/// The tickets below the header. Titles and notes above it are skipped.
pub(super) fn rows(
    text: impl Read,
    delimiter: u8,
    columns: Columns,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Ticket>>> {
    // With this line break, a quotation mark that the file never closes always spans lines.
    let mut reader = reader(Source::new(text.chain(&b"\n"[..])), delimiter);
    let mut rows = iter::from_fn(move || read_row(&mut reader).transpose());
    let header = loop {
        let (_, cells) = rows.next().context("the table has no header")??;
        if let Ok(header) = Header::new(cells, &columns) {
            break header;
        }
    };
    Ok(rows.filter_map(move |row| row.map(|(line, cells)| header.ticket(line, cells)).transpose()))
}

fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

fn first_rows(head: &[u8], delimiter: u8) -> impl Iterator<Item = Vec<String>> {
    let rows = reader(head, delimiter).into_byte_records().map_while(Result::ok).take(MAX_PREAMBLE);
    rows.map(|row| row.iter().map(|cell| tidy(&String::from_utf8_lossy(cell))).collect())
}

/// The next row's first line, and its cells.
fn read_row(reader: &mut Reader<Source<impl Read>>) -> anyhow::Result<Option<(u64, Vec<String>)>> {
    let (start, mut row) = (reader.position().byte(), ByteRecord::new());
    if !reader.read_byte_record(&mut row)? {
        return Ok(None);
    }
    let length = usize::try_from(reader.position().byte() - start)?;
    let written = reader.get_mut().release(length);
    let line = written.line;
    // The csv crate would take the rows that follow for more of this cell, and they would be lost.
    let spans_lines = row.as_slice().iter().any(|byte| matches!(byte, b'\n' | b'\r'));
    ensure!(
        !spans_lines || written.quotes.is_multiple_of(2),
        "line {line}: a quotation mark is not closed"
    );
    let cells: Result<_, _> = row.iter().map(|cell| str::from_utf8(cell).map(tidy)).collect();
    Ok(Some((line, cells.map_err(|_| anyhow!("line {line}: {NOT_UTF_8}"))?)))
}

/// A cell as it would be from any system. Files that were joined have a BOM in each header.
fn tidy(cell: &str) -> String {
    cell.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n")
}

struct Header {
    names: Vec<String>,
    id: usize,
    body: usize,
}

impl Header {
    fn new(names: Vec<String>, columns: &Columns) -> Result<Self, String> {
        match (columns.find_id(&names), columns.find_body(&names)) {
            (Ok(id), Ok(body)) => Ok(Self { names, id, body }),
            (Err(problem), _) | (_, Err(problem)) => Err(problem),
        }
    }

    /// Nothing for an empty row, or for the header again.
    fn ticket(&self, line: u64, cells: Vec<String>) -> Option<Ticket> {
        if cells.iter().all(String::is_empty) || cells == self.names {
            return None;
        }
        let cell = |index: usize| cells.get(index).filter(|cell| !cell.is_empty());
        let id = cell(self.id).and_then(|id| serde_json::value::to_raw_value(id).ok());
        let is_empty = |index: usize| format!("{:?} is empty", self.names[index]);
        let problem = match (&id, cell(self.body)) {
            _ if cells.iter().skip(self.names.len()).any(|cell| !cell.is_empty()) => {
                "more cells than the header has; quote a text that has the delimiter in it".into()
            }
            (Some(_), Some(body)) => return Some(Ticket { line, id, body: Ok(body.clone()) }),
            (Some(_), None) => is_empty(self.body),
            (None, _) => is_empty(self.id),
        };
        Some(Ticket::bad(line, id, &problem))
    }
}
