//! Bloom filters that work without a store.

pub(crate) mod hash;
mod public;

pub use public::*;
