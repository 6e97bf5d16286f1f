//! Any text gives a value or a short error, and the scanner agrees with serde_json.
#![no_main]

use fanlane_llm::{ExtractError, extract};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Node {
    a: i64,
    b: Option<Vec<Node>>,
}

fuzz_target!(|reply: &str| {
    let (any, node) = (extract::<Value>(reply), extract::<Node>(reply));
    for error in [any.as_ref().err(), node.as_ref().err()]
        .into_iter()
        .flatten()
    {
        let message = error.to_string();
        assert!(message.chars().count() <= 400 && !message.contains('\n'));
    }
    assert_ne!(any, Ok(Value::Null));

    let Ok(strict @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(reply) else {
        return;
    };
    let may_be_latex = reply.as_bytes().windows(3).any(|bytes| {
        matches!(bytes, [b'\\', b'b' | b'f' | b'n' | b'r' | b't', next] if next.is_ascii_alphabetic())
    });
    if may_be_latex && any.is_err() {
        return;
    }
    assert!(any == Ok(strict) || matches!(any, Err(ExtractError::DuplicateKey { .. })));

    // Prose takes the reply off the quick path and through the scanner, to the same end.
    let wrapped = format!("So:\n{reply}\nThat is all.");
    assert_eq!(extract(&wrapped), any);
    assert_eq!(extract(&wrapped), node);

    let json = reply.trim();
    let (cut, _) = json.char_indices().nth(json.chars().count() / 2).unwrap();
    assert_eq!(extract::<Value>(&json[..cut]), Err(ExtractError::Truncated));
});
