//! A scan that gives only its keys.

use std::iter::FusedIterator;

use bytes::Bytes;

use super::Iter;
use crate::error::Result;
use crate::iter::Direction;

impl Iter {
    /// Only the keys. No value file is read.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("no:oslo", "0.7 million")?;
    /// assert_eq!(db.prefix("no:").keys().next().unwrap()?, "no:oslo");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keys(self) -> Keys {
        Keys(self)
    }
}

/// The keys of an [`Iter`], from either end.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Keys(Iter);

impl Keys {
    /// As [`Iter::seek`].
    pub fn seek(&mut self, key: impl AsRef<[u8]>) {
        self.0.seek(key);
    }

    /// As [`Iter::seek_back`].
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) {
        self.0.seek_back(key);
    }
}

impl Iterator for Keys {
    type Item = Result<Bytes>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.step(Direction::Forward)?.map(|(key, _)| key))
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Keys {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        Some(self.0.step(Direction::Backward)?.map(|(key, _)| key))
    }
}

impl FusedIterator for Keys {}
