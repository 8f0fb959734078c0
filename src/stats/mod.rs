//! What a keyspace holds, and what it has done since the store was opened.

mod explain;

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use explain::explain;
pub use explain::{BlockFetch, Explanation, Probe, ScanExplanation, Step, TableStep};

use crate::counters::Counter::*;
use crate::counters::{self, Counter, Counters, Outcome, ScanOutcome};
use crate::filter::FilterPolicy;
use crate::format::Compression;
use crate::options::Compaction;
use crate::read::SuperVersion;
use crate::table::LiveTable;
use crate::version::Run;

/// A keyspace's shape, and its counters since the store was opened. `Display` prints them as a table.
/// The cache's size, the syncs, the waits, the stalls, and all from `commits` on are the whole store's.
///
/// For each run that a look-up reaches, exactly one of `range_skips`, `filter_skips`,
/// `false_positives`, `unfiltered_misses`, `table_hits` and `too_new` goes up. So for the same `get`s
/// on the same files with no block cache, **`block_reads` with filters off = `block_reads` +
/// `filter_skips` with filters on**.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The filter policy in force.
    pub filter: FilterPolicy,
    /// The compaction policy in force.
    pub compaction: Compaction,
    /// The compression of new tables.
    pub compression: Compression,

    /// Live tables.
    pub tables: u64,
    /// Sorted runs. A look-up tries at most one table in each.
    pub runs: u64,
    /// Each run, newest first.
    pub by_run: Vec<RunStats>,
    /// The live tables' size on disk.
    pub table_bytes: u64,
    /// Blob files, which hold the large values.
    pub value_files: u64,
    /// Their size on disk, with the dead values that are still in them.
    pub value_file_bytes: u64,
    /// The memory that the tables' filters take.
    pub filter_bytes: u64,
    /// The memory that the tables' indexes take.
    pub index_bytes: u64,
    /// The memory that memtables take.
    pub memtable_bytes: u64,
    /// The memory that the block cache takes.
    pub cache_bytes: u64,

    /// Keys looked up, by any call.
    pub gets: u64,
    /// Look-ups that ended in a memtable.
    pub memtable_hits: u64,
    /// Runs skipped because the key is outside their tables' key ranges.
    pub range_skips: u64,
    /// Runs skipped because a filter said that the key is absent: **the saved reads**.
    pub filter_skips: u64,
    /// Blocks fetched in vain after a filter said maybe.
    pub false_positives: u64,
    /// Blocks fetched in vain with no filter asked.
    pub unfiltered_misses: u64,
    /// Look-ups that ended in a table, on a value or a tombstone.
    pub table_hits: u64,
    /// Tables that had the key, but only from after the snapshot being read.
    pub too_new: u64,
    /// Data blocks that look-ups took from a file or its memory mapping, and not from the block
    /// cache.
    pub block_reads: u64,
    /// Look-ups by how many blocks each read, up to the last bucket in use.
    pub reads_per_get: Vec<ReadsBucket>,
    /// Blocks that look-ups and scans found in the block cache.
    pub cache_hits: u64,
    /// Blocks that look-ups and scans sought in the block cache and did not find.
    pub cache_misses: u64,

    /// Iterators made.
    pub scans: u64,
    /// Runs that scans skipped by key range, or never got to.
    pub scan_range_skips: u64,
    /// Of those, the ones that a table's *window* ruled out. That is the range of what follows the
    /// prefix in the table's keys: see [`FilterPolicy::prefix_until`].
    pub scan_window_skips: u64,
    /// Runs that scans skipped by filter: the sum of the next two.
    pub scan_filter_skips: u64,
    /// Runs skipped because a filter said that no key has the scan's prefix.
    pub scan_prefix_skips: u64,
    /// Runs skipped by a range filter.
    pub scan_range_filter_skips: u64,
    /// Runs that scans read: the sum of the next two. These are counted when a scan ends or is dropped.
    pub scan_runs_read: u64,
    /// Runs that a scan took an entry from.
    pub scan_runs_used: u64,
    /// Runs that were read for nothing.
    pub scan_runs_wasted: u64,
    /// Of those, the ones where a filter said maybe.
    pub scan_false_positives: u64,
    /// The reads that filters and windows saved. With no block cache, **`scan_block_reads` with
    /// filters off = `scan_block_reads` + `scan_saved_reads` with filters on**. That holds for
    /// scans from one end of the same tables. Range deletes and long stretches of deleted keys can
    /// upset it, because a scan skips those unread.
    pub scan_saved_reads: u64,
    /// Data blocks that scans took from a file or its memory mapping.
    pub scan_block_reads: u64,
    /// Large values that look-ups and scans took from blob files. These are not block reads.
    pub value_reads: u64,

    /// Puts, deletes and range deletes, by any call.
    pub writes: u64,
    /// The bytes of keys and values that were written.
    pub user_bytes_written: u64,
    /// The bytes appended to logs, with the large values that went straight to blob files.
    pub log_bytes_written: u64,
    /// The bytes that flushes and ingests wrote, blob files and manifests included.
    pub flush_bytes_written: u64,
    /// The bytes that compactions wrote, blob files and manifests included.
    pub compaction_bytes_written: u64,
    /// Syncs of the log. Concurrent callers share one.
    pub syncs: u64,
    /// Memtables flushed.
    pub flushes: u64,
    /// Compactions made.
    pub compactions: u64,
    /// Writes that waited for a memtable to be flushed.
    pub flush_waits: u64,
    /// Writes that were held back because compaction had fallen behind.
    pub stalls: u64,
    /// The time that those were held.
    pub stall_time: Duration,

    /// Transactions that committed.
    pub commits: u64,
    /// Attempts at a transaction that ended in a conflict.
    pub conflicts: u64,
    /// Live snapshots and transactions. They keep on disk what they see.
    pub snapshots: u64,
    /// The age of the oldest of them, in whole seconds.
    pub oldest_snapshot_age: Option<Duration>,
    /// Whether a failure has stopped all writes: see [`Error::Poisoned`](crate::Error::Poisoned).
    pub poisoned: bool,
}

/// One sorted run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunStats {
    /// Its tables.
    pub tables: u64,
    /// Their size on disk.
    pub bytes: u64,
    /// Distinct keys, deleted ones included. Other runs may hold the same keys.
    pub keys: u64,
    /// The keys that it marks as deleted.
    pub tombstones: u64,
    /// The memory that its filters take.
    pub filter_bytes: u64,
    /// What its filters' sizes predict, or `None` if it has none.
    pub predicted_false_positive_rate: Option<f64>,
}

/// One bar of the histogram of block reads per look-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadsBucket {
    /// The fewest reads that count here.
    pub min_reads: u64,
    /// The most reads that count here.
    pub max_reads: u64,
    /// Look-ups that read so many.
    pub gets: u64,
}

fn ratio(part: f64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part / whole as f64)
}

impl Stats {
    /// Of the look-ups' probes for keys that a table lacks, the share that said maybe. `None` before
    /// any such probe.
    pub fn measured_false_positive_rate(&self) -> Option<f64> {
        ratio(self.false_positives as f64, self.false_positives + self.filter_skips)
    }

    /// What the filters' sizes predict for that rate, if look-ups reach all runs alike. `None` if no
    /// table has a filter.
    pub fn predicted_false_positive_rate(&self) -> Option<f64> {
        let rates = self.by_run.iter().filter_map(|run| run.predicted_false_positive_rate);
        ratio(rates.clone().sum(), rates.count() as u64)
    }

    /// Bytes written to all of the store's files, for each byte of keys and values. `None` before
    /// any write.
    pub fn write_amplification(&self) -> Option<f64> {
        let written =
            self.log_bytes_written + self.flush_bytes_written + self.compaction_bytes_written;
        ratio(written as f64, self.user_bytes_written)
    }

    /// Sums up one or more keyspaces. `shared` are the store's own counters.
    pub(crate) fn of(
        views: &[Arc<SuperVersion>],
        shared: &Counters,
        (snapshots, oldest_age): (u64, Option<Duration>),
        poisoned: bool,
    ) -> Self {
        let mut by_run = Vec::new();
        let (mut index_bytes, mut memtable_bytes) = (0, 0);
        // Each blob file's size by its number, since many tables may refer to one file.
        let mut blob_files = BTreeMap::new();
        for view in views {
            by_run.extend(view.version.runs.iter().map(RunStats::of));
            for table in view.version.tables() {
                index_bytes += table.index.bytes();
                blob_files.extend(table.blob_files.iter().map(|file| (file.number, file.len())));
            }
            for memtable in &view.memtables {
                memtable_bytes += memtable.bytes() as u64;
                blob_files.extend(memtable.blob_file.get().map(|file| (file.number, file.len())));
            }
        }
        let totals = counters::totals(views.iter().map(|view| view.counters()).chain([shared]));
        let total = |counter: Counter| totals[counter as usize];
        let scanned = |outcome: ScanOutcome| totals[ScanOutcomes as usize + outcome as usize];
        let prefix_skips = scanned(ScanOutcome::PrefixSkip);
        let wasted = scanned(ScanOutcome::Unused) + scanned(ScanOutcome::FalsePositive);
        let mut reads_per_get = Vec::new();
        for (bucket, &gets) in totals[GetsByReads as usize..].iter().enumerate() {
            let limit = 1 << bucket;
            reads_per_get.push(ReadsBucket { min_reads: limit / 2, max_reads: limit - 1, gets });
        }
        while reads_per_get.pop_if(|bucket| bucket.gets == 0).is_some() {}
        Self {
            filter: views[0].version.settings.filter,
            compaction: views[0].version.settings.compaction,
            compression: views[0].version.settings.compression,
            tables: by_run.iter().map(|run| run.tables).sum(),
            runs: by_run.len() as u64,
            table_bytes: by_run.iter().map(|run| run.bytes).sum(),
            filter_bytes: by_run.iter().map(|run| run.filter_bytes).sum(),
            by_run,
            value_files: blob_files.len() as u64,
            value_file_bytes: blob_files.values().sum(),
            index_bytes,
            memtable_bytes,
            cache_bytes: views[0].version.context.cached_bytes(),
            gets: reads_per_get.iter().map(|bucket| bucket.gets).sum(),
            memtable_hits: total(MemtableHits),
            range_skips: totals[Outcome::RangeSkip as usize],
            filter_skips: totals[Outcome::FilterSkip as usize],
            false_positives: totals[Outcome::FalsePositive as usize],
            unfiltered_misses: totals[Outcome::UnfilteredMiss as usize],
            table_hits: totals[Outcome::Hit as usize],
            too_new: totals[Outcome::TooNew as usize],
            block_reads: total(BlockReads),
            reads_per_get,
            cache_hits: total(CacheHits),
            cache_misses: total(CacheMisses),
            scans: total(Scans),
            scan_range_skips: scanned(ScanOutcome::RangeSkip) + scanned(ScanOutcome::WindowSkip),
            scan_window_skips: scanned(ScanOutcome::WindowSkip),
            scan_filter_skips: prefix_skips + scanned(ScanOutcome::RangeFilterSkip),
            scan_prefix_skips: prefix_skips,
            scan_range_filter_skips: scanned(ScanOutcome::RangeFilterSkip),
            scan_runs_read: scanned(ScanOutcome::Used) + wasted,
            scan_runs_used: scanned(ScanOutcome::Used),
            scan_runs_wasted: wasted,
            scan_saved_reads: total(ScanSavedReads),
            scan_false_positives: scanned(ScanOutcome::FalsePositive),
            scan_block_reads: total(ScanBlockReads),
            value_reads: total(BlobReads),
            writes: total(Writes),
            user_bytes_written: total(UserBytes),
            log_bytes_written: total(LogBytes),
            flush_bytes_written: total(FlushBytes),
            compaction_bytes_written: total(CompactionBytes),
            syncs: total(Syncs),
            flushes: total(Flushes),
            compactions: total(Compactions),
            flush_waits: total(FlushWaits),
            stalls: total(Stalls),
            stall_time: Duration::from_nanos(total(StallNanos)),
            commits: total(Commits),
            conflicts: total(Conflicts),
            snapshots,
            oldest_snapshot_age: oldest_age.map(|age| Duration::from_secs(age.as_secs())),
            poisoned,
        }
    }
}

impl RunStats {
    fn of(run: &Run) -> Self {
        let (mut filtered_keys, mut weighted_rate) = (0, 0.0);
        for table in run.tables.iter() {
            if let Some(rate) = table.predicted_rate {
                filtered_keys += table.properties.keys;
                weighted_rate += table.properties.keys as f64 * rate;
            }
        }
        Self {
            tables: run.tables.len() as u64,
            bytes: run.bytes(),
            keys: run.sum(|table| table.properties.keys),
            tombstones: run.sum(|table| table.properties.tombstones),
            filter_bytes: run.sum(LiveTable::filter_bytes),
            predicted_false_positive_rate: ratio(weighted_rate, filtered_keys),
        }
    }
}

/// With more runs than this, only the newest are listed.
const MAX_LISTED_RUNS: usize = 40;

// A section is left out until there is something in it.
impl Display for Stats {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Store")?;
        row(f, "filter", self.filter)?;
        row(f, "compaction", format!("{:?}", self.compaction).to_lowercase())?;
        row(f, "compression", format!("{:?}", self.compression).to_lowercase())?;
        row(f, "tables", self.tables)?;
        row(f, "runs", self.runs)?;
        row(f, "tables on disk", size(self.table_bytes))?;
        row(f, "predicted false-positive rate", percent(self.predicted_false_positive_rate()))?;
        write!(f, "\nMemory")?;
        row(f, "filters", size(self.filter_bytes))?;
        row(f, "indexes", size(self.index_bytes))?;
        row(f, "memtables", size(self.memtable_bytes))?;
        row(f, "block cache", size(self.cache_bytes))?;
        if self.value_files + self.value_reads > 0 {
            write!(f, "\nLarge values")?;
            row(f, "value files", self.value_files)?;
            row(f, "on disk", size(self.value_file_bytes))?;
            row(f, "values read", self.value_reads)?;
        }
        if self.runs > 0 {
            write!(
                f,
                "\nRun    tables     on disk         keys  tombstones      filter  predicted"
            )?;
        }
        for (index, run) in self.by_run.iter().enumerate().take(MAX_LISTED_RUNS) {
            write!(f, "\n  {index:<4}{:>7}{:>12}{:>13}", run.tables, size(run.bytes), run.keys)?;
            let rate = percent(run.predicted_false_positive_rate);
            write!(f, "{:>12}{:>12}{rate:>11}", run.tombstones, size(run.filter_bytes))?;
        }
        if self.by_run.len() > MAX_LISTED_RUNS {
            write!(f, "\n  and {} older runs", self.by_run.len() - MAX_LISTED_RUNS)?;
        }
        if self.gets > 0 {
            write!(f, "\nLook-ups")?;
            row(f, "keys looked up", self.gets)?;
            row(f, "found in a memtable", self.memtable_hits)?;
            row(f, "found in a table", self.table_hits)?;
            row(f, "runs skipped by key range", self.range_skips)?;
            row(f, "reads saved by filters", self.filter_skips)?;
            row(f, "false positives", self.false_positives)?;
            row(f, "measured false-positive rate", percent(self.measured_false_positive_rate()))?;
            row(f, "misses with no filter", self.unfiltered_misses)?;
            row(f, "too new for a snapshot", self.too_new)?;
            row(f, "block reads", self.block_reads)?;
            write!(f, "\nLook-ups by their block reads")?;
        }
        for &ReadsBucket { min_reads: min, max_reads: max, gets } in &self.reads_per_get {
            let reads = if min == max { min.to_string() } else { format!("{min} to {max}") };
            row(f, &reads, gets)?;
        }
        if self.scans > 0 {
            write!(f, "\nScans")?;
            row(f, "scans", self.scans)?;
            row(f, "runs skipped by key range", self.scan_range_skips)?;
            row(f, "of those, by a window", self.scan_window_skips)?;
            row(f, "runs skipped by prefix filters", self.scan_prefix_skips)?;
            row(f, "runs skipped by range filters", self.scan_range_filter_skips)?;
            row(f, "runs used", self.scan_runs_used)?;
            row(f, "runs read for nothing", self.scan_runs_wasted)?;
            row(f, "false positives", self.scan_false_positives)?;
            row(f, "reads saved by filters", self.scan_saved_reads)?;
            row(f, "block reads", self.scan_block_reads)?;
        }
        if self.cache_hits + self.cache_misses > 0 {
            write!(f, "\nBlock cache")?;
            row(f, "hits", self.cache_hits)?;
            row(f, "misses", self.cache_misses)?;
        }
        if self.log_bytes_written + self.flush_bytes_written + self.compaction_bytes_written > 0 {
            let amplification = self.write_amplification().map(|ratio| format!("{ratio:.2}"));
            write!(f, "\nWrites")?;
            row(f, "puts and deletes", self.writes)?;
            row(f, "keys and values", size(self.user_bytes_written))?;
            row(f, "to logs", size(self.log_bytes_written))?;
            row(f, "by flushes", size(self.flush_bytes_written))?;
            row(f, "by compactions", size(self.compaction_bytes_written))?;
            row(f, "write amplification", amplification.unwrap_or("-".into()))?;
            row(f, "syncs", self.syncs)?;
            row(f, "flushes", self.flushes)?;
            row(f, "compactions", self.compactions)?;
            row(f, "waits for a flush", self.flush_waits)?;
            row(f, "stalls", self.stalls)?;
            row(f, "time stalled", format!("{:.1?}", self.stall_time))?;
        }
        if self.commits + self.conflicts + self.snapshots > 0 {
            let age = self.oldest_snapshot_age.map_or("-".into(), |age| format!("{age:?}"));
            write!(f, "\nTransactions and snapshots")?;
            row(f, "commits", self.commits)?;
            row(f, "conflicts", self.conflicts)?;
            row(f, "live snapshots", self.snapshots)?;
            row(f, "age of the oldest", age)?;
        }
        if self.poisoned {
            write!(f, "\nThe store is poisoned: a failure has stopped all writes.")?;
        }
        Ok(())
    }
}

fn row(f: &mut Formatter, label: &str, value: impl Display) -> fmt::Result {
    write!(f, "\n  {label:<32}{value}")
}

fn size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog2() / 10).min(4) as usize;
    let decimals = if unit == 0 { 0 } else { 1 };
    let number = bytes as f64 / (1u64 << (10 * unit)) as f64;
    format!("{number:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][unit])
}

fn percent(rate: Option<f64>) -> String {
    rate.map_or("-".into(), |rate| format!("{:.3}%", 100.0 * rate))
}
