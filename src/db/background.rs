//! The two workers, and the steps that they take: one flushes memtables, and one merges runs.
//!
//! A step that fails or panics poisons the store, which wakes everyone who was waiting for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::store::{Store, Writer};
use super::{Db, Owner};
use crate::compaction::{Chooser, Task, merge_tables};
use crate::counters::Counter;
use crate::entry::Sequence;
use crate::error::{Error, Result};
use crate::fs::FileName;
use crate::iter::Survivors;
use crate::table::Table;
use crate::version::{Run, Version};

/// Readers wake nobody when they let go of a table or a snapshot, so that they take no lock. While
/// there is something to wait for, the compactor looks again this often.
const POLL: Duration = Duration::from_millis(100);
/// `compact` merges no more runs than this at once, which bounds its memory.
const MOST_RUNS_AT_ONCE: usize = 256;

impl Db {
    /// Writes the memtable out as a table, and returns when all writes so far are in tables.
    ///
    /// The store does this by itself when the memtable fills. For durability, [`Db::sync`] is cheaper.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// assert_eq!(db.stats().tables, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn flush(&self) -> Result<()> {
        let store = self.store();
        let mut writer = store.writer.lock();
        store.make_room(&mut writer, |_| true)?;
        store.wait_for_flushes(&mut writer)
    }

    /// Rewrites everything as one run, with the present filter policy and compression, and without
    /// dead versions. Until it is done it needs as much free disk as the result takes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// db.put("bern", "CH")?;
    /// db.compact()?;
    /// assert_eq!(db.stats().runs, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn compact(&self) -> Result<()> {
        self.flush()?;
        let store = self.store();
        let mut retired = store.compacting.lock();
        // Runs flushed meanwhile are left alone, so this ends however fast others write.
        let mut left = store.view.load().version.runs.len();
        while left > 0 {
            let version = store.view.load().version.clone();
            let (first, count) = (version.runs.len() - left, left.min(MOST_RUNS_AT_ONCE));
            let task = Task::whole_runs(&version.runs, first..first + count);
            let outputs = store.or_poison(store.run_task(&task, version, false, &mut retired))?;
            store.remove_unread(&mut retired);
            left -= count;
            left += usize::from(left > 0 && outputs > 0);
        }
        Ok(())
    }

    /// Returns when no flush or merge is running or due. It doesn't flush a memtable that has room.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// for round in 0..4u8 {
    ///     db.put("counter", [round])?;
    ///     db.flush()?;
    /// }
    /// db.wait_for_compaction()?;
    /// assert_eq!(db.stats().runs, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn wait_for_compaction(&self) -> Result<()> {
        let store = self.store();
        if store.options.read_only {
            return Ok(());
        }
        store.wait_for_flushes(&mut store.writer.lock())?;
        while store.compaction_step()? {}
        Ok(())
    }
}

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
    fn wait_for_flushes(&self, writer: &mut MutexGuard<Writer>) -> Result<()> {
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

    /// Turns the oldest full memtable into a table, if there is one. One thread at a time may call it.
    pub(crate) fn flush_step(&self) -> Result<bool> {
        let mut writer = self.writer.lock();
        self.check_writable(&writer)?;
        let Some(next_log) = writer.logs.iter().rev().nth(1).cloned() else { return Ok(false) };
        let memtable = self.view.load().memtables.last().expect("each log has one").clone();
        // Older versions are dropped only for newer ones that readers already see.
        if self.visible.load(Acquire) < memtable.last_sequence() {
            self.sync_through(&mut writer, memtable.last_sequence())?;
        }
        drop(writer);

        let flush = || {
            let snapshots = self.snapshot_sequences();
            let mut survivors = Survivors::new(&snapshots);
            let mut output = self.tables.start(None);
            memtable.for_each(|entry| {
                if survivors.keeps(entry, || true) { output.add(entry) } else { Ok(()) }
            })?;
            let run = Run { is_merged: false, tables: output.finish()? };
            // The manifest is about to name this log, so that its loss would be noticed.
            next_log.sync()?;
            self.counters().add(Counter::FlushBytes, run.bytes());
            self.counters().add(Counter::Flushes, 1);
            self.commit_flush(run)
        };
        self.or_poison(flush()).map(|()| true)
    }

    /// Makes the merge that the policy asks for, and says whether there was one.
    pub(crate) fn compaction_step(&self) -> Result<bool> {
        let mut retired = self.compacting.lock();
        self.remove_unread(&mut retired);
        self.check_writable(&self.writer.lock())?;
        let version = self.view.load().version.clone();
        let chooser = Chooser {
            runs: &version.runs,
            oldest_snapshot: self.snapshot_sequences().first().copied().unwrap_or(Sequence::MAX),
            table_bytes: self.table_bytes(&version),
        };
        let Some(task) = chooser.choose(self.settings().compaction) else { return Ok(false) };
        self.or_poison(self.run_task(&task, version, true, &mut retired)).map(|_| true)
    }

    /// Merges and commits, and gives the number of tables that came of it.
    fn run_task(
        &self,
        task: &Task,
        version: Arc<Version>,
        may_move: bool,
        retired: &mut Vec<Arc<Table>>,
    ) -> Result<usize> {
        let table_bytes = self.table_bytes(&version);
        let mut replaced = Vec::new();
        let outputs = match task.movable(&version.runs, table_bytes).filter(|_| may_move) {
            Some(tables) => tables,
            None => {
                let mut output = self.tables.start(Some(table_bytes));
                if !merge_tables(
                    task,
                    &version,
                    &self.snapshot_sequences(),
                    &mut output,
                    &self.is_closing,
                )? {
                    return Ok(0);
                }
                let tables = output.finish()?;
                self.counters()
                    .add(Counter::CompactionBytes, tables.iter().map(|table| table.bytes()).sum());
                replaced.extend(task.tables(&version.runs).map(|live| live.table.clone()));
                tables
            }
        };
        let count = outputs.len();
        self.commit_merge(task, version.runs.len(), outputs)?;
        self.counters().add(Counter::Compactions, 1);
        retired.append(&mut replaced);
        Ok(count)
    }

    /// Merged tables are about a memtable's size, or larger if that would make thousands of them.
    fn table_bytes(&self, version: &Version) -> u64 {
        let store_bytes: u64 = version.runs.iter().map(Run::bytes).sum();
        (self.options.memtable_bytes as u64).max(store_bytes / 1024).clamp(4 << 10, 64 << 20)
    }

    /// Deletes the merged-away tables that have no reader left. Doing it here keeps it off readers.
    fn remove_unread(&self, retired: &mut Vec<Arc<Table>>) {
        for table in retired.extract_if(.., |table| Arc::strong_count(table) == 1) {
            let name = FileName::Table(table.number);
            drop(table);
            self.folder().discard(name);
        }
    }
}
