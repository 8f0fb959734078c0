//! The write calls, and write batches. Each call but `ingest` makes one log record.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::read::sealed::Inside;
use super::{Db, KeyRange, Transaction, TransactionOn};
use crate::error::{Error, Result};
use crate::format::{Bounds, MAX_BATCH_BYTES, Op, Ops, ReadPoint, Sequence, Value, time_of};
use crate::memtable::Memtable;
use crate::read::{Lookup, get};
use crate::store::{KeyspaceRef, RecordBuilder};

impl Db {
    /// Stores `value` under `key`, in place of any value there.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.put(7u64.to_be_bytes(), [1, 2, 3])?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(Op::Put { key: key.as_ref(), value: Value::new(value.as_ref()) })
    }

    /// As [`put`](Db::put), but from `deadline` on the key is absent, as if it had been deleted
    /// then. Its space returns by itself. A later write of the key replaces the deadline too.
    ///
    /// Deadlines go by [`Options::clock`](crate::Options::clock). If that steps back, a key that
    /// had expired is seen again, unless a flush or a compaction has removed it meanwhile. A deadline
    /// before 1970 or after 2554 becomes that limit.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// use std::time::{Duration, SystemTime};
    ///
    /// db.put_until("session:7", "ada", SystemTime::now() + Duration::from_secs(3600))?;
    /// db.put_until("session:6", "bob", SystemTime::now() - Duration::from_secs(1))?;
    /// assert_eq!(db.multi_get(["session:6", "session:7"])?, [None, Some("ada".into())]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn put_until(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        deadline: SystemTime,
    ) -> Result<()> {
        let buffer = &mut Vec::new();
        let value = Value::with_deadline(value.as_ref(), Some(time_of(deadline)), buffer);
        self.write_one(Op::Put { key: key.as_ref(), value })
    }

    /// Removes `key`, whether or not it is there.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.delete("oslo")?;
    /// assert_eq!(db.get("oslo")?, None);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(Op::Put { key: key.as_ref(), value: Value::TOMBSTONE })
    }

    /// Removes every key in `range`. It writes one small record and reads nothing, however many
    /// they are. Their space returns by itself.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("log:2025", "old")?;
    /// db.put("log:2026", "new")?;
    /// db.delete_range("log:".."log:2026")?;
    /// assert_eq!(db.multi_get(["log:2025", "log:2026"])?, [None, Some("new".into())]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn delete_range(&self, range: impl KeyRange) -> Result<()> {
        let mut batch = WriteBatch::new();
        batch.delete_range(range);
        self.write(batch)
    }

    /// Removes every key that starts with `prefix`, as [`delete_range`](Db::delete_range) does.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("no:oslo", "")?;
    /// db.delete_prefix("no:")?;
    /// assert!(!db.contains_key("no:oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        let mut batch = WriteBatch::new();
        batch.delete_prefix(prefix);
        self.write(batch)
    }

    /// Applies a batch atomically.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// let mut batch = skipstone::WriteBatch::new();
    /// batch.delete("christiania");
    /// batch.put("oslo", "NO");
    /// db.write(batch)?;
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        self.store().write(batch.size.checked_cost()?, |record| batch.add_to_record(self, record))
    }

    /// Stores `value` only if `key` is absent, and says whether it did. Of any number of racing
    /// callers, exactly one succeeds.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// assert!(db.put_if_absent("user:ada", "first")?);
    /// assert!(!db.put_if_absent("user:ada", "second")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn put_if_absent(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        let mut batch = WriteBatch::new();
        batch.put(&key, value);
        self.write_if(key, None, batch)
    }

    /// Applies a batch only if `key` holds `expected` (with `None`, only if it is absent), and says
    /// whether it did. No other write comes between the check and the batch.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("job:1", "queued")?;
    /// let mut claim = skipstone::WriteBatch::new();
    /// claim.put("job:1", "running");
    /// assert!(db.write_if("job:1", Some(b"queued"), claim.clone())?);
    /// assert!(!db.write_if("job:1", Some(b"queued"), claim)?);
    ///
    /// let seen = db.get("job:1")?;
    /// let mut finish = skipstone::WriteBatch::new();
    /// finish.delete("job:1");
    /// assert!(db.write_if("job:1", seen.as_deref(), finish)?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn write_if(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        batch: WriteBatch,
    ) -> Result<bool> {
        self.store().write(batch.size.checked_cost()?, |record| {
            // Writes that are waiting for their sync count too, though no reader sees them yet.
            let latest = ReadPoint { sequence: Sequence::MAX, time: self.store().now() };
            let (view, point) = self.store().read_view(self.own_keyspace(), Some(latest))?;
            let lookup = Lookup::new(&view, point, self.use_filters, key.as_ref());
            let is_as_expected = match expected {
                Some(expected) => lookup.value(&mut ())?.is_some_and(|value| value == expected),
                None => get(lookup, &mut (), |_| ())?.is_none(),
            };
            if is_as_expected {
                batch.add_to_record(self, record)?;
            }
            Ok(is_as_expected)
        })
    }

    /// Stores pairs whose keys rise in byte order, atomically and durably, and gives their number.
    /// They replace any values that their keys had, even those written while the ingest ran.
    ///
    /// They go straight to tables, so they are written once, and any number takes the same memory.
    /// Other writers wait only for the commit, which flushes and syncs: for a few pairs a batch is
    /// faster. A store makes one ingest at a time, so the source must not wait for another. A key
    /// out of order or repeated is an error, and then nothing is stored. A store allows 100 million
    /// ingests in its life.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let squares = (0..1000u64).map(|n| (n.to_be_bytes(), (n * n).to_string()));
    /// assert_eq!(db.ingest(squares)?, 1000);
    /// assert_eq!(db.get(12u64.to_be_bytes())?.unwrap(), "144");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn ingest(
        &self,
        sorted_pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Result<u64> {
        self.try_ingest(sorted_pairs.into_iter().map(Ok))
    }

    /// As [`ingest`](Db::ingest), from a source that can fail. If it does, nothing is stored.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// use std::io::BufRead;
    ///
    /// let file = "bern\nlima\noslo\n".as_bytes();
    /// let pairs = file.lines().map(|line| Ok((line?, "")));
    /// assert_eq!(db.try_ingest::<Box<dyn std::error::Error>>(pairs)?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_ingest<E: From<Error>>(
        &self,
        sorted_pairs: impl IntoIterator<Item = Result<(impl AsRef<[u8]>, impl AsRef<[u8]>), E>>,
    ) -> Result<u64, E> {
        self.store().ingest(self.own_keyspace(), sorted_pairs.into_iter())
    }

    fn write_one(&self, op: Op) -> Result<()> {
        op.check_sizes()?;
        self.store().write(Memtable::cost(1, op.encoded_len()), |record| {
            let keyspace = &self.own_keyspace().reference;
            record.check(keyspace).and_then(|()| record.add(keyspace, op))
        })
    }
}

/// Puts and deletes that readers see all or none of, also after a crash. They apply in order, to
/// the keyspace of the handle that writes the batch, or to the one named with [`on`](Self::on).
///
/// A write over a size limit spoils the batch: [`Db::write`] then refuses all of it with
/// [`Error::TooLarge`].
#[derive(Clone, Default)]
pub struct WriteBatch {
    /// The encoded ops, in groups that each belong to one keyspace. `None` stands for the keyspace of
    /// the handle that writes the batch.
    groups: Vec<(Option<Arc<KeyspaceRef>>, Vec<u8>)>,
    pub(super) size: BatchSize,
}

/// Adds writes for one keyspace to a batch: see [`WriteBatch::on`].
#[must_use = "only the calls made on this go to that keyspace"]
pub struct BatchOn<'a> {
    batch: &'a mut WriteBatch,
    keyspace: &'a Arc<KeyspaceRef>,
}

impl WriteBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// For adding writes to a keyspace, whichever handle of its store writes the batch. Another
    /// store refuses the batch.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let (users, emails) = (db.keyspace("users")?, db.keyspace("emails")?);
    /// let mut batch = skipstone::WriteBatch::new();
    /// batch.on(&users).put("ada", "ada@example.com");
    /// batch.on(&emails).put("ada@example.com", "ada");
    /// db.write(batch)?;
    /// assert!(emails.contains_key("ada@example.com")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn on<'a>(&'a mut self, keyspace: &'a Db) -> BatchOn<'a> {
        BatchOn { batch: self, keyspace: &keyspace.own_keyspace().reference }
    }

    /// How many puts and deletes were added. A range that can hold no key is not added.
    pub fn len(&self) -> usize {
        self.size.len
    }

    /// Whether none were.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn add(&mut self, op: Op) {
        self.add_to(None, op);
    }

    fn add_to(&mut self, keyspace: Option<&Arc<KeyspaceRef>>, op: Op) {
        if !self.size.add(op) {
            return self.groups.clear();
        }
        let address = keyspace.map(Arc::as_ptr);
        if self.groups.last().is_none_or(|(last, _)| last.as_ref().map(Arc::as_ptr) != address) {
            self.groups.push((keyspace.cloned(), Vec::with_capacity(op.encoded_len())));
        }
        op.encode(&mut self.groups.last_mut().expect("there is a group").1);
    }

    /// Moves the ops to a log record. Those that name no keyspace go to `db`'s.
    pub(super) fn add_to_record(self, db: &Db, record: &mut RecordBuilder) -> Result<()> {
        let own = &db.own_keyspace().reference;
        let named = self.groups.iter().filter_map(|(keyspace, _)| keyspace.as_ref());
        named.chain([own]).try_for_each(|keyspace| record.check(keyspace))?;
        self.groups.into_iter().try_for_each(|(keyspace, ops)| {
            let keyspace = keyspace.as_ref().unwrap_or(own);
            Ops::new(&ops).try_for_each(|(_, op)| record.add(keyspace, op))
        })
    }
}

impl BatchOn<'_> {
    fn add(&mut self, op: Op) {
        self.batch.add_to(Some(self.keyspace), op);
    }
}

/// Measures the ops of a batch or a transaction against the limits.
#[derive(Clone, Copy, Default)]
pub(super) struct BatchSize {
    pub len: usize,
    bytes: usize,
    /// What first passed its limit: its name, its size and the limit.
    too_large: Option<(&'static str, usize, usize)>,
}

impl BatchSize {
    /// Counts an op. Returns false if a limit has been passed, by this op or an earlier one.
    pub fn add(&mut self, op: Op) -> bool {
        self.len += 1;
        self.bytes = self.bytes.saturating_add(op.encoded_len());
        let mut sizes = op.sizes().into_iter().chain([("batch", self.bytes, MAX_BATCH_BYTES)]);
        self.too_large = self.too_large.or_else(|| sizes.find(|(_, bytes, limit)| bytes > limit));
        self.too_large.is_none()
    }

    /// The most memory that the ops take in a memtable, or the error for the limit that they passed.
    pub fn checked_cost(&self) -> Result<usize> {
        match self.too_large {
            Some((what, bytes, limit)) => Error::check_size(what, bytes, limit).map(|()| 0),
            None => Ok(Memtable::cost(self.len, self.bytes)),
        }
    }
}

macro_rules! write_calls {
    ($($type:ty),*) => {$(
        impl $type {
            /// Adds a [`Db::put`].
            pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
                self.add(Op::Put { key: key.as_ref(), value: Value::new(value.as_ref()) });
            }

            /// Adds a [`Db::put_until`].
            pub fn put_until(
                &mut self,
                key: impl AsRef<[u8]>,
                value: impl AsRef<[u8]>,
                deadline: SystemTime,
            ) {
                let buffer = &mut Vec::new();
                let value = Value::with_deadline(value.as_ref(), Some(time_of(deadline)), buffer);
                self.add(Op::Put { key: key.as_ref(), value });
            }

            /// Adds a [`Db::delete`].
            pub fn delete(&mut self, key: impl AsRef<[u8]>) {
                self.add(Op::Put { key: key.as_ref(), value: Value::TOMBSTONE });
            }

            /// Adds a [`Db::delete_range`].
            pub fn delete_range(&mut self, range: impl KeyRange) {
                self.delete_bounds(&range.bounds(Inside));
            }

            /// Adds a [`Db::delete_prefix`].
            pub fn delete_prefix(&mut self, prefix: impl AsRef<[u8]>) {
                self.delete_bounds(&Bounds::of_prefix(prefix.as_ref()));
            }

            fn delete_bounds(&mut self, range: &Bounds) {
                if !range.is_empty() {
                    self.add(Op::DeleteRange { start: &range.start, end: range.end.as_deref() });
                }
            }
        }
    )*};
}

write_calls!(WriteBatch, BatchOn<'_>, Transaction, TransactionOn<'_>);

impl fmt::Debug for WriteBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBatch").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for BatchOn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchOn").field("len", &self.batch.len()).finish_non_exhaustive()
    }
}
