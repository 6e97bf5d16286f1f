//! Rate limits, budgets and caps on concurrent calls that several processes share through Redis
//! or Valkey. They are gates, and are used as fanlane's own are.
//!
//! ```no_run
//! use fanlane::{Rate, Usage, task};
//! use fanlane_redis::Redis;
//!
//! # async fn example() -> Result<(), fanlane_redis::Error> {
//! let redis = Redis::connect("redis://127.0.0.1").await?;
//! let provider = redis.resource("anthropic", 32).rate(Rate::requests_per_minute(4_000));
//! let budget = redis.token_budget("acme");
//! let runner = fanlane_tokio::runner().using(&provider).budget(&budget);
//!
//! let ask = task("ask", |_| async { Ok::<_, ()>("yes") }).estimate(Usage::tokens(1_500));
//! let settled = runner.run(ask).await;
//! redis.flush().await?;
//! # Ok(())
//! # }
//! ```
//!
//! While a gate has anything to do, it runs one background task on tokio or smol. That task
//! makes the gate's round trips, and renews its lease.
//!
//! A decision is one atomic script call, on the server's clock. A gate has one call on its way at a
//! time, which carries its releases and asks for up to 128 tasks. While tasks wait, it asks again
//! when the rate will allow, or else at least every 50 ms. While a gate is full, one more task
//! looks for circles of waits. It calls a server only if holders of shared gates are among those that wait.

mod budget;
mod circles;
mod client;
mod client_state;
mod driver;
mod error;
mod gate;
mod journal;
mod limit;
mod link;
mod resource;
mod runtime;
mod told;

pub use budget::{Balance, SharedBudget};
pub use client::Redis;
pub use error::Error;
/// The version of the redis crate whose connections [`Redis::with_connection`] takes.
pub use redis;
pub use resource::SharedResource;
