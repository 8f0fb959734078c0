//! An adaptive filter's memory goes where look-ups miss.

use std::time::{Duration, Instant};

use rand::prelude::*;
use skipstone::{Db, FilterPolicy, ReadMode};

use crate::scans::{add_table, in_memory, plain};

/// The runs' sizes, oldest first, as tiered compaction leaves them.
const SIZES: [u64; 7] = [64_000, 16_000, 16_000, 4000, 4000, 1000, 1000];
const KEYS: u64 = 106_000;
const BITS: f64 = 8.0;

/// Spread evenly. The ids from [`KEYS`] on are absent.
fn key(id: u64) -> [u8; 8] {
    id.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

fn fill(db: &Db) {
    let mut ids = 0..;
    SIZES.iter().for_each(|&keys| add_table(db, ids.by_ref().take(keys as usize).map(key), b""));
}

/// The blocks that so many hits, or else misses, read for nothing.
fn wasted_reads(db: &Db, hits: bool, count: u64) -> u64 {
    let (before, rng) = (db.stats(), &mut StdRng::seed_from_u64(count));
    for _ in 0..count {
        let id = if hits { rng.random_range(0..KEYS) } else { rng.random_range(KEYS..u64::MAX) };
        assert_eq!(db.contains_key(key(id)).unwrap(), hits);
    }
    let after = db.stats();
    after.false_positives + after.unfiltered_misses
        - before.false_positives
        - before.unfiltered_misses
}

fn filter_bytes_by_run(db: &Db) -> Vec<u64> {
    db.stats().by_run.iter().map(|run| run.filter_bytes).collect()
}

#[test]
fn the_memory_follows_hits_and_then_misses_with_nothing_written() {
    let policy = FilterPolicy::elastic(BITS);
    let [fixed, adaptive] = [policy, policy.adaptive()].map(|policy| {
        let db = in_memory(policy);
        fill(&db);
        let written = db.stats();
        let wasted = [true, false].map(|hits| {
            wasted_reads(&db, hits, 40_000);
            db.wait_for_compaction().unwrap();
            assert!(8.0 * db.stats().filter_bytes as f64 <= BITS * KEYS as f64);
            wasted_reads(&db, hits, 60_000)
        });
        assert_eq!(db.stats().flush_bytes_written, written.flush_bytes_written);
        assert_eq!(db.stats().compaction_bytes_written, written.compaction_bytes_written);
        wasted
    });
    println!("wasted reads on hits, then misses: {fixed:?} fixed, {adaptive:?} adaptive");
    assert!(fixed[0] >= 30 * adaptive[0].max(1));
    assert!(adaptive[1] as f64 <= 1.2 * fixed[1] as f64);
}

#[test]
fn a_handle_with_filters_off_moves_nothing_and_a_read_only_store_adapts_when_asked() {
    let (dir, options) =
        (tempfile::tempdir().unwrap(), plain(FilterPolicy::elastic(BITS).adaptive()));
    fill(&options.open(dir.path()).unwrap());
    let db = options.read_only(true).read_mode(ReadMode::Mmap).open(dir.path()).unwrap();
    let at_first = filter_bytes_by_run(&db);
    wasted_reads(&db.with_filters(false), true, 5000);
    db.wait_for_compaction().unwrap();
    assert_eq!(filter_bytes_by_run(&db), at_first);

    let keys = Vec::from_iter((0..KEYS).step_by(11).map(key));
    keys.chunks(10)
        .for_each(|keys| assert!(db.multi_get(keys).unwrap().iter().all(Option::is_some)));
    db.wait_for_compaction().unwrap();
    assert!(2 * filter_bytes_by_run(&db)[6] < at_first[6]);
}

#[test]
fn the_split_is_renewed_unasked() {
    let dir = tempfile::tempdir().unwrap();
    let db = plain(FilterPolicy::elastic(BITS).adaptive()).open(dir.path()).unwrap();
    fill(&db);
    let (at_first, start) = (filter_bytes_by_run(&db)[6], Instant::now());
    wasted_reads(&db, true, 10_000);
    while 2 * filter_bytes_by_run(&db)[6] >= at_first {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn prefix_scans_count_as_misses_in_every_run() {
    let db = in_memory(FilterPolicy::elastic(BITS).prefix_len(7).adaptive());
    fill(&db);
    let at_first = filter_bytes_by_run(&db)[6];
    wasted_reads(&db, true, 10_000);
    db.wait_for_compaction().unwrap();
    assert!(2 * filter_bytes_by_run(&db)[6] < at_first);
    (KEYS..KEYS + 20_000).for_each(|id| assert!(db.prefix(&key(id)[..7]).next().is_none()));
    db.wait_for_compaction().unwrap();
    assert!(4 * filter_bytes_by_run(&db)[6] > 3 * at_first);
}

#[test]
fn a_change_in_the_traffic_that_would_spare_few_reads_moves_nothing() {
    // The budget leaves one of two like runs a plane short, and either would do.
    let db = in_memory(FilterPolicy::elastic(BITS).adaptive());
    for first in [0, 10_000] {
        add_table(&db, (first..first + 10_000).map(key), b"");
    }
    let at_first = filter_bytes_by_run(&db);
    assert!(at_first[0] < at_first[1], "{at_first:?}");
    // One look-up in eight finds its key in the older run, so the newer is missed a little more.
    // The background thread may look at the counts after any of them, so each such moment is tried.
    for id in 0..8000 {
        db.get(key(if id % 8 == 0 { id } else { KEYS + id })).unwrap();
        db.wait_for_compaction().unwrap();
        assert_eq!(filter_bytes_by_run(&db), at_first, "after look-up {id}");
    }
}

#[test]
fn a_new_run_keeps_its_filter_until_enough_look_ups_are_counted() {
    let db = in_memory(FilterPolicy::elastic(BITS).adaptive());
    add_table(&db, (0..10_000).map(key), b"");
    (KEYS..KEYS + 10_000).for_each(|id| assert!(!db.contains_key(key(id)).unwrap()));
    add_table(&db, (10_000..20_000).map(key), b"");
    let at_first = filter_bytes_by_run(&db);
    let after_hits_in_the_new_run = |count: u64| {
        (10_000..10_000 + count).for_each(|id| assert!(db.contains_key(key(id)).unwrap()));
        db.wait_for_compaction().unwrap();
        filter_bytes_by_run(&db)
    };
    assert_eq!(after_hits_in_the_new_run(200), at_first);
    assert!(after_hits_in_the_new_run(2000)[0] < at_first[0]);
}

#[test]
fn threads_that_each_make_a_few_look_ups_move_the_memory_too() {
    let db = in_memory(FilterPolicy::elastic(BITS).adaptive());
    fill(&db);
    let at_first = filter_bytes_by_run(&db);
    for first in (0..KEYS).step_by(100) {
        let look_up = || (first..first + 8).all(|id| db.contains_key(key(id)).unwrap());
        assert!(std::thread::scope(|scope| scope.spawn(look_up).join().unwrap()));
    }
    db.wait_for_compaction().unwrap();
    assert_ne!(filter_bytes_by_run(&db), at_first);
}
