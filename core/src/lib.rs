//! Runs many fallible async jobs, a bounded number at a time.
#![no_std]
