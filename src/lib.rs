//! A small LSM key-value store whose Bloom filters skip SSTables, and that counts the reads they save.
//!
//! ```
//! use skipstone::{Db, WriteBatch};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! let db = Db::open(dir.path().join("places"))?;
//! let mut batch = WriteBatch::new();
//! batch.put("bern", "CH");
//! batch.put("oslo", "NO");
//! db.write(batch)?;
//! db.flush()?;
//!
//! assert_eq!(db.get("oslo")?.unwrap(), "NO");
//! assert_eq!(db.range("c"..).next().unwrap()?.0, "oslo");
//! assert_eq!(db.get("lima")?, None);
//! assert_eq!(db.stats().filter_skips, 1); // That miss read no block.
//! # Ok::<(), skipstone::Error>(())
//! ```
//!
//! A write goes to a log and to a sorted memtable. A full memtable becomes a table: a file that never
//! changes, with a filter of its keys. Tables are compacted in the background. A look-up asks each
//! table's filter first, and reads the table only if the answer is "maybe".
//!
//! | To | See |
//! |---|---|
//! | Read and write | [`Db`], [`WriteBatch`], [`Iter`], [`Snapshot`], [`Transaction`] |
//! | Keep several sets of keys, let keys expire, or load in bulk | [`Db::keyspace`], [`Db::put_until`], [`Db::ingest`] |
//! | Choose durability, filters, compaction and memory | [`Options`], [`FilterPolicy`] |
//! | See what the store does | [`Stats`], [`Explanation`], [`ScanExplanation`], [`inspect`] |
//! | Use a Bloom filter without a store | [`filter`] |
//!
//! The library is synchronous, and prints nothing: events go to the `log` crate. `docs/library.md`
//! in the repository covers memory, limits, backup and async code.
//!
//! # Features
//!
//! - `cli`, on by default, builds the `skipstone` command. Embedders can turn it off.
//! - `internals` lets this repository's benches and fuzz targets reach inside. It is unstable.

mod api;
mod blob;
mod compaction;
mod counters;
mod cpu;
mod cursor;
mod env;
mod error;
pub mod filter;
mod format;
pub mod inspect;
#[cfg(any(test, feature = "internals"))]
pub mod internals;
mod memtable;
mod options;
mod range_tombstone;
mod read;
mod samples;
mod stats;
mod store;
mod table;
#[cfg(test)]
mod testing;
mod text;
mod version;
mod wal;

pub use api::{
    BatchOn, Db, Iter, KeyRange, Keys, Snapshot, Transaction, TransactionOn, TransactionView,
    WriteBatch,
};
pub use bytes::Bytes;
pub use env::ReadMode;
pub use error::{Error, Result};
pub use filter::policy::{FilterEstimate, FilterKind, FilterPolicy, PrefixRule};
pub use format::{Compression, HiddenBy, MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use options::{Compaction, Durability, KeyspaceOptions, Options};
pub use read::{Outcome, RangeEstimate, RunScan, ScanOutcome};
pub use stats::{
    BlockFetch, Explanation, Probe, ReadsBucket, RunStats, ScanExplanation, Stats, Step, TableStep,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/scans.md")]
struct LibraryGuide;
