//! The calls that ask for a flush or a merge, or wait for one.

use super::Db;
use crate::compaction::Task;
use crate::error::Result;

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
