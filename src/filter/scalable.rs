//! A Bloom filter that grows, as a chain of layers: fixed filters, each twice the last one's
//! capacity and a little stricter, so that their rates sum to no more than the asked one.
//!
//! A layer is full by its count of set bits, not of items. The rate then holds for every filter,
//! however small or unlucky, and the layers are all the state that there is to store.
//!
//! ```text
//! filter   file header "SKIPSCAL" | rate f64 | one or more layers, smallest first | checksum
//! ```

use super::key_hash;
use super::textbook::{self, BloomFilter};
use crate::error::Result;
use crate::format::FileHeader;

const HEADER: FileHeader = FileHeader { magic: b"SKIPSCAL", version: 1 };
/// A layer's capacity over that of the layer before.
const GROWTH: f64 = 2.0;
/// A layer's rate over that of the layer before. A value nearer 1 wastes bits on the first layers,
/// and a lower one wastes them on the last.
const TIGHTENING: f64 = 0.85;

/// A Bloom filter for when the number of items isn't known: it grows, and keeps its rate.
///
/// ```
/// use skipstone::filter::ScalableBloomFilter;
///
/// let mut seen = ScalableBloomFilter::new(10, 0.01)?;
/// seen.extend((0..10_000).map(|page| format!("/page/{page}")));
/// assert!(seen.contains("/page/7"));
/// assert!(seen.false_positive_rate() <= 0.01);
/// # Ok::<(), skipstone::Error>(())
/// ```
///
/// Each doubling adds a layer that look-ups must ask, and a [`BloomFilter`] of the right size takes
/// a fraction of the memory. Two filters are equal if their layers are.
#[derive(Clone, Debug)]
pub struct ScalableBloomFilter {
    /// Never empty. The last is the largest, and takes the inserts.
    layers: Vec<BloomFilter>,
    rate: f64,
    /// How many more bits the last layer may set.
    room_bits: u64,
}

impl ScalableBloomFilter {
    /// An empty filter that first grows after about `initial_items`, and stays within
    /// `false_positive_rate` at any size.
    ///
    /// # Errors
    ///
    /// As for [`BloomFilter::new`].
    pub fn new(initial_items: u64, false_positive_rate: f64) -> Result<Self> {
        textbook::check_rate(false_positive_rate)?;
        let first = new_layer(initial_items, false_positive_rate * (1.0 - TIGHTENING))?;
        Ok(Self::from_layers(vec![first], false_positive_rate))
    }

    /// Adds an item. True if it was certainly new; false if it was there already or is a false
    /// positive.
    ///
    /// If there is no memory to grow, the item is still added and the rate rises, which
    /// [`is_saturated`](Self::is_saturated) reports.
    pub fn insert(&mut self, item: impl AsRef<[u8]>) -> bool {
        let hash = key_hash(item.as_ref());
        if self.contains_hash(hash) {
            return false;
        }
        if self.room_bits < self.last().hash_count().into() {
            self.grow();
        }
        let last = self.layers.len() - 1;
        self.room_bits = self.room_bits.saturating_sub(self.layers[last].insert_exclusive(hash));
        true
    }

    /// False if the item was certainly never added; true if it probably was.
    pub fn contains(&self, item: impl AsRef<[u8]>) -> bool {
        self.contains_hash(key_hash(item.as_ref()))
    }

    /// The size of all layers together, in bits.
    pub fn bit_count(&self) -> u64 {
        self.layers.iter().map(BloomFilter::bit_count).sum()
    }

    /// About how many distinct items were added. It leaves out those that were false positives when
    /// they came, and may count twice one that both sides of a union held. Reads the whole filter.
    pub fn estimated_len(&self) -> u64 {
        self.layers.iter().map(BloomFilter::estimated_len).sum()
    }

    /// The chance, as the filter is now, that it contains an item never added. Reads the whole
    /// filter.
    pub fn false_positive_rate(&self) -> f64 {
        let rates = self.layers.iter().map(BloomFilter::false_positive_rate);
        rates.fold(0.0, |any, rate| any + (1.0 - any) * rate)
    }

    /// Whether the filter is now worse than the rate given to [`new`](Self::new). Only a union or a
    /// lack of memory can cause that. Reads the whole filter.
    pub fn is_saturated(&self) -> bool {
        self.false_positive_rate() > self.rate
    }

    /// Adds every item of `other`. Layers too full to merge are kept side by side, so the rate may
    /// rise to the sum of the two filters' rates.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidOption`](crate::Error::InvalidOption) if the two started with different
    /// shapes. Nothing is changed.
    pub fn union(&mut self, other: &Self) -> Result<()> {
        self.layers[0].check_same_shape(&other.layers[0])?;
        for theirs in &other.layers {
            match self.layers.iter().find(|ours| can_merge(ours, theirs)) {
                Some(ours) => ours.union(theirs)?,
                None => self.layers.push(theirs.clone()),
            }
        }
        self.layers.sort_by_key(BloomFilter::bit_count);
        self.room_bits = room_bits(self.last());
        Ok(())
    }

    /// The filter as versioned, checksummed bytes that mean the same on every machine.
    pub fn to_bytes(&self) -> Vec<u8> {
        textbook::encode(HEADER, &self.rate.to_le_bytes(), &self.layers)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. The filter goes on growing where it left off.
    ///
    /// # Errors
    ///
    /// As for [`BloomFilter::from_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut body = textbook::checked_body(bytes, HEADER)?;
        let rate = textbook::decode_rate(&mut body);
        let rate = rate.ok_or_else(|| textbook::damaged("the rate is out of range"))?;
        let mut layers = vec![textbook::decode_layer(&mut body)?];
        while !body.is_empty() {
            layers.push(textbook::decode_layer(&mut body)?);
        }
        Ok(Self::from_layers(layers, rate))
    }

    fn from_layers(layers: Vec<BloomFilter>, rate: f64) -> Self {
        Self { room_bits: layers.last().map_or(0, room_bits), layers, rate }
    }

    fn last(&self) -> &BloomFilter {
        &self.layers[self.layers.len() - 1]
    }

    fn contains_hash(&self, hash: u64) -> bool {
        // The later layers hold most of the items.
        self.layers.iter().rev().any(|layer| layer.contains_hash(hash))
    }

    #[cold]
    fn grow(&mut self) {
        let last = self.last();
        let capacity = (last.items_at(last.max_fill()) * GROWTH).ceil() as u64;
        // On failure the last layer overfills, and the next insert tries again.
        if let Ok(layer) = new_layer(capacity, last.rate * TIGHTENING) {
            self.room_bits = max_bits_set(&layer);
            self.layers.push(layer);
        }
    }
}

fn new_layer(items: u64, rate: f64) -> Result<BloomFilter> {
    // Tightening must not round the very smallest rates down to zero.
    BloomFilter::new(items, rate.max(f64::MIN_POSITIVE))
}

/// How many set bits a layer may have within its rate.
fn max_bits_set(layer: &BloomFilter) -> u64 {
    (layer.bit_count() as f64 * layer.max_fill()) as u64
}

fn room_bits(layer: &BloomFilter) -> u64 {
    max_bits_set(layer).saturating_sub(layer.bits_set())
}

fn can_merge(ours: &BloomFilter, theirs: &BloomFilter) -> bool {
    let merged = ours.load_words().zip(theirs.load_words()).map(|(a, b)| a | b);
    ours.shape() == theirs.shape()
        && merged.map(|word| u64::from(word.count_ones())).sum::<u64>() <= max_bits_set(ours)
}

impl<T: AsRef<[u8]>> Extend<T> for ScalableBloomFilter {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.insert(item);
        }
    }
}

impl PartialEq for ScalableBloomFilter {
    fn eq(&self, other: &Self) -> bool {
        self.layers == other.layers
    }
}

impl Eq for ScalableBloomFilter {}
