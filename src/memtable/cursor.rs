//! Scanning a memtable that may still be taking writes.
//!
//! The cursor holds no lock between steps: it copies its entry, and finds its place again by key.
//! It gives only the version of each key that its reader sees, so a key that was overwritten a
//! million times costs one search.

use std::sync::Arc;

use super::Memtable;
use super::tree::{Position, Tree};
use crate::entry::{Entry, Sequence};
use crate::error::Result;
use crate::iter::{Cursor, Direction};
use crate::key::KeySpan;

pub(crate) struct MemtableCursor {
    memtable: Arc<Memtable>,
    direction: Direction,
    sequence: Sequence,
    current: Copied,
    /// The place after the current entry, and the tree's length when that was true.
    resume: Option<(Position, usize)>,
}

#[derive(Default)]
struct Copied {
    key: Vec<u8>,
    value: Vec<u8>,
    /// The sequence, and whether there is a value. `None` past the end.
    version: Option<(Sequence, bool)>,
}

impl Copied {
    fn set(&mut self, entry: Option<Entry>) {
        self.version = entry.map(|entry| {
            entry.key.clone_into(&mut self.key);
            entry.value.unwrap_or_default().clone_into(&mut self.value);
            (entry.sequence, entry.value.is_some())
        });
    }
}

impl MemtableCursor {
    /// Starts at one end of `span`. Stopping at the other is up to the caller.
    pub fn new(
        memtable: Arc<Memtable>,
        span: &KeySpan,
        direction: Direction,
        sequence: Sequence,
    ) -> Self {
        let mut current = Copied::default();
        let tree = memtable.tree.read();
        current.set(match direction {
            Direction::Forward => {
                first_from(&tree, tree.seek(&span.start, sequence), sequence).map(|found| found.0)
            }
            Direction::Backward => last_before(&tree, span.end.as_deref(), sequence),
        });
        drop(tree);
        Self { memtable, direction, sequence, current, resume: None }
    }
}

impl Cursor for MemtableCursor {
    fn entry(&self) -> Option<Entry<'_>> {
        let Copied { key, value, version } = &self.current;
        version.map(|(sequence, has_value)| Entry {
            key,
            value: has_value.then_some(value),
            sequence,
        })
    }

    fn advance(&mut self) -> Result<()> {
        let (tree, key) = (self.memtable.tree.read(), self.current.key.as_slice());
        let next = match self.direction {
            Direction::Forward => {
                let still_good = |&(position, len): &(Position, usize)| {
                    len == tree.len() && tree.entry(position).is_none_or(|next| next.key != key)
                };
                // No entry has sequence 0, so that seek passes every version of the key.
                let from =
                    self.resume.filter(still_good).map_or_else(|| tree.seek(key, 0), |at| at.0);
                let found = first_from(&tree, from, self.sequence);
                self.resume = found.map(|(_, after)| (after, tree.len()));
                found.map(|(entry, _)| entry)
            }
            Direction::Backward => last_before(&tree, Some(key), self.sequence),
        };
        self.current.set(next);
        Ok(())
    }
}

/// The first entry from `position` on that is no newer than `sequence`, and the place after it.
fn first_from(
    tree: &Tree,
    mut position: Position,
    sequence: Sequence,
) -> Option<(Entry<'_>, Position)> {
    loop {
        let (entry, after) = tree.step(position)?;
        if entry.sequence <= sequence {
            return Some((entry, after));
        }
        position = tree.seek(entry.key, sequence);
    }
}

/// Of the last key before `end` that has a version no newer than `sequence`, the newest such.
fn last_before<'a>(tree: &'a Tree, end: Option<&[u8]>, sequence: Sequence) -> Option<Entry<'a>> {
    let mut position = end.map_or(tree.end(), |end| tree.seek(end, Sequence::MAX));
    loop {
        let oldest = tree.entry_before(position)?;
        if oldest.sequence <= sequence {
            return tree.entry(tree.seek(oldest.key, sequence));
        }
        position = tree.seek(oldest.key, Sequence::MAX);
    }
}
