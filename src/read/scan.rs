//! A scan. It merges the memtables and the runs, and shows each key's newest entry unless that is deleted
//! or has expired. Each memtable and run skips the entries that a range tombstone hides.
//!
//! A *dead* key is one that is deleted or has expired. A *dead range* is a key range in which an
//! earlier scan found only dead keys. It is kept in memory, and skipped like a range tombstone.

use std::iter::repeat;
use std::sync::Arc;

use super::dead_ranges::{DeadKeys, KEYS_PER_DEAD_RANGE, MIN_DEAD_KEYS};
use super::transaction::OWN_SEQUENCES;
use super::{DeadRanges, OwnWrites, RunScan, ScanOutcome, SuperVersion, scan_outcome};
use crate::cursor::{Buffer, Cursor, MergingCursor, Source};
use crate::env::FileName;
use crate::error::Result;
use crate::format::Direction::{self, Forward};
use crate::format::{Bounds, Entry, Kind, ReadPoint, Sequence};
use crate::memtable::MemtableSource;
use crate::range_tombstone::{RangeTombstone, TombstoneSet};
use crate::table::{ScanOptions, TableSource};

/// In a stretch of dead keys, a scan looks for a dead range that covers the second key, and then
/// looks again once in this many keys.
const DEAD_RANGE_LOOKUP_INTERVAL: usize = 16;

#[allow(clippy::large_enum_variant, reason = "a box would slow every seek")]
enum ScanSource {
    Memtable(MemtableSource),
    /// Also the number of the run, from 0 for the newest, and whether the run has passed a prefix filter.
    Run(TableSource, usize, bool),
}

impl Source for ScanSource {
    fn fill(&mut self, buffer: &mut Buffer, to_skip: Option<&RangeTombstone>) -> Result<()> {
        match self {
            Self::Memtable(source) => source.fill(buffer, to_skip),
            Self::Run(source, ..) => source.fill(buffer, to_skip),
        }
    }
}

/// What a scan sees.
pub(crate) struct ScanInput {
    pub view: Arc<SuperVersion>,
    pub point: ReadPoint,
    pub own: Option<OwnWrites>,
    pub range: Arc<Bounds>,
    pub use_filters: bool,
}

/// The visible keys of a range, from either end. After an error it must not be used.
pub(crate) struct Scan {
    input: ScanInput,
    /// The front and the back. Each is opened when it is first advanced.
    ends: [Option<Box<UserCursor>>; 2],
    /// Whether the scan has read or skipped each run, and why. This is empty until an end is opened, and
    /// complete once the scan has finished.
    runs: Vec<RunScan>,
    is_finished: bool,
}

impl Scan {
    pub fn new(input: ScanInput) -> Self {
        Self { input, ends: [None, None], runs: Vec::new(), is_finished: false }
    }

    /// Starts again, over another range.
    pub fn restart(&mut self, range: Arc<Bounds>) {
        self.finish();
        (self.runs, self.is_finished, self.input.range) = (Vec::new(), false, range);
    }

    /// Moves one end to its next key, and returns its entry, unless no key is left between the two ends.
    #[inline(always)]
    pub fn advance(&mut self, direction: Direction) -> Result<Option<Entry<'_>>> {
        // The condition borrows the end only to read it. The borrow checker would make a mutable borrow
        // that is returned from this branch last for the whole function.
        if let Some(end) = &self.ends[direction as usize]
            && end.has_fast_path
            && end.merge.is_next_ready(direction)
        {
            let Some(end) = &mut self.ends[direction as usize] else { unreachable!() };
            return Ok(end.merge.advance_in_buffer());
        }
        if self.is_finished || !self.merge_to_next(direction)? {
            return Ok(None);
        }
        let Some(end) = &self.ends[direction as usize] else { unreachable!() };
        Ok(end.merge.first().and_then(Cursor::entry))
    }

    fn merge_to_next(&mut self, direction: Direction) -> Result<bool> {
        let [front, back] = &mut self.ends;
        let (this, other) = if direction == Forward { (front, back) } else { (back, front) };
        let this = match this {
            Some(this) => this,
            None => this.insert(UserCursor::open(&self.input, direction, &mut self.runs)?),
        };
        // With both ends open, each step has to check that they have not met.
        other.iter_mut().for_each(|other| other.has_fast_path = false);
        let other_key = other.as_ref().and_then(|other| other.merge.first()?.key());
        let has_key = this.advance(&self.input, other_key)?;
        if !has_key {
            self.finish();
        }
        Ok(has_key)
    }

    /// Ends the scan, and tells for each run whether it was read or skipped.
    pub fn explain(mut self) -> Vec<RunScan> {
        self.finish();
        let runs = &self.input.view.version.runs;
        self.runs.extend((self.runs.len()..runs.len()).map(RunScan::new));
        for (scan, run) in self.runs.iter_mut().zip(runs) {
            let nearest = run.overlapping(&self.input.range).start.min(run.tables.len() - 1);
            scan.file = FileName::Table(run.tables[nearest].number).to_string();
        }
        std::mem::take(&mut self.runs)
    }

    /// Closes both ends, and adds the scan to the counters, unless that has been done.
    fn finish(&mut self) {
        for end in self.ends.iter_mut().filter_map(Option::take) {
            end.report(&self.input.range, &mut self.runs);
        }
        if !std::mem::replace(&mut self.is_finished, true) {
            scan_outcome::record(&self.input.view, &self.runs, self.input.use_filters);
        }
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        self.finish();
    }
}

/// One end of a scan, like LevelDB's `DBIter`.
struct UserCursor {
    merge: MergingCursor<ScanSource>,
    /// Whether the merging cursor is at the entry that was returned last. It moves on only when the
    /// next entry is needed.
    is_at_entry: bool,
    /// Whether an inline value that never expires is visible with no further checks: there is no range
    /// tombstone, and the other end is not open. The sources give no entry from outside the range.
    has_fast_path: bool,
    /// The sets of range tombstones, each with the sequence up to which the scan sees it.
    tombstones: Vec<(Arc<TombstoneSet>, Sequence)>,
    dead: DeadKeys,
}

impl UserCursor {
    /// Makes a cursor for each memtable, and for each run that its key range and its prefix filter
    /// don't rule out. The runs that a prefix filter skips are recorded in `runs`.
    #[inline(never)]
    fn open(input: &ScanInput, way: Direction, runs: &mut Vec<RunScan>) -> Result<Box<Self>> {
        let ScanInput { ref view, point, ref own, ref range, use_filters } = *input;
        let version = &view.version;
        let flushed = version.range_tombstones.0.iter();
        let mut tombstones = Vec::from_iter(flushed.map(|set| (set.clone(), point.sequence)));
        let mut cursors = Vec::with_capacity(version.runs.len().min(16) + 1);

        let own = own.iter().map(|own| (&own.memtable, own.last_sequence));
        for (memtable, sequence) in own.chain(view.memtables.iter().zip(repeat(point.sequence))) {
            tombstones.extend(memtable.range_tombstones().0.into_iter().zip(repeat(sequence)));
            if memtable.has_entries() && !range.is_empty() {
                let source = MemtableSource::new(memtable.clone(), range.clone(), way, sequence);
                cursors.push(Cursor::new(ScanSource::Memtable(source)));
            }
        }

        runs.extend((runs.len()..version.runs.len()).map(RunScan::new));
        let options = Some(ScanOptions { sequence: point.sequence, use_filters, is_counted: true });
        let mut ask_filter = scan_outcome::prefix_probe(version, range);
        for (index, run) in version.runs.iter().enumerate().filter(|_| !range.is_empty()) {
            let tables = run.overlapping(range);
            // If two tables overlap the range, the first one's last key lies in it, and no filter can help.
            let verdict = match &run.tables[tables.clone()] {
                [] => continue,
                [table] if use_filters => ask_filter(table),
                _ => Ok(false),
            };
            // A skip saves one read: the table has no key in the range, so a scan without the filter would
            // read one block.
            let Ok(maybe) = verdict.map_err(|skip| runs[index].add(skip, 0, 1)) else { continue };
            let source = TableSource::new(&run.tables, tables, range.clone(), way, options);
            cursors.push(Cursor::new(ScanSource::Run(source, index, maybe)));
        }

        // If the scan starts under a range tombstone, the sources get the chance to skip it before they read.
        let is_hidden =
            |key: &&_| tombstones.iter().any(|(set, at)| set.covering(key, *at).is_some());
        if let Some(start) = range.near_bound(way).filter(is_hidden) {
            cursors.iter_mut().for_each(|cursor| cursor.buffer.push_placeholder([start, &[]]));
        }
        if let [Cursor { source: ScanSource::Run(only, ..), .. }] = &mut cursors[..] {
            only.is_alone = tombstones.is_empty();
        }
        let merge = MergingCursor::new(cursors, way)?;
        let (is_at_entry, has_fast_path, dead) = Default::default();
        Ok(Box::new(Self { merge, is_at_entry, has_fast_path, tombstones, dead }))
    }

    /// Moves to the next visible key. `other_key` is the key that the other end returned last, if it is open.
    #[inline(always)]
    fn advance(&mut self, input: &ScanInput, other_key: Option<&[u8]>) -> Result<bool> {
        let direction = self.merge.direction;
        if std::mem::take(&mut self.is_at_entry) {
            self.merge.advance_key()?;
            let kind = self.merge.first().and_then(|first| first.slot()?.kind);
            if self.has_fast_path && kind == Some(Kind::Inline) {
                self.is_at_entry = true;
                return Ok(true);
            }
        }
        self.has_fast_path = false;
        while let Some(cursor) = self.merge.first()
            && let Some(key) = cursor.key().filter(|key| !input.range.is_passed_by(key, direction))
        {
            let has_met = |other| if direction == Forward { key >= other } else { key <= other };
            if other_key.is_some_and(has_met) {
                return Ok(false);
            }
            self.dead.range.take_if(|dead| dead.range.is_passed_by(key, direction));
            let has_tombstones = !self.tombstones.is_empty() || self.dead.range.is_some();
            let tombstone = has_tombstones.then(|| self.tombstone_over(key)).flatten();
            let deleted_at = tombstone.map_or(0, |tombstone| tombstone.sequence);
            if cursor.entry().is_none_or(|it| input.point.hidden_by(it, deleted_at).is_some()) {
                self.pass_invisible(input)?;
                continue;
            }
            input.end_stretch(&mut self.dead, Some(key), direction);
            self.has_fast_path = other_key.is_none() && !has_tombstones;
            self.is_at_entry = true;
            return Ok(true);
        }
        input.end_stretch(&mut self.dead, None, direction);
        Ok(false)
    }

    /// The newest range tombstone or dead range over `key`.
    fn tombstone_over(&self, key: &[u8]) -> Option<&Arc<RangeTombstone>> {
        let stored = self.tombstones.iter().filter_map(|(set, up_to)| set.covering(key, *up_to));
        let dead = self.dead.range.iter().filter(|dead| dead.range.contains(key));
        stored.chain(dead).max_by_key(|found| found.sequence)
    }

    /// Moves past the placeholder or the dead key that the merging cursor is at. If a range
    /// tombstone covers that key, the key's source skips as much of the range as it can.
    #[inline(never)]
    fn pass_invisible(&mut self, input: &ScanInput) -> Result<()> {
        let cursor = self.merge.first().expect("the merge is not at its end");
        let (key, entry) = (cursor.key().unwrap_or_default(), cursor.entry());
        let DeadKeys { count, first, range, .. } = &mut self.dead;
        *count += usize::from(entry.is_some());
        if entry.is_some() && *count == 1 {
            key.clone_into(first);
        } else if *count % DEAD_RANGE_LOOKUP_INTERVAL == 2 && range.is_none() {
            *range = input.dead_ranges().find_map(|(all, point)| all.covering(key, point));
            *count += range.as_ref().map_or(0, |_| KEYS_PER_DEAD_RANGE);
        }
        let sequence = entry.map_or(0, |entry| entry.sequence);
        let tombstone = self.tombstone_over(key).filter(|it| it.sequence > sequence).cloned();
        let hidden_at = tombstone.as_ref().map_or(sequence, |tombstone| tombstone.sequence);
        self.dead.has_met_own_delete |= hidden_at >= OWN_SEQUENCES;
        match tombstone {
            Some(tombstone) => self.merge.skip(&tombstone),
            None if entry.is_some() => self.merge.advance_key(),
            None => self.merge.advance(),
        }
    }

    /// Adds what this end has done in each run to `runs`.
    fn report(&self, range: &Bounds, runs: &mut [RunScan]) {
        let last_key = self.merge.first().and_then(Cursor::key).filter(|_| self.is_at_entry);
        for cursor in &self.merge.cursors {
            let ScanSource::Run(TableSource { cost, .. }, run, maybe) = &cursor.source else {
                continue;
            };
            let is_over = |key| range.is_passed_by(key, self.merge.direction);
            let outcome = match cost.fetches {
                0 if cost.saved_reads > 0 => ScanOutcome::RangeFilterSkip,
                0 => ScanOutcome::RangeSkip,
                _ if cursor.buffer.has_had_entry || cursor.at > 0 => ScanOutcome::Used,
                _ if cursor.entry().is_some_and(|it| Some(it.key) == last_key) => ScanOutcome::Used,
                _ if cost.has_asked_filter => ScanOutcome::FalsePositive,
                _ if *maybe && cursor.key().is_none_or(is_over) => ScanOutcome::FalsePositive,
                _ => ScanOutcome::Unused,
            };
            runs[*run].add(outcome, cost.block_reads, cost.saved_reads);
        }
    }
}

impl ScanInput {
    /// The transaction's dead ranges and then the keyspace's, each with the point at which the scan reads them.
    fn dead_ranges(&self) -> impl Iterator<Item = (&DeadRanges, ReadPoint)> {
        let point = |own: &OwnWrites| ReadPoint { sequence: own.last_sequence, ..self.point };
        let own = self.own.iter().map(move |own| (&*own.dead_ranges, point(own)));
        own.chain([(&*self.view.dead_ranges, self.point)])
    }

    /// Ends a stretch of dead keys at the `visible` key, or else at the end of the range, and remembers it
    /// if it is long.
    #[inline(always)]
    fn end_stretch(&self, keys: &mut DeadKeys, visible: Option<&[u8]>, direction: Direction) {
        if std::mem::take(&mut keys.count) >= MIN_DEAD_KEYS {
            let mut all = self.dead_ranges();
            let to = if keys.has_met_own_delete { all.next() } else { all.last() };
            to.inspect(|(all, point)| {
                all.add(keys.stretch(visible, &self.range, direction), *point)
            });
        }
    }
}
