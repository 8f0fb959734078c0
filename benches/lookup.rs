//! One `get`, hit and miss, with filters on and off: `cargo bench --bench lookup`.
//!
//! A million random 16-byte keys with 100-byte values lie in 16 overlapping tables, which are in the
//! page cache. On and off read the same files. Every answer is checked.

use std::path::Path;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use rand::prelude::*;
use skipstone::{Compaction, Db, FilterPolicy, Options};

const KEYS: usize = 1_000_000;
const TABLES: usize = 16;

type Key = [u8; 16];

fn store(folder: &Path, policy: FilterPolicy, keys: &[Key]) -> Db {
    let db = Options::new().filter(policy).compaction(Compaction::Off).open(folder).unwrap();
    for table in keys.chunks(KEYS / TABLES) {
        table.iter().for_each(|key| db.put(key, [7; 100]).unwrap());
        db.flush().unwrap();
    }
    assert_eq!(db.stats().runs, TABLES as u64);
    db
}

fn lookups(criterion: &mut Criterion) {
    let rng = &mut StdRng::seed_from_u64(1);
    let [mut present, absent] = [(); 2].map(|()| Vec::from_iter((0..KEYS).map(|_| rng.random())));
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let bloom = store(dirs[0].path(), FilterPolicy::bloom(10.0), &present);
    let elastic = store(dirs[1].path(), FilterPolicy::elastic(10.0), &present);
    let handles = [("off", bloom.with_filters(false)), ("bloom", bloom), ("elastic", elastic)];
    present.shuffle(rng);

    for (name, keys, is_present) in [("hit", &present, true), ("miss", &absent, false)] {
        for (filters, db) in &handles {
            let mut keys = keys.iter().cycle();
            criterion.bench_function(&format!("{name}/{filters}"), |bencher| {
                bencher.iter(|| {
                    assert_eq!(db.get(keys.next().unwrap()).unwrap().is_some(), is_present)
                });
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(30)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = lookups
}
criterion_main!(benches);
