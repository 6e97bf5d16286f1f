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
fn a_fence_does_not_settle_which_of_two_values_is_meant() {
    let replies = [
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
    ];
    fails::<City>("Ambiguous", &replies);
    for reply in replies {
        gives::<City>("@A", &[&reply.replace("@B", "@A"), &reply.replace("@B", "{unit: 'km'}")]);
    }
}

#[test]
fn different_candidates_are_ambiguous() {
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
        &["[1, 2] [2, 1]", "[]\n[0]", "[100000000000000000000001]\n[100000000000000000000002]"],
    );
}

#[test]
fn the_brackets_of_a_sentence_are_no_answer() {
    fails::<Value>(
        "NoJson",
        &[
            "The default is [] here.",
            "It returns `[]`",
            "It takes a <code>[]</code> too.",
            "- [ ] call them\n- [ ]",
            "As [12] says, there are none.",
            "[1] The atlas\n[2] The census",
            "[1][2]",
            "Here: [7]",
            "Write `{}` for a blank.",
            "```ts\nlet names: string[] = [];\nshow(names[0]);\n```",
        ],
    );
    fails::<Vec<City>>("WrongShape", &["`cities` starts as [], so:\n[{name: 'Oslo'}]"]);
    fails::<Vec<City>>("Malformed", &["It is a City[].\n[@A @B]"]);
    gives::<Vec<City>>(
        "[@A]",
        &["It starts as [], by [3], and ends as [@A].", "- [ ] check\n[@A]"],
    );
    gives::<Value>("@A", &["By [1], @A", "@A\nSource: [1]", "@A\nErrors: []"]);
    gives::<Vec<u8>>("[4, 5]", &["By [1]:\n[4, 5]", "```\n[4, 5]\n```\nSource: [1]"]);
}

#[test]
fn a_short_list_on_a_line_of_its_own_is_an_answer() {
    for list in ["[]", "[7]"] {
        for reply in [
            "By [1], that leaves:\r\n  @\r\nThat is all.",
            "\u{feff}@",
            "**`@`**.",
            "Then:\n<answer>@</answer>",
            "Then: ```json @ ``` as asked.",
            "Then:\n~~~\n@~~~",
            "<think>Hm.</think> @<think>Yes.</think>",
            "Hm.[/THINK]@",
            "Hm.<|channel|>final<|message|>@<|return|>",
        ] {
            gives::<Vec<u8>>(list, &[&reply.replace('@', list)]);
        }
    }
}

#[test]
fn punctuation_that_looks_as_much_like_the_answer_refuses_the_reply() {
    fails::<Vec<u8>>("Ambiguous", &["Either [4] or [4, 5].", "Not [4, 5] but [4]"]);
    fails::<Vec<City>>("Ambiguous", &["The form is:\n```\n[@A]\n```\nMy answer: []"]);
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
    gives::<Vec<f64>>("[1.5]", &["[1.5]\n[1.50]\n[15e-1]"]);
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
        &["", " \n", "null", "name: Oslo", "```\n```", "Hi {user} [sic]", "} ]"],
    );
    fails::<Vec<u8>>(
        "NoJson",
        &["42", "\"[1, 2]\"", "```json\n\"[1, 2]\"\n```", r#""{\"ranks\": [1, 2]}""#],
    );
}
