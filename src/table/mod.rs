//! A table (SSTable): an immutable file of entries in key order, with a filter and an index.
//!
//! ```text
//! data blocks | filters | samples | index | properties | footer
//! ```
//!
//! The footer lists the sections between the data blocks and itself. Everything carries a CRC32, which is
//! checked each time that it is read from the file. All entries of one key lie in one block, so a look-up
//! reads one block at most.
//!
//! This file has an open table. Its properties and index are in memory. Its data blocks come from the block
//! cache, from a memory mapping of the file (mmap), or from a `pread` system call.

pub(crate) mod block;
mod builder;
pub(crate) mod footer;
mod index;
mod live;
mod properties;
mod source;
#[cfg(test)]
mod tests;
mod verify;

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

pub(crate) use block::Found;
use block::{FRAME_HEADER_BYTES, Fault, RestartArray, unpack};
use builder::PAGE_BYTES;
pub(crate) use builder::TableBuilder;
use bytes::Bytes;
use footer::Footer;
use index::Index;
pub(crate) use live::LiveTable;
use parking_lot::Mutex;
pub(crate) use properties::Properties;
use quick_cache::Weighter;
pub(crate) use source::{ScanOptions, TableSource};
use xxhash_rust::xxh3::xxh3_64;

use crate::blob::{BlobFile, BlobFiles};
use crate::counters::{Counter, Counters};
use crate::cpu::prefetch;
use crate::env::{Coldness, FileGuard, FileName, FileReader, Folder, ReadMode, Timer};
use crate::error::{Error, Result};
use crate::filter::budget::{self, Traffic};
use crate::filter::{RangeFilter, Window};
use crate::format::{BlobHandle, Bounds, Compression, Reader, Sequence, Value};
use crate::samples::CheckedSamples;

/// Holds blocks that can't be read in place, because they are compressed or the file is not
/// memory-mapped. Their checksums have been verified. The key is the table number and the block
/// index.
type BlockCache = quick_cache::sync::Cache<(u64, usize), Bytes, BlockWeight>;

#[derive(Clone)]
struct BlockWeight;

impl Weighter<(u64, usize), Bytes> for BlockWeight {
    fn weight(&self, _: &(u64, usize), block: &Bytes) -> u64 {
        /// The cache's slot, and the bookkeeping of the allocator and of `Bytes`.
        const OVERHEAD_BYTES: u64 = 160;
        block.len() as u64 + OVERHEAD_BYTES
    }
}

/// What the tables of one keyspace share.
pub(crate) struct TableContext {
    pub folder: Arc<Folder>,
    pub read_mode: ReadMode,
    pub timer: Arc<Timer>,
    cache: Option<Arc<BlockCache>>,
    pub counters: Counters,
    pub sampled_lookups: budget::SampledLookups,
    pub blob_files: BlobFiles,
}

impl TableContext {
    pub fn new(folder: Folder, read_mode: ReadMode, cache_bytes: usize) -> Arc<Self> {
        // The cache sizes its hash tables by this estimate up front, so a huge budget must not
        // inflate it.
        let blocks = (cache_bytes / PAGE_BYTES).clamp(1, 1 << 20);
        let cache = || Arc::new(BlockCache::with_weighter(blocks, cache_bytes as u64, BlockWeight));
        let (folder, cache) = (Arc::new(folder), (cache_bytes > 0).then(cache));
        let blob_files = BlobFiles::new(&folder, read_mode);
        let (timer, counters, sampled_lookups) = Default::default();
        Arc::new(Self { folder, read_mode, timer, cache, counters, sampled_lookups, blob_files })
    }

    /// A context for another keyspace, with the same folder, timer and cache.
    pub fn for_new_keyspace(&self) -> Arc<Self> {
        let (folder, timer, cache) = (self.folder.clone(), self.timer.clone(), self.cache.clone());
        let blob_files = BlobFiles::new(&folder, self.read_mode);
        let (counters, sampled_lookups) = Default::default();
        Arc::new(Self { folder, timer, cache, counters, sampled_lookups, blob_files, ..*self })
    }

    /// Reads a large value for a user. The caller must keep alive the memtable or table that the
    /// handle came from, which keeps the blob file open.
    pub fn read_blob(&self, handle: BlobHandle) -> Result<Bytes> {
        self.counters.add(Counter::BlobReads, 1);
        self.blob_files.read(handle).map(Bytes::from)
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.as_deref().map_or(0, BlockCache::weight)
    }
}

/// A copy of a value or of its blob handle. It lets a look-up release a memtable's lock before it reads a blob file.
pub(crate) enum OwnedValue {
    Inline(Bytes),
    Blob(BlobHandle),
}

impl OwnedValue {
    pub fn new(value: Value) -> Self {
        let copy = || Self::Inline(Bytes::copy_from_slice(value.inline().unwrap_or_default()));
        value.blob().map_or_else(copy, Self::Blob)
    }

    /// Returns the user's bytes. The caller must keep alive the memtable or table that the value
    /// came from.
    #[inline(always)]
    pub fn read(self, context: &TableContext) -> Result<Bytes> {
        match self {
            Self::Inline(bytes) => Ok(bytes),
            Self::Blob(handle) => context.read_blob(handle),
        }
    }
}

pub(crate) struct Table {
    pub number: u64,
    /// A hash of the properties, by which the manifest tells this file from another file with the
    /// same number.
    pub id: u64,
    pub properties: Properties,
    pub index: Index,
    pub footer: Footer,
    pub file: FileReader,
    pub context: Arc<TableContext>,
    /// This field and the next two are loaded when the table becomes a [`LiveTable`]. The
    /// [`Window`] bounds what follows the prefix in the table's keys.
    pub range_filter: Option<RangeFilter>,
    pub window: Option<Window>,
    pub blob_files: Vec<Arc<BlobFile>>,
    pub traffic: Traffic,
    /// A random sample of the entries (`samples.rs`). It is loaded when compaction first estimates
    /// the table's garbage.
    pub samples: Mutex<Option<CheckedSamples>>,
    block_sequences: OnceLock<Vec<Sequence>>,
    /// How many planes (bit arrays: see `filter/ribbon.rs`) of a Ribbon filter can be loaded: those
    /// before the first plane that was found damaged.
    intact_planes: AtomicUsize,
    pub coldness: Coldness,
    /// This field is dropped last, because Windows can't delete a file that is still memory-mapped.
    pub guard: FileGuard,
}

/// How a read uses the block cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caching {
    /// Look there first, and add the block if it is missing.
    Fill,
    /// Look there first, but add nothing, so that a long scan evicts nothing.
    Peek,
    Bypass,
}

/// A data block. No byte of it is used before its checksum has been verified.
pub(crate) struct FetchedBlock<'a> {
    table: &'a Table,
    pub index: usize,
    /// False if it came from the block cache.
    pub was_read: bool,
    restarts: RestartArray,
    /// The block itself, or the table's whole memory mapping.
    bytes: Cow<'a, Bytes>,
}

impl Table {
    /// Reads the footer, the properties and the index, but no filter.
    pub fn open(context: &Arc<TableContext>, number: u64) -> Result<Self> {
        let file = context.folder.open_file(FileName::Table(number), context.read_mode)?;
        Self::from_file(context, number, file)
    }

    pub fn from_file(context: &Arc<TableContext>, number: u64, file: FileReader) -> Result<Self> {
        let footer = Footer::read(&file)?;
        let decode =
            |bytes: &[u8]| Some((xxh3_64(bytes), Properties::decode(bytes, footer.version)?));
        let (id, properties) = footer.decode(&file, footer::PROPERTIES, decode)?;
        let decode_index = |bytes: &[u8]| Index::decode(bytes, footer.version, &properties);
        Ok(Self {
            number,
            id,
            index: footer.decode(&file, footer::INDEX, decode_index)?,
            properties,
            intact_planes: footer.of_kind(footer::RIBBON_PLANE).count().into(),
            footer,
            file,
            context: context.clone(),
            range_filter: None,
            window: None,
            blob_files: Vec::new(),
            traffic: Traffic::new(&context.sampled_lookups),
            samples: Mutex::default(),
            block_sequences: OnceLock::new(),
            coldness: Coldness::default(),
            guard: FileGuard::new(&context.folder, FileName::Table(number), false),
        })
    }

    /// The blocks that can hold keys of `range`, which must overlap the table's key range.
    pub fn blocks_in(&self, range: &Bounds) -> Range<usize> {
        let Self { index, properties: Properties { first_key, last_key, .. }, .. } = self;
        // A range filter may spare the read, and then a prefetch would only cost time.
        let mmap = if self.range_filter.is_some() { &[] } else { self.mmap() };
        let first =
            if range.starts_after(first_key) { index.block_for(&range.start, mmap) } else { 0 };
        let Some(end) = range.end.as_deref().filter(|_| range.ends_before(last_key)) else {
            return first..index.block_count();
        };
        // Most short ranges end in the block in which they start.
        if first + 1 == index.block_count() || index.starts_from(first + 1, end) {
            return first..first + 1;
        }
        let last = index.block_for(end, mmap);
        first..(last + usize::from(!index.starts_from(last, end))).max(first + 1)
    }

    /// An upper bound on the sequence numbers in `block`. If the table has no readable
    /// `BLOCK_SEQUENCES` section, the bound is the table's highest sequence number.
    pub fn newest_in(&self, block: usize) -> Sequence {
        let load = || self.load_block_sequences().unwrap_or_default();
        self.block_sequences.get_or_init(load).get(block).copied().unwrap_or(self.properties.newest)
    }

    /// Each block's highest sequence number, or none if the table doesn't record them.
    fn load_block_sequences(&self) -> Result<Vec<Sequence>> {
        let decode = |bytes: &[u8]| {
            let mut reader = Reader(bytes);
            (0..self.index.block_count()).map(|_| reader.varint()).collect()
        };
        Ok(self.footer.decode_any(&self.file, footer::BLOCK_SEQUENCES, decode)?.unwrap_or_default())
    }

    /// The share of the table's data that lies in `range`, which must overlap the table's key
    /// range. A block in which the range starts or ends counts half.
    pub fn share_in(&self, range: &Bounds) -> f64 {
        let blocks = self.blocks_in(range);
        let (first, last) = (self.index.frame(blocks.start), self.index.frame(blocks.end - 1));
        let half_if =
            |is_cut, frame: &Range<u64>| u64::from(is_cut) * (frame.end - frame.start) / 2;
        let start = first.start + half_if(range.starts_after(self.first_key()), &first);
        let end = last.end - half_if(range.ends_before(self.last_key()), &last);
        (end - start) as f64 / self.index.frame(self.index.block_count() - 1).end as f64
    }

    /// Prefetches a memory-mapped block's restart array, and the part where `key` would lie if the
    /// block's keys were evenly spread. If the guess is good, the two cache misses overlap.
    pub fn prefetch_near(&self, block: usize, key: &[u8]) {
        const NEAR_BYTES: u64 = 1536;
        let frame = self.index.frame(block);
        let len = frame.end - frame.start;
        let guess = (len as f32 * self.index.share_before(block, key)) as u64;
        let near = guess.saturating_sub(NEAR_BYTES / 2).min(len.saturating_sub(NEAR_BYTES));
        self.prefetch(frame.start, 128);
        self.prefetch(frame.start + near, NEAR_BYTES);
    }

    /// Prefetches a part of the file into the processor's cache. Does nothing unless the file is
    /// memory-mapped.
    pub fn prefetch(&self, offset: u64, len: u64) {
        prefetch(
            self.mmap()
                .get(offset as usize..offset.saturating_add(len) as usize)
                .unwrap_or_default(),
        );
    }

    /// The whole file, or nothing if it is not memory-mapped.
    pub fn mmap(&self) -> &[u8] {
        self.file.mmap.as_deref().unwrap_or_default()
    }

    /// Hints that the kernel should read these blocks ahead, into the page cache.
    pub fn read_ahead(&self, blocks: RangeInclusive<usize>) {
        let start = self.index.frame(*blocks.start()).start;
        let len = self.index.frame(*blocks.end()).end - start;
        // Cap the read-ahead, because a huge block may never be read.
        self.file.read_ahead(start, len.min((blocks.count() * 4 * PAGE_BYTES) as u64));
    }

    /// Fetches the only block that can hold `key`, which must lie in the table's key range.
    #[inline(always)]
    pub fn fetch_block_for(&self, key: &[u8], caching: Caching) -> Result<FetchedBlock<'_>> {
        let index = self.index.block_for(key, self.mmap());
        self.prefetch_near(index, key);
        self.fetch_block(index, caching)
    }

    #[inline(always)]
    pub fn fetch_block(&self, index: usize, caching: Caching) -> Result<FetchedBlock<'_>> {
        let is_in_place =
            self.file.mmap.is_some() && self.properties.compression == Compression::None;
        let cache =
            self.context.cache.as_ref().filter(|_| !is_in_place && caching != Caching::Bypass);
        let Some(cache) = cache else { return self.read_block(index) };
        let (key, fill) = ((self.number, index), caching == Caching::Fill);
        if let Some(bytes) = if fill { cache.get(&key) } else { cache.peek(&key) } {
            self.context.counters.add(Counter::CacheHits, 1);
            let restarts = RestartArray::parse(&bytes, 0..bytes.len(), true);
            let (restarts, bytes) = (restarts.map_err(self.damaged(index))?, Cow::Owned(bytes));
            return Ok(FetchedBlock { table: self, index, was_read: false, restarts, bytes });
        }
        let mut block = self.read_block(index)?;
        // In a memory-mapped table, a block that was stored uncompressed is read in place. That is
        // not a cache miss.
        if let Cow::Owned(bytes) = &block.bytes {
            self.context.counters.add(Counter::CacheMisses, 1);
            if fill {
                block.restarts = block.restarts.check(bytes).map_err(self.damaged(index))?;
                cache.insert(key, bytes.clone());
            }
        }
        Ok(block)
    }

    #[inline(always)]
    fn read_block(&self, index: usize) -> Result<FetchedBlock<'_>> {
        let Range { start, end } = self.index.frame(index);
        let frame = self.file.read_at(start, end - start)?;
        let unpacked = unpack(&frame).map_err(self.damaged(index))?;
        let is_checked = unpacked.is_some();
        let owned = |bytes: Bytes| (0..bytes.len(), Cow::Owned(bytes));
        let (block, bytes) = match (unpacked, &self.file.mmap) {
            (Some(block), _) => owned(block.into()),
            (None, None) => owned(Bytes::from(frame.into_owned()).slice(FRAME_HEADER_BYTES..)),
            (None, Some(map)) => {
                (start as usize + FRAME_HEADER_BYTES..end as usize, Cow::Borrowed(map))
            }
        };
        let restarts =
            RestartArray::parse(&bytes, block, is_checked).map_err(self.damaged(index))?;
        Ok(FetchedBlock { table: self, index, was_read: true, restarts, bytes })
    }

    /// Turns a fault in a block into an error.
    fn damaged(&self, block: usize) -> impl FnOnce(Fault) -> Error {
        move |fault| fault.at(&self.file, self.index.frame(block).start)
    }
}

impl FetchedBlock<'_> {
    /// Finds the newest entry of `key` that is no newer than `sequence`.
    #[inline(always)]
    pub fn find<'a>(&'a self, key: &'a [u8], sequence: Sequence) -> Result<Found<'a>> {
        self.restarts.find(&self.bytes, key, sequence).map_err(self.table.damaged(self.index))
    }
}
