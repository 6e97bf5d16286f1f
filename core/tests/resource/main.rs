//! `Resource`, `Rate` and throttling, in virtual time.
#![cfg(not(fanlane_loom))]

mod chaos;
mod crowds;
mod deadlines;
mod fairness;
mod latency;
mod overload;
mod permits;
mod rates;
mod scenario;
mod support;
mod throttling;
mod unpolled;
