//! The files that workers can list, search and read.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};
use encoding_rs_io::DecodeReaderBytes;

const FILE_BYTES: u64 = 16 << 20;
const LINE_CHARS: usize = 300;
const LISTED: usize = 300;
const MATCHES: usize = 40;
const READ_LINES: usize = 100;

#[derive(Clone)]
pub(crate) struct Folder {
    /// It opens nothing outside, even if a file has become a link since the walk.
    top: Arc<Dir>,
    /// All that may be read, by the names that the model sees.
    files: Arc<BTreeMap<String, PathBuf>>,
}

impl Folder {
    /// Leaves out hidden files, links, and what `.gitignore` names.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let top = Dir::open_ambient_dir(root, ambient_authority())
            .with_context(|| format!("cannot open the folder {root:?}"))?;
        let mut files = BTreeMap::new();
        for entry in ignore::WalkBuilder::new(root).require_git(false).build() {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    let path = entry.path().strip_prefix(root)?;
                    let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy()));
                    files.insert(parts.join("/"), path.into());
                }
                Ok(_) => {}
                Err(error) => crate::tell(format!("warning: {error}")),
            }
        }
        ensure!(!files.is_empty(), "{root:?} has no files but hidden and ignored ones and links");
        Ok(Self { top: top.into(), files: files.into() })
    }

    pub(crate) fn list(&self, path: &str) -> Result<String> {
        let prefix = String::from_iter(parts(path).flat_map(|part| [part, "/"]));
        let inside = self.files.keys().filter_map(|name| name.strip_prefix(&prefix));
        let names = BTreeSet::from_iter(inside.filter_map(|rest| rest.split_inclusive('/').next()));
        ensure!(!names.is_empty(), "there is no folder {path:?}; leave `path` out for the top one");
        let lines = names.iter().map(|name| format!("{prefix}{name}"));
        Ok(first(LISTED, lines, "There are more. Use `search`."))
    }

    pub(crate) fn search(&self, text: &str) -> Result<String> {
        ensure!(!text.trim().is_empty(), "give some text to search for");
        let (wanted, mut found, mut unread) = (text.to_lowercase(), Vec::new(), 0);
        for name in self.files.keys() {
            let Ok(text) = self.text_of(name) else {
                unread += 1;
                continue;
            };
            let lines = (1..).zip(text.lines());
            let matching = lines.filter(|(_, line)| line.to_lowercase().contains(&wanted));
            let shown = matching.map(|(number, line)| format!("{name}:{number}: {}", short(line)));
            found.extend(shown.take(MATCHES + 1));
            if found.len() > MATCHES {
                break;
            }
        }
        if found.is_empty() {
            return Ok(format!(
                "No line has that. Files that could not be read as text: {unread}."
            ));
        }
        Ok(first(MATCHES, found.into_iter(), "There are more. Search for a longer text."))
    }

    pub(crate) fn read(&self, path: &str, from_line: usize) -> Result<String> {
        let text = self.text_of(&Vec::from_iter(parts(path)).join("/"))?;
        let (skipped, length) = (from_line.saturating_sub(1), text.lines().count());
        ensure!(skipped < length, "the file has {length} lines");
        let lines = (1..).zip(text.lines()).skip(skipped);
        let lines = lines.map(|(number, line)| format!("{number}: {}", short(line)));
        Ok(first(READ_LINES, lines, &format!("It has {length} lines. Go on with `from_line`.")))
    }

    fn text_of(&self, name: &str) -> Result<String> {
        let path = self
            .files
            .get(name)
            .with_context(|| format!("there is no file {name:?}; use `list`"))?;
        let file = self.top.open(path).with_context(|| format!("cannot open {name:?}"))?;
        ensure!(file.metadata()?.len() <= FILE_BYTES, "{name:?} is over {} MiB", FILE_BYTES >> 20);
        let mut bytes = Vec::new();
        DecodeReaderBytes::new(file.take(FILE_BYTES)).read_to_end(&mut bytes)?;
        ensure!(!bytes.contains(&0), "{name:?} is not text");
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

/// Models write `./src/` and `/src` for `src`.
fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn short(line: &str) -> String {
    match line.char_indices().nth(LINE_CHARS) {
        Some((end, _)) => format!("{} [and {} more bytes]", &line[..end], line.len() - end),
        None => line.into(),
    }
}

/// The first `most` lines, and `note` if there are more.
fn first(most: usize, mut lines: impl Iterator<Item = String>, note: &str) -> String {
    let mut shown = Vec::from_iter(lines.by_ref().take(most));
    shown.extend(lines.next().map(|_| format!("[{note}]")));
    shown.join("\n")
}
