//! The write path: the log, then the memtables, then readers may see it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use parking_lot::MutexGuard;

use super::{Batch, Durability, Store, Tree, Writer};
use crate::counters::Counter;
use crate::env::timed;
use crate::error::Result;
use crate::format::entry::Sequence;
use crate::memtable::Memtable;
use crate::read::View;
use crate::version::Compaction;
use crate::wal::{self, Log, RECORD_HEADER_BYTES};

/// One log's full memtables may wait to be flushed, or up to four logs' if they stay within this.
const WAITING_BYTES: usize = 16 << 20;
/// Tombstones take little room in a memtable, but free no space and slow scans until it is flushed.
/// So it is flushed early once it has this many, and one for every two entries in the tables.
const MANY_TOMBSTONES: u64 = 1 << 14;

impl Store {
    /// Applies `batch` if `allows` agrees, and says whether it did. No write comes between the two.
    pub fn write(
        &self,
        home: &Tree,
        mut batch: Batch,
        allows: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        let mut switched = batch.check_and_add_switches(&home.name)?;
        let cost = Memtable::cost(batch.len, batch.ops().len());
        let mut writer = self.take_turn();
        let capacity = self.options.memtable_bytes;
        self.make_room(&mut writer, |writer| {
            writer.memtable_bytes.saturating_add(cost) > capacity
        })?;
        for tree in batch.stretches(&home.name).map(|stretch| stretch.tree).chain([&*home.name]) {
            writer.trees.get(&tree.keyspace.id).ok_or_else(|| tree.keyspace.dropped())?;
        }

        let (is_allowed, before) = (allows()?, writer.last_sequence);
        let mut should_flush = false;
        if is_allowed && !batch.ops().is_empty() {
            let record = switched.as_mut().unwrap_or(&mut batch.record);
            let (appended, record_len) = (writer.logs[0].append(record), record.len());
            appended.inspect_err(|error| self.poison(&mut writer, error, true))?;
            should_flush = self.insert(&mut writer, home, &batch, record_len);
        }

        let (sequence, log) = (writer.last_sequence, writer.logs[0].number());
        match self.options.durability {
            Durability::Buffered => self.visible.store(sequence, Release),
            Durability::Synced => self.sync_through(&mut writer, sequence)?,
        }
        if should_flush {
            // This write has succeeded. A failure here poisons the store, and the next one hears of it.
            let _ = self.make_room(&mut writer, |writer| writer.logs[0].number() == log);
        }
        drop(writer);
        self.after_writes(before..sequence);
        Ok(is_allowed)
    }

    /// Another write takes about a microsecond, and waking a thread that has gone to sleep takes several.
    #[inline]
    fn take_turn(&self) -> MutexGuard<'_, Writer> {
        const TRIES_AWAKE: usize = 100;
        for _ in 0..TRIES_AWAKE {
            match self.writer.try_lock() {
                Some(writer) => return writer,
                None => std::thread::yield_now(),
            }
        }
        self.writer.lock()
    }

    /// Puts a logged batch in the memtables, and says whether one of them should be flushed early.
    #[inline]
    fn insert(&self, writer: &mut Writer, home: &Tree, batch: &Batch, record_len: usize) -> bool {
        if batch.has_deadlines {
            self.has_deadlines.store(true, Relaxed);
        }
        if batch.has_range_deletes {
            self.is_step_due.store(true, Relaxed);
        }
        let (mut overhead, mut should_flush) = (record_len - batch.ops().len(), false);
        // Switches are in no memtable, but must not let the log grow without bound.
        writer.memtable_bytes += overhead - RECORD_HEADER_BYTES;
        for stretch in batch.stretches(&home.name) {
            let view = writer.trees[&stretch.tree.keyspace.id].view.load();
            writer.insert(&view.memtables[0], stretch.ops);
            let counters = view.counters().local();
            counters.add(Counter::UserBytes, stretch.user_bytes as u64);
            counters
                .add(Counter::LogBytes, (stretch.ops.len() + std::mem::take(&mut overhead)) as u64);
            should_flush |= has_many_tombstones(&view);
        }
        should_flush
    }

    /// Starts new memtables if the present ones are full. This is where writes are held back: for a
    /// flush, so that memory is bounded, or for compaction, so that runs are.
    pub(super) fn make_room(
        &self,
        writer: &mut MutexGuard<Writer>,
        is_full: impl Fn(&Writer) -> bool,
    ) -> Result<()> {
        let (mut waited_for_flush, mut has_stalled) = (false, false);
        loop {
            self.check_writable(writer)?;
            if writer.is_committing_ingest {
                self.changed.wait(writer);
                continue;
            }
            if !is_full(writer) || writer.logs[0].is_empty() {
                return Ok(());
            }
            let most_waiting = (WAITING_BYTES / self.options.memtable_bytes).clamp(1, 4);
            let first_time = |done: &mut bool| u64::from(!std::mem::replace(done, true));
            if !writer.lacks_room && writer.trees.values().any(|tree| tree.has_fallen_behind()) {
                self.counters.add(Counter::Stalls, first_time(&mut has_stalled));
                let (waited, time) = timed(|| self.wait_for_step(writer));
                self.counters.add(Counter::StallNanos, time.as_nanos() as u64);
                waited?;
            } else if writer.full.len() >= most_waiting {
                self.counters.add(Counter::FlushWaits, first_time(&mut waited_for_flush));
                self.wait_for_step(writer)?;
            } else {
                return self.rotate(writer);
            }
        }
    }

    /// Leaves the memtables to be flushed, and starts the next with a log of their own.
    pub(super) fn rotate(&self, writer: &mut Writer) -> Result<()> {
        self.rotate_to(writer, writer.last_sequence + 1)
    }

    pub(super) fn rotate_to(&self, writer: &mut Writer, first_sequence: Sequence) -> Result<()> {
        let header = wal::Header {
            number: writer.logs[0].number() + 1,
            first_sequence,
            previous_len: writer.logs[0].len(),
        };
        let log = Log::create(self.folder(), header);
        let log = log.inspect_err(|error| self.poison(writer, error, true))?;
        writer.logs.push_front(Arc::new(log));
        writer.rotate_memtables(self.options.memtable_bytes);
        self.is_step_due.store(true, Relaxed);
        self.changed.notify_all();
        Ok(())
    }
}

fn has_many_tombstones(view: &View) -> bool {
    view.memtables[0].tombstones() >= MANY_TOMBSTONES.max(view.version.entries / 2)
        && view.version.settings.compaction != Compaction::Off
}
