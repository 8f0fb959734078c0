//! The Ribbon filter (Dillinger and Walzer, 2021) behind `FilterPolicy::elastic`.
//!
//! A table never changes, so its filter can be computed as the solution of a system of equations. A
//! *plane* is an array of bits, a few percent more than there are keys. A key's hash gives a
//! fingerprint, and selects some bits within a *window*: 128 consecutive bits of the plane. The
//! plane is solved so that, for every key, the selected bits XOR to one bit of the fingerprint. Any
//! other key passes with chance 1/2.
//!
//! Each plane checks a different bit of the fingerprint, so the first `r` planes alone are a filter
//! with a false-positive rate of 2^-r. A table stores [`STORED_PLANES`] planes, each as
//!
//! ```text
//! seed u32 | words, u128 each
//! ```

use std::sync::Arc;

use bytes::BufMut;

use super::{reduce, remix};
use crate::cpu::prefetch;
use crate::format::Reader;

/// Enough for one false positive in a million.
pub(crate) const STORED_PLANES: usize = 20;
pub(crate) const SEED_BYTES: u64 = 4;
pub(crate) const WORD_BYTES: u64 = 16;
const WINDOW_BITS: usize = 128;

#[derive(Clone)]
pub(crate) struct Ribbon {
    /// Interleaved: word 0 of every plane, then word 1 of every plane, and so on. A probe then
    /// reads one contiguous stretch of memory.
    words: Arc<[u128]>,
    words_per_plane: usize,
    seed: u32,
    planes: u8,
}

/// One key's equation: in plane `p`, the selected bits must XOR to bit `p` of the fingerprint.
struct Equation {
    start: usize,
    /// Selects bits of the plane, from `start` on. The lowest bit is always set.
    coefficients: u128,
    fingerprint: u32,
}

impl Equation {
    fn new(hash: u64, seed: u32, words_per_plane: usize) -> Self {
        let hash = hash.wrapping_mul(u64::from(seed).wrapping_mul(0x3c6e_f372_fe94_f82a) | 1);
        let (low, high) = (remix(hash, 0x9e37_79b9_7f4a_7c15), remix(hash, 0xbb67_ae85_84ca_a73b));
        Self {
            start: reduce(hash, ((words_per_plane - 1) * WINDOW_BITS + 1) as u64) as usize,
            coefficients: u128::from(high) << 64 | u128::from(low) | 1,
            fingerprint: remix(hash, 0xa54f_f53a_5f1d_36f1) as u32,
        }
    }
}

/// The number of 128-bit words in a plane for this many keys. The equations have a solution only if
/// no stretch of the plane gets more keys than it has bits, so a plane has spare bits: 1.5% for a
/// thousand keys, and 4.8% for a million, since a longer plane has more stretches that can be
/// overfull. With that many spare bits, the first attempt usually succeeds.
pub(crate) fn words_per_plane(keys: u64) -> u64 {
    let slack_per_mille = (u64::from(keys.max(1).ilog2()) * 7 / 2).saturating_sub(18).max(15);
    let slack = u128::from(keys) * u128::from(slack_per_mille) / 1000;
    (u128::from(keys) + slack + 4).div_ceil(WINDOW_BITS as u128) as u64
}

impl Ribbon {
    /// Builds a filter that holds these key hashes, and returns the bytes of each plane.
    pub fn build(hashes: &mut [u64]) -> Vec<Vec<u8>> {
        // With seed 0 a greater hash has a later window, so sorted hashes fill the plane from front
        // to back, with few cache misses. If that attempt fails, each further attempt uses a new
        // seed, and a plane that is about half a percent longer.
        hashes.sort_unstable();
        let mut words = words_per_plane(hashes.len() as u64) as usize;
        let mut seed = 0;
        loop {
            if let Some((rows, fingerprints)) = eliminate(hashes, seed, words) {
                let solve = |plane| substitute(&rows, &fingerprints, seed, plane);
                return (0..STORED_PLANES).map(solve).collect();
            }
            seed += 1;
            words += if seed % 4 == 0 { words.div_ceil(200) } else { words / 200 };
        }
    }

    /// Makes a filter from planes in memory and planes from disk. `loaded` is a filter and how many
    /// of its first planes to keep, and `stored` are the planes that follow those. Returns `None`
    /// unless there are 1 to 32 well-formed planes, all with the same seed and length.
    pub fn join(loaded: Option<(&Self, usize)>, stored: &[impl AsRef<[u8]>]) -> Option<Self> {
        let mut shape = loaded.map(|(loaded, _)| (loaded.seed, loaded.words_per_plane));
        let mut more = Vec::new();
        for plane in stored {
            let mut reader = Reader(plane.as_ref());
            let seed = reader.u32()?;
            let (words @ [_, ..], []) = reader.0.as_chunks() else { return None };
            if *shape.get_or_insert((seed, words.len())) != (seed, words.len()) {
                return None;
            }
            more.push(words);
        }
        let (seed, words_per_plane) = shape?;
        let planes = loaded.map_or(0, |(_, kept)| kept) + more.len();
        if !(1..=32).contains(&planes) {
            return None;
        }
        let mut words = Vec::with_capacity(words_per_plane * planes);
        for word in 0..words_per_plane {
            if let Some((loaded, kept)) = loaded {
                words.extend_from_slice(&loaded.words[word * loaded.planes()..][..kept]);
            }
            words.extend(more.iter().map(|plane| u128::from_le_bytes(plane[word])));
        }
        Some(Self { words: words.into(), words_per_plane, seed, planes: planes as u8 })
    }

    pub fn may_contain(&self, hash: u64) -> bool {
        let equation = Equation::new(hash, self.seed, self.words_per_plane);
        let shift = equation.start % WINDOW_BITS;
        let low_mask = equation.coefficients << shift;
        let high_mask = equation.coefficients >> 1 >> (WINDOW_BITS - 1 - shift);
        let (low, high) = self.words_at(equation.start);
        let mut differences = 0;
        for (plane, (low, high)) in low.iter().zip(high).enumerate() {
            let bit = parity(low & low_mask ^ high & high_mask);
            differences |= bit ^ (equation.fingerprint >> plane & 1);
            // Branch only after every four planes. One plane passes half of all absent keys, so a
            // branch on it would often be mispredicted.
            if plane % 4 == 3 && differences != 0 {
                return false;
            }
        }
        differences == 0
    }

    pub fn prefetch(&self, hash: u64) {
        let (low, high) = self.words_at(Equation::new(hash, self.seed, self.words_per_plane).start);
        prefetch(&low[..1]);
        prefetch(&high[..1]);
    }

    /// Returns the word of each plane that holds the first bit of the window at `start`, and the
    /// word of each plane that holds the window's last bit.
    fn words_at(&self, start: usize) -> (&[u128], &[u128]) {
        let planes = self.planes();
        let words = |bit: usize| &self.words[bit / WINDOW_BITS * planes..][..planes];
        (words(start), words(start + WINDOW_BITS - 1))
    }

    pub fn planes(&self) -> usize {
        self.planes.into()
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&*self.words) as u64
    }
}

/// The false-positive rate with this many planes loaded.
pub(crate) fn rate(planes: usize) -> f64 {
    0.5f64.powi(planes as i32)
}

fn parity(bits: u128) -> u32 {
    (bits as u64 ^ (bits >> 64) as u64).count_ones() & 1
}

/// Gaussian elimination. While another equation starts at the same bit, XORs that one in, until
/// each equation has a starting bit of its own. Returns the coefficients and the fingerprints by
/// starting bit, or `None` if two equations contradict each other.
fn eliminate(hashes: &[u64], seed: u32, words: usize) -> Option<(Vec<u128>, Vec<u32>)> {
    let mut rows = vec![0; words * WINDOW_BITS];
    let mut fingerprints = vec![0; words * WINDOW_BITS];
    for &hash in hashes {
        let Equation { mut start, mut coefficients, mut fingerprint } =
            Equation::new(hash, seed, words);
        loop {
            if rows[start] == 0 {
                (rows[start], fingerprints[start]) = (coefficients, fingerprint);
                break;
            }
            coefficients ^= rows[start];
            fingerprint ^= fingerprints[start];
            match (coefficients, fingerprint) {
                // The equation follows from the others, as that of a repeated hash does.
                (0, 0) => break,
                (0, _) => return None,
                _ => {}
            }
            start += coefficients.trailing_zeros() as usize;
            coefficients >>= coefficients.trailing_zeros();
        }
    }
    Some((rows, fingerprints))
}

/// Back substitution. Goes from a plane's last bit to its first, and sets each bit so that the
/// equation that starts there holds. Returns the plane's stored bytes.
fn substitute(rows: &[u128], fingerprints: &[u32], seed: u32, plane: usize) -> Vec<u8> {
    let mut words = vec![0u128; rows.len() / WINDOW_BITS];
    let mut window = 0;
    for (bit, (row, fingerprint)) in rows.iter().zip(fingerprints).enumerate().rev() {
        window <<= 1;
        window |= u128::from(parity(window & row) ^ (fingerprint >> plane & 1));
        words[bit / WINDOW_BITS] = window;
    }
    let mut stored = seed.to_le_bytes().to_vec();
    words.into_iter().for_each(|word| stored.put_u128_le(word));
    stored
}
