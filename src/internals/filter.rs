//! A table's filter without the table.

use crate::filter::{FilterBuilder, FilterKind, FilterPolicy, LineBloom, Ribbon, TableFilter};

/// A filter as it goes to disk.
pub struct Stored(FilterKind, Vec<Vec<u8>>);

/// A filter in memory.
pub struct Filter(TableFilter);

/// The hash that a look-up works out once, for all filters.
#[inline]
pub fn key_hash(key: &[u8]) -> u64 {
    crate::filter::key_hash(key)
}

/// Hashes distinct keys and builds their filter, as a flush does.
pub fn build(policy: FilterPolicy, keys: &[impl AsRef<[u8]>]) -> Stored {
    let mut builder = FilterBuilder::new(policy);
    keys.iter().for_each(|key| builder.add(key.as_ref(), 0));
    Stored(policy.kind, builder.finish())
}

impl Stored {
    /// All of a Bloom filter, or the first `planes` planes of a Ribbon filter. A plane takes about
    /// one bit a key, and halves the false-positive rate. `None` if there is no such filter.
    pub fn load(&self, planes: usize) -> Option<Filter> {
        Some(Filter(match self.0 {
            FilterKind::None => return None,
            FilterKind::Bloom => TableFilter::Bloom(LineBloom::decode(&self.1[0])?),
            FilterKind::Elastic => TableFilter::Ribbon(Ribbon::join(None, self.1.get(..planes)?)?),
        }))
    }
}

impl Filter {
    /// False only if no key with this hash was added.
    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.0.may_contain(hash)
    }
}
