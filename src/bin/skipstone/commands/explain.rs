//! `explain`: one real look-up or scan, step by step.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::{Value, json};
use skipstone::{
    Explanation, HiddenBy, Outcome, RunScan, ScanExplanation, ScanOutcome, Step, TableStep,
};

use super::range::{RangeFlags, Walk};
use super::store::{FilterUse, Place};
use crate::output::Format;
use crate::spelling::Spelling;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    /// The key to look up; if it starts with a dash, put `--` before it
    #[arg(allow_negative_numbers = true, required_unless_present = "range")]
    #[arg(conflicts_with_all = ["range", "walk"])]
    key: Option<OsString>,
    /// Show the bits that each Bloom filter probed for the key
    #[arg(long, conflicts_with = "range")]
    bits: bool,
    #[command(flatten)]
    range: RangeFlags,
    #[command(flatten)]
    walk: Walk,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    filters: FilterUse,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    let Some(key) = &args.key else { return explain_scan(&args) };
    let key = args.spelling.decode("key", key)?;
    let explanation = args.filters.read(&args.place)?.explain(key)?;
    let text = if args.bits { format!("{explanation:#}") } else { explanation.to_string() };
    args.format.print(&text, to_json(&explanation, args.bits))
}

fn explain_scan(args: &Args) -> Result<()> {
    let scan = args.range.decode(args.spelling)?.scan(&args.filters.read(&args.place)?);
    let limit = args.walk.limit();
    let explanation =
        if args.walk.reverse { scan.explain_back(limit) } else { scan.explain(limit) }?;
    args.format.print(&explanation.to_string(), scan_json(&explanation))
}

fn to_json(explanation: &Explanation, with_bits: bool) -> Value {
    let steps = explanation.steps.iter().filter_map(|step| match step {
        Step::Table(table) => Some(table_json(table, with_bits)),
        _ => None,
    });
    let hidden_by = explanation.hidden_by.map(|cause| match cause {
        HiddenBy::Tombstone => "tombstone",
        HiddenBy::RangeDelete => "range_delete",
        HiddenBy::Deadline => "deadline",
        _ => "other",
    });
    json!({
        "found": explanation.value.is_some(),
        "hidden_by": hidden_by,
        "memtable_hit": matches!(explanation.steps.last(), Some(Step::Memtable { hit: true, .. })),
        "block_reads": explanation.block_reads(),
        "saved_reads": explanation.saved_reads(),
        "by_run": steps.collect::<Value>(),
    })
}

fn table_json(table: &TableStep, with_bits: bool) -> Value {
    // Each is the singular of its counter in `Stats`.
    let outcome = match table.outcome {
        Outcome::RangeSkip => "range_skip",
        Outcome::FilterSkip => "filter_skip",
        Outcome::FalsePositive => "false_positive",
        Outcome::UnfilteredMiss => "unfiltered_miss",
        Outcome::Hit => "table_hit",
        _ => "other",
    };
    let mut step = json!({ "file": table.file, "outcome": outcome, "tombstone": table.tombstone });
    if with_bits {
        let probes = table.probes.iter().map(|probe| json!({ "bit": probe.bit, "set": probe.set }));
        step["probes"] = probes.collect();
    }
    step
}

fn scan_json(explanation: &ScanExplanation) -> Value {
    json!({
        "keys": explanation.keys,
        "block_reads": explanation.block_reads(),
        "saved_reads": explanation.saved_reads(),
        "by_run": explanation.runs.iter().map(run_json).collect::<Value>(),
    })
}

fn run_json(RunScan { file, outcome, block_reads, saved_reads, .. }: &RunScan) -> Value {
    let outcome = match outcome {
        ScanOutcome::RangeSkip => "range_skip",
        ScanOutcome::WindowSkip => "window_skip",
        ScanOutcome::PrefixSkip => "prefix_skip",
        ScanOutcome::RangeFilterSkip => "range_filter_skip",
        ScanOutcome::FalsePositive => "false_positive",
        ScanOutcome::Unused => "unused",
        ScanOutcome::Used => "used",
        _ => "other",
    };
    json!({
        "file": file,
        "outcome": outcome,
        "block_reads": block_reads,
        "saved_reads": saved_reads,
    })
}
