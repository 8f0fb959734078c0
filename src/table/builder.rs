//! Writing a table, from its first entry to the fsync. `block.rs` has the layout of a data block.

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;
use xxhash_rust::xxh3::Xxh3Default;

use super::Properties;
use super::block::{self, FRAME_HEADER_BYTES, abbreviate_short};
use super::footer::{self, Footer, Section};
use super::index::Index;
use crate::env::FileWriter;
use crate::error::{Error, Result};
use crate::filter::{FilterBuilder, FilterKind, FilterPolicy, key_hash};
use crate::format::{
    CRC_BYTES, Compression, Entry, Sequence, common_prefix_len, put_checksum, put_slice,
    put_varint, varint_len,
};
use crate::samples::{self, Sampler};

/// Uncompressed blocks end on page boundaries where they can, so that a look-up touches one page, not two.
pub(super) const PAGE_BYTES: usize = 4096;
const MAX_PADDING: usize = PAGE_BYTES / 16;
/// Writes of this size and alignment let the kernel cache and memory-map a table in huge pages.
const WRITE_BYTES: usize = 2 << 20;
/// A block ends only once its keys and values are about this many times as long as the next block's
/// index key, its *separator*. That keeps the index small beside the data, even if long keys differ
/// only at the end.
const DATA_PER_INDEX_BYTE: usize = 16;
/// A restart interval ends with the key that takes it to this many bytes, or to `INTERVAL_KEYS`
/// keys. Smaller intervals leave a look-up less to checksum, but each costs 10 bytes.
const INTERVAL_BYTES: usize = 448;
const INTERVAL_KEYS: usize = 16;

pub(crate) struct TableBuilder {
    file: FileWriter,
    /// How many bytes are in the file already. `hasher` has hashed those bytes, and `buffer` holds
    /// the bytes that follow them.
    written: u64,
    hasher: Xxh3Default,
    buffer: Vec<u8>,
    block: BlockBuilder,
    /// The open block's key in the index.
    separator: Vec<u8>,
    index: Vec<u8>,
    /// The highest sequence number in each finished block, as varints.
    block_sequences: Vec<u8>,
    filter: FilterBuilder,
    sampler: Sampler,
    pub properties: Properties,
    sections: Vec<Section>,
}

impl TableBuilder {
    /// `properties` has what is known in advance: the keyspace, the compression and `tombstones_applied`.
    pub fn new(file: FileWriter, filter: FilterPolicy, properties: Properties) -> Self {
        Self {
            file,
            written: 0,
            hasher: Xxh3Default::new(),
            buffer: Vec::new(),
            block: BlockBuilder::default(),
            separator: Vec::new(),
            index: Vec::new(),
            block_sequences: Vec::new(),
            filter: FilterBuilder::new(filter),
            sampler: Sampler::default(),
            properties: Properties { prefix_rule: filter.prefix, ..properties },
            sections: Vec::new(),
        }
    }

    /// The length of the finished blocks.
    pub fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Adds an entry. Entries come in key order, and the entries of one key newest first.
    #[inline]
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let Properties { last_key, entries, .. } = &self.properties;
        let (is_first, shared) = (*entries == 0, common_prefix_len(last_key, entry.key));
        if entry.key.get(shared) < last_key.get(shared) {
            let reason = "a table that is being compacted into this one has its keys out of order";
            return Err(Error::corruption(&self.file.path, self.len(), reason));
        }
        let is_new_key = is_first || shared < entry.key.len();
        if is_new_key {
            if is_first {
                entry.key.clone_into(&mut self.separator);
            } else if self.block.len_with(entry, shared) > self.block_room()
                && self.block.data_bytes > DATA_PER_INDEX_BYTE * shared
            {
                self.finish_block(true)?;
                entry.key[..=shared].clone_into(&mut self.separator);
            }
            // Deleted keys go in the filter too. Otherwise a look-up could skip the tombstone's
            // table, and find an older value.
            self.filter.add(entry.key, shared);
        }
        self.block.add(entry, shared, is_new_key);
        self.sampler.add(entry, key_hash(entry.key));
        self.properties.count(entry, is_new_key);
        Ok(())
    }

    /// How long the open block may grow: to the end of the page in which it starts, or if less than half of
    /// that page is left, to the end of the next.
    fn block_room(&self) -> usize {
        let is_aligned = self.properties.compression == Compression::None;
        let start = if is_aligned { self.len() as usize % PAGE_BYTES } else { 0 };
        let end = if start > PAGE_BYTES / 2 { 2 * PAGE_BYTES } else { PAGE_BYTES };
        end - start - FRAME_HEADER_BYTES
    }

    fn finish_block(&mut self, more_follow: bool) -> Result<()> {
        if let Some(ranges) = &mut self.filter.ranges {
            ranges.end_block(self.properties.keys);
        }
        put_varint(&mut self.block_sequences, self.block.newest);
        let (start, compression) = (self.buffer.len(), self.properties.compression);
        self.buffer.extend([0; FRAME_HEADER_BYTES]);
        self.block.finish(&mut self.buffer);

        let compressed = compression.compress(&self.buffer[start + FRAME_HEADER_BYTES..]);
        let gap = (self.len().next_multiple_of(PAGE_BYTES as u64) - self.len()) as usize;
        if let Some(compressed) = &compressed {
            self.buffer.truncate(start + FRAME_HEADER_BYTES);
            self.buffer.extend_from_slice(compressed);
        } else if more_follow && compression == Compression::None && gap <= MAX_PADDING {
            self.buffer.put_bytes(0, gap);
        }
        let len = self.buffer.len() - start + compressed.as_ref().map_or(0, |_| CRC_BYTES);
        LittleEndian::write_u48(&mut self.buffer[start..], len as u64);
        self.buffer[start + FRAME_HEADER_BYTES - 1] =
            compressed.as_ref().map_or(block::PLAIN, |_| block::LZ4);
        if compressed.is_some() {
            put_checksum(&mut self.buffer, start);
        }
        Index::encode_entry(&self.separator, len, &mut self.index);
        self.write_buffered()
    }

    fn add_section(&mut self, kind: u8, contents: &[u8]) -> Result<()> {
        let (offset, start) = (self.len(), self.buffer.len());
        self.buffer.extend_from_slice(contents);
        put_checksum(&mut self.buffer, start);
        let required = matches!(kind, footer::INDEX | footer::PROPERTIES);
        self.sections.push(Section { kind, required, offset, len: self.len() - offset });
        self.write_buffered()
    }

    fn write_buffered(&mut self) -> Result<()> {
        let len = self.buffer.len() / WRITE_BYTES * WRITE_BYTES;
        if len > 0 {
            self.hasher.update(&self.buffer[..len]);
            self.file.write_at(self.written, &self.buffer[..len])?;
            self.buffer.drain(..len);
            self.written += len as u64;
        }
        Ok(())
    }

    /// Ends a table that has at least one entry, and syncs the file but not its folder.
    pub fn finish(mut self) -> Result<()> {
        assert!(self.properties.entries > 0, "a table needs an entry");
        let has_several_blocks = !self.index.is_empty();
        self.finish_block(false)?;
        let index = std::mem::take(&mut self.index);
        let block_sequences = std::mem::take(&mut self.block_sequences);
        self.add_filters(&index)?;
        // A table of one block needs no stored samples: the garbage estimate reads that block.
        if has_several_blocks {
            let samples = std::mem::take(&mut self.sampler).finish(1.0);
            self.add_section(footer::SAMPLES, &samples::encode(&samples))?;
        }
        if has_several_blocks && self.properties.oldest < self.properties.newest {
            self.add_section(footer::BLOCK_SEQUENCES, &block_sequences)?;
        }
        self.add_section(footer::INDEX, &index)?;

        let mut hasher = self.hasher.clone();
        hasher.update(&self.buffer);
        self.properties.content_hash = hasher.digest();
        self.add_section(footer::PROPERTIES, &self.properties.encode())?;
        Footer::encode(&self.sections, &mut self.buffer);
        self.file.write_at(self.written, &self.buffer)?;
        self.file.sync()
    }

    fn add_filters(&mut self, index: &[u8]) -> Result<()> {
        let is_bloom = self.filter.policy.kind == FilterKind::Bloom;
        let kind = if is_bloom { footer::BLOOM } else { footer::RIBBON_PLANE };
        self.filter.finish().iter().try_for_each(|section| self.add_section(kind, section))?;
        self.properties.filter_items = self.filter.items();
        if let Some(ranges) = self.filter.ranges.take()
            && let Some(index) = Index::decode(index, footer::HEADER.version, &self.properties)
            && let Some(filter) = ranges.finish(|block| index.separator(block), index.prefix_len)
        {
            self.add_section(footer::RANGE_FILTER, &filter)?;
        }
        let Some(window) = self.filter.window.take() else { return Ok(()) };
        self.add_section(footer::WINDOW, &window.encode())
    }
}

#[derive(Default)]
struct BlockBuilder {
    first_key: Vec<u8>,
    /// The restart intervals. The last is still open, and lacks its checksum.
    intervals: Vec<u8>,
    /// Where each interval starts.
    starts: Vec<usize>,
    /// For each interval but the first: how many bytes its first key shares with the block's first
    /// key, and the 4 bytes after those. The restart array's abbreviated keys (`block.rs`) are made
    /// from these.
    abbreviated: Vec<(usize, u32)>,
    /// The number of distinct keys in the open interval.
    interval_keys: usize,
    /// The length of the block's keys and values, without prefix compression.
    data_bytes: usize,
    newest: Sequence,
}

impl BlockBuilder {
    /// An upper bound on the finished block's length if `entry` were added. `shared` is the length
    /// of the common prefix of `entry`'s key and the previous key.
    fn len_with(&self, entry: Entry, shared: usize) -> usize {
        const MAX_FIELD_BYTES: usize = 10;
        let restart_array = MAX_FIELD_BYTES + self.first_key.len() + 6 * self.starts.len();
        let intervals = self.intervals.len() + varint_len(shared as u64) + entry.encoded_len();
        let len = restart_array + intervals + 2 * CRC_BYTES;
        if self.is_interval_full() { len + 6 + CRC_BYTES } else { len - shared }
    }

    fn is_interval_full(&self) -> bool {
        self.starts.last().is_none_or(|start| self.intervals.len() - start >= INTERVAL_BYTES)
            || self.interval_keys == INTERVAL_KEYS
    }

    /// `shared` is the number of bytes that the entry's key has in common with the previous entry's.
    fn add(&mut self, entry: Entry, mut shared: usize, is_new_key: bool) {
        if is_new_key && self.is_interval_full() {
            shared = self.start_interval(entry.key);
        }
        self.interval_keys += usize::from(is_new_key);
        self.data_bytes += entry.key.len() + entry.value.bytes.len();
        self.newest = self.newest.max(entry.sequence);
        put_varint(&mut self.intervals, shared as u64);
        Entry { key: &entry.key[shared..], ..entry }.encode(&mut self.intervals);
    }

    /// Checksums the open interval, if there is one, and starts the next at `key`. Returns how many bytes
    /// `key` shares with the block's first key.
    fn start_interval(&mut self, key: &[u8]) -> usize {
        match self.starts.last() {
            Some(&start) => put_checksum(&mut self.intervals, start),
            None => key.clone_into(&mut self.first_key),
        }
        let shared = common_prefix_len(&self.first_key, key);
        if !self.starts.is_empty() {
            self.abbreviated.push((shared, abbreviate_short(&key[shared..])));
        }
        self.starts.push(self.intervals.len());
        self.interval_keys = 0;
        shared
    }

    /// Appends the block to `out`, and leaves this builder ready for the next.
    fn finish(&mut self, out: &mut Vec<u8>) {
        put_checksum(&mut self.intervals, self.starts[self.starts.len() - 1]);
        let start = out.len();
        put_slice(out, &self.restart_array());
        put_checksum(out, start);
        out.append(&mut self.intervals);
        self.starts.clear();
        self.abbreviated.clear();
        (self.data_bytes, self.newest) = (0, 0);
    }

    /// Encodes the block's own index of its intervals. The last interval must have its checksum already.
    fn restart_array(&self) -> Vec<u8> {
        // Keys ascend, so the last interval shares least with the first key.
        let prefix_len = self.abbreviated.last().map_or(0, |&(shared, _)| shared);
        let width = if self.intervals.len() <= u16::MAX.into() { 2 } else { 8 };

        let mut array = Vec::with_capacity(128);
        put_slice(&mut array, &self.first_key);
        put_varint(&mut array, prefix_len as u64);
        put_varint(&mut array, self.starts.len() as u64);
        array.push(width as u8);
        for end in self.starts.iter().copied().skip(1).chain([self.intervals.len()]) {
            array.put_uint_le(end as u64, width);
        }
        for &(shared, next_bytes) in &self.abbreviated {
            let after_prefix = self.first_key[prefix_len..shared].iter().copied();
            array.extend(after_prefix.chain(next_bytes.to_be_bytes()).take(4));
        }
        array
    }
}
