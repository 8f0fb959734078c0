//! Many sorted cursors as one. Scans, compaction and salvage all use this merge.

use super::{Cursor, Direction};
use crate::error::Result;
use crate::key;

/// A cursor's place in the heap, with its key's head kept at hand.
#[derive(Clone, Copy)]
struct Rank {
    head: u64,
    cursor: usize,
}

pub(crate) struct Merge {
    cursors: Vec<Cursor>,
    /// A binary heap of the cursors that have entries left.
    heap: Vec<Rank>,
    direction: Direction,
}

impl Merge {
    /// Of equal keys, the one from the earlier cursor comes first: pass the newest first.
    pub fn new(cursors: Vec<Cursor>, direction: Direction) -> Self {
        let rank = |cursor: usize| Some(Rank { head: key::head(cursors[cursor].key()?), cursor });
        let mut merge =
            Self { heap: (0..cursors.len()).filter_map(rank).collect(), cursors, direction };
        for parent in (0..merge.heap.len() / 2).rev() {
            merge.sift_down(parent);
        }
        merge
    }

    /// The cursor whose entry comes next, if any has one.
    #[inline]
    pub fn first(&self) -> Option<&Cursor> {
        self.heap.first().map(|rank| &self.cursors[rank.cursor])
    }

    /// The same, if that entry is a version of `key`.
    #[inline]
    pub fn first_at(&self, key: &[u8]) -> Option<&Cursor> {
        let rank = self.heap.first().filter(|rank| rank.head == key::head(key))?;
        Some(&self.cursors[rank.cursor]).filter(|cursor| cursor.key() == Some(key))
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(first) = self.heap.first_mut() else { return Ok(()) };
        let cursor = &mut self.cursors[first.cursor];
        cursor.advance()?;
        match cursor.key() {
            Some(key) => first.head = key::head(key),
            None => drop(self.heap.swap_remove(0)),
        }
        self.sift_down(0);
        Ok(())
    }

    #[inline]
    fn sift_down(&mut self, mut parent: usize) {
        loop {
            let mut child = 2 * parent + 1;
            if child + 1 < self.heap.len() {
                child += usize::from(self.precedes(self.heap[child + 1], self.heap[child]));
            }
            if child >= self.heap.len() || !self.precedes(self.heap[child], self.heap[parent]) {
                return;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }

    #[inline]
    fn precedes(&self, a: Rank, b: Rank) -> bool {
        if a.head != b.head {
            return (a.head < b.head) == (self.direction == Direction::Forward);
        }
        let (a_key, b_key) = (self.cursors[a.cursor].key(), self.cursors[b.cursor].key());
        match self.direction {
            Direction::Forward => (a_key, a.cursor) < (b_key, b.cursor),
            Direction::Backward => (b_key, a.cursor) < (a_key, b.cursor),
        }
    }
}
