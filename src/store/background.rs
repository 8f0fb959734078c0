//! Who runs the background work: three threads, or else the callers, inline.
//!
//! One thread flushes, one compacts, and one syncs the log a second after a write. All three sleep while the store
//! is idle. Any thread may run a flush or a compaction at any time. One that fails or panics poisons the store,
//! which wakes everyone who was waiting for it.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::compact::Progress;
use super::{Store, Writer};
use crate::env::{Stopwatch, Timer};
use crate::error::{Error, Result};
use crate::format::Sequence;
use crate::options::Background;

/// With no threads, callers look for a compaction after each flush, and after this many writes.
const WRITES_BETWEEN_CHECKS: u64 = 4096;
const DISK_FULL_PAUSE: Duration = Duration::from_secs(10);
/// A close flushes if the logs and their blob files are larger than this, so that the next open has little to
/// replay. Smaller ones stay, or a program that writes one key and exits would leave a table each time.
const MAX_LOGGED_BYTES_AT_CLOSE: u64 = 2 << 20;

/// Closes the store when it is dropped. The background threads hold the [`Store`] but not this
/// wrapper.
pub(crate) struct OpenStore {
    pub store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

impl OpenStore {
    pub(super) fn start(store: Store) -> Result<Self> {
        let store = Arc::new(store);
        let mut open = Self { store: store.clone(), threads: Vec::new() };
        if store.options.background == Background::Threads && !store.options.read_only {
            let compacting = open.spawn("skipstone-compact", Store::compact_until_closed)?;
            store.compaction_thread.get_or_init(|| compacting);
            open.spawn("skipstone-flush", Store::flush_until_closed)?;
            let syncing = open.spawn("skipstone-sync", Store::sync_until_closed)?;
            store.timer().is_armed.store(true, SeqCst);
            store.timer().thread.get_or_init(|| syncing).unpark();
        }
        Ok(open)
    }

    fn spawn(&mut self, name: &'static str, job: fn(&Store) -> Result<()>) -> Result<Thread> {
        let store = self.store.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            // A job ends with an error only once the store is poisoned.
            if panic::catch_unwind(AssertUnwindSafe(|| job(&store))).is_err() {
                store.poison_log(&mut store.writer.lock(), format!("the thread {name} panicked"));
            }
        });
        let failed = |cause| Error::io("start a thread for", &self.store.folder().path, cause);
        Ok(self.threads.push_mut(spawned.map_err(failed)?).thread().clone())
    }
}

impl Drop for OpenStore {
    /// Immutable memtables are still flushed. A long compaction is given up.
    fn drop(&mut self) {
        let store = &self.store;
        let mut logged_bytes = 0;
        for live in &store.writer.lock().logs {
            logged_bytes += live.log.len();
            logged_bytes += live.blob_writers.values().map(|blob| blob.file.len()).sum::<u64>();
        }
        if logged_bytes > MAX_LOGGED_BYTES_AT_CLOSE && !store.folder().is_in_memory() {
            store.flush_at_close().unwrap_or_else(|error| log::warn!("flushing at close: {error}"));
        }
        let writer = store.writer.lock();
        store.is_closing.store(true, Relaxed);
        store.changed.notify_all();
        drop(writer);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            thread.join().unwrap_or_else(|_| log::error!("a background thread panicked"));
        }
        store.close_logs().unwrap_or_else(|error| log::error!("closing the store: {error}"));
    }
}

impl Store {
    /// Syncs the logs, and then their synced offsets, which record how much of each log is durable.
    pub fn close_logs(&self) -> Result<()> {
        if self.check_syncable(&self.writer.lock()).is_err() {
            return Ok(());
        }
        self.sync_and_record()?;
        self.writer.lock().logs.iter().try_for_each(|live| live.log.close())
    }

    /// Returns when no flush or compaction is running or due. An idle store wins back more space than a busy one.
    pub fn finish_background_work(&self, is_idle: bool) -> Result<()> {
        if !self.options.read_only {
            self.wait_for_flushes(&mut self.writer.lock())?;
            // The flush thread can keep obsolete files alive until it releases the flush lock, so wait for that.
            drop(self.locks.flush.lock());
            while self.compact_next(is_idle)? == Progress::Made {}
        }
        self.rebalance_filters()
    }

    /// In a store with no threads, runs the work that is due after the writes of these sequences.
    pub fn run_inline_work(&self, writes: Range<Sequence>) {
        if self.options.background == Background::Inline
            && (self.is_work_due.swap(false, Relaxed)
                || writes.start / WRITES_BETWEEN_CHECKS < writes.end / WRITES_BETWEEN_CHECKS)
        {
            // The writes have succeeded. If this poisons the store, the next call hears of it.
            self.finish_background_work(false).unwrap_or_else(|error| log::warn!("{error}"));
        }
    }

    pub(super) fn wake_compaction_thread(&self) {
        self.compaction_thread.get().inspect(|thread| thread.unpark());
    }

    /// Releases the write lock until a flush or a compaction has ended. With no threads, it runs one.
    pub(super) fn wait_for_background(&self, writer: &mut MutexGuard<Writer>) -> Result<()> {
        if self.options.background == Background::Threads {
            self.changed.wait(writer);
        } else if !MutexGuard::unlocked(writer, || self.flush_oldest())?
            && let Err(error) = MutexGuard::unlocked(writer, || self.compact_next(false))
            && self.failure.get().is_some()
        {
            return Err(error);
        }
        Ok(())
    }

    fn flush_until_closed(&self) -> Result<()> {
        loop {
            while self.flush_oldest()? {}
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
            match self.compact_next(self.idle_at.load(Relaxed) == self.visible.load(Acquire)) {
                _ if is_last_round => return Ok(()),
                Ok(Progress::Made) => {}
                Ok(Progress::NothingUntil(None)) => thread::park(),
                Ok(Progress::NothingUntil(Some(deadline))) => {
                    thread::park_timeout(self.options.clock.time_until(deadline))
                }
                Err(error) if self.failure.get().is_none() => {
                    log::warn!("{error}; the compaction will be tried again");
                    thread::park_timeout(DISK_FULL_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// A period after the timer was armed, syncs the log and wakes the compaction thread.
    fn sync_until_closed(&self) -> Result<()> {
        let timer = self.timer();
        let is_open = || !self.is_closing.load(Relaxed);
        let mut last_sequence = self.visible.load(Acquire);
        loop {
            while is_open() && !timer.is_armed.load(SeqCst) {
                thread::park();
            }
            let armed = Stopwatch::start();
            while is_open()
                && let Some(left) = Timer::PERIOD.checked_sub(armed.elapsed())
            {
                thread::park_timeout(left);
            }
            if !is_open() {
                return Ok(());
            }
            timer.is_armed.store(false, SeqCst);
            let sequence = self.sync_and_record()?;
            if std::mem::replace(&mut last_sequence, sequence) == sequence {
                self.idle_at.store(sequence, Relaxed);
            } else {
                // One more period will tell whether the writes have stopped.
                timer.arm();
            }
            self.wake_compaction_thread();
        }
    }
}
