//! What a transaction has written to one keyspace and read from it, and whether another write has
//! touched what it read.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{DeadRanges, SuperVersion};
use crate::cursor::Cursor;
use crate::error::Result;
use crate::filter::key_hash;
use crate::format::Direction::{self, Backward, Forward};
use crate::format::{Bounds, Sequence, is_less};
use crate::memtable::Memtable;
use crate::range_tombstone::RangeTombstone;
use crate::table::TableSource;

/// A transaction numbers its own writes from here, so that they are newer than any write in the store.
pub(super) const OWN_SEQUENCES: Sequence = 3 << 62;

/// A transaction's writes to one keyspace. A clone goes on showing those made until then.
#[derive(Clone)]
pub(crate) struct OwnWrites {
    pub memtable: Arc<Memtable>,
    pub last_sequence: Sequence,
    /// The ranges that are dead only because of these writes (see `dead_ranges.rs`).
    pub(super) dead_ranges: Arc<DeadRanges>,
}

impl OwnWrites {
    pub fn new() -> Self {
        let memtable = Arc::new(Memtable::new(0));
        Self { memtable, last_sequence: OWN_SEQUENCES, dead_ranges: Arc::default() }
    }
}

/// What a transaction has read from one keyspace.
#[derive(Default)]
pub(crate) struct ReadSet {
    pub keys: HashSet<Box<[u8]>>,
    /// The key ranges that scans have read. None is empty.
    ranges: Vec<Bounds>,
}

/// An iterator's link to its transaction, which may commit while the iterator lives.
pub(crate) struct ScanRecorder {
    reads: Arc<Mutex<ReadSet>>,
    range: Arc<Bounds>,
    /// Where the read set has the range that the scan's front has passed, and that of its back.
    indexes: [Option<usize>; 2],
}

impl ScanRecorder {
    pub fn new(reads: Arc<Mutex<ReadSet>>, range: Arc<Bounds>) -> Self {
        let mut set = reads.lock();
        // A live recorder knows its ranges by their indexes, so merge only if there is no other.
        if Arc::strong_count(&reads) == 2 && set.ranges.len() == set.ranges.capacity() {
            set.merge();
            // Room for as many again keeps the merges' total time linear.
            let len = set.ranges.len();
            set.ranges.reserve(len);
        }
        drop(set);
        Self { reads, range, indexes: [None; 2] }
    }

    pub fn restart(&mut self, range: Arc<Bounds>) {
        (self.range, self.indexes) = (range, [None; 2]);
    }

    /// Records that one end of the scan has come to `key`, or with `None` that no key is left.
    pub fn reach(&mut self, key: Option<&[u8]>, direction: Direction) {
        let (ranges, index) =
            (&mut self.reads.lock().ranges, &mut self.indexes[direction as usize]);
        if index.is_none() && !self.range.is_empty() {
            *index = Some(ranges.len());
            ranges.push(Bounds::clone(&self.range));
        }
        // After the commit the index may be stale, and then nothing reads the ranges.
        let Some(passed) = index.and_then(|index| ranges.get_mut(index)) else { return };
        match (key, direction) {
            (None, _) => passed.clone_from(&self.range),
            (Some(key), Backward) => key.clone_into(&mut passed.start),
            (Some(key), Forward) => {
                let end = passed.end.get_or_insert_default();
                key.clone_into(end);
                end.push(0);
            }
        }
    }
}

impl ReadSet {
    /// Sorts the ranges, and joins those that touch.
    fn merge(&mut self) {
        self.ranges.sort_by(|a, b| a.start.iter().cmp(&b.start));
        self.ranges.dedup_by(|next, merged| {
            let touches = merged.end.as_ref().is_none_or(|end| !is_less(end, &next.start));
            if touches {
                merged.end = merged.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
            }
            touches
        });
    }

    /// Whether any write after `sequence` has touched what was read. The caller holds the write lock.
    pub fn has_changed(&mut self, view: &SuperVersion, sequence: Sequence) -> Result<bool> {
        self.merge();
        let tombstones = view.range_tombstones();
        for deleted in tombstones.iter().rev().take_while(|newer| newer.sequence > sequence) {
            let at = self.ranges.partition_point(|range| range.ends_before(&deleted.range.start));
            if self.ranges.get(at).is_some_and(|range| range.overlaps(&deleted.range)) {
                return Ok(true);
            }
        }
        let keys = self.keys.iter().map(|key| view.has_key_changed(key, sequence));
        let ranges = self.ranges.iter().map(|range| view.has_newer_entry(range, sequence));
        keys.chain(ranges).find(|changed| !matches!(changed, Ok(false))).unwrap_or(Ok(false))
    }
}

impl SuperVersion {
    /// Whether `key` has been written since `sequence`, at which the caller holds a snapshot.
    fn has_key_changed(&self, key: &[u8], sequence: Sequence) -> Result<bool> {
        let is_newer_in = |memtable: &Arc<Memtable>| {
            let newest = || memtable.get(key, key_hash(key), Sequence::MAX, |entry| entry.sequence);
            memtable.last_sequence() > sequence && newest() > Some(sequence)
        };
        let all_runs = 0..self.version.runs.len();
        Ok(self.memtables.iter().any(is_newer_in)
            || self.range_deleted_at(key, Sequence::MAX) > sequence
            || self.version.find_newer(all_runs, key, sequence, Sequence::MAX)?.is_some())
    }

    /// Whether any key in `range` has an entry newer than `sequence`. It passes over the memtables, tables
    /// and blocks that have nothing newer, and those are usually all.
    fn has_newer_entry(&self, range: &Bounds, sequence: Sequence) -> Result<bool> {
        if self.memtables.iter().any(|memtable| memtable.has_newer(range, sequence)) {
            return Ok(true);
        }

        // Skipping this leaves only the newer entries.
        let older = RangeTombstone { range: range.clone(), sequence: sequence + 1 };
        for run in &self.version.runs {
            let tables = run.overlapping(range);
            if run.tables[tables.clone()].iter().all(|table| table.properties.newest <= sequence) {
                continue;
            }
            let source = TableSource::new(&run.tables, tables, range.clone().into(), Forward, None);
            let mut cursor = Cursor::new(source);
            cursor.advance()?;
            while let Some(entry) = cursor.entry().filter(|entry| !range.ends_before(entry.key)) {
                if entry.sequence > sequence {
                    return Ok(true);
                }
                cursor.skip(&older)?;
            }
        }
        Ok(false)
    }
}
