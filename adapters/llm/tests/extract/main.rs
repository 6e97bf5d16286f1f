//! `extract` on replies that are wrapped, sloppy, broken, cut off or huge.

mod broken;
mod buffered;
mod errors;
mod limits;
mod properties;
mod reasoning;
mod scalars;
mod slips;
mod types;
mod wrapping;

use std::fmt::Debug;

use fanlane_llm::{ExtractError, extract};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Debug, PartialEq, Deserialize)]
struct City {
    name: String,
    rank: i64,
}

/// Expands `@A` and `@B` to two different cities, to keep each reply on a line.
fn expand(reply: &str) -> String {
    reply
        .replace("@A", r#"{"name": "Oslo", "rank": 1}"#)
        .replace("@B", r#"{"name": "Lima", "rank": 2}"#)
}

/// Each reply gives the value that the strict JSON `expected` does.
#[track_caller]
fn gives<T: DeserializeOwned + PartialEq + Debug>(expected: &str, replies: &[&str]) {
    let expected: T = serde_json::from_str(&expand(expected)).unwrap();
    for reply in replies {
        assert_eq!(extract(&expand(reply)).as_ref(), Ok(&expected), "{reply}");
    }
}

/// Each reply fails with the variant named `kind`.
#[track_caller]
fn fails<T: DeserializeOwned + Debug>(kind: &str, replies: &[&str]) {
    for reply in replies {
        let outcome = format!("{:?}", extract::<T>(&expand(reply)));
        assert!(outcome.starts_with(&format!("Err({kind}")), "{reply} gave {outcome}");
    }
}

#[track_caller]
fn error<T: DeserializeOwned + Debug>(reply: &str) -> ExtractError {
    extract::<T>(&expand(reply)).unwrap_err()
}
