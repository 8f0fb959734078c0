//! The store itself, one file for each path through it. Start with `read.rs` and `write.rs`.

mod background;
mod batch;
mod checkpoint;
mod commit;
mod create;
mod explain;
mod lookup;
mod multi_get;
mod open;
mod options;
mod range;
mod read;
mod scan;
mod snapshot;
mod stats;
mod stats_table;
mod store;
mod sync;
#[cfg(test)]
mod tests;
mod upkeep;
mod verify;
mod workers;
mod write;

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use batch::WriteBatch;
pub use explain::{BlockFetch, Explanation, Probe, Step, TableStep};
pub use lookup::Outcome;
pub use options::{Durability, Options};
pub use range::KeyRange;
pub use scan::Iter;
pub use snapshot::Snapshot;
pub use stats::{ReadsBucket, RunStats, Stats};
use store::Store;

/// An open store. Clones are cheap, share the store, and may be used from any thread.
///
/// The store closes when its last [`Db`], [`Snapshot`] and [`Iter`] are dropped. That syncs the log
/// unless the store is poisoned, but can only log a failure: call [`Db::sync`] first to see one.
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
    owner: Arc<Owner>,
    use_filters: bool,
}

/// Closes the store when the last handle goes. Workers hold the store but not this, so they don't
/// keep it open.
struct Owner {
    store: Arc<Store>,
    workers: Vec<JoinHandle<()>>,
}

impl Db {
    #[inline]
    pub(crate) fn store(&self) -> &Store {
        &self.owner.store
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
        Self { owner: self.owner.clone(), use_filters }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.store.stop_workers(self.workers.drain(..));
        if let Err(error) = self.store.close_logs() {
            log::error!("closing the store: {error}");
        }
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Db").field("path", &self.store().folder().path()).finish_non_exhaustive()
    }
}
