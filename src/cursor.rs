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

/// A key of up to this many bytes lies in its slot. Copying a fixed size needs no call to `memcpy`.
pub(crate) const SHORT_KEY_BYTES: usize = 32;

/// A decoded key. A short key is held here, and a long key in its [`Buffer`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Key {
    pub len: usize,
    /// The key, if it fits. The other bytes mean nothing.
    pub short: [u8; SHORT_KEY_BYTES],
    /// Where the key starts in [`Buffer::long_keys`], if it is longer than [`SHORT_KEY_BYTES`].
    pub start: usize,
}

impl Key {
    #[inline(always)]
    pub fn get<'a>(&'a self, long_keys: &'a [u8]) -> &'a [u8] {
        self.short.get(..self.len).unwrap_or_else(|| &long_keys[self.start..][..self.len])
    }
}

/// Gives `bytes` the capacity for a few entries, so that it does not grow in many small steps. Returns
/// its length, which is where the next entry will start.
pub(crate) fn reserve_for_entries(bytes: &mut Vec<u8>) -> usize {
    bytes.reserve(1024usize.saturating_sub(bytes.len()));
    bytes.len()
}

/// An entry or a placeholder in a [`Buffer`].
pub(crate) struct Slot {
    pub key: Key,
    /// `None` for a placeholder.
    pub kind: Option<Kind>,
    pub value: Range<usize>,
    pub sequence: Sequence,
}

/// The entries that a source has decoded last, in the order in which the cursor visits them.
#[derive(Default)]
pub(crate) struct Buffer {
    pub slots: Vec<Slot>,
    /// The keys that are too long for their slots.
    pub long_keys: Vec<u8>,
    /// The values are in `block` if it is set, which is a data block or a whole memory-mapped file.
    pub values: Vec<u8>,
    pub block: Option<Bytes>,
    /// Whether the buffer has held an entry before it was last emptied.
    pub has_had_entry: bool,
}

impl Buffer {
    /// Appends a copy of `entry`.
    pub fn push_copy(&mut self, Entry { key, value, sequence }: Entry) {
        let start = reserve_for_entries(&mut self.values);
        self.values.extend_from_slice(value.bytes);
        self.push([key, &[]], Some(value.kind), start..self.values.len(), sequence);
    }

    /// Puts a placeholder in the empty buffer. Its key is the two `parts` joined.
    pub fn push_placeholder(&mut self, parts: [&[u8]; 2]) {
        self.push(parts, None, 0..0, 0);
    }

    /// Appends a slot whose key is `a` and then `b`.
    #[inline(always)]
    fn push(&mut self, [a, b]: [&[u8]; 2], kind: Option<Kind>, value: Range<usize>, at: Sequence) {
        let key = Key { len: a.len() + b.len(), ..Key::default() };
        let Slot { key, .. } = self.slots.push_mut(Slot { key, kind, value, sequence: at });
        if key.len <= SHORT_KEY_BYTES {
            key.short[..a.len()].copy_from_slice(a);
            key.short[a.len()..key.len].copy_from_slice(b);
        } else {
            key.start = reserve_for_entries(&mut self.long_keys);
            [a, b].iter().for_each(|part| self.long_keys.extend_from_slice(part));
        }
    }

    #[inline(always)]
    pub fn key<'a>(&'a self, slot: &'a Slot) -> &'a [u8] {
        slot.key.get(&self.long_keys)
    }

    /// Returns `None` for a placeholder.
    #[inline(always)]
    pub fn entry<'a>(&'a self, slot: &'a Slot) -> Option<Entry<'a>> {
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
    /// A source that was made for a range gives no entry from outside it.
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

    #[inline(always)]
    pub fn slot(&self) -> Option<&Slot> {
        self.buffer.slots.get(self.at)
    }

    /// The key of the entry or placeholder that the cursor is at, or `None` at the end.
    #[inline(always)]
    pub fn key(&self) -> Option<&[u8]> {
        self.slot().map(|slot| self.buffer.key(slot))
    }

    /// Returns `None` at a placeholder, and at the end.
    #[inline(always)]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.buffer.entry(self.slot()?)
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
        self.buffer.long_keys.clear();
        self.buffer.values.clear();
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
    /// A min-heap of the cursors that are not at their ends, ordered by [`Self::precedes`]. Node 0 has
    /// node 1 as its only child, so node 1 is always the cursor that comes second. Any other node `i` has
    /// the children `2i` and `2i + 1`.
    heap: Vec<Node>,
    pub direction: Direction,
}

impl<S: Source> MergingCursor<S> {
    /// Moves each new cursor to its first entry or placeholder.
    pub fn new(cursors: Vec<Cursor<S>>, direction: Direction) -> Result<Self> {
        let nodes = (0..cursors.len()).rev().map(|cursor| Node { abbreviated: 0, cursor });
        let mut merge = Self { heap: nodes.collect(), cursors, direction };
        // Build the heap from its leaves up. The nodes start reversed, so the newest source is read first.
        for at in (0..merge.heap.len()).rev() {
            let cursor = &mut merge.cursors[merge.heap[at].cursor];
            if cursor.key().is_none() {
                cursor.advance()?;
            }
            merge.sift_down(at);
        }
        Ok(merge)
    }

    /// The cursor whose entry or placeholder comes first, or `None` at the end.
    pub fn first(&self) -> Option<&Cursor<S>> {
        self.heap.first().map(|node| &self.cursors[node.cursor])
    }

    /// Moves past the first entry or placeholder.
    pub fn advance(&mut self) -> Result<()> {
        self.advance_at(0)
    }

    /// Whether the first cursor's next entry is decoded already, is an inline value that never expires, and
    /// has a lesser abbreviated key than any other cursor.
    #[inline(always)]
    pub fn is_next_ready(&self, direction: Direction) -> bool {
        let Some(Cursor { buffer, at, .. }) = self.first() else { return false };
        let Some(next) = buffer.slots.get(at + 1) else { return false };
        next.kind == Some(Kind::Inline)
            && match self.heap.get(1) {
                Some(second) => abbreviate_for(buffer.key(next), direction) < second.abbreviated,
                None => true,
            }
    }

    /// The fast path of a scan, for when [`Self::is_next_ready`] holds. Moves to that entry, and returns it.
    /// The heap's first node keeps its old abbreviated key. That is less than the second node's too, so the
    /// heap stays in order.
    #[inline(always)]
    pub fn advance_in_buffer(&mut self) -> Option<Entry<'_>> {
        let Cursor { buffer, at, .. } = &mut self.cursors[self.heap.first()?.cursor];
        let entry = buffer.entry(&buffer.slots[*at + 1]);
        *at += 1;
        entry
    }

    /// Moves past the first entry, and past the older entries of its key that other cursors are at.
    #[inline(always)]
    pub fn advance_key(&mut self) -> Result<()> {
        while let [first, second, ..] = self.heap[..]
            && first.abbreviated == second.abbreviated
            && self.cursors[first.cursor].key() == self.cursors[second.cursor].key()
        {
            self.advance_at(1)?;
        }
        self.advance_at(0)
    }

    /// Calls [`Cursor::skip`] on the first cursor.
    pub fn skip(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        self.cursors[self.heap[0].cursor].skip(tombstone).map(|()| self.sift_down(0))
    }

    #[inline(always)]
    fn advance_at(&mut self, at: usize) -> Result<()> {
        self.cursors[self.heap[at].cursor].advance().map(|()| self.sift_down(at))
    }

    /// Moves `heap[at]` down to its place, after its cursor has moved on.
    #[inline(always)]
    fn sift_down(&mut self, mut at: usize) {
        let cursor = self.heap[at].cursor;
        let node = match self.cursors[cursor].key() {
            Some(key) => Node { abbreviated: abbreviate_for(key, self.direction), cursor },
            None => {
                self.heap.swap_remove(at);
                let Some(&last) = self.heap.get(at) else { return };
                last
            }
        };
        loop {
            let mut child = (2 * at).max(1);
            if at > 0 && child + 1 < self.heap.len() {
                child += usize::from(self.precedes(self.heap[child + 1], self.heap[child]));
            }
            if child >= self.heap.len() || !self.precedes(self.heap[child], node) {
                break;
            }
            self.heap[at] = self.heap[child];
            at = child;
        }
        self.heap[at] = node;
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
