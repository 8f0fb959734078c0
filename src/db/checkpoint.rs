//! Copying a live store. Tables never change, so they are shared; memtables are written out.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::Db;
use super::open::{FIRST_LOG, establish};
use crate::compaction::TableMaker;
use crate::entry::Sequence;
use crate::error::{Error, Result};
use crate::fs::{FileName, Folder, ReadMode};
use crate::memtable::MemtableScan;
use crate::table::TableHome;
use crate::version::{Manifest, Run, Settings};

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
        let store = self.store();
        let (view, sequence) = store.at(None);
        let folder = store.folder().other(path.as_ref())?;
        Self::assemble(folder, *store.settings(), sequence, |maker| {
            for table in view.version.tables() {
                store.folder().share(FileName::Table(table.number), &maker.home.folder)?;
                maker.next_table.fetch_max(table.number + 1, Relaxed);
            }
            let mut runs = Vec::new();
            for memtable in &view.memtables {
                let mut output = maker.start(None);
                for chunk in MemtableScan::all(memtable.clone(), sequence) {
                    chunk?.entries().try_for_each(|entry| output.add(entry))?;
                }
                runs.push(Run { is_merged: false, tables: output.finish()? });
            }
            runs.extend_from_slice(&view.version.runs);
            Ok(runs)
        })
    }

    /// Makes a closed store in a new or empty folder, from the runs that `fill` puts there. None of
    /// their entries is newer than `last_sequence`. The manifest comes last, so that what a crash
    /// leaves is never taken for a whole store; an error leaves nothing.
    pub(crate) fn assemble(
        folder: Folder,
        settings: Settings,
        last_sequence: Sequence,
        fill: impl FnOnce(&TableMaker) -> Result<Vec<Run>>,
    ) -> Result<()> {
        let home = TableHome::new(folder, ReadMode::Pread, 0);
        let maker = TableMaker { home, settings, next_table: 1.into() };
        let folder = &maker.home.folder;
        folder.make()?;
        let not_empty = || {
            let path = folder.path().display();
            Error::invalid("folder", format!("{path} is not empty; use a new or empty folder"))
        };
        let _lock = folder.lock(false).map_err(|error| match error {
            Error::Locked { .. } => not_empty(),
            error => error,
        })?;
        if !folder.list()?.is_empty() {
            return Err(not_empty());
        }
        let assembled = fill(&maker).and_then(|mut runs| {
            runs.retain(|run| !run.tables.is_empty());
            let manifest =
                Manifest::new(settings, FIRST_LOG, maker.next_table.load(Relaxed), &runs);
            establish(folder, &manifest, last_sequence + 1)
        });
        assembled.inspect_err(|_| {
            // The manifest is first in a listing, and so is the first to go.
            let written = folder.list().map(|listing| listing.ours).unwrap_or_default();
            written.into_iter().for_each(|name| folder.discard(name));
        })
    }
}
