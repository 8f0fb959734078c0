//! A search tree over sorted abbreviated keys (see [`abbreviate`](super::abbreviate)), which never changes.
//! Bisecting a flat list of them would miss the processor's cache at most of its steps.

use std::array::from_fn;
use std::ops::Range;

use super::count_before;
use crate::cpu::prefetch_lines;

/// Each node has 16 children, so searching it touches two cache lines.
const FAN_OUT_BITS: u32 = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;

/// Abbreviated keys, in order. A level's last node is filled up with `u64::MAX`.
#[repr(align(64))]
struct Node([u64; FAN_OUT]);

pub(crate) struct SearchTree {
    /// Level after level, root first. The last level, the leaves, has every key.
    nodes: Box<[Node]>,
    len: usize,
}

impl SearchTree {
    /// There must be at least one key.
    pub fn new(sorted: &[u64]) -> Self {
        let mut nodes = Vec::new();
        for shift in shifts(sorted.len()) {
            let node =
                |some: &[u64]| Node(from_fn(|at| *some.get(at << shift).unwrap_or(&u64::MAX)));
            nodes.extend(sorted.chunks(FAN_OUT << shift).map(node));
        }
        Self { nodes: nodes.into(), len: sorted.len() }
    }

    /// The index of the last key that is not greater than a target key, or 0 if there is none.
    /// `is_not_greater(index)` compares whole keys, and is called only where the abbreviations are equal.
    ///
    /// Before it waits for a leaf, it gives `prefetch` that leaf's first index and a guess at the result.
    #[inline(always)]
    pub fn find(
        &self,
        target: u64,
        is_not_greater: impl Fn(usize) -> bool,
        prefetch: impl Fn(usize, usize),
    ) -> usize {
        let is_before = |index: usize| index < self.len && is_not_greater(index);
        let (mut index, mut level_start, mut keys) = (0, 0, 0..u64::MAX);
        for shift in shifts(self.len) {
            let Node(node) = &self.nodes[level_start + (index >> shift) / FAN_OUT];
            prefetch_lines::<2, _>(node);
            if shift == 0 {
                prefetch(
                    index,
                    index + FAN_OUT.min((FAN_OUT as f32 * share(keys, target)) as usize),
                );
            }
            let child = count_before(node, target, |at| is_before(index + (at << shift)));
            let child = child.saturating_sub(1);
            keys = node[child]..node.get(child + 1).copied().unwrap_or(u64::MAX);
            index += child << shift;
            level_start += ((self.len - 1) >> shift) / FAN_OUT + 1;
        }
        index
    }

    /// The abbreviated key at `index`, or `u64::MAX` past the last.
    pub fn get(&self, index: usize) -> u64 {
        let leaves = &self.nodes[self.nodes.len() - self.len.div_ceil(FAN_OUT)..];
        leaves.get(index / FAN_OUT).map_or(u64::MAX, |node| node.0[index % FAN_OUT])
    }

    /// Guesses how far `target` lies on the way from the key at `index` to the next, from 0 to 1.
    pub fn share_after(&self, index: usize, target: u64) -> f32 {
        share(self.get(index)..self.get(index + 1), target)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.nodes)
    }
}

/// What share of some abbreviated `keys` come before `target`, if they are evenly spread.
fn share(keys: Range<u64>, target: u64) -> f32 {
    target.wrapping_sub(keys.start) as f32 / keys.end.wrapping_sub(keys.start) as f32
}

/// One shift for each level of a tree of `len` keys, root first. A level has every `1 << shift`th key.
fn shifts(len: usize) -> impl Iterator<Item = u32> {
    (0..((len - 1) | 1).ilog2() / FAN_OUT_BITS + 1).rev().map(|depth| depth * FAN_OUT_BITS)
}
