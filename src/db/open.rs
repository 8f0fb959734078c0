//! Opening a store: creating it, or recovering it.
//!
//! Everything is read and checked before anything is changed, so a store that is refused stays as
//! it was. A crash at any step leaves what the next open recovers in the same way.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::store::{Store, View, Writer};
use super::{Db, Options, Owner};
use crate::compaction::TableMaker;
use crate::entry::Sequence;
use crate::error::{Error, Result};
use crate::fs::{FileName, Folder, Fs, Listing, ReadMode, RealFs};
use crate::memtable::Memtable;
use crate::table::TableHome;
use crate::version::{Manifest, Settings, Version, manifest};
use crate::wal::{self, Log, LogChain};

pub(super) const FIRST_LOG: u64 = 1;

impl Db {
    /// Opens the store in a folder with the default [`Options`], creating both if need be.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let db = skipstone::Db::open(dir.path().join("places"))?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }
}

impl Options {
    /// Opens the store in a folder. Unless it is read-only, a missing or empty folder becomes one.
    ///
    /// It fails at once with [`Error::Locked`] if the store is open elsewhere.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_on(Arc::new(RealFs), path.as_ref())
    }

    pub(crate) fn open_on(&self, fs: Arc<dyn Fs>, path: &Path) -> Result<Db> {
        self.validate()?;
        let store = Arc::new(self.recover(Folder::new(fs, path)?)?);
        let mut owner = Owner { store, workers: Vec::new() };
        if self.has_workers && !self.read_only {
            owner.start_workers()?;
        }
        Ok(Db { owner: Arc::new(owner), use_filters: self.use_filters })
    }

    fn recover(&self, folder: Folder) -> Result<Store> {
        if !self.read_only {
            folder.make()?;
        }
        let lock = folder.lock(self.read_only)?;
        let mut listing = folder.list()?;
        if !listing.ours.contains(&FileName::Manifest) {
            self.create(&folder, &listing)?;
            listing = folder.list()?;
        }

        let recorded = Manifest::load(&folder)?;
        let manifest =
            Manifest { settings: self.settings_over(recorded.settings), ..recorded.clone() };
        let home = TableHome::new(folder, self.read_mode, self.cache_bytes);
        let version = Arc::new(Version::load(&home, &manifest, &listing.ours)?);
        let chain = LogChain::read(&home.folder, &listing.ours, manifest.first_log)?;
        let (memtables, last_sequence) = self.replay(&chain);

        let mut logs = VecDeque::new();
        if !self.read_only {
            remove_leftovers(&home.folder, &listing, &manifest, &chain)?;
            if manifest != recorded {
                manifest.publish(&home.folder)?;
            }
            logs = resume_logs(&home.folder, &chain)?;
        }
        let writer = Writer {
            synced_log: logs.front().map_or(0, |log| log.number()),
            logs,
            last_sequence,
            synced_sequence: last_sequence,
            is_syncing: false,
            failure: None,
        };
        let Manifest { settings, next_table, .. } = manifest;
        Ok(Store {
            options: self.clone(),
            tables: TableMaker { home, settings, next_table: next_table.into() },
            view: ArcSwap::from_pointee(View { memtables, version }),
            visible: last_sequence.into(),
            snapshots: Default::default(),
            writer: writer.into(),
            changed: Default::default(),
            sync_ended: Default::default(),
            committing: Default::default(),
            compacting: Default::default(),
            is_closing: false.into(),
            _lock: lock,
        })
    }

    /// Makes a store in a folder that has no manifest, unless it holds data, ours or another's.
    fn create(&self, folder: &Folder, listing: &Listing) -> Result<()> {
        let mut has_data = false;
        for &name in &listing.ours {
            // A crash while a store is created leaves at most these, with no write in them.
            has_data |= match name {
                FileName::NewManifest => !is_torn_start(folder, name, manifest::MAGIC, u64::MAX)?,
                FileName::Log(FIRST_LOG) => {
                    !is_torn_start(folder, name, wal::MAGIC, wal::RECORDS_OFFSET as u64)?
                }
                _ => true,
            };
        }
        let has_log = listing.ours.iter().any(|name| matches!(name, FileName::Log(_)));
        if let Some(name) = listing.foreign.first().filter(|_| !(has_data && has_log)) {
            let path = folder.path().display();
            let reason =
                format!("{path} is not a store: it holds {name:?}; use a new or empty folder");
            return Err(Error::invalid("folder", reason));
        }
        if has_data {
            let reason = "the manifest is missing, but the folder holds tables or logs";
            return Err(Error::corruption(&folder.path_of(FileName::Manifest), 0, reason));
        }
        if self.read_only {
            let cause = io::Error::new(io::ErrorKind::NotFound, "the folder is empty");
            return Err(Error::Io { action: "open a store in", path: folder.path().into(), cause });
        }
        listing.ours.iter().try_for_each(|&name| folder.remove(name))?;
        let settings = self.settings_over(Settings::default());
        let manifest = Manifest::new(settings, FIRST_LOG, 1, &[]);
        establish(folder, &manifest, 1)
    }

    /// One memtable for each log, newest first, and the last sequence in them.
    fn replay(&self, chain: &LogChain) -> (Vec<Arc<Memtable>>, Sequence) {
        let (mut memtables, mut last) = (Vec::new(), 0);
        for log in &chain.logs {
            let memtable = Memtable::new(self.memtable_bytes.max(log.len));
            last = log.first_sequence - 1;
            for record in log.file.records() {
                last = memtable.insert(record.writes, last + 1);
            }
            memtables.insert(0, Arc::new(memtable));
        }
        (memtables, last)
    }
}

/// Whether a file could be what a crash left of a short one of ours, rather than someone else's.
fn is_torn_start(folder: &Folder, name: FileName, magic: &[u8], most_bytes: u64) -> Result<bool> {
    let file = folder.open(name, ReadMode::Pread)?;
    let front = file.read_at(0, file.len().min(magic.len() as u64))?;
    Ok(file.len() <= most_bytes
        && front.iter().zip(magic).all(|(byte, ours)| [0, *ours].contains(byte)))
}

/// Makes a folder a store, durably: an empty log, and then the manifest that names it.
pub(super) fn establish(
    folder: &Folder,
    manifest: &Manifest,
    first_sequence: Sequence,
) -> Result<()> {
    folder.sync_parents()?;
    let header = wal::Header { number: manifest.first_log, first_sequence, previous_len: 0 };
    Log::create(folder, header)?.sync()?;
    manifest.publish(folder).map(drop)
}

/// Removes what an unfinished flush or compaction left, and the logs that recovery dropped. It needs
/// no free space, as these files may be what filled the disk.
fn remove_leftovers(
    folder: &Folder,
    listing: &Listing,
    manifest: &Manifest,
    chain: &LogChain,
) -> Result<()> {
    let tables: HashSet<u64> = manifest.table_numbers().collect();
    let is_leftover = |name: &&FileName| match **name {
        FileName::Manifest => false,
        FileName::NewManifest => true,
        FileName::Log(number) => chain.logs.iter().all(|log| log.number != number),
        FileName::Table(number) => !tables.contains(&number),
    };
    // A killed process may not have synced the manifest's entry, or its newest log's. The manifest
    // before this one may need the leftovers.
    folder.sync()?;
    let leftovers: Vec<_> = listing.ours.iter().filter(is_leftover).collect();
    if leftovers.is_empty() {
        return Ok(());
    }
    leftovers.into_iter().try_for_each(|&name| folder.remove(name))?;
    // A dropped log must not come back once the log before it has grown.
    folder.sync()
}

/// Makes all that was replayed durable. Writes go on in the newest log, so that opening a store
/// often leaves no trail of small files.
fn resume_logs(folder: &Folder, chain: &LogChain) -> Result<VecDeque<Arc<Log>>> {
    let mut logs = VecDeque::new();
    for replayed in &chain.logs {
        let log = Log::resume(folder, replayed.number, &replayed.file, replayed.len)?;
        log.sync()?;
        if log.is_dirty() {
            log.mark(log.len())?;
        }
        logs.push_front(Arc::new(log));
    }
    Ok(logs)
}
