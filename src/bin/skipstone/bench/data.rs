//! The rows to store, and the answers that a store of them must give.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Ends the partition's part of a key, in data that is read by partition.
pub const PARTITION_END: u8 = b':';
/// Each row of a partition is written at another time, so this also bounds the tables that hold it.
const ROWS_PER_PARTITION: usize = 4;
/// Generated values are slices of one random buffer, which has this many starting points.
const DISTINCT_VALUES: usize = 1 << 16;

#[derive(Clone)]
pub struct Data {
    pub name: String,
    pub rows: usize,
    /// Distinct keys.
    pub keys: usize,
    /// The size of all keys and values.
    pub bytes: usize,
    /// Whether a look-up reads a whole partition with `prefix`, or one key with `get`.
    pub by_partition: bool,
    /// The key and value of each row, in write order. Generated rows thus take no memory.
    pub row: Arc<dyn Fn(usize) -> (Bytes, Bytes) + Send + Sync>,
}

#[derive(Clone)]
pub struct Request {
    pub key: Bytes,
    /// What a look-up must return: nothing, one value, or a partition's values in key order.
    pub values: Vec<Bytes>,
    /// Put the value again instead of looking it up, which leaves every answer as it was.
    pub is_write: bool,
}

impl Data {
    /// `count` random keys, or as many partitions.
    pub fn generate(count: usize, by_partition: bool, value_bytes: usize, seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed).random_iter::<u8>();
        let values: Bytes = random.take(value_bytes + DISTINCT_VALUES).collect();
        let row = move |index: usize| {
            let mut key = format!("{:016x}", scatter(index % count, seed));
            if by_partition {
                key = format!("{key}{}{}", char::from(PARTITION_END), index / count);
            }
            let start = scatter(index, !seed) as usize % DISTINCT_VALUES;
            (Bytes::from(key), values.slice(start..start + value_bytes))
        };
        let (name, rows) = match by_partition {
            true => ("generated partitions", count * ROWS_PER_PARTITION),
            false => ("generated data", count),
        };
        let bytes = rows * (row(0).0.len() + value_bytes);
        Self { name: name.to_owned(), rows, keys: rows, bytes, by_partition, row: Arc::new(row) }
    }

    /// The same rows in key order. The sort is stable, so a repeated key keeps its last value.
    pub fn sorted(&self) -> Self {
        let row = Arc::clone(&self.row);
        let mut order: Vec<usize> = (0..self.rows).collect();
        order.sort_by_cached_key(|&index| row(index).0);
        Self { row: Arc::new(move |index| row(order[index])), ..self.clone() }
    }

    /// The rows of one of `tables` equal tables; the last takes what is left.
    pub fn table(&self, table: usize, tables: usize) -> Range<usize> {
        let size = self.rows / tables;
        table * size..if table + 1 == tables { self.rows } else { (table + 1) * size }
    }

    /// What to ask for to get a row: its key, or its partition.
    pub fn lookup_key(&self, index: usize) -> Bytes {
        let key = (self.row)(index).0;
        match key.iter().position(|&byte| self.by_partition && byte == PARTITION_END) {
            Some(end) => key.slice(..=end),
            None => key,
        }
    }

    /// Look-ups of `keys`, with answers that come from the rows and owe nothing to the engine.
    pub fn lookups(&self, keys: Vec<Bytes>) -> Vec<Request> {
        let mut answers: HashMap<_, _> = keys.iter().map(|key| (&key[..], Vec::new())).collect();
        for index in 0..self.rows {
            if let Some(values) = answers.get_mut(&self.lookup_key(index)[..]) {
                if !self.by_partition {
                    values.clear();
                }
                values.push((self.row)(index).1);
            }
        }
        let lookup = |key: &Bytes| Request {
            key: key.clone(),
            values: answers[&key[..]].clone(),
            is_write: false,
        };
        keys.iter().map(lookup).collect()
    }
}

/// A random-looking number that depends only on `index` and `seed`.
pub fn scatter(index: usize, seed: u64) -> u64 {
    xxh3_64_with_seed(&(index as u64).to_le_bytes(), seed)
}

/// At most `count` requests, evenly spaced. Another `offset` picks their neighbours.
pub fn thin(requests: &[Request], count: usize, offset: usize) -> Vec<Request> {
    let (len, count) = (requests.len(), count.clamp(1, requests.len()));
    (0..count).map(|pick| requests[(pick * len / count + offset) % len].clone()).collect()
}
