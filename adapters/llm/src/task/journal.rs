//! A model task's replies in its runner's journal.

use alloc::string::ToString;
use core::task::{Context, Poll, ready};

use fanlane::journal::{Content, Ticket};
use fanlane::work::{Call, Lookup};

use super::exchange::Exchange;
use crate::{Completion, ModelError, ModelInfo, StopReason};

/// Gives the reply that an earlier run kept, read as if it had just come.
pub(super) fn poll_lookup<T>(
    ticket: &mut Ticket,
    exchange: &mut Exchange<'_, T>,
    model: &ModelInfo,
    call: &mut Call<'_>,
    cx: &mut Context<'_>,
) -> Poll<Lookup<T, ModelError>> {
    // The caller's request, without the cap or the correction that the library may add.
    let describe = |content: &mut Content| {
        if model.name.is_empty() {
            return Err("a journal tells models apart by name; see `Complete::named`".into());
        }
        content.part("model").part(&*model.name).part(&*model.address);
        exchange.dialogue.request().write_identity(|bytes| _ = content.raw(bytes));
        Ok(())
    };
    Poll::Ready(ready!(ticket.poll_lookup(call, cx, describe)).map(|found| {
        let reply: Completion = found?;
        call.served_by(reply.model.as_deref().unwrap_or(&model.name));
        exchange.on_kept_reply(reply, model)
    }))
}

/// Only a whole reply is kept, since no reader or validator could accept another.
pub(super) fn propose(ticket: &mut Ticket, reply: &Completion) {
    if matches!(reply.stop, StopReason::Finished | StopReason::ToolCalls) {
        ticket.propose(|| serde_json::to_string(reply).map_err(|error| error.to_string()));
    }
}
