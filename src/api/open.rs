//! Opening a store, in a folder or in memory.

use std::path::Path;
use std::sync::Arc;

use super::{Db, Handle};
use crate::env::{Folder, Fs, MemoryFs, real_fs};
use crate::error::Result;
use crate::store::Options;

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
    /// engine, with the same tables, filters and counts. [`Db::checkpoint`] saves it to a folder.
    ///
    /// ```
    /// let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("oslo", "NO")?;
    /// db.flush()?;
    /// assert_eq!(db.stats().tables, 1);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn open_in_memory(&self) -> Result<Db> {
        self.open_on(Arc::new(MemoryFs::default()), "/memory".as_ref())
    }

    pub(crate) fn open_on(&self, fs: Arc<dyn Fs>, path: &Path) -> Result<Db> {
        let open = Arc::new(self.open_store(Folder::new(fs, path)?)?);
        let handle = Arc::new(Handle { tree: open.store.unnamed.clone(), open });
        Ok(Db { handle, use_filters: self.use_filters })
    }
}
