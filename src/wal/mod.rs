//! The write-ahead log (WAL). It holds the memtables' writes until they are in tables. A new log starts
//! whenever the memtables are full.
//!
//! ```text
//! log             file header | log header | synced offset | synced offset | records | zeros
//! log header      checksummed(log number u64 | first sequence u64 | length of the previous log u64)
//! synced offset   checksummed(u64), or zeros
//! record          CRC32 u32 | length u32 | the ops of one batch
//! ```
//!
//! A *synced offset* records how much of the log is durable. It is written only after the bytes
//! before it are on the device. So a bad record before that offset is damage, and a bad record
//! after it may be a write that a crash cut short. The two slots are written in turn, so that a
//! crash while one is written leaves the other.
//!
//! Syncing a file that has grown must also record its new length, which is a second trip to the device.
//! So a log that is synced often has zeros written ahead of its records. Closing the store cuts them off.

mod reader;
mod recovery;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;
use crc32fast::Hasher;
pub(crate) use reader::{LogFile, Record, read_header};
pub(crate) use recovery::{RecoveredLog, Recovery};

use crate::env::{FileName, FileWriter, Folder};
use crate::error::Result;
use crate::format::{CRC_BYTES, FileHeader, HEADER_BYTES, Sequence, put_checksum};

pub(crate) const HEADER: FileHeader = FileHeader { magic: b"SKIPSWAL", version: 3 };
pub(crate) const SLOTS_OFFSET: usize = HEADER_BYTES + 3 * 8 + CRC_BYTES;
pub(crate) const SLOT_BYTES: usize = 8 + CRC_BYTES;
pub(crate) const RECORDS_OFFSET: usize = SLOTS_OFFSET + 2 * SLOT_BYTES;
pub(crate) const RECORD_HEADER_BYTES: usize = CRC_BYTES + 4;
pub(crate) const MAX_ZEROS: u64 = 256 << 10;

/// A log counts as synced often after this many syncs in a row that each covered under `SMALL_SYNC_BYTES`.
const SMALL_SYNCS: u64 = 4;
const SMALL_SYNC_BYTES: u64 = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LogHeader {
    pub number: u64,
    /// The log's ops are numbered from here, in order.
    pub first_sequence: Sequence,
    /// If the previous log is shorter than this, a crash lost its end, and this log follows a hole
    /// (`recovery.rs`).
    pub previous_len: u64,
}

/// A record's CRC starts from its offset, so that a record stored inside a value is never taken for one.
pub(crate) fn record_hasher(offset: u64, length_and_ops: &[u8]) -> Hasher {
    let mut hasher = Hasher::new_with_initial(offset as u32);
    hasher.update(length_and_ops);
    hasher
}

/// Appends to a log, or to a blob file, which has the same format. One thread may append while
/// another syncs.
pub(crate) struct LogWriter {
    pub number: u64,
    file: FileWriter,
    len: AtomicU64,
    /// How much is known to be on the device, and how much of that the file's synced offset covers.
    synced_len: AtomicU64,
    recorded_len: AtomicU64,
    next_slot: AtomicUsize,
    small_syncs: AtomicU64,
    /// Where the zeros that were last written ahead end.
    zeroed_len: AtomicU64,
}

impl LogWriter {
    /// Creates the file of the header's number. It syncs nothing, because a buffered write may be
    /// waiting for it.
    pub fn create(folder: &Folder, name: fn(u64) -> FileName, header: LogHeader) -> Result<Self> {
        let mut bytes = Vec::new();
        HEADER.put(&mut bytes);
        for number in [header.number, header.first_sequence, header.previous_len] {
            bytes.put_u64_le(number);
        }
        put_checksum(&mut bytes, HEADER_BYTES);
        bytes.resize(RECORDS_OFFSET, 0);
        let file = folder.create_file(name(header.number))?;
        file.write_at(0, &bytes)?;
        Ok(Self::new(header.number, file, bytes.len() as u64, [0, 0]))
    }

    /// Reopens a file that recovery has read, cuts it off after `unsynced`, and syncs it. `unsynced` are
    /// its bytes from the greater of `synced_offsets` on. They are written again, because after a
    /// failed sync the kernel may show bytes that it will never store.
    pub fn resume(
        folder: &Folder,
        name: FileName,
        synced_offsets: [u64; 2],
        unsynced: &[u8],
    ) -> Result<Self> {
        let file = folder.reopen_file(name)?;
        let synced = synced_offsets[0].max(synced_offsets[1]);
        let len = synced + unsynced.len() as u64;
        file.truncate(len)?;
        if !unsynced.is_empty() {
            file.write_at(synced, unsynced)?;
        }
        let log = Self::new(name.number().unwrap_or(0), file, len, synced_offsets);
        log.sync(len).map(|()| log)
    }

    fn new(number: u64, file: FileWriter, len: u64, [first, second]: [u64; 2]) -> Self {
        Self {
            number,
            file,
            len: len.into(),
            synced_len: first.max(second).into(),
            recorded_len: first.max(second).into(),
            next_slot: usize::from(second < first).into(),
            small_syncs: 0.into(),
            zeroed_len: 0.into(),
        }
    }

    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn has_records(&self) -> bool {
        self.len() > RECORDS_OFFSET as u64
    }

    /// Appends a record with one system call. `record` is [`RECORD_HEADER_BYTES`] of room, and then the ops.
    pub fn append(&self, record: &mut [u8]) -> Result<()> {
        let offset = self.len();
        if self.is_synced_often() && offset + record.len() as u64 > self.zeroed_len.load(Relaxed) {
            // The zeros at most double the file's length, so a short log stays short.
            let zeros = vec![0; offset.min(MAX_ZEROS) as usize];
            self.zeroed_len.store(offset + zeros.len() as u64, Relaxed);
            self.file.write_at(offset, &zeros)?;
        }
        self.append_parts(record, None)
    }

    /// Appends a record whose last op ends in a `tail` that is not copied, given the tail's own CRC.
    pub fn append_parts(&self, front: &mut [u8], tail: Option<(&[u8], u32)>) -> Result<()> {
        let (offset, len) = (self.len(), front.len() + tail.map_or(0, |(tail, _)| tail.len()));
        LittleEndian::write_u32(&mut front[CRC_BYTES..], (len - RECORD_HEADER_BYTES) as u32);
        let mut hasher = record_hasher(offset, &front[CRC_BYTES..]);
        if let Some((tail, crc)) = tail {
            hasher.combine(&Hasher::new_with_initial_len(crc, tail.len() as u64));
            self.file.write_at(offset + front.len() as u64, tail)?;
        }
        LittleEndian::write_u32(front, hasher.finalize());
        self.file.write_at(offset, front)?;
        self.len.store(offset + len as u64, Relaxed);
        Ok(())
    }

    /// Cuts off the zeros that were written ahead, and syncs the file with its synced offset.
    pub fn close(&self) -> Result<()> {
        if self.zeroed_len.swap(0, Relaxed) > self.len() {
            self.file.truncate(self.len())?;
        }
        self.sync(0)
    }

    /// Syncs the file. `len` is a length that it had before this call.
    pub fn sync(&self, len: u64) -> Result<()> {
        self.file.sync()?;
        let is_small = len < self.synced_len.fetch_max(len, Relaxed) + SMALL_SYNC_BYTES;
        let small_syncs = if is_small { self.small_syncs.load(Relaxed) + 1 } else { 0 };
        self.small_syncs.store(small_syncs, Relaxed);
        Ok(())
    }

    /// As [`Self::sync`], but it makes no system call if `len` bytes are synced already.
    pub fn sync_through(&self, len: u64) -> Result<()> {
        if self.synced_len.load(Relaxed) < len { self.sync(len) } else { Ok(()) }
    }

    pub fn is_synced_often(&self) -> bool {
        self.small_syncs.load(Relaxed) >= SMALL_SYNCS
    }

    /// Writes `len` as the synced offset. The caller has synced that much, and with it all earlier logs,
    /// the blob files that they refer to, and the folder. Only one thread at a time may call this.
    pub fn record_synced_offset(&self, len: u64) -> Result<()> {
        if self.recorded_len.fetch_max(len, Relaxed) >= len {
            return Ok(());
        }
        let mut bytes = len.to_le_bytes().to_vec();
        put_checksum(&mut bytes, 0);
        let slot = self.next_slot.fetch_xor(1, Relaxed);
        self.file.write_at((SLOTS_OFFSET + slot * SLOT_BYTES) as u64, &bytes)
    }
}
