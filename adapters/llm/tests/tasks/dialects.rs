//! Schemas that a vendor is known to refuse as they stand.

use fanlane_llm::{Dialect, Schema};
use serde_json::{Map, Value, json};

/// An object with `count` fields, each of which is `field`.
fn object(count: usize, field: &Value, is_required: bool) -> Value {
    let fields = Map::from_iter((0..count).map(|number| (format!("f{number}"), field.clone())));
    let required = Vec::from_iter(fields.keys().filter(|_| is_required));
    json!({"type": "object", "properties": fields, "required": required})
}

fn sent_field(field: Value, dialect: Dialect) -> Value {
    Schema::from(object(1, &field, true)).rewrite(dialect).unwrap()["properties"]["f0"].take()
}

#[test]
fn anthropic_gets_a_nullable_enum_as_a_choice() {
    let field =
        json!({"type": ["string", "null"], "enum": ["a", "b", null], "description": "Pick."});
    let choices = json!([{"type": "string", "enum": ["a", "b"]}, {"type": "null"}]);
    assert_eq!(
        sent_field(field, Dialect::Anthropic),
        json!({"anyOf": choices, "description": "Pick."})
    );
}

#[test]
fn openai_gets_a_look_around_as_a_description() {
    let field =
        |pattern| sent_field(json!({"type": "string", "pattern": pattern}), Dialect::OpenAi);
    assert_eq!(field("^(?:a|b)+$")["pattern"], "^(?:a|b)+$");
    assert_eq!(field("^(?!a)"), json!({"type": "string", "description": "pattern: \"^(?!a)\""}));
}

#[test]
fn a_schema_at_a_vendors_limit_is_the_last_that_is_sent() {
    let (text, union) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
    let choices =
        |count, width| json!({"enum": Vec::from_iter((0..count).map(|n| format!("{n:width$}")))});
    let nested = |levels| (0..levels).fold(text.clone(), |inner, _| object(1, &inner, true));
    let cases: [(_, _, &dyn Fn(usize) -> Value); 7] = [
        (Dialect::Anthropic, 15, &|count| object(count, &union, true)),
        (Dialect::Anthropic, 23, &|count| object(count, &text, false)),
        (Dialect::OpenAi, 1_000, &|count| choices(count, 4)),
        (Dialect::OpenAi, 100, &|count| object(count, &choices(10, 4), true)),
        (Dialect::OpenAi, 250, &|count| choices(count, 100)),
        (Dialect::OpenAi, 10, &nested),
        (Dialect::OpenAi, 5_000, &|count| object(count, &text, false)),
    ];
    for (dialect, most, schema) in cases {
        let is_sent = |count| Schema::from(schema(count)).rewrite(dialect).is_some();
        assert_eq!((is_sent(most), is_sent(most + 1)), (true, false), "{dialect:?} at {most}");
    }
}
