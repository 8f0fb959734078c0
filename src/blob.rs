//! Blob files, which hold large values. The log, the memtable and the tables hold only a
//! [`BlobHandle`], so a large value is written once, and compaction moves only its key.
//!
//! A blob file has the format of a log, with one record for each key and value. It belongs to one
//! keyspace, and only ever grows. The memtable and the tables that point into a blob file share it,
//! and the file is deleted when the last of them is gone.

use std::collections::HashMap;
use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use byteorder::{ByteOrder, LittleEndian};
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_64;

use crate::env::{Coldness, FileGuard, FileName, FileReader, Folder, ReadMode};
use crate::error::Result;
use crate::format::{
    BlobHandle, CRC_BYTES, Compression, Entry, Kind, Value, decompress, put_varint,
};
use crate::wal::{self, LogHeader, LogWriter, RECORD_HEADER_BYTES, RECORDS_OFFSET, record_hasher};

/// Values of this length or more go to blob files. Such a value would fill two data blocks, so it gains
/// little from lying in order with its neighbours.
pub(crate) const MIN_BLOB_BYTES: usize = 8 << 10;
/// A longer value always gets read-ahead, because only a part of it may be in the page cache.
const ALWAYS_READ_AHEAD_BYTES: usize = 256 << 10;
/// A record takes at most this much beside its key and value.
const MAX_FRAMING_BYTES: usize = 17;

/// Returns the user's bytes if they belong in a blob file. The key is stored there too, so a value
/// that is shorter than its key stays inline.
#[inline]
pub(crate) fn large_value<'a>(key: &[u8], value: Value<'a>, min_bytes: usize) -> Option<&'a [u8]> {
    value.inline().filter(|bytes| bytes.len() >= min_bytes.max(key.len()))
}

/// The bytes that an entry takes in a blob file, or 0 if its value is inline.
#[inline]
pub(crate) fn blob_bytes(entry: Entry) -> u64 {
    let Some(blob) = entry.value.blob() else { return 0 };
    u64::from(blob.stored_len) + (entry.key.len() + MAX_FRAMING_BYTES) as u64
}

pub(crate) struct BlobFile {
    pub number: u64,
    file: FileReader,
    len: AtomicU64,
    /// Whether a [`BlobWriter`] has the file. Once the file has stopped growing, the next read may
    /// memory-map it.
    is_growing: AtomicBool,
    mapped: OnceLock<FileReader>,
    /// A hash of the headers, by which the manifest tells this file from another file with the same
    /// number.
    pub id: u64,
    version: u32,
    /// This field is dropped last, so that the file is closed before it is deleted.
    pub guard: FileGuard,
}

impl BlobFile {
    /// Opens a file that is not registered in [`BlobFiles`], and is never deleted through this handle.
    pub fn open(folder: &Arc<Folder>, number: u64) -> Result<Self> {
        let name = FileName::Blob(number);
        let file = folder.open_file(name, ReadMode::Pread)?;
        let front = file.read_front(wal::SLOTS_OFFSET)?.into_owned();
        Ok(Self {
            number,
            len: file.len.into(),
            is_growing: false.into(),
            mapped: OnceLock::new(),
            id: xxh3_64(&front),
            version: wal::HEADER.check(&front, &file.path, 0).unwrap_or(0),
            file,
            guard: FileGuard::new(folder, name, false),
        })
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    /// Ignores what follows `len`, because no recovered write refers to it.
    pub fn cut_to(&self, len: u64) {
        self.len.fetch_min(len, Relaxed);
    }

    /// Reads a value, and checks it against the handle's checksum.
    pub fn read(&self, handle: BlobHandle) -> Result<Vec<u8>> {
        let file = self.mapped.get().unwrap_or(&self.file);
        let len = if file.mmap.is_some() { file.len } else { self.len() };
        let stored = file.read_within(len, handle.offset, handle.stored_len.into())?;
        // For a short value, the time to read one byte tells whether it is in the page cache.
        let (coldness, is_long) = (Coldness::default(), stored.len() > ALWAYS_READ_AHEAD_BYTES);
        if file.mmap.is_some() && !is_long {
            coldness.time_if(true, || black_box(stored.get(stored.len() / 2).copied()));
        }
        if is_long || coldness.is_cold() {
            file.read_ahead(handle.offset, stored.len() as u64);
        }
        let damaged = |reason| file.damaged(handle.offset, reason);
        if crc32fast::hash(&stored) != handle.crc {
            return Err(damaged("a value's checksum is wrong"));
        }
        if handle.stored_len == handle.len {
            return Ok(stored.into_owned());
        }
        decompress(&stored).ok_or_else(|| damaged("a value is malformed"))
    }

    /// Checks the records in `range`, which starts at a record, or at 0 to have the headers checked too.
    pub fn verify(&self, range: Range<u64>) -> Result<()> {
        let read = |offset, len| self.file.read_within(self.len(), offset, len);
        let mut offset = range.start;
        if offset == 0 {
            wal::read_header(&self.file.read_front(RECORDS_OFFSET)?, &self.file.path)?;
            offset = RECORDS_OFFSET as u64;
        }
        while offset < range.end {
            let header = read(offset, (range.end - offset).min(RECORD_HEADER_BYTES as u64))?;
            let len = header.get(CRC_BYTES..RECORD_HEADER_BYTES).map_or(0, LittleEndian::read_u32);
            // In format version 2 a log could become a blob file, along with the zeros at its end.
            if len == 0
                && self.version == 2
                && read(offset, range.end - offset)?.iter().all(|&byte| byte == 0)
            {
                return Ok(());
            }
            let record = read(offset, RECORD_HEADER_BYTES as u64 + u64::from(len))?;
            let crc = record_hasher(offset, &record[CRC_BYTES..]).finalize();
            if crc != LittleEndian::read_u32(&record) {
                return Err(self.file.damaged(offset, "a record is unreadable"));
            }
            offset += record.len() as u64;
        }
        Ok(())
    }
}

/// One keyspace's open blob files, by number. Memtables and tables keep them alive.
pub(crate) struct BlobFiles {
    folder: Arc<Folder>,
    mode: ReadMode,
    open: RwLock<HashMap<u64, Weak<BlobFile>>>,
}

impl BlobFiles {
    pub fn new(folder: &Arc<Folder>, mode: ReadMode) -> Self {
        Self { folder: folder.clone(), mode, open: RwLock::default() }
    }

    fn get(&self, number: u64) -> Option<Arc<BlobFile>> {
        self.open.read().get(&number)?.upgrade()
    }

    /// Reads a value. The caller must keep alive the memtable or table that the handle came from.
    pub fn read(&self, handle: BlobHandle) -> Result<Vec<u8>> {
        let Some(file) = self.get(handle.file) else {
            let reason = "a table points into a file that it doesn't list";
            return Err(self.folder.damaged(FileName::Blob(handle.file), reason));
        };
        let is_finished = !file.is_growing.load(Acquire);
        if self.mode == ReadMode::Mmap && is_finished && file.mapped.get().is_none() {
            let mapped = self.folder.open_file(file.guard.name, self.mode)?;
            file.mapped.get_or_init(|| mapped);
        }
        file.read(handle)
    }

    /// Returns a file for a memtable or a table to hold, and opens it if nothing holds it yet.
    pub fn open(&self, number: u64) -> Result<Arc<BlobFile>> {
        if let Some(file) = self.get(number) {
            return Ok(file);
        }
        let file = Arc::new(BlobFile::open(&self.folder, number)?);
        let mut open = self.open.write();
        if open.len() == open.capacity() {
            open.retain(|_, file| file.strong_count() > 0);
        }
        open.insert(number, Arc::downgrade(&file));
        Ok(file)
    }

    /// Creates a blob file for `first_value` and others. The file starts out obsolete.
    pub fn create(&self, number: u64, first_value: &[u8]) -> Result<BlobWriter> {
        let unfinished = FileGuard::new(&self.folder, FileName::Blob(number), true);
        // A blob file has no previous log, so that field makes its headers unlike another file's.
        let header = LogHeader { number, first_sequence: 1, previous_len: xxh3_64(first_value) };
        let log = LogWriter::create(&self.folder, FileName::Blob, header)?;
        let file = self.open(number)?;
        unfinished.set_obsolete(false);
        file.guard.set_obsolete(true);
        Ok(BlobWriter::new(log, file))
    }

    /// Goes on writing a file after recovery, which has shown it to be synced up to `synced_len`.
    pub fn resume(&self, file: Arc<BlobFile>, synced_len: u64) -> Result<BlobWriter> {
        let unsynced = file.file.read_at(synced_len, file.len().saturating_sub(synced_len))?;
        let log = LogWriter::resume(&self.folder, file.guard.name, [synced_len, 0], &unsynced)?;
        Ok(BlobWriter::new(log, file))
    }
}

pub(crate) struct BlobWriter {
    log: LogWriter,
    pub file: Arc<BlobFile>,
}

impl Drop for BlobWriter {
    fn drop(&mut self) {
        self.file.is_growing.store(false, Release);
    }
}

impl BlobWriter {
    fn new(log: LogWriter, file: Arc<BlobFile>) -> Self {
        file.is_growing.store(true, Release);
        Self { log, file }
    }

    /// Appends a value, which can be read as soon as this returns.
    pub fn add(&self, key: &[u8], value: &[u8], compression: Compression) -> Result<BlobHandle> {
        let compressed = compression.compress(value);
        let stored = compressed.as_deref().unwrap_or(value);
        let crc = crc32fast::hash(stored);

        let mut front = Vec::with_capacity(MAX_FRAMING_BYTES + key.len());
        front.resize(RECORD_HEADER_BYTES, 0);
        front.push(Kind::Inline as u8);
        put_varint(&mut front, key.len() as u64);
        put_varint(&mut front, stored.len() as u64);
        front.extend_from_slice(key);
        self.log.append_parts(&mut front, Some((stored, crc)))?;
        self.file.len.store(self.log.len(), Relaxed);

        let (offset, stored_len) = (self.log.len() - stored.len() as u64, stored.len() as u32);
        Ok(BlobHandle { file: self.file.number, offset, stored_len, len: value.len() as u32, crc })
    }

    /// Syncs all that has been added, but not the folder.
    pub fn sync(&self) -> Result<()> {
        self.log.sync_through(self.log.len())
    }
}
