//! The public filter against the `fastbloom` crate, with the same bits, hashes and keys.
//!
//! `fastbloom` runs twice: as it comes, hashing with SipHash, and fed our XXH3, which leaves only
//! the filters to differ. Every time includes hashing.

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, Criterion, SamplingMode, Throughput};
use criterion::{criterion_group, criterion_main};
use skipstone::filter::BloomFilter;
use xxhash_rust::xxh3::xxh3_64;

/// Items and rate: a filter that fits the second-level cache, a stricter one, and one of 12 MB.
const CASES: [(u64, f64); 3] = [(100_000, 0.01), (100_000, 1e-6), (10_000_000, 0.01)];
/// Keys timed in one iteration: too many for the branch predictor to learn.
const BATCH: usize = 100_000;

type Key = Box<[u8]>;
type Group<'a> = BenchmarkGroup<'a, WallTime>;

fn key(id: u64) -> Key {
    format!("user:{id:011}").into_bytes().into()
}

fn group<'a>(criterion: &'a mut Criterion, name: &str, (items, rate): (u64, f64)) -> Group<'a> {
    let mut group = criterion.benchmark_group(format!("{name}/{items} at {rate:e}"));
    group.throughput(Throughput::Elements(BATCH as u64)).sampling_mode(SamplingMode::Flat);
    group
}

fn time_reads(group: &mut Group, name: &str, keys: &[Key], contains: impl Fn(&[u8]) -> bool) {
    group.bench_function(name, |bencher| {
        bencher.iter(|| black_box(keys).iter().filter(|key| contains(key)).count());
    });
}

/// Each iteration writes to a fresh copy, so that the keys are always new.
fn time_writes<F: Clone>(group: &mut Group, name: &str, filter: &F, write: impl Fn(&mut F)) {
    group.bench_function(name, |bencher| {
        bencher.iter_batched_ref(|| filter.clone(), &write, BatchSize::PerIteration);
    });
}

fn time_inserts<F: Clone>(
    group: &mut Group,
    name: &str,
    (filter, keys): (&F, &[Key]),
    insert: impl Fn(&F, &[u8]) -> bool,
) {
    time_writes(group, name, filter, |filter| {
        black_box(keys.iter().filter(|key| insert(filter, key)).count());
    });
}

fn compare(criterion: &mut Criterion, case @ (items, rate): (u64, f64)) {
    let (bits, hashes) = BloomFilter::shape_for(items, rate).unwrap();
    // fastbloom rounds up to whole words.
    let bits = bits.next_multiple_of(64);
    let mut ours = BloomFilter::with_bits(bits, hashes).unwrap();
    let mut sip = fastbloom::BloomFilter::with_num_bits(bits as usize).seed(&1).hashes(hashes);
    let mut xxh3 = sip.clone();

    let first_timed = items - BATCH as u64;
    for key in (0..first_timed).map(key) {
        ours.insert(&key);
        sip.insert(&key);
        xxh3.insert_hash(xxh3_64(&key));
    }
    let present: Vec<Key> = (first_timed..items).map(key).collect();
    let absent: Vec<Key> = (items..).take(BATCH).map(key).collect();

    let [shared_sip, shared_xxh3] = [&sip, &xxh3].map(|filter| {
        fastbloom::AtomicBloomFilter::from_vec(filter.iter().collect()).seed(&1).hashes(hashes)
    });
    let mut insert = group(criterion, "insert", case);
    time_inserts(&mut insert, "skipstone", (&ours, &present), |filter, key| filter.insert(key));
    time_inserts(&mut insert, "fastbloom", (&shared_sip, &present), |f, key| f.insert(key));
    time_inserts(&mut insert, "fastbloom+xxh3", (&shared_xxh3, &present), |filter, key| {
        filter.insert_hash(xxh3_64(key))
    });
    insert.finish();

    let fill_ours = |filter: &mut BloomFilter| filter.extend(&present);
    let fill_sip = |filter: &mut fastbloom::BloomFilter| filter.extend(&present);
    let fill_xxh3 = |filter: &mut fastbloom::BloomFilter| {
        for key in &present {
            filter.insert_hash(xxh3_64(key));
        }
    };
    let mut extend = group(criterion, "extend", case);
    time_writes(&mut extend, "skipstone", &ours, fill_ours);
    time_writes(&mut extend, "fastbloom", &sip, fill_sip);
    time_writes(&mut extend, "fastbloom+xxh3", &xxh3, fill_xxh3);
    extend.finish();

    fill_ours(&mut ours);
    fill_sip(&mut sip);
    fill_xxh3(&mut xxh3);
    for (name, keys) in [("hit", &present), ("miss", &absent)] {
        let mut reads = group(criterion, name, case);
        time_reads(&mut reads, "skipstone", keys, |key| ours.contains(key));
        time_reads(&mut reads, "fastbloom", keys, |key| sip.contains(key));
        time_reads(&mut reads, "fastbloom+xxh3", keys, |key| xxh3.contains_hash(xxh3_64(key)));
        reads.finish();
    }
}

fn compare_all(criterion: &mut Criterion) {
    for case in CASES {
        compare(criterion, case);
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(600));
    targets = compare_all
}
criterion_main!(benches);
