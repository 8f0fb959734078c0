//! The read calls. A store, a snapshot and a transaction all answer them with one [`Reader`].

use std::ops::{self, Bound, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::Guard;
use bytes::Bytes;
use sealed::{Inside, Sealed};

use super::iter::Entries;
use super::{Db, Iter, Transaction, TransactionOn, TransactionView};
use crate::counters::Counter;
use crate::error::Result;
use crate::format::{Bounds, ReadPoint, Time, Value, successor, system_time_of};
use crate::read::{self, Lookup, RangeEstimate, Scan, ScanInput, ScanRecorder, SuperVersion};
use crate::stats::{self, Explanation};
use crate::table::OwnedValue;

impl Db {
    /// The value of `key`, if it has one.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// assert_eq!(db.get("oslo")?.unwrap(), "NO");
    /// assert_eq!(db.get("atlantis")?, None);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.reader().get(key.as_ref())
    }

    /// Whether `key` has a value. The answer is exact, and the value is not copied.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "")?;
    /// assert!(db.contains_key("oslo")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.reader().contains_key(key.as_ref())
    }

    /// The values of `keys`, in their order, all from one point in time. It is faster than a
    /// [`get`](Db::get) for each.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// assert_eq!(db.multi_get(["atlantis", "oslo"])?, [None, Some("NO".into())]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn multi_get(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Bytes>>> {
        self.reader().multi_get(&Vec::from_iter(keys))
    }

    /// When `key` expires. `None` if it never does, or is absent.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// use std::time::{Duration, SystemTime};
    ///
    /// let in_an_hour = SystemTime::now() + Duration::from_secs(3600);
    /// db.put_until("session:7", "ada", in_an_hour)?;
    /// assert_eq!(db.deadline("session:7")?, Some(in_an_hour));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn deadline(&self, key: impl AsRef<[u8]>) -> Result<Option<SystemTime>> {
        self.reader().deadline(key.as_ref())
    }

    /// Does a [`get`](Db::get), counted like any other, and tells what happened at each step.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("bern", "CH")?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// let lima = db.explain("lima")?;
    /// assert_eq!((lima.block_reads(), lima.saved_reads()), (0, 1));
    /// println!("{lima}");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn explain(&self, key: impl AsRef<[u8]>) -> Result<Explanation> {
        let (view, point) = self.reader().view()?;
        stats::explain(Lookup::new(&view, point, self.use_filters, key.as_ref()))
    }

    /// Every key and value, in the order of the keys' bytes, as they are now.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("oslo", "NO")?;
    /// db.put("bern", "CH")?;
    /// for item in db.iter() {
    ///     let (key, value) = item?;
    ///     println!("{key:?} is in {value:?}");
    /// }
    /// assert_eq!(db.iter().next_back().unwrap()?.0, "oslo");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn iter(&self) -> Iter {
        self.range(..)
    }

    /// The keys in `range`, with their values. A range that ends before it starts is empty.
    ///
    /// As in any Rust range, both ends have one type: `&start[..]..&end[..]` makes them slices.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// for city in ["bern", "lima", "oslo"] {
    ///     db.put(city, "")?;
    /// }
    /// let cities = db.range("b".."oslo").keys().collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(cities, ["bern", "lima"]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn range(&self, range: impl KeyRange) -> Iter {
        self.reader().scan(range.bounds(Inside))
    }

    /// The keys that start with `prefix`, with their values. With a prefix rule in the
    /// [`FilterPolicy`](crate::FilterPolicy), tables that have none are skipped.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// for key in ["no:bergen", "no:oslo", "pe:lima"] {
    ///     db.put(key, "")?;
    /// }
    /// assert_eq!(db.prefix("no:").last().unwrap()?.0, "no:oslo");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.reader().scan(Bounds::of_prefix(prefix.as_ref()))
    }

    /// About how many keys lie in `range`, and the space that they take. It reads no block.
    ///
    /// It can be off by a block at each end in each run. Until compaction has caught up, it also counts
    /// a key once for each run that has it, and counts what has expired.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// for id in 0..10_000u32 {
    ///     db.put(id.to_be_bytes(), [0; 100])?;
    /// }
    /// db.flush()?;
    /// let half = db.estimate(5_000u32.to_be_bytes()..)?;
    /// assert!(half.keys.abs_diff(5_000) < 100);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn estimate(&self, range: impl KeyRange) -> Result<RangeEstimate> {
        let (view, _) = self.reader().view()?;
        Ok(view.estimate(&range.bounds(Inside)))
    }

    fn reader(&self) -> Reader<'_> {
        Reader { db: self, snapshot: None, transaction: None }
    }
}

macro_rules! read_calls {
    ($($type:ty),*) => {$(
        impl $type {
            /// As [`Db::get`].
            pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
                self.reader().get(key.as_ref())
            }

            /// As [`Db::contains_key`].
            pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
                self.reader().contains_key(key.as_ref())
            }

            /// As [`Db::multi_get`].
            pub fn multi_get(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Vec<Option<Bytes>>> {
                self.reader().multi_get(&Vec::from_iter(keys))
            }

            /// As [`Db::deadline`].
            pub fn deadline(&self, key: impl AsRef<[u8]>) -> Result<Option<SystemTime>> {
                self.reader().deadline(key.as_ref())
            }

            /// As [`Db::iter`].
            pub fn iter(&self) -> Iter {
                self.range(..)
            }

            /// As [`Db::range`].
            pub fn range(&self, range: impl KeyRange) -> Iter {
                self.reader().scan(range.bounds(Inside))
            }

            /// As [`Db::prefix`].
            pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
                self.reader().scan(Bounds::of_prefix(prefix.as_ref()))
            }
        }
    )*};
}

read_calls!(Snapshot, Transaction, TransactionOn<'_>, TransactionView<'_>);

/// Reads one keyspace, as it is now or at a snapshot.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub db: &'a Db,
    pub snapshot: Option<&'a Snapshot>,
    /// The transaction, if any. Its writes lie on top of the snapshot, and it records what is read.
    pub transaction: Option<&'a Transaction>,
}

impl Reader<'_> {
    #[inline(always)]
    fn view(&self) -> Result<(Guard<Arc<SuperVersion>>, ReadPoint)> {
        self.transaction.map_or(Ok(()), Transaction::check_size)?;
        let point = self.snapshot.map(|snapshot| snapshot.point_for(self.db)).transpose()?;
        self.db.store().read_view(self.db.own_keyspace(), point)
    }

    /// Calls `read` with the key's value, unless the key is absent.
    #[inline(always)]
    fn look_up<T>(&self, lookup: Lookup, read: impl Fn(Value) -> T) -> Result<Option<T>> {
        match self.transaction.and_then(|tx| tx.read_key(self.db, lookup.key, &read)) {
            Some(answer) => Ok(answer),
            None => read::get(lookup, &mut (), read),
        }
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let (view, point) = self.view()?;
        let lookup = Lookup::new(&view, point, self.db.use_filters, key);
        lookup.read(self.look_up(lookup, OwnedValue::new)?)
    }

    /// Returns the key's deadline, if any, unless the key is absent.
    fn find_deadline(&self, key: &[u8]) -> Result<Option<Option<Time>>> {
        let (view, point) = self.view()?;
        self.look_up(Lookup::new(&view, point, self.db.use_filters, key), |value| value.deadline())
    }

    fn contains_key(&self, key: &[u8]) -> Result<bool> {
        Ok(self.find_deadline(key)?.is_some())
    }

    fn deadline(&self, key: &[u8]) -> Result<Option<SystemTime>> {
        Ok(self.find_deadline(key)?.flatten().map(system_time_of))
    }

    fn multi_get(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Bytes>>> {
        let (view, point) = self.view()?;
        let keys = keys.iter().map(AsRef::as_ref);
        match self.transaction {
            Some(_) => keys.map(|key| self.get(key)).collect(),
            None => read::multi_get(&view, point, self.db.use_filters, &Vec::from_iter(keys)),
        }
    }

    fn scan(&self, range: Bounds) -> Iter {
        let Self { db, transaction, .. } = *self;
        let range = Arc::new(range);
        let scan = self.view().map(|(view, point)| {
            let view = Guard::into_inner(view);
            let own = transaction.and_then(|transaction| transaction.own_writes(db)).cloned();
            let (range, use_filters) = (range.clone(), db.use_filters);
            Scan::new(ScanInput { view, point, own, range, use_filters })
        });
        let recorder = transaction.map(|tx| ScanRecorder::new(tx.read_set(db), range.clone()));
        db.own_keyspace().context.counters.add(Counter::Scans, 1);
        let (has_failed, blob, keys, values) = Default::default();
        let entries = Entries { scan: scan.map_err(Some), recorder };
        Iter { entries, has_failed, range, blob, keys, values, db: db.clone() }
    }
}

/// The store as it was at one moment: no later write shows in it, and nothing expires. It is cheap
/// to take, keeps the store open, and for as long as it lives keeps on disk the values that it sees.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) db: Db,
    pub(super) point: ReadPoint,
    registration: Arc<Registration>,
}

/// Keeps a [`ReadPoint`] (a sequence number and a time) in the store's list of live snapshots. A
/// snapshot's clones share it.
#[derive(Debug)]
struct Registration {
    db: Db,
    point: ReadPoint,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.db.store().release_snapshot(self.point);
    }
}

impl Db {
    /// The store as it is now, unchanged by later writes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = skipstone::Db::open(dir.path())?;
    /// db.put("capital", "bonn")?;
    /// let before = db.snapshot();
    /// db.put("capital", "berlin")?;
    /// assert_eq!(before.get("capital")?.unwrap(), "bonn");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn snapshot(&self) -> Snapshot {
        let point = self.store().take_snapshot();
        let registration = Arc::new(Registration { db: self.clone(), point });
        Snapshot { db: self.clone(), point, registration }
    }
}

impl Snapshot {
    /// The same moment in another keyspace. If that is not of this store, every read fails.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let users = db.keyspace("users")?;
    /// let before = db.snapshot();
    /// users.put("ada", "Lovelace")?;
    /// assert_eq!(before.on(&users).get("ada")?, None);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    #[must_use]
    pub fn on(&self, keyspace: &Db) -> Self {
        Self { db: keyspace.clone(), point: self.point, registration: self.registration.clone() }
    }

    /// The read point, if `db` is of the store that the snapshot was taken of.
    pub(super) fn point_for(&self, db: &Db) -> Result<ReadPoint> {
        let taken_of = &self.registration.db.own_keyspace().reference;
        taken_of.check_same_store(&db.own_keyspace().reference)?;
        Ok(self.point)
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { db: &self.db, snapshot: Some(self), transaction: None }
    }
}

/// What [`Db::range`](crate::Db::range) takes: `a..b`, `a..=b`, `a..`, `..b`, `..=b`, `..`, or a
/// pair of [`Bound`]s, over anything that is `AsRef<[u8]>`. It can't be implemented elsewhere.
///
/// A plain `RangeBounds<K>` would leave `K` unknown in `range(..)` and ambiguous in `range(&a..&b)`.
pub trait KeyRange: Sealed {}

impl<R: Sealed> KeyRange for R {}

pub(super) mod sealed {

    /// No other crate can name or make this, so none can call `bounds`.
    pub struct Inside;

    pub trait Sealed {
        fn bounds(&self, _: Inside) -> super::Bounds;
    }
}

fn bounds_of<K: AsRef<[u8]>>(range: &impl RangeBounds<K>) -> Bounds {
    let start = match range.start_bound() {
        Bound::Included(key) => key.as_ref().to_vec(),
        Bound::Excluded(key) => successor(key.as_ref()),
        Bound::Unbounded => Vec::new(),
    };
    let end = match range.end_bound() {
        Bound::Included(key) => Some(successor(key.as_ref())),
        Bound::Excluded(key) => Some(key.as_ref().to_vec()),
        Bound::Unbounded => None,
    };
    Bounds { start, end }
}

macro_rules! key_ranges {
    ($($range:ty),*) => {$(
        impl<K: AsRef<[u8]>> Sealed for $range {
            fn bounds(&self, _: Inside) -> Bounds {
                bounds_of::<K>(self)
            }
        }
    )*};
}

key_ranges!(ops::Range<K>, ops::RangeInclusive<K>, ops::RangeFrom<K>, ops::RangeTo<K>);
key_ranges!(ops::RangeToInclusive<K>, (Bound<K>, Bound<K>));

impl Sealed for ops::RangeFull {
    fn bounds(&self, _: Inside) -> Bounds {
        Bounds::default()
    }
}
