//! A look-up, step by step: the real one, with an observer that takes notes.

use bytes::Bytes;

use crate::env::FileName;
use crate::error::Result;
use crate::filter::in_table::TableFilter;
use crate::filter::policy::FilterKind;
use crate::format::entry::Entry;
use crate::iter::HiddenBy;
use crate::read::{self, Lookup, Observer, Outcome};
use crate::table::FetchedBlock;
use crate::version::{LiveTable, Run};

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
    let mut notes =
        Notes { lookup, runs: 0, steps: Vec::new(), is_tombstone: false, hidden_by: None };
    let value = read::get(lookup, &mut notes, |held| lookup.view.version.context.value(held))?
        .transpose()?;
    let Notes { steps, hidden_by, .. } = notes;
    Ok(Explanation {
        key: Bytes::copy_from_slice(lookup.key),
        hash: lookup.hash,
        steps,
        value,
        hidden_by,
    })
}

struct Notes<'a> {
    lookup: Lookup<'a>,
    runs: usize,
    steps: Vec<Step>,
    /// Of the entry that decided, once there is one.
    is_tombstone: bool,
    hidden_by: Option<HiddenBy>,
}

impl Notes<'_> {
    fn table(&mut self, table: &LiveTable, outcome: Outcome, block: Option<BlockFetch>) {
        let asked = table
            .filter
            .as_ref()
            .filter(|_| self.lookup.use_filters && outcome != Outcome::RangeSkip);
        let (filter, probes) = match asked {
            None => (FilterKind::None, Vec::new()),
            Some(TableFilter::Ribbon(_)) => (FilterKind::Elastic, Vec::new()),
            Some(TableFilter::Bloom(bloom)) => {
                let probe = |bit| Probe { bit: bit as u64, set: bloom.bit(bit) };
                (FilterKind::Bloom, bloom.shape().positions(self.lookup.hash).map(probe).collect())
            }
        };
        self.steps.push(Step::Table(TableStep {
            run: self.runs,
            file: FileName::Table(table.number).to_string(),
            first_key: Bytes::copy_from_slice(table.first_key()),
            last_key: Bytes::copy_from_slice(table.last_key()),
            outcome,
            tombstone: self.is_tombstone,
            filter,
            probes,
            block,
        }));
        self.runs += 1;
    }
}

impl Observer for Notes<'_> {
    fn found(&mut self, entry: Entry, hidden_by: Option<HiddenBy>) {
        (self.is_tombstone, self.hidden_by) = (entry.content.is_tombstone(), hidden_by);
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
        let span = table.index.span(block.index);
        let block = BlockFetch {
            offset: span.start,
            bytes: span.end - span.start,
            cached: !block.was_read,
        };
        self.table(table, outcome, Some(block));
    }
}

impl Explanation {
    pub(super) fn tables(&self) -> impl Iterator<Item = &TableStep> {
        self.steps.iter().filter_map(|step| match step {
            Step::Table(table) => Some(table),
            Step::Memtable { .. } => None,
        })
    }

    /// The data blocks that were read from files.
    pub fn block_reads(&self) -> u64 {
        self.tables().filter(|table| table.block.is_some_and(|block| !block.cached)).count() as u64
    }

    /// The reads that filters made needless.
    pub fn saved_reads(&self) -> u64 {
        self.tables().filter(|table| table.outcome == Outcome::FilterSkip).count() as u64
    }
}
