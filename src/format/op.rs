//! What a log record holds: writes, range deletes, and switches to another keyspace.
//!
//! ```text
//! op             kind u8 | length of a varint | length of b varint | a | b
//! write          a is the key and b the content, as in `entry.rs`
//! range delete   kind 128; a is the first key, and b the end, or nothing for no end
//! keyspace       kind 129; a is the keyspace of the ops that follow
//! ```
//!
//! A record starts in the unnamed keyspace. Each write and range delete takes one sequence number.

use std::iter::from_fn;

use super::codec::{Pair, Reader};
use super::entry::{Content, Kind, Write};
use super::keyspace::Keyspace;

const DELETE_RANGE: u8 = 128;
const KEYSPACE: u8 = 129;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'a> {
    Write(Write<'a>),
    /// The range is not empty.
    DeleteRange {
        start: &'a [u8],
        end: Option<&'a [u8]>,
    },
    /// An encoded [`Keyspace`].
    Keyspace(&'a [u8]),
}

impl<'a> Op<'a> {
    #[inline]
    pub fn pair(self) -> Pair<'a> {
        match self {
            Self::Write(write) => write.pair(),
            Self::DeleteRange { start, end } => {
                Pair { kind: DELETE_RANGE, a: start, b: end.unwrap_or_default() }
            }
            Self::Keyspace(keyspace) => Pair { kind: KEYSPACE, a: keyspace, b: &[] },
        }
    }

    /// `None` if it is malformed, or of a kind that this release doesn't know.
    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Option<Self> {
        let Pair { kind, a, b } = Pair::decode(reader)?;
        match kind {
            DELETE_RANGE if b.is_empty() => Some(Self::DeleteRange { start: a, end: None }),
            DELETE_RANGE => (a < b).then_some(Self::DeleteRange { start: a, end: Some(b) }),
            KEYSPACE => Keyspace::decode(&mut Reader(a)).map(|_| Self::Keyspace(a)),
            _ => {
                let content = Content::checked(Kind::from_byte(kind)?, b)?;
                content.place().is_none().then_some(Self::Write(Write { key: a, content }))
            }
        }
    }

    /// The ops that `bytes` hold, up to the first malformed one.
    #[inline]
    pub fn decode_all(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut reader = Reader(bytes);
        from_fn(move || Self::decode(&mut reader))
    }

    /// How many sequence numbers the ops in `bytes` take.
    pub fn count_sequences(bytes: &[u8]) -> u64 {
        Op::decode_all(bytes).filter(|op| !matches!(op, Op::Keyspace(_))).count() as u64
    }
}

/// Says that the ops after it belong to `keyspace`.
pub(crate) fn put_keyspace(keyspace: &Keyspace, out: &mut Vec<u8>) {
    let mut encoded = Vec::new();
    keyspace.encode(&mut encoded);
    Op::Keyspace(&encoded).pair().encode(out);
}

/// Cuts a well-formed record at its switches, into stretches of one keyspace's ops.
pub(crate) fn by_keyspace(mut record: &[u8]) -> impl Iterator<Item = (Keyspace, &[u8])> {
    from_fn(move || {
        let (mut reader, mut keyspace) = (Reader(record), Keyspace::default());
        if let Op::Keyspace(encoded) = Op::decode(&mut reader)? {
            (keyspace, record) = (Keyspace::decode(&mut Reader(encoded))?, reader.0);
        }
        while reader.0.first().is_some_and(|&kind| kind != KEYSPACE) {
            Op::decode(&mut reader)?;
        }
        Some((keyspace, record.split_off(..record.len() - reader.0.len())?))
    })
}
