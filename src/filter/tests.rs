//! The filters inside tables: their format, their promises, and their share of memory.

use rand::prelude::*;

use super::bloom::{LineBloom, Shape};
use super::budget::{self, Claim, SampledLookups, Traffic};
use super::policy::{FilterPolicy, PrefixRule};
use super::ribbon::{self, Ribbon, STORED_PLANES};
use super::simd::{self, Line};
use super::{FilterBuilder, key_hash, prefix_hash};
use crate::format::Reader;

fn random_hashes(rng: &mut StdRng, count: usize) -> Vec<u64> {
    (0..count).map(|_| rng.random()).collect()
}

fn bloom(hashes: &[u64], bits_per_key: f64) -> LineBloom {
    LineBloom::decode(&LineBloom::build(hashes, bits_per_key)).unwrap()
}

/// From the reference implementation in C, with a length for each of its code paths.
#[test]
fn the_hashes_never_change() {
    for (len, of_key, of_prefix) in [
        (0, 0x2d06_8005_38d3_94c2, 0x4dc5_b0cc_826f_6703),
        (3, 0x5f42_99fc_161c_9cbb, 0x3b3b_85a9_68c7_f81d),
        (8, 0x3a1c_2d7c_85af_88f8, 0xe724_1ac1_fdcd_24bb),
        (16, 0x8355_e3a6_f617_70db, 0xe2d1_e405_3a21_9356),
        (128, 0x85c6_174c_7ff4_c46b, 0xc04e_68f8_39dd_d006),
        (240, 0x375a_384d_957f_e865, 0x31a1_4c35_8e82_4be4),
        (241, 0x02e8_cd95_421c_6d02, 0xda73_5d4f_5347_6cb5),
        (2000, 0x8d38_fc31_dc9d_9fab, 0xbae8_8a1f_0d06_f55c),
    ] {
        let bytes: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
        assert_eq!((key_hash(&bytes), prefix_hash(&bytes)), (of_key, of_prefix), "{len} bytes");
    }
}

/// The byte and mask of each probe in a stored Bloom filter, as docs/format.md gives them.
fn documented_probes(stored: &[u8], hash: u64) -> impl Iterator<Item = (usize, u8)> + use<> {
    let line = ((u128::from(hash) * (stored.len() / 64) as u128) >> 64) as usize;
    let multiplier = |prime: u8| (f64::from(prime).sqrt().fract() * 2f64.powi(32)) as u32 | 1;
    let primes = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53];
    primes.into_iter().take(stored[0].into()).map(move |prime| {
        let bit = ((hash as u32).wrapping_mul(multiplier(prime)) >> 23) as usize;
        (1 + 64 * line + bit / 8, 1 << (bit % 8))
    })
}

#[test]
fn a_bloom_filter_has_the_documented_bytes_on_every_processor() {
    let hashes = random_hashes(&mut StdRng::seed_from_u64(1), 1000);
    for (bits_per_key, probes, lines) in [(1.0, 1, 2), (10.0, 7, 20), (64.0, 16, 125)] {
        let mut expected = vec![0; 1 + 64 * lines];
        expected[0] = probes;
        for &hash in &hashes {
            documented_probes(&expected, hash).for_each(|(byte, mask)| expected[byte] |= mask);
        }
        assert_eq!(LineBloom::build(&hashes, bits_per_key), expected);
    }
}

#[test]
fn vector_and_portable_probes_give_the_documented_answer() {
    #[cfg(target_arch = "x86_64")]
    let has_vectors = is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    let has_vectors = cfg!(all(target_arch = "aarch64", target_endian = "little"));
    assert_eq!(simd::all_set(&Line::default(), 0, &[1; 16], 1).is_some(), has_vectors);

    let rng = &mut StdRng::seed_from_u64(2);
    for probes in 1..=16 {
        // So full that about half of all hashes pass, and each probe is often the one that decides.
        let fill = 0.5f64.powf(1.0 / f64::from(probes));
        let byte = |_| (0..8).fold(0, |byte, bit| byte | u8::from(rng.random_bool(fill)) << bit);
        let stored = [vec![probes], (0..7 * 64).map(byte).collect()].concat();
        let (filter, mut passed) = (LineBloom::decode(&stored).unwrap(), 0);
        for hash in [random_hashes(rng, 5000), vec![0, 1, 1 << 31, u64::MAX]].concat() {
            let expected = documented_probes(&stored, hash).all(|(at, mask)| stored[at] & mask > 0);
            assert_eq!(filter.may_contain(hash), expected, "{probes} probes of {hash:#x}");
            assert_eq!(filter.may_contain_portable(hash), expected, "{probes} probes of {hash:#x}");
            passed += usize::from(expected);
        }
        assert!((1500..3500).contains(&passed), "{passed} passed {probes} probes");
    }
}

/// Every size around the first words and lines, and some larger. The hashes include a repeat, and
/// those that land at either end of a filter.
fn awkward_sets(seed: u64) -> impl Iterator<Item = Vec<u64>> {
    let mut rng = StdRng::seed_from_u64(seed);
    (1..=300).chain([1_000, 4_096, 20_000]).map(move |count| {
        let mut hashes = random_hashes(&mut rng, count);
        if rng.random() {
            hashes.extend([hashes[0], 0, 1, u64::MAX]);
        }
        hashes
    })
}

#[test]
fn a_bloom_filter_of_any_size_has_no_false_negative() {
    let rng = &mut StdRng::seed_from_u64(3);
    for hashes in awkward_sets(4) {
        for bits_per_key in [1.0, rng.random_range(1.0..30.0), 64.0] {
            let filter = bloom(&hashes, bits_per_key);
            let admits = |&hash| filter.may_contain(hash) && filter.may_contain_portable(hash);
            assert!(hashes.iter().all(admits), "{} keys at {bits_per_key} bits", hashes.len());
        }
    }
}

#[test]
fn a_ribbon_filter_has_no_false_negative_at_any_number_of_planes() {
    for mut hashes in awkward_sets(5) {
        let stored = Ribbon::build(&mut hashes);
        for planes in 1..=STORED_PLANES {
            let filter = Ribbon::join(None, &stored[..planes]).unwrap();
            let admits = |&hash| filter.may_contain(hash);
            assert!(hashes.iter().all(admits), "{} keys in {planes} planes", hashes.len());
        }
    }
}

#[test]
fn a_ribbon_filter_is_solved_even_if_all_hashes_crowd_one_window() {
    let mut hashes: Vec<u64> = (0..2000).collect();
    let stored = Ribbon::build(&mut hashes);
    assert_ne!(Reader(&stored[0]).u32(), Some(0), "the first seed can't have worked");
    let filter = Ribbon::join(None, &stored).unwrap();
    assert!(hashes.iter().all(|&hash| filter.may_contain(hash)));
}

#[test]
fn malformed_filters_are_refused() {
    let line = [0; 64];
    for stored in [&[&[7][..]][..], &[&[7], &line[1..]], &[&[0], &line], &[&[17], &line], &[]] {
        assert!(LineBloom::decode(&stored.concat()).is_none(), "{stored:?}");
    }
    let plane = |seed: u8, bytes: usize| [vec![seed, 0, 0, 0], vec![0; bytes]].concat();
    assert!(Ribbon::join(None, &[plane(0, 16), plane(0, 16)]).is_some());
    for stored in [
        vec![],
        vec![plane(0, 0)],
        vec![plane(0, 17)],
        vec![plane(0, 16), plane(1, 16)],
        vec![plane(0, 16), plane(0, 32)],
        vec![plane(0, 16); 33],
    ] {
        assert!(Ribbon::join(None, &stored).is_none(), "{stored:?}");
    }
}

/// Builds a Bloom and a Ribbon filter for each set of present hashes, and asks them about the absent
/// ones. Over all sets, each kind is within a tenth of the false positives that it predicts.
fn assert_rates_are_as_predicted(
    (bits_per_key, planes): (f64, usize),
    sets: impl Iterator<Item = (Vec<u64>, Vec<u64>)>,
) {
    let (mut measured, mut predicted) = ([0.0; 2], [0.0; 2]);
    for (mut present, absent) in sets {
        let bloom = bloom(&present, bits_per_key);
        let ribbon = Ribbon::join(None, &Ribbon::build(&mut present)[..planes]).unwrap();
        measured[0] += absent.iter().filter(|&&hash| bloom.may_contain(hash)).count() as f64;
        measured[1] += absent.iter().filter(|&&hash| ribbon.may_contain(hash)).count() as f64;
        predicted[0] += absent.len() as f64 * bloom.shape().rate(present.len() as u64);
        predicted[1] += absent.len() as f64 * ribbon::rate(planes);
    }
    for (kind, name) in ["Bloom", "Ribbon"].into_iter().enumerate() {
        let (measured, predicted) = (measured[kind], predicted[kind]);
        let report = format!("{name} ({bits_per_key}, {planes}): {measured} for {predicted:.1}");
        // The few more cover filters so empty that they should never err.
        assert!((measured - predicted).abs() <= predicted / 10.0 + 3.0, "{report}");
    }
}

/// Consecutive integers, which a weak hash would spread badly.
fn counting(first: u64, count: u64) -> Vec<u64> {
    (first..first + count).map(|id| key_hash(&id.to_be_bytes())).collect()
}

#[test]
fn filters_of_very_few_keys_have_the_predicted_rate() {
    for keys in [1, 2, 51, 100, 124, 500] {
        let set = |round: u64| (counting(round << 32, keys), counting((round << 32) + keys, 2000));
        assert_rates_are_as_predicted((10.0, 7), (0..200).map(set));
    }
}

#[test]
fn a_filter_of_a_million_keys_has_the_predicted_rate() {
    let set = (counting(0, 1 << 20), counting(1 << 20, 1 << 20));
    assert_rates_are_as_predicted((10.0, 9), [set].into_iter());
}

#[test]
fn every_size_of_filter_has_the_predicted_rate() {
    for (size, probes) in [((1.0, 1), 20_000), ((4.5, 4), 50_000), ((16.0, 11), 3_000_000)] {
        let set = (counting(0, 50_000), counting(50_000, probes));
        assert_rates_are_as_predicted(size, [set].into_iter());
    }
}

#[test]
fn keys_that_differ_in_one_byte_have_the_predicted_rate() {
    let rng = &mut StdRng::seed_from_u64(6);
    for len in [3, 8, 16, 100, 300] {
        let set = |_| {
            let mut key = vec![0; len];
            rng.fill(&mut key[..]);
            let at = rng.random_range(..len);
            let variant = |byte| {
                key[at] = byte;
                key_hash(&key)
            };
            let variants: Vec<u64> = (0..=255).map(variant).collect();
            (variants[..100].to_vec(), variants[100..].to_vec())
        };
        assert_rates_are_as_predicted((5.0, 4), (0..300).map(set));
    }
}

#[test]
fn the_predicted_bloom_rates_are_the_documented_ones() {
    let percent = |bits| format!("{:.3}", 100.0 * Shape::new(1 << 24, bits).rate(1 << 24));
    assert_eq!([percent(10.0), percent(16.0)], ["0.957", "0.082"]);
}

fn claim(plane_bytes: u64) -> Claim {
    Claim { plane_bytes, stored_planes: STORED_PLANES, misses: 1.0 }
}

#[test]
fn a_run_of_half_the_size_gets_one_plane_more() {
    let claims = [800, 400, 200, 100].map(claim);
    assert_eq!(budget::split(&claims, 800 * 7 + 400 * 8 + 200 * 9 + 100 * 10), [7, 8, 9, 10]);
}

#[test]
fn the_tables_of_one_run_get_the_planes_of_the_whole_run() {
    let quarter = || Claim { misses: 0.25, ..claim(100) };
    let claims = [claim(400), quarter(), quarter(), quarter(), quarter()];
    assert_eq!(budget::split(&claims, 800 * 6), [6; 5]);
}

#[test]
fn a_split_gives_no_more_than_is_stored_or_can_be_paid_for() {
    let claims = [claim(100), Claim { stored_planes: 3, ..claim(10) }];
    assert_eq!(budget::split(&claims, u64::MAX), [STORED_PLANES, 3]);
    assert_eq!(budget::split(&claims, 99), [0, 3]);
    assert_eq!(budget::split(&claims, 0), [0, 0]);
    assert_eq!(budget::split(&[], 100), [0; 0]);
}

#[test]
fn no_other_split_of_the_same_bytes_wastes_much_less() {
    let rng = &mut StdRng::seed_from_u64(7);
    let waste = |planes: &[usize]| planes.iter().map(|&planes| ribbon::rate(planes)).sum::<f64>();
    for _ in 0..100 {
        let sizes: [u64; 3] = std::array::from_fn(|_| rng.random_range(1..100));
        let cost = |planes: &[usize]| (0..3).map(|at| sizes[at] * planes[at] as u64).sum::<u64>();
        let budget = sizes.iter().sum::<u64>() * rng.random_range(20..120) / 10;
        let planes = budget::split(&sizes.map(claim), budget);
        assert!(cost(&planes) <= budget);
        let could_grow =
            |at: usize| planes[at] < STORED_PLANES && cost(&planes) + sizes[at] <= budget;
        assert!(!(0..3).any(could_grow), "{sizes:?}: a plane was left over in {planes:?}");

        // Whole planes make it a knapsack, in which the last plane may be the wrong one.
        let affordable = budget - sizes.iter().max().unwrap();
        let all = (0..21 * 21 * 21).map(|split| [split % 21, split / 21 % 21, split / 21 / 21]);
        for other in all.filter(|other| cost(other) <= affordable) {
            assert!(waste(&planes) <= waste(&other), "{sizes:?}: {planes:?} against {other:?}");
        }
    }
}

/// Each look-up misses in the table that `missed` names.
fn look_up(sampler: &SampledLookups, tables: &[Traffic], count: usize, missed: usize) {
    for _ in 0..count / budget::SAMPLE_ONE_IN as usize {
        sampler.add(1, tables.iter());
        tables[missed].count_miss();
    }
}

#[test]
fn old_traffic_fades_and_a_busy_table_stands_out_from_its_run() {
    let sampler = SampledLookups::default();
    let tables = [(); 2].map(|()| Traffic::new(&sampler));
    let rates = || budget::miss_rates(&sampler, &[(&tables[0], 0.5), (&tables[1], 0.5)]);
    assert_eq!(rates(), [0.5, 0.5]);
    for (busy, idle) in [(0, 1), (1, 0)] {
        look_up(&sampler, &tables, 60_000, busy);
        assert!((rates()[busy] - 1.0).abs() < 0.05 && rates()[idle] < 0.05, "{:?}", rates());
    }
    let newer = Traffic::new(&sampler);
    let unseen = budget::miss_rates(&sampler, &[(&newer, 1.0)]);
    assert_eq!(unseen, [1.0], "the look-ups before a table was made say nothing of it");
}

#[test]
fn a_prefix_ends_where_its_rule_says() {
    let until = |nth| PrefixRule::Until { byte: b':', nth };
    for (rule, key, prefix) in [
        (until(1), "no:oslo:1", Some("no:")),
        (until(2), "no:oslo:1", Some("no:oslo:")),
        (until(2), "::", Some("::")),
        (until(3), "no:oslo:1", None),
        (until(1), "", None),
        (PrefixRule::Len(2), "oslo", Some("os")),
        (PrefixRule::Len(4), "oslo", Some("oslo")),
        (PrefixRule::Len(5), "oslo", None),
    ] {
        assert_eq!(rule.of(key.as_bytes()), prefix.map(str::as_bytes), "{rule} of {key:?}");
        let mut stored = Vec::new();
        PrefixRule::encode(Some(rule), &mut stored);
        assert_eq!(PrefixRule::decode(&mut Reader(&stored)), Some(Some(rule)));
    }
}

#[test]
fn a_filter_holds_each_key_and_each_distinct_prefix_once() {
    let keys = ["ch", "ch:basel", "ch:bern", "mc", "no:", "no:oslo"];
    let mut builder = FilterBuilder::new(FilterPolicy::bloom(30.0).prefix_until(b':', 1));
    keys.iter().for_each(|key| builder.add(key.as_bytes(), 0));
    assert_eq!(builder.items(), 6 + 2);

    let [stored] = &builder.finish()[..] else { panic!("a Bloom filter is one section") };
    let filter = LineBloom::decode(stored).unwrap();
    assert!(keys.iter().all(|key| filter.may_contain(key_hash(key.as_bytes()))));
    assert!(filter.may_contain(prefix_hash(b"ch:")) && filter.may_contain(prefix_hash(b"no:")));
    assert!(!filter.may_contain(key_hash(b"ch:")), "a prefix passes for a key");
}

#[test]
fn an_estimate_of_many_runs_is_the_sum_of_each() {
    let (policy, runs) = (FilterPolicy::bloom(7.5), [0, 1, 60, 1_000, 1 << 40]);
    let each = runs.map(|keys| policy.estimate(&[keys]).unwrap());
    let all = policy.estimate(&runs).unwrap();
    assert_eq!(all.bytes, each.iter().map(|one| one.bytes).sum::<u64>());
    assert_eq!(
        all.wasted_reads_per_miss,
        each.iter().map(|one| one.wasted_reads_per_miss).sum::<f64>()
    );
    assert_eq!(FilterPolicy::none().estimate(&runs).unwrap().wasted_reads_per_miss, 4.0);
}
