//! Particular ways for a disk to go wrong, each set up exactly.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{STORE, contents, small};
use crate::env::sim::{Call, Dice, Image, SimDisk};
use crate::env::{FileName, Folder, ReadMode};
use crate::format::put_checksum;
use crate::table::footer::{Footer, Section};
use crate::version::manifest::Manifest;
use crate::wal::{self, RECORD_HEADER_BYTES};
use crate::{Db, Error, Result};

pub(super) fn open(image: Image) -> (SimDisk, Result<Db>) {
    let disk = SimDisk::new(image);
    let db = small().open_on(disk.fs(), STORE.as_ref());
    (disk, db)
}

pub(super) fn fresh() -> (SimDisk, Db) {
    let (disk, db) = open(Image::default());
    (disk, db.unwrap())
}

pub(super) fn path_of(name: FileName) -> PathBuf {
    Path::new(STORE).join(name.to_string())
}

pub(super) fn edited(image: &Image, name: FileName, edit: impl FnOnce(&mut Vec<u8>)) -> Image {
    let mut bytes = image.files_in(STORE.as_ref())[&path_of(name)].to_vec();
    edit(&mut bytes);
    image.with_file(&path_of(name), Some(bytes))
}

pub(super) fn flip_in(text: &'static str) -> impl FnOnce(&mut Vec<u8>) {
    move |bytes| {
        let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
        bytes[at] ^= 1;
    }
}

pub(super) fn power_cuts(disk: &SimDisk) -> impl Iterator<Item = Image> + use<> {
    let image = disk.image();
    (0..50).map(move |seed| image.after_power_cut(&mut Dice::new(seed)))
}

#[track_caller]
pub(super) fn assert_damaged(image: Image, name: FileName) {
    match open(image).1 {
        Err(Error::Corruption { path, .. }) => assert_eq!(path, path_of(name)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_buffered_write_waits_for_no_sync_even_when_the_log_rotates() {
    let (disk, db) = fresh();
    disk.take_calls();
    (0..3u8).for_each(|key| db.put([key], [0; 200]).unwrap());
    let calls = disk.take_calls();
    assert!(calls.contains(&Call::Create));
    assert!(!calls.contains(&Call::Sync) && !calls.contains(&Call::SyncFolder), "{calls:?}");
}

#[test]
fn half_a_record_or_zeros_at_the_end_are_dropped_and_later_writes_last() {
    let (disk, db) = fresh();
    db.put("whole", "1").unwrap();
    db.sync().unwrap();
    let start = disk.image().files_in(STORE.as_ref())[&path_of(FileName::Log(1))].len();
    db.put("torn", "2").unwrap();
    for (kept, zeros) in (0..15).flat_map(|kept| [(kept, 0), (kept, 4096)]) {
        let (disk, db) = open(edited(&disk.image(), FileName::Log(1), |log| {
            log.truncate(start + kept);
            log.resize(start + kept + zeros, 0);
        }));
        db.unwrap().put("later", "3").unwrap();
        let keys: Vec<_> = contents(&open(disk.image()).1.unwrap()).into_keys().collect();
        assert_eq!(keys, ["later", "whole"]);
    }
}

#[test]
fn a_record_beyond_a_hole_never_comes_back() {
    let (disk, db) = fresh();
    db.put("a", "lost").unwrap();
    db.put("b", "past").unwrap();
    let (disk, db) = open(edited(&disk.image(), FileName::Log(1), flip_in("lost")));
    let db = db.unwrap();
    db.put("c", "same").unwrap();
    for image in power_cuts(&disk) {
        assert_eq!(open(image).1.unwrap().get("b").unwrap(), None);
    }
}

#[test]
fn a_log_beyond_a_hole_never_comes_back() {
    let (disk, db) = fresh();
    db.put("a", "lost".repeat(50)).unwrap();
    db.put("b", "past".repeat(50)).unwrap();
    let (disk, db) = open(edited(&disk.image(), FileName::Log(1), flip_in("lost")));
    let db = db.unwrap();
    db.put("c", "same".repeat(50)).unwrap();
    for image in power_cuts(&disk) {
        assert_eq!(open(image).1.unwrap().get("b").unwrap(), None);
    }
}

/// The writes to it are not replayed, but their sequences are used up, or no log could follow theirs.
#[test]
fn the_log_goes_on_after_a_kill_in_the_drop_of_a_keyspace() {
    let (disk, db) = fresh();
    db.keyspace("dropped").unwrap().put("gone", "").unwrap();
    disk.take_history();
    db.drop_keyspace("dropped").unwrap();
    for killed in disk.take_history() {
        let (disk, db) = open(killed);
        db.unwrap().put("in a new log", [0; 300]).unwrap();
        assert_eq!(contents(&open(disk.image()).1.unwrap()).len(), 1);
    }
}

#[test]
fn after_a_power_cut_the_synced_offset_lags_by_one_sync_at_most() {
    let (disk, db) = fresh();
    for key in ["first", "second"] {
        db.put(key, "").unwrap();
        db.sync().unwrap();
    }
    for image in power_cuts(&disk) {
        assert_damaged(edited(&image, FileName::Log(1), flip_in("first")), FileName::Log(1));
    }
}

#[test]
fn after_a_close_the_synced_offset_covers_the_last_record() {
    let (disk, db) = fresh();
    db.put("last", "").unwrap();
    let killed = disk.image();
    drop(db);
    let (recovered, db) = open(killed);
    drop(db);
    for image in power_cuts(&disk).chain(power_cuts(&recovered)) {
        assert_damaged(edited(&image, FileName::Log(1), flip_in("last")), FileName::Log(1));
    }
}

#[test]
fn a_missing_table_or_synced_log_is_damage() {
    let (disk, db) = fresh();
    db.put("flushed", "").unwrap();
    db.flush().unwrap();
    (0..3u8).for_each(|key| db.put([key], [0; 200]).unwrap());
    drop(db);
    for name in [FileName::Table(1), FileName::Log(2), FileName::Log(3)] {
        assert_damaged(disk.image().with_file(&path_of(name), None), name);
    }
}

#[test]
fn no_sync_succeeds_after_one_has_failed() {
    let disk = SimDisk::new(Image::default());
    let folder = Folder::open(disk.fs(), Path::new("/")).unwrap();
    let file = folder.create_file(FileName::Log(1)).unwrap();
    disk.fail_when(|_, _| Some(ErrorKind::Other));
    assert!(file.sync().is_err() && folder.sync().is_err());
    disk.fail_when(|_, _| None);
    assert!(file.sync().is_err() && folder.sync().is_err());
}

#[test]
fn a_disk_filled_by_leftovers_still_opens() {
    let (disk, db) = fresh();
    db.put("kept", "").unwrap();
    drop(db);
    let leftover = path_of(FileName::Table(1));
    let disk = SimDisk::new(disk.image().with_file(&leftover, Some(vec![0; 1000])));
    disk.set_capacity(disk.image().used_bytes());
    let db = small().open_on(disk.fs(), STORE.as_ref()).unwrap();
    assert!(db.contains_key("kept").unwrap());
    db.put("more", "").unwrap();
}

#[test]
fn parents_made_by_a_killed_process_become_durable() {
    let first = SimDisk::new(Image::default());
    first.take_history();
    drop(small().open_on(first.fs(), STORE.as_ref()).unwrap());
    for killed in first.take_history() {
        let (disk, db) = open(killed);
        db.unwrap().put("kept", "").unwrap();
        for image in power_cuts(&disk) {
            assert!(open(image).1.unwrap().contains_key("kept").unwrap());
        }
    }
}

#[test]
fn a_store_can_be_made_under_a_parent_that_cannot_be_synced() {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    for kind in [PermissionDenied, ReadOnlyFilesystem, InvalidInput, Unsupported] {
        let disk = SimDisk::new(Image::default());
        disk.fail_when(move |call, path| {
            (call == Call::SyncFolder && path.parent().is_none()).then_some(kind)
        });
        small().open_on(disk.fs(), Path::new("/volume")).unwrap();
    }
}

#[test]
fn a_section_from_a_later_release_is_passed_over_unless_it_is_required() {
    let (disk, db) = fresh();
    db.put("kept", "").unwrap();
    db.flush().unwrap();
    let (mut manifest, name) = (Manifest::load(db.store().folder()).unwrap().1, FileName::Table(1));
    let footer =
        Footer::read(&db.store().folder().open_file(name, ReadMode::Pread).unwrap()).unwrap();
    drop(db);
    let mut with_section = |required| {
        let image = edited(&disk.image(), name, |table| {
            table.truncate(footer.offset as usize);
            table.push(7);
            put_checksum(table, footer.offset as usize);
            let later = Section { kind: 200, required, offset: footer.offset, len: 5 };
            Footer::encode(&[&footer.sections[..], &[later]].concat(), table);
            manifest.keyspaces[0].runs[0].tables[0].len = table.len() as u64;
        });
        open(image.with_file(&path_of(FileName::Manifest), Some(manifest.encode()))).1
    };
    assert!(matches!(with_section(true), Err(Error::UnsupportedVersion { .. })));
    let db = with_section(false).unwrap();
    db.verify().unwrap();
    assert!(db.contains_key("kept").unwrap());
}

#[test]
fn a_record_of_an_unknown_kind_is_never_taken_for_a_torn_tail() {
    let (disk, db) = fresh();
    db.put("unsynced", "").unwrap();
    let image = edited(&disk.image(), FileName::Log(1), |log| {
        let record = &mut log[wal::RECORDS_OFFSET..];
        record[RECORD_HEADER_BYTES] = 99;
        let crc = wal::record_hasher(wal::RECORDS_OFFSET as u64, &record[4..]).finalize();
        record[..4].copy_from_slice(&crc.to_le_bytes());
    });
    let (disk, opened) = open(image.clone());
    assert!(matches!(opened, Err(Error::UnsupportedVersion { .. })), "{opened:?}");
    assert_eq!(disk.image().files_in(STORE.as_ref()), image.files_in(STORE.as_ref()));
}

#[test]
fn a_manifest_section_from_a_later_release_is_passed_over_unless_it_is_required() {
    let (disk, db) = fresh();
    drop(db);
    let with_section = |required| {
        let add = |manifest: &mut Vec<u8>| {
            manifest.truncate(manifest.len() - 4);
            manifest.extend([200, required, 1, 7]);
            put_checksum(manifest, 16);
        };
        open(edited(&disk.image(), FileName::Manifest, add)).1
    };
    with_section(0).unwrap();
    assert!(matches!(with_section(1), Err(Error::UnsupportedVersion { .. })));
}

#[test]
fn a_multi_get_that_meets_damage_still_counts_its_reads() {
    let (disk, db) = fresh();
    for key in ["old", "new"] {
        db.put(key, format!("value of {key}")).unwrap();
        db.flush().unwrap();
    }
    let db = open(edited(&disk.image(), FileName::Table(1), flip_in("value of old"))).1.unwrap();
    assert!(matches!(db.multi_get(["new", "old"]), Err(Error::Corruption { .. })));
    let stats = db.stats();
    assert_eq!((stats.gets, stats.table_hits, stats.range_skips), (2, 1, 1));
    assert!(stats.block_reads >= 1);
}
