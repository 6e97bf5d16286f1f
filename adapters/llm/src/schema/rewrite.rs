//! Fits a schema to what a provider's structured output accepts.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use serde_json::{Map, Value, json};

use super::{WRAPPER_KEY, is_plain_object, list, names_type, nulls, resolve};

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

/// The parts of regular expressions that OpenAI refuses: look-arounds and references to a group.
const BEYOND_REGULAR: [&str; 8] = ["(?=", "(?!", "(?<=", "(?<!", "\\k<", "\\1", "\\2", "\\3"];

/// Far deeper than any provider accepts. It bounds the recursion here.
const MAX_DEPTH: usize = 64;

/// How much a schema has of what providers limit.
#[derive(Default)]
struct Size {
    fields: usize,
    optional_fields: usize,
    unions: usize,
    enum_values: usize,
    /// The characters in the strings of the longest enum that has over 250 values.
    long_enum_chars: usize,
    /// The characters in all names of fields and values of enums.
    chars: usize,
    /// How deep objects lie in each other.
    levels: usize,
}

impl Dialect {
    fn has_room_for(self, size: &Size) -> bool {
        match self {
            // It states limits of 24 and 16, and has refused schemas that reach them.
            Self::Anthropic => size.optional_fields < 24 && size.unions < 16,
            Self::OpenAi => {
                size.fields <= 5_000
                    && size.enum_values <= 1_000
                    && size.long_enum_chars <= 15_000
                    && size.chars <= 120_000
                    && size.levels <= 10
            }
        }
    }

    fn accepts(self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "type" | "enum" | "const" | "description" => true,
            "format" => {
                FORMATS.iter().any(|format| value == format)
                    || (self == Self::Anthropic && value == "uri")
            }
            "minItems" => self == Self::OpenAi || value == 0 || value == 1,
            "pattern" => {
                let is_regular =
                    |pattern: &str| !BEYOND_REGULAR.iter().any(|part| pattern.contains(part));
                self == Self::OpenAi && value.as_str().is_some_and(is_regular)
            }
            "maxItems" | "multipleOf" | "minimum" | "maximum" | "exclusiveMinimum"
            | "exclusiveMaximum" => self == Self::OpenAi,
            _ => false,
        }
    }
}

pub(super) fn rewrite(root: &Value, dialect: Dialect) -> Option<Value> {
    let mut rewriter =
        Rewriter { root, dialect, definitions: BTreeMap::new(), size: Size::default(), level: 0 };
    let mut schema = rewriter.node(root, 0)?;
    if !is_plain_object(root) {
        rewriter.size.levels += 1;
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
    dialect.has_room_for(&rewriter.size).then_some(schema)
}

struct Rewriter<'a> {
    root: &'a Value,
    dialect: Dialect,
    /// For each `$ref` met, its new name and its schema, which is `None` while it is rewritten.
    definitions: BTreeMap<&'a str, (String, Option<Value>)>,
    size: Size,
    /// How many objects lie around the schema at hand.
    level: usize,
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
            self.size.unions += 1;
        } else if let Some(choices) = choices {
            let choices = list(choices).iter().map(|choice| self.node(choice, depth + 1));
            let choices = choices.collect::<Option<_>>()?;
            out.retain(|keyword, _| keyword == "description");
            out.insert("anyOf".into(), choices);
            self.size.unions += 1;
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
        self.size.unions += usize::from(kind.is_array());
        if names_type(&kind, "array") {
            out.insert("items".into(), self.node(schema.get("items")?, depth + 1)?);
        }
        if names_type(&kind, "object") {
            self.close_object(schema, out, depth)?;
        }
        self.count_enum(list(&schema["enum"]));
        if self.dialect == Dialect::Anthropic && kind.is_array() && out.contains_key("enum") {
            split_enum(out, list(&kind));
        } else {
            out.insert("type".into(), kind);
        }
        Some(())
    }

    fn count_enum(&mut self, values: &[Value]) {
        let chars = values.iter().filter_map(Value::as_str).map(|text| text.chars().count()).sum();
        self.size.enum_values += values.len();
        self.size.chars += chars;
        if values.len() > 250 {
            self.size.long_enum_chars = self.size.long_enum_chars.max(chars);
        }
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
        self.level += 1;
        self.size.levels = self.size.levels.max(self.level);
        for (name, field) in fields.into_iter().flatten() {
            self.size.fields += 1;
            self.size.chars += name.chars().count();
            let mut rewritten = self.node(field, depth + 1)?;
            let is_optional = !list(&schema["required"]).iter().any(|key| key == name);
            if is_optional && self.dialect == Dialect::Anthropic {
                self.size.optional_fields += 1;
            } else {
                if is_optional && !nulls::admits_null(field, self.root) {
                    rewritten = json!({ "anyOf": [rewritten, { "type": "null" }] });
                }
                required.push(name.clone());
            }
            properties.insert(name.clone(), rewritten);
        }
        self.level -= 1;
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

/// Anthropic refuses an enum with several types, as a nullable one has. It becomes a choice of one
/// enum for each type.
fn split_enum(out: &mut Map<String, Value>, kinds: &[Value]) {
    let values = out.remove("enum").unwrap_or_default();
    let choices = kinds.iter().filter_map(|kind| {
        let is_of_kind = |value: &&Value| match value {
            Value::Null => kind == "null",
            Value::Bool(_) => kind == "boolean",
            Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
            Value::String(_) => kind == "string",
            Value::Array(_) => kind == "array",
            Value::Object(_) => kind == "object",
        };
        match &Vec::from_iter(list(&values).iter().filter(is_of_kind))[..] {
            [] => None,
            [Value::Null] => Some(json!({ "type": "null" })),
            values => Some(json!({ "type": kind, "enum": values })),
        }
    });
    out.retain(|keyword, _| keyword == "description");
    out.insert("anyOf".into(), choices.collect());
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
