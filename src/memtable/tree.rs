//! A B-tree of two levels over an arena.
//!
//! Entries are appended to the arena and never move. The tree orders their offsets, each beside its
//! key's head, so that a search seldom has to look in the arena.

use crate::codec::Reader;
use crate::entry::{Entry, Sequence};
use crate::key;

/// Small enough that making room in a leaf is quick, large enough that the root stays in cache.
const LEAF_SLOTS: usize = 256;
/// Leaves grow by this many slots, as doubling would leave up to half of them unused.
const GROWTH_SLOTS: usize = 32;
/// A head and an offset, with their share of unused slots and of the root.
pub(super) const SLOT_BYTES: usize = 16;

#[derive(Default)]
struct Node {
    heads: Vec<u64>,
    offsets: Vec<u32>,
}

impl Node {
    fn insert(&mut self, slot: usize, head: u64, offset: u32) {
        self.heads.insert(slot, head);
        self.offsets.insert(slot, offset);
    }

    fn split_in_half(&mut self) -> Self {
        let half = self.heads.len() / 2;
        let upper =
            Self { heads: self.heads.split_off(half), offsets: self.offsets.split_off(half) };
        self.heads.shrink_to_fit();
        self.offsets.shrink_to_fit();
        upper
    }
}

/// A place between entries, good until the next insert. Its slot may be one past its leaf's last.
#[derive(Clone, Copy)]
pub(super) struct Position {
    leaf: usize,
    slot: usize,
}

pub(super) struct Tree {
    arena: Vec<u8>,
    /// The first entry of each leaf but the first.
    root: Node,
    leaves: Vec<Node>,
    len: usize,
}

impl Tree {
    pub fn new(arena_bytes: usize) -> Self {
        let arena = Vec::with_capacity(arena_bytes);
        Self { arena, root: Node::default(), leaves: vec![Node::default()], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() + self.len * SLOT_BYTES
    }

    pub fn insert(&mut self, entry: Entry) {
        let Position { leaf: index, slot } = self.seek(entry.key, entry.sequence);
        let offset =
            u32::try_from(self.arena.len()).expect("the limits keep a memtable under 4 GiB");
        entry.encode(&mut self.arena);
        self.len += 1;

        let leaf = &mut self.leaves[index];
        if leaf.heads.len() == leaf.heads.capacity() {
            leaf.heads.reserve_exact(GROWTH_SLOTS);
            leaf.offsets.reserve_exact(GROWTH_SLOTS);
        }
        leaf.insert(slot, key::head(entry.key), offset);
        if leaf.heads.len() == LEAF_SLOTS {
            let upper = leaf.split_in_half();
            self.root.insert(index, upper.heads[0], upper.offsets[0]);
            self.leaves.insert(index + 1, upper);
        }
    }

    /// The place after all smaller keys, and after the versions of `key` newer than `sequence`.
    pub fn seek(&self, key: &[u8], sequence: Sequence) -> Position {
        let head = key::head(key);
        let count_before = |node: &Node| {
            key::count_before(&node.heads, head, |slot| {
                let entry = self.decode(node.offsets[slot]);
                (entry.key, sequence) < (key, entry.sequence)
            })
        };
        let leaf = count_before(&self.root);
        Position { leaf, slot: count_before(&self.leaves[leaf]) }
    }

    pub fn end(&self) -> Position {
        let leaf = self.leaves.len() - 1;
        Position { leaf, slot: self.leaves[leaf].offsets.len() }
    }

    /// The entry just after `position`.
    pub fn entry(&self, position: Position) -> Option<Entry<'_>> {
        self.step(position).map(|(entry, _)| entry)
    }

    /// The entry just after `position`, and the place after it.
    pub fn step(&self, Position { leaf, slot }: Position) -> Option<(Entry<'_>, Position)> {
        match self.leaves.get(leaf)?.offsets.get(slot) {
            Some(&offset) => Some((self.decode(offset), Position { leaf, slot: slot + 1 })),
            None => self.step(Position { leaf: leaf + 1, slot: 0 }),
        }
    }

    /// The entry just before a position from [`Self::seek`] or [`Self::end`], which give slot 0
    /// only at the very start.
    pub fn entry_before(&self, Position { leaf, slot }: Position) -> Option<Entry<'_>> {
        Some(self.decode(self.leaves[leaf].offsets[slot.checked_sub(1)?]))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.leaves.iter().flat_map(|leaf| &leaf.offsets).map(|&offset| self.decode(offset))
    }

    #[inline]
    fn decode(&self, offset: u32) -> Entry<'_> {
        Entry::decode(&mut Reader(&self.arena[offset as usize..])).expect("insert encoded it")
    }
}
