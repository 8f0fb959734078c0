//! Merging runs: choosing what to merge, from metadata alone, and then doing it.
//!
//! Only runs adjacent in age merge, and the result joins the oldest of them. That keeps newer
//! versions of a key in newer runs.

mod choose;
mod merge;
mod output;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use choose::{Chooser, MOST_RUNS};
pub(crate) use merge::merge_tables;
pub(crate) use output::{NewTables, TableMaker};

use crate::version::{LiveTable, Run};

/// One merge, in terms of the runs that it was chosen from.
#[derive(Debug)]
pub(crate) struct Task {
    /// Adjacent runs, newest first, each with the tables of it that take part. Of the last run,
    /// those are at least the tables that overlap the others.
    pub inputs: Vec<(usize, Range<usize>)>,
}

impl Task {
    pub fn whole_runs(runs: &[Run], which: Range<usize>) -> Self {
        Self { inputs: which.map(|run| (run, 0..runs[run].tables.len())).collect() }
    }

    /// The run that gets the output.
    fn target(&self) -> usize {
        self.inputs.last().expect("a task has inputs").0
    }

    pub fn tables<'a>(&self, runs: &'a [Run]) -> impl Iterator<Item = &'a LiveTable> {
        self.inputs.iter().flat_map(|(run, tables)| &runs[*run].tables[tables.clone()])
    }

    /// The inputs in key order, if they can form one run as they are: none overlaps another, holds
    /// garbage, or is far from `table_bytes`. This spares rewriting keys that were written in order.
    pub fn movable(&self, runs: &[Run], table_bytes: u64) -> Option<Vec<LiveTable>> {
        let is_sound = |table: &LiveTable| {
            table.properties.garbage() == 0
                && (table_bytes / 4..=2 * table_bytes).contains(&table.bytes())
        };
        let mut run = Run { is_merged: true, tables: self.tables(runs).cloned().collect() };
        run.tables.sort_by(|a, b| a.first_key().cmp(b.first_key()));
        (run.tables.iter().all(is_sound) && run.check_order().is_ok()).then_some(run.tables)
    }

    /// Puts `outputs` in the inputs' place. `runs` are the ones that the task was chosen from.
    pub fn apply(&self, runs: &mut [Run], outputs: Vec<LiveTable>) {
        let ((target, replaced), newer) = self.inputs.split_last().expect("a task has inputs");
        for (run, tables) in newer {
            runs[*run].tables.drain(tables.clone());
        }
        runs[*target].tables.splice(replaced.clone(), outputs);
        runs[*target].is_merged = true;
    }
}
