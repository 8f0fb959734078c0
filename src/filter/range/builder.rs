//! Builds a range filter. The model is trained on a sample of the table's keys, so the keys are
//! buffered until the table ends. `mod.rs` defines *part* and *position*, and `model.rs` defines
//! *row*, *share* and *context*.
//!
//! The model and the tries share one memory budget. A row of the model that encodes each key in one
//! bit less is worth as much as one more bit for each key. So a row is kept if it saves more bits
//! than it takes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::model::{Context, MAX_ENCODED_BYTES, Model, Row, SHARE_TOTAL, SortedEncoder};
use super::prefix_of;
use super::trie::{self, TrieWriter};
use crate::format::{Reader, put_slice, put_varint};

/// The average size of a part. Smaller parts cost six bytes each, and larger ones take more steps
/// to search. Keys that need no model are spread evenly, so they can spare the bits for smaller
/// parts.
const KEYS_PER_PART: usize = 256;
const KEYS_PER_PART_NO_MODEL: usize = 64;
/// Training on a key costs more than storing it, and a sample gives nearly as good a model as all
/// keys.
const MAX_SAMPLED_KEYS: usize = 2000;
const MIN_SAMPLING_STEP: usize = 3;
/// The model may take a quarter of the filter's memory, but no more than stays in the L1 cache.
const MODEL_BUDGET_DIVISOR: usize = 4;
const MAX_MODEL_BYTES: usize = 8 << 10;

pub(crate) struct RangeFilterBuilder {
    bits_per_key: f64,
    /// The keys, prefix-compressed: `length shared with the previous key varint | the rest slice`.
    keys: Vec<u8>,
    /// The number of keys before each block, and then the number of all keys.
    keys_before: Vec<usize>,
}

/// Decodes the buffered keys in order, and leaves out the first `skip` bytes of each.
struct KeyReader<'a> {
    rest: Reader<'a>,
    key: Vec<u8>,
    skip: usize,
}

impl KeyReader<'_> {
    /// Returns the next key, and the length of its common prefix with the previous key.
    #[inline(always)]
    fn next(&mut self) -> (&[u8], usize) {
        let shared = self.rest.usize().expect("there is another key");
        self.key.truncate(shared);
        self.key.extend_from_slice(self.rest.slice().expect("it was written whole"));
        (&self.key[self.skip..], shared.saturating_sub(self.skip))
    }
}

/// A division of a table's blocks into parts.
struct Parts {
    blocks_per_part: usize,
    /// For each part: the indexes of its keys, and the length of their common prefix.
    all: Vec<(Range<usize>, usize)>,
}

impl Parts {
    /// The memory that a filter with these parts takes if all its tries are empty.
    fn min_bytes(&self) -> usize {
        let offset_bytes = size_of::<u32>() * (self.all.len() + 1);
        offset_bytes + trie::MIN_BYTES * self.all.len() + trie::PADDING_BYTES
    }
}

impl RangeFilterBuilder {
    pub fn new(bits_per_key: f64) -> Self {
        Self { bits_per_key, keys: Vec::new(), keys_before: vec![0] }
    }

    /// Call once for each distinct key, in order. `shared` is the length of its common prefix with
    /// the previous key.
    pub fn add(&mut self, key: &[u8], shared: usize) {
        put_varint(&mut self.keys, shared as u64);
        put_slice(&mut self.keys, &key[shared..]);
    }

    /// Call after each data block. `keys` is the number of distinct keys in the table so far.
    pub fn end_block(&mut self, keys: u64) {
        self.keys_before.push(keys as usize);
    }

    /// Returns the bytes to store, or `None` if the table has too few keys for their bits to cover
    /// the smallest filter. `skip` is the length of the prefix that all the table's keys share.
    pub fn finish<'a>(
        &self,
        separator: impl Fn(usize) -> &'a [u8],
        skip: usize,
    ) -> Option<Vec<u8>> {
        let key_count = self.key_count();
        let bytes = (key_count as f64 * self.bits_per_key / 8.0).min(u32::MAX.into()) as usize;
        let mut parts = self.parts(&separator, KEYS_PER_PART);
        let model_bytes = bytes.checked_sub(parts.min_bytes())? / MODEL_BUDGET_DIVISOR;
        let model = self.sample(&parts, skip).model(model_bytes.min(MAX_MODEL_BYTES));
        if model.is_none() {
            parts = self.parts(&separator, KEYS_PER_PART_NO_MODEL);
        }
        let model = model.unwrap_or_default();
        // The tries share the remaining bytes in proportion to their keys.
        let spare_bytes = bytes.checked_sub(parts.min_bytes() + model.bytes())? as u64;
        let bytes_for = |keys: usize| (spare_bytes * keys as u64 / key_count as u64) as usize;

        let mut out = Vec::with_capacity(bytes);
        put_varint(&mut out, parts.blocks_per_part as u64);
        model.encode(&mut out);
        let mut keys = self.keys(skip);
        let mut encoder = SortedEncoder::new(&model);
        let mut writer = TrieWriter::default();
        let mut positions = Vec::new();
        for (numbers, prefix_len) in parts.all {
            positions.clear();
            for number in numbers.clone() {
                let (key, shared) = keys.next();
                let shared_in_part = if number == numbers.start { 0 } else { shared };
                positions.push(encoder.position(key, prefix_len, shared_in_part));
            }
            positions.dedup();
            let trie_bytes = trie::MIN_BYTES + bytes_for(numbers.end) - bytes_for(numbers.start);
            put_varint(&mut out, trie_bytes as u64);
            writer.write(&positions, trie_bytes, &mut out);
        }
        Some(out)
    }

    fn key_count(&self) -> usize {
        self.keys_before[self.keys_before.len() - 1]
    }

    fn keys(&self, skip: usize) -> KeyReader<'_> {
        KeyReader { rest: Reader(&self.keys), key: Vec::new(), skip }
    }

    fn parts<'a>(&self, separator: impl Fn(usize) -> &'a [u8], keys_per_part: usize) -> Parts {
        let block_count = self.keys_before.len() - 1;
        let wanted = (keys_per_part * block_count).div_ceil(self.key_count());
        let blocks_per_part = wanted.min(block_count);
        let part = |first: usize| {
            let end = block_count.min(first + blocks_per_part);
            (
                self.keys_before[first]..self.keys_before[end],
                prefix_of(&separator, first..end).len(),
            )
        };
        Parts {
            blocks_per_part,
            all: (0..block_count).step_by(blocks_per_part).map(part).collect(),
        }
    }

    fn sample(&self, parts: &Parts, skip: usize) -> Sample {
        let step = self.key_count().div_ceil(MAX_SAMPLED_KEYS).max(MIN_SAMPLING_STEP);
        let counts = Context::ALL.map(|_| [const { None }; 256]);
        let mut sample = Sample { counts, weight: step };
        let (mut keys, mut next) = (self.keys(skip), 0);
        for (numbers, prefix_len) in &parts.all {
            for number in numbers.clone() {
                let (key, shared) = keys.next();
                if number == next {
                    sample.add(key, *prefix_len, shared);
                    next += step;
                }
            }
        }
        sample
    }
}

/// Training counts a key's bytes up to this many past its common prefix with the previous key.
const COUNTED_BYTES: usize = 3;
/// Keys with long common prefixes, such as "santa ...", cause most false positives. So where two
/// neighbouring keys share more than `LONG_PREFIX_BYTES`, each further shared byte is counted
/// `LONG_PREFIX_WEIGHT` times.
const LONG_PREFIX_BYTES: usize = 4;
const LONG_PREFIX_WEIGHT: u32 = 4;
/// A trie lacks the room for some of the counted bytes, so only this fraction of a row's saving is
/// real.
const USEFUL_FRACTION: f32 = 0.45;
/// A row lists a byte only if it came at least twice, and makes up at least 1/256 of the bytes
/// counted.
const MIN_LISTED_COUNT: u32 = 2;
const MIN_LISTED_ONE_IN: u32 = 256;
/// The index in [`Counts`] for the end of the key.
const END: usize = 256;

/// How often each byte came in one context, and then how often the key ended there.
type Counts = [u32; END + 1];

/// The counts of one context, and the row that fits them.
struct FittedRow {
    /// Each byte that came, or `None` for the key's end, with its count.
    seen: Vec<(Option<u8>, u32)>,
    spread: u8,
    listed: Vec<[u8; 2]>,
}

impl FittedRow {
    fn new(counts: &Counts) -> Self {
        let total: u32 = counts.iter().sum();
        let min_count = (total / MIN_LISTED_ONE_IN).max(MIN_LISTED_COUNT);
        let (mut seen, mut common) = (vec![(None, counts[END])], Vec::new());
        let mut covered = counts[END];
        for (byte, &count) in counts[..END].iter().enumerate().filter(|&(_, &count)| count > 0) {
            seen.push((Some(byte as u8), count));
            if count >= min_count {
                common.push((byte as u8, covered));
                covered += count;
            }
        }
        let in_256ths = |part: u32, whole: u32| ((256 * part + whole / 2) / whole).min(255) as u8;
        let listed = common.iter().map(|&(byte, before)| [byte, in_256ths(before, covered)]);
        Self { seen, spread: in_256ths(total - covered, total).max(1), listed: listed.collect() }
    }

    fn row(&self) -> Row<'_> {
        Row { spread: self.spread, listed: &self.listed }
    }

    /// The bits that this row saves on the sample, compared with a row whose share sizes are
    /// `other_share`.
    fn saved_bits(&self, other_share: impl Fn(Option<u8>) -> usize) -> f32 {
        let saved = |&(byte, count): &(Option<u8>, u32)| {
            let [own, other] = [self.row().share(byte).len(), other_share(byte)];
            count as f32 * (own.max(1) as f32 / other.max(1) as f32).log2()
        };
        // By chance alone, a row seems to save about a bit for each byte that it lists.
        self.seen.iter().map(saved).sum::<f32>() - self.listed.len() as f32
    }
}

/// The byte counts of a sample of keys, for every context of both kinds.
struct Sample {
    /// Indexed by the kind of context, and then by the context.
    counts: [[Option<Box<Counts>>; 256]; Context::ALL.len()],
    /// How many keys each one in the sample stands for.
    weight: usize,
}

impl Sample {
    /// Counts the bytes of `key`. `from` is the length of its part's common prefix, and `shared` is
    /// the length of its common prefix with the previous key.
    fn add(&mut self, key: &[u8], from: usize, shared: usize) {
        let end = (from.max(shared) + COUNTED_BYTES).min(from + MAX_ENCODED_BYTES);
        for at in from..end.min(key.len() + 1) {
            let symbol = key.get(at).map_or(END, |&byte| byte.into());
            let is_in_long_prefix = (from + LONG_PREFIX_BYTES..shared).contains(&at);
            let count = if is_in_long_prefix { LONG_PREFIX_WEIGHT } else { 1 };
            for (context, all) in Context::ALL.into_iter().zip(&mut self.counts) {
                let counts = &mut all[usize::from(context.of(key, at))];
                counts.get_or_insert_with(|| Box::new([0; _]))[symbol] += count;
            }
        }
    }

    fn seen(&self, kind: Context) -> impl Iterator<Item = (u8, &Counts)> {
        let all = (0..=u8::MAX).zip(&self.counts[kind as usize]);
        all.filter_map(|(context, counts)| Some((context, counts.as_deref()?)))
    }

    /// The best model that fits in `max_bytes`, or `None` if no model saves more than it takes.
    fn model(&self, max_bytes: usize) -> Option<Model> {
        let mut all = [0; END + 1];
        for (_, counts) in self.seen(Context::Offset) {
            all.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        let general = FittedRow::new(&all);
        let room = max_bytes.checked_sub(Model::row_bytes(general.row()))?;
        if self.gain(&general, |_| SHARE_TOTAL as usize / 256) <= 0.0 {
            return None;
        }
        let models = Context::ALL.map(|kind| self.model_by(kind, general.row(), room));
        models.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, model)| model)
    }

    /// The best model for one kind of context, and the bits that it gains over the `general` row
    /// alone. Its other rows must fit in `room` bytes, so those that gain most are taken first.
    fn model_by(&self, kind: Context, general: Row, mut room: usize) -> (f32, Model) {
        let mut candidates = Vec::new();
        for (context, counts) in self.seen(kind) {
            let fit = FittedRow::new(counts);
            candidates.push((self.gain(&fit, |byte| general.share(byte).len()), context, fit));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut chosen = BTreeMap::new();
        for (gain, context, fit) in candidates {
            if gain > 0.0 && Model::row_bytes(fit.row()) <= room {
                room -= Model::row_bytes(fit.row());
                chosen.insert(context, (gain, fit));
            }
        }
        let mut model = Model::new(kind);
        model.push(0, general);
        chosen.iter().for_each(|(&context, (_, fit))| model.push(context, fit.row()));
        (chosen.values().map(|(gain, _)| gain).sum(), model)
    }

    /// The bits that a row saves in the whole table, minus the bits that the row takes.
    fn gain(&self, fit: &FittedRow, other_share: impl Fn(Option<u8>) -> usize) -> f32 {
        let saved = fit.saved_bits(other_share) * self.weight as f32 * USEFUL_FRACTION;
        saved - 8.0 * Model::row_bytes(fit.row()) as f32
    }
}
