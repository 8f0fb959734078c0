//! The lock, read-only stores, and the settings that a store remembers.

use skipstone::*;

use crate::store::{
    deal_tables, files, key, pairs, paths, paths_with_extension, plain, put_all, scratch,
};

fn read_only() -> Options {
    Options::new().read_only(true)
}

fn is_locked(opened: Result<Db>) -> bool {
    matches!(opened, Err(Error::Locked { .. }))
}

#[test]
fn an_open_store_is_locked_and_a_refusal_does_not_unlock_it() {
    let dir = scratch();
    let db = Db::open(dir.path()).unwrap();
    for _ in 0..2 {
        assert!(is_locked(Db::open(dir.path())) && is_locked(read_only().open(dir.path())));
        assert!(is_locked(Db::open(dir.path().join("."))));
    }
    db.put("key", "value").unwrap();
}

#[test]
#[cfg(unix)]
fn an_open_store_is_locked_to_other_processes() {
    if let Some(folder) = crate::child::argument() {
        return println!("locked: {}", is_locked(Db::open(folder)));
    }
    let dir = scratch();
    let ask_a_child = || crate::child::command(dir.path()).output().unwrap().stdout;
    let db = Db::open(dir.path()).unwrap();
    // With POSIX record locks, this refusal would close a file and so release the first lock.
    assert!(is_locked(Db::open(dir.path())));
    assert!(String::from_utf8(ask_a_child()).unwrap().contains("locked: true"));
    drop(db);
    assert!(String::from_utf8(ask_a_child()).unwrap().contains("locked: false"));
}

#[test]
fn a_snapshot_or_an_iterator_keeps_the_store_locked() {
    let dir = scratch();
    let holders: [fn(Db) -> Box<dyn Send>; 2] =
        [|db| Box::new(db.snapshot()), |db| Box::new(db.iter())];
    for hold in holders {
        let holder = hold(Db::open(dir.path()).unwrap());
        assert!(is_locked(Db::open(dir.path())));
        drop(holder);
        Db::open(dir.path()).unwrap();
    }
}

/// Until it starts its own program, a child process shares every open file, the lock included.
#[test]
#[cfg(unix)]
fn reopening_at_once_works_while_child_processes_are_spawned() {
    let (dir, options) = (scratch(), plain().memtable_bytes(4096));
    std::thread::scope(|scope| {
        let spawn = |_| assert!(std::process::Command::new("true").status().unwrap().success());
        let spawner = scope.spawn(move || (0..100).for_each(spawn));
        while !spawner.is_finished() {
            options.open(dir.path()).unwrap();
        }
    });
}

#[test]
fn read_only_handles_share_the_lock_and_keep_a_writer_out() {
    let dir = scratch();
    drop(Db::open(dir.path()).unwrap());
    let mut readers =
        vec![read_only().open(dir.path()).unwrap(), read_only().open(dir.path()).unwrap()];
    while let Some(_reader) = readers.pop() {
        assert!(is_locked(Db::open(dir.path())));
    }
    Db::open(dir.path()).unwrap();
}

#[test]
fn a_read_only_store_reads_everything_and_changes_no_byte() {
    let (dir, copy) = (scratch(), scratch());
    let db = plain().open(dir.path()).unwrap();
    deal_tables(&db, 6, 600);
    db.put("only in the log", "").unwrap();
    let expected = pairs(db.iter());
    drop(db);
    // A writer would cut off the torn tail, remove the leftover, record the settings, and merge.
    let log = paths_with_extension(dir.path(), "wal").into_iter().next();
    let log = log.unwrap();
    std::fs::write(&log, [std::fs::read(&log).unwrap(), vec![1, 2, 3]].concat()).unwrap();
    std::fs::write(dir.path().join("000099.sst"), "unfinished").unwrap();
    let options = read_only().compaction(Compaction::Leveled).compression(Compression::Lz4);
    let before = files(dir.path());

    let db = options.memtable_bytes(1).open(dir.path()).unwrap();
    assert_eq!(pairs(db.iter()), expected);
    for refused in [
        db.put("key", ""),
        db.delete(key(0)),
        db.write(WriteBatch::new()),
        db.put_if_absent("key", "").map(drop),
        db.sync(),
        db.flush(),
        db.compact(),
    ] {
        assert!(matches!(refused, Err(Error::ReadOnly { .. })), "{refused:?}");
    }
    db.wait_for_compaction().unwrap();
    db.verify().unwrap();
    db.checkpoint(copy.path()).unwrap();
    drop(db);
    assert!(files(dir.path()) == before);
    assert_eq!(pairs(Db::open(copy.path()).unwrap().iter()), expected);
}

#[test]
fn opening_read_only_never_creates_a_store() {
    let dir = scratch();
    for folder in [dir.path(), &dir.path().join("missing")] {
        let error = read_only().open(folder).unwrap_err();
        let is_missing = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::NotFound;
        assert!(matches!(&error, Error::Io { cause, .. } if is_missing(cause)), "{error}");
    }
    assert_eq!(paths(dir.path()).count(), 0);
}

#[test]
fn each_recorded_setting_is_kept_until_it_is_set_again() {
    use Compaction::{Leveled, Off, Tiered};
    use Compression::Lz4;
    let dir = scratch();
    let settings = |options: Options| {
        let stats = options.open(dir.path()).unwrap().stats();
        (stats.filter, stats.compaction, stats.compression)
    };
    let bloom = FilterPolicy::bloom(10.0);
    let elastic = FilterPolicy::elastic(7.5).max_bytes(12_345).prefix_until(b'/', 2);
    for (options, expected) in [
        (Options::new(), (bloom, Leveled, Compression::None)),
        (Options::new().filter(elastic), (elastic, Leveled, Compression::None)),
        (Options::new().compaction(Tiered), (elastic, Tiered, Compression::None)),
        (Options::new().compression(Lz4), (elastic, Tiered, Lz4)),
        (Options::new().filter(bloom).compaction(Off), (bloom, Off, Lz4)),
    ] {
        assert_eq!(settings(options), expected);
        assert_eq!(settings(Options::new()), expected);
    }
    assert_eq!(settings(read_only().filter(elastic)), (elastic, Off, Lz4));
    assert_eq!(settings(Options::new()), (bloom, Off, Lz4));
}

#[test]
fn a_new_setting_reaches_old_tables_only_through_compact() {
    let dir = scratch();
    deal_tables(&plain().open(dir.path()).unwrap(), 2, 4000);
    let before = plain().open(dir.path()).unwrap().stats();

    let options = plain().filter(FilterPolicy::none()).compression(Compression::Lz4);
    let db = options.open(dir.path()).unwrap();
    assert_eq!(db.stats().by_run, before.by_run);
    db.compact().unwrap();
    assert!(db.stats().filter_bytes == 0 && db.stats().table_bytes < before.table_bytes / 2);
}

#[test]
fn a_store_opens_under_any_compaction_policy_whichever_wrote_it() {
    let policies = [Compaction::Off, Compaction::Leveled, Compaction::Tiered];
    for (first, second) in policies.iter().flat_map(|&first| policies.map(|then| (first, then))) {
        let (dir, mut newest) = (scratch(), std::collections::BTreeMap::new());
        for (pass, policy) in (0..).zip([first, second]) {
            let options = Options::new().compaction(policy).memtable_bytes(4096);
            let db = options.open(dir.path()).unwrap();
            for round in 50 * pass..50 * (pass + 1) {
                let ids = (0..30).map(|step| (round * 7 + step * 31) % 900);
                put_all(&db, ids.clone(), [round as u8; 80]);
                newest.extend(ids.map(|id| (key(id).to_vec(), vec![round as u8; 80])));
            }
            db.wait_for_compaction().unwrap();
            db.verify().unwrap();
            assert!(policy == Compaction::Off || db.stats().runs <= 20, "{}", db.stats());
            let found = pairs(db.iter()).into_iter().map(|(key, value)| (key.into(), value.into()));
            assert!(found.eq(newest.clone()), "{first:?}, then {second:?}");
        }
    }
}
