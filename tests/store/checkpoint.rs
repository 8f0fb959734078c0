//! Copies of a store that is in use.

use std::thread;

use skipstone::*;

use crate::{deal_tables, delete_all, files, key, pairs, paths, plain, put_all, scratch};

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
    db.put("in memory", "").unwrap();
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
    let tables = crate::table_files(&folder.path().join("new/nested"));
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
