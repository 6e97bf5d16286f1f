//! The runner: the one attempt machine, and the state that a run's tasks share.
//!
//! Start at `machine`, which takes a task through its phases. `lookup`, `admission` with `waiting`,
//! `attempt` with `hedging`, and `retry` each have one of those phases. None of them is generic:
//! `job` is the only part that knows a task's types.

mod admission;
mod alarm;
mod attempt;
mod automatic;
mod builder;
mod concurrency;
mod event;
mod gates;
mod hedging;
mod job;
mod journal;
mod lane;
mod lookup;
mod machine;
mod panics;
mod policy;
mod retry;
mod run;
mod scope;
mod services;
#[cfg(feature = "serde")]
mod settings;
mod settled;
mod state;
mod task_state;
mod timers;
mod trace;
mod waiting;

pub use builder::Runner;
pub use event::{Event, Step};
pub use job::TaskJob;
pub use lane::{JobContext, Vacancy};
pub use run::{Listed, Open, Plan, Rest, Run};
#[cfg(feature = "serde")]
pub use settings::Settings;
pub use settled::Settled;

pub(crate) use panics::catching;
pub(crate) use policy::{Observer, Policy};
pub(crate) use scope::Nesting;
pub(crate) use settled::Record;
pub(crate) use state::RunState;
