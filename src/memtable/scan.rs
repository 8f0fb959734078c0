//! Walking a span of a memtable that may still be taking writes.
//!
//! The scan holds the lock for one chunk at a time: it looks at a few keys, copies the entry of
//! each that its reader sees, and later finds its place again by key. Keys that are too new for the
//! reader count among the few, so the writer never waits long, and a chunk may be empty.

use std::sync::Arc;

use super::Memtable;
use super::btree::{Arena, Offset};
use crate::error::Result;
use crate::format::entry::Sequence;
use crate::format::key::KeySpan;
use crate::iter::{Chunk, Direction};

/// Chunks start small for the sake of short scans, and double from the first size to the second.
pub(super) const CHUNK_KEYS: [usize; 2] = [8, 64];
/// A chunk also ends with the entry that takes it past this.
const CHUNK_BYTES: usize = 4096;

pub(crate) struct MemtableScan {
    memtable: Arc<Memtable>,
    /// The keys still to come.
    span: KeySpan,
    direction: Direction,
    sequence: Sequence,
    chunk_keys: usize,
}

impl MemtableScan {
    pub fn new(
        memtable: Arc<Memtable>,
        span: KeySpan,
        direction: Direction,
        sequence: Sequence,
    ) -> Self {
        Self { memtable, span, direction, sequence, chunk_keys: CHUNK_KEYS[0] }
    }

    /// Prepares to give about so many `keys`.
    pub fn expect(&mut self, keys: usize) {
        self.chunk_keys = (keys + 2).min(CHUNK_KEYS[1]);
    }

    /// All of a memtable, forward.
    pub fn all(memtable: Arc<Memtable>, sequence: Sequence) -> Self {
        Self::new(memtable, KeySpan::default(), Direction::Forward, sequence)
    }

    /// A chunk from the first of `keys`, and the last key that it covers. `None` at the span's end.
    fn take_chunk<'a>(
        &self,
        arena: &'a Arena,
        keys: impl Iterator<Item = Offset>,
    ) -> Option<(Chunk, &'a [u8])> {
        let (mut taken, mut bytes, mut last) = (Vec::with_capacity(self.chunk_keys), 0, None);
        for newest in keys.take(self.chunk_keys) {
            #[cfg(test)]
            super::tests::KEYS_LOOKED_AT.with(|keys| keys.update(|keys| keys + 1));
            let key = arena.entry(newest).key;
            let is_past_end = match self.direction {
                Direction::Forward => self.span.ends_before(key),
                Direction::Backward => self.span.starts_after(key),
            };
            if is_past_end || bytes >= CHUNK_BYTES {
                break;
            }
            last = Some(key);
            if let Some(entry) = arena.entry_at(newest, self.sequence) {
                bytes += entry.key.len() + entry.content.bytes.len();
                taken.push(entry);
            }
        }
        last.map(|last| (Chunk::copy_of(&taken), last))
    }
}

impl Iterator for MemtableScan {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let tree = self.memtable.tree.read();
        let chunk = match self.direction {
            Direction::Forward => {
                let keys = tree.after(tree.position(Some(&self.span.start)));
                let (chunk, last) = self.take_chunk(&tree.arena, keys)?;
                last.clone_into(&mut self.span.start);
                self.span.start.push(0); // The least key after `last`.
                chunk
            }
            Direction::Backward => {
                let keys = tree.before(tree.position(self.span.end.as_deref()));
                let (chunk, last) = self.take_chunk(&tree.arena, keys)?;
                last.clone_into(self.span.end.get_or_insert_default());
                chunk
            }
        };
        self.chunk_keys = (2 * self.chunk_keys).min(CHUNK_KEYS[1]);
        Some(Ok(chunk))
    }
}
