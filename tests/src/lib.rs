//! Shared parts of the cross-crate suites and the benchmarks.
