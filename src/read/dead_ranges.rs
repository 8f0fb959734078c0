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

use crate::format::Direction::{self, Backward, Forward};
use crate::format::{Bounds, ReadPoint, Time, successor};
use crate::range_tombstone::RangeTombstone;

/// Once the ranges take about this much memory, they are all forgotten, and scans find them again.
const MAX_BYTES: usize = 4 << 20;
/// A scan remembers a dead range once it has stepped over this many dead keys in a row.
pub(super) const MIN_DEAD_KEYS: usize = 32;

/// The dead keys that a scan has stepped over since its last visible key.
#[derive(Default)]
pub(super) struct DeadKeys {
    pub count: usize,
    pub first: Vec<u8>,
    /// Whether a transaction's own writes have hidden any key from the scan.
    pub is_own: bool,
}

impl DeadKeys {
    /// The range of these keys. It ends at the `visible` key, or else at the end of the `scanned` range.
    pub fn range(&self, visible: Option<&[u8]>, scanned: &Bounds, way: Direction) -> Bounds {
        let (start, end) = match way {
            Forward => (self.first.clone(), visible.or(scanned.end.as_deref()).map(Vec::from)),
            Backward => {
                (visible.map_or(scanned.start.clone(), successor), Some(successor(&self.first)))
            }
        };
        Bounds { start, end }
    }
}

/// A dead range, and the time by which its deadlines were judged.
type DeadRange = (Arc<RangeTombstone>, Time);

/// Ranges that don't overlap, by their starts.
#[derive(Default)]
pub(crate) struct DeadRanges(RwLock<BTreeMap<Vec<u8>, DeadRange>>);

impl DeadRanges {
    /// The range around `key`, if there is one that a reader at `point` may rely on.
    pub fn covering(&self, key: &[u8], point: ReadPoint) -> Option<Arc<RangeTombstone>> {
        let ranges = self.0.read();
        let (_, (dead, time)) = ranges.range::<[u8], _>((Unbounded, Included(key))).next_back()?;
        let is_valid = dead.sequence - 1 <= point.sequence && *time <= point.time;
        (is_valid && !dead.range.ends_before(key)).then(|| dead.clone())
    }

    /// Records that a reader at `point` sees no key in `range`. That replaces what older readers found there.
    pub fn add(&self, range: Bounds, point: ReadPoint) {
        let mut ranges = self.0.write();
        let end = range.end.as_deref().map_or(Unbounded, Excluded);
        let before_end =
            ranges.range::<[u8], _>((Unbounded, end)).rev().map(|(_, old)| old.clone());
        let overlapping = Vec::from_iter(before_end.take_while(|old| old.0.range.overlaps(&range)));
        if overlapping.iter().any(|(old, _)| old.sequence - 1 > point.sequence) {
            return;
        }
        let mut added = Vec::new();
        for (old, time) in overlapping {
            ranges.remove(&old.range.start);
            // The parts of the old range on either side of the new one are still dead.
            let parts = [Backward, Forward].into_iter().flat_map(|it| old.range.beyond(&range, it));
            added.extend(
                parts.map(|range| (RangeTombstone { range, sequence: old.sequence }, time)),
            );
        }
        let new = RangeTombstone { range, sequence: point.sequence + 1 };
        if ranges.len() > MAX_BYTES / new.bytes() {
            ranges.clear();
        }
        for (dead, time) in added.into_iter().chain([(new, point.time)]) {
            ranges.insert(dead.range.start.clone(), (Arc::new(dead), time));
        }
    }
}
