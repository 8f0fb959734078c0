//! Tables against a plain list of their entries, and the work that a read takes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::footer::{self, Footer, Section};
use super::group::put_entry;
use super::{
    Compression, Origin, Properties, Purpose, Table, TableContext, TableScan, TableWriter, frame,
};
use crate::env::{FileName, Folder, ReadMode, RealFs};
use crate::filter::policy::FilterPolicy;
use crate::format::codec::{CRC_BYTES, put_slice, put_varint, seal};
use crate::format::entry::{Content, Entry, Sequence};
use crate::format::key::KeySpan;
use crate::format::stamp::{STAMP_BYTES, Stamp};
use crate::iter::{Cursor, Direction, Merge};

/// What this thread's reads have cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub checked_bytes: usize,
    pub entries: usize,
    pub read_aheads: usize,
}

thread_local!(static WORK: Cell<Work> = Cell::default());

pub(super) fn count(add: impl FnOnce(&mut Work)) {
    let mut work = WORK.get();
    add(&mut work);
    WORK.set(work);
}

fn work_of(read: impl FnOnce()) -> Work {
    WORK.take();
    read();
    WORK.take()
}

const READER: Purpose = Purpose::Scan { sequence: Sequence::MAX, use_filters: true };

/// Each key has so many entries, numbered from 1, with values of this length.
type Keys = BTreeMap<Vec<u8>, (Sequence, usize)>;
type Version = (Vec<u8>, Sequence, Vec<u8>);

fn versions(keys: &Keys) -> impl Iterator<Item = Version> {
    keys.iter().flat_map(|(key, &(count, len))| {
        (1..=count).rev().map(move |sequence| (key.clone(), sequence, vec![sequence as u8; len]))
    })
}

fn owned(entry: Entry) -> Version {
    (entry.key.to_vec(), entry.sequence, entry.content.bytes.to_vec())
}

fn build(keys: &Keys, compression: Compression, mode: ReadMode) -> (Arc<Table>, tempfile::TempDir) {
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let folder = Folder::new(Arc::new(RealFs::default()), dir.path()).unwrap();
    let file = folder.create(FileName::Table(1)).unwrap();
    let mut writer = TableWriter::new(file, FilterPolicy::none(), compression, Origin::default());
    for (key, sequence, value) in versions(keys) {
        writer.add(Entry { key: &key, content: Content::of_value(&value), sequence }).unwrap();
    }
    writer.finish().unwrap();
    (Table::open(&TableContext::new(folder, mode, 1 << 20), 1).unwrap().into(), dir)
}

fn find(table: &Table, key: &[u8], sequence: Sequence) -> Option<Version> {
    let block = table.fetch_block(table.index.block_for(key), true).unwrap();
    block.find(key, sequence).unwrap().entry().map(owned)
}

fn entries(scan: TableScan) -> Vec<Version> {
    let mut merge = Merge::new(vec![Cursor::new(scan).unwrap()], Direction::Forward);
    let next = || {
        let entry = owned(merge.first().unwrap()?.entry().unwrap());
        merge.advance().unwrap();
        Some(entry)
    };
    std::iter::from_fn(next).collect()
}

fn numbered(count: u32) -> Keys {
    (0..count).map(|number| (format!("key{number:06}").into(), (1, 100))).collect()
}

/// Keys that are often empty, all 0xFF, starts of each other, or long and nearly the same.
fn awkward_key() -> impl Strategy<Value = Vec<u8>> {
    let start = prop_oneof![20 => Just(0), 2 => Just(300), 1 => Just(5000)];
    let end = prop::collection::vec(prop::sample::select(&[0, 1, b'a', 0xff][..]), 0..6);
    (start, end).prop_map(|(start, end)| [vec![0xff; start], end].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn a_table_gives_back_what_it_was_given(
        keys in prop::collection::btree_map(
            awkward_key(),
            prop_oneof![
                40 => (1..3u64, 0..200usize),
                2 => (30..120u64, 0..40usize),
                1 => (1..4u64, 3000..20_000usize),
            ],
            1..150,
        ),
        spans in prop::collection::vec((awkward_key(), prop::option::of(awkward_key())), 12),
        compression in prop::sample::select(&[Compression::None, Compression::Lz4][..]),
        mode in prop::sample::select(&[ReadMode::Mmap, ReadMode::Pread][..]),
    ) {
        let (table, _dir) = build(&keys, compression, mode);
        table.verify().unwrap();
        for version in versions(&keys) {
            prop_assert_eq!(find(&table, &version.0, version.1), Some(version));
        }
        let (first, last) = (&table.properties.first_key, &table.properties.last_key);
        for (start, end) in spans {
            if (first..=last).contains(&&start) {
                prop_assert_eq!(find(&table, &start, 1).is_some(), keys.contains_key(&start));
                prop_assert_eq!(find(&table, &start, 0), None);
            }
            let span = Arc::new(KeySpan { start, end });
            if span.starts_after(last) || span.ends_before(first) || span.ends_before(&span.start) {
                continue;
            }
            let is_inside = |key: &[u8]| !span.starts_after(key) && !span.ends_before(key);
            let mut expected = Vec::from_iter(versions(&keys).filter(|version| is_inside(&version.0)));
            for direction in [Direction::Forward, Direction::Backward] {
                let scan = TableScan::new(table.clone(), span.clone(), direction, Purpose::Merge);
                prop_assert!(entries(scan) == expected);
                expected.reverse();
            }
        }
    }
}

#[test]
fn a_hit_checks_a_small_part_of_its_block() {
    let keys = numbered(1000);
    let (table, _dir) = build(&keys, Compression::None, ReadMode::Mmap);
    for key in keys.keys() {
        let work = work_of(|| assert!(find(&table, key, 1).is_some()));
        assert!((100..700).contains(&work.checked_bytes), "{work:?}");
    }
}

#[test]
fn many_versions_or_a_large_value_cost_the_keys_beside_them_nothing() {
    for burden in [(20_000, 10), (1, 1 << 20), (20, 10_000)] {
        let mut keys = numbered(100);
        keys.insert(b"key000050".into(), burden);
        let (table, _dir) = build(&keys, Compression::None, ReadMode::Mmap);
        for key in ["key000049", "key00005", "key000050!", "key000051"] {
            let work = work_of(|| _ = find(&table, key.as_bytes(), Sequence::MAX));
            let is_landing_there = key == "key000050!";
            assert!(
                work.entries <= 32 && (is_landing_there || work.checked_bytes < 700),
                "{key}: {work:?}"
            );
        }
        let scan = TableScan::new(table.clone(), Arc::default(), Direction::Backward, READER);
        assert_eq!(work_of(|| assert_eq!(entries(scan).len(), 100)).entries, 100);
        let work = work_of(|| assert!(find(&table, b"key000050", Sequence::MAX).is_some()));
        assert!(work.entries == 1 && work.checked_bytes < 700 + burden.1, "{work:?}");
    }
}

#[test]
fn a_seek_has_the_device_read_ahead_only_in_a_table_that_was_cold() {
    let (table, _dir) = build(&numbered(1000), Compression::None, ReadMode::Mmap);
    let span = Arc::new(KeySpan { start: "key000500".into(), end: None });
    for was_cold in [false, true] {
        table.is_cold.store(was_cold, Relaxed);
        let mut scan = TableScan::new(table.clone(), span.clone(), Direction::Forward, READER);
        let work = work_of(|| assert!(!scan.next().unwrap().unwrap().slots.is_empty()));
        assert_eq!(work.read_aheads, usize::from(was_cold));
    }
}

#[test]
fn a_batch_asks_for_its_other_blocks_together_once_one_was_slow() {
    // No processor checks so many bytes in the time that a read from the page cache may take.
    let mut options = crate::Options::new();
    options.large_value_bytes = usize::MAX;
    let db = options.open_in_memory().unwrap();
    db.put("a", vec![0; 16 << 20]).unwrap();
    numbered(1000).keys().for_each(|key| db.put(key, [0; 100]).unwrap());
    db.flush().unwrap();
    let keys = ["a", "key000100", "key000500", "key000900"];
    let work = work_of(|| assert!(db.multi_get(keys).unwrap().iter().all(Option::is_some)));
    assert_eq!(work.read_aheads, 3);
}

#[test]
fn keys_whose_heads_tie_are_found_among_many_groups() {
    let key = |number: u32| format!("{}/the same middle/{number:04}", number / 100).into_bytes();
    let keys = Keys::from_iter((0..1000).step_by(2).map(|number| (key(number), (1, 40))));
    let (table, _dir) = build(&keys, Compression::None, ReadMode::Mmap);
    for number in 0..999 {
        let found = find(&table, &key(number), 1).map(|entry| entry.0);
        assert_eq!(found, (number % 2 == 0).then(|| key(number)));
    }
}

#[test]
fn verify_finds_a_filter_or_a_window_that_is_another_tables() {
    let write = |suffix: char| {
        let db = crate::Options::new().filter(FilterPolicy::bloom(10.0).prefix_len(4).ranges(64.0));
        let db = db.open_in_memory().unwrap();
        (1000..1100).for_each(|number| db.put(format!("{number}{suffix}"), "").unwrap());
        db.flush().unwrap();
        db.tree().version().runs[0].tables[0].table.clone()
    };
    let (ours, theirs) = (write('a'), write('z'));
    for (kind, fault) in [
        (footer::BLOOM, "the filter denies"),
        (footer::RANGE_FILTER, "the range filter denies"),
        (footer::WINDOW, "outside the table's window"),
    ] {
        let [to, from] = [&ours, &theirs].map(|table| table.footer.of_kind(kind).next().unwrap());
        let mut bytes = ours.file.read_all().unwrap();
        bytes[to.offset as usize..][..to.len as usize]
            .copy_from_slice(&theirs.file.read_at(from.offset, from.len).unwrap());
        let number = 100 + u64::from(kind);
        ours.context.folder.create_whole(FileName::Table(number), &bytes).unwrap();
        let error = Table::open(&ours.context, number).unwrap().verify().unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

/// Each key has a block to itself, as release 1 gave a large value.
fn version_1_file(keys: &Keys) -> Vec<u8> {
    let (mut file, mut index, mut properties) = (Vec::new(), Vec::new(), Properties::default());
    for (key, sequence, value) in versions(keys) {
        let (entry, mut block) =
            (Entry { key: &key, content: Content::of_value(&value), sequence }, Vec::new());
        put_entry(&mut block, 0, entry);
        block.extend([0, 0, 1, 0, 0, 0]);
        let (start, len) = (file.len(), (frame::HEADER_BYTES + block.len() + CRC_BYTES) as u64);
        file.extend([&len.to_le_bytes()[..frame::HEADER_BYTES], &block].concat());
        seal(&mut file, start);
        put_slice(&mut index, &key);
        put_varint(&mut index, len);
        properties.count(entry, true);
    }
    let sections =
        [(footer::INDEX, index), (footer::PROPERTIES, properties.encode())].map(|(kind, bytes)| {
            let start = file.len();
            file.extend(bytes);
            seal(&mut file, start);
            Section { kind, required: true, offset: start as u64, len: (file.len() - start) as u64 }
        });
    Footer::encode(&sections, &mut file);
    file.truncate(file.len() - STAMP_BYTES);
    Stamp { version: 1, ..footer::STAMP }.put(&mut file);
    file
}

#[test]
fn a_scan_of_version_1_holds_no_large_value_until_it_gets_there() {
    let keys = Keys::from(["b", "d", "f"].map(|key| (key.into(), (1, 100_000))));
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::new(Arc::new(RealFs::default()), dir.path()).unwrap();
    std::fs::write(folder.path_of(FileName::Table(1)), version_1_file(&keys)).unwrap();
    let table = Arc::new(Table::open(&TableContext::new(folder, ReadMode::Mmap, 0), 1).unwrap());
    let span = Arc::new(KeySpan { start: "c".into(), end: None });
    for (direction, first) in [(Direction::Forward, b"d"), (Direction::Backward, b"f")] {
        let scan = || TableScan::new(table.clone(), span.clone(), direction, READER);
        let cursor = Cursor::new(scan()).unwrap();
        assert_eq!((cursor.key(), cursor.entry()), (Some(&first[..]), None));
        let values = Vec::from_iter(entries(scan()).into_iter().map(|entry| entry.2.len()));
        assert_eq!(values, [100_000; 2]);
    }
}
