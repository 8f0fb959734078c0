//! Replaying the logs into memtables, and setting aside the records that a hole cuts off.
//!
//! A *hole* is the first log record that is bad, is missing, or has lost its large value: see
//! `wal/recovery.rs`. A *large value* lies in a blob file, and the record holds only its handle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::write::LiveLog;
use super::{Store, Writer};
use crate::blob::BlobFile;
use crate::env::{FileName, Folder};
use crate::error::{Error, Result};
use crate::format::{KeyspaceId, Op, Ops, Sequence, Value};
use crate::version::{Manifest, NOT_THE_LISTED_FILE};
use crate::wal::{
    LogHeader, LogWriter, RECORD_HEADER_BYTES, RECORDS_OFFSET, Record, RecoveredLog, Recovery,
};

/// A blob file that a log refers to. `len` is where the log's last value in the file ends, and
/// `synced_len` is the same for the log's synced records alone.
pub(super) struct UsedBlobFile {
    file: Arc<BlobFile>,
    len: u64,
    synced_len: u64,
}

/// One log's blob files, by the id of their keyspace.
type UsedBlobFiles = BTreeMap<u64, UsedBlobFile>;

/// Turns the error of a missing or damaged file into `None`.
fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() || matches!(error, Error::Corruption { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Reads the logs. A power cut may have kept a record and lost its large value, which makes that
/// record a hole.
pub(super) fn read_logs(
    folder: &Arc<Folder>,
    names: &[FileName],
    manifest: &Manifest,
) -> Result<Recovery> {
    let live = HashSet::<u64>::from_iter(manifest.keyspaces.iter().map(|each| each.keyspace.id));
    // Each blob file that has been met, with the offset up to which it is synced or verified.
    let mut checked = HashMap::<u64, (Option<BlobFile>, u64)>::new();
    let mut check_record = |record: &Record, is_synced: bool| {
        for (id, op) in Ops::new(record.ops) {
            let Op::Put { value, .. } = op else { continue };
            let Some(blob) = value.blob().filter(|_| live.contains(&id)) else { continue };
            let (file, whole_len) = checked.entry(blob.file).or_default();
            if !is_synced {
                let file = match file {
                    Some(file) => file,
                    None => file.insert(BlobFile::open(folder, blob.file)?),
                };
                file.verify(*whole_len..blob.end())?;
            }
            *whole_len = blob.end();
        }
        Ok(())
    };
    Recovery::read(folder, names, manifest.first_log, &mut |record, is_synced| {
        Ok(unless_damaged(check_record(record, is_synced))?.is_some())
    })
}

impl Store {
    /// Puts each log's writes in memtables of their own, as when they were first made, and changes
    /// no file. Returns each log's blob files, and adds those files and the logs to `in_use`.
    pub(super) fn replay(
        &self,
        recovery: &Recovery,
        in_use: &mut HashSet<FileName>,
    ) -> Result<Vec<UsedBlobFiles>> {
        let mut writer = self.writer.lock();
        let first = &recovery.logs[0];
        if writer.keyspaces.values().any(|each| each.version().newest() >= first.first_sequence) {
            return Err(first.file.damaged(0, NOT_THE_LISTED_FILE));
        }
        let mut blob_files = Vec::new();
        for log in &recovery.logs {
            if log.number > first.number {
                writer.rotate_memtables(self.options.memtable_bytes);
            }
            in_use.insert(FileName::Log(log.number));
            blob_files.push(self.replay_log(&mut writer, log, in_use)?);
        }
        writer.synced_sequence = writer.last_sequence;
        self.visible.store(writer.last_sequence, Release);
        Ok(blob_files)
    }

    /// Replays one log, and returns its blob files. A log has at most one blob file for each
    /// keyspace. Neither the manifest nor another log may use that file.
    fn replay_log(
        &self,
        writer: &mut Writer,
        log: &RecoveredLog,
        in_use: &mut HashSet<FileName>,
    ) -> Result<UsedBlobFiles> {
        let folder = self.folder();
        let mut blob_files = UsedBlobFiles::new();
        writer.last_sequence = log.first_sequence - 1;
        for record in log.records() {
            let damaged = |reason| log.file.damaged(record.offset, reason);
            for (id, op) in Ops::new(record.ops) {
                if id >= self.next_keyspace.load(Relaxed) {
                    return Err(damaged("the record's keyspace is not in the manifest"));
                }
                let Op::Put { value, .. } = op else { continue };
                let Some(blob) = value.blob() else { continue };
                let Some(keyspace) = writer.keyspaces.get(&id) else { continue };
                let name = FileName::Blob(blob.file);
                let is_first = !blob_files.contains_key(&id);
                if is_first && blob.file < u64::MAX / 2 && in_use.insert(name) {
                    let opened = unless_damaged(keyspace.context.blob_files.open(blob.file))?;
                    let file = opened.ok_or_else(|| folder.damaged(name, "the file is missing"))?;
                    let len = RECORDS_OFFSET as u64;
                    blob_files.insert(id, UsedBlobFile { file, len, synced_len: 0 });
                    // The file may be newer than the manifest.
                    self.next_file.fetch_max(blob.file + 1, Relaxed);
                }
                let used = match blob_files.get_mut(&id) {
                    Some(used) if used.file.number == blob.file && used.len <= blob.offset => used,
                    _ => return Err(damaged("the record's large value is misplaced")),
                };
                if blob.end() > used.file.len() {
                    return Err(folder.damaged(name, "the file ends too soon"));
                }
                used.len = blob.end();
                if record.end() as u64 <= log.file.synced_offset() {
                    used.synced_len = used.len;
                }
            }
            self.apply(writer, record.ops, false)?;
        }
        blob_files.values().for_each(|used| used.file.cut_to(used.len));
        Ok(blob_files)
    }

    /// Truncates a log after its last replayed record, and syncs the log and its blob files. Writes
    /// go on in the newest log and its blob files, so that frequent reopening does not pile up
    /// small files.
    pub(super) fn resume_log(
        &self,
        writer: &mut Writer,
        log: &RecoveredLog,
        blob_files: UsedBlobFiles,
    ) -> Result<()> {
        let mut blob_writers = BTreeMap::new();
        for (id, used) in blob_files {
            let files = &writer.keyspaces[&id].context.blob_files;
            blob_writers.insert(id, Arc::new(files.resume(used.file, used.synced_len)?));
        }
        let name = FileName::Log(log.number);
        let unsynced = &log.file.bytes[log.file.synced_offset() as usize..log.len];
        let resumed = LogWriter::resume(self.folder(), name, log.file.synced_offsets, unsynced)?;
        resumed.record_synced_offset(resumed.len())?;
        writer.logs.push_front(LiveLog::new(resumed, log.first_sequence));
        writer.logs[0].blob_writers = blob_writers;
        Ok(())
    }
}

/// Returns the intact records after a hole, and their total number of ops. Each record starts with
/// room for a record header, and has its large values inline. A record whose large values are gone
/// is left out.
pub(super) fn records_after_hole(
    folder: &Arc<Folder>,
    recovery: &Recovery,
) -> Result<(Vec<Vec<u8>>, u64)> {
    let mut records = Vec::new();
    let mut writes = 0;
    for record in recovery.records_after_hole() {
        if let Some(count @ 1..) = record.op_count()
            && let Some(bytes) = unless_damaged(with_values_inline(folder, record))?
        {
            records.push(bytes);
            writes += count;
        }
    }
    Ok((records, writes))
}

fn with_values_inline(folder: &Arc<Folder>, record: Record) -> Result<Vec<u8>> {
    let mut bytes = vec![0; RECORD_HEADER_BYTES];
    let mut ops = Ops::new(record.ops);
    let mut last_id = 0;
    while let Some((id, op)) = ops.next() {
        if std::mem::replace(&mut last_id, id) != id {
            KeyspaceId { id, name: ops.keyspace.1.into() }.put_tag(&mut bytes);
        }
        if let Op::Put { key, value } = op
            && let Some(blob) = value.blob()
        {
            let large = BlobFile::open(folder, blob.file)?.read(blob)?;
            let buffer = &mut Vec::new();
            let value = Value::with_deadline(&large, value.deadline(), buffer);
            Op::Put { key, value }.encode(&mut bytes);
        } else {
            op.encode(&mut bytes);
        }
    }
    Ok(bytes)
}

/// Copies the intact records after a hole to a new [`FileName::Lost`] file, which
/// `inspect::salvage` reads. Returns the highest sequence number in any such file, old or new, or 0
/// if there is none. `names` is the folder's listing.
pub(super) fn set_aside(
    folder: &Arc<Folder>,
    recovery: &Recovery,
    names: &[FileName],
) -> Result<Sequence> {
    let lost = names.iter().filter(|name| matches!(name, FileName::Lost(_)));
    let sequences = lost.filter_map(|name| name.number()).filter(|&last| last < u64::MAX / 4);
    let earlier = sequences.max().unwrap_or(0);
    let log = recovery.last_log();
    let path = log.file.path.display();
    let (records, writes) = records_after_hole(folder, recovery)?;
    if records.is_empty() {
        if !log.file.is_zero_from(log.len) {
            log::warn!("dropping the torn tail of {path} from offset {}", log.len);
        }
        return Ok(earlier);
    }
    // Numbering from past the earlier files keeps each name unique, even if a crash makes the next
    // open set the same records aside again.
    let first_sequence = log.next_sequence.max(earlier + 1);
    let number = first_sequence + writes - 1;
    let header = LogHeader { number, first_sequence, previous_len: 0 };
    let file = LogWriter::create(folder, FileName::Lost, header)?;
    records.into_iter().try_for_each(|mut record| file.append(&mut record))?;
    file.sync(0)?;
    folder.sync()?;
    log::warn!(
        "{path} has a hole at offset {}; the {writes} writes after it are set aside in {} for salvage",
        log.len,
        FileName::Lost(number)
    );
    Ok(number)
}
