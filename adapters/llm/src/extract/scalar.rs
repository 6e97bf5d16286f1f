//! A reply that is nothing but a number, a truth value, a quoted string or an enum's variant.

use alloc::string::{String, ToString};
use core::fmt;

use serde::de::{DeserializeOwned, Deserializer, Visitor};

use super::lex::{Lexer, Token};
use super::rewrite::{push_string, scalar};

/// The text without the white space and the code fence around it.
pub(super) fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let mut marks = ["```", "~~~"].into_iter();
    // A fence that does not close may have been cut off in the middle of a number.
    if !marks.any(|mark| text.starts_with(mark) && text.ends_with(mark)) {
        return text;
    }
    let code = text.trim_matches(['`', '~']).trim_end();
    let is_language = |word: &str| word.starts_with(|c: char| c.is_ascii_alphabetic());
    match code.split_once('\n') {
        Some((first_line, rest)) if is_language(first_line) => rest.trim(),
        _ => code.strip_prefix("json ").unwrap_or(code).trim(),
    }
}

/// The strict JSON of a text that is one number, truth value or quoted string.
pub(super) fn literal(text: &str) -> Option<String> {
    let mut lexer = Lexer::new(text, 0);
    let token = lexer.next();
    if (lexer.start, lexer.end) != (0, text.len()) {
        return None;
    }
    match token {
        Token::Word(word) => scalar(word).filter(|&json| json != "null").map(String::from),
        Token::Text { source, .. } => {
            let mut json = String::new();
            push_string(source, &mut json).map(|()| json)
        }
        _ => None,
    }
}

/// What a type asks serde for.
#[derive(Debug)]
pub(super) enum Kind {
    Truth,
    Number,
    Text,
    Enum(&'static [&'static str]),
    /// A type that may want an object or an array.
    Other,
}

impl Kind {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe).err().unwrap_or(Self::Other)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truth => f.write_str("`true` or `false`"),
            Self::Number => f.write_str("a number"),
            Self::Text => f.write_str("a string in double quotes"),
            Self::Enum(names) => write!(f, "one of `{}`", names.join("`, `")),
            Self::Other => f.write_str("JSON"),
        }
    }
}

impl serde::de::StdError for Kind {}

impl serde::de::Error for Kind {
    fn custom<T: ToString>(_: T) -> Self {
        Self::Other
    }
}

/// A deserializer that fails with what it was asked for.
struct Probe;

macro_rules! asked_for {
    ($($kind:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Kind> {
            Err(Kind::$kind)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Kind;

    asked_for! {
        Truth: deserialize_bool;
        Number: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
            deserialize_f32 deserialize_f64;
        Text: deserialize_char deserialize_str deserialize_string;
        Other: deserialize_any;
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Kind> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Kind> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Kind> {
        Err(Kind::Enum(variants))
    }
}
