//! The look-up, which is the whole idea of the store. Ask the memtables. Then for each run ask the key
//! range, then the filter, and only then the disk. The first entry that is found decides.

use bytes::Bytes;

use super::get_outcome::Tally;
use super::{Observer, Outcome, SuperVersion};
use crate::error::Result;
use crate::filter::{LineBloom, key_hash};
use crate::format::{Entry, ReadPoint, Value, abbreviate};
use crate::table::{Caching, FetchedBlock, Found, LiveTable, OwnedValue};
use crate::version::Run;

/// [`Lookup::skip_runs`] probes one filter twice, which pays only if it has at least this many runs.
const MANY_RUNS: usize = 4;

/// Calls `read` with the key's value, unless the key is absent.
#[inline(always)]
pub(crate) fn get<T>(
    lookup: Lookup,
    observer: &mut impl Observer,
    read: impl Fn(Value) -> T,
) -> Result<Option<T>> {
    let tally = &mut Tally::new(lookup.view, observer, 1, lookup.use_filters);
    if let Some(answer) = lookup.search_memtables(tally, &read) {
        return Ok(answer);
    }
    let mut runs = lookup.skip_runs(&lookup.view.version.runs, tally);
    while let Some(run) = runs.split_off_first() {
        let Some(table) = lookup.table_to_read(run, tally) else { continue };
        let block = table.fetch_block_for(lookup.key, Caching::Fill)?;
        tally.block_reads += u32::from(block.was_read);
        if let Some(answer) = lookup.search_block(table, &block, tally, &read)? {
            return Ok(answer);
        }
        runs = lookup.skip_runs(runs, tally);
    }
    Ok(None)
}

/// One key, hashed once for all filters, with the super-version and the [`ReadPoint`] at which it
/// is sought.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub view: &'a SuperVersion,
    pub point: ReadPoint,
    pub use_filters: bool,
    pub key: &'a [u8],
    pub hash: u64,
    pub abbreviated: u64,
}

/// What an entry says of its key. `None` means that the key is absent, and ends the search just as a value does.
type Answer<T> = Option<T>;

impl<'a> Lookup<'a> {
    #[inline(always)]
    pub fn new(view: &'a SuperVersion, point: ReadPoint, use_filters: bool, key: &'a [u8]) -> Self {
        Self { view, point, use_filters, key, hash: key_hash(key), abbreviated: abbreviate(key) }
    }

    /// Returns a copy of the key's value, wherever that is stored.
    pub fn value(self, observer: &mut impl Observer) -> Result<Option<Bytes>> {
        self.read(get(self, observer, OwnedValue::new)?)
    }

    #[inline(always)]
    pub fn read(&self, found: Option<OwnedValue>) -> Result<Option<Bytes>> {
        found.map(|value| value.read(&self.view.version.context)).transpose()
    }

    #[inline(always)]
    pub(super) fn search_memtables<T>(
        &self,
        tally: &mut Tally<impl Observer>,
        read: impl Fn(Value) -> T,
    ) -> Option<Answer<T>> {
        for memtable in &self.view.memtables {
            let answer = |entry: Entry| self.answer(entry, tally, &read);
            let answer = memtable.get(self.key, self.hash, self.point.sequence, answer);
            tally.memtable(answer.is_some());
            if answer.is_some() {
                return answer;
            }
        }
        None
    }

    /// Skips the leading `runs` of one table each whose Bloom filters rule out the key, and returns the rest.
    /// [`Self::table_to_read`] would skip the same runs, but one loop over many filters is faster.
    #[inline(always)]
    fn skip_runs<'r>(&self, runs: &'r [Run], tally: &mut Tally<impl Observer>) -> &'r [Run] {
        let Self { key, abbreviated, hash, use_filters, .. } = *self;
        if !use_filters || runs.len() < MANY_RUNS {
            return runs;
        }
        let filters = runs.iter().map_while(move |run| run.only_bloom_for(key, abbreviated));
        let (skipped, rest) = runs.split_at(LineBloom::count_ruling_out(filters, hash));
        skipped.iter().for_each(|run| tally.skipped(run, run.tables.first(), Outcome::FilterSkip));
        rest
    }

    /// The one table of a run that may have the key, unless its key range or its filter says no.
    #[inline(always)]
    pub(super) fn table_to_read<'r>(
        &self,
        run: &'r Run,
        tally: &mut Tally<impl Observer>,
    ) -> Option<&'r LiveTable> {
        let Some(table) = run.table_for(self.key, self.abbreviated) else {
            tally.skipped(run, None, Outcome::RangeSkip);
            return None;
        };
        if self.use_filters && !table.may_contain(self.hash) {
            tally.skipped(run, Some(table), Outcome::FilterSkip); // A read saved.
            return None;
        }
        Some(table)
    }

    pub(super) fn search_block<T>(
        &self,
        table: &LiveTable,
        block: &FetchedBlock,
        tally: &mut Tally<impl Observer>,
        read: impl Fn(Value) -> T,
    ) -> Result<Option<Answer<T>>> {
        let has_asked_filter = self.use_filters && table.filter.is_some();
        let (outcome, answer) = match block.find(self.key, self.point.sequence)? {
            Found::Entry(entry) => (Outcome::Hit, Some(self.answer(entry, tally, read))),
            Found::TooNew => (Outcome::TooNew, None),
            Found::Nothing if has_asked_filter => (Outcome::FalsePositive, None),
            Found::Nothing => (Outcome::UnfilteredMiss, None),
        };
        tally.fetched(table, block, outcome);
        Ok(answer)
    }

    /// `entry` is the key's newest. Reads its value, unless it is deleted or has expired.
    fn answer<T>(
        &self,
        entry: Entry,
        tally: &mut Tally<impl Observer>,
        read: impl Fn(Value) -> T,
    ) -> Answer<T> {
        let deleted_at = self.view.range_deleted_at(self.key, entry.sequence, self.point.sequence);
        let hidden_by = self.point.hidden_by(entry, deleted_at);
        tally.observer.found(entry, hidden_by);
        hidden_by.is_none().then(|| read(entry.value))
    }
}
