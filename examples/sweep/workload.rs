//! What is measured. Change this file, and `VERSION` with it, to sweep your own job.

use std::time::Duration;

use fanlane::testing::SimProfile;
use fanlane_llm::Request;

/// Stored with the measurements, so that only like is compared with like.
pub(crate) const VERSION: &str = "order numbers v1";

/// The request of the unit at `index`.
pub(crate) fn request(index: usize, max_tokens: u32) -> Request {
    // With examples to follow, even a very small model keeps to the number.
    Request::new("Order 2046 is late.")
        .system("Reply with the order number alone.")
        .assistant("2046")
        .user("Order 7315 is late.")
        .assistant("7315")
        .user(format!("Order {} is late.", order_number(index)))
        .max_tokens(max_tokens)
}

/// The acceptance check.
pub(crate) fn is_right(index: usize, reply: &str) -> bool {
    reply.contains(&order_number(index).to_string())
}

fn order_number(index: usize) -> usize {
    1_000 + index * 7_919 % 9_000
}

/// The simulated model's answer.
pub(crate) fn simulate(request: &Request) -> String {
    let question = request.messages.last().map_or("", |message| &message.text);
    question.chars().filter(char::is_ascii_digit).collect()
}

/// A provider that serves 8 calls at a time, queues 4 more, and refuses the rest.
pub(crate) fn simulated_provider() -> SimProfile {
    SimProfile::new()
        .latency(Duration::from_secs(1), 0.5)
        .queue_above(8)
        .refuse_above(12)
        .server_errors(0.005)
}
