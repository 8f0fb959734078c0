//! What a scan shows: of each key, the newest entry up to its moment, unless that is hidden.

use bytes::Bytes;

use super::{Cursor, Merge, Moment, SharedContent};
use crate::error::Result;
use crate::format::key::KeySpan;
use crate::range_deletes::RangeDeletes;

pub(crate) struct Visible {
    pub(super) entries: Merge,
    pub(super) moment: Moment,
    pub(super) deletes: RangeDeletes,
    /// How many entries [`Self::pass_plain`] knows that it can pass.
    pub(super) plain_ahead: usize,
    /// How many absent keys the last call of `next` stepped over, and the first and last of them.
    dead_keys: u64,
    dead_ends: [Bytes; 2],
}

impl Visible {
    pub fn new(entries: Merge, moment: Moment, deletes: RangeDeletes) -> Self {
        let dead_ends = Default::default();
        Self { entries, moment, deletes, plain_ahead: 0, dead_keys: 0, dead_ends }
    }

    /// How many absent keys the last step passed and their span, if `at_least` so many.
    #[inline]
    pub fn dead_keys(&self, at_least: u64) -> Option<(u64, KeySpan)> {
        let [a, b] = &self.dead_ends;
        (self.dead_keys >= at_least).then(|| (self.dead_keys, KeySpan::between(a.min(b), a.max(b))))
    }

    pub fn cursors(&self) -> &[Cursor] {
        &self.entries.cursors
    }

    /// The keys before this one have been given out or passed over, and no others.
    #[inline]
    pub fn upcoming_key(&self) -> Option<&[u8]> {
        self.entries.upcoming_key()
    }

    /// The next key and what it holds, or `None` at the first key that `is_past_end`.
    #[inline]
    pub fn next(
        &mut self,
        is_past_end: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<(Bytes, SharedContent)>> {
        (self.dead_keys, self.plain_ahead) = (0, 0);
        while let Some(mut cursor) = self.entries.first()? {
            let key = cursor.share_key();
            if is_past_end(&key) {
                break;
            }
            // Going backward a key's entries come oldest first, so look at them all.
            let (mut newest, mut content) = (0, None);
            while let Some(entry) = cursor.entry() {
                if newest < entry.sequence && entry.sequence <= self.moment.sequence {
                    let is_seen = self.moment.hidden_by(entry, &self.deletes).is_none();
                    (newest, content) = (entry.sequence, is_seen.then(|| cursor.share_content()));
                }
                self.entries.advance()?;
                let Some(next) = self.entries.first_at(&key, newest == 0)? else { break };
                cursor = next;
            }
            match content {
                Some(content) => return Ok(Some((key, content))),
                None if newest == 0 => {} // It is too new, and no merge would clear it away.
                None => {
                    self.dead_ends[usize::from(self.dead_keys > 0)] = key;
                    self.dead_keys += 1;
                }
            }
        }
        Ok(None)
    }
}
