//! Walking entries in key order: the cursor trait, merging, and which versions count.

mod merge;
mod survivors;
mod visible;

pub(crate) use merge::Merge;
pub(crate) use survivors::Survivors;
pub(crate) use visible::Visible;

use crate::entry::Entry;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Takes from the end of `items` that this direction meets first.
    #[inline]
    pub fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }
}

/// A position among sorted entries. A cursor is made at its first entry, and only ever moves in the
/// direction that it was made with. Going forward, a key's versions come newest first.
pub(crate) trait Cursor: Send + Sync {
    /// `None` past the end.
    fn entry(&self) -> Option<Entry<'_>>;
    /// After an error the cursor must not be used.
    fn advance(&mut self) -> Result<()>;
}
