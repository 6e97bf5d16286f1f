//! `null` for a field left out. OpenAI wants every field required, so an optional one is sent as
//! nullable, and its `null` is taken out of the reply again.

use alloc::{collections::BTreeSet, string::String, vec, vec::Vec};

use serde_json::{Map, Value};

use super::{list, names_type, resolve};

/// Whether `null` is a value of the schema's own, going by the keywords that providers accept.
pub(super) fn admits_null(schema: &Value, root: &Value) -> bool {
    let allows_null = |schema: &Value| {
        schema != false
            && schema.get("type").is_none_or(|kind| names_type(kind, "null"))
            && schema.get("const").is_none_or(Value::is_null)
            && schema.get("enum").is_none_or(|values| list(values).contains(&Value::Null))
    };
    let is_last = |schema| alternatives(schema, root).next().is_none();
    reachable(vec![schema], root, allows_null).into_iter().any(is_last)
}

/// Removes each `null` that stands for a field left out, and says whether there was one.
pub(super) fn remove_placeholders(value: &mut Value, root: &Value) -> bool {
    remove_under(value, vec![root], root)
}

/// Follows all the `schemas` that `value` may be meant to fit at once, so that time stays linear.
fn remove_under(value: &mut Value, schemas: Vec<&Value>, root: &Value) -> bool {
    let mut removed = false;
    match value {
        Value::Array(items) => {
            let schemas = reachable(schemas, root, |_| true);
            let inner: Vec<_> = schemas.iter().filter_map(|schema| schema.get("items")).collect();
            for item in items {
                removed |= remove_under(item, inner.clone(), root);
            }
        }
        Value::Object(fields) => {
            let schemas = reachable(schemas, root, |schema| may_describe(schema, fields));
            fields.retain(|name, field| {
                let inner = schemas.iter().filter_map(|schema| {
                    let more = schema.get("additionalProperties").filter(|_| !field.is_null());
                    schema["properties"].get(name).or(more)
                });
                let inner: Vec<_> = inner.collect();
                let is_placeholder = field.is_null()
                    && inner.iter().any(|schema| !admits_null(schema, root))
                    && !schemas
                        .iter()
                        .any(|it| list(&it["required"]).iter().any(|key| key == name));
                removed |= is_placeholder || remove_under(field, inner, root);
                !is_placeholder
            });
        }
        _ => {}
    }
    removed
}

/// Rules out a branch of a choice by its tag, or by a field that it lacks.
fn may_describe(schema: &Value, fields: &Map<String, Value>) -> bool {
    let has_other_tag = |(name, field): (&String, &Value)| {
        let wanted = &schema["properties"][name];
        let tags = wanted.get("const").map_or(list(&wanted["enum"]), core::slice::from_ref);
        field.is_string() && tags.len() == 1 && tags[0] != *field
    };
    let mut required = list(&schema["required"]).iter().filter_map(Value::as_str);
    required.all(|name| fields.contains_key(name)) && !fields.iter().any(has_other_tag)
}

/// The schemas that pass `keep`, with those behind their references and choices, each once.
fn reachable<'a>(
    mut pending: Vec<&'a Value>,
    root: &'a Value,
    keep: impl Fn(&Value) -> bool,
) -> Vec<&'a Value> {
    let (mut seen, mut kept) = (BTreeSet::new(), Vec::new());
    while let Some(schema) = pending.pop() {
        if seen.insert(&raw const *schema) && keep(schema) {
            kept.push(schema);
            pending.extend(alternatives(schema, root));
        }
    }
    kept
}

fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> impl Iterator<Item = &'a Value> {
    let choices =
        ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| list(&schema[keyword]));
    choices.chain(resolve(root, &schema["$ref"]))
}
