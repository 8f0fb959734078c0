//! Reading what is left of a run's tables. The index says where the data blocks are. Without the
//! index, the length in each *frame* (a stored block with its header) leads to the next frame. The
//! keys of an unreadable block lie between the last readable key before it and the first one after,
//! and are reported as that range.

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::vec;

use bytes::Bytes;

use super::{Damage, PAGE_BYTES};
use crate::cursor::{Buffer, Source};
use crate::env::{FileName, FileReader, ReadMode};
use crate::error::Result;
use crate::range_tombstone::RangeTombstone;
use crate::table::block::{FRAME_HEADER_BYTES, frame_len, read_entries};
use crate::table::footer::{self, Footer};
use crate::table::{Properties, Table, TableContext};

/// A source that yields a run's readable blocks, and records damage instead of failing.
pub(super) struct ReadableRun {
    context: Arc<TableContext>,
    /// The numbers of the tables that are still to be opened.
    tables: vec::IntoIter<u64>,
    /// The last key that this source has yielded. Keys must rise, even if a file is the wrong one.
    last_key: Option<Bytes>,
    /// The lower bound of the keys that are lost if the next block is unreadable.
    start: Bound<Bytes>,
    /// Damage whose range of keys has no upper bound until the next readable key is known.
    pending: Vec<Damage>,
    damage: Vec<Damage>,
    table: Option<OpenTable>,
}

struct OpenTable {
    file: FileReader,
    /// The frames that are still to be read.
    frames: vec::IntoIter<Range<u64>>,
    /// The table's last key, if its properties are readable.
    last_key: Option<Bytes>,
}

impl ReadableRun {
    pub fn new(context: &Arc<TableContext>, tables: Vec<u64>) -> Self {
        Self {
            context: context.clone(),
            tables: tables.into_iter(),
            last_key: None,
            start: Bound::Unbounded,
            pending: Vec::new(),
            damage: Vec::new(),
            table: None,
        }
    }

    /// The damage that was met. Call this after the run has been read to its end.
    pub fn into_damage(self) -> impl Iterator<Item = Damage> {
        self.damage.into_iter().chain(self.pending)
    }

    /// Starts a range of lost keys. Adjacent unreadable blocks of one file share a range.
    fn start_loss(&mut self, damage: Damage) {
        if self.pending.last().is_none_or(|last| last.path != damage.path) {
            let keys = Some((self.start.clone(), Bound::Unbounded));
            self.pending.push(Damage { keys, ..damage });
        }
    }

    /// Ends the pending ranges of lost keys at `end`. Any later one will begin at `next_start`.
    fn end_losses(&mut self, end: Bound<Bytes>, next_start: Bound<Bytes>) {
        for mut damage in self.pending.drain(..) {
            damage.keys = damage.keys.map(|(start, _)| (start, end.clone()));
            self.damage.push(damage);
        }
        self.start = next_start;
    }

    /// Finds a table's frames, and records the damage outside them, which costs no data.
    fn open_table(&mut self, number: u64) -> Result<OpenTable> {
        let file = self.context.folder.open_file(FileName::Table(number), ReadMode::Pread)?;
        let footer = match Footer::read(&file) {
            Ok(footer) => footer,
            Err(error) => {
                self.damage.push(Damage::new(error)?);
                // Nothing says where the blocks end. Walking past the end of the file makes the
                // last frame unreadable, so the keys after the last good block are reported.
                let frames = walk_frames(&file, file.len + 1).into_iter();
                return Ok(OpenTable { file, frames, last_key: None });
            }
        };
        for error in footer.sections.iter().filter_map(|section| section.read(&file).err()) {
            self.damage.push(Damage::new(error)?);
        }
        let frames = match Table::from_file(&self.context, number, file.clone()) {
            Ok(Table { index, .. }) => (0..index.block_count()).map(|i| index.frame(i)).collect(),
            Err(error) => {
                self.damage.push(Damage::new(error)?);
                let end = footer.sections.first().map_or(footer.offset, |first| first.offset);
                walk_frames(&file, end)
            }
        };
        let mut last_key = None;
        if let Ok(properties) = read_properties(&file, &footer) {
            let first_key = Bytes::from(properties.first_key);
            self.end_losses(Bound::Excluded(first_key.clone()), Bound::Included(first_key));
            last_key = Some(properties.last_key.into());
        }
        Ok(OpenTable { file, frames: frames.into_iter(), last_key })
    }

    /// Returns the table's next readable block, or `None` at the table's end.
    fn next_block(&mut self, table: &mut OpenTable) -> Result<Option<Buffer>> {
        for frame in table.frames.by_ref() {
            let offset = frame.start;
            let error = match read_entries(&table.file, frame) {
                Ok(block) if self.accept(&block) => return Ok(Some(block)),
                Ok(_) => table.file.damaged(offset, "a data block is malformed"),
                Err(error) => error,
            };
            self.start_loss(Damage { offset, ..Damage::new(error)? });
        }
        if let Some(last_key) = table.last_key.take() {
            self.end_losses(Bound::Included(last_key.clone()), Bound::Excluded(last_key));
        }
        Ok(None)
    }

    /// Moves past the block's keys, unless they are out of order.
    fn accept(&mut self, block: &Buffer) -> bool {
        let keys = Vec::from_iter(block.entries().map(|entry| entry.key));
        if keys.first().copied() <= self.last_key.as_deref() || !keys.is_sorted() {
            return false;
        }
        let [first, last] = [keys[0], keys[keys.len() - 1]].map(Bytes::copy_from_slice);
        self.end_losses(Bound::Excluded(first), Bound::Excluded(last.clone()));
        self.last_key = Some(last);
        true
    }
}

impl Source for ReadableRun {
    fn fill(&mut self, buffer: &mut Buffer, _: Option<&RangeTombstone>) -> Result<()> {
        loop {
            if let Some(mut table) = self.table.take()
                && let Some(block) = self.next_block(&mut table)?
            {
                self.table = Some(table);
                *buffer = block;
                return Ok(());
            }
            let Some(number) = self.tables.next() else { return Ok(()) };
            match self.open_table(number) {
                Ok(table) => self.table = Some(table),
                Err(error) => self.start_loss(Damage::new(error)?),
            }
        }
    }
}

pub(super) fn read_properties(file: &FileReader, footer: &Footer) -> Result<Properties> {
    footer.decode(file, footer::PROPERTIES, |bytes| Properties::decode(bytes, footer.version))
}

/// Divides the bytes before `end` into frames by the length in each header. Where there is no
/// header, it goes on at the next page, since uncompressed blocks usually start at one. It never
/// looks inside a frame, where a value could itself be a table.
fn walk_frames(file: &FileReader, end: u64) -> Vec<Range<u64>> {
    let mut frames = Vec::new();
    let mut offset = 0;
    while offset < end {
        let header = file.read_at(offset, FRAME_HEADER_BYTES as u64).ok();
        let to_next_page = PAGE_BYTES as u64 - offset % PAGE_BYTES as u64;
        let len = header.and_then(|header| frame_len(&header)).unwrap_or(to_next_page);
        frames.push(offset..offset + len);
        offset += len;
    }
    frames
}
