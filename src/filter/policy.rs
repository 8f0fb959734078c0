//! Which filter a store's tables get, how that choice is stored, and what it is expected to cost.

use std::fmt;
use std::ops::RangeInclusive;

use bytes::BufMut;

use super::budget::{self, Claim};
use super::{bloom, ribbon};
use crate::error::{Error, Result};
use crate::format::{BITS_PER_KEY, MAX_KEY_BYTES, Reader, put_varint};

/// The filter that new tables get. The default is `bloom(10.0)`.
///
/// ```
/// use skipstone::FilterPolicy;
///
/// // Keys like "alice:2026-12-25": prefix("alice:") skips the tables without Alice.
/// let policy = FilterPolicy::elastic(10.0).max_bytes(64 << 20).prefix_until(b':', 1);
/// # assert_eq!(policy.max_bytes, Some(64 << 20));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilterPolicy {
    /// The kind of filter.
    pub kind: FilterKind,
    /// Filter memory for each key, from 1 to 64. A prefix counts as one more key.
    pub bits_per_key: f64,
    /// A cap on all filter memory, for the elastic kind.
    pub max_bytes: Option<usize>,
    /// Which prefix of each key goes into the filter beside the key.
    pub prefix: Option<PrefixRule>,
    /// The range filter's memory for each key, from 4 to 64, if tables get one.
    pub range_bits_per_key: Option<f64>,
    /// Whether the elastic budget follows the traffic.
    pub adaptive: bool,
}

/// Below about three bits a key, a range filter rules nothing out.
const RANGE_BITS_PER_KEY: RangeInclusive<f64> = 4.0..=64.0;
/// The bits of the stored `flags` byte.
const HAS_CAP: u8 = 1;
const IS_ADAPTIVE: u8 = 2;
const HAS_RANGES: u8 = 4;

/// The kinds of filter. Tables of different kinds can live in one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilterKind {
    /// See [`FilterPolicy::none`].
    None = 0,
    /// See [`FilterPolicy::bloom`].
    Bloom = 1,
    /// See [`FilterPolicy::elastic`].
    Elastic = 2,
}

impl Default for FilterPolicy {
    fn default() -> Self {
        Self::bloom(10.0)
    }
}

impl FilterPolicy {
    /// A Bloom filter of this size in every table. 10 bits give about 1% false positives, and 16
    /// about 0.1%.
    pub fn bloom(bits_per_key: f64) -> Self {
        Self {
            kind: FilterKind::Bloom,
            bits_per_key,
            max_bytes: None,
            prefix: None,
            range_bits_per_key: None,
            adaptive: false,
        }
    }

    /// A Ribbon filter with spare precision on disk. `bits_per_key` is the store's average in
    /// memory, split among the runs so that wasted reads are fewest. Reopening with another number
    /// takes effect at once, and rewrites no table.
    pub fn elastic(bits_per_key: f64) -> Self {
        Self { kind: FilterKind::Elastic, ..Self::bloom(bits_per_key) }
    }

    /// No filter in new tables. Older tables keep a Bloom filter until they are rewritten, and load
    /// no elastic one.
    pub fn none() -> Self {
        Self { kind: FilterKind::None, ..Self::default() }
    }

    /// Caps the memory of all filters. Only the elastic policy can: range filters, and Bloom filters
    /// left from another policy, count towards the cap but can't shrink.
    #[must_use]
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Also filters on each key up to and including its `nth` `byte`, counting from 1, so that
    /// a scan within one such prefix skips tables. So does a scan of times or other suffixes that a
    /// table has under none of its prefixes. A key with fewer such bytes is filtered only as a whole.
    #[must_use]
    pub fn prefix_until(self, byte: u8, nth: usize) -> Self {
        Self { prefix: Some(PrefixRule::Until { byte, nth }), ..self }
    }

    /// Also filters on each key's first `len` bytes, as [`prefix_until`](Self::prefix_until) does
    /// on its prefixes. A shorter key is filtered only as a whole.
    #[must_use]
    pub fn prefix_len(self, len: usize) -> Self {
        Self { prefix: Some(PrefixRule::Len(len)), ..self }
    }

    /// Also gives each table a range filter of this size, which needs no prefix rule. A scan then
    /// skips the tables that have no key in its range, and a seek reads only the runs that it gets to.
    /// 16 bits suit most keys; deep hierarchies such as file paths defeat it.
    ///
    /// ```
    /// # use skipstone::{FilterPolicy, Options};
    /// let db = Options::new().filter(FilterPolicy::bloom(10.0).ranges(16.0)).open_in_memory()?;
    /// for id in (0..100_000u32).step_by(100) {
    ///     db.put(id.to_be_bytes(), "")?;
    /// }
    /// db.flush()?;
    /// let scan = db.range(510u32.to_be_bytes()..590u32.to_be_bytes()).explain(usize::MAX)?;
    /// assert_eq!((scan.keys, scan.block_reads(), scan.saved_reads()), (0, 0, 1));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    #[must_use]
    pub fn ranges(self, bits_per_key: f64) -> Self {
        Self { range_bits_per_key: Some(bits_per_key), ..self }
    }

    /// Splits the elastic budget by how often each table is really asked for keys that it lacks.
    /// When most look-ups hit, the oldest and largest run needs almost no filter, and the others get
    /// its memory. The split is renewed in the background, and no table is rewritten. Reads
    /// through a handle with filters off are not counted.
    #[must_use]
    pub fn adaptive(self) -> Self {
        Self { adaptive: true, ..self }
    }

    /// What this policy would cost and waste on runs of one table each, given the keys in each run.
    ///
    /// ```
    /// let estimate = skipstone::FilterPolicy::bloom(10.0).estimate(&[1_000_000; 4])?;
    /// assert_eq!(estimate.bytes / 1000, 5_000);
    /// assert!(estimate.wasted_reads_per_miss < 0.04);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn estimate(&self, keys_by_run: &[u64]) -> Result<FilterEstimate> {
        self.validate()?;
        let runs = keys_by_run.iter().copied().filter(|&keys| keys > 0);
        let all_keys = runs.clone().fold(0, u64::saturating_add);
        let range_bytes = (all_keys as f64 * self.range_bits_per_key.unwrap_or(0.0) / 8.0) as u64;
        let mut total = FilterEstimate { bytes: range_bytes, wasted_reads_per_miss: 0.0 };
        let mut add_filter = |bytes: u64, false_positive_rate: f64| {
            total.bytes = total.bytes.saturating_add(bytes);
            total.wasted_reads_per_miss += false_positive_rate;
        };
        match self.kind {
            FilterKind::None => runs.for_each(|_| add_filter(0, 1.0)),
            FilterKind::Bloom => {
                let shape = bloom::Shape::for_any_keys(self.bits_per_key);
                runs.for_each(|keys| add_filter(shape(keys).bytes(), shape(keys).rate(keys)));
            }
            FilterKind::Elastic => {
                let stored_planes = ribbon::STORED_PLANES;
                let sizes = runs.map(|keys| ribbon::words_per_plane(keys) * ribbon::WORD_BYTES);
                let claim = |plane_bytes| Claim { plane_bytes, stored_planes, misses: 1.0 };
                let claims = Vec::from_iter(sizes.map(claim));
                let budget = self.elastic_budget(all_keys, range_bytes);
                for (claim, planes) in claims.iter().zip(budget::split(&claims, budget)) {
                    add_filter(claim.plane_bytes * planes as u64, ribbon::rate(planes));
                }
            }
        }
        Ok(total)
    }

    /// The bytes that elastic filters may take if they hold this many `keys`. `fixed_bytes` is the
    /// memory of the filters that can't shrink, which counts towards the cap.
    pub(crate) fn elastic_budget(&self, keys: u64, fixed_bytes: u64) -> u64 {
        if self.kind == FilterKind::None {
            return 0;
        }
        let cap = self.max_bytes.map_or(u64::MAX, |cap| (cap as u64).saturating_sub(fixed_bytes));
        cap.min((keys as f64 * self.bits_per_key / 8.0) as u64)
    }

    /// Stores `kind u8 | bits per key f64 | flags u8 | cap in bytes varint | prefix rule`, and then
    /// the range filter's bits per key as an f64, if there is one.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut flags = if self.max_bytes.is_some() { HAS_CAP } else { 0 };
        flags |= if self.adaptive { IS_ADAPTIVE } else { 0 };
        flags |= if self.range_bits_per_key.is_some() { HAS_RANGES } else { 0 };
        out.push(self.kind as u8);
        out.put_f64_le(self.bits_per_key);
        out.push(flags);
        put_varint(out, self.max_bytes.unwrap_or(0) as u64);
        PrefixRule::encode(self.prefix, out);
        self.range_bits_per_key.inspect(|&bits| out.put_f64_le(bits));
    }

    pub(crate) fn decode(reader: &mut Reader) -> Option<Self> {
        let kinds = [FilterKind::None, FilterKind::Bloom, FilterKind::Elastic];
        let kind = *kinds.get(usize::from(reader.u8()?))?;
        let mut policy = Self { kind, ..Self::bloom(f64::from_bits(reader.u64()?)) };
        let flags = reader.u8()?;
        let cap = reader.varint()?.try_into().unwrap_or(usize::MAX);
        policy.max_bytes = (flags & HAS_CAP != 0).then_some(cap);
        policy.adaptive = flags & IS_ADAPTIVE != 0;
        policy.prefix = PrefixRule::decode(reader)?;
        if flags & HAS_RANGES != 0 {
            policy.range_bits_per_key = Some(f64::from_bits(reader.u64()?));
        }
        policy.validate().is_ok().then_some(policy)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        Error::check_range("bits per key", self.bits_per_key, BITS_PER_KEY)?;
        if let Some(bits) = self.range_bits_per_key {
            Error::check_range("range bits per key", bits, RANGE_BITS_PER_KEY)?;
        }
        if self.adaptive && self.kind != FilterKind::Elastic {
            let reason = "only elastic filters can follow the traffic; use FilterPolicy::elastic";
            return Err(Error::invalid("adaptive", reason));
        }
        if self.max_bytes.is_some() && self.kind != FilterKind::Elastic {
            let reason = "only elastic filters can shrink to a cap; use FilterPolicy::elastic";
            return Err(Error::invalid("max_bytes", reason));
        }
        if let Some(PrefixRule::Until { nth: count, .. } | PrefixRule::Len(count)) = self.prefix {
            Error::check_range("prefix rule", count, 1..=MAX_KEY_BYTES)?;
        }
        Ok(())
    }
}

impl fmt::Display for FilterPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FilterKind::None => f.write_str("none")?,
            FilterKind::Bloom => write!(f, "bloom, {} bits per key", self.bits_per_key)?,
            FilterKind::Elastic => write!(f, "elastic, {} bits per key", self.bits_per_key)?,
        }
        if let Some(bytes) = self.max_bytes {
            write!(f, ", at most {bytes} bytes")?;
        }
        if self.adaptive {
            f.write_str(", adaptive")?;
        }
        if let Some(rule) = self.prefix {
            write!(f, ", {rule}")?;
        }
        self.range_bits_per_key.map_or(Ok(()), |bits| write!(f, ", ranges at {bits} bits per key"))
    }
}

/// What [`FilterPolicy::estimate`] expects.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilterEstimate {
    /// Filter memory.
    pub bytes: u64,
    /// Blocks read in looking for an absent key that lies in every run's key range.
    pub wasted_reads_per_miss: f64,
}

/// Where a key's prefix ends. The filter holds each key's prefix beside the key, so that a scan can
/// ask whether a table has any key with that prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrefixRule {
    /// See [`FilterPolicy::prefix_until`](crate::FilterPolicy::prefix_until).
    #[non_exhaustive]
    Until {
        /// The separator.
        byte: u8,
        /// Which occurrence of the separator ends the prefix, counting from 1.
        nth: usize,
    },
    /// See [`FilterPolicy::prefix_len`](crate::FilterPolicy::prefix_len).
    Len(usize),
}

impl PrefixRule {
    /// The prefix of `key`, if it has one. Every key that starts with `key` then has the same
    /// prefix, which is why a scan can trust the filter.
    pub(crate) fn of(self, key: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Len(len) => key.get(..len),
            Self::Until { byte, nth } => {
                let mut ends = (0..key.len()).filter(|&at| key[at] == byte);
                ends.nth(nth.checked_sub(1)?).map(|end| &key[..=end])
            }
        }
    }

    /// Stores `kind u8 (0 none, 1 until, 2 length) | byte u8 | count varint`.
    pub(crate) fn encode(rule: Option<Self>, out: &mut Vec<u8>) {
        let (kind, byte, count) = match rule {
            None => (0, 0, 0),
            Some(Self::Until { byte, nth }) => (1, byte, nth),
            Some(Self::Len(len)) => (2, 0, len),
        };
        out.extend([kind, byte]);
        put_varint(out, count as u64);
    }

    /// Returns `None` if the bytes are malformed, and `Some(None)` if they say that there is no
    /// rule.
    pub(crate) fn decode(reader: &mut Reader) -> Option<Option<Self>> {
        match (reader.u8()?, reader.u8()?, reader.usize()?) {
            (0, ..) => Some(None),
            (1, byte, nth) => Some(Some(Self::Until { byte, nth })),
            (2, _, len) => Some(Some(Self::Len(len))),
            _ => None,
        }
    }
}

impl fmt::Display for PrefixRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Until { byte, nth } => {
                write!(f, "prefixes through '{}' number {nth}", byte.escape_ascii())
            }
            Self::Len(len) => write!(f, "prefixes of {len} bytes"),
        }
    }
}
