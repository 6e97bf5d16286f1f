//! What is known and learned about a service, as plain state machines that are given the time.
//!
//! After a failure the `controller` keeps the evidence, in `record`, `outage` and `witnesses`. From
//! that, `suspicion` says whether the task is at fault, and `blame` and `refusals` what becomes of it.
//! `breaker`, `congestion`, `timeouts` and `turns` hold the service's calls back.

mod blame;
mod breaker;
mod clusters;
mod congestion;
mod controller;
mod estimate;
mod fault;
mod headroom;
mod limits;
mod meter;
mod outage;
mod pace;
mod patience;
mod positions;
mod rates;
mod record;
mod refusals;
mod sample;
mod search;
mod sizes;
mod suspicion;
mod timeouts;
mod troubled;
mod turns;
mod visit;
mod window;
mod witnesses;

pub(crate) use blame::{Case, FaultRuling, Judgement};
pub(crate) use controller::Controller;
pub(crate) use fault::{Fault, History, Trouble};
pub(crate) use limits::Limits;
pub(crate) use outage::{LONG_PATIENCE, Patience};
pub(crate) use pace::{MILLISECOND, SECOND};
pub(crate) use search::FIRST_LIMIT;
pub(crate) use sizes::Size;
pub(crate) use visit::{Caller, Stamp};
