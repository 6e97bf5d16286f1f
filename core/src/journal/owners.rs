//! Whose sample a row is.

use core::fmt;

use smallvec::{SmallVec, smallvec};

use super::origin::Origin;

/// Each edit of a job's first prompt adds an owner, and the oldest must go some time.
const MOST_OWNERS: usize = 4;

/// Runs that have an item in common are of one job, and mark their rows with its number.
pub(super) type JobId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    /// Absent for a task that got the sample by the order of asking.
    pub(super) origin: Option<Origin>,
    pub(super) job: JobId,
}

/// The tasks that have had a sample, the latest first. It only decides which of several identical
/// requests gets which result.
///
/// A store keeps the text that `Display` gives, which has no spaces, and need not understand it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owners(SmallVec<[Owner; 1]>);

impl Owners {
    /// The owners for a stored text.
    pub fn from_word(word: &str) -> Option<Self> {
        word.split(',').map(Owner::from_word).collect::<Option<_>>().map(Self)
    }

    pub(super) fn only(owner: Owner) -> Self {
        Self(smallvec![owner])
    }

    /// The same owners after a new one. They stay, so that an edit which is undone costs nothing.
    pub(super) fn after(&self, latest: Owner) -> Self {
        Self([latest].into_iter().chain(self.iter()).take(MOST_OWNERS).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Owner> {
        self.0.iter().copied()
    }
}

impl Owner {
    fn from_word(word: &str) -> Option<Self> {
        let (origin, job) = word.split_once('@').unwrap_or((word, "0"));
        let origin = match origin {
            "-" => None,
            digits => {
                let bits = u64::from_str_radix(digits, 16).ok()?;
                Some(Origin { item: (bits >> 32) as u32, position: bits as u32 })
            }
        };
        Some(Self { origin, job: u32::from_str_radix(job, 16).ok()? })
    }
}

impl fmt::Display for Owners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (rank, Owner { origin, job }) in self.iter().enumerate() {
            if rank > 0 {
                f.write_str(",")?;
            }
            match origin {
                Some(Origin { item, position }) => write!(f, "{item:08x}{position:08x}")?,
                None => f.write_str("-")?,
            }
            if job != 0 {
                write!(f, "@{job:08x}")?;
            }
        }
        Ok(())
    }
}
