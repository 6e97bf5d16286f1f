//! What is known and learned about a service, as plain state machines that are given the time.

mod headroom;
mod latency;
mod learning;
mod limits;
mod mean;
mod meter;
mod noise;
mod pace;
mod plan;
mod rates;
mod throttle;
mod visit;

pub(crate) use latency::LatencyWindow;
pub(crate) use limits::Limits;
pub(crate) use mean::Mean;
pub(crate) use pace::{MILLISECOND, SECOND};
pub(crate) use visit::{Caller, Stamp};
