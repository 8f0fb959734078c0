//! Maps keys to positions and back, as an order-preserving arithmetic coder does. A *position* is a
//! 56-bit number: see `mod.rs`.
//!
//! Start with the interval of all positions. A key's first byte narrows it to that byte's *share*,
//! its second byte to a share of that, and so on. If all bytes had equal shares, text would crowd
//! into the few shares that letters get. So a byte's share is as large as the byte is frequent in
//! this table, given its *context*: its offset in the key, or the byte before it.
//!
//! A *row* gives the shares of all bytes in one context. Shares lie in the bytes' order whatever
//! their sizes, so a model that fits badly costs reads but never hides a key.
//!
//! ```text
//! model   kind of context u8 | row count | rows: the general one, then the others in order
//! row     context u8 | spread u8 | count | for each listed byte, in order: the byte u8 | its start u8
//! ```

use std::ops::{Range, RangeInclusive};

use crate::format::{Reader, abbreviate, common_prefix_len, put_varint};

pub(super) const POSITION_BITS: u32 = 56;
const LAST_POSITION: u64 = (1 << POSITION_BITS) - 1;
/// A position depends on at most this many bytes of a key, after its part's common prefix.
pub(super) const MAX_ENCODED_BYTES: usize = 32;
/// An [`Interval`] is more precise than a position by this many low bits.
const FRACTION_BITS: u32 = u64::BITS - POSITION_BITS;

/// The kinds of context by which a model can choose a byte's row.
#[derive(Clone, Copy, Default)]
pub(super) enum Context {
    /// For keys made of fields, such as a device and a time.
    #[default]
    Offset = 0,
    /// For text.
    ByteBefore = 1,
}

impl Context {
    pub const ALL: [Self; 2] = [Self::Offset, Self::ByteBefore];

    /// The context of the byte at `at`.
    pub fn of(self, key: &[u8], at: usize) -> u8 {
        match self {
            Self::Offset => at as u8,
            Self::ByteBefore => key.get(at.wrapping_sub(1)).copied().unwrap_or(0),
        }
    }
}

/// A row's shares add up to this.
pub(super) const SHARE_TOTAL: u32 = 1 << 16;

/// The shares of all bytes in one context. The end of the key has the first share, and the bytes
/// follow in order.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// This many 256ths of the total are spread evenly over all bytes, so that a rare byte has a
    /// share without being listed.
    pub spread: u8,
    /// The frequent bytes, which divide the rest of the total. Each pair is a byte and where its
    /// portion starts, in 256ths of that rest.
    pub listed: &'a [[u8; 2]],
}

/// A row expanded for speed: where each byte's share starts, and then where the last one ends.
type ShareTable = [u32; 257];

impl Row<'_> {
    /// Where the share of `byte` starts. `index` is that of the first listed byte that is not less
    /// than it.
    fn start(self, byte: u32, index: usize) -> u32 {
        let listed_before = self.listed.get(index).map_or(256, |&[_, start]| start.into());
        listed_before * (256 - u32::from(self.spread)) + byte * u32::from(self.spread)
    }

    /// The share of a byte, or for `None` that of the end of the key.
    pub fn share(self, byte: Option<u8>) -> Range<u32> {
        let Some(byte) = byte else { return 0..self.start(0, 0) };
        let index = self.listed.partition_point(|&[listed, _]| listed < byte);
        let is_listed = self.listed.get(index).is_some_and(|&[listed, _]| listed == byte);
        let byte = u32::from(byte);
        self.start(byte, index)..self.start(byte + 1, index + usize::from(is_listed))
    }

    fn share_table(self) -> ShareTable {
        let mut index = 0;
        std::array::from_fn(|byte| {
            let is_passed = self.listed.get(index).is_some_and(|&[at, _]| usize::from(at) < byte);
            index += usize::from(is_passed);
            self.start(byte as u32, index)
        })
    }

    /// The byte whose share holds `point`, or `None` for the end of the key. A point past the total
    /// counts as the last byte's.
    fn byte_at(self, point: u32) -> Option<u8> {
        // It is the first listed byte whose share ends past the point, or an unlisted one before that.
        let is_passed = |&(index, &[byte, _]): &(usize, &[u8; 2])| {
            self.start(u32::from(byte) + 1, index + 1) <= point
        };
        let index = self.listed.iter().enumerate().take_while(is_passed).count();
        let listed = self.listed.get(index).map_or(u8::MAX, |&[byte, _]| byte);
        let byte = point.checked_sub(self.start(0, index))? / u32::from(self.spread);
        Some(byte.min(listed.into()) as u8)
    }
}

/// A row without its listed bytes, which all rows keep in one vector.
#[derive(Clone, Copy)]
struct RowHeader {
    context: u8,
    spread: u8,
    /// Where the row's bytes end in [`Model::listed`].
    end: u16,
}

/// One table's rows. In a model with no rows, a key's position is simply its first seven bytes.
#[derive(Default)]
pub(super) struct Model {
    context: Context,
    /// The first is the general row, for any context that has none of its own.
    rows: Vec<RowHeader>,
    listed: Vec<[u8; 2]>,
}

/// The positions of all keys with some prefix. It is [`SHARE_TOTAL`] times `unit` long, from
/// `start`.
#[derive(Clone, Copy)]
struct Interval {
    start: u64,
    unit: u64,
}

impl Interval {
    const ALL: Self = Self { start: 0, unit: 1 << (u64::BITS - SHARE_TOTAL.ilog2()) };

    fn narrow(self, share: Range<u32>) -> Self {
        let start = self.start + self.unit * u64::from(share.start);
        let len = self.unit * u64::from(share.end - share.start);
        Self { start, unit: len / u64::from(SHARE_TOTAL) }
    }

    /// The position of the key that is just this prefix. `end_share` is the size of the share for
    /// the end of the key. The position is in the middle of that share, so that a range that ends
    /// just before the key is unlikely to touch it.
    fn position(self, end_share: u32) -> u64 {
        (self.start + self.unit * u64::from(end_share / 2)) >> FRACTION_BITS
    }
}

/// A key's position in a model with no rows.
fn plain_position(key: &[u8], from: usize) -> u64 {
    abbreviate(key.get(from..).unwrap_or_default()) >> FRACTION_BITS
}

impl Model {
    pub fn new(context: Context) -> Self {
        Self { context, ..Self::default() }
    }

    pub fn row_bytes(row: Row) -> usize {
        size_of::<RowHeader>() + size_of_val(row.listed)
    }

    /// Adds a row: first the general one, and then the others in order of context.
    pub fn push(&mut self, context: u8, row: Row) {
        self.listed.extend(row.listed);
        self.rows.push(RowHeader { context, spread: row.spread, end: self.listed.len() as u16 });
    }

    fn row(&self, number: usize) -> Row<'_> {
        let start = number.checked_sub(1).map_or(0, |last| self.rows[last].end);
        let RowHeader { spread, end, .. } = self.rows[number];
        Row { spread, listed: &self.listed[start.into()..end.into()] }
    }

    fn row_number(&self, context: u8) -> usize {
        let own = self.rows.get(1..).unwrap_or_default();
        own.binary_search_by_key(&context, |row| row.context).map_or(0, |at| at + 1)
    }

    /// The row for the byte at `at`.
    fn row_for(&self, key: &[u8], at: usize) -> Row<'_> {
        self.row(self.row_number(self.context.of(key, at)))
    }

    /// The positions that keys from `start` up to `end` can have. The first `from` bytes are the
    /// part's common prefix, and are skipped.
    pub fn positions(&self, start: &[u8], end: Option<&[u8]>, from: usize) -> RangeInclusive<u64> {
        if self.rows.is_empty() {
            let last = end.map_or(LAST_POSITION, |end| plain_position(end, from));
            return plain_position(start, from)..=last;
        }
        // `start` and `end` often share most of their bytes, so narrow by those only once.
        let limit = from + MAX_ENCODED_BYTES;
        let common = end.map_or(0, |end| common_prefix_len(start, end)).clamp(from, limit);
        let both = self.narrow_by(Interval::ALL, start, from..common);
        let interval = |key| self.narrow_by(both, key, common..limit);
        let end_share = self.row_for(start, start.len()).share(None).end;
        let first = interval(start).position(if start.len() < limit { end_share } else { 0 });
        first..=end.map_or(LAST_POSITION, |end| interval(end).position(0))
    }

    /// Narrows an interval by each of the `bytes` that `key` has, until it can't be divided further.
    fn narrow_by(&self, mut interval: Interval, key: &[u8], bytes: Range<usize>) -> Interval {
        for at in bytes.start..bytes.end.min(key.len()) {
            if interval.unit == 0 {
                break;
            }
            interval = interval.narrow(self.row_for(key, at).share(Some(key[at])));
        }
        interval
    }

    /// Turns a position back into a key that starts with `prefix`, to within about `precision`.
    /// Lesser keys lie at or before `position`. Greater keys that don't start with the result lie
    /// after it. The flag is true if the longer keys that do start with the result lie after it
    /// too.
    pub fn key_at(&self, position: u64, precision: u64, prefix: &[u8]) -> (Vec<u8>, bool) {
        let mut key = Vec::with_capacity(prefix.len() + MAX_ENCODED_BYTES);
        key.extend_from_slice(prefix);
        if self.rows.is_empty() {
            key.extend_from_slice(&position.to_be_bytes()[1..]);
            return (key, false);
        }
        let point = ((position + 1) << FRACTION_BITS).wrapping_sub(1);
        let min_unit = (precision / u64::from(SHARE_TOTAL >> FRACTION_BITS)).max(1);
        let mut interval = Interval::ALL;
        while interval.unit >= min_unit && key.len() < prefix.len() + MAX_ENCODED_BYTES {
            let row = self.row_for(&key, key.len());
            let units = ((point - interval.start) / interval.unit).min(SHARE_TOTAL.into());
            let Some(byte) = row.byte_at(units as u32) else { return (key, true) };
            key.push(byte);
            interval = interval.narrow(row.share(Some(byte)));
        }
        (key, false)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.rows) + size_of_val(&*self.listed)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.context as u8);
        put_varint(out, self.rows.len() as u64);
        for (number, header) in self.rows.iter().enumerate() {
            let Row { spread, listed } = self.row(number);
            out.extend([header.context, spread]);
            put_varint(out, listed.len() as u64);
            out.extend(listed.as_flattened());
        }
    }

    pub fn decode(reader: &mut Reader) -> Option<Self> {
        let mut model = Self::new(*Context::ALL.get(usize::from(reader.u8()?))?);
        for _ in 0..reader.varint()? {
            let (context, spread, count) = (reader.u8()?, reader.u8()?, reader.usize()?);
            let listed: &[[u8; 2]] = reader.take(count.checked_mul(2)?)?.as_chunks().0;
            let is_in_order = listed.is_sorted_by(|a, b| a[0] < b[0] && a[1] <= b[1]);
            if !is_in_order || spread == 0 || model.listed.len() + count > u16::MAX.into() {
                return None;
            }
            model.push(context, Row { spread, listed });
        }
        model.rows.shrink_to_fit();
        model.listed.shrink_to_fit();
        Some(model)
    }
}

/// Gives the same positions as [`Model::positions`], but faster, for many keys in order. It looks
/// shares up in tables, and skips the bytes that a key shares with the previous key.
pub(super) struct SortedEncoder {
    kind: Context,
    /// Each row of the model, expanded to a kilobyte.
    tables: Vec<ShareTable>,
    /// For each context, the index of its table.
    table_of: [usize; 256],
    /// The previous key's interval after 0, 1, 2 and up to `read` bytes.
    intervals: [Interval; MAX_ENCODED_BYTES + 1],
    read: usize,
}

impl SortedEncoder {
    pub fn new(model: &Model) -> Self {
        let tables = (0..model.rows.len()).map(|number| model.row(number).share_table()).collect();
        let table_of = std::array::from_fn(|context| model.row_number(context as u8));
        Self { kind: model.context, tables, table_of, intervals: [Interval::ALL; _], read: 0 }
    }

    /// The position of `key`, whose first `from` bytes are its part's common prefix. `shared` is
    /// the length of its common prefix with the previous key, and must be 0 for a part's first key.
    pub fn position(&mut self, key: &[u8], from: usize, shared: usize) -> u64 {
        if self.tables.is_empty() {
            return plain_position(key, from);
        }
        let table = |read| &self.tables[self.table_of[usize::from(self.kind.of(key, from + read))]];
        let bytes = &key[from..key.len().min(from + MAX_ENCODED_BYTES)];
        let mut read = shared.saturating_sub(from).min(self.read);
        let mut interval = self.intervals[read];
        while read < bytes.len() && interval.unit > 0 {
            let byte = usize::from(bytes[read]);
            interval = interval.narrow(table(read)[byte]..table(read)[byte + 1]);
            read += 1;
            self.intervals[read] = interval;
        }
        self.read = read;
        interval.position(if read < MAX_ENCODED_BYTES { table(read)[0] } else { 0 })
    }
}
