//! JSON Schemas: what goes to a provider, and the check of what comes back.

mod check;
mod rewrite;

use alloc::{format, string::String, string::ToString};

use serde::de::DeserializeOwned;
use serde_json::Value;

use check::Effort;
pub use rewrite::Dialect;

use crate::extract::extract_with;
use crate::{ExtractError, extract};

/// Providers want an object at the root, so any other value travels under this key.
const WRAPPER_KEY: &str = "value";

/// A JSON Schema for a model's reply. A [`Value`] converts into one.
///
/// ```
/// use fanlane_llm::{Dialect, Schema};
/// use serde_json::json;
///
/// let schema = Schema::from(json!({"type": "array", "items": {"type": "integer", "minimum": 1}}));
/// let sent = schema.rewrite(Dialect::Anthropic).unwrap();
/// assert_eq!(sent["properties"]["value"]["items"]["description"], "minimum: 1");
///
/// assert_eq!(schema.extract(r#"{"value": [1, 2]}"#), Ok(vec![1, 2]));
/// assert!(schema.extract::<Vec<u8>>(r#"{"value": [0]}"#).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(Value);

impl Schema {
    /// The schema of what `T` deserializes from.
    #[cfg(feature = "schemars")]
    pub fn of<T: schemars::JsonSchema + ?Sized>() -> Self {
        Self(schemars::SchemaGenerator::default().into_root_schema_for::<T>().into())
    }

    /// The schema as it was given.
    pub fn as_value(&self) -> &Value {
        &self.0
    }

    /// The schema within a provider's restrictions. Constraints that the provider refuses move
    /// into descriptions, and a root that is no object is wrapped in `{"value": ..}`.
    ///
    /// `None` means that the provider cannot express it, as with a map. Put the
    /// [`instruction`](Self::instruction) in the prompt instead.
    pub fn rewrite(&self, dialect: Dialect) -> Option<Value> {
        rewrite::rewrite(&self.0, dialect)
    }

    /// A sentence that asks for JSON of this schema.
    pub fn instruction(&self) -> String {
        if self.has_object_root() || self.0["type"] == "array" {
            format!("Reply with only JSON that fits this schema: {}", self.0)
        } else {
            format!(
                "Reply with only {{\"{WRAPPER_KEY}\": X}}, where X fits this schema: {}",
                self.0
            )
        }
    }

    /// Like [`extract`](crate::extract()), and also skips candidates that do not fit the schema.
    /// It undoes what [`rewrite`](Self::rewrite) asked for: the wrapper, and `null` for a field left
    /// out.
    ///
    /// The check covers types, `enum`, `const`, properties, items, bounds on numbers and sizes,
    /// `uniqueItems`, the combinators and local `$ref`s. It does not cover `pattern`, `format`,
    /// `multipleOf` or conditionals: use a validator for those.
    ///
    /// # Errors
    /// Unless the reply has exactly one value that fits both the schema and `T`.
    pub fn extract<T: DeserializeOwned>(&self, reply: &str) -> Result<T, ExtractError> {
        let effort = Effort::default();
        let value = extract_with(reply, self.has_object_root(), |found| self.read(found, &effort))?;
        // A candidate that could not be checked may have been a second answer.
        effort.check().map(|()| value)
    }

    fn read<T: DeserializeOwned>(
        &self,
        mut found: Value,
        effort: &Effort,
    ) -> Result<T, ExtractError> {
        #[derive(serde::Deserialize)]
        struct Wrapper<T> {
            value: T,
        }

        let is_wrapped = !self.has_object_root()
            && found.as_object().is_some_and(|map| map.len() == 1 && map.contains_key(WRAPPER_KEY));
        if is_wrapped {
            check::conform(&mut found[WRAPPER_KEY], &self.0, WRAPPER_KEY, effort)?;
            extract(&found.to_string()).map(|Wrapper { value }| value)
        } else {
            check::conform(&mut found, &self.0, "", effort)?;
            extract(&found.to_string())
        }
    }

    fn has_object_root(&self) -> bool {
        is_plain_object(&self.0)
    }
}

impl From<Value> for Schema {
    fn from(schema: Value) -> Self {
        Self(schema)
    }
}

/// Whether `schema` describes one kind of object, rather than a choice or another type.
fn is_plain_object(schema: &Value) -> bool {
    let is_object = match schema.get("type") {
        Some(kind) => kind == "object",
        None => schema.get("properties").is_some(),
    };
    is_object && schema.get("anyOf").or(schema.get("oneOf")).is_none()
}

/// Follows a `$ref` inside the same document.
fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// The items of an array, or none for anything else.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |items| items)
}

/// Whether a `type` keyword names `kind`.
fn names_type(keyword: &Value, kind: &str) -> bool {
    keyword == kind || list(keyword).iter().any(|named| named == kind)
}
