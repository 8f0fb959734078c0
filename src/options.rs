//! The choices made when a store is opened.

use std::time::SystemTime;

use crate::blob::MIN_BLOB_BYTES;
use crate::env::{Clock, IS_BARE_WASM, ReadMode};
use crate::error::{Error, Result};
use crate::filter::FilterPolicy;
use crate::format::{Compression, Reader};

/// A memtable finds its entries by 32-bit offsets.
const MEMTABLE_BYTES: std::ops::RangeInclusive<usize> = 1..=2 << 30;

/// What a write has survived by the time it returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It is with the operating system, so it survives a killed process. A background thread syncs it
    /// within about a second, as does [`sync`](crate::Db::sync). A power cut before that may lose it, but
    /// only along with all later writes.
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
    pub(crate) default_keyspace: KeyspaceOptions,
    pub(crate) use_filters: bool,
    pub(crate) durability: Durability,
    pub(crate) read_mode: ReadMode,
    pub(crate) memtable_bytes: usize,
    pub(crate) cache_bytes: usize,
    pub(crate) read_only: bool,
    pub(crate) beside_writer: bool,
    pub(crate) clock: Clock,
    pub(crate) background: Background,
    /// Values of this length or more go to blob files. Only tests change it.
    pub(crate) min_blob_bytes: usize,
}

/// Who runs flushes and compactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Background {
    Threads,
    /// The write that makes one due runs it.
    Inline,
    /// Only a call that has to wait for one runs it, so a test can put them where it likes.
    #[cfg(any(test, feature = "internals"))]
    OnDemand,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            default_keyspace: KeyspaceOptions::default(),
            use_filters: true,
            durability: Durability::default(),
            read_mode: ReadMode::default(),
            memtable_bytes: 64 << 20,
            cache_bytes: 64 << 20,
            read_only: false,
            beside_writer: false,
            clock: Clock::default(),
            background: if IS_BARE_WASM { Background::Inline } else { Background::Threads },
            min_blob_bytes: MIN_BLOB_BYTES,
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
        Self { default_keyspace: self.default_keyspace.filter(policy), ..self }
    }

    /// With `false`, reads ask no table's filter, though filters are still written. For measuring.
    pub fn use_filters(self, use_filters: bool) -> Self {
        Self { use_filters, ..self }
    }

    /// How runs are compacted. Recorded; at first [`Compaction::Leveled`].
    pub fn compaction(self, compaction: Compaction) -> Self {
        Self { default_keyspace: self.default_keyspace.compaction(compaction), ..self }
    }

    /// How data blocks and large values are compressed. Recorded; at first [`Compression::None`].
    pub fn compression(self, compression: Compression) -> Self {
        Self { default_keyspace: self.default_keyspace.compression(compression), ..self }
    }

    /// What a write survives. The default is [`Durability::Buffered`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How tables are read. The default is [`ReadMode::Mmap`].
    pub fn read_mode(self, read_mode: ReadMode) -> Self {
        Self { read_mode, ..self }
    }

    /// The memory at which the memtables, of all keyspaces together, are flushed: 64 MiB by
    /// default, and at most 2 GiB. During the flush, new memtables of up to the same size take
    /// writes.
    pub fn memtable_bytes(self, memtable_bytes: usize) -> Self {
        Self { memtable_bytes, ..self }
    }

    /// Memory for blocks that can't be read in place, because they are compressed or the mode is
    /// [`ReadMode::Pread`]: 64 MiB by default, and 0 for no cache.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// With `true`, the store must exist, and no byte of it is changed. Any number of readers may
    /// have it open together, but not while a writer has it open: see [`Self::beside_writer`].
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// With `true`, opens the store read-only as it is now, even if another process is writing it.
    ///
    /// The handle has all that was acknowledged before the open, in whole batches, and nothing that
    /// comes later: open it again for that. It takes no lock, so it never holds a writer up. It
    /// keeps the space of the tables that it sees, and a copy of the log in memory, until it is
    /// dropped. It keeps every file that it reads open or memory-mapped, whatever the open-file
    /// limit.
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

    /// The source of the current time, for the deadlines of [`put_until`](crate::Db::put_until).
    /// The default is the system's clock; WebAssembly in a browser has none, and stays in 1970. It
    /// is called only once some value has a deadline, from any thread, and must not call the store.
    /// If it panics in a background thread, the store is poisoned.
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

    /// With `false` the store starts no thread, and the write that makes a flush or a compaction due runs
    /// it before it returns. The same calls then give the same tables and counts every time. Nothing then
    /// syncs the log but [`sync`](crate::Db::sync), a flush and a close. The default
    /// is `true`, except in WebAssembly.
    ///
    /// ```
    /// let db = skipstone::Options::new().background_threads(false).open_in_memory()?;
    /// for round in 0..4u8 {
    ///     db.put("counter", [round])?;
    ///     db.flush()?;
    /// }
    /// assert_eq!(db.stats().runs, 1); // The fourth flush led to a compaction.
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn background_threads(self, has_threads: bool) -> Self {
        Self {
            background: if has_threads { Background::Threads } else { Background::Inline },
            ..self
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        Error::check_range("memtable_bytes", self.memtable_bytes, MEMTABLE_BYTES)?;
        self.default_keyspace.validate()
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

    /// How runs are compacted.
    pub fn compaction(self, compaction: Compaction) -> Self {
        Self { compaction: Some(compaction), ..self }
    }

    /// How data blocks and large values are compressed.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.filter.as_ref().map_or(Ok(()), FilterPolicy::validate)
    }

    pub(crate) fn apply_to(&self, recorded: Settings) -> Settings {
        Settings {
            filter: self.filter.unwrap_or(recorded.filter),
            compaction: self.compaction.unwrap_or(recorded.compaction),
            compression: self.compression.unwrap_or(recorded.compression),
        }
    }
}

/// How runs are compacted in the background. A store opens under any policy, whichever wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compaction {
    /// Each level is kept at most an eighth the size of the next. Reads are fewest and space
    /// is least, and more is rewritten.
    #[default]
    Leveled,
    /// Like Cassandra's size-tiered: 4 to 32 runs of similar size, adjacent in age, become one. Less
    /// is rewritten, and reads meet more runs.
    Tiered,
    /// Every flush stays a run of its own until [`compact`](crate::Db::compact) is called.
    Off,
}

/// Each policy is stored as its index in this list.
const COMPACTIONS: [Compaction; 3] = [Compaction::Off, Compaction::Leveled, Compaction::Tiered];

/// The options that the manifest records for a keyspace, as `compaction u8 | compression u8 | filter policy`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub filter: FilterPolicy,
    pub compaction: Compaction,
    pub compression: Compression,
}

impl Settings {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let compaction = COMPACTIONS.iter().position(|&other| other == self.compaction);
        out.push(compaction.expect("every policy is listed") as u8);
        out.push(self.compression as u8);
        self.filter.encode(out);
    }

    pub(crate) fn decode(reader: &mut Reader) -> Option<Self> {
        let compaction = *COMPACTIONS.get(usize::from(reader.u8()?))?;
        let compression = Compression::from_byte(reader.u8()?)?;
        Some(Self { compaction, compression, filter: FilterPolicy::decode(reader)? })
    }
}
