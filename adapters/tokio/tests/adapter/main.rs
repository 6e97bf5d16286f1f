//! What is particular to tokio. The conformance suite covers what every executor shares.

mod cancel;
mod clock;
mod stream;
mod threads;
