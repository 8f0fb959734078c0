//! Writing a table, from first entry to fsync.

use super::block_builder::BlockBuilder;
use super::footer::{self, Footer, Section};
use super::group::next_entry;
use super::index::Index;
use super::{Compression, Origin, Properties, frame};
use crate::env::FileWriter;
use crate::error::{Error, Result};
use crate::filter::in_table::{FilterBuilder, StoredFilter};
use crate::filter::policy::FilterPolicy;
use crate::format::codec::{Reader, seal};
use crate::format::entry::Entry;
use crate::format::key::common_prefix_len;

/// Uncompressed blocks end on page boundaries where they can, so that a look-up touches one page, not two.
pub(super) const PAGE_BYTES: usize = 4096;
/// The most space that is given up for that.
const MOST_PADDING: usize = PAGE_BYTES / 16;
/// Writes of this size and alignment let the kernel cache and map a table in huge pages.
const WRITE_BYTES: usize = 2 << 20;
/// A block ends only once its keys and values are this many times as long as the separator that the
/// next one needs. So the index stays small beside the data, even if long keys differ only at the end.
const DATA_PER_INDEX_BYTE: usize = 16;
/// A key is alone if it has more entries than this, or if they hold more bytes than that.
const MOST_ENTRIES_IN_COMPANY: usize = 2 * DATA_PER_INDEX_BYTE;
pub(super) const LARGE_BYTES: usize = 4 * PAGE_BYTES;

pub(crate) struct TableWriter {
    file: FileWriter,
    /// The bytes in the file, which `buffer` follows.
    written: u64,
    buffer: Vec<u8>,
    block: BlockBuilder,
    separator: Vec<u8>,
    /// The length of the block's keys and values, with each key whole.
    block_data: usize,
    /// The last key's entries, the length of their contents, and whether the key is alone.
    key_entries: usize,
    key_data: usize,
    is_alone: bool,
    index: Vec<u8>,
    filter: FilterBuilder,
    properties: Properties,
    sections: Vec<Section>,
}

impl TableWriter {
    pub fn new(
        file: FileWriter,
        filter: FilterPolicy,
        compression: Compression,
        origin: Origin,
    ) -> Self {
        Self {
            file,
            written: 0,
            buffer: Vec::new(),
            block: BlockBuilder::default(),
            separator: Vec::new(),
            block_data: 0,
            key_entries: 0,
            key_data: 0,
            is_alone: false,
            index: Vec::new(),
            filter: FilterBuilder::new(filter),
            properties: Properties {
                compression,
                prefix_rule: filter.prefix,
                origin,
                ..Default::default()
            },
            sections: Vec::new(),
        }
    }

    /// The length so far.
    pub fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Entries come in key order, and a key's entries newest first.
    #[inline]
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let Properties { last_key, entries, .. } = &self.properties;
        let (is_first, shared) = (*entries == 0, common_prefix_len(last_key, entry.key));
        if entry.key.get(shared) < last_key.get(shared) {
            // Written down, they would pass for garbage that no merge can clear.
            let reason = "a table that is being merged into this has its keys out of order";
            return Err(Error::corruption(self.file.path(), self.len(), reason));
        }
        let is_new_key = is_first || shared < entry.key.len();
        if is_new_key {
            let is_full = || {
                self.block.len_with(entry, shared) > self.room()
                    && self.block_data > DATA_PER_INDEX_BYTE * shared
            };
            if is_first {
                entry.key.clone_into(&mut self.separator);
            } else if self.is_alone || is_full() {
                self.finish_block(self.properties.keys, true)?;
                entry.key[..=shared].clone_into(&mut self.separator);
            }
            (self.key_entries, self.key_data) = (0, 0);
            // A tombstone goes in too: were its table skipped, an older value would show through.
            self.filter.add(entry.key, shared);
        }
        self.key_entries += 1;
        self.key_data += entry.content.bytes.len();
        // Being alone costs up to two separators, which a long key has to be worth.
        let is_large = self.key_data > LARGE_BYTES.max(2 * DATA_PER_INDEX_BYTE * entry.key.len());
        if !self.is_alone && (is_large || self.key_entries > MOST_ENTRIES_IN_COMPANY) {
            self.set_apart(entry.key, is_new_key)?;
        }
        match (self.is_alone, is_new_key) {
            (true, _) => self.block.add_alone(entry),
            (false, true) => self.block.add_key(entry, shared),
            (false, false) => self.block.add_older(entry),
        }
        self.block_data += entry.key.len() + entry.content.bytes.len();
        self.properties.count(entry, is_new_key);
        Ok(())
    }

    /// Starts a block for `key` alone, and moves the entries that it has so far there.
    #[cold]
    fn set_apart(&mut self, key: &[u8], is_new_key: bool) -> Result<()> {
        let taken = if is_new_key { Vec::new() } else { self.block.take_last_key() };
        if !self.block.is_empty() {
            self.finish_block(self.properties.keys - u64::from(!is_new_key), true)?;
        }
        key.clone_into(&mut self.separator);
        self.is_alone = true;
        let mut taken = Reader(&taken);
        while let Ok((_, entry)) = next_entry(&mut taken) {
            self.block.add_alone(Entry { key, ..entry });
        }
        Ok(())
    }

    /// How long the current block may grow: to the end of the page that it starts in. With entries
    /// of a kilobyte, every other block is then a single one that crosses into the next page. Letting
    /// those grow would halve a scan's blocks, but have most look-ups wait for two pages.
    #[inline]
    fn room(&self) -> usize {
        let used = match self.properties.compression {
            Compression::None => (self.len() % PAGE_BYTES as u64) as usize,
            Compression::Lz4 => 0,
        };
        (PAGE_BYTES - used).saturating_sub(frame::HEADER_BYTES)
    }

    /// With this block, the table has so many `keys`.
    fn finish_block(&mut self, keys: u64, more_follow: bool) -> Result<()> {
        if let Some(ranges) = &mut self.filter.ranges {
            ranges.end_block(keys);
        }
        let (start, compression) = (self.len(), self.properties.compression);
        let end = start + (frame::HEADER_BYTES + self.block.len()) as u64;
        let gap = (end.next_multiple_of(PAGE_BYTES as u64) - end) as usize;
        let pads = more_follow && compression == Compression::None && gap <= MOST_PADDING;
        frame::encode(compression, &mut self.buffer, |out| {
            self.block.finish(out);
            out.resize(out.len() + if pads { gap } else { 0 }, 0);
        });
        let len = (self.len() - start) as usize;
        Index::encode_block(&self.separator, len, self.is_alone, &mut self.index);
        (self.block_data, self.is_alone) = (0, false);
        self.write_whole_chunks()
    }

    fn add_section(&mut self, kind: u8, required: bool, contents: &[u8]) -> Result<()> {
        let (offset, start) = (self.len(), self.buffer.len());
        self.buffer.extend_from_slice(contents);
        seal(&mut self.buffer, start);
        self.sections.push(Section { kind, required, offset, len: self.len() - offset });
        self.write_whole_chunks()
    }

    fn write_whole_chunks(&mut self) -> Result<()> {
        let len = self.buffer.len() / WRITE_BYTES * WRITE_BYTES;
        if len > 0 {
            self.file.write_at(self.written, &self.buffer[..len])?;
            self.buffer.drain(..len);
            self.written += len as u64;
        }
        Ok(())
    }

    /// Ends a table that has at least one entry, and syncs the file but not its folder.
    pub fn finish(mut self) -> Result<()> {
        assert!(!self.block.is_empty(), "a table needs an entry");
        self.finish_block(self.properties.keys, false)?;
        match self.filter.finish() {
            StoredFilter::None => {}
            StoredFilter::Bloom(bits) => self.add_section(footer::BLOOM, false, &bits)?,
            StoredFilter::RibbonPlanes(planes) => {
                for plane in planes {
                    self.add_section(footer::RIBBON_PLANE, false, &plane)?;
                }
            }
        }
        self.properties.filter_items = self.filter.items();
        let index = std::mem::take(&mut self.index);
        if let Some(ranges) = self.filter.ranges.take() {
            let Properties { first_key, last_key, .. } = &self.properties;
            let index = Index::decode(&index, footer::STAMP.version, first_key, last_key);
            if let Some(filter) = index.and_then(|index| ranges.finish(&index, index.skip)) {
                self.add_section(footer::RANGE_FILTER, false, &filter.encode())?;
            }
        }
        if let Some(window) = self.filter.window.take() {
            self.add_section(footer::WINDOW, false, &window.encode())?;
        }
        self.add_section(footer::INDEX, true, &index)?;
        self.add_section(footer::PROPERTIES, true, &self.properties.encode())?;
        Footer::encode(&self.sections, &mut self.buffer);
        self.file.write_at(self.written, &self.buffer)?;
        self.file.sync()
    }
}
