//! The report's measurements. Each changes one thing about the main one.

use std::path::Path;

use anyhow::Result;
use skipstone::{Compaction, FilterKind, FilterPolicy};

use super::WASTE_GOAL;
use crate::bench::data::Data;
use crate::bench::measure::Method;
use crate::bench::request::Request;
use crate::bench::results::{Experiment, Measurement, Source};
use crate::bench::script::Script;
use crate::bench::store::{Shape, Store};
use crate::bench::workload::Workload;
use crate::commands::settings::resized;

const BITS_PER_KEY: [u32; 13] = [2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64];
/// The curves go this far even if the advice is already known.
const LEAST_BITS_SHOWN: u32 = 16;
const RANGE_BITS: [f64; 3] = [8.0, 12.0, 16.0];
/// A range filter, or a larger one, is advised if it leaves at most this share of the block reads.
const WORTHWHILE: f64 = 0.9;
const TABLES: [usize; 7] = [1, 3, 10, 32, 100, 300, 2_000];
const MISS_SHARES: [f64; 6] = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0];

/// What one point may spend, so that some fifty of them fit in a minute or so.
const PASS_READS: u64 = 600_000;
const ROUND_READS: u64 = 25_000;
const MAX_LOOKUPS: u64 = 200_000;

pub fn explore(workload: &Workload, method: Method, dir: &Path) -> Result<Vec<Measurement>> {
    let (shape, script) = (workload.shapes[0], &workload.script);
    let method = Method { cold: false, round_reads: ROUND_READS, ..method };
    let is_lookup = |got: &Result<Request>| got.as_ref().map_or(true, |it| it.op.is_lookup());
    let lookups = Script::record(dir, script.spaced(MAX_LOOKUPS, 0).filter(is_lookup))?;
    let mut explorer = Explorer { workload, shape, script, method, dir, measured: Vec::new() };

    // Advice is for the tree as it is in service, and not for one moment of its merge cycle.
    let in_service;
    if workload.is_at_rest() && shape.compaction != Compaction::Off {
        (in_service, explorer.method.tuning) = workload.in_service(&lookups, shape)?;
        explorer.script = &in_service;
    } else if !script.changes_the_store {
        explorer.script = &lookups;
    }
    explorer.find_advice()?;

    if workload.source == Source::Lookups && workload.users_store.is_none() && lookups.len() > 0 {
        (explorer.script, explorer.method) = (&lookups, method);
        explorer.vary_tables()?;
        explorer.vary_misses()?;
        explorer.try_hard_cases()?;
    }
    Ok(explorer.measured)
}

struct Explorer<'a> {
    workload: &'a Workload,
    shape: Shape,
    script: &'a Script,
    method: Method,
    dir: &'a Path,
    measured: Vec<Measurement>,
}

impl Explorer<'_> {
    fn find_advice(&mut self) -> Result<()> {
        let mut base = self.shape.filter;
        (base.range_bits_per_key, base.max_bytes) = (None, None);
        let none = FilterPolicy::none();
        let unfiltered = self.try_filter(Experiment::NoFilter, none)?.waste();
        let floor = match self.script.scans {
            0 => 0.0,
            _ => self
                .try_filter(Experiment::LargestFilter, resized(base, FilterKind::Bloom, 64.0))?
                .waste(),
        };
        let goal = floor + WASTE_GOAL;
        if unfiltered > floor {
            self.vary_bits(base, FilterKind::Bloom, goal)?;
            self.vary_bits(base, FilterKind::Elastic, goal)?;
        }
        let cost = |it: &&Measurement| (it.memory(), it.bits_per_key as u32);
        let enough =
            self.measured.iter().filter(|measured| measured.waste() < goal).min_by_key(cost);
        let Some(mut advised) = enough.map(|measured| measured.shape.filter) else { return Ok(()) };
        if self.script.scans > 0 {
            advised = self.vary_range_bits(advised)?;
        }
        let store = self.workload.store_with(advised, self.dir)?;
        self.record(self.method, Experiment::Advice, &self.workload.data, &store, self.script)
            .map(drop)
    }

    /// Goes up until the goal is met, then bisects to the fewest whole bits that meet it.
    fn vary_bits(&mut self, base: FilterPolicy, kind: FilterKind, goal: f64) -> Result<()> {
        let mut meets_goal = |bits: u32| {
            let filter = resized(base, kind, f64::from(bits));
            anyhow::Ok(self.try_filter(Experiment::BitsPerKey, filter)?.waste() < goal)
        };
        let (mut too_few, mut enough) = (0, None);
        for bits in BITS_PER_KEY {
            if meets_goal(bits)? {
                enough.get_or_insert(bits);
            } else if enough.is_none() {
                too_few = bits;
            }
            if enough.is_some() && bits >= LEAST_BITS_SHOWN {
                break;
            }
        }
        let Some(mut enough) = enough else { return Ok(()) };
        while enough - too_few > 1 {
            let bits = too_few.midpoint(enough);
            match meets_goal(bits)? {
                true => enough = bits,
                false => too_few = bits,
            }
        }
        Ok(())
    }

    /// `base`, with the range filter that is worth its memory, if one is.
    fn vary_range_bits(&mut self, base: FilterPolicy) -> Result<FilterPolicy> {
        let mut best = (base, self.try_filter(Experiment::RangeBits, base)?.reads()[1]);
        for filter in RANGE_BITS.map(|bits| base.ranges(bits)) {
            let reads = self.try_filter(Experiment::RangeBits, filter)?.reads()[1];
            if reads < WORTHWHILE * best.1 {
                best = (filter, reads);
            }
        }
        Ok(best.0)
    }

    fn try_filter(&mut self, experiment: Experiment, filter: FilterPolicy) -> Result<&Measurement> {
        let store = self.workload.store_with(filter, self.dir)?;
        let on_only = Method { compare: false, ..self.method };
        self.record(on_only, experiment, &self.workload.data, &store, self.script)
    }

    fn vary_tables(&mut self) -> Result<()> {
        let data = &self.workload.data;
        for flushes in TABLES.into_iter().filter(|&tables| tables <= data.keys) {
            let shape = Shape { flushes, compaction: Compaction::Off, ..self.shape };
            let store = self.workload.store(shape, self.dir)?;
            self.compare(Experiment::Tables, data, &store, None)?;
            if flushes == 1 {
                self.compare(Experiment::OneRunHits, data, &store, Some(0.0))?;
            }
        }
        Ok(())
    }

    fn vary_misses(&mut self) -> Result<()> {
        let (data, store) = (&self.workload.data, self.workload.store(self.shape, self.dir)?);
        let compare = |share| self.compare(Experiment::MissShare, data, &store, Some(share));
        MISS_SHARES.into_iter().try_for_each(compare)
    }

    fn try_hard_cases(&mut self) -> Result<()> {
        let (data, leveled) =
            (&self.workload.data, Shape { compaction: Compaction::Leveled, ..self.shape });
        let store = self.workload.store(leveled, self.dir)?;
        self.compare(Experiment::Compacted, data, &store, None)?;
        let (script, tuning) = self.workload.in_service(self.script, leveled)?;
        self.record(
            Method { tuning, ..self.method },
            Experiment::CompactedSteady,
            data,
            &store,
            &script,
        )?;

        let sorted = data.sorted();
        let store = Store::fill(&sorted, self.shape, self.method.tuning, self.dir)?;
        self.compare(Experiment::Sequential, &sorted, &store, None)?;
        self.compare(Experiment::SequentialHits, &sorted, &store, Some(0.0))
    }

    /// Measures a sample of the workload's look-ups, or as many drawn with this share of misses.
    fn compare(
        &mut self,
        experiment: Experiment,
        data: &Data,
        store: &Store,
        miss_share: Option<f64>,
    ) -> Result<()> {
        let tables = store.shape.flushes;
        let lookups = (PASS_READS / tables as u64).min(self.script.len());
        let script = match miss_share {
            Some(share) => self.workload.drawn(data, tables, lookups, share)?,
            None => self.script.thinned(lookups)?,
        };
        self.record(self.method, experiment, data, store, &script).map(drop)
    }

    fn record(
        &mut self,
        method: Method,
        experiment: Experiment,
        data: &Data,
        store: &Store,
        script: &Script,
    ) -> Result<&Measurement> {
        Ok(self.measured.push_mut(method.measure(experiment, data, store, script)?))
    }
}
