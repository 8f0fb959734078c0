//! Which runs a scan skips by their prefix filters, and the record of whether it read or skipped each run.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::SuperVersion;
use crate::counters::Counter;
use crate::counters::ScanOutcome::{self, PrefixSkip, RangeFilterSkip, RangeSkip, WindowSkip};
use crate::filter::prefix_hash;
use crate::format::Bounds;
use crate::table::LiveTable;
use crate::version::Version;

/// Scans trigger no flush or compaction until they have wasted this many reads.
pub(crate) const MIN_WASTED_READS: u64 = 1 << 15;
/// One scan in this many counts its wasted reads, so that threads seldom write the same cache line.
const SAMPLE_ONE_IN: u32 = 64;

/// One run's part in a scan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunScan {
    /// The run, from 0 for the newest.
    pub run: usize,
    /// The file name of its first table that overlaps the range, or else of the nearest.
    pub file: String,
    /// Whether it was read or skipped, and why.
    pub outcome: ScanOutcome,
    /// Its data blocks that were read from files.
    pub block_reads: u64,
    /// How many more would have been fetched with filters off.
    pub saved_reads: u64,
}

impl RunScan {
    /// A run that the scan has not come to. It gets its file name only for `explain`.
    pub(super) fn new(run: usize) -> Self {
        Self { run, file: String::new(), outcome: RangeSkip, block_reads: 0, saved_reads: 0 }
    }

    /// Adds what one end of the scan did. Of two outcomes, the later in the enum's order counts.
    pub(super) fn add(&mut self, outcome: ScanOutcome, block_reads: u64, saved_reads: u64) {
        self.outcome = std::cmp::max_by_key(self.outcome, outcome, |&outcome| outcome as u8);
        self.block_reads += block_reads;
        self.saved_reads += saved_reads;
    }
}

/// Adds a finished scan to the counters, and counts its wasted reads. At [`MIN_WASTED_READS`] it arms the
/// timer that wakes the compaction thread.
pub(super) fn record(view: &SuperVersion, runs: &[RunScan], use_filters: bool) {
    let counters = view.counters().local();
    let mut runs_read = 0;
    for run in runs {
        counters.add_scan_outcome(run.outcome, 1);
        counters.add(Counter::ScanSavedReads, run.saved_reads);
        runs_read += u64::from(run.outcome as u8 > RangeFilterSkip as u8);
    }
    // A scan with filters off is a measurement. It must not trigger a flush or a compaction.
    if !use_filters || runs_read == 0 || !counters.is_sampled(SAMPLE_ONE_IN) {
        return;
    }
    let WastedReads { in_runs, in_memtable, last_write } = &view.wasted_reads;
    let sequence = view.memtables[0].last_sequence();
    if last_write.swap(sequence, Relaxed) != sequence {
        in_memtable.store(0, Relaxed);
    }
    for (count, wasted) in [(in_runs, runs_read - 1), (in_memtable, u64::from(sequence > 0))] {
        let reads = wasted * u64::from(SAMPLE_ONE_IN);
        if reads > 0 && count.fetch_add(reads, Relaxed) >= MIN_WASTED_READS {
            view.version.context.timer.arm();
        }
    }
}

/// What scans of one super-version have wasted, like LevelDB's `allowed_seeks`. A look-up skips
/// most runs by their filters, but a seek reads a block in each, where one read would do if the
/// runs were compacted.
#[derive(Default)]
pub(crate) struct WastedReads {
    /// The estimated number of runs read, beyond one for each scan.
    pub in_runs: AtomicU64,
    /// The estimated number of scans that sought in the memtable since its last write. While the memtable
    /// takes writes, a flush would not help.
    pub in_memtable: AtomicU64,
    /// The memtable's last sequence when a scan was last counted.
    pub last_write: AtomicU64,
}

/// Returns a function that asks a table about the prefix that all of `range` lies within. `Err` says to
/// skip the table, and why. `Ok(true)` says that its filter may have the prefix. `Ok(false)` says that no
/// filter applies.
pub(super) fn prefix_probe(
    version: &Version,
    range: &Bounds,
) -> impl FnMut(&LiveTable) -> Result<bool, ScanOutcome> {
    // Each table stores the rule that extracts a key's prefix. Most tables have the same rule, so the
    // prefix is hashed again only when the rule changes.
    let (mut rule, mut hashed_prefix, mut is_sampled) = (None, None, None);
    move |table| {
        if rule != table.properties.prefix_rule {
            rule = table.properties.prefix_rule;
            let prefix = rule.and_then(|it| it.of(&range.start)).filter(|it| range.ends_within(it));
            hashed_prefix = prefix.map(|prefix| (prefix, prefix_hash(prefix)));
        }
        let Some((prefix, hash)) = hashed_prefix else { return Ok(false) };
        // The window is the range of what follows the prefix in the table's keys.
        if table.window.as_ref().is_some_and(|window| !window.overlaps(range, prefix)) {
            return Err(WindowSkip);
        }
        // An adaptive filter gets memory by its table's misses. A scan probes every run, even if a newer
        // run has the prefix, so each probe counts as a possible miss.
        if *is_sampled.get_or_insert_with(|| version.samples_traffic(1)) {
            table.traffic.count_miss();
        }
        if table.may_contain(hash) { Ok(table.filter.is_some()) } else { Err(PrefixSkip) }
    }
}
