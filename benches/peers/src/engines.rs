//! The engines, behind one trait and with the same settings: 10 filter bits per key, 64 MiB of
//! memtable and of cache, no compression, the log on, no fsync per write, checksums on.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use skipstone::{Compaction, FilterPolicy, ReadMode};

pub const MEMORY_BYTES: usize = 64 << 20;
const BITS_PER_KEY: f64 = 10.0;

pub type Visit<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

pub trait Engine: Sync {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()>;
    fn flush(&self) -> Result<()>;
    /// Returns when background work is done.
    fn settle(&self) -> Result<()>;
    fn tables(&self) -> Result<usize>;
    fn get(&self, key: &[u8], visit: Visit) -> Result<()>;
    fn multi_get(&self, keys: &[&[u8]], visit: Visit) -> Result<()> {
        keys.iter().try_for_each(|key| self.get(key, visit))
    }
    fn scan(&self, from: &[u8], limit: usize, visit: Visit) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Skipstone,
    Pread,
    Elastic,
    Fjall,
    RocksDb,
    RocksDbMmap,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Skipstone,
        Self::Pread,
        Self::Elastic,
        Self::Fjall,
        Self::RocksDb,
        Self::RocksDbMmap,
    ];

    pub fn name(self) -> &'static str {
        ["Skipstone", "with `Pread`", "with `elastic`", "fjall", "RocksDB", "RocksDB, mmap"]
            [self as usize]
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Fjall | Self::RocksDb | Self::RocksDbMmap)
    }

    pub fn open(self, path: &Path, compacts: bool) -> Result<Box<dyn Engine>> {
        let ours = skipstone::Options::new()
            .filter(FilterPolicy::bloom(BITS_PER_KEY))
            .memtable_bytes(MEMORY_BYTES)
            .cache_bytes(MEMORY_BYTES)
            .compaction(if compacts { Compaction::default() } else { Compaction::Off });
        Ok(match self {
            Self::Skipstone => Box::new(ours.open(path)?),
            Self::Pread => Box::new(ours.read_mode(ReadMode::Pread).open(path)?),
            Self::Elastic => Box::new(ours.filter(FilterPolicy::elastic(BITS_PER_KEY)).open(path)?),
            Self::Fjall => Box::new(Fjall::open(path, compacts)?),
            Self::RocksDb => Box::new(open_rocksdb(path, compacts, false)?),
            Self::RocksDbMmap => Box::new(open_rocksdb(path, compacts, true)?),
        })
    }
}

impl Engine for skipstone::Db {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.put(key, value)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.flush()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.wait_for_compaction()?)
    }

    fn tables(&self) -> Result<usize> {
        Ok(self.stats().tables as usize)
    }

    fn get(&self, key: &[u8], visit: Visit) -> Result<()> {
        visit(key, self.get(key)?.as_deref());
        Ok(())
    }

    fn multi_get(&self, keys: &[&[u8]], visit: Visit) -> Result<()> {
        keys.iter()
            .zip(self.multi_get(keys)?)
            .for_each(|(key, value)| visit(key, value.as_deref()));
        Ok(())
    }

    fn scan(&self, from: &[u8], limit: usize, visit: Visit) -> Result<()> {
        for item in self.range(from..).take(limit) {
            let (key, value) = item?;
            visit(&key, Some(&value));
        }
        Ok(())
    }
}

struct Fjall {
    keyspace: fjall::Keyspace,
    db: fjall::Database,
}

impl Fjall {
    fn open(path: &Path, compacts: bool) -> Result<Self> {
        use fjall::config::*;
        let bloom =
            FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(BITS_PER_KEY as f32));
        let leveled = fjall::compaction::Leveled::default();
        let options = fjall::KeyspaceCreateOptions::default()
            .max_memtable_size(MEMORY_BYTES as u64)
            .filter_policy(FilterPolicy::all(bloom))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PartitioningPolicy::all(false))
            .index_block_partitioning_policy(PartitioningPolicy::all(false))
            .compaction_strategy(Arc::new(if compacts {
                leveled
            } else {
                leveled.with_l0_threshold(u8::MAX)
            }));
        let db = fjall::Database::builder(path).cache_size(MEMORY_BYTES as u64).open()?;
        Ok(Self { keyspace: db.keyspace("bench", || options)?, db })
    }
}

impl Engine for Fjall {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.keyspace.insert(key, value)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.keyspace.rotate_memtable_and_wait()?)
    }

    /// fjall has no call for this, so it counts as settled after half a second with no work.
    fn settle(&self) -> Result<()> {
        let mut idle_polls = 0;
        while idle_polls < 50 {
            let work = self.db.active_compactions() + self.keyspace.sealed_memtable_count();
            idle_polls = if work == 0 { idle_polls + 1 } else { 0 };
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn tables(&self) -> Result<usize> {
        Ok(self.keyspace.table_count())
    }

    fn get(&self, key: &[u8], visit: Visit) -> Result<()> {
        visit(key, self.keyspace.get(key)?.as_deref());
        Ok(())
    }

    fn scan(&self, from: &[u8], limit: usize, visit: Visit) -> Result<()> {
        for item in self.keyspace.range(from..).take(limit) {
            let (key, value) = item.into_inner()?;
            visit(&key, Some(&value));
        }
        Ok(())
    }
}

/// With `in_place`, its fastest reads: mapped files, no block cache, and the block hash index.
fn open_rocksdb(path: &Path, compacts: bool, in_place: bool) -> Result<rocksdb::DB> {
    let mut table = rocksdb::BlockBasedOptions::default();
    table.set_bloom_filter(BITS_PER_KEY, false);
    if in_place {
        table.disable_cache();
        table.set_data_block_index_type(rocksdb::DataBlockIndexType::BinaryAndHash);
    } else {
        table.set_block_cache(&rocksdb::Cache::new_hyper_clock_cache(MEMORY_BYTES, 0));
    }
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(MEMORY_BYTES);
    options.set_compression_type(rocksdb::DBCompressionType::None);
    options.set_allow_mmap_reads(in_place);
    options.set_disable_auto_compactions(!compacts);
    // Naming the family gives a handle to it, which the batched read needs.
    Ok(rocksdb::DB::open_cf_with_opts(&options, path, [("default", options.clone())])?)
}

impl Engine for rocksdb::DB {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.put(key, value)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.flush()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.wait_for_compact(&rocksdb::WaitForCompactOptions::default())?)
    }

    fn tables(&self) -> Result<usize> {
        Ok(self.live_files()?.len())
    }

    fn get(&self, key: &[u8], visit: Visit) -> Result<()> {
        thread_local!(static OPTIONS: rocksdb::ReadOptions = rocksdb::ReadOptions::default());
        visit(key, OPTIONS.with(|options| self.get_pinned_opt(key, options))?.as_deref());
        Ok(())
    }

    fn multi_get(&self, keys: &[&[u8]], visit: Visit) -> Result<()> {
        let family = self.cf_handle("default").expect("it was opened by name");
        for (key, value) in keys.iter().zip(self.batched_multi_get_cf(family, keys, false)) {
            visit(key, value?.as_deref());
        }
        Ok(())
    }

    fn scan(&self, from: &[u8], limit: usize, visit: Visit) -> Result<()> {
        let mut cursor = self.raw_iterator();
        cursor.seek(from);
        for left in (0..limit).rev() {
            let Some((key, value)) = cursor.item() else { break };
            visit(key, Some(value));
            if left > 0 {
                cursor.next();
            }
        }
        Ok(cursor.status()?)
    }
}
