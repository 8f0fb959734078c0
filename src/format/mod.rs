//! The pieces that every file is made of, and the size limits that follow from them.
//! docs/format.md has the whole layout.

mod codec;
mod compression;
mod entry;
mod key;
mod op;
mod search_tree;

use std::ops::RangeInclusive;

pub(crate) use codec::*;
pub use compression::*;
pub use entry::*;
pub use key::*;
pub(crate) use op::*;
pub(crate) use search_tree::SearchTree;

/// The longest key: 65,535 bytes.
pub const MAX_KEY_BYTES: usize = 65_535;
/// The longest value: 256 MiB.
pub const MAX_VALUE_BYTES: usize = 256 << 20;
/// The largest batch: 512 MiB, counting 3 to 9 bytes for each write beside its key and value.
pub const MAX_BATCH_BYTES: usize = 512 << 20;
pub(crate) const KEYSPACE_NAME_BYTES: RangeInclusive<usize> = 1..=255;
pub(crate) const BITS_PER_KEY: RangeInclusive<f64> = 1.0..=64.0;
