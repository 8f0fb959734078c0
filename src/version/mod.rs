//! A version: one keyspace's live tables, as sorted runs from newest to oldest.
//!
//! Within a run, tables are in key order and don't overlap. Of two entries for a key, the newer is never
//! in the older run, so a look-up may stop at its first hit. A version never changes: applying a
//! [`Change`] makes the next one.

mod edit;
mod filter_budget;
pub(crate) mod manifest;
pub(crate) mod tombstone_file;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use edit::Change;
pub(crate) use manifest::{ListedFile, ListedKeyspace, Manifest, NOT_THE_LISTED_FILE};
pub(crate) use tombstone_file::TombstoneFile;

use crate::blob::BlobFile;
use crate::error::Result;
use crate::filter::{LineBloom, TableFilter, key_hash};
use crate::format::{Bounds, KeyspaceId, Sequence, abbreviate, count_before};
use crate::options::Settings;
use crate::range_tombstone::RangeTombstones;
use crate::table::{Caching, Found, LiveTable, TableContext};

#[derive(Clone)]
pub(crate) struct Run {
    /// A copy of the run's table if it has just one, as each run of level 0 does. A miss then finds all that
    /// it needs of those runs in one flat array.
    only: Option<LiveTable>,
    pub tables: Arc<[LiveTable]>,
    /// Each table's last key, abbreviated.
    last_keys: Arc<[u64]>,
    /// False for a run of level 0, which a flush made.
    pub is_compacted: bool,
}

impl Run {
    pub fn new(tables: impl Into<Arc<[LiveTable]>>, is_compacted: bool) -> Self {
        let tables: Arc<[LiveTable]> = tables.into();
        let last_keys = tables.iter().map(|table| abbreviate(table.last_key())).collect();
        let only = tables.first().filter(|_| tables.len() == 1).cloned();
        Self { only, tables, last_keys, is_compacted }
    }

    /// The first table that does not end before `key`, or a run's only table.
    #[inline(always)]
    pub fn table_near(&self, key: &[u8], abbreviated: u64) -> Option<&LiveTable> {
        match &self.only {
            None => self.tables.get(self.tables_before(key, abbreviated)),
            only => only.as_ref(),
        }
    }

    /// How many tables end before `key`.
    #[inline(always)]
    fn tables_before(&self, key: &[u8], abbreviated: u64) -> usize {
        count_before(&self.last_keys, abbreviated, |at| self.tables[at].last_key() < key)
    }

    /// The table whose key range holds `key`. `abbreviated` is [`abbreviate`] of that key.
    #[inline(always)]
    pub fn table_for(&self, key: &[u8], abbreviated: u64) -> Option<&LiveTable> {
        self.table_near(key, abbreviated).filter(|table| table.spans(key, abbreviated))
    }

    /// The Bloom filter of a run's only table, if the table's key range holds `key`.
    #[inline(always)]
    pub fn only_bloom_for(&self, key: &[u8], abbreviated: u64) -> Option<&LineBloom> {
        match self.only.as_ref()? {
            table @ LiveTable { filter: Some(TableFilter::Bloom(bloom)), .. } => {
                table.spans(key, abbreviated).then_some(bloom)
            }
            _ => None,
        }
    }

    /// The indexes of the tables whose key ranges overlap `range`.
    pub fn overlapping(&self, range: &Bounds) -> Range<usize> {
        let first = self.tables_before(&range.start, abbreviate(&range.start));
        let starts_in_range = |table: &LiveTable| !range.ends_before(table.first_key());
        first..first + self.tables[first..].partition_point(starts_in_range)
    }

    pub fn sum(&self, measure: impl Fn(&LiveTable) -> u64) -> u64 {
        self.tables.iter().map(measure).sum()
    }

    /// The tables' size on disk.
    pub fn bytes(&self) -> u64 {
        self.sum(|table| table.file.len)
    }

    pub fn check_order(&self) -> Result<()> {
        match self.tables.windows(2).find(|pair| pair[0].last_key() >= pair[1].first_key()) {
            Some(pair) => Err(pair[1].file.damaged(0, "the table overlaps another in its run")),
            None => Ok(()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Version {
    /// Newest first. No run is empty.
    pub runs: Vec<Run>,
    /// The flushed range tombstones that may still hide an entry, and the file of each of their sets.
    pub range_tombstones: RangeTombstones,
    tombstone_files: Vec<Arc<TombstoneFile>>,
    pub settings: Settings,
    pub keyspace: KeyspaceId,
    /// A dropped keyspace's last version is empty, and has this set.
    pub is_dropped: bool,
    pub context: Arc<TableContext>,
}

impl Version {
    pub fn empty(context: Arc<TableContext>, keyspace: KeyspaceId, settings: Settings) -> Self {
        Self {
            runs: Vec::new(),
            range_tombstones: RangeTombstones::default(),
            tombstone_files: Vec::new(),
            settings,
            keyspace,
            is_dropped: false,
            context,
        }
    }

    pub fn check_not_dropped(&self) -> Result<()> {
        if self.is_dropped { Err(self.keyspace.dropped()) } else { Ok(()) }
    }

    pub fn tables(&self) -> impl Iterator<Item = &LiveTable> {
        self.runs.iter().flat_map(|run| run.tables.iter())
    }

    /// Yields `(index of the run, index in that run, table)` for each table.
    pub fn indexed_tables(&self) -> impl Iterator<Item = (usize, usize, &LiveTable)> {
        let runs = self.runs.iter().enumerate();
        runs.flat_map(|(run, Run { tables, .. })| {
            tables.iter().enumerate().map(move |(at, table)| (run, at, table))
        })
    }

    /// The tables' size on disk.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum()
    }

    /// The sequence of the newest entry in any table.
    pub fn newest(&self) -> Sequence {
        self.tables().map(|table| table.properties.newest).max().unwrap_or(0)
    }

    /// The blob files that the tables point into, by number, each with the bytes of it that they use.
    pub fn blob_files(&self) -> BTreeMap<u64, (&Arc<BlobFile>, u64)> {
        let mut files = BTreeMap::new();
        for table in self.tables() {
            for (file, &bytes) in table.blob_files.iter().zip(table.properties.blob_bytes.values())
            {
                let (_, used) = files.entry(file.number).or_insert((file, 0u64));
                *used = used.saturating_add(bytes);
            }
        }
        files
    }

    /// The tables in these runs whose key ranges and filters admit `key`, newest first.
    pub fn tables_for(&self, runs: Range<usize>, key: &[u8]) -> impl Iterator<Item = &LiveTable> {
        let (abbreviated, hash) = (abbreviate(key), key_hash(key));
        let tables = self.runs[runs].iter().filter_map(move |run| run.table_for(key, abbreviated));
        tables.filter(move |table| table.may_contain(hash))
    }

    /// False if no run from `first_run` on has `key`. It reads no block.
    pub fn may_contain(&self, first_run: usize, key: &[u8]) -> bool {
        self.tables_for(first_run..self.runs.len(), key).next().is_some()
    }

    /// Whether a run older than `run` has an entry of `key`. It may read blocks.
    pub fn has_older(&self, run: usize, key: &[u8]) -> Result<bool> {
        Ok(self.find_newer(run + 1..self.runs.len(), key, 0, Sequence::MAX)?.is_some())
    }

    /// The sequence of the newest entry of `key` in these runs that is newer than `after`, and no
    /// newer than `up_to`. These reads are not counted, and bypass the block cache.
    pub fn find_newer(
        &self,
        runs: Range<usize>,
        key: &[u8],
        after: Sequence,
        up_to: Sequence,
    ) -> Result<Option<Sequence>> {
        for table in self.tables_for(runs, key).filter(|table| table.properties.newest > after) {
            let block = table.fetch_block_for(key, Caching::Bypass)?;
            if let Found::Entry(entry) = block.find(key, up_to)? {
                return Ok(Some(entry.sequence).filter(|&found| found > after));
            }
        }
        Ok(None)
    }
}
