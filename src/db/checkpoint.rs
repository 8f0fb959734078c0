//! Copying a live store. Tables never change, so they are shared; memtables are written out.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Db;
use super::open::{FIRST_LOG, establish};
use crate::compaction::TableMaker;
use crate::error::{Error, Result};
use crate::fs::{FileName, ReadMode};
use crate::iter::{Cursor, Direction};
use crate::key::KeySpan;
use crate::memtable::MemtableCursor;
use crate::table::TableHome;
use crate::version::{Manifest, Run};

impl Db {
    /// Makes a durable copy of the store as it is now, in a new or empty folder. Writes go on
    /// meanwhile, and the store is not changed, so it may be read-only.
    ///
    /// On the same file system the tables are hard links, which take no time or space, but share
    /// the original's fate if the device fails.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path().join("live"))?;
    /// db.put("oslo", "NO")?;
    /// db.checkpoint(dir.path().join("backup"))?;
    /// assert!(skipstone::Db::open(dir.path().join("backup"))?.contains_key("oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        let target =
            TableHome::new(self.store().folder().other(path.as_ref())?, ReadMode::Pread, 0);
        let folder = &target.folder;
        folder.make()?;
        let not_empty = || {
            let reason =
                format!("{} is not empty; use a new or empty folder", folder.path().display());
            Error::invalid("checkpoint folder", reason)
        };
        let _lock = folder.lock(false).map_err(|error| match error {
            Error::Locked { .. } => not_empty(),
            error => error,
        })?;
        if !folder.list()?.is_empty() {
            return Err(not_empty());
        }
        self.copy_into(&target).inspect_err(|_| {
            // The manifest goes first, so that what is left is never taken for a whole store.
            let written = folder.list().map(|listing| listing.ours).unwrap_or_default();
            written.into_iter().for_each(|name| folder.discard(name));
        })
    }

    fn copy_into(&self, target: &Arc<TableHome>) -> Result<()> {
        let store = self.store();
        let (view, sequence) = store.at(None);
        for table in view.version.tables() {
            store.folder().share(FileName::Table(table.number), &target.folder)?;
        }
        let (settings, next_table) = (*store.settings(), store.tables.next_table.load(Relaxed));
        let maker = TableMaker { home: target.clone(), settings, next_table: next_table.into() };
        let mut runs = Vec::new();
        for memtable in &view.memtables {
            let mut output = maker.start(None);
            let mut entries = MemtableCursor::new(
                memtable.clone(),
                &KeySpan::default(),
                Direction::Forward,
                sequence,
            );
            while let Some(entry) = entries.entry() {
                output.add(entry)?;
                entries.advance()?;
            }
            runs.push(Run { is_merged: false, tables: output.finish()? });
        }
        runs.retain(|run| !run.tables.is_empty());
        runs.extend_from_slice(&view.version.runs);
        let manifest = Manifest::new(settings, FIRST_LOG, maker.next_table.into_inner(), &runs);
        establish(&target.folder, &manifest, sequence + 1)
    }
}
