//! Looking inside a store, and rescuing a damaged one. Nothing here changes the store that it reads.
//!
//! | To see | Call | It needs |
//! |---|---|---|
//! | The parts of a table, log or manifest | [`layout()`] | The file alone |
//! | The same, and the bytes, for a store in memory | [`files()`] | A [`Db`], which may then be closed |
//! | The writes that are in no table yet | [`memtable`] | An open [`Db`] |
//! | Each table's entries, tombstones and filter bits | [`tables`] | An open [`Db`] |
//! | What is left of a store that won't open | [`salvage()`] | A new folder for the copy |
//!
//! For one look-up step by step, see [`Db::explain`](crate::Db::explain).

mod layout;
mod salvage;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
pub(crate) use layout::layout_in;
pub use layout::{Span, layout};
#[cfg(any(test, feature = "internals"))]
pub(crate) use salvage::salvage_on;
pub use salvage::{Damage, Salvaged, salvage};

use crate::api::Db;
use crate::cursor::{Cursor, Source};
use crate::env::{FileName, Folder, ReadMode};
use crate::error::{Error, Result};
use crate::filter::{LineBloom, TableFilter, key_hash};
use crate::format::{self, system_time_of};
use crate::memtable::MemtableSource;
use crate::options::Options;
use crate::table::{LiveTable, TableContext, TableSource};
pub use crate::text::quoted;

/// What a key held from one write on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Bytes,
    /// The value, or `None` for a tombstone.
    pub value: Option<Bytes>,
    /// The write's sequence number. The store's first write has 1.
    pub sequence: u64,
    /// When the value expires, even if that has passed.
    pub deadline: Option<SystemTime>,
    /// The name of the blob file that holds the value, if it is large.
    pub value_file: Option<String>,
}

/// A live table. Holding it keeps its file, even past a compaction.
#[derive(Clone)]
#[non_exhaustive]
pub struct Table {
    /// Its run, from 0 for the newest.
    pub run: usize,
    /// Its file's name in the store's folder.
    pub file: String,
    /// The file's length.
    pub bytes: u64,
    /// Distinct keys, deleted ones included.
    pub keys: u64,
    /// The least key.
    pub first_key: Bytes,
    /// The greatest key.
    pub last_key: Bytes,
    live: LiveTable,
}

/// The newest entry of each key in the memtable, in key order. Immutable memtables that wait for
/// their flush follow, newest first. An entry whose blob file can't be read is logged and left out.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = skipstone::Db::open(dir.path())?;
/// db.put("oslo", "NO")?;
/// db.delete("christiania")?;
/// let first = skipstone::inspect::memtable(&db).next().unwrap();
/// assert_eq!((&first.key[..], first.value, first.sequence), (&b"christiania"[..], None, 2));
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn memtable(db: &Db) -> impl Iterator<Item = Entry> + Send + use<> {
    let context = db.own_keyspace().context.clone();
    let mut sources = Vec::new();
    if let Ok((view, now)) = db.store().read_view(db.own_keyspace(), None) {
        for memtable in &view.memtables {
            sources.push(MemtableSource::all(memtable.clone(), now.sequence));
        }
    }
    let entries = sources.into_iter().flat_map(move |source| walk(source, context.clone()));
    entries.filter_map(|entry| entry.inspect_err(|error| log::error!("{error}")).ok())
}

/// The live tables, by run from the newest, and within a run in key order.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = skipstone::Db::open(dir.path())?;
/// db.put("oslo", "NO")?;
/// db.flush()?;
/// let table = &skipstone::inspect::tables(&db)[0];
/// assert_eq!((table.file.as_str(), table.keys), ("000001.sst", 1));
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn tables(db: &Db) -> Vec<Table> {
    let version = db.own_keyspace().version();
    let describe = |(run, _, live): (_, _, &LiveTable)| Table {
        run,
        file: FileName::Table(live.number).to_string(),
        bytes: live.file.len,
        keys: live.properties.keys,
        first_key: Bytes::copy_from_slice(live.first_key()),
        last_key: Bytes::copy_from_slice(live.last_key()),
        live: live.clone(),
    };
    version.indexed_tables().map(describe).collect()
}

impl Table {
    /// Every entry, in key order and then newest first. These reads are not counted in
    /// [`Stats`](crate::Stats).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// let entry = skipstone::inspect::tables(&db)[0].entries().next().unwrap()?;
    /// assert_eq!(entry.value.unwrap(), "NO");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> + Send + use<> {
        walk(TableSource::all(&Arc::from([self.live.clone()]), 0..1), self.live.context.clone())
    }

    /// The bits that stand for `key` in the table's Bloom filter; none if it has no such filter.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// let table = &skipstone::inspect::tables(&db)[0];
    /// assert!(table.filter_positions("oslo").all(|bit| table.filter_bit(bit) == Some(true)));
    /// # assert!(table.filter_positions("oslo").count() > 0);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn filter_positions(&self, key: impl AsRef<[u8]>) -> impl Iterator<Item = u64> {
        let hash = key_hash(key.as_ref());
        let positions = self.bloom().map(|bloom| bloom.shape().positions(hash));
        positions.into_iter().flatten().map(|position| position as u64)
    }

    /// One bit of the table's Bloom filter. `None` past its end, or if it has no such filter.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// let table = &skipstone::inspect::tables(&db)[0];
    /// assert_eq!((0..).map_while(|bit| table.filter_bit(bit)).count(), 512);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn filter_bit(&self, position: u64) -> Option<bool> {
        let bloom = self.bloom().filter(|bloom| position / 8 < bloom.shape().bytes())?;
        Some(bloom.bit(position as usize))
    }

    fn bloom(&self) -> Option<&LineBloom> {
        match self.live.filter.as_ref()? {
            TableFilter::Bloom(bloom) => Some(bloom),
            TableFilter::Ribbon(_) => None,
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, file, .. } = self;
        f.debug_struct("Table").field("run", run).field("file", file).finish_non_exhaustive()
    }
}

/// Ends after an error in the source, but goes on past a large value that can't be read.
fn walk(source: impl Source, context: Arc<TableContext>) -> impl Iterator<Item = Result<Entry>> {
    let describe = move |format::Entry { key, value, sequence }: format::Entry| {
        let large = value.blob().map(|blob| context.blob_files.read(blob)).transpose()?;
        Ok(Entry {
            key: Bytes::copy_from_slice(key),
            value: large.map(Bytes::from).or_else(|| value.inline().map(Bytes::copy_from_slice)),
            value_file: value.blob().map(|blob| FileName::Blob(blob.file).to_string()),
            sequence,
            deadline: value.deadline().map(system_time_of),
        })
    };
    let mut cursor = Some(Cursor::new(source));
    std::iter::from_fn(move || match cursor.as_mut()?.next_entry() {
        Ok(entry) => entry.map(&describe),
        Err(error) => cursor.take().map(|_| Err(error)),
    })
}

/// The files of one store. This doesn't keep the store open, but it does keep files that lie in
/// memory, so that they can be read and opened again after it has closed.
#[derive(Clone)]
pub struct Files {
    folder: Arc<Folder>,
}

/// The store's files, which for a store in memory nothing else can reach.
///
/// ```
/// let options = skipstone::Options::new();
/// let db = options.open_in_memory()?;
/// db.put("oslo", "NO")?;
/// let files = skipstone::inspect::files(&db);
/// drop(db);
///
/// assert_eq!(files.names()?, ["MANIFEST", "000001.wal"]);
/// let record = files.layout("000001.wal")?.pop().unwrap();
/// let bytes = files.read("000001.wal", record.offset..record.offset + record.bytes)?;
/// assert!(bytes.ends_with(b"osloNO"));
/// assert!(files.open(&options)?.contains_key("oslo")?);
/// # assert!(files.read("000001.wal", 0..1000).is_err());
/// # assert!(files.layout("../MANIFEST").is_err());
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn files(db: &Db) -> Files {
    Files { folder: Arc::new(db.store().folder().reopen_with(None)) }
}

impl Files {
    /// Their names, by kind and then oldest first.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.folder.list()?.ours.iter().map(FileName::to_string).collect())
    }

    /// The [`layout`](layout()) of one of them.
    pub fn layout(&self, name: &str) -> Result<Vec<Span>> {
        layout_in(self.folder.reopen_with(None), parse(name)?.to_string().as_ref())
    }

    /// Some of its bytes, unchecked.
    pub fn read(&self, name: &str, bytes: Range<u64>) -> Result<Vec<u8>> {
        let file = self.folder.open_file(parse(name)?, ReadMode::Pread)?;
        if bytes.start > bytes.end || bytes.end > file.len {
            return Err(Error::invalid("range", format!("{name} has no bytes {bytes:?}")));
        }
        Ok(file.read_at(bytes.start, bytes.end - bytes.start)?.into())
    }

    /// Opens the store again, as [`Options::open`] opens a folder.
    pub fn open(&self, options: &Options) -> Result<Db> {
        options.open_in(self.folder.reopen_with(None))
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").field("path", &self.folder.path).finish_non_exhaustive()
    }
}

fn parse(name: &str) -> Result<FileName> {
    let unknown = || Error::invalid("file", format!("no store has a file named {}", quoted(name)));
    FileName::parse(name.as_ref()).ok_or_else(unknown)
}
