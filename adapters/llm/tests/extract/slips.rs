//! Syntax that is not JSON: mended when it has one meaning, refused otherwise.

use serde_json::Value;

use crate::{fails, gives};

#[test]
fn trailing_commas_are_dropped() {
    gives::<Value>(
        r#"{"a": [1, ",]"]}"#,
        &[r#"{"a": [1, ",]",],}"#, "{\"a\": [1, \",]\", // x\n]\n,\n}"],
    );
}

#[test]
fn comments_are_dropped() {
    gives::<Value>(
        r#"{"a": "//#/*", "b": 2}"#,
        &[
            "{// it's \"a\" }\n\"a\": \"//#/*\", \"b\": 2}",
            "{/**/\"a\"/* ] */:/*\n*/\"//#/*\", \"b\": 2/***/}",
            "{\n# first\r\n\"a\": \"//#/*\",#second\n\"b\": 2 # <think> ```\n}",
        ],
    );
}

#[test]
fn single_quotes_are_quotes() {
    gives::<Value>(
        r#"["it's", "\"a\"", "\\", "", "é\n"]"#,
        &[r#"['it\'s', '"a"', '\\', '', '\u00e9\n']"#, r#"["it\'s", '\"a\"', "\\", "", 'é\n']"#],
    );
}

#[test]
fn bare_keys_are_keys() {
    gives::<Value>(
        r#"{"_a1": 1, "$ref": 2, "x-y": 3, "größe": 4, "7": 5, "True": 6}"#,
        &["{_a1: 1, $ref:2, x-y : 3, größe: 4, 7: 5, True: 6}"],
    );
}

#[test]
fn python_literals_are_literals_outside_strings() {
    gives::<Value>(r#"[true, false, null, "None"]"#, &["[True,False,None,'None']"]);
}

#[test]
fn raw_line_breaks_and_tabs_stay_in_the_string() {
    gives::<Value>(r#"["a\r\n```\n\tb"]"#, &["[\"a\r\n```\n\tb\"]", "```\n['a\r\n```\n\tb']\n```"]);
}

#[test]
fn slips_with_several_meanings_are_refused() {
    fails::<Value>(
        "Malformed",
        &[
            "{a: Oslo}",
            "{a: NaN}",
            "{a: undefined}",
            "{a: TRUE}",
            "{a: 010}",
            "{a: 0x1f}",
            "{a: +1}",
            "{a: .5}",
            "{a: 1.}",
            "{a: [1,000]}",
            "{a: [1,,2]}",
            "{a: [,]}",
            "{a: 1 b: 2}",
            "{a: }",
            "{a: (1, 2)}",
            "{a: 1 + 2}",
            "{a: 1]",
            "{“a”: 1}",
            "{a: “b”}",
            "{a: 'it's'}",
            r#"{a: "say "hi""}"#,
            r#"{a: "\d"}"#,
            r#"{a: "\u12"}"#,
            r#"{"a"}"#,
            r#"{a: "b" "c"}"#,
        ],
    );
}

#[test]
fn unescaped_latex_is_refused() {
    let replies = [
        r#"{"name": "\frac{a}{b}", "rank": 1}"#,
        r#"So: {name: 'the \beta band', rank: 1}"#,
        r#"{"name": "", "rank": 1, "\bar x": 1}"#,
        r#"{"name": "", "rank": 1, "notes": ["\forall x"]}"#,
    ];
    fails::<crate::City>("Malformed", &replies);
    fails::<String>("", &[r#""\frac{a}{b}""#]);
    assert!(crate::error::<Value>(replies[0]).to_string().contains(r"written as `\\`"));
    for json in [r#"["\\frac \\beta"]"#, r#"["\f \b1 \b"]"#, r#"["\u000cr \nabla \tab"]"#] {
        gives::<Value>(json, &[json, &format!("So: {json}")]);
    }
}
