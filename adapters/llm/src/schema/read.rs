//! What a candidate in a reply has to fit, when the request has a schema.

use alloc::{string::String, vec::Vec};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::validator::Validator;
use super::{WRAPPER_KEY, is_plain_object, list, nulls};
use crate::ExtractError;
use crate::extract::{Check, convert, no_key_used};

/// Keywords by which a schema can use keys that its `properties` do not list.
const OTHER_USES_OF_KEYS: [&str; 11] = [
    "$ref",
    "allOf",
    "if",
    "required",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "propertyNames",
    "additionalProperties",
    "unevaluatedProperties",
];

pub(super) struct Reader<'a> {
    pub(super) schema: &'a Value,
    pub(super) validator: &'a Validator,
}

impl<T: DeserializeOwned> Check<T> for Reader<'_> {
    fn fit(&self, mut found: Value) -> Option<T> {
        let (value, _) = self.unwrap(&mut found);
        (self.unused_keys(value).is_none() && self.conform(value)).then(|| convert(value).ok())?
    }

    fn misfit(&self, mut found: Value) -> Option<ExtractError> {
        let (value, path) = self.unwrap(&mut found);
        if let Some(message) = self.unused_keys(value) {
            return Some(ExtractError::wrong_shape(path, &message));
        }
        if !self.conform(value) {
            let (path, message) = self.validator.complaint(value, path);
            return Some(ExtractError::wrong_shape(&path, &message));
        }
        if path.is_empty() {
            convert::<T>(&found).err()
        } else {
            convert::<Wrapper<T>>(&found).err()
        }
    }

    fn wants_object(&self) -> bool {
        is_plain_object(self.schema)
    }

    fn has_variant(&self, word: &str) -> bool {
        let schema = self.schema;
        let choices = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"])).chain([schema]);
        let mut values = choices.flat_map(|it| list(&it["enum"]).iter().chain(it.get("const")));
        values.any(|value| value == word)
    }
}

/// Reading through it gives an error the path that the model wrote.
#[derive(serde::Deserialize)]
struct Wrapper<T> {
    #[serde(rename = "value")]
    _value: T,
}

impl Reader<'_> {
    /// The value that the schema is about, and its path.
    fn unwrap<'v>(&self, found: &'v mut Value) -> (&'v mut Value, &'static str) {
        let is_wrapped = !is_plain_object(self.schema)
            && found.as_object().is_some_and(|map| map.len() == 1 && map.contains_key(WRAPPER_KEY));
        if is_wrapped { (&mut found[WRAPPER_KEY], WRAPPER_KEY) } else { (found, "") }
    }

    /// Whether `value` is valid as it stands, or else without the `null`s that mean "left out".
    fn conform(&self, value: &mut Value) -> bool {
        self.validator.is_valid(value)
            || (nulls::remove_placeholders(value, self.schema) && self.validator.is_valid(value))
    }

    /// The complaint about an object none of whose keys the schema knows, such as an echo of the
    /// schema or the answer inside a wrapper. The standard would call it valid.
    fn unused_keys(&self, value: &Value) -> Option<String> {
        let (known, given) = (self.schema["properties"].as_object()?, value.as_object()?);
        let uses_others = |keyword: &&str| match &self.schema[*keyword] {
            Value::Array(list) => !list.is_empty(),
            other => !other.is_null(),
        };
        let is_unused = self.schema["type"] == "object"
            && is_plain_object(self.schema)
            && !(known.is_empty() || given.is_empty())
            && !given.keys().any(|key| known.contains_key(key))
            && !OTHER_USES_OF_KEYS.iter().any(uses_others);
        is_unused.then(|| no_key_used(&known.keys().map(String::as_str).collect::<Vec<_>>()))
    }
}
