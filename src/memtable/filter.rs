//! A Bloom filter over a memtable's keys, which look-ups read with no lock while one thread adds to it.
//!
//! It sets four bits a key, all in one word. A filter that is outgrown stays as it is for those who
//! are reading it, and points to a larger one.

use std::iter::successors;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::filter::reduce;

/// The filter has one word for this many bytes of entries: about 18 bits a key for 100-byte values.
const WORD_ENTRY_BYTES: usize = 512;
const MIN_WORDS: usize = 4;

pub(super) struct KeyFilter {
    words: Box<[AtomicU64]>,
    larger: OnceLock<Box<KeyFilter>>,
}

impl KeyFilter {
    pub fn new(entry_bytes: usize) -> Self {
        let words = (entry_bytes / WORD_ENTRY_BYTES).max(MIN_WORDS);
        Self { words: (0..words).map(|_| AtomicU64::new(0)).collect(), larger: OnceLock::new() }
    }

    fn current(&self) -> &Self {
        let mut filter = self;
        while let Some(larger) = filter.larger.get() {
            filter = larger;
        }
        filter
    }

    fn word_and_bits(&self, hash: u64) -> (&AtomicU64, u64) {
        let bits = (0..4).fold(0, |bits, probe| bits | 1 << (hash >> (6 * probe) & 63));
        let words = &self.current().words;
        (&words[reduce(hash, words.len() as u64) as usize], bits)
    }

    pub fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.word_and_bits(hash);
        word.load(Relaxed) & bits == bits
    }

    /// Adds a key, and calls `insert` meanwhile, so that the filter's cache miss overlaps with that
    /// work. With a single writer, a load and a store can replace a slower atomic
    /// read-modify-write.
    pub fn add(&self, hash: u64, insert: impl FnOnce()) {
        let (word, bits) = self.word_and_bits(hash);
        let before = word.load(Relaxed);
        insert();
        word.store(before | bits, Relaxed);
    }

    /// Whether the memtable has grown to twice the size that this filter was made for.
    pub fn is_outgrown(&self, entry_bytes: usize) -> bool {
        entry_bytes / (2 * WORD_ENTRY_BYTES) > self.current().words.len()
    }

    /// Switches to a new filter that holds `hashes`, and is sized for twice `entry_bytes`.
    pub fn grow(&self, entry_bytes: usize, hashes: impl Iterator<Item = u64>) {
        let larger = Self::new(entry_bytes.saturating_mul(2));
        hashes.for_each(|hash| larger.add(hash, || ()));
        self.current().larger.get_or_init(|| Box::new(larger));
    }

    pub fn bytes(&self) -> usize {
        let all = successors(Some(self), |filter| filter.larger.get().map(Box::as_ref));
        all.map(|filter| size_of_val(&*filter.words)).sum()
    }
}
