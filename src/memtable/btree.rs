//! A B+ tree over an arena, with one slot for each key.
//!
//! A slot holds the offset of the key's newest entry, beside the key's head, so that a search
//! seldom has to look in the arena. An overwrite changes only that offset, and a walk passes all of
//! a key's old entries in one step.

mod arena;

use std::iter::successors;

pub(super) use arena::{Arena, Offset};

use crate::cpu::prefetch;
use crate::format::entry::{Entry, Sequence};
use crate::format::key::{self, KeySpan, common_prefix_len};

/// A node is split when it has this many, so making room for a key moves only a few cache lines.
pub(super) const NODE_SLOTS: usize = 128;
/// Nodes grow by this many slots, as doubling would leave up to half of them unused.
const GROWTH_SLOTS: usize = 16;
/// What an entry takes beside its own bytes: a slot with its share of a node, or else its links.
pub(super) const SLOT_BYTES: usize = 16;
/// A node's heads are worked out again once half of each is the same in all.
const WASTED_HEAD_BYTES: usize = 4;
/// Neighbours in key order lie far apart in the arena, so a walk asks for entries this far ahead.
const SLOTS_AHEAD: usize = 4;
/// A split leaves the lower half where it was, so the first node stays the first leaf.
const START: Position = Position { leaf: 0, slot: 0 };

type NodeId = u32;

#[derive(Default)]
struct Node {
    /// All the node's keys start with this. Their heads are taken after it, so that they differ
    /// even among keys such as URLs.
    prefix: Box<[u8]>,
    heads: Vec<u64>,
    offsets: Vec<Offset>,
    /// None in a leaf. Elsewhere there is one more than there are slots, and slot `i` holds the
    /// greatest key under child `i`.
    children: Vec<NodeId>,
    /// The number of keys in this leaf, or in all the leaves beneath.
    keys: u32,
    /// The neighbours on the same level.
    left: Option<NodeId>,
    right: Option<NodeId>,
}

impl Node {
    /// The number of smaller keys: `Ok` if the next one is `key`.
    #[inline]
    fn search(&self, arena: &Arena, key: &[u8]) -> Result<usize, usize> {
        let skip = common_prefix_len(&self.prefix, key);
        if skip < self.prefix.len() {
            return Err(if *key < *self.prefix { 0 } else { self.offsets.len() });
        }
        let (head, key_at) = (key::head(&key[skip..]), |slot| arena.entry(self.offsets[slot]).key);
        let slot = key::count_before(&self.heads, head, |slot| key_at(slot) < key);
        if self.heads.get(slot) == Some(&head) && key_at(slot) == key {
            Ok(slot)
        } else {
            Err(slot)
        }
    }

    fn insert(&mut self, arena: &Arena, slot: usize, offset: Offset) {
        if self.heads.len() == self.heads.capacity() {
            self.heads.reserve_exact(GROWTH_SLOTS);
            self.offsets.reserve_exact(GROWTH_SLOTS);
        }
        let key = arena.entry(offset).key;
        let skip = common_prefix_len(&self.prefix, key);
        self.offsets.insert(slot, offset);
        self.heads.insert(slot, key::head(&key[skip..]));
        if skip < self.prefix.len() {
            self.set_prefix(arena, &key[..skip]);
        }
    }

    /// Gives the greatest key of the half that stays, and the upper half.
    fn split_in_half(&mut self, arena: &Arena) -> (Offset, Self) {
        let half = self.heads.len() / 2;
        let (heads, offsets) = (self.heads.split_off(half), self.offsets.split_off(half));
        let mut upper = Self { prefix: self.prefix.clone(), heads, offsets, ..Self::default() };
        let greatest = self.offsets[half - 1];
        if !self.children.is_empty() {
            upper.children = self.children.split_off(half);
            self.heads.pop();
            self.offsets.pop();
        }
        self.heads.shrink_to_fit();
        self.offsets.shrink_to_fit();
        self.lengthen_prefix(arena);
        upper.lengthen_prefix(arena);
        (greatest, upper)
    }

    fn lengthen_prefix(&mut self, arena: &Arena) {
        let ends = [0, self.offsets.len() - 1];
        let [first, last] = ends.map(|slot| arena.entry(self.offsets[slot]).key);
        let common = common_prefix_len(first, last);
        if common >= self.prefix.len() + WASTED_HEAD_BYTES {
            self.set_prefix(arena, &first[..common]);
        }
    }

    fn set_prefix(&mut self, arena: &Arena, prefix: &[u8]) {
        self.prefix = prefix.into();
        for (head, &offset) in self.heads.iter_mut().zip(&self.offsets) {
            *head = key::head(&arena.entry(offset).key[prefix.len()..]);
        }
    }
}

/// A place between keys, good until the next insert. Its slot may be one past its leaf's last.
#[derive(Clone, Copy)]
pub(super) struct Position {
    leaf: NodeId,
    slot: usize,
}

pub(super) struct BTree {
    pub arena: Arena,
    nodes: Vec<Node>,
    root: NodeId,
    bytes: usize,
}

impl BTree {
    /// `arena_bytes` is reserved at once. With 0 the tree starts at about a hundred bytes.
    pub fn new(arena_bytes: usize) -> Self {
        let arena = Arena::with_capacity(arena_bytes);
        Self { arena, nodes: vec![Node::default()], root: START.leaf, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn key_count(&self) -> u64 {
        self.node(self.root).keys.into()
    }

    /// `entry` is newer than every entry that its key has.
    pub fn insert(&mut self, entry: Entry) {
        self.bytes += entry.encoded_len() + SLOT_BYTES;
        if let Some((greatest, upper)) = self.insert_under(self.root, entry) {
            let mut root = Node { children: vec![self.root, upper], ..Node::default() };
            root.keys = self.keys_under(&root.children);
            root.insert(&self.arena, 0, greatest);
            self.root = self.nodes.len() as NodeId;
            self.nodes.push(root);
        }
    }

    /// If that splits the node, it gives what the parent has to add.
    fn insert_under(&mut self, id: NodeId, entry: Entry) -> Option<(Offset, NodeId)> {
        let found @ (Ok(slot) | Err(slot)) = self.search(id, entry.key);
        let node = &mut self.nodes[id as usize];
        if let Some(&child) = node.children.get(slot) {
            let before = self.node(child).keys;
            let split = self.insert_under(child, entry);
            // Only a new key splits a node.
            let is_new = split.is_some() || self.node(child).keys > before;
            let node = &mut self.nodes[id as usize];
            node.keys += u32::from(is_new);
            let (greatest, upper) = split?;
            node.insert(&self.arena, slot, greatest);
            node.children.insert(slot + 1, upper);
            node.lengthen_prefix(&self.arena);
        } else if found.is_ok() {
            node.offsets[slot] = self.arena.push(entry, Some(node.offsets[slot]));
        } else {
            let offset = self.arena.push(entry, None);
            node.insert(&self.arena, slot, offset);
            node.keys += 1;
        }
        (self.node(id).heads.len() == NODE_SLOTS).then(|| self.split(id))
    }

    fn split(&mut self, id: NodeId) -> (Offset, NodeId) {
        let upper_id = self.nodes.len() as NodeId;
        let lower = &mut self.nodes[id as usize];
        let (greatest, mut upper) = lower.split_in_half(&self.arena);
        (upper.left, upper.right) = (Some(id), lower.right.replace(upper_id));
        if let Some(right) = upper.right {
            self.nodes[right as usize].left = Some(upper_id);
        }
        upper.keys = match &upper.children[..] {
            [] => upper.heads.len() as u32,
            children => self.keys_under(children),
        };
        self.nodes[id as usize].keys -= upper.keys;
        self.nodes.push(upper);
        (greatest, upper_id)
    }

    #[inline]
    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline]
    fn search(&self, id: NodeId, key: &[u8]) -> Result<usize, usize> {
        let node = self.node(id);
        if node.children.is_empty() {
            prefetch(&node.heads);
            prefetch(&node.offsets);
        }
        node.search(&self.arena, key)
    }

    /// The place after all smaller keys. With no key, the place after all keys.
    #[inline]
    pub fn position(&self, key: Option<&[u8]>) -> Position {
        let mut id = self.root;
        loop {
            let (Ok(slot) | Err(slot)) =
                key.map_or(Err(self.node(id).heads.len()), |key| self.search(id, key));
            match self.node(id).children.get(slot) {
                Some(&child) => id = child,
                None => return Position { leaf: id, slot },
            }
        }
    }

    /// The newest entry of each key after `position`.
    #[inline]
    pub fn after(&self, Position { leaf, slot }: Position) -> impl Iterator<Item = Offset> {
        let (mut leaf, mut slot) = (self.node(leaf), slot);
        leaf.offsets[slot..].iter().take(SLOTS_AHEAD).for_each(|&next| self.arena.prefetch(next));
        std::iter::from_fn(move || {
            if slot == leaf.offsets.len() {
                (leaf, slot) = (self.node(leaf.right?), 0);
            }
            leaf.offsets.get(slot + SLOTS_AHEAD).inspect(|&&ahead| self.arena.prefetch(ahead));
            slot += 1;
            Some(leaf.offsets[slot - 1])
        })
    }

    /// The newest entry of each key before `position`, the last key first.
    #[inline]
    pub fn before(&self, Position { leaf, slot }: Position) -> impl Iterator<Item = Offset> {
        let (mut leaf, mut slot) = (self.node(leaf), slot);
        std::iter::from_fn(move || {
            if slot == 0 {
                leaf = self.node(leaf.left?);
                slot = leaf.offsets.len();
            }
            slot -= 1;
            self.arena.prefetch(leaf.offsets[slot.saturating_sub(SLOTS_AHEAD)]);
            Some(leaf.offsets[slot])
        })
    }

    /// The newest entry of `key` that is no newer than `sequence`.
    #[inline]
    pub fn get(&self, key: &[u8], sequence: Sequence) -> Option<Entry<'_>> {
        let Position { leaf, slot } = self.position(Some(key));
        let newest = *self.node(leaf).offsets.get(slot)?;
        self.arena.entry_at(newest, sequence).filter(|entry| entry.key == key)
    }

    /// The number of keys in `span`, and their share of the entries' bytes.
    pub fn estimate(&self, span: &KeySpan) -> (u64, u64) {
        let all = self.key_count();
        let end = span.end.as_ref().map_or(all, |end| self.keys_before(self.root, end).into());
        let keys = end.saturating_sub(self.keys_before(self.root, &span.start).into());
        (keys, self.arena.bytes() as u64 * keys / all.max(1))
    }

    fn keys_before(&self, id: NodeId, key: &[u8]) -> u32 {
        let (Ok(slot) | Err(slot), children) = (self.search(id, key), &self.node(id).children);
        match children.get(slot) {
            Some(&child) => self.keys_under(&children[..slot]) + self.keys_before(child, key),
            None => slot as u32,
        }
    }

    fn keys_under(&self, nodes: &[NodeId]) -> u32 {
        nodes.iter().map(|&id| self.node(id).keys).sum()
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.after(START).map(|newest| self.arena.entry(newest).key)
    }

    /// Every entry, by key and then newest first.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let versions = |newest| successors(Some(newest), |&newer| self.arena.previous(newer));
        self.after(START).flat_map(versions).map(|offset| self.arena.entry(offset))
    }

    /// The nodes on the way to a leaf, and the slots of the fullest node: what bounds an insert.
    #[cfg(test)]
    pub fn height_and_width(&self) -> (usize, usize) {
        let way = successors(Some(self.root), |&id| self.node(id).children.first().copied());
        (way.count(), self.nodes.iter().map(|node| node.heads.len()).max().unwrap())
    }
}
