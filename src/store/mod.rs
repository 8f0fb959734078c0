//! What an open store's handles and threads share.
//!
//! A store is one log, one manifest, one sequence of writes, and any number of keyspaces. Its locks
//! are taken in this order: `commit_lock`, those of [`Locks`], `writer`, and `snapshots`. Readers
//! take none but `snapshots`, which is never held across I/O.

mod background;
mod beside;
mod compact;
mod copy;
mod flush;
mod ingest;
mod install;
mod keyspace;
mod open;
mod replay;
mod snapshots;
#[cfg(test)]
mod tests;
mod write;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

pub(crate) use background::OpenStore;
pub(crate) use copy::assemble;
pub(crate) use keyspace::{Keyspace, KeyspaceRef};
use parking_lot::{Condvar, Mutex, RwLock};
use snapshots::Snapshots;
pub(crate) use write::RecordBuilder;
use write::Writer;

use crate::compaction::Output;
use crate::counters::Counters;
use crate::env::{Folder, Lock, Timer};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::version::{Manifest, Version};

pub(crate) struct Store {
    pub options: Options,
    pub default_keyspace: Arc<Keyspace>,
    /// The counters that belong to no keyspace: syncs, and writers' waits.
    pub counters: Counters,
    next_file: AtomicU64,
    next_keyspace: AtomicU64,
    /// The newest write that readers may see. A batch is published whole, by one atomic store to
    /// this field.
    visible: AtomicU64,
    /// What `visible` was when a whole timer period last passed with no write. The store is idle
    /// while the two are equal.
    idle_at: AtomicU64,
    /// Until some value has a deadline, nobody reads the clock.
    has_deadlines: AtomicBool,
    /// With no background threads: a flush or a compaction may be due after the present write.
    is_work_due: AtomicBool,
    is_closing: AtomicBool,
    /// The first failure's message. Once it is set, the store is poisoned, and takes no writes.
    pub failure: OnceLock<String>,
    compaction_thread: OnceLock<Thread>,

    /// Shared by transactions while they commit. One that keeps conflicting holds it exclusively
    /// for an attempt.
    pub commit_lock: RwLock<()>,
    /// How long a commit waits for `commit_lock`, in nanoseconds beyond the minimum.
    pub commit_patience: AtomicU64,
    locks: Locks,
    /// The write lock.
    writer: Mutex<Writer>,
    snapshots: Mutex<Snapshots>,

    /// Used with `writer`. Notified when a super-version changes, or the store fails or closes.
    changed: Condvar,
    /// Used with `writer`. Notified when a sync ends, or the store fails.
    sync_ended: Condvar,
    /// This field is dropped last, so that every file is closed before the folder is unlocked.
    _folder_lock: Option<Lock>,
}

/// Each lets one thread at a time do a kind of work. They are taken in the order given here.
#[derive(Default)]
struct Locks {
    ingest: Mutex<()>,
    /// Held while a keyspace is created, changed or dropped.
    keyspace: Mutex<()>,
    /// Held throughout a compaction that the user asked for.
    manual_compaction: Mutex<()>,
    /// Held during a background compaction. It guards the id of the keyspace whose turn is next.
    compaction: Mutex<u64>,
    flush: Mutex<()>,
    /// Held while the manifest or a version is replaced.
    manifest: Mutex<()>,
}

impl Store {
    fn new(options: Options, writer: Writer, manifest: &Manifest, lock: Option<Lock>) -> Self {
        Self {
            options,
            default_keyspace: writer.keyspaces[&0].clone(),
            counters: Counters::default(),
            next_file: manifest.next_file.into(),
            next_keyspace: manifest.next_keyspace.into(),
            visible: 0.into(),
            idle_at: u64::MAX.into(),
            has_deadlines: false.into(),
            is_work_due: true.into(),
            is_closing: false.into(),
            failure: OnceLock::new(),
            compaction_thread: OnceLock::new(),
            commit_lock: RwLock::default(),
            commit_patience: 0.into(),
            locks: Locks::default(),
            writer: writer.into(),
            snapshots: Mutex::default(),
            changed: Condvar::new(),
            sync_ended: Condvar::new(),
            _folder_lock: lock,
        }
    }

    pub fn folder(&self) -> &Arc<Folder> {
        &self.default_keyspace.context.folder
    }

    fn timer(&self) -> &Timer {
        &self.default_keyspace.context.timer
    }

    /// All keyspaces, in order of id.
    pub fn keyspaces(&self) -> Vec<Arc<Keyspace>> {
        self.writer.lock().keyspaces.values().cloned().collect()
    }

    fn new_output<'a>(&'a self, version: &'a Version, table_bytes: u64) -> Output<'a> {
        let mut output = Output::new(version, &self.next_file, table_bytes);
        output.min_blob_bytes = self.options.min_blob_bytes;
        output
    }

    fn check_writable(&self) -> Result<()> {
        let path = || self.folder().path.clone();
        match self.failure.get() {
            Some(cause) => Err(Error::Poisoned { path: path(), cause: cause.clone() }),
            None if self.options.read_only => Err(Error::ReadOnly { path: path() }),
            None => Ok(()),
        }
    }

    /// Stops all writes. After a failed write nobody knows what the disk holds, and only recovery
    /// can find out. The caller holds the write lock, so that no thread that is about to wait
    /// misses the notification.
    fn poison(&self, _: &Writer, cause: impl ToString) {
        self.failure.get_or_init(|| {
            log::error!("the store takes no more writes: {}", cause.to_string());
            cause.to_string()
        });
        self.changed.notify_all();
        self.sync_ended.notify_all();
    }

    /// Stops all writes and all syncs, after a failure in a log or in one of its blob files.
    fn poison_log(&self, writer: &mut Writer, cause: impl ToString) {
        writer.has_log_failed = true;
        self.poison(writer, cause);
    }

    /// Poisons the store if `result`, of a flush or a compaction, is an error. The caller doesn't
    /// hold the write lock.
    fn or_poison<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.poison(&self.writer.lock(), error))
    }
}
