//! The newest writes, sorted in memory until they fill a table.
//!
//! Every entry is kept, so a reader finds the one for its point in time while the writer goes on.
//! One thread at a time may insert. The lock is held only to move bytes in memory, and a small
//! Bloom filter spares most look-ups from taking it at all.

mod btree;
mod deletes;
mod filter;
mod scan;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use btree::BTree;
use deletes::NewDeletes;
use filter::KeyFilter;
use parking_lot::RwLock;
pub(crate) use scan::MemtableScan;

use crate::error::Result;
use crate::filter::hash::key_hash;
use crate::format::entry::{Entry, Sequence, Time};
use crate::format::key::KeySpan;
use crate::format::op::Op;
use crate::range_deletes::RangeDelete;

/// Memory is reserved and the filter is cleared up front, but for no more than this capacity.
const PREPARED_BYTES: usize = 256 << 20;

pub(crate) struct Memtable {
    tree: RwLock<BTree>,
    filter: KeyFilter,
    entry_bytes: AtomicUsize,
    keys: AtomicU64,
    pub deletes: NewDeletes,
    tombstones: AtomicU64,
    longest_content: AtomicUsize,
    /// The size of the entries that have a deadline, and the last of those deadlines.
    expiring_bytes: AtomicU64,
    last_deadline: AtomicU64,
    last_sequence: AtomicU64,
}

impl Memtable {
    /// Sized for `capacity_bytes`, though it grows as need be. With 0 it starts at 300 bytes or so.
    pub fn new(capacity_bytes: usize) -> Self {
        let prepared = capacity_bytes.min(PREPARED_BYTES);
        Self {
            tree: RwLock::new(BTree::new(prepared)),
            filter: KeyFilter::new(prepared),
            entry_bytes: AtomicUsize::new(0),
            keys: AtomicU64::new(0),
            deletes: NewDeletes::default(),
            tombstones: AtomicU64::new(0),
            longest_content: AtomicUsize::new(0),
            expiring_bytes: AtomicU64::new(0),
            last_deadline: AtomicU64::new(0),
            last_sequence: AtomicU64::new(0),
        }
    }

    /// Adds encoded ops, numbered from `first`, and gives the number of the last.
    pub fn insert(&self, ops: &[u8], first: Sequence) -> Sequence {
        let mut last = first - 1;
        if self.is_empty() {
            self.deletes.start_after(last);
        }
        for op in Op::decode_all(ops) {
            match op {
                Op::Write(write) => self.insert_entry(write.at(last + 1)),
                Op::DeleteRange { start, end } => {
                    let span = KeySpan { start: start.into(), end: end.map(Vec::from) };
                    self.deletes.add(RangeDelete { span, sequence: last + 1 });
                }
                Op::Keyspace(_) => continue,
            }
            last += 1;
        }
        let bytes = self.entry_bytes.load(Relaxed);
        if self.filter.is_outgrown(bytes) {
            self.filter.grow(bytes, self.tree.read().keys().map(key_hash));
        }
        self.last_sequence.store(last, Relaxed);
        last
    }

    #[inline]
    fn insert_entry(&self, entry: Entry) {
        let mut tree = self.tree.write();
        self.filter.add(key_hash(entry.key), || tree.insert(entry));
        self.entry_bytes.store(tree.bytes(), Relaxed);
        self.keys.store(tree.key_count(), Relaxed);
        self.deletes.note(entry.key, entry.sequence);
        if entry.content.bytes.len() > self.longest_content() {
            self.longest_content.store(entry.content.bytes.len(), Relaxed);
        }
        if entry.content.is_tombstone() {
            self.tombstones.fetch_add(1, Relaxed);
        } else if let Some(deadline) = entry.content.deadline() {
            self.expiring_bytes.fetch_add(entry.weight(), Relaxed);
            self.last_deadline.fetch_max(deadline, Relaxed);
        }
    }

    /// Hands `read` the newest entry of `key` that is no newer than `sequence`, if there is one.
    #[inline]
    pub fn get<T>(
        &self,
        key: &[u8],
        hash: u64,
        sequence: Sequence,
        read: impl FnOnce(Entry) -> T,
    ) -> Option<T> {
        if self.entry_bytes.load(Relaxed) == 0 || !self.filter.may_contain(hash) {
            return None;
        }
        self.tree.read().get(key, sequence).map(read)
    }

    /// The keys in `span`, deleted ones too, and about how many bytes all their entries take.
    pub fn estimate(&self, span: &KeySpan) -> (u64, u64) {
        self.tree.read().estimate(span)
    }

    /// Visits every entry in order. It locks the writer out, so it suits a memtable that is full.
    pub fn for_each(&self, visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        self.tree.read().entries().try_for_each(visit)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.content_bytes() == 0
    }

    /// The memory that its entries and range deletes take.
    #[inline]
    pub fn content_bytes(&self) -> usize {
        self.entry_bytes.load(Relaxed) + self.deletes.bytes()
    }

    /// All the memory in use.
    pub fn bytes(&self) -> usize {
        self.content_bytes() + self.filter.bytes()
    }

    /// At most what [`Self::bytes`] grows by when `count` writes of `encoded_bytes` are added, unless
    /// the filter grows too, by a thirty-second of the whole.
    pub fn cost(count: usize, encoded_bytes: usize) -> usize {
        const SEQUENCE_BYTES: usize = 10;
        encoded_bytes.saturating_add(count.saturating_mul(btree::SLOT_BYTES + SEQUENCE_BYTES))
    }

    pub fn keys(&self) -> u64 {
        self.keys.load(Relaxed)
    }

    pub fn tombstones(&self) -> u64 {
        self.tombstones.load(Relaxed)
    }

    #[inline]
    pub fn longest_content(&self) -> usize {
        self.longest_content.load(Relaxed)
    }

    pub fn has_deadlines(&self) -> bool {
        self.expiring_bytes.load(Relaxed) > 0
    }

    /// The size of the entries with deadlines, if all of those have passed by `time`.
    pub fn expired_bytes(&self, time: Time) -> u64 {
        if self.last_deadline.load(Relaxed) <= time { self.expiring_bytes.load(Relaxed) } else { 0 }
    }

    pub fn last_sequence(&self) -> Sequence {
        self.last_sequence.load(Relaxed)
    }
}
