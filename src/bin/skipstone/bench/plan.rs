//! Which measurements a run makes.

use std::path::Path;

use anyhow::{Context, Result};
use skipstone::{Compaction, ReadMode};

use super::args::Args;
use super::measure::Method;
use super::results::{Experiment, Results};
use super::workload::Workload;
use super::{kernel, notes, report};
use crate::commands::settings;

/// About a quarter of a second of reads from the page cache.
const ROUND_READS: u64 = 160_000;

pub fn measure_all(args: &Args, workload: &Workload) -> Result<Results> {
    let parent = args.temporary_dir();
    let scratch = tempfile::TempDir::with_prefix_in("skipstone-bench-", &parent)
        .with_context(|| format!("cannot make a temporary folder in {}", parent.display()))?;
    let mut notes = workload.notes.clone();
    // Evicting a store's files slows the program that uses it, so that takes the flag.
    let mut cold = args.cold || (args.report.is_some() && args.store.is_none());
    if args.report.is_some() && !cold {
        notes.push("Cold figures take --cold, which evicts the store's own files.".to_owned());
    }
    if cold && let Err(error) = check_cold(args, scratch.path()) {
        notes.push(format!("There are no cold figures: {error:#}."));
        cold = false;
    }
    let (tuning, threads) = (workload.tuning, args.threads);
    let method = Method { tuning, threads, cold, compare: true, round_reads: ROUND_READS };

    let (mut measured, mut further) = (Vec::new(), Vec::new());
    let Workload { data, script, .. } = workload;
    for &shape in &workload.shapes {
        let store = workload.store(shape, scratch.path())?;
        measured.push(method.measure(Experiment::Main, data, &store, script)?);
        if shape.compaction != Compaction::Off && workload.is_at_rest() {
            let (script, tuning) = workload.in_service(script, shape)?;
            let method = Method { tuning, cold: false, ..method };
            further.push(method.measure(Experiment::SteadyState, data, &store, &script)?);
        }
        if shape.compaction == Compaction::Off && data.by_partition() {
            let compacted = store.compacted(Compaction::Tiered, tuning)?;
            measured.push(method.measure(Experiment::Compacted, data, &compacted, script)?);
        }
        if data.by_partition() && args.scan_share.is_none() && args.scan_kind.is_empty() {
            let windows = workload.time_windows(shape.flushes)?;
            further.push(method.measure(Experiment::TimeWindows, data, &store, &windows)?);
        }
    }
    if args.report.is_some() {
        measured.extend(report::explore(workload, method, scratch.path())?);
    }
    measured.extend(further);
    notes.extend(notes::about(args, workload, &measured));
    Ok(Results {
        data: data.name.clone(),
        queries: workload.queries.clone(),
        seed: args.seed,
        threads,
        read_mode: settings::name(args.read_mode),
        cache_bytes: args.cache,
        machine: kernel::machine(),
        build: if cfg!(debug_assertions) { "debug" } else { "release" },
        main: measured.remove(0),
        others: measured,
        notes,
        source: workload.source,
        keyspace: args.keyspace.clone(),
        is_users_store: workload.users_store.is_some(),
    })
}

fn check_cold(args: &Args, scratch: &Path) -> Result<()> {
    anyhow::ensure!(
        args.read_mode == ReadMode::Pread,
        "files that are mapped can't be evicted; pass --read-mode pread"
    );
    kernel::check_eviction(scratch)
}
