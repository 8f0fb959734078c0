//! The rows to store, and the answers that a store of them must give.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::request::{Answer, Op, Request, made_up_value};

/// Ends the partition's part of a key, in data that is read by partition.
pub const PARTITION_END: u8 = b':';
/// Each row of a partition is written at another time, so this also bounds the tables that hold it.
const ROWS_PER_PARTITION: usize = 4;
/// More than a memtable spends on an entry besides its key and value.
pub const ENTRY_OVERHEAD_BYTES: usize = 64;

#[derive(Clone)]
pub struct Data {
    pub name: String,
    pub rows: usize,
    /// Distinct keys.
    pub keys: usize,
    /// The size of all keys and values.
    pub bytes: usize,
    source: Arc<Source>,
    /// Which of the source's rows comes at each place, if they are not in its order.
    order: Option<Arc<[u32]>>,
}

enum Source {
    /// A function of the row's number, which takes no memory.
    Generated {
        style: Style,
        count: usize,
        value_bytes: usize,
        seed: u64,
    },
    Held(Held),
}

/// What generated keys look like.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// 16 hexadecimal digits.
    Random,
    /// The same, then `:` and the time of the write.
    Partitions,
    /// `user` and a number, which is the row's own unless it is hashed.
    Ycsb { is_hashed: bool },
}

/// Rows in memory.
#[derive(Default)]
pub struct Held {
    pub text: Vec<u8>,
    /// Where in `text` each row's key starts, its value starts, and its value ends.
    pub bounds: Vec<[u32; 3]>,
}

impl Held {
    pub fn row(&self, index: usize) -> (&[u8], &[u8]) {
        let [key, value, end] = self.bounds[index].map(|bound| bound as usize);
        (&self.text[key..value], &self.text[value..end])
    }
}

impl Data {
    /// `count` keys, or as many partitions.
    pub fn generate(style: Style, count: usize, value_bytes: usize, seed: u64) -> Self {
        let (name, rows) = match style {
            Style::Random => ("generated data", count),
            Style::Partitions => ("generated partitions", count * ROWS_PER_PARTITION),
            Style::Ycsb { .. } => ("YCSB's records", count),
        };
        let source = Arc::new(Source::Generated { style, count, value_bytes, seed });
        let data = Self { name: name.to_owned(), rows, keys: rows, bytes: 0, source, order: None };
        Self { bytes: rows * (data.key(0).len() + value_bytes), ..data }
    }

    pub fn held(name: String, held: Held, keys: usize) -> Self {
        let (rows, bytes) = (held.bounds.len(), held.text.len());
        Self { name, rows, keys, bytes, source: Arc::new(Source::Held(held)), order: None }
    }

    pub fn style(&self) -> Option<Style> {
        match *self.source {
            Source::Generated { style, .. } => Some(style),
            Source::Held(_) => None,
        }
    }

    pub fn by_partition(&self) -> bool {
        self.style() == Some(Style::Partitions)
    }

    /// Generated keys go on past the last row.
    pub fn key(&self, index: usize) -> Cow<'_, [u8]> {
        let index = self.in_source(index);
        let text = match *self.source {
            Source::Held(ref held) => return held.row(index).0.into(),
            Source::Generated { style, count, seed, .. } => match style {
                Style::Random => format!("{:016x}", scatter(index, seed)),
                Style::Partitions => {
                    let partition = scatter(index % count, seed);
                    format!("{partition:016x}{}{}", char::from(PARTITION_END), time_text(index))
                }
                Style::Ycsb { is_hashed: true } => format!("user{}", scatter(index, seed) >> 1),
                Style::Ycsb { is_hashed: false } => format!("user{index}"),
            },
        };
        text.into_bytes().into()
    }

    pub fn value(&self, index: usize) -> Cow<'_, [u8]> {
        let index = self.in_source(index);
        match *self.source {
            Source::Held(ref held) => held.row(index).1.into(),
            Source::Generated { value_bytes, seed, .. } => {
                made_up_value(value_bytes, scatter(index, !seed))
            }
        }
    }

    /// The row's number before any sorting, which for a partition's row is its time.
    pub fn in_source(&self, index: usize) -> usize {
        self.order.as_ref().and_then(|order| order.get(index)).map_or(index, |&row| row as usize)
    }

    /// The same rows in key order, for four bytes each. A repeated key keeps its last value.
    pub fn sorted(&self) -> Self {
        let unsorted = Self { order: None, ..self.clone() };
        let mut order: Arc<[u32]> = (0..self.rows as u32).collect();
        let rows = Arc::make_mut(&mut order);
        match *self.source {
            Source::Generated { style: Style::Random | Style::Partitions, count, seed, .. } => {
                rows.sort_unstable_by_key(|&row| (scatter(row as usize % count, seed), row));
            }
            _ => rows.sort_unstable_by_key(|&row| (unsorted.key(row as usize), row)),
        }
        Self { order: Some(order), ..unsorted }
    }

    /// The rows of one of `tables` equal tables; the last takes what is left.
    pub fn table(&self, table: usize, tables: usize) -> Range<usize> {
        let size = self.rows / tables;
        table * size..if table + 1 == tables { self.rows } else { (table + 1) * size }
    }

    /// About the memtable that one of `tables` equal tables takes.
    pub fn memtable_bytes(&self, tables: usize) -> usize {
        (self.bytes + self.rows * ENTRY_OVERHEAD_BYTES) / tables.max(1)
    }

    /// What to ask for to get a row: its key, or its partition.
    pub fn lookup_key(&self, index: usize) -> Vec<u8> {
        let mut key = self.key(index).into_owned();
        if self.by_partition() {
            key.truncate(key.len() - time_text(0).len());
        }
        key
    }

    /// Gives the look-ups of one key or one partition their answers, which come from the rows and
    /// owe nothing to the engine. Each `Rewrite` gets its key's value.
    pub fn answer(&self, requests: &mut [Request]) {
        let mut found: HashMap<_, _> =
            requests.iter().map(|request| (request.key.clone(), (Answer::default(), 0))).collect();
        for index in 0..self.rows {
            if let Some((answer, row)) = found.get_mut(&self.lookup_key(index)) {
                let earlier = if self.by_partition() { *answer } else { Answer::default() };
                (*answer, *row) = (earlier.and(&self.key(index), &self.value(index)), index);
            }
        }
        for request in requests {
            let (answer, row) = found[&request.key];
            let is_known = match request.op {
                Op::Get => true,
                // Another prefix rule asks for several partitions at once.
                Op::Prefix => self.by_partition() && request.key.ends_with(&[PARTITION_END]),
                _ => false,
            };
            request.expected = is_known.then_some(answer);
            if let Op::Rewrite(value) = &mut request.op {
                *value = self.value(row).into_owned();
            }
        }
    }
}

/// What follows the partition in a key.
pub fn time_text(time: usize) -> String {
    format!("{time:09}")
}

/// A random-looking number that depends only on `index` and `seed`.
pub fn scatter(index: usize, seed: u64) -> u64 {
    xxh3_64_with_seed(&(index as u64).to_le_bytes(), seed)
}
