//! The index: which data block a key would be in. It stays in memory.
//!
//! ```text
//! for each block: separator slice | length of its frame varint
//! ```
//!
//! A separator is the shortest prefix of a block's first key that is greater than every key before
//! it. The first block's is its whole first key.

use std::ops::Range;

use crate::codec::{Reader, put_slice, put_varint};
use crate::key;

pub(crate) struct Index {
    /// The bytes that all the table's keys start with. The separators here go without them, so that
    /// their heads differ even if the keys all begin alike.
    skip: usize,
    heads: Box<[u64]>,
    separators: Box<[u8]>,
    /// Where each separator starts, and the last ends.
    separator_offsets: Box<[u32]>,
    /// Where each block starts, and the last ends.
    block_offsets: Box<[u64]>,
}

impl Index {
    pub fn encode_block(separator: &[u8], frame_len: usize, out: &mut Vec<u8>) {
        put_slice(out, separator);
        put_varint(out, frame_len as u64);
    }

    pub fn decode(bytes: &[u8], first_key: &[u8], last_key: &[u8]) -> Option<Self> {
        let skip = key::common_prefix_len(first_key, last_key);
        let (mut heads, mut separators) = (Vec::new(), Vec::new());
        let (mut separator_offsets, mut block_offsets) = (vec![0], vec![0u64]);
        let mut reader = Reader(bytes);
        while !reader.is_empty() {
            let separator = reader.slice()?.get(skip..)?;
            heads.push(key::head(separator));
            separators.extend_from_slice(separator);
            separator_offsets.push(separators.len().try_into().ok()?);
            block_offsets.push(block_offsets.last()?.checked_add(reader.varint()?)?);
        }
        (!heads.is_empty()).then(|| Self {
            skip,
            heads: heads.into(),
            separators: separators.into(),
            separator_offsets: separator_offsets.into(),
            block_offsets: block_offsets.into(),
        })
    }

    /// The only block that can hold `key`, which lies in the table's key range.
    #[inline]
    pub fn block_for(&self, key: &[u8]) -> usize {
        let key = key.get(self.skip..).unwrap_or_default();
        let starts_by_key = |block: usize| {
            let (start, end) = (self.separator_offsets[block], self.separator_offsets[block + 1]);
            &self.separators[start as usize..end as usize] <= key
        };
        key::count_before(&self.heads, key::head(key), starts_by_key).saturating_sub(1)
    }

    pub fn block_count(&self) -> usize {
        self.heads.len()
    }

    /// Where a block's frame lies in the file.
    #[inline]
    pub fn span(&self, block: usize) -> Range<u64> {
        self.block_offsets[block]..self.block_offsets[block + 1]
    }

    pub fn bytes(&self) -> u64 {
        let offsets = size_of_val(&*self.separator_offsets) + size_of_val(&*self.block_offsets);
        (size_of_val(&*self.heads) + self.separators.len() + offsets) as u64
    }
}
