//! Deciding which writes a store's logs yield after a crash: the longest prefix that has no hole.
//!
//! A *hole* is a bad record, a record whose value in a blob file is missing or damaged, or a
//! missing log. Each log stores a *synced offset*: how much of it is known to be durable. If a
//! synced offset lies past the hole, no crash can have made the hole, and recovery fails. Otherwise
//! the replay ends at the hole.

use std::iter::successors;

use super::{HEADER, LogFile, LogHeader, RECORDS_OFFSET, Record};
use crate::env::{FileName, Folder};
use crate::error::{Error, Result};
use crate::format::Sequence;

/// A store's live logs are numbered without gaps. A log whose number is this far past the first
/// belongs to another checkpoint, which was copied into the same folder.
const MAX_LIVE_LOGS: u64 = 1 << 16;

/// What the logs hold. Reading them changes no file.
pub(crate) struct Recovery {
    /// The logs to replay, oldest first. There is at least one.
    pub logs: Vec<RecoveredLog>,
    /// The logs that follow a hole.
    dropped: Vec<LogFile>,
}

pub(crate) struct RecoveredLog {
    pub number: u64,
    pub first_sequence: Sequence,
    pub next_sequence: Sequence,
    pub file: LogFile,
    /// Where the last record to be replayed ends.
    pub len: usize,
}

/// Says whether a record's values in blob files are intact. It is called for each record in order,
/// up to the hole. The flag says whether the record lies before the log's synced offset.
pub(crate) type CheckValues<'a> = dyn FnMut(&Record, bool) -> Result<bool> + 'a;

impl Recovery {
    /// Picks the live logs from a folder's sorted listing.
    pub fn live_logs(names: &[FileName], first_log: u64) -> impl Iterator<Item = u64> {
        let live = FileName::Log(first_log)..FileName::Log(first_log + MAX_LIVE_LOGS);
        names.iter().filter(move |name| live.contains(name)).filter_map(|name| name.number())
    }

    /// Reads the logs from `first_log` on. `names` is the folder's sorted listing. A manifest names
    /// its `first_log` only once that log is durable, so that log must exist and have a valid
    /// header.
    pub fn read(
        folder: &Folder,
        names: &[FileName],
        first_log: u64,
        check_values: &mut CheckValues,
    ) -> Result<Self> {
        let missing = |number| folder.damaged(FileName::Log(number), "the log is missing");
        if !names.contains(&FileName::Log(first_log)) {
            return Err(missing(first_log));
        }
        let mut logs = Vec::<RecoveredLog>::new();
        let mut dropped = Vec::new();
        // The error to report if a log after the hole proves to have been synced.
        let mut hole = None;
        for number in Self::live_logs(names, first_log) {
            let file = LogFile::load(folder, FileName::Log(number))?;
            let header = match (file.header(), hole.take(), logs.last()) {
                (Err(error @ Error::UnsupportedVersion { .. }), ..) => return Err(error),
                (_, Some(hole), _) => Err(hole),
                (.., Some(last)) if last.number + 1 != number => Err(missing(last.number + 1)),
                (Ok(header), ..) if header.number != number => {
                    return Err(file.damaged(0, "the log has another log's number"));
                }
                (Ok(header), _, Some(last)) if header.previous_len != last.len as u64 => {
                    Err(last.file.damaged(last.len, "the log ends before the next one begins"))
                }
                // Sequence numbers must not go back. They may jump ahead, as they do after an
                // ingest.
                (Ok(header), _, Some(last)) if header.first_sequence < last.next_sequence => {
                    Err(file.damaged(0, "the log doesn't follow from the one before"))
                }
                (header, ..) => header,
            };
            match header {
                Ok(header) => logs.push(RecoveredLog::new(header, file, check_values)?),
                Err(error) if file.synced_offset() > 0 || number == first_log => return Err(error),
                Err(error) => {
                    hole = Some(error);
                    dropped.push(file);
                }
            }
        }
        Ok(Self { logs, dropped })
    }

    pub fn last_log(&self) -> &RecoveredLog {
        &self.logs[self.logs.len() - 1]
    }

    /// The intact records that follow the hole, if there is one. They can't be replayed, but they may be
    /// acknowledged writes that only a damaged byte has cut off.
    pub fn records_after_hole(&self) -> impl Iterator<Item = Record<'_>> {
        let later = self.dropped.iter().flat_map(|file| file.search_from(RECORDS_OFFSET));
        self.last_log().file.search_from(self.last_log().len).chain(later)
    }
}

impl RecoveredLog {
    fn new(header: LogHeader, file: LogFile, check_values: &mut CheckValues) -> Result<Self> {
        let LogHeader { number, first_sequence, .. } = header;
        let (mut len, mut next_sequence) = (RECORDS_OFFSET, first_sequence);
        for record in file.records() {
            // The checksum is right, so no crash tore this record. A later release wrote it.
            let count = record.op_count().ok_or_else(|| HEADER.too_new(&file.path))?;
            if !check_values(&record, record.end() as u64 <= file.synced_offset())? {
                break;
            }
            (len, next_sequence) = (record.end(), next_sequence + count);
        }
        if (len as u64) < file.synced_offset() {
            return Err(file.damaged(len, "a record that was synced is unreadable"));
        }
        Ok(Self { number, first_sequence, next_sequence, file, len })
    }

    /// The records to replay, which have been checked already.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let all = successors(self.file.unchecked_at(RECORDS_OFFSET), |last| {
            self.file.unchecked_at(last.end())
        });
        all.take_while(|record| record.offset < self.len)
    }
}
