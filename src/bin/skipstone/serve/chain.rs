//! A filter as RedisBloom defines it: a chain of Bloom filters, each link `expansion` times as
//! large as the last and twice as strict, so that their rates sum to less than the asked one.

use skipstone::filter::BloomFilter;

use super::reply::Answer;

/// Every look-up asks every link, and only an expansion of 1 makes this many.
const MAX_LINKS: usize = 1000;
/// What a link takes beside its bits: itself, and its allocation's header and padding.
const LINK_OVERHEAD_BYTES: u64 = 64;
pub const NO_MEMORY: &str = "ERR Insufficient memory to create filter";

/// What stands for an item, in memory and in the store.
pub type Digest = [u8; 8];

#[derive(Clone, Copy)]
pub struct Shape {
    pub rate: f64,
    pub capacity: u64,
    /// Zero for a filter that doesn't scale.
    pub expansion: u16,
}

impl Default for Shape {
    fn default() -> Self {
        Self { rate: 0.01, capacity: 100, expansion: 2 }
    }
}

pub struct Chain {
    pub shape: Shape,
    pub links: Vec<BloomFilter>,
    /// Summed over the links.
    pub capacity: u64,
    pub items: u64,
    pub bytes: u64,
}

impl Chain {
    /// `room` is the memory left for all filters, which this and `push` draw on.
    pub fn new(shape: Shape, room: &mut u64) -> Answer<Self> {
        let mut chain = Self { shape, links: Vec::new(), capacity: 0, items: 0, bytes: 0 };
        chain.grow(room)?;
        Ok(chain)
    }

    pub fn contains(&self, digest: Digest) -> bool {
        self.links.iter().rev().any(|link| link.contains(digest))
    }

    /// Adds an item that no link has. A refusal changes nothing.
    pub fn push(&mut self, digest: Digest, room: &mut u64) -> Answer<()> {
        if self.items == self.capacity {
            if self.shape.expansion == 0 {
                return Err("ERR non scaling filter is full".into());
            }
            self.grow(room)?;
        }
        self.links[self.links.len() - 1].insert(digest);
        self.items += 1;
        Ok(())
    }

    fn grow(&mut self, room: &mut u64) -> Answer<()> {
        let (Shape { rate, capacity, expansion }, index) = (self.shape, self.links.len());
        if index == MAX_LINKS {
            return Err(format!("ERR filter is at its limit of {MAX_LINKS} sub-filters").into());
        }
        let capacity = capacity.saturating_mul(u64::from(expansion).saturating_pow(index as u32));
        let rate = if expansion == 0 { rate } else { rate * 0.5_f64.powi(index as i32 + 1) };
        let (bits, hashes) = BloomFilter::shape_for(capacity, rate).map_err(|_| NO_MEMORY)?;
        let bytes = bits.div_ceil(8) + LINK_OVERHEAD_BYTES;
        let left = room.checked_sub(bytes).ok_or(NO_MEMORY)?;
        self.links.push(BloomFilter::with_bits(bits, hashes).map_err(|_| NO_MEMORY)?);
        *room = left;
        self.capacity += capacity;
        self.bytes += bytes;
        Ok(())
    }
}
