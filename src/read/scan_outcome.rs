//! What became of each run in a scan, for the counters and for an explanation.

use super::scan_plan::{Plan, PlannedRun};
use crate::counters::{Counter, Counters};
use crate::env::FileName;
use crate::format::key::KeySpan;
use crate::iter::{Cursor, Work};
use crate::version::Version;

/// What became of one run in a scan. [`Stats`](crate::Stats) counts these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScanOutcome {
    /// By its key ranges and index, the run has nothing in the range, or nothing before the scan stopped.
    RangeSkip,
    /// The range lies within one prefix, and what follows the prefix lies outside the table's window.
    /// This is a kind of range skip.
    WindowSkip,
    /// The range lies within one prefix, and the table's filter said that no key has it.
    PrefixSkip,
    /// The range filter said that there is no key in the range, or none before the scan stopped.
    RangeFilterSkip,
    /// A filter said maybe, a block was fetched, and it had nothing for the scan.
    FalsePositive,
    /// A block was fetched for nothing, and no filter was to blame.
    Unused,
    /// The scan took an entry from it, whether or not that was visible.
    Used,
}

/// One run's part in a scan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunScan {
    /// The run, from 0 for the newest.
    pub run: usize,
    /// The file name of its first table that overlaps the range, or else of the nearest.
    pub file: String,
    /// What came of it.
    pub outcome: ScanOutcome,
    /// Its data blocks that were read from files.
    pub block_reads: u64,
    /// How many more would have been fetched with filters off.
    pub saved_reads: u64,
}

/// The cursors of a scan's two ends, if they were opened. The last ones are the runs that it reads.
type Ends<'a> = [Option<&'a [Cursor]>; 2];

impl PlannedRun {
    /// Of a run that was to be read, given its cursor at each open end.
    #[inline]
    fn outcome<'a>(&self, cursors: impl Iterator<Item = &'a Cursor>) -> (ScanOutcome, Work) {
        let (mut work, mut is_used, mut is_empty) = (Work::default(), false, true);
        for cursor in cursors {
            work += cursor.work;
            is_used |= cursor.passed > 0;
            is_empty &= cursor.key().is_none();
        }
        let outcome = if work.fetches == 0 {
            if work.saved_reads > 0 { ScanOutcome::RangeFilterSkip } else { ScanOutcome::RangeSkip }
        } else if is_used {
            ScanOutcome::Used
        } else if work.asked_filter || self.has_prefix_maybe && is_empty {
            ScanOutcome::FalsePositive
        } else {
            ScanOutcome::Unused
        };
        (outcome, work)
    }
}

impl Plan {
    /// Each run with its outcome and cost.
    #[inline]
    fn outcomes(&self, ends: Ends) -> impl Iterator<Item = (usize, ScanOutcome, Work)> {
        let mut from_last = self.to_read().count() + 1;
        self.0.iter().map(move |run| {
            let ends = ends.iter().flatten();
            let (outcome, work) = match run.skip {
                // A span that a table has nothing of lies within one of its blocks.
                Some(skip) => (skip, Work { saved_reads: ends.count() as i32, ..Work::default() }),
                None => {
                    from_last -= 1;
                    run.outcome(ends.map(|cursors| &cursors[cursors.len() - from_last]))
                }
            };
            (run.run, outcome, work)
        })
    }

    /// Counts what [`Self::new`] could not know.
    #[inline]
    pub fn count(&self, counters: &Counters, ends: Ends) {
        if matches!(ends, [None, None]) {
            return;
        }
        let (mut saved_reads, mut runs) = (0, [0; ScanOutcome::Used as usize + 1]);
        for (_, outcome, work) in self.outcomes(ends) {
            saved_reads += work.saved_reads as u64;
            runs[outcome as usize] += 1;
        }
        let counters = counters.local();
        counters.add(Counter::ScanSavedReads, saved_reads);
        for (outcome, counter) in [
            (ScanOutcome::RangeSkip, Counter::ScanRangeSkips),
            (ScanOutcome::RangeFilterSkip, Counter::ScanRangeFilterSkips),
            (ScanOutcome::FalsePositive, Counter::ScanFalsePositives),
            (ScanOutcome::Unused, Counter::ScanRunsUnused),
            (ScanOutcome::Used, Counter::ScanRunsUsed),
        ] {
            counters.add(counter, runs[outcome as usize]);
        }
    }

    /// All the version's runs.
    pub fn describe(&self, version: &Version, span: &KeySpan, ends: Ends) -> Vec<RunScan> {
        let mut planned = self.outcomes(ends).peekable();
        let describe = |run: usize| {
            let all = &version.runs[run];
            let table = &all.tables[all.overlapping(span).start.min(all.tables.len() - 1)];
            let skipped = (run, ScanOutcome::RangeSkip, Work::default());
            let (_, outcome, work) = planned.next_if(|planned| planned.0 == run).unwrap_or(skipped);
            let file = FileName::Table(table.number).to_string();
            let (block_reads, saved_reads) = (work.block_reads, work.saved_reads as u64);
            RunScan { run, file, outcome, block_reads, saved_reads }
        };
        (0..version.runs.len()).map(describe).collect()
    }
}
