//! Building and probing the filters inside tables, at about 10 bits per key in memory:
//! `cargo bench --features internals --bench filter`.
//!
//! A build includes hashing the keys. A probe does not, as a look-up hashes once for all its probes.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use skipstone::FilterPolicy;
use skipstone::internals::filter::{build, key_hash};

/// A filter that fits the second-level cache, and that of the largest table that a merge writes.
const SIZES: [u64; 2] = [100_000, 1_000_000];
/// What 10 bits per key pay for.
const RIBBON_PLANES: usize = 9;
/// Probes timed in one iteration: too many for the branch predictor to learn.
const BATCH: u64 = 100_000;

fn key(id: u64) -> String {
    format!("user:{id:011}")
}

fn hashes(first: u64) -> Vec<u64> {
    (first..first + BATCH).map(|id| key_hash(key(id).as_bytes())).collect()
}

fn filters(criterion: &mut Criterion) {
    let kinds = [("bloom", FilterPolicy::bloom(10.0)), ("ribbon", FilterPolicy::elastic(10.0))];
    for size in SIZES {
        let keys: Vec<String> = (0..size).map(key).collect();
        for (kind, policy) in kinds {
            let mut group = criterion.benchmark_group(format!("{kind}/{size} keys"));
            group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(size));
            group.bench_function("build", |bencher| bencher.iter(|| build(policy, &keys)));

            let filter = build(policy, &keys).load(RIBBON_PLANES).unwrap();
            let passing = |hashes: &[u64]| {
                black_box(hashes).iter().filter(|&&hash| filter.may_contain(hash)).count() as u64
            };
            let (present, absent) = (hashes(0), hashes(size));
            assert!(passing(&present) == BATCH && passing(&absent) < BATCH / 80);
            group.throughput(Throughput::Elements(BATCH));
            group.bench_function("probe present", |bencher| bencher.iter(|| passing(&present)));
            group.bench_function("probe absent", |bencher| bencher.iter(|| passing(&absent)));
            group.finish();
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = filters
}
criterion_main!(benches);
