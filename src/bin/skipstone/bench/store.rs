//! The store to measure: one that is filled here through the ordinary write path, a user's own, or
//! a copy of that with other settings.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::Result;
use skipstone::{Compaction, Db, FilterPolicy, KeyspaceOptions, Options, ReadMode};
use tempfile::TempDir;

use super::args::Args;
use super::data::{Data, ENTRY_OVERHEAD_BYTES};
use super::interrupt;
use crate::commands::store::Place;
use crate::{progress, units};

/// A table is cut short at this size, so that a run keeps within its memory.
pub const TABLE_BYTES: usize = 512 << 20;
/// The library's default.
pub const MEMTABLE_BYTES: usize = 64 << 20;

/// What decides a store's files.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub flushes: usize,
    pub filter: FilterPolicy,
    pub compaction: Compaction,
}

/// How a store is opened for its requests. None of it is recorded in the files.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub memtable_bytes: usize,
    pub cache_bytes: usize,
    pub read_mode: ReadMode,
}

/// An open store, or the keyspace of it that is measured.
pub struct Handle {
    // Before `temporary`, so that it closes before its folder goes.
    pub db: Db,
    pub dir: PathBuf,
    keyspace: Option<String>,
    temporary: Option<TempDir>,
}

pub struct Store {
    pub shape: Shape,
    /// That of filling it, if it was filled here.
    pub write_amplification: Option<f64>,
    /// Read-only, and with no cache.
    handle: Handle,
    scratch: PathBuf,
}

impl Tuning {
    pub fn new(args: &Args) -> Self {
        let memtable_bytes = args.memtable.unwrap_or(MEMTABLE_BYTES);
        Self { memtable_bytes, cache_bytes: args.cache as usize, read_mode: args.read_mode }
    }

    /// Steps are inline and time stands still, so that the same requests give the same counts.
    fn options(self) -> Options {
        static START: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);
        Options::new()
            .background_threads(false)
            .clock(|| *START)
            .memtable_bytes(self.memtable_bytes)
            .cache_bytes(self.cache_bytes)
            .read_mode(self.read_mode)
    }

    fn to_read(self) -> Options {
        self.options().cache_bytes(0).read_only(true)
    }

    /// A map would count against a limit on memory.
    fn to_write(self) -> Options {
        self.options().cache_bytes(0).read_mode(ReadMode::Pread)
    }
}

impl Handle {
    pub fn on_users_store(dir: &Path, keyspace: Option<&str>, tuning: Tuning) -> Result<Self> {
        let place = Place { dir: dir.to_owned(), keyspace: keyspace.map(Into::into) };
        let db = place.within(tuning.to_read().beside_writer(true).open(dir)?)?;
        Ok(Self { db, dir: place.dir, keyspace: place.keyspace, temporary: None })
    }

    fn open(options: &Options, temporary: TempDir, keyspace: Option<String>) -> Result<Self> {
        let dir = temporary.path().join("store");
        let db = options.open(&dir)?;
        let db = if let Some(name) = &keyspace { db.keyspace(name)? } else { db };
        Ok(Self { db, dir, keyspace, temporary: Some(temporary) })
    }

    fn shared(&self) -> Self {
        let (db, dir, keyspace) = (self.db.clone(), self.dir.clone(), self.keyspace.clone());
        Self { db, dir, keyspace, temporary: None }
    }

    /// Within one file system, the copy's tables are links that take no room.
    fn copy(&self, options: &Options, scratch: &Path) -> Result<Self> {
        let temporary = TempDir::new_in(scratch)?;
        self.db.checkpoint(temporary.path().join("store"))?;
        Self::open(options, temporary, self.keyspace.clone())
    }

    fn reopen(self, options: &Options) -> Result<Self> {
        drop(self.db);
        Self::open(options, self.temporary.expect("only a copy is reopened"), self.keyspace)
    }

    /// Opens it again to write, with these settings recorded.
    fn set(self, filter: FilterPolicy, compaction: Compaction, tuning: Tuning) -> Result<Self> {
        let Some(name) = self.keyspace.clone() else {
            return self.reopen(&tuning.to_write().filter(filter).compaction(compaction));
        };
        let handle = self.reopen(&tuning.to_write())?;
        handle
            .db
            .keyspace_with(name, KeyspaceOptions::new().filter(filter).compaction(compaction))?;
        Ok(handle)
    }

    /// Records the shape's settings, and merges if its policy is not the `earlier` one.
    fn settle(self, shape: Shape, earlier: Compaction, tuning: Tuning) -> Result<Self> {
        let handle = self.set(shape.filter, shape.compaction, tuning)?;
        if shape.compaction != earlier {
            let _spinner = progress::spinner("Merging a copy of the store");
            handle.db.wait_for_compaction()?;
        }
        handle.reopen(&tuning.to_read())
    }
}

impl Store {
    pub fn fill(data: &Data, shape: Shape, tuning: Tuning, scratch: &Path) -> Result<Self> {
        // Only `flush` is to end a table, so the memtable has room to spare.
        let memtable_bytes = (2 * data.memtable_bytes(1)).clamp(MEMTABLE_BYTES, 2 * TABLE_BYTES);
        let options = Tuning { memtable_bytes, ..tuning }.to_write();
        let options = options.filter(shape.filter).compaction(shape.compaction);
        let handle = Handle::open(&options, TempDir::new_in(scratch)?, None)?;
        let tables = units::several(shape.flushes as u64, "table");
        let bar = progress::bar(format!("Writing {tables}"), shape.flushes as u64);
        for table in bar.wrap_iter(0..shape.flushes) {
            write_table(&handle.db, data, data.table(table, shape.flushes))?;
        }
        let write_amplification = handle.db.stats().write_amplification();
        let handle = handle.reopen(&tuning.to_read())?;
        Ok(Self { shape, write_amplification, handle, scratch: scratch.to_owned() })
    }

    /// The store itself if it has this shape, and else a copy that is given it.
    pub fn reshape(
        original: &Handle,
        shape: Shape,
        tuning: Tuning,
        scratch: &Path,
    ) -> Result<Self> {
        let own = original.db.stats();
        if own.filter != shape.filter {
            return Self::rewrite(original, shape, tuning, scratch);
        }
        let handle = match own.compaction == shape.compaction {
            true => original.shared(),
            false => {
                original.copy(&tuning.to_read(), scratch)?.settle(shape, own.compaction, tuning)?
            }
        };
        Ok(Self { shape, write_amplification: None, handle, scratch: scratch.to_owned() })
    }

    /// A copy with the same runs, in which every table has this shape's filter.
    pub fn rewrite(
        original: &Handle,
        shape: Shape,
        tuning: Tuning,
        scratch: &Path,
    ) -> Result<Self> {
        let spinner = progress::spinner("Rewriting a copy of the store");
        let handle = original.copy(&tuning.to_read(), scratch)?;
        let handle = handle.set(shape.filter, Compaction::Off, tuning)?;
        handle.db.rewrite_tables()?;
        drop(spinner);
        let handle = handle.settle(shape, original.db.stats().compaction, tuning)?;
        Ok(Self { shape, write_amplification: None, handle, scratch: scratch.to_owned() })
    }

    /// A copy whose tables have settled under another policy.
    pub fn compacted(&self, compaction: Compaction, tuning: Tuning) -> Result<Self> {
        Self::reshape(&self.handle, Shape { compaction, ..self.shape }, tuning, &self.scratch)
    }

    /// A handle for one side of a comparison. It is on a copy if the side will change the store or
    /// fill a cache, so that each side starts from the same state.
    pub fn open(&self, use_filters: bool, tuning: Tuning, will_write: bool) -> Result<Handle> {
        let mut handle = match will_write || tuning.cache_bytes > 0 {
            true => self.handle.copy(&tuning.options().read_only(!will_write), &self.scratch)?,
            false => self.handle.shared(),
        };
        handle.db = handle.db.with_filters(use_filters);
        Ok(handle)
    }
}

fn write_table(db: &Db, data: &Data, rows: std::ops::Range<usize>) -> Result<()> {
    let mut held = 0;
    for index in rows {
        interrupt::check()?;
        if held >= TABLE_BYTES {
            db.flush()?;
            held = 0;
        }
        let (key, value) = (data.key(index), data.value(index));
        held += key.len() + value.len() + ENTRY_OVERHEAD_BYTES;
        db.put(key, value)?;
    }
    db.flush()?;
    Ok(db.wait_for_compaction()?)
}
