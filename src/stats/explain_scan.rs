//! A scan, run by run.

use std::fmt;

use crate::read::{RunScan, ScanOutcome};

/// What a scan did: see [`Iter::explain`](crate::Iter::explain). `Display` prints it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScanExplanation {
    /// How many keys it gave.
    pub keys: u64,
    /// Every run, newest first.
    pub runs: Vec<RunScan>,
}

impl ScanExplanation {
    /// The data blocks that were read from files.
    pub fn block_reads(&self) -> u64 {
        self.runs.iter().map(|run| run.block_reads).sum()
    }

    /// The reads that filters and windows made needless.
    pub fn saved_reads(&self) -> u64 {
        self.runs.iter().map(|run| run.saved_reads).sum()
    }
}

impl fmt::Display for ScanExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<12}{:>6}{:>7}  result", "where", "read", "saved")?;
        for RunScan { file, outcome, block_reads, saved_reads, .. } in &self.runs {
            let result = match outcome {
                ScanOutcome::RangeSkip => "skipped by key range",
                ScanOutcome::WindowSkip => "skipped by its window",
                ScanOutcome::PrefixSkip => "skipped by the prefix filter",
                ScanOutcome::RangeFilterSkip => "skipped by the range filter",
                ScanOutcome::FalsePositive => "read for nothing: a false positive",
                ScanOutcome::Unused => "read for nothing",
                ScanOutcome::Used => "used",
            };
            writeln!(f, "{file:<12}{block_reads:>6}{saved_reads:>7}  {result}")?;
        }
        let (keys, reads, saved) = (self.keys, self.block_reads(), self.saved_reads());
        write!(f, "\nKeys: {keys}. Blocks read: {reads}. Reads saved by filters: {saved}.")
    }
}
