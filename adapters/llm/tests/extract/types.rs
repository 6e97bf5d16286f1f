//! What fits a type.

use std::collections::BTreeMap;

use fanlane_llm::extract;
use serde::Deserialize;
use serde_json::Value;

use crate::{City, fails, gives};

#[derive(Debug, PartialEq, Deserialize)]
struct Capital(City);

#[derive(Debug, PartialEq, Deserialize)]
enum Trip {
    Stay,
    To(City),
    Between(City, City),
    Walk { km: u8 },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "do")]
enum Action {
    Wait { hours: u8 },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Side {
    Left,
    Right,
}

#[test]
fn nothing_is_coerced() {
    fails::<City>(
        "WrongShape",
        &[
            "{name: 'Oslo', rank: '1'}",
            "{name: 'Oslo', rank: 1.0}",
            "{name: 'Oslo', rank: True}",
            "{name: 1, rank: 1}",
            "{name: ['Oslo'], rank: 1}",
            "{Name: 'Oslo', rank: 1}",
            "{name: 'Oslo', rank: 9223372036854775808}",
            r#"{name: "\ud800", rank: 1}"#,
        ],
    );
    fails::<Vec<City>>("WrongShape", &["@A"]);
}

#[test]
fn an_array_is_not_a_struct_at_any_depth() {
    fails::<City>("WrongShape", &[r#"["Oslo", 1]"#, "So ['Oslo', 1]"]);
    fails::<Capital>("WrongShape", &[r#"["Oslo", 1]"#]);
    fails::<Vec<Option<Box<City>>>>("WrongShape", &[r#"[@A, ["Oslo", 1]]"#]);
    fails::<BTreeMap<String, (u8, City)>>("WrongShape", &[r#"{"a": [1, ["Oslo", 1]]}"#]);
    fails::<Trip>(
        "WrongShape",
        &[r#"{"To": ["Oslo", 1]}"#, r#"{"Between": [@A, ["Oslo", 1]]}"#, r#"{"Walk": [3]}"#],
    );
    fails::<Action>("WrongShape", &[r#"["Wait", 3]"#]);
}

#[test]
fn every_kind_of_type_reads_as_with_serde_json() {
    type Kinds = (
        Vec<Trip>,
        Action,
        Capital,
        Option<char>,
        (),
        i128,
        f32,
        BTreeMap<i8, bool>,
        BTreeMap<Side, u8>,
    );
    let json = r#"[["Stay", {"To": @A}, {"Between": [@A, @B]}, {"Walk": {"km": 3}}],
        {"hours": 2, "do": "Wait"}, @A, "é", null, -170141183460469231731687303715884105728, 0.5,
        {"-1": true, "1": false}, {"Left": 1, "Right": 2}]"#;
    gives::<Kinds>(json, &[json, &format!("Here: {json}")]);
}

#[test]
fn a_key_with_two_values_is_refused() {
    fails::<City>(
        "DuplicateKey",
        &[
            r#"{"name": "Oslo", "rank": 1, "rank": 2}"#,
            r#"{"name": "Oslo", "rank": "x", "rank": 2}"#,
            r#"{"name": "Oslo", "rank": 1, "x": 1, "x": 2}"#,
            r#"{"name": "Oslo", "rank": 1, "x": [{"y": 1, "\u0079": 2}]}"#,
            "@B or {name: 'Oslo', rank: 1, 'rank': 2}",
            "@B\n```\n{name: 'Oslo', rank: 1, rank: 2}\n```",
        ],
    );
    fails::<Value>("DuplicateKey", &[r#"[{"a": [1, 2], "a": [2, 1]}]"#, r#"{"": 1, "": null}"#]);
    fails::<BTreeMap<u8, u8>>("DuplicateKey", &[r#"{"1": 1, "2": 2, "1": 3}"#]);
    fails::<BTreeMap<Side, u8>>("DuplicateKey", &[r#"{"Left": 1, "Left": 2}"#]);
    fails::<Action>("DuplicateKey", &[r#"{"do": "Wait", "hours": 1, "x": 1, "x": 2}"#]);
    fails::<Trip>("DuplicateKey", &[r#"{"To": @A, "To": @B}"#]);
}

#[test]
fn a_repeat_is_found_between_any_two_of_many_keys() {
    let members: String = (0..40).map(|key| format!("\"{}\": 0,", "k".repeat(key))).collect();
    for key in 0..40 {
        let reply = format!("{{{members} \"{}\": 1}}", "k".repeat(key));
        fails::<Value>("DuplicateKey", &[&reply]);
    }
}

#[test]
fn a_key_repeated_with_the_same_value_counts_once() {
    gives::<City>(
        "@A",
        &[
            r#"{"name": "Oslo", "rank": 1, "name": "Oslo", "rank": 1}"#,
            r#"{"x": {"a": 1, "b": 2}, "name": "Oslo", "x": {"b": 2, "a": 1, "a": 1}, "rank": 1}"#,
            "Not {x: 1, x: 2} but @A",
        ],
    );
    gives::<Trip>(r#"{"To": @A}"#, &[r#"{"To": @A, "To": @A}"#]);
    let long =
        extract::<BTreeMap<char, u128>>("{a: 100000000000000000001, a: 100000000000000000001}");
    assert_eq!(long, Ok(BTreeMap::from([('a', 100_000_000_000_000_000_001)])));
}

#[derive(Debug, PartialEq, Deserialize)]
struct Address {
    #[serde(alias = "town")]
    city: Option<String>,
    #[serde(default)]
    near: Vec<Address>,
}

#[test]
fn an_object_with_none_of_a_structs_keys_does_not_fit() {
    fails::<Address>(
        "WrongShape",
        &[
            r#"{"address": {"city": "Oslo"}}"#,
            "So: {City: 'Oslo', zip: [1]}",
            "{city: 'Oslo', near: [{}, {error: 'unknown'}]}",
        ],
    );
    gives::<Address>("{}", &["{}", "{city: null, why: {a: 1}}", "{why: 1, near: []}"]);
    gives::<Address>(r#"{"city": "Oslo"}"#, &["Given {unit: 'km'}, {town: 'Oslo', zip: 1}"]);
    gives::<Address>(r#"{"near": [{"city": "Oslo"}]}"#, &["{near: [{city: 'Oslo', zip: 1}]}"]);
    let message = crate::error::<Vec<Address>>("[{zip: 1}]").to_string();
    assert!(message.contains("`[0]`: expected an object with keys among `city`"), "{message}");
}

#[test]
fn a_map_and_a_flattened_field_use_every_key() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Letter {
        to: Option<String>,
        #[serde(flatten)]
        address: Address,
    }
    gives::<Letter>(r#"{"city": "Oslo"}"#, &["{town: 'Oslo'}"]);
    let keys = extract::<BTreeMap<String, serde::de::IgnoredAny>>("{a: 1}").unwrap();
    assert!(keys.contains_key("a"));
}
