//! The Bloom filter inside a table. All of a key's bits lie in one 64-byte line, so a probe costs
//! one cache miss. The high bits of the key's hash pick the line; the low 32 pick the bits.
//!
//! ```text
//! probes u8 | lines, 64 bytes each
//! ```

use std::sync::Arc;

use super::reduce;
use super::simd::{self, Line};
use crate::cpu::prefetch_lines;

const LINE_BYTES: usize = size_of::<Line>();
const LINE_BITS: usize = 8 * LINE_BYTES;

/// One odd multiplier for each probe: the first 32 bits of the fractions of the square roots of the
/// first 16 primes, with the lowest bit set.
const MULTIPLIERS: [u32; 16] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef373, 0xa54ff53b, 0x510e527f, 0x9b05688d, 0x1f83d9ab, 0x5be0cd19,
    0xcbbb9d5d, 0x629a292b, 0x9159015b, 0x152fecd9, 0x67332667, 0x8eb44a87, 0xdb0c2e0d, 0x47b5481d,
];

#[derive(Clone)]
pub(crate) struct LineBloom {
    lines: Arc<[Line]>,
    probes: u8,
}

impl LineBloom {
    /// Builds a filter that holds these key hashes, and returns the bytes to store in the table.
    pub fn build(hashes: &[u64], bits_per_key: f64) -> Vec<u8> {
        let shape = Shape::new(hashes.len() as u64, bits_per_key);
        let mut stored = vec![0; 1 + shape.bytes() as usize];
        stored[0] = shape.probes;
        for &hash in hashes {
            for bit in shape.positions(hash) {
                stored[1 + bit / 8] |= 1 << (bit % 8);
            }
        }
        stored
    }

    pub fn decode(stored: &[u8]) -> Option<Self> {
        let (&probes, bits) = stored.split_first()?;
        let (lines @ [_, ..], []) = bits.as_chunks::<LINE_BYTES>() else { return None };
        let decode_line = |bytes| Line(bytemuck::cast::<_, [u32; 16]>(bytes).map(u32::from_le));
        let is_valid = (1..=MULTIPLIERS.len()).contains(&probes.into());
        is_valid.then(|| Self { lines: lines.iter().copied().map(decode_line).collect(), probes })
    }

    pub fn shape(&self) -> Shape {
        Shape { lines: self.lines.len() as u64, probes: self.probes }
    }

    /// Returns false only if no key with this hash was added.
    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        simd::all_set(self.line(hash), hash as u32, &MULTIPLIERS, self.probes)
            .unwrap_or_else(|| self.may_contain_portable(hash))
    }

    /// Counts the `filters` that come before the first which may contain this hash. Returns 0 if the
    /// processor has no vector instructions, and the caller then probes each filter in turn.
    #[inline(always)]
    pub fn count_ruling_out<'a>(filters: impl Iterator<Item = &'a Self>, hash: u64) -> usize {
        let lines = filters.map(move |filter| (filter.line(hash), filter.probes));
        simd::count_unset(lines, hash as u32, &MULTIPLIERS)
    }

    /// Probes without vector instructions. The vector code must give the same answers.
    #[inline(never)]
    pub fn may_contain_portable(&self, hash: u64) -> bool {
        self.shape().positions(hash).fold(true, |all, bit| all & self.bit(bit))
    }

    pub fn bit(&self, position: usize) -> bool {
        self.lines[position / LINE_BITS].0[position % LINE_BITS / 32] >> (position % 32) & 1 == 1
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_lines::<1, _>(std::slice::from_ref(self.line(hash)));
    }

    #[inline(always)]
    fn line(&self, hash: u64) -> &Line {
        &self.lines[reduce(hash, self.lines.len() as u64) as usize]
    }
}

/// A filter's size in cache lines, and the number of bits that each key sets.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub lines: u64,
    pub probes: u8,
}

impl Shape {
    pub fn new(keys: u64, bits_per_key: f64) -> Self {
        Self::for_any_keys(bits_per_key)(keys)
    }

    /// Returns a function from a number of keys to a shape. Choosing the number of probes is slow,
    /// so a caller that sizes many filters does it once, here.
    pub fn for_any_keys(bits_per_key: f64) -> impl Fn(u64) -> Self {
        let lines = move |keys: u64| (keys as f64 * bits_per_key / LINE_BITS as f64).ceil() as u64;
        // The best number of probes for a large filter, so that it depends on the policy alone.
        const MANY: u64 = 1 << 20;
        let rate = |probes| Self { lines: lines(MANY), probes }.rate(MANY);
        let max = MULTIPLIERS.len() as u8;
        let probes = (1..max).find(|&probes| rate(probes) <= rate(probes + 1)).unwrap_or(max);
        move |keys| Self { lines: lines(keys).max(1), probes }
    }

    pub fn bytes(self) -> u64 {
        self.lines.saturating_mul(LINE_BYTES as u64)
    }

    /// The bits that a key with this hash sets, counted from the start of the filter.
    #[inline]
    pub fn positions(self, hash: u64) -> impl Iterator<Item = usize> {
        let line_start = reduce(hash, self.lines) as usize * LINE_BITS;
        MULTIPLIERS[..self.probes.into()]
            .iter()
            .map(move |factor| line_start + ((hash as u32).wrapping_mul(*factor) >> 23) as usize)
    }

    /// The expected false-positive rate with this many keys. Some lines get more keys than others,
    /// and a crowded line adds more false positives than a sparse one avoids. So this is the
    /// textbook rate of one line, averaged over the binomial distribution of keys to lines.
    pub fn rate(self, keys: u64) -> f64 {
        let (keys, probes) = (keys as f64, i32::from(self.probes));
        let clear_after_one_key = (1.0 - 1.0 / LINE_BITS as f64).powi(probes);
        let line_rate = |clear: f64| (1.0 - clear).powi(probes);
        if self.lines == 1 {
            return line_rate(clear_after_one_key.powf(keys));
        }
        let share = 1.0 / self.lines as f64;
        let mean = (keys * share).min(LINE_BITS as f64);
        let mut chance = (keys * (-share).ln_1p()).exp();
        let (mut rate, mut clear) = (0.0, 1.0);
        for load in (0..=(mean + 8.0 * mean.sqrt()) as u32 + 16).map(f64::from) {
            rate += chance * line_rate(clear);
            clear *= clear_after_one_key;
            chance *= (keys - load) / (load + 1.0) * share / (1.0 - share);
        }
        rate
    }
}
