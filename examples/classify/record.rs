//! One ticket's result, as it is printed.

use fanlane::{FailureKind, Settled};
use fanlane_llm::ModelError;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{input::Ticket, label::Label};

#[derive(Serialize)]
pub(crate) struct Record<'a> {
    id: Option<&'a RawValue>,
    #[serde(flatten)]
    outcome: Outcome<'a>,
    attempts: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<'a> {
    Labelled { status: &'a str, value: &'a Label },
    Failed { status: FailureKind, error: String },
    BadLine { status: &'a str, error: &'a str, line: u64 },
}

impl<'a> Record<'a> {
    pub(crate) fn new(ticket: &'a Ticket, settled: &'a Settled<Label, ModelError>) -> Self {
        let outcome = match (&ticket.body, settled.result()) {
            (Err(error), _) => Outcome::BadLine { status: "bad_input", error, line: ticket.line },
            (_, Ok(value)) => Outcome::Labelled { status: "ok", value },
            (_, Err(failure)) => {
                Outcome::Failed { status: failure.kind(), error: failure.to_string() }
            }
        };
        Self { id: ticket.id.as_deref(), outcome, attempts: settled.usage().model_calls }
    }

    /// The label, if this run made no call for it.
    pub(crate) fn free_label(&self) -> Option<&Label> {
        match self.outcome {
            Outcome::Labelled { value, .. } if self.attempts == 0 => Some(value),
            _ => None,
        }
    }
}
