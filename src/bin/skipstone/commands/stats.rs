//! `stats`: a store's settings and shape. Counters of reads and writes start at each open, so only
//! a program that keeps the store open has any to show.

use anyhow::Result;
use serde_json::{Value, json};
use skipstone::inspect::quoted;
use skipstone::{PrefixRule, RunStats, Stats};

use super::settings::{bits_per_key, name};
use super::store::Place;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    let db = args.place.read()?;
    let (stats, keyspaces) = (db.stats(), db.keyspaces());
    let mut text = stats.to_string();
    if args.place.keyspace.is_none() && !keyspaces.is_empty() {
        let names: Vec<_> = keyspaces.iter().map(quoted).collect();
        let advice = "That is the unnamed keyspace. For another, pass --keyspace:";
        text = format!("{}\n\n{advice} [{}]", text.trim_end(), names.join(", "));
    }
    args.format.print(&text, to_json(&stats, &keyspaces))
}

fn to_json(stats: &Stats, keyspaces: &[String]) -> Value {
    let filter = stats.filter;
    let prefix = match filter.prefix {
        Some(PrefixRule::Until { byte, nth, .. }) => json!({ "byte": byte, "nth": nth }),
        Some(PrefixRule::Len(len)) => json!({ "len": len }),
        _ => Value::Null,
    };
    json!({
        "filter": name(filter.kind),
        "bits_per_key": bits_per_key(filter),
        "max_filter_bytes": filter.max_bytes,
        "prefix": prefix,
        "range_bits_per_key": filter.range_bits_per_key,
        "adaptive": filter.adaptive,
        "compaction": name(stats.compaction),
        "compression": name(stats.compression),
        "tables": stats.tables,
        "runs": stats.runs,
        "table_bytes": stats.table_bytes,
        "value_files": stats.value_files,
        "value_file_bytes": stats.value_file_bytes,
        "filter_bytes": stats.filter_bytes,
        "index_bytes": stats.index_bytes,
        "memtable_bytes": stats.memtable_bytes,
        "predicted_false_positive_rate": stats.predicted_false_positive_rate(),
        "by_run": stats.by_run.iter().map(run_json).collect::<Value>(),
        "keyspaces": keyspaces,
    })
}

fn run_json(run: &RunStats) -> Value {
    json!({
        "tables": run.tables,
        "table_bytes": run.bytes,
        "keys": run.keys,
        "tombstones": run.tombstones,
        "filter_bytes": run.filter_bytes,
        "predicted_false_positive_rate": run.predicted_false_positive_rate,
    })
}
