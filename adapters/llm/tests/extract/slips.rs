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
    for json in [r#"["\\frac \\beta"]"#, r#"["\f \b1 \b"]"#, r#"["\u000cr \u000aabla \tab"]"#] {
        gives::<Value>(json, &[json, &format!("So: {json}")]);
    }
}

#[test]
fn latex_that_starts_like_a_tab_or_a_line_break_is_refused() {
    let formulas = [
        r"2 \times 3",
        r"2\times3",
        r"\theta_1",
        r"5 \text{ kg}",
        r"\textbf{Note}",
        r"\nabla f",
        r"a \neq b",
        r"x\neq 0",
        r"count \neq -1",
        r"x \ne 0",
        r"f: A \to B",
        r"\rho",
        r"(x \right)",
        r"a \rightarrow b",
        r"x \notin S",
        r"y = \tan x",
        r"\tan(x)",
        r"A^\top",
        r"\tau_{ij}",
        r"Where $\nu$ is small.\nSo",
        r"So $E = h\nu$.",
        r"$$\neg p$$",
        r"\\(\tau\\)",
        r"\\frac{a}{b} \times c",
    ];
    for formula in formulas {
        let reply = format!(r#"{{"name": "{formula}", "rank": 1}}"#);
        fails::<crate::City>("Malformed", &[&reply, &format!("So: {reply}")]);
        fails::<String>("", &[&format!(r#""{formula}""#)]);
    }
}

#[test]
fn tabs_and_line_breaks_before_words_and_code_are_kept() {
    let texts = [
        r"One.\nequal\nless than\nexists\nu\ne.g. this\neg. that\ni. first\nRight",
        r"Name: \tan apple\n- \top\tau\to\tx\theater\timestamp",
        r"lo = 0\nmid = (lo + hi) / 2\ni = 0\nu = f(\nu, v)\ne = 2",
        r"x = y\neq = Eq(x, 1)\neq1 = eq\neq.solve()\neq(a, b)",
        r"d D\ne E\ni I",
        r"ops:\neq\nne\nlt\npush 1\neq r1",
        r"if x {\n\text = path.ext\n\top := 1\n\to.run()\n\tag := 2\n}",
        r"build {\n\text{\n\t\tv = 1\n\t}\n}",
        r"echo $a\ni=$?\nu=$HOME\ne=$",
        r"It costs $5\nor $6\ne.g. 7$",
        r"$$\ne = mc^2\n$$ and \\[\nu = 3\n\\]",
        r"la casa \ne il cane\r\nho fame\rDone",
        r"\\times \\theta \\text{a} \\nabla \\neq \\rho \\right",
    ];
    for text in texts {
        let json = format!(r#"["{text}"]"#);
        gives::<Value>(&json, &[&json, &format!("So: {json}")]);
    }
    gives::<Value>(r#"["\u0009imes"]"#, &["['\times']"]);
}
