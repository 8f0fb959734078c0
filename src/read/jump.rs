//! Passing a deleted range without reading it. Only scans of a keyspace with range deletes come here.

use std::sync::Arc;

use crate::error::Result;
use crate::format::entry::Sequence;
use crate::format::key::KeySpan;
use crate::iter::{Chunk, Direction};
use crate::range_deletes::RangeDeletes;

/// Deletes that touch each other are jumped together, up to so many. In a longer chain, as at the head
/// of a queue, a scan then steps over hidden keys, and it is those that get the chain cleared away.
const MOST_AT_ONCE: usize = 8;

/// What is left of a scan of one table or memtable.
#[derive(Clone)]
pub(super) struct Jumper {
    pub span: Arc<KeySpan>,
    pub direction: Direction,
    pub deletes: RangeDeletes,
    /// A delete can be jumped if it came after `written`, and no later than the reader's `sequence`.
    /// For a table that is its newest write. For a memtable it is the last write into a deleted
    /// range: after `delete a..z` and `put m`, jumping that delete would miss `m`.
    pub written: Sequence,
    pub sequence: Sequence,
}

impl Jumper {
    /// Moves the near end past any deletes over `key`, and says whether there were some.
    pub fn jump_from(&mut self, key: &[u8]) -> bool {
        let over = |key| self.deletes.over(key, self.written, self.sequence);
        let Some(mut delete) = over(key).filter(|_| self.span.holds(key)) else { return false };
        let mut span = KeySpan::clone(&self.span);
        if self.direction == Direction::Backward {
            span.end = Some(delete.span.start.clone());
        } else {
            let ends_inside = |end: &&[u8]| !span.ends_before(end);
            for _ in 1..MOST_AT_ONCE {
                let next = delete.span.end.as_deref().filter(ends_inside).and_then(over);
                let Some(next) = next else { break };
                delete = next;
            }
            match &delete.span.end {
                Some(end) => span.start.clone_from(end),
                None => span.end = Some(Vec::new()),
            }
        }
        self.span = Arc::new(span);
        true
    }

    /// The chunks that `open` gives for the span. Whenever one ends inside a delete, the source is
    /// opened again behind that delete.
    pub fn follow<I: Iterator<Item = Result<Chunk>>>(
        mut self,
        open: impl Fn(&Arc<KeySpan>) -> Option<I>,
    ) -> impl Iterator<Item = Result<Chunk>> {
        let mut source = None;
        std::iter::from_fn(move || {
            if source.is_none() && !self.span.is_empty() {
                source = open(&self.span);
            }
            let mut chunk = source.as_mut()?.next()?;
            if let Ok(chunk) = &mut chunk
                && chunk.last_key().is_some_and(|last| self.jump_from(last))
            {
                (source, chunk.stand_in) = (None, None);
            }
            Some(chunk)
        })
    }
}
