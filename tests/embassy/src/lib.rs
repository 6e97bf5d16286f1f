//! The manual's page on Embassy, so that its program runs as a doctest.

#[cfg(all(doctest, feature = "host"))]
#[doc = include_str!("../../../docs/embassy.md")]
mod manual {}
