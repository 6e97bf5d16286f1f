//! The checks of [`strict`](super::strict), for the content that serde buffers.
//!
//! Tagged, untagged and flattened types copy their content and read the copy, out of any wrapper's
//! sight. So the type is asked instead. It reads the value again with one array or object replaced
//! by a [`marker`], and its complaints say what it wants there.
//!
//! Each such probe shows a list or a map with only one of its members. That keeps a probe as small
//! as the type, and the time for all of them linear in the value.

mod marker;
mod node;

use alloc::{format, string::String, vec::Vec};
use core::cell::Cell;

use serde::de::DeserializeOwned;

use super::ExtractError;
use marker::{Marker, Wants};
use node::{Kind, Node, Shown, View};

/// The values that all probes together may read: this many, and some more for each byte. Only a
/// type with hundreds of fields, or tuples nested deep, comes near that.
const MIN_READS: usize = 1 << 20;
const READS_PER_BYTE: usize = 16;

/// Nested untagged enums try their variants at every level, which multiplies the complaints.
const MAX_COMPLAINTS: usize = 256;

/// Finds an array, or an object of only foreign keys, that `T` has taken for a struct.
pub(super) fn misfit<T: DeserializeOwned>(json: &str) -> Option<ExtractError> {
    find_misfit(json, |view| T::deserialize(view).is_ok())
}

fn find_misfit(json: &str, fits: fn(View<'_>) -> bool) -> Option<ExtractError> {
    let root = Node::new(serde_json::from_str(json).ok()?);
    let most_reads = MIN_READS + READS_PER_BYTE * json.len();
    let prober = Prober { root: &root, fits, marker: Marker::new(), reads: 0.into(), most_reads };
    let (node, message) = prober.check(&root).err()?;
    let path = root.path_to(node)?;
    Some(ExtractError::wrong_shape(path.strip_prefix('.').unwrap_or(&path), message))
}

struct Prober<'a> {
    root: &'a Node,
    fits: fn(View<'_>) -> bool,
    marker: Marker,
    reads: Cell<usize>,
    most_reads: usize,
}

/// The node at fault, and what is wrong with it.
type Checked<'a> = Result<(), (&'a Node, &'static str)>;

impl<'a> Prober<'a> {
    fn check(&self, node: &'a Node) -> Checked<'a> {
        // All lists are narrowed before any is gone through, so none pays for the others' length.
        let mut lists = Vec::new();
        self.narrow(node, &mut lists)?;
        // Inner lists come first, while the lists around them still show their first member.
        for list in lists {
            for (index, (_, member)) in list.members.iter().enumerate().skip(1) {
                list.shown.set(Shown::Only(index));
                self.check(member)?;
            }
        }
        Ok(())
    }

    /// Checks `node` and what is in it, but of each list or map only the first member.
    fn narrow(&self, node: &'a Node, lists: &mut Vec<&'a Node>) -> Checked<'a> {
        let is_array = matches!(node.kind, Kind::Array);
        if (!is_array && node.members.is_empty()) || self.reads.get() > self.most_reads {
            return Ok(());
        }
        let (fits, complaints) = self.probe(node, Shown::Marker);
        if fits || complaints.contains(&Wants::Anything) || complaints.len() > MAX_COMPLAINTS {
            return Ok(());
        }
        // An untagged enum complains once for each variant, and any of them may be the reader.
        let readers = Vec::from_iter(complaints.into_iter().filter(|wants| wants.takes(is_array)));
        let all_are =
            |kinds: &[Wants]| !readers.is_empty() && readers.iter().all(|it| kinds.contains(it));

        if is_array && all_are(&[Wants::Struct, Wants::Tagged]) {
            return Err((node, "invalid type: sequence, expected an object"));
        }
        if !is_array && all_are(&[Wants::Struct]) {
            let (fits, complaints) = self.probe(node, Shown::MarkedValues);
            if fits && complaints.is_empty() {
                return Err((node, "the object has none of the keys that are expected there"));
            }
        }
        if let (true, [(_, first), ..]) = (all_are(&[Wants::List, Wants::Map]), &node.members[..]) {
            node.shown.set(Shown::Only(0));
            self.narrow(first, lists)?;
            lists.push(node);
            return Ok(());
        }
        node.members.iter().try_for_each(|(_, member)| self.narrow(member, lists))
    }

    /// Whether the whole value fits with `node` shown in this way, and the complaints about markers.
    fn probe(&self, node: &Node, shown: Shown) -> (bool, Vec<Wants>) {
        node.shown.set(shown);
        let fits = (self.fits)(View::of(self.root, &self.marker, &self.reads));
        node.shown.set(Shown::All);
        (fits, self.marker.take_complaints())
    }
}

impl Node {
    /// The path from here to `wanted`, such as `.items[2]`.
    fn path_to(&self, wanted: &Self) -> Option<String> {
        if core::ptr::eq(self, wanted) {
            return Some(String::new());
        }
        self.members.iter().enumerate().find_map(|(index, (key, member))| {
            let rest = member.path_to(wanted)?;
            Some(match self.kind {
                Kind::Array => format!("[{index}]{rest}"),
                _ => format!(".{key}{rest}"),
            })
        })
    }
}
