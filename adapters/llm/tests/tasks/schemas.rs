use std::collections::BTreeMap;

use fanlane_llm::{Dialect, Request, Schema, llm_task, structured_task};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Script, run, says};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Finding {
    /// How bad it is.
    severity: Severity,
    #[schemars(range(min = 1))]
    line: u32,
    fix: Option<Fix>,
    #[serde(default)]
    tags: Vec<String>,
    // Fields that are named like keywords.
    title: String,
    minimum: bool,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Severity {
    /// Can wait.
    Low,
    High,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Fix {
    Delete,
    Replace { with: String },
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

/// Asserts the providers' published restrictions on `schema` and all schemas in it.
fn assert_accepted(schema: &Value, root: &Value, dialect: Dialect) {
    let keywords = schema.as_object().unwrap();
    let shared = "type enum const description format items properties required \
                  additionalProperties anyOf $ref $defs";
    for keyword in keywords.keys() {
        let is_bound = dialect == Dialect::OpenAi && keyword == "minimum";
        assert!(shared.split(' ').any(|it| it == keyword) || is_bound, "{keyword} in {schema}");
    }
    assert!(schema["format"].is_null(), "a numeric format in {schema}");
    match schema["$ref"].as_str() {
        Some(pointer) => assert!(keywords.len() == 1 && root.pointer(&pointer[1..]).is_some()),
        None => assert_ne!(schema["anyOf"].is_null(), schema["type"].is_null(), "{schema}"),
    }
    if let Some(fields) = schema["properties"].as_object() {
        assert_eq!(schema["additionalProperties"], false);
        let is_all_required = schema["required"].as_array().unwrap().len() == fields.len();
        assert!(is_all_required || dialect == Dialect::Anthropic);
    }
    let named = ["properties", "$defs"]
        .map(|key| schema[key].as_object().into_iter().flat_map(|it| it.values()));
    let choices = schema["anyOf"].as_array().into_iter().flatten();
    for inner in named.into_iter().flatten().chain(choices).chain(schema.get("items")) {
        assert_accepted(inner, root, dialect);
    }
}

#[test]
fn derived_schemas_keep_to_each_providers_restrictions() {
    for dialect in [Dialect::Anthropic, Dialect::OpenAi] {
        for schema in [Schema::of::<Finding>(), Schema::of::<Vec<Finding>>(), Schema::of::<Fix>()] {
            let sent = schema.rewrite(dialect).unwrap();
            assert_eq!(sent["type"], "object");
            assert_accepted(&sent, &sent, dialect);
        }
        let sent = Schema::of::<Finding>().rewrite(dialect).unwrap();
        assert_eq!(sent["properties"].as_object().unwrap().len(), 6);
        assert_eq!(sent["properties"]["severity"]["description"], "How bad it is.");
    }
}

#[test]
fn what_a_provider_cannot_express_is_not_sent() {
    for dialect in [Dialect::Anthropic, Dialect::OpenAi] {
        assert_eq!(Schema::of::<BTreeMap<String, u8>>().rewrite(dialect), None);
        assert_eq!(Schema::of::<Vec<Value>>().rewrite(dialect), None);
        assert_eq!(Schema::from(json!({"$ref": "#/nowhere"})).rewrite(dialect), None);
    }
    assert_eq!(Schema::of::<Tree>().rewrite(Dialect::Anthropic), None);
    let sent = Schema::of::<Vec<Tree>>().rewrite(Dialect::OpenAi).unwrap();
    assert_accepted(&sent, &sent, Dialect::OpenAi);
}

#[test]
fn a_null_for_a_field_that_was_made_required_means_left_out() {
    let reply = r#"{"value": [{"severity": "Low", "line": 1, "fix": null, "tags": null,
                               "title": "t", "minimum": true}]}"#;
    let settled = run(structured_task::<Vec<Finding>>("find", Script::new([says(reply)]), "Go."));
    assert_eq!(settled.result().unwrap()[0].tags, [""; 0]);
}

#[test]
fn a_root_that_is_no_object_is_read_with_or_without_its_wrapper() {
    assert_eq!(Schema::of::<Severity>().extract(r#"{"value": "High"}"#), Ok(Severity::High));
    assert_eq!(Schema::of::<Vec<u8>>().extract("Here: [1]"), Ok(vec![1_u8]));
    assert_eq!(Schema::of::<Fix>().extract(r#"{"kind": "Delete"}"#), Ok(Fix::Delete));
}

#[test]
fn a_schema_given_at_run_time_is_sent_and_checked() {
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let model = Script::new([says(r#"{"n": "1"}"#), says(r#"{"n": 1}"#)]);
    let settled =
        run(llm_task::<Value>("count", &model, Request::new("Go.").schema(schema.clone())));
    assert_eq!((settled.attempts(), settled.result().unwrap()), (2, &json!({"n": 1})));
    assert_eq!(model.requests()[0].schema.as_ref().unwrap().as_value(), &schema);
}

#[test]
fn each_constraint_is_checked_and_named_with_its_path() {
    let cases = [
        (json!({"type": ["string", "null"]}), json!(null), json!(1), "type"),
        (json!({"type": "integer"}), json!(2), json!(2.5), "type"),
        (json!({"enum": [1, "a"]}), json!(1.0), json!("b"), "one of"),
        (json!({"const": "a"}), json!("a"), json!("b"), "expected \"a\""),
        (json!({"minimum": 1}), json!(1), json!(0), "at least 1"),
        (json!({"exclusiveMaximum": 1}), json!(0.5), json!(1), "less than 1"),
        (json!({"maxLength": 2}), json!("éé"), json!("abc"), "at most 2 characters"),
        (json!({"minItems": 1}), json!([0]), json!([]), "at least 1 items"),
        (json!({"uniqueItems": true}), json!([1, 2]), json!([1, 1]), "twice"),
        (json!({"prefixItems": [{"const": 1}], "items": false}), json!([1]), json!([1, 2]), "[1]"),
        (json!({"required": ["a"]}), json!({"a": 1}), json!({}), "missing field `a`"),
        (json!({"additionalProperties": false}), json!({}), json!({"a": 1}), ".a`"),
        (json!({"allOf": [{"minimum": 1}, {"maximum": 2}]}), json!(2), json!(3), "at most 2"),
        (json!({"oneOf": [{"const": 1}, {"const": 2}]}), json!(2), json!(3), "1, or expected 2"),
    ];
    for (field, good, bad, complaint) in cases {
        let schema =
            Schema::from(json!({"type": "object", "properties": {"x": field}, "required": ["x"]}));
        let read = |x: Value| schema.extract::<Value>(&json!({"x": x}).to_string());
        assert!(read(good).is_ok(), "{schema:?}");
        let error = read(bad).unwrap_err().to_string();
        assert!(error.contains("at `x") && error.contains(complaint), "{error}");
    }
}

#[test]
fn a_schema_that_never_ends_is_refused() {
    for schema in [json!({"$ref": "#"}), json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})] {
        let error = Schema::from(schema).extract::<Value>("[]").unwrap_err();
        assert!(error.to_string().contains("too complex"), "{error}");
    }
}

fn rating() -> Schema {
    let stars = json!({"type": "integer", "maximum": 5});
    json!({"type": "object", "properties": {"stars": stars}, "required": ["stars"]}).into()
}

#[test]
fn a_candidate_that_does_not_fit_the_schema_or_the_type_is_skipped() {
    for reply in [
        "Going by [2]: {stars: 4}",
        "Not {stars: 9} but {stars: 4}",
        "```json\n{\"type\": \"object\"}\n```\nSo: {stars: 4}",
        "{a: 1, a: 2} {stars: 4}",
        "{stars: 4}, as in [1, 2",
    ] {
        assert_eq!(rating().extract(reply), Ok(json!({"stars": 4})), "{reply}");
    }
    let numbers = Schema::from(json!({"type": "array"}));
    assert_eq!(numbers.extract(r#"["a"] or rather {"value": [1]}"#), Ok(vec![1_u8]));
}

#[test]
fn a_schema_does_not_guess_among_candidates() {
    for (reply, complaint) in [
        ("{stars: 3} or {stars: 4}", "several different"),
        ("{stars: 3, stars: 4} {stars: 3}", "`stars` twice"),
        ("{stars: 3}, no: {stars: ", "stops before"),
        ("Going by [2]: {stars: 9}", "at `stars`: expected at most 5"),
    ] {
        let error = rating().extract::<Value>(reply).unwrap_err().to_string();
        assert!(error.contains(complaint), "{reply}: {error}");
    }
}

#[test]
fn the_bound_on_checking_holds_for_a_reply_as_a_whole() {
    let endless = json!({"anyOf": [{"type": "object"}, {"$ref": "#"}, {"$ref": "#"}]});
    let reply = format!("{{}} {}", "[] ".repeat(1_000));
    let error = Schema::from(endless).extract::<Value>(&reply).unwrap_err();
    assert!(error.to_string().contains("too complex"), "{error}");
}
