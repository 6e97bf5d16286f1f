//! Stands in for the validator where it is not built, and refuses every schema.

use alloc::string::String;
use core::convert::Infallible;

use serde_json::Value;

#[derive(Clone, Default)]
pub(super) struct LazyValidator(());

impl LazyValidator {
    pub(super) fn get(&self, _: &Value) -> Result<&Validator, &str> {
        Err("checking it needs std, and the `jsonschema` feature of fanlane-llm")
    }
}

pub(super) struct Validator(Infallible);

impl Validator {
    pub(super) fn is_valid(&self, _: &Value) -> bool {
        match self.0 {}
    }

    pub(super) fn complaint(&self, _: &Value, _: &str) -> (String, String) {
        match self.0 {}
    }
}
