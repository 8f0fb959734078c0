//! Fetching a data block: from the cache, from a map, or with a system call.

use std::borrow::Cow;

use bytes::Bytes;

use super::block::{Block, Layout};
use super::group::{Fault, Found};
use super::{Compression, Table, frame};
use crate::counters::Counter;
use crate::env::ReadMode;
use crate::error::{Error, Result};
use crate::format::entry::Sequence;
use crate::iter::{Chunk, Slot};

/// A data block. No byte of it is used unless it has been checked.
pub(crate) struct FetchedBlock<'a> {
    table: &'a Table,
    pub index: usize,
    /// False if it came from the block cache.
    pub was_read: bool,
    layout: Layout,
    bytes: BlockBytes<'a>,
}

/// A block that a scan will come back to. One in a map is found there again.
pub(super) struct HeldBlock {
    index: usize,
    shared: Option<(Layout, Bytes)>,
}

impl HeldBlock {
    #[inline]
    pub fn open(self, table: &Table) -> Result<FetchedBlock<'_>> {
        let Some((layout, bytes)) = self.shared else { return table.read_unchecked(self.index) };
        let bytes = BlockBytes::Shared(bytes);
        Ok(FetchedBlock { table, index: self.index, was_read: false, layout, bytes })
    }
}

enum BlockBytes<'a> {
    InMap(&'a [u8]),
    Shared(Bytes),
}

impl Table {
    /// A block from the cache, or else from the file; then `keep` says whether to cache it.
    #[inline]
    pub fn fetch_block(&self, index: usize, keep: bool) -> Result<FetchedBlock<'_>> {
        let context = &*self.context;
        let in_place =
            context.read_mode == ReadMode::Mmap && self.properties.compression == Compression::None;
        let Some(cache) = context.cache.as_ref().filter(|_| !in_place) else {
            return self.read_unchecked(index);
        };
        let key = (self.number, index);
        if let Some((layout, bytes)) = if keep { cache.get(&key) } else { cache.peek(&key) } {
            context.counters.add(Counter::CacheHits, 1);
            let bytes = BlockBytes::Shared(bytes);
            return Ok(FetchedBlock { table: self, index, was_read: false, layout, bytes });
        }
        context.counters.add(Counter::CacheMisses, 1);
        let block = self.read_block(index)?;
        if keep && let BlockBytes::Shared(bytes) = &block.bytes {
            cache.insert(key, (block.layout, bytes.clone()));
        }
        Ok(block)
    }

    /// A block from the file or its map, past the cache, with all of it checked.
    pub fn read_block(&self, index: usize) -> Result<FetchedBlock<'_>> {
        let block = self.read_unchecked(index)?;
        Ok(FetchedBlock { layout: block.parse()?.check().map_err(block.damaged())?, ..block })
    }

    /// The same, but each part is checked only when it is used.
    #[inline]
    pub(super) fn read_unchecked(&self, index: usize) -> Result<FetchedBlock<'_>> {
        let span = self.index.span(index);
        let damaged = |fault: Fault| fault.at(&self.file, span.start);
        let (layout, bytes) = match self.file.read_at(span.start, span.end - span.start)? {
            Cow::Borrowed(frame) => match frame::open(frame).map_err(damaged)? {
                (layout, Cow::Borrowed(block)) => (layout, BlockBytes::InMap(block)),
                (layout, Cow::Owned(block)) => (layout, BlockBytes::Shared(block.into())),
            },
            Cow::Owned(frame) => {
                let frame = Bytes::from(frame);
                match frame::open(&frame).map_err(damaged)? {
                    (layout, Cow::Borrowed(block)) => {
                        (layout, BlockBytes::Shared(frame.slice_ref(block)))
                    }
                    (layout, Cow::Owned(block)) => (layout, BlockBytes::Shared(block.into())),
                }
            }
        };
        Ok(FetchedBlock { table: self, index, was_read: true, layout, bytes })
    }
}

impl FetchedBlock<'_> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            BlockBytes::InMap(bytes) => bytes,
            BlockBytes::Shared(bytes) => bytes,
        }
    }

    #[inline]
    pub(super) fn parse(&self) -> Result<Block<'_>> {
        Block::parse(self.layout, self.bytes()).map_err(self.damaged())
    }

    #[inline]
    pub(super) fn damaged(&self) -> impl FnOnce(Fault) -> Error {
        |fault| fault.at(&self.table.file, self.table.index.span(self.index).start)
    }

    #[inline]
    pub fn find<'a>(&'a self, key: &'a [u8], sequence: Sequence) -> Result<Found<'a>> {
        let found =
            Block::parse(self.layout, self.bytes()).and_then(|block| block.find(key, sequence));
        found.map_err(self.damaged())
    }

    /// A part of the block that can outlive the table. What lies in a map is copied.
    #[inline]
    pub(super) fn share(&self, part: &[u8]) -> Bytes {
        match &self.bytes {
            BlockBytes::InMap(_) => {
                // With room to spare, `Bytes` makes its count of references at once, which is quicker.
                let mut copy = Vec::with_capacity(part.len() + 1);
                copy.extend_from_slice(part);
                copy.into()
            }
            BlockBytes::Shared(bytes) => bytes.slice_ref(part),
        }
    }

    #[inline]
    pub(super) fn hold(&self) -> HeldBlock {
        let shared = match &self.bytes {
            BlockBytes::InMap(_) => None,
            BlockBytes::Shared(bytes) => Some((self.layout, bytes.clone())),
        };
        HeldBlock { index: self.index, shared }
    }

    /// All its entries.
    pub fn chunk(&self) -> Result<Chunk> {
        self.parse()?.decode_all(|part| self.share(part)).map_err(self.damaged())
    }

    /// The same without their contents.
    pub(super) fn keys(&self) -> Result<Chunk> {
        self.parse()?.decode_all(|_| Bytes::new()).map_err(self.damaged())
    }

    /// Only the entry of `key` that a reader at `sequence` sees.
    pub(super) fn chunk_of(&self, key: &[u8], sequence: Sequence) -> Result<Chunk> {
        let Some(entry) = self.find(key, sequence)?.entry() else { return Ok(Chunk::default()) };
        let (keys, contents) = (Bytes::copy_from_slice(key), self.share(entry.content.bytes));
        let (key, content) = (0..keys.len(), 0..contents.len());
        let slots = vec![Slot { key, kind: entry.content.kind, content, sequence: entry.sequence }];
        Ok(Chunk { keys, contents, slots, ..Chunk::default() })
    }
}
