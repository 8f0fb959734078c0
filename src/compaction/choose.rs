//! Choosing the next merge: a pure function of the runs' sizes, key ranges and counts.

use std::ops::Range;

use super::Task;
use crate::format::entry::Sequence;
use crate::format::key::KeySpan;
use crate::version::{Compaction, LiveTable, Run};

/// Both policies merge this many runs at a time: enough to be worth it, and few enough to stream.
const FEWEST_MERGED: usize = 4;
const MOST_MERGED: usize = 32;
/// Leveled: how many times larger each merged run is than the one before.
const GROWTH: u64 = 8;
/// Leveled: a first level of this size is costly to rewrite.
const LARGE_LEVEL_BYTES: u64 = 512 << 20;
/// Tiered: sizes within this ratio are similar (Cassandra's are 0.5 to 1.5 times their mean).
const SIMILAR: u64 = 3;
/// Tiered: with more runs than this, some are merged even if no sizes are similar.
const MOST_TIERED_RUNS: usize = 20;
/// With this many runs compaction has fallen behind, and both policies have a merge to make.
pub(crate) const MOST_RUNS: usize = 32;
/// Garbage is cleared once it is one entry in this many.
pub(super) const GARBAGE_SHARE: u64 = 8;

pub(crate) struct Chooser<'a> {
    pub runs: &'a [Run],
    pub oldest_snapshot: Sequence,
    /// The size at which output is cut into tables.
    pub table_bytes: u64,
}

impl Chooser<'_> {
    /// A merge that keeps the runs few.
    pub fn for_shape(&self, policy: Compaction) -> Option<Task> {
        match policy {
            Compaction::Off => None,
            Compaction::Leveled => self.leveled(),
            Compaction::Tiered => self.tiered(),
        }
    }

    /// A merge that clears tombstones and old entries, if they are many.
    pub fn for_garbage(&self, policy: Compaction) -> Option<Task> {
        match policy {
            Compaction::Off => None,
            Compaction::Leveled => self.leveled_garbage(),
            Compaction::Tiered => self.tiered_garbage(),
        }
    }

    /// The newest runs, straight from flushes: what LevelDB calls level 0. The rest are the levels.
    fn flushed(&self) -> usize {
        self.runs.iter().take_while(|run| !run.is_merged).count()
    }

    /// Relieves whichever is furthest over its limit: the flushed runs, or a level.
    fn leveled(&self) -> Option<Task> {
        let flushed = self.flushed();
        let flushed_bytes = self.runs[..flushed].iter().map(Run::bytes).sum::<u64>();
        let level_bytes = self.runs.get(flushed).map_or(0, Run::bytes);
        let enough = enough_flushed(flushed_bytes / flushed.max(1) as u64, level_bytes);
        let flushed_pressure = flushed as f64 / enough as f64;
        let pressure = |level: usize| {
            (self.runs[level].bytes() * GROWTH) as f64 / self.runs[level + 1].bytes() as f64
        };
        let worst = (flushed..self.runs.len().saturating_sub(1))
            .map(|level| (pressure(level), level))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|&(pressure, _)| pressure > flushed_pressure.max(1.0));
        if let Some((_, level)) = worst {
            // After an ingest, small runs may lie under a large one, which each would have rewritten.
            if let Some([upper, a, b]) = self.runs.get(level..level + 3)
                && (a.bytes() + b.bytes()) * GROWTH < upper.bytes()
            {
                return Some(Task::whole_runs(self.runs, level + 1..level + 3));
            }
            // The table that drags in the least of the next level for its size.
            let cost = |table: &LiveTable| {
                let next = &self.runs[level + 1];
                let overlap = &next.tables[next.overlapping(&table.span())];
                overlap.iter().map(|table| table.bytes()).sum::<u64>() * 1024 / table.bytes()
            };
            return Some(self.push_down(self.one_table(level, cost)));
        }
        (flushed >= enough).then(|| self.merge_flushed())
    }

    /// The oldest flushed runs join the first level, or become a new one if that dwarfs them.
    fn merge_flushed(&self) -> Task {
        let flushed = self.flushed();
        let task = Task::whole_runs(self.runs, flushed.saturating_sub(MOST_MERGED)..flushed);
        let joins = |level: &Run| level.bytes() < GROWTH * task.bytes(self.runs);
        if self.runs.get(flushed).is_some_and(joins) { self.push_down(task) } else { task }
    }

    /// Moves garbage one run nearer the oldest, where it vanishes along with what it hides.
    fn leveled_garbage(&self) -> Option<Task> {
        let run = self.run_with_most_garbage()?;
        if run < self.flushed() {
            return Some(self.merge_flushed());
        }
        Some(self.push_down(self.one_table(run, |table| u64::MAX - self.garbage(table))))
    }

    fn one_table(&self, run: usize, cost: impl Fn(&LiveTable) -> u64) -> Task {
        let tables = &self.runs[run].tables;
        let best = (0..tables.len()).min_by_key(|&at| cost(&tables[at])).expect("no run is empty");
        Task::new(vec![(run, best..best + 1)])
    }

    /// Adds the tables of the next older run, if there is one, that the task's tables overlap.
    fn push_down(&self, mut task: Task) -> Task {
        let next = task.target() + 1;
        let Some(run) = self.runs.get(next) else { return task };
        let mut tables = run.overlapping(&span_of(task.tables(self.runs)));
        // A small merge takes in small neighbours, or keys that trickle in would each leave a table.
        let is_small = |bytes: u64| bytes < self.table_bytes / 4;
        if is_small(task.bytes(self.runs)) {
            let is_small_at =
                |at: usize| run.tables.get(at).is_some_and(|table| is_small(table.bytes()));
            tables.start -= usize::from(tables.start > 0 && is_small_at(tables.start - 1));
            tables.end += usize::from(is_small_at(tables.end));
        }
        task.inputs.push((next, tables));
        task
    }

    /// Of the stretches of similar runs, the one whose runs are smallest: it frees most for least work.
    fn tiered(&self) -> Option<Task> {
        let sizes: Vec<u64> = self.runs.iter().map(Run::bytes).collect();
        let similar_from = |start: usize| {
            let (mut least, mut most) = (u64::MAX, 0);
            let is_similar = |&&size: &&u64| {
                (least, most) = (least.min(size), most.max(size));
                most <= least * SIMILAR
            };
            start..start + sizes[start..].iter().take(MOST_MERGED).take_while(is_similar).count()
        };
        let total = |runs: &Range<usize>| sizes[runs.clone()].iter().sum::<u64>();
        // The tier goes by size; within one, the longest stretch wins, and then the oldest.
        let rank = |runs: &Range<usize>| {
            ((total(runs) / runs.len() as u64).ilog(4), MOST_MERGED - runs.len())
        };
        let stretches = (0..sizes.len()).rev().map(similar_from);
        let similar = stretches.filter(|runs| runs.len() >= FEWEST_MERGED).min_by_key(rank);
        let cheapest = || {
            let windows = (FEWEST_MERGED..=sizes.len()).map(|end| end - FEWEST_MERGED..end);
            windows.min_by_key(total).filter(|_| sizes.len() > MOST_TIERED_RUNS)
        };
        similar.or_else(cheapest).map(|runs| Task::whole_runs(self.runs, runs))
    }

    fn tiered_garbage(&self) -> Option<Task> {
        let run = self.run_with_most_garbage()?;
        Some(Task::whole_runs(self.runs, run..self.runs.len().min(run + MOST_MERGED)))
    }

    /// `None` while the store has too little garbage to bother.
    fn run_with_most_garbage(&self) -> Option<usize> {
        let garbage = |run: &Run| run.sum(|table| self.garbage(table));
        let entries: u64 =
            self.runs.iter().map(|run| run.sum(|table| table.properties.entries)).sum();
        let is_much = self.runs.iter().map(garbage).sum::<u64>() * GARBAGE_SHARE >= entries;
        (0..self.runs.len()).max_by_key(|&run| garbage(&self.runs[run])).filter(|_| is_much)
    }

    /// Garbage that a snapshot may need doesn't count, or the same merge would be chosen forever.
    fn garbage(&self, table: &LiveTable) -> u64 {
        if table.properties.newest <= self.oldest_snapshot { table.properties.garbage() } else { 0 }
    }
}

/// How many flushed runs of `run_bytes` each are merged together. A large first level is rewritten
/// only for a quarter of its size, or for twice the usual number.
pub(super) fn enough_flushed(run_bytes: u64, level_bytes: u64) -> usize {
    let most = if level_bytes < LARGE_LEVEL_BYTES { FEWEST_MERGED } else { 2 * FEWEST_MERGED };
    (level_bytes / 4).div_ceil(run_bytes.max(1)).clamp(FEWEST_MERGED as u64, most as u64) as usize
}

/// From the least first key to the greatest last key.
fn span_of<'a>(tables: impl Iterator<Item = &'a LiveTable>) -> KeySpan {
    let (first, last) = tables
        .map(|table| (table.first_key(), table.last_key()))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .expect("a task has a table");
    KeySpan::between(first, last)
}
