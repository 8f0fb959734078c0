//! Giving each elastic filter in a version its share of memory. An elastic filter is loaded in
//! *planes*, each of about one bit a key: see `filter/budget.rs`.

use std::sync::Arc;

use super::{Run, Version};
use crate::error::Result;
use crate::filter::TableFilter;
use crate::filter::budget::{self, Claim};
use crate::options::Settings;
use crate::table::LiveTable;

/// The budget is split anew only if that cuts the wasted reads to this fraction of what they are.
const MAX_WASTE_AFTER_MOVE: f64 = 0.9;
/// Stands for a table with no elastic filter, so that every table has a claim.
const NO_CLAIM: Claim = Claim { plane_bytes: 1, stored_planes: 0, misses: 0.0 };

impl Version {
    /// Whether the next `lookups` are among those whose misses an adaptive filter counts.
    #[inline]
    pub fn samples_traffic(&self, lookups: u64) -> bool {
        let is_sampled = self.settings.filter.adaptive
            && self.context.counters.local().is_sampled(budget::SAMPLE_ONE_IN);
        if is_sampled {
            self.context.sampled_lookups.add(lookups, self.tables().map(|table| &table.traffic));
            self.context.timer.arm();
        }
        is_sampled
    }

    /// Gives each table its share of planes, and loads from disk any that it lacks.
    pub(super) fn split_filter_budget(&mut self) -> Result<()> {
        let (claims, budget) = self.filter_claims();
        let mut shares = budget::split(&claims, budget).into_iter();
        for run in self.runs.iter_mut().rev() {
            for (index, planes) in (0..run.tables.len()).zip(&mut shares) {
                if loaded_planes(&run.tables[index]) != planes {
                    Arc::make_mut(&mut run.tables)[index].load_planes(planes)?;
                }
            }
            *run = Run::new(run.tables.clone(), run.is_compacted);
        }
        Ok(())
    }

    /// Returns this version with its planes moved to the tables where look-ups now miss, if that
    /// saves enough reads.
    pub fn with_rebalanced_filters(&self) -> Result<Option<Self>> {
        if !self.settings.filter.adaptive {
            return Ok(None);
        }
        let (claims, budget) = self.filter_claims();
        let loaded = self.runs.iter().rev().flat_map(|run| run.tables.iter().map(loaded_planes));
        let wasted = budget::wasted_reads(&claims, loaded);
        let would_waste = budget::wasted_reads(&claims, budget::split(&claims, budget));
        let is_worthwhile = would_waste < MAX_WASTE_AFTER_MOVE * wasted;
        is_worthwhile.then(|| self.with_settings(self.settings)).transpose()
    }

    /// The same tables, with the filter memory that `settings` allow.
    pub fn with_settings(&self, settings: Settings) -> Result<Self> {
        let mut next = Self { settings, ..self.clone() };
        next.split_filter_budget().map(|()| next)
    }

    /// Returns a claim for each table, and the bytes to split among them. The oldest run comes
    /// first, so that ties go the same way as before a flush, and few filters are reloaded.
    fn filter_claims(&self) -> (Vec<Claim>, u64) {
        let mut claims = Vec::new();
        let (mut items, mut fixed_bytes) = (0, 0);
        for run in self.runs.iter().rev() {
            for (table, misses) in run.tables.iter().zip(self.miss_rates(&run.tables)) {
                if let Some((plane_bytes, stored_planes)) = table.ribbon_planes() {
                    claims.push(Claim { plane_bytes, stored_planes, misses });
                    items += table.properties.filter_items;
                    fixed_bytes += table.range_filter_bytes();
                } else {
                    claims.push(NO_CLAIM);
                    fixed_bytes += table.filter_bytes();
                }
            }
        }
        (claims, self.settings.filter.elastic_budget(items, fixed_bytes))
    }

    /// For each table of a run, the chance that a look-up asks it for a key that it lacks. Unless
    /// the traffic is counted, every look-up is taken to miss in every run.
    fn miss_rates(&self, tables: &[LiveTable]) -> Vec<f64> {
        let keys: u64 = tables.iter().map(|table| table.properties.keys).sum();
        let shares = tables.iter().map(|table| table.properties.keys as f64 / keys as f64);
        if !self.settings.filter.adaptive {
            return shares.collect();
        }
        let traffic = tables.iter().map(|table| &table.traffic);
        budget::miss_rates(&self.context.sampled_lookups, &Vec::from_iter(traffic.zip(shares)))
    }
}

fn loaded_planes(table: &LiveTable) -> usize {
    match &table.filter {
        Some(TableFilter::Ribbon(ribbon)) => ribbon.planes(),
        _ => 0,
    }
}
