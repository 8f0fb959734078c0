//! The textbook Bloom filter: it has a fixed size, its probes range over the whole bit array, and
//! threads can share it.
//!
//! Bits only ever go from 0 to 1 and guard no other memory, so relaxed atomics are enough: whatever
//! orders a look-up after an insert also makes it see every bit that the insert set.
//!
//! A filter's *fill* is the fraction of its bits that are set, and its false-positive rate is
//! `fill ^ hashes`. The textbook size makes the average fill just low enough, so half of all filters
//! miss their rate, and small ones miss it by far. We size for an unlucky fill instead.
//!
//! ```text
//! filter   file header "SKIPBLOM" | layer | checksum of the layer
//! layer    rate f64 | hashes u8 | bits varint | the bits, lowest first, zero-padded to a byte
//! ```

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;

use super::{key_hash, reduce};
use crate::error::{Error, Result};
use crate::format::{
    CRC_BYTES, FileHeader, HEADER_BYTES, Reader, put_checksum, put_varint, strip_checksum,
};

const HEADER: FileHeader = FileHeader { magic: b"SKIPBLOM", version: 1 };
/// Steele and Vigna's multiplier for a 64-bit multiplicative congruential generator.
const MULTIPLIER: u64 = 0xf135_7aea_2e62_a9c5;
/// The format stores the number of hashes in one byte.
const MAX_HASHES: u32 = u8::MAX as u32;
/// Far beyond any memory, and low enough that sums of sizes can't overflow.
const MAX_BITS: u64 = 1 << 60;
/// Filters are sized for a fill this many standard deviations above the mean, which 99.4% of them
/// stay below. Three deviations would cost over 5% more bits than the textbook size at 1,000 items.
const DEVIATIONS: f64 = 2.5;
/// A large filter's fill hardly varies, but a sample of look-ups does. Allowing for this share more
/// set bits keeps a measured rate under the asked one, for 1.5% more memory.
const MIN_HEADROOM: f64 = 0.01;

/// A set that answers "certainly absent" or "maybe present", in about 10 bits an item for 1% of
/// wrong maybes.
///
/// ```
/// use skipstone::filter::BloomFilter;
///
/// let seen = BloomFilter::new(10_000, 0.01)?;
/// assert!(seen.insert("oslo"));
/// assert!(!seen.insert("oslo"));
/// assert!(seen.contains("oslo"));
/// assert!(!seen.contains("lima"));
/// # Ok::<(), skipstone::Error>(())
/// ```
///
/// Every call but `extend` takes `&self` and no lock, so threads can share one filter. Two filters
/// are equal if they have the same shape (bit count and hash count) and the same bits set.
///
/// Items are told apart by a fixed 64-bit hash. So the rate can't go below `items / 2^64`, and
/// someone who knows a filter's contents can search for its false positives.
pub struct BloomFilter {
    /// Bit `i` is bit `i % 64` of word `i / 64`. Those from `bits` on stay clear.
    words: Box<[AtomicU64]>,
    bits: u64,
    hashes: u32,
    /// Past this false-positive rate, the filter is saturated.
    pub(super) rate: f64,
}

impl BloomFilter {
    /// An empty filter that stays within `false_positive_rate` up to `expected_items` distinct
    /// items (at least one).
    ///
    /// # Errors
    ///
    /// [`Error::InvalidOption`] unless the rate is above 0 and below 1 and the memory can be had.
    pub fn new(expected_items: u64, false_positive_rate: f64) -> Result<Self> {
        let (bits, hashes) = Self::shape_for(expected_items, false_positive_rate)?;
        Self::allocate(bits, hashes, false_positive_rate)
    }

    /// An empty filter of exactly `bits` bits, in which each item sets `hashes` of them.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidOption`] if either is 0, `hashes` is over 255, or the memory can't be had.
    pub fn with_bits(bits: u64, hashes: u32) -> Result<Self> {
        check_shape(bits, hashes)?;
        Self::allocate(bits, hashes, 0.5_f64.powf(hashes.into()))
    }

    /// The `(bits, hashes)` that [`new`](Self::new) would choose, without allocating them.
    ///
    /// ```
    /// # use skipstone::filter::BloomFilter;
    /// let (bits, hashes) = BloomFilter::shape_for(1_000_000_000, 0.01)?;
    /// assert_eq!((bits / 8 / 1_000_000, hashes), (1_216, 7)); // megabytes
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn shape_for(expected_items: u64, false_positive_rate: f64) -> Result<(u64, u32)> {
        let (items, rate) = (expected_items, false_positive_rate);
        check_rate(rate)?;
        let ideal_hashes = -rate.log2();
        let shapes = [ideal_hashes.floor(), ideal_hashes.ceil()].map(|hashes| {
            let hashes = (hashes as u32).clamp(1, MAX_HASHES);
            Some((fewest_bits(items.max(1), hashes, rate)?, hashes))
        });
        shapes.into_iter().flatten().min().ok_or_else(|| {
            let reason = format!("{items} items at a rate of {rate:e} need over 2^60 bits");
            Error::invalid("filter size", reason + "; ask for fewer items")
        })
    }

    /// The textbook's false-positive rate for a filter of this shape that holds `items`:
    /// `(1 - (1 - 1/bits) ^ (hashes * items)) ^ hashes`. It runs low for a few dozen bits.
    ///
    /// ```
    /// # use skipstone::filter::BloomFilter;
    /// assert_eq!(format!("{:.4}", BloomFilter::predicted_rate(10_000, 7, 1_000)), "0.0082");
    /// ```
    pub fn predicted_rate(bits: u64, hashes: u32, items: u64) -> f64 {
        mean_fill(bits, hashes, items).powf(hashes.into())
    }

    /// Adds an item. True if it was certainly new; false if it was there already or is a false
    /// positive.
    ///
    /// Threads that add the same new item at the same moment may each get true. To pick one winner,
    /// use the store's `put_if_absent`.
    #[inline]
    pub fn insert(&self, item: impl AsRef<[u8]>) -> bool {
        let mut all_set = true;
        for position in self.probes(key_hash(item.as_ref())) {
            let (word, mask) = locate(position);
            // Plain loads can run ahead and overlap their cache misses, which atomic writes can't.
            all_set &= self.words[word].load(Relaxed) & mask != 0;
            self.words[word].fetch_or(mask, Relaxed);
        }
        !all_set
    }

    /// False if the item was certainly never added; true if it probably was.
    #[inline]
    pub fn contains(&self, item: impl AsRef<[u8]>) -> bool {
        self.contains_hash(key_hash(item.as_ref()))
    }

    /// The bits that stand for an item, one for each hash. Two may coincide.
    ///
    /// ```
    /// # use skipstone::filter::BloomFilter;
    /// let filter = BloomFilter::with_bits(64, 3)?;
    /// filter.insert("oslo");
    /// assert!(filter.positions("oslo").all(|position| filter.bit(position)));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn positions(&self, item: impl AsRef<[u8]>) -> impl Iterator<Item = u64> {
        self.probes(key_hash(item.as_ref()))
    }

    /// Whether the bit at `position` is set. False past the end.
    #[inline]
    pub fn bit(&self, position: u64) -> bool {
        let (word, mask) = locate(position);
        self.words.get(word).is_some_and(|word| word.load(Relaxed) & mask != 0)
    }

    /// The filter's size in bits, the textbook's *m*.
    pub fn bit_count(&self) -> u64 {
        self.bits
    }

    /// How many bits stand for each item, the textbook's *k*.
    pub fn hash_count(&self) -> u32 {
        self.hashes
    }

    /// About how many distinct items were added, judging by the bits set. Reads the whole filter.
    pub fn estimated_len(&self) -> u64 {
        self.items_at(self.fill()).round() as u64
    }

    /// The chance, as the filter is now, that it contains an item never added. Reads the whole
    /// filter.
    pub fn false_positive_rate(&self) -> f64 {
        self.fill().powf(self.hashes.into())
    }

    /// Whether the filter is now worse than the rate given to [`new`](Self::new), or, if it came
    /// from [`with_bits`](Self::with_bits), has over half of its bits set. Reads the whole filter.
    pub fn is_saturated(&self) -> bool {
        self.false_positive_rate() > self.rate
    }

    /// Adds every item of `other`.
    ///
    /// ```
    /// # use skipstone::filter::BloomFilter;
    /// let (monday, tuesday) = (BloomFilter::new(100, 0.01)?, BloomFilter::new(100, 0.01)?);
    /// tuesday.insert("oslo");
    /// monday.union(&tuesday)?;
    /// assert!(monday.contains("oslo"));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidOption`] if the bit counts or hash counts differ. Nothing is changed.
    pub fn union(&self, other: &Self) -> Result<()> {
        self.check_same_shape(other)?;
        for (word, theirs) in self.words.iter().zip(other.load_words()) {
            word.fetch_or(theirs, Relaxed);
        }
        Ok(())
    }

    /// The filter as versioned, checksummed bytes that mean the same on every machine. An insert
    /// that runs meanwhile may be left out.
    ///
    /// ```
    /// # use skipstone::filter::BloomFilter;
    /// let mut filter = BloomFilter::new(100, 0.01)?;
    /// filter.extend(["oslo", "lima"]);
    /// assert_eq!(BloomFilter::from_bytes(&filter.to_bytes())?, filter);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(HEADER, &[], std::slice::from_ref(self))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    ///
    /// [`Error::Corruption`] if the bytes are damaged or are something else, and
    /// [`Error::UnsupportedVersion`] if they are in a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut body = checked_body(bytes, HEADER)?;
        let filter = decode_layer(&mut body)?;
        if body.is_empty() { Ok(filter) } else { Err(damaged("bytes follow the filter")) }
    }

    fn allocate(bits: u64, hashes: u32, rate: f64) -> Result<Self> {
        let len = usize::try_from(bits.div_ceil(64)).unwrap_or(usize::MAX);
        // Zeroed pages cost no time or memory until a bit in them is set.
        let words = bytemuck::try_zeroed_slice_box(len).map_err(|()| {
            let bytes = bits.div_ceil(8);
            let reason = format!("cannot allocate {bytes} bytes; ask for a smaller filter");
            Error::invalid("filter size", reason)
        })?;
        Ok(Self { words, bits, hashes, rate })
    }

    /// An item's positions, which are part of the format: the high bits of `hash * MULTIPLIER^i`.
    /// The usual `h1 + i * h2` has only about `bits^2` patterns, so it could never give a small
    /// filter a low rate.
    #[inline]
    fn probes(&self, hash: u64) -> impl Iterator<Item = u64> + use<> {
        let (bits, mut state) = (self.bits, hash);
        (0..self.hashes).map(move |_| {
            let position = reduce(state, bits);
            state = state.wrapping_mul(MULTIPLIER);
            position
        })
    }

    #[inline]
    pub(super) fn contains_hash(&self, hash: u64) -> bool {
        let is_set = |position| {
            let (word, mask) = locate(position);
            self.words[word].load(Relaxed) & mask != 0
        };
        let mut probes = self.probes(hash);
        // For an absent item each bit is set about half of the time, so a branch on one bit would
        // often be mispredicted. A branch on three bits goes the same way seven times in eight.
        let mut all_set = true;
        for _ in 0..3 {
            all_set &= probes.next().is_none_or(is_set);
        }
        all_set && probes.all(is_set)
    }

    /// Inserts without atomic writes, and returns how many bits that set.
    #[inline]
    pub(super) fn insert_exclusive(&mut self, hash: u64) -> u64 {
        let mut changed = 0;
        for position in self.probes(hash) {
            let (word, mask) = locate(position);
            let word = self.words[word].get_mut();
            changed += u64::from(*word & mask == 0);
            *word |= mask;
        }
        changed
    }

    pub(super) fn load_words(&self) -> impl Iterator<Item = u64> {
        self.words.iter().map(|word| word.load(Relaxed))
    }

    pub(super) fn bits_set(&self) -> u64 {
        self.load_words().map(|word| u64::from(word.count_ones())).sum()
    }

    /// The fraction of the bits that are set.
    fn fill(&self) -> f64 {
        self.bits_set() as f64 / self.bits as f64
    }

    /// The fill at which the filter becomes saturated.
    pub(super) fn max_fill(&self) -> f64 {
        max_fill(self.hashes, self.rate)
    }

    /// How many distinct items it takes, on average, to reach `fill`.
    pub(super) fn items_at(&self, fill: f64) -> f64 {
        // A full filter would give infinity, so count it as half a bit short.
        let fill = fill.min(1.0 - 0.5 / self.bits as f64);
        -(self.bits as f64) / f64::from(self.hashes) * (-fill).ln_1p()
    }

    pub(super) fn shape(&self) -> (u64, u32) {
        (self.bits, self.hashes)
    }

    pub(super) fn check_same_shape(&self, other: &Self) -> Result<()> {
        if self.shape() == other.shape() {
            return Ok(());
        }
        let ours = format!("one filter has {} bits and {} hashes", self.bits, self.hashes);
        let theirs = format!("the other {} and {}", other.bits, other.hashes);
        let reason = format!("{ours}, {theirs}; create both with the same arguments");
        Err(Error::invalid("union", reason))
    }
}

/// The word that holds a bit, and the bit's mask.
#[inline]
fn locate(position: u64) -> (usize, u64) {
    (usize::try_from(position / 64).unwrap_or(usize::MAX), 1 << (position % 64))
}

/// Faster than [`insert`](BloomFilter::insert), since no other thread can be writing.
impl<T: AsRef<[u8]>> Extend<T> for BloomFilter {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.insert_exclusive(key_hash(item.as_ref()));
        }
    }
}

impl Clone for BloomFilter {
    fn clone(&self) -> Self {
        Self { words: self.load_words().map(AtomicU64::new).collect(), ..*self }
    }
}

impl PartialEq for BloomFilter {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.load_words().eq(other.load_words())
    }
}

impl Eq for BloomFilter {}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomFilter")
            .field("bits", &self.bits)
            .field("hashes", &self.hashes)
            .field("bits_set", &self.bits_set())
            .finish()
    }
}

pub(super) fn check_rate(rate: f64) -> Result<()> {
    if rate > 0.0 && rate < 1.0 {
        return Ok(());
    }
    let reason = format!("{rate} is not above 0 and below 1; for 1%, pass 0.01");
    Err(Error::invalid("false-positive rate", reason))
}

fn check_shape(bits: u64, hashes: u32) -> Result<()> {
    Error::check_range("number of bits", bits, 1..=MAX_BITS)?;
    Error::check_range("number of hashes", hashes, 1..=MAX_HASHES)
}

/// The fewest bits that hold `items` at `rate` with so many hashes, found by bisection.
fn fewest_bits(items: u64, hashes: u32, rate: f64) -> Option<u64> {
    let max_fill = max_fill(hashes, rate);
    let is_enough = |bits| unlucky_fill(bits, hashes, items) <= max_fill;
    let (mut too_few, mut enough) = (0, MAX_BITS);
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if is_enough(middle) { enough = middle } else { too_few = middle }
    }
    is_enough(enough).then_some(enough)
}

/// A fill that few filters exceed. The set bits are the occupied bins after throwing
/// `hashes * items` balls, and can't outnumber the balls.
fn unlucky_fill(bits: u64, hashes: u32, items: u64) -> f64 {
    let mean = mean_fill(bits, hashes, items);
    let load = f64::from(hashes) * items as f64 / bits as f64;
    let empty = (-load).exp();
    let variance = (empty * (1.0 - (1.0 + load) * empty)).max(0.0) / bits as f64;
    (mean + (DEVIATIONS * variance.sqrt()).max(MIN_HEADROOM * mean)).min(load)
}

/// `1 - (1 - 1/bits) ^ (hashes * items)`, in a form that stays precise for billions of bits.
fn mean_fill(bits: u64, hashes: u32, items: u64) -> f64 {
    let probes = f64::from(hashes) * items as f64;
    match (bits, items) {
        (0, _) => 1.0,
        (_, 0) => 0.0,
        _ => -(probes * (-1.0 / bits as f64).ln_1p()).exp_m1(),
    }
}

/// The fill at which a filter reaches `rate`.
fn max_fill(hashes: u32, rate: f64) -> f64 {
    rate.powf(1.0 / f64::from(hashes))
}

/// Returns `header | fields | layers | checksum`. A fixed filter is stored as one layer, and a
/// scalable filter as several.
pub(super) fn encode(header: FileHeader, fields: &[u8], layers: &[BloomFilter]) -> Vec<u8> {
    let mut out = Vec::new();
    header.put(&mut out);
    out.put_slice(fields);
    for layer in layers {
        out.put_f64_le(layer.rate);
        out.put_u8(layer.hashes as u8);
        put_varint(&mut out, layer.bits);
        out.reserve_exact(size_of_val(&*layer.words) + CRC_BYTES);
        let end = out.len() + layer.bits.div_ceil(8) as usize;
        layer.load_words().for_each(|word| out.put_u64_le(word));
        out.truncate(end);
    }
    put_checksum(&mut out, HEADER_BYTES);
    out
}

/// Checks the header and the checksum, and returns what lies between them.
pub(super) fn checked_body(bytes: &[u8], header: FileHeader) -> Result<Reader<'_>> {
    header.check(bytes, Path::new(""), 0)?;
    let body = strip_checksum(&bytes[HEADER_BYTES..]);
    body.map(Reader).ok_or_else(|| damaged("the filter's checksum does not match"))
}

pub(super) fn decode_rate(body: &mut Reader) -> Option<f64> {
    body.u64().map(f64::from_bits).filter(|&rate| check_rate(rate).is_ok())
}

pub(super) fn decode_layer(body: &mut Reader) -> Result<BloomFilter> {
    let mut parse = || {
        let (rate, hashes, bits) = (decode_rate(body)?, body.u8()?.into(), body.varint()?);
        check_shape(bits, hashes).ok()?;
        let array = body.take(bits.div_ceil(8).try_into().ok()?)?;
        let has_clear_padding = bits % 8 == 0 || array.last()? >> (bits % 8) == 0;
        has_clear_padding.then_some((rate, hashes, bits, array))
    };
    let (rate, hashes, bits, array) = parse()
        .ok_or_else(|| damaged("the filter's header is invalid or does not fit its bits"))?;
    let mut filter = BloomFilter::allocate(bits, hashes, rate)?;
    for (word, chunk) in filter.words.iter_mut().zip(array.chunks(8)) {
        *word.get_mut() = LittleEndian::read_uint(chunk, chunk.len());
    }
    Ok(filter)
}

pub(super) fn damaged(reason: &str) -> Error {
    Error::corruption(Path::new(""), HEADER_BYTES as u64, reason)
}
