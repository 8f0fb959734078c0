//! `skipstone bench`: measures what filters save, on the same files with filters on and off.
//!
//! `workload` makes the rows and requests, `store` writes them, and `measure` counts and times.
//! `summary`, `csv` and `report` present the `results`.

mod args;
mod csv;
mod data;
mod draw;
mod kernel;
mod measure;
mod progress;
mod report;
mod results;
mod sample;
pub mod size;
mod statistics;
mod store;
mod summary;
mod text;
mod workload;

use std::fs::{self, File};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use skipstone::Compaction;

pub use args::Args;
use measure::Method;
use results::{Experiment, Results};
use store::{Shape, Store};
use workload::Workload;

use crate::output;

/// About half a second of reads from the page cache.
const ROUND_READS: usize = 400_000;
/// What shells report for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub fn run(args: Args) -> Result<ExitCode> {
    check_paths(&args)?;
    let budgets = args.budgets()?;
    let workload = Workload::new(&args)?;
    if cfg!(debug_assertions) {
        output::remark("warning: times from a debug build mean little; use --release");
    }
    // Until here there is nothing to remove, so Ctrl-C ends even a read that waits for input.
    progress::catch_interrupts()?;
    let results = match measure_all(&args, budgets, &workload) {
        Err(_) if progress::interrupted() => return Ok(ExitCode::from(INTERRUPTED)),
        results => results?,
    };

    // The files come first, so that a closed pipe doesn't lose them.
    if let Some(path) = &args.csv {
        fs::write(path, csv::render(&results)?).with_context(|| cannot_write(path))?;
    }
    if let Some(path) = &args.report {
        fs::write(path, report::render(&results)?).with_context(|| cannot_write(path))?;
    }
    args.format.print(&summary::render(&results), &results)?;
    Ok(ExitCode::SUCCESS)
}

fn measure_all(args: &Args, budgets: &[f64], workload: &Workload) -> Result<Results> {
    let parent = args.dir.clone().unwrap_or_else(std::env::temp_dir);
    let scratch = tempfile::TempDir::with_prefix_in("skipstone-bench-", &parent)
        .with_context(|| format!("cannot make a temporary folder in {}", parent.display()))?;
    let mut notes = workload.notes.clone();
    let mut cold = args.cold || args.report.is_some();
    if cold && let Err(error) = kernel::check_eviction(scratch.path()) {
        notes.push(format!("There are no cold figures: {error:#}."));
        cold = false;
    }

    let method = Method { threads: args.threads, cold, compare: true, round_reads: ROUND_READS };
    let shape = |bits_per_key| Shape {
        flushes: workload.tables,
        filter: args.filter,
        bits_per_key,
        compaction: args.compaction,
    };
    let mut measured = Vec::new();
    for &bits_per_key in budgets {
        let mut store = Store::build(&workload.data, shape(bits_per_key), scratch.path())?;
        measured.push(method.measure(Experiment::Main, &store, &workload.requests)?);
        if args.workload.is_some() && args.compaction == Compaction::Off {
            store.compact(Compaction::Tiered)?;
            measured.push(method.measure(Experiment::Compacted, &store, &workload.requests)?);
        }
    }
    if args.report.is_some() {
        let shape = shape(budgets[0]);
        measured.extend(report::explore(workload, shape, method, args.seed, scratch.path())?);
    }
    Ok(Results {
        data: workload.data.name.clone(),
        queries: workload.queries.clone(),
        seed: args.seed,
        threads: args.threads,
        machine: kernel::machine(),
        build: if cfg!(debug_assertions) { "debug" } else { "release" },
        main: measured.remove(0),
        others: measured,
        notes,
    })
}

/// Refuses now what would fail, or overwrite another of the run's files, after minutes of work.
fn check_paths(args: &Args) -> Result<()> {
    if let Some(dir) = &args.dir {
        ensure!(dir.is_dir(), "--dir {} is not a folder", dir.display());
    }
    let resolve = |path: &Path| fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    let inputs = args.keys.iter().chain(&args.queries);
    let mut taken: Vec<_> = inputs.filter_map(|path| resolve(path).ok()).collect();
    for path in args.report.iter().chain(&args.csv) {
        let resolved = resolve(path).with_context(|| cannot_write(path))?;
        ensure!(
            !taken.contains(&resolved),
            "{}: this run uses it for something else",
            cannot_write(path)
        );
        let trial = match resolved.parent() {
            Some(folder) if !path.exists() => tempfile::tempfile_in(folder),
            _ => File::options().append(true).open(path),
        };
        trial.with_context(|| cannot_write(path))?;
        taken.push(resolved);
    }
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
