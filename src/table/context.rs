//! What the tables of one keyspace share.

use std::sync::Arc;

use super::cache::{self, BlockCache};
use crate::counters::Counters;
use crate::env::{Folder, ReadMode};
use crate::filter::traffic::Sampler;
use crate::values::ValueFiles;

/// Where a keyspace's tables lie, how they are read, and where those reads are counted.
pub(crate) struct TableContext {
    pub folder: Arc<Folder>,
    pub counters: Counters,
    pub sampler: Sampler,
    pub value_files: ValueFiles,
    pub read_mode: ReadMode,
    pub(super) cache: Option<Arc<BlockCache>>,
}

impl TableContext {
    pub fn new(folder: Folder, read_mode: ReadMode, cache_bytes: usize) -> Arc<Self> {
        Self::with(Arc::new(folder), read_mode, cache::new(cache_bytes).map(Arc::new))
    }

    /// For another keyspace: the same folder and cache, and counters of its own.
    pub fn sibling(&self) -> Arc<Self> {
        Self::with(self.folder.clone(), self.read_mode, self.cache.clone())
    }

    fn with(folder: Arc<Folder>, read_mode: ReadMode, cache: Option<Arc<BlockCache>>) -> Arc<Self> {
        let (counters, (sampler, value_files)) = (Counters::new(), Default::default());
        Arc::new(Self { folder, counters, sampler, value_files, read_mode, cache })
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.as_deref().map_or(0, BlockCache::weight)
    }
}
