//! Checks a value against a schema, since not every server enforces one, and none enforces all.

extern crate std;

mod complaint;
mod graph;

use alloc::collections::VecDeque;
use alloc::string::{String, ToString};
use alloc::{format, sync::Arc};
use core::panic::AssertUnwindSafe;
use std::sync::{Mutex, OnceLock, PoisonError};

use jsonschema::PatternOptions;
use serde_json::Value;

use crate::extract::MAX_DEPTH;
use graph::Graph;

/// How many schemas stay compiled when no task holds them.
const KEPT_SCHEMAS: usize = 32;

/// Bounds one match of a pattern with look-around or back-references. Other patterns take linear
/// time.
const MAX_BACKTRACKS: usize = 100_000;

/// A validator, or why the schema has none. A validator keeps no state that a panic could break.
type Compiled = Arc<AssertUnwindSafe<Result<Validator, String>>>;

/// A schema's validator, which is compiled when it is first needed.
#[derive(Clone, Default)]
pub(super) struct LazyValidator(OnceLock<Compiled>);

impl LazyValidator {
    pub(super) fn get(&self, schema: &Value) -> Result<&Validator, &str> {
        self.0.get_or_init(|| recall_or_compile(schema)).0.as_ref().map_err(String::as_str)
    }
}

/// A batch usually builds the same schema anew for each task, so validators are found by content.
fn recall_or_compile(schema: &Value) -> Compiled {
    static RECENT: Mutex<VecDeque<(Value, Compiled)>> = Mutex::new(VecDeque::new());
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);

    if let Some((_, compiled)) = recent().iter().find(|(known, _)| known == schema) {
        return compiled.clone();
    }
    let compiled = Arc::new(AssertUnwindSafe(Validator::new(schema)));
    let mut recent = recent();
    recent.push_front((schema.clone(), compiled.clone()));
    recent.truncate(KEPT_SCHEMAS);
    compiled
}

pub(super) struct Validator {
    inner: jsonschema::Validator,
    graph: Graph,
}

impl Validator {
    fn new(schema: &Value) -> Result<Self, String> {
        if nests_deeper(schema, MAX_DEPTH) {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        let graph = Graph::new(schema).map_err(|error| error.to_string())?;
        graph.check_limits()?;
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS));
        match options.build(schema) {
            Ok(inner) => Ok(Self { inner, graph }),
            Err(error) if error.instance_path().is_empty() => Err(error.to_string()),
            Err(error) => Err(format!("at `{}`, {error}", error.instance_path())),
        }
    }

    pub(super) fn is_valid(&self, value: &Value) -> bool {
        self.inner.is_valid(value)
    }

    /// The path to a fault in an invalid `value`, which is at `path`, and what is expected there.
    pub(super) fn complaint(&self, value: &Value, path: &str) -> (String, String) {
        if self.graph.is_cheap_to_explain(value) {
            if let Err(error) = self.inner.validate(value) {
                return complaint::describe(&error, value, path);
            }
        }
        (path.into(), "expected a value that fits the schema in every part".into())
    }
}

fn nests_deeper(value: &Value, levels: u32) -> bool {
    let is_too_deep = |inner| nests_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(is_too_deep),
        Value::Object(fields) => levels == 0 || fields.values().any(is_too_deep),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_schemas_share_one_validator() {
        let compile = |length: u8| recall_or_compile(&json!({ "maxLength": length }));
        assert!(Arc::ptr_eq(&compile(1), &compile(1)));
        assert!(!Arc::ptr_eq(&compile(1), &compile(2)));
    }
}
