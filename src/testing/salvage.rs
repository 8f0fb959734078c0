//! Salvage of particular damage, and of keyspaces, range tombstones, deadlines and ingests.
//! `damage.rs` tries every byte.

use std::io::ErrorKind;
use std::ops::Bound;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::damage::{Sound, SoundFile, lost_no_keys};
use super::{COPY, Everything, STORE, contents, everything, small};
use crate::env::sim::{Call, Image, SimDisk};
use crate::inspect::{self, Salvaged, salvage_on};
use crate::{Bytes, Compaction, Compression, Db, KeyspaceOptions};

fn two_block_table(sound: &Sound) -> SoundFile {
    let has_two =
        |file: &SoundFile| file.table.as_ref().is_some_and(|it| it.index.block_count() == 2);
    sound.files().into_iter().find(has_two).unwrap()
}

#[test]
fn a_bad_sector_in_a_log_costs_only_the_records_that_touch_it() {
    let disk = SimDisk::new(Image::default());
    let db = small().memtable_bytes(1 << 16).open_on(disk.fs(), STORE.as_ref()).unwrap();
    let key = |number: usize| Bytes::from(format!("{number:04}"));
    (0..30).for_each(|number| db.put(key(number), key(number).repeat(250)).unwrap());
    let mut expected = contents(&db);
    drop(db);
    let mut reads = 0..;
    disk.fail_when(move |call, path| {
        let is_from_log = call == Call::Read && path.ends_with("000001.wal");
        (is_from_log && reads.next() == Some(2)).then_some(ErrorKind::Other)
    });
    let report = salvage_on(disk.fs(), STORE.as_ref(), COPY.as_ref()).unwrap();
    // Records are 1,016 bytes from offset 68, so those numbered 7 to 12 touch the third page.
    expected.retain(|kept, _| !(key(7)..=key(12)).contains(kept));
    assert_eq!(contents(&small().open_on(disk.fs(), COPY.as_ref()).unwrap()), expected);
    assert_eq!(report.keys, 24);
    assert_eq!(report.damage[0].keys, Some((Bound::Unbounded, Bound::Unbounded)));
}

#[test]
fn with_no_index_the_blocks_after_a_zeroed_sector_are_found() {
    let sound = Sound::new();
    let file = two_block_table(&sound);
    let mut bytes = file.bytes[..file.data_end()].to_vec();
    bytes[..512].fill(0);
    let (report, _) = sound.salvage(&sound.disk_with(&file, Some(bytes)));
    let ranges: Vec<_> = report.damage.into_iter().flat_map(|damage| damage.keys).collect();
    let Bound::Excluded(found) = &ranges[0].1 else { panic!("{ranges:?}") };
    assert_eq!((file.table.unwrap().index.block_for(found, &[]), ranges.len()), (1, 2));
}

#[test]
fn a_bad_sector_is_damage_but_a_lack_of_permission_is_an_error() {
    let sound = Sound::new();
    let path = two_block_table(&sound).path;
    for failing in 0..12 {
        let (disk, path, mut reads) = (SimDisk::new(sound.image.clone()), path.clone(), 0..);
        disk.fail_when(move |call, at| {
            (call == Call::Read && at == path && reads.next() >= Some(failing))
                .then_some(ErrorKind::Other)
        });
        assert!(!sound.salvage(&disk).0.damage.is_empty());
    }
    let disk = SimDisk::new(sound.image.clone());
    disk.fail_when(move |_, at| (at == path).then_some(ErrorKind::PermissionDenied));
    salvage_on(disk.fs(), STORE.as_ref(), COPY.as_ref()).unwrap_err();
}

#[test]
fn under_an_old_manifest_the_newer_tables_are_read_too() {
    let (sound, path) = (Sound::new(), Path::new(STORE).join("MANIFEST"));
    let old_manifest = sound.image.files_in(STORE.as_ref())[&path].to_vec();
    let disk = SimDisk::new(sound.image.clone());
    for step in [Db::flush, Db::compact] {
        step(&small().open_on(disk.fs(), STORE.as_ref()).unwrap()).unwrap();
        let image = disk.image().with_file(&path, Some(old_manifest.clone()));
        let (report, wrong) = sound.salvage(&SimDisk::new(image));
        assert!(wrong == 0 && !lost_no_keys(&report), "{wrong} are wrong: {report:?}");
    }
}

#[test]
fn a_sound_table_under_another_ones_name_is_reported() {
    let sound = Sound::new();
    let (file, oldest) = (two_block_table(&sound), sound.files().remove(0));
    let (report, wrong) = sound.salvage(&sound.disk_with(&file, Some(oldest.bytes)));
    assert!(wrong > 0 && report.damage[0].path == file.path, "{report:?}");
}

#[test]
fn a_table_stored_as_a_value_is_not_taken_for_data() {
    let inner = two_block_table(&Sound::new()).bytes;
    let disk = SimDisk::new(Image::default());
    let mut options = small();
    options.min_blob_bytes = usize::MAX;
    let db = options.open_on(disk.fs(), STORE.as_ref()).unwrap();
    db.put("", &inner).unwrap();
    db.flush().unwrap();
    drop(db);
    let path = Path::new(STORE).join("000001.sst");
    let cut = disk.image().files_in(STORE.as_ref())[&path][..inner.len() - 100].to_vec();
    let disk = SimDisk::new(disk.image().with_file(&path, Some(cut)));
    assert_eq!(salvage_on(disk.fs(), STORE.as_ref(), COPY.as_ref()).unwrap().keys, 0);
}

fn open(image: Image) -> (SimDisk, Db) {
    let disk = SimDisk::new(image);
    let mut options = small().memtable_bytes(1 << 16).compaction(Compaction::Off);
    options.min_blob_bytes = 10;
    let db = options.open_on(disk.fs(), STORE.as_ref()).unwrap();
    (disk, db)
}

fn salvage(image: Image) -> (Salvaged, Db) {
    let disk = SimDisk::new(image);
    let report = salvage_on(disk.fs(), STORE.as_ref(), COPY.as_ref()).unwrap();
    let db = small().open_on(disk.fs(), COPY.as_ref()).unwrap();
    db.verify().unwrap();
    assert_eq!(everything(&db).unwrap().len() as u64, report.keys);
    (report, db)
}

fn without_manifest(image: &Image) -> Image {
    image.with_file(&Path::new(STORE).join("MANIFEST"), None)
}

/// Every kind of write, in two keyspaces with the same keys, in tables, value files and the log.
fn every_kind_of_write() -> (Image, Everything) {
    let (disk, db) = open(Image::default());
    let users = db.keyspace_with("users", KeyspaceOptions::new().compression(Compression::Lz4));
    let (users, now) = (users.unwrap(), SystemTime::now());
    for (db, value) in [(&db, "unnamed"), (&users, "user")] {
        ["a", "b", "c", "d", "e", "f"].iter().for_each(|key| db.put(key, value).unwrap());
    }
    db.flush().unwrap();
    users.delete_range("a".."c").unwrap();
    users.put("b", "after the delete").unwrap();
    db.put_until("c", "for an hour", now + Duration::from_secs(3600)).unwrap();
    db.put_until("d", "expired", now).unwrap();
    db.flush().unwrap();
    db.delete_range("e"..).unwrap();
    db.put("f", "after the delete").unwrap();
    users.put_until("d", "for a day", now + Duration::from_secs(86_400)).unwrap();
    users.put_until("e", "expired", now).unwrap();
    db.keyspace("only in the log").unwrap().put("a", "").unwrap();
    let in_memtable = inspect::memtable(&users).last().unwrap();
    assert_eq!(in_memtable.deadline, Some(now));
    let all = everything(&db).unwrap();
    assert_eq!(all.len(), 9);
    drop((db, users));
    (disk.image(), all)
}

#[test]
fn keyspaces_deadlines_and_range_deletes_are_kept_even_with_no_manifest() {
    let (image, all) = every_kind_of_write();
    let (report, db) = salvage(image.clone());
    assert!(report.is_exact() && report.damage.is_empty());
    assert_eq!(everything(&db).unwrap(), all);
    assert_eq!(db.keyspace("users").unwrap().stats().compression, Compression::Lz4);

    let (report, db) = salvage(without_manifest(&image));
    assert!(report.deleted_keys_may_be_back && !report.is_exact());
    assert_eq!((everything(&db).unwrap(), report.damage.len()), (all, 1));
}

#[test]
fn what_a_crash_left_of_a_dropped_keyspace_joins_no_namesake() {
    let (disk, db) = open(Image::default());
    let [gone, reborn] = ["gone", "reborn"].map(|name| db.keyspace(name).unwrap());
    [&gone, &reborn].iter().for_each(|db| db.put("old", "").unwrap());
    db.flush().unwrap();
    let _reading = [gone.iter(), reborn.iter()];
    ["gone", "reborn"].iter().for_each(|name| db.drop_keyspace(name).unwrap());
    db.keyspace("reborn").unwrap().put("new", "").unwrap();

    let keys = |image| Vec::from_iter(everything(&salvage(image).1).unwrap().into_keys());
    let [old, new] = [("gone", "old"), ("reborn", "new")].map(|(a, b)| (a.into(), b.into()));
    assert_eq!(keys(without_manifest(&disk.image())), [old, new]);
    assert_eq!(keys(disk.image()), [("reborn".into(), "new".into())]);
}

#[test]
fn among_unlisted_files_an_ingest_counts_only_if_it_committed() {
    let (disk, db) = open(Image::default());
    db.put("a", "first").and_then(|()| db.flush()).unwrap();
    db.put("a", "before").and_then(|()| db.ingest([("a", "ingested"), ("b", "ingested")])).unwrap();
    db.put("b", "after").unwrap();
    // This one has ended its first table when the crash comes.
    let mut crashed = None;
    let pairs = (0..100u8).map(|key| {
        crashed = Some(disk.image());
        if key < 99 { Ok(([key; 1000], [])) } else { Err(std::io::Error::other("crash")) }
    });
    db.try_ingest(pairs).unwrap_err();
    for lost in ["MANIFEST", "000001.sst"] {
        let (_, db) =
            salvage(crashed.as_ref().unwrap().with_file(&Path::new(STORE).join(lost), None));
        let values = Vec::from_iter(everything(&db).unwrap().into_values().map(|held| held.0));
        assert_eq!(values, ["ingested", "after"], "without {lost}");
    }
}
