//! Optimistic, serializable transactions.
//!
//! A transaction is a snapshot, a read set, and a memtable of its own writes. The commit checks
//! under the write lock that nothing newer touches the read set. The transaction might then as well
//! have run all at once at that point, so commits fall in a serial order.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::read::Reader;
use super::write::BatchSize;
use super::{Db, Snapshot};
use crate::counters::Counter;
use crate::env::Stopwatch;
use crate::error::{Error, Result};
use crate::filter::key_hash;
use crate::format::{Bounds, Entry, Op, Sequence, Value};
use crate::read::{OwnWrites, ReadSet};
use crate::store::{KeyspaceRef, RecordBuilder, Store};

const MAX_ATTEMPTS: u32 = 100;
/// During these attempts a transaction holds the commit lock exclusively, so that no other
/// transaction commits. A plain write can still cause a conflict, and then the other transactions
/// waited in vain, so these attempts grow rare.
const EXCLUSIVE_ATTEMPTS: [u32; 4] = [3, 9, 27, 81];
/// A commit waits for the holder of the commit lock for this long, plus twice the time of that holder's
/// previous attempt. An endless wait could deadlock, if the holder is waiting for our thread.
const BASE_COMMIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads and writes that take effect as if nothing else ran meanwhile, or not at all.
///
/// It reads the store as it was when it began, with its own writes on top. A key that expires meanwhile
/// stays visible to it. It takes no lock, and dropping it writes nothing. A scan sees the writes that
/// the transaction made before the scan was created, and only the keys that it has passed are checked
/// for conflicts. All the transaction's writes are one batch, with a batch's limits.
/// Once it has passed a limit, its reads and its commit fail with [`Error::TooLarge`].
///
/// [`Db::transaction`] runs one until it commits, and [`Db::begin`] leaves that to the caller.
#[must_use = "a transaction writes nothing until it is committed"]
pub struct Transaction {
    size: BatchSize,
    writes: Vec<(Arc<KeyspaceRef>, OwnWrites)>,
    reads: Mutex<Vec<(Db, Arc<Mutex<ReadSet>>)>>,
    snapshot: Snapshot,
}

/// A transaction's calls for one keyspace: see [`Transaction::on`].
#[derive(Debug)]
#[must_use = "only the calls made on this go to that keyspace"]
pub struct TransactionOn<'a> {
    tx: &'a mut Transaction,
    db: &'a Db,
}

/// A transaction's read calls for one keyspace: see [`Transaction::view`].
#[derive(Clone, Copy, Debug)]
#[must_use = "only the calls made on this go to that keyspace"]
pub struct TransactionView<'a> {
    tx: &'a Transaction,
    db: &'a Db,
}

impl Db {
    /// Runs `body` in a [`Transaction`] and commits it. After a conflict it runs `body` again, so
    /// `body` should have no other effects. If `body` fails, nothing is written.
    ///
    /// A transaction that keeps conflicting has the others' commits wait for one attempt, so none starves. A
    /// write outside a transaction never waits for one. If such writes spoil 100 attempts, this fails with
    /// [`Error::Conflict`]. So write only through `tx`: a `Db::put` in `body`, to a key that it read,
    /// conflicts every time.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let visits = db.transaction(|tx| {
    ///     let visits = tx.get("visits")?.map_or(0, |count| count[0]) + 1;
    ///     tx.put("visits", [visits]);
    ///     Ok(visits)
    /// })?;
    /// assert_eq!(visits, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn transaction<T>(&self, body: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_transaction(body)
    }

    /// As [`transaction`](Db::transaction), with an error type of your own.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let booking = db.try_transaction(|tx| -> Result<(), Box<dyn std::error::Error>> {
    ///     tx.put("seat:7", "ada");
    ///     if !tx.contains_key("payment:ada")? {
    ///         return Err("not paid".into());
    ///     }
    ///     Ok(())
    /// });
    /// assert_eq!(booking.unwrap_err().to_string(), "not paid");
    /// assert!(!db.contains_key("seat:7")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn try_transaction<T, E: From<Error>>(
        &self,
        mut body: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut last_attempt = Duration::ZERO;
        for attempt in 1..=MAX_ATTEMPTS {
            let is_exclusive = EXCLUSIVE_ATTEMPTS.contains(&attempt);
            let _exclusive = is_exclusive.then(|| hold_back_commits(self.store(), last_attempt));
            let stopwatch = (attempt > 1).then(Stopwatch::start);
            let mut tx = self.begin();
            let result = body(&mut tx)?;
            last_attempt = stopwatch.map_or(last_attempt, Stopwatch::elapsed);
            match tx.commit() {
                Err(Error::Conflict) => {}
                committed => return Ok(committed.map(|()| result)?),
            }
        }
        Err(Error::Conflict.into())
    }

    /// Begins a transaction for the caller to commit, and to retry.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let mut tx = db.begin();
    /// if !tx.contains_key("seat:7")? {
    ///     tx.put("seat:7", "ada");
    /// }
    /// db.put("seat:7", "bob")?;
    /// assert!(matches!(tx.commit(), Err(skipstone::Error::Conflict)));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn begin(&self) -> Transaction {
        let (size, writes, reads) = Default::default();
        Transaction { size, writes, reads, snapshot: self.snapshot() }
    }
}

impl Transaction {
    /// For reading and writing another keyspace of the store, in this transaction. With a handle of
    /// another store, the reads and the commit fail.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let (users, emails) = (db.keyspace("users")?, db.keyspace("emails")?);
    /// let is_new = db.transaction(|tx| {
    ///     if tx.on(&emails).contains_key("ada@example.com")? {
    ///         return Ok(false);
    ///     }
    ///     tx.on(&emails).put("ada@example.com", "ada");
    ///     tx.on(&users).put("ada", "ada@example.com");
    ///     Ok(true)
    /// })?;
    /// assert!(is_new);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn on<'a>(&'a mut self, keyspace: &'a Db) -> TransactionOn<'a> {
        TransactionOn { tx: self, db: keyspace }
    }

    /// As [`on`](Self::on), but only for reading, so a shared reference is enough.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// let (users, emails) = (db.keyspace("users")?, db.keyspace("emails")?);
    /// let tx = db.begin();
    /// let (users, emails) = (tx.view(&users), tx.view(&emails));
    /// assert_eq!(users.get("ada")?, emails.get("ada@example.com")?);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn view<'a>(&'a self, keyspace: &'a Db) -> TransactionView<'a> {
        TransactionView { tx: self, db: keyspace }
    }

    /// Applies its writes atomically, or fails with [`Error::Conflict`] if another write has touched
    /// what it read. One that wrote nothing always succeeds.
    pub fn commit(self) -> Result<()> {
        let Self { size, writes, reads, snapshot } = self;
        let (store, since) = (snapshot.db.store(), snapshot.point.sequence);
        let check_and_write = |record: &mut RecordBuilder| {
            record.check(&snapshot.db.own_keyspace().reference)?;
            for (db, reads) in reads.into_inner() {
                let (view, _) = store.read_view(db.own_keyspace(), None)?;
                if record.last_sequence() > since && reads.lock().has_changed(&view, since)? {
                    return Ok(false);
                }
            }
            writes.iter().try_for_each(|(keyspace, _)| record.check(keyspace))?;
            for (keyspace, own) in writes {
                add_to_record(&keyspace, own, record)?;
            }
            Ok(true)
        };
        let is_committed = size.len == 0 || {
            let may_wait = !IS_EXCLUSIVE.get();
            let _shared = may_wait.then(|| store.commit_lock.try_read_for(max_wait(store)));
            store.write(size.checked_cost()?, check_and_write)?
        };
        store.counters.add(if is_committed { Counter::Commits } else { Counter::Conflicts }, 1);
        if is_committed { Ok(()) } else { Err(Error::Conflict) }
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        self.view(&self.snapshot.db).reader()
    }

    pub(super) fn check_size(&self) -> Result<()> {
        self.size.checked_cost().map(drop)
    }

    pub(super) fn own_writes(&self, db: &Db) -> Option<&OwnWrites> {
        self.writes_index(db).map(|at| &self.writes[at].1)
    }

    fn writes_index(&self, db: &Db) -> Option<usize> {
        let keyspace = &db.own_keyspace().reference;
        self.writes.iter().position(|(other, _)| Arc::ptr_eq(other, keyspace))
    }

    /// Answers a look-up if the transaction's own writes decide it. Otherwise, records the key as read.
    pub(super) fn read_key<T>(
        &self,
        db: &Db,
        key: &[u8],
        read: impl Fn(Value) -> T,
    ) -> Option<Option<T>> {
        if let Some(OwnWrites { memtable, last_sequence, .. }) = self.own_writes(db) {
            let deleted_at = memtable.range_deleted_at(key, *last_sequence);
            let is_visible =
                |entry: Entry| self.snapshot.point.hidden_by(entry, deleted_at).is_none();
            let answer = |entry: Entry| is_visible(entry).then(|| read(entry.value));
            let answer = memtable.get(key, key_hash(key), *last_sequence, answer);
            if answer.is_some() || deleted_at > 0 {
                return Some(answer.flatten());
            }
        }
        self.read_set(db).lock().add_key(key);
        None
    }

    pub(super) fn read_set(&self, db: &Db) -> Arc<Mutex<ReadSet>> {
        let mut all = self.reads.lock();
        match all.iter().find(|(other, _)| Arc::ptr_eq(other.own_keyspace(), db.own_keyspace())) {
            Some((_, reads)) => reads.clone(),
            None => all.push_mut((db.clone(), Arc::default())).1.clone(),
        }
    }

    pub(super) fn add(&mut self, op: Op) {
        self.add_to(None, op);
    }

    /// With no `db`, the op is for the keyspace in which the transaction began.
    fn add_to(&mut self, db: Option<&Db>, op: Op) {
        if !self.size.add(op) {
            return self.writes.clear();
        }
        // A snapshot of a store with no deadlines has not read the clock.
        let has_deadline = matches!(op, Op::Put { value, .. } if value.deadline().is_some());
        if has_deadline && self.snapshot.point.time == 0 {
            self.snapshot.point.time = self.snapshot.db.store().options.clock.now();
        }
        let db = db.unwrap_or(&self.snapshot.db);
        let at = self.writes_index(db).unwrap_or(self.writes.len());
        if at == self.writes.len() {
            self.writes.push((db.own_keyspace().reference.clone(), OwnWrites::new()));
        }
        let own = &mut self.writes[at].1;
        own.last_sequence += 1;
        own.memtable.insert(op, own.last_sequence);
    }
}

/// Writes the net effect of a transaction on one keyspace: its range tombstones, and then each key's
/// newest entry unless one of those hides it.
fn add_to_record(keyspace: &KeyspaceRef, own: OwnWrites, record: &mut RecordBuilder) -> Result<()> {
    let tombstones = own.memtable.range_tombstones();
    for Bounds { start, end } in tombstones.iter().map(|tombstone| &tombstone.range) {
        record.add(keyspace, Op::DeleteRange { start, end: end.as_deref() })?;
    }
    own.memtable.for_each_newest(|Entry { key, value, sequence }| {
        let is_hidden = tombstones.deleted_at(key, Sequence::MAX) > sequence;
        if is_hidden { Ok(()) } else { record.add(keyspace, Op::Put { key, value }) }
    })
}

impl TransactionOn<'_> {
    pub(super) fn reader(&self) -> Reader<'_> {
        self.tx.view(self.db).reader()
    }

    pub(super) fn add(&mut self, op: Op) {
        self.tx.add_to(Some(self.db), op);
    }
}

impl<'a> TransactionView<'a> {
    pub(super) fn reader(self) -> Reader<'a> {
        Reader { db: self.db, snapshot: Some(&self.tx.snapshot), transaction: Some(self.tx) }
    }
}

thread_local! {
    /// Whether this thread is in an exclusive attempt. If so, it must not wait for the commit lock.
    static IS_EXCLUSIVE: Cell<bool> = const { Cell::new(false) };
}

/// The longest wait for the commit lock.
fn max_wait(store: &Store) -> Duration {
    BASE_COMMIT_TIMEOUT + Duration::from_nanos(store.commit_patience.load(Relaxed))
}

/// Holds back other threads' commits until the result is dropped.
fn hold_back_commits(store: &Store, last_attempt: Duration) -> Option<impl Sized> {
    let lock =
        (!IS_EXCLUSIVE.get()).then(|| store.commit_lock.try_write_for(max_wait(store)))??;
    store.commit_patience.store(2 * last_attempt.as_nanos() as u64, Relaxed);
    IS_EXCLUSIVE.set(true);
    Some(scopeguard::guard(lock, |_| IS_EXCLUSIVE.set(false)))
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("writes", &self.size.len).finish_non_exhaustive()
    }
}
