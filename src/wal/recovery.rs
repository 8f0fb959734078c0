//! Which writes a store's logs yield after a crash: the longest prefix with no hole in it.
//!
//! Whatever lies past the first hole was never synced, and is dropped. If a mark says otherwise,
//! the hole is damage, and recovery refuses.

use super::{LogFile, RECORDS_OFFSET};
use crate::env::{FileName, Folder};
use crate::error::{Error, Result};
use crate::format::entry::Sequence;
use crate::format::op::Op;

/// The logs that recovery keeps. Reading them changes no file.
pub(crate) struct LogChain {
    /// Oldest first, and never empty.
    pub logs: Vec<Replayed>,
}

pub(crate) struct Replayed {
    pub number: u64,
    pub first_sequence: Sequence,
    next_sequence: Sequence,
    pub file: LogFile,
    /// Where the last whole record ends.
    pub len: usize,
}

impl LogChain {
    /// `names` is the folder's listing. The manifest names `first_log` only once its header is durable.
    pub fn read(folder: &Folder, names: &[FileName], first_log: u64) -> Result<Self> {
        let missing = |number| folder.damaged(FileName::Log(number), "the log is missing");
        if !names.contains(&FileName::Log(first_log)) {
            return Err(missing(first_log));
        }
        let mut logs: Vec<Replayed> = Vec::new();
        let mut hole = None;
        for &name in names {
            let FileName::Log(number) = name else { continue };
            if number < first_log {
                continue;
            }
            let file = LogFile::read(folder, folder.path_of(name))?;
            let was_synced = file.marked_len() > 0 || number == first_log;
            let header = match file.header() {
                Err(error @ Error::UnsupportedVersion { .. }) => return Err(error),
                header => header,
            };
            let link = match (hole.take(), logs.last(), header) {
                (Some(hole), ..) => Err(hole),
                (_, Some(last), _) if last.number + 1 != number => Err(missing(last.number + 1)),
                (_, _, Ok(header)) if header.number != number => {
                    return Err(file.damaged(0, "the log has another log's number"));
                }
                (_, Some(last), Ok(header)) if header.previous_len != last.len as u64 => {
                    Err(last.file.damaged(last.len, "the log ends before the next one begins"))
                }
                // An ingest leaves a gap.
                (_, Some(last), Ok(header)) if header.first_sequence < last.next_sequence => {
                    Err(file.damaged(0, "the log doesn't follow from the one before"))
                }
                (_, _, header) => header,
            };
            match link {
                Ok(header) => logs.push(Replayed::new(number, header.first_sequence, file)?),
                Err(error) if was_synced => return Err(error),
                Err(error) => {
                    log::warn!("dropping {}: a crash lost writes before it", file.path().display());
                    hole = Some(error);
                }
            }
        }
        Ok(Self { logs })
    }
}

impl Replayed {
    fn new(number: u64, first_sequence: Sequence, file: LogFile) -> Result<Self> {
        let (mut len, mut next_sequence) = (RECORDS_OFFSET, first_sequence);
        for record in file.records() {
            len = record.end();
            next_sequence += Op::count_sequences(record.ops);
        }
        file.check_is_no_record(len)?;
        if (len as u64) < file.marked_len() {
            return Err(file.damaged(len, "a record that was synced is unreadable"));
        }
        if !file.is_zero_from(len) {
            log::warn!("dropping the torn tail of {} from offset {len}", file.path().display());
        }
        Ok(Self { number, first_sequence, next_sequence, file, len })
    }
}
