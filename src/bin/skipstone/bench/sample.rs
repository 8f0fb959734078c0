//! Holds a file's rows in bounded memory.
//!
//! A file that doesn't fit is sampled by the hash of the key, so a key keeps all its rows or none.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::data::Data;
use crate::input::Rows;
use crate::units;

const MAX_BYTES: usize = 256 << 20;
/// One key in this many is held out, up to `MAX_HELD_OUT`.
const HOLD_OUT_ONE_IN: usize = 10;
const MAX_HELD_OUT: usize = 100_000;
/// Keys chosen by the filters' own hash would crowd into a few of their lines.
const NOT_THE_FILTERS_SEED: u64 = 0x5a3b_1e5a_3b1e_5a3b;

#[derive(Default)]
pub struct Sample {
    name: String,
    seed: u64,
    /// The rows that the file has.
    file_rows: usize,
    text: Vec<u8>,
    /// Where in `text` each row's key starts, its value starts, and its value ends.
    bounds: Vec<[u32; 3]>,
}

impl Sample {
    /// Keeps at most `max_rows`, among them every row of a key in `wanted`.
    pub fn read(rows: Rows, max_rows: usize, wanted: &[Bytes], seed: u64) -> Result<Self> {
        let name = rows.name().to_owned();
        let mut sample = Self { name, seed: seed ^ NOT_THE_FILTERS_SEED, ..Self::default() };
        let wanted: HashSet<u64> = wanted.iter().map(|key| sample.hash(key)).collect();
        let stays =
            |hash: u64, halvings| hash.trailing_zeros() >= halvings || wanted.contains(&hash);
        let mut halvings = 0;
        for row in rows {
            let row = row?;
            sample.file_rows += 1;
            if stays(sample.hash(row.key.as_bytes()), halvings) {
                sample.push(row.key.as_bytes(), row.value.as_bytes());
            }
            while sample.bounds.len() > max_rows || sample.text.len() > MAX_BYTES {
                halvings += 1;
                ensure!(
                    halvings <= u64::BITS,
                    "{}: the rows of the queried keys are over the limit of {} or {} rows; \
                     use fewer queries",
                    sample.name,
                    units::bytes(MAX_BYTES as u64),
                    units::count(max_rows as u64),
                );
                sample.retain(|hash| stays(hash, halvings));
            }
        }
        ensure!(sample.file_rows > 0, "{} is empty: it has no keys", sample.name);
        ensure!(!sample.bounds.is_empty(), "{} has too few keys to sample its rows", sample.name);
        Ok(sample)
    }

    /// Says so if this is not the whole file.
    pub fn note(&self) -> Option<String> {
        (self.bounds.len() < self.file_rows).then(|| {
            format!(
                "To fit in memory, {} was sampled by key: {} of its {} rows, or 1 in {}.",
                self.name,
                units::count(self.bounds.len() as u64),
                units::count(self.file_rows as u64),
                units::number(self.file_rows as f64 / self.bounds.len() as f64),
            )
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.iter().map(|&[key, value, _]| &self.text[key as usize..value as usize])
    }

    /// Takes some keys out, with all their rows, to be looked up as misses.
    pub fn hold_out(&mut self) -> Result<Vec<Bytes>> {
        let hashes = self.distinct_hashes();
        ensure!(hashes.len() > 1, "{} has one key, so none can be held out as a miss", self.name);
        let first_kept = hashes[(hashes.len() / HOLD_OUT_ONE_IN).clamp(1, MAX_HELD_OUT)];
        let mut seen = HashSet::new();
        let held_out = self.keys().filter(|key| self.hash(key) < first_kept && seen.insert(*key));
        let mut held_out: Vec<_> = held_out.map(Bytes::copy_from_slice).collect();
        // In hash order, the first few are as fair a sample as all of them.
        held_out.sort_by_key(|key| self.hash(key));
        self.retain(|hash| hash >= first_kept);
        Ok(held_out)
    }

    pub fn into_data(self) -> Data {
        let (rows, keys, bytes) =
            (self.bounds.len(), self.distinct_hashes().len(), self.text.len());
        let (text, bounds) = (Bytes::from(self.text), self.bounds);
        let row = move |index: usize| {
            let [key, value, end] = bounds[index].map(|bound| bound as usize);
            (text.slice(key..value), text.slice(value..end))
        };
        Data { name: self.name, rows, keys, bytes, by_partition: false, row: Arc::new(row) }
    }

    fn hash(&self, key: &[u8]) -> u64 {
        xxh3_64_with_seed(key, self.seed)
    }

    fn distinct_hashes(&self) -> Vec<u64> {
        let mut hashes: Vec<u64> = self.keys().map(|key| self.hash(key)).collect();
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(key);
        self.text.extend_from_slice(value);
        self.bounds.push([start, start + key.len(), self.text.len()].map(|bound| bound as u32));
    }

    fn retain(&mut self, keep_hash: impl Fn(u64) -> bool) {
        let text = std::mem::take(&mut self.text);
        for bounds in std::mem::take(&mut self.bounds) {
            let [key, value, end] = bounds.map(|bound| bound as usize);
            if keep_hash(self.hash(&text[key..value])) {
                self.push(&text[key..value], &text[value..end]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Columns;

    #[test]
    fn a_sample_is_bounded_says_so_and_keeps_the_answers_to_queries() {
        let text: String = (0..10_000).map(|row| format!("key{}\t{row}\n", row % 5_000)).collect();
        let rows = Rows::new("big.tsv", std::io::Cursor::new(text), &Columns::default()).unwrap();
        let queries: Vec<Bytes> = (0..50).map(|key| format!("key{key}").into()).collect();
        let sample = Sample::read(rows, 1_000, &queries, 1).unwrap();
        assert!(sample.note().unwrap().contains("of its 10,000 rows"));

        let data = sample.into_data();
        assert!((500..=1_000).contains(&data.rows), "{} rows", data.rows);
        assert_eq!(data.rows, 2 * data.keys);
        for (key, lookup) in data.lookups(queries).iter().enumerate() {
            assert_eq!(lookup.values, [(5_000 + key).to_string()]);
        }
    }
}
