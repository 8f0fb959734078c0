//! A file as labelled spans of bytes, read with the engine's own decoders.

use std::path::Path;

use crate::env::{FileName, FileReader, Folder, LOCK_FILE, ReadMode, real_fs};
use crate::error::{Error, Result};
use crate::filter::LineBloom;
use crate::format::{CRC_BYTES, HEADER_BYTES, KeyspaceId, Op, Ops};
use crate::options::Settings;
use crate::table::block::read_entries;
use crate::table::{Properties, Table, TableContext, footer};
use crate::text::{quoted, quoted_start};
use crate::version::manifest::{self, Manifest};
use crate::version::tombstone_file;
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
    let path = file.as_ref();
    let folder = path.parent().filter(|parent| *parent != "").unwrap_or(".".as_ref());
    layout_in(Folder::open(real_fs(path)?, folder)?, path.file_name().map_or(path, Path::new))
}

pub(crate) fn layout_in(folder: Folder, name: &Path) -> Result<Vec<Span>> {
    let open = || folder.open_any(name, ReadMode::Pread, false);
    let file = open()?;
    let front = file.read_front(HEADER_BYTES)?.into_owned();
    let back = file.read_at(file.len - front.len() as u64, front.len() as u64)?.into_owned();
    // A file that has lost its magic number goes by its name, so that the error says "damaged". Other
    // databases name their tables as we do, so a table's name counts only beside our manifest.
    let parsed = FileName::parse(name.as_os_str());
    let is_log = matches!(parsed, Some(FileName::Log(_) | FileName::Blob(_) | FileName::Lost(_)));
    let is_tombstone_file = matches!(parsed, Some(FileName::RangeTombstones(_)));
    let mut spans = Spans::default();
    if is_log || front.starts_with(wal::HEADER.magic) {
        let listed_len = listed_blob_len(&folder, parsed).unwrap_or(0);
        spans.add_log(&LogFile::read(open)?, listed_len)?;
    } else if parsed == Some(FileName::Manifest) || front.starts_with(manifest::HEADER.magic) {
        spans.add_manifest(&file)?;
    } else if is_tombstone_file || front.starts_with(tombstone_file::HEADER.magic) {
        spans.add_range_tombstones(&file)?;
    } else if back.starts_with(footer::HEADER.magic)
        || (parsed.is_some() && folder.list()?.ours.contains(&FileName::Manifest))
    {
        let context = TableContext::new(folder, ReadMode::Pread, 0);
        spans.add_table(Table::from_file(&context, 0, file)?)?;
    } else if file.len > 0 || name != LOCK_FILE {
        let path = file.path.display();
        return Err(Error::invalid("file", format!("{path} is not a Skipstone file")));
    }
    Ok(spans.0)
}

/// The length that the manifest gives a blob file. That much of it was synced, although the synced
/// offset that the file itself stores (`wal/mod.rs`) may lag behind.
fn listed_blob_len(folder: &Folder, name: Option<FileName>) -> Option<u64> {
    let (_, manifest) = Manifest::load(folder).ok()?;
    let mut files = manifest.keyspaces.iter().flat_map(|keyspace| &keyspace.blob_files);
    files.find(|file| Some(file.name) == name).map(|file| file.len)
}

#[derive(Default)]
struct Spans(Vec<Span>);

impl Spans {
    fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.offset + last.bytes)
    }

    /// Adds the span from the end of the last one up to `end`.
    fn add(&mut self, end: u64, label: &'static str, note: impl Into<String>) -> &mut Span {
        let offset = self.end();
        let bytes = end.saturating_sub(offset);
        self.0.push_mut(Span { offset, bytes, label, note: note.into(), damaged: false })
    }

    /// Adds a span whose note is the result of reading it. If that found corruption, the span is damaged.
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

    fn add_table(&mut self, mut table: Table) -> Result<()> {
        // A section that can't be loaded is shown as damaged below.
        table.load_scan_filters().unwrap_or_else(|error| log::debug!("{error}"));
        for block in 0..table.index.block_count() {
            let end = table.index.frame(block).end;
            self.add_read(end, "data block", describe_block(&table, block))?;
        }
        for section in &table.footer.sections {
            self.skip_to(section.offset);
            let end = section.offset + section.len;
            self.add_read(end, section.name(), describe_section(&table, section))?;
        }
        self.skip_to(table.footer.offset);
        let sections = counted(table.footer.sections.len() as u64, "section");
        self.add(table.file.len, "footer", format!("lists {sections}; magic number and version"));
        Ok(())
    }

    fn add_log(&mut self, log: &LogFile, listed_len: u64) -> Result<()> {
        let header = log.header()?;
        let mut sequence = header.first_sequence;
        self.add(HEADER_BYTES as u64, "magic", "a log's magic number and version");
        let note = format!("log {}, whose writes count from #{sequence}", header.number);
        self.add(wal::SLOTS_OFFSET as u64, "header", note);
        for synced in log.synced_offsets {
            let stored = &log.bytes[self.end() as usize..][..wal::SLOT_BYTES];
            let note = match synced {
                0 if stored.iter().all(|&byte| byte == 0) => "unused".into(),
                0 => "unreadable, as a crash may leave it: recovery passes over it".into(),
                _ => format!("synced up to {synced}"),
            };
            self.add(self.end() + wal::SLOT_BYTES as u64, "synced offset", note);
        }
        for record in log.search_from(wal::RECORDS_OFFSET) {
            if record.offset as u64 > self.end() {
                let note = "unreadable, though intact records follow";
                self.add(record.offset as u64, "record", note).damaged = true;
            }
            let count = Ops::new(record.ops).count() as u64;
            let mut note = format!("#{sequence} {}", describe_first_op(record.ops));
            if count > 1 {
                note += &format!(" and {}", counted(count - 1, "more write"));
            }
            self.add(record.end() as u64, "record", note);
            sequence += count;
        }
        let len = log.bytes.len() as u64;
        let has_tail = !log.is_zero_from(self.end() as usize);
        // A blob file of version 2 may end in zeros, which its listed length includes.
        let readable_len = if has_tail { self.end() } else { len };
        if self.end() < log.synced_offset() || readable_len < listed_len {
            self.add(len, "record", "synced, but now unreadable or missing").damaged = true;
        } else if has_tail {
            self.add(len, "torn tail", "never synced, and incomplete: recovery drops it");
        } else if self.end() < len {
            self.add(len, "padding", "zeros, written ahead of the records to make syncs faster");
        }
        Ok(())
    }

    fn add_range_tombstones(&mut self, file: &FileReader) -> Result<()> {
        let mut ends = Vec::new();
        let (keyspace, set, _) = tombstone_file::read(file, |end| ends.push(end))?;
        self.add(HEADER_BYTES as u64, "magic", "the magic number and version of range tombstones");
        self.add(ends[0], "keyspace", describe_keyspace(&keyspace));
        for (&end, tombstone) in ends[1..].iter().zip(set.tombstones) {
            let range = describe_range(&tombstone.range.start, tombstone.range.end.as_deref());
            self.add(end, "range tombstone", format!("#{} {range}", tombstone.sequence));
        }
        self.add(file.len, "checksum", "of all that follows the version");
        Ok(())
    }

    fn add_manifest(&mut self, file: &FileReader) -> Result<()> {
        let (mut starts, mut notes) = (Vec::new(), Vec::new());
        let (_, manifest) = Manifest::read(file, |offset, kind, so_far| {
            starts.push(offset);
            let unknown = || ("section", "of a kind that this release passes over".into());
            notes.push(describe_manifest_section(kind, so_far).unwrap_or_else(unknown));
        })?;
        self.add(HEADER_BYTES as u64, "magic", "a manifest's magic number and version");
        notes.insert(0, ("header", format!("replay from {}", FileName::Log(manifest.first_log))));
        // Each part ends where the next starts.
        let ends = starts.into_iter().chain([file.len - CRC_BYTES as u64]);
        for (end, (label, note)) in ends.zip(notes) {
            // In version 1 the header's numbers lie within the keyspace's section.
            if end > self.end() {
                self.add(end, label, note);
            }
        }
        self.add(file.len, "checksum", "of all that follows the version");
        Ok(())
    }
}

/// Returns the label and the note of the section that was last added to the manifest.
fn describe_manifest_section(kind: u8, so_far: &Manifest) -> Option<(&'static str, String)> {
    let listed = so_far.keyspaces.last()?;
    let Settings { filter, compaction, compression } = listed.settings;
    Some(match kind {
        manifest::KEYSPACE => {
            let settings =
                format!("filter {filter}; compaction {compaction:?}; compression {compression:?}");
            let name = describe_keyspace(&listed.keyspace);
            ("keyspace", format!("{name}: {}", settings.to_lowercase()))
        }
        manifest::RUN => {
            let run = listed.runs.last()?;
            let origin = if run.is_compacted { "compacted" } else { "flushed" };
            let names = Vec::from_iter(run.tables.iter().map(|table| table.name.to_string()));
            ("run", format!("{origin}: {}", names.join(" ")))
        }
        manifest::RANGE_TOMBSTONES => {
            ("range tombstones", listed.tombstone_files.last()?.name.to_string())
        }
        manifest::BLOB_FILE => ("blob file", listed.blob_files.last()?.name.to_string()),
        manifest::COPY => {
            ("copy", "a backup or a checkpoint that has not been opened for writing".into())
        }
        _ => return None,
    })
}

fn describe_keyspace(keyspace: &KeyspaceId) -> String {
    if keyspace.id == 0 { "default".into() } else { quoted(&keyspace.name) }
}

fn describe_first_op(record: &[u8]) -> String {
    let mut ops = Ops::new(record);
    let Some((_, op)) = ops.next() else { return "nothing".into() };
    let note = match op {
        Op::Put { key, value } if value.is_tombstone() => format!("delete {}", quoted_start(key)),
        Op::Put { key, value } => {
            let deadline = value.deadline().map_or("", |_| " with a deadline");
            format!("put {}{deadline}", quoted_start(key))
        }
        Op::DeleteRange { start, end } => format!("delete {}", describe_range(start, end)),
    };
    note + &in_keyspace(ops.keyspace.1)
}

fn describe_range(start: &[u8], end: Option<&[u8]>) -> String {
    format!("from {} to {}", quoted_start(start), end.map_or("the end".into(), quoted_start))
}

fn in_keyspace(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!(" in {}", quoted(name)) }
}

fn describe_block(table: &Table, block: usize) -> Result<String> {
    let block = read_entries(&table.file, table.index.frame(block))?;
    let keys = Vec::from_iter(block.entries().map(|entry| entry.key));
    let [first, last] = [keys[0], keys[keys.len() - 1]].map(quoted_start);
    let noun = if keys.len() == 1 { "entry" } else { "entries" };
    Ok(format!("{} {noun}, {first} to {last}", keys.len()))
}

fn describe_section(table: &Table, section: &footer::Section) -> Result<String> {
    let contents = section.read(&table.file)?;
    let properties = &table.properties;
    Ok(match section.kind {
        footer::BLOOM => {
            let malformed = || table.file.damaged(section.offset, "the filter is malformed");
            let shape = LineBloom::decode(&contents).ok_or_else(malformed)?.shape();
            let bits = 8 * shape.bytes();
            let items = counted(properties.filter_items, "item");
            let probes = counted(shape.probes.into(), "probe");
            let rate = 100.0 * shape.rate(properties.filter_items);
            let rate = if rate < 0.01 { "under 0.01".into() } else { format!("{rate:.2}") };
            format!("Bloom: {bits} bits, {items}, {probes}; {rate}% false positives")
        }
        footer::RIBBON_PLANE => "one Ribbon plane, which halves the false positives".into(),
        footer::RANGE_FILTER => {
            let bits = 8.0 * table.range_filter_bytes() as f64 / properties.keys as f64;
            format!("where each key lies in its block, in {bits:.1} bits a key")
        }
        footer::WINDOW => table.window.as_ref().map_or_else(String::new, |window| {
            let [least, greatest] = [&window.least, &window.greatest].map(|end| quoted_start(end));
            format!("after the prefix comes {least} to {greatest}")
        }),
        footer::SAMPLES => {
            "a few entries' keys and sizes, by which compaction estimates garbage".into()
        }
        footer::BLOCK_SEQUENCES => {
            "each block's newest write, by which a scan skips what a range tombstone covers".into()
        }
        footer::INDEX => {
            let blocks = counted(table.index.block_count() as u64, "block");
            format!("separator and length of {blocks}")
        }
        footer::PROPERTIES => {
            let Properties { keys, tombstones, oldest, newest, .. } = *properties;
            let keys = format!("{} ({tombstones} deleted)", counted(keys, "key"));
            let first = quoted_start(&properties.first_key);
            let last = quoted_start(&properties.last_key) + &in_keyspace(&properties.keyspace.name);
            let note = format!("{keys}, {first} to {last}, writes #{oldest} to #{newest}");
            match properties.blob_bytes.len() as u64 {
                0 => note,
                files => format!("{note}; large values in {}", counted(files, "file")),
            }
        }
        kind => format!("of kind {kind}, which this release passes over"),
    })
}

/// For a noun whose plural adds an "s".
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
