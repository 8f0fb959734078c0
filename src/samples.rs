//! A weighted random sample of the entries in a memtable or a table. Compaction estimates garbage
//! by asking of each sampled entry whether a reader can still see it. One such entry is a
//! [`Sample`].
//!
//! This is priority sampling (Duffield, Lund and Thorup, 2007). An entry's priority is its size over a
//! number between 0 and 1 that comes from a hash of its key and sequence. The entries of highest
//! priority are kept. So a large value is sure to be sampled, and no pattern of rows hides garbage.
//!
//! ```text
//! sample   key slice | sequence | deadline + 1, or 0 | is a tombstone | inline bytes | blob bytes
//! ```

use crate::blob::blob_bytes;
use crate::filter::remix;
use crate::format::{Entry, Reader, Sequence, Time, put_slice, put_varint};

/// With this many samples, a share of garbage is known to within about three percentage points.
const MAX_SAMPLES: usize = 256;
/// Samples take at most one part in this many of the bytes that they stand for.
const MAX_SHARE: u64 = 64;
/// About what an entry takes in a log or a table beside its key and value, and a sample beside its key.
const OVERHEAD_BYTES: u64 = 12;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sample {
    pub key: Vec<u8>,
    pub sequence: Sequence,
    pub deadline: Option<Time>,
    pub is_tombstone: bool,
    /// The bytes of all the entries that this one stands for: in the memtable or table, and in blob files.
    pub inline_bytes: u64,
    pub blob_bytes: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Sampler {
    /// Each with its priority. Until [`Self::finish`], a sample's bytes are those of its own entry.
    kept: Vec<(f64, Sample)>,
    kept_bytes: u64,
    /// The highest priority of any entry that was not kept.
    threshold: f64,
    total_bytes: u64,
}

impl Sampler {
    /// Offers an entry whose key has this `hash`.
    #[inline]
    pub fn add(&mut self, entry: Entry, hash: u64) {
        let inline_bytes = (entry.key.len() + entry.value.bytes.len()) as u64 + OVERHEAD_BYTES;
        let bytes = inline_bytes + blob_bytes(entry);
        let uniform = f64::from(remix(hash ^ entry.sequence, 0x9e37_79b9_7f4a_7c15) as u32 | 1)
            / f64::from(u32::MAX);
        self.total_bytes += bytes;
        if bytes as f64 > self.threshold * uniform {
            self.keep(entry, inline_bytes, bytes as f64 / uniform);
        }
    }

    #[cold]
    fn keep(&mut self, entry: Entry, inline_bytes: u64, priority: f64) {
        let Entry { key, value, sequence } = entry;
        let (deadline, is_tombstone) = (value.deadline(), value.is_tombstone());
        let sample = Sample {
            key: key.into(),
            sequence,
            deadline,
            is_tombstone,
            inline_bytes,
            blob_bytes: blob_bytes(entry),
        };
        self.kept_bytes += key.len() as u64 + OVERHEAD_BYTES;
        self.kept.push((priority, sample));
        if self.kept.len() > 2 * MAX_SAMPLES || self.kept_bytes > 2 * self.max_bytes() {
            self.trim();
        }
    }

    /// A tiny table still gets a few samples.
    fn max_bytes(&self) -> u64 {
        self.total_bytes / MAX_SHARE + 128
    }

    /// Drops the samples of lowest priority until the rest are few and small enough. One always stays.
    fn trim(&mut self) {
        self.kept.sort_by(|a, b| b.0.total_cmp(&a.0));
        while self.kept.len() > MAX_SAMPLES
            || (self.kept.len() > 1 && self.kept_bytes > self.max_bytes())
        {
            let (priority, dropped) = self.kept.pop().expect("there are several");
            self.kept_bytes -= dropped.key.len() as u64 + OVERHEAD_BYTES;
            self.threshold = priority;
        }
    }

    /// Returns the samples. The entries that were offered are taken to be `1 / scale` of all there are.
    pub fn finish(mut self, scale: f64) -> Vec<Sample> {
        self.trim();
        let own_bytes = |sample: &Sample| (sample.inline_bytes + sample.blob_bytes) as f64;
        let stands_for = |sample: &Sample| own_bytes(sample).max(self.threshold);
        // The estimates add up to the true total only on average, so scale them to it.
        let scale = scale * self.total_bytes as f64
            / self.kept.iter().map(|(_, sample)| stands_for(sample)).sum::<f64>();
        let weigh = |(_, sample): (f64, Sample)| {
            let entries = scale * stands_for(&sample) / own_bytes(&sample);
            let [inline_bytes, blob_bytes] = [sample.inline_bytes, sample.blob_bytes]
                .map(|bytes| (bytes as f64 * entries) as u64);
            Sample { inline_bytes, blob_bytes, ..sample }
        };
        self.kept.into_iter().map(weigh).collect()
    }
}

pub(crate) fn encode(samples: &[Sample]) -> Vec<u8> {
    let mut out = Vec::new();
    for sample in samples {
        put_slice(&mut out, &sample.key);
        let deadline = sample.deadline.map_or(0, |deadline| deadline.saturating_add(1));
        for number in [
            sample.sequence,
            deadline,
            sample.is_tombstone.into(),
            sample.inline_bytes,
            sample.blob_bytes,
        ] {
            put_varint(&mut out, number);
        }
    }
    out
}

pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<Sample>> {
    let (mut reader, mut samples) = (Reader(bytes), Vec::new());
    while !reader.is_empty() {
        samples.push(Sample {
            key: reader.slice()?.into(),
            sequence: reader.varint()?,
            deadline: reader.varint()?.checked_sub(1),
            is_tombstone: reader.varint()? != 0,
            inline_bytes: reader.varint()?,
            blob_bytes: reader.varint()?,
        });
    }
    Some(samples)
}

/// A table's samples, with what has been found out about them so far.
pub(crate) struct CheckedSamples {
    /// Each with the sequence of a newer entry of its key in some table, if one has been found.
    pub samples: Vec<(Sample, Option<Sequence>)>,
    /// Tables have been searched for such entries up to this sequence.
    pub checked_through: Sequence,
}
