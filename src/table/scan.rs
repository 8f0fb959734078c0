//! Walking a span of one table in either direction, a few groups at a time.
//!
//! Until it has found its first entry, a scan reads no block before it must. It gives the merge a
//! key that all its entries come after, and goes on only if the merge gets that far. That key comes
//! first from the index, and then from the range filter. So the filter is asked just when a scan
//! without it would read, and each block that it spares is exactly one read saved.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::fetch::HeldBlock;
use super::writer::LARGE_BYTES;
use super::{FetchedBlock, Table};
use crate::counters::Counter;
use crate::env::waits_for_device;
use crate::error::Result;
use crate::filter::range::Nearest;
use crate::format::entry::Sequence;
use crate::format::key::KeySpan;
use crate::iter::{Chunk, Direction, Work};

/// After this many blocks a scan is taken to be long, and the device is asked to read ahead.
const BLOCKS_BEFORE_READ_AHEAD: usize = 4;
/// The read-ahead grows with the scan, up to about a megabyte.
const MOST_BLOCKS_AHEAD: usize = 256;
/// A reader's first chunks have so many entries beside those that it expects. Each later one has so
/// many times all before it.
const FIRST_ENTRIES: usize = 3;
const GROWTH: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A reader's, who sees the writes up to `sequence`. Its reads are counted. Only the block that a
    /// seek lands on is cached, so a long scan evicts nothing.
    Scan { sequence: Sequence, use_filters: bool },
    /// It gives every entry and no stand-in, is not counted, and leaves the cache alone.
    Merge,
}

pub(crate) struct TableScan {
    table: Arc<Table>,
    span: Arc<KeySpan>,
    direction: Direction,
    purpose: Purpose,
    /// The blocks that the span's start and end lie in, if they lie inside the table.
    cut_blocks: [Option<usize>; 2],
    /// Those still to come.
    blocks: Range<usize>,
    step: Step,
    /// Whether this is a reader's scan that has found no entry yet.
    is_seeking: bool,
    /// How many entries are to be decoded at first, and how many have been.
    expected: usize,
    decoded: usize,
    blocks_fetched: usize,
    read_ahead_at: usize,
}

/// What is to be done next. All but the first name a block.
enum Step {
    NextBlock,
    AskFilter(usize),
    /// With the reads that were counted as saved meanwhile.
    Fetch(usize, i32),
    /// With its groups that are still to come.
    GoOnIn(HeldBlock, Range<usize>),
}

impl TableScan {
    /// `span` overlaps the table.
    #[inline]
    pub fn new(
        table: Arc<Table>,
        span: Arc<KeySpan>,
        direction: Direction,
        purpose: Purpose,
    ) -> Self {
        let (blocks, about) = (table.blocks_for(&span), &table.properties);
        let cut_blocks = [
            span.starts_after(&about.first_key).then_some(blocks.start),
            span.ends_before(&about.last_key).then_some(blocks.end - 1),
        ];
        let is_seeking = purpose != Purpose::Merge;
        Self {
            cut_blocks,
            blocks,
            step: Step::NextBlock,
            is_seeking,
            expected: if is_seeking { FIRST_ENTRIES } else { usize::MAX },
            decoded: 0,
            blocks_fetched: 0,
            read_ahead_at: BLOCKS_BEFORE_READ_AHEAD,
            table,
            span,
            direction,
            purpose,
        }
    }

    /// Prepares to give about so many `entries`. It asks the processor for the block that the
    /// scan starts in, and the next if it will likely get there, unless a filter may spare them.
    #[inline]
    pub fn expect(&mut self, entries: usize) {
        self.expected += entries;
        let Some(block) = self.landing_block() else { return };
        if let Some(filter) = &self.table.range_filter {
            return filter.prefetch(block);
        }
        if self.direction == Direction::Backward {
            return self.table.prefetch_near(block, self.span.end.as_deref().unwrap_or_default());
        }
        self.table.prefetch_near(block, &self.span.start);
        if self.blocks.len() > 1 && 2 * self.expected > self.table.block_entries {
            self.table.prefetch_page(block + 1);
        }
    }

    /// The block that the span's near end lies in.
    #[inline]
    fn landing_block(&self) -> Option<usize> {
        self.cut_blocks[usize::from(self.direction == Direction::Backward)]
    }

    #[inline]
    fn approach(&mut self, block: usize) -> Result<Chunk> {
        let Purpose::Scan { sequence, .. } = self.purpose else { return self.fetch(block, 0) };
        let (table, bytes) = (&*self.table, self.table.index.span(block));
        if table.index.is_alone(block) {
            return Ok(self.key_alone(block, sequence));
        }
        if table.footer.version == 1 && bytes.end - bytes.start > LARGE_BYTES as u64 {
            return self.look_at_keys(block);
        }
        if !self.is_seeking {
            return self.fetch(block, 0);
        }
        if self.landing_block() == Some(block) {
            return self.ask_filter(block);
        }
        // At the table's end the index has the very key, and no filter can improve on that.
        let is_table_end = self.landing_block().is_none();
        self.step = if is_table_end { Step::Fetch(block, 0) } else { Step::AskFilter(block) };
        let edge = block + usize::from(self.direction == Direction::Backward);
        Ok(Chunk::not_before(self.table.separator(edge)))
    }

    #[inline]
    fn ask_filter(&mut self, block: usize) -> Result<Chunk> {
        let Table { index, range_filter, .. } = &*self.table;
        let uses_filters = matches!(self.purpose, Purpose::Scan { use_filters: true, .. });
        let Some(filter) = range_filter.as_ref().filter(|_| uses_filters) else {
            return self.fetch(block, 0);
        };
        let [has_start, has_end] = self.cut_blocks.map(|cut| cut == Some(block));
        let start = if has_start { &self.span.start[index.skip..] } else { index.separator(block) };
        let end = match &self.span.end {
            Some(end) if has_end => Some(&end[index.skip..]),
            _ => (block + 1 < index.block_count()).then(|| index.separator(block + 1)),
        };
        let is_backward = self.direction == Direction::Backward;
        let mut chunk = match filter.nearest((index, block), start, end, is_backward) {
            Nearest::Anywhere => self.fetch(block, 0)?,
            Nearest::Nothing => Chunk::default(),
            Nearest::NotBefore(key) => {
                self.step = Step::Fetch(block, 1);
                Chunk::not_before(self.table.whole_key(key))
            }
        };
        chunk.work.saved_reads = i32::from(chunk.work.fetches == 0);
        chunk.work.asked_filter = true;
        Ok(chunk)
    }

    /// The index has the key, so the merge can know it without holding the value.
    #[cold]
    fn key_alone(&mut self, block: usize, sequence: Sequence) -> Chunk {
        let key = self.table.separator(block);
        if !self.span.holds(&key) {
            return Chunk::default();
        }
        let (table, purpose, is_first) = (self.table.clone(), self.purpose, self.is_seeking);
        self.is_seeking = false;
        self.note_fetch(block);
        Chunk::unread(key, move |key| {
            let (block, work) = fetch_for(purpose, &table, block, is_first)?;
            Ok(Chunk { work, ..block.chunk_of(key, sequence)? })
        })
    }

    /// In a table of version 1, only its block can tell a large value's key. So a reader looks at
    /// that, lets it go, and reads it again if the merge gets there.
    #[cold]
    fn look_at_keys(&mut self, block: usize) -> Result<Chunk> {
        let (fetched, work) = fetch_for(self.purpose, &self.table, block, false)?;
        let mut keys = fetched.keys()?;
        keys.clip(&self.span);
        let Some(nearest) = self.direction.next(&mut keys.slots.iter()) else {
            return Ok(Chunk { work, ..Chunk::default() });
        };
        self.step = Step::Fetch(block, 0);
        Ok(Chunk { work, ..Chunk::not_before(keys.keys[nearest.key.clone()].to_vec()) })
    }

    #[inline]
    fn fetch(&mut self, block: usize, saved_reads: i32) -> Result<Chunk> {
        // In a cold table, a seek asks for its first few blocks together, and notes whether it still
        // has to wait. Elsewhere the second block is timed, so that short seeks read no clock.
        let was_cold = self.table.is_cold.load(Relaxed);
        if self.blocks_fetched != usize::from(!was_cold) {
            return self.fetch_and_decode(block, saved_reads);
        }
        if was_cold {
            self.read_ahead(block, BLOCKS_BEFORE_READ_AHEAD);
        }
        let (chunk, is_cold) = waits_for_device(|| self.fetch_and_decode(block, saved_reads));
        if is_cold != was_cold {
            self.table.is_cold.store(is_cold, Relaxed);
        }
        chunk
    }

    fn fetch_and_decode(&mut self, block: usize, saved_reads: i32) -> Result<Chunk> {
        let is_first = self.blocks_fetched == 0;
        self.note_fetch(block);
        let (block, work) = fetch_for(self.purpose, &self.table, block, is_first)?;
        let mut chunk = Chunk::default();
        let step = self.decode(&block, None, &mut chunk)?;
        chunk.work = Work { saved_reads: -saved_reads, ..work };
        self.note_chunk(&chunk, step);
        Ok(chunk)
    }

    /// Fills `chunk` from the next few of `groups`, or of all in the span. Gives the step after those.
    fn decode(
        &self,
        block: &FetchedBlock,
        groups: Option<Range<usize>>,
        chunk: &mut Chunk,
    ) -> Result<Step> {
        let parsed = block.parse()?;
        let [has_start, has_end] = self.cut_blocks.map(|cut| cut == Some(block.index));
        let start = Some(&self.span.start[..]).filter(|_| has_start);
        let end = self.span.end.as_deref().filter(|_| has_end);
        let groups =
            groups.map_or_else(|| parsed.groups_for(start, end).map_err(block.damaged()), Ok)?;
        if groups.is_empty() {
            return Ok(Step::NextBlock);
        }
        let wanted = match self.expected.checked_sub(self.decoded) {
            Some(rest @ 1..) => rest,
            _ => GROWTH.saturating_mul(self.decoded),
        };
        let (block_groups, block_entries) = (parsed.group_count(), self.table.block_entries);
        let count = groups.len().min(wanted.min(block_entries) * block_groups / block_entries + 1);
        let (now, later) = match self.direction {
            Direction::Forward => {
                (groups.start..groups.start + count, groups.start + count..groups.end)
            }
            Direction::Backward => {
                (groups.end - count..groups.end, groups.start..groups.end - count)
            }
        };
        let about = count * block_entries / block_groups;
        let is_long = self.decoded >= self.expected || about < wanted;
        let goes_on = is_long && self.direction == Direction::Forward;
        let decoded = parsed.decode(now, about + 2, goes_on, |part| block.share(part));
        *chunk = decoded.map_err(block.damaged())?;
        if has_start || has_end {
            chunk.clip(&self.span);
        }
        if self.direction == Direction::Backward {
            chunk.slots.reverse();
        }
        Ok(if later.is_empty() { Step::NextBlock } else { Step::GoOnIn(block.hold(), later) })
    }

    fn go_on_in(&mut self, held: HeldBlock, groups: Range<usize>) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        let step = self.decode(&held.open(&self.table)?, Some(groups), &mut chunk)?;
        self.note_chunk(&chunk, step);
        Ok(chunk)
    }

    #[inline]
    fn note_chunk(&mut self, chunk: &Chunk, step: Step) {
        self.is_seeking &= chunk.slots.is_empty();
        (self.step, self.decoded) = (step, self.decoded.saturating_add(chunk.slots.len()));
    }

    /// Has the device read ahead of a scan that goes on and on.
    #[inline]
    fn note_fetch(&mut self, block: usize) {
        self.blocks_fetched += 1;
        if self.blocks_fetched <= self.read_ahead_at {
            return;
        }
        let count = (2 * self.read_ahead_at).min(MOST_BLOCKS_AHEAD);
        self.read_ahead_at += count;
        self.read_ahead(block, count);
    }

    /// `block`, and up to `count` more.
    fn read_ahead(&self, block: usize, count: usize) {
        let count = count.min(self.blocks.len());
        self.table.read_ahead(match self.direction {
            Direction::Forward => block..=block + count,
            Direction::Backward => block - count..=block,
        });
    }
}

#[inline]
fn fetch_for(
    purpose: Purpose,
    table: &Table,
    block: usize,
    keep: bool,
) -> Result<(FetchedBlock<'_>, Work)> {
    if purpose == Purpose::Merge {
        return Ok((table.read_unchecked(block)?, Work::default()));
    }
    let block = table.fetch_block(block, keep)?;
    table.context.counters.add(Counter::ScanBlockReads, block.was_read.into());
    let work = Work { fetches: 1, block_reads: block.was_read.into(), ..Work::default() };
    Ok((block, work))
}

impl Iterator for TableScan {
    type Item = Result<Chunk>;

    #[inline]
    fn next(&mut self) -> Option<Result<Chunk>> {
        Some(match std::mem::replace(&mut self.step, Step::NextBlock) {
            Step::NextBlock => {
                let block = self.direction.next(&mut self.blocks)?;
                self.approach(block)
            }
            Step::AskFilter(block) => self.ask_filter(block),
            Step::Fetch(block, saved_reads) => self.fetch(block, saved_reads),
            Step::GoOnIn(held, groups) => self.go_on_in(held, groups),
        })
    }
}
