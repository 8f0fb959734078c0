//! Giving each elastic filter in a version its share of memory.

use super::{LiveTable, Run};
use crate::error::Result;
use crate::filter::budget::{self, Claim};
use crate::filter::in_table::TableFilter;
use crate::filter::policy::FilterPolicy;

/// Loads planes from disk for the tables whose share has changed. No table is written.
pub(super) fn split_budget(runs: &mut [Run], policy: &FilterPolicy) -> Result<()> {
    let (mut claims, mut claimants) = (Vec::new(), Vec::<&mut LiveTable>::new());
    let (mut items, mut bloom_bytes) = (0, 0);
    // Oldest first, so that ties go the same way as before a flush, and few filters are reloaded.
    for run in runs.iter_mut().rev() {
        let run_keys = run.sum(|table| table.properties.keys);
        for table in &mut run.tables {
            let Some((plane_bytes, stored_planes)) = table.ribbon_planes() else {
                bloom_bytes += table.filter_bytes();
                continue;
            };
            let share_of_run = table.properties.keys as f64 / run_keys as f64;
            claims.push(Claim { plane_bytes, stored_planes, share_of_run });
            items += table.properties.filter_items;
            claimants.push(table);
        }
    }
    let shares = budget::split(&claims, policy.elastic_budget(items, bloom_bytes));
    for (table, planes) in claimants.into_iter().zip(shares) {
        if !matches!(&table.filter, Some(TableFilter::Ribbon(held)) if held.planes() == planes) {
            table.hold_filter(planes)?;
        }
    }
    Ok(())
}
