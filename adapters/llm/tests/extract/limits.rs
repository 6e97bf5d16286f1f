//! The stated limits, and floods that would not finish in quadratic time.

use fanlane_llm::{ExtractError, extract};
use serde_json::Value;

use crate::{City, expand, fails, gives};

#[test]
fn nesting_stops_at_127_levels() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    gives::<Value>(&nested(127), &[&nested(127), &format!("{0} or {0}", nested(127))]);
    fails::<Value>("TooDeep", &[&nested(128), &"[".repeat(1 << 20), &"{a:".repeat(1 << 18)]);
    let in_ignored_field = format!(r#"{{"name": "", "rank": 1, "x": {}}}"#, nested(127));
    fails::<City>("TooDeep", &[&in_ignored_field]);
}

#[test]
fn a_reply_stops_at_16_mib() {
    let mut reply = format!("[\"{}\"]", "a".repeat((16 << 20) - 4));
    assert!(extract::<Vec<String>>(&reply).is_ok());
    reply.push(' ');
    assert_eq!(extract::<Vec<String>>(&reply), Err(ExtractError::TooLong));
}

#[test]
fn the_answer_is_found_after_a_flood() {
    let units = [
        "\"",
        "'",
        "`",
        "```\n",
        "[x",
        "]",
        "{a:?",
        "[]",
        "[1]",
        "<think>[/*</think>",
        "</think>",
        "<think ",
        "[THINK][1,[/THINK]",
        "<b>[]",
        "◁",
        "[x,'",
        "[x,\"\\\"",
        "{a:? // \n",
        "[]//",
        "[/**/x",
        " ",
    ];
    for unit in units {
        let reply = unit.repeat((1 << 18) / unit.len()) + &expand("\n```json\n@A\n```");
        assert_eq!(extract::<City>(&reply).map(|city| city.rank), Ok(1), "{unit}");
    }
}

#[test]
fn many_keys_and_many_repeats_are_compared() {
    let members: String = (0..20_000).map(|key| format!("k{key}: 0, ")).collect();
    let object = extract::<Value>(&format!("{{{members}{members}}}")).unwrap();
    assert_eq!(object.as_object().unwrap().len(), 20_000);
    fails::<Value>("DuplicateKey", &[&format!("{{{members} k7: 1}}")]);
    gives::<Value>(r#"{"a": 1, "b": 2}"#, &[&"{a:1,b:2}{b:2,a:1}".repeat(10_000)]);
}
