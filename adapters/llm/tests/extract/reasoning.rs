//! A model's reasoning, in each markup.

use serde_json::Value;

use crate::{City, fails, gives};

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
            "<think>```json\n</think>\n```\n@A\n```",
            "```json\n@B\n</think>\n```\n@A\n```",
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
fn every_form_of_reasoning_is_read_alike() {
    for (open, close) in [
        ("<Thought>", "</Thought>"),
        ("<reasoning step=\"1\">", "</reasoning>"),
        ("<scratchpad>", "</scratchpad>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ] {
        for draft in ["@B", "```\n@B\n```", "@B [1, ", "@B [1", "@B {a", "{a: 1, // or"] {
            let (opened, alone) = (format!("{open}{draft}{close}"), format!("{draft}{close}"));
            gives::<City>("@A", &[&format!("{opened}@A"), &format!("{alone}@A")]);
            gives::<u8>("4", &[&format!("{opened}4"), &format!("{alone}4")]);
            fails::<City>("NoJson", &[&opened, &alone]);
            fails::<City>("Truncated", &[&format!("{open}{draft}")]);
        }
        let json = serde_json::json!({ "open": open, "close": close }).to_string();
        gives::<Value>(&json, &[&json, &format!("So: {json}"), &format!("{open}Hm.{close}{json}")]);
    }
}
