//! Bloom filters that work without a store.
//!
//! The filters inside a store's tables are chosen with [`FilterPolicy`].

// The rest of this file is private: the key hash, and a table's filter of either kind.

mod bloom;
pub(crate) mod budget;
pub(crate) mod policy;
mod range;
pub(crate) mod ribbon;
mod scalable;
mod simd;
#[cfg(test)]
mod tests;
mod textbook;

pub(crate) use bloom::LineBloom;
pub(crate) use policy::{FilterKind, FilterPolicy, PrefixRule};
pub(crate) use range::{Nearest, RangeFilter, RangeFilterBuilder};
pub(crate) use ribbon::{Ribbon, SEED_BYTES};
pub use scalable::ScalableBloomFilter;
pub use textbook::BloomFilter;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::format::{Bounds, Reader, put_slice};

/// The one key hash. Filters on disk are built from it, so it is part of the format.
#[inline]
pub(crate) fn key_hash(key: &[u8]) -> u64 {
    xxh3_64(key)
}

/// Has another seed than [`key_hash`], so that a prefix in a filter doesn't match a key with the
/// same bytes.
pub(crate) fn prefix_hash(prefix: &[u8]) -> u64 {
    xxh3_64_with_seed(prefix, 1)
}

/// Maps a hash evenly onto `0..len` by its high bits, without a division.
#[inline]
pub(crate) fn reduce(hash: u64, len: u64) -> u64 {
    ((u128::from(hash) * u128::from(len)) >> 64) as u64
}

/// Derives another well-mixed word from a hash. Each odd `salt` gives a different one.
pub(crate) fn remix(hash: u64, salt: u64) -> u64 {
    let product = u128::from(hash ^ salt.rotate_left(32)) * u128::from(salt);
    product as u64 ^ (product >> 64) as u64
}

/// A table's filter, in memory. Clones share the bits.
#[derive(Clone)]
pub(crate) enum TableFilter {
    Bloom(LineBloom),
    Ribbon(Ribbon),
}

impl TableFilter {
    /// False only if the hash was certainly never added.
    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        match self {
            Self::Bloom(bloom) => bloom.may_contain(hash),
            Self::Ribbon(ribbon) => ribbon.may_contain(hash),
        }
    }

    /// Prefetches the memory that [`Self::may_contain`] will read.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        match self {
            Self::Bloom(bloom) => bloom.prefetch(hash),
            Self::Ribbon(ribbon) => ribbon.prefetch(hash),
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Bloom(bloom) => bloom.shape().bytes(),
            Self::Ribbon(ribbon) => ribbon.bytes(),
        }
    }

    /// The expected false-positive rate, given how many hashes were added.
    pub fn rate(&self, items: u64) -> f64 {
        match self {
            Self::Bloom(bloom) => bloom.shape().rate(items),
            Self::Ribbon(ribbon) => ribbon::rate(ribbon.planes()),
        }
    }
}

/// Collects hashes until the table is finished, so that the filter is sized for their exact number.
pub(crate) struct FilterBuilder {
    pub policy: FilterPolicy,
    hashes: Vec<u64>,
    /// The hash of the previous key's prefix.
    last_prefix: Option<u64>,
    pub window: Option<Window>,
    pub ranges: Option<RangeFilterBuilder>,
}

impl FilterBuilder {
    pub fn new(policy: FilterPolicy) -> Self {
        let ranges = policy.range_bits_per_key.map(RangeFilterBuilder::new);
        Self { policy, hashes: Vec::new(), last_prefix: None, window: None, ranges }
    }

    /// Call once for each distinct key, in order. `shared` is the length of its common prefix with
    /// the previous key.
    pub fn add(&mut self, key: &[u8], shared: usize) {
        if let Some(ranges) = &mut self.ranges {
            ranges.add(key, shared);
        }
        let prefix = self.policy.prefix.and_then(|rule| rule.of(key));
        if let Some(prefix) = prefix {
            let suffix = &key[prefix.len()..];
            let first = || Window { least: suffix.into(), greatest: suffix.into() };
            let window = self.window.get_or_insert_with(first);
            if suffix < &window.least[..] {
                suffix.clone_into(&mut window.least);
            } else if suffix > &window.greatest[..] {
                suffix.clone_into(&mut window.greatest);
            }
        }
        if self.policy.kind == FilterKind::None {
            return;
        }
        self.hashes.push(key_hash(key));
        let prefix = prefix.map(prefix_hash);
        if prefix != self.last_prefix {
            self.hashes.extend(prefix);
            self.last_prefix = prefix;
        }
    }

    /// The number of keys and prefixes added so far.
    pub fn items(&self) -> u64 {
        self.hashes.len() as u64
    }

    /// Returns the table's sections for the filter: one for a Bloom filter, and one for each plane of a
    /// Ribbon filter.
    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        match self.policy.kind {
            FilterKind::None => Vec::new(),
            FilterKind::Bloom => vec![LineBloom::build(&self.hashes, self.policy.bits_per_key)],
            FilterKind::Elastic => Ribbon::build(&mut self.hashes),
        }
    }
}

/// The least and the greatest suffix among a table's keys, where a suffix is what follows the
/// prefix. Only tables with a prefix rule have one. It is stored as two slices.
///
/// With keys like "sensor7:1700000000" these are the table's first and last time. Every table may
/// have every sensor, so neither key ranges nor prefix filters help a scan of one sensor's last
/// hour. The window lets it skip the older tables.
pub(crate) struct Window {
    pub least: Vec<u8>,
    pub greatest: Vec<u8>,
}

impl Window {
    pub fn holds(&self, suffix: &[u8]) -> bool {
        (&self.least[..]..=&self.greatest[..]).contains(&suffix)
    }

    /// Whether the table may have a key in `range`. Every key in `range` must start with `prefix`.
    pub fn overlaps(&self, range: &Bounds, prefix: &[u8]) -> bool {
        let end = range.end.as_deref().and_then(|end| end.strip_prefix(prefix));
        range.start[prefix.len()..] <= self.greatest[..]
            && end.is_none_or(|end| &self.least[..] < end)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_slice(&mut out, &self.least);
        put_slice(&mut out, &self.greatest);
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        Some(Self { least: reader.slice()?.into(), greatest: reader.slice()?.into() })
    }
}
