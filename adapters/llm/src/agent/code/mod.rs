//! The types of an agent's models and functions. Programs seldom name them: a function that makes
//! an agent returns a [boxed](super::Agent::boxed) one.
//!
//! They are kept as they are and not boxed, so an agent is `Send` exactly if all of them are.
//! All else about an agent is plain data, which refers to each by its position, or *slot*.

mod boxed;
mod leaves;

use alloc::{string::String, vec::Vec};
use core::future::Pending;
use core::pin::Pin;
use core::task::{Context, Poll};

use serde_json::Value;

#[cfg(target_has_atomic = "ptr")]
pub use boxed::Boxed;
pub use boxed::LocalBoxed;
pub use leaves::{Function, FunctionCall, Hook, Model};

use crate::{Completion, ModelError, ModelInfo, Request};

type Replied = Result<Completion, ModelError>;

/// A function's value or error, as text.
pub(super) type Returned = Result<String, String>;

const OTHER_KIND: &str = "a slot is used only as what was put into it";

/// The models, functions and hooks of an agent or a tool, with those of its subagents.
///
/// Its methods are not part of the public interface.
pub trait Code {
    /// A call of one of the models.
    type Reply: Future<Output = Replied>;
    /// A call of one of the functions.
    type Call: Future<Output = Returned>;

    #[doc(hidden)]
    fn slots(&self) -> usize {
        1
    }

    #[doc(hidden)]
    fn info(&self, _slot: usize) -> &ModelInfo {
        unreachable!("{OTHER_KIND}")
    }

    #[doc(hidden)]
    fn complete(&self, _slot: usize, _request: Request) -> Self::Reply {
        unreachable!("{OTHER_KIND}")
    }

    /// Starts a function, unless the arguments do not fit its type.
    #[doc(hidden)]
    fn call(&self, _slot: usize, _arguments: &Value) -> Result<Self::Call, String> {
        unreachable!("{OTHER_KIND}")
    }

    #[doc(hidden)]
    fn allow(&self, _slot: usize, _tool: &str, _arguments: &Value) -> Result<(), String> {
        unreachable!("{OTHER_KIND}")
    }
}

/// The future of a kind of call that a piece of code never makes.
type Never<T> = Pending<T>;

impl<A: Code, B: Code> Code for (A, B) {
    type Reply = Either<A::Reply, B::Reply>;
    type Call = Either<A::Call, B::Call>;

    fn slots(&self) -> usize {
        self.0.slots() + self.1.slots()
    }

    fn info(&self, slot: usize) -> &ModelInfo {
        match slot.checked_sub(self.0.slots()) {
            None => self.0.info(slot),
            Some(slot) => self.1.info(slot),
        }
    }

    fn complete(&self, slot: usize, request: Request) -> Self::Reply {
        match slot.checked_sub(self.0.slots()) {
            None => Either { side: Side::First { future: self.0.complete(slot, request) } },
            Some(slot) => Either { side: Side::Second { future: self.1.complete(slot, request) } },
        }
    }

    fn call(&self, slot: usize, arguments: &Value) -> Result<Self::Call, String> {
        Ok(match slot.checked_sub(self.0.slots()) {
            None => Either { side: Side::First { future: self.0.call(slot, arguments)? } },
            Some(slot) => Either { side: Side::Second { future: self.1.call(slot, arguments)? } },
        })
    }

    fn allow(&self, slot: usize, tool: &str, arguments: &Value) -> Result<(), String> {
        match slot.checked_sub(self.0.slots()) {
            None => self.0.allow(slot, tool, arguments),
            Some(slot) => self.1.allow(slot, tool, arguments),
        }
    }
}

impl<K: Code> Code for Vec<K> {
    type Reply = K::Reply;
    type Call = K::Call;

    fn slots(&self) -> usize {
        self.iter().map(K::slots).sum()
    }

    fn info(&self, slot: usize) -> &ModelInfo {
        let (code, slot) = find(self, slot);
        code.info(slot)
    }

    fn complete(&self, slot: usize, request: Request) -> K::Reply {
        let (code, slot) = find(self, slot);
        code.complete(slot, request)
    }

    fn call(&self, slot: usize, arguments: &Value) -> Result<K::Call, String> {
        let (code, slot) = find(self, slot);
        code.call(slot, arguments)
    }

    fn allow(&self, slot: usize, tool: &str, arguments: &Value) -> Result<(), String> {
        let (code, slot) = find(self, slot);
        code.allow(slot, tool, arguments)
    }
}

/// The item that has `slot`, and which of its own slots that is.
fn find<K: Code>(items: &[K], mut slot: usize) -> (&K, usize) {
    for item in items {
        match slot.checked_sub(item.slots()) {
            None => return (item, slot),
            Some(rest) => slot = rest,
        }
    }
    unreachable!("{OTHER_KIND}")
}

pin_project_lite::pin_project! {
    /// A call into one side of a pair.
    #[derive(Debug)]
    pub struct Either<A, B> {
        #[pin]
        side: Side<A, B>,
    }
}

pin_project_lite::pin_project! {
    #[project = PinnedSide]
    #[derive(Debug)]
    enum Side<A, B> {
        First { #[pin] future: A },
        Second { #[pin] future: B },
    }
}

impl<A: Future, B: Future<Output = A::Output>> Future for Either<A, B> {
    type Output = A::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A::Output> {
        match self.project().side.project() {
            PinnedSide::First { future } => future.poll(cx),
            PinnedSide::Second { future } => future.poll(cx),
        }
    }
}
