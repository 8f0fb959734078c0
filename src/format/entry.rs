//! A write, the entry that it becomes once it has a sequence number, and what either holds.
//!
//! ```text
//! write   kind u8 | key length varint | content length varint | key | content
//! entry   write | sequence varint
//! ```
//!
//! The log holds writes; memtables and tables hold entries, ordered by key and then newest first.
//! They all carry a [`Content`] as bytes. Only this file knows what the bytes of each kind mean.

use std::time::{Duration, SystemTime};

use super::codec::{Pair, Reader, put_varint, varint_len};
use super::place::{PLACE_BYTES, Place};

/// A write's place in the store's history. The first write is 1.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// No bytes. It hides the key's older entries.
    Tombstone = 0,
    /// The value.
    Value = 1,
    /// `deadline u64 | value`. From its deadline on, it is as a tombstone.
    Expiring = 2,
    /// The place of a large value. Only tables hold this kind and the next.
    Large = 3,
    /// `deadline u64 | place`.
    LargeExpiring = 4,
}

impl Kind {
    #[inline(always)]
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Tombstone, Self::Value, Self::Expiring, Self::Large, Self::LargeExpiring]
            .into_iter()
            .find(|&kind| kind as u8 == byte)
    }
}

/// What a write or an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Content<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Content<'a> {
    pub const TOMBSTONE: Self = Self { kind: Kind::Tombstone, bytes: &[] };

    pub fn of_value(bytes: &'a [u8]) -> Self {
        Self { kind: Kind::Value, bytes }
    }

    /// A value with a deadline, whose bytes are put together in `buffer`.
    pub fn expiring(value: &[u8], deadline: Time, buffer: &'a mut Vec<u8>) -> Self {
        *buffer = [&deadline.to_le_bytes(), value].concat();
        Self { kind: Kind::Expiring, bytes: buffer }
    }

    /// With the same deadline, but a place instead of its value or place.
    pub fn moved_to(self, place: Place, buffer: &mut Vec<u8>) -> Content<'_> {
        let deadline = self.deadline();
        buffer.clear();
        buffer.extend(deadline.into_iter().flat_map(Time::to_le_bytes));
        place.encode(buffer);
        Content { kind: deadline.map_or(Kind::Large, |_| Kind::LargeExpiring), bytes: buffer }
    }

    /// `None` unless `bytes` suit `kind`.
    #[inline(always)]
    pub fn checked(kind: Kind, bytes: &'a [u8]) -> Option<Self> {
        let is_well_formed = match kind {
            Kind::Tombstone => bytes.is_empty(),
            Kind::Value => true,
            Kind::Expiring => bytes.len() >= DEADLINE_BYTES,
            Kind::Large => bytes.len() == PLACE_BYTES,
            Kind::LargeExpiring => bytes.len() == DEADLINE_BYTES + PLACE_BYTES,
        };
        is_well_formed.then_some(Self { kind, bytes })
    }

    #[inline]
    pub fn is_tombstone(self) -> bool {
        self.kind == Kind::Tombstone
    }

    #[inline]
    pub fn deadline(self) -> Option<Time> {
        match self.kind {
            Kind::Tombstone | Kind::Value | Kind::Large => None,
            Kind::Expiring | Kind::LargeExpiring => Reader(self.bytes).u64(),
        }
    }

    /// The value, expired or not, unless a value file has it. It is the end of the content's bytes.
    #[inline]
    pub fn value(self) -> Option<&'a [u8]> {
        match self.kind {
            Kind::Tombstone | Kind::Large | Kind::LargeExpiring => None,
            Kind::Value => Some(self.bytes),
            Kind::Expiring => Some(&self.bytes[DEADLINE_BYTES..]),
        }
    }

    /// Where the value is, if a value file has it.
    #[inline]
    pub fn place(self) -> Option<Place> {
        match self.kind {
            Kind::Tombstone | Kind::Value | Kind::Expiring => None,
            Kind::Large => Place::decode(Reader(self.bytes)),
            Kind::LargeExpiring => Place::decode(Reader(&self.bytes[DEADLINE_BYTES..])),
        }
    }
}

/// A key, and what is put there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Write<'a> {
    pub key: &'a [u8],
    pub content: Content<'a>,
}

impl<'a> Write<'a> {
    #[inline]
    pub(super) fn pair(&self) -> Pair<'a> {
        Pair { kind: self.content.kind as u8, a: self.key, b: self.content.bytes }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.pair().encode(out);
    }

    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        const VALUE: u8 = Kind::Value as u8;
        // The usual case: a plain value, and lengths of one byte.
        if let [VALUE, key_len @ ..0x80, value_len @ ..0x80, ref rest @ ..] = *reader.0 {
            reader.0 = rest;
            let (key, value) = (reader.take(key_len.into())?, reader.take(value_len.into())?);
            return Some(Self { key, content: Content::of_value(value) });
        }
        let Pair { kind, a: key, b: bytes } = Pair::decode(reader)?;
        Some(Self { key, content: Content::checked(Kind::from_byte(kind)?, bytes)? })
    }

    #[inline]
    pub fn at(self, sequence: Sequence) -> Entry<'a> {
        Entry { key: self.key, content: self.content, sequence }
    }
}

/// What a key held from one write on. A key has an entry for each of its writes that is still kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub content: Content<'a>,
    pub sequence: Sequence,
}

impl<'a> Entry<'a> {
    /// About the space that comes back when it goes.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.own_bytes() + self.content.place().map_or(0, |place| place.len.into())
    }

    /// The same, without what lies in a value file.
    #[inline]
    pub fn own_bytes(&self) -> u64 {
        (self.key.len() + self.content.bytes.len()) as u64
    }

    #[inline]
    fn write(&self) -> Write<'a> {
        Write { key: self.key, content: self.content }
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.write().pair().encoded_len() + varint_len(self.sequence)
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.write().encode(out);
        put_varint(out, self.sequence);
    }

    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Write::decode(reader)?.at(reader.varint()?))
    }
}
