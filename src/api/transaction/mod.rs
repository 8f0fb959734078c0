//! Optimistic, serializable transactions.
//!
//! One is a snapshot, a note of what was read from it, and a batch. The commit checks, in the
//! writer's turn, that nothing newer touches what was read. Then the transaction might as well have
//! run all at once at that point, so commits fall in a serial order.

mod overlay;
mod own_writes;
mod read_calls;
mod read_set;

use std::fmt;
use std::sync::Arc;

pub(super) use overlay::Overlay;
use own_writes::OwnWrites;
use parking_lot::Mutex;
use read_set::ReadSet;

use super::{Db, Iter, Snapshot};
use crate::error::{Error, Result};
use crate::format::entry::{Content, Time};
use crate::format::key::KeySpan;
use crate::format::op::Op;
use crate::store::{Batch, TreeName};

/// Reads and writes that take effect as if nothing else ran meanwhile, or not at all.
///
/// It reads the store as it was when it began, with deadlines as of then, and with its own writes on
/// top. It takes no lock, and dropping it writes nothing. A scan counts as read as far as it went,
/// and shows the writes made before it began. All its writes are one batch, with a batch's limits.
///
/// [`Db::transaction`] runs one until it commits, and [`Db::begin`] leaves that to the caller.
#[must_use = "a transaction writes nothing until it is committed"]
pub struct Transaction {
    batch: Batch,
    own: Vec<(Arc<TreeName>, OwnWrites)>,
    /// By which its own writes expire. The snapshot has no time if the store had no deadlines then,
    /// and the clock is read at the first write that has one.
    time: Option<Time>,
    reads: Arc<Mutex<ReadSet>>,
    snapshot: Snapshot,
}

/// A transaction's calls for one keyspace: see [`Transaction::on`].
#[derive(Debug)]
#[must_use = "only the calls made on this go to that keyspace"]
pub struct TransactionOn<'a> {
    tx: &'a mut Transaction,
    db: &'a Db,
}

impl Db {
    /// Runs `body` in a [`Transaction`] and commits it. After a conflict it runs `body` again, so
    /// that should have no other effects. If `body` fails, nothing is written. To give up with an
    /// error of your own, use [`begin`](Db::begin).
    ///
    /// Write only through `tx`. A plain write in `body`, to a key that it read, conflicts on every try.
    ///
    /// Rivals take turns at their retries, so none of them starves. Plain writes take no turn: one
    /// that keeps changing what a slow `body` reads can hold it off.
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
    pub fn transaction<T>(&self, mut body: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.store().retries.run(|| {
            let mut tx = self.begin();
            let result = body(&mut tx)?;
            Ok(tx.try_commit()?.then_some(result))
        })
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
        let (snapshot, (batch, own, reads)) = (self.snapshot(), Default::default());
        let time = Some(snapshot.moment().time).filter(|&time| time > 0);
        Transaction { batch, own, time, reads, snapshot }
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

    /// Applies its writes atomically, or fails with [`Error::Conflict`] if another write has touched
    /// what it read. One that wrote nothing always succeeds.
    pub fn commit(self) -> Result<()> {
        if self.try_commit()? { Ok(()) } else { Err(Error::Conflict) }
    }

    fn try_commit(self) -> Result<bool> {
        let Self { batch, reads, snapshot, .. } = self;
        if batch.len == 0 {
            return Ok(true);
        }
        let (db, since) = (&snapshot.db, snapshot.moment().sequence);
        db.store().write(db.tree(), batch, || reads.lock().is_unchanged(since))
    }

    fn parts(&self) -> (&Self, &Db) {
        (self, &self.snapshot.db)
    }

    fn own_writes(&self, db: &Db) -> Option<&OwnWrites> {
        self.own.iter().find(|(tree, _)| *tree == db.tree().name).map(|(_, own)| own)
    }

    fn look_up<T>(&self, db: &Db, key: &[u8], read: impl Fn(Content) -> T) -> Result<Option<T>> {
        if let Some(answer) = self.own_writes(db).and_then(|own| own.get(key, &read)) {
            return Ok(answer);
        }
        let answer = db.look_up(key, self.snapshot.pinned_for(db)?, read)?;
        self.reads.lock().keys.push((db.clone(), key.into()));
        Ok(answer)
    }

    fn scan(&self, db: &Db, span: KeySpan) -> Iter {
        let own = self.own_writes(db).cloned();
        let overlay = Overlay::new(db, span.clone(), own, self.reads.clone());
        Iter::new(db, span, self.snapshot.pinned_for(db)).under(overlay)
    }

    pub(super) fn add(&mut self, op: Op) {
        self.add_to(None, op);
    }

    /// With no `db`, for the keyspace in which the transaction began.
    fn add_to(&mut self, db: Option<&Db>, op: Op) {
        let db = db.unwrap_or(&self.snapshot.db);
        let (tree, before) = (&db.tree().name, self.batch.ops().len());
        let elsewhere = Some(tree).filter(|&tree| *tree != self.snapshot.db.tree().name);
        self.batch.add(elsewhere, op);
        if self.batch.has_deadlines {
            self.time.get_or_insert_with(|| db.store().read_clock());
        }
        let at = self.own.iter().position(|(written, _)| written == tree).unwrap_or_else(|| {
            self.own.push((tree.clone(), OwnWrites::new()));
            self.own.len() - 1
        });
        // A batch that has passed a limit has let go of its ops.
        let added = self.batch.ops().get(before..).unwrap_or_default();
        self.own[at].1.add(added, self.time.unwrap_or(0));
    }
}

impl TransactionOn<'_> {
    fn parts(&self) -> (&Transaction, &Db) {
        (self.tx, self.db)
    }

    pub(super) fn add(&mut self, op: Op) {
        self.tx.add_to(Some(self.db), op);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("writes", &self.batch.len).finish_non_exhaustive()
    }
}
