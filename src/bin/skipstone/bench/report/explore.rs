//! The report's measurements. Each changes one thing about the main one.

use std::path::Path;

use anyhow::Result;
use skipstone::{Compaction, FilterKind};

use super::WASTE_GOAL;
use crate::bench::args::Distribution;
use crate::bench::data::{Data, Request, thin};
use crate::bench::draw::Mix;
use crate::bench::measure::Method;
use crate::bench::results::{Experiment, Measurement};
use crate::bench::store::{Shape, Store};
use crate::bench::workload::Workload;

const BITS_PER_KEY: [u32; 13] = [2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64];
/// The curves go this far even if the advice is already known.
const LEAST_BITS_SHOWN: u32 = 16;
const TABLES: [usize; 7] = [1, 3, 10, 32, 100, 300, 2_000];
const MISS_SHARES: [f64; 6] = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0];

/// What one point may spend, so that some fifty of them fit in a minute or so.
const PASS_READS: usize = 600_000;
const ROUND_READS: usize = 60_000;
const MAX_LOOKUPS: usize = 200_000;

struct Explorer<'a> {
    data: &'a Data,
    lookups: Vec<Request>,
    shape: Shape,
    method: Method,
    seed: u64,
    dir: &'a Path,
    measured: Vec<Measurement>,
}

pub fn explore(
    workload: &Workload,
    shape: Shape,
    method: Method,
    seed: u64,
    dir: &Path,
) -> Result<Vec<Measurement>> {
    let lookups: Vec<_> =
        workload.requests.iter().filter(|request| !request.is_write).cloned().collect();
    let mut explorer = Explorer {
        data: &workload.data,
        lookups: thin(&lookups, MAX_LOOKUPS, 0),
        shape,
        method: Method { cold: false, round_reads: ROUND_READS, ..method },
        seed,
        dir,
        measured: Vec::new(),
    };
    explorer.vary_bits(FilterKind::Bloom)?;
    explorer.vary_bits(FilterKind::Elastic)?;
    explorer.vary_tables()?;
    explorer.vary_misses()?;
    explorer.try_hard_cases()?;
    Ok(explorer.measured)
}

impl Explorer<'_> {
    /// Goes up until the goal is met, then bisects to the fewest whole bits that meet it.
    fn vary_bits(&mut self, filter: FilterKind) -> Result<()> {
        let (mut too_few, mut enough) = (0, None);
        for bits in BITS_PER_KEY {
            if self.meets_goal(filter, bits)? {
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
            *if self.meets_goal(filter, bits)? { &mut enough } else { &mut too_few } = bits;
        }
        Ok(())
    }

    fn meets_goal(&mut self, filter: FilterKind, bits: u32) -> Result<bool> {
        let shape = Shape { filter, bits_per_key: f64::from(bits), ..self.shape };
        let store = Store::build(self.data, shape, self.dir)?;
        let on_only = Method { compare: false, ..self.method };
        let measured = on_only.measure(Experiment::BitsPerKey, &store, &self.lookups)?;
        let met = measured.waste() < WASTE_GOAL;
        self.measured.push(measured);
        Ok(met)
    }

    fn vary_tables(&mut self) -> Result<()> {
        for flushes in TABLES.into_iter().filter(|&tables| tables <= self.data.keys) {
            let shape = Shape { flushes, compaction: Compaction::Off, ..self.shape };
            let store = Store::build(self.data, shape, self.dir)?;
            self.compare(Experiment::Tables, &store, None)?;
            if flushes == 1 {
                self.compare(Experiment::OneRunHits, &store, Some(0.0))?;
            }
        }
        Ok(())
    }

    fn vary_misses(&mut self) -> Result<()> {
        let store = Store::build(self.data, self.shape, self.dir)?;
        let compare = |share| self.compare(Experiment::MissShare, &store, Some(share));
        MISS_SHARES.into_iter().try_for_each(compare)
    }

    fn try_hard_cases(&mut self) -> Result<()> {
        let leveled = Shape { compaction: Compaction::Leveled, ..self.shape };
        self.compare(Experiment::Compacted, &Store::build(self.data, leveled, self.dir)?, None)?;
        let sorted = self.data.sorted();
        let store = Store::build(&sorted, self.shape, self.dir)?;
        self.compare(Experiment::Sequential, &store, None)?;
        self.compare(Experiment::SequentialHits, &store, Some(0.0))
    }

    /// Measures a sample of the workload's look-ups, or as many drawn with this share of misses.
    fn compare(
        &mut self,
        experiment: Experiment,
        store: &Store,
        miss_share: Option<f64>,
    ) -> Result<()> {
        let (tables, seed) = (store.shape.flushes, self.seed);
        let mut lookups = thin(&self.lookups, PASS_READS / tables, 0);
        if let Some(miss_share) = miss_share {
            let distribution = Distribution::Uniform;
            let mix = Mix { lookups: lookups.len(), miss_share, writes: 0, distribution, seed };
            lookups = mix.draw(store.data, tables, &[]);
        }
        self.measured.push(self.method.measure(experiment, store, &lookups)?);
        Ok(())
    }
}
