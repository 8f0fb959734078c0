//! Writes that take effect together. The calls that add them are in `write_calls.rs`.

use std::fmt;
use std::sync::Arc;

use super::Db;
use crate::format::op::Op;
use crate::store::{Batch, TreeName};

/// Puts and deletes that readers see all or none of, also after a crash. They apply in order, to
/// the keyspace of the handle that writes the batch, or to the one named with [`on`](Self::on).
///
/// A write over a size limit spoils the batch: [`Db::write`] then refuses all of it with
/// [`Error::TooLarge`](crate::Error::TooLarge).
#[derive(Clone, Default)]
pub struct WriteBatch(pub(super) Batch);

/// Adds writes for one keyspace to a batch: see [`WriteBatch::on`].
#[must_use = "only the calls made on this go to that keyspace"]
pub struct BatchOn<'a> {
    batch: &'a mut Batch,
    tree: &'a Arc<TreeName>,
}

impl WriteBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub(super) fn of(fill: impl FnOnce(&mut Self)) -> Self {
        let mut batch = Self::new();
        fill(&mut batch);
        batch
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
        BatchOn { batch: &mut self.0, tree: &keyspace.tree().name }
    }

    /// How many puts and deletes were added. A range that can hold no key is not added.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether none were.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn add(&mut self, op: Op) {
        self.0.add(None, op);
    }
}

impl BatchOn<'_> {
    pub(super) fn add(&mut self, op: Op) {
        self.batch.add(Some(self.tree), op);
    }
}

impl fmt::Debug for WriteBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBatch").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for BatchOn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchOn").field("len", &self.batch.len).finish_non_exhaustive()
    }
}
