//! Reading a data block.
//!
//! ```text
//! frame           length of the frame u48 | form u8 | the block, or the block compressed and checksummed
//! block           checksummed(restart array slice) | each restart interval, checksummed | zeros
//! restart array   first key slice | prefix length | interval count | width u8 | ends | abbreviated keys
//! interval        for each entry: bytes shared with the previous key | the entry with the rest of its key
//! ```
//!
//! A *slice* is a length and then so many bytes. The form is 2 for a plain block and 3 for LZ4, and in
//! version 1 it was 0 and 1. The checksum of a compressed frame covers its header too.
//!
//! The restart array is the block's own index, so a look-up checks and walks only that and one interval. It
//! has each interval's end, in `width` bytes. The first keys of all intervals have a common prefix. For
//! each interval but the first, the array has its *abbreviated key*: the 4 bytes after that prefix. The
//! first key of an interval is prefix-compressed against the block's first key. All entries of one key lie
//! in one interval.
//!
//! Older files have two more layouts. In version 2, a block with no abbreviated keys may spread its only key
//! over several intervals. A block of version 1 is checksummed whole, as part of its frame:
//!
//! ```text
//! block   intervals | padding | each interval's start u16 | interval count u16 | padding length u16
//! ```

use std::cmp::Ordering;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use super::footer::HEADER;
use crate::cursor::{Buffer, Key, SHORT_KEY_BYTES, Slot, reserve_for_entries};
use crate::env::FileReader;
use crate::error::Error;
use crate::format::{
    CRC_BYTES, Direction, Entry, Kind, Reader, Sequence, abbreviate, common_prefix_len, decompress,
    strip_checksum,
};

pub(crate) const FRAME_HEADER_BYTES: usize = 7;
const V1_PLAIN: u8 = 0;
const V1_LZ4: u8 = 1;
pub(super) const PLAIN: u8 = 2;
pub(super) const LZ4: u8 = 3;

/// No real block's keys come near this size. A malformed block could otherwise make the decoder
/// allocate gigabytes.
const MAX_DECODED_KEY_BYTES: usize = 4 << 20;

/// Why a block can't be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A checksum, a length or the padding is wrong.
    Checksum,
    Malformed,
    /// The frame's form or an entry's kind is unknown. The checksum is right, so a later release wrote the
    /// block.
    UnknownKind,
}

impl Fault {
    /// The error for a block whose frame starts at `offset`.
    #[cold]
    pub fn at(self, file: &FileReader, offset: u64) -> Error {
        match self {
            Self::Checksum => file.damaged(offset, "a data block's checksum is wrong"),
            Self::Malformed => file.damaged(offset, "a data block is malformed"),
            Self::UnknownKind => HEADER.too_new(&file.path),
        }
    }
}

/// The frame's length in `header`, or `None` if the length or the form is impossible. Salvage (like
/// LevelDB's `RepairDB`) uses this to walk a table that has lost its index.
pub(crate) fn frame_len(header: &[u8]) -> Option<u64> {
    let lengths = (FRAME_HEADER_BYTES + CRC_BYTES) as u64..1 << 32;
    Some(LittleEndian::read_u48(header))
        .filter(|len| header[FRAME_HEADER_BYTES - 1] <= LZ4 && lengths.contains(len))
}

/// Returns `None` for a plain frame. The caller reads that block in place, and must verify its checksums.
/// For any other form, checks the whole frame and returns the block, decompressed and in the present
/// layout.
#[inline(always)]
pub(crate) fn unpack(frame: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
    let header = frame.first_chunk::<FRAME_HEADER_BYTES>();
    let header = header.filter(|header| LittleEndian::read_u48(*header) == frame.len() as u64);
    let form = header.ok_or(Fault::Checksum)?[FRAME_HEADER_BYTES - 1];
    if form == PLAIN {
        return Ok(None);
    }
    let stored = strip_checksum(frame).and_then(|frame| frame.get(FRAME_HEADER_BYTES..));
    let stored = stored.ok_or(Fault::Checksum)?;
    let block = match form {
        LZ4 => decompress(stored),
        V1_PLAIN => upgrade(stored),
        V1_LZ4 => decompress(stored).and_then(|block| upgrade(&block)),
        _ => return Err(Fault::UnknownKind),
    };
    block.ok_or(Fault::Malformed).map(Some)
}

/// Lays a block of version 1 out as one restart interval. It has been checked, so its new checksums stay 0.
fn upgrade(block: &[u8]) -> Option<Vec<u8>> {
    /// The restart array's length (12), the first key's length (0), the prefix length (0), the interval
    /// count (1) and the width (8). The interval's end follows.
    const ONE_INTERVAL: &[u8] = &[12, 0, 0, 1, 8];
    let (rest, trailer) = block.split_last_chunk::<4>()?;
    let [count, padding] = [0, 2].map(|at| usize::from(LittleEndian::read_u16(&trailer[at..])));
    let entries = &rest[..rest.len().checked_sub(2 * count + padding)?];
    let end = ((entries.len() + CRC_BYTES) as u64).to_le_bytes();
    Some([ONE_INTERVAL, &end, &[0; CRC_BYTES], entries, &[0; CRC_BYTES]].concat())
}

/// Checks every byte of the frame that `file` has in `range`, and decodes all its entries. There is at
/// least one.
pub(crate) fn read_entries(file: &FileReader, range: Range<u64>) -> Result<Buffer, Error> {
    let frame = file.read_at(range.start, range.end - range.start)?;
    let decode = || {
        let unpacked = unpack(&frame)?;
        let is_checked = unpacked.is_some();
        let bytes = unpacked.unwrap_or_else(|| frame[FRAME_HEADER_BYTES..].into());
        let restarts = RestartArray::parse(&bytes, 0..bytes.len(), is_checked)?.check(&bytes)?;
        let mut buffer = Buffer { block: Some(bytes.into()), ..Buffer::default() };
        restarts.decode(0..restarts.count, None, &mut buffer)?;
        if buffer.slots.is_empty() { Err(Fault::Malformed) } else { Ok(buffer) }
    };
    decode().map_err(|fault: Fault| fault.at(file, range.start))
}

/// A restart array's abbreviated key: the first 4 bytes of `key` as a number.
pub(super) fn abbreviate_short(key: &[u8]) -> u32 {
    (abbreviate(key) >> 32) as u32
}

/// What a block holds of a key, for a reader at some sequence.
pub(crate) enum Found<'a> {
    /// The newest entry that is no newer than that sequence.
    Entry(Entry<'a>),
    /// Only entries that were written later.
    TooNew,
    Nothing,
}

/// A block's restart array, as offsets into the `bytes` that each method takes. Those are the block
/// itself, or the whole memory-mapped file that it lies in.
#[derive(Clone, Default)]
pub(crate) struct RestartArray {
    /// Whether these very bytes have been checked. If not, each part's checksum is verified when it is used.
    is_checked: bool,
    /// The number of intervals.
    pub count: usize,
    first_key: Range<usize>,
    prefix_len: usize,
    /// Where the intervals' ends are stored, and the bytes that each takes.
    ends: usize,
    width: usize,
    abbreviated: Range<usize>,
    /// The intervals, and the padding after them.
    intervals: Range<usize>,
}

impl RestartArray {
    /// Parses the front of the `block` in `bytes`.
    #[inline(always)]
    pub fn parse(bytes: &[u8], block: Range<usize>, is_checked: bool) -> Result<Self, Fault> {
        // A length that leads out of the block is damage like any other.
        let mut reader = Reader(&bytes[block.clone()]);
        let array = reader.slice().ok_or(Fault::Checksum)?;
        reader.take(CRC_BYTES).ok_or(Fault::Checksum)?;
        let intervals = block.end - reader.0.len()..block.end;
        if !is_checked {
            strip_checksum(&bytes[block.start..intervals.start]).ok_or(Fault::Checksum)?;
        }
        Self::parse_fields(Reader(array), intervals, is_checked).ok_or(Fault::Malformed)
    }

    /// `fields` are the restart array, which its checksum and then the `intervals` follow.
    #[inline(always)]
    fn parse_fields(mut fields: Reader, intervals: Range<usize>, is_checked: bool) -> Option<Self> {
        let end = intervals.start - CRC_BYTES;
        let key_len = fields.slice()?.len();
        let first_key = end - fields.0.len() - key_len..end - fields.0.len();
        let prefix_len = fields.usize()?;
        let count = fields.usize().filter(|&count| count > 0)?;
        let width = fields.u8().filter(|width| matches!(width, 2 | 8))?.into();
        let ends = end - fields.0.len();
        fields
            .take(count.checked_mul(width)?)
            .filter(|_| [0, 4 * (count - 1)].contains(&fields.0.len()))?;
        let abbreviated = end - fields.0.len()..end;
        Some(Self { is_checked, count, first_key, prefix_len, ends, width, abbreviated, intervals })
    }

    /// Where interval `number` starts, or with `count` where the last one ends.
    #[inline(always)]
    pub fn offset(&self, bytes: &[u8], number: usize) -> usize {
        let Some(before) = number.checked_sub(1) else { return self.intervals.start };
        let stored = &bytes[self.ends + before * self.width..];
        let offset = match self.width {
            2 => LittleEndian::read_u16(stored).into(),
            _ => LittleEndian::read_u64(stored) as usize,
        };
        self.intervals.start.saturating_add(offset)
    }

    /// The stored bytes of some intervals, with their checksums, unless their offsets are malformed. This
    /// verifies nothing.
    #[inline(always)]
    pub fn stored<'a>(&self, bytes: &'a [u8], numbers: Range<usize>) -> Option<&'a [u8]> {
        let range = self.offset(bytes, numbers.start)..self.offset(bytes, numbers.end);
        bytes[..self.intervals.end].get(range)
    }

    /// Verifies an interval's checksum, unless `is_checked` is set, and returns its entries.
    #[inline(always)]
    fn interval<'a>(&self, bytes: &'a [u8], number: usize) -> Result<&'a [u8], Fault> {
        let stored = self.stored(bytes, number..number + 1).ok_or(Fault::Malformed)?;
        match self.is_checked {
            false => strip_checksum(stored).ok_or(Fault::Checksum),
            true => Ok(&stored[..stored.len().saturating_sub(CRC_BYTES)]),
        }
    }

    /// Checks every byte of the block, so that later reads of the same bytes need not.
    pub fn check(&self, bytes: &[u8]) -> Result<Self, Fault> {
        (0..self.count).try_for_each(|number| self.interval(bytes, number).map(drop))?;
        let padding = &bytes[self.offset(bytes, self.count)..self.intervals.end];
        let is_zero = padding.iter().fold(0, |any, byte| any | byte) == 0;
        is_zero.then_some(Self { is_checked: true, ..self.clone() }).ok_or(Fault::Checksum)
    }

    /// Whether the intervals have to be read as one, because a key may span them.
    pub fn is_indivisible(&self) -> bool {
        self.abbreviated.is_empty()
    }

    /// The intervals that a cursor reads from `key` on, going in `direction`. With no key, that is all.
    #[inline(always)]
    pub fn intervals_from(
        &self,
        bytes: &[u8],
        key: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Range<usize>, Fault> {
        let Some(key) = key else { return Ok(0..self.count) };
        Ok(match (self.seek(bytes, &mut KeySearch { key, matched: 0 })?, direction) {
            (Some(found), Direction::Forward) => found..self.count,
            (Some(found), Direction::Backward) if !self.is_indivisible() => 0..found + 1,
            (None, Direction::Backward) => 0..0,
            _ => 0..self.count,
        })
    }

    /// Finds the last interval whose first key is not greater than `search.key`. Returns `None` if the
    /// block starts after that key. `search.matched` must be 0. On return, `search` has been compared with
    /// the block's first key.
    #[inline(always)]
    fn seek(&self, bytes: &[u8], search: &mut KeySearch) -> Result<Option<usize>, Fault> {
        if search.compare_next(0, &bytes[self.first_key.clone()]).is_gt() {
            return Ok(None);
        }
        let abbreviated: &[[u8; 4]] = bytes[self.abbreviated.clone()].as_chunks().0;
        if search.matched < self.prefix_len {
            return Ok(Some(abbreviated.len()));
        }
        let target = abbreviate_short(&search.key[self.prefix_len..]);
        let mut low = abbreviated.partition_point(|&other| u32::from_be_bytes(other) < target);
        let equal = abbreviated[low..].iter().take_while(|&&it| it == target.to_be_bytes());
        // Where the abbreviations tie, the intervals' whole first keys decide.
        let mut high = low + equal.count();
        while low < high {
            let middle = (low + high).div_ceil(2);
            let (shared, first) = next_entry(&mut Reader(self.interval(bytes, middle)?))?;
            let is_after = search.clone().compare_next(shared, first.key).is_gt();
            if is_after { high = middle - 1 } else { low = middle }
        }
        Ok(Some(low))
    }

    /// Finds the newest entry of `key` that is no newer than `sequence`.
    #[inline(always)]
    pub fn find<'a>(
        &self,
        bytes: &'a [u8],
        key: &'a [u8],
        sequence: Sequence,
    ) -> Result<Found<'a>, Fault> {
        let mut search = KeySearch { key, matched: 0 };
        let Some(first) = self.seek(bytes, &mut search)? else { return Ok(Found::Nothing) };
        let mut found = Found::Nothing;
        for number in first..if self.is_indivisible() { self.count } else { first + 1 } {
            let (mut rest, mut search) = (Reader(self.interval(bytes, number)?), search.clone());
            while !rest.is_empty() {
                let (shared, entry) = next_entry(&mut rest)?;
                match search.compare_next(shared, entry.key) {
                    Ordering::Less => {}
                    Ordering::Greater => return Ok(found),
                    Ordering::Equal if entry.sequence > sequence => found = Found::TooNew,
                    Ordering::Equal => return Ok(Found::Entry(Entry { key, ..entry })),
                }
            }
        }
        Ok(found)
    }

    /// Decodes some intervals of the buffer's `block` into that empty buffer, in ascending order. Values stay
    /// where they are. Given a `sequence`, it keeps only each key's newest entry up to that.
    #[inline(always)]
    pub fn decode(
        &self,
        numbers: Range<usize>,
        sequence: Option<Sequence>,
        Buffer { slots, long_keys, block, .. }: &mut Buffer,
    ) -> Result<(), Fault> {
        let bytes = block.as_deref().unwrap_or_default();
        let range_of = |part: &[u8]| {
            let start = part.as_ptr().addr() - bytes.as_ptr().addr();
            start..start + part.len()
        };
        long_keys.clear();
        let first_key = next_key(Key::default(), 0, bytes, self.first_key.clone(), long_keys)?;
        let (is_newest_only, max_sequence) =
            (sequence.is_some(), sequence.unwrap_or(Sequence::MAX));
        let mut is_key_done = false;
        slots.reserve(8);
        for number in numbers {
            let (mut rest, mut key) = (Reader(self.interval(bytes, number)?), first_key);
            while !rest.is_empty() {
                let (shared, Entry { key: unshared, value, sequence }) = next_entry(&mut rest)?;
                if !unshared.is_empty() || shared != key.len {
                    key = next_key(key, shared, bytes, range_of(unshared), long_keys)?;
                    is_key_done = false;
                }
                if !is_key_done && sequence <= max_sequence {
                    let (kind, value) = (Some(value.kind), range_of(value.bytes));
                    slots.push(Slot { key, kind, value, sequence });
                    is_key_done = is_newest_only;
                }
            }
        }
        Ok(())
    }
}

/// Decodes the key that has `shared` bytes of the `last` key, and then the `rest`, which lies in `bytes`.
#[inline(always)]
fn next_key(
    last: Key,
    shared: usize,
    bytes: &[u8],
    rest: Range<usize>,
    long_keys: &mut Vec<u8>,
) -> Result<Key, Fault> {
    if shared > last.len {
        return Err(Fault::Malformed);
    }
    let mut key = Key { len: shared + (rest.end - rest.start), ..last };
    // `new` starts `shared` bytes before `rest`, so that `rest` has the same offset in `new` as in the key.
    // Every shared byte was decoded from an earlier part of `bytes`, so the subtraction can't underflow.
    match bytes[rest.start - shared..].first_chunk::<SHORT_KEY_BYTES>() {
        Some(new) if last.len <= SHORT_KEY_BYTES && key.len <= SHORT_KEY_BYTES => {
            // Keep the first `shared` bytes, and take the others from `new`. This compiles to vector code.
            let masks = [[0; SHORT_KEY_BYTES], [!0; SHORT_KEY_BYTES]].as_flattened();
            let mask = &masks[SHORT_KEY_BYTES - shared..][..SHORT_KEY_BYTES];
            (0..SHORT_KEY_BYTES).for_each(|i| key.short[i] ^= (key.short[i] ^ new[i]) & mask[i]);
        }
        _ => {
            std::hint::cold_path();
            // Put the key together in `long_keys`. If it is short after all, it is copied from there.
            key.start = reserve_for_entries(long_keys);
            if key.start + key.len > MAX_DECODED_KEY_BYTES {
                return Err(Fault::Malformed);
            }
            match last.len {
                ..=SHORT_KEY_BYTES => long_keys.extend_from_slice(&{ last.short }[..shared]),
                _ => long_keys.extend_from_within(last.start..last.start + shared),
            }
            long_keys.extend_from_slice(&bytes[rest]);
            if key.len <= SHORT_KEY_BYTES {
                long_keys.extend([0; SHORT_KEY_BYTES]);
                key.short = *long_keys[key.start..].first_chunk().expect("it is padded");
            }
        }
    }
    Ok(key)
}

/// Decodes an interval's next entry. Returns how many bytes its key shares, and the entry with the rest.
#[inline(always)]
fn next_entry<'a>(interval: &mut Reader<'a>) -> Result<(usize, Entry<'a>), Fault> {
    let shared = interval.usize().ok_or(Fault::Malformed)?;
    let start = interval.0;
    let entry = Entry::decode(interval).ok_or_else(|| match start.first() {
        Some(&kind) if Kind::from_byte(kind).is_none() => Fault::UnknownKind,
        _ => Fault::Malformed,
    })?;
    Ok((shared, entry))
}

/// Compares ascending, prefix-compressed keys with one target key, without rebuilding them.
#[derive(Clone)]
struct KeySearch<'a> {
    key: &'a [u8],
    /// How many bytes the previous key had in common with the target.
    matched: usize,
}

impl KeySearch<'_> {
    /// Compares the next key with the target. No earlier key was greater than the target.
    ///
    /// Say that the target is "lisbon", and "lima" matched 2 bytes. "limoges" shares 3 with "lima", so it has
    /// the same "m" and is too small as well.
    #[inline(always)]
    fn compare_next(&mut self, shared: usize, rest: &[u8]) -> Ordering {
        if shared > self.matched {
            return Ordering::Less;
        }
        let common = common_prefix_len(rest, &self.key[shared..]);
        self.matched = shared + common;
        rest.get(common).cmp(&self.key.get(self.matched))
    }
}
