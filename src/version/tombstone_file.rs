//! The file that holds a set of range tombstones once their log is gone. It never changes.
//!
//! ```text
//! file        file header | checksummed(keyspace | tombstones, oldest first)
//! tombstone   sequence varint | start slice | end slice, which is empty for no end
//! ```

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::Version;
use super::manifest::{ListedFile, encode_small_file, read_small_file};
use crate::env::{FileGuard, FileName, FileReader, Folder, ReadMode};
use crate::error::Result;
use crate::format::{Bounds, FileHeader, HEADER_BYTES, KeyspaceId, Reader, put_slice, put_varint};
use crate::range_tombstone::{RangeTombstone, TombstoneSet};

pub(crate) const HEADER: FileHeader = FileHeader { magic: b"SKIPSDEL", version: 1 };

pub(crate) struct TombstoneFile {
    pub set: Arc<TombstoneSet>,
    pub listed: ListedFile,
    pub guard: FileGuard,
}

impl TombstoneFile {
    /// Writes a new file and syncs it, but not its folder. The file starts out obsolete.
    pub fn write(
        version: &Version,
        set: &Arc<TombstoneSet>,
        next_file: &AtomicU64,
    ) -> Result<Self> {
        let folder = &version.context.folder;
        let mut body = Vec::new();
        version.keyspace.encode(&mut body);
        for tombstone in &set.tombstones {
            put_varint(&mut body, tombstone.sequence);
            put_slice(&mut body, &tombstone.range.start);
            put_slice(&mut body, tombstone.range.end.as_deref().unwrap_or_default());
        }
        let name = FileName::RangeTombstones(next_file.fetch_add(1, Relaxed));
        let bytes = encode_small_file(HEADER, &body);
        let guard = FileGuard::new(folder, name, true);
        folder.write_file(name, &bytes)?;
        let listed = ListedFile { name, len: bytes.len() as u64, id: xxh3_64(&body) };
        Ok(Self { set: set.clone(), listed, guard })
    }

    pub fn load(folder: &Arc<Folder>, number: u64) -> Result<(KeyspaceId, Self)> {
        let name = FileName::RangeTombstones(number);
        let file = folder.open_file(name, ReadMode::Pread)?;
        let (keyspace, set, id) = read(&file, |_| ())?;
        let listed = ListedFile { name, len: file.len, id };
        Ok((keyspace, Self { set: set.into(), listed, guard: FileGuard::new(folder, name, false) }))
    }
}

/// Returns the file's keyspace, its tombstones and its id. `visit` is given the offset at which the
/// keyspace ends, and then that of each tombstone.
pub(crate) fn read(
    file: &FileReader,
    mut visit: impl FnMut(u64),
) -> Result<(KeyspaceId, TombstoneSet, u64)> {
    let (_, body) = read_small_file(HEADER, file)?;
    let (mut reader, mut tombstones) = (Reader(&body), Vec::<Arc<RangeTombstone>>::new());
    let mut decode = || {
        let keyspace = KeyspaceId::decode(&mut reader)?;
        loop {
            visit((HEADER_BYTES + body.len() - reader.0.len()) as u64);
            if reader.is_empty() && !tombstones.is_empty() {
                return Some(keyspace);
            }
            let previous = tombstones.last().map_or(0, |last| last.sequence);
            let sequence = reader.varint().filter(|&sequence| sequence > previous)?;
            let (start, end) = (reader.slice()?, reader.slice()?);
            let range = Bounds { start: start.into(), end: (!end.is_empty()).then(|| end.into()) };
            let range = Some(range).filter(|range| !range.is_empty())?;
            tombstones.push(Arc::new(RangeTombstone { range, sequence }));
        }
    };
    let malformed = || file.damaged(HEADER_BYTES as u64, "the range tombstones are malformed");
    Ok((decode().ok_or_else(malformed)?, TombstoneSet::new(tombstones), xxh3_64(&body)))
}
