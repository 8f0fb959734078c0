//! Walking one table in either direction: blocks, the groups in each, and the entries in each.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Table;
use super::block::{Block, Group};
use crate::counters::Counter;
use crate::entry::Entry;
use crate::error::Result;
use crate::iter::{Cursor, Direction};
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

pub(crate) struct TableCursor {
    table: Arc<Table>,
    direction: Direction,
    purpose: Purpose,
    /// What is still to come, at each level.
    blocks: Range<usize>,
    groups: Range<usize>,
    entries: Range<usize>,
    /// Where the cursor is, at each level.
    block: (usize, Bytes),
    group: Group,
    entry: Option<usize>,
    blocks_fetched: usize,
    read_ahead_at: usize,
}

impl TableCursor {
    /// Starts at one end of `span`, which overlaps the table. Stopping at the other is up to the
    /// caller.
    pub fn new(
        table: Arc<Table>,
        span: &KeySpan,
        direction: Direction,
        purpose: Purpose,
    ) -> Result<Self> {
        let (first, last) = (&table.properties.first_key, &table.properties.last_key);
        let bound = match direction {
            Direction::Forward => span.starts_after(first).then_some(span.start.as_slice()),
            Direction::Backward => span.end.as_deref().filter(|_| span.ends_before(last)),
        };
        let mut cursor = Self {
            blocks: 0..table.index.block_count(),
            groups: 0..0,
            entries: 0..0,
            block: (0, Bytes::new()),
            group: Group::default(),
            entry: None,
            blocks_fetched: 0,
            read_ahead_at: BLOCKS_BEFORE_READ_AHEAD,
            table,
            direction,
            purpose,
        };
        if let Some(key) = bound {
            cursor.seek(key)?;
        }
        cursor.advance()?;
        Ok(cursor)
    }

    /// Leaves to come the entries from `key` on or, going backward, those before it.
    fn seek(&mut self, key: &[u8]) -> Result<()> {
        let direction = self.direction;
        let beyond = |at: usize, len: usize| match direction {
            Direction::Forward => at + 1..len,
            Direction::Backward => 0..at,
        };
        let block = self.table.index.block_for(key);
        self.blocks = beyond(block, self.blocks.end);
        self.enter_block(block)?;
        let group = self.with_block(|block, _| block.group_for(key))?;
        self.groups = beyond(group, self.groups.end);
        self.enter_group(group)?;
        match direction {
            Direction::Forward => self.entries.start = self.group.count_before(key),
            Direction::Backward => self.entries.end = self.group.count_before(key),
        }
        Ok(())
    }

    fn enter_block(&mut self, index: usize) -> Result<()> {
        self.read_ahead(index);
        let block = match self.purpose {
            Purpose::Merge => self.table.read_block(index)?,
            Purpose::Scan => {
                let block = self.table.fetch_block(index, self.blocks_fetched == 0)?;
                self.table.home.counters.add(Counter::ScanBlockReads, block.was_read.into());
                block
            }
        };
        self.block = (index, block.into_shared());
        self.blocks_fetched += 1;
        self.groups = 0..self.with_block(|block, _| Some(block.group_count()))?;
        Ok(())
    }

    fn enter_group(&mut self, index: usize) -> Result<()> {
        self.with_block(|block, group| block.decode_group(index, group))?;
        self.entries = 0..self.group.len();
        Ok(())
    }

    fn with_block<T>(&mut self, read: impl FnOnce(Block, &mut Group) -> Option<T>) -> Result<T> {
        let (index, bytes) = &self.block;
        Block::parse(bytes)
            .and_then(|block| read(block, &mut self.group))
            .ok_or_else(|| self.table.malformed_block(*index))
    }

    fn read_ahead(&mut self, block: usize) {
        if self.blocks_fetched < self.read_ahead_at {
            return;
        }
        let count = (2 * self.blocks_fetched).min(MOST_BLOCKS_AHEAD);
        self.read_ahead_at += count;
        let index = &self.table.index;
        let (first, last) = match self.direction {
            Direction::Forward => (block, (block + count).min(index.block_count() - 1)),
            Direction::Backward => (block.saturating_sub(count), block),
        };
        let start = index.span(first).start;
        self.table.file.read_ahead(start, index.span(last).end - start);
    }

    /// Moves on to the next group, and says whether there was one.
    fn next_group(&mut self) -> Result<bool> {
        loop {
            if let Some(group) = self.direction.next(&mut self.groups) {
                return self.enter_group(group).map(|()| true);
            }
            match self.direction.next(&mut self.blocks) {
                Some(block) => self.enter_block(block)?,
                None => return Ok(false),
            }
        }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.entry.is_none()
    }
}

impl Cursor for TableCursor {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.entry.map(|index| self.group.entry(index, &self.block.1))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.entry = self.direction.next(&mut self.entries);
        if self.entry.is_none() && self.next_group()? {
            self.entry = self.direction.next(&mut self.entries);
        }
        Ok(())
    }
}
