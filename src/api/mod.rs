//! The public surface: documented, and thin. The work is done in `read` and `store`.

mod batch;
mod get;
mod iter;
mod keys;
mod keyspaces;
mod maintenance;
mod open;
mod range;
mod scan;
mod snapshot;
mod transaction;
mod write;
mod write_calls;

use std::fmt;
use std::sync::Arc;

pub use batch::{BatchOn, WriteBatch};
pub use iter::Iter;
pub use keys::Keys;
pub use range::KeyRange;
pub use snapshot::Snapshot;
pub use transaction::{Transaction, TransactionOn};

use crate::store::{OpenStore, Store, Tree};

/// A handle on an open store, and on one keyspace in it: at first the unnamed one. Clones are cheap,
/// share the store, and may be used from any thread.
///
/// The store closes when its last [`Db`], [`Snapshot`], [`Transaction`] and [`Iter`] are dropped.
/// That syncs the log, but can only log a failure: call [`Db::sync`] first to see one.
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
    use_filters: bool,
}

pub(crate) struct Handle {
    tree: Arc<Tree>,
    /// Last, so that the tables are let go before the store may close.
    pub open: Arc<OpenStore>,
}

impl Db {
    #[inline]
    pub(crate) fn store(&self) -> &Store {
        &self.handle.open.store
    }

    #[inline]
    pub(crate) fn tree(&self) -> &Tree {
        &self.handle.tree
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
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Db")
            .field("path", &self.store().folder().path())
            .field("keyspace", &self.tree().name.keyspace.name)
            .finish_non_exhaustive()
    }
}
