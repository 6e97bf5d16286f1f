//! The runner: the one attempt loop, and the state that a run's tasks share.

mod admission;
mod attempts;
mod builder;
mod convoys;
mod event;
mod flight;
mod job;
mod lane;
mod ledger;
mod policy;
mod retry;
mod run;
mod seats;
#[cfg(feature = "serde")]
mod settings;
mod settled;
mod state;
mod timers;
mod trace;

pub use builder::Runner;
pub use event::{Event, Step};
#[cfg(feature = "serde")]
pub use settings::Settings;
pub use settled::Settled;

pub(crate) use flight::catching;
pub(crate) use job::TaskJob;
pub(crate) use lane::Lane;
pub(crate) use policy::{Observer, Policy};
pub(crate) use run::{Listed, Open, Plan, Rest, Run};
pub(crate) use settled::Record;
pub(crate) use state::RunState;
