//! The manifest: the one file that says which other files are the store. It is replaced whole.
//!
//! ```text
//! manifest             file header | checksummed(first log | next file number | next keyspace id | sections)
//! section              kind u8 | required u8 | contents slice
//! 1 keyspace           keyspace | settings; the sections up to the next keyspace are this one's
//! 2 run                is compacted u8 | table count | a file for each table
//! 3 range tombstones   file
//! 4 blob file          file
//! 5 copy               nothing
//! file                 number | length | id u64
//!
//! version 1            file header | checksummed(settings | first log | next file number | run count | runs)
//! ```
//!
//! Numbers with no stated type are varints. Runs come newest first, and range tombstones oldest first.
//! Before version 3, a file has no id, and a file of range tombstones has no length either.

use bytes::BufMut;

use crate::blob::BlobFile;
use crate::env::{FileName, FileReader, Folder, ReadMode};
use crate::error::Result;
use crate::format::{
    FileHeader, HEADER_BYTES, KeyspaceId, Reader, put_checksum, put_slice, put_varint,
    strip_checksum,
};
use crate::options::Settings;
use crate::table::{LiveTable, Table};

pub(crate) const HEADER: FileHeader = FileHeader { magic: b"SKIPSMAN", version: 3 };
/// The reason for refusing a file that is undamaged in itself.
pub(crate) const NOT_THE_LISTED_FILE: &str = "the file is not the one in the manifest";

pub(crate) const KEYSPACE: u8 = 1;
pub(crate) const RUN: u8 = 2;
pub(crate) const RANGE_TOMBSTONES: u8 = 3;
pub(crate) const BLOB_FILE: u8 = 4;
pub(crate) const COPY: u8 = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Manifest {
    /// The oldest log whose writes are not all in tables.
    pub first_log: u64,
    /// Tables, blob files and files of range tombstones share these numbers.
    pub next_file: u64,
    pub next_keyspace: u64,
    /// Set in a checkpoint or a backup until it is first opened for writing.
    pub is_copy: bool,
    /// In order of id, so the default keyspace comes first.
    pub keyspaces: Vec<ListedKeyspace>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ListedKeyspace {
    pub keyspace: KeyspaceId,
    pub settings: Settings,
    pub runs: Vec<ListedRun>,
    pub tombstone_files: Vec<ListedFile>,
    /// In order of number.
    pub blob_files: Vec<ListedFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedRun {
    pub is_compacted: bool,
    pub tables: Vec<ListedFile>,
}

/// A file's identity. What an older manifest does not record is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ListedFile {
    pub name: FileName,
    pub len: u64,
    pub id: u64,
}

impl Manifest {
    /// The first manifest of a store with these keyspaces, which are in order of id.
    pub fn new(first_log: u64, next_file: u64, keyspaces: Vec<ListedKeyspace>) -> Self {
        let next_keyspace = keyspaces.last().map_or(0, |last| last.keyspace.id + 1);
        Self { first_log, next_file, next_keyspace, is_copy: false, keyspaces }
    }

    /// Makes this the store's manifest, durably, and returns the bytes written. The files that it names are
    /// synced already. After an error, either the old manifest or this one may be in force.
    pub fn publish(&self, folder: &Folder) -> Result<u64> {
        let bytes = self.encode();
        // The files' folder entries have to be durable before anything names them.
        folder.sync()?;
        folder.write_file(FileName::NewManifest, &bytes)?;
        folder.rename(FileName::NewManifest, FileName::Manifest)?;
        folder.sync().map(|()| bytes.len() as u64)
    }

    /// Returns the file's format version too.
    pub fn load(folder: &Folder) -> Result<(u32, Self)> {
        Self::read(&folder.open_file(FileName::Manifest, ReadMode::Pread)?, |_, _, _| ())
    }

    /// Decodes a manifest. After each section, `visit` is given that section's offset and kind, and the
    /// manifest so far.
    pub fn read(file: &FileReader, mut visit: impl FnMut(u64, u8, &Self)) -> Result<(u32, Self)> {
        let (version, body) = read_small_file(HEADER, file)?;
        let malformed = || file.damaged(HEADER_BYTES as u64, "the manifest is malformed");
        let mut reader = Reader(&body);
        let mut manifest = Self::decode_front(&mut reader, version).ok_or_else(malformed)?;
        if version == 1 {
            visit(HEADER_BYTES as u64, KEYSPACE, &manifest);
        }
        while !reader.is_empty() {
            let offset = HEADER_BYTES + body.len() - reader.0.len();
            let section = manifest.add_section(&mut reader, version);
            let (kind, is_required) = section.ok_or_else(malformed)?;
            if is_required && !(KEYSPACE..=COPY).contains(&kind) {
                return Err(HEADER.too_new(&file.path));
            }
            visit(offset as u64, kind, &manifest);
        }
        if manifest.is_valid() { Ok((version, manifest)) } else { Err(malformed()) }
    }

    /// The files that it names, but for logs.
    pub fn files(&self) -> impl Iterator<Item = FileName> {
        self.keyspaces.iter().flat_map(ListedKeyspace::files).map(|file| file.name)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        for number in [self.first_log, self.next_file, self.next_keyspace] {
            put_varint(&mut body, number);
        }
        let mut put_section = |kind: u8, put_contents: &dyn Fn(&mut Vec<u8>)| {
            let mut contents = Vec::new();
            put_contents(&mut contents);
            body.extend([kind, true.into()]);
            put_slice(&mut body, &contents);
        };
        for listed in &self.keyspaces {
            put_section(KEYSPACE, &|out| {
                listed.keyspace.encode(out);
                listed.settings.encode(out);
            });
            for run in &listed.runs {
                put_section(RUN, &|out| run.encode(out));
            }
            for file in &listed.tombstone_files {
                put_section(RANGE_TOMBSTONES, &|out| file.encode(out));
            }
            for file in &listed.blob_files {
                put_section(BLOB_FILE, &|out| file.encode(out));
            }
        }
        if self.is_copy {
            put_section(COPY, &|_| ());
        }
        encode_small_file(HEADER, &body)
    }

    /// Decodes what comes before the sections.
    fn decode_front(reader: &mut Reader, version: u32) -> Option<Self> {
        let mut keyspaces = Vec::new();
        if version == 1 {
            let settings = Settings::decode(reader)?;
            keyspaces.push(ListedKeyspace { settings, ..Default::default() });
        }
        let (first_log, next_file, third) = (reader.varint()?, reader.varint()?, reader.varint()?);
        // In version 1 the third number counts the runs, which take up the rest.
        let next_keyspace = if version == 1 { 1 } else { third };
        Some(Self { first_log, next_file, next_keyspace, is_copy: false, keyspaces })
    }

    /// Decodes the next section. Returns its kind, and whether a reader is required to know that kind.
    fn add_section(&mut self, reader: &mut Reader, version: u32) -> Option<(u8, bool)> {
        let last = self.keyspaces.last_mut();
        if version == 1 {
            last?.runs.push(ListedRun::decode(reader, 1)?);
            return Some((RUN, true));
        }
        let (kind, is_required) = (reader.u8()?, reader.u8()? != 0);
        let contents = &mut Reader(reader.slice()?);
        let mut file = |name| ListedFile::decode(name, contents, version);
        match kind {
            KEYSPACE => {
                let keyspace = KeyspaceId::decode(contents)?;
                let settings = Settings::decode(contents)?;
                self.keyspaces.push(ListedKeyspace { keyspace, settings, ..Default::default() })
            }
            RUN => last?.runs.push(ListedRun::decode(contents, version)?),
            RANGE_TOMBSTONES => last?.tombstone_files.push(file(FileName::RangeTombstones)?),
            BLOB_FILE => last?.blob_files.push(file(FileName::Blob)?),
            COPY => self.is_copy = true,
            _ => {}
        }
        Some((kind, is_required))
    }

    fn is_valid(&self) -> bool {
        let ids =
            self.keyspaces.iter().map(|listed| listed.keyspace.id).chain([self.next_keyspace]);
        self.first_log.max(self.next_file).max(self.next_keyspace) < u64::MAX / 2
            && self.keyspaces.first().is_some_and(|listed| listed.keyspace == KeyspaceId::default())
            && ids.is_sorted_by(|a, b| a < b)
            && self.files().all(|name| name.number() < Some(self.next_file))
    }
}

impl ListedKeyspace {
    /// Lists new tables and their blob files, which from now on are not obsolete.
    pub fn add_newest_run(&mut self, tables: &[LiveTable], is_compacted: bool) {
        for table in tables {
            table.guard.set_obsolete(false);
            table.blob_files.iter().for_each(|file| file.guard.set_obsolete(false));
            self.blob_files.extend(table.blob_files.iter().map(|file| ListedFile::of_blob(file)));
        }
        self.blob_files.dedup();
        if !tables.is_empty() {
            let tables = tables.iter().map(|table| ListedFile::of_table(table)).collect();
            self.runs.insert(0, ListedRun { is_compacted, tables });
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &ListedFile> {
        let tables = self.runs.iter().flat_map(|run| &run.tables);
        tables.chain(&self.tombstone_files).chain(&self.blob_files)
    }
}

impl ListedRun {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.is_compacted.into());
        put_varint(out, self.tables.len() as u64);
        self.tables.iter().for_each(|table| table.encode(out));
    }

    fn decode(reader: &mut Reader, version: u32) -> Option<Self> {
        let is_compacted = reader.u8()? != 0;
        let tables = (0..reader.varint().filter(|&count| count > 0)?)
            .map(|_| ListedFile::decode(FileName::Table, reader, version));
        Some(Self { is_compacted, tables: tables.collect::<Option<_>>()? })
    }
}

impl ListedFile {
    pub fn of_table(table: &Table) -> Self {
        Self { name: FileName::Table(table.number), len: table.file.len, id: table.id }
    }

    pub fn of_blob(file: &BlobFile) -> Self {
        Self { name: FileName::Blob(file.number), len: file.len(), id: file.id }
    }

    pub fn number(&self) -> u64 {
        self.name.number().unwrap_or(0)
    }

    /// Whether `found` is the file that this describes, as far as the manifest can tell.
    pub fn matches(&self, found: Self) -> bool {
        [0, found.len].contains(&self.len) && [0, found.id].contains(&self.id)
    }

    pub fn check(&self, found: Self, folder: &Folder) -> Result<()> {
        self.matches(found)
            .then_some(())
            .ok_or_else(|| folder.damaged(self.name, NOT_THE_LISTED_FILE))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.number());
        put_varint(out, self.len);
        out.put_u64_le(self.id);
    }

    fn decode(kind: fn(u64) -> FileName, reader: &mut Reader, version: u32) -> Option<Self> {
        let name = kind(reader.varint()?);
        let has_len = version >= 3 || !matches!(name, FileName::RangeTombstones(_));
        let len = if has_len { reader.varint()? } else { 0 };
        Some(Self { name, len, id: if version < 3 { 0 } else { reader.u64()? } })
    }
}

/// A file that is written and read whole is `file header | checksummed(body)`.
pub(super) fn encode_small_file(header: FileHeader, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    header.put(&mut bytes);
    bytes.extend_from_slice(body);
    put_checksum(&mut bytes, HEADER_BYTES);
    bytes
}

/// Returns the format version and the body. It checks the header first, so that it never reads all of some
/// other program's large file.
pub(super) fn read_small_file(header: FileHeader, file: &FileReader) -> Result<(u32, Vec<u8>)> {
    let version = header.check(&file.read_front(HEADER_BYTES)?, &file.path, 0)?;
    let bytes = file.read_at(HEADER_BYTES as u64, file.len - HEADER_BYTES as u64)?;
    let body = strip_checksum(&bytes)
        .ok_or_else(|| file.damaged(HEADER_BYTES as u64, "the checksum is wrong"))?;
    Ok((version, body.to_vec()))
}
