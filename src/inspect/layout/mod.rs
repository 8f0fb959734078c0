//! A file as labelled spans of bytes, read with the engine's own decoders.

mod notes;

use std::path::Path;

use notes::counted;

use crate::env::{FileName, FileReader, Folder, LOCK_FILE, ReadMode, real_fs};
use crate::error::{Error, Result};
use crate::format::codec::CRC_BYTES;
use crate::format::op::Op;
use crate::format::stamp::STAMP_BYTES;
use crate::table::{Table, TableContext, footer};
use crate::text::quoted;
use crate::version::deletes_file;
use crate::version::manifest::{self, Manifest, Section};
use crate::wal::{self, LogFile};

/// A stretch of a file. Labels and notes are for people, and may change with the format.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// Where it starts.
    pub offset: u64,
    /// Its length, checksum included.
    pub bytes: u64,
    /// What kind of thing it is, such as `"data block"`, `"filter"` or `"record"`.
    pub label: &'static str,
    /// What it holds, on one line.
    pub note: String,
    /// Whether it is not what was written.
    pub damaged: bool,
}

/// The parts of any of a store's files, in order and without gaps. It reads the whole file, and
/// takes no lock, so the store may be open. The empty file `LOCK` has no parts.
///
/// A damaged block, filter or record is a [`Span`] like any other. Damage to the parts that say
/// where the rest is, such as a table's footer, is [`Error::Corruption`].
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = skipstone::Db::open(dir.path())?;
/// db.put("oslo", "NO")?;
/// db.flush()?;
/// let spans = skipstone::inspect::layout(dir.path().join("000001.sst"))?;
/// let labels: Vec<_> = spans.iter().map(|span| span.label).collect();
/// assert_eq!(labels, ["data block", "filter", "index", "properties", "footer"]);
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn layout(file: impl AsRef<Path>) -> Result<Vec<Span>> {
    layout_in(Folder::new(real_fs(file.as_ref())?, Path::new("."))?, file.as_ref())
}

pub(super) fn layout_in(folder: Folder, path: &Path) -> Result<Vec<Span>> {
    let file = folder.open_path(path.into(), ReadMode::Pread)?;
    if file.len() == 0 && path.ends_with(LOCK_FILE) {
        return Ok(Vec::new());
    }
    let stamp_bytes = file.len().min(STAMP_BYTES as u64);
    let is_stamped = |offset, magic: &[u8; 8]| -> Result<bool> {
        Ok(file.read_at(offset, stamp_bytes)?.starts_with(magic))
    };
    // A file that has lost its stamp still goes by its name, so that the error says "damaged".
    let name = path.file_name().and_then(FileName::parse);

    let mut spans = Spans::default();
    if is_stamped(0, wal::STAMP.magic)?
        || matches!(name, Some(FileName::Log(_) | FileName::Values(_)))
    {
        spans.add_log(&LogFile::read(&folder, path.into())?)?;
    } else if is_stamped(0, manifest::STAMP.magic)? || name == Some(FileName::Manifest) {
        spans.add_manifest(&file)?;
    } else if is_stamped(0, deletes_file::STAMP.magic)?
        || matches!(name, Some(FileName::Deletes(_)))
    {
        spans.add_deletes(&file)?;
    } else if is_stamped(file.len() - stamp_bytes, footer::STAMP.magic)? || name.is_some() {
        let context = TableContext::new(folder, ReadMode::Pread, 0);
        spans.add_table(&Table::open_path(&context, 0, path.into())?)?;
    } else {
        let reason = format!("{} is not a Skipstone table, log or manifest", path.display());
        return Err(Error::invalid("file", reason));
    }
    Ok(spans.0)
}

#[derive(Default)]
struct Spans(Vec<Span>);

impl Spans {
    fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.offset + last.bytes)
    }

    /// Adds the span from the end of the last one up to `end`.
    fn add(&mut self, end: u64, label: &'static str, note: impl Into<String>) -> &mut Span {
        let (offset, note) = (self.end(), note.into());
        let bytes = end.saturating_sub(offset);
        self.0.push_mut(Span { offset, bytes, label, note, damaged: false })
    }

    /// Adds a span that had to be read to be described.
    fn add_read(&mut self, end: u64, label: &'static str, note: Result<String>) -> Result<()> {
        match note {
            Err(Error::Corruption { reason, .. }) => self.add(end, label, reason).damaged = true,
            note => _ = self.add(end, label, note?),
        }
        Ok(())
    }

    fn skip_to(&mut self, offset: u64) {
        if offset > self.end() {
            self.add(offset, "gap", "nothing refers to these bytes");
        }
    }

    fn add_table(&mut self, table: &Table) -> Result<()> {
        for block in 0..table.index.block_count() {
            self.add_read(table.index.span(block).end, "data block", notes::block(table, block))?;
        }
        for section in &table.footer.sections {
            self.skip_to(section.offset);
            let end = section.offset + section.len;
            self.add_read(end, section.name(), notes::section(table, section))?;
        }
        self.skip_to(table.footer.offset);
        let sections = counted(table.footer.sections.len() as u64, "section", "sections");
        self.add(table.bytes(), "footer", format!("lists {sections}; magic number and version"));
        Ok(())
    }

    fn add_log(&mut self, log: &LogFile) -> Result<()> {
        let header = log.header()?;
        let mut sequence = header.first_sequence;
        self.add(STAMP_BYTES as u64, "stamp", "a log's magic number and version");
        let note = format!("log {}, whose writes count from #{sequence}", header.number);
        self.add(wal::MARKS_OFFSET as u64, "header", note);
        for mark in log.marks() {
            let stored = &log.bytes()[self.end() as usize..][..wal::MARK_BYTES];
            let note = match mark {
                0 if stored.iter().all(|&byte| byte == 0) => "unused".into(),
                0 => "unreadable, as a crash may leave it: recovery passes over it".into(),
                _ => format!("synced up to {mark}"),
            };
            self.add(self.end() + wal::MARK_BYTES as u64, "sync mark", note);
        }
        for record in log.records() {
            let count = Op::count_sequences(record.ops);
            let mut note = format!("#{sequence} {}", notes::first_op(record.ops));
            if count > 1 {
                note += &format!(" and {}", counted(count - 1, "more write", "more writes"));
            }
            self.add(record.end() as u64, "record", note);
            sequence += count;
        }
        let len = log.bytes().len() as u64;
        if self.end() < log.marked_len() {
            self.add(len, "record", "synced, but now unreadable or missing").damaged = true;
        } else if !log.is_zero_from(self.end() as usize) {
            self.add(len, "torn tail", "never synced, and incomplete: recovery drops it");
        } else if self.end() < len {
            self.add(len, "padding", "zeros, written ahead of the records to make syncs faster");
        }
        Ok(())
    }

    fn add_deletes(&mut self, file: &FileReader) -> Result<()> {
        let (keyspace, set) = deletes_file::read(file)?;
        self.add(STAMP_BYTES as u64, "stamp", "the magic number and version of range deletes");
        let name = if keyspace.id == 0 { "unnamed".into() } else { quoted(&keyspace.name) };
        self.add(self.end() + encoded_len(|out| keyspace.encode(out)), "keyspace", name);
        for delete in &set.deletes {
            let len = encoded_len(|out| deletes_file::encode(delete, out));
            let range = notes::range(&delete.span.start, delete.span.end.as_deref());
            self.add(self.end() + len, "delete", format!("#{} {range}", delete.sequence));
        }
        self.add(file.len(), "checksum", "of all that follows the stamp");
        Ok(())
    }

    fn add_manifest(&mut self, file: &FileReader) -> Result<()> {
        let manifest = Manifest::read(file)?;
        self.add(STAMP_BYTES as u64, "stamp", "a manifest's magic number and version");
        let mut header = format!("replay from {}", FileName::Log(manifest.first_log));
        let mut parts = Vec::new();
        for section in manifest.sections() {
            let len = match section {
                Section::Run(run) if manifest.format_version == 1 => {
                    encoded_len(|out| run.encode(out))
                }
                _ => encoded_len(|out| section.encode(out)),
            };
            let (label, note) = notes::manifest_section(&section);
            match section {
                Section::Tree(tree) if tree.keyspace.id == 0 => {
                    header = format!("{note}; {header}")
                }
                _ => parts.push((len, label, note)),
            }
        }
        // The parts come last in the file, so the header is what they leave.
        let parts_bytes: u64 = parts.iter().map(|(len, ..)| len).sum();
        self.add((file.len() - CRC_BYTES as u64).saturating_sub(parts_bytes), "header", header);
        for (len, label, note) in parts {
            self.add(self.end() + len, label, note);
        }
        self.add(file.len(), "checksum", "of all that follows the stamp");
        Ok(())
    }
}

fn encoded_len(encode: impl FnOnce(&mut Vec<u8>)) -> u64 {
    let mut bytes = Vec::new();
    encode(&mut bytes);
    bytes.len() as u64
}
