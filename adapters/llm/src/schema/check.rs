//! Checks a value against a schema, since not every server enforces one, and none enforces all.

use alloc::string::{String, ToString};
use alloc::{collections::BTreeSet, format, vec::Vec};
use core::cell::Cell;

use serde_json::{Map, Value};

use super::{list, names_type, resolve};
use crate::ExtractError;

/// Bounds the recursion, which a `$ref` to itself would not end.
const MAX_DEPTH: usize = 400;

/// Bounds the time, which nested choices could make exponential. It is several steps for each
/// token of the longest reply that a model can write.
const MAX_STEPS: usize = 2_000_000;

const TOO_COMPLEX: &str = "too complex to check against the schema";

/// The steps taken for one reply, over all its candidates.
#[derive(Default)]
pub(super) struct Effort(Cell<usize>);

impl Effort {
    fn is_spent(&self) -> bool {
        self.0.get() >= MAX_STEPS
    }

    pub(super) fn check(&self) -> Result<(), ExtractError> {
        if self.is_spent() { Err(ExtractError::wrong_shape("", TOO_COMPLEX)) } else { Ok(()) }
    }
}

/// Checks `value`, which is at `path` in the reply, and removes each `null` that stands for an
/// optional field left out.
pub(super) fn conform(
    value: &mut Value,
    schema: &Value,
    path: &str,
    effort: &Effort,
) -> Result<(), ExtractError> {
    let mut checker = Checker::new(schema, effort);
    if let Err(Fault { path: inner, message }) = checker.check(value, schema) {
        let path = inner.iter().fold(String::from(path), |path, step| match step {
            Step::Index(index) => format!("{path}[{index}]"),
            Step::Key(key) if path.is_empty() => String::from(*key),
            Step::Key(key) => format!("{path}.{key}"),
        });
        return Err(ExtractError::wrong_shape(&path, &message));
    }
    let absent: Vec<_> = checker.absent.iter().map(|(at, key)| (pointer(at), *key)).collect();
    for (object, key) in absent {
        value.pointer_mut(&object).and_then(Value::as_object_mut).map(|map| map.remove(key));
    }
    Ok(())
}

pub(super) fn admits_null(schema: &Value, root: &Value) -> bool {
    Checker::new(root, &Effort::default()).check(&Value::Null, schema).is_ok()
}

#[derive(Clone, Copy)]
enum Step<'v> {
    Key(&'v str),
    Index(usize),
}

fn pointer(path: &[Step<'_>]) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    });
    steps.collect()
}

struct Fault<'v> {
    path: Vec<Step<'v>>,
    message: String,
}

type Checked<'v> = Result<(), Fault<'v>>;

struct Checker<'s, 'v> {
    root: &'s Value,
    path: Vec<Step<'v>>,
    /// The objects and keys of the `null`s that mean "left out".
    absent: Vec<(Vec<Step<'v>>, &'s str)>,
    depth: usize,
    effort: &'s Effort,
}

impl<'s, 'v> Checker<'s, 'v> {
    fn new(root: &'s Value, effort: &'s Effort) -> Self {
        Self { root, path: Vec::new(), absent: Vec::new(), depth: 0, effort }
    }

    fn require(&self, holds: bool, message: impl FnOnce() -> String) -> Checked<'v> {
        if holds { Ok(()) } else { Err(Fault { path: self.path.clone(), message: message() }) }
    }

    fn check(&mut self, value: &'v Value, schema: &'s Value) -> Checked<'v> {
        self.effort.0.set(self.effort.0.get() + 1);
        self.require(self.depth < MAX_DEPTH && !self.effort.is_spent(), || TOO_COMPLEX.into())?;
        self.require(schema != false, || "not allowed here".into())?;
        self.depth += 1;
        let checked = self.check_keywords(value, schema);
        self.depth -= 1;
        checked
    }

    fn descend(&mut self, step: Step<'v>, value: &'v Value, schema: &'s Value) -> Checked<'v> {
        self.path.push(step);
        let checked = self.check(value, schema);
        self.path.pop();
        checked
    }

    fn check_keywords(&mut self, value: &'v Value, schema: &'s Value) -> Checked<'v> {
        if let Some(reference) = schema.get("$ref") {
            let target = resolve(self.root, reference);
            self.require(target.is_some(), || format!("the schema has no {reference}"))?;
            target.map_or(Ok(()), |target| self.check(value, target))?;
        }
        if let Some(kind) = schema.get("type") {
            self.require(has_type(value, kind), || format!("expected the type {kind}"))?;
        }
        if let Some(only) = schema.get("const") {
            self.require(is_same(value, only), || format!("expected {only}"))?;
        }
        if let Some(allowed) = schema.get("enum") {
            let is_allowed = list(allowed).iter().any(|allowed| is_same(value, allowed));
            self.require(is_allowed, || format!("expected one of {allowed}"))?;
        }
        list(&schema["allOf"]).iter().try_for_each(|part| self.check(value, part))?;
        for choices in [&schema["anyOf"], &schema["oneOf"]] {
            self.check_choices(value, list(choices))?;
        }
        match value {
            Value::Number(number) => self.check_number(number.as_f64().unwrap_or(0.0), schema),
            Value::String(text) => self.check_size(
                text.chars().count(),
                schema,
                ["minLength", "maxLength"],
                "characters",
            ),
            Value::Array(items) => self.check_array(items, schema),
            Value::Object(fields) => self.check_object(fields, schema),
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }

    /// `oneOf` is read as `anyOf`, as the providers read it.
    fn check_choices(&mut self, value: &'v Value, choices: &'s [Value]) -> Checked<'v> {
        let (absent, mut faults) = (self.absent.len(), Vec::new());
        for choice in choices {
            let Err(fault) = self.check(value, choice) else { return Ok(()) };
            self.absent.truncate(absent);
            faults.push(fault);
        }
        // The choice that got furthest is most likely the one that the model meant.
        let Some(deepest) = faults.iter().map(|fault| fault.path.len()).max() else {
            return Ok(());
        };
        faults.retain(|fault| fault.path.len() == deepest);
        let Fault { path, mut message } = faults.remove(0);
        for other in faults.iter().filter(|other| pointer(&other.path) == pointer(&path)) {
            if message.len() < 1_000 && !message.contains(&other.message) {
                message = format!("{message}, or {}", other.message);
            }
        }
        Err(Fault { path, message })
    }

    fn check_number(&self, number: f64, schema: &Value) -> Checked<'v> {
        let bounds = [
            ("minimum", "at least", f64::ge as fn(&f64, &f64) -> bool),
            ("maximum", "at most", f64::le),
            ("exclusiveMinimum", "more than", f64::gt),
            ("exclusiveMaximum", "less than", f64::lt),
        ];
        bounds.iter().try_for_each(|(keyword, words, holds)| {
            let bound = &schema[keyword];
            let holds = bound.as_f64().is_none_or(|bound| holds(&number, &bound));
            self.require(holds, || format!("expected {words} {bound}"))
        })
    }

    fn check_size(
        &self,
        size: usize,
        schema: &Value,
        bounds: [&str; 2],
        unit: &str,
    ) -> Checked<'v> {
        let [least, most] = bounds.map(|keyword| &schema[keyword]);
        self.require(least.as_u64().is_none_or(|least| size as u64 >= least), || {
            format!("expected at least {least} {unit}")
        })?;
        self.require(most.as_u64().is_none_or(|most| size as u64 <= most), || {
            format!("expected at most {most} {unit}")
        })
    }

    fn check_array(&mut self, items: &'v [Value], schema: &'s Value) -> Checked<'v> {
        self.check_size(items.len(), schema, ["minItems", "maxItems"], "items")?;
        if schema["uniqueItems"] == true {
            let distinct: BTreeSet<_> = items.iter().map(Value::to_string).collect();
            self.require(distinct.len() == items.len(), || "expected no item twice".into())?;
        }
        items.iter().enumerate().try_for_each(|(index, item)| {
            let wanted = list(&schema["prefixItems"]).get(index).or(schema.get("items"));
            wanted.map_or(Ok(()), |wanted| self.descend(Step::Index(index), item, wanted))
        })
    }

    fn check_object(&mut self, fields: &'v Map<String, Value>, schema: &'s Value) -> Checked<'v> {
        self.check_size(fields.len(), schema, ["minProperties", "maxProperties"], "fields")?;
        let required = list(&schema["required"]);
        for name in required.iter().filter_map(Value::as_str) {
            self.require(fields.contains_key(name), || format!("missing field `{name}`"))?;
        }
        // Without matching patterns there is no telling which fields are additional.
        let additional =
            schema.get("additionalProperties").filter(|_| schema["patternProperties"].is_null());
        for (name, field) in fields {
            let declared = schema["properties"].as_object().and_then(|all| all.get_key_value(name));
            let Some(wanted) = declared.map(|(_, wanted)| wanted).or(additional) else { continue };
            match (self.descend(Step::Key(name), field, wanted), declared) {
                (Err(_), Some((name, _)))
                    if field.is_null() && !required.iter().any(|key| key == name) =>
                {
                    self.absent.push((self.path.clone(), name));
                }
                (checked, _) => checked?,
            }
        }
        Ok(())
    }
}

fn has_type(value: &Value, keyword: &Value) -> bool {
    let is = |kind| names_type(keyword, kind);
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => {
            is("number") || (is("integer") && number.as_f64().is_some_and(|n| n % 1.0 == 0.0))
        }
        Value::String(_) => is("string"),
        Value::Array(_) => is("array"),
        Value::Object(_) => is("object"),
    }
}

/// Equality by which `1` and `1.0` are the same.
fn is_same(a: &Value, b: &Value) -> bool {
    a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64())
}
