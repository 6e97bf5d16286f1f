//! Shared parts of the cross-crate suites and the benchmarks.

#[cfg(doctest)]
mod manual;
