//! Turning a stream of entries into tables and blob files, for a flush, a compaction, an ingest or a copy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::blob::{BlobFile, BlobWriter, MIN_BLOB_BYTES, large_value};
use crate::env::{FileGuard, FileName};
use crate::error::Result;
use crate::format::{Entry, Sequence, Value};
use crate::table::{LiveTable, Properties, Table, TableBuilder};
use crate::version::Version;

/// A filter is built in memory, so a table is cut at this many keys, however small they are.
const MAX_TABLE_KEYS: u64 = 1 << 20;

/// New files. They are obsolete until a manifest lists them, so an output that is dropped leaves nothing.
pub(crate) struct Output<'a> {
    /// Says where the files go, for which keyspace, and with what settings.
    version: &'a Version,
    next_file: &'a AtomicU64,
    /// The size at which the next table or blob file is begun. With `u64::MAX`, there is only one of each.
    pub table_bytes: u64,
    /// What the tables will say: that no range tombstone up to this sequence hides their entries.
    pub tombstones_applied: Sequence,
    pub min_blob_bytes: usize,
    /// Values in these blob files are copied to new ones. Other blob handles stay as they are.
    pub rewritten_blob_files: BTreeSet<u64>,
    /// The bytes that have gone to blob files.
    pub blob_bytes: u64,
    /// The open files, and the finished ones.
    builder: Option<(TableBuilder, FileGuard)>,
    blob_writer: Option<BlobWriter>,
    tables: Vec<LiveTable>,
    blob_files: Vec<Arc<BlobFile>>,
}

impl<'a> Output<'a> {
    pub fn new(version: &'a Version, next_file: &'a AtomicU64, table_bytes: u64) -> Self {
        Self {
            version,
            next_file,
            table_bytes,
            tombstones_applied: 0,
            min_blob_bytes: MIN_BLOB_BYTES,
            rewritten_blob_files: BTreeSet::new(),
            blob_bytes: 0,
            builder: None,
            blob_writer: None,
            tables: Vec::new(),
            blob_files: Vec::new(),
        }
    }

    /// Adds an entry. Entries come in key order, and the entries of one key newest first.
    #[inline]
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        if let Some(value) = large_value(entry.key, entry.value, self.min_blob_bytes) {
            return self.add_blob(entry, value);
        }
        match entry.value.blob().filter(|blob| self.rewritten_blob_files.contains(&blob.file)) {
            Some(blob) => self.add_blob(entry, &self.version.context.blob_files.read(blob)?),
            None => self.add_to_table(entry),
        }
    }

    /// Writes `value` to a blob file, and adds the entry with its handle.
    #[cold]
    pub fn add_blob(&mut self, entry: Entry, value: &[u8]) -> Result<()> {
        if self.blob_writer.as_ref().is_some_and(|writer| writer.file.len() >= self.table_bytes) {
            self.finish_blob_file()?;
        }
        let Version { context, settings, .. } = self.version;
        let writer = match &self.blob_writer {
            Some(writer) => writer,
            None => {
                let number = self.next_file.fetch_add(1, Relaxed);
                self.blob_writer.insert(context.blob_files.create(number, value)?)
            }
        };
        let before = writer.file.len();
        let handle = writer.add(entry.key, value, settings.compression)?;
        self.blob_bytes += writer.file.len() - before;
        let buffer = &mut Vec::new();
        let value = Value::of_blob(handle, entry.value.deadline(), buffer);
        self.add_to_table(Entry { value, ..entry })
    }

    #[inline]
    fn add_to_table(&mut self, entry: Entry) -> Result<()> {
        // One key's entries stay in one table, or a look-up would have to try two tables of a run.
        let ends_here = |(builder, _): &(TableBuilder, _)| {
            let is_full = builder.len() >= self.table_bytes
                || (builder.properties.keys >= MAX_TABLE_KEYS && self.table_bytes < u64::MAX);
            is_full && builder.properties.last_key != entry.key
        };
        if self.builder.as_ref().is_some_and(ends_here) {
            self.finish_table()?;
        }
        match &mut self.builder {
            Some((builder, _)) => builder.add(entry),
            None => self.start_table()?.add(entry),
        }
    }

    fn start_table(&mut self) -> Result<&mut TableBuilder> {
        let Version { context, settings, keyspace, .. } = self.version;
        let name = FileName::Table(self.next_file.fetch_add(1, Relaxed));
        let file = context.folder.create_file(name)?;
        let guard = FileGuard::new(&context.folder, name, true);
        let properties = Properties {
            keyspace: keyspace.clone(),
            compression: settings.compression,
            tombstones_applied: self.tombstones_applied,
            ..Properties::default()
        };
        let builder = TableBuilder::new(file, settings.filter, properties);
        Ok(&mut self.builder.insert((builder, guard)).0)
    }

    fn finish_table(&mut self) -> Result<()> {
        let Some((builder, unfinished)) = self.builder.take() else { return Ok(()) };
        builder.finish()?;
        let number = unfinished.name.number().expect("a table has a number");
        let table = LiveTable::new(Table::open(&self.version.context, number)?)?;
        unfinished.set_obsolete(false);
        self.tables.push_mut(table).guard.set_obsolete(true);
        Ok(())
    }

    fn finish_blob_file(&mut self) -> Result<()> {
        let Some(writer) = self.blob_writer.take() else { return Ok(()) };
        self.blob_files.push(writer.file.clone());
        writer.sync()
    }

    /// About how many bytes have been written so far.
    pub fn written_bytes(&self) -> u64 {
        self.blob_bytes
            + self.tables.iter().map(|table| table.file.len).sum::<u64>()
            + self.builder.as_ref().map_or(0, |(builder, _)| builder.len())
    }

    /// Returns the tables in key order, synced and open, and the bytes written.
    pub fn finish(mut self) -> Result<(Vec<LiveTable>, u64)> {
        self.finish_blob_file()?;
        self.finish_table()?;
        let written_bytes = self.written_bytes();
        Ok((self.tables, written_bytes))
    }
}
