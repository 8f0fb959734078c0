//! Random calls give the same answers as a `BTreeMap`, under every combination of options.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use rand::prelude::*;
use skipstone::*;

use crate::scratch;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;
type Pair = (Vec<u8>, Vec<u8>);

/// Few enough keys to collide often: empty, short, long with a shared start, and full of 0 and 255.
fn key(rng: &mut StdRng) -> Vec<u8> {
    let mut key = [&b""[..], b"k", b"a long shared beginning:"].choose(rng).unwrap().to_vec();
    key.extend((0..rng.random_range(0..4)).map(|_| *b"\0:ab\xff".choose(rng).unwrap()));
    key
}

fn value(rng: &mut StdRng) -> Vec<u8> {
    let len = *[0, 3, 40, 40, 150, 150, 400, 5000].choose(rng).unwrap();
    let mut value = vec![rng.random(); rng.random_range(0..=len)];
    if rng.random() {
        rng.fill(&mut value[..]);
    }
    value
}

fn bound(rng: &mut StdRng) -> Bound<Vec<u8>> {
    [Bound::Included(key(rng)), Bound::Excluded(key(rng)), Bound::Unbounded]
        .choose(rng)
        .unwrap()
        .clone()
}

fn batch(rng: &mut StdRng, model: &mut Model, applies: bool) -> WriteBatch {
    let mut batch = WriteBatch::new();
    for _ in 0..rng.random_range(0..12) {
        let (key, value) = (key(rng), rng.random_bool(0.7).then(|| value(rng)));
        match &value {
            Some(value) => batch.put(&key, value),
            None => batch.delete(&key),
        }
        match value {
            _ if !applies => {}
            Some(value) => drop(model.insert(key, value)),
            None => drop(model.remove(&key)),
        }
    }
    batch
}

fn pairs(model: &Model, wanted: impl Fn(&Vec<u8>) -> bool) -> Vec<Pair> {
    model
        .iter()
        .filter(|(key, _)| wanted(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Drains from the front, the back, or both at random.
fn check_iter(rng: &mut StdRng, mut iter: Iter, expected: Vec<Pair>) {
    let (front_share, mut expected) = (*[0.0, 0.5, 1.0].choose(rng).unwrap(), expected.into_iter());
    loop {
        let (got, want) = match rng.random_bool(front_share) {
            true => (iter.next(), expected.next()),
            false => (iter.next_back(), expected.next_back()),
        };
        assert_eq!(
            got.transpose().unwrap().map(|(key, value)| (key.to_vec(), value.to_vec())),
            want
        );
        if want.is_none() {
            return assert!(iter.next().is_none() && iter.next_back().is_none());
        }
    }
}

/// A macro, since a `Db` and a `Snapshot` have the same calls but no trait in common.
macro_rules! check_reads {
    ($rng:expr, $reader:expr, $model:expr) => {{
        let (rng, reader, model): (&mut StdRng, _, &Model) = ($rng, $reader, $model);
        let keys: Vec<_> = (0..rng.random_range(1..80)).map(|_| key(rng)).collect();
        let expected: Vec<_> =
            keys.iter().map(|key| model.get(key).cloned().map(Bytes::from)).collect();
        assert_eq!(reader.multi_get(&keys).unwrap(), expected);
        for (key, value) in keys.iter().zip(&expected).take(10) {
            assert_eq!(&reader.get(key).unwrap(), value);
            assert_eq!(reader.contains_key(key).unwrap(), value.is_some());
        }
        let (range, prefix) = ((bound(rng), bound(rng)), key(rng));
        check_iter(rng, reader.range(range.clone()), pairs(model, |key| range.contains(key)));
        check_iter(rng, reader.prefix(&prefix), pairs(model, |key| key.starts_with(&prefix)));
    }};
}

fn policy(rng: &mut StdRng, kind: FilterPolicy) -> FilterPolicy {
    *[kind, kind.prefix_until(b':', 1), kind.prefix_until(b':', 2), kind.prefix_len(2)]
        .choose(rng)
        .unwrap()
}

fn play(seed: u64, options: Options, filter: FilterPolicy) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let dir = scratch();
    let open = |rng: &mut StdRng| {
        let options = options.clone().filter(policy(rng, filter));
        let options = options.memtable_bytes(*[2_000, 12_000].choose(rng).unwrap());
        let options =
            options.durability(*[Durability::Buffered, Durability::Synced].choose(rng).unwrap());
        options.cache_bytes(*[0, 20_000].choose(rng).unwrap()).open(dir.path()).unwrap()
    };
    let (mut db, mut model) = (open(rng), Model::new());
    let (mut snapshots, mut iters) = (Vec::<(Snapshot, Model)>::new(), Vec::new());
    for _ in 0..300 {
        let (key, value) = (key(rng), value(rng));
        match rng.random_range(0..100) {
            0..25 => {
                db.put(&key, &value).unwrap();
                model.insert(key, value);
            }
            25..37 => {
                db.delete(&key).unwrap();
                model.remove(&key);
            }
            37..47 => db.write(batch(rng, &mut model, true)).unwrap(),
            47..52 => {
                assert_eq!(db.put_if_absent(&key, &value).unwrap(), !model.contains_key(&key));
                model.entry(key).or_insert(value);
            }
            52..57 => {
                let expected =
                    [model.get(&key).cloned(), Some(value), None].choose(rng).unwrap().clone();
                let holds = expected.as_ref() == model.get(&key);
                let batch = batch(rng, &mut model, holds);
                assert_eq!(db.write_if(&key, expected.as_deref(), batch).unwrap(), holds);
            }
            57..70 => check_reads!(rng, &db, &model),
            70 => check_reads!(rng, &db.with_filters(false), &model),
            71 => db.sync().unwrap(),
            72..75 => snapshots.push((db.snapshot(), model.clone())),
            75 => snapshots.extend(snapshots.choose(rng).cloned()),
            76..86 if !snapshots.is_empty() => {
                let at = rng.random_range(..snapshots.len());
                check_reads!(rng, &snapshots[at].0, &snapshots[at].1);
                if rng.random_bool(0.3) {
                    let (snapshot, then) = snapshots.remove(at);
                    iters.push((snapshot.iter(), then));
                }
            }
            86..89 => iters.push((db.iter(), model.clone())),
            89..93 => {
                if let Some((iter, then)) = iters.pop() {
                    check_iter(rng, iter, pairs(&then, |_| true));
                }
            }
            93..95 => db.flush().unwrap(),
            95 => db.compact().unwrap(),
            96 => db.wait_for_compaction().unwrap(),
            97 => {
                drop((db, snapshots.drain(..), iters.drain(..)));
                db = open(rng);
            }
            _ => assert_eq!(
                db.explain(&key).unwrap().value.as_deref(),
                model.get(&key).map(|v| &v[..])
            ),
        }
    }
    db.verify().unwrap();
    let copy = scratch();
    db.checkpoint(copy.path()).unwrap();
    check_iter(rng, Db::open(copy.path()).unwrap().iter(), pairs(&model, |_| true));
    check_iter(rng, db.iter(), pairs(&model, |_| true));
}

fn play_every_combination(compaction: Compaction) {
    // A weak Bloom filter, so that false positives are common.
    let filters = [FilterPolicy::bloom(3.0), FilterPolicy::elastic(10.0), FilterPolicy::none()];
    let mut seed = 100 * compaction as u64;
    for compression in [Compression::None, Compression::Lz4] {
        for mode in [ReadMode::Mmap, ReadMode::Pread] {
            for (filter, use_filters) in
                filters.iter().flat_map(|&kind| [(kind, true), (kind, false)])
            {
                seed += 1;
                let options = Options::new().compaction(compaction).compression(compression);
                let options = options.read_mode(mode).use_filters(use_filters);
                println!("seed {seed}: {filter}, {options:?}");
                play(seed, options, filter);
            }
        }
    }
}

#[test]
fn leveled_matches_a_map() {
    play_every_combination(Compaction::Leveled);
}

#[test]
fn tiered_matches_a_map() {
    play_every_combination(Compaction::Tiered);
}

#[test]
fn no_compaction_matches_a_map() {
    play_every_combination(Compaction::Off);
}
