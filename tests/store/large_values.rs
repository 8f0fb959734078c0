//! Values that lie in value files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use rand::prelude::*;
use skipstone::{Bytes, Compaction, Compression, Db, Error, Options, WriteBatch, inspect};

use crate::store::{
    disk_bytes, ids, key, pairs, paths_with_extension, plain, put_all, scratch, wait_until,
};

const LEN: usize = 16 << 10;

/// Says which key and which round it is from.
fn value(id: u64, round: u64) -> Bytes {
    [key(id), key(round)].concat().repeat(LEN / 16).into()
}

fn fill(db: &Db, ids: impl IntoIterator<Item = u64>, round: u64) {
    ids.into_iter().for_each(|id| db.put(key(id), value(id, round)).unwrap());
}

fn settle(db: &Db) {
    db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
}

fn inline_steps() -> Options {
    Options::new().memtable_bytes(1 << 20).background_threads(false)
}

fn value_files(folder: &Path) -> Vec<PathBuf> {
    paths_with_extension(folder, "val")
}

#[test]
fn only_the_calls_that_give_a_value_read_it() {
    let db = plain().open_in_memory().unwrap();
    let deadline = SystemTime::now() + Duration::from_secs(3600);
    for id in 0..60 {
        db.put_until(key(id), value(id, 0), deadline).and_then(|()| db.flush()).unwrap();
    }
    assert_eq!(db.iter().keys().count(), 60);
    assert!(db.contains_key(key(7)).unwrap());
    assert_eq!(db.deadline(key(7)).unwrap(), Some(deadline));
    assert!(db.estimate(..).unwrap().bytes > 60 * LEN as u64);
    assert_eq!(db.stats().value_reads, 0);

    let (seven, mut tx) = (Some(value(7, 0)), db.begin());
    tx.put(key(6), "own");
    assert_eq!(db.range(key(7)..).next().map(|pair| pair.unwrap().1), seven);
    assert_eq!(db.range(..=key(7)).next_back().map(|pair| pair.unwrap().1), seven);
    assert_eq!(tx.range(key(6)..).nth(1).map(|pair| pair.unwrap().1), seven);
    assert_eq!([db.get(key(7)).unwrap(), tx.get(key(7)).unwrap()], [seven.clone(), seven.clone()]);
    assert_eq!(db.multi_get([key(7), key(99)]).unwrap(), [seven.clone(), None]);
    assert_eq!(db.explain(key(7)).unwrap().value, seven);
    for (expected, matches) in
        [(seven.as_deref(), true), (Some(&value(7, 1)[..]), false), (None, false)]
    {
        assert_eq!(db.write_if(key(7), expected, WriteBatch::new()).unwrap(), matches);
    }
    assert_eq!((db.stats().value_reads, db.stats().value_files), (9, 60));

    let entry = inspect::tables(&db)[52].entries().next().unwrap().unwrap();
    assert_eq!((entry.value, entry.value_file), (seven, Some("000015.val".into())));
}

#[test]
fn a_fill_writes_each_value_once_and_overwrites_leave_little_garbage() {
    const KEYS: u64 = 1024;
    for policy in [Compaction::Leveled, Compaction::Tiered] {
        let (dir, rng) = (scratch(), &mut StdRng::seed_from_u64(1));
        let db = inline_steps().compaction(policy).open(dir.path()).unwrap();
        fill(&db, (0..KEYS).map(|id| id * 389 % KEYS), 0);
        settle(&db);
        let stats = db.stats();
        assert!(stats.compactions > 0 && stats.write_amplification() < Some(1.02), "{stats}");

        let mut rounds = [0; KEYS as usize];
        for round in 1..=KEYS {
            let id = rng.random_range(..KEYS);
            fill(&db, [id], round);
            rounds[id as usize] = round;
        }
        settle(&db);
        let (stats, disk) = (db.stats(), disk_bytes(dir.path()));
        assert!(stats.write_amplification() < Some(1.6), "{stats}");
        assert!(disk < KEYS * LEN as u64 * 3 / 2, "{stats}");
        assert!((0..10_000).contains(&(disk - stats.table_bytes - stats.value_file_bytes)));
        drop(db);
        let db = Db::open(dir.path()).unwrap();
        let expected = (0..).zip(rounds).map(|(id, round)| value(id, round));
        assert!(db.iter().map(|pair| pair.unwrap().1).eq(expected));
        db.compact().and_then(|()| db.verify()).unwrap();
        assert!(disk_bytes(dir.path()) < KEYS * LEN as u64 * 101 / 100);
    }
}

#[test]
fn a_backlog_of_dead_values_is_cleared_many_files_at_a_time() {
    let dir = scratch();
    let db = inline_steps().compaction(Compaction::Off).open(dir.path()).unwrap();
    fill(&db, 0..1024, 0);
    db.flush().unwrap();
    put_all(&db, (0..1024).filter(|id| id % 4 != 0), "");
    db.flush().unwrap();
    drop(db);
    let db = inline_steps().compaction(Compaction::Leveled).open(dir.path()).unwrap();
    settle(&db);
    let stats = db.stats();
    assert!(stats.value_file_bytes < 256 * LEN as u64 * 3 / 2 && stats.compactions <= 5, "{stats}");
}

#[test]
fn a_log_that_is_mostly_something_else_is_not_kept() {
    let dir = scratch();
    let db = plain().open(dir.path()).unwrap();
    let other = db.keyspace("other").unwrap();
    fill(&db, 0..10, 0);
    fill(&other, 0..10, 1);
    put_all(&db, 100..1000, [7; 100]);
    db.flush().unwrap();
    for (db, round) in [(&db, 0), (&other, 1)] {
        assert!(db.stats().value_file_bytes < 11 * LEN as u64);
        assert_eq!(db.get(key(9)).unwrap().unwrap(), value(9, round));
    }
    db.drop_keyspace("other").unwrap();
    wait_until(|| value_files(dir.path()).len() == 1);
}

#[test]
fn space_returns_after_expiry_and_range_deletes_but_not_under_a_reader() {
    let (dir, seconds) = (scratch(), Arc::new(AtomicU64::new(1)));
    let (at, now) =
        (|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds), seconds.clone());
    let db = inline_steps().clock(move || at(now.load(Relaxed))).open(dir.path()).unwrap();
    (0..200).step_by(2).for_each(|id| db.put_until(key(id), value(id, 0), at(10)).unwrap());
    fill(&db, (1..200).step_by(2), 0);
    settle(&db);
    let (all, snapshot, iter) = (pairs(db.iter()), db.snapshot(), db.iter());
    let beside = Options::new().beside_writer(true).clock(move || at(1)).open(dir.path()).unwrap();
    let copy = scratch();
    db.checkpoint(copy.path()).unwrap();

    seconds.store(10, Relaxed);
    db.delete_range(key(20)..).unwrap();
    settle(&db);
    assert!(pairs(snapshot.iter()) == all);
    drop(snapshot);
    settle(&db);
    assert!(db.stats().value_file_bytes < 15 * LEN as u64, "{}", db.stats());
    assert!(pairs(iter) == all);
    settle(&db);
    // Windows may list a deleted file for as long as the reader beside has it open.
    #[cfg(unix)]
    assert!(disk_bytes(dir.path()) < 15 * LEN as u64);
    assert_eq!(ids(db.iter()), Vec::from_iter((1..20).step_by(2)));

    let copy = Options::new().clock(move || at(1)).open(copy.path()).unwrap();
    for db in [beside, copy] {
        assert!(pairs(db.iter()) == all);
        db.verify().unwrap();
    }
    assert!(disk_bytes(dir.path()) < 15 * LEN as u64);
}

#[test]
fn small_value_files_are_joined() {
    let db = inline_steps().open_in_memory().unwrap();
    for id in 0..200 {
        fill(&db, [id], 0);
        settle(&db);
    }
    let stats = db.stats();
    assert!(stats.value_files <= 55 && stats.write_amplification() < Some(3.0), "{stats}");
}

#[test]
fn an_ingest_writes_them_once_and_a_failed_one_leaves_none() {
    let dir = scratch();
    let db = inline_steps().open(dir.path()).unwrap();
    let pair = |id| (key(id), value(id, 0));
    db.ingest((0..200).chain([0]).map(pair)).unwrap_err();
    assert_eq!(value_files(dir.path()).len(), 0);
    db.ingest((0..200).map(pair)).unwrap();
    settle(&db);
    let stats = db.stats();
    assert!(stats.value_files == 4 && (1.0..1.02).contains(&stats.write_amplification().unwrap()));
    assert_eq!(db.get(key(199)).unwrap().unwrap(), value(199, 0));
}

#[test]
fn they_are_compressed_if_the_keyspace_is() {
    let db = plain().compression(Compression::Lz4).open_in_memory().unwrap();
    let noise: Vec<u8> = StdRng::seed_from_u64(1).random_iter().take(LEN).collect();
    fill(&db, 0..20, 0);
    db.put(key(20), &noise).and_then(|()| db.flush()).unwrap();
    assert!((LEN..2 * LEN).contains(&(db.stats().value_file_bytes as usize)));
    assert_eq!(db.multi_get([key(3), key(20)]).unwrap(), [Some(value(3, 0)), Some(noise.into())]);
}

#[test]
fn a_flush_takes_from_memory_what_was_damaged_in_the_log() {
    let dir = scratch();
    let db = plain().open(dir.path()).unwrap();
    (0..8).for_each(|id| db.put(key(id), [7; 1000]).unwrap());
    flip(&dir.path().join("000001.wal"), 3500);
    db.flush().and_then(|()| db.verify()).unwrap();
    assert_eq!(db.get(key(3)).unwrap().unwrap(), [7; 1000][..]);
}

fn flip(path: &Path, offset: usize) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[offset] ^= 1;
    crate::store::overwrite(path, &bytes);
}

#[test]
fn a_damaged_value_is_an_error_for_its_key_alone_and_salvage_names_that() {
    let (dir, rescued) = (scratch(), scratch());
    let db = plain().open(dir.path()).unwrap();
    db.put(key(3), "older").and_then(|()| db.flush()).unwrap();
    fill(&db, 0..8, 0);
    db.flush().unwrap();
    drop(db);
    let file = value_files(dir.path()).remove(0);
    flip(&file, 3 * LEN + LEN / 2);

    let db = plain().open(dir.path()).unwrap();
    for error in [db.get(key(3)).unwrap_err(), db.verify().unwrap_err()] {
        assert!(matches!(error, Error::Corruption { path, .. } if path == file));
    }
    assert_eq!(Vec::from_iter(db.iter().map(|pair| pair.is_ok())), [true, true, true, false]);
    assert_eq!(ids(db.range(key(4)..)), [4, 5, 6, 7]);
    let mut lent = db.range(key(3)..);
    assert!(matches!(lent.next_ref(), Err(Error::Corruption { .. })));
    lent.seek(key(4));
    assert!(lent.next_ref().unwrap().is_none() && lent.next_back().is_none());
    drop(lent);
    assert!(inspect::layout(&file).unwrap().iter().any(|span| span.damaged));
    let manifest = inspect::layout(dir.path().join("MANIFEST")).unwrap();
    let listed = manifest.iter().find(|span| span.label == "blob file").unwrap();
    assert!(file.ends_with(&listed.note) && listed.bytes == 15, "{listed:?}");
    drop(db);

    let report = inspect::salvage(&dir, &rescued).unwrap();
    let lost = std::ops::Bound::Included(Bytes::copy_from_slice(&key(3)));
    assert_eq!((report.keys, report.damage.len()), (8, 1));
    assert_eq!(report.damage[0].keys, Some((lost.clone(), lost)));
    let found = Db::open(&rescued).unwrap().multi_get([key(3), key(4)]).unwrap();
    assert_eq!(found, [Some("older".into()), Some(value(4, 0))]);
}

#[test]
#[cfg(unix)]
fn more_value_files_than_the_open_file_limit_work() {
    crate::child::isolated(|| {
        crate::child::limit(rustix::process::Resource::Nofile, Some(64));
        for mode in [skipstone::ReadMode::Mmap, skipstone::ReadMode::Pread] {
            let dir = scratch();
            let db = plain().read_mode(mode).memtable_bytes(4096).open(dir.path()).unwrap();
            fill(&db, 0..100, 0);
            db.flush().and_then(|()| db.verify()).unwrap();
            assert_eq!((db.stats().value_files, ids(db.iter()).len()), (100, 100));
            db.compact().unwrap();
            assert_eq!(db.get(key(99)).unwrap().unwrap(), value(99, 0));
        }
    });
}
