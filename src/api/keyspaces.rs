//! Keyspaces: separate sets of keys in one store.

use std::sync::Arc;

use super::{Db, Handle};
use crate::error::Result;
use crate::store::KeyspaceOptions;

impl Db {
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
        let tree = self.store().open_keyspace(name.as_ref(), &options)?;
        let handle = Arc::new(Handle { tree, open: self.handle.open.clone() });
        Ok(Self { handle, use_filters: self.use_filters })
    }

    /// The keyspaces' names, in order. The unnamed one is not among them.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.keyspace("users")?;
    /// db.keyspace("events")?;
    /// assert_eq!(db.keyspaces(), ["events", "users"]);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keyspaces(&self) -> Vec<String> {
        self.store().keyspace_names()
    }

    /// Removes a keyspace with all its keys, durably, if it is there. Its handles and snapshots then
    /// give [`Error::KeyspaceDropped`](crate::Error::KeyspaceDropped). An iterator that was made
    /// before goes on, and keeps the files until it is dropped.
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
}
