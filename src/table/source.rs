//! A cursor's source for the tables of one sorted run.
//!
//! In a scan it reads no block before it must. Before each block it offers a placeholder (a key with no
//! entry: see `cursor.rs`) from the index, unless the scan starts inside that block.
//!
//! A table may have a *range filter*, which tells whether a block may have a key in a range, and gives a
//! bound on the nearest such key. Until the source has found an entry, it asks that filter just before it
//! would read a block. So each block that the filter spares is exactly one read saved.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use super::block::RestartArray;
use super::{Caching, LiveTable};
use crate::counters::Counter;
use crate::cpu::prefetch_at;
use crate::cursor::{Buffer, Source};
use crate::error::Result;
use crate::filter::Nearest;
use crate::format::Direction::{self, Backward, Forward};
use crate::format::{Bounds, Sequence};
use crate::range_tombstone::RangeTombstone;

/// After this many blocks a scan is taken to be long, and read-ahead starts. The read-ahead then
/// doubles, up to the maximum.
const FIRST_READ_AHEAD_BLOCKS: usize = 4;
const MAX_READ_AHEAD_BLOCKS: usize = 256;

/// The settings of a scan. Its source gives only the newest entry of each key, up to `sequence`.
#[derive(Clone, Copy)]
pub(crate) struct ScanOptions {
    pub sequence: Sequence,
    pub use_filters: bool,
    /// Whether the block reads count in [`Stats`](crate::Stats).
    pub is_counted: bool,
}

/// What a source has done so far.
#[derive(Default)]
pub(crate) struct ReadCost {
    /// The blocks fetched, and how many of them were not in the cache.
    pub fetches: usize,
    pub block_reads: u64,
    /// Blocks that the range filter has ruled out or put off, and that have not been fetched since.
    pub saved_reads: u64,
    pub has_asked_filter: bool,
}

/// What the source does next with its current block.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    OfferPlaceholder,
    AskFilter,
    /// With `true`, the read has been counted as saved.
    Fetch(bool),
    /// Decode more restart intervals. If none is left, the source moves to the next block.
    Decode,
}

pub(crate) struct TableSource {
    tables: Arc<[LiveTable]>,
    range: Arc<Bounds>,
    direction: Direction,
    /// `None` in a compaction or an inspection. The source then gives every entry and no placeholders, and
    /// bypasses the block cache.
    options: Option<ScanOptions>,
    step: Step,
    at: Position,
    pub cost: ReadCost,
    /// Set if the scan has no other source and no range tombstone. Once the source has given an entry, the
    /// scan would then go straight past a placeholder, so the source offers none.
    pub is_alone: bool,
}

/// The current table and block, and the tables, blocks and restart intervals that are still to come.
#[derive(Default)]
struct Position {
    table: usize,
    block: usize,
    later_tables: Range<usize>,
    later_blocks: Range<usize>,
    later_intervals: Range<usize>,
    /// The restart array of the block that was fetched last.
    restarts: RestartArray,
}

impl TableSource {
    /// Reads `range` from the tables that have these `indexes`, all of which overlap it. There is at least one.
    #[inline(always)]
    pub fn new(
        tables: &Arc<[LiveTable]>,
        indexes: Range<usize>,
        range: Arc<Bounds>,
        direction: Direction,
        options: Option<ScanOptions>,
    ) -> Self {
        // This takes the first step of `next_block` before the source exists, so that the large source can
        // be built in place.
        let mut later_tables = indexes;
        let table_index = direction.next(&mut later_tables).expect("there is a table");
        let table = &tables[table_index];
        let mut later_blocks = table.blocks_in(&range);
        let block = direction.next(&mut later_blocks).expect("there is a block");
        let mut step = options.map_or(Step::Fetch(false), |_| Step::OfferPlaceholder);
        // If the range starts inside the table, a placeholder would lie before that start.
        let near_key = if direction == Forward { table.first_key() } else { table.last_key() };
        if !range.contains(near_key) {
            step = Step::AskFilter;
            // Every run's block is prefetched before any is read, so that the waits for memory overlap.
            match &table.range_filter {
                Some(filter) => filter.prefetch(block),
                None => table.prefetch_near(block, range.near_bound(direction).unwrap_or_default()),
            }
        }
        let at = Position {
            table: table_index,
            block,
            later_tables,
            later_blocks,
            ..Position::default()
        };
        let (tables, cost) = (tables.clone(), ReadCost::default());
        Self { tables, range, direction, options, step, at, cost, is_alone: false }
    }

    /// A source of every entry in some of the tables, going forward.
    pub fn all(tables: &Arc<[LiveTable]>, indexes: Range<usize>) -> Self {
        Self::new(tables, indexes, Arc::default(), Forward, None)
    }

    /// Whether the current block has nothing more to give.
    fn is_used_up(&self) -> bool {
        self.step == Step::Decode && self.at.later_intervals.is_empty()
    }

    /// Makes the next block the current one. Returns `None` if there is none.
    #[inline(always)]
    fn next_block(&mut self) -> Option<()> {
        if self.at.later_blocks.is_empty() {
            self.at.table = self.direction.next(&mut self.at.later_tables)?;
            self.at.later_blocks = self.tables[self.at.table].blocks_in(&self.range);
        }
        self.step = self.options.map_or(Step::Fetch(false), |_| Step::OfferPlaceholder);
        self.direction.next(&mut self.at.later_blocks).map(|block| self.at.block = block)
    }

    /// Going forward, offers the current block's separator (its index key) as a placeholder. Going
    /// backward, offers the separator of `block + 1`, which is an upper bound for this block.
    fn offer_placeholder(&self, buffer: &mut Buffer) -> Step {
        let table = &self.tables[self.at.table];
        let separator = self.at.block + usize::from(self.direction == Backward);
        let prefix = &table.first_key()[..table.index.prefix_len];
        buffer.push_placeholder([prefix, table.index.separator(separator)]);
        // At either end of a table the index has the very key, and no filter can improve on that.
        let is_inner = (1..table.index.block_count()).contains(&separator);
        if is_inner && !buffer.has_had_entry { Step::AskFilter } else { Step::Fetch(false) }
    }

    fn ask_filter(&mut self, buffer: &mut Buffer) -> Step {
        let (table, block) = (&self.tables[self.at.table], self.at.block);
        let use_filters = self.options.is_some_and(|options| options.use_filters);
        let filter = table.range_filter.as_ref().filter(|_| use_filters);
        let Some(filter) = filter else { return Step::Fetch(false) };

        // The filter takes keys without the table's common prefix, and within the block's separators.
        let prefix = &table.first_key()[..table.index.prefix_len];
        let separator = |block| table.index.separator(block);
        let start = self.range.start.strip_prefix(prefix).unwrap_or_default().max(separator(block));
        let block_end = (block + 1 < table.index.block_count()).then(|| separator(block + 1));
        let end = self.range.end.as_deref().filter(|_| self.range.ends_before(table.last_key()));
        let end = end.and_then(|end| end.strip_prefix(prefix)).into_iter().chain(block_end).min();

        self.cost.has_asked_filter = true;
        match filter.nearest(separator, block, start, end, self.direction == Backward) {
            Nearest::Anywhere => return Step::Fetch(false),
            Nearest::Nothing => {}
            Nearest::NotBefore(key) => buffer.push_placeholder([prefix, &key]),
        }
        self.cost.saved_reads += 1;
        if buffer.slots.is_empty() { Step::Decode } else { Step::Fetch(true) }
    }

    /// Fetches the current block, and decodes its first entries in the range.
    fn fetch(&mut self, was_saved: bool, buffer: &mut Buffer) -> Result<Step> {
        let (table, fetches) = (&self.tables[self.at.table], self.cost.fetches);
        // The source times one fetch, to learn whether the table is in the page cache. If the table was
        // last found cold, the source times the first fetch, and reads ahead at once. Otherwise it times
        // the second fetch, so that most seeks read no clock.
        let is_timed = fetches == usize::from(!table.coldness.is_cold());
        let ahead = fetches.clamp(FIRST_READ_AHEAD_BLOCKS, MAX_READ_AHEAD_BLOCKS);
        if fetches.is_multiple_of(ahead.next_power_of_two()) && (fetches > 0 || is_timed) {
            let (block, count) = (self.at.block, ahead.min(self.at.later_blocks.len()));
            let first = if self.direction == Forward { block } else { block - count };
            table.read_ahead(first..=first + count);
        }
        let caching = if fetches == 0 { Caching::Fill } else { Caching::Peek };
        let caching = self.options.map_or(Caching::Bypass, |_| caching);
        let block =
            table.coldness.time_if(is_timed, || table.fetch_block(self.at.block, caching))?;

        self.cost.fetches += 1;
        self.cost.saved_reads -= u64::from(was_saved);
        if block.was_read && self.options.is_some_and(|options| options.is_counted) {
            self.cost.block_reads += 1;
            table.context.counters.add(Counter::ScanBlockReads, 1);
        }
        let start = self.range.near_bound(self.direction);
        let intervals = block.restarts.intervals_from(&block.bytes, start, self.direction);
        self.at.later_intervals = intervals.map_err(table.damaged(self.at.block))?;
        self.at.restarts = block.restarts;
        // One reference to the whole memory mapping serves all of a table's blocks.
        if buffer.block.as_ref().is_none_or(|held| !std::ptr::eq(&held[..], &block.bytes[..])) {
            buffer.block = Some(block.bytes.into_owned());
        }

        self.decode(buffer)?;
        let behind = if self.direction == Forward { Backward } else { Forward };
        let is_outside = |slot: &&_| self.range.is_passed_by(buffer.key(slot), behind);
        let outside = buffer.slots.iter().take_while(is_outside).count();
        buffer.slots.drain(..outside);
        Ok(Step::Decode)
    }

    /// Decodes the block's next restart intervals: at first one at a time, and more as the scan goes on. It
    /// leaves out the keys beyond the range.
    fn decode(&mut self, buffer: &mut Buffer) -> Result<Step> {
        let Position { restarts, later_intervals: left, .. } = &mut self.at;
        let wanted = if restarts.is_indivisible() { usize::MAX } else { self.cost.fetches };
        let count = wanted.min(left.len());
        let numbers;
        (numbers, *left) = match self.direction {
            Forward => (left.start..left.start + count, left.start + count..left.end),
            Backward => (left.end - count..left.end, left.start..left.end - count),
        };

        // Prefetch as many bytes as these intervals have, a little further on.
        let bytes = buffer.block.as_deref().unwrap_or_default();
        let stored = restarts.stored(bytes, numbers.clone()).unwrap_or_default();
        let distance = stored.len() as isize + 512;
        prefetch_at(stored, if self.direction == Forward { distance } else { -distance });

        let decoded =
            restarts.decode(numbers, self.options.map(|options| options.sequence), buffer);
        decoded.map_err(self.tables[self.at.table].damaged(self.at.block))?;
        if self.direction == Backward {
            buffer.slots.reverse();
        }
        // Only a table's last block in the range can have keys beyond the range.
        let is_inside = |slot: &_| !self.range.is_passed_by(buffer.key(slot), self.direction);
        if self.at.later_blocks.is_empty() && !buffer.slots.last().is_none_or(is_inside) {
            buffer.slots.truncate(buffer.slots.partition_point(is_inside));
            self.at.later_intervals = 0..0;
        }
        Ok(Step::Decode)
    }

    /// Passes over whole blocks that `tombstone` hides.
    fn skip(&mut self, tombstone: &RangeTombstone, buffer: &mut Buffer) {
        let (table, direction) = (&self.tables[self.at.table], self.direction);
        // What is left of the scan after the hidden range, and its first block if that is in this table.
        let rest = self.range.beyond(&tombstone.range, direction);
        let in_table = rest.as_ref().filter(|rest| table.overlaps(rest));
        let rest_block = in_table.and_then(|rest| direction.next(&mut table.blocks_in(rest)));

        // Stop at `rest_block`, or at an earlier block with an entry that is too new for the tombstone to
        // hide.
        let table_has_newer = table.properties.newest >= tombstone.sequence;
        let block_has_newer =
            |block: usize| table_has_newer && table.newest_in(block) >= tombstone.sequence;
        let mut blocks = once(self.at.block).chain(direction.walk(self.at.later_blocks.clone()));
        let is_stop = |&block: &usize| Some(block) == rest_block || block_has_newer(block);
        let stop = if table_has_newer { blocks.find(is_stop) } else { rest_block };
        if stop.is_none_or(|block| self.at.later_blocks.contains(&block)) {
            (self.step, self.at.later_intervals) = (Step::Decode, 0..0);
            self.at.later_blocks = match (stop, direction) {
                (None, _) => 0..0,
                (Some(block), Forward) => block..self.at.later_blocks.end,
                (Some(block), Backward) => self.at.later_blocks.start..block + 1,
            };
            // Offer a placeholder at the tombstone's far bound. If another tombstone covers that key, the
            // scan can skip again before the block is fetched.
            if let Some(rest) = rest.filter(|_| stop.is_some_and(|block| !block_has_newer(block))) {
                buffer.push_placeholder([rest.near_bound(direction).unwrap_or_default(), &[]]);
                self.next_block();
                (self.range, self.step) = (Arc::new(rest), Step::Fetch(false));
            }
        }
    }
}

impl Source for TableSource {
    fn fill(&mut self, buffer: &mut Buffer, to_skip: Option<&RangeTombstone>) -> Result<()> {
        // A used-up block needs no skip: the loop offers the next block's placeholder, and if the
        // tombstone covers that key, the caller skips again.
        if let Some(tombstone) = to_skip.filter(|_| !self.is_used_up()) {
            self.skip(tombstone, buffer);
        }
        let omits_placeholders = self.is_alone && buffer.has_had_entry && to_skip.is_none();
        while buffer.slots.is_empty() && (!self.is_used_up() || self.next_block().is_some()) {
            self.step = match self.step {
                Step::OfferPlaceholder if omits_placeholders => Step::Fetch(false),
                Step::OfferPlaceholder => self.offer_placeholder(buffer),
                Step::AskFilter => self.ask_filter(buffer),
                Step::Fetch(was_saved) => self.fetch(was_saved, buffer)?,
                Step::Decode => self.decode(buffer)?,
            };
        }
        Ok(())
    }
}
