//! The textbook filters, whose probes range over the whole bit array.

mod bloom;
mod format;
mod scalable;
mod sizing;

pub use bloom::BloomFilter;
pub use scalable::ScalableBloomFilter;
