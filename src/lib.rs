//! A small LSM key-value store whose Bloom filters skip SSTables.

mod codec;
mod error;
pub mod filter;

pub use bytes::Bytes;
pub use error::{Error, Result};
