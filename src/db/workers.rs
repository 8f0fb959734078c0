//! The two threads that take the steps of [`super::background`], and waiting for them.
//!
//! A step that fails or panics poisons the store, which wakes everyone who was waiting for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::Owner;
use super::store::{Store, Writer};
use crate::error::{Error, Result};

/// Readers wake nobody when they let go of a table or a snapshot, so that they take no lock. While
/// there is something to wait for, the compactor looks again this often.
const POLL: Duration = Duration::from_millis(100);

impl Owner {
    pub(super) fn start_workers(&mut self) -> Result<()> {
        type Job = fn(&Store) -> Result<()>;
        let jobs: [(_, Job); 2] = [
            ("skipstone-flush", Store::flush_until_closed),
            ("skipstone-compact", Store::compact_until_closed),
        ];
        for (name, job) in jobs {
            let store = self.store.clone();
            let work = move || {
                // A job ends with an error only once the store is poisoned.
                if panic::catch_unwind(AssertUnwindSafe(|| job(&store))).is_err() {
                    store.poison(&mut store.writer.lock(), format!("the thread {name} panicked"));
                }
            };
            let worker = thread::Builder::new().name(name.into()).spawn(work).map_err(|cause| {
                Error::Io {
                    action: "start a thread for",
                    path: self.store.folder().path().into(),
                    cause,
                }
            })?;
            self.workers.push(worker);
        }
        Ok(())
    }
}

impl Store {
    /// Full memtables are still flushed; a long merge is given up.
    pub(super) fn stop_workers(&self, workers: impl Iterator<Item = JoinHandle<()>>) {
        let writer = self.writer.lock();
        self.is_closing.store(true, Relaxed);
        self.changed.notify_all();
        drop(writer);
        for worker in workers {
            worker.join().unwrap_or_else(|_| log::error!("a worker panicked"));
        }
        self.remove_unread(&mut self.compacting.lock());
    }

    /// Waits until a worker has changed something, or takes a worker's step if there are none.
    pub(super) fn wait_for_workers(&self, writer: &mut MutexGuard<Writer>) -> Result<()> {
        if self.options.has_workers {
            self.changed.wait(writer);
        } else if !MutexGuard::unlocked(writer, || self.flush_step())? {
            MutexGuard::unlocked(writer, || self.compaction_step())?;
        }
        Ok(())
    }

    /// Waits for the memtables that are full now, not for later ones.
    pub(super) fn wait_for_flushes(&self, writer: &mut MutexGuard<Writer>) -> Result<()> {
        let newest_log = writer.logs[0].number();
        while writer.logs.back().is_some_and(|oldest| oldest.number() < newest_log) {
            self.check_writable(writer)?;
            self.wait_for_workers(writer)?;
        }
        Ok(())
    }

    fn flush_until_closed(&self) -> Result<()> {
        loop {
            while self.flush_step()? {}
            let mut writer = self.writer.lock();
            while writer.logs.len() == 1 {
                if self.is_closing.load(Relaxed) {
                    return Ok(());
                }
                self.changed.wait(&mut writer);
            }
        }
    }

    fn compact_until_closed(&self) -> Result<()> {
        loop {
            let is_last_round = self.is_closing.load(Relaxed);
            let seen = Arc::downgrade(&self.view.load().version);
            let has_snapshots = !self.snapshots.lock().is_empty();
            let has_merged = self.compaction_step()?;
            if is_last_round {
                return Ok(());
            }
            let must_poll = has_snapshots || !self.compacting.lock().is_empty();
            let mut writer = self.writer.lock();
            let is_unchanged = seen.as_ptr() == Arc::as_ptr(&self.view.load().version);
            if !has_merged && is_unchanged && !self.is_closing.load(Relaxed) {
                if must_poll {
                    self.changed.wait_for(&mut writer, POLL);
                } else {
                    self.changed.wait(&mut writer);
                }
            }
        }
    }
}
