//! Files whose checksums are right, but that are not what the store wrote there.

use super::cases::{assert_damaged, edited, fresh, path_of};
use super::{STORE, small};
use crate::env::FileName;
use crate::env::sim::{Image, SimDisk};
use crate::format::{HEADER_BYTES, put_checksum};
use crate::{Db, Error};

/// Gives each keyspace a table, and then a file that deletes `b..c` and `d..e`.
fn with_range_deletes() -> (SimDisk, Db, [FileName; 2]) {
    let disk = SimDisk::new(Image::default());
    let db = small().memtable_bytes(1 << 16).open_on(disk.fs(), STORE.as_ref()).unwrap();
    let both = [db.keyspace("other").unwrap(), db.clone()];
    for db in &both {
        db.ingest([("a", ""), ("z", "")]).unwrap();
        db.delete_range("b".."c").and_then(|()| db.delete_range("d".."e")).unwrap();
        db.flush().unwrap();
    }
    (disk, db, [2, 4].map(FileName::RangeTombstones))
}

fn bytes_of(image: &Image, name: FileName) -> Vec<u8> {
    image.files_in(STORE.as_ref())[&path_of(name)].to_vec()
}

#[test]
fn another_keyspaces_range_deletes_are_refused() {
    let (disk, _db, [theirs, ours]) = with_range_deletes();
    let image = disk.image();
    assert_damaged(image.with_file(&path_of(ours), Some(bytes_of(&image, theirs))), ours);
}

#[test]
fn range_deletes_that_are_empty_or_out_of_order_are_refused() {
    let (disk, _db, [_, name]) = with_range_deletes();
    // Counted from the end: the last delete's end key, and the low byte of its sequence.
    for (back, byte) in [(1, b'd'), (10, 0x80)] {
        let edit = |bytes: &mut Vec<u8>| {
            bytes.truncate(bytes.len() - 4);
            *bytes.iter_mut().nth_back(back - 1).unwrap() = byte;
            put_checksum(bytes, HEADER_BYTES);
        };
        assert_damaged(edited(&disk.image(), name, edit), name);
    }
}

#[test]
fn verify_reads_range_deletes_from_their_file_and_not_from_memory() {
    let (disk, db, [_, name]) = with_range_deletes();
    disk.dir(STORE)
        .reopen(name.to_string().as_ref())
        .unwrap()
        .write_at(HEADER_BYTES as u64, b"?")
        .unwrap();
    assert!(matches!(db.verify(), Err(Error::Corruption { path, .. }) if path == path_of(name)));
}

#[test]
fn a_log_with_a_keyspace_that_the_manifest_never_knew_is_refused() {
    let (disk, db) = fresh();
    let old_manifest = bytes_of(&disk.image(), FileName::Manifest);
    db.keyspace("new").unwrap().put("key", "").unwrap();
    let image = disk.image().with_file(&path_of(FileName::Manifest), Some(old_manifest));
    assert_damaged(image, FileName::Log(1));
}
