//! Opening a store, which is always a recovery, and creating one.
//!
//! Everything is read and checked before anything is changed, so a store that is refused stays as
//! it was. A crash at any step leaves what the next open recovers in the same way. A new store gets
//! its manifest last, so that what a crash leaves is never taken for a whole store.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::beside::freeze;
use super::replay::{read_logs, set_aside};
use super::{OpenStore, Store, Writer};
use crate::env::{FileName, Folder, Listing, Lock, OPENING, ReadMode};
use crate::error::{Error, Result};
use crate::format::Sequence;
use crate::options::{Options, Settings};
use crate::table::TableContext;
use crate::text::quoted;
use crate::version::{ListedKeyspace, Manifest, Version, manifest};
use crate::wal::{self, LogHeader, LogWriter, Recovery};

const FIRST_LOG: u64 = 1;

impl OpenStore {
    pub fn open(mut folder: Folder, options: &Options) -> Result<Self> {
        let options = options.clone().read_only(options.read_only || options.beside_writer);
        let mut lock = if options.beside_writer { None } else { folder.lock(options.read_only)? };
        if lock.is_none() && options.read_only {
            // A reader adds no file to a folder. With no lock, it has to expect a writer.
            folder = freeze(&folder, options.read_mode)?;
        } else if lock.is_none() {
            lock = create_lock(&folder, &options)?;
        }
        Self::start(recover(folder, options, lock)?)
    }
}

/// Gives a lock file to a folder that has none, once it is clear that the open won't be refused.
fn create_lock(folder: &Folder, options: &Options) -> Result<Option<Lock>> {
    let listing = folder.list()?;
    let checked = if listing.ours.contains(&FileName::Manifest) {
        OpenStore::open(folder.reopen_with(None), &options.clone().beside_writer(true)).map(drop)
    } else {
        check_is_unused(folder, &listing, false)
    };
    match checked {
        Ok(()) => folder.create_lock(),
        // If there is a lock file by now, another process was creating the store while we looked.
        Err(error) => folder.lock(false)?.map(Some).ok_or(error),
    }
}

fn recover(folder: Folder, options: Options, lock: Option<Lock>) -> Result<Store> {
    static OPENINGS: AtomicU64 = AtomicU64::new(0);
    let mut listing = folder.list()?;
    if !listing.ours.contains(&FileName::Manifest) {
        create(&folder, &listing, &options)?;
        listing = folder.list()?;
    }
    let names = listing.ours;
    let (format_version, recorded) = Manifest::load(&folder)?;

    let context = TableContext::new(folder, options.read_mode, options.cache_bytes);
    let opening = OPENINGS.fetch_add(1, Relaxed);
    let mut writer = Writer::default();
    let mut has_deadlines = false;
    for mut listed in recorded.keyspaces.iter().cloned() {
        if listed.keyspace.id == 0 {
            listed.settings = options.default_keyspace.apply_to(listed.settings);
        }
        let version = Version::load(context.for_new_keyspace(), &listed, &names)?;
        has_deadlines |= version.tables().any(|table| table.properties.has_deadlines);
        writer.add_keyspace(opening, version, options.memtable_bytes, recorded.keyspaces.len());
    }
    let store = Store::new(options, writer, &recorded, lock);
    store.has_deadlines.store(has_deadlines, Relaxed);

    let recovery = read_logs(store.folder(), &names, &recorded)?;
    let mut in_use = HashSet::from_iter(recorded.files());
    let blob_files = store.replay(&recovery, &mut in_use)?;
    if store.options.read_only {
        return Ok(store);
    }

    let lost_through = remove_leftovers(&store, &names, &in_use, &recovery)?;
    store.update_manifest(&recorded, format_version)?;
    let mut writer = store.writer.lock();
    for (log, blob_files) in recovery.logs.iter().zip(blob_files) {
        store.resume_log(&mut writer, log, blob_files)?;
    }
    // New writes don't go in a log of an older format, and are newer than any that were set aside.
    let (log_version, _) = wal::read_header(&recovery.last_log().file.bytes, &context.folder.path)?;
    if log_version < wal::HEADER.version || writer.last_sequence < lost_through {
        writer.last_sequence = writer.last_sequence.max(lost_through);
        store.rotate(&mut writer, None)?;
    }
    drop(writer);
    Ok(store)
}

/// Removes the files among `names` that are not `in_use`. Returns what [`set_aside`] does.
fn remove_leftovers(
    store: &Store,
    names: &[FileName],
    in_use: &HashSet<FileName>,
    recovery: &Recovery,
) -> Result<Sequence> {
    let folder = store.folder();
    let is_kept = |name: &FileName| {
        in_use.contains(name) || matches!(name, FileName::Manifest | FileName::Lost(_))
    };
    let may_follow_hole = |name: &FileName| matches!(name, FileName::Log(_) | FileName::Blob(_));
    let leftovers = names.iter().copied().filter(|name| !is_kept(name));
    let (after_hole, unfinished): (Vec<_>, Vec<_>) = leftovers.partition(may_follow_hole);

    // A killed process may not have synced the manifest's folder entry, and the manifest before it
    // may need the leftovers.
    folder.sync()?;
    // These go first, because they may be what filled the disk.
    unfinished.iter().try_for_each(|&name| folder.remove(name))?;
    let lost_through = set_aside(folder, recovery, names)?;
    after_hole.iter().try_for_each(|&name| folder.remove(name))?;
    if !unfinished.is_empty() || !after_hole.is_empty() {
        // A removed log must not come back once the log before it has grown.
        folder.sync()?;
    }
    Ok(lost_through)
}

impl Store {
    /// Publishes a manifest if the `recorded` one has other settings, is a copy's, or has an older
    /// format. Older releases refuse the store from then on.
    fn update_manifest(&self, recorded: &Manifest, format_version: u32) -> Result<()> {
        // A backup may be restored several times, and each such store needs file names of its own.
        if recorded.is_copy {
            let next_file = far_ahead_of(self.next_file.load(Relaxed), self.folder());
            self.next_file.store(next_file, Relaxed);
        }
        let keyspaces = self.keyspaces().iter().map(|each| each.version().listed()).collect();
        let mut manifest = Manifest { keyspaces, is_copy: false, ..*recorded };
        if manifest != *recorded || format_version < manifest::HEADER.version {
            manifest.next_file = self.next_file.load(Relaxed);
            manifest.publish(self.folder())?;
            manifest.files().for_each(|name| self.folder().make_read_only(name));
        }
        Ok(())
    }
}

/// Returns a file number far ahead of `number`, at random. A copy of a store numbers its own files
/// from there, so that a name never stands for two contents among a store and its copies.
pub(super) fn far_ahead_of(number: u64, folder: &Folder) -> u64 {
    number + (1 << 40) + (folder.random() >> 24)
}

/// Makes an empty store in a folder that has no manifest. The caller holds the folder's lock.
fn create(folder: &Folder, listing: &Listing, options: &Options) -> Result<()> {
    check_is_unused(folder, listing, options.read_only)?;
    listing.ours.iter().try_for_each(|&name| folder.remove(name))?;
    let settings = options.default_keyspace.apply_to(Settings::default());
    let keyspaces = vec![ListedKeyspace { settings, ..Default::default() }];
    establish(folder, &Manifest::new(FIRST_LOG, 1, keyspaces), 1)
}

/// Makes a folder a store, durably: an empty log, and then the manifest that names it.
pub(super) fn establish(folder: &Folder, manifest: &Manifest, first: Sequence) -> Result<()> {
    folder.sync_parents()?;
    let header = LogHeader { number: manifest.first_log, first_sequence: first, previous_len: 0 };
    LogWriter::create(folder, FileName::Log, header)?.sync(0)?;
    manifest.publish(folder).map(drop)
}

/// Fails unless a folder with no manifest may become a store: it holds no data, ours or another's.
pub(super) fn check_is_unused(folder: &Folder, listing: &Listing, read_only: bool) -> Result<()> {
    let mut has_data = false;
    for &name in &listing.ours {
        has_data |= !is_from_unfinished_create(folder, name)?;
    }
    // With a log beside them, our files are a store that lost its manifest, whatever else is there.
    let has_log = listing.ours.iter().any(|name| matches!(name, FileName::Log(_)));
    if let Some(name) = listing.foreign.first().filter(|_| !(has_data && has_log)) {
        let advice = if read_only { "check the path" } else { "use a new or empty folder" };
        let name = quoted(name.as_encoded_bytes());
        let reason = format!("{} is not a store: it holds {name}; {advice}", folder.path.display());
        Err(Error::invalid("folder", reason))
    } else if has_data {
        let reason = "the manifest is missing, but the folder holds tables or logs";
        Err(folder.damaged(FileName::Manifest, reason))
    } else if read_only {
        let cause = io::Error::new(ErrorKind::NotFound, "the folder is empty");
        Err(Error::io(OPENING, &folder.path, cause))
    } else {
        Ok(())
    }
}

/// Whether a file could be what a crash in [`create`] left. Such a file holds no write.
fn is_from_unfinished_create(folder: &Folder, name: FileName) -> Result<bool> {
    let (magic, max_len) = match name {
        FileName::NewManifest => (manifest::HEADER.magic, u64::MAX),
        FileName::Log(FIRST_LOG) => (wal::HEADER.magic, wal::RECORDS_OFFSET as u64),
        _ => return Ok(false),
    };
    let file = folder.open_file(name, ReadMode::Pread)?;
    let is_ours_or_zero = |(&byte, &ours): (&u8, &u8)| byte == ours || byte == 0;
    Ok(file.len <= max_len && file.read_front(magic.len())?.iter().zip(magic).all(is_ours_or_zero))
}
