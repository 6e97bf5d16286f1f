//! What the model is asked, and what it should answer. Change this file to do another job.

use fanlane_llm::Request;
use serde::{Deserialize, Serialize};

/// Sixty model-written tickets.
pub(crate) const SAMPLE: &str = include_str!("tickets.jsonl");

const INSTRUCTIONS: &str = r#"You sort customer support tickets. Reply with only a JSON object like {"category": "other", "priority": "low"}.
"category" is one of "billing", "bug", "account", "feature", "other".
"priority" is one of "low", "normal", "high"."#;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
pub(crate) struct Label {
    category: Category,
    priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Category {
    Billing,
    Bug,
    Account,
    Feature,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    Low,
    Normal,
    High,
}

pub(crate) fn request(body: &str, max_tokens: u32) -> Request {
    // Quoted, so that the model can tell the customer's words from ours.
    let prompt = format!(
        "Ticket: {}\nGive its category and priority, as JSON.",
        serde_json::Value::from(body)
    );
    Request::new(prompt).system(INSTRUCTIONS).max_tokens(max_tokens)
}

/// The simulated model's answer, which goes by keywords.
pub(crate) fn simulate(request: &Request) -> String {
    let ticket = request.messages[0].text.to_lowercase();
    let has = |words: &str| words.split(',').any(|word| ticket.contains(word));
    let category = match () {
        () if has("charge,invoice,refund,pay,bill,price,card") => Category::Billing,
        () if has("crash,error,bug,broken,freeze,empty") => Category::Bug,
        () if has("account,password,login,sign in,locked,two-factor") => Category::Account,
        () if has(" add ,wish,would be great,plan for") => Category::Feature,
        () => Category::Other,
    };
    let priority = match category {
        _ if has("urgent,immediately,is down") => Priority::High,
        Category::Feature | Category::Other => Priority::Low,
        _ => Priority::Normal,
    };
    serde_json::json!(Label { category, priority }).to_string()
}
