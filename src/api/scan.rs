//! Reading keys in order.

use super::range::sealed::Inside;
use super::{Db, Iter, KeyRange};
use crate::error::Result;
use crate::format::key::KeySpan;
use crate::read::{self, RangeEstimate};

impl Db {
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
        Iter::new(self, range.span(Inside), Ok(None))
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
        Iter::new(self, KeySpan::of_prefix(prefix.as_ref()), Ok(None))
    }

    /// About how many keys lie in `range`, and the space that they take. It reads no block.
    ///
    /// It can be off by a block at each end in each run. Until merges have caught up, it also counts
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
        Ok(read::estimate(&self.store().at(self.tree(), None)?.0, &range.span(Inside)))
    }
}
