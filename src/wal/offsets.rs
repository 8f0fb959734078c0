//! Finding the large values in a log that is to become a value file.

use std::collections::HashMap;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use super::*;
use crate::env::FileReader;
use crate::error::Result;
use crate::format::op::Op;

/// Where each value of `least_bytes` or more lies, by its write's sequence. It steps over the values
/// and checks no record, so after damage some may be missing or wrong.
pub(crate) fn value_offsets(
    file: &FileReader,
    least_bytes: usize,
) -> Result<HashMap<Sequence, Range<u64>>> {
    let read_up_to = |offset, len: u64| file.read_at(offset, len.min(file.len() - offset));
    let front = file.read_front(RECORDS_OFFSET)?.to_vec();
    let mut offsets = HashMap::new();
    let Ok(header) = LogFile::from_bytes(file.path().into(), front).header() else {
        return Ok(offsets);
    };
    let (mut offset, mut sequences) = (RECORDS_OFFSET as u64, header.first_sequence..);
    while let Some(len) =
        read_up_to(offset, RECORD_HEADER_BYTES as u64)?.get(CRC_BYTES..RECORD_HEADER_BYTES)
        && let len @ 1.. = LittleEndian::read_u32(len)
    {
        offset += RECORD_HEADER_BYTES as u64;
        let ops = read_up_to(offset, len.into())?;
        let numbered = Op::decode_all(&ops).filter(|op| !matches!(op, Op::Keyspace(_)));
        for (op, sequence) in numbered.zip(&mut sequences) {
            if let Op::Write(write) = op
                && let Some(value) =
                    write.content.value().filter(|value| value.len() >= least_bytes)
            {
                let start = offset + (value.as_ptr().addr() - ops.as_ptr().addr()) as u64;
                offsets.insert(sequence, start..start + value.len() as u64);
            }
        }
        offset += ops.len() as u64;
    }
    Ok(offsets)
}
