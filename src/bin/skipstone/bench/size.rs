//! `skipstone size`: filter memory for a false-positive rate, or the rate for a budget, by the
//! engine's own arithmetic.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use skipstone::FilterKind;

use super::store::policy;
use super::text::{cells, plain};
use crate::output::Format;
use crate::parse;
use crate::units::{self, bytes, number, percent, several};

/// The engine's range of bits per key, in tenths.
const TENTHS: std::ops::RangeInclusive<u32> = 10..=640;
/// More runs than this are estimated from so many, and scaled, to keep the answer instant.
const MODELLED_RUNS: u64 = 128;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, group = clap::ArgGroup::new("goal").required(true))]
pub struct Args {
    /// How many keys the store holds (such as 500000 or 2M)
    #[arg(long, value_name = "N", value_parser = parse::count(1_000_000_000_000))]
    count: u64,
    /// The highest false-positive rate to accept, as a fraction: 0.01 is 1%
    #[arg(long, value_name = "R", group = "goal", value_parser = parse::rate)]
    rate: Option<f64>,
    /// The most filter memory to spend (such as 64MiB)
    #[arg(long, value_name = "SIZE", group = "goal", value_parser = parse::bytes)]
    memory: Option<u64>,
    /// How many sorted runs of equal size share the keys; a miss asks the filter of each
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::count(100_000))]
    runs: u64,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, Serialize)]
struct Sizing {
    bits_per_key: f64,
    filter_bytes: u64,
    #[serde(rename = "predicted_false_positive_rate")]
    false_positive_rate: f64,
    wasted_reads_per_miss: f64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { count, runs, .. } = args;
    ensure!(runs <= count, "more runs than keys: lower --runs to at most {}", units::count(count));
    let modelled = runs.min(MODELLED_RUNS);
    let keys_by_run: Vec<_> =
        (0..modelled).map(|run| (count + run * runs / modelled) / runs).collect();
    let bloom = solve(&args, FilterKind::Bloom, &keys_by_run)?;
    let elastic = solve(&args, FilterKind::Elastic, &keys_by_run)?;
    let out_of_reach = match args.rate {
        Some(_) => "that rate is out of reach even at 64 bits per key; raise --rate",
        None => "that memory is less than the smallest filters take; raise --memory",
    };
    ensure!(bloom.or(elastic).is_some(), out_of_reach);

    let row = |label: &str, cell: fn(Sizing) -> String| {
        let [bloom, elastic] = [bloom, elastic].map(|sizing| sizing.map_or("-".to_owned(), cell));
        vec![label.to_owned(), bloom, elastic]
    };
    let table = vec![
        cells([
            &format!("{} in {}", several(count, "key"), several(runs, "run")),
            "bloom",
            "elastic",
        ]),
        row("Bits per key", |sizing| sizing.bits_per_key.to_string()),
        row("Filter memory", |sizing| bytes(sizing.filter_bytes)),
        row("False-positive rate", |sizing| percent(sizing.false_positive_rate)),
        row("Wasted reads per miss", |sizing| number(sizing.wasted_reads_per_miss)),
    ];
    let mut text = plain(&table);
    if bloom.and(elastic).is_none() {
        text += &format!("\n\n-: {out_of_reach}");
    }
    let json = json!({ "keys": count, "runs": runs, "bloom": bloom, "elastic": elastic });
    args.format.print(&text, json)?;
    Ok(ExitCode::SUCCESS)
}

/// The fewest bits per key that reach the rate, or the lowest rate that the memory allows.
fn solve(args: &Args, filter: FilterKind, keys_by_run: &[u64]) -> Result<Option<Sizing>> {
    let scale = args.runs as f64 / keys_by_run.len() as f64;
    let at = |tenths: u32| {
        let bits_per_key = f64::from(tenths) / 10.0;
        policy(filter, bits_per_key).estimate(keys_by_run).map(|estimate| Sizing {
            bits_per_key,
            filter_bytes: (estimate.bytes as f64 * scale).round() as u64,
            false_positive_rate: estimate.wasted_reads_per_miss / keys_by_run.len() as f64,
            wasted_reads_per_miss: estimate.wasted_reads_per_miss * scale,
        })
    };
    let all: Vec<u32> = TENTHS.collect();
    // An estimate that fails ends each search there, and `at` then reports it.
    let first_not =
        |holds: &dyn Fn(Sizing) -> bool| all.partition_point(|&tenths| at(tenths).is_ok_and(holds));
    let rate = match (args.rate, args.memory) {
        (Some(rate), _) => rate,
        (None, memory) => match first_not(&|sizing| Some(sizing.filter_bytes) <= memory) {
            0 => return Ok(at(all[0]).map(|_| None)?),
            too_large => at(all[too_large - 1])?.false_positive_rate,
        },
    };
    let enough = first_not(&|sizing| sizing.false_positive_rate > rate);
    let sizing = all.get(enough).map(|&tenths| at(tenths)).transpose()?;
    // An elastic filter with no plane in memory fits any budget, and filters nothing.
    Ok(sizing.filter(|sizing| sizing.filter_bytes > 0))
}
