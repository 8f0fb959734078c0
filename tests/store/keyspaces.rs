//! Keyspaces are apart in their keys, settings and counts, and together in time and memory.

use std::thread;

use skipstone::{
    Compaction, Compression, Db, Error, FilterPolicy, KeyspaceOptions, Options, WriteBatch,
};

use crate::store::{disk_bytes, key, pairs, plain, put_all, scratch, table_files, wait_until};

#[test]
fn the_same_key_holds_its_own_value_in_each_keyspace_from_log_to_merge() {
    let (dir, copy) = (scratch(), scratch());
    let names = ["../up", "MANIFEST", "a", "\0", &"é".repeat(127)];
    let check = |db: &Db| {
        assert_eq!(db.keyspaces(), [names[3], names[0], names[1], names[2], names[4]]);
        assert_eq!(pairs(db.iter()), [("key".into(), "unnamed".into())]);
        for name in names {
            let only = ("key".into(), name.to_owned().into());
            assert_eq!(pairs(db.keyspace(name).unwrap().iter()), [only]);
        }
        db.verify().unwrap();
    };
    let db = Db::open(dir.path()).unwrap();
    db.put("key", "unnamed").unwrap();
    names.iter().for_each(|name| db.keyspace(name).unwrap().put("key", name).unwrap());
    db.checkpoint(copy.path()).unwrap();
    drop(db);
    check(&Db::open(copy.path()).unwrap());
    for step in [Db::sync, Db::flush, Db::compact] {
        let db = Db::open(dir.path()).unwrap();
        check(&db);
        step(&db.keyspace("a").unwrap()).unwrap();
        check(&db);
    }
    check(&Options::new().read_only(true).open(dir.path()).unwrap());
}

#[test]
fn a_bad_name_or_a_read_only_store_makes_no_keyspace() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    for name in [String::new(), "x".repeat(256)] {
        assert!(db.keyspace(name).unwrap_err().to_string().contains("from 1 to 255"));
    }
    assert!(
        db.keyspace_with("a", KeyspaceOptions::new().filter(FilterPolicy::bloom(0.0))).is_err()
    );
    drop(db);
    let db = Options::new().read_only(true).open(dir.path()).unwrap();
    assert!(db.keyspace("a").unwrap_err().to_string().contains(r#"there is none named "a""#));
    assert!(db.keyspaces().is_empty());
}

#[test]
fn each_keyspace_keeps_its_settings_and_counts_its_own_reads() {
    let dir = scratch();
    let db = plain().open(dir.path()).unwrap();
    let own = KeyspaceOptions::new().filter(FilterPolicy::none()).compression(Compression::Lz4);
    for keyspace in [&db, &db.keyspace_with("bare", own).unwrap()] {
        put_all(keyspace, [0, 2], "");
    }
    db.flush().unwrap();
    drop(db);

    let db = Options::new().compaction(Compaction::Tiered).open(dir.path()).unwrap();
    let bare = db.keyspace("bare").unwrap();
    assert_eq!((db.get(key(1)).unwrap(), bare.get(key(1)).unwrap()), (None, None));
    let facts = |db: &Db| {
        let stats = db.stats();
        (stats.compaction, stats.compression, stats.filter_skips, stats.block_reads)
    };
    assert_eq!(facts(&db), (Compaction::Tiered, Compression::None, 1, 0));
    assert_eq!(facts(&bare), (Compaction::Off, Compression::Lz4, 0, 1));
    db.keyspace_with("bare", KeyspaceOptions::new().compaction(Compaction::Leveled)).unwrap();
    assert_eq!(facts(&bare), (Compaction::Leveled, Compression::Lz4, 0, 1));
}

#[test]
fn a_snapshot_sees_a_batch_in_all_its_keyspaces_or_in_none() {
    let db = Options::new().memtable_bytes(4096).open_in_memory().unwrap();
    let (a, b) = (db.keyspace("a").unwrap(), db.keyspace("b").unwrap());
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..5000 {
                let mut batch = WriteBatch::new();
                batch.on(&db).put("round", key(round));
                batch.put("round", key(round));
                batch.on(&b).put("round", key(round));
                a.write(batch).unwrap();
            }
        });
        while !writer.is_finished() {
            let snapshot = db.snapshot();
            let seen = [&db, &a, &b].map(|keyspace| snapshot.on(keyspace).get("round").unwrap());
            assert!(seen[0] == seen[1] && seen[1] == seen[2], "{seen:?}");
        }
    });
    assert_eq!(b.get("round").unwrap().unwrap(), key(4999)[..]);
}

#[test]
fn a_handle_of_another_store_is_refused_and_nothing_is_written() {
    let [db, other] = [(); 2].map(|()| Options::new().open_in_memory().unwrap());
    let mut batch = WriteBatch::new();
    batch.put("ours", "");
    batch.on(&other).put("theirs", "");
    assert!(db.write(batch).unwrap_err().to_string().contains("another store"));
    assert!(pairs(db.iter()).is_empty() && pairs(other.iter()).is_empty());
    assert!(db.snapshot().on(&other).get("ours").is_err());
    assert!(db.snapshot().on(&other).iter().next().unwrap().is_err());
}

#[test]
fn dropping_returns_the_space_spoils_old_handles_and_frees_the_name() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    let old = db.keyspace("users").unwrap();
    put_all(&old, 0..1000, [7; 1000]);
    db.flush().unwrap();
    put_all(&old, 1000..2000, [7; 1000]);
    let (snapshot, mut batch) = (old.snapshot(), WriteBatch::new());
    batch.put("kept out", "");
    batch.on(&old).put("late", "");
    db.drop_keyspace("users").unwrap();
    assert!(db.keyspaces().is_empty());
    // A background thread may be looking at the keyspace, and then the files go when it has finished.
    wait_until(|| disk_bytes(dir.path()) < 1000);

    let new = db.keyspace("users").unwrap();
    for error in [
        old.get("a").err(),
        old.multi_get(["a"]).err(),
        old.iter().next().unwrap().err(),
        old.put("a", "").err(),
        old.compact().err(),
        snapshot.get("a").err(),
        db.write(batch).err(),
    ] {
        assert!(matches!(error, Some(Error::KeyspaceDropped { name, .. }) if name == "users"));
    }
    assert!(pairs(new.iter()).is_empty() && pairs(db.iter()).is_empty());
    db.drop_keyspace("never made").unwrap();
}

#[test]
fn an_iterator_outlives_the_drop_of_its_keyspace() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    put_all(&db.keyspace("a").unwrap(), 0..1000, [7; 100]);
    db.flush().unwrap();
    let iter = db.keyspace("a").unwrap().iter();
    db.drop_keyspace("a").unwrap();
    assert_eq!(pairs(iter).len(), 1000);
    db.wait_for_compaction().unwrap();
    assert!(table_files(dir.path()).is_empty());
}

#[test]
#[cfg(unix)]
fn a_thousand_keyspaces_stay_within_one_memtable_and_256_open_files() {
    const MEMTABLE_BYTES: u64 = 1 << 20;
    crate::child::isolated(|| {
        crate::child::limit(rustix::process::Resource::Nofile, Some(256));
        let dir = scratch();
        let options =
            Options::new().memtable_bytes(MEMTABLE_BYTES as usize).background_threads(false);
        let all =
            |db: &Db| Vec::from_iter((0..1000).map(|id| db.keyspace(id.to_string()).unwrap()));
        let keyspaces = all(&options.open(dir.path()).unwrap());
        for round in 0..10 {
            keyspaces.iter().for_each(|keyspace| keyspace.put(key(round), [7; 250]).unwrap());
            let bytes: u64 = keyspaces.iter().map(|keyspace| keyspace.stats().memtable_bytes).sum();
            assert!(bytes <= MEMTABLE_BYTES, "{bytes}");
        }
        assert_eq!(keyspaces[0].stats().flushes, 2);
        drop(keyspaces);
        let db = options.read_mode(skipstone::ReadMode::Pread).open(dir.path()).unwrap();
        assert!(all(&db).iter().all(|keyspace| pairs(keyspace.iter()).len() == 10));
    });
}

#[test]
fn the_names_in_the_log_count_toward_the_memtable_so_that_the_log_stays_bounded() {
    let dir = scratch();
    let db = Options::new().memtable_bytes(32 << 10).background_threads(false).open(dir.path());
    let named = db.unwrap().keyspace("n".repeat(255)).unwrap();
    for _ in 0..1000 {
        named.put("", "").unwrap();
        assert!(disk_bytes(dir.path()) < 40 << 10);
    }
}
