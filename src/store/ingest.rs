//! Loading sorted pairs straight into tables, past the log and the memtable.
//!
//! They must be newer than every write before their commit, but their tables are written first, and
//! other writes go on meanwhile. So they all get one sequence far ahead, and at the commit the
//! store's numbering jumps there. The tables are then like any others.

use std::sync::atomic::Ordering::Release;

use super::{Store, Tree};
use crate::counters::Counter;
use crate::error::{Error, Result};
use crate::format::entry::{Content, Entry, Sequence};
use crate::format::limits::{self, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::text::quoted_start;
use crate::version::{Change, Edit, Run};

/// Room for 19 hours of a million writes a second during one ingest.
const SEQUENCES_AHEAD: Sequence = 1 << 36;
/// A log's sequences must start below 2^63. This allows 100 million ingests, and leaves the rest to writes.
pub(super) const LAST_INGEST: Sequence = 3 << 61;
/// Writers wait while the memtables are flushed for the commit. A log this long is flushed before.
const MOST_LOG_BYTES: u64 = 1 << 20;

impl Store {
    pub fn ingest<E: From<Error>>(
        &self,
        tree: &Tree,
        pairs: impl Iterator<Item = Result<(impl AsRef<[u8]>, impl AsRef<[u8]>), E>>,
    ) -> Result<u64, E> {
        let ingesting = self.ingesting.lock();
        self.check_writable(&self.writer.lock())?;
        let sequence = self.writer.lock().last_sequence + SEQUENCES_AHEAD;
        if sequence > LAST_INGEST {
            let reason = "the store has made its 100 million; copy it with `skipstone salvage`";
            return Err(Error::invalid("ingest", reason).into());
        }
        // Without its runs, so that tables which are merged away meanwhile can go.
        let blank = tree.version().blank();
        blank.check_is_live()?;
        let mut output = self.new_tables(&blank);
        output.table_bytes = Some(self.table_bytes(&tree.version()));
        let (mut count, mut user_bytes, mut last_key) = (0, 0, Vec::new());
        for pair in pairs {
            let (key, value) = pair?;
            let (key, value) = (key.as_ref(), value.as_ref());
            count += 1;
            check_pair(count, key, value, &last_key)?;
            output.add(Entry { key, content: Content::of_value(value), sequence })?;
            user_bytes += (key.len() + value.len()) as u64;
            key.clone_into(&mut last_key);
        }
        if count > 0 {
            let tables = output.finish()?;
            // Small ones count as flushes, which are merged several at a time.
            let run = Run { is_merged: tables.len() > 1, tables };
            let table_bytes = run.bytes();
            self.commit_ingest(tree, run, sequence)?;
            tree.context.counters.add(Counter::UserBytes, user_bytes);
            tree.context.counters.add(Counter::FlushBytes, table_bytes);
        }
        drop(ingesting);
        self.after_writes(0..0);
        Ok(count)
    }

    fn commit_ingest(&self, tree: &Tree, run: Run, sequence: Sequence) -> Result<()> {
        if self.writer.lock().logs[0].len() > MOST_LOG_BYTES {
            self.flush()?;
        }
        let mut writer = self.writer.lock();
        while tree.has_fallen_behind() && !writer.lacks_room {
            self.check_writable(&writer)?;
            self.wait_for_step(&mut writer)?;
        }
        self.check_writable(&writer)?;
        if writer.last_sequence >= sequence {
            self.retire(&run.tables);
            let reason = "too many other writes were made while it ran; load it in parts";
            return Err(Error::invalid("ingest", reason));
        }
        // A look-up asks the memtables first, so all earlier writes have to be in older runs.
        self.rotate_to(&mut writer, sequence + 1)?;
        writer.is_committing_ingest = true;
        let flushed = self.wait_for_flushes(&mut writer);
        drop(writer);

        // Until readers see the new run, no merge may drop what it hides.
        let before = self.pin();
        let edit = Edit::of(tree.id(), Change::Add { run, deletes: Vec::new() });
        let committed = flushed.and_then(|()| self.commit(edit));
        let mut writer = self.writer.lock();
        if committed.is_ok() {
            // A reader who loaded the view before the ingest must not find later writes in it.
            writer.renew_empty_memtable(tree, self.options.memtable_bytes);
            writer.last_sequence = sequence;
            self.visible.store(sequence, Release);
        }
        writer.is_committing_ingest = false;
        self.changed.notify_all();
        drop(writer);
        self.unpin(before);
        committed.and_then(|()| tree.version().check_is_live())
    }
}

fn check_pair(number: u64, key: &[u8], value: &[u8], last_key: &[u8]) -> Result<()> {
    limits::check("key", key.len(), MAX_KEY_BYTES)?;
    limits::check("value", value.len(), MAX_VALUE_BYTES)?;
    if number == 1 || key > last_key {
        return Ok(());
    }
    let fault = if key == last_key { "repeats" } else { "comes before" };
    let shown = quoted_start(key);
    let reason = format!("key {number}, {shown}, {fault} the last; keys must rise in byte order");
    Err(Error::invalid("order", reason))
}
