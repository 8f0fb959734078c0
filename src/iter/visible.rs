//! What a reader sees: of each key, the newest version that is no newer than the reader, unless
//! that is a tombstone.

use bytes::Bytes;

use super::{Cursor, Merge};
use crate::entry::Sequence;
use crate::error::Result;

pub(crate) struct Visible {
    entries: Merge,
    sequence: Sequence,
    last_key: Option<Vec<u8>>,
}

impl Visible {
    pub fn new(entries: Merge, sequence: Sequence) -> Self {
        Self { entries, sequence, last_key: None }
    }

    /// The last key that was given out or passed over.
    #[inline]
    pub fn last_key(&self) -> Option<&[u8]> {
        self.last_key.as_deref()
    }

    /// The next key and value, or `None` at the first key that `is_past_end`.
    #[inline]
    pub fn next(&mut self, is_past_end: impl Fn(&[u8]) -> bool) -> Result<Option<(Bytes, Bytes)>> {
        while let Some(mut entry) = self.entries.entry().filter(|entry| !is_past_end(entry.key)) {
            let key = self.last_key.get_or_insert_default();
            entry.key.clone_into(key);
            // Taking the greatest sequence works whatever order the versions come in.
            let (mut newest, mut value) = (0, None);
            loop {
                if newest < entry.sequence && entry.sequence <= self.sequence {
                    (newest, value) = (entry.sequence, entry.value.map(Bytes::copy_from_slice));
                }
                self.entries.advance()?;
                match self.entries.entry() {
                    Some(next) if next.key == key => entry = next,
                    _ => break,
                }
            }
            if let Some(value) = value {
                return Ok(Some((Bytes::copy_from_slice(key), value)));
            }
        }
        Ok(None)
    }
}
