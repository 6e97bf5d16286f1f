//! Fits a schema to what a provider's structured output accepts.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use serde_json::{Map, Value, json};

use super::{WRAPPER_KEY, check, is_plain_object, list, names_type, resolve};

/// A provider's restrictions on schemas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Anthropic's `output_config.format`.
    Anthropic,
    /// OpenAI's `response_format` with `strict`.
    OpenAi,
}

const FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Keywords that shape a value in ways that neither provider can express.
const INEXPRESSIBLE: [&str; 3] = ["allOf", "patternProperties", "prefixItems"];

/// Keywords that tell the model nothing.
const DROPPED: [&str; 6] = ["$schema", "$id", "$comment", "$defs", "definitions", "title"];

/// Anthropic's limits on one schema.
const MAX_OPTIONAL_FIELDS: usize = 24;
const MAX_UNIONS: usize = 16;

/// Far deeper than any provider accepts. It bounds the recursion here.
const MAX_DEPTH: usize = 64;

impl Dialect {
    fn accepts(self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "type" | "enum" | "const" | "description" => true,
            "format" => {
                FORMATS.iter().any(|format| value == format)
                    || (self == Self::Anthropic && value == "uri")
            }
            "minItems" => self == Self::OpenAi || value == 0 || value == 1,
            "maxItems" | "pattern" | "multipleOf" | "minimum" | "maximum" | "exclusiveMinimum"
            | "exclusiveMaximum" => self == Self::OpenAi,
            _ => false,
        }
    }
}

pub(super) fn rewrite(root: &Value, dialect: Dialect) -> Option<Value> {
    let mut rewriter =
        Rewriter { root, dialect, definitions: BTreeMap::new(), optional_fields: 0, unions: 0 };
    let mut schema = rewriter.node(root, 0)?;
    if !is_plain_object(root) {
        schema = json!({
            "type": "object",
            "properties": { WRAPPER_KEY: schema },
            "required": [WRAPPER_KEY],
            "additionalProperties": false,
        });
    }
    if !rewriter.definitions.is_empty() {
        schema["$defs"] = rewriter.definitions.into_values().collect();
    }
    let is_too_complex =
        rewriter.optional_fields > MAX_OPTIONAL_FIELDS || rewriter.unions > MAX_UNIONS;
    (dialect == Dialect::OpenAi || !is_too_complex).then_some(schema)
}

struct Rewriter<'a> {
    root: &'a Value,
    dialect: Dialect,
    /// For each `$ref` met, its new name and its schema, which is `None` while it is rewritten.
    definitions: BTreeMap<&'a str, (String, Option<Value>)>,
    optional_fields: usize,
    unions: usize,
}

impl<'a> Rewriter<'a> {
    fn node(&mut self, schema: &'a Value, depth: usize) -> Option<Value> {
        let keywords = schema.as_object().filter(|_| depth < MAX_DEPTH)?;
        if INEXPRESSIBLE.iter().any(|keyword| keywords.contains_key(*keyword)) {
            return None;
        }
        let choices = keywords.get("anyOf").or(keywords.get("oneOf"));
        let reference = keywords.get("$ref");
        // Fields beside a choice or a reference would have to be merged into closed objects.
        if choices.or(reference).is_some() && keywords.contains_key("properties") {
            return None;
        }

        let (mut out, notes) = self.plain_keywords(keywords);
        if let Some(reference) = reference {
            let reference = self.reference(reference, depth)?;
            if out.is_empty() && notes.is_empty() {
                return Some(reference);
            }
            // A `$ref` may have no siblings.
            out.retain(|keyword, _| keyword == "description");
            out.insert("anyOf".into(), json!([reference]));
            self.unions += 1;
        } else if let Some(choices) = choices {
            let choices = list(choices).iter().map(|choice| self.node(choice, depth + 1));
            let choices = choices.collect::<Option<_>>()?;
            out.retain(|keyword, _| keyword == "description");
            out.insert("anyOf".into(), choices);
            self.unions += 1;
        } else {
            self.typed(schema, &mut out, depth)?;
        }
        if !notes.is_empty() {
            let (notes, said) = (notes.join(", "), schema["description"].as_str());
            let description = said.map(|said| format!("{said} ({notes})")).unwrap_or(notes);
            out.insert("description".into(), description.into());
        }
        Some(out.into())
    }

    /// Sorts the keywords that hold no schema into those to keep and those to put in words.
    fn plain_keywords(&self, keywords: &Map<String, Value>) -> (Map<String, Value>, Vec<String>) {
        let (mut kept, mut notes) = (Map::new(), Vec::new());
        for (keyword, value) in keywords {
            match keyword.as_str() {
                "$ref"
                | "anyOf"
                | "oneOf"
                | "items"
                | "properties"
                | "required"
                | "additionalProperties" => {}
                name if DROPPED.contains(&name) => {}
                name if self.dialect.accepts(name, value) => {
                    kept.insert(keyword.clone(), value.clone());
                }
                _ => notes.push(format!("{keyword}: {value}")),
            }
        }
        (kept, notes)
    }

    fn typed(
        &mut self,
        schema: &'a Value,
        out: &mut Map<String, Value>,
        depth: usize,
    ) -> Option<()> {
        let kind = match schema.get("type") {
            Some(kind) => kind.clone(),
            None => implied_type(schema)?.into(),
        };
        self.unions += usize::from(kind.is_array());
        if names_type(&kind, "array") {
            out.insert("items".into(), self.node(schema.get("items")?, depth + 1)?);
        }
        if names_type(&kind, "object") {
            self.close_object(schema, out, depth)?;
        }
        out.insert("type".into(), kind);
        Some(())
    }

    fn close_object(
        &mut self,
        schema: &'a Value,
        out: &mut Map<String, Value>,
        depth: usize,
    ) -> Option<()> {
        let fields = schema["properties"].as_object();
        // Closing a map would leave the model only `{}` to say.
        let is_map =
            schema.get("additionalProperties").map_or(fields.is_none(), |more| more != false);
        if is_map {
            return None;
        }
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, field) in fields.into_iter().flatten() {
            let mut rewritten = self.node(field, depth + 1)?;
            let is_optional = !list(&schema["required"]).iter().any(|key| key == name);
            if is_optional && self.dialect == Dialect::Anthropic {
                self.optional_fields += 1;
            } else {
                if is_optional && !check::admits_null(field, self.root) {
                    rewritten = json!({ "anyOf": [rewritten, { "type": "null" }] });
                }
                required.push(name.clone());
            }
            properties.insert(name.clone(), rewritten);
        }
        out.insert("properties".into(), properties.into());
        out.insert("required".into(), required.into());
        out.insert("additionalProperties".into(), false.into());
        Some(())
    }

    /// Every target moves to `$defs`, so that references survive a wrapped root.
    fn reference(&mut self, reference: &'a Value, depth: usize) -> Option<Value> {
        let pointer = reference.as_str()?;
        if !self.definitions.contains_key(pointer) {
            let stem = pointer.rsplit('/').next()?.chars().filter(char::is_ascii_alphanumeric);
            let name = format!("{}_{}", String::from_iter(stem), self.definitions.len());
            self.definitions.insert(pointer, (name, None));
            let target = self.node(resolve(self.root, reference)?, depth + 1)?;
            self.definitions.get_mut(pointer)?.1 = Some(target);
        }
        let (name, target) = &self.definitions[pointer];
        let is_recursive = target.is_none();
        (!is_recursive || self.dialect == Dialect::OpenAi)
            .then(|| json!({ "$ref": format!("#/$defs/{name}") }))
    }
}

/// Both providers want a `type` wherever there is no choice or reference.
fn implied_type(schema: &Value) -> Option<&'static str> {
    let values = schema.get("const").map_or(list(&schema["enum"]), core::slice::from_ref);
    match values {
        [] => schema.get("properties").map(|_| "object"),
        _ if values.iter().all(Value::is_string) => Some("string"),
        _ => values.iter().all(Value::is_number).then_some("number"),
    }
}
