//! Making an edit take effect: first on disk, with a new manifest, and then for readers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::writer::first_guess;
use super::{Store, Tree};
use crate::counters::Counter;
use crate::env::FileName;
use crate::error::Result;
use crate::memtable::Memtable;
use crate::read::View;
use crate::table::Table;
use crate::version::{Change, Edit, LiveTable, Manifest, Version};

/// Versions, by their keyspaces' ids.
type Versions = BTreeMap<u64, Arc<Version>>;

impl Store {
    /// An edit has at most one change for each keyspace. Any failure poisons the store.
    pub(super) fn commit(&self, edit: Edit) -> Result<()> {
        let _committing = self.committing.lock();
        let writer = self.writer.lock();
        self.check_writable(&writer)?;
        let oldest_log = writer.logs.back().expect("a writable store has a log").number();
        let old: Versions = writer.trees.iter().map(|(&id, tree)| (id, tree.version())).collect();
        drop(writer);

        let Edit { flushed_log, changes } = edit;
        assert!(flushed_log.is_none_or(|log| log == oldest_log), "logs are flushed in order");
        // Poisoned before the next commit can start, since this one's outcome would be unknown.
        let new = self.or_poison(self.apply(&old, changes))?;
        let first_log = flushed_log.map_or(oldest_log, |log| log + 1);
        let written = self.or_poison(self.publish(&old, &new, first_log))?;
        let counter =
            if flushed_log.is_some() { Counter::FlushBytes } else { Counter::CompactionBytes };
        let payer = new.values().next().map_or(&self.unnamed.context, |first| &first.context);
        payer.counters.add(counter, written);
        if let Some(log) = flushed_log {
            self.folder().discard(FileName::Log(log));
        }
        self.install(&new, flushed_log.is_some());
        for (id, version) in &new {
            old.get(id).inspect(|old| self.retire_replaced(old, version));
        }
        Ok(())
    }

    /// Moves an adaptive filter's memory to where the traffic is. Nothing on disk changes.
    pub(super) fn follow_traffic(&self) -> Result<()> {
        for tree in self.trees().iter().filter(|tree| tree.version().settings.filter.adaptive) {
            self.renew_in_memory(tree, Version::following_traffic)?;
        }
        Ok(())
    }

    /// Shows readers the version that `renew` gives, if any, with no new manifest.
    pub(super) fn renew_in_memory(
        &self,
        tree: &Tree,
        renew: impl FnOnce(&Version) -> Result<Option<Version>>,
    ) -> Result<()> {
        let _committing = self.committing.lock();
        if let Some(next) = renew(&tree.version())? {
            self.install(&Versions::from([(tree.id(), Arc::new(next))]), false);
        }
        Ok(())
    }

    /// The next version of each keyspace that changes.
    fn apply(&self, old: &Versions, changes: Vec<(u64, Change)>) -> Result<Versions> {
        let mut new = Versions::new();
        for (id, change) in changes {
            let version = match (old.get(&id), change) {
                (_, Change::Create(first)) => *first,
                (Some(old), change) => old.apply(change, &self.next_file)?,
                // The keyspace was dropped while these tables were written.
                (None, change) => {
                    self.retire(change.tables());
                    continue;
                }
            };
            new.insert(id, Arc::new(version));
        }
        Ok(new)
    }

    /// Gives the bytes written.
    fn publish(&self, old: &Versions, new: &Versions, first_log: u64) -> Result<u64> {
        let all = BTreeMap::from_iter(old.iter().chain(new));
        let trees =
            all.values().filter(|version| !version.is_dropped).map(|version| version.listed());
        let (next_file, next_keyspace) =
            (self.next_file.load(Relaxed), self.next_keyspace.load(Relaxed));
        Manifest::new(first_log, next_file, next_keyspace, trees.collect()).publish(self.folder())
    }

    /// Shows readers the new versions, and after a flush takes away the memtables that they replace.
    fn install(&self, new: &Versions, is_flush: bool) {
        let mut writer = self.writer.lock();
        let flushed = is_flush.then(|| (writer.full.pop_back(), writer.logs.pop_back()));
        let mut replaced = Vec::new();
        for (id, version) in new {
            let Some(tree) = writer.trees.get(id) else {
                let bytes = first_guess(self.options.memtable_bytes, writer.trees.len() + 1);
                writer.add_tree(Tree::new(self.unnamed.name.store, Version::clone(version), bytes));
                continue;
            };
            let mut memtables = tree.view.load().memtables.clone();
            if version.is_dropped {
                memtables = vec![Arc::new(Memtable::new(0))];
            } else if is_flush {
                memtables.pop();
            }
            replaced.push(tree.view.swap(Arc::new(View { memtables, version: version.clone() })));
            if version.is_dropped {
                writer.trees.remove(id);
            }
        }
        writer.commits += 1;
        self.changed.notify_all();
        // Freeing a memtable or a deleted log takes milliseconds, which no writer should wait for.
        drop(writer);
        drop((flushed, replaced));
    }

    /// Lets go of the files that only `old` has. Range deletes are read from memory, so theirs go at once.
    fn retire_replaced(&self, old: &Version, new: &Version) {
        let kept: HashSet<_> = new.listed().files().collect();
        let is_gone = |name: &FileName| !kept.contains(name);
        self.retire(old.tables().filter(|table| is_gone(&FileName::Table(table.number))));
        let deletes = old.listed().delete_files.into_iter().map(FileName::Deletes);
        deletes.filter(is_gone).for_each(|name| self.folder().discard(name));
    }

    /// Leaves tables that no manifest names to [`Self::remove_unread`].
    pub(super) fn retire<'a>(&self, tables: impl IntoIterator<Item = &'a LiveTable>) {
        let mut retired = self.retired.lock();
        retired.extend(tables.into_iter().map(|live| live.table.clone()));
        // A drop has already retired the tables that a merge was only moving.
        retired.sort_by_key(|table| table.number);
        retired.dedup_by_key(|table| table.number);
    }

    /// Deletes the retired tables that have no reader left. Doing it here keeps it off readers.
    pub(super) fn remove_unread(&self) {
        let mut retired = self.retired.lock();
        retired.extract_if(.., |table| Arc::strong_count(table) == 1).for_each(Table::discard);
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use crate::env::sim::{Call, Image, SimDisk};
    use crate::version::Edit;
    use crate::{Error, Options};

    /// The other thread's commit may come before the one that failed has told anyone.
    #[test]
    fn no_commit_follows_one_whose_outcome_is_unknown() {
        let disk = SimDisk::new(Image::default());
        let db = Options::new().open_on(disk.fs(), "/store".as_ref()).unwrap();
        let mut syncs = 0..;
        disk.fail_when(move |call, _| {
            let is_after_rename = call == Call::SyncFolder && syncs.next() == Some(1);
            is_after_rename.then_some(ErrorKind::Other)
        });
        assert!(matches!(db.store().commit(Edit::default()), Err(Error::Io { .. })));
        assert!(matches!(db.store().commit(Edit::default()), Err(Error::Poisoned { .. })));
    }
}
