//! Picking the compaction that keeps a keyspace's runs few. It is a pure function of their sizes and key ranges.

use std::ops::Range;

use super::{Job, Reason};
use crate::format::Bounds;
use crate::options::Compaction;
use crate::table::LiveTable;
use crate::version::Run;

/// Both policies compact this many runs at a time: enough to be worth it, and few enough to stream.
const MIN_INPUT_RUNS: usize = 4;
const MAX_INPUT_RUNS: usize = 32;
/// Leveled: each level is this many times larger than the one before.
const GROWTH: u64 = 8;
/// Leveled: a first level of this size is costly to rewrite.
const LARGE_LEVEL_BYTES: u64 = 512 << 20;
/// Tiered: sizes within this ratio are similar. (Cassandra's are 0.5 to 1.5 times their mean.)
const SIMILAR: u64 = 3;
/// Tiered: with more runs than this, some are compacted even if no sizes are similar.
const MAX_TIERED_RUNS: usize = 20;
/// With this many runs, compaction has fallen behind, and writers wait. Both policies then always pick a job.
pub(crate) const MAX_RUNS: usize = 32;

pub(crate) struct Picker<'a> {
    pub runs: &'a [Run],
    /// The size at which a compaction's output is cut into tables.
    pub table_bytes: u64,
}

impl Picker<'_> {
    pub fn pick(&self, policy: Compaction) -> Option<Job> {
        match policy {
            Compaction::Off => None,
            Compaction::Leveled => self.leveled(),
            Compaction::Tiered => self.tiered(),
        }
    }

    /// Level 0 is the newest runs, which came straight from flushes. Each later run is one level. This relieves
    /// whichever level is furthest over its limit.
    fn leveled(&self) -> Option<Job> {
        let level_0 = self.runs.iter().take_while(|run| !run.is_compacted).count();
        let average_bytes =
            self.runs[..level_0].iter().map(Run::bytes).sum::<u64>() / level_0.max(1) as u64;
        let trigger = level_0_trigger(average_bytes, self.runs.get(level_0).map_or(0, Run::bytes));
        let score = |run: usize| {
            (self.runs[run].bytes() * GROWTH) as f64 / self.runs[run + 1].bytes() as f64
        };
        let worst = (level_0..self.runs.len().saturating_sub(1))
            .map(|run| (score(run), run))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|&(score, _)| score > (level_0 as f64 / trigger as f64).max(1.0));
        match worst {
            Some((_, run)) => Some(self.compact_level(run)),
            None => (level_0 >= trigger).then(|| self.compact_level_0(level_0)),
        }
    }

    /// The oldest runs of level 0 join the next level, or become a new level if that one is far larger.
    fn compact_level_0(&self, level_0: usize) -> Job {
        let job = Job::whole_runs(self.runs, level_0.saturating_sub(MAX_INPUT_RUNS)..level_0);
        let joins = |level: &Run| level.bytes() < GROWTH * job.bytes(self.runs);
        if self.runs.get(level_0).is_some_and(joins) { self.with_next_level(job) } else { job }
    }

    /// Pushes down the table of a level that overlaps the least of the next level, for its size.
    fn compact_level(&self, run: usize) -> Job {
        // After an ingest, small runs may lie under a large one. Compact the small runs together,
        // or the large run would be rewritten once for each.
        if let Some([upper, a, b]) = self.runs.get(run..run + 3)
            && (a.bytes() + b.bytes()) * GROWTH < upper.bytes()
        {
            return Job::whole_runs(self.runs, run + 1..run + 3);
        }
        let (tables, next) = (&self.runs[run].tables, &self.runs[run + 1]);
        let overlap = |table: &LiveTable| {
            let overlapping = &next.tables[next.overlapping(&table.key_range())];
            overlapping.iter().map(|table| table.file.len).sum::<u64>()
        };
        let best = (0..tables.len())
            .min_by_key(|&at| overlap(&tables[at]) * 1024 / tables[at].file.len)
            .expect("no run is empty");
        self.with_next_level(Job::one_table(run, best, Reason::Shape))
    }

    /// Adds the tables of the next older run that the job's tables overlap.
    fn with_next_level(&self, mut job: Job) -> Job {
        let (next, run) = (job.target() + 1, &self.runs[job.target() + 1]);
        let first = job.tables(self.runs).map(|table| table.first_key()).min().unwrap_or_default();
        let last = job.tables(self.runs).map(|table| table.last_key()).max().unwrap_or_default();
        let mut tables = run.overlapping(&Bounds::between(first, last));
        // A small job takes in small neighbours, or keys that trickle in would each leave a table.
        let is_small = |bytes: u64| bytes < self.table_bytes / 4;
        if is_small(job.bytes(self.runs)) {
            let is_small_at =
                |at: usize| run.tables.get(at).is_some_and(|table| is_small(table.file.len));
            tables.start -= usize::from(tables.start > 0 && is_small_at(tables.start - 1));
            tables.end += usize::from(is_small_at(tables.end));
        }
        job.inputs.push((next, tables));
        job
    }

    /// Among adjacent runs of similar size, picks the smallest: they free the most runs for the least work.
    fn tiered(&self) -> Option<Job> {
        let sizes: Vec<u64> = self.runs.iter().map(Run::bytes).collect();
        let similar_from = |start: usize| {
            let (mut least, mut most) = (u64::MAX, 0);
            let is_similar = |&&size: &&u64| {
                (least, most) = (least.min(size), most.max(size));
                most <= least * SIMILAR
            };
            start..start + sizes[start..].iter().take(MAX_INPUT_RUNS).take_while(is_similar).count()
        };
        let total = |runs: &Range<usize>| sizes[runs.clone()].iter().sum::<u64>();
        // The smallest tier wins. Within a tier, the most runs win, and then the oldest.
        let rank = |runs: &Range<usize>| {
            ((total(runs) / runs.len() as u64).ilog(4), MAX_INPUT_RUNS - runs.len())
        };
        let tiers = (0..sizes.len()).rev().map(similar_from);
        let similar = tiers.filter(|runs| runs.len() >= MIN_INPUT_RUNS).min_by_key(rank);
        let cheapest = || {
            let windows = (MIN_INPUT_RUNS..=sizes.len()).map(|end| end - MIN_INPUT_RUNS..end);
            windows.min_by_key(total).filter(|_| sizes.len() > MAX_TIERED_RUNS)
        };
        similar.or_else(cheapest).map(|runs| Job::whole_runs(self.runs, runs))
    }

    /// Picks the newest runs for a compaction that speeds up scans. Each read that scans have
    /// wasted allows the job to rewrite one block.
    pub fn for_scans(&self, wasted_reads: u64) -> Option<Job> {
        const BLOCK_BYTES: u64 = 4096;
        /// A job of more full tables than this would keep more urgent ones waiting.
        const MAX_TABLES: u64 = 16;
        let mut budget = (wasted_reads * BLOCK_BYTES).min(MAX_TABLES * self.table_bytes);
        let mut count = 0;
        while let Some(left) = self.runs.get(count).and_then(|run| budget.checked_sub(run.bytes()))
        {
            budget = left;
            count += 1;
        }
        (count > 1).then(|| Job { reason: Reason::Scans, ..Job::whole_runs(self.runs, 0..count) })
    }
}

/// How many runs of `run_bytes` each gather in level 0 before they are compacted. A large next level is
/// rewritten only for a quarter of its size, or for twice the usual number of runs.
pub(super) fn level_0_trigger(run_bytes: u64, level_bytes: u64) -> usize {
    let most = if level_bytes < LARGE_LEVEL_BYTES { MIN_INPUT_RUNS } else { 2 * MIN_INPUT_RUNS };
    (level_bytes / 4).div_ceil(run_bytes.max(1)).clamp(MIN_INPUT_RUNS as u64, most as u64) as usize
}
