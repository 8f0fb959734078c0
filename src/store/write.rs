//! The write path. Under the write lock, large values go to their blob file, the batch goes to the
//! log as one record, and its ops go to the memtables. Only then may readers see it.
//!
//! One thread syncs at a time, for every write made so far, while others go on appending. Those who
//! need a later write wait, and one of them then syncs for all: a group commit.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use parking_lot::MutexGuard;

use super::keyspace::expected_memtable_bytes;
use super::{Keyspace, KeyspaceRef, Store};
use crate::blob::{BlobWriter, blob_bytes, large_value};
use crate::counters::Counter;
use crate::env::{FileName, Stopwatch};
use crate::error::{Error, Result};
use crate::format::{BlobHandle, Entry, MAX_BATCH_BYTES, Op, Ops, Sequence, Value};
use crate::memtable::Memtable;
use crate::options::{Background, Durability};
use crate::wal::{LogHeader, LogWriter, RECORD_HEADER_BYTES, RECORDS_OFFSET};

/// One log's memtables may wait to be flushed, or four logs' memtables if their memory stays within
/// this.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// A log ends at this many range tombstones, so that a look-up has few sets of them to search.
const MAX_RANGE_TOMBSTONES: usize = 1 << 14;
/// At most this many keyspaces write a blob file beside one log, because each takes an open file.
/// The large values of any others stay in the log and the memtable until the flush.
const MAX_BLOB_WRITERS: usize = 16;

/// What the write lock guards.
#[derive(Default)]
pub(super) struct Writer {
    pub keyspaces: BTreeMap<u64, Arc<Keyspace>>,
    /// Newest first. The first takes writes. A read-only store has none.
    pub logs: VecDeque<LiveLog>,
    /// The size of the memtables that take writes, with their blob files.
    pub memtable_bytes: usize,
    /// The number of range tombstones in the memtables that take writes.
    range_tombstones: usize,
    pub last_sequence: Sequence,
    pub synced_sequence: Sequence,
    /// Whether a log or a blob file has been created since the folder was last synced for them.
    has_new_file: bool,
    is_syncing: bool,
    /// Until this is set, even a poisoned store can sync the writes that it took.
    pub has_log_failed: bool,
    /// While this is set, writers block in `make_room`.
    pub is_installing_ingest: bool,
    /// The last compaction found the disk full, so it is no use to wait for one.
    pub is_disk_full: bool,
    /// A buffer for the next record.
    record: Vec<u8>,
}

/// A log whose writes are not all in tables.
#[derive(Clone)]
pub(super) struct LiveLog {
    pub log: Arc<LogWriter>,
    pub first_sequence: Sequence,
    /// By keyspace id.
    pub blob_writers: BTreeMap<u64, Arc<BlobWriter>>,
    /// How much of the log is durable, together with its blob files and all earlier logs.
    durable_len: u64,
}

impl LiveLog {
    pub fn new(log: LogWriter, first_sequence: Sequence) -> Self {
        Self { log: Arc::new(log), first_sequence, blob_writers: BTreeMap::new(), durable_len: 0 }
    }

    /// Syncs the blob files, but not their folder entries.
    pub fn sync_blob_files(&self) -> Result<()> {
        self.blob_writers.values().try_for_each(|blob| blob.sync())
    }
}

/// Takes the ops of one atomic write, while the write lock is held.
pub(crate) struct RecordBuilder<'a> {
    store: &'a Store,
    writer: &'a mut Writer,
    /// The id of the keyspace that the record's next op belongs to, unless a tag comes first.
    keyspace: u64,
}

impl RecordBuilder<'_> {
    /// The sequence of the last write before this one.
    pub fn last_sequence(&self) -> Sequence {
        self.writer.last_sequence
    }

    /// Fails if a keyspace is another store's, or has been dropped. Every keyspace of a write must
    /// pass this before the first [`Self::add`], which may write to a blob file.
    pub fn check(&self, keyspace: &KeyspaceRef) -> Result<()> {
        self.store.default_keyspace.reference.check_same_store(keyspace)?;
        let is_live = self.writer.keyspaces.contains_key(&keyspace.id.id);
        if is_live { Ok(()) } else { Err(keyspace.id.dropped()) }
    }

    pub fn add(&mut self, keyspace: &KeyspaceRef, op: Op) -> Result<()> {
        if keyspace.id.id != self.keyspace {
            self.keyspace = keyspace.id.id;
            keyspace.id.put_tag(&mut self.writer.record);
            // A batch's own limit can't count all its tags, and a record's length has 32 bits.
            Error::check_size("batch", self.writer.record.len(), 2 * MAX_BATCH_BYTES)?;
        }
        if let Op::Put { key, value } = op
            && let Some(bytes) = large_value(key, value, self.store.options.min_blob_bytes)
        {
            let written = self.write_blob(key, bytes);
            if let Some(handle) = written.inspect_err(|e| self.store.poison_log(self.writer, e))? {
                let buffer = &mut Vec::new();
                let value = Value::of_blob(handle, value.deadline(), buffer);
                Op::Put { key, value }.encode(&mut self.writer.record);
                return Ok(());
            }
        }
        op.encode(&mut self.writer.record);
        Ok(())
    }

    /// Appends a value to the keyspace's blob file. Returns `None` if too many are open to add one.
    fn write_blob(&mut self, key: &[u8], value: &[u8]) -> Result<Option<BlobHandle>> {
        let keyspace = &self.writer.keyspaces[&self.keyspace];
        let writers = &mut self.writer.logs[0].blob_writers;
        if !writers.contains_key(&self.keyspace) && writers.len() < MAX_BLOB_WRITERS {
            let number = self.store.next_file.fetch_add(1, Relaxed);
            let writer = keyspace.context.blob_files.create(number, value)?;
            writer.file.guard.set_obsolete(false);
            writers.insert(self.keyspace, Arc::new(writer));
            self.writer.has_new_file = true;
        }
        let compression = keyspace.view.load().version.settings.compression;
        writers.get(&self.keyspace).map(|writer| writer.add(key, value, compression)).transpose()
    }
}

impl Store {
    /// Makes one atomic write. `fill` adds its ops, which take at most `cost` in a memtable. It runs
    /// under the write lock, so no other write comes between its checks and its ops.
    pub fn write<T>(
        &self,
        cost: usize,
        fill: impl FnOnce(&mut RecordBuilder) -> Result<T>,
    ) -> Result<T> {
        let mut writer = self.lock_writer();
        self.make_room(&mut writer, cost)?;

        let before = writer.last_sequence;
        writer.record.resize(RECORD_HEADER_BYTES, 0);
        let filled = fill(&mut RecordBuilder { store: self, writer: &mut writer, keyspace: 0 });
        let mut record = mem::take(&mut writer.record);
        let result = filled?;
        if record.len() > RECORD_HEADER_BYTES {
            let logged = writer.logs[0].log.append(&mut record);
            let ops = &record[RECORD_HEADER_BYTES..];
            let applied = logged.and_then(|()| self.apply(&mut writer, ops, true));
            applied.inspect_err(|error| self.poison_log(&mut writer, error))?;
            self.timer().arm();
        }
        if record.capacity() <= 1 << 20 {
            writer.record = record;
        }

        let sequence = writer.last_sequence;
        match self.options.durability {
            Durability::Buffered => self.visible.store(sequence, Release),
            Durability::Synced => self.sync_through(&mut writer, sequence)?,
        }
        drop(writer);
        self.run_inline_work(before..sequence);
        Ok(result)
    }

    /// Takes the write lock. It yields and retries for a while before it blocks. Another write
    /// holds the lock for about a microsecond, and waking a thread takes several.
    fn lock_writer(&self) -> MutexGuard<'_, Writer> {
        const TRIES_BEFORE_SLEEP: usize = 100;
        for _ in 0..TRIES_BEFORE_SLEEP {
            match self.writer.try_lock() {
                Some(writer) => return writer,
                None => std::thread::yield_now(),
            }
        }
        self.writer.lock()
    }

    /// Starts a new log and new memtables unless `cost` fits in the present ones. This is where
    /// writes wait: for a flush, to limit memory, or for a compaction, to limit the sorted runs.
    #[inline]
    pub(super) fn make_room(&self, writer: &mut MutexGuard<Writer>, cost: usize) -> Result<()> {
        // Each kind of wait is counted once.
        let (mut new_stall, mut new_flush_wait) = (1, 1);
        let is_behind = |keyspace: &Arc<Keyspace>| keyspace.has_fallen_behind();
        loop {
            self.check_writable()?;
            if writer.is_installing_ingest {
                self.changed.wait(writer);
            } else if writer.has_room(cost, self.options.memtable_bytes) {
                return Ok(());
            } else if !writer.is_disk_full && writer.keyspaces.values().any(is_behind) {
                self.counters.add(Counter::Stalls, mem::take(&mut new_stall));
                let stopwatch = Stopwatch::start();
                let waited = self.wait_for_background(writer);
                self.counters.add(Counter::StallNanos, stopwatch.elapsed().as_nanos() as u64);
                waited?;
            } else if writer.has_too_many_waiting() {
                self.counters.add(Counter::FlushWaits, mem::take(&mut new_flush_wait));
                self.wait_for_background(writer)?;
            } else {
                return self.rotate(writer, None);
            }
        }
    }

    /// Makes the memtables immutable, and starts new ones with a new log. That log's writes are
    /// numbered on from the last write, or from the sequence of an `ingest`.
    pub(super) fn rotate(&self, writer: &mut Writer, ingest: Option<Sequence>) -> Result<()> {
        let first_sequence = ingest.unwrap_or(writer.last_sequence) + 1;
        let last = &writer.logs[0].log;
        let number = last.number + 1;
        let header = LogHeader { number, first_sequence, previous_len: last.len() };
        let log = LogWriter::create(self.folder(), FileName::Log, header);
        let log = log.inspect_err(|error| self.poison_log(writer, error))?;
        writer.rotate_memtables(self.options.memtable_bytes);
        writer.logs.push_front(LiveLog::new(log, first_sequence));
        writer.has_new_file = true;
        self.is_work_due.store(true, Relaxed);
        self.changed.notify_all();
        Ok(())
    }

    /// Numbers the ops of a logged record, and inserts them in the memtables. Those of a dropped
    /// keyspace only use up their numbers. The ops are counted if they are new, not replayed.
    #[inline]
    pub(super) fn apply(&self, writer: &mut Writer, record: &[u8], is_new: bool) -> Result<()> {
        let mut ops = Ops::new(record);
        let mut uncounted_bytes = RECORD_HEADER_BYTES + record.len();
        let (mut view_id, mut view) = (None, None);
        while let Some((id, op)) = ops.next() {
            writer.last_sequence += 1;
            if view_id.replace(id) != Some(id) {
                view = writer.keyspaces.get(&id).map(|keyspace| keyspace.view.load());
            }
            let Some(view) = &view else { continue };
            let memtable = &view.memtables[0];
            let mut in_blob_file = 0;
            if let Op::Put { key, value } = op {
                if value.deadline().is_some() && !self.has_deadlines.load(Relaxed) {
                    self.has_deadlines.store(true, Relaxed);
                }
                if let Some(blob) = value.blob() {
                    let file = view.version.context.blob_files.open(blob.file)?;
                    memtable.blob_file.get_or_init(|| file);
                    in_blob_file = blob_bytes(Entry { key, value, sequence: 0 }) as usize;
                }
            } else {
                writer.range_tombstones += 1;
            }
            writer.memtable_bytes += memtable.insert(op, writer.last_sequence) + in_blob_file;
            if is_new {
                // The record's last op is also charged with its header and its tags.
                let logged = if ops.is_finished() { uncounted_bytes } else { op.encoded_len() };
                uncounted_bytes -= logged;
                let [(_, key_bytes, _), (_, value_bytes, _)] = op.sizes();
                let counters = view.counters().local();
                counters.add(Counter::Writes, 1);
                counters.add(Counter::UserBytes, (key_bytes + value_bytes) as u64);
                counters.add(Counter::LogBytes, (logged + in_blob_file) as u64);
            }
        }
        Ok(())
    }

    /// Returns when all writes so far are durable.
    pub fn sync(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_syncable(&writer)?;
        let sequence = writer.last_sequence;
        if writer.synced_sequence < sequence {
            return self.sync_through(&mut writer, sequence);
        }
        self.folder().check_exists().inspect_err(|error| self.poison_log(&mut writer, error))
    }

    /// Syncs all writes so far, and records that in the logs, so that any later damage to them is
    /// noticed. It does no I/O if both are done already. Returns the last write's sequence.
    pub(super) fn sync_and_record(&self) -> Result<Sequence> {
        let mut writer = self.writer.lock();
        let sequence = writer.last_sequence;
        self.sync_through(&mut writer, sequence)?;
        self.record_synced_offsets(&mut writer, true).map(|()| sequence)
    }

    /// A flush or a compaction that failed stops new writes, but the logs can be synced as before.
    pub(super) fn check_syncable(&self, writer: &Writer) -> Result<()> {
        if writer.has_log_failed || self.options.read_only { self.check_writable() } else { Ok(()) }
    }

    /// Returns when the write of this `sequence` is durable, and visible.
    pub(super) fn sync_through(
        &self,
        writer: &mut MutexGuard<Writer>,
        sequence: Sequence,
    ) -> Result<()> {
        while writer.synced_sequence < sequence {
            self.check_syncable(writer)?;
            if writer.is_syncing {
                self.sync_ended.wait(writer);
                continue;
            }
            let last_sequence = writer.last_sequence;
            let has_new_file = mem::take(&mut writer.has_new_file);
            let with_len = |live: &LiveLog| (live.clone(), live.log.len());
            let logs = Vec::from_iter(writer.logs.iter().map(with_len));
            writer.is_syncing = true;
            // A write is only as durable as its large values, every log before it, and the folder
            // entries of them all.
            let synced = MutexGuard::unlocked(writer, || {
                logs.iter().try_for_each(|(live, _)| live.sync_blob_files())?;
                logs.iter().rev().try_for_each(|(live, len)| live.log.sync_through(*len))?;
                if has_new_file {
                    self.folder().sync()?;
                }
                self.folder().check_exists()
            });
            writer.is_syncing = false;
            synced.inspect_err(|error| self.poison_log(writer, error))?;

            for live in &mut writer.logs {
                let synced = logs.iter().find(|(synced, _)| synced.log.number == live.log.number);
                live.durable_len = synced.map_or(0, |&(_, len)| len);
            }
            self.record_synced_offsets(writer, self.options.background != Background::Threads)?;
            self.counters.add(Counter::Syncs, 1);
            writer.synced_sequence = last_sequence;
            self.visible.fetch_max(last_sequence, Release);
            self.sync_ended.notify_all();
        }
        Ok(())
    }

    /// Writes each log's *synced offset*, which records how much of the log is durable. That
    /// dirties an extra page for the next fsync, so unless this is `forced`, a log that is synced
    /// often leaves that write to the timer thread.
    fn record_synced_offsets(&self, writer: &mut Writer, forced: bool) -> Result<()> {
        self.check_syncable(writer)?;
        let mut due = writer.logs.iter().rev().filter(|live| forced || !live.log.is_synced_often());
        let recorded = due.try_for_each(|live| live.log.record_synced_offset(live.durable_len));
        recorded.inspect_err(|error| self.poison_log(writer, error))
    }
}

impl Writer {
    /// A log with no records has room for a write of any size.
    fn has_room(&self, cost: usize, capacity: usize) -> bool {
        // Keyspace tags are in no memtable, so the log is measured too.
        let logged = self.logs[0].log.len() as usize - RECORDS_OFFSET;
        let fits = capacity.checked_sub(self.memtable_bytes.max(logged)) >= Some(cost);
        (fits && self.range_tombstones < MAX_RANGE_TOMBSTONES) || logged == 0
    }

    fn has_too_many_waiting(&self) -> bool {
        let mut bytes = 0;
        for keyspace in self.keyspaces.values() {
            let memtables = &keyspace.view.load().memtables;
            bytes += memtables.iter().map(|memtable| memtable.content_bytes()).sum::<usize>();
        }
        self.logs.len() > 4 || (self.logs.len() > 1 && bytes > MAX_WAITING_BYTES)
    }

    /// Gives every keyspace a new memtable. The old one becomes immutable, unless it is empty.
    pub fn rotate_memtables(&mut self, capacity: usize) {
        let min_bytes = expected_memtable_bytes(capacity, self.keyspaces.len());
        self.memtable_bytes = 0;
        self.range_tombstones = 0;
        for keyspace in self.keyspaces.values() {
            let view = keyspace.view.load_full();
            let new = Memtable::new(view.memtables[0].content_bytes().clamp(min_bytes, capacity));
            self.memtable_bytes += new.bytes();
            let mut memtables = vec![Arc::new(new)];
            memtables.extend(view.memtables.iter().filter(|old| !old.is_empty()).cloned());
            keyspace.replace_view(memtables, view.version.clone());
        }
    }
}
