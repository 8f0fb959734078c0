//! Garbage that counts of entries don't show, and logs left at a close.

use skipstone::{Compaction, Db, Options, WriteBatch};

use crate::{delete_all, disk_bytes, ids, key, put_all, scratch};

const POLICIES: [Compaction; 2] = [Compaction::Leveled, Compaction::Tiered];

#[test]
fn one_deleted_large_value_among_tiny_keys_gives_its_space_back() {
    for policy in POLICIES {
        let db = Options::new().compaction(policy).open_in_memory().unwrap();
        put_all(&db, 0..7, "");
        db.put(key(7), vec![7; 32 << 20]).unwrap();
        db.flush().unwrap();
        db.delete(key(7)).unwrap();
        db.flush().unwrap();
        db.wait_for_compaction().unwrap();
        assert!(db.stats().table_bytes < 2000, "{}", db.stats());
    }
}

#[test]
fn large_values_that_are_deleted_or_overwritten_give_their_space_back_even_unflushed() {
    let large = || (0..50_000).step_by(1000);
    for policy in POLICIES {
        for overwrite in [None, Some([1])] {
            let dir = scratch();
            let db = Options::new().compaction(policy).open(dir.path()).unwrap();
            put_all(&db, 0..50_000, "small");
            put_all(&db, large(), vec![7; 256 << 10]);
            db.flush().unwrap();
            match overwrite {
                Some(byte) => put_all(&db, large(), byte),
                None => delete_all(&db, large()),
            }
            db.wait_for_compaction().unwrap();
            assert!(disk_bytes(dir.path()) < 2 << 20, "of 14 MB: {}", db.stats());
            assert_eq!(ids(db.iter()).len(), if overwrite.is_some() { 50_000 } else { 49_950 });
        }
    }
}

#[test]
fn a_large_value_that_a_snapshot_kept_goes_with_the_snapshot() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    put_all(&db, 0..1000, "");
    db.put(key(7), vec![7; 4 << 20]).unwrap();
    let snapshot = db.snapshot();
    db.put(key(7), "").unwrap();
    db.flush().unwrap();
    db.wait_for_compaction().unwrap();
    assert_eq!(snapshot.get(key(7)).unwrap().unwrap().len(), 4 << 20);
    drop(snapshot);
    db.wait_for_compaction().unwrap();
    assert!(disk_bytes(dir.path()) < 100_000);
}

#[test]
fn scans_that_keep_passing_a_queues_tombstones_get_them_cleared() {
    const JOBS: u64 = 15_000;
    for policy in POLICIES {
        let db =
            Options::new().compaction(policy).background_threads(false).open_in_memory().unwrap();
        put_all(&db, 1_000_000..1_200_000, "other");
        db.flush().unwrap();
        put_all(&db, 0..JOBS + 10, "job");
        delete_all(&db, 0..JOBS);
        let tombstones = || {
            let in_memory = skipstone::inspect::memtable(&db).filter(|entry| entry.value.is_none());
            in_memory.count() as u64
                + db.stats().by_run.iter().map(|run| run.tombstones).sum::<u64>()
        };
        db.wait_for_compaction().unwrap();
        assert_eq!(tombstones(), JOBS, "too few for any other rule");
        (0..10).for_each(|_| assert_eq!(ids(db.iter().take(1)), [JOBS]));
        db.wait_for_compaction().unwrap();
        assert_eq!(tombstones(), 0);
        assert!(db.stats().compaction_bytes_written < 10_000, "the other keys stay where they are");
    }
}

#[test]
fn scans_that_keep_passing_a_queues_range_deletes_get_them_cleared() {
    const JOBS: u64 = 5000;
    for policy in POLICIES {
        let db =
            Options::new().compaction(policy).background_threads(false).open_in_memory().unwrap();
        put_all(&db, 0..100_000, "job");
        db.flush().unwrap();
        (0..JOBS).for_each(|id| db.delete_range(key(id)..key(id + 1)).unwrap());
        let stored_keys = || db.wait_for_compaction().map(|()| db.stats().by_run[0].keys).unwrap();
        assert_eq!(stored_keys(), 100_000, "too few for any other rule");
        (0..100).for_each(|_| assert_eq!(ids(db.iter().take(1)), [JOBS]));
        assert_eq!(stored_keys(), 100_000 - JOBS);
    }
}

#[test]
fn a_clean_close_leaves_little_to_replay() {
    let dir = scratch();
    for round in 0..3 {
        let db = Db::open(dir.path()).unwrap();
        assert_eq!(skipstone::inspect::memtable(&db).count(), 0);
        let mut batch = WriteBatch::new();
        (0..3000).for_each(|id| batch.put(key(id), [round; 1000]));
        db.write(batch).unwrap();
    }
    assert_eq!(Db::open(dir.path()).unwrap().get(key(0)).unwrap().unwrap(), [2; 1000][..]);
}

#[test]
fn compacting_a_range_rewrites_only_the_tables_that_it_touches() {
    let db = crate::plain().open_in_memory().unwrap();
    for ids in [0..1000, 2000..3000, 500..600, 2500..2600] {
        put_all(&db, ids, [7; 100]);
        db.flush().unwrap();
    }
    db.compact_range(key(550)..key(551)).unwrap();
    let tables = skipstone::inspect::tables(&db);
    let facts = Vec::from_iter(tables.iter().map(|table| (table.file.as_str(), table.keys)));
    assert_eq!(facts, [("000004.sst", 100), ("000002.sst", 1000), ("000005.sst", 1000)]);
}
