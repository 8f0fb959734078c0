//! Reading a whole live store: to copy it as a checkpoint or a backup, or to verify it.
//!
//! Tables and their blob files never change, so a copy links or copies them. What the memtables hold
//! is written to new tables.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Store;
use super::open::{establish, far_ahead_of};
use super::replay::{read_logs, records_after_hole};
use crate::blob::BlobFile;
use crate::compaction::Output;
use crate::cursor::Cursor;
use crate::env::{FileName, Folder, ReadMode};
use crate::error::{Error, Result};
use crate::format::Sequence;
use crate::memtable::MemtableSource;
use crate::range_tombstone::TombstoneSet;
use crate::read::SuperVersion;
use crate::table::{Table, TableContext};
use crate::version::{ListedFile, ListedKeyspace, Manifest, TombstoneFile, Version};
use crate::wal::{LogFile, Recovery};

const COPY_BYTES: u64 = 2 << 20;

impl Store {
    /// Copies the store as it is now. With `links`, files are hard links where that works.
    /// `progress` is told the bytes of tables and blob files that are done, and their total.
    pub fn copy_to(
        &self,
        to: &Path,
        links: bool,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        let writer = self.writer.lock();
        let views = Vec::from_iter(writer.keyspaces.values().map(|each| each.view.load_full()));
        let next_file = self.next_file.load(Relaxed);
        let sequence = self.visible.load(Acquire);
        drop(writer);

        let mut keyspaces = Vec::from_iter(views.iter().map(|view| view.version.listed()));
        // Range tombstones are written anew, along with those of the memtables.
        keyspaces.iter_mut().for_each(|listed| listed.tombstone_files.clear());
        let files = Vec::from_iter(keyspaces.iter().flat_map(ListedKeyspace::files).copied());
        let total = files.iter().map(|file| file.len).sum();
        let mut done = 0;
        let mut advance = |bytes| {
            done += bytes;
            progress(done, total);
        };
        assemble(self.folder(), to, (next_file, sequence), |target, next_file, may_link| {
            for file in files {
                if links && may_link && self.folder().hard_link(file.name, &target.folder) {
                    advance(file.len);
                } else {
                    copy_file(self.folder(), file, target, &mut advance)?;
                }
            }
            for (view, listed) in views.iter().zip(&mut keyspaces) {
                write_unflushed(view, sequence, listed, target, next_file)?;
            }
            Ok(keyspaces)
        })
    }

    /// Reads every file back from disk, to find damage before a look-up does.
    pub fn verify(&self) -> Result<()> {
        // Only in the synced part of a log can damage be told from a write in progress.
        match self.sync_and_record() {
            Ok(_) | Err(Error::ReadOnly { .. } | Error::Poisoned { .. }) => {}
            Err(error) => return Err(error),
        }
        let folder = self.folder();
        let publishing = self.locks.manifest.lock();
        // A listing may show a log that is created meanwhile, and miss the one before it.
        let newest_log = self.writer.lock().logs.front().map_or(u64::MAX, |live| live.log.number);
        let mut names = folder.list()?.ours;
        names.retain(|&name| !matches!(name, FileName::Log(number) if number > newest_log));
        let recovery = read_logs(folder, &names, &Manifest::load(folder)?.1)?;
        let views = Vec::from_iter(self.keyspaces().iter().map(|each| each.view.load_full()));
        drop(publishing);

        for view in views {
            for &listed in view.version.listed().files() {
                check_file(&view.version.context, listed, Table::verify)?;
            }
            for file in view.memtables.iter().filter_map(|memtable| memtable.blob_file.get()) {
                file.verify(0..file.len())?;
            }
        }
        check_nothing_is_cut_off(folder, &recovery, &names)
    }
}

/// Makes a closed store at `path` from what `fill` puts there. `fill` returns the keyspaces, in
/// order of id, with no entry newer than `last_sequence`. It numbers its files by the counter that
/// it is given, which starts past `next_file`, and is told whether it may make hard links. An error
/// leaves no file.
pub(crate) fn assemble(
    source: &Folder,
    path: &Path,
    (next_file, last_sequence): (u64, Sequence),
    fill: impl FnOnce(&Arc<TableContext>, &AtomicU64, bool) -> Result<Vec<ListedKeyspace>>,
) -> Result<()> {
    let context = TableContext::new(source.create_other(path)?, ReadMode::Pread, 0);
    let folder = &context.folder;
    let check_is_empty = || {
        let listing = folder.list()?;
        let is_empty = listing.ours.is_empty() && listing.foreign.is_empty();
        let reason = format!("{} is not empty; use a new or empty folder", folder.path.display());
        if is_empty { Ok(()) } else { Err(Error::invalid("folder", reason)) }
    };
    check_is_empty()?;
    let may_link = folder.restrict_like(source);
    let _lock = folder.lock(false)?.map_or_else(|| folder.create_lock(), |lock| Ok(Some(lock)))?;
    // Another process may have made a store here before we had the lock.
    check_is_empty()?;

    let first_number = far_ahead_of(next_file, folder);
    let next_file = AtomicU64::new(first_number);
    let assembled = fill(&context, &next_file, may_link).and_then(|keyspaces| {
        let mut manifest = Manifest::new(first_number, next_file.into_inner(), keyspaces);
        manifest.is_copy = true;
        manifest.files().for_each(|name| folder.make_read_only(name));
        establish(folder, &manifest, last_sequence + 1)
    });
    if assembled.is_err() {
        // The manifest is first in a listing, and so is the first to go.
        folder.list().unwrap_or_default().ours.into_iter().for_each(|name| folder.discard(name));
    }
    assembled
}

/// Copies a table or a blob file, syncs the copy, and checks every checksum in it.
fn copy_file(
    source: &Folder,
    file: ListedFile,
    target: &Arc<TableContext>,
    advance: &mut impl FnMut(u64),
) -> Result<()> {
    let from = source.open_file(file.name, ReadMode::Pread)?;
    let to = target.folder.create_file(file.name)?;
    for offset in (0..file.len).step_by(COPY_BYTES as usize) {
        let bytes = from.read_at(offset, COPY_BYTES.min(file.len - offset))?;
        to.write_at(offset, &bytes)?;
        advance(bytes.len() as u64);
    }
    to.sync()?;
    match check_file(target, file, |table| table.verify_checksums()) {
        // The copy is about to be removed, and its damage is almost surely the original's.
        Err(Error::Corruption { offset, reason, .. }) => Err(from.damaged(offset, &reason)),
        checked => checked,
    }
}

/// Writes a keyspace's memtables and range tombstones, up to `sequence`, to new files, and adds
/// those to `listed`.
fn write_unflushed(
    view: &SuperVersion,
    sequence: Sequence,
    listed: &mut ListedKeyspace,
    target: &TableContext,
    next_file: &AtomicU64,
) -> Result<()> {
    let blob_files = &view.version.context.blob_files;
    let empty = Version::empty(target.for_new_keyspace(), listed.keyspace.clone(), listed.settings);
    for memtable in view.memtables.iter().rev().filter(|memtable| memtable.has_entries()) {
        let mut cursor = Cursor::new(MemtableSource::all(memtable.clone(), sequence));
        let mut output = Output::new(&empty, next_file, u64::MAX);
        while let Some(entry) = cursor.next_entry()? {
            match entry.value.blob() {
                // The memtable's blob file may still grow, so it can't be shared.
                Some(blob) => output.add_blob(entry, &blob_files.read(blob)?)?,
                None => output.add(entry)?,
            }
        }
        listed.add_newest_run(&output.finish()?.0, false);
    }
    let mut tombstones = Vec::from_iter(view.range_tombstones().iter().cloned());
    tombstones.retain(|tombstone| tombstone.sequence <= sequence);
    if !tombstones.is_empty() {
        let set = Arc::new(TombstoneSet::new(tombstones));
        let file = TombstoneFile::write(&empty, &set, next_file)?;
        file.guard.set_obsolete(false);
        listed.tombstone_files.push(file.listed);
    }
    Ok(())
}

/// Checks that a file is the `listed` one, and is undamaged. It opens the file afresh, so that what
/// is checked is the disk, and not our memory of it.
fn check_file(
    context: &Arc<TableContext>,
    listed: ListedFile,
    check_table: fn(Table) -> Result<()>,
) -> Result<()> {
    let folder = &context.folder;
    match listed.name {
        FileName::Table(number) => {
            let table = Table::open(context, number)?;
            listed.check(ListedFile::of_table(&table), folder)?;
            check_table(table)
        }
        FileName::Blob(number) => {
            let file = BlobFile::open(folder, number)?;
            listed.check(ListedFile::of_blob(&file), folder)?;
            file.verify(0..listed.len)
        }
        _ => listed.check(TombstoneFile::load(folder, listed.number())?.1.listed, folder),
    }
}

/// Fails if intact records follow a hole (`wal/recovery.rs`) in a log, or did so until recovery set
/// them aside.
fn check_nothing_is_cut_off(
    folder: &Arc<Folder>,
    recovery: &Recovery,
    names: &[FileName],
) -> Result<()> {
    if let Some(&name) = names.iter().find(|name| matches!(name, FileName::Lost(_))) {
        let reason = "these writes followed a hole in a log, and are not in the store; \
                      delete this file to do without them";
        return Err(folder.damaged(name, reason));
    }
    let log = recovery.last_log();
    let (_, writes) = records_after_hole(folder, recovery)?;
    // A log that is read while it is written can seem to have a hole. A real hole is still there on
    // a second reading.
    if writes > 0
        && let Ok(now) = LogFile::load(&folder.reopen_with(None), FileName::Log(log.number))
        && now.records().count() == log.file.records().count()
    {
        let reason = format!("{writes} intact writes follow this hole, and are not in the store");
        return Err(log.file.damaged(log.len, &reason));
    }
    Ok(())
}
