//! Tables against a plain list of their entries.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::block::read_entries;
use super::{
    Caching, Found, LiveTable, Properties, ScanOptions, Table, TableBuilder, TableContext,
    TableSource, footer,
};
use crate::cursor::{Cursor, SHORT_KEY_BYTES};
use crate::env::sim::{Call, Image, SimDisk};
use crate::env::{FileName, Folder, ReadMode};
use crate::error::Result;
use crate::filter::FilterPolicy;
use crate::format::{Bounds, Compression, Direction, Entry, Sequence, Value};

/// Each key has so many entries, numbered from 1, with values of this length.
type Keys = BTreeMap<Vec<u8>, (Sequence, usize)>;
type Version = (Vec<u8>, Sequence, Vec<u8>);

fn versions(keys: &Keys) -> impl Iterator<Item = Version> {
    keys.iter().flat_map(|(key, &(count, len))| {
        (1..=count).rev().map(move |sequence| (key.clone(), sequence, vec![sequence as u8; len]))
    })
}

fn owned(entry: Entry) -> Version {
    (entry.key.to_vec(), entry.sequence, entry.value.bytes.to_vec())
}

fn build_in(folder: Folder, keys: &Keys, compression: Compression, mode: ReadMode) -> LiveTable {
    let file = folder.create_file(FileName::Table(1)).unwrap();
    let mut builder = TableBuilder::new(
        file,
        FilterPolicy::none(),
        Properties { compression, ..Properties::default() },
    );
    for (key, sequence, value) in versions(keys) {
        builder.add(Entry { key: &key, value: Value::new(&value), sequence }).unwrap();
    }
    builder.finish().unwrap();
    LiveTable::new(Table::open(&TableContext::new(folder, mode, 1 << 20), 1).unwrap()).unwrap()
}

fn build(keys: &Keys) -> LiveTable {
    build_in(Folder::in_memory(), keys, Compression::None, ReadMode::Mmap)
}

fn try_find(table: &Table, key: &[u8], sequence: Sequence) -> Result<Option<Version>> {
    let block = table.fetch_block_for(key, Caching::Fill)?;
    Ok(if let Found::Entry(entry) = block.find(key, sequence)? { Some(owned(entry)) } else { None })
}

fn find(table: &Table, key: &[u8], sequence: Sequence) -> Option<Version> {
    try_find(table, key, sequence).unwrap()
}

fn scan(
    table: &LiveTable,
    range: &Bounds,
    direction: Direction,
    sequence: Sequence,
) -> Cursor<TableSource> {
    let reader = Some(ScanOptions { sequence, use_filters: true, is_counted: true });
    Cursor::new(TableSource::new(
        &Arc::from([table.clone()]),
        0..1,
        Arc::new(range.clone()),
        direction,
        reader,
    ))
}

fn entries(mut cursor: Cursor<TableSource>) -> impl Iterator<Item = Version> {
    std::iter::from_fn(move || cursor.next_entry().unwrap().map(owned))
}

/// A copy of the table with one byte changed.
fn damaged(table: &Table, offset: u64) -> Table {
    let (mut bytes, name) = (table.file.read_all().unwrap(), FileName::Table(2 + offset));
    bytes[offset as usize] ^= 1;
    table.context.folder.write_file(name, &bytes).unwrap();
    Table::open(&table.context, 2 + offset).unwrap()
}

fn numbered(count: u32) -> Keys {
    (0..count).map(|number| (format!("key{number:06}").into(), (1, 100))).collect()
}

/// Keys that are often empty, all 0xFF, starts of each other, about as long as a slot holds, or long and
/// nearly the same.
fn awkward_key() -> impl Strategy<Value = Vec<u8>> {
    let start =
        prop_oneof![14 => Just(0), 6 => Just(SHORT_KEY_BYTES - 3), 2 => Just(300), 1 => Just(5000)];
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
        ranges in prop::collection::vec((awkward_key(), prop::option::of(awkward_key())), 12),
        compression in prop::sample::select(&[Compression::None, Compression::Lz4][..]),
        mode in prop::sample::select(&[ReadMode::Mmap, ReadMode::Pread][..]),
    ) {
        let table = build_in(Folder::in_memory(), &keys, compression, mode);
        Table::open(&table.context, 1).unwrap().verify().unwrap();
        prop_assert!(entries(Cursor::new(TableSource::all(&Arc::from([table.clone()]), 0..1))).eq(versions(&keys)));
        for version in versions(&keys) {
            prop_assert_eq!(find(&table, &version.0, version.1), Some(version));
        }
        let (first, last) = (&table.properties.first_key, &table.properties.last_key);
        for (start, end) in ranges {
            if (first..=last).contains(&&start) {
                prop_assert_eq!(find(&table, &start, 1).is_some(), keys.contains_key(&start));
                prop_assert_eq!(find(&table, &start, 0), None);
            }
            let range = Bounds { start, end };
            if range.starts_after(last) || range.ends_before(first) || range.is_empty() {
                continue;
            }
            let mut expected = Vec::from_iter(versions(&keys).filter(|version| range.contains(&version.0) && version.1 <= 2));
            expected.dedup_by(|older, newer| older.0 == newer.0);
            for direction in [Direction::Forward, Direction::Backward] {
                let found = entries(scan(&table, &range, direction, 2));
                prop_assert!(found.eq(expected.iter().cloned()));
                expected.reverse();
            }
        }
    }
}

/// Damage is noticed only by those look-ups that check the damaged byte.
#[test]
fn a_hit_checks_a_small_part_of_its_block() {
    let keys = numbered(100);
    let table = build(&keys);
    for offset in (200..3900).step_by(100) {
        let table = damaged(&table, offset);
        let failures = keys.keys().filter(|key| try_find(&table, key, 1).is_err()).count();
        assert!((1..=8).contains(&failures), "{failures} at {offset}");
    }
}

#[test]
fn many_versions_or_a_large_value_cost_few_of_the_keys_beside_them() {
    for burden in [(20_000, 10), (1, 1 << 20), (20, 10_000)] {
        let mut keys = numbered(100);
        keys.insert(b"key000050".into(), burden);
        let table = build(&keys);
        assert_eq!(
            entries(scan(&table, &Bounds::default(), Direction::Backward, Sequence::MAX)).count(),
            100
        );
        let table = damaged(&table, 100_000);
        let checking_it =
            keys.keys().filter(|key| try_find(&table, key, Sequence::MAX).is_err()).count();
        assert!((1..=8).contains(&checking_it), "{checking_it}");
    }
}

#[test]
fn blocks_are_evenly_filled_and_a_seek_reads_only_the_block_of_its_key() {
    let keys = Keys::from_iter(numbered(300).into_keys().map(|key| (key, (1, 1000))));
    let table = build(&keys);
    for block in 0..table.index.block_count() - 1 {
        assert!(
            (3..=5).contains(
                &read_entries(&table.file, table.index.frame(block)).unwrap().slots.len()
            )
        );
    }
    for key in keys.into_keys() {
        let mut cursor =
            scan(&table, &Bounds { start: key.clone(), end: None }, Direction::Forward, 1);
        assert_eq!(cursor.next_entry().unwrap().unwrap().key, key);
        assert_eq!(cursor.source.cost.block_reads, 1);
    }
}

#[test]
fn a_seek_has_the_device_read_ahead_only_in_a_table_that_was_cold() {
    let disk = SimDisk::new(Image::default());
    let table = build_in(
        Folder::open(disk.fs(), "/".as_ref()).unwrap(),
        &numbered(1000),
        Compression::None,
        ReadMode::Mmap,
    );
    for was_cold in [false, true] {
        table.coldness.0.store(was_cold, Relaxed);
        entries(scan(
            &table,
            &Bounds { start: "key000500".into(), end: None },
            Direction::Forward,
            1,
        ))
        .next()
        .unwrap();
        assert_eq!(disk.take_read_aheads(), usize::from(was_cold));
    }
}

#[test]
fn a_batch_asks_for_its_other_blocks_together_once_one_was_slow() {
    // No processor checks so many bytes in the time that a read from the page cache may take.
    let (disk, options) = (
        SimDisk::new(Image::default()),
        crate::Options { min_blob_bytes: usize::MAX, ..crate::Options::new() },
    );
    let db = options.background_threads(false).open_on(disk.fs(), "/store".as_ref()).unwrap();
    db.put("a", vec![0; 16 << 20]).unwrap();
    numbered(1000).keys().for_each(|key| db.put(key, [0; 100]).unwrap());
    db.flush().unwrap();
    disk.take_read_aheads();
    assert!(
        db.multi_get(["a", "key000100", "key000500", "key000900"])
            .unwrap()
            .iter()
            .all(Option::is_some)
    );
    assert_eq!(disk.take_read_aheads(), 3);
}

#[test]
fn keys_whose_abbreviations_tie_are_found_among_many_restart_intervals() {
    let key = |number: u32| format!("{}/the same middle/{number:04}", number / 100).into_bytes();
    let keys = Keys::from_iter((0..1000).step_by(2).map(|number| (key(number), (1, 40))));
    let table = build(&keys);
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
        db.own_keyspace().version().runs[0].tables[0].clone()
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
        ours.context.folder.write_file(FileName::Table(number), &bytes).unwrap();
        let error = Table::open(&ours.context, number).unwrap().verify().unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn a_commit_checks_a_scanned_range_without_reading_its_old_blocks() {
    let disk = SimDisk::new(Image::default());
    let options = crate::Options::new().background_threads(false).cache_bytes(0);
    let db = options.open_on(disk.fs(), "/store".as_ref()).unwrap();
    // Each of these blocks has just one restart interval.
    numbered(500).keys().for_each(|key| db.put(key, [0; 5000]).unwrap());
    let mut tx = db.begin();
    assert_eq!(tx.range(.."z").count(), 500);
    tx.put("count", "500");
    db.put("z", "").unwrap();
    db.flush().unwrap();

    disk.take_calls();
    tx.commit().unwrap();
    let reads = disk.take_calls().into_iter().filter(|&call| call == Call::Read).count();
    assert!((1..=3).contains(&reads), "{reads} reads");
}

#[test]
fn the_keys_of_a_scan_share_no_buffer_with_its_values() {
    let db = crate::Options::new().open_in_memory().unwrap();
    db.ingest(numbered(10).into_keys().map(|key| (key, [0; 100]))).unwrap();
    let keys = Vec::from_iter(db.iter().map(|pair| pair.unwrap().0));
    assert_eq!(keys.len(), 10);
    assert!(keys.is_sorted_by(|a, b| a.as_ptr_range().end == b.as_ptr()));
}
