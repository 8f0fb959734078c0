//! What is asked of Skipstone alone: memory, scaling with threads and with size, and space.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use skipstone::Db;

use crate::data::{Shape, VALUE_BYTES};
use crate::engines::MEMORY_BYTES;
use crate::race::median;
use crate::work::{self, micros_each};

const SHAPE: Shape = Shape::Random;
const MIB: f64 = (1 << 20) as f64;
const ROUNDS: usize = 7;

fn filled(path: &Path, keys: u64) -> Result<Db> {
    let db = Db::open(path)?;
    work::fill(&db, SHAPE, 0..keys)?;
    db.flush()?;
    db.wait_for_compaction()?;
    Ok(db)
}

/// Gives the most anonymous memory that the process had during `work`, in MiB.
fn peak_memory<T>(work: impl FnOnce() -> T) -> Result<(T, f64)> {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut peak = 0f64;
            while !is_done.load(Relaxed) {
                peak = peak.max(work::kernel_figure("status", "RssAnon:")? / 1024.0);
                thread::sleep(Duration::from_millis(5));
            }
            anyhow::Ok(peak)
        });
        let result = work();
        is_done.store(true, Relaxed);
        Ok((result, watcher.join().expect("it doesn't panic")?))
    })
}

/// Has to run first, before the process holds other memory.
pub fn scale(dir: &Path) -> Result<()> {
    let (small_dir, large_dir) = (tempfile::tempdir_in(dir)?, tempfile::tempdir_in(dir)?);
    let (large, peak) = peak_memory(|| filled(large_dir.path(), 20_000_000))?;
    let stats = large?.stats();
    let allowed =
        (2 * MEMORY_BYTES as u64 + stats.cache_bytes + stats.filter_bytes + stats.index_bytes)
            as f64
            / MIB;
    println!(
        "- Filling 20M keys: at most {peak:.0} MiB of anonymous memory; two memtables, cache, filters and indexes come to {allowed:.0} MiB."
    );
    println!(
        "- Its write amplification is {:.2}, with {} stalls.",
        stats.write_amplification().unwrap_or(0.0),
        stats.stalls
    );

    let start = Instant::now();
    let large = Db::open(large_dir.path())?;
    println!("- Opening it takes {} ms.", start.elapsed().as_millis());
    let small = filled(small_dir.path(), 2_000_000)?;
    let runs = (small.stats().runs, large.stats().runs);

    for (name, hits, count) in [("miss", false, 1_000_000), ("hit", true, 300_000)] {
        let mut samples: [Vec<f64>; 3] = Default::default();
        for round in 0..ROUNDS {
            let keys = |stored, part| work::queries(SHAPE, stored, hits, count, 3 * round + part);
            work::warm(small_dir.path())?;
            samples[0].push(work::gets(&small, &keys(2_000_000, 0).slices(), hits)?);
            work::warm(large_dir.path())?;
            samples[1].push(work::gets(&large, &keys(20_000_000, 0).slices(), hits)?);
            let keys = [keys(20_000_000, 1), keys(20_000_000, 2)];
            let [first, second] = keys.each_ref().map(|keys| keys.slices());
            work::warm(large_dir.path())?;
            samples[2].push(micros_each(2 * count, || {
                thread::scope(|scope| {
                    let other = scope.spawn(|| work::gets(&large, &first, hits));
                    work::gets(&large, &second, hits)?;
                    other.join().expect("every answer is right").map(drop)
                })
            })?);
        }
        let [small, large, two_threads] = samples.map(median);
        println!(
            "- A {name} takes {small:.3} µs at 2M keys ({} runs) and {large:.3} µs at 20M ({} runs): {:.2} times as long. \
             Two threads do {:.2} times as many as one.",
            runs.0,
            runs.1,
            large / small,
            large / two_threads
        );
    }
    Ok(())
}

pub fn space(dir: &Path) -> Result<()> {
    let (dir, keys) = (tempfile::tempdir_in(dir)?, 5_000_000);
    let db = Db::open(dir.path())?;
    let settled_bytes = || {
        db.wait_for_compaction()?;
        std::fs::read_dir(dir.path())?
            .map(|file| Ok(file?.metadata()?.len() as f64))
            .sum::<Result<f64>>()
    };
    for _ in 0..3 {
        work::fill(&db, SHAPE, 0..keys)?;
    }
    let (before, live) = (settled_bytes()?, keys as f64 * (16 + VALUE_BYTES) as f64);
    println!(
        "- 5M keys, each overwritten twice, settle at {:.2} times the live data on disk.",
        before / live
    );

    let mut key = Vec::new();
    for number in (0..keys).filter(|number| number % 10 != 0) {
        key.clear();
        SHAPE.push_key(number, &mut key);
        db.delete(&key)?;
    }
    db.flush()?;
    println!(
        "- Deleting 90% of them and a `flush` gives back {:.0}% of that.",
        100.0 * (1.0 - settled_bytes()? / before)
    );
    Ok(())
}
