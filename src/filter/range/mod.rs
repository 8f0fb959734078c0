//! The range filter. It tells a scan whether a data block may hold a key in its range, and about
//! where the first such key lies, without reading the block.
//!
//! Each key maps to a *position*, a 56-bit number, in a way that keeps the keys' order. The filter
//! stores the leading bits of each position. Say that it knows "milan" to lie from 310 to 319, and
//! "oslo" from 2720 to 2729. A scan from "n" to "o" covers the positions 1000 to 2000, which hold
//! neither, so it skips the block. A scan from "n" on learns that no key comes before 2720, which
//! is about "os".
//!
//! [`model`] turns keys into positions and back, and [`trie`] stores the positions. The filter is
//! partitioned: a few consecutive blocks form a *part*, which has one trie. The table's index finds
//! the part for a key, and gives the prefix that all the part's keys share. That is the idea of
//! Diva (Eslami, Bercea and Dayan, 2025), and a trie of truncated keys is that of SuRF (Zhang and
//! others, 2018).
//!
//! A function named `separator` gives a block's index key, which is a lower bound on its keys. For the
//! number of blocks, it gives the table's last key. These, and all other keys in this module, leave out
//! the prefix that all the table's keys share.
//!
//! ```text
//! filter   blocks per part | model | a slice with each part's trie
//! ```

mod builder;
mod model;
#[cfg(test)]
mod tests;
mod trie;

use std::ops::Range;

pub(crate) use builder::RangeFilterBuilder;
use model::Model;
use trie::{PADDING_BYTES, Trie};

use crate::cpu::prefetch;
use crate::format::{Bounds, Reader, common_prefix_len};

pub(crate) struct RangeFilter {
    blocks: usize,
    blocks_per_part: usize,
    model: Model,
    /// The offset of each part's trie in `tries`, and then the end of the last one.
    starts: Box<[u32]>,
    tries: Box<[u8]>,
}

/// What the filter knows of the first key that a scan of some range would meet in a block.
#[derive(PartialEq)]
pub(crate) enum Nearest {
    /// The block has no key in the range.
    Nothing,
    /// The key may lie right where the scan starts.
    Anywhere,
    /// In the scan's direction, no key comes before this bound, which lies past the scan's start.
    NotBefore(Vec<u8>),
}

/// The prefix that all the keys of some `blocks` share.
fn prefix_of<'a>(separator: impl Fn(usize) -> &'a [u8], blocks: Range<usize>) -> &'a [u8] {
    let (low, high) = (separator(blocks.start), separator(blocks.end));
    &low[..common_prefix_len(low, high)]
}

impl RangeFilter {
    /// Looks for the least key of `block` from `start` up to `end`, or with `is_backward` for the
    /// greatest. `start` and `end` must lie within the block's separators. An `end` of `None` is
    /// the end of the table.
    pub fn nearest<'a>(
        &self,
        separator: impl Fn(usize) -> &'a [u8],
        block: usize,
        start: &[u8],
        end: Option<&[u8]>,
        is_backward: bool,
    ) -> Nearest {
        let part = block / self.blocks_per_part;
        let trie = Trie::new(self.padded_trie(part)).expect("it was checked when it was loaded");
        let blocks =
            part * self.blocks_per_part..self.blocks.min((part + 1) * self.blocks_per_part);
        let prefix = prefix_of(separator, blocks);
        let wanted = self.model.positions(start, end, prefix.len());
        let Some(leaf) = trie.nearest(wanted.clone(), is_backward) else { return Nearest::Nothing };
        let precision = (leaf.end() - leaf.start()) / 2;
        // A bound is a truncated key, so it may lie before the scan's start. A cursor must not move
        // back, so such a bound is dropped.
        let bound = if !is_backward && leaf.start() > wanted.start() {
            let (key, _) = self.model.key_at(leaf.start() - 1, precision, prefix);
            Some(key).filter(|key| **key > *start)
        } else if is_backward && leaf.end() < wanted.end() {
            let (key, is_whole) = self.model.key_at(*leaf.end(), precision, prefix);
            let bound = if is_whole { Some(key) } else { Bounds::of_prefix(&key).end };
            bound.filter(|bound| end.is_none_or(|end| **bound < *end))
        } else {
            None
        };
        bound.map_or(Nearest::Anywhere, Nearest::NotBefore)
    }

    /// Prefetches the memory that [`Self::nearest`] will read.
    pub fn prefetch(&self, block: usize) {
        prefetch(self.padded_trie(block / self.blocks_per_part));
    }

    fn padded_trie(&self, part: usize) -> &[u8] {
        &self.tries[self.starts[part] as usize..self.starts[part + 1] as usize + PADDING_BYTES]
    }

    /// The filter's size in memory.
    pub fn bytes(&self) -> u64 {
        (self.model.bytes() + size_of_val(&*self.starts) + self.tries.len()) as u64
    }

    /// Decodes the filter of a table that has `blocks` data blocks.
    pub fn decode(bytes: &[u8], blocks: usize) -> Option<Self> {
        let mut reader = Reader(bytes);
        let blocks_per_part = reader.usize().filter(|count| (1..=blocks).contains(count))?;
        let model = Model::decode(&mut reader)?;
        let parts = blocks.div_ceil(blocks_per_part);
        let (mut starts, mut tries) = (vec![0], Vec::new());
        for _ in 0..parts {
            tries.extend_from_slice(reader.slice()?);
            starts.push(tries.len().try_into().ok()?);
        }
        tries.extend([0; PADDING_BYTES]);
        let (starts, tries) = (starts.into(), tries.into());
        let filter = Self { blocks, blocks_per_part, model, starts, tries };
        let is_valid = (0..parts).all(|part| Trie::new(filter.padded_trie(part)).is_some());
        (is_valid && reader.is_empty()).then_some(filter)
    }
}
