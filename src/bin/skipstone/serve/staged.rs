//! Writes that wait to enter the store as one batch, and reads that already see them.
//!
//! No reply leaves before the writes ahead of it are committed. That makes a transaction atomic
//! across a crash, and lets a pipeline share one write to the log.

use std::collections::HashMap;

use bytes::Bytes;
use skipstone::{Db, Result, WriteBatch};

/// Keeps batches of unrelated writes far below the store's limit.
const FULL_ENTRIES: usize = 1024;

pub struct Staged {
    pub db: Db,
    /// `None` deletes.
    writes: HashMap<Vec<u8>, Option<Bytes>>,
}

impl Staged {
    pub fn new(db: Db) -> Self {
        Self { db, writes: HashMap::new() }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.writes.get(key).map_or_else(|| self.db.get(key), |value| Ok(value.clone()))
    }

    pub fn put(&mut self, key: Vec<u8>, value: impl Into<Bytes>) {
        self.writes.insert(key, Some(value.into()));
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.writes.insert(key, None);
    }

    pub fn is_full(&self) -> bool {
        self.writes.len() >= FULL_ENTRIES
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.writes.is_empty() {
            return Ok(());
        }
        let mut batch = WriteBatch::new();
        for (key, value) in std::mem::take(&mut self.writes) {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.db.write(batch)
    }

    /// Deletes every key under `prefix`, in as many commits as it takes.
    pub fn delete_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        for entry in self.db.prefix(prefix) {
            self.delete(entry?.0.into());
            if self.is_full() {
                self.commit()?;
            }
        }
        self.commit()
    }
}
