//! A value that no type takes unless it ignores it, and a record of the complaints about it.

use alloc::{collections::BTreeMap, string::ToString, vec::Vec};
use core::fmt;

use serde::de::{Error, Expected, Unexpected};

use crate::sync::Mutex;

/// The complaints about each live marker. An untagged enum throws its variants' errors away, and
/// serde makes an error from no state, so a static is the only place where they can be kept.
static COMPLAINTS: Mutex<BTreeMap<Bytes, Vec<Wants>>> = Mutex::new(BTreeMap::new());

/// A byte that is in no text, and a number that no other live marker has.
type Bytes = [u8; 9];

/// Bytes that are not UTF-8, which JSON cannot hold.
pub(super) struct Marker(pub(super) Bytes);

impl Marker {
    pub(super) fn new() -> Self {
        let mut all = COMPLAINTS.lock();
        let mut bytes = [0xff; 9];
        for number in 0_u64.. {
            bytes[1..].copy_from_slice(&number.to_le_bytes());
            if !all.contains_key(&bytes) {
                break;
            }
        }
        all.insert(bytes, Vec::new());
        Self(bytes)
    }

    pub(super) fn take_complaints(&self) -> Vec<Wants> {
        COMPLAINTS.lock().get_mut(&self.0).map(core::mem::take).unwrap_or_default()
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        COMPLAINTS.lock().remove(&self.0);
    }
}

/// What a type says that it expected in place of a marker.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wants {
    Struct,
    /// An internally or adjacently tagged enum.
    Tagged,
    /// An externally tagged one.
    Enum,
    List,
    Tuple,
    Map,
    Scalar,
    /// A `serde_json::Value`.
    Anything,
    /// A visitor with words of its own, which may take any form.
    Unknown,
}

impl Wants {
    /// These are the words of serde's own visitors, and of those that it derives.
    fn from_words(words: &str) -> Self {
        let starts = |starts: &[&str]| starts.iter().any(|start| words.starts_with(start));
        match words {
            "a sequence" => Self::List,
            "a map" => Self::Map,
            "string or map" => Self::Enum,
            "any valid JSON value" => Self::Anything,
            "a string" | "a boolean" | "a character" | "unit" | "f32" | "f64" | "i8" | "i16"
            | "i32" | "i64" | "isize" | "u8" | "u16" | "u32" | "u64" | "usize" => Self::Scalar,
            _ if starts(&["unit variant "]) => Self::Scalar,
            _ if starts(&["struct "]) => Self::Struct,
            _ if starts(&["internally tagged enum ", "adjacently tagged enum "]) => Self::Tagged,
            _ if starts(&["tuple ", "a tuple of ", "an array of "]) => Self::Tuple,
            _ => Self::Unknown,
        }
    }

    /// Whether serde would let it read an array, or else an object.
    pub(super) fn takes(self, is_array: bool) -> bool {
        match self {
            Self::Struct | Self::Tagged | Self::Anything | Self::Unknown => true,
            Self::List | Self::Tuple => is_array,
            Self::Map | Self::Enum => !is_array,
            Self::Scalar => false,
        }
    }
}

/// The error of a probe. Making one about a marker records the complaint.
#[derive(Debug)]
pub(super) struct Refused;

impl Error for Refused {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        if let Unexpected::Bytes(bytes) = found {
            let wants = Wants::from_words(&expected.to_string());
            if let Some(complaints) = COMPLAINTS.lock().get_mut(bytes) {
                complaints.push(wants);
            }
        }
        Self
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the type refused a probe")
    }
}

impl core::error::Error for Refused {}
