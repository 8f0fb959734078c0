//! An entry: one version of a key, with its sequence number and its value or tombstone.
//!
//! ```text
//! entry         kind u8 | key length varint | value length varint | key | value | sequence varint
//! blob handle   file number u64 | offset u64 | stored length u32 | length u32 | CRC32 of the stored bytes u32
//! ```
//!
//! Memtables and tables order entries by key, and then newest first. They carry a [`Value`] as
//! bytes. Only this file knows what the bytes of each [`Kind`] mean.

use std::time::{Duration, SystemTime};

use bytes::BufMut;

use super::codec::{Reader, put_varint, varint_len};

/// A write's position in the store's history. The first write has sequence number 1.
pub(crate) type Sequence = u64;
/// Nanoseconds since 1970 began, in UTC.
pub(crate) type Time = u64;

/// Times before 1970 and after 2554 become those limits.
pub(crate) fn time_of(time: SystemTime) -> Time {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(Time::MAX)
}

pub(crate) fn system_time_of(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(time)
}

const DEADLINE_BYTES: usize = size_of::<Time>();
const HANDLE_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// The key was deleted. There are no bytes.
    Tombstone = 0,
    /// The bytes are the user's value.
    Inline = 1,
    /// `deadline u64 | user's value`. From its deadline on, the entry acts as a tombstone.
    InlineExpiring = 2,
    /// The bytes are a [`BlobHandle`].
    Blob = 3,
    /// `deadline u64 | blob handle`.
    BlobExpiring = 4,
}

impl Kind {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Tombstone, Self::Inline, Self::InlineExpiring, Self::Blob, Self::BlobExpiring]
            .into_iter()
            .find(|&kind| kind as u8 == byte)
    }
}

/// Where a large value lies in its blob file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlobHandle {
    pub file: u64,
    pub offset: u64,
    /// Less than `len` if the value is compressed.
    pub stored_len: u32,
    pub len: u32,
    pub crc: u32,
}

impl BlobHandle {
    /// The offset at which the stored value ends.
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.stored_len.into())
    }
}

/// An entry's value as it is stored: the user's bytes, a blob handle or a tombstone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub const TOMBSTONE: Self = Self { kind: Kind::Tombstone, bytes: &[] };

    pub fn new(bytes: &'a [u8]) -> Self {
        Self { kind: Kind::Inline, bytes }
    }

    /// An inline value that may have a deadline. `buffer` holds the stored bytes if it has one.
    pub fn with_deadline(bytes: &'a [u8], deadline: Option<Time>, buffer: &'a mut Vec<u8>) -> Self {
        let Some(deadline) = deadline else { return Self::new(bytes) };
        *buffer = [&deadline.to_le_bytes(), bytes].concat();
        Self { kind: Kind::InlineExpiring, bytes: buffer }
    }

    /// A blob handle that may have a deadline. `buffer` holds the stored bytes.
    pub fn of_blob(handle: BlobHandle, deadline: Option<Time>, buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        for number in deadline.into_iter().chain([handle.file, handle.offset]) {
            buffer.put_u64_le(number);
        }
        for number in [handle.stored_len, handle.len, handle.crc] {
            buffer.put_u32_le(number);
        }
        Self { kind: deadline.map_or(Kind::Blob, |_| Kind::BlobExpiring), bytes: buffer }
    }

    /// Returns `None` if the kind is unknown, or if the length is wrong for that kind.
    pub fn decode(kind: u8, bytes: &'a [u8]) -> Option<Self> {
        let kind = Kind::from_byte(kind)?;
        let is_well_formed = match kind {
            Kind::Tombstone => bytes.is_empty(),
            Kind::Inline => true,
            Kind::InlineExpiring => bytes.len() >= DEADLINE_BYTES,
            Kind::Blob => bytes.len() == HANDLE_BYTES,
            Kind::BlobExpiring => bytes.len() == DEADLINE_BYTES + HANDLE_BYTES,
        };
        is_well_formed.then_some(Self { kind, bytes })
    }

    pub fn is_tombstone(self) -> bool {
        self.kind == Kind::Tombstone
    }

    #[inline]
    pub fn deadline(self) -> Option<Time> {
        match self.kind {
            Kind::Tombstone | Kind::Inline | Kind::Blob => None,
            Kind::InlineExpiring | Kind::BlobExpiring => Reader(self.bytes).u64(),
        }
    }

    /// The user's bytes, expired or not, if they are stored here.
    #[inline]
    pub fn inline(self) -> Option<&'a [u8]> {
        match self.kind {
            Kind::Tombstone | Kind::Blob | Kind::BlobExpiring => None,
            Kind::Inline => Some(self.bytes),
            Kind::InlineExpiring => Some(&self.bytes[DEADLINE_BYTES..]),
        }
    }

    /// Where the user's bytes are, if a blob file has them.
    #[inline]
    pub fn blob(self) -> Option<BlobHandle> {
        let mut reader = match self.kind {
            Kind::Tombstone | Kind::Inline | Kind::InlineExpiring => return None,
            Kind::Blob => Reader(self.bytes),
            Kind::BlobExpiring => Reader(&self.bytes[DEADLINE_BYTES..]),
        };
        let (file, offset) = (reader.u64()?, reader.u64()?);
        let (stored_len, len, crc) = (reader.u32()?, reader.u32()?, reader.u32()?);
        Some(BlobHandle { file, offset, stored_len, len, crc })
    }

    /// The length of the user's bytes, wherever they are.
    pub fn user_len(self) -> usize {
        self.inline().map_or_else(|| self.blob().map_or(0, |blob| blob.len as usize), <[u8]>::len)
    }
}

/// Appends a kind and two byte strings. An entry starts with this, and an op in the log is just this.
#[inline]
pub(crate) fn put_pair(out: &mut Vec<u8>, kind: u8, key: &[u8], value: &[u8]) {
    out.push(kind);
    put_varint(out, key.len() as u64);
    put_varint(out, value.len() as u64);
    out.extend_from_slice(key);
    out.extend_from_slice(value);
}

pub(crate) fn pair_len(key: &[u8], value: &[u8]) -> usize {
    1 + varint_len(key.len() as u64) + varint_len(value.len() as u64) + key.len() + value.len()
}

#[inline(always)]
pub(crate) fn read_pair<'a>(reader: &mut Reader<'a>) -> Option<(u8, &'a [u8], &'a [u8])> {
    let (kind, key_len, value_len) = match *reader.0 {
        // Most lengths take one byte.
        [kind, key_len @ ..0x80, value_len @ ..0x80, ref rest @ ..] => {
            reader.0 = rest;
            (kind, key_len.into(), value_len.into())
        }
        _ => (reader.u8()?, reader.usize()?, reader.usize()?),
    };
    Some((kind, reader.take(key_len)?, reader.take(value_len)?))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    pub sequence: Sequence,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn encoded_len(&self) -> usize {
        pair_len(self.key, self.value.bytes) + varint_len(self.sequence)
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_pair(out, self.value.kind as u8, self.key, self.value.bytes);
        put_varint(out, self.sequence);
    }

    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        let (kind, key, bytes) = read_pair(reader)?;
        let value = if kind == Kind::Inline as u8 {
            Value::new(bytes)
        } else {
            Value::decode(kind, bytes)?
        };
        Some(Self { key, value, sequence: reader.varint()? })
    }
}

/// The point in history that a reader sees: the writes up to `sequence`, with deadlines judged at `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadPoint {
    pub sequence: Sequence,
    pub time: Time,
}

/// Why a key is absent, although the store holds an entry for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HiddenBy {
    /// The entry says that the key was deleted.
    Tombstone,
    /// The value's deadline has passed.
    Deadline,
    /// A range that holds the key was deleted after the entry was written: a range tombstone covers it.
    RangeDelete,
}

impl ReadPoint {
    /// The one rule for what a reader sees. `entry` is its key's newest entry at this read point, and
    /// `range_deleted_at` the sequence of the newest range tombstone over that key, or 0. If the entry
    /// is hidden, the key is absent: an older entry never shows through.
    pub fn hidden_by(self, entry: Entry, range_deleted_at: Sequence) -> Option<HiddenBy> {
        if range_deleted_at > entry.sequence {
            Some(HiddenBy::RangeDelete)
        } else if entry.value.is_tombstone() {
            Some(HiddenBy::Tombstone)
        } else if entry.value.deadline().is_some_and(|deadline| deadline <= self.time) {
            Some(HiddenBy::Deadline)
        } else {
            None
        }
    }
}
