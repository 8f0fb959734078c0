//! Loading sorted pairs straight into tables, past the log and the memtable.
//!
//! The pairs must be newer than every write that precedes their install. But their tables are
//! written first, while other writes go on. So they all get one sequence far ahead, and when they
//! are installed, the store's numbering jumps there. The tables are then like any others.

use super::install::Cause;
use super::{Keyspace, Store};
use crate::counters::Counter;
use crate::error::{Error, Result};
use crate::format::{Entry, Op, Sequence, Value};
use crate::text::quoted_start;
use crate::version::{Change, Run, Version};

/// Room for 19 hours of a million writes a second during one ingest.
const SEQUENCES_AHEAD: Sequence = 1 << 36;
/// A log's sequences must start below 2^63. This allows 100 million ingests, and leaves the rest to writes.
pub(super) const LAST_INGEST: Sequence = 3 << 61;
/// Writers wait while the memtables are flushed for the install, so larger memtables are flushed beforehand.
const MAX_MEMTABLE_BYTES: usize = 2 << 20;

impl Store {
    pub fn ingest<E: From<Error>>(
        &self,
        keyspace: &Keyspace,
        pairs: impl Iterator<Item = Result<(impl AsRef<[u8]>, impl AsRef<[u8]>), E>>,
    ) -> Result<u64, E> {
        let ingesting = self.locks.ingest.lock();
        self.check_writable()?;
        let sequence = self.writer.lock().last_sequence + SEQUENCES_AHEAD;
        if sequence > LAST_INGEST {
            let reason = "the store has made its 100 million; copy it with `skipstone salvage`";
            return Err(Error::invalid("ingest", reason).into());
        }
        // Holding the present version would keep the tables that are compacted meanwhile on disk.
        let version = keyspace.version();
        version.check_not_dropped()?;
        let table_bytes = self.table_bytes(&version);
        let id = version.keyspace.clone();
        let empty = Version::empty(keyspace.context.clone(), id, version.settings);
        drop(version);

        let mut output = self.new_output(&empty, table_bytes);
        let mut last_key = Vec::new();
        let (mut count, mut user_bytes) = (0, 0);
        for pair in pairs {
            let (key, value) = pair?;
            let (key, value) = (key.as_ref(), Value::new(value.as_ref()));
            count += 1;
            Op::Put { key, value }.check_sizes()?;
            if count > 1 && *key <= *last_key {
                let fault = if key == last_key { "repeats" } else { "comes before" };
                let key = quoted_start(key);
                let reason =
                    format!("key {count}, {key}, {fault} the last; keys must rise in byte order");
                return Err(Error::invalid("order", reason).into());
            }
            output.add(Entry { key, value, sequence })?;
            user_bytes += (key.len() + value.bytes.len()) as u64;
            key.clone_into(&mut last_key);
        }
        if count > 0 {
            let (tables, written_bytes) = output.finish()?;
            // A single table joins level 0, so that small ingests are compacted several at a time.
            let is_compacted = tables.len() > 1;
            self.install_ingest(keyspace, Run::new(tables, is_compacted), sequence)?;
            keyspace.context.counters.add(Counter::Writes, count);
            keyspace.context.counters.add(Counter::UserBytes, user_bytes);
            keyspace.context.counters.add(Counter::FlushBytes, written_bytes);
        }
        drop(ingesting);
        self.run_inline_work(0..0);
        Ok(count)
    }

    fn install_ingest(&self, keyspace: &Keyspace, run: Run, sequence: Sequence) -> Result<()> {
        if self.writer.lock().memtable_bytes > MAX_MEMTABLE_BYTES {
            self.flush()?;
        }
        // Writers go on however the install ends. But the new log counts from after the ingest, so
        // they must not go on from before it.
        scopeguard::defer! {
            let mut writer = self.writer.lock();
            if std::mem::take(&mut writer.is_installing_ingest) && std::thread::panicking() {
                self.poison(&writer, "an ingest panicked");
            }
            self.changed.notify_all();
        }
        let mut writer = self.writer.lock();
        while keyspace.has_fallen_behind() && !writer.is_disk_full {
            self.check_writable()?;
            self.wait_for_background(&mut writer)?;
        }
        self.check_writable()?;
        if writer.last_sequence >= sequence {
            let reason = "too many other writes were made while it ran; load it in parts";
            return Err(Error::invalid("ingest", reason));
        }
        // A look-up asks the memtables first, so all earlier writes have to be in older runs.
        self.rotate(&mut writer, Some(sequence))?;
        writer.is_installing_ingest = true;
        self.wait_for_flushes(&mut writer)?;
        drop(writer);
        let change = Change::Add { run, range_tombstones: Vec::new() };
        self.install(vec![(keyspace.id(), change)], Cause::Ingest(sequence))?;
        self.timer().arm();
        keyspace.version().check_not_dropped()
    }
}
