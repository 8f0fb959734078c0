//! What a transaction has written to one keyspace and read from it, and whether another write has
//! touched what it read.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{DeadRanges, SuperVersion};
use crate::cursor::Cursor;
use crate::error::Result;
use crate::filter::key_hash;

use crate::format::{Bounds, Direction, Sequence, is_less, successor};
use crate::memtable::Memtable;
use crate::range_tombstone::RangeTombstone;
use crate::table::{ScanOptions, TableSource};

/// A transaction numbers its own writes from here, so that they are newer than any write in the store.
pub(super) const OWN_SEQUENCES: Sequence = 3 << 62;

/// A transaction's writes to one keyspace. A clone keeps its own `last_sequence`, so it does not see later
/// writes.
#[derive(Clone)]
pub(crate) struct OwnWrites {
    pub memtable: Arc<Memtable>,
    pub last_sequence: Sequence,
    /// Dead ranges (`dead_ranges.rs`) that may depend on these writes. Only this transaction may use them.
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
    /// A key may stand here more than once, until [`Self::add_key`] next sorts them.
    keys: Vec<Box<[u8]>>,
    /// The key ranges that ended scans have read, in order. No two of them touch.
    ranges: Vec<Bounds>,
    /// The scans that have not been merged into `ranges`.
    scans: Vec<Arc<Mutex<Progress>>>,
}

/// How far a scan has gone.
struct Progress {
    range: Arc<Bounds>,
    /// The last key that the scan's front has returned, and the last that its back has.
    last_keys: [Option<Vec<u8>>; 2],
    is_complete: bool,
}

/// An iterator's link to its transaction, which may commit while the iterator lives.
pub(crate) struct ScanRecorder {
    reads: Arc<Mutex<ReadSet>>,
    progress: Arc<Mutex<Progress>>,
}

impl ScanRecorder {
    pub fn new(reads: Arc<Mutex<ReadSet>>, range: Arc<Bounds>) -> Self {
        let progress = Progress { range, last_keys: [None, None], is_complete: false };
        let progress = Arc::new(Mutex::new(progress));
        reads.lock().add_scan(progress.clone());
        Self { reads, progress }
    }

    pub fn restart(&mut self, range: Arc<Bounds>) {
        *self = Self::new(self.reads.clone(), range);
    }

    /// Records that one end of the scan has come to `key`, or with `None` that no key is left.
    pub fn reach(&self, key: Option<&[u8]>, direction: Direction) {
        let progress = &mut *self.progress.lock();
        let Some(key) = key else { return progress.is_complete = true };
        key.clone_into(progress.last_keys[direction as usize].get_or_insert_default());
    }
}

impl ReadSet {
    pub fn add_key(&mut self, key: &[u8]) {
        if self.keys.len() == self.keys.capacity() {
            self.keys.sort();
            self.keys.dedup();
            self.keys.reserve(self.keys.len() + 16);
        }
        self.keys.push(key.into());
    }

    fn add_scan(&mut self, scan: Arc<Mutex<Progress>>) {
        if self.scans.len() == self.scans.capacity() {
            self.merge_scans(|scan| Arc::strong_count(scan) == 1);
            // With this much room, the next sort waits until the number of ranges could have doubled.
            self.scans.reserve(self.scans.len() + self.ranges.len() + 16);
        }
        self.scans.push(scan);
    }

    fn merge_scans(&mut self, has_ended: impl Fn(&Arc<Mutex<Progress>>) -> bool) {
        for scan in self.scans.extract_if(.., |scan| has_ended(scan)) {
            let Progress { range, last_keys: [front, back], is_complete } = &mut *scan.lock();
            let (start, end) = (|| range.start.clone(), || range.end.clone());
            if *is_complete && !range.is_empty() {
                self.ranges.push(Bounds::clone(range));
            }
            let front = front.as_deref().map(successor);
            self.ranges.extend(front.map(|after| Bounds { start: start(), end: Some(after) }));
            self.ranges.extend(back.take().map(|last| Bounds { start: last, end: end() }));
        }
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
        self.merge_scans(|_| true);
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
            || self.range_deleted_at(key, sequence, Sequence::MAX) > sequence
            || self.version.find_newer(all_runs, key, sequence, Sequence::MAX)?.is_some())
    }

    /// Whether any key in `range` has an entry newer than `sequence`. It looks only in the memtables,
    /// tables and blocks that have such a sequence. Usually none has, so no block is read.
    fn has_newer_entry(&self, range: &Bounds, sequence: Sequence) -> Result<bool> {
        if self.memtables.iter().any(|memtable| memtable.has_newer(range, sequence)) {
            return Ok(true);
        }

        // This temporary tombstone hides every entry up to `sequence`. The cursor uses it to pass old
        // blocks without reading them.
        let older = RangeTombstone { range: range.clone(), sequence: sequence + 1 };
        let options = ScanOptions { sequence: Sequence::MAX, use_filters: true, is_counted: false };
        for run in &self.version.runs {
            let tables = run.overlapping(range);
            if run.tables[tables.clone()].iter().all(|table| table.properties.newest <= sequence) {
                continue;
            }
            let (shared, way) = (Arc::new(range.clone()), Direction::Forward);
            let mut cursor =
                Cursor::new(TableSource::new(&run.tables, tables, shared, way, Some(options)));
            cursor.advance()?;
            while cursor.key().is_some_and(|key| !range.ends_before(key)) {
                if cursor.entry().is_some_and(|entry| entry.sequence > sequence) {
                    return Ok(true);
                }
                cursor.skip(&older)?;
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_are_read_again_and_again_take_bounded_room_and_none_is_lost() {
        let mut reads = ReadSet::default();
        (0..100_000u32).for_each(|read| reads.add_key(&(read * 7 % 100).to_be_bytes()));
        assert!(reads.keys.len() < 500);
        reads.keys.sort();
        reads.keys.dedup();
        assert_eq!(reads.keys, Vec::from_iter((0..100u32).map(|key| key.to_be_bytes().into())));
    }
}
