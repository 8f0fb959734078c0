//! A write, and the entry that it becomes once it has a sequence number.
//!
//! ```text
//! write   kind u8 (0 tombstone, 1 value) | key length varint | value length varint | key | value
//! entry   write | sequence varint
//! ```
//!
//! The log holds writes; memtables and tables hold entries, ordered by key and then newest first.

use crate::codec::{Reader, put_varint, varint_len};

/// A write's place in the store's history. The first write is 1.
pub(crate) type Sequence = u64;

const TOMBSTONE: u8 = 0;
const VALUE: u8 = 1;

/// A put, or with no value a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Write<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Write<'a> {
    #[inline]
    pub fn encoded_len(&self) -> usize {
        let (key, value) = (self.key.len(), self.value.map_or(0, <[u8]>::len));
        1 + varint_len(key as u64) + varint_len(value as u64) + key + value
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let value = self.value.unwrap_or_default();
        out.push(if self.value.is_some() { VALUE } else { TOMBSTONE });
        put_varint(out, self.key.len() as u64);
        put_varint(out, value.len() as u64);
        out.extend_from_slice(self.key);
        out.extend_from_slice(value);
    }

    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        let (kind, key_len, value_len) = (reader.u8()?, reader.usize()?, reader.usize()?);
        let (key, value) = (reader.take(key_len)?, reader.take(value_len)?);
        match kind {
            VALUE => Some(Self { key, value: Some(value) }),
            TOMBSTONE if value.is_empty() => Some(Self { key, value: None }),
            _ => None,
        }
    }

    /// The writes that `bytes` hold, up to the first malformed one.
    pub fn decode_all(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut reader = Reader(bytes);
        std::iter::from_fn(move || Self::decode(&mut reader))
    }

    #[inline]
    pub fn at(self, sequence: Sequence) -> Entry<'a> {
        Entry { key: self.key, value: self.value, sequence }
    }
}

/// One version of a key. With no value it is a tombstone, which hides the older versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    pub sequence: Sequence,
}

impl<'a> Entry<'a> {
    #[inline]
    fn write(&self) -> Write<'a> {
        Write { key: self.key, value: self.value }
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.write().encoded_len() + varint_len(self.sequence)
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
