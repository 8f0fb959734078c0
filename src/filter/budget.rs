//! Splitting a memory budget among elastic filters so that wasted reads are fewest.
//!
//! An elastic filter is a Ribbon filter that is stored as *planes* of about one bit per key each. A table
//! may load only some of them. Each plane halves the false-positive rate, and costs the same bytes as the
//! one before, so the next plane goes wherever it saves most for its size. That arrives at the rule of the
//! Monkey paper (Dayan, Athanassoulis and Idreos, 2017): a run's false-positive rate is proportional to its
//! number of keys.
//!
//! A filter saves a read only when its table is asked for a key that it lacks. The adaptive policy
//! counts such misses for each table, in a sample of the look-ups. The counts are halved at intervals,
//! so that recent look-ups weigh most.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::ribbon;

/// What [`split`] needs to know about one table's filter.
pub(crate) struct Claim {
    pub plane_bytes: u64,
    pub stored_planes: usize,
    /// The chance that a look-up asks this table for a key that it lacks.
    pub misses: f64,
}

/// Returns how many planes each table should load.
pub(crate) fn split(claims: &[Claim], mut budget_bytes: u64) -> Vec<usize> {
    let mut planes = vec![0; claims.len()];
    // A table's priority is the reads that its next plane saves for each byte. Positive floats sort
    // as their bits do. Ties go to the earlier table.
    let priority = |index: usize, planes: usize| {
        let claim = &claims[index];
        let saved = claim.misses * ribbon::rate(planes + 1);
        ((saved / claim.plane_bytes as f64).to_bits(), Reverse(index))
    };
    let mut queue: BinaryHeap<_> = (0..claims.len()).map(|index| priority(index, 0)).collect();
    while let Some((_, Reverse(index))) = queue.pop() {
        let claim = &claims[index];
        if planes[index] < claim.stored_planes && claim.plane_bytes <= budget_bytes {
            budget_bytes -= claim.plane_bytes;
            planes[index] += 1;
            queue.push(priority(index, planes[index]));
        }
    }
    planes
}

/// The reads that a look-up is expected to waste if each table loads so many planes.
pub(crate) fn wasted_reads(claims: &[Claim], planes: impl IntoIterator<Item = usize>) -> f64 {
    claims.iter().zip(planes).map(|(claim, planes)| claim.misses * ribbon::rate(planes)).sum()
}

pub(crate) const SAMPLE_ONE_IN: u32 = 16;
/// The sampled look-ups between two halvings.
const HALF_LIFE: u64 = 512;
/// Until this many look-ups have been sampled since a run was made, every look-up is assumed to miss in
/// that run. With fewer samples, a few chance hits could take the memory of the run's filter away.
const MIN_SAMPLES: f64 = 64.0;
/// Added to a run's sampled misses, so that its miss rate is never zero.
const PRIOR_MISSES: f64 = 0.05;

/// Counts a keyspace's sampled look-ups.
#[derive(Default)]
pub(crate) struct SampledLookups(AtomicU64);

impl SampledLookups {
    /// Counts sampled look-ups. `tables` must be all the keyspace's tables, because this also halves
    /// their counts when that is due.
    pub fn add<'a>(&self, lookups: u64, tables: impl Iterator<Item = &'a Traffic>) {
        let before = self.0.fetch_add(lookups, Relaxed);
        if before / HALF_LIFE != (before + lookups) / HALF_LIFE {
            tables.for_each(|table| table.halve(before));
        }
    }
}

/// The sampled look-ups that missed in one table. Racing threads may lose a few counts, which does
/// no harm.
pub(crate) struct Traffic {
    misses: AtomicU32,
    /// The sampler's count when `misses` started from zero. Halving moves it halfway to the
    /// present.
    since: AtomicU64,
}

impl Traffic {
    pub fn new(sampler: &SampledLookups) -> Self {
        Self { misses: 0.into(), since: sampler.0.load(Relaxed).into() }
    }

    pub fn count_miss(&self) {
        self.misses.fetch_add(1, Relaxed);
    }

    fn halve(&self, now: u64) {
        self.misses.store(self.misses.load(Relaxed) / 2, Relaxed);
        self.since.store(self.since.load(Relaxed).midpoint(now), Relaxed);
    }
}

/// Estimates, for each table of one run, the chance that a look-up misses in it. Each table comes
/// with its fraction of the run's keys. A table with few counts gets about the miss rate of its run.
pub(crate) fn miss_rates(sampler: &SampledLookups, tables: &[(&Traffic, f64)]) -> Vec<f64> {
    let now = sampler.0.load(Relaxed);
    let misses = |table: &Traffic| f64::from(table.misses.load(Relaxed));
    let lookups = |table: &Traffic| now.saturating_sub(table.since.load(Relaxed)) as f64;
    let run_misses: f64 = tables.iter().map(|(table, _)| misses(table)).sum();
    let run_lookups: f64 = tables.iter().map(|(table, share)| lookups(table) * share).sum();
    if run_lookups < MIN_SAMPLES {
        return tables.iter().map(|&(_, share)| share).collect();
    }
    let run_rate = (run_misses + PRIOR_MISSES) / run_lookups;
    // Smooth each table's rate by adding one miss, and the look-ups that one miss takes at the
    // run's rate.
    let rate = |table, share| (misses(table) + 1.0) / (lookups(table) + 1.0 / (run_rate * share));
    tables.iter().map(|&(table, share)| rate(table, share)).collect()
}
