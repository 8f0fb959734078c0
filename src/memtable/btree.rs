//! A B+ tree over an arena, with one slot for each key.
//!
//! A slot holds the offset of the key's newest entry, beside its abbreviated key (8 bytes of the
//! key as a number: see `format/key.rs`), so that a search seldom has to look in the arena. An
//! overwrite changes only that offset, and a walk passes all of a key's old entries in one step.

use std::iter::successors;

use super::arena::{Arena, Offset};
use crate::cpu::prefetch;
use crate::format::{
    Bounds, Direction, Entry, Sequence, abbreviate, common_prefix_len, count_before, is_less,
};

/// A node is split when it has this many slots, so making room for a key moves only a few cache
/// lines.
const NODE_SLOTS: usize = 128;
/// Nodes grow by this many slots, as doubling would leave up to half of them unused.
const GROWTH_SLOTS: usize = 16;
/// The overhead of an entry: a slot in a node for a new key, or links to older versions for an overwrite.
pub(super) const SLOT_BYTES: usize = 16;
/// A node's prefix is lengthened once its abbreviated keys all start with this many equal bytes.
const WASTED_BYTES: usize = 4;
/// Neighbours in key order lie far apart in the arena, so a walk prefetches entries this far ahead.
const SLOTS_AHEAD: usize = 4;

type NodeId = u32;
/// The greatest key of a node that has split, and its new right neighbour.
type Split = (Offset, NodeId);
/// A start key, and an end key unless there is no upper bound.
type KeyRange<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Default)]
struct Node {
    /// All the node's keys start with this. They are abbreviated after it, so that the
    /// abbreviations differ even among keys such as URLs.
    prefix: Box<[u8]>,
    abbreviated: Vec<u64>,
    offsets: Vec<Offset>,
    /// Empty in a leaf. An inner node has one more child than it has slots, and slot `i` holds the
    /// greatest key under child `i`.
    children: Vec<NodeId>,
    /// No entry under this node is newer than this.
    newest: Sequence,
    /// The neighbours on the same level.
    left: Option<NodeId>,
    right: Option<NodeId>,
}

impl Node {
    /// Counts the keys that are less than `key`. The count is `Ok` if the node has `key` itself.
    #[inline]
    fn search(&self, arena: &Arena, key: &[u8]) -> Result<usize, usize> {
        let skip = common_prefix_len(&self.prefix, key);
        if skip < self.prefix.len() {
            return Err(if is_less(key, &self.prefix) { 0 } else { self.offsets.len() });
        }
        let target = abbreviate(&key[skip..]);
        let key_at = |slot| arena.entry(self.offsets[slot]).key;
        let slot = count_before(&self.abbreviated, target, |slot| is_less(key_at(slot), key));
        let is_found = self.abbreviated.get(slot) == Some(&target) && key_at(slot) == key;
        if is_found { Ok(slot) } else { Err(slot) }
    }

    fn insert(&mut self, arena: &Arena, slot: usize, offset: Offset) {
        if self.abbreviated.len() == self.abbreviated.capacity() {
            self.abbreviated.reserve_exact(GROWTH_SLOTS);
            self.offsets.reserve_exact(GROWTH_SLOTS);
        }
        let key = arena.entry(offset).key;
        let skip = common_prefix_len(&self.prefix, key);
        self.offsets.insert(slot, offset);
        self.abbreviated.insert(slot, abbreviate(&key[skip..]));
        if skip < self.prefix.len() {
            self.set_prefix(arena, &key[..skip]);
        }
    }

    /// Keeps the lower half. Returns that half's greatest key, and the upper half as a new node.
    fn split_in_half(&mut self, arena: &Arena) -> (Offset, Self) {
        let half = self.abbreviated.len() / 2;
        let mut upper =
            Self { prefix: self.prefix.clone(), newest: self.newest, ..Self::default() };
        upper.abbreviated = self.abbreviated.split_off(half);
        upper.offsets = self.offsets.split_off(half);
        let greatest = self.offsets[half - 1];
        if !self.children.is_empty() {
            upper.children = self.children.split_off(half);
            self.abbreviated.pop();
            self.offsets.pop();
        }
        self.abbreviated.shrink_to_fit();
        self.offsets.shrink_to_fit();
        self.lengthen_prefix(arena);
        upper.lengthen_prefix(arena);
        (greatest, upper)
    }

    fn lengthen_prefix(&mut self, arena: &Arena) {
        let ends = [0, self.offsets.len() - 1];
        let [first, last] = ends.map(|slot| arena.entry(self.offsets[slot]).key);
        let common = common_prefix_len(first, last);
        if common >= self.prefix.len() + WASTED_BYTES {
            self.set_prefix(arena, &first[..common]);
        }
    }

    fn set_prefix(&mut self, arena: &Arena, prefix: &[u8]) {
        self.prefix = prefix.into();
        for (abbreviated, &offset) in self.abbreviated.iter_mut().zip(&self.offsets) {
            *abbreviated = abbreviate(&arena.entry(offset).key[prefix.len()..]);
        }
    }
}

/// A position between two keys. It is valid until a new key is inserted.
#[derive(Clone, Copy)]
pub(super) struct Position {
    leaf: NodeId,
    slot: usize,
}

pub(super) struct BTree {
    pub arena: Arena,
    nodes: Vec<Node>,
    root: NodeId,
    /// The leaf that has the greatest key.
    last_leaf: NodeId,
    /// The number of distinct keys, and the memory that the entries take.
    pub key_count: u32,
    pub bytes: usize,
}

impl BTree {
    /// `arena_bytes` is reserved at once. With 0 the tree starts at about a hundred bytes.
    pub fn new(arena_bytes: usize) -> Self {
        let arena = Arena::with_capacity(arena_bytes);
        Self { arena, nodes: vec![Node::default()], root: 0, last_leaf: 0, key_count: 0, bytes: 0 }
    }

    /// `entry` must be newer than every entry in the tree.
    pub fn insert(&mut self, entry: Entry) {
        self.bytes += entry.encoded_len() + SLOT_BYTES;
        let last = self.node(self.last_leaf).offsets.last();
        let is_last = last.is_none_or(|&last| is_less(self.arena.entry(last).key, entry.key));
        if let Some((greatest, upper)) = self.insert_under(self.root, entry, is_last) {
            let children = vec![self.root, upper];
            self.root = self.nodes.len() as NodeId;
            let root = Node { children, newest: entry.sequence, ..Node::default() };
            self.nodes.push_mut(root).insert(&self.arena, 0, greatest);
        }
    }

    /// Inserts into the subtree of `id`. `is_last` says that the key is greater than every key in
    /// the tree, and so needs no search. If the node splits, this returns the key and the child for
    /// its parent to add.
    fn insert_under(&mut self, id: NodeId, entry: Entry, is_last: bool) -> Option<Split> {
        let found = self.search(id, Some(entry.key).filter(|_| !is_last));
        let (Ok(slot) | Err(slot)) = found;
        let node = &mut self.nodes[id as usize];
        node.newest = entry.sequence;
        if let Some(&child) = node.children.get(slot) {
            let (greatest, upper) = self.insert_under(child, entry, is_last)?;
            let node = &mut self.nodes[id as usize];
            node.insert(&self.arena, slot, greatest);
            node.children.insert(slot + 1, upper);
            node.lengthen_prefix(&self.arena);
        } else if found.is_ok() {
            node.offsets[slot] = self.arena.push(entry, Some(node.offsets[slot]));
        } else {
            let offset = self.arena.push(entry, None);
            node.insert(&self.arena, slot, offset);
            self.key_count += 1;
        }
        (self.node(id).offsets.len() == NODE_SLOTS).then(|| self.split(id))
    }

    fn split(&mut self, id: NodeId) -> Split {
        let upper_id = self.nodes.len() as NodeId;
        let lower = &mut self.nodes[id as usize];
        let (greatest, mut upper) = lower.split_in_half(&self.arena);
        upper.left = Some(id);
        upper.right = lower.right.replace(upper_id);
        if let Some(right) = upper.right {
            self.nodes[right as usize].left = Some(upper_id);
        } else if id == self.last_leaf {
            self.last_leaf = upper_id;
        }
        self.nodes.push(upper);
        (greatest, upper_id)
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// As [`Node::search`]. `None` stands for a key that is greater than all.
    #[inline]
    fn search(&self, id: NodeId, key: Option<&[u8]>) -> Result<usize, usize> {
        let node = self.node(id);
        let key = key.ok_or(node.offsets.len())?;
        if node.children.is_empty() {
            prefetch(&node.abbreviated);
            prefetch(&node.offsets);
        }
        node.search(&self.arena, key)
    }

    /// The position just before `key`, or with no key the position after all keys.
    pub fn position(&self, key: Option<&[u8]>) -> Position {
        let mut id = self.root;
        loop {
            let (Ok(slot) | Err(slot)) = self.search(id, key);
            let Some(&child) = self.node(id).children.get(slot) else {
                return Position { leaf: id, slot };
            };
            id = child;
        }
    }

    /// Moves `position` past one key, and returns that key's newest entry.
    #[inline]
    pub fn step(&self, position: &mut Position, direction: Direction) -> Option<Offset> {
        let mut leaf = self.node(position.leaf);
        let (slot, ahead) = if direction == Direction::Forward {
            if position.slot == leaf.offsets.len() {
                *position = Position { leaf: leaf.right?, slot: 0 };
                leaf = self.node(position.leaf);
            }
            position.slot += 1;
            (position.slot - 1, position.slot - 1 + SLOTS_AHEAD)
        } else {
            if position.slot == 0 {
                position.leaf = leaf.left?;
                leaf = self.node(position.leaf);
                position.slot = leaf.offsets.len();
            }
            position.slot -= 1;
            (position.slot, position.slot.wrapping_sub(SLOTS_AHEAD))
        };
        leaf.offsets.get(ahead).inspect(|&&ahead| self.arena.prefetch(ahead));
        Some(leaf.offsets[slot])
    }

    /// Prefetches the first few entries that [`Self::step`] will return from `position`.
    pub fn prefetch_from(&self, position: Position, direction: Direction) {
        let (before, after) = self.node(position.leaf).offsets.split_at(position.slot);
        let ahead = if direction == Direction::Forward { after } else { before };
        direction.walk(ahead.iter()).take(SLOTS_AHEAD).for_each(|&next| self.arena.prefetch(next));
    }

    /// Finds the first key in `range`, going in direction `way`, that has an entry newer than `after`.
    /// It passes over whole subtrees that have none.
    pub fn find_newer(&self, range: KeyRange, after: Sequence, way: Direction) -> Option<Offset> {
        self.newer_in(self.root, range, after, way)
    }

    fn newer_in(&self, id: NodeId, range: KeyRange, after: u64, way: Direction) -> Option<Offset> {
        let node = Some(self.node(id)).filter(|node| node.newest > after)?;
        let (Ok(first) | Err(first)) = self.search(id, Some(range.0));
        let (Ok(last) | Err(last)) = self.search(id, range.1);
        if node.children.is_empty() {
            let offsets = node.offsets.get(first..last)?.iter().copied();
            let is_newer = |&offset: &Offset| self.arena.entry(offset).sequence > after;
            // Of these entries, the newest is the one that lies last in the arena.
            offsets.clone().max().filter(is_newer)?;
            return way.walk(offsets).find(is_newer);
        }
        let mut children = way.walk(node.children.get(first..=last)?.iter());
        children.find_map(|&child| self.newer_in(child, range, after, way))
    }

    /// The newest entry of `key` that is no newer than `sequence`.
    pub fn get(&self, key: &[u8], sequence: Sequence) -> Option<Entry<'_>> {
        let Position { leaf, slot } = self.position(Some(key));
        let newest = *self.node(leaf).offsets.get(slot)?;
        self.arena.entry_at(newest, sequence).filter(|entry| entry.key == key)
    }

    /// The newest entries of the keys in `range`, which must not be empty, a leaf at a time.
    pub fn leaves_in(&self, range: &Bounds) -> impl Iterator<Item = &[Offset]> + Clone {
        let (start, end) = (self.position(Some(&range.start)), self.position(range.end.as_deref()));
        let next = move |&id: &NodeId| self.node(id).right.filter(|_| id != end.leaf);
        successors(Some(start.leaf), next).map(move |id| {
            let offsets = &self.node(id).offsets;
            let first = if id == start.leaf { start.slot } else { 0 };
            &offsets[first..if id == end.leaf { end.slot } else { offsets.len() }]
        })
    }

    /// Each key's newest entry, in key order.
    pub fn newest_entries(&self) -> impl Iterator<Item = Offset> {
        let mut position = self.position(Some(&[]));
        std::iter::from_fn(move || self.step(&mut position, Direction::Forward))
    }

    /// Every entry, by key and then newest first.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let versions = |newest| successors(Some(newest), |&newer| self.arena.previous(newer));
        self.newest_entries().flat_map(versions).map(|offset| self.arena.entry(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Value;

    #[test]
    fn keys_in_any_order_make_a_shallow_tree_of_small_nodes() {
        const KEYS: u32 = 40_000;
        let orders: [fn(u32) -> u32; 3] = [|n| n, |n| KEYS - 1 - n, |n| n * 7919 % KEYS];
        for order in orders {
            let mut tree = BTree::new(0);
            for n in 0..KEYS {
                let (key, value) = (&order(n).to_be_bytes(), Value::new(b"v"));
                tree.insert(Entry { key, value, sequence: u64::from(n) + 1 });
            }
            let path = successors(Some(tree.root), |&id| tree.node(id).children.first().copied());
            assert_eq!(path.count(), 3);
            assert!(tree.nodes.iter().all(|node| node.offsets.len() < NODE_SLOTS));

            let number =
                |offset| u32::from_be_bytes(tree.arena.entry(offset).key.try_into().unwrap());
            assert!(tree.newest_entries().map(number).eq(0..KEYS));
            for n in 0..KEYS {
                let key = n.to_be_bytes();
                let next = |direction| tree.step(&mut tree.position(Some(&key)), direction);
                assert_eq!(tree.get(&key, Sequence::MAX).unwrap().key, key);
                assert_eq!(next(Direction::Forward).map(number), Some(n));
                assert_eq!(next(Direction::Backward).map(number), n.checked_sub(1));
                if n % 61 == 0 {
                    let rest = Bounds { start: key.into(), end: None };
                    let count: usize = tree.leaves_in(&rest).map(<[_]>::len).sum();
                    assert_eq!(count as u32, KEYS - n);
                }
            }
        }
    }
}
