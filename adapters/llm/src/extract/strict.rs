//! serde_json with more checks at every depth: an array is not a struct, nor is an object with
//! none of its keys, and a repeated key does not go unnoticed. They ride along with the one pass
//! that builds the value. What that pass cannot see is left to [`probe`].

use alloc::string::String;
use core::any::type_name;
use core::cell::Cell;
use core::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    Unexpected, VariantAccess, Visitor,
};

use super::error::no_key_used;
use super::keys::{Keys, fingerprint};
use super::probe;

#[inline]
pub(super) fn read<T: DeserializeOwned>(json: &str, watch: &Watch) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = T::deserialize(watch.over(&mut reader, Role::Value))?;
    reader.end()?;
    if watch.has_buffered.get() {
        if let Some(misfit) = probe::misfit::<T>(json) {
            return Err(Error::custom(misfit));
        }
    }
    Ok(value)
}

/// Slower than [`read`], so it runs once, on the candidate that an error is about.
pub(super) fn read_with_path<T: DeserializeOwned>(
    json: &str,
) -> Result<T, serde_path_to_error::Error<serde_json::Error>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(Watch::default().over(&mut reader, Role::Value))
}

/// What a read has seen.
#[derive(Default)]
pub(super) struct Watch {
    last_key: Cell<u64>,
    suspicious: Cell<bool>,
    has_escape: Cell<bool>,
    /// The type took a value in whatever form it came, perhaps to read it later.
    has_buffered: Cell<bool>,
    /// The type had no use for the value that was just read.
    ignored: Cell<bool>,
}

impl Watch {
    #[inline]
    pub(super) fn suspects_repeated_key(&self) -> bool {
        self.suspicious.get()
    }

    #[inline]
    pub(super) fn saw_escape(&self) -> bool {
        self.has_escape.get()
    }

    #[inline]
    fn over<X>(&self, inner: X, role: Role) -> Strict<'_, X> {
        Strict { inner, watch: self, role }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    Key,
    Element,
}

/// Wraps each of serde's traits, and all that they hand on.
struct Strict<'w, X> {
    inner: X,
    watch: &'w Watch,
    role: Role,
}

impl<X> Strict<'_, X> {
    #[inline]
    fn note_key(&self, bytes: &[u8]) {
        if self.role == Role::Key {
            self.watch.last_key.set(fingerprint(bytes));
        }
    }
}

macro_rules! forward_requests {
    ($($method:ident($($arg:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method($($arg,)* self.watch.over(visitor, self.role))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Strict<'_, D> {
    type Error = D::Error;

    forward_requests! {
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        // A `Value` asks in this way too, and is common enough to be spared the probes.
        if type_name::<V::Value>() != type_name::<serde_json::Value>() {
            self.watch.has_buffered.set(true);
        }
        self.inner.deserialize_any(self.watch.over(visitor, self.role))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let visitor = Struct { visitor: self.watch.over(visitor, Role::Value), fields };
        self.inner.deserialize_struct(name, fields, visitor)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        // An internally tagged enum would take an array's first element as its tag.
        if self.role == Role::Element {
            return Err(Error::invalid_type(Unexpected::Seq, &OBJECT));
        }
        self.inner.deserialize_identifier(self.watch.over(visitor, self.role))
    }

    /// Visits the value, where serde_json would skip it and its keys unseen.
    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let (watch, role) = (self.watch, self.role);
        let value = self.inner.deserialize_any(watch.over(visitor, role));
        watch.ignored.set(role == Role::Value);
        value
    }
}

macro_rules! forward_scalars {
    ($($method:ident($value:ident: $type:ty) => $bytes:expr;)*) => {$(
        #[inline]
        fn $method<E: Error>(self, $value: $type) -> Result<V::Value, E> {
            self.note_key($bytes);
            self.inner.$method($value)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Strict<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    // serde_json visits no narrower numbers than these, whatever was asked for.
    forward_scalars! {
        visit_bool(value: bool) => &[value.into()];
        visit_i64(value: i64) => &value.to_le_bytes();
        visit_u64(value: u64) => &value.to_le_bytes();
        visit_i128(value: i128) => &value.to_le_bytes();
        visit_u128(value: u128) => &value.to_le_bytes();
        visit_f64(value: f64) => &value.to_le_bytes();
        visit_borrowed_str(value: &'de str) => value.as_bytes();
        visit_string(value: String) => value.as_bytes();
        visit_bytes(value: &[u8]) => value;
        visit_borrowed_bytes(value: &'de [u8]) => value;
    }

    /// serde_json lends a string that has no escape, so only those with one come here.
    #[inline]
    fn visit_str<E: Error>(self, value: &str) -> Result<V::Value, E> {
        self.note_key(value.as_bytes());
        self.watch.has_escape.set(true);
        self.inner.visit_str(value)
    }

    #[inline]
    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    #[inline]
    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.watch.over(value, self.role))
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.watch.over(value, self.role))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(self.watch.over(elements, Role::Element))
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.visit_members(inner, &mut Keys::default())
    }

    #[inline]
    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        let role = if self.role == Role::Key { Role::Key } else { Role::Value };
        self.inner.visit_enum(self.watch.over(variant, role))
    }
}

impl<'de, V: Visitor<'de>> Strict<'_, V> {
    #[inline]
    fn visit_members<A: MapAccess<'de>>(
        self,
        inner: A,
        keys: &mut Keys,
    ) -> Result<V::Value, A::Error> {
        let watch = self.watch;
        let value = self.inner.visit_map(Members { inner, watch, keys });
        // Also after an error, which the repeat itself may have caused.
        if keys.has_repeat() {
            watch.suspicious.set(true);
        }
        value
    }
}

const OBJECT: &str = "an object";

/// A struct's visitor, which takes no array, and no object that is about something else.
struct Struct<'w, V> {
    visitor: Strict<'w, V>,
    fields: &'static [&'static str],
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Struct<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(OBJECT)
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<V::Value, A::Error> {
        let mut keys = Keys::default();
        let value = self.visitor.visit_members(members, &mut keys);
        if keys.are_all_unused() && value.is_ok() {
            return Err(Error::custom(no_key_used(self.fields)));
        }
        value
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Strict<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.watch.over(value, self.role))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Strict<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.watch.over(seed, Role::Element))
    }
}

struct Members<'w, A> {
    inner: A,
    watch: &'w Watch,
    keys: &'w mut Keys,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Members<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let key = self.inner.next_key_seed(self.watch.over(seed, Role::Key))?;
        if key.is_some() {
            self.keys.push(self.watch.last_key.get());
        }
        Ok(key)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let value = self.inner.next_value_seed(self.watch.over(seed, Role::Value));
        self.keys.unused += usize::from(self.watch.ignored.replace(false));
        value
    }
}

impl<'de, 'w, A: EnumAccess<'de>> EnumAccess<'de> for Strict<'w, A> {
    type Error = A::Error;
    type Variant = Strict<'w, A::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, content) = self.inner.variant_seed(self.watch.over(seed, self.role))?;
        Ok((name, self.watch.over(content, Role::Value)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Strict<'_, A> {
    type Error = A::Error;

    forward_requests! { tuple_variant(length: usize) }

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.watch.over(seed, self.role))
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.inner
            .struct_variant(fields, Struct { visitor: self.watch.over(visitor, self.role), fields })
    }
}
