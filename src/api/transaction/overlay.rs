//! A scan inside a transaction: its own writes laid over the snapshot's keys, and a note of how far
//! each end has gone.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::own_writes::OwnWrites;
use super::read_set::ReadSet;
use crate::api::Db;
use crate::error::Result;
use crate::format::key::{KeySpan, successor};
use crate::iter::{Cursor, Direction, SharedContent};
use crate::read::Scan;

type Item = (Bytes, SharedContent);

pub(in crate::api) struct Overlay {
    own: Option<OwnWrites>,
    /// Where the scan began, and the part of that which neither end has passed.
    span: KeySpan,
    left: KeySpan,
    front: End,
    back: End,
    reads: Arc<Mutex<ReadSet>>,
    db: Db,
}

#[derive(Default)]
struct End {
    /// At our next write.
    own: Option<Cursor>,
    /// The snapshot's next item, while an own write goes first.
    waiting: Option<Item>,
    /// This end's place among the spans that were read.
    noted_at: Option<usize>,
}

impl Overlay {
    pub(super) fn new(
        db: &Db,
        span: KeySpan,
        own: Option<OwnWrites>,
        reads: Arc<Mutex<ReadSet>>,
    ) -> Self {
        let (front, back) = Default::default();
        Self { own, left: span.clone(), span, front, back, reads, db: db.clone() }
    }

    pub fn restart(&mut self, span: KeySpan) {
        *self = Self::new(&self.db, span, self.own.clone(), self.reads.clone());
    }

    pub fn next(&mut self, stored: &mut Scan, direction: Direction) -> Result<Option<Item>> {
        let item = self.next_visible(stored, direction)?;
        let mut read = self.span.clone();
        match (&item, direction) {
            (None, _) => {}
            (Some((key, _)), Direction::Forward) => read.end = Some(successor(key)),
            (Some((key, _)), Direction::Backward) => read.start = key.to_vec(),
        }
        let noted_at = self.ends(direction).0.noted_at;
        let noted_at = self.reads.lock().note_span(noted_at, &self.db, read);
        self.ends(direction).0.noted_at = Some(noted_at);
        Ok(item)
    }

    fn next_visible(&mut self, stored: &mut Scan, direction: Direction) -> Result<Option<Item>> {
        while !self.left.is_empty() {
            let theirs = self.next_stored(stored, direction)?;
            let Some((key, content)) = self.next_own(theirs.as_ref(), direction)? else {
                return Ok(theirs.inspect(|(key, _)| self.pass(key, direction)));
            };
            self.ends(direction).0.waiting = theirs;
            self.pass(&key, direction);
            if let Some(content) = content {
                return Ok(Some((key, content)));
            }
        }
        Ok(None)
    }

    /// Our next write, unless `theirs` comes before it. It has no content if it makes its key absent.
    fn next_own(
        &mut self,
        theirs: Option<&Item>,
        direction: Direction,
    ) -> Result<Option<(Bytes, Option<SharedContent>)>> {
        let Some(own) = &self.own else { return Ok(None) };
        let end = if direction == Direction::Forward { &mut self.front } else { &mut self.back };
        let cursor = match &mut end.own {
            Some(cursor) => cursor,
            none => none.insert(own.cursor(&self.left, direction)?),
        };
        let goes_first = |key: &[u8]| match (theirs, direction) {
            (None, _) => true,
            (Some((their_key, _)), Direction::Forward) => key <= their_key,
            (Some((their_key, _)), Direction::Backward) => key >= their_key,
        };
        let next =
            cursor.entry().filter(|entry| self.left.holds(entry.key) && goes_first(entry.key));
        let Some(entry) = next else { return Ok(None) };
        let ours = (cursor.share_key(), own.is_seen(entry).then(|| cursor.share_content()));
        cursor.advance().map(|()| Some(ours))
    }

    /// The snapshot's next item that is still left, and under none of our range deletes.
    fn next_stored(&mut self, stored: &mut Scan, direction: Direction) -> Result<Option<Item>> {
        loop {
            let (this, other) = self.ends(direction);
            let item = match this.waiting.take() {
                None => stored.next(direction)?.or_else(|| other.waiting.take()),
                waiting => waiting,
            };
            let Some(item) = item else { return Ok(None) };
            if !self.left.holds(&item.0) {
                continue;
            }
            let Some(deleted) = self.own.as_ref().and_then(|own| own.deleted_around(&item.0))
            else {
                return Ok(Some(item));
            };
            let mut beyond = self.left.clone();
            match (direction, deleted.end) {
                (Direction::Forward, Some(end)) => beyond.start = end,
                (Direction::Forward, None) => beyond.end = Some(Vec::new()), // Nothing is left.
                (Direction::Backward, _) => beyond.end = Some(deleted.start),
            }
            *stored = stored.again(beyond);
            (self.front.waiting, self.back.waiting) = (None, None);
        }
    }

    fn pass(&mut self, key: &[u8], direction: Direction) {
        match direction {
            Direction::Forward => self.left.start = successor(key),
            Direction::Backward => self.left.end = Some(key.to_vec()),
        }
    }

    /// The end that goes in `direction`, and the other.
    fn ends(&mut self, direction: Direction) -> (&mut End, &mut End) {
        match direction {
            Direction::Forward => (&mut self.front, &mut self.back),
            Direction::Backward => (&mut self.back, &mut self.front),
        }
    }
}
