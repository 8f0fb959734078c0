//! The index: which data block a key would be in. It stays in memory.
//!
//! ```text
//! for each block: separator slice | length of its frame, varint
//! ```
//!
//! A separator is the shortest prefix of a block's first key that is greater than every key before it. The
//! first block's is its whole first key. A *slice* is a length and then so many bytes. In version 2, the
//! frame's length is shifted left by one bit, and readers ignore the low bit.

use std::array::from_fn;
use std::ops::Range;

use super::Properties;
use crate::cpu::prefetch_lines;
use crate::format::{Reader, abbreviate, common_prefix_len, count_before, put_slice, put_varint};

/// Each node of the search tree has 16 children, so searching it touches two cache lines.
const FAN_OUT_BITS: u32 = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;

/// Abbreviated separators (8 bytes of each as a number: see `format/key.rs`), in order. A level's
/// last node is filled up with `u64::MAX`.
#[repr(align(64))]
struct Node([u64; FAN_OUT]);

pub(crate) struct Index {
    /// How many bytes all the table's keys start with. The separators here leave out those bytes,
    /// so that their abbreviations differ even if the keys all begin alike.
    pub prefix_len: usize,
    /// The abbreviated separators as a search tree, level after level. The last level has one for each block.
    /// Bisecting that last level alone would miss the processor's cache at most of its steps.
    nodes: Box<[Node]>,
    separators: Box<[u8]>,
    /// Where each separator starts, and the last ends. The table's last key follows as one more.
    separator_offsets: Box<[u32]>,
    /// Where each block starts, and the last ends.
    block_offsets: Box<[u64]>,
    mean_frame_len: usize,
}

impl Index {
    pub fn encode_entry(separator: &[u8], frame_len: usize, out: &mut Vec<u8>) {
        put_slice(out, separator);
        put_varint(out, frame_len as u64);
    }

    pub fn decode(bytes: &[u8], version: u32, table: &Properties) -> Option<Self> {
        let prefix_len = common_prefix_len(&table.first_key, &table.last_key);
        let (mut abbreviated, mut separators) = (Vec::new(), Vec::new());
        let (mut separator_offsets, mut block_offsets) = (vec![0], vec![0u64]);
        let mut reader = Reader(bytes);
        while !reader.is_empty() {
            let separator = reader.slice()?.get(prefix_len..)?;
            let len = reader.varint()? / if version == 2 { 2 } else { 1 };
            abbreviated.push(abbreviate(separator));
            separators.extend_from_slice(separator);
            separator_offsets.push(separators.len().try_into().ok()?);
            block_offsets.push(block_offsets.last()?.checked_add(len)?);
        }
        separators.extend_from_slice(&table.last_key[prefix_len..]);
        separator_offsets.push(separators.len().try_into().ok()?);
        let mut nodes = Vec::new();
        for shift in shifts(Some(abbreviated.len()).filter(|&blocks| blocks > 0)?) {
            let node =
                |some: &[u64]| Node(from_fn(|at| *some.get(at << shift).unwrap_or(&u64::MAX)));
            nodes.extend(abbreviated.chunks(FAN_OUT << shift).map(node));
        }
        Some(Self {
            prefix_len,
            mean_frame_len: block_offsets.last()?.div_ceil(abbreviated.len() as u64) as usize,
            nodes: nodes.into(),
            separators: separators.into(),
            separator_offsets: separator_offsets.into(),
            block_offsets: block_offsets.into(),
        })
    }

    /// The only block that can hold `key`, which must lie in the table's key range.
    ///
    /// Before it reads a leaf of the search tree, it guesses the block, and prefetches that address in
    /// `mmap`, which may be empty. A guess on or near the right page starts the slow page-table walk early.
    #[inline]
    pub fn block_for(&self, key: &[u8], mmap: &[u8]) -> usize {
        let key = key.get(self.prefix_len..).unwrap_or_default();
        let (target, blocks) = (abbreviate(key), self.block_count());
        let starts_by_key = |block: usize| block < blocks && self.separator(block) <= key;
        let (mut block, mut level_start) = (0, 0);
        for shift in shifts(blocks) {
            let Node(abbreviated) = &self.nodes[level_start + (block >> shift) / FAN_OUT];
            prefetch_lines::<2, _>(abbreviated);
            if shift == 0 {
                prefetch_lines::<3, _>(&self.block_offsets[block..]);
            }
            let is_before = |at: usize| starts_by_key(block + (at << shift));
            let child = count_before(abbreviated, target, is_before).saturating_sub(1);
            block += child << shift;
            level_start += ((blocks - 1) >> shift) / FAN_OUT + 1;
            if shift == FAN_OUT_BITS {
                let end = abbreviated.get(child + 1).copied().unwrap_or(u64::MAX);
                let guess =
                    block + (FAN_OUT as f32 * share(abbreviated[child]..end, target)) as usize;
                let offset = guess.saturating_mul(self.mean_frame_len);
                mmap.get(offset..).inspect(|rest| prefetch_lines::<1, _>(rest));
            }
        }
        block
    }

    /// Guesses what share of the block's keys come before `key`.
    pub fn share_before(&self, block: usize, key: &[u8]) -> f32 {
        let rest = key.get(self.prefix_len..).unwrap_or_default();
        share(self.abbreviated(block)..self.abbreviated(block + 1), abbreviate(rest))
    }

    /// Whether `key` is at most the block's separator. If so, no key of the block is less than `key`. `key`
    /// must lie in the table's key range.
    pub fn starts_from(&self, block: usize, key: &[u8]) -> bool {
        let rest = key.get(self.prefix_len..).unwrap_or_default();
        let by_abbreviation = abbreviate(rest).cmp(&self.abbreviated(block));
        by_abbreviation.then_with(|| rest.cmp(self.separator(block))).is_le()
    }

    /// A block's abbreviated separator, or `u64::MAX` past the last block.
    fn abbreviated(&self, block: usize) -> u64 {
        let leaves = &self.nodes[self.nodes.len() - self.block_count().div_ceil(FAN_OUT)..];
        leaves.get(block / FAN_OUT).map_or(u64::MAX, |node| node.0[block % FAN_OUT])
    }

    /// A block's separator, without the bytes that all the table's keys start with.
    pub fn separator(&self, block: usize) -> &[u8] {
        let (start, end) = (self.separator_offsets[block], self.separator_offsets[block + 1]);
        &self.separators[start as usize..end as usize]
    }

    pub fn block_count(&self) -> usize {
        self.block_offsets.len() - 1
    }

    /// Where a block's frame (the stored block with its header) lies in the file.
    pub fn frame(&self, block: usize) -> Range<u64> {
        self.block_offsets[block]..self.block_offsets[block + 1]
    }

    pub fn bytes(&self) -> u64 {
        let offsets = size_of_val(&*self.separator_offsets) + size_of_val(&*self.block_offsets);
        (size_of_val(&*self.nodes) + self.separators.len() + offsets) as u64
    }
}

/// What share of some abbreviated `keys` come before `target`, if they are evenly spread.
fn share(keys: Range<u64>, target: u64) -> f32 {
    target.wrapping_sub(keys.start) as f32 / keys.end.wrapping_sub(keys.start) as f32
}

/// One shift for each level of the search tree, root first. A level has the separator of every `1 <<
/// shift`th block.
fn shifts(blocks: usize) -> impl Iterator<Item = u32> {
    (0..((blocks - 1) | 1).ilog2() / FAN_OUT_BITS + 1).rev().map(|depth| depth * FAN_OUT_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_leads_to_its_block_at_every_depth_of_the_tree() {
        // Runs of 40 separators share their abbreviations, so that ties cross the nodes' edges.
        let separator = |block: usize| format!("key/{:04}/same/{:02}", block / 40, block % 40);
        for blocks in [1, 2, 16, 17, 256, 257, 4097] {
            let mut bytes = Vec::new();
            (0..blocks).for_each(|at| Index::encode_entry(separator(at).as_bytes(), 9, &mut bytes));
            let (first_key, last_key) = (separator(0).into(), "key/z".into());
            let table = Properties { first_key, last_key, ..Properties::default() };
            let index = Index::decode(&bytes, 3, &table).unwrap();
            for block in 0..blocks {
                for key in [separator(block), separator(block) + "~"] {
                    assert_eq!(index.block_for(key.as_bytes(), &[]), block, "{key} of {blocks}");
                }
            }
        }
    }
}
