//! A binary trie that stores a sorted set of positions (keys as 56-bit numbers: see `mod.rs`) in a
//! fixed number of bits. It keeps as many leading bits of each position as fit, so it can give
//! false positives but no false negatives.
//!
//! An inner node, or *fork*, holds the leading bits that its positions share, and branches on the
//! next bit. A *leaf* holds as many further bits of one position as fit. So positions that lie
//! close together store their common bits once, and are told apart as finely as any others.
//!
//! There are no pointers. Each node has a *weight*: the number of leaves beneath it, plus 1 for
//! every eight shared bits in a fork. A fork stores its left child's weight, and its children
//! divide its remaining space in proportion to their weights. If a fork doesn't fit in its space,
//! it matches every position that could lie beneath it.
//!
//! ```text
//! trie   the root's weight varint | the root's bits, lowest first
//! fork   the count of shared bits + 1, in Elias's gamma code | left weight - 1 | the shared bits | left | right
//! ```

use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use super::model::POSITION_BITS;
use crate::format::{Reader, put_varint};

/// The smallest trie has room for just the root's weight, as a varint.
pub(super) const MIN_BYTES: usize = 4;
const MAX_WEIGHT: u64 = 1 << (7 * MIN_BYTES);
/// Bits are read eight bytes at a time, so this many bytes must follow a trie.
pub(super) const PADDING_BYTES: usize = 8;

fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

/// The weight that a fork adds to that of its children.
fn own_weight(shared: u32) -> u64 {
    u64::from((shared + 1) / 8)
}

/// A node's offset and length in bits, and its weight. These are not stored: the writer and the
/// reader both derive them from the node's parent.
#[derive(Clone, Copy, Default)]
struct Node {
    at: u64,
    len: u64,
    weight: u64,
    /// How many low bits of a position the node's ancestors leave undecided.
    bits_left: u32,
}

/// The layout of a fork's bits.
struct Fork {
    /// Where the shared bits lie.
    shared_at: u64,
    children: [Node; 2],
}

/// The number of zeros that start the Elias gamma code of `shared + 1`. A one follows them, and
/// then the same number of low bits.
fn gamma_zeros(shared: u32) -> u32 {
    (shared + 1).ilog2()
}

impl Node {
    /// Lays this node out as a fork with `shared` common bits, or returns `None` if that doesn't
    /// fit. The low bits of `left` are the left child's weight minus 1.
    #[inline(always)]
    fn fork(self, shared: u32, left: u64) -> Option<Fork> {
        let weight = self.weight.checked_sub(own_weight(shared))?;
        // The left weight's top bit is left out where it could only be 0.
        let low_bits = weight.saturating_sub(1).checked_ilog2()?;
        let has_top_bit = (left & mask(low_bits)) + (1 << low_bits) < weight - 1;
        let left_bits = low_bits + u32::from(has_top_bit);
        let left_weight = (left & mask(left_bits)) + 1;

        let shared_at = self.at + u64::from(2 * gamma_zeros(shared) + 1 + left_bits);
        let at = shared_at + u64::from(shared);
        let bits_left = self.bits_left.checked_sub(shared + 1)?;
        let len = self.len.checked_sub(at - self.at)?;
        let left = Self { at, len: len * left_weight / weight, weight: left_weight, bits_left };
        let right_weight = weight - left_weight;
        let right = Self { at: at + left.len, len: len - left.len, weight: right_weight, ..left };
        Some(Fork { shared_at, children: [left, right] })
    }

    /// How many bits of its position this node holds if it is a leaf.
    fn leaf_bits(self) -> u32 {
        self.len.min(self.bits_left.into()) as u32
    }
}

/// A fork as the writer first finds it, before it is laid out.
#[derive(Clone, Copy)]
struct Split {
    /// The bit on which it branches, counted from the lowest.
    bit: u32,
    /// The last leaf on its left.
    leaf: usize,
    children: [usize; 2],
}

/// Writes tries. It keeps its buffers from one to the next.
#[derive(Default)]
pub(super) struct TrieWriter {
    /// Leaf `n` is at index `2n`, and the fork between it and the next leaf is at `2n + 1`.
    nodes: Vec<Node>,
    /// The forks, each after its children.
    splits: Vec<Split>,
}

impl TrieWriter {
    /// Appends a trie of exactly `bytes`, which must be at least [`MIN_BYTES`]. `positions` must be
    /// strictly increasing, and not empty.
    pub fn write(&mut self, positions: &[u64], bytes: usize, out: &mut Vec<u8>) {
        let (root, end) = (self.find_shape(positions), out.len() + bytes);
        let (nodes, splits) = (&mut self.nodes[..], &self.splits);
        put_varint(out, nodes[root].weight);
        (nodes[root].len, nodes[root].bits_left) = (8 * (end - out.len()) as u64, POSITION_BITS);

        let start = out.len();
        out.resize(end + PADDING_BYTES, 0);
        let bytes = &mut out[start..];
        let mut put = |at: u64, bits: u64| {
            let word = bytes[(at / 8) as usize..].first_chunk_mut().expect("it is padded");
            *word = (u64::from_le_bytes(*word) | bits << (at % 8)).to_le_bytes();
        };
        for &Split { bit, leaf, children: [left, right] } in splits.iter().rev() {
            // Beneath a fork that doesn't fit, all nodes are left with no bits.
            let node = nodes[2 * leaf + 1];
            let shared = node.bits_left.saturating_sub(bit + 1);
            let (left_weight, zeros) = (nodes[left].weight - 1, gamma_zeros(shared));
            let Some(fork) = node.fork(shared, left_weight) else { continue };
            let after_zeros = left_weight << zeros | u64::from(shared + 1) & mask(zeros);
            put(node.at, (2 * after_zeros + 1) << zeros);
            put(fork.shared_at, positions[leaf] >> (bit + 1) & mask(shared));
            [nodes[left], nodes[right]] = fork.children;
        }
        for (leaf, position) in nodes.iter().step_by(2).zip(positions) {
            put(leaf.at, (position & mask(leaf.bits_left)) >> (leaf.bits_left - leaf.leaf_bits()));
        }
        out.truncate(end);
    }

    /// Finds each node's children and weight, and returns the root's index. Each pair of
    /// neighbouring positions gives one fork, at the highest bit in which they differ. A fork on a
    /// higher bit is nearer the root, so a fork's right subtree is complete once a higher bit
    /// comes.
    fn find_shape(&mut self, positions: &[u64]) -> usize {
        self.splits.clear();
        self.nodes.clear();
        self.nodes.resize(2 * positions.len(), Node { weight: 1, ..Node::default() });
        let nodes = &mut self.nodes[..];
        // The forks that have only a left child so far, from the root down.
        let (mut stack, mut subtree) = (Vec::<Split>::with_capacity(POSITION_BITS as usize), 0);
        for (leaf, position) in positions.iter().enumerate() {
            let next = positions.get(leaf + 1);
            let bit = next.map_or(POSITION_BITS, |next| (position ^ next).ilog2());
            subtree = 2 * leaf;
            while let Some(mut split) = stack.pop_if(|split| split.bit < bit) {
                let parent_bit = stack.last().map_or(bit, |above| bit.min(above.bit));
                let below = nodes[split.children[0]].weight + nodes[subtree].weight;
                (split.children[1], subtree) = (subtree, 2 * split.leaf + 1);
                nodes[subtree].weight = below + own_weight(parent_bit - split.bit - 1);
                self.splits.push(split);
            }
            stack.push(Split { bit, leaf, children: [subtree; 2] });
        }
        subtree
    }
}

pub(super) struct Trie<'a> {
    bits: &'a [u8],
    root: Node,
}

impl<'a> Trie<'a> {
    /// `padded` is a trie and [`PADDING_BYTES`] more. A search terminates even if the bits are
    /// garbage.
    pub fn new(padded: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(padded);
        let weight = reader.varint().filter(|&weight| weight < MAX_WEIGHT)?;
        let len = 8 * reader.0.len().checked_sub(PADDING_BYTES)? as u64;
        Some(Self { bits: reader.0, root: Node { at: 0, len, weight, bits_left: POSITION_BITS } })
    }

    /// Reads at least 57 bits, from bit `at` on.
    fn read(&self, at: u64) -> u64 {
        let word = self.bits[(at / 8) as usize..].first_chunk().expect("it is padded");
        u64::from_le_bytes(*word) >> (at % 8)
    }

    /// Returns the bits that a node adds to its positions, how many low bits are then still
    /// undecided, and its children if it has any.
    #[inline(always)]
    fn decode(&self, node: Node) -> (u64, u32, Option<[Node; 2]>) {
        let word = self.read(node.at);
        if node.weight == 1 {
            return (word & mask(node.leaf_bits()), node.bits_left - node.leaf_bits(), None);
        }
        let zeros = (word | 1 << 6).trailing_zeros();
        let shared = ((word >> (zeros + 1) & mask(zeros)) + mask(zeros)) as u32;
        let Some(Fork { shared_at, children }) = node.fork(shared, word >> (2 * zeros + 1)) else {
            return (0, node.bits_left, None);
        };
        (self.read(shared_at) & mask(shared), node.bits_left - shared, Some(children))
    }

    /// Finds the first leaf that overlaps `wanted`, or with `is_backward` the last. Returns the
    /// range of positions that the leaf matches.
    pub fn nearest(
        &self,
        wanted: RangeInclusive<u64>,
        is_backward: bool,
    ) -> Option<RangeInclusive<u64>> {
        // A backward search is a forward search with every bit of every position flipped.
        let flip = if is_backward { mask(POSITION_BITS) } else { 0 };
        let in_order = |a: u64, b: u64| if is_backward { (b ^ flip, a ^ flip) } else { (a, b) };
        let (from, up_to) = in_order(*wanted.start(), *wanted.end());
        // `first` is the least position that could lie beneath `node`. `fallback` is the last
        // subtree that the search passed on its right, where it goes on if `node` lies before the
        // range.
        let (mut first, mut node) = (0, self.root);
        let mut fallback = (u64::MAX, node);
        while first <= up_to {
            let (bits, bits_left, children) = self.decode(node);
            first |= (bits ^ flip & mask(node.bits_left - bits_left)) << bits_left;
            let last = first | mask(bits_left);
            match children {
                _ if first > up_to => break,
                _ if last < from => (first, node) = fallback,
                None => return Some(in_order(first, last)).map(|(first, last)| first..=last),
                Some([left, right]) => {
                    let (near, far) = if is_backward { (right, left) } else { (left, right) };
                    let far = (first | 1 << near.bits_left, far);
                    let goes_near = from < far.0;
                    fallback = select_unpredictable(goes_near, far, fallback);
                    (first, node) = select_unpredictable(goes_near, (first, near), far);
                }
            }
        }
        None
    }
}
