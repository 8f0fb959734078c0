//! Copying what is readable out of a damaged store.
//!
//! Every entry and range tombstone carries its sequence number, and every file names its keyspace. So
//! the newest readable entry of each key can be found with no manifest, index or filter. Memory holds
//! the logs, the range tombstones, a block for each run, and one unfinished table.

mod sources;
mod tables;

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use sources::FoundKeyspace;
use tables::ReadableRun;

use crate::blob::BlobFile;
use crate::compaction::Output;
use crate::cursor::{Buffer, Cursor, MergingCursor};
use crate::env::{Clock, Folder, Fs, READING, ReadMode, real_fs};
use crate::error::{Error, Result};
use crate::format::{BlobHandle, Direction, Entry, KeyspaceId, ReadPoint, Sequence, Value};
use crate::range_tombstone::RangeTombstones;
use crate::store::assemble;
use crate::table::TableContext;
use crate::version::Version;
use crate::version::manifest::{ListedKeyspace, Manifest};

/// The size of the new store's tables.
const TABLE_BYTES: u64 = 64 << 20;
/// The unit in which a device loses data.
const PAGE_BYTES: usize = 4096;

/// What [`salvage`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Salvaged {
    /// How many keys the new store has, in all its keyspaces.
    pub keys: u64,
    /// What could not be read, by file and offset. Keys outside all its ranges are as they were,
    /// but for what the next field says.
    pub damage: Vec<Damage>,
    /// The manifest was lost, so nothing said which files were still in use. If a crash had left
    /// some that were not, deleted keys and dropped keyspaces are back, whatever `damage` says.
    pub deleted_keys_may_be_back: bool,
}

impl Salvaged {
    /// Whether the new store is known to hold just what the old one did.
    pub fn is_exact(&self) -> bool {
        !self.deleted_keys_may_be_back && self.damage.iter().all(|damage| damage.keys.is_none())
    }
}

/// A stretch of one file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// Where the stretch starts.
    pub offset: u64,
    /// What is wrong there.
    pub reason: String,
    /// The keys that may now be missing, have an older value, or be back after a delete, in a form
    /// that [`Db::range`](crate::Db::range) takes. `None` if this damage cost no data. A log is not
    /// sorted, so damage there has no bounds.
    pub keys: Option<(Bound<Bytes>, Bound<Bytes>)>,
    /// The keyspace of those keys, or `None` if they may be in any. It is `""` for the default one,
    /// which is the handle that `open` gives.
    pub keyspace: Option<String>,
}

impl Damage {
    /// Describes an error that is the file's fault, with no lost keys. Any other error, such
    /// as a newer format or a lack of permission, is returned, because going on would lose good data.
    fn new(error: Error) -> Result<Self> {
        let (path, offset, reason) = match error {
            Error::Corruption { path, offset, reason } => (path, offset, reason),
            Error::Io { path, cause, .. } if cause.kind() == ErrorKind::NotFound => {
                (path, 0, "the file is missing".into())
            }
            Error::Io { action: READING, path, cause } => (path, 0, cause.to_string()),
            error => return Err(error),
        };
        Ok(Self { path, offset, reason, keys: None, keyspace: None })
    }

    /// As [`Self::new`], for damage that may have cost any key.
    fn any_key(error: Error) -> Result<Self> {
        Ok(Self { keys: Some((Bound::Unbounded, Bound::Unbounded)), ..Self::new(error)? })
    }
}

/// Copies the newest readable value of every key in the store `from` into a new store in the new or
/// empty folder `to`, and reports what could not be read. Keyspaces and deadlines are kept. No byte
/// of `from` is changed.
///
/// A damaged filter, index or manifest costs no data. Without the manifest, the new store gets the
/// default settings, and every file in the folder counts, so keys that were deleted may come back:
/// see [`Salvaged::deleted_keys_may_be_back`].
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let (broken, rescued) = (dir.path().join("broken"), dir.path().join("rescued"));
/// skipstone::Db::open(&broken)?.put("oslo", "NO")?;
/// std::fs::remove_file(broken.join("MANIFEST")).unwrap();
///
/// let salvaged = skipstone::inspect::salvage(&broken, &rescued)?;
/// assert!(salvaged.damage.iter().all(|damage| damage.keys.is_none()));
/// assert!(salvaged.deleted_keys_may_be_back);
/// assert_eq!(skipstone::Db::open(&rescued)?.get("oslo")?.unwrap(), "NO");
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvaged> {
    salvage_on(real_fs(from.as_ref())?, from.as_ref(), to.as_ref())
}

pub(crate) fn salvage_on(fs: Arc<dyn Fs>, from: &Path, to: &Path) -> Result<Salvaged> {
    // With mmap, a bad sector would end the process.
    let context = TableContext::new(Folder::open(fs, from)?, ReadMode::Pread, 0);
    let folder = &context.folder;
    let refused = |reason| Error::invalid("folder", format!("{} {reason}", folder.path.display()));
    let target = std::path::absolute(to).unwrap_or_default();
    if target.strip_prefix(&folder.path).is_ok_and(|rest| !rest.starts_with("..")) {
        return Err(refused("must be left as it is; put the new store outside it"));
    }
    let _lock = folder.lock(true)?;
    let names = folder.list()?.ours;
    if names.is_empty() {
        return Err(refused("holds no store"));
    }

    let mut report = Salvaged { keys: 0, damage: Vec::new(), deleted_keys_may_be_back: false };
    let mut manifest = None;
    match Manifest::load(folder) {
        Ok((_, loaded)) => manifest = Some(loaded),
        Err(error) => report.damage.push(Damage::new(error)?),
    }
    report.deleted_keys_may_be_back = manifest.is_none();
    let store = sources::find(&context, &names, manifest.as_ref(), &mut report.damage)?;

    // Every entry of the copy has sequence number 1.
    assemble(folder, to, (1, 1), |target, next_file, _| {
        let mut keyspaces = Vec::new();
        for (id, (name, found)) in (0..).zip(store.keyspaces) {
            let (keyspace, settings) = (KeyspaceId { id, name }, found.settings);
            let empty = Version::empty(target.for_new_keyspace(), keyspace.clone(), settings);
            let mut output = Output::new(&empty, next_file, TABLE_BYTES);
            let (keys, damage) = copy(&context, found, store.last_sequence, &mut output)?;
            report.keys += keys;
            for damage in damage {
                report.damage.push(Damage { keyspace: Some(keyspace.name.clone()), ..damage });
            }
            let mut listed = ListedKeyspace { keyspace, settings, ..Default::default() };
            listed.add_newest_run(&output.finish()?.0, true);
            keyspaces.push(listed);
        }
        Ok(keyspaces)
    })?;
    report.damage.sort_by(|a, b| (&a.path, a.offset).cmp(&(&b.path, b.offset)));
    report.damage.dedup();
    Ok(report)
}

/// Writes each key's newest readable value that is no newer than `last`. Returns the number of keys
/// that it wrote, and the damage that it met.
fn copy(
    context: &Arc<TableContext>,
    mut found: FoundKeyspace,
    last: Sequence,
    output: &mut Output,
) -> Result<(u64, Vec<Damage>)> {
    let open_run = |tables| Cursor::new(ReadableRun::new(context, tables));
    let mut cursors = Vec::from_iter(found.runs.into_iter().map(open_run));
    // The logs' entries are the one block of a run that has no tables.
    let Buffer { slots, long_keys, .. } = &mut found.logged;
    slots.sort_by(|a, b| a.key.get(long_keys).cmp(b.key.get(long_keys)));
    cursors.push_mut(open_run(Vec::new())).buffer = found.logged;
    let mut merge = MergingCursor::new(cursors, Direction::Forward)?;
    let mut tombstones = RangeTombstones::default();
    found.range_tombstones.sort_by_key(|tombstone| tombstone.sequence);
    tombstones.add(found.range_tombstones, usize::MAX, |_| true);

    // The store may have a clock of its own, so what has expired by ours is copied, but not counted.
    let point = ReadPoint { sequence: last, time: 0 };
    let now = Clock::default().now();
    let (mut keys, mut damage) = (0, Vec::new());
    while let Some(key) = merge.first().and_then(Cursor::key).map(Bytes::copy_from_slice) {
        let mut versions = Vec::new();
        while let Some(entry) = merge.first().and_then(Cursor::entry).filter(|it| it.key == key) {
            versions.push((entry.sequence, entry.value.kind, entry.value.bytes.to_vec()));
            merge.advance()?;
        }
        // Without a manifest, nothing says which run is the newer.
        versions.sort_by_key(|&(sequence, ..)| Reverse(sequence));
        for (sequence, kind, bytes) in versions.into_iter().filter(|version| version.0 <= last) {
            let entry = Entry { key: &key, value: Value { kind, bytes: &bytes }, sequence };
            if point.hidden_by(entry, tombstones.deleted_at(&key, last)).is_some() {
                break;
            }
            let copied = Entry { sequence: 1, ..entry };
            let read = |blob: BlobHandle| BlobFile::open(&context.folder, blob.file)?.read(blob);
            match entry.value.blob().map(read) {
                None => output.add(copied)?,
                Some(Ok(value)) => output.add_blob(copied, &value)?,
                // The next older value takes the place of one that can't be read.
                Some(Err(error)) => {
                    let keys = Some((Bound::Included(key.clone()), Bound::Included(key.clone())));
                    damage.push(Damage { keys, ..Damage::new(error)? });
                    continue;
                }
            }
            keys += u64::from(entry.value.deadline().is_none_or(|deadline| deadline > now));
            break;
        }
    }
    damage.extend(merge.cursors.into_iter().flat_map(|cursor| cursor.source.into_damage()));
    Ok((keys, damage))
}
