//! Cursors over sorted entries, and the merging cursor that scans, transactions and compaction share.
//!
//! A [`Cursor`] has a fixed direction, lends its entry, and reuses its buffers as it moves. Its [`Source`]
//! decodes a few entries at a time: restart intervals of a table, or a small batch from a memtable.
//!
//! A *placeholder* is a key with no entry. No remaining entry of its source comes before it. A source
//! offers one to put off work, such as reading a block. The work is done only if the merge gets as far as
//! that key.

use std::ops::Range;

use bytes::Bytes;

use crate::error::Result;
use crate::format::{Direction, Entry, Kind, Sequence, Value, abbreviate};
use crate::range_tombstone::RangeTombstone;

/// Where an entry or a placeholder lies in a [`Buffer`].
pub(crate) struct Slot {
    pub key: Range<usize>,
    /// `None` for a placeholder.
    pub kind: Option<Kind>,
    pub value: Range<usize>,
    pub sequence: Sequence,
}

/// The entries that a source has decoded last, in the order in which the cursor visits them.
#[derive(Default)]
pub(crate) struct Buffer {
    pub slots: Vec<Slot>,
    /// The keys, each whole. There may be spare bytes at the end.
    pub keys: Vec<u8>,
    /// The values are in `block` if it is set, which is a data block or a whole memory-mapped file.
    pub values: Vec<u8>,
    pub block: Option<Bytes>,
    /// Whether the buffer has held an entry before it was last emptied.
    pub has_had_entry: bool,
}

impl Buffer {
    /// Appends a copy of `entry`. The source has cleared `keys` and `values` before the first.
    pub fn push_copy(&mut self, Entry { key, value, sequence }: Entry) {
        let append = |to: &mut Vec<u8>, part: &[u8]| {
            to.extend_from_slice(part);
            to.len() - part.len()..to.len()
        };
        let (key, bytes) = (append(&mut self.keys, key), append(&mut self.values, value.bytes));
        self.slots.push(Slot { key, kind: Some(value.kind), value: bytes, sequence });
    }

    /// Puts a placeholder in the empty buffer. Its key is the two `parts` joined.
    pub fn push_placeholder(&mut self, parts: [&[u8]; 2]) {
        self.keys.clear();
        parts.iter().for_each(|part| self.keys.extend_from_slice(part));
        self.slots.push(Slot { key: 0..self.keys.len(), kind: None, value: 0..0, sequence: 0 });
    }

    #[inline(always)]
    pub fn key(&self, slot: &Slot) -> &[u8] {
        &self.keys[slot.key.clone()]
    }

    /// Returns `None` for a placeholder.
    #[inline(always)]
    pub fn entry(&self, slot: &Slot) -> Option<Entry<'_>> {
        let values = self.block.as_deref().unwrap_or(&self.values);
        let value = Value { kind: slot.kind?, bytes: &values[slot.value.clone()] };
        Some(Entry { key: self.key(slot), value, sequence: slot.sequence })
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.slots.iter().filter_map(|slot| self.entry(slot))
    }
}

pub(crate) trait Source {
    /// Fills the empty `buffer` with the next entries, or with a placeholder. Leaves it empty at the end.
    ///
    /// The source may leave out entries that `to_skip` hides. The cursor's last key must lie in that
    /// tombstone's range.
    fn fill(&mut self, buffer: &mut Buffer, to_skip: Option<&RangeTombstone>) -> Result<()>;
}

/// A position in one source. A new cursor is before its first entry. After an error it must not be used.
pub(crate) struct Cursor<S> {
    pub buffer: Buffer,
    /// The index of the current slot.
    pub at: usize,
    pub source: S,
}

impl<S: Source> Cursor<S> {
    pub fn new(source: S) -> Self {
        Self { buffer: Buffer::default(), at: 0, source }
    }

    /// The key of the entry or placeholder that the cursor is at, or `None` at the end.
    pub fn key(&self) -> Option<&[u8]> {
        self.buffer.slots.get(self.at).map(|slot| self.buffer.key(slot))
    }

    /// Returns `None` at a placeholder, and at the end.
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.buffer.entry(self.buffer.slots.get(self.at)?)
    }

    pub fn advance(&mut self) -> Result<()> {
        self.at += 1;
        if self.at < self.buffer.slots.len() { Ok(()) } else { self.refill(None) }
    }

    /// Moves to the next entry, past any placeholders, and returns it.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        self.advance()?;
        while self.key().is_some() && self.entry().is_none() {
            self.advance()?;
        }
        Ok(self.entry())
    }

    #[inline(never)]
    fn refill(&mut self, to_skip: Option<&RangeTombstone>) -> Result<()> {
        self.buffer.has_had_entry |= self.buffer.slots.first().is_some_and(|it| it.kind.is_some());
        self.buffer.slots.clear();
        self.at = 0;

        self.source.fill(&mut self.buffer, to_skip)
    }

    /// Moves past entries that `tombstone` hides, unread where it can. The cursor is at such an entry,
    /// or at a placeholder in the tombstone's range.
    pub fn skip(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        let is_inside = |slot: &Slot| tombstone.range.contains(self.buffer.key(slot));
        let is_hidden = |slot: &&Slot| slot.sequence < tombstone.sequence && is_inside(slot);
        self.at += 1 + self.buffer.slots[self.at + 1..].iter().take_while(is_hidden).count();
        if self.at < self.buffer.slots.len() { Ok(()) } else { self.refill(Some(tombstone)) }
    }
}

/// The abbreviated key (see [`abbreviate`]), by which most comparisons are decided. Going backward
/// its bits are inverted, so that the lesser number always comes first.
#[inline(always)]
fn abbreviate_for(key: &[u8], direction: Direction) -> u64 {
    if direction == Direction::Forward { abbreviate(key) } else { !abbreviate(key) }
}

/// A cursor's index, with its key as [`abbreviate_for`] gives it.
#[derive(Clone, Copy)]
struct Node {
    abbreviated: u64,
    cursor: usize,
}

/// Several cursors as one. Of equal keys, the one from the earlier cursor comes first, so the cursors
/// are given newest first.
pub(crate) struct MergingCursor<S> {
    pub cursors: Vec<Cursor<S>>,
    /// The cursors that are not at their ends, in the order of their keys. There are few, and the first
    /// usually stays first or moves one step, so a sorted list is faster than a heap.
    order: Vec<Node>,
    pub direction: Direction,
}

impl<S: Source> MergingCursor<S> {
    /// Moves each new cursor to its first entry or placeholder.
    pub fn new(cursors: Vec<Cursor<S>>, direction: Direction) -> Result<Self> {
        let order = (0..cursors.len()).rev().map(|cursor| Node { abbreviated: 0, cursor });
        let mut merge = Self { order: order.collect(), cursors, direction };
        // An insertion sort from the back of the list: the part after `at` is always in order.
        for at in (0..merge.order.len()).rev() {
            let cursor = &mut merge.cursors[merge.order[at].cursor];
            if cursor.key().is_none() {
                cursor.advance()?;
            }
            merge.reorder(at);
        }
        Ok(merge)
    }

    /// The cursor whose entry or placeholder comes first, or `None` at the end.
    pub fn first(&self) -> Option<&Cursor<S>> {
        self.order.first().map(|node| &self.cursors[node.cursor])
    }

    /// Moves past the first entry or placeholder.
    pub fn advance(&mut self) -> Result<()> {
        self.advance_at(0)
    }

    /// Returns the lesser of two abbreviated keys: the second cursor's, and that of `bound`. While the
    /// first cursor's abbreviated key is below the result, that cursor stays first, and within `bound`.
    pub fn limit(&self, bound: Option<&[u8]>) -> u64 {
        let second = self.order.get(1).map_or(u64::MAX, |second| second.abbreviated);
        bound.map_or(second, |bound| second.min(abbreviate_for(bound, self.direction)))
    }

    /// The fast path of a scan. Moves the first cursor on if its next entry is decoded already, is an
    /// inline value that never expires, and has an abbreviated key below the [`Self::limit`].
    #[inline(always)]
    pub fn advance_below(&mut self, limit: u64, direction: Direction) -> bool {
        let Some(first) = self.order.first_mut() else { return false };
        let Cursor { buffer, at, .. } = &mut self.cursors[first.cursor];
        let next = buffer.slots.get(*at + 1).filter(|next| next.kind == Some(Kind::Inline));
        let abbreviated = next.map_or(u64::MAX, |next| abbreviate_for(buffer.key(next), direction));
        if abbreviated < limit {
            (first.abbreviated, *at) = (abbreviated, *at + 1);
        }
        abbreviated < limit
    }

    /// Moves past the first entry, and past the older entries of its key that other cursors are at.
    #[inline(always)]
    pub fn advance_key(&mut self) -> Result<()> {
        while let [first, second, ..] = self.order[..]
            && first.abbreviated == second.abbreviated
            && self.cursors[first.cursor].key() == self.cursors[second.cursor].key()
        {
            self.advance_at(1)?;
        }
        self.advance_at(0)
    }

    /// Calls [`Cursor::skip`] on the first cursor.
    pub fn skip(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        self.cursors[self.order[0].cursor].skip(tombstone).map(|()| self.reorder(0))
    }

    #[inline(always)]
    fn advance_at(&mut self, at: usize) -> Result<()> {
        self.cursors[self.order[at].cursor].advance().map(|()| self.reorder(at))
    }

    /// Moves `order[at]` to its place among the later nodes, after its cursor has moved on.
    #[inline(always)]
    fn reorder(&mut self, mut at: usize) {
        /// Past this many positions from the front, a cursor's position is found by binary search.
        const MAX_STEPS: usize = 6;
        let cursor = self.order[at].cursor;
        let Some(key) = self.cursors[cursor].key() else {
            self.order.remove(at);
            return;
        };
        let node = Node { abbreviated: abbreviate_for(key, self.direction), cursor };
        while let Some(&next) = self.order.get(at + 1)
            && self.precedes(next, node)
        {
            if at >= MAX_STEPS {
                return self.reorder_far(at, node);
            }
            self.order[at] = next;
            at += 1;
        }
        self.order[at] = node;
    }

    #[inline(never)]
    fn reorder_far(&mut self, at: usize, node: Node) {
        let passed = self.order[at + 1..].partition_point(|&other| self.precedes(other, node));
        self.order.copy_within(at + 1..=at + passed, at);
        self.order[at + passed] = node;
    }

    #[inline(always)]
    fn precedes(&self, a: Node, b: Node) -> bool {
        let key = |node: Node| self.cursors[node.cursor].key();
        match self.direction {
            _ if a.abbreviated != b.abbreviated => a.abbreviated < b.abbreviated,
            Direction::Forward => (key(a), a.cursor) < (key(b), b.cursor),
            Direction::Backward => (key(b), a.cursor) < (key(a), b.cursor),
        }
    }
}
