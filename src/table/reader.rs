//! An open table: its properties and index in memory, and which of its blocks a read needs.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::footer::{self, Footer};
use super::index::Index;
use super::writer::LARGE_BYTES;
use super::{Properties, TableContext};
use crate::env::{FileName, FileReader};
use crate::error::Result;
use crate::filter::range::RangeFilter;
use crate::filter::traffic::Traffic;
use crate::filter::window::Window;
use crate::format::key::KeySpan;
use crate::values::ValueFile;

pub(crate) struct Table {
    pub number: u64,
    pub properties: Properties,
    pub index: Index,
    /// How many entries a block has on average.
    pub(super) block_entries: usize,
    pub footer: Footer,
    pub file: FileReader,
    pub context: Arc<TableContext>,
    /// These two are loaded when the table goes live.
    pub range_filter: Option<RangeFilter>,
    pub window: Option<Window>,
    pub traffic: Traffic,
    /// Those that its properties list, once it holds them.
    pub value_files: Vec<Arc<ValueFile>>,
    /// How many planes of a Ribbon filter lie before the first that was found damaged.
    pub(super) sound_planes: AtomicUsize,
    /// Whether the last of its blocks that a scan timed came from the device.
    pub(super) is_cold: AtomicBool,
}

impl Table {
    /// Reads the footer, properties and index, but no filter.
    pub fn open(context: &Arc<TableContext>, number: u64) -> Result<Self> {
        Self::open_path(context, number, context.folder.path_of(FileName::Table(number)))
    }

    pub fn open_path(context: &Arc<TableContext>, number: u64, path: PathBuf) -> Result<Self> {
        let file = context.folder.open_path(path, context.read_mode)?;
        let footer = Footer::read(&file)?;
        let properties = footer.decode(&file, footer::PROPERTIES, Properties::decode)?;
        let index = footer.decode(&file, footer::INDEX, |bytes| {
            Index::decode(bytes, footer.version, &properties.first_key, &properties.last_key)
        })?;
        let sound_planes = footer.of_kind(footer::RIBBON_PLANE).count().into();
        Ok(Self {
            number,
            block_entries: (properties.entries / index.block_count() as u64).clamp(1, 1 << 10)
                as usize,
            properties,
            index,
            footer,
            file,
            context: context.clone(),
            range_filter: None,
            window: None,
            traffic: Traffic::new(&context.sampler),
            value_files: Vec::new(),
            sound_planes,
            is_cold: false.into(),
        })
    }

    /// The file's length.
    pub fn bytes(&self) -> u64 {
        self.file.len()
    }

    /// No key of the block is less than this, and every key before it is.
    pub(super) fn separator(&self, block: usize) -> Vec<u8> {
        self.whole_key(self.index.separator(block).to_vec())
    }

    /// Puts back the bytes that all the table's keys start with.
    #[inline]
    pub(super) fn whole_key(&self, rest: Vec<u8>) -> Vec<u8> {
        let start = &self.properties.first_key[..self.index.skip];
        if start.is_empty() { rest } else { [start, &rest].concat() }
    }

    /// False if `span`, which overlaps the table, lies between a key that is alone and the next block.
    #[inline]
    pub fn needs_a_read_for(&self, span: &KeySpan) -> bool {
        let needs_read = |block| !self.index.is_alone(block) || span.holds(&self.separator(block));
        !self.index.has_key_alone() || self.blocks_for(span).any(needs_read)
    }

    /// The blocks that can hold keys of `span`, which overlaps the table.
    #[inline]
    pub fn blocks_for(&self, span: &KeySpan) -> Range<usize> {
        let Self { index, properties: Properties { first_key, last_key, .. }, .. } = self;
        let first = if span.starts_after(first_key) { index.block_for(&span.start) } else { 0 };
        let end = span.end.as_deref().filter(|_| span.ends_before(last_key));
        let Some(end) = end else { return first..index.block_count() };
        let ends_before = |block| index.starts_from(block, end);
        // Most short spans end in the block that they start in.
        if first + 1 == index.block_count() || ends_before(first + 1) {
            return first..first + 1;
        }
        let last = index.block_for(end);
        first..(last + usize::from(!ends_before(last))).max(first + 1)
    }

    /// The only block that can hold `key`, which lies in the table's key range.
    #[inline]
    pub fn block_for(&self, key: &[u8]) -> usize {
        let block = self.index.block_for(key);
        self.prefetch_near(block, key);
        block
    }

    /// Asks the processor for a mapped block's directory, and for the place where `key` would lie if
    /// the block's keys were evenly spread. If they nearly are, two waits for memory become one.
    #[inline]
    pub fn prefetch_near(&self, block: usize, key: &[u8]) {
        const NEAR_BYTES: u64 = 1536;
        let span = self.index.span(block);
        let len = span.end - span.start;
        let guess = (len as f32 * self.index.share_before(block, key)) as u64;
        let start = guess.saturating_sub(NEAR_BYTES / 2).min(len.saturating_sub(NEAR_BYTES));
        self.prefetch_page(block);
        self.file.prefetch(span.start + start, NEAR_BYTES);
    }

    /// Asks the processor for the start of a mapped block. Finding its page is the longest wait of a
    /// read, and several such waits can overlap.
    #[inline]
    pub fn prefetch_page(&self, index: usize) {
        self.file.prefetch(self.index.span(index).start, 128);
    }

    /// Has the device start on these blocks all at once.
    pub fn read_ahead(&self, blocks: RangeInclusive<usize>) {
        let (start, end) =
            (self.index.span(*blocks.start()).start, self.index.span(*blocks.end()).end);
        // Large values may never be wanted.
        if end - start <= (blocks.count() * LARGE_BYTES) as u64 {
            #[cfg(test)]
            super::tests::count(|work| work.read_aheads += 1);
            self.file.read_ahead(start, end - start);
        }
    }
}
