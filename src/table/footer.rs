//! The end of a table, which lists its sections.
//!
//! ```text
//! footer   checksummed(list) | length of the checksummed list u32 | file header
//! list     for each section: kind u8 | required u8 | offset varint | length varint
//! section  checksummed(contents)
//! ```
//!
//! A reader passes over a kind that it doesn't know, unless the section is required. So a later
//! release can add a filter that older ones ignore, or a kind of data that they refuse.

use std::borrow::Cow;

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;

use crate::env::FileReader;
use crate::error::Result;
use crate::format::{FileHeader, HEADER_BYTES, Reader, put_checksum, put_varint, strip_checksum};

pub(crate) const HEADER: FileHeader = FileHeader { magic: b"SKIPSSST", version: 3 };
const TAIL_BYTES: u64 = 4 + HEADER_BYTES as u64;

pub(crate) const PROPERTIES: u8 = 1;
pub(crate) const INDEX: u8 = 2;
pub(crate) const BLOOM: u8 = 3;
/// One section for each plane (bit array) of a Ribbon filter, in order: see `filter/ribbon.rs`.
pub(crate) const RIBBON_PLANE: u8 = 4;
pub(crate) const RANGE_FILTER: u8 = 5;
pub(crate) const WINDOW: u8 = 6;
pub(crate) const SAMPLES: u8 = 7;
/// The newest sequence in each block, as a varint. Scans use them to skip blocks under a range tombstone.
pub(crate) const BLOCK_SEQUENCES: u8 = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    pub kind: u8,
    pub required: bool,
    pub offset: u64,
    /// The length, with the checksum.
    pub len: u64,
}

impl Section {
    pub fn name(&self) -> &'static str {
        match self.kind {
            PROPERTIES => "properties",
            INDEX => "index",
            BLOOM | RIBBON_PLANE => "filter",
            RANGE_FILTER => "range filter",
            WINDOW => "window",
            SAMPLES => "samples",
            BLOCK_SEQUENCES => "sequences",
            _ => "section",
        }
    }

    /// Reads the section, checks it, and returns its contents.
    pub fn read<'a>(&self, file: &'a FileReader) -> Result<Cow<'a, [u8]>> {
        let mut bytes = file.read_at(self.offset, self.len)?;
        let reason = || format!("the checksum of the {} is wrong", self.name());
        let len = strip_checksum(&bytes).ok_or_else(|| file.damaged(self.offset, &reason()))?.len();
        match &mut bytes {
            Cow::Borrowed(bytes) => *bytes = &bytes[..len],
            Cow::Owned(bytes) => bytes.truncate(len),
        }
        Ok(bytes)
    }

    fn decode(reader: &mut Reader) -> Option<Self> {
        let (kind, required) = (reader.u8()?, reader.u8()? != 0);
        Some(Self { kind, required, offset: reader.varint()?, len: reader.varint()? })
    }
}

pub(crate) struct Footer {
    pub version: u32,
    pub offset: u64,
    pub sections: Vec<Section>,
}

impl Footer {
    pub fn encode(sections: &[Section], out: &mut Vec<u8>) {
        let start = out.len();
        for section in sections {
            out.extend([section.kind, section.required.into()]);
            put_varint(out, section.offset);
            put_varint(out, section.len);
        }
        put_checksum(out, start);
        out.put_u32_le((out.len() - start) as u32);
        HEADER.put(out);
    }

    pub fn read(file: &FileReader) -> Result<Self> {
        let tail_offset = file.len.saturating_sub(TAIL_BYTES);
        let tail = file.read_at(tail_offset, TAIL_BYTES)?;
        let version = HEADER.check(&tail[4..], &file.path, tail_offset + 4)?;
        let malformed = || file.damaged(tail_offset, "the footer is malformed");
        let list_len = LittleEndian::read_u32(&tail).into();
        let offset = tail_offset.checked_sub(list_len).ok_or_else(malformed)?;

        // If the length is what is damaged, `offset` may be anywhere, so errors name the tail.
        let list = file.read_at(offset, list_len)?;
        let wrong_checksum = || file.damaged(tail_offset, "the checksum of the footer is wrong");
        let mut reader = Reader(strip_checksum(&list).ok_or_else(wrong_checksum)?);
        let mut sections: Vec<Section> = Vec::new();
        while !reader.is_empty() {
            let after = sections.last().map_or(0, |last| last.offset + last.len);
            let fits =
                |it: &Section| after <= it.offset && it.offset.saturating_add(it.len) <= offset;
            let section = Section::decode(&mut reader).filter(fits).ok_or_else(malformed)?;
            if section.required && !(PROPERTIES..=BLOCK_SEQUENCES).contains(&section.kind) {
                return Err(HEADER.too_new(&file.path));
            }
            sections.push(section);
        }
        Ok(Self { version, offset, sections })
    }

    pub fn of_kind(&self, kind: u8) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(move |section| section.kind == kind)
    }

    /// Reads and decodes the first section of a kind that every table has.
    pub fn decode<T>(
        &self,
        file: &FileReader,
        kind: u8,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let missing = || file.damaged(self.offset, "the footer lacks a section");
        self.decode_any(file, kind, decode)?.ok_or_else(missing)
    }

    /// Reads and decodes the first section of a kind that a table may lack.
    pub fn decode_any<T>(
        &self,
        file: &FileReader,
        kind: u8,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(section) = self.of_kind(kind).next() else { return Ok(None) };
        let malformed = || file.damaged(section.offset, "a section is malformed");
        decode(&section.read(file)?).ok_or_else(malformed).map(Some)
    }
}
