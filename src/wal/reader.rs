//! Finding the records in one log. What a bad record means is decided in `recovery.rs`.

use std::iter::{from_fn, successors};
use std::path::{Path, PathBuf};

use super::{
    HEADER, LogHeader, RECORD_HEADER_BYTES, RECORDS_OFFSET, SLOT_BYTES, SLOTS_OFFSET, record_hasher,
};
use crate::env::{FileName, FileReader, Folder, ReadMode};
use crate::error::{Error, Result};
use crate::format::{CRC_BYTES, HEADER_BYTES, Ops, Reader, strip_checksum};

/// A whole log, in memory.
pub(crate) struct LogFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// The two slots for the synced offset, which records how much of the log is durable. A slot
    /// that is unwritten or damaged gives 0.
    pub synced_offsets: [u64; 2],
}

/// One write batch.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub offset: usize,
    pub ops: &'a [u8],
}

impl Record<'_> {
    pub fn end(&self) -> usize {
        self.offset + RECORD_HEADER_BYTES + self.ops.len()
    }

    /// Counts the ops. Returns `None` unless this release can decode them all.
    pub fn op_count(&self) -> Option<u64> {
        let mut ops = Ops::new(self.ops);
        let count = ops.by_ref().count() as u64;
        ops.is_finished().then_some(count)
    }
}

/// Checks both headers at the `front` of a log, and returns the format version and the log header.
pub(crate) fn read_header(front: &[u8], path: &Path) -> Result<(u32, LogHeader)> {
    let version = HEADER.check(front, path, 0)?;
    let decode = || {
        let mut reader =
            Reader(strip_checksum(&front.get(..RECORDS_OFFSET)?[HEADER_BYTES..SLOTS_OFFSET])?);
        let header = LogHeader {
            number: reader.u64()?,
            first_sequence: reader.u64()?,
            previous_len: reader.u64()?,
        };
        (1..u64::MAX / 2).contains(&header.first_sequence).then_some((version, header))
    };
    decode().ok_or_else(|| {
        Error::corruption(path, HEADER_BYTES as u64, "the log's header is unreadable")
    })
}

impl LogFile {
    pub fn load(folder: &Folder, name: FileName) -> Result<Self> {
        Self::read(|| folder.open_file(name, ReadMode::Pread))
    }

    /// Opens the file twice. The synced offsets are read before the length is taken, so that they never
    /// lie past it, even in a log that is being written.
    pub fn read(open: impl Fn() -> Result<FileReader>) -> Result<Self> {
        let synced_offsets = decode_slots(&open()?.read_front(RECORDS_OFFSET)?);
        let file = open()?;
        Ok(Self { bytes: file.read_all()?, path: file.path, synced_offsets })
    }

    pub fn from_bytes(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, synced_offsets: decode_slots(&bytes), bytes }
    }

    /// How much of the log is known to have reached the device.
    pub fn synced_offset(&self) -> u64 {
        self.synced_offsets[0].max(self.synced_offsets[1])
    }

    pub fn header(&self) -> Result<LogHeader> {
        read_header(&self.bytes, &self.path).map(|(_, header)| header)
    }

    /// The record that the length field at `offset` describes, if it fits in the file.
    pub fn unchecked_at(&self, offset: usize) -> Option<Record<'_>> {
        let mut reader = Reader(self.bytes.get(offset..)?.get(CRC_BYTES..)?);
        let len = reader.u32().filter(|&len| len > 0)?;
        Some(Record { offset, ops: reader.take(len as usize)? })
    }

    fn has_right_crc(&self, record: &Record) -> bool {
        let (crc, covered) = self.bytes[record.offset..record.end()].split_at(CRC_BYTES);
        *crc == record_hasher(record.offset as u64, covered).finalize().to_le_bytes()
    }

    fn record_at(&self, offset: usize) -> Option<Record<'_>> {
        self.unchecked_at(offset).filter(|record| self.has_right_crc(record))
    }

    /// The records before the first one that is damaged or cut short.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        successors(self.record_at(RECORDS_OFFSET), |last| self.record_at(last.end()))
    }

    /// Every intact record from `offset` on. After a bad record, it tries each offset for the next.
    pub fn search_from(&self, mut offset: usize) -> impl Iterator<Item = Record<'_>> {
        // Values can look like the ops of a long record at many offsets. To keep the search linear, it
        // considers only short records once it has decoded this many ops.
        const SHORT_RECORD_BYTES: usize = 4096;
        let mut budget = self.bytes.len();
        let mut is_plausible = move |record: &Record| {
            let mut ops = Ops::new(record.ops);
            let is_affordable = budget > 0 || record.ops.len() <= SHORT_RECORD_BYTES;
            budget = budget.saturating_sub(if is_affordable { ops.by_ref().count() } else { 0 });
            ops.is_finished()
        };
        from_fn(move || {
            let mut candidates =
                (offset + 1..self.bytes.len()).filter_map(|offset| self.unchecked_at(offset));
            let search =
                || candidates.find(|record| is_plausible(record) && self.has_right_crc(record));
            self.record_at(offset).or_else(search).inspect(|record| offset = record.end())
        })
    }

    /// Whether only zeros follow `offset`, which are room for records that never came.
    pub fn is_zero_from(&self, offset: usize) -> bool {
        self.bytes[offset..].iter().all(|&byte| byte == 0)
    }

    pub fn damaged(&self, offset: usize, reason: &str) -> Error {
        Error::corruption(&self.path, offset as u64, reason)
    }
}

fn decode_slots(front: &[u8]) -> [u64; 2] {
    let decode = |slot: usize| {
        let stored = front.get(SLOTS_OFFSET + slot * SLOT_BYTES..)?.get(..SLOT_BYTES)?;
        Reader(strip_checksum(stored)?).u64()
    };
    [0, 1].map(|slot| decode(slot).unwrap_or(0))
}
