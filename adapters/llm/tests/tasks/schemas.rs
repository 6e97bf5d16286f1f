use std::collections::BTreeMap;

use fanlane_llm::{Dialect, ExtractError, Request, Schema, llm_task, structured_task};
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
    assert_eq!(Schema::of::<Vec<u8>>().extract("Here:\n[1]"), Ok(vec![1_u8]));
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
        (json!({"additionalProperties": false}), json!({}), json!({"a": 1}), "`a`"),
        (json!({"allOf": [{"minimum": 1}, {"maximum": 2}]}), json!(2), json!(3), "at most 2"),
        (json!({"oneOf": [{"const": 1}, {"const": 2}]}), json!(2), json!(3), "1, or expected 2"),
        (json!({"oneOf": [{"minimum": 1}, {"minimum": 2}]}), json!(1), json!(2), "only one"),
        (json!({"pattern": "^T-\\d+$"}), json!("T-1"), json!("T-x"), "matches `^T-\\d+$`"),
        (json!({"pattern": "^(?!no)"}), json!("yes"), json!("no"), "matches"),
        (json!({"format": "date"}), json!("2024-02-29"), json!("2023-02-29"), "format \"date\""),
        (json!({"multipleOf": 0.01}), json!(19.99), json!(19.995), "multiple of 0.01"),
        (json!({"not": {"const": 0}}), json!(1), json!(0), "does not fit {\"const\":0}"),
        (json!({"if": {"minimum": 5}, "then": {"const": 9}}), json!(4), json!(5), "expected 9"),
        (json!({"contains": {"const": 1}}), json!([0, 1]), json!([0]), "contains"),
        (json!({"dependentRequired": {"a": ["b"]}}), json!({}), json!({"a": 1}), "field `b`"),
        (json!({"propertyNames": {"maxLength": 1}}), json!({"a": 1}), json!({"ab": 1}), "\"ab\""),
        (json!({"patternProperties": {"0": false}}), json!({}), json!({"0": 1}), "`x.0`"),
        (json!({"unevaluatedProperties": false}), json!({}), json!({"a": 1}), "field `a`"),
        (json!({"additionalProperties": {"const": 1}}), json!({}), json!({"a": null}), "`x.a`"),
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
fn a_complaint_is_about_the_branch_that_the_model_meant() {
    let complaint = |fix: &str| {
        let reply = format!("{{severity: 'Low', line: 1, title: '', minimum: true, fix: {fix}}}");
        Schema::of::<Finding>().extract::<Value>(&reply).unwrap_err().to_string()
    };
    assert!(complaint("{kind: 'Replace'}").ends_with("`fix`: missing field `with`"));
    assert!(complaint("{kind: 'Replace', with: null}").contains("`fix.with`: expected the type"));
    let unknown = complaint("{kind: 'Move'}");
    assert!(unknown.ends_with(r#"`fix.kind`: expected "Delete", or expected "Replace""#));
}

fn reference(name: impl std::fmt::Display) -> Value {
    json!({ "$ref": format!("#/$defs/{name}") })
}

/// A schema of `length` definitions, each of which makes `link` of a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let mut all: Value = (0..length).map(|n| (n.to_string(), link(reference(n + 1)))).collect();
    all[length.to_string()] = json!({"type": "string"});
    json!({"$defs": all, "$ref": "#/$defs/0"})
}

fn bad_schemas() -> Vec<(Value, &'static str)> {
    vec![
        (json!({"properties": {"a": {"type": "text"}}}), "at `/properties/a/type`"),
        (json!({"required": "a"}), "at `/required`"),
        (json!({"pattern": "("}), "at `/pattern`"),
        (json!({"pattern": "((a{999}){999}){999}"}), "at `/pattern`"),
        (json!("object"), "object"),
        (json!({"$ref": "#/nowhere"}), "/nowhere"),
        (json!({"$ref": "https://schemas.invalid/a.json"}), "schemas.invalid"),
        (json!({"$ref": concat!("file://", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")}), "file:"),
        (json!({"$ref": "#"}), "loop"),
        (json!({"anyOf": [{"type": "object"}, {"$ref": "#"}, {"$ref": "#"}]}), "loop"),
        (json!({"items": {"$anchor": "a", "not": {"$ref": "#a"}}}), "loop"),
        (chain(1_000, |next| next), "in a row"),
        (json!({"anyOf": vec![true; 20_000]}), "parts"),
        ((0..127).fold(json!({}), |inner, _| json!({"items": inner})), "levels deep"),
    ]
}

#[test]
fn a_schema_that_cannot_be_used_is_refused_with_its_cause() {
    for (schema, cause) in bad_schemas() {
        let error = Schema::from(schema).extract::<Value>("[]").unwrap_err();
        assert!(matches!(error, ExtractError::BadSchema { .. }), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn such_a_schema_is_refused_before_the_first_call() {
    for (schema, cause) in bad_schemas() {
        let model = Script::new([says("[]")]);
        let settled = run(llm_task::<Value>("list", &model, Request::new("Go.").schema(schema)));
        assert!(settled.result().unwrap_err().to_string().contains(cause), "{cause}");
        assert_eq!((settled.attempts(), model.requests().len()), (1, 0));
    }
}

/// Each of these would take years, or all of the stack, if it were not bounded.
#[test]
fn checking_ends_whatever_the_schema_and_the_reply() {
    let nested = "[".repeat(127) + "1" + &"]".repeat(127);
    let list = |least| json!({"type": "array", "minItems": least, "items": {"$ref": "#"}});
    let mut long = chain(29, |next| next);
    long["$defs"]["29"] = list(0);
    for (schema, reply) in [
        (json!({"anyOf": [list(0), list(1)]}), &nested),
        (json!({"allOf": [list(0), list(1)]}), &nested),
        (long, &nested),
        (chain(500, |next| json!({"type": "array", "items": next})), &nested),
        (chain(14, |next| json!({"anyOf": vec![next; 10]})), &"[]\n".repeat(1_000)),
        (json!({"pattern": "^(a+)+$"}), &format!("'{}!'", "a".repeat(10_000))),
        (json!({"pattern": r"^(a|aa)+\1(?=b)"}), &format!("'{}!'", "a".repeat(200))),
    ] {
        let error = Schema::from(schema).extract::<Value>(reply).unwrap_err();
        assert!(matches!(error, ExtractError::WrongShape { .. }), "{error}");
    }
}

#[test]
fn a_null_is_left_out_at_any_depth_of_a_recursive_choice() {
    let step = |tag, note| {
        let fields = json!({"tag": {"const": tag}, "next": {"$ref": "#"}, "note": {"type": note}});
        json!({"type": "object", "properties": fields, "required": ["tag"]})
    };
    let schema = Schema::from(json!({"oneOf": [step("a", "string"), step("b", "null")]}));
    let (mut sent, mut read) = (json!({"tag": "a", "next": null}), json!({"tag": "a"}));
    for _ in 0..40 {
        sent = json!({"tag": "a", "note": null, "next": {"tag": "b", "note": null, "next": sent}});
        read = json!({"tag": "a", "next": {"tag": "b", "note": null, "next": read}});
    }
    assert_eq!(schema.extract(&sent.to_string()), Ok(read));
}

#[test]
fn an_object_with_none_of_the_schemas_keys_does_not_fit() {
    let mut schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let read = |schema: &Value, reply: &str| Schema::from(schema.clone()).extract::<Value>(reply);
    assert!(read(&schema, &schema.to_string()).unwrap_err().to_string().contains("among `city`"));
    assert_eq!(read(&schema, "{a: 1} {city: 'Oslo'}"), Ok(json!({"city": "Oslo"})));
    assert_eq!(read(&schema, "{city: null, a: 1}"), Ok(json!({"a": 1})));
    schema["additionalProperties"] = true.into();
    assert_eq!(read(&schema, "{a: 1}"), Ok(json!({"a": 1})));
}

#[test]
fn a_lone_value_is_checked_too() {
    assert_eq!(Schema::of::<Severity>().extract("Low"), Ok(Severity::Low));
    assert!(Schema::of::<String>().extract::<String>("Low").is_err());
    assert_eq!(Schema::of::<String>().extract(r#""\u0008a""#), Ok(String::from("\u{8}a")));
    let few = Schema::from(json!({"maximum": 5}));
    assert_eq!(few.extract("5"), Ok(5));
    assert!(few.extract::<u8>("6").unwrap_err().to_string().contains("at most 5"));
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
