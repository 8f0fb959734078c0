//! A memtable of many leaves, beside a `BTreeMap`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;

use super::btree::{BTree, NODE_SLOTS};
use super::scan::CHUNK_KEYS;
use super::{Memtable, MemtableScan};
use crate::filter::hash::key_hash;
use crate::format::entry::{Content, Sequence, Write};
use crate::format::key::KeySpan;
use crate::iter::Direction;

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
    let mut moments = Vec::new();
    for sequence in 1..=20_000 {
        // Each new family breaks the prefix that the nodes had found.
        let (key, mut encoded) = (key(rng, 1 + sequence as usize / 4001), Vec::new());
        Write { key: &key, content: Content::of_value(b"v") }.encode(&mut encoded);
        memtable.insert(&encoded, sequence);
        model.insert(key, sequence);
        if sequence % 2500 == 0 {
            moments.push((sequence, model.clone()));
        }
    }
    for (now, model) in moments {
        for _ in 0..20 {
            let (start, end) = (key(rng, 5), key(rng, 5));
            let found = memtable.get(&start, key_hash(&start), now, |entry| entry.sequence);
            assert_eq!(found, model.get(&start).copied());

            let span = KeySpan { start, end: Some(end).filter(|_| rng.random_bool(0.8)) };
            let mut expected = Vec::from_iter(model.clone());
            expected.retain(|(key, _)| !span.starts_after(key) && !span.ends_before(key));
            if now == memtable.last_sequence() {
                assert_eq!(memtable.estimate(&span).0, expected.len() as u64, "{span:?}");
            }
            for direction in [Direction::Forward, Direction::Backward] {
                let mut seen: Vec<(Vec<u8>, Sequence)> = Vec::new();
                for chunk in MemtableScan::new(memtable.clone(), span.clone(), direction, now) {
                    seen.extend(chunk.unwrap().entries().map(|e| (e.key.to_vec(), e.sequence)));
                }
                assert!(seen == expected, "{span:?} {direction:?} at {now}");
                expected.reverse();
            }
        }
    }
}

fn put(key: &[u8]) -> Write<'_> {
    Write { key, content: Content::of_value(b"v") }
}

#[test]
fn keys_in_any_order_make_a_shallow_tree_of_small_nodes() {
    const KEYS: u32 = 40_000;
    let orders: [fn(u32) -> u32; 3] = [|n| n, |n| KEYS - 1 - n, |n| n * 7919 % KEYS];
    for order in orders {
        let mut tree = BTree::new(0);
        (0..KEYS).for_each(|n| tree.insert(put(&order(n).to_be_bytes()).at(u64::from(n) + 1)));
        let (height, width) = tree.height_and_width();
        assert!(height == 3 && width < NODE_SLOTS, "{height} levels, {width} slots");

        let key_at = |offset| u32::from_be_bytes(tree.arena.entry(offset).key.try_into().unwrap());
        assert!(tree.after(tree.position(Some(b""))).map(key_at).eq(0..KEYS));
        assert!(tree.before(tree.position(None)).map(key_at).eq((0..KEYS).rev()));
        for n in (0..KEYS).step_by(97) {
            let span = KeySpan { start: n.to_be_bytes().into(), end: None };
            let (keys, bytes) = tree.estimate(&span);
            assert!(keys == u64::from(KEYS - n) && (8 * keys..16 * keys).contains(&bytes), "{n}");
        }
        for n in 0..KEYS {
            assert_eq!(
                tree.after(tree.position(Some(&n.to_be_bytes()))).next().map(key_at),
                Some(n)
            );
        }
    }
}

#[test]
fn any_version_of_a_hot_key_is_a_few_steps_away() {
    const VERSIONS: Sequence = 50_000;
    let mut tree = BTree::new(0);
    (1..=VERSIONS).for_each(|sequence| tree.insert(put(b"hot").at(sequence)));
    assert!(tree.entries().map(|entry| entry.sequence).eq((1..=VERSIONS).rev()));
    let keys = Vec::from_iter(tree.after(tree.position(Some(b""))));
    assert_eq!(keys.len(), 1, "a walk passes all the versions in one step");

    for sequence in (1..=VERSIONS).step_by(7) {
        let mut way = tree.arena.way_back(keys[0], sequence).take(3 * VERSIONS.ilog2() as usize);
        assert!(way.any(|offset| tree.arena.entry(offset).sequence == sequence), "{sequence}");
    }
    assert_eq!(tree.arena.entry_at(keys[0], 0), None);
}

#[test]
fn a_scan_lets_go_of_the_lock_while_it_passes_keys_that_are_too_new() {
    const NEW_KEYS: usize = 10_000;
    let (memtable, mut writes) = (Arc::new(Memtable::new(1 << 20)), Vec::new());
    put(&(NEW_KEYS / 2).to_be_bytes()).encode(&mut writes);
    (0..NEW_KEYS).for_each(|n| put(&n.to_be_bytes()).encode(&mut writes));
    memtable.insert(&writes, 1);
    for direction in [Direction::Forward, Direction::Backward] {
        // Each chunk is one hold of the lock.
        let scan = MemtableScan::new(memtable.clone(), KeySpan::default(), direction, 1);
        let sizes = Vec::from_iter(scan.map(|chunk| chunk.unwrap().entries().count()));
        assert!(sizes.len() >= NEW_KEYS / CHUNK_KEYS[1], "{} chunks", sizes.len());
        assert_eq!(sizes.iter().sum::<usize>(), 1);
    }
}

#[test]
fn a_memtable_that_starts_tiny_keeps_a_filter_that_hides_no_key_and_stops_most_misses() {
    const KEYS: u64 = 20_000;
    let (memtable, hash) = (Memtable::new(0), |n: u64| key_hash(&n.to_be_bytes()));
    assert!(memtable.bytes() + size_of::<Memtable>() < 300);
    for n in 0..KEYS {
        let mut encoded = Vec::new();
        Write { key: &n.to_be_bytes(), content: Content::of_value(&[0; 100]) }.encode(&mut encoded);
        memtable.insert(&encoded, n + 1);
        assert!(memtable.filter.bytes() <= 32 + memtable.bytes() / 20);
        assert!(memtable.filter.may_contain(hash(n)) && memtable.filter.may_contain(hash(n / 2)));
    }
    let passed = (KEYS..2 * KEYS).filter(|&n| memtable.filter.may_contain(hash(n))).count();
    assert!(passed < KEYS as usize / 20, "{passed}");
}

thread_local!(pub(super) static KEYS_LOOKED_AT: Cell<usize> = const { Cell::new(0) });

#[test]
fn a_transaction_that_writes_as_it_scans_looks_at_each_of_its_own_keys_once() {
    let db = crate::Options::new().open_in_memory().unwrap();
    db.ingest((0..1000u32).map(|id| (id.to_be_bytes(), ""))).unwrap();
    let mut tx = db.begin();
    tx.put("z", "");
    for key in tx.iter().keys() {
        tx.put([b"copy of ", &key.unwrap()[..]].concat(), "");
    }
    assert!(KEYS_LOOKED_AT.get() <= 1001, "{}", KEYS_LOOKED_AT.get());
    assert_eq!(tx.prefix("copy of ").count(), 1001);
}
