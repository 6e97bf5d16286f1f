//! Replies that are one number, truth value, string or variant.

use serde::Deserialize;
use serde_json::Value;

use crate::{error, fails, gives};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Weather {
    #[serde(alias = "clear")]
    Sunny,
    #[serde(rename = "light rain")]
    Drizzle,
    None,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Forecast(Option<Weather>);

#[test]
fn a_reply_that_is_only_a_value_is_that_value() {
    for reply in [
        "@",
        "\u{feff} @\r\n",
        "```json\r\n@\r\n```",
        "```@```",
        "~~~\n@\n~~~\n",
        "```json @ ```",
        "<think>3, or [4]?</think>\n\n@",
        "3, I thought. </think> ```\n@\n```",
        "<|channel|>final<|message|>@<|return|>",
    ] {
        let with = |value| reply.replace('@', value);
        gives::<i64>("-17", &[&with("-17")]);
        gives::<f64>("0.25", &[&with("2.5e-1")]);
        gives::<bool>("true", &[&with("true"), &with("True")]);
        gives::<String>(r#""a [b]""#, &[&with(r#""a [b]""#), &with("'a [b]'")]);
        gives::<Value>(r#""[1, 2]""#, &[&with(r#""[1, 2]""#)]);
        gives::<Weather>(r#""sunny""#, &[&with("sunny"), &with("clear"), &with(r#""sunny""#)]);
        gives::<Forecast>(r#""light rain""#, &[&with("light rain")]);
        gives::<Forecast>(r#""none""#, &[&with("none")]);
    }
}

#[test]
fn a_value_among_other_words_is_refused() {
    fails::<u8>(
        "WrongShape",
        &[
            "About 4",
            "4 or 5",
            "4\n5",
            "4.",
            "4,",
            "1,000",
            "4%",
            "# 4",
            "```\n4",
            "3<think></think>4",
        ],
    );
    fails::<bool>("WrongShape", &["not true", "true?", "yes", "<think>true</think>"]);
    fails::<String>("WrongShape", &["sunny", r#""a" or "b""#, r#""cut o"#]);
    fails::<Weather>("WrongShape", &["not sunny", "Sorry", ""]);
    fails::<Option<u8>>("WrongShape", &["null", "None"]);
}

#[test]
fn a_lone_value_is_not_coerced() {
    fails::<u8>("WrongShape", &[r#""4""#, "4.0", "256", "true", "[4]"]);
    fails::<bool>("WrongShape", &["1", r#""true""#]);
    fails::<String>("WrongShape", &["4"]);
}

#[test]
fn the_model_is_told_what_to_say() {
    assert!(error::<bool>("Yes.").to_string().ends_with("nothing but `true` or `false`"));
    assert!(error::<Forecast>("Sunny!").to_string().contains("`sunny`, `light rain`"));
}
