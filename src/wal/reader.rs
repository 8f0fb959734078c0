//! Reading one log. It judges nothing: what damage means is up to [`LogChain`].

use std::path::{Path, PathBuf};

use super::*;
use crate::env::{Folder, ReadMode};
use crate::error::{Error, Result};
use crate::format::codec::{Reader, unseal};
use crate::format::op::Op;

pub(crate) struct LogFile {
    path: PathBuf,
    bytes: Vec<u8>,
    marks: [u64; 2],
}

/// One batch.
pub(crate) struct Record<'a> {
    pub offset: usize,
    /// Well-formed, and at least one.
    pub ops: &'a [u8],
}

impl Record<'_> {
    pub fn end(&self) -> usize {
        self.offset + RECORD_HEADER_BYTES + self.ops.len()
    }
}

impl LogFile {
    pub fn read(folder: &Folder, path: PathBuf) -> Result<Self> {
        // The marks are read before the length, so that they never pass it on a log being written.
        let file = folder.open_path(path.clone(), ReadMode::Pread)?;
        let front = file.read_front(RECORDS_OFFSET)?;
        let bytes = folder.open_path(path.clone(), ReadMode::Pread)?.read_all()?;
        Ok(Self { path, bytes, marks: decode_marks(&front) })
    }

    pub fn from_bytes(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, marks: decode_marks(&bytes), bytes }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Zero for a mark that is unwritten or damaged.
    pub fn marks(&self) -> [u64; 2] {
        self.marks
    }

    /// How much of the log is known to have reached the device.
    pub fn marked_len(&self) -> u64 {
        self.marks[0].max(self.marks[1])
    }

    /// Of the file's format.
    pub fn version(&self) -> Result<u32> {
        STAMP.check(&self.bytes, &self.path, 0)
    }

    pub fn header(&self) -> Result<Header> {
        self.version()?;
        let decode = || {
            let front = self.bytes.get(..RECORDS_OFFSET)?;
            let mut reader = Reader(unseal(&front[STAMP_BYTES..MARKS_OFFSET])?);
            let (number, first_sequence) = (reader.u64()?, reader.u64()?);
            let header = Header { number, first_sequence, previous_len: reader.u64()? };
            (1..u64::MAX / 2).contains(&first_sequence).then_some(header)
        };
        decode().ok_or_else(|| self.damaged(STAMP_BYTES, "the log's header is unreadable"))
    }

    /// The record that starts at `offset`, if a whole one does and this release can read it.
    pub fn record_at(&self, offset: usize) -> Option<Record<'_>> {
        let record = self.unchecked_at(offset)?;
        // The ops come first, as they rule out most wrong offsets sooner than the checksum.
        let mut rest = Reader(record.ops);
        while !rest.is_empty() {
            Op::decode(&mut rest)?;
        }
        self.has_right_crc(&record).then_some(record)
    }

    /// Fails if the bytes at `offset`, where [`Self::record_at`] finds nothing, have a right checksum.
    /// Then no crash tore them: a later release wrote them, and they must not be cut off.
    pub fn check_is_no_record(&self, offset: usize) -> Result<()> {
        match self.unchecked_at(offset) {
            Some(record) if self.has_right_crc(&record) => Err(STAMP.too_new(&self.path)),
            _ => Ok(()),
        }
    }

    fn unchecked_at(&self, offset: usize) -> Option<Record<'_>> {
        let mut reader = Reader(self.bytes.get(offset..)?.get(CRC_BYTES..)?);
        let len = reader.u32().filter(|&len| len > 0)?;
        Some(Record { offset, ops: reader.take(len as usize)? })
    }

    fn has_right_crc(&self, record: &Record) -> bool {
        let (crc, checked) = self.bytes[record.offset..record.end()].split_at(CRC_BYTES);
        *crc == record_crc(record.offset as u64, checked).to_le_bytes()
    }

    /// The records before the first that is damaged or cut short.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        std::iter::successors(self.record_at(RECORDS_OFFSET), |last| self.record_at(last.end()))
    }

    /// For a log that was finished at `len`: fails unless it is all records, or zeros after them.
    pub fn check_is_whole(&self, len: u64) -> Result<()> {
        self.header()?;
        let end = self.records().last().map_or(RECORDS_OFFSET, |last| last.end());
        let is_whole = self.bytes.len() as u64 == len
            && self.marked_len() <= end as u64
            && self.is_zero_from(end);
        if is_whole { Ok(()) } else { Err(self.damaged(end, "a record is unreadable")) }
    }

    /// Whether all that follows `offset` is room for records that never came.
    pub fn is_zero_from(&self, offset: usize) -> bool {
        self.bytes[offset..].iter().all(|&byte| byte == 0)
    }

    pub fn damaged(&self, offset: usize, reason: &str) -> Error {
        Error::corruption(&self.path, offset as u64, reason)
    }
}

fn decode_marks(front: &[u8]) -> [u64; 2] {
    let decode = |slot: usize| {
        let mark = front.get(MARKS_OFFSET + slot * MARK_BYTES..)?.get(..MARK_BYTES)?;
        Reader(unseal(mark)?).u64()
    };
    [0, 1].map(|slot| decode(slot).unwrap_or(0))
}
