//! A cursor's source for a memtable that may still be taking writes.
//!
//! It holds the memtable's lock only while it copies a small batch of entries. Keys that are too new for
//! the reader count towards the batch, so the writer never waits long.

use std::sync::Arc;

use super::Memtable;
use super::arena::Offset;
use super::btree::{BTree, Position};
use crate::cursor::{Buffer, Source};
use crate::error::Result;
use crate::format::Direction::{self, Forward};
use crate::format::{Bounds, Sequence};
use crate::range_tombstone::RangeTombstone;

/// Batches start small for the sake of short scans, and double in size up to the maximum.
const FIRST_BATCH_KEYS: usize = 2;
pub(super) const MAX_BATCH_KEYS: usize = 64;
/// A batch also ends with the entry that takes it past this size.
const MAX_BATCH_BYTES: usize = 4096;

/// Gives the newest entry, up to `sequence`, of each key in `range`.
pub(crate) struct MemtableSource {
    memtable: Arc<Memtable>,
    range: Arc<Bounds>,
    direction: Direction,
    sequence: Sequence,
    batch_keys: usize,
    /// An entry of the last key that was visited, the position from which to go on, and the tree's number
    /// of keys then. The position is valid until that number changes.
    last: Option<(Offset, Position, u32)>,
}

impl MemtableSource {
    pub fn new(memtable: Arc<Memtable>, range: Arc<Bounds>, way: Direction, at: Sequence) -> Self {
        Self {
            memtable,
            range,
            direction: way,
            sequence: at,
            batch_keys: FIRST_BATCH_KEYS,
            last: None,
        }
    }

    /// A source for all of a memtable's keys, going forward.
    pub fn all(memtable: Arc<Memtable>, sequence: Sequence) -> Self {
        Self::new(memtable, Arc::default(), Forward, sequence)
    }

    /// If `tombstone` hides the next key from position `at`, returns the position from which the next key
    /// is the first that it does not hide.
    fn skip(&self, tree: &BTree, mut at: Position, tombstone: &RangeTombstone) -> Option<Position> {
        let (RangeTombstone { range, sequence }, direction) = (tombstone, self.direction);
        let next = Some(tree.arena.entry(tree.step(&mut at, direction)?));
        let key = next.filter(|it| it.sequence < *sequence && range.contains(it.key))?.key;
        let (start, end) = (&range.start[..], range.end.as_deref());
        let rest = if direction == Forward { (key, end) } else { (start, Some(key)) };
        let newer = tree.find_newer(rest, sequence - 1, direction);
        let before_newer = newer.map(|newer| beside(tree, newer, direction != Forward));
        before_newer.or_else(|| Some(tree.position(range.far_bound(direction))))
    }
}

/// The position just before the key of an entry, or just after it, in ascending order.
fn beside(tree: &BTree, entry: Offset, is_after: bool) -> Position {
    let mut position = tree.position(Some(tree.arena.entry(entry).key));
    if is_after {
        tree.step(&mut position, Forward);
    }
    position
}

impl Source for MemtableSource {
    fn fill(&mut self, buffer: &mut Buffer, to_skip: Option<&RangeTombstone>) -> Result<()> {
        let (tree, direction) = (&self.memtable.entries.read().0, self.direction);
        let mut position = match self.last {
            None => tree.position(self.range.near_bound(direction)),
            Some((_, position, key_count)) if key_count == tree.key_count => position,
            Some((entry, ..)) => beside(tree, entry, direction == Forward),
        };
        if let Some(past) = to_skip.and_then(|tombstone| self.skip(tree, position, tombstone)) {
            (position, self.batch_keys) = (past, 2 * FIRST_BATCH_KEYS);
        }
        tree.prefetch_from(position, direction);
        buffer.slots.reserve(8);

        let mut last_key = None;
        for _ in 0..self.batch_keys {
            let Some(newest) = tree.step(&mut position, direction) else { break };
            let entry = tree.arena.entry(newest);
            let is_full = buffer.long_keys.len() + buffer.values.len() >= MAX_BATCH_BYTES;
            if is_full || self.range.is_passed_by(entry.key, direction) {
                break;
            }
            let visible = Some(entry).filter(|entry| entry.sequence <= self.sequence);
            if let Some(visible) = visible.or_else(|| tree.arena.entry_at(newest, self.sequence)) {
                buffer.push_copy(visible);
            }
            (last_key, self.last) = (Some(entry.key), Some((newest, position, tree.key_count)));
        }
        // If the reader sees none of the batch's keys, the batch is a placeholder (see `cursor.rs`).
        if let Some(key) = last_key.filter(|_| buffer.slots.is_empty()) {
            buffer.push_placeholder([key, &[]]);
        }
        self.batch_keys = (2 * self.batch_keys).min(MAX_BATCH_KEYS);
        Ok(())
    }
}
