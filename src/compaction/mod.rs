//! Compaction: picking tables, and rewriting them without what no reader can see.
//!
//! A compaction's output joins the oldest of its input runs, and its input includes every table that it
//! would pass on the way there. That keeps the newer entries of a key in the newer runs.
//!
//! This file has one compaction: its input tables, and how it turns them into output. It streams, so memory
//! holds a block for each input run, and one unfinished table.

mod garbage;
mod output;
mod pick;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;

pub(crate) use garbage::{GarbageSurvey, Work, covered_tables};
pub(crate) use output::Output;
pub(crate) use pick::{MAX_RUNS, Picker};

use crate::cursor::{Cursor, MergingCursor};
use crate::error::Result;
use crate::format::{Bounds, Direction, Entry, HiddenBy, ReadPoint, Sequence, Value, successor};
use crate::range_tombstone::RangeTombstones;
use crate::table::{LiveTable, TableSource};
use crate::version::{Change, Run, Version};

/// A job asks whether it may go on each time it has got through this much, so a small one always finishes.
const BYTES_BETWEEN_CHECKS: u64 = 1 << 20;
/// Each entry counts as this much more, since tiny entries take time too.
const ENTRY_COST_BYTES: u64 = 16;

#[derive(Debug)]
pub(crate) struct Job {
    /// Runs, newest first, each with the indexes of its tables that take part. In the last run, those include
    /// all the tables that overlap the others.
    pub inputs: Vec<(usize, Range<usize>)>,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// To keep the runs few. Tables may be moved rather than rewritten: see
    /// [`Job::trivial_output`].
    Shape,
    /// As `Shape`, but only because scans have wasted reads on the runs.
    Scans,
    /// The user asked for it. All large values are rewritten too.
    Manual,
    /// One table is rewritten in place, to give it the keyspace's present settings.
    NewSettings,
    /// One table is rewritten in place, without the entries that newer tables overwrite. Its values in these
    /// blob files are rewritten too.
    Garbage(BTreeSet<u64>),
    /// Range tombstones hide all that the tables hold, so they are dropped unread.
    Covered,
}

impl Job {
    pub fn one_table(run: usize, table: usize, reason: Reason) -> Self {
        Self { inputs: vec![(run, table..table + 1)], reason }
    }

    pub fn whole_runs(runs: &[Run], which: Range<usize>) -> Self {
        let inputs = which.map(|run| (run, 0..runs[run].tables.len())).collect();
        Self { inputs, reason: Reason::Shape }
    }

    /// A manual compaction of all that the runs from `first_run` on hold of `range`. Tables are
    /// taken whole, so the range widens from each run to the next. The job stays valid if its last
    /// inputs are cut off.
    pub fn manual(runs: &[Run], first_run: usize, mut range: Bounds) -> Option<Self> {
        let mut inputs = Vec::new();
        for (index, run) in runs.iter().enumerate().skip(first_run) {
            let tables = run.overlapping(&range);
            if !tables.is_empty() {
                let end = successor(run.tables[tables.end - 1].last_key());
                range.start = range.start.min(run.tables[tables.start].first_key().to_vec());
                range.end = range.end.map(|old| old.max(end));
                inputs.push((index, tables));
            }
        }
        (!inputs.is_empty()).then_some(Self { inputs, reason: Reason::Manual })
    }

    /// The run that gets the output.
    pub fn target(&self) -> usize {
        self.inputs.last().expect("a job has inputs").0
    }

    pub fn tables<'a>(&self, runs: &'a [Run]) -> impl Iterator<Item = &'a LiveTable> {
        self.inputs.iter().flat_map(|(run, tables)| &runs[*run].tables[tables.clone()])
    }

    pub fn bytes(&self, runs: &[Run]) -> u64 {
        self.tables(runs).map(|table| table.file.len).sum()
    }

    /// The job's output, if that takes no writing. As in LevelDB's trivial move, tables join a run
    /// as they are if none overlaps another, holds garbage, or is far from `table_bytes`. So keys
    /// that are written in order are not rewritten.
    pub fn trivial_output(&self, runs: &[Run], table_bytes: u64) -> Option<Vec<LiveTable>> {
        if !matches!(self.reason, Reason::Shape | Reason::Scans) {
            return (self.reason == Reason::Covered).then(Vec::new);
        }
        let is_fit = |table: &LiveTable| {
            let has_garbage =
                table.properties.entries > table.properties.keys || table.properties.tombstones > 0;
            !has_garbage && (table_bytes / 4..=2 * table_bytes).contains(&table.file.len)
        };
        let mut tables = Vec::from_iter(self.tables(runs).cloned());
        tables.sort_by(|a, b| a.first_key().cmp(b.first_key()));
        let are_disjoint = tables.is_sorted_by(|a, b| a.last_key() < b.first_key());
        (are_disjoint && tables.iter().all(is_fit)).then_some(tables)
    }

    /// Writes the entries that some reader can still see to `output`. Every so often it passes
    /// `may_go_on` roughly how many bytes it has written. If `may_go_on` returns false, the job
    /// stops and returns false.
    pub fn run(
        &self,
        version: &Version,
        stripes: &[ReadPoint],
        output: &mut Output,
        may_go_on: impl Fn(u64) -> Result<bool>,
    ) -> Result<bool> {
        let inputs = self.inputs.iter().filter(|(_, tables)| !tables.is_empty());
        let cursors = inputs.map(|(run, tables)| {
            Cursor::new(TableSource::all(&version.runs[*run].tables, tables.clone()))
        });
        let mut merge = MergingCursor::new(cursors.collect(), Direction::Forward)?;
        let mut iterator = CompactionIterator::new(stripes, &version.range_tombstones);
        output.tombstones_applied = iterator.tombstones_applied();
        output.rewritten_blob_files = self.blob_files_to_rewrite(version, output.table_bytes);

        // A job for garbage looks keys up in the other runs, just as the estimate that picked it
        // did. Any other job asks only their filters.
        let is_for_garbage = matches!(self.reason, Reason::Garbage(_));
        let target = self.target();
        let (mut read_bytes, mut next_check) = (0, BYTES_BETWEEN_CHECKS);
        while let Some(entry) = merge.first().and_then(Cursor::entry) {
            if read_bytes + output.blob_bytes >= next_check {
                if !may_go_on(output.written_bytes())? {
                    return Ok(false);
                }
                next_check = read_bytes + output.blob_bytes + BYTES_BETWEEN_CHECKS;
            }
            let has_older = || match is_for_garbage {
                true => version.has_older(target, entry.key),
                false => Ok(version.may_contain(target + 1, entry.key)),
            };
            let find_newer = || {
                let stripe_end = stripe_of(stripes, entry.sequence).sequence;
                version.find_newer(0..target, entry.key, entry.sequence, stripe_end)
            };
            if let Some(kept) = iterator.keep(entry, has_older)?
                && (!is_for_garbage || find_newer()?.is_none())
            {
                output.add(kept)?;
            }
            read_bytes += (entry.key.len() + entry.value.bytes.len()) as u64 + ENTRY_COST_BYTES;
            merge.advance()?;
        }
        Ok(true)
    }

    /// The blob files whose values the job moves to new ones. A file goes once no table points into it.
    fn blob_files_to_rewrite(&self, version: &Version, table_bytes: u64) -> BTreeSet<u64> {
        let max_len = match &self.reason {
            Reason::Garbage(files) => return files.clone(),
            Reason::NewSettings | Reason::Covered => 0,
            // Small files are joined on the way, so that blob files stay few.
            Reason::Shape | Reason::Scans => table_bytes / 16,
            Reason::Manual => u64::MAX,
        };
        let files = self.tables(&version.runs).flat_map(|table| &table.blob_files);
        files.filter(|file| file.len() < max_len).map(|file| file.number).collect()
    }

    /// The change that puts `added` in the place of the inputs.
    pub fn change(&self, runs: &[Run], added: Vec<LiveTable>) -> Change {
        let removed = self.tables(runs).map(|table| table.number).collect();
        let target = runs[self.target()].tables[0].number;
        let leaves_level_0 = matches!(self.reason, Reason::Shape | Reason::Scans | Reason::Manual);
        Change::Replace { removed, added, target, leaves_level_0 }
    }
}

/// The end of the snapshot stripe that a write of this `sequence` lies in. A *stripe* is the
/// sequence numbers between two neighbouring snapshots: see [`CompactionIterator`].
fn stripe_of(stripes: &[ReadPoint], sequence: Sequence) -> ReadPoint {
    stripes[stripes.partition_point(|end| end.sequence < sequence)]
}

/// Decides which entries a flush or a compaction keeps, like RocksDB's `CompactionIterator`.
///
/// Live snapshots cut history into stripes. Every reader stands at the end of one, so of a key's entries in one
/// stripe only the newest can be seen. With a snapshot at 5, the entries 9, 7, 4 and 2 leave 9 for the present
/// and 4 for the snapshot.
pub(crate) struct CompactionIterator<'a> {
    /// The [`ReadPoint`] at the end of each stripe, oldest first. The last is the present, at
    /// `Sequence::MAX`.
    stripes: &'a [ReadPoint],
    range_tombstones: &'a RangeTombstones,
    last_key: Vec<u8>,
    last_stripe_end: Option<Sequence>,
}

impl<'a> CompactionIterator<'a> {
    pub fn new(stripes: &'a [ReadPoint], range_tombstones: &'a RangeTombstones) -> Self {
        Self { stripes, range_tombstones, last_key: Vec::new(), last_stripe_end: None }
    }

    /// No range tombstone up to this sequence hides an entry that is kept.
    pub fn tombstones_applied(&self) -> Sequence {
        self.range_tombstones.newest().min(self.stripes[0].sequence)
    }

    /// Returns what to write for `entry`, if anything. Call it for every entry, in order. `has_older` says whether
    /// a table outside the input may hold an older entry of the key.
    #[inline]
    pub fn keep<'e>(
        &mut self,
        entry: Entry<'e>,
        has_older: impl FnOnce() -> Result<bool>,
    ) -> Result<Option<Entry<'e>>> {
        let stripe = stripe_of(self.stripes, entry.sequence);
        if entry.key != self.last_key {
            entry.key.clone_into(&mut self.last_key);
        } else if self.last_stripe_end == Some(stripe.sequence) {
            return Ok(None);
        }
        self.last_stripe_end = Some(stripe.sequence);
        let range_deleted_at = self.range_tombstones.deleted_at(entry.key, stripe.sequence);
        match stripe.hidden_by(entry, range_deleted_at) {
            None => Ok(Some(entry)),
            // The range tombstone stays for as long as there are older entries for it to hide.
            Some(HiddenBy::RangeDelete) => Ok(None),
            // Dropping this entry could bring an older value back: one that is kept for an earlier
            // snapshot, or one in another table. While there may be one, a tombstone stays.
            Some(HiddenBy::Tombstone | HiddenBy::Deadline) => {
                let is_needed = stripe.sequence > self.stripes[0].sequence || has_older()?;
                Ok(is_needed.then_some(Entry { value: Value::TOMBSTONE, ..entry }))
            }
        }
    }
}
