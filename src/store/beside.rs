//! Opening a store that another process may be writing. The writer doesn't know of the reader.
//!
//! The reader captures the files as they would be if the writer were killed at one instant. It then
//! recovers from those files as any read-only open does. Tables never change, and an open table
//! stays readable after the writer deletes it. A log's records are only appended, so copying the
//! end of each log fixes the instant. Everything else is in the manifest: if the manifest is the
//! same before and after, nothing has been missed. If not, the reader tries again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};

use super::open::check_is_unused;
use crate::env::{FileName, FileReader, Folder, OPENING, ReadMode};
use crate::error::{Error, Result};
use crate::version::Manifest;
use crate::wal::{MAX_ZEROS, RECORDS_OFFSET, Recovery};

/// An attempt only opens some files, and a new manifest takes three syncs, so few attempts fail.
const MAX_ATTEMPTS: usize = 1000;

type Files = BTreeMap<FileName, FileReader>;

/// Returns a folder that goes on showing the store as it is now.
pub(super) fn freeze(folder: &Folder, mode: ReadMode) -> Result<Folder> {
    // On Windows a memory mapping would keep the writer from deleting the file.
    let mode = if cfg!(windows) { ReadMode::Pread } else { mode };
    let mut files = Files::new();
    for _ in 0..MAX_ATTEMPTS {
        let listing = folder.list()?;
        match read_manifest(folder)? {
            Some(manifest)
                if try_capture_files(folder, &listing.ours, &manifest, mode, &mut files)? =>
            {
                files.insert(FileName::Manifest, manifest);
                return Ok(folder.reopen_with(Some(files)));
            }
            Some(_) => {}
            // For a reader this check always fails. Its error says what the folder holds instead of
            // a store.
            None => check_is_unused(folder, &listing, true)?,
        }
    }
    let cause = io::Error::new(ErrorKind::TimedOut, "its manifest keeps changing; try again");
    Err(Error::io(OPENING, &folder.path, cause))
}

/// Opens the store's files, and returns false if the manifest changed or a log shrank meanwhile.
/// `files` keeps the files that the next attempt need not open again. A missing file is skipped
/// here, and recovery reports it.
fn try_capture_files(
    folder: &Folder,
    names: &[FileName],
    manifest_file: &FileReader,
    mode: ReadMode,
    files: &mut Files,
) -> Result<bool> {
    let (_, manifest) = Manifest::read(manifest_file, |_, _, _| ())?;
    let listed = BTreeSet::from_iter(manifest.files());
    files.retain(|name, _| listed.contains(name));
    for &name in &listed {
        if !files.contains_key(&name) {
            files.extend(open_if_there(folder, name, mode)?.map(|file| (name, file)));
        }
    }
    let mut logs = Vec::new();
    for (name, front) in read_log_fronts(folder, names, manifest.first_log)? {
        // Only the newest log can still grow, since each of the others has a successor by now.
        let Some(file) = open_if_there(folder, name, ReadMode::Pread)? else { continue };
        // The writer may still overwrite the zeros that it preallocated at the log's end, so copy
        // that part now. Earlier records are fixed, and can be copied later.
        let fixed_len = file.len.saturating_sub(MAX_ZEROS);
        let Some(end) = copy(&file, fixed_len, file.len)? else { return Ok(false) };
        logs.push((name, front, end, file));
    }
    // A large value is written before its record, so by now the blob files have all that the copied
    // logs refer to.
    let mut unlisted = Files::new();
    for name in folder.list()?.ours {
        if matches!(name, FileName::Blob(_) | FileName::Lost(_)) && !listed.contains(&name) {
            unlisted.extend(open_if_there(folder, name, mode)?.map(|file| (name, file)));
        }
    }
    if read_manifest(folder)?.is_none_or(|now| now.mmap != manifest_file.mmap) {
        return Ok(false);
    }

    for (name, front, end, file) in logs {
        let fixed_len = file.len - end.len() as u64;
        let Some(mut bytes) = copy(&file, 0, fixed_len)? else { return Ok(false) };
        bytes.extend(end);
        // By now the log's synced offsets may lie past the end that was copied, which recovery
        // would take for damage. So put back the front that was read earlier.
        bytes.iter_mut().zip(front).for_each(|(now, then)| *now = then);
        unlisted.insert(name, FileReader::in_memory(&file.path, bytes));
    }
    files.extend(unlisted);
    Ok(true)
}

/// Copies a part of a log. Returns `None` if the log has shrunk, which happens when the writer has
/// closed or reopened the store.
fn copy(log: &FileReader, start: u64, end: u64) -> Result<Option<Vec<u8>>> {
    match log.read_at(start, end - start) {
        Err(Error::Corruption { .. }) => Ok(None),
        read => Ok(Some(read?.into_owned())),
    }
}

/// Reads the *front* of each live log: its headers, and its synced offsets, which say how much of
/// the log is durable (`wal/mod.rs`).
fn read_log_fronts(
    folder: &Folder,
    names: &[FileName],
    first_log: u64,
) -> Result<Vec<(FileName, Vec<u8>)>> {
    let mut fronts = Vec::new();
    let mut numbers = BTreeSet::from_iter(Recovery::live_logs(names, first_log).chain([first_log]));
    while let Some(number) = numbers.pop_first() {
        let name = FileName::Log(number);
        let Some(file) = open_if_there(folder, name, ReadMode::Pread)? else { continue };
        let mut front = file.read_front(RECORDS_OFFSET)?.into_owned();
        // A log with an incomplete front is still being created, so it is the newest, and empty.
        if front.len() < RECORDS_OFFSET && number > first_log {
            continue;
        }
        // The listing may be stale, so try the next log number too.
        numbers.extend(number.checked_add(1));
        front.resize(RECORDS_OFFSET, 0);
        fronts.push((name, front));
    }
    Ok(fronts)
}

/// Copies the manifest, because on Windows a file that is kept open may be impossible to replace.
fn read_manifest(folder: &Folder) -> Result<Option<FileReader>> {
    let file = open_if_there(folder, FileName::Manifest, ReadMode::Pread)?;
    file.map(|file| Ok(FileReader::in_memory(&file.path, file.read_all()?))).transpose()
}

fn open_if_there(folder: &Folder, name: FileName, mode: ReadMode) -> Result<Option<FileReader>> {
    match folder.open_any(name.to_string().as_ref(), mode, true) {
        Err(error) if error.is_not_found() => Ok(None),
        opened => opened.map(Some),
    }
}
