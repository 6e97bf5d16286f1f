//! What an error tells the model.

use std::collections::BTreeMap;

use fanlane_llm::ExtractError;
use serde_json::Value;

use crate::{City, error, fails};

type Atlas = BTreeMap<String, Vec<City>>;

#[test]
fn a_wrong_shape_names_the_field() {
    assert_eq!(
        error::<Atlas>("{cities: [@A, @B, {name: 'Rome', rank: 'top'}]}").to_string(),
        r#"the JSON has the wrong shape at `cities[2].rank`: invalid type: string "top", expected i64"#
    );
    assert_eq!(
        error::<City>("{name: 'Rome'}").to_string(),
        "the JSON has the wrong shape: missing field `rank`"
    );
}

#[test]
fn a_duplicate_key_is_named() {
    let error = error::<Value>("{cities: [@A, {rank: 1, rank: 2}]}");
    assert!(matches!(error, ExtractError::DuplicateKey { path, .. } if path == "cities[1].rank"));
}

#[test]
fn malformed_json_is_quoted_where_it_breaks() {
    let error = error::<City>("é {rank: top}");
    assert!(matches!(error, ExtractError::Malformed { offset: 10, .. }));
    assert_eq!(error.to_string(), "the JSON is malformed: expected a JSON value at `top}`");
}

#[test]
fn the_error_is_about_the_likeliest_answer() {
    assert!(error::<City>("By [1], {name: 'Rome'} [2]").to_string().contains("`rank`"));
    fails::<City>("Malformed", &["By [1], {name: 'Rome', rank: top}"]);
    fails::<City>("WrongShape", &["Form {name: <text>} gives {name: 'Rome'}"]);
}

#[test]
fn a_message_is_one_short_line_that_keeps_what_was_expected() {
    let long = "é\n".repeat(5_000);
    let message = error::<Atlas>(&format!("{{'{long}': [{{rank: '{long}'}}]}}")).to_string();
    assert!(message.chars().count() <= 400 && !message.contains('\n'), "{message}");
    assert!(message.contains("[0].rank`") && message.ends_with("expected i64"), "{message}");
}

#[test]
fn a_number_for_an_enum_is_told_to_be_a_name() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    enum Size {
        Small,
    }
    let message = error::<Vec<Size>>("[3]").to_string();
    assert!(
        message.ends_with("`[0]`: expected one of the allowed names, as a string"),
        "{message}"
    );
}
