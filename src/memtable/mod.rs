//! The memtable: a keyspace's newest writes, sorted in memory until they are flushed to a table.
//!
//! Every version of a key is kept, so a reader finds the version for its *read point* (the sequence
//! number and time at which it reads) while the writer goes on. Only one thread at a time inserts.
//! The lock is never held for writing across I/O, and a small Bloom filter spares most look-ups
//! from taking the lock at all.

mod arena;
mod btree;
mod filter;
mod source;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use btree::BTree;
use filter::KeyFilter;
use parking_lot::RwLock;
pub(crate) use source::MemtableSource;

use crate::blob::BlobFile;
use crate::error::Result;
use crate::filter::{key_hash, reduce};
use crate::format::{Bounds, Direction, Entry, Op, Sequence};
use crate::range_tombstone::{RangeTombstone, RangeTombstones};
use crate::samples::{Sample, Sampler};

/// A new memtable reserves its memory and clears its filter up front, but for at most this many
/// bytes of entries.
const MAX_PREPARED_BYTES: usize = 256 << 20;
/// Writers wait while range tombstones are merged into a set, and merging this many takes a few
/// milliseconds.
const MAX_TOMBSTONE_SET: usize = 4096;

pub(crate) struct Memtable {
    entries: RwLock<(BTree, Sampler)>,
    filter: KeyFilter,
    range_tombstones: ArcSwap<RangeTombstones>,
    /// The memory that the entries take, and that the range tombstones take.
    entry_bytes: AtomicUsize,
    tombstone_bytes: AtomicUsize,
    last_sequence: AtomicU64,
    /// The file that holds this memtable's large values.
    pub blob_file: OnceLock<Arc<BlobFile>>,
}

impl Memtable {
    /// Makes a memtable that preallocates for `expected_bytes` of entries, and grows past that if
    /// need be.
    pub fn new(expected_bytes: usize) -> Self {
        let prepared = expected_bytes.min(MAX_PREPARED_BYTES);
        Self {
            entries: RwLock::new((BTree::new(prepared), Sampler::default())),
            filter: KeyFilter::new(prepared),
            range_tombstones: ArcSwap::default(),
            entry_bytes: 0.into(),
            tombstone_bytes: 0.into(),
            last_sequence: 0.into(),
            blob_file: OnceLock::new(),
        }
    }

    /// Applies an op, and returns the memory that it added. `sequence` must be greater than every
    /// earlier one, and only one thread at a time may call this.
    pub fn insert(&self, op: Op, sequence: Sequence) -> usize {
        let added = match op {
            Op::Put { key, value } => self.insert_entry(Entry { key, value, sequence }),
            Op::DeleteRange { start, end } => {
                let range = Bounds { start: start.into(), end: end.map(Vec::from) };
                self.insert_range_tombstone(RangeTombstone { range, sequence })
            }
        };
        self.last_sequence.store(sequence, Relaxed);
        added
    }

    fn insert_entry(&self, entry: Entry) -> usize {
        let (hash, mut entries) = (key_hash(entry.key), self.entries.write());
        let (tree, sampler) = &mut *entries;
        let before = tree.bytes;
        self.filter.add(hash, || tree.insert(entry));
        sampler.add(entry, hash);
        let bytes = tree.bytes;
        self.entry_bytes.store(bytes, Relaxed);
        drop(entries);
        if self.filter.is_outgrown(bytes) {
            let tree = &self.entries.read().0;
            let keys = tree.newest_entries().map(|newest| tree.arena.entry(newest).key);
            self.filter.grow(bytes, keys.map(key_hash));
        }
        bytes - before
    }

    fn insert_range_tombstone(&self, tombstone: RangeTombstone) -> usize {
        let (mut all, bytes) = (self.range_tombstones(), tombstone.bytes());
        all.add(vec![Arc::new(tombstone)], MAX_TOMBSTONE_SET, |_| true);
        self.range_tombstones.store(Arc::new(all));
        self.tombstone_bytes.fetch_add(bytes, Relaxed);
        bytes
    }

    /// Calls `read` with the newest entry of `key` that is no newer than `sequence`, if there is one.
    pub fn get<T>(
        &self,
        key: &[u8],
        hash: u64,
        sequence: Sequence,
        read: impl FnOnce(Entry) -> T,
    ) -> Option<T> {
        if !self.has_entries() || !self.filter.may_contain(hash) {
            return None;
        }
        self.entries.read().0.get(key, sequence).map(read)
    }

    /// The sequence of the newest range tombstone over `key` up to `sequence`, or 0 if there is none.
    pub fn range_deleted_at(&self, key: &[u8], sequence: Sequence) -> Sequence {
        let has_any = self.tombstone_bytes.load(Relaxed) > 0;
        if has_any { self.range_tombstones.load().deleted_at(key, sequence) } else { 0 }
    }

    pub fn range_tombstones(&self) -> RangeTombstones {
        let has_any = self.tombstone_bytes.load(Relaxed) > 0;
        if has_any { (**self.range_tombstones.load()).clone() } else { Default::default() }
    }

    /// Whether any key in `range` has an entry that is newer than `sequence`.
    pub fn has_newer(&self, range: &Bounds, sequence: Sequence) -> bool {
        let range = (&range.start[..], range.end.as_deref());
        self.entries.read().0.find_newer(range, sequence, Direction::Forward).is_some()
    }

    /// Visits every entry, by key and then newest first. This holds the read lock throughout, which
    /// blocks inserts, so it is meant for an immutable memtable.
    pub fn for_each(&self, visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        self.entries.read().0.entries().try_for_each(visit)
    }

    /// As [`Self::for_each`], but only each key's newest entry.
    pub fn for_each_newest(&self, visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let tree = &self.entries.read().0;
        tree.newest_entries().map(|newest| tree.arena.entry(newest)).try_for_each(visit)
    }

    /// Calls `visit` with the newest entries of some keys that are spread over `range`, which must
    /// not be empty. Each entry comes with the number of keys that it stands for.
    pub fn sample_range(&self, range: &Bounds, mut visit: impl FnMut(Entry, f64)) {
        const MAX_SAMPLES: usize = 256;
        let tree = &self.entries.read().0;
        let count: usize = tree.leaves_in(range).map(<[_]>::len).sum();
        let stride = count.div_ceil(MAX_SAMPLES).max(1);
        let (mut offsets, mut passed) = (tree.leaves_in(range).flatten(), 0);
        for first in (0..count).step_by(stride) {
            // A hash picks the key within each stride, so that no regular pattern of keys misleads.
            let keys = stride.min(count - first);
            let picked = first + reduce(key_hash(&first.to_le_bytes()), keys as u64) as usize;
            let offset = offsets.nth(picked - passed).expect("the keys were counted");
            passed = picked + 1;
            visit(tree.arena.entry(*offset), keys as f64);
        }
    }

    pub fn samples(&self) -> Vec<Sample> {
        let sampler = self.entries.read().1.clone();
        sampler.finish(1.0)
    }

    pub fn has_entries(&self) -> bool {
        self.entry_bytes.load(Relaxed) > 0
    }

    /// Whether it has neither entries nor range tombstones.
    pub fn is_empty(&self) -> bool {
        self.content_bytes() == 0
    }

    /// The memory that the entries and range tombstones take.
    pub fn content_bytes(&self) -> usize {
        self.entry_bytes.load(Relaxed) + self.tombstone_bytes.load(Relaxed)
    }

    /// [`Self::content_bytes`] plus the filter's memory.
    pub fn bytes(&self) -> usize {
        self.content_bytes() + self.filter.bytes()
    }

    /// The most that `count` puts can add to [`Self::content_bytes`], if their encoded lengths sum
    /// to `encoded_bytes`.
    pub fn cost(count: usize, encoded_bytes: usize) -> usize {
        const MAX_SEQUENCE_BYTES: usize = 10;
        encoded_bytes.saturating_add(count.saturating_mul(btree::SLOT_BYTES + MAX_SEQUENCE_BYTES))
    }

    pub fn last_sequence(&self) -> Sequence {
        self.last_sequence.load(Relaxed)
    }
}
