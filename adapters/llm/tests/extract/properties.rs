//! Seeded random values, written with random slips into random surroundings.

use fanlane_llm::{ExtractError, extract};
use fastrand::Rng;
use serde_json::{Value, json};

const CASES: u64 = 2_000;

const PIECES: &[&str] = &[
    "a", "é", "🚀", " ", "\n", "\"", "'", "\\", "{", "}", "[", "]", ",", ":", "//", "/*", "*/",
    "#", "```", "<think>", "</think>", "None", "1", "[1]",
];

const BEFORE: &[&str] = &[
    "",
    "It's 5\" wide: ",
    "Hi {user} [sic] ",
    ":-[ well\n",
    "<think>[0] {\"a\": </think>\n",
    "[0]</thinking>",
    "By [0]:\n```json\n",
    "{form: <text>} ",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn text(rng: &mut Rng, pieces: usize) -> String {
    (0..rng.usize(..pieces)).map(|_| pick(rng, PIECES)).collect()
}

fn container(rng: &mut Rng, depth: u32) -> Value {
    let length = rng.usize(..4);
    if rng.bool() {
        (0..length).map(|_| value(rng, depth)).collect()
    } else {
        (0..length).map(|_| (text(rng, 3), value(rng, depth))).collect()
    }
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => Value::Null,
        1 => json!(rng.bool()),
        2 => json!(rng.i64(..)),
        3 => json!(f64::from(rng.i16(..)) / 8.0),
        4 => json!(text(rng, 5)),
        _ => container(rng, depth - 1),
    }
}

fn sloppy_string(rng: &mut Rng, text: &str) -> String {
    let quote = pick(rng, &["\"", "'"]);
    let escaped = text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}"));
    format!("{quote}{}{quote}", escaped.replace('\n', pick(rng, &["\n", "\\n"])))
}

fn sloppy_list(rng: &mut Rng, members: &[String]) -> String {
    let gap = pick(rng, &["", " ", "\r\n", " /* ]' */ ", " // }\"\n", " # [\n"]);
    let trailing = if !members.is_empty() && rng.bool() { "," } else { "" };
    format!("{gap}{}{trailing}{gap}", members.join(&format!(",{gap}")))
}

fn sloppy(rng: &mut Rng, value: &Value) -> String {
    match value {
        Value::Null => pick(rng, &["null", "None"]).into(),
        Value::Bool(true) => pick(rng, &["true", "True"]).into(),
        Value::Bool(false) => pick(rng, &["false", "False"]).into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => sloppy_string(rng, text),
        Value::Array(elements) => {
            let elements: Vec<_> = elements.iter().map(|element| sloppy(rng, element)).collect();
            format!("[{}]", sloppy_list(rng, &elements))
        }
        Value::Object(object) => {
            let mut members = Vec::new();
            for (key, value) in object {
                for _ in 0..if rng.u8(..8) == 0 { 2 } else { 1 } {
                    let is_bare = !key.is_empty() && key.chars().all(char::is_alphanumeric);
                    let key = if is_bare { key.clone() } else { sloppy_string(rng, key) };
                    members.push(format!("{key}: {}", sloppy(rng, value)));
                }
            }
            rng.shuffle(&mut members);
            format!("{{{}}}", sloppy_list(rng, &members))
        }
    }
}

/// Whether a value needs a line of its own, as it would be punctuation in a line of prose.
fn is_short(value: &Value) -> bool {
    *value == json!({})
        || matches!(value.as_array().map(Vec::as_slice), Some([] | [Value::Number(_)]))
}

/// Runs `check` on a random value and a sloppy spelling of it.
fn for_each_case(check: impl Fn(&mut Rng, Value, String)) {
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let value = container(rng, 3);
        let written = sloppy(rng, &value);
        check(rng, value, written);
    }
}

#[test]
fn a_value_survives_slips_and_surroundings() {
    for_each_case(|rng, value, written| {
        let after = pick(rng, &["", "\n```", " That's all [end]."]);
        let gap = if is_short(&value) { "\n" } else { "" };
        let reply = format!("{}{gap}{written}{gap}{after}", pick(rng, BEFORE));
        assert_eq!(extract(&reply), Ok(value), "{reply}");
    });
}

#[test]
fn two_values_agree_or_are_ambiguous() {
    for_each_case(|rng, value, written| {
        let other = if rng.bool() { value.clone() } else { container(rng, 1) };
        let gap = if is_short(&value) || is_short(&other) { "\n" } else { " " };
        let reply = format!("{written}{gap}or{gap}{}", sloppy(rng, &other));
        let expected = if other == value { Ok(value) } else { Err(ExtractError::Ambiguous) };
        assert_eq!(extract(&reply), expected, "{reply}");
    });
}

#[test]
fn every_cut_is_truncated() {
    for_each_case(|rng, _, written| {
        let before = pick(rng, &["", "Like [0]: ", "```json\n"]);
        for (cut, _) in written.char_indices().skip(1).take(200) {
            let reply = format!("{before}{}", &written[..cut]);
            assert_eq!(extract::<Value>(&reply), Err(ExtractError::Truncated), "{reply}");
        }
    });
}

#[test]
fn nothing_comes_out_of_a_broken_container() {
    for_each_case(|rng, _, written| {
        let opening = pick(rng, &["{\"a\": oops, \"b\": ", "[..., ", "{\"a\": 1 \"b\": ", "[[0] "]);
        let reply = format!("{opening}{written}{}", pick(rng, &["", "}", "]", ", "]));
        assert!(extract::<Value>(&reply).is_err(), "{reply}");
    });
}

#[test]
fn noise_gives_a_value_or_a_short_error() {
    for_each_case(|rng, _, _| {
        let reply = text(rng, 40);
        match extract::<Value>(&reply) {
            Ok(value) => {
                let is_alone = reply.trim_end_matches(['\n', ' ', '`']).ends_with(['"', '\'', '1']);
                assert!(value.is_array() || value.is_object() || is_alone, "{reply}");
            }
            Err(error) => assert!(error.to_string().chars().count() <= 400, "{reply}"),
        }
    });
}
