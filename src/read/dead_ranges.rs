//! *Dead ranges*: key ranges that scans have found to hold only deleted or expired keys, as at the
//! head of a queue.
//!
//! Each is remembered as a range tombstone that changes no answer: it hides only what was dead
//! anyway at the scan's [`ReadPoint`]. A later scan seeks past a dead range as it does past any
//! range tombstone. A dead range is in no log, and no transaction conflicts with it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::format::entry::{ReadPoint, Sequence, Time};
use crate::format::key::{Bounds, Direction, successor};
use crate::range_tombstone::RangeTombstone;

/// Once the ranges take this much memory, they are all forgotten, and scans find them again.
const MAX_BYTES: usize = 4 << 20;

/// A scan remembers a dead range once it has stepped over this many dead keys in a row.
const MIN_DEAD_KEYS: usize = 32;
/// A dead range that the scan skips counts as this many dead keys, so a few more are enough to extend it.
pub(super) const KEYS_PER_DEAD_RANGE: usize = MIN_DEAD_KEYS - 4;

/// The dead keys that a scan has stepped over since its last visible key.
#[derive(Default)]
pub(super) struct DeadKeys {
    pub count: usize,
    pub first: Vec<u8>,
    /// Whether a transaction's own writes have hidden any key from the scan.
    pub is_own: bool,
}

impl DeadKeys {
    /// Ends the stretch at the `visible` key, or else at the end of the scan's `range`. Returns the
    /// stretch if it is long enough to remember.
    pub fn end(
        &mut self,
        visible: Option<&[u8]>,
        range: &Bounds,
        way: Direction,
    ) -> Option<Bounds> {
        (std::mem::take(&mut self.count) >= MIN_DEAD_KEYS).then(|| match way {
            Direction::Forward => {
                let end = visible.or(range.end.as_deref()).map(Vec::from);
                Bounds { start: self.first.clone(), end }
            }
            Direction::Backward => {
                let start = visible.map_or_else(|| range.start.clone(), successor);
                Bounds { start, end: Some(successor(&self.first)) }
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct DeadRanges(RwLock<Ranges>);

#[derive(Default)]
struct Ranges {
    /// By their starts, each with the time by which deadlines were judged. They don't overlap.
    by_start: BTreeMap<Vec<u8>, (Arc<RangeTombstone>, Time)>,
    bytes: usize,
}

impl DeadRanges {
    /// The range around `key`, if there is one that a reader at `point` may rely on.
    pub fn covering(&self, key: &[u8], point: ReadPoint) -> Option<Arc<RangeTombstone>> {
        let ranges = self.0.read();
        let mut up_to_key = ranges.by_start.range::<[u8], _>((Unbounded, Included(key)));
        let (_, (dead, time)) = up_to_key.next_back()?;
        let is_valid = dead.sequence - 1 <= point.sequence && *time <= point.time;
        (is_valid && !dead.range.ends_before(key)).then(|| dead.clone())
    }

    /// Records that a reader at `point` sees no key in `range`. That replaces what older readers found there.
    pub fn add(&self, range: Bounds, point: ReadPoint) {
        let mut ranges = self.0.write();
        let end = range.end.as_deref().map_or(Unbounded, Excluded);
        let before_end = ranges.by_start.range::<[u8], _>((Unbounded, end)).rev();
        let overlapping = before_end.take_while(|(_, (old, _))| old.range.overlaps(&range));
        let overlapping = Vec::from_iter(overlapping.map(|(_, found)| found.clone()));
        if overlapping.iter().any(|(old, _)| old.sequence - 1 > point.sequence) {
            return;
        }
        for (old, time) in overlapping {
            ranges.by_start.remove(&old.range.start);
            ranges.bytes -= old.bytes();
            // The parts of the old range on either side of the new one are still dead.
            let parts =
                [Direction::Backward, Direction::Forward].map(|it| old.range.beyond(&range, it));
            parts.into_iter().flatten().for_each(|part| ranges.insert(part, old.sequence, time));
        }
        if ranges.bytes > MAX_BYTES {
            *ranges = Ranges::default();
        }
        ranges.insert(range, point.sequence + 1, point.time);
    }
}

impl Ranges {
    fn insert(&mut self, range: Bounds, sequence: Sequence, time: Time) {
        let tombstone = Arc::new(RangeTombstone { range, sequence });
        self.bytes += tombstone.bytes();
        self.by_start.insert(tombstone.range.start.clone(), (tombstone, time));
    }
}
