//! Akamai's one-hit-wonder rule: most objects are asked for only once, so a disk cache that waits
//! for the second request writes far less and hits about as often.
//!
//! ```text
//! cargo run --release --example cache_admission -- [TRACE [CAPACITY]]
//! ```
//!
//! A trace has one object's name a line, and may be gzipped (`.gz`). Without one, a Zipf trace is
//! generated. The capacity counts objects, and defaults to a tenth of those in the trace.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::{io, mem};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::Zipf;
use skipstone::Db;
use skipstone::filter::BloomFilter;

/// A name costs a filter 10 bits, so it can remember far more objects than the cache holds.
const NAMES_PER_SLOT: u64 = 8;

/// Remembers at least the last `window` distinct names. A filter can't forget one name, so there
/// are two, and the older is dropped whole when the newer is full.
struct RecentNames {
    newer: BloomFilter,
    older: BloomFilter,
    window: u64,
    in_newer: u64,
}

impl RecentNames {
    fn new(window: u64) -> Result<Self> {
        let empty = BloomFilter::new(window, 0.01)?;
        Ok(Self { newer: empty.clone(), older: empty, window, in_newer: 0 })
    }

    /// Notes a request, and says whether the name came before.
    fn note(&mut self, name: &str) -> Result<bool> {
        if self.in_newer == self.window {
            self.older = mem::replace(&mut self.newer, BloomFilter::new(self.window, 0.01)?);
            self.in_newer = 0;
        }
        let is_new = self.newer.insert(name);
        self.in_newer += u64::from(is_new);
        Ok(!is_new || self.older.contains(name))
    }
}

/// Keeps up to `capacity` objects in the store, and evicts the least recently used.
struct DiskCache {
    db: Db,
    capacity: usize,
    clock: u64,
    last_use: HashMap<String, u64>,
    by_last_use: BTreeMap<u64, String>,
}

impl DiskCache {
    fn new(db: Db, capacity: usize) -> Self {
        Self { db, capacity, clock: 0, last_use: HashMap::new(), by_last_use: BTreeMap::new() }
    }

    fn get(&mut self, name: &str) -> Result<Option<skipstone::Bytes>> {
        Ok(self.db.get(name)?.inspect(|_| self.touch(name)))
    }

    fn put(&mut self, name: &str, object: &[u8]) -> Result<()> {
        self.db.put(name, object)?;
        self.touch(name);
        if self.last_use.len() > self.capacity
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.last_use.remove(&oldest);
            self.db.delete(oldest)?;
        }
        Ok(())
    }

    fn touch(&mut self, name: &str) {
        self.clock += 1;
        if let Some(before) = self.last_use.insert(name.into(), self.clock) {
            self.by_last_use.remove(&before);
        }
        self.by_last_use.insert(self.clock, name.into());
    }
}

#[derive(Default)]
struct Outcome {
    hits: u64,
    writes: u64,
}

fn replay(trace: &[&str], capacity: usize, wait_for_second: bool) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    let mut cache = DiskCache::new(Db::open(folder.path())?, capacity);
    let mut recent = RecentNames::new(capacity as u64 * NAMES_PER_SLOT)?;
    let mut outcome = Outcome::default();
    for name in trace {
        let came_before = recent.note(name)?;
        if cache.get(name)?.is_some() {
            outcome.hits += 1;
        } else if came_before || !wait_for_second {
            cache.put(name, &[0; 256])?;
            outcome.writes += 1;
        }
    }
    Ok(outcome)
}

/// Replays the trace without the rule and with it.
fn compare(trace: &str, capacity: Option<usize>) -> Result<[Outcome; 2]> {
    let trace: Vec<&str> = trace.lines().map(str::trim).filter(|name| !name.is_empty()).collect();
    ensure!(!trace.is_empty(), "the trace has no requests");
    let objects = trace.iter().collect::<HashSet<_>>().len();
    let capacity = capacity.unwrap_or(objects.div_ceil(10)).min(objects);
    println!("{} requests for {objects} objects, room for {capacity}", trace.len());
    println!("{:<20}{:>12}{:>11}", "admit on the", "disk writes", "hit ratio");
    let outcomes = [replay(&trace, capacity, false)?, replay(&trace, capacity, true)?];
    for (rule, Outcome { hits, writes }) in
        ["first request", "second request"].iter().zip(&outcomes)
    {
        println!("{rule:<20}{writes:>12}{:>10.1}%", 100.0 * *hits as f64 / trace.len() as f64);
    }
    Ok(outcomes)
}

fn zipf_trace() -> Result<String> {
    let ranks = StdRng::seed_from_u64(1).sample_iter(Zipf::new(100_000.0, 0.9)?);
    Ok(ranks.take(100_000).map(|rank: f64| format!("/object/{rank}\n")).collect())
}

fn read_trace(path: &str) -> io::Result<String> {
    let file = File::open(path)?;
    match path.ends_with(".gz") {
        true => io::read_to_string(MultiGzDecoder::new(file)),
        false => io::read_to_string(file),
    }
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let trace = match args.next() {
        Some(path) => read_trace(&path).with_context(|| format!("cannot read {path}"))?,
        None => zipf_trace()?,
    };
    let capacity = args.next().map(|text| text.parse::<std::num::NonZeroUsize>()).transpose();
    let capacity = capacity.context("the capacity must be a whole number above 0")?;
    compare(&trace, capacity.map(usize::from)).map(drop)
}

#[test]
fn waiting_for_the_second_request_halves_the_writes_and_keeps_the_hits() -> Result<()> {
    let [first, second] = compare(&zipf_trace()?, None)?;
    assert!(second.writes < first.writes / 2);
    assert!(second.hits > first.hits * 97 / 100);
    Ok(())
}

#[test]
fn a_name_is_remembered_for_one_rotation_and_forgotten_after_two() -> Result<()> {
    for (others, is_remembered) in [(0, true), (150, true), (250, false)] {
        let mut recent = RecentNames::new(100)?;
        assert!(!recent.note("first")?);
        (0..others).try_for_each(|other| recent.note(&other.to_string()).map(drop))?;
        assert_eq!(recent.note("first")?, is_remembered);
    }
    Ok(())
}

#[test]
fn the_store_keeps_only_the_most_recently_used() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut cache = DiskCache::new(Db::open(folder.path())?, 2);
    cache.put("a", b"")?;
    cache.put("b", b"")?;
    cache.get("a")?;
    cache.put("c", b"")?;
    let kept = cache.db.iter().map(|entry| Ok(entry?.0)).collect::<Result<Vec<_>>>()?;
    assert_eq!(kept, ["a", "c"]);
    Ok(())
}
