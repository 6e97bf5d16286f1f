use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::cmp::Ordering;
use core::hash::{Hash, Hasher};
use core::{fmt, ops::Deref};

use arrayvec::ArrayString;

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
    Short(ArrayString<INLINE>),
    Long(Box<str>),
}

impl From<&str> for Name {
    #[inline(always)]
    fn from(text: &str) -> Self {
        Self(ArrayString::from(text).map_or_else(|_| Text::Long(text.into()), Text::Short))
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
            // Not a dangling pointer, on which `memcmp` takes 100 ns with AVX-512.
            Text::Empty => &" "[..0],
            Text::Short(text) => text,
            Text::Long(text) => text,
        }
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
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
        (**self).cmp(other)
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
