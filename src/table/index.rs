//! The index: which data block a key would be in. It stays in memory.
//!
//! ```text
//! for each block: separator slice | length of its frame, varint
//! ```
//!
//! A separator is the shortest prefix of a block's first key that is greater than every key before it. The
//! first block's is its whole first key. A *slice* is a length and then so many bytes. In version 2, the
//! frame's length is shifted left by one bit, and readers ignore the low bit.

use std::ops::Range;

use super::Properties;
use crate::cpu::prefetch_lines;
use crate::format::{Reader, SearchTree, abbreviate, common_prefix_len, put_slice, put_varint};

pub(crate) struct Index {
    /// How many bytes all the table's keys start with. The separators here leave out those bytes,
    /// so that their abbreviations differ even if the keys all begin alike.
    pub prefix_len: usize,
    /// Each block's separator, abbreviated (8 bytes of it as a number: see `format/key.rs`).
    abbreviated: SearchTree,
    separators: Box<[u8]>,
    /// Where each separator starts, and the last ends. The table's last key follows as one more.
    separator_offsets: Box<[u32]>,
    /// Where each block starts, and the last ends.
    block_offsets: Box<[u64]>,
    /// Rounded up, so that it is exactly a page if all blocks but the last are.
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
        let blocks = Some(abbreviated.len()).filter(|&blocks| blocks > 0)?;
        Some(Self {
            prefix_len,
            mean_frame_len: block_offsets.last()?.div_ceil(blocks as u64) as usize,
            abbreviated: SearchTree::new(&abbreviated),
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
        let prefetch = |first: usize, guess: usize| {
            prefetch_lines::<3, _>(&self.block_offsets[first..]);
            let offset = guess.saturating_mul(self.mean_frame_len);
            mmap.get(offset..).inspect(|rest| prefetch_lines::<1, _>(rest));
        };
        self.abbreviated.find(abbreviate(key), |block| self.separator(block) <= key, prefetch)
    }

    /// Guesses what share of the block's keys come before `key`.
    pub fn share_before(&self, block: usize, key: &[u8]) -> f32 {
        let rest = key.get(self.prefix_len..).unwrap_or_default();
        self.abbreviated.share_after(block, abbreviate(rest))
    }

    /// Whether `key` is at most the block's separator. If so, no key of the block is less than `key`. `key`
    /// must lie in the table's key range.
    pub fn starts_from(&self, block: usize, key: &[u8]) -> bool {
        let rest = key.get(self.prefix_len..).unwrap_or_default();
        let by_abbreviation = abbreviate(rest).cmp(&self.abbreviated.get(block));
        by_abbreviation.then_with(|| rest.cmp(self.separator(block))).is_le()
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
        (self.abbreviated.bytes() + self.separators.len() + offsets) as u64
    }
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
