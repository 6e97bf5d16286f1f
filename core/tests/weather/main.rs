//! Jobs with default settings in bad weather, as seeded families of scenarios.
//!
//! Seed 0 of each family is its plainest case. `WEATHER_SEEDS=100..200` runs other seeds.

mod giving_up;
mod items;
mod last_calls;
mod limits;
mod outages;
mod services;
mod support;
