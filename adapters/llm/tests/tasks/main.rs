//! Model tasks against scripted models, in virtual time.

mod accounting;
mod caps;
mod dialects;
mod listening;
mod parts;
mod requests;
mod retries;
mod routing;
mod schemas;
mod spans;

use std::cell::RefCell;
use std::future::{Ready, ready};

use fanlane::testing::VirtualClock;
use fanlane::{Settled, Task, Usage, Work};
use fanlane_llm::{Complete, Completion, ErrorKind, ModelError, Request};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
struct Rating {
    stars: u8,
}

type Reply = Result<Completion, ErrorKind>;

/// Gives its replies in turn, then repeats the last, and keeps the requests.
struct Script {
    replies: Vec<Reply>,
    requests: RefCell<Vec<Request>>,
}

impl Script {
    fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self { replies: Vec::from_iter(replies), requests: RefCell::default() }
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.borrow().clone()
    }
}

impl Complete for Script {
    type Future = Ready<Result<Completion, ModelError>>;

    fn complete(&self, request: Request) -> Self::Future {
        let mut requests = self.requests.borrow_mut();
        let reply = self.replies[requests.len().min(self.replies.len() - 1)].clone();
        requests.push(request);
        ready(reply.map_err(|kind| ModelError::new(kind, format!("scripted {kind:?}"))))
    }
}

/// A finished reply that used 10 tokens in and 5 out.
fn says(text: &str) -> Reply {
    Ok(Completion::new(text).used(Usage::model_call(10, 5)))
}

fn run<W: Work>(task: Task<W>) -> Settled<W::Output, W::Error> {
    let clock = VirtualClock::new();
    clock.block_on(clock.runner().run(task))
}
