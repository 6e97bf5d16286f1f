//! The validator's errors, in words that tell a model what to mend.

use alloc::string::{String, ToString};
use alloc::{format, vec, vec::Vec};

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use serde_json::Value;

/// More alternatives than this would be cut from the message anyway.
const MAX_ALTERNATIVES: usize = 20;

/// The path to the fault, as in `items[2].name`, and what is expected there. `root` is the value
/// that was checked, and lies at `path`.
pub(super) fn describe(error: &ValidationError<'_>, root: &Value, path: &str) -> (String, String) {
    let causes = causes(error);
    let place = causes[0].instance_path();
    let mut messages = Vec::new();
    for cause in causes.iter().filter(|cause| cause.instance_path() == place) {
        let message = message(cause);
        if messages.len() < MAX_ALTERNATIVES && !messages.contains(&message) {
            messages.push(message);
        }
    }
    // A pointer does not tell the index 0 from the key "0", but the value does.
    let (mut path, mut value) = (String::from(path), root);
    for step in place.segments().map(|segment| segment.to_string()) {
        (path, value) = match (value, step.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => (format!("{path}[{index}]"), &value[index]),
            _ if path.is_empty() => (step.clone(), &value[&step]),
            _ => (format!("{path}.{step}"), &value[&step]),
        };
    }
    (path, messages.join(", or "))
}

/// The error itself or, for a choice, those of the branches that the model most likely meant.
fn causes<'e, 'v>(error: &'e ValidationError<'v>) -> Vec<&'e ValidationError<'v>> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else {
        return vec![error];
    };
    let depth = |error: &ValidationError<'_>| error.instance_path().segments().count();
    let is_wrong_tag = |inner: &&ValidationError<'_>| {
        let names_one_value = match inner.kind() {
            Kind::Enum { options } => options.as_array().is_some_and(|all| all.len() == 1),
            kind => matches!(kind, Kind::Constant { .. }),
        };
        names_one_value && depth(inner) == depth(error) + 1
    };
    let branches = context.iter().filter_map(|errors| {
        let wrong_tag = errors.iter().find(is_wrong_tag);
        let causes = causes(wrong_tag.or(errors.first())?);
        let has_type =
            depth(causes[0]) > depth(error) || !matches!(causes[0].kind(), Kind::Type { .. });
        // The likeliest has the right type, then the right tag, and then gets furthest.
        Some(((has_type, wrong_tag.is_none(), depth(causes[0])), causes))
    });
    let branches: Vec<_> = branches.collect();
    let Some(best) = branches.iter().map(|(rank, _)| *rank).max() else { return vec![error] };
    branches.into_iter().filter(|(rank, _)| *rank == best).flat_map(|(_, causes)| causes).collect()
}

fn message(error: &ValidationError<'_>) -> String {
    let expected = match error.kind() {
        Kind::Type { kind: TypeKind::Single(kind) } => format!("the type \"{kind}\""),
        Kind::Type { kind: TypeKind::Multiple(kinds) } => {
            let names: Vec<_> = kinds.iter().map(|kind| kind.as_str()).collect();
            format!("the type \"{}\"", names.join("\" or \""))
        }
        Kind::Constant { expected_value } => expected_value.to_string(),
        Kind::Enum { options } => format!("one of {options}"),
        Kind::Minimum { limit } => format!("at least {limit}"),
        Kind::Maximum { limit } => format!("at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("at least {limit} characters"),
        Kind::MaxLength { limit } => format!("at most {limit} characters"),
        Kind::Pattern { pattern } => format!("a string that matches `{pattern}`"),
        Kind::Format { format } => format!("a string in the format \"{format}\""),
        Kind::MinItems { limit } => format!("at least {limit} items"),
        Kind::MaxItems { limit } => format!("at most {limit} items"),
        Kind::Contains => "an item that fits the schema's `contains`".into(),
        Kind::MinContains { limit } => format!("at least {limit} items that fit `contains`"),
        Kind::MaxContains { limit } => format!("at most {limit} items that fit `contains`"),
        Kind::UniqueItems => "no item twice".into(),
        Kind::MinProperties { limit } => format!("at least {limit} fields"),
        Kind::MaxProperties { limit } => format!("at most {limit} fields"),
        Kind::Not { schema } => format!("a value that does not fit {schema}"),
        Kind::OneOfMultipleValid { .. } => "a value that fits only one choice of `oneOf`".into(),
        Kind::BacktrackLimitExceeded { .. } => "a simpler string, which can be checked".into(),
        Kind::FalseSchema => return "not allowed here; leave it out".into(),
        Kind::Required { property } => {
            return format!("missing field `{}`", property.as_str().unwrap_or_default());
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            return format!("unknown field `{}`; leave it out", unexpected.join("`, `"));
        }
        Kind::PropertyNames { error } => {
            return format!("for the key {}, {}", error.instance(), message(error));
        }
        _ => return error.masked_with("the value").to_string(),
    };
    format!("expected {expected}")
}
