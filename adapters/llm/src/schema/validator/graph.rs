//! Which parts of a schema apply which others. It bounds the work that the validator is given.

use alloc::collections::BTreeMap;
use alloc::{format, string::String, vec, vec::Vec};

use jsonschema::{Draft, ReferencingError, Registry, uri};
use serde_json::Value;

/// The most parts that may apply one another to the same value. The validator recurses through
/// them at each level of a reply.
const MAX_CHAIN: usize = 32;

/// The most pairs of a part and a value that an explanation may visit. That is a few for each
/// value in the longest reply that a model can write.
const MAX_VISITS: usize = 200_000;

/// The most parts that an explanation may be inside at once, which keeps it well within a stack of
/// 2 MiB.
const MAX_RECURSION: usize = 512;

/// The most parts of a schema, which is several times what any provider accepts.
const MAX_PARTS: usize = 20_000;

/// What a part is applied to, given the value of the part that names it.
enum Target {
    Itself,
    Field(String),
    /// At most each field or item.
    Members,
}

/// For each part, the parts that it applies. The first is the root.
pub(super) struct Graph(Vec<Vec<(Target, usize)>>);

impl Graph {
    pub(super) fn new(root: &Value) -> Result<Self, ReferencingError> {
        const BASE: &str = "json-schema:///";
        let draft = Draft::default().detect(root);
        let registry = Registry::new().add(BASE, root)?.prepare()?;
        let resolver = registry.resolver(uri::from_str(BASE)?);

        let mut parts = vec![(root, resolver.in_subresource(draft.create_resource_ref(root))?)];
        let mut numbers = BTreeMap::from([(&raw const *root, 0)]);
        let mut graph = Vec::new();
        while let Some((part, resolver)) = parts.get(graph.len()).cloned() {
            let mut applied = Vec::new();
            for (target, inner) in inner_parts(part) {
                applied.push((
                    target,
                    inner,
                    resolver.in_subresource(draft.create_resource_ref(inner))?,
                ));
            }
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                if let Some(reference) = part[keyword].as_str() {
                    let (inner, resolver, _) = resolver.lookup(reference)?.into_inner();
                    applied.push((Target::Itself, inner, resolver));
                }
            }
            let edges = applied.into_iter().map(|(target, inner, resolver)| {
                let number = numbers.entry(&raw const *inner).or_insert_with(|| {
                    parts.push((inner, resolver));
                    parts.len() - 1
                });
                (target, *number)
            });
            graph.push(edges.collect());
        }
        Ok(Self(graph))
    }

    /// Refuses a huge schema, and references that come back to the same value, which the standard
    /// gives no meaning.
    pub(super) fn check_limits(&self) -> Result<(), String> {
        if self.0.len() > MAX_PARTS {
            return Err(format!("it has more than {MAX_PARTS} parts"));
        }
        // After each round, a part is marked if it starts a chain of that many steps.
        let mut starts_chain = vec![true; self.0.len()];
        for _ in 0..MAX_CHAIN {
            let continues = |(target, part): &(Target, usize)| {
                matches!(target, Target::Itself) && starts_chain[*part]
            };
            starts_chain = self.0.iter().map(|edges| edges.iter().any(continues)).collect();
        }
        if starts_chain.contains(&true) {
            return Err(format!(
                "its references form a loop, or apply over {MAX_CHAIN} schemas in a row to one value"
            ));
        }
        Ok(())
    }

    /// Whether the validator can be asked why `value` is invalid. To say why, it tries every branch
    /// of every choice anew, which in a recursive schema takes exponential time and memory.
    pub(super) fn is_cheap_to_explain(&self, value: &Value) -> bool {
        let mut visits = vec![(0, value, 0)];
        let mut done = 0;
        while let Some(&(part, value, depth)) = visits.get(done) {
            for (target, inner) in &self.0[part] {
                let visit = |value| (*inner, value, depth + 1);
                match (target, value) {
                    (Target::Itself, _) => visits.push(visit(value)),
                    (Target::Field(name), _) => visits.extend(value.get(name).map(visit)),
                    (Target::Members, Value::Array(items)) => {
                        visits.extend(items.iter().map(visit))
                    }
                    (Target::Members, Value::Object(map)) => visits.extend(map.values().map(visit)),
                    (Target::Members, _) => {}
                }
                if visits.len() > MAX_VISITS || depth > MAX_RECURSION {
                    return false;
                }
            }
            done += 1;
        }
        true
    }
}

/// The schemas that are written in `part` and that it applies, in any draft.
fn inner_parts(part: &Value) -> Vec<(Target, &Value)> {
    let mut parts = Vec::new();
    for (keyword, content) in part.as_object().into_iter().flatten() {
        let listed =
            content.as_array().map_or(core::slice::from_ref(content), Vec::as_slice).iter();
        let named = content.as_object().into_iter().flatten();
        match keyword.as_str() {
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                parts.extend(listed.map(|inner| (Target::Itself, inner)));
            }
            "dependentSchemas" | "dependencies" => {
                parts.extend(named.map(|(_, inner)| (Target::Itself, inner)));
            }
            "properties" => {
                parts.extend(named.map(|(name, inner)| (Target::Field(name.clone()), inner)));
            }
            "patternProperties" => parts.extend(named.map(|(_, inner)| (Target::Members, inner))),
            "items"
            | "prefixItems"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames" => {
                parts.extend(listed.map(|inner| (Target::Members, inner)));
            }
            _ => {}
        }
    }
    parts
}
