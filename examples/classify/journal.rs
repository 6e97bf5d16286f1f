//! The file of `--output`, from which a run resumes. docs/classify.md gives its format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use fanlane_examples::SIMULATED;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{input::Ticket, label::Label, record::Record};

const FORMAT: u32 = 1;

/// How every line starts, by which a torn one is told from somebody else's data.
const LINE_START: &[u8] = br#"{"format":1,"#;

#[derive(Deserialize, Serialize)]
struct Line<R> {
    format: u32,
    #[serde(flatten)]
    record: R,
    model: String,
    fingerprint: Option<String>,
    tokens_spent: u64,
}

/// The part of a record that a later run needs.
#[derive(Deserialize)]
struct Earlier {
    value: Option<Label>,
}

pub(crate) struct Journal {
    file: File,
    model: String,
    labels: BTreeMap<[u8; 16], Label>,
    /// By all earlier runs.
    pub(crate) tokens_spent: u64,
}

impl Journal {
    pub(crate) fn open(path: &Path, model: &str) -> anyhow::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        ensure!(file.metadata()?.is_file(), "it must be an ordinary file");
        file.try_lock().context("another run is using it")?;
        let mut reader = BufReader::new(file.try_clone()?);
        let mut journal =
            Self { file, model: model.into(), labels: BTreeMap::new(), tokens_spent: 0 };

        let (mut bytes, mut whole_length) = (Vec::new(), 0);
        for number in 1.. {
            bytes.clear();
            if reader.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            let is_ended = bytes.ends_with(b"\n");
            match serde_json::from_slice(&bytes) {
                Ok(line) => journal.recall(line).with_context(|| format!("line {number}"))?,
                Err(_) if bytes.trim_ascii().is_empty() => {}
                Err(_) if !is_ended && bytes.iter().zip(LINE_START).all(|(a, b)| a == b) => {
                    // Windows cannot shorten a file through a handle that only appends.
                    File::options().write(true).open(path)?.set_len(whole_length)?;
                    break;
                }
                Err(error) => bail!("line {number} is not a record of classify: {error}"),
            }
            if !is_ended {
                journal.file.write_all(b"\n")?;
                break;
            }
            whole_length += bytes.len() as u64;
        }
        Ok(journal)
    }

    fn recall(&mut self, line: Line<Earlier>) -> anyhow::Result<()> {
        ensure!(line.format == FORMAT, "format {} is from a later version", line.format);
        self.tokens_spent = line.tokens_spent;
        if let (Some(label), Some(fingerprint)) = (line.record.value, line.fingerprint) {
            ensure!(
                (line.model == SIMULATED) == (self.model == SIMULATED),
                "simulated and real results cannot share a file; choose another"
            );
            self.labels.insert(u128::from_str_radix(&fingerprint, 16)?.to_be_bytes(), label);
        }
        Ok(())
    }

    /// What an earlier run found for this very ticket.
    pub(crate) fn label(&self, ticket: &Ticket) -> Option<Label> {
        self.labels.get(&fingerprint(ticket)?).copied()
    }

    /// Adds the record, unless the file has a label for this ticket already.
    pub(crate) fn append(
        &self,
        ticket: &Ticket,
        record: Record<'_>,
        tokens_spent: u64,
    ) -> io::Result<()> {
        if self.label(ticket).is_some() {
            return Ok(());
        }
        let fingerprint =
            fingerprint(ticket).map(|bytes| format!("{:032x}", u128::from_be_bytes(bytes)));
        let line =
            Line { format: FORMAT, record, model: self.model.clone(), fingerprint, tokens_spent };
        // One unbuffered write, so that a kill loses or tears at most this line.
        (&self.file).write_all((serde_json::to_string(&line)? + "\n").as_bytes())
    }
}

fn fingerprint(ticket: &Ticket) -> Option<[u8; 16]> {
    let (id, body) = (ticket.id.as_ref()?.get(), ticket.body.as_ref().ok()?);
    // Tools differ in how they escape a string, which does not make it another id.
    let id = serde_json::from_str::<String>(id).unwrap_or_else(|_| id.into());
    Sha256::digest(format!("{}:{id}{body}", id.len())).first_chunk().copied()
}
