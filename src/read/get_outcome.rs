//! How the outcomes of a look-up's steps reach the counters and `explain`.

use super::SuperVersion;
use crate::counters::{Counter, Outcome, Shard};
use crate::format::{Entry, HiddenBy};
use crate::table::{FetchedBlock, LiveTable};
use crate::version::Run;

/// Watches a look-up. [`Db::explain`](crate::Db::explain) records what it is told; `()` ignores it,
/// and compiles to nothing.
pub(crate) trait Observer {
    /// Called with the entry that decides the look-up, before the call for the step that found it.
    fn found(&mut self, _entry: Entry, _hidden_by: Option<HiddenBy>) {}
    fn memtable(&mut self, _is_hit: bool) {}
    /// `table` is `None` if no table's range holds the key.
    fn skipped(&mut self, _run: &Run, _table: Option<&LiveTable>, _outcome: Outcome) {}
    fn fetched(&mut self, _table: &LiveTable, _block: &FetchedBlock, _outcome: Outcome) {}
}

impl Observer for () {}

/// Counts a look-up's steps, and passes them to an observer. The frequent counts are added to the
/// keyspace's counters only once, on drop, so that a look-up which fails is counted too.
pub(super) struct Tally<'a, O> {
    counters: &'a Shard,
    pub observer: &'a mut O,
    range_skips: u64,
    filter_skips: u64,
    /// Whether each table counts this look-up's miss, for an adaptive filter.
    is_sampled: bool,
    /// How many look-ups this stands for, and how many blocks each of them read.
    pub gets: u64,
    pub block_reads: u32,
}

impl<'a, O: Observer> Tally<'a, O> {
    #[inline(always)]
    pub fn new(view: &'a SuperVersion, observer: &'a mut O, gets: u64, use_filters: bool) -> Self {
        Self {
            counters: view.counters().local(),
            observer,
            range_skips: 0,
            filter_skips: 0,
            is_sampled: use_filters && view.version.samples_traffic(gets),
            gets,
            block_reads: 0,
        }
    }

    pub fn memtable(&mut self, is_hit: bool) {
        if is_hit {
            self.counters.add(Counter::MemtableHits, 1);
        }
        self.observer.memtable(is_hit);
    }

    #[inline(always)]
    pub fn skipped(&mut self, run: &Run, table: Option<&LiveTable>, outcome: Outcome) {
        self.count(table, outcome);
        self.observer.skipped(run, table, outcome);
    }

    pub fn fetched(&mut self, table: &LiveTable, block: &FetchedBlock, outcome: Outcome) {
        self.count(Some(table), outcome);
        self.observer.fetched(table, block, outcome);
    }

    #[inline(always)]
    fn count(&mut self, table: Option<&LiveTable>, outcome: Outcome) {
        if self.is_sampled && !matches!(outcome, Outcome::Hit | Outcome::TooNew) {
            table.inspect(|table| table.traffic.count_miss());
        }
        match outcome {
            Outcome::RangeSkip => self.range_skips += 1,
            Outcome::FilterSkip => self.filter_skips += 1,
            _ => self.counters.add_outcome(outcome, 1),
        }
    }
}

impl<O> Drop for Tally<'_, O> {
    #[inline(always)]
    fn drop(&mut self) {
        self.counters.add_outcome(Outcome::RangeSkip, self.range_skips);
        self.counters.add_outcome(Outcome::FilterSkip, self.filter_skips);
        self.counters.add_gets(self.gets, self.block_reads);
    }
}
