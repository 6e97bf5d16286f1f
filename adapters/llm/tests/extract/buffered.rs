//! Structs inside the types whose content serde buffers: tagged, untagged and flattened ones.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fanlane_llm::extract;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{error, fails, gives};

#[derive(Debug, PartialEq, Deserialize)]
struct Size {
    #[serde(alias = "w")]
    width: Option<u32>,
    height: Option<u32>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Holder<T> {
    it: T,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "t")]
enum Internal<T> {
    X { it: T },
    Pair { it: (u32, u32) },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "t", content = "it")]
enum Adjacent<T> {
    X(T),
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
enum Either<A, B> {
    A(A),
    B(B),
}

#[derive(Debug, PartialEq, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    rest: T,
}

/// Each `value` is read as serde reads it, or else refused, in every kind of buffered content.
#[track_caller]
fn everywhere<T: DeserializeOwned + PartialEq + Debug>(fits: bool, values: &[&str]) {
    #[track_caller]
    fn check<W: DeserializeOwned + PartialEq + Debug>(fits: bool, json: &str) {
        serde_json::from_str::<W>(json).expect("serde alone takes it");
        let replies = [json, &format!("So: {json}")];
        if fits { gives::<W>(json, &replies) } else { fails::<W>("WrongShape", &replies) }
    }
    for value in values {
        let json = &format!(r#"{{"it": {value}, "t": "X"}}"#);
        check::<Internal<T>>(fits, json);
        check::<Adjacent<T>>(fits, json);
        check::<Either<String, Holder<T>>>(fits, json);
        check::<Flat<Holder<T>>>(fits, json);
        check::<Flat<Either<Internal<T>, bool>>>(fits, json);
        let among_pairs = format!(r#"{{"1": [{{"t": "Pair", "it": [1, 2]}}, {json}]}}"#);
        check::<BTreeMap<u8, Option<Vec<Internal<T>>>>>(fits, &among_pairs);
    }
}

#[test]
fn a_struct_takes_no_array_and_no_object_of_foreign_keys() {
    let wrong = ["[1, 2]", r#"{"z": 1}"#, r#"{"size": {"width": 1}, "y": []}"#];
    everywhere::<Size>(false, &wrong);
    everywhere::<Option<Box<Size>>>(false, &wrong);
    everywhere::<Either<String, Size>>(false, &wrong);
    everywhere::<Vec<Size>>(false, &[r#"[{"w": 1}, {}, [1, 2]]"#, r#"[{"w": 1}, {"z": 1}]"#]);
    everywhere::<(Vec<u8>, Size)>(false, &["[[1, 2], [1, 2]]"]);
    everywhere::<BTreeMap<String, Size>>(false, &[r#"{"a": {"w": 1}, "b": {"z": 1}}"#]);
    everywhere::<Internal<u8>>(false, &[r#"["X", 1]"#]);
    everywhere::<Result<Size, u8>>(false, &[r#"{"Ok": [1, 2]}"#]);
    fails::<Flat<Size>>("WrongShape", &[r#"{"z": 1}"#]);
}

#[test]
fn right_answers_are_taken() {
    let (object, array) = (r#"{"z": 1}"#, "[1, 2]");
    everywhere::<Size>(true, &["{}", r#"{"w": 1, "z": [1, 2]}"#, r#"{"z": {}, "height": null}"#]);
    everywhere::<Value>(true, &[object, array, r#"[{"z": [1, 2]}]"#]);
    everywhere::<BTreeMap<String, u8>>(true, &[object]);
    everywhere::<BTreeMap<String, Value>>(true, &[object]);
    everywhere::<BTreeMap<String, IgnoredAny>>(true, &[object]);
    everywhere::<IgnoredAny>(true, &[object, array]);
    everywhere::<Flat<BTreeMap<String, Value>>>(true, &[object]);
    everywhere::<Flat<Option<Holder<u8>>>>(true, &[r#"{"it": 1}"#]);
    everywhere::<(u8, u8)>(true, &[array]);
    everywhere::<[u8; 2]>(true, &[array]);
    everywhere::<Vec<u8>>(true, &[array, "[]"]);
    everywhere::<Either<(u8, u8), Size>>(true, &[array]);
    everywhere::<Either<Vec<u8>, Size>>(true, &[array]);
    everywhere::<Either<BTreeMap<String, u8>, Size>>(true, &[object]);
    everywhere::<Either<Holder<u8>, Value>>(true, &[object, array]);
    everywhere::<Either<Holder<u8>, Size>>(true, &[r#"{"w": 1}"#, r#"{"it": 1}"#]);
    everywhere::<Either<Result<u8, u8>, Size>>(true, &[r#"{"Ok": 1}"#]);
}

#[test]
fn the_complaint_names_the_place_and_another_candidate_can_fit() {
    let reply = "{t: 'X', it: [{w: 1}, [1, 2]]}";
    let message = error::<Internal<Vec<Size>>>(reply).to_string();
    assert!(message.contains("`it[1]`") && message.ends_with("expected an object"), "{message}");
    let right = r#"{"t": "X", "it": [{"w": 1}]}"#;
    gives::<Internal<Vec<Size>>>(right, &[&format!("Not {reply} but {right}")]);
}

#[test]
fn long_lists_are_checked_to_their_end_in_linear_time() {
    static READS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Debug)]
    struct Counted;

    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            READS.fetch_add(1, Relaxed);
            Size::deserialize(from).map(|_| Self)
        }
    }

    let items = r#"{"w": 1},"#.repeat(2_000);
    let reply = |last| format!(r#"{{"t": "X", "it": [[{items} {{}}], [{items} {last}]]}}"#);
    assert!(extract::<Internal<[Vec<Counted>; 2]>>(&reply("{}")).is_ok());
    assert!(READS.load(Relaxed) < 10 * 4_000, "{READS:?}");
    fails::<Internal<[Vec<Counted>; 2]>>("WrongShape", &[&reply("[1, 2]")]);
}

#[test]
fn a_type_that_backtracks_takes_no_exponential_time() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum Chain {
        Plain { next: Option<Box<Chain>> },
        Named { next: Option<Box<Chain>>, name: String },
    }
    let json = format!("{}null{}", r#"{"next": "#.repeat(60), "}".repeat(60));
    gives::<Chain>(&json, &[&json]);
}
