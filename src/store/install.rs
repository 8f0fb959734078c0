//! Installing changes: first on disk, with a new manifest, and then for readers, with new
//! super-versions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Keyspace, Store};
use crate::counters::Counter;
use crate::env::FileName;
use crate::error::Result;
use crate::format::Sequence;
use crate::memtable::Memtable;
use crate::version::{Change, Manifest, Version};

/// Why changes are installed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// They put the oldest log's writes in tables, so that log and its memtables go.
    Flush,
    /// They add entries of this sequence, which becomes visible along with them.
    Ingest(Sequence),
    Other,
}

impl Store {
    /// Makes `changes` take effect together. There is at most one for each keyspace, with its id.
    /// Any failure poisons the store, before another install can start from a manifest in doubt.
    pub(super) fn install(&self, changes: Vec<(u64, Change)>, cause: Cause) -> Result<()> {
        let _publishing = self.locks.manifest.lock();
        self.check_writable()?;
        let mut new = Vec::new();
        for (id, change) in changes {
            // The keyspace may have been dropped meanwhile.
            let Some(keyspace) = self.writer.lock().keyspaces.get(&id).cloned() else { continue };
            let next = keyspace.version().apply(change, &self.next_file);
            new.push(Arc::new(self.or_poison(next)?));
        }
        self.write_manifest(&new, cause)?;
        self.show_readers(&new, cause);
        Ok(())
    }

    /// Shows readers the version that `update` returns, if any, with no new manifest.
    pub(super) fn update_in_memory(
        &self,
        keyspace: &Keyspace,
        update: impl FnOnce(&Version) -> Result<Option<Version>>,
    ) -> Result<()> {
        let _publishing = self.locks.manifest.lock();
        if let Some(next) = update(&keyspace.version())? {
            self.show_readers(&[Arc::new(next)], Cause::Other);
        }
        Ok(())
    }

    /// Replaces the manifest by one with the `new` versions, and marks the files that it no longer
    /// names as obsolete. The caller holds the manifest lock.
    pub(super) fn write_manifest(&self, new: &[Arc<Version>], cause: Cause) -> Result<()> {
        let writer = self.writer.lock();
        self.check_writable()?;
        let oldest = writer.logs.back().expect("a writable store has a log").clone();
        let current = writer.keyspaces.iter().map(|(&id, keyspace)| (id, keyspace.version()));
        let mut versions = BTreeMap::from_iter(current);
        drop(writer);
        let mut old = Vec::new();
        for version in new {
            old.extend(versions.insert(version.keyspace.id, version.clone()));
        }
        versions.retain(|_, version| !version.is_dropped);
        let is_flush = cause == Cause::Flush;
        let manifest = Manifest {
            first_log: oldest.log.number + u64::from(is_flush),
            next_file: self.next_file.load(Relaxed),
            next_keyspace: self.next_keyspace.load(Relaxed),
            is_copy: false,
            keyspaces: versions.values().map(|version| version.listed()).collect(),
        };

        // After a failure either manifest may be in force, so the files of both have to stay.
        let new_files = || new.iter().flat_map(|version| version.file_guards());
        new_files().for_each(|file| file.set_obsolete(false));
        let written_bytes = self.or_poison(manifest.publish(self.folder()))?;
        let counter = if is_flush { Counter::FlushBytes } else { Counter::CompactionBytes };
        new.first().unwrap_or(&versions[&0]).context.counters.add(counter, written_bytes);

        // An obsolete file is deleted when its last reader has finished.
        let mut listed: HashSet<_> = new_files().map(|file| file.name).collect();
        let old_files = || old.iter().flat_map(|version| version.file_guards());
        old_files().for_each(|file| file.set_obsolete(!listed.contains(&file.name)));
        if is_flush {
            for blob in oldest.blob_writers.values() {
                blob.file.guard.set_obsolete(!listed.contains(&blob.file.guard.name));
            }
            self.folder().discard(FileName::Log(oldest.log.number));
        }
        old_files().for_each(|file| _ = listed.remove(&file.name));
        listed.into_iter().for_each(|added| self.folder().make_read_only(added));
        Ok(())
    }

    /// Installs new super-versions. After a flush they lack the memtables that the tables replace.
    fn show_readers(&self, new: &[Arc<Version>], cause: Cause) {
        let mut writer = self.writer.lock();
        // With this lock held, an ingest's tables and its sequence reach snapshots and compactions
        // together.
        let snapshots = self.snapshots.lock();
        let flushed_log = writer.logs.pop_back_if(|_| cause == Cause::Flush);
        let mut replaced = Vec::new();
        for version in new {
            let id = version.keyspace.id;
            let Some(keyspace) = writer.keyspaces.get(&id).cloned() else { continue };
            let mut memtables = keyspace.view.load().memtables.clone();
            if version.is_dropped {
                memtables = vec![Arc::new(Memtable::new(0))];
                writer.keyspaces.remove(&id);
            } else if cause == Cause::Flush {
                memtables.pop();
            }
            replaced.push(keyspace.replace_view(memtables, version.clone()));
        }
        if let Cause::Ingest(sequence) = cause {
            writer.last_sequence = sequence;
            self.visible.store(sequence, Release);
        }
        self.changed.notify_all();
        self.wake_compaction_thread();
        // Freeing a memtable or deleting a file takes milliseconds, which nobody should wait for.
        drop((snapshots, writer));
        drop((flushed_log, replaced));
    }
}
