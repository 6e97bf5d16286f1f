//! The files to review, and what was left out.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};

const SOURCE_TYPES: &str =
    "c cc cpp cs go h hpp java js jsx kt php py rb rs scala sh swift ts tsx zig";
const DOC_TYPES: &str = "adoc md rst";

/// Only this much of each file is read.
const FILE_BYTES: usize = 16_000;
/// All of them go in one prompt.
const MOST_DOCS: usize = 4;

pub(crate) struct File {
    /// From the folder.
    pub(crate) path: String,
    pub(crate) text: String,
}

#[derive(Default)]
pub(crate) struct Folder {
    /// Never empty.
    pub(crate) sources: Vec<File>,
    pub(crate) docs: Vec<File>,
    /// What the model will not see, in words.
    pub(crate) omissions: Vec<String>,
}

impl Folder {
    /// Leaves out hidden files, links, and what `.gitignore` names.
    pub(crate) fn read(root: &Path, most_sources: usize) -> anyhow::Result<Self> {
        root.read_dir().with_context(|| format!("cannot read the folder {root:?}"))?;
        let (mut paths, mut folder) = (Vec::new(), Self::default());
        for entry in ignore::WalkBuilder::new(root).require_git(false).build() {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    paths.push(entry.into_path());
                }
                Ok(_) => {}
                Err(error) => folder.omissions.push(error.to_string()),
            }
        }
        // The README and the entry points are near the top.
        paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));

        for (files, types, most, what) in [
            (&mut folder.sources, SOURCE_TYPES, most_sources, "source"),
            (&mut folder.docs, DOC_TYPES, MOST_DOCS, "documentation"),
        ] {
            let mut matching = paths.iter().filter(|path| {
                path.extension().is_some_and(|ending| types.split(' ').any(|known| ending == known))
            });
            for full in matching.by_ref().take(most) {
                let path = full.strip_prefix(root)?.display().to_string();
                match read_start(full) {
                    Ok((text, is_whole)) => {
                        let cut = || format!("{path:?} was cut after {FILE_BYTES} bytes");
                        folder.omissions.extend((!is_whole).then(cut));
                        files.push(File { path, text });
                    }
                    Err(error) => folder.omissions.push(format!("{path:?} was not read ({error})")),
                }
            }
            if let rest @ 1.. = matching.count() {
                folder.omissions.push(format!("{what} files past the limit of {most}: {rest}"));
            }
        }
        ensure!(
            !folder.sources.is_empty(),
            "{root:?} has no readable source file ({SOURCE_TYPES})"
        );
        Ok(folder)
    }
}

/// The start of a file, and whether that is all of it.
fn read_start(path: &Path) -> io::Result<(String, bool)> {
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    (&file).take(FILE_BYTES as u64).read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into(), file.metadata()?.len() <= FILE_BYTES as u64))
}
