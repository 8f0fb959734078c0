//! Space comes back, however the garbage is spread, and a store with none is left alone.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use rand::prelude::*;
use skipstone::{Compaction, Db, Options, WriteBatch};

use crate::store::{
    delete_all, disk_bytes, files, ids, key, let_flushed_log_close, put_all, scratch,
};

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
    let db = crate::store::plain().open_in_memory().unwrap();
    for ids in [0..1000, 2000..3000, 500..600, 2500..2600] {
        put_all(&db, ids, [7; 100]);
        db.flush().unwrap();
    }
    db.compact_range(key(550)..key(551)).unwrap();
    let tables = skipstone::inspect::tables(&db);
    let facts = Vec::from_iter(tables.iter().map(|table| (table.file.as_str(), table.keys)));
    assert_eq!(facts, [("000004.sst", 100), ("000002.sst", 1000), ("000005.sst", 1000)]);
}

fn second(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(number)
}

/// Writes about 24 MB to some keyspaces, makes a seeded pattern of it garbage, and returns the bytes on disk and
/// the bytes that are live once the store is idle.
fn disk_and_live_bytes(seed: u64) -> (u64, u64) {
    let (rng, dir, now) =
        (&mut StdRng::seed_from_u64(seed), scratch(), Arc::new(AtomicU64::new(1)));
    let (clock, memtable_bytes) = (now.clone(), *[1 << 20, 4 << 20, 64 << 20].choose(rng).unwrap());
    let options =
        Options::new().memtable_bytes(memtable_bytes).compaction(POLICIES[seed as usize % 2]);
    let db = options
        .clock(move || second(clock.load(Relaxed)))
        .background_threads(false)
        .open(dir.path())
        .unwrap();
    let keyspaces = Vec::from_iter(
        (0..*[1, 2, 20].choose(rng).unwrap()).map(|id| db.keyspace(id.to_string()).unwrap()),
    );
    db.put_until("a far deadline", "", second(1 << 30)).unwrap();

    for db in &keyspaces {
        let value = vec![7; *[300, 1000, 5000, 20_000, 200_000].choose(rng).unwrap()];
        let (count, kept_one_in) = (
            (24 << 20) / (keyspaces.len() * value.len()) as u64,
            *[1, 2, 4, 8, 64, u64::MAX].choose(rng).unwrap(),
        );
        let (way, is_regular, salt) =
            (rng.random_range(0..5), rng.random_bool(0.7), rng.random::<u64>() | 1);
        let is_kept = |id: u64| {
            (if is_regular { id + 1 } else { (id + 1).wrapping_mul(salt) >> 20 }) % kept_one_in == 0
        };
        for id in 0..count {
            let result = if way == 0 && !is_kept(id) {
                db.put_until(key(id), &value, second(2))
            } else {
                db.put(key(id), &value)
            };
            result.unwrap();
        }
        if rng.random_bool(0.5) {
            db.flush().unwrap();
        }
        for id in (0..count).filter(|&id| !is_kept(id)) {
            match way {
                1 => db.delete(key(id)).unwrap(),
                2 => db.put(key(id), "short").unwrap(),
                3 => db.put(key(id), &value).unwrap(),
                4 if id == 0 || is_kept(id - 1) => db
                    .delete_range(
                        key(id)..key((id..count).find(|&id| is_kept(id)).unwrap_or(count)),
                    )
                    .unwrap(),
                _ => {}
            }
        }
    }
    now.store(2, Relaxed);
    db.wait_for_compaction().unwrap();
    let live = keyspaces
        .iter()
        .flat_map(Db::iter)
        .map(|pair| pair.map(|(key, value)| key.len() + value.len()).unwrap());
    (disk_bytes(dir.path()), live.sum::<usize>() as u64)
}

/// `SKIPSTONE_SPACE_SEEDS=200` runs more.
#[test]
fn an_idle_store_takes_at_most_half_as_much_again_as_its_live_data_and_a_few_megabytes() {
    for seed in 0..std::env::var("SKIPSTONE_SPACE_SEEDS").map_or(12, |seeds| seeds.parse().unwrap())
    {
        let (disk, live) = disk_and_live_bytes(seed);
        assert!(disk <= live * 3 / 2 + (3 << 20), "seed {seed}: {disk} bytes on disk for {live}");
    }
}

#[test]
fn a_store_with_no_garbage_is_never_rewritten() {
    for policy in POLICIES {
        let dir = scratch();
        let db = Options::new().compaction(policy).open(dir.path()).unwrap();
        for (first, value_bytes) in [(0, 100), (1, 1000), (2, 20_000)] {
            put_all(&db, (first..900).step_by(3), vec![7; value_bytes]);
            db.put_until(key(1000 + first), "", SystemTime::now() + Duration::from_secs(1000))
                .and_then(|()| db.flush())
                .unwrap();
        }
        db.sync().unwrap();
        let_flushed_log_close(dir.path());
        let before = files(dir.path());
        db.wait_for_compaction().unwrap();
        assert!(files(dir.path()) == before && db.stats().compactions == 0);
    }
}

#[test]
fn after_a_compact_no_file_holds_a_deleted_value_of_its_keyspace() {
    for secret in ["secret".to_owned(), "secret".repeat(2000)] {
        let (dir, copy) = (scratch(), scratch());
        let db = Db::open(dir.path()).unwrap();
        let (private, large) = (db.keyspace("private").unwrap(), db.keyspace("large").unwrap());
        private.put("key", &secret).and_then(|()| private.put("kept", [1; 9000])).unwrap();
        put_all(&large, 0..20, [7; 20_000]);
        db.flush().and_then(|()| private.delete("key")).and_then(|()| private.compact()).unwrap();
        db.checkpoint(copy.path()).unwrap();
        let_flushed_log_close(dir.path());
        for (path, bytes) in files(dir.path()).into_iter().chain(files(copy.path())) {
            assert!(!bytes.windows(6).any(|window| window == b"secret"), "{path:?}");
        }
    }
}

#[test]
fn damage_that_an_estimate_of_garbage_meets_stops_no_write() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    for value in ["old", "new"] {
        put_all(&db, 0..100, value);
        db.flush().unwrap();
    }
    drop(db);
    let (path, mut bytes) = files(dir.path())
        .into_iter()
        .rfind(|(path, _)| path.extension() == Some("sst".as_ref()))
        .unwrap();
    bytes[400] ^= 1;
    crate::store::overwrite(&path, &bytes);
    let db = Db::open(dir.path()).unwrap();
    db.wait_for_compaction().and_then(|()| db.put("later", "")).unwrap();
    assert!(db.verify().is_err() && !db.stats().poisoned);
}
