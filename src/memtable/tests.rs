//! A memtable of many leaves, beside a `BTreeMap`.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;

use super::btree::BTree;
use super::source::MAX_BATCH_KEYS;
use super::{Memtable, MemtableSource};
use crate::cursor::{Buffer, Source};
use crate::filter::key_hash;
use crate::format::{Bounds, Direction, Entry, Op, Sequence, Value};

fn put(key: &[u8]) -> Op<'_> {
    Op::Put { key, value: Value::new(b"v") }
}

fn entry(key: &[u8], sequence: Sequence) -> Entry<'_> {
    Entry { key, value: Value::new(b"v"), sequence }
}

/// What the source copies in each hold of the lock.
fn batches(mut source: MemtableSource) -> impl Iterator<Item = Vec<(Vec<u8>, Sequence)>> {
    std::iter::from_fn(move || {
        let mut buffer = Buffer::default();
        source.fill(&mut buffer, None).unwrap();
        (!buffer.slots.is_empty())
            .then(|| buffer.entries().map(|entry| (entry.key.to_vec(), entry.sequence)).collect())
    })
}

/// Families with long prefixes, some of them prefixes of each other, and a few hot keys.
fn key(rng: &mut StdRng, families: usize) -> Vec<u8> {
    const PREFIXES: [&[u8]; 5] =
        [b"https://example.org/a/", b"https://example.org/", b"https://ex", &[0; 12], b""];
    let mut key = PREFIXES[rng.random_range(..families)].to_vec();
    key.extend((0..rng.random_range(0..6)).map(|_| [0, 1, b'a', b'/', 255].choose(rng).unwrap()));
    key
}

#[test]
fn look_ups_and_scans_see_the_versions_of_their_time() {
    let rng = &mut StdRng::seed_from_u64(1);
    let (memtable, mut model) = (Arc::new(Memtable::new(0)), BTreeMap::new());
    let mut states = Vec::new();
    for sequence in 1..=20_000 {
        // Each new family breaks the prefix that the nodes had found.
        let key = key(rng, 1 + sequence as usize / 4001);
        memtable.insert(put(&key), sequence);
        model.insert(key, sequence);
        if sequence % 2500 == 0 {
            states.push((sequence, model.clone()));
        }
    }
    for (now, model) in states {
        for _ in 0..20 {
            let (start, end) = (key(rng, 5), key(rng, 5));
            let found = memtable.get(&start, key_hash(&start), now, |entry| entry.sequence);
            assert_eq!(found, model.get(&start).copied());

            let range = Bounds { start, end: Some(end).filter(|_| rng.random_bool(0.8)) };
            let mut expected = Vec::from_iter(model.clone());
            expected.retain(|(key, _)| !range.starts_after(key) && !range.ends_before(key));
            if now == memtable.last_sequence() && !range.is_empty() {
                let mut estimate = 0.0;
                memtable.sample_range(&range, |_, keys| estimate += keys);
                assert_eq!(estimate, expected.len() as f64, "{range:?}");
            }
            for direction in [Direction::Forward, Direction::Backward] {
                let source =
                    MemtableSource::new(memtable.clone(), Arc::new(range.clone()), direction, now);
                let seen = Vec::from_iter(batches(source).flatten());
                assert!(seen == expected, "{range:?} {direction:?} at {now}");
                expected.reverse();
            }
        }
    }
}

#[test]
fn any_version_of_a_hot_key_is_a_few_steps_away() {
    const VERSIONS: Sequence = 50_000;
    let mut tree = BTree::new(0);
    (1..=VERSIONS).for_each(|sequence| tree.insert(entry(b"hot", sequence)));
    assert!(tree.entries().map(|entry| entry.sequence).eq((1..=VERSIONS).rev()));
    assert_eq!(tree.newest_entries().count(), 1, "a walk passes all the versions in one step");
    // With a step for each version in between, this would be more than a billion steps.
    assert!(
        (0..=VERSIONS).all(
            |sequence| tree.get(b"hot", sequence).map_or(0, |entry| entry.sequence) == sequence
        )
    );
}

#[test]
fn a_scan_lets_go_of_the_lock_while_it_passes_keys_that_are_too_new() {
    const NEW_KEYS: usize = 10_000;
    let memtable = Arc::new(Memtable::new(1 << 20));
    [NEW_KEYS / 2]
        .into_iter()
        .chain(0..NEW_KEYS)
        .zip(1..)
        .for_each(|(n, sequence)| _ = memtable.insert(put(&n.to_be_bytes()), sequence));
    for direction in [Direction::Forward, Direction::Backward] {
        let sizes = Vec::from_iter(
            batches(MemtableSource::new(memtable.clone(), Arc::default(), direction, 1))
                .map(|batch| batch.len()),
        );
        assert!(sizes.len() >= NEW_KEYS / MAX_BATCH_KEYS, "{} batches", sizes.len());
        assert_eq!(sizes.iter().sum::<usize>(), 1);
    }
}

#[test]
fn a_memtable_that_starts_tiny_keeps_a_filter_that_hides_no_key_and_stops_most_misses() {
    const KEYS: u64 = 20_000;
    let (memtable, hash) = (Memtable::new(0), |n: u64| key_hash(&n.to_be_bytes()));
    assert!(memtable.bytes() + size_of::<Memtable>() < 400);
    for n in 0..KEYS {
        memtable.insert(Op::Put { key: &n.to_be_bytes(), value: Value::new(&[0; 100]) }, n + 1);
        assert!(memtable.filter.bytes() <= 32 + memtable.bytes() / 20);
        assert!(memtable.filter.may_contain(hash(n)) && memtable.filter.may_contain(hash(n / 2)));
    }
    let passed = (KEYS..2 * KEYS).filter(|&n| memtable.filter.may_contain(hash(n))).count();
    assert!(passed < KEYS as usize / 20, "{passed}");
}

#[test]
fn a_transaction_that_writes_as_it_scans_meets_none_of_its_later_keys() {
    let db = crate::Options::new().open_in_memory().unwrap();
    db.ingest((0..1000u32).map(|id| (id.to_be_bytes(), ""))).unwrap();
    let mut tx = db.begin();
    tx.put("z", "");
    for key in tx.iter().keys() {
        tx.put([b"copy of ", &key.unwrap()[..]].concat(), "");
    }
    assert_eq!(tx.prefix("copy of ").count(), 1001);
}
