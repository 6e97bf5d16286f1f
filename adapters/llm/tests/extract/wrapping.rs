//! Prose, fences and reasoning around the answer.

use serde_json::Value;

use crate::{City, fails, gives};

#[test]
fn prose_around_the_answer_is_skipped() {
    gives::<City>(
        "@A",
        &[
            "@A",
            " \r\n@A\t",
            "\u{feff}@A",
            "答え：@A。",
            "`@A`",
            "**@A**",
            "<result>@A</result>",
            "It's the 6' 2\" mayor's pick: @A, isn't it?",
            "She said \"take @A\" and left.",
            "\"@A\"",
            "@A}",
            "city = @A;",
            "1 < 2, so @A // done",
        ],
    );
}

#[test]
fn brackets_in_prose_do_not_hide_the_answer() {
    gives::<City>(
        "@A",
        &[
            "Dear {user}, {{greeting}} ${HOME} {0} {} @A",
            "[note] [a link](https://example.com/[x]) [[wiki]] [^1] [1][2] @A [end]",
            "Oh no :-{ but here: @A",
            "Oh no :[\nAnyway, here it is\n@A",
            "Ranks lie in [1, 10) and so: @A",
            "Ranks lie in (0, 9] or ]0, 9[ and so: @A",
            "A lone { sits in their text. Answer: @A",
            "A \"{\" and a \"[\" or '[' are missing. @A",
            "It printed \"expected {\" twice. @A",
            "See [#41] and {#if x}: @A",
            "{it's odd} @A",
            "Their file stops at `{\"port\": `, so: @A",
            "[6' tall] @A",
            "body {color: #fff} @A",
            "{url: https://example.com} @A",
            "[2027-01-02 10:00] [1-3] [...] @A",
            "@A and a smile :-[ bye",
        ],
    );
}

#[test]
fn candidates_that_do_not_fit_are_skipped() {
    gives::<City>(
        "@A",
        &[
            r#"Schema {"properties": {"name": {"type": "string"}}} gives @A"#,
            r#"Form {"name": <text>, "rank": <number>} gives @A"#,
            r#"Form {"name": "...", "rank": ...} gives @A"#,
            "Form {name: string, rank: number} gives @A",
            r#"Not {"name": "Lima", "rank": "2"} nor ["Lima", 2] but @A"#,
            "```json\n{\"unit\": \"km\"}\n```\n@A",
            "```js\nif (ready) {\n```\n@A",
            "```js\nfor (const c of all) { show(c[0]); }\n```\n@A",
        ],
    );
}

#[test]
fn a_fenced_candidate_beats_one_in_prose() {
    gives::<City>(
        "@A",
        &[
            "@B\n```json\n@A\n```",
            "```\n@A\n```\n@B",
            "@B ```json@A``` @B",
            "@B\n~~~json\n@A\n~~~\n@B",
            "@B\r\n  ```JSON5\r\n@A\r\n  ```\r\n@B",
            "@B Here: ```json\n@A```Unlike @B",
            "@B\n```json title=\"city\"\n@A",
            "@B\n````md\n```\n@A\n```\n````\n@B",
            "```sh\nls\n```\n@B\n```\n@A\n```",
            "I use ``` marks, unlike @B.\n```json\n@A\n```",
            "```\nnever closed\n```json\n@A\n```\n@B",
            "@B or {\"name\": \"Rome\", \"rank\": 3}?\n```\n@A\n```",
        ],
    );
}

#[test]
fn different_candidates_of_one_rank_are_ambiguous() {
    fails::<City>(
        "Ambiguous",
        &[
            "@A@B",
            "@A, @B",
            "@A @A @B",
            "`@A` or @B",
            "```\n@A\n@B\n```",
            "```json\n@A\n```\n@A\n```python\n@B\n```",
            r#"@A {"name": "Oslo", "rank": 1, "extra": 0}"#,
        ],
    );
    fails::<Vec<u128>>(
        "Ambiguous",
        &["[1, 2] [2, 1]", "[] [0]", "[100000000000000000000001] [100000000000000000000002]"],
    );
}

#[test]
fn a_repeat_is_the_same_value_however_it_is_spelled() {
    gives::<City>(
        "@A",
        &[
            "@A@A@A",
            "@A again {\n\"rank\":1,\n\"name\":\"Oslo\"}",
            r#"@A again {rank: 1, 'name': "\u004fslo", rank: 1,}"#,
        ],
    );
    gives::<Vec<f64>>("[1.5]", &["[1.5] [1.50] [15e-1]"]);
}

#[test]
fn reasoning_is_never_the_answer() {
    gives::<City>(
        "@A",
        &[
            "<think>@B</think>@A",
            "<THINKING>@B</THINKING>@A",
            "<think effort=\"low\">@B</think >@A",
            "@A<think>@B</think>",
            "@B</think>@A",
            "@B</think>@B</thinking>@A",
            "<think>```json\n@B\n```</think>@A",
            "<think>```json\n</think>@B\n```\n@A\n```",
            "```json\n@B\n</think>@B\n```\n@A\n```",
            "<think>{\"name\": \"Li</think>@A",
            "<think>['Li</think>@A",
            "<think>[1, // or so</think>@A",
            "<think>{\"name\": \"</think>\"} @B</think>@A",
            "try {\"name\": \"Li</think>@A",
            "try {\"name\": [</think>@A",
            "<think it over> <thinker> @A",
        ],
    );
    fails::<City>(
        "NoJson",
        &["<think>@A</think>", "```\n@A\n```</thinking>No idea.", "@A [1, # hm</think>"],
    );
    fails::<City>(
        "",
        &[
            "@A or [\"x</think> no idea",
            "@A or {k: ? \"x</think> say \" no",
            "@A [x, \"</think>\" @B]",
        ],
    );
}

#[test]
fn unclosed_reasoning_is_truncated() {
    fails::<City>(
        "Truncated",
        &[
            "<think>",
            "<thinking>@A",
            "@A <think>but wait",
            "<think>a</think>@A<think>",
            "<think>@A</thi",
            "<thinking>a</think>@A",
            "<think>{\"tag\": \"</think>\"} @A",
        ],
    );
}

#[test]
fn markup_inside_a_string_is_text() {
    for text in
        ["<think>", "</think>", "```json [1] ```", "} ] { [", "/* a */ // b # c", "“a” it's"]
    {
        let json = format!(r#"{{"text": "{text}"}}"#);
        let (fenced, after) = (format!("```json\n{json}\n```"), format!("<think>a</think>{json}."));
        gives::<Value>(&json, &[&json, &fenced, &after]);
    }
}

#[test]
fn a_reply_with_no_object_or_array_has_no_json() {
    fails::<Value>(
        "NoJson",
        &[
            "",
            " \n",
            "42",
            "null",
            "\"text\"",
            "name: Oslo",
            "```\n```",
            "Hi {user} [sic]",
            "} ]",
            "\"[1, 2]\"",
            "```json\n\"[1, 2]\"\n```",
            r#""{\"ranks\": [1]}""#,
        ],
    );
}
