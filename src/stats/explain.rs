//! `explain`: a look-up step by step, or a scan run by run. It is the real read, with its steps recorded.

use std::fmt;

use bytes::Bytes;

use crate::env::FileName;
use crate::error::Result;
use crate::filter::{FilterKind, TableFilter};
use crate::format::{Entry, HiddenBy};
use crate::read::{self, Lookup, Observer, Outcome, RunScan, ScanOutcome};
use crate::table::{FetchedBlock, LiveTable, OwnedValue};
use crate::version::Run;

/// What a look-up did. `Display` prints it, and `{:#}` adds the bits that were probed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// The key that was asked for.
    pub key: Bytes,
    /// The key's hash, which every filter was asked about.
    pub hash: u64,
    /// Each memtable and run that the look-up reached, newest first.
    pub steps: Vec<Step>,
    /// What [`Db::get`](crate::Db::get) gives.
    pub value: Option<Bytes>,
    /// If the last step found an entry and there is no value all the same, the reason.
    pub hidden_by: Option<HiddenBy>,
}

/// One place that a look-up tried.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// A memtable.
    #[non_exhaustive]
    Memtable {
        /// Whether it has the key or its tombstone, which ends the look-up.
        hit: bool,
        /// Whether that is a tombstone.
        tombstone: bool,
    },
    /// A run, by way of the one table in it that could hold the key.
    Table(TableStep),
}

/// What one run's table said.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableStep {
    /// The run, from 0 for the newest.
    pub run: usize,
    /// The table's file name. After a range skip, this is the run's next table in key order, or its last.
    pub file: String,
    /// The table's least key.
    pub first_key: Bytes,
    /// The table's greatest key.
    pub last_key: Bytes,
    /// What came of it.
    pub outcome: Outcome,
    /// Whether a hit was a tombstone.
    pub tombstone: bool,
    /// The kind of filter that was asked, which is `None` if none was.
    pub filter: FilterKind,
    /// The bits that a Bloom filter probed. An elastic filter has no bits of a key's own to show.
    pub probes: Vec<Probe>,
    /// The data block, if one was fetched.
    pub block: Option<BlockFetch>,
}

/// One bit of a Bloom filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// Its position in the filter.
    pub bit: u64,
    /// Whether it is 1. A single 0 proves the key absent.
    pub set: bool,
}

/// A data block that a look-up fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockFetch {
    /// Where it starts in the file.
    pub offset: u64,
    /// Its length there.
    pub bytes: u64,
    /// Whether it came from the block cache, and so is not counted as a read.
    pub cached: bool,
}

pub(crate) fn explain(lookup: Lookup) -> Result<Explanation> {
    let mut recorder = Recorder { lookup, steps: Vec::new(), is_tombstone: false, hidden_by: None };
    let found = read::get(lookup, &mut recorder, OwnedValue::new)?;
    let value = found.map(|value| value.read(&lookup.view.version.context)).transpose()?;
    let Recorder { steps, hidden_by, .. } = recorder;
    let key = Bytes::copy_from_slice(lookup.key);
    Ok(Explanation { key, hash: lookup.hash, steps, value, hidden_by })
}

struct Recorder<'a> {
    lookup: Lookup<'a>,
    steps: Vec<Step>,
    /// Whether the look-up has found an entry, and that entry is a tombstone.
    is_tombstone: bool,
    hidden_by: Option<HiddenBy>,
}

impl Recorder<'_> {
    fn table(&mut self, table: &LiveTable, outcome: Outcome, block: Option<BlockFetch>) {
        let was_asked = self.lookup.use_filters && outcome != Outcome::RangeSkip;
        let (filter, probes) = match &table.filter {
            Some(TableFilter::Bloom(bloom)) if was_asked => {
                let probe = |bit| Probe { bit: bit as u64, set: bloom.bit(bit) };
                (FilterKind::Bloom, bloom.shape().positions(self.lookup.hash).map(probe).collect())
            }
            Some(TableFilter::Ribbon(_)) if was_asked => (FilterKind::Elastic, Vec::new()),
            _ => (FilterKind::None, Vec::new()),
        };
        self.steps.push(Step::Table(TableStep {
            run: table_steps(&self.steps).count(),
            file: FileName::Table(table.number).to_string(),
            first_key: Bytes::copy_from_slice(table.first_key()),
            last_key: Bytes::copy_from_slice(table.last_key()),
            outcome,
            tombstone: self.is_tombstone,
            filter,
            probes,
            block,
        }));
    }
}

impl Observer for Recorder<'_> {
    fn found(&mut self, entry: Entry, hidden_by: Option<HiddenBy>) {
        (self.is_tombstone, self.hidden_by) = (entry.value.is_tombstone(), hidden_by);
    }

    fn memtable(&mut self, hit: bool) {
        self.steps.push(Step::Memtable { hit, tombstone: self.is_tombstone });
    }

    fn skipped(&mut self, run: &Run, table: Option<&LiveTable>, outcome: Outcome) {
        let next = || run.tables.iter().find(|table| table.first_key() > self.lookup.key);
        let table = table.or_else(next).or(run.tables.last()).expect("no run is empty");
        self.table(table, outcome, None);
    }

    fn fetched(&mut self, table: &LiveTable, block: &FetchedBlock, outcome: Outcome) {
        let frame = table.index.frame(block.index);
        let bytes = frame.end - frame.start;
        let fetch = BlockFetch { offset: frame.start, bytes, cached: !block.was_read };
        self.table(table, outcome, Some(fetch));
    }
}

fn table_steps(steps: &[Step]) -> impl Iterator<Item = &TableStep> {
    steps.iter().filter_map(|step| match step {
        Step::Table(table) => Some(table),
        Step::Memtable { .. } => None,
    })
}

impl Explanation {
    /// The data blocks that were read from files.
    pub fn block_reads(&self) -> u64 {
        let blocks = table_steps(&self.steps).filter_map(|table| table.block);
        blocks.filter(|block| !block.cached).count() as u64
    }

    /// The reads that filters made needless.
    pub fn saved_reads(&self) -> u64 {
        table_steps(&self.steps).filter(|table| table.outcome == Outcome::FilterSkip).count() as u64
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = first_column_width(table_steps(&self.steps).map(|table| &table.file));
        let mut row = |place: &str, range: &str, filter: &str, block: &str, result: &str| {
            writeln!(f, "{place:<width$}{range:<9}{filter:<11}{block:<10}{result}")
        };
        let found = match self.hidden_by {
            None => "found",
            Some(HiddenBy::Tombstone) => "tombstone: the key is deleted",
            Some(HiddenBy::Deadline) => "found, but its deadline has passed",
            Some(HiddenBy::RangeDelete) => "found, but a later range tombstone hides it",
        };
        row("where", "range", "filter", "block", "result")?;
        for step in &self.steps {
            if let &Step::Memtable { hit, .. } = step {
                row("memtable", "-", "-", "-", if hit { found } else { "not there" })?;
            }
        }
        for table in table_steps(&self.steps) {
            let maybe = if table.filter == FilterKind::None { "not asked" } else { "maybe" };
            let (range, filter, result) = match table.outcome {
                Outcome::RangeSkip => ("outside", "-", "skipped"),
                Outcome::FilterSkip => ("inside", "absent", "skipped: a read saved"),
                Outcome::FalsePositive => ("inside", maybe, "not there: a false positive"),
                Outcome::UnfilteredMiss => ("inside", maybe, "not there"),
                Outcome::TooNew => ("inside", maybe, "too new for this reader"),
                Outcome::Hit => ("inside", maybe, found),
            };
            let block = table.block.map(|block| if block.cached { "cached" } else { "read" });
            row(&table.file, range, filter, block.unwrap_or("-"), result)?;
        }
        if f.alternate() {
            writeln!(f, "\nThe key's hash is {:#018x}. Bits probed:", self.hash)?;
            let show = |probe: &Probe| format!("{}={}", probe.bit, u8::from(probe.set));
            for table in table_steps(&self.steps).filter(|table| !table.probes.is_empty()) {
                let bits: Vec<_> = table.probes.iter().map(show).collect();
                writeln!(f, "{:<width$}{}", table.file, bits.join(" "))?;
            }
        }
        let verdict = if self.value.is_some() { "Found" } else { "Not found" };
        let (reads, saved) = (self.block_reads(), self.saved_reads());
        write!(f, "\n{verdict}. Blocks read: {reads}. Reads saved by filters: {saved}.")
    }
}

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
    /// [`WindowSkip`](crate::ScanOutcome::WindowSkip) says what a window is.
    pub fn saved_reads(&self) -> u64 {
        self.runs.iter().map(|run| run.saved_reads).sum()
    }
}

impl fmt::Display for ScanExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = first_column_width(self.runs.iter().map(|run| &run.file));
        writeln!(f, "{:<width$}{:>6}{:>7}  result", "where", "read", "saved")?;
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
            writeln!(f, "{file:<width$}{block_reads:>6}{saved_reads:>7}  {result}")?;
        }
        let (keys, reads, saved) = (self.keys, self.block_reads(), self.saved_reads());
        write!(f, "\nKeys: {keys}. Blocks read: {reads}. Reads saved by filters: {saved}.")
    }
}

/// The first column holds file names, so it is as wide as the longest needs.
fn first_column_width<'a>(files: impl Iterator<Item = &'a String>) -> usize {
    files.map(|file| file.len() + 2).fold(12, usize::max)
}
