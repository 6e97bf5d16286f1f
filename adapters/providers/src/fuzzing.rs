//! The reading of responses without a connection, for the fuzz target.

use fanlane_llm::Completion;

use crate::exchange::reader::Reader;
use crate::protocol::{Context, Protocol, Reply};

/// The completion in a response that arrives in these pieces, if it has one.
pub fn read<'a, P: Protocol>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<Completion> {
    let mut reader = Reader::<P::Reply>::new(1 << 20, None);
    pieces.into_iter().try_for_each(|piece| reader.feed(piece)).ok()?;
    reader.end().ok()?;
    let usage = reader.reply.usage();
    let mut completion =
        reader.take_completion(&Context { origin: "", turn: 1, accepted: &[] }).ok()?;
    completion.usage = usage;
    Some(completion)
}
