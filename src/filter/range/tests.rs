//! The filter against its own keys, with no store around it.

use rand::prelude::*;

use super::{Nearest, RangeFilter, RangeFilterBuilder};
use crate::format::{common_prefix_len, successor};

struct Blocks(Vec<Vec<u8>>);

impl Blocks {
    fn separator<'a>(&'a self) -> impl Fn(usize) -> &'a [u8] {
        |block| &self.0[block]
    }
}

/// Keys with no model, with each kind of context, in deep clusters, and longer than is read.
fn draw_key(rng: &mut StdRng, shape: usize) -> Vec<u8> {
    let from = |rng: &mut StdRng, bytes: &[u8], len: usize| {
        Vec::from_iter((0..rng.random_range(0..=len)).map(|_| *bytes.choose(rng).unwrap()))
    };
    let mut key = match shape {
        0 => rng.random_iter().take(9).collect(),
        1 => {
            format!("{:03}:17000{:04}", rng.random_range(0..300), rng.random_range(0..5000)).into()
        }
        2 => from(rng, b"abcde", 9).iter().flat_map(|&byte| [byte, byte + 9]).collect(),
        3 => from(rng, &[0, 0, 1, 0xfe, 0xff, 0xff], 12),
        _ => [from(rng, b"xy", 1), vec![b'k'; rng.random_range(0..40)], from(rng, b"0123", 6)]
            .concat(),
    };
    if rng.random_ratio(1, 30) {
        key.truncate(rng.random_range(0..=key.len()));
        key.extend(rng.random::<bool>().then(|| rng.random::<u8>()));
    }
    key
}

fn build_stored(keys: &[Vec<u8>], keys_per_block: usize, bits: f64) -> (Vec<u8>, Blocks) {
    let (mut builder, mut separators) = (RangeFilterBuilder::new(bits), Vec::new());
    for (number, key) in keys.iter().enumerate() {
        let shared = number.checked_sub(1).map(|last| common_prefix_len(&keys[last], key));
        builder.add(key, shared.unwrap_or(0));
        if number % keys_per_block == 0 {
            separators.push(shared.map_or(&key[..], |shared| &key[..=shared]).to_vec());
        }
        if (number + 1) % keys_per_block == 0 || number + 1 == keys.len() {
            builder.end_block(number as u64 + 1);
        }
    }
    separators.extend(keys.last().cloned());
    let blocks = Blocks(separators);
    (builder.finish(blocks.separator(), 0).unwrap(), blocks)
}

fn build(keys: &[Vec<u8>], keys_per_block: usize, bits: f64) -> (RangeFilter, Blocks) {
    let (stored, blocks) = build_stored(keys, keys_per_block, bits);
    (RangeFilter::decode(&stored, blocks.0.len() - 1).unwrap(), blocks)
}

#[test]
fn no_key_is_hidden_or_lies_before_a_bound_in_either_direction() {
    let (rng, mut answers) = (&mut StdRng::seed_from_u64(1), [[0; 2]; 2]);
    for (shape, bits) in (0..5).flat_map(|shape| [4.0, 9.0, 16.0, 64.0].map(|bits| (shape, bits))) {
        let mut keys = Vec::from_iter((0..1500).map(|_| draw_key(rng, shape)));
        keys.sort();
        keys.dedup();
        let keys_per_block = *[1, 30, 400].choose(rng).unwrap();
        let (filter, blocks) = build(&keys, keys_per_block, bits);
        assert!(8.0 * filter.bytes() as f64 <= bits * keys.len() as f64);
        for (block, keys) in keys.chunks(keys_per_block).enumerate() {
            for key in keys.iter() {
                let found =
                    filter.nearest(blocks.separator(), block, key, Some(&successor(key)), false);
                assert!(found == Nearest::Anywhere, "{key:?}");
            }
            // Ends at the keys, and just to either side of them.
            let edges = [&blocks.0[block], &blocks.0[block + 1]];
            let mut ends = Vec::from(edges.map(Vec::clone));
            for key in keys {
                let start = &key[..rng.random_range(0..=key.len())];
                ends.extend([key.clone(), [key, &[0][..]].concat(), start.to_vec()]);
                ends.push([start, &[rng.random()]].concat());
            }
            ends.retain(|end| (edges[0]..=edges[1]).contains(&end));
            ends.sort();
            ends.dedup();
            for (at, start) in ends.iter().enumerate() {
                let end = &ends[(at + rng.random_range(1..6)).min(ends.len() - 1)];
                let [from, to] = [start, end].map(|edge| keys.partition_point(|key| key < edge));
                for is_backward in [false, true] {
                    let answers = &mut answers[usize::from(is_backward)];
                    match filter.nearest(blocks.separator(), block, start, Some(end), is_backward) {
                        Nearest::Anywhere => {}
                        Nearest::Nothing => {
                            assert_eq!(from, to, "{start:?} to {end:?}");
                            answers[0] += 1;
                        }
                        Nearest::NotBefore(bound) => {
                            let is_before =
                                |key| if is_backward { key > &bound } else { key < &bound };
                            assert!(!keys[from..to].iter().any(is_before), "{bound:?}");
                            assert!(is_before(if is_backward { end } else { start }), "{bound:?}");
                            answers[1] += 1;
                        }
                    }
                }
            }
        }
    }
    assert!(answers.as_flattened().iter().all(|&count| count > 1000), "{answers:?}");
}

#[test]
fn a_range_that_stops_just_short_of_a_key_is_empty() {
    let key = |number: u32| number.to_string().into_bytes();
    let keys = Vec::from_iter((1000..9000).step_by(2).map(key));
    let (filter, blocks) = build(&keys, keys.len(), 16.0);
    for odd in (1001..8999).step_by(2) {
        let nearest = filter.nearest(blocks.separator(), 0, &key(odd), Some(&key(odd + 1)), false);
        assert!(matches!(nearest, Nearest::Nothing), "{odd}");
    }
}

#[test]
fn a_filter_that_is_cut_short_or_runs_on_is_refused() {
    let keys = Vec::from_iter((1000..1600).map(|number| number.to_string().into_bytes()));
    let (stored, blocks) = build_stored(&keys, 50, 16.0);
    let decodes = |bytes: &[u8]| RangeFilter::decode(bytes, blocks.0.len() - 1).is_some();
    assert!(!(0..stored.len()).any(|len| decodes(&stored[..len])));
    assert!(!decodes(&[&stored[..], &[0]].concat()));
}
