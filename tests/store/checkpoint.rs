//! Copies of a store that is in use.

use std::{fs, thread};

use skipstone::*;

use crate::store::{
    deal_tables, delete_all, files, key, let_flushed_log_close, pairs, paths, plain, put_all,
    scratch,
};

#[test]
fn a_checkpoint_of_a_busy_store_is_one_moment_of_it() {
    let dir = scratch();
    let db = Options::new().memtable_bytes(64 << 10).open(dir.path()).unwrap();
    // After round `n`, 200 keys hold `n`, and there is one more key for each round so far.
    let write = |round: u64| put_all(&db, (0..200).chain([200 + round]), key(round));
    let round_of =
        |db: &Db| u64::from_be_bytes(db.get(key(0)).unwrap().unwrap()[..].try_into().unwrap());
    write(0);
    thread::scope(|scope| {
        let copier = scope.spawn(|| {
            while db.stats().compactions < 50 {
                let (folder, acknowledged) = (scratch(), round_of(&db));
                db.checkpoint(folder.path()).unwrap();
                let copy = plain().memtable_bytes(4096).open(folder.path()).unwrap();
                copy.verify().unwrap();
                let round = round_of(&copy);
                assert!(round >= acknowledged);
                let values = pairs(copy.iter()).into_iter().map(|(_, value)| value.to_vec());
                assert!(values.eq([round; 200].into_iter().chain(0..=round).map(key)));
            }
        });
        (1..).take_while(|_| !copier.is_finished()).for_each(write);
    });
}

#[test]
fn a_checkpoint_keeps_the_settings_and_then_lives_apart() {
    let (dir, folder, filter) = (scratch(), scratch(), FilterPolicy::elastic(9.0).prefix_len(7));
    let db = plain().filter(filter).compression(Compression::Lz4).open(dir.path()).unwrap();
    deal_tables(&db, 3, 600);
    delete_all(&db, 0..100);
    db.put("in memory", "").and_then(|()| db.sync()).unwrap();
    let_flushed_log_close(dir.path());
    let (expected, before) = (pairs(db.iter()), files(dir.path()));
    db.checkpoint(folder.path()).unwrap();
    assert!(files(dir.path()) == before);

    let copy = Db::open(folder.path()).unwrap();
    let Stats { filter: kept, compaction, compression, .. } = copy.stats();
    assert_eq!((kept, compaction, compression), (filter, Compaction::Off, Compression::Lz4));
    delete_all(&db, 0..600);
    db.compact().unwrap();
    assert_eq!(pairs(copy.iter()), expected);
    copy.put(key(200), "only in the copy").unwrap();
    copy.compact().unwrap();
    assert_eq!(copy.get(key(200)).unwrap().unwrap(), "only in the copy");
    assert_eq!(db.iter().count(), 1);
}

#[test]
#[cfg(unix)]
fn a_checkpoint_on_the_same_file_system_links_the_tables() {
    use std::os::unix::fs::MetadataExt;
    let (dir, folder) = (scratch(), scratch());
    let db = plain().open(dir.path()).unwrap();
    deal_tables(&db, 3, 600);
    db.checkpoint(folder.path().join("new/nested")).unwrap();
    let tables = crate::store::table_files(&folder.path().join("new/nested"));
    assert_eq!(Vec::from_iter(tables.iter().map(|path| path.metadata().unwrap().nlink())), [2; 3]);
}

#[test]
fn a_checkpoint_refuses_a_folder_that_holds_anything() {
    let (dir, taken) = (scratch(), scratch());
    let db = Db::open(dir.path()).unwrap();
    std::fs::write(taken.path().join("notes.txt"), "theirs").unwrap();
    for folder in [taken.path(), dir.path()] {
        let before = paths(folder).count();
        let error = db.checkpoint(folder).unwrap_err();
        assert!(error.to_string().contains("is not empty"), "{error}");
        assert_eq!(paths(folder).count(), before);
    }
}

/// As `rsync --ignore-existing` does, but for the manifest, which is always replaced.
fn add_new_names(from: &std::path::Path, to: &std::path::Path) {
    for path in paths(from) {
        let target = to.join(path.file_name().unwrap());
        if path.ends_with("MANIFEST") || !target.exists() {
            fs::write(target, fs::read(path).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_backup_that_adds_only_new_names_restores_the_newest_state() {
    let (dir, vault) = (scratch(), scratch());
    let db = plain().open(dir.path()).unwrap();
    db.put("base", "x").and_then(|()| db.flush()).unwrap();
    for day in 0..4 {
        let copy = scratch();
        db.put("balance", [day; 3]).and_then(|()| db.put("large", [day; 9000])).unwrap();
        if day % 2 == 1 {
            db.flush().unwrap();
        }
        if day < 2 { db.checkpoint(copy.path()) } else { db.backup(copy.path()) }.unwrap();
        add_new_names(copy.path(), vault.path());

        let restored = scratch();
        add_new_names(vault.path(), restored.path());
        let restored = Db::open(restored.path()).unwrap();
        restored.verify().unwrap();
        assert_eq!(pairs(restored.iter()), pairs(db.iter()));
    }
}

#[test]
fn a_table_that_is_swapped_for_another_of_its_length_is_corruption() {
    let [ours, theirs] = ["100", "250"].map(|balance| {
        let dir = scratch();
        Db::open(dir.path())
            .and_then(|db| db.put("balance", balance).and_then(|()| db.flush()))
            .unwrap();
        dir
    });
    fs::rename(theirs.path().join("000001.sst"), ours.path().join("000001.sst")).unwrap();
    assert!(
        matches!(Db::open(ours.path()), Err(Error::Corruption { path, .. }) if path.ends_with("000001.sst"))
    );
}

#[test]
#[cfg(unix)]
fn a_backup_shares_no_file_and_no_copy_is_more_open_than_its_source() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let (dir, copies) = (scratch(), scratch());
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let db = plain().open(dir.path()).unwrap();
    db.put("large", [7; 9000])
        .and_then(|()| db.flush())
        .and_then(|()| db.put("logged", ""))
        .unwrap();
    let [backup, checkpoint, salvaged] =
        ["backup", "checkpoint", "salvaged"].map(|name| copies.path().join(name));
    db.backup(&backup).and_then(|()| db.checkpoint(&checkpoint)).unwrap();
    drop(db);
    inspect::salvage(dir.path(), &salvaged).unwrap();
    assert!(paths(&backup).all(|path| path.metadata().unwrap().nlink() == 1));
    for copy in [backup, checkpoint, salvaged] {
        assert_eq!(copy.metadata().unwrap().mode() & 0o077, 0, "{copy:?}");
        assert!(
            crate::store::table_files(&copy)
                .iter()
                .all(|table| table.metadata().unwrap().mode() & 0o222 == 0)
        );
    }
}

#[test]
fn a_backup_of_a_damaged_store_fails_and_leaves_no_store() {
    let (dir, copy) = (scratch(), scratch());
    let db = plain().open(dir.path()).unwrap();
    deal_tables(&db, 1, 600);
    drop(db);
    let table = dir.path().join("000001.sst");
    let mut bytes = fs::read(&table).unwrap();
    bytes[1000] ^= 1;
    crate::store::overwrite(&table, &bytes);
    let error = Db::open(dir.path()).unwrap().backup(copy.path()).unwrap_err();
    assert!(matches!(&error, Error::Corruption { path, .. } if *path == table), "{error}");
    assert!(paths(copy.path()).all(|path| path.ends_with("LOCK")));
}
