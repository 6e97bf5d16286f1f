//! The pool beside its peers in virtual time, and under tokio's cooperative budget.

mod cooperation;
mod makespan;
