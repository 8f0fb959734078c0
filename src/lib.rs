//! A small LSM key-value store whose Bloom filters skip SSTables.

mod codec;
mod counters;
mod cpu;
mod entry;
mod error;
mod key;
mod limits;

mod compaction;
#[cfg(test)]
mod crash;
mod db;
pub mod filter;
mod fs;
pub mod inspect;
#[cfg(any(test, feature = "internals"))]
pub mod internals;
mod iter;
mod memtable;
mod table;
mod version;
mod wal;

pub use bytes::Bytes;
pub use db::{
    BlockFetch, Db, Durability, Explanation, Iter, KeyRange, Options, Outcome, Probe, ReadsBucket,
    RunStats, Snapshot, Stats, Step, TableStep, WriteBatch,
};
pub use error::{Error, Result};
pub use filter::policy::{FilterEstimate, FilterKind, FilterPolicy, PrefixRule};
pub use fs::ReadMode;
pub use limits::{MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use table::Compression;
pub use version::Compaction;
