use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::cmp::Ordering;
use core::hash::{Hash, Hasher};
use core::{fmt, ops::Deref};

/// What fits in 32 bytes beside the length.
const INLINE: usize = 31;

/// A short text, such as a task's name. Up to 31 bytes take no allocation.
///
/// Functions take `impl Into<Name>`: any `&str` or `String`, an integer, or with `std` a path.
///
/// ```
/// # #[cfg(feature = "std")]
/// assert_eq!(&*fanlane::Name::from(std::path::Path::new("notes/a.md")), "notes/a.md");
/// ```
#[derive(Clone, Default)]
pub struct Name(Text);

/// Text is copied rather than borrowed, so that a name never has to be `'static`.
#[derive(Clone, Default)]
enum Text {
    /// What a name leaves behind when it is taken, which costs one store.
    #[default]
    Empty,
    Short(Short),
    Long(Box<str>),
}

/// The text and, in the last byte, its length. Aligned, so that it moves as whole words.
#[derive(Clone)]
#[repr(align(8))]
struct Short([[u8; 8]; 4]);

impl Name {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.0 {
            // Not a dangling pointer, on which `memcmp` takes 100 ns with AVX-512.
            Text::Empty => &b" "[..0],
            Text::Short(Short(words)) => {
                let bytes = words.as_flattened();
                &bytes[..usize::from(bytes[INLINE])]
            }
            Text::Long(text) => text.as_bytes(),
        }
    }
}

impl From<&str> for Name {
    #[inline(always)]
    fn from(text: &str) -> Self {
        if text.len() > INLINE {
            return Self(Text::Long(text.into()));
        }
        // Word by word, which for a literal compiles to four constants.
        let word = |at: usize| {
            let rest = text.as_bytes().get(8 * at..).unwrap_or_default();
            let short = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            rest.first_chunk().map_or_else(short, |&whole| u64::from_le_bytes(whole))
        };
        let words = [word(0), word(1), word(2), word(3) | (text.len() as u64) << 56];
        Self(Text::Short(Short(words.map(u64::to_le_bytes))))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        if text.len() <= INLINE { text.as_str().into() } else { Self(Text::Long(text.into())) }
    }
}

macro_rules! from {
    ($text:expr => $($source:ty),*) => {$(
        impl From<$source> for Name {
            #[inline]
            fn from(source: $source) -> Self {
                $text(&source).into()
            }
        }
    )*};
}

from!(<_ as AsRef<str>>::as_ref => &String, &&String, &&str, Cow<'_, str>);
from!(ToString::to_string => i32, &i32, u32, &u32, i64, &i64, u64, &u64, usize, &usize);
#[cfg(feature = "std")]
from!(std::path::Path::to_string_lossy => &std::path::Path, &std::path::PathBuf);

impl From<&Name> for Name {
    fn from(name: &Name) -> Self {
        name.clone()
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            Text::Empty | Text::Short(_) => {
                core::str::from_utf8(self.bytes()).expect("it was copied whole from a `str`")
            }
            Text::Long(text) => text,
        }
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
