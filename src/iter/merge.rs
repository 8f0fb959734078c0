//! Many sorted cursors as one. Scans, compaction and salvage all use this merge.

use super::{Cursor, Direction};
use crate::entry::Entry;
use crate::error::Result;
use crate::key;

/// A cursor, with its key's head kept at hand. Going backward the head is inverted, so that the
/// least always comes first.
struct Source {
    head: u64,
    age: usize,
    cursor: Box<dyn Cursor>,
}

pub(crate) struct Merge {
    /// A binary heap of the cursors that have entries left.
    heap: Vec<Source>,
    direction: Direction,
}

impl Merge {
    /// Of equal keys, the one from the earlier cursor comes first: pass the newest first.
    pub fn new(cursors: Vec<Box<dyn Cursor>>, direction: Direction) -> Self {
        let source = |(age, cursor): (usize, Box<dyn Cursor>)| {
            Some(Source { head: head(cursor.entry()?, direction), age, cursor })
        };
        let mut merge =
            Self { heap: cursors.into_iter().enumerate().filter_map(source).collect(), direction };
        for parent in (0..merge.heap.len() / 2).rev() {
            merge.sift_down(parent);
        }
        merge
    }

    #[inline]
    fn sift_down(&mut self, mut parent: usize) {
        loop {
            let mut child = 2 * parent + 1;
            if child + 1 < self.heap.len() {
                child += usize::from(self.precedes(child + 1, child));
            }
            if child >= self.heap.len() || !self.precedes(child, parent) {
                return;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }

    #[inline]
    fn precedes(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.heap[a], &self.heap[b]);
        if a.head != b.head {
            return a.head < b.head;
        }
        let [a_key, b_key] = [a, b].map(|source| source.cursor.entry().map(|entry| entry.key));
        match self.direction {
            Direction::Forward => (a_key, a.age) < (b_key, b.age),
            Direction::Backward => (b_key, a.age) < (a_key, b.age),
        }
    }
}

#[inline]
fn head(entry: Entry, direction: Direction) -> u64 {
    match direction {
        Direction::Forward => key::head(entry.key),
        Direction::Backward => !key::head(entry.key),
    }
}

impl Cursor for Merge {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.heap.first()?.cursor.entry()
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let Some(first) = self.heap.first_mut() else { return Ok(()) };
        first.cursor.advance()?;
        match first.cursor.entry() {
            Some(entry) => first.head = head(entry, self.direction),
            None => drop(self.heap.swap_remove(0)),
        }
        self.sift_down(0);
        Ok(())
    }
}
