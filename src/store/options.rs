//! The choices made when a store is opened.

use std::time::SystemTime;

use crate::env::{Clock, IS_BARE_WASM, ReadMode};
use crate::error::{Error, Result};
use crate::filter::policy::FilterPolicy;
use crate::format::limits::MEMTABLE_BYTES;
use crate::table::Compression;
use crate::values::LARGE_VALUE_BYTES;
use crate::version::{Compaction, Settings};

/// What a write has survived by the time it returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It is with the operating system, so it survives a killed process. A power cut may lose the
    /// writes since the last [`sync`](crate::Db::sync), but only ever the newest ones.
    #[default]
    Buffered,
    /// It is on the device, so it survives a power cut. Concurrent writers share one fsync.
    Synced,
}

/// How to open a store.
///
/// The store records its filter policy, compaction and compression, and keeps each unless it is set
/// here. A change applies to new tables; [`rewrite_tables`](crate::Db::rewrite_tables) gives it to the
/// rest. Those three are the unnamed keyspace's, and what a new keyspace starts with: see
/// [`KeyspaceOptions`].
///
/// ```
/// use skipstone::{Compression, Durability, FilterPolicy, Options};
///
/// # let dir = tempfile::tempdir().unwrap();
/// let db = Options::new()
///     .filter(FilterPolicy::elastic(8.0))
///     .compression(Compression::Lz4)
///     .durability(Durability::Synced)
///     .open(dir.path())?;
/// # Ok::<(), skipstone::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) unnamed: KeyspaceOptions,
    pub(crate) use_filters: bool,
    pub(super) durability: Durability,
    pub(super) read_mode: ReadMode,
    pub(super) memtable_bytes: usize,
    pub(super) cache_bytes: usize,
    pub(super) read_only: bool,
    pub(super) beside_writer: bool,
    pub(super) clock: Clock,
    pub(crate) steps: Steps,
    /// Only tests change it.
    pub(crate) large_value_bytes: usize,
}

/// Who flushes and merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Steps {
    Threads,
    /// The write that makes a step due takes it.
    Inline,
    /// Only a call that has to wait for a step takes it, so a test can put steps where it likes.
    #[cfg(any(test, feature = "internals"))]
    OnDemand,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            unnamed: KeyspaceOptions::default(),
            use_filters: true,
            durability: Durability::default(),
            read_mode: ReadMode::default(),
            memtable_bytes: 64 << 20,
            cache_bytes: 64 << 20,
            read_only: false,
            beside_writer: false,
            clock: Clock::default(),
            steps: if IS_BARE_WASM { Steps::Inline } else { Steps::Threads },
            large_value_bytes: LARGE_VALUE_BYTES,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The filter in each table. Recorded; at first `FilterPolicy::bloom(10.0)`.
    pub fn filter(self, policy: FilterPolicy) -> Self {
        Self { unnamed: self.unnamed.filter(policy), ..self }
    }

    /// With `false`, reads ask no table's filter, though filters are still written. For measuring.
    pub fn use_filters(self, use_filters: bool) -> Self {
        Self { use_filters, ..self }
    }

    /// How runs are merged. Recorded; at first [`Compaction::Leveled`].
    pub fn compaction(self, compaction: Compaction) -> Self {
        Self { unnamed: self.unnamed.compaction(compaction), ..self }
    }

    /// How data blocks and large values are compressed. Recorded; at first [`Compression::None`].
    pub fn compression(self, compression: Compression) -> Self {
        Self { unnamed: self.unnamed.compression(compression), ..self }
    }

    /// What a write survives. The default is [`Durability::Buffered`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How tables are read. The default is [`ReadMode::Mmap`].
    pub fn read_mode(self, read_mode: ReadMode) -> Self {
        Self { read_mode, ..self }
    }

    /// The memory at which the memtables, of all keyspaces together, are flushed: 64 MiB by default,
    /// and at most 2 GiB. As much again takes writes meanwhile.
    pub fn memtable_bytes(self, memtable_bytes: usize) -> Self {
        Self { memtable_bytes, ..self }
    }

    /// Memory for blocks that can't be read in place, because they are compressed or the mode is
    /// [`ReadMode::Pread`]: 64 MiB by default, and 0 for no cache.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// With `true`, the store must exist, and no byte of it is changed. Any number of readers may
    /// have it open together, but not while a writer has: see [`Self::beside_writer`].
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// With `true`, opens the store read-only as it is now, even if another process is writing it.
    ///
    /// The handle has all that was acknowledged before the open, in whole batches, and nothing that
    /// comes later: open it again for that. It takes no lock, so it never holds a writer up. It keeps
    /// the space of the tables that it sees, and a copy of the log in memory, until it is dropped.
    /// With [`ReadMode::Pread`] it also keeps a file open for each table and value file.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// let seen = skipstone::Options::new().beside_writer(true).open(dir.path())?;
    /// db.delete("oslo")?;
    /// assert!(seen.contains_key("oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn beside_writer(self, beside_writer: bool) -> Self {
        Self { beside_writer, ..self }
    }

    /// What says when now is, for the deadlines of [`put_until`](crate::Db::put_until). The default
    /// is the system's clock; WebAssembly in a browser has none, and stays in 1970. It is called
    /// only once some value has a deadline, from any thread, and must neither call the store nor panic.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    ///
    /// let tomorrow = SystemTime::now() + Duration::from_secs(24 * 3600);
    /// let db = skipstone::Options::new().clock(move || tomorrow).open_in_memory()?;
    /// db.put_until("session:7", "ada", SystemTime::now() + Duration::from_secs(3600))?;
    /// assert_eq!(db.get("session:7")?, None);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Clock::new(now), ..self }
    }

    /// With `false` the store starts no thread, and the write that makes a flush or a merge due does
    /// it before it returns. The same calls then give the same tables and counts every time. The
    /// default is `true`, except in WebAssembly.
    ///
    /// ```
    /// let db = skipstone::Options::new().background_threads(false).open_in_memory()?;
    /// for round in 0..4u8 {
    ///     db.put("counter", [round])?;
    ///     db.flush()?;
    /// }
    /// assert_eq!(db.stats().runs, 1); // The fourth flush merged them all.
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn background_threads(self, has_threads: bool) -> Self {
        Self { steps: if has_threads { Steps::Threads } else { Steps::Inline }, ..self }
    }

    pub(super) fn validate(&self) -> Result<()> {
        if !MEMTABLE_BYTES.contains(&self.memtable_bytes) {
            let (given, (least, most)) = (self.memtable_bytes, MEMTABLE_BYTES.into_inner());
            let reason = format!("{given} is not from {least} to {most}");
            return Err(Error::invalid("memtable_bytes", reason));
        }
        self.unnamed.validate()
    }
}

/// A keyspace's own settings, for [`Db::keyspace_with`](crate::Db::keyspace_with).
///
/// The store records them. One that is not set here stays as it was, or in a new keyspace is the
/// same as the unnamed keyspace's.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KeyspaceOptions {
    filter: Option<FilterPolicy>,
    compaction: Option<Compaction>,
    compression: Option<Compression>,
}

impl KeyspaceOptions {
    /// With nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The filter in each table.
    pub fn filter(self, policy: FilterPolicy) -> Self {
        Self { filter: Some(policy), ..self }
    }

    /// How runs are merged.
    pub fn compaction(self, compaction: Compaction) -> Self {
        Self { compaction: Some(compaction), ..self }
    }

    /// How data blocks and large values are compressed.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.filter.as_ref().map_or(Ok(()), FilterPolicy::validate)
    }

    pub(super) fn over(&self, recorded: Settings) -> Settings {
        Settings {
            filter: self.filter.unwrap_or(recorded.filter),
            compaction: self.compaction.unwrap_or(recorded.compaction),
            compression: self.compression.unwrap_or(recorded.compression),
        }
    }
}
