//! Walking a span of one table in either direction, a block at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Table;
use super::block::Block;
use crate::counters::Counter;
use crate::error::Result;
use crate::iter::{Chunk, Direction};
use crate::key::KeySpan;

/// After this many blocks a scan is taken to be long, and the device is asked to read ahead.
const BLOCKS_BEFORE_READ_AHEAD: usize = 4;
/// The read-ahead grows with the scan, up to about a megabyte.
const MOST_BLOCKS_AHEAD: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Counted. Only the block that a seek lands on is cached, so a long scan evicts nothing.
    Scan,
    /// Not counted, and the cache is left alone.
    Merge,
}

/// Some groups of a block, or all.
struct Piece {
    index: usize,
    bytes: Bytes,
    groups: Option<Range<usize>>,
}

pub(crate) struct TableScan {
    table: Arc<Table>,
    span: Arc<KeySpan>,
    direction: Direction,
    purpose: Purpose,
    /// The first and last block that can hold keys of the span.
    edges: [usize; 2],
    /// Those still to come.
    blocks: Range<usize>,
    /// The first block but for its first group, which is all that most short scans need of a run.
    put_off: Option<Piece>,
    blocks_fetched: usize,
    read_ahead_at: usize,
}

impl TableScan {
    /// `span` overlaps the table. Nothing is read yet, but the processor starts to load the first
    /// block, so that a scan of several runs waits for all their blocks at once.
    pub fn new(
        table: Arc<Table>,
        span: Arc<KeySpan>,
        direction: Direction,
        purpose: Purpose,
    ) -> Self {
        let (index, keys) = (&table.index, &table.properties);
        let first =
            if span.starts_after(&keys.first_key) { index.block_for(&span.start) } else { 0 };
        let end = span.end.as_deref().filter(|_| span.ends_before(&keys.last_key));
        let last = end.map_or(index.block_count() - 1, |end| index.block_for(end));
        let scan = Self {
            edges: [first, last],
            blocks: first..last + 1,
            put_off: None,
            blocks_fetched: 0,
            read_ahead_at: BLOCKS_BEFORE_READ_AHEAD,
            table,
            span,
            direction,
            purpose,
        };
        scan.prefetch_next();
        scan
    }

    fn prefetch_next(&self) {
        if let Some(block) = self.direction.next(&mut self.blocks.clone()) {
            self.table.prefetch_block(block);
        }
    }

    fn fetch(&mut self, index: usize) -> Result<Piece> {
        if self.blocks_fetched == self.read_ahead_at {
            self.read_ahead(index);
        }
        let is_first = self.blocks_fetched == 0;
        self.blocks_fetched += 1;
        let block = match self.purpose {
            Purpose::Merge => self.table.read_block(index)?,
            Purpose::Scan => {
                let block = self.table.fetch_block(index, is_first)?;
                self.table.home.counters.add(Counter::ScanBlockReads, block.was_read.into());
                block
            }
        };
        let bytes = block.into_shared();
        if !is_first {
            self.prefetch_next();
        }
        if !self.edges.contains(&index) {
            return Ok(Piece { index, bytes, groups: None });
        }
        let groups = Block::parse(&bytes).and_then(|block| block.groups_for(&self.span));
        let mut groups = groups.ok_or_else(|| self.table.malformed_block(index))?;
        if is_first && groups.len() > 1 {
            let group = self.direction.next(&mut groups).expect("there are two");
            self.put_off = Some(Piece { index, bytes: bytes.clone(), groups: Some(groups) });
            groups = group..group + 1;
        }
        Ok(Piece { index, bytes, groups: Some(groups) })
    }

    fn decode(&self, Piece { index, bytes, groups }: Piece) -> Result<Chunk> {
        let mut chunk =
            Block::decode(bytes, groups).ok_or_else(|| self.table.malformed_block(index))?;
        if self.edges.contains(&index) {
            chunk.clip(&self.span);
        }
        if self.direction == Direction::Backward {
            chunk.slots.reverse();
        }
        Ok(chunk)
    }

    fn read_ahead(&mut self, block: usize) {
        let count = (2 * self.blocks_fetched).min(MOST_BLOCKS_AHEAD);
        self.read_ahead_at += count;
        let (first, last) = match self.direction {
            Direction::Forward => (block, (block + count).min(self.edges[1])),
            Direction::Backward => (block.saturating_sub(count).max(self.edges[0]), block),
        };
        let index = &self.table.index;
        let start = index.span(first).start;
        self.table.file.read_ahead(start, index.span(last).end - start);
    }
}

impl Iterator for TableScan {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let piece = match self.put_off.take() {
            Some(piece) => Ok(piece),
            None => self.direction.next(&mut self.blocks).map(|block| self.fetch(block))?,
        };
        Some(piece.and_then(|piece| self.decode(piece)))
    }
}
