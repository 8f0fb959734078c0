//! An [`Explanation`] as text.

use std::fmt;

use super::{Explanation, Step, TableStep};
use crate::filter::policy::FilterKind;
use crate::iter::HiddenBy;
use crate::read::Outcome;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |cells: [&str; 5]| {
            let [place, range, filter, block, result] = cells;
            writeln!(f, "{place:<12}{range:<9}{filter:<11}{block:<10}{result}")
        };
        row(["where", "range", "filter", "block", "result"])?;
        for step in &self.steps {
            match step {
                &Step::Memtable { hit, .. } => {
                    let result = if hit { found(self.hidden_by) } else { "not there" };
                    row(["memtable", "-", "-", "-", result])?;
                }
                Step::Table(table) => row(table.cells(self.hidden_by))?,
            }
        }
        if f.alternate() {
            writeln!(f, "\nThe key's hash is {:#018x}. Bits probed:", self.hash)?;
            for table in self.tables().filter(|table| !table.probes.is_empty()) {
                let bits = table
                    .probes
                    .iter()
                    .map(|probe| format!("{}={}", probe.bit, u8::from(probe.set)));
                writeln!(f, "{:<12}{}", table.file, bits.collect::<Vec<_>>().join(" "))?;
            }
        }
        let verdict = if self.value.is_some() { "Found" } else { "Not found" };
        write!(
            f,
            "\n{verdict}. Blocks read: {}. Reads saved by filters: {}.",
            self.block_reads(),
            self.saved_reads()
        )
    }
}

fn found(hidden_by: Option<HiddenBy>) -> &'static str {
    match hidden_by {
        None => "found",
        Some(HiddenBy::Tombstone) => "tombstone: the key is deleted",
        Some(HiddenBy::Deadline) => "found, but its deadline has passed",
        Some(HiddenBy::RangeDelete) => "found, but a later range delete hides it",
    }
}

impl TableStep {
    fn cells(&self, hidden_by: Option<HiddenBy>) -> [&str; 5] {
        let maybe = if self.filter == FilterKind::None { "not asked" } else { "maybe" };
        let block = self.block.map_or("-", |block| if block.cached { "cached" } else { "read" });
        let (range, filter, result) = match self.outcome {
            Outcome::RangeSkip => ("outside", "-", "skipped"),
            Outcome::FilterSkip => ("inside", "absent", "skipped: a read saved"),
            Outcome::FalsePositive => ("inside", maybe, "not there: a false positive"),
            Outcome::UnfilteredMiss => ("inside", maybe, "not there"),
            Outcome::TooNew => ("inside", maybe, "too new for this reader"),
            Outcome::Hit => ("inside", maybe, found(hidden_by)),
        };
        [&self.file, range, filter, block, result]
    }
}
