//! The public surface, which is documented and thin. The work is done in `read` and `store`.
//! This file has the handle on a store: opening one, choosing a keyspace in it, and looking after it.

mod iter;
mod read;
mod transaction;
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use iter::{Iter, Keys};
use read::sealed::Inside;
pub use read::{KeyRange, Snapshot};
pub use transaction::{Transaction, TransactionOn, TransactionView};
pub use write::{BatchOn, WriteBatch};

use crate::env::{Folder, Fs, real_fs};
use crate::error::Result;
use crate::options::{KeyspaceOptions, Options};
use crate::stats::Stats;
use crate::store::{Keyspace, OpenStore, Store};

/// A handle on an open store, and on one keyspace in it: at first the default one, which has no name. Clones are cheap,
/// share the store, and may be used from any thread.
///
/// The store closes when its last [`Db`], [`Snapshot`], [`Transaction`] and [`Iter`] are dropped. That syncs
/// the log, but can only log a failure: call [`Db::sync`] first to see one.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// let db = skipstone::Db::open(dir.path())?;
/// let writer = db.clone();
/// std::thread::spawn(move || writer.put("oslo", "NO")).join().unwrap()?;
/// assert!(db.contains_key("oslo")?);
/// # Ok::<(), skipstone::Error>(())
/// ```
#[derive(Clone)]
pub struct Db {
    pub(crate) handle: Arc<Handle>,
    pub(super) use_filters: bool,
}

pub(crate) struct Handle {
    keyspace: Arc<Keyspace>,
    /// This field is last, so that the keyspace's tables are dropped before the store closes.
    pub open: Arc<OpenStore>,
}

impl Options {
    /// Opens the store in a folder. Unless it is read-only, a missing or empty folder becomes one.
    ///
    /// It fails at once with [`Error::Locked`](crate::Error::Locked) if the store is open elsewhere,
    /// unless both only read, or this opens it [`beside_writer`](Self::beside_writer).
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_on(real_fs(path.as_ref())?, path.as_ref())
    }

    /// Makes a new store whose files lie in memory, and end with its last handle. It is the same
    /// engine, with the same tables, filters and counts, and also works in WebAssembly.
    /// [`Db::checkpoint`] saves it to a folder.
    ///
    /// ```
    /// let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// assert_eq!(db.stats().tables, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn open_in_memory(&self) -> Result<Db> {
        self.open_in(Folder::in_memory())
    }

    pub(crate) fn open_on(&self, fs: Arc<dyn Fs>, path: &Path) -> Result<Db> {
        // Invalid options must not leave a new folder behind.
        self.validate()?;
        let may_create = !self.read_only && !self.beside_writer;
        self.open_in(if may_create { Folder::create(fs, path)? } else { Folder::open(fs, path)? })
    }

    pub(crate) fn open_in(&self, folder: Folder) -> Result<Db> {
        self.validate()?;
        let open = Arc::new(OpenStore::open(folder, self)?);
        let handle = Arc::new(Handle { keyspace: open.store.default_keyspace.clone(), open });
        Ok(Db { handle, use_filters: self.use_filters })
    }
}

impl Db {
    /// Opens the store in a folder with the default [`Options`], creating both if need be.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let db = skipstone::Db::open(dir.path().join("places"))?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Another handle on this store, whose reads do or don't ask the filters. It shares the files
    /// and the counters, so the two can be compared without reopening.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("bern", "CH")?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// db.get("lima")?;
    /// assert_eq!(db.stats().block_reads, 0);
    /// db.with_filters(false).get("lima")?;
    /// assert_eq!(db.stats().block_reads, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    #[must_use]
    pub fn with_filters(&self, use_filters: bool) -> Self {
        Self { handle: self.handle.clone(), use_filters }
    }

    /// A handle on the keyspace `name`, which is made if it is not there. In a read-only store that
    /// fails with [`Error::InvalidOption`](crate::Error::InvalidOption). A name is any text of 1 to 255
    /// bytes. Names belong to the store, so it doesn't matter which handle is asked.
    ///
    /// Each keyspace has its own keys, tables, settings and [`stats`](Db::stats). All share one log
    /// and one `memtable_bytes`, so batches and snapshots span them. Making one takes a few syncs.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let users = db.keyspace("users")?;
    /// users.put("ada", "Lovelace")?;
    /// assert_eq!(db.get("ada")?, None);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keyspace(&self, name: impl AsRef<str>) -> Result<Self> {
        self.keyspace_with(name, KeyspaceOptions::new())
    }

    /// As [`keyspace`](Db::keyspace), and records the settings given. They apply to new tables.
    /// A read-only store records nothing, but takes an elastic filter's budget for as long as it is open.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// use skipstone::{Compression, KeyspaceOptions};
    ///
    /// let events = db.keyspace_with("events", KeyspaceOptions::new().compression(Compression::Lz4))?;
    /// assert_eq!(events.stats().compression, Compression::Lz4);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keyspace_with(&self, name: impl AsRef<str>, options: KeyspaceOptions) -> Result<Self> {
        let keyspace = self.store().open_keyspace(name.as_ref(), &options)?;
        let handle = Arc::new(Handle { keyspace, open: self.handle.open.clone() });
        Ok(Self { handle, use_filters: self.use_filters })
    }

    /// The keyspaces' names, in order. The default one is not among them.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.keyspace("users")?;
    /// db.keyspace("events")?;
    /// assert_eq!(db.keyspaces(), ["events", "users"]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keyspaces(&self) -> Vec<String> {
        let named = self.store().keyspaces().into_iter().skip(1);
        let mut names = Vec::from_iter(named.map(|keyspace| keyspace.reference.id.name.clone()));
        names.sort();
        names
    }

    /// Removes a keyspace with all its keys, durably, if it is there. Its handles and snapshots then
    /// give [`Error::KeyspaceDropped`](crate::Error::KeyspaceDropped). An iterator that was made
    /// before goes on, and keeps the files until it is dropped. A flush or a compaction that is under way
    /// keeps them until it ends.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let users = db.keyspace("users")?;
    /// db.drop_keyspace("users")?;
    /// assert!(users.get("ada").is_err());
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn drop_keyspace(&self, name: impl AsRef<str>) -> Result<()> {
        self.store().drop_keyspace(name.as_ref())
    }

    pub(crate) fn store(&self) -> &Store {
        &self.handle.open.store
    }

    /// The keyspace that this handle reads and writes.
    pub(crate) fn own_keyspace(&self) -> &Arc<Keyspace> {
        &self.handle.keyspace
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.store().folder().path;
        let keyspace = &self.own_keyspace().reference.id.name;
        f.debug_struct("Db").field("path", path).field("keyspace", keyspace).finish_non_exhaustive()
    }
}

impl Db {
    /// Returns when all writes so far, in every keyspace, are on the device, and so survive a
    /// power cut.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("order:1", "paid")?;
    /// db.sync()?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn sync(&self) -> Result<()> {
        self.store().sync()
    }

    /// Writes every keyspace's memtable out as a table, and returns when all writes so far are in tables.
    ///
    /// The store does this by itself when the memtable fills. For durability, [`Db::sync`] is cheaper.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// assert_eq!(db.stats().tables, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn flush(&self) -> Result<()> {
        self.own_keyspace().version().check_not_dropped()?;
        self.store().flush().inspect(|()| self.store().run_inline_work(0..0))
    }

    /// Rewrites the keyspace as one run, with the present filter policy and compression, and with
    /// nothing that no reader can see. Until it is done it needs as much free disk as the result
    /// takes. Writes go on meanwhile.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// db.put("bern", "CH")?;
    /// db.compact()?;
    /// assert_eq!(db.stats().runs, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn compact(&self) -> Result<()> {
        self.compact_range(..)
    }

    /// As [`compact`](Db::compact), but only for the tables that hold keys of `range`, and the older
    /// ones that those overlap.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("log:2025", "old")?;
    /// db.flush()?;
    /// db.delete("log:2025")?;
    /// db.compact_range("log:".."log:2026")?;
    /// assert_eq!(db.stats().tables, 0);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn compact_range(&self, range: impl KeyRange) -> Result<()> {
        self.store().compact_range(self.own_keyspace(), &range.bounds(Inside))
    }

    /// Gives every table of the keyspace the present filter policy and compression, and compacts no
    /// tables together: the runs stay as they are. Unlike [`compact`](Db::compact), it needs free
    /// disk for only one table at a time, and leaves blob files alone. Writes go on meanwhile.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// use skipstone::{FilterPolicy, KeyspaceOptions};
    ///
    /// db.keyspace("users")?.put("ada", "Lovelace")?;
    /// db.flush()?;
    /// let users = db.keyspace_with("users", KeyspaceOptions::new().filter(FilterPolicy::none()))?;
    /// users.rewrite_tables()?;
    /// assert_eq!(users.stats().filter_bytes, 0);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn rewrite_tables(&self) -> Result<()> {
        self.store().rewrite_tables(self.own_keyspace())
    }

    /// Returns when no flush or compaction is running or due, in any keyspace. A memtable that has room is
    /// flushed only if that frees much space. It fails if a compaction finds the disk full.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// for round in 0..4u8 {
    ///     db.put("counter", [round])?;
    ///     db.flush()?;
    /// }
    /// db.wait_for_compaction()?;
    /// assert_eq!(db.stats().runs, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn wait_for_compaction(&self) -> Result<()> {
        self.store().finish_background_work(true)
    }

    /// Reads every file of the store, and checks every checksum, the order of the keys, and that each
    /// index leads to each key and each filter admits it. Reads and writes go on meanwhile.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// db.verify()?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn verify(&self) -> Result<()> {
        self.store().verify()
    }

    /// Makes a durable copy of the store as it is now, with all its keyspaces, in a new or empty folder. Every
    /// file is copied, read back and checked. Writes go on meanwhile, and the store is not changed, so it may be
    /// read-only. To restore the copy, open it.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path().join("live"))?;
    /// db.put("oslo", "NO")?;
    /// db.backup(dir.path().join("backup"))?;
    /// assert!(skipstone::Db::open(dir.path().join("backup"))?.contains_key("oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backup_with_progress(path, |_, _| ())
    }

    /// As [`backup`](Db::backup), and tells `progress` the bytes copied so far and the bytes in all.
    pub fn backup_with_progress(
        &self,
        path: impl AsRef<Path>,
        progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        self.store().copy_to(path.as_ref(), false, progress)
    }

    /// As [`backup`](Db::backup), but on the same file system the tables and blob files are hard links. Those take
    /// no time or space, and are not checked. **Damage to one is damage to both**, so this is no backup.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path().join("live"))?;
    /// db.put("oslo", "NO")?;
    /// db.checkpoint(dir.path().join("before-the-migration"))?;
    /// assert!(skipstone::Db::open(dir.path().join("before-the-migration"))?.contains_key("oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        self.store().copy_to(path.as_ref(), true, |_, _| ())
    }

    /// The keyspace's shape and counters. Counting is always on, and reading resets nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.get("atlantis")?;
    /// let stats = db.stats();
    /// assert_eq!((stats.gets, stats.block_reads), (1, 0));
    /// println!("{stats}");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.stats_of(std::slice::from_ref(self.own_keyspace()))
    }

    /// As [`stats`](Db::stats), but summed over all the keyspaces that the store has now. The settings are the
    /// default keyspace's, and `by_run` lists one keyspace's runs after another's.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("oslo", "NO")?;
    /// db.keyspace("users")?.put("ada", "Lovelace")?;
    /// assert_eq!((db.stats().writes, db.total_stats().writes), (1, 2));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn total_stats(&self) -> Stats {
        self.stats_of(&self.store().keyspaces())
    }

    fn stats_of(&self, keyspaces: &[Arc<Keyspace>]) -> Stats {
        let store = self.store();
        let views = Vec::from_iter(keyspaces.iter().map(|keyspace| keyspace.view.load_full()));
        Stats::of(&views, &store.counters, store.snapshot_stats(), store.failure.get().is_some())
    }
}
