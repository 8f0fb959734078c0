//! The operations in a write batch, which are also the contents of a log record.
//!
//! ```text
//! op                kind u8 | length of a varint | length of b varint | a | b
//! put or delete     kinds 0 to 4: a is the key and b the value, as in `entry.rs`
//! range tombstone   kind 128: a is the start, and b the end, or nothing for no end
//! keyspace tag      kind 129: a is `id varint | name slice`, the keyspace of the ops that follow
//! ```
//!
//! A record starts in the default keyspace. Each op but a keyspace tag takes one sequence number.

use super::codec::{Reader, put_slice, put_varint};
use super::entry::{Value, pair_len, put_pair, read_pair};
use super::{KEYSPACE_NAME_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::error::{Error, Result};

const RANGE_TOMBSTONE: u8 = 128;
const KEYSPACE_TAG: u8 = 129;

/// How files name a keyspace. The default keyspace has id 0 and an empty name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyspaceId {
    /// Ids are never reused, so a new keyspace can't inherit the writes of a dropped one of its name.
    pub id: u64,
    pub name: String,
}

impl KeyspaceId {
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.id);
        put_slice(out, self.name.as_bytes());
    }

    pub fn decode(reader: &mut Reader) -> Option<Self> {
        decode_keyspace(reader).map(|(id, name)| Self { id, name: name.into() })
    }

    /// The error for any use of this keyspace after it was dropped.
    pub fn dropped(&self) -> Error {
        Error::KeyspaceDropped { name: self.name.clone() }
    }

    /// Appends the tag which says that the following ops belong to this keyspace.
    pub fn put_tag(&self, out: &mut Vec<u8>) {
        let mut encoded = Vec::with_capacity(16 + self.name.len());
        self.encode(&mut encoded);
        put_pair(out, KEYSPACE_TAG, &encoded, &[]);
    }
}

fn decode_keyspace<'a>(reader: &mut Reader<'a>) -> Option<(u64, &'a str)> {
    let (id, name) = (reader.varint()?, str::from_utf8(reader.slice()?).ok()?);
    let is_valid =
        if id == 0 { name.is_empty() } else { KEYSPACE_NAME_BYTES.contains(&name.len()) };
    is_valid.then_some((id, name))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'a> {
    /// A put, or with a tombstone for its value a delete.
    Put { key: &'a [u8], value: Value<'a> },
    /// The range is never empty.
    DeleteRange { start: &'a [u8], end: Option<&'a [u8]> },
}

impl<'a> Op<'a> {
    fn pair(self) -> (u8, &'a [u8], &'a [u8]) {
        match self {
            Self::Put { key, value } => (value.kind as u8, key, value.bytes),
            Self::DeleteRange { start, end } => (RANGE_TOMBSTONE, start, end.unwrap_or_default()),
        }
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        let (kind, a, b) = self.pair();
        put_pair(out, kind, a, b);
    }

    #[inline]
    pub fn encoded_len(self) -> usize {
        let (_, a, b) = self.pair();
        pair_len(a, b)
    }

    /// The name, length and limit of each of the op's two byte strings, as the user gave them.
    pub fn sizes(self) -> [(&'static str, usize, usize); 2] {
        match self {
            Self::Put { key, value } => {
                [("key", key.len(), MAX_KEY_BYTES), ("value", value.user_len(), MAX_VALUE_BYTES)]
            }
            // A range that includes the longest key ends at its successor, which is one byte longer.
            Self::DeleteRange { start, end } => [start, end.unwrap_or_default()]
                .map(|key| ("end of the range", key.len(), MAX_KEY_BYTES + 1)),
        }
    }

    pub fn check_sizes(self) -> Result<()> {
        let mut sizes = self.sizes().into_iter();
        sizes.try_for_each(|(what, bytes, limit)| Error::check_size(what, bytes, limit))
    }
}

/// Decodes the ops of a record. It stops at the end, or before the first op that is malformed or of
/// an unknown kind.
pub(crate) struct Ops<'a> {
    rest: Reader<'a>,
    /// The id and name of the keyspace that the last op belongs to.
    pub keyspace: (u64, &'a str),
}

impl<'a> Ops<'a> {
    pub fn new(record: &'a [u8]) -> Self {
        Self { rest: Reader(record), keyspace: (0, "") }
    }

    /// Whether every byte has been decoded.
    pub fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for Ops<'a> {
    /// An op, and the id of its keyspace.
    type Item = (u64, Op<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut rest = self.rest;
        let op = loop {
            match read_pair(&mut rest)? {
                (KEYSPACE_TAG, tag, _) => self.keyspace = decode_keyspace(&mut Reader(tag))?,
                (RANGE_TOMBSTONE, start, []) => break Op::DeleteRange { start, end: None },
                (RANGE_TOMBSTONE, start, end) if start < end => {
                    break Op::DeleteRange { start, end: Some(end) };
                }
                (kind, key, bytes) => break Op::Put { key, value: Value::decode(kind, bytes)? },
            }
        };
        self.rest = rest;
        Some((self.keyspace.0, op))
    }
}
