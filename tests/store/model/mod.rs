//! Random calls give the same answers as a `BTreeMap`, under every combination of options.

mod reads;
mod writes;

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rand::prelude::*;
use reads::{check_iter, check_reads, pairs};
use skipstone::*;
use writes::{LARGE, batch, bound, expire, ingest, key, second, value, write_one};

use crate::store::{files, paths_with_extension, scratch};

/// A keyspace's values, each with its deadline.
type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<SystemTime>)>;

/// Where two features meet. Each is counted, with tables of release 1 and without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Meeting {
    RangeDeleteUnderRangeFilter,
    ExpiredLargeValueUnderSnapshot,
    IngestDuringTransaction,
    DroppedKeyspaceUnderReader,
}

type Meetings = BTreeMap<(Meeting, bool), u64>;

/// Copies the golden store of release 1 into `folder`, and gives what it holds.
fn start_from_release_1(folder: &Path) -> Model {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/golden/v1");
    for (path, bytes) in files(&golden) {
        fs::write(folder.join(path.file_name().unwrap()), bytes).unwrap();
    }
    let held = crate::store::pairs(Options::new().read_only(true).open(folder).unwrap().iter());
    held.into_iter().map(|(key, value)| (key.into(), (value.into(), None))).collect()
}

fn policy(rng: &mut StdRng, kind: FilterPolicy) -> FilterPolicy {
    let kind = *[kind, kind.ranges(6.0), kind.ranges(24.0)].choose(rng).unwrap();
    *[kind, kind.prefix_until(b':', 1), kind.prefix_until(b':', 2), kind.prefix_len(2)]
        .choose(rng)
        .unwrap()
}

fn play(seed: u64, options: Options, filter: FilterPolicy, meetings: &mut Meetings) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let (dir, clock) = (scratch(), Arc::new(AtomicU64::new(0)));
    let shown = clock.clone();
    let options = options.clock(move || second(shown.load(Relaxed)));
    let both = |db: Db| [db.keyspace("named").unwrap(), db];
    let open = |rng: &mut StdRng| {
        let options = options.clone().filter(policy(rng, filter)).background_threads(rng.random());
        let options = options.memtable_bytes(*[2_000, 12_000].choose(rng).unwrap());
        let options =
            options.durability(*[Durability::Buffered, Durability::Synced].choose(rng).unwrap());
        both(options.cache_bytes(*[0, 20_000].choose(rng).unwrap()).open(dir.path()).unwrap())
    };
    let is_upgraded = rng.random_bool(0.6);
    let first = if is_upgraded { start_from_release_1(dir.path()) } else { Model::new() };
    let has_old_tables = || is_upgraded && dir.path().join("000002.sst").exists();
    let mut note = |meeting, has_met: bool| {
        *meetings.entry((meeting, has_old_tables())).or_default() += u64::from(has_met);
    };
    let (mut keyspaces, mut models) = (open(rng), [Model::new(), first]);
    // Readers beside the writer, each with what it saw, and whether a keyspace was dropped since.
    let mut readers = Vec::<([Db; 2], [Model; 2], bool)>::new();
    let (mut snapshots, mut iters) = (Vec::<(Snapshot, [Model; 2])>::new(), Vec::new());
    for _ in 0..300 {
        let (key, value, now) = (key(rng), value(rng), clock.load(Relaxed));
        let which = usize::from(rng.random_bool(0.7));
        let (db, model) = (&keyspaces[which], &mut models[which]);
        match rng.random_range(0..120) {
            0..37 => write_one!(rng, db, model, now).unwrap(),
            37..47 => db.write(batch(rng, &keyspaces, &mut models, now)).unwrap(),
            47..52 => {
                assert_eq!(db.put_if_absent(&key, &value).unwrap(), !model.contains_key(&key));
                model.entry(key).or_insert((value, None));
            }
            52..57 => {
                let held = model.get(&key).map(|held| held.0.clone());
                let expected = [held.clone(), Some(value), None].choose(rng).unwrap().clone();
                let mut after = models.clone();
                let batch = batch(rng, &keyspaces, &mut after, now);
                assert_eq!(
                    db.write_if(&key, expected.as_deref(), batch).unwrap(),
                    expected == held
                );
                if expected == held {
                    models = after;
                }
            }
            57..70 => {
                let skips = db.stats().scan_range_filter_skips;
                check_reads!(rng, db, model);
                let has_deletes = !paths_with_extension(dir.path(), "del").is_empty();
                let has_skipped = db.stats().scan_range_filter_skips > skips;
                note(Meeting::RangeDeleteUnderRangeFilter, has_deletes && has_skipped);
            }
            70 => check_reads!(rng, db.with_filters(false), model),
            71 => db.sync().unwrap(),
            72..75 => snapshots.push((keyspaces[1].snapshot(), models.clone())),
            75 => snapshots.extend(snapshots.choose(rng).cloned()),
            76..86 if !snapshots.is_empty() => {
                let at = rng.random_range(..snapshots.len());
                let then = &snapshots[at].1[which];
                check_reads!(rng, snapshots[at].0.on(db), then);
                let has_expired = then.values().any(|(value, deadline)| {
                    value.len() >= LARGE && deadline.is_some_and(|at| at <= second(now))
                });
                note(
                    Meeting::ExpiredLargeValueUnderSnapshot,
                    has_expired && db.stats().value_files > 0,
                );
                if rng.random_bool(0.3) {
                    let (snapshot, then) = snapshots.remove(at);
                    iters.push((snapshot.on(db).iter(), then[which].clone()));
                }
            }
            86..89 => iters.push((db.iter(), model.clone())),
            89..93 => {
                if let Some((iter, then)) = iters.pop() {
                    check_iter(rng, iter, pairs(&then, |_| true));
                }
            }
            93..95 => db.flush().unwrap(),
            95 if rng.random() => db.compact().unwrap(),
            95 if rng.random() => db.rewrite_tables().unwrap(),
            95 => db.compact_range((bound(rng), bound(rng))).unwrap(),
            96 => db.wait_for_compaction().unwrap(),
            97 => {
                drop((keyspaces, snapshots.drain(..), iters.drain(..)));
                keyspaces = open(rng);
            }
            98..102 => {
                clock.store(now + 1, Relaxed);
                models.iter_mut().for_each(|model| expire(model, now + 1));
            }
            102..106 => {
                let has_ingested = play_transaction(rng, &keyspaces, &mut models, now);
                note(Meeting::IngestDuringTransaction, has_ingested);
            }
            106 => ingest(rng, db, model),
            107 => {
                db.drop_keyspace("named").unwrap();
                keyspaces = both(keyspaces[1].clone());
                models[0].clear();
                snapshots.iter_mut().for_each(|(_, then)| then[0].clear());
                readers.iter_mut().for_each(|(.., has_dropped)| *has_dropped = true);
            }
            108..110 => {
                let reader = options.clone().beside_writer(true).open(dir.path()).unwrap();
                readers.push((both(reader), models.clone(), false));
            }
            110..117 if !readers.is_empty() => {
                let (reader, then, has_dropped) = readers.choose_mut(rng).unwrap();
                for (db, model) in reader.iter().zip(then) {
                    expire(model, now);
                    check_reads!(rng, db, model);
                }
                note(Meeting::DroppedKeyspaceUnderReader, *has_dropped);
                if rng.random_bool(0.1) {
                    readers.remove(0).0[0].verify().unwrap();
                }
            }
            _ => assert_eq!(
                db.explain(&key).unwrap().value.as_deref(),
                model.get(&key).map(|held| &held.0[..])
            ),
        }
    }
    keyspaces[0].verify().unwrap();
    let copy = scratch();
    keyspaces[0].checkpoint(copy.path()).unwrap();
    for keyspaces in [both(options.open(copy.path()).unwrap()), keyspaces] {
        for (db, model) in keyspaces.iter().zip(&models) {
            check_iter(rng, db.iter(), pairs(model, |_| true));
        }
    }
}

/// It reads its own writes. If something else is written meanwhile, it may commit only if all that
/// it saw is still so. Says whether that was an ingest.
fn play_transaction(
    rng: &mut StdRng,
    keyspaces: &[Db; 2],
    models: &mut [Model; 2],
    now: u64,
) -> bool {
    let (mut tx, mut own) = (keyspaces[rng.random_range(0..2)].begin(), models.clone());
    let which = rng.random_range(0..2);
    let (db, prefix) = (&keyspaces[which], key(rng));
    let seen = |model: &Model| pairs(model, |key| key.starts_with(&prefix));
    check_iter(rng, tx.on(db).prefix(&prefix), seen(&own[which]));
    if rng.random_bool(0.4) {
        let (before, ingests) = (seen(&models[which]), rng.random());
        match ingests {
            true => ingest(rng, db, &mut models[which]),
            false => db.write(batch(rng, keyspaces, models, now)).unwrap(),
        }
        if rng.random_bool(0.2) {
            db.compact().unwrap();
        }
        tx.on(db).put("mark", "");
        if tx.commit().inspect_err(|error| assert!(matches!(error, Error::Conflict))).is_ok() {
            assert_eq!(seen(&models[which]), before);
            models[which].insert("mark".into(), (Vec::new(), None));
        }
        return ingests;
    }
    for _ in 0..rng.random_range(0..20) {
        let which = rng.random_range(0..2);
        write_one!(rng, tx.on(&keyspaces[which]), &mut own[which], now);
    }
    check_reads!(rng, tx.on(db), &own[which]);
    check_iter(rng, tx.on(db).iter(), pairs(&own[which], |_| true));
    if rng.random_bool(0.8) {
        tx.commit().unwrap();
        *models = own;
    }
    false
}

fn play_every_combination(compaction: Compaction) {
    // A weak Bloom filter, so that false positives are common.
    let filters = [FilterPolicy::bloom(3.0), FilterPolicy::elastic(10.0), FilterPolicy::none()];
    let (mut seed, mut meetings) = (100 * compaction as u64, Meetings::new());
    for compression in [Compression::None, Compression::Lz4] {
        for mode in [ReadMode::Mmap, ReadMode::Pread] {
            for (filter, use_filters) in
                filters.iter().flat_map(|&kind| [(kind, true), (kind, false)])
            {
                seed += 1;
                let options = Options::new().compaction(compaction).compression(compression);
                let options = options.read_mode(mode).use_filters(use_filters);
                println!("seed {seed}: {filter}, {options:?}");
                play(seed, options, filter, &mut meetings);
            }
        }
    }
    // Merges soon replace release 1's tables, so only without them is each sure to meet those.
    let counts =
        |with_old| meetings.iter().filter(|(key, count)| key.1 == with_old && **count > 0).count();
    assert!(
        counts(false) == 4 && (counts(true) == 4 || compaction != Compaction::Off),
        "{meetings:?}"
    );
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
