//! The part of a shared gate that depends on its kind.

use fanlane::gate::{Outcome, Pass, Refusal, Request};

use crate::link::Call;

/// What a resource and a budget do differently.
pub(crate) trait RemoteLimit: Send + 'static {
    type Claim: Copy + Send;

    fn claim(&mut self, name: &str, request: &Request<'_>) -> Result<Self::Claim, Refusal>;
    /// The least of the gate's capacity that must be free for `claim`, by what is known now.
    fn need(&self, claim: &Self::Claim) -> u64;
    /// A call with its keys and no arguments.
    fn call(&self, name: &str, session: &str) -> Call;
    /// Adds this process's state, and as many of `claims` as may be asked now. Returns how many.
    fn write(&mut self, call: &mut Call, claims: &[Asked<Self::Claim>]) -> usize;
    /// The server has what was last written. Takes what its reply says before the verdicts, and
    /// returns those.
    fn acknowledge<'a>(&mut self, reply: &'a [i64]) -> &'a [i64] {
        reply
    }
    /// Acts on the server's verdict, given at its time `at`: `None` admits, and otherwise the
    /// number is what is left.
    fn answer(
        &mut self,
        name: &str,
        claim: &Self::Claim,
        left: Option<u64>,
        at: u64,
    ) -> Result<Pass, Refusal>;
    /// Takes back a pass that no task was given.
    fn withdraw(&mut self, pass: Pass);
    fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>);

    /// Whether the server keeps something for this process even while it has no pass.
    fn needs_lease(&self) -> bool {
        false
    }

    /// Whether a pass is for a moment in time, and must be used soon.
    fn is_timed(&self) -> bool {
        false
    }
}

/// A claim as it goes to the server.
pub(crate) struct Asked<C> {
    pub(crate) claim: C,
    /// Whether others may be waiting for its task.
    pub(crate) is_awaited: bool,
}
