//! Values that are cut off, or lie inside another.

use crate::{City, fails, gives};

#[test]
fn nothing_is_completed() {
    fails::<City>(
        "Truncated",
        &[
            "{",
            "{na",
            r#"{"name""#,
            r#"{"name": "Os\"#,
            r#"{"name": "Oslo", "rank": 1"#,
            r#"{"name": "Oslo", "rank": -"#,
            r#"{"name": "Oslo", "rank": 1 // }"#,
            r#"{"name": "Oslo", "rank": 1 /* }"#,
            r#"{"name": "Oslo", "big": tr"#,
            "```json\n{\"name\": \"Oslo\", \"rank\": 1\n```",
            "[1] {\"other\": 1} {'name': 'Os",
        ],
    );
    fails::<Vec<f64>>("Truncated", &["[", "[1,", "[1.", "[1e", "```\n[1, 2\n```"]);
}

#[test]
fn a_cut_off_rival_refuses_the_whole_candidate_before_it() {
    fails::<City>(
        "Truncated",
        &[
            "@A No, wait: {\"name\": \"Li",
            "@A {",
            "@A\n{\"name\": \"Oslo\", \"rank\": 1",
            "Like @A:\n```json\n{\"name\":",
            "```\n@A\n```\n```\n{\"rank\": 2,",
            "```\n{\"name\": \"Lima\",\n```\nLike @A",
            "@A {\"rank\": 2, \"rank\": 2, \"name",
        ],
    );
    fails::<City>("Truncated", &["```\n@A\n```\nOr rather {\"name\": \"Li"]);
    fails::<Vec<i64>>("Truncated", &["As [1] says: [4, 5"]);
}

#[test]
fn a_cut_off_value_that_could_not_have_won_is_skipped() {
    gives::<City>(
        "@A",
        &[
            "@A Sources: [1",
            "@A then {\"rank\": \"high\", \"na",
            "```\n{\"name\": \"Li\",\n```\nAgain:\n```\n@A\n```",
        ],
    );
}

#[test]
fn a_value_inside_a_valid_one_is_no_candidate() {
    fails::<City>(
        "WrongShape",
        &["[@A]", "So {\"city\": @A}", "{city: @A,}", "['@A']", "[/* @A */]"],
    );
}

#[test]
fn a_value_inside_a_cut_off_one_is_no_candidate() {
    fails::<City>(
        "Truncated",
        &[
            "[@A",
            "[@A, ",
            "{\"city\": @A",
            "{'text': 'see @A",
            "[@A, ..., @B, {\"na",
            "{\"a\": oops, \"city\": @A, \"b",
            "[NaN, @A, 1",
            "{the city: @A, more",
        ],
    );
    fails::<Vec<i64>>("Truncated", &["{\"text\": \"see [1, 2] and", "[[1, 2], [3"]);
}

#[test]
fn a_value_inside_a_broken_one_is_no_candidate() {
    fails::<City>(
        "",
        &[
            "[@A, ...]",
            "[..., @A]",
            "[oops @A]",
            "[1 2 @A]",
            "{@A}",
            "{city = @A}",
            "{“city”: @A}",
            "[\"city\": @A]",
            "{\"a\": 1 \"city\": @A}",
            "{\"a\": oops, \"city\": @A}",
            "{\"a\": oops, \"b\": \"}\", \"city\": @A}",
            "{\"a\": oops, 'b': '}', city: @A}",
            "{\"a\": oops, // }\n city: @A}",
            "{\"a\": oops /* } */ city: @A}",
            "{\"a\": f(\"}\"), city: @A}",
            "{\"a\": [1}, city: @A}",
            "{\"a\": \"C:\\dir }\", city: @A}",
            "{\"a\": \"say \"hi\" now\", city: @A}",
            "{\"a\": \"say \"hi\" ```json @A\"}",
            "{\"a\": oops, \"b\": \"</think>\", city: @A}",
            "{\"a\": oops, \"b\": \"\n```\n@A\n```\n\"}",
            "{\"a\": 1}, \"city\": @A}",
            "\"city\": @A, \"b\": 1}",
            "[oops, \"]\", @A]",
            "{\"a\": oops, \"city\": @A",
            "{..., \"city\": @A",
        ],
    );
}

#[test]
fn the_scan_goes_on_after_a_broken_value() {
    gives::<City>(
        "@A",
        &[
            "{\"a\": oops, \"city\": @B} @A",
            "[@B, ...] @A",
            "@A {\"name\": oops}",
            "{\"name\": the city's name} @A",
            "{\"name\": \"Li, sorry:\n```json\n@A\n```",
            "```\n{\"a\": [oops\n```\n@A",
        ],
    );
}
