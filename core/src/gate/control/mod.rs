//! What is known and learned about a service, as plain state machines that are given the time.

mod headroom;
mod learning;
mod limits;
mod mean;
mod meter;
mod noise;
mod pace;
mod plan;
mod rates;
mod sample;
mod search;
mod throttle;
mod visit;
mod window;

pub(crate) use limits::Limits;
pub(crate) use mean::Mean;
pub(crate) use pace::{MILLISECOND, SECOND};
pub(crate) use search::FIRST_LIMIT;
pub(crate) use visit::{Caller, Stamp};
