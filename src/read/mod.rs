//! Reading one keyspace. Start with `get.rs`.
//!
//! Everything here is a function of a [`SuperVersion`] and a *read point*: the sequence number that
//! a reader sees up to, and the time by which it judges deadlines. Nothing here knows of the store,
//! or waits for a write to the disk.

mod dead_ranges;
mod get;
mod get_outcome;
mod multi_get;
mod scan;
mod scan_outcome;
mod transaction;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use dead_ranges::DeadRanges;
pub(crate) use get::{Lookup, get};
pub(crate) use get_outcome::Observer;
pub(crate) use multi_get::multi_get;
pub(crate) use scan::{Scan, ScanInput};
pub use scan_outcome::RunScan;
pub(crate) use scan_outcome::{MIN_WASTED_READS, WastedReads};
pub(crate) use transaction::{OwnWrites, ReadSet, ScanRecorder};

use crate::blob::blob_bytes;
use crate::counters::Counters;
pub use crate::counters::{Outcome, ScanOutcome};
use crate::format::{Bounds, Sequence};
use crate::memtable::Memtable;
use crate::range_tombstone::RangeTombstones;
use crate::version::Version;

/// Everywhere that a keyspace's keys can be: its memtables and its version. Holding it keeps their files.
pub(crate) struct SuperVersion {
    /// Newest first. The first takes writes, and the others are immutable and wait to be flushed.
    pub memtables: Vec<Arc<Memtable>>,
    pub version: Arc<Version>,
    /// Set once a newer super-version has replaced this one. Later writes may then be missing from it.
    pub is_superseded: AtomicBool,
    pub wasted_reads: WastedReads,
    /// Key ranges in which scans found only deleted or expired keys. All of the keyspace's
    /// super-versions share them.
    pub dead_ranges: Arc<DeadRanges>,
}

impl SuperVersion {
    pub fn new(
        memtables: Vec<Arc<Memtable>>,
        version: Arc<Version>,
        dead: Arc<DeadRanges>,
    ) -> Self {
        let (is_superseded, wasted_reads) = Default::default();
        Self { memtables, version, is_superseded, wasted_reads, dead_ranges: dead }
    }

    pub fn counters(&self) -> &Counters {
        &self.version.context.counters
    }

    /// All the range tombstones so far, flushed or not.
    pub fn range_tombstones(&self) -> RangeTombstones {
        let mut all = self.version.range_tombstones.clone();
        for memtable in self.memtables.iter().rev() {
            all.0.extend(memtable.range_tombstones().0);
        }
        all
    }

    /// The sequence of the newest range tombstone over `key` up to `sequence`, or 0 if there is none. One
    /// that is no newer than `after` may be overlooked.
    pub fn range_deleted_at(&self, key: &[u8], after: Sequence, sequence: Sequence) -> Sequence {
        let newer = self.memtables.iter().filter(|memtable| memtable.last_sequence() > after);
        let flushed = Some(&self.version.range_tombstones).filter(|all| all.newest() > after);
        let flushed = flushed.map_or(0, |all| all.deleted_at(key, sequence));
        newer.map(|memtable| memtable.range_deleted_at(key, sequence)).fold(flushed, Sequence::max)
    }

    /// Estimates what `range` holds, from the indexes and a sample of the memtables.
    pub fn estimate(&self, range: &Bounds) -> RangeEstimate {
        if range.is_empty() {
            return RangeEstimate::default();
        }
        let tombstones = self.range_tombstones();
        let (mut keys, mut bytes) = (0.0, 0.0);
        for memtable in &self.memtables {
            memtable.sample_range(range, |entry, stands_for| {
                let deleted_at = tombstones.deleted_at(entry.key, Sequence::MAX);
                if !entry.value.is_tombstone() && deleted_at < entry.sequence {
                    keys += stands_for;
                    bytes += stands_for * (entry.encoded_len() as u64 + blob_bytes(entry)) as f64;
                } else if deleted_at == 0 && self.version.may_contain(0, entry.key) {
                    // This tombstone hides a key that a table will count.
                    keys -= stands_for;
                }
            });
        }
        for table in self.version.runs.iter().flat_map(|run| &run.tables[run.overlapping(range)]) {
            let first = table.first_key().max(&range.start);
            let last = table.last_key().min(range.end.as_deref().unwrap_or(table.last_key()));
            let (about, share) = (&table.properties, table.share_in(range));
            if !tombstones.cover_all([first, last], about.newest, Sequence::MAX) {
                // A tombstone is no key, and most likely hides one that an older table counts.
                keys += share * (about.keys as f64 - 2.0 * about.tombstones as f64);
                bytes += share * (table.file.len as f64 + table.blob_bytes() as f64);
            }
        }
        RangeEstimate { keys: keys.round() as u64, bytes: bytes.round() as u64 }
    }
}

/// About how much lies in a range: see [`Db::estimate`](crate::Db::estimate).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeEstimate {
    /// Keys.
    pub keys: u64,
    /// The space that they take, in tables, blob files and memtables.
    pub bytes: u64,
}
