//! The flush: one log's immutable memtables become tables of level 0, and the log is deleted.

use std::sync::atomic::Ordering::Acquire;

use parking_lot::MutexGuard;

use super::install::Cause;
use super::{Store, Writer};
use crate::compaction::CompactionIterator;
use crate::counters::Counter;
use crate::error::Result;
use crate::format::ReadPoint;
use crate::memtable::Memtable;
use crate::version::{Change, Run, Version};
use crate::wal::RECORDS_OFFSET;

impl Store {
    /// Returns when all writes so far are in tables.
    pub fn flush(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_writable()?;
        self.folder().check_exists().inspect_err(|error| self.poison_log(&mut writer, error))?;
        self.make_room(&mut writer, usize::MAX)?;
        self.wait_for_flushes(&mut writer)
    }

    /// Flushes for the sake of a compaction. Unlike [`Self::flush`], it never waits for a
    /// compaction.
    pub(super) fn flush_early(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_writable()?;
        if writer.logs.len() == 1 && writer.logs[0].log.has_records() {
            self.rotate(&mut writer, None)?;
        }
        drop(writer);
        self.flush_oldest().map(drop)
    }

    /// Flushes every memtable, and never waits for a compaction. There must be no more writers.
    pub(super) fn flush_at_close(&self) -> Result<()> {
        while self.flush_oldest()? {}
        self.flush_early()
    }

    /// Waits for the memtables that are immutable now, not for later ones.
    pub(super) fn wait_for_flushes(&self, writer: &mut MutexGuard<Writer>) -> Result<()> {
        let newest_log = writer.logs[0].log.number;
        while writer.logs.back().is_some_and(|oldest| oldest.log.number < newest_log) {
            self.check_writable()?;
            self.wait_for_background(writer)?;
        }
        Ok(())
    }

    /// Flushes the oldest log's memtables, and returns false if that log still takes writes.
    pub fn flush_oldest(&self) -> Result<bool> {
        let _flushing = self.locks.flush.lock();
        let mut writer = self.writer.lock();
        self.check_writable()?;
        let Some(at) = writer.logs.len().checked_sub(2) else { return Ok(false) };
        let next_log = writer.logs[at].log.clone();
        let next_sequence = writer.logs[at].first_sequence;
        let oldest = writer.logs[at + 1].clone();
        let mut memtables = Vec::new();
        for keyspace in writer.keyspaces.values() {
            if let [_, .., memtable] = &keyspace.view.load().memtables[..]
                && memtable.last_sequence() < next_sequence
            {
                memtables.push((keyspace.clone(), memtable.clone()));
            }
        }
        // A write that waits for its sync is in the memtable, but no reader sees it yet. If it were
        // flushed now, it would push out the older entry of its key, which readers still need.
        let newest = memtables.iter().map(|(_, memtable)| memtable.last_sequence()).max();
        if let Some(sequence) = newest.filter(|&newest| newest > self.visible.load(Acquire)) {
            self.sync_through(&mut writer, sequence)?;
        }
        drop(writer);

        let stripes = self.snapshot_stripes();
        let mut changes = Vec::new();
        for (keyspace, memtable) in memtables {
            let written = self.write_table(&memtable, &keyspace.version(), &stripes);
            changes.push((keyspace.id(), self.or_poison(written)?));
        }
        // The manifest is about to name the blob files and the next log, so they must be durable.
        let synced = oldest.sync_blob_files();
        let synced = synced.and_then(|()| next_log.sync_through(RECORDS_OFFSET as u64));
        synced.inspect_err(|error| self.poison_log(&mut self.writer.lock(), error))?;
        self.install(changes, Cause::Flush).map(|()| true)
    }

    fn write_table(
        &self,
        memtable: &Memtable,
        version: &Version,
        stripes: &[ReadPoint],
    ) -> Result<Change> {
        let range_tombstones = memtable.range_tombstones();
        let mut iterator = CompactionIterator::new(stripes, &range_tombstones);
        let mut output = self.new_output(version, u64::MAX);
        output.tombstones_applied = iterator.tombstones_applied();
        memtable.for_each(|entry| {
            // A flush keeps every tombstone. An expired value becomes a tombstone if its key may
            // have an older entry.
            let has_older = || Ok(entry.value.is_tombstone() || version.may_contain(0, entry.key));
            iterator.keep(entry, has_older)?.map_or(Ok(()), |kept| output.add(kept))
        })?;
        let (tables, written_bytes) = output.finish()?;
        let run = Run::new(tables, false);
        version.context.counters.add(Counter::FlushBytes, written_bytes);
        version.context.counters.add(Counter::Flushes, 1);
        Ok(Change::Add { run, range_tombstones: range_tombstones.iter().cloned().collect() })
    }
}
