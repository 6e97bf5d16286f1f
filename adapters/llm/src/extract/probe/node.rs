//! A JSON value whose parts can be hidden or replaced, and serde's view of it.

use alloc::{string::String, vec::Vec};
use core::cell::Cell;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{Deserializer, Error, IntoDeserializer, Visitor};
use serde_json::Value;

use super::marker::{Marker, Refused};

pub(super) struct Node {
    pub(super) kind: Kind,
    /// An array's members have empty keys.
    pub(super) members: Vec<(String, Node)>,
    pub(super) shown: Cell<Shown>,
}

pub(super) enum Kind {
    Scalar(Value),
    Array,
    Object,
}

/// What a probe sees of an array or an object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    All,
    /// The member at this index.
    Only(usize),
    /// The marker in its place.
    Marker,
    /// Its keys, with the marker for each value. They come twice, so that a struct refuses even a
    /// field of its own that would take the marker.
    MarkedValues,
}

impl Node {
    pub(super) fn new(value: Value) -> Self {
        let (kind, members) = match value {
            Value::Array(items) => {
                (Kind::Array, items.into_iter().map(|it| (String::new(), Self::new(it))).collect())
            }
            Value::Object(fields) => {
                (Kind::Object, fields.into_iter().map(|(key, it)| (key, Self::new(it))).collect())
            }
            scalar => (Kind::Scalar(scalar), Vec::new()),
        };
        Self { kind, members, shown: Cell::new(Shown::All) }
    }
}

/// A deserializer of what is shown of a node.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    item: Item<'a>,
    marker: &'a Marker,
    /// Counts the values that are read.
    reads: &'a Cell<usize>,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Node(&'a Node),
    Key(&'a str),
    Marker,
}

impl<'a> View<'a> {
    pub(super) fn of(node: &'a Node, marker: &'a Marker, reads: &'a Cell<usize>) -> Self {
        Self { item: Item::Marker, marker, reads }.at(node)
    }

    fn at(self, node: &'a Node) -> Self {
        let item = if node.shown.get() == Shown::Marker { Item::Marker } else { Item::Node(node) };
        Self { item, ..self }
    }

    fn members(self, node: &'a Node) -> impl Iterator<Item = (Self, Self)> {
        let (all, is_marked) = (&node.members[..], node.shown.get() == Shown::MarkedValues);
        let shown =
            if let Shown::Only(index) = node.shown.get() { &all[index..=index] } else { all };
        let again = if is_marked { all } else { &[] };
        shown.iter().chain(again).map(move |(key, member)| {
            let value =
                if is_marked { Self { item: Item::Marker, ..self } } else { self.at(member) };
            (Self { item: Item::Key(key), ..self }, value)
        })
    }
}

/// JSON writes a map's keys as strings, whatever their type.
macro_rules! parse_keys {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
            let Item::Key(key) = self.item else { return self.deserialize_any(visitor) };
            let key: Value = key.parse().map_err(Refused::custom)?;
            key.$method(visitor).map_err(Refused::custom)
        }
    )*};
}

impl<'de> Deserializer<'de> for View<'_> {
    type Error = Refused;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        self.reads.set(self.reads.get() + 1);
        let node = match self.item {
            Item::Node(node) => node,
            Item::Key(key) => return visitor.visit_str(key),
            Item::Marker => return visitor.visit_bytes(&self.marker.0),
        };
        match &node.kind {
            Kind::Scalar(Value::String(text)) => visitor.visit_str(text),
            Kind::Scalar(other) => other.clone().deserialize_any(visitor).map_err(Refused::custom),
            Kind::Array => {
                visitor.visit_seq(SeqDeserializer::new(self.members(node).map(|(_, value)| value)))
            }
            Kind::Object => visitor.visit_map(MapDeserializer::new(self.members(node))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        match self.item {
            Item::Node(Node { kind: Kind::Scalar(Value::Null), .. }) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refused> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refused> {
        match self.item {
            Item::Key(name) => visitor.visit_enum(StrDeserializer::new(name)),
            Item::Node(Node { kind: Kind::Scalar(Value::String(name)), .. }) => {
                visitor.visit_enum(StrDeserializer::new(name))
            }
            Item::Node(node @ Node { kind: Kind::Object, .. }) => visitor
                .visit_enum(MapAccessDeserializer::new(MapDeserializer::new(self.members(node)))),
            _ => self.deserialize_any(visitor),
        }
    }

    parse_keys! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    serde::forward_to_deserialize_any! {
        i128 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Refused> for View<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
