//! Plays a library that is built on fanlane. Its caller brings the model and the clock, and it
//! names no executor. It offers the same work in each of the ways that a library can take them.

use std::time::Duration;

use fanlane::{BoxBatch, BoxClock, BoxMapped, BoxTask, LocalBoxTask};
use fanlane::{Clock, Failure, Runner, Task, Work, once};
use fanlane_llm::{BoxModel, Complete, ModelError, llm_task};

/// What a model makes of a ticket.
#[derive(Debug, PartialEq, serde::Deserialize)]
pub struct Triage {
    /// From 1 to 3.
    pub priority: u8,
}

/// A verdict on each ticket, or the first failure.
pub type Triaged = Result<Vec<Triage>, Failure<ModelError>>;

fn ask(
    model: impl Complete,
    prompt: String,
) -> Task<impl Work<Output = Triage, Error = ModelError>> {
    llm_task::<Triage>("triage", model, prompt).validate(|triage| match triage.priority {
        1..=3 => Ok(()),
        _ => Err("the priority is from 1 to 3"),
    })
}

fn prompt(ticket: &str) -> String {
    format!("Give this ticket a priority, as JSON: {ticket}")
}

/// Generic, so that its future is `Send` exactly when the model and the clock are.
///
/// # Errors
/// If a ticket fails after its retries.
pub async fn triage(model: impl Complete, clock: impl Clock, tickets: &[&str]) -> Triaged {
    let runner = Runner::new(clock).concurrency(8).timeout(Duration::from_secs(30));
    runner.parallel(tickets.iter().map(|ticket| ask(&model, prompt(ticket)))).fail_fast().await
}

/// Has no type parameter, and follows the policy of its caller's runner.
#[derive(Clone, Debug)]
pub struct Desk {
    model: BoxModel<'static>,
    runner: Runner<BoxClock>,
}

impl Desk {
    /// A desk that asks `model`.
    pub fn new(model: BoxModel<'static>, runner: Runner<BoxClock>) -> Self {
        Self { model, runner }
    }

    /// Triages `tickets`, and then runs tasks of the caller's own in the same batch.
    ///
    /// # Errors
    /// If a task fails after its retries.
    pub async fn triage<'a>(
        &self,
        tickets: &[&str],
        extra: Vec<BoxTask<'a, Triage, ModelError>>,
    ) -> Triaged {
        let own = tickets.iter().map(|ticket| ask(self.model.clone(), prompt(ticket)).boxed());
        self.runner.parallel(own.chain(extra)).fail_fast().await
    }
}

/// One ticket as a task for the caller's own run, with a model that need not be `Send`.
pub fn local_task<'a>(
    model: impl Complete + 'a,
    ticket: &str,
) -> LocalBoxTask<'a, Triage, ModelError> {
    ask(model, prompt(ticket)).boxed_local()
}

/// Triage that has not begun. A batch is a field here, and the caller chooses how to take its results.
#[derive(Debug)]
pub struct Backlog<'a> {
    /// A verdict on each ticket.
    pub verdicts: BoxBatch<'a, Triage, ModelError>,
    /// The number of words in each.
    pub lengths: BoxMapped<'a, usize>,
}

impl Desk {
    /// The work on `tickets`, which it borrows.
    pub fn backlog<'a>(&'a self, tickets: &'a [&str]) -> Backlog<'a> {
        let verdicts = self
            .runner
            .pipeline(tickets)
            .stage(|ticket| once("prompt", async { Ok(prompt(ticket)) }))
            .stage(|prompt| ask(self.model.clone(), prompt));
        let lengths = fanlane::map(tickets, 8, |ticket| async { ticket.split(' ').count() });
        Backlog { verdicts: verdicts.into_boxed(), lengths: lengths.into_boxed() }
    }
}
