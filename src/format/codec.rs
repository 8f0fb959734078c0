//! Numbers, byte strings, checksums and file headers as they are stored. All integers are little-endian.
//!
//! ```text
//! varint        7 bits a byte, lowest first; the top bit says that more follow
//! slice         length varint | bytes
//! checksummed   bytes | CRC32 of them, u32
//! file header   checksummed(magic number, 8 bytes | format version u32)
//! ```
//!
//! A file header has a checksum of its own, so that a flipped bit is not taken for a newer version.

use std::path::Path;

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;

use crate::error::{Error, Result};

pub(crate) const CRC_BYTES: usize = 4;
const MAX_VARINT_BYTES: usize = 10;

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

pub(crate) fn put_slice(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends the checksum of `out[start..]`.
pub(crate) fn put_checksum(out: &mut Vec<u8>, start: usize) {
    let crc = crc32fast::hash(&out[start..]);
    out.put_u32_le(crc);
}

/// Returns the bytes before the trailing checksum, or `None` if it does not match them.
#[inline]
pub(crate) fn strip_checksum(checksummed: &[u8]) -> Option<&[u8]> {
    let (bytes, crc) = checksummed.split_last_chunk::<CRC_BYTES>()?;
    (crc32fast::hash(bytes) == u32::from_le_bytes(*crc)).then_some(bytes)
}

/// Decodes values from the front of untrusted bytes. Each method returns `None` if the bytes have
/// run out or are malformed.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.take(4).map(LittleEndian::read_u32)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.take(8).map(LittleEndian::read_u64)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let bits = |byte: u8, at: u32| u64::from(byte & 0x7f) << (7 * at);
        let value;
        (value, self.0) = match *self.0 {
            [a @ ..0x80, ref rest @ ..] => (bits(a, 0), rest),
            [a, b @ ..0x80, ref rest @ ..] => (bits(a, 0) | bits(b, 1), rest),
            [a, b, c @ ..0x80, ref rest @ ..] => (bits(a, 0) | bits(b, 1) | bits(c, 2), rest),
            [a, b, c, d @ ..0x80, ref rest @ ..] => {
                (bits(a, 0) | bits(b, 1) | bits(c, 2) | bits(d, 3), rest)
            }
            _ => {
                let len = self.0.iter().take(MAX_VARINT_BYTES).position(|&byte| byte < 0x80)? + 1;
                let (bytes, rest) = self.0.split_at(len);
                (bytes.iter().rfold(0, |value, &byte| value << 7 | bits(byte, 0)), rest)
            }
        };
        Some(value)
    }

    /// Reads a varint that must fit in a `usize`, such as a length.
    #[inline(always)]
    pub fn usize(&mut self) -> Option<usize> {
        self.varint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn slice(&mut self) -> Option<&'a [u8]> {
        let len = self.usize()?;
        self.take(len)
    }
}

pub(crate) const HEADER_BYTES: usize = 16;

/// The header of one kind of file. Each kind has its own format version.
#[derive(Clone, Copy)]
pub(crate) struct FileHeader {
    pub magic: &'static [u8; 8],
    /// The version that this release writes. It reads all versions from 1 up to this one.
    pub version: u32,
}

impl FileHeader {
    pub fn put(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(self.magic);
        out.put_u32_le(self.version);
        put_checksum(out, start);
    }

    /// Checks the header at the front of `bytes`, and returns its version. Errors name `path` and `offset`.
    pub fn check(self, bytes: &[u8], path: &Path, offset: u64) -> Result<u32> {
        let header = bytes.get(..HEADER_BYTES).and_then(strip_checksum).unwrap_or_default();
        let found = header.strip_prefix(self.magic).map_or(0, LittleEndian::read_u32);
        let supported = self.version;
        match found {
            0 => Err(Error::corruption(path, offset, "wrong magic number or version")),
            _ if found <= supported => Ok(found),
            _ => Err(Error::UnsupportedVersion { path: path.into(), found, supported }),
        }
    }

    /// The error for an undamaged file that holds a kind of data which only a later release knows.
    pub fn too_new(self, path: &Path) -> Error {
        let supported = self.version;
        Error::UnsupportedVersion { path: path.into(), found: supported + 1, supported }
    }
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length_are_read_whatever_follows_and_refused_if_cut() {
        for value in (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit, (1 << bit) - 1]) {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value);
            assert_eq!(bytes.len(), varint_len(value));
            assert_eq!(Reader(&bytes[..bytes.len() - 1]).varint(), None);
            for after in [&[][..], &[0; 4], &[0xff; 4]] {
                let bytes = [&bytes, after].concat();
                let mut reader = Reader(&bytes);
                assert_eq!((reader.varint(), reader.0), (Some(value), after));
            }
        }
    }
}
