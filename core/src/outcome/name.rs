use alloc::{borrow::Cow, string::String, string::ToString};
use core::{fmt, ops::Deref};

/// A short text, such as a task's name. One made from a literal takes no allocation.
///
/// Functions take `impl Into<Name>`: a literal, a `String`, a reference to a `String` or `&str`
/// (both copied), or a number. For a `&str` that is not `'static`, pass `&text`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Cow<'static, str>);

impl From<&'static str> for Name {
    #[inline]
    fn from(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text))
    }
}

macro_rules! from_display {
    ($($source:ty),*) => {$(
        impl From<$source> for Name {
            fn from(source: $source) -> Self {
                source.to_string().into()
            }
        }
    )*};
}

from_display!(&String, &&String, &&str, u32, &u32, u64, &u64, i64, &i64, usize, &usize);

impl From<&Name> for Name {
    fn from(name: &Name) -> Self {
        name.clone()
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
