//! What merges keep, what they give back, and what they leave alone.

use rand::prelude::*;
use skipstone::{Compaction, Db, FilterPolicy, Options};

use crate::store::{
    delete_all, disk_bytes, key, let_threads_fall_asleep, pairs, plain, put_all, scratch,
    wait_until,
};

const MERGING: [Compaction; 2] = [Compaction::Leveled, Compaction::Tiered];

fn tombstones(db: &Db) -> u64 {
    db.stats().by_run.iter().map(|run| run.tombstones).sum()
}

#[test]
fn a_tombstone_outlives_merges_while_an_older_run_holds_the_value() {
    for policy in MERGING {
        let dir = scratch();
        let db = Options::new().compaction(policy).open(dir.path()).unwrap();
        put_all(&db, 0..5000, "old");
        db.flush().unwrap();
        db.compact().unwrap();
        for id in 0..4 {
            db.delete(key(id)).unwrap();
            db.flush().unwrap();
        }
        db.wait_for_compaction().unwrap();
        assert_eq!((db.stats().runs, tombstones(&db)), (2, 4), "the small runs merged alone");
        assert_eq!((db.get(key(0)).unwrap(), db.iter().count()), (None, 4996));

        db.compact().unwrap();
        assert_eq!((db.stats().by_run[0].keys, tombstones(&db)), (4996, 0));
    }
}

#[test]
fn a_deleted_value_is_kept_for_a_snapshot_and_goes_with_its_last_clone() {
    for policy in MERGING {
        let dir = scratch();
        let db = Options::new().compaction(policy).open(dir.path()).unwrap();
        db.put("key", "value").unwrap();
        let first = db.snapshot();
        db.delete("key").unwrap();
        let (before, after) = (first.clone(), db.snapshot());
        drop(first);
        db.compact().unwrap();
        db.wait_for_compaction().unwrap();
        assert_eq!(before.get("key").unwrap().unwrap(), "value");
        assert_eq!((after.get("key").unwrap(), db.get("key").unwrap()), (None, None));
        assert_eq!((before.iter().count(), db.iter().count()), (1, 0));

        let_threads_fall_asleep();
        drop(before);
        wait_until(|| db.stats().tables == 0);
    }
}

#[test]
fn versions_of_one_key_stay_in_one_table_however_many_there_are() {
    let dir = scratch();
    let db = Options::new().memtable_bytes(4096).open(dir.path()).unwrap();
    put_all(&db, 0..100, [0; 200]);
    let version = |version: u8| {
        put_all(&db, 48..52, [version; 500]);
        db.snapshot()
    };
    let snapshots: Vec<_> = (0..200).map(version).collect();
    db.compact().unwrap();
    db.verify().unwrap();

    let stats = db.stats();
    assert!(stats.tables > 4 && stats.table_bytes > 4 * 200 * 500, "{stats}");
    assert_eq!((stats.runs, stats.by_run[0].keys), (1, 100), "no key is in two tables");
    assert_eq!(db.get(key(50)).unwrap().unwrap(), [199; 500][..]);
    for (version, snapshot) in (0..).zip(&snapshots) {
        assert_eq!(snapshot.get(key(50)).unwrap().unwrap(), [version; 500][..]);
        assert_eq!(snapshot.range(..=key(50)).next_back().unwrap().unwrap().1, [version; 500][..]);
    }
}

#[test]
fn space_comes_back_unasked_after_most_keys_are_deleted() {
    for policy in MERGING {
        let dir = scratch();
        let db = Options::new().compaction(policy).open(dir.path()).unwrap();
        put_all(&db, 0..10_000, [7; 100]);
        db.compact().unwrap();
        db.wait_for_compaction().unwrap();
        let blocks_in_a_scan = |keys: usize| {
            let before = db.stats().scan_block_reads;
            assert_eq!(db.iter().count(), keys);
            db.stats().scan_block_reads - before
        };
        let (full_bytes, full_blocks) = (disk_bytes(dir.path()), blocks_in_a_scan(10_000));
        delete_all(&db, (0..10_000).filter(|id| id % 10 > 0));
        db.flush().unwrap();
        wait_until(|| disk_bytes(dir.path()) < full_bytes * 15 / 100);
        assert_eq!(tombstones(&db), 0);
        assert!(blocks_in_a_scan(1000) < full_blocks * 15 / 100);
    }
}

#[test]
fn many_tombstones_do_not_wait_in_a_memtable_that_has_room() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    put_all(&db, 0..40_000, [7; 20]);
    db.flush().unwrap();
    let full_bytes = db.stats().table_bytes;
    (0..36_000).for_each(|id| db.delete(key(id)).unwrap());
    wait_until(|| db.stats().table_bytes < full_bytes * 55 / 100);
    assert_eq!(db.iter().count(), 4000);
}

#[test]
fn a_last_batch_of_deletes_frees_its_space_with_no_further_write() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    put_all(&db, 0..20_000, [7; 100]);
    db.flush().unwrap();
    delete_all(&db, 0..20_000);
    db.wait_for_compaction().unwrap();
    assert_eq!(db.stats().table_bytes, 0);
}

#[test]
fn overwritten_keys_settle_near_their_live_size_in_tables_of_bounded_size() {
    const MEMTABLE_BYTES: u64 = 32 << 10;
    let (dir, rng) = (scratch(), &mut StdRng::seed_from_u64(1));
    let db = Options::new().memtable_bytes(MEMTABLE_BYTES as usize).open(dir.path()).unwrap();
    let mut ids: Vec<u64> = (0..10_000).collect();
    for round in 0..3 {
        ids.shuffle(rng);
        ids.chunks(20).for_each(|ids| put_all(&db, ids.iter().copied(), [round; 100]));
    }
    db.wait_for_compaction().unwrap();
    assert!(disk_bytes(dir.path()) < 10_000 * 108 * 3 / 2, "{}", db.stats());
    assert!(skipstone::inspect::tables(&db).iter().all(|table| table.bytes < 2 * MEMTABLE_BYTES));
    assert_eq!(db.iter().filter(|pair| pair.as_ref().unwrap().1 == [2; 100][..]).count(), 10_000);
}

#[test]
fn keys_written_in_order_are_never_rewritten() {
    for policy in MERGING {
        let dir = scratch();
        let db = Options::new().compaction(policy).memtable_bytes(64 << 10);
        let db = db.open(dir.path()).unwrap();
        (0..200).for_each(|batch| put_all(&db, batch * 50..(batch + 1) * 50, [7; 100]));
        db.wait_for_compaction().unwrap();
        let stats = db.stats();
        assert!(stats.runs < stats.tables / 2 && stats.tables == stats.flushes, "{stats}");
        assert!(
            stats.compaction_bytes_written < stats.table_bytes / 100,
            "only manifests: {stats}"
        );
    }
}

#[test]
fn compact_makes_one_run_of_more_runs_than_it_merges_at_once() {
    let dir = scratch();
    let db = plain().memtable_bytes(4096).open(dir.path()).unwrap();
    for id in 0..300 {
        put_all(&db, [id, 1000], key(id));
        if id == 299 {
            db.delete(key(0)).unwrap();
        }
        db.flush().unwrap();
    }
    db.compact().unwrap();
    assert_eq!((db.stats().runs, db.stats().by_run[0].keys, tombstones(&db)), (1, 300, 0));
    assert_eq!(db.multi_get([key(0), key(1000)]).unwrap(), [None, Some(key(299).to_vec().into())]);
}

#[test]
fn rewritten_tables_take_the_new_filter_and_keep_their_runs_tombstones_and_turn_to_merge() {
    let dir = scratch();
    let options = Options::new().background_threads(false);
    let db = options.clone().filter(FilterPolicy::none()).open(dir.path()).unwrap();
    put_all(&db, 0..300, "old");
    db.flush().unwrap();
    put_all(&db, 100..200, "new");
    db.flush().unwrap();
    delete_all(&db, 150..160);
    db.flush().unwrap();
    let rows = pairs(db.iter());
    drop(db);

    let db = options.filter(FilterPolicy::bloom(10.0)).open(dir.path()).unwrap();
    db.rewrite_tables().unwrap();
    db.wait_for_compaction().unwrap();
    let runs = db.stats().by_run;
    let sizes: Vec<_> = runs.iter().map(|run| (run.keys, run.tombstones)).collect();
    assert_eq!(sizes, [(10, 10), (100, 0), (300, 0)]);
    assert!(runs.iter().all(|run| run.filter_bytes > 0));
    assert_eq!(pairs(db.iter()), rows);
    db.verify().unwrap();

    // Leveled compaction merges flushed runs once they are four.
    put_all(&db, 0..1, "last");
    db.flush().unwrap();
    db.wait_for_compaction().unwrap();
    assert_eq!(db.stats().runs, 1);
}

#[test]
fn seeks_bring_on_a_merge_of_the_runs_that_they_keep_reading_but_only_where_that_is_allowed() {
    let runs_after = |options: Options, use_filters: bool, seeks: u64| {
        let dir = scratch();
        crate::store::deal_tables(&Db::open(dir.path()).unwrap(), 3, 60);
        let db = options.open(dir.path()).unwrap();
        let (expected, handle) = (pairs(db.iter()), db.with_filters(use_filters));
        for _ in 0..seeks {
            handle.range(key(30)..).next().unwrap().unwrap();
        }
        db.wait_for_compaction().unwrap();
        assert_eq!(pairs(db.iter()), expected);
        db.stats().runs
    };
    assert_eq!(runs_after(Options::new(), true, 17_000), 1);
    assert_eq!(runs_after(Options::new(), true, 2_000), 3, "too few to pay");
    assert_eq!(runs_after(Options::new(), false, 17_000), 3);
    assert_eq!(runs_after(Options::new().background_threads(false), true, 17_000), 3);
    assert_eq!(runs_after(plain(), true, 17_000), 3);
    assert_eq!(runs_after(Options::new().read_only(true), true, 17_000), 3);
}

#[test]
fn seeks_have_a_large_memtable_flushed_once_it_takes_no_more_writes() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    crate::store::deal_tables(&db, 1, 60);
    for (writes, flushes) in [(true, 1), (false, 2)] {
        for _ in 0..34 {
            if writes {
                put_all(&db, 0..5, "new");
            }
            for _ in 0..1000 {
                db.range(key(30)..).next().unwrap().unwrap();
            }
        }
        db.wait_for_compaction().unwrap();
        assert_eq!(db.stats().flushes, flushes);
    }
}
