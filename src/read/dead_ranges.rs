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
/// When a stretch of dead keys ends, the scan records it if [`DeadKeys::count`] is at least this.
pub(super) const MIN_DEAD_KEYS: usize = 32;
/// A known dead range counts as this many dead keys, so a few more are enough to extend that range.
pub(super) const KEYS_PER_DEAD_RANGE: usize = MIN_DEAD_KEYS - 8;

/// The stretch of dead keys that one end of a scan is in.
#[derive(Default)]
pub(super) struct DeadKeys {
    /// The steps over dead keys since the last visible key, plus [`KEYS_PER_DEAD_RANGE`] for each known range.
    pub count: usize,
    pub first: Vec<u8>,
    /// The known dead range that the scan is in. Each memtable and run skips it separately, so the scan
    /// keeps it until the merged key has passed its end.
    pub range: Option<Arc<RangeTombstone>>,
    /// Whether a transaction's own write has hidden any key. This stays set when a stretch ends.
    pub has_met_own_delete: bool,
}

impl DeadKeys {
    /// The range from the first dead key up to the `visible` key, which it excludes, in the scan's
    /// direction. With no visible key, it runs to the far bound of the `scanned` range.
    pub fn stretch(&self, visible: Option<&[u8]>, scanned: &Bounds, way: Direction) -> Bounds {
        let Bounds { start, end } = scanned;
        let (start, end) = match way {
            Forward => (self.first.clone(), visible.or(end.as_deref()).map(Vec::from)),
            Backward => (visible.map_or(start.clone(), successor), Some(successor(&self.first))),
        };
        Bounds { start, end }
    }
}

/// A dead range, and the time against which the scan checked whether values had expired.
type DeadRange = (Arc<RangeTombstone>, Time);

/// Ranges that don't overlap, by their starts, and the memory that they take.
#[derive(Default)]
pub(crate) struct DeadRanges(RwLock<(BTreeMap<Vec<u8>, DeadRange>, usize)>);

impl DeadRanges {
    /// The range around `key`, if there is one that a reader at `point` may rely on.
    pub fn covering(&self, key: &[u8], point: ReadPoint) -> Option<Arc<RangeTombstone>> {
        let (ranges, _) = &*self.0.read();
        let (_, (dead, time)) = ranges.range::<[u8], _>((Unbounded, Included(key))).next_back()?;
        let is_valid = dead.sequence - 1 <= point.sequence && *time <= point.time;
        (is_valid && !dead.range.ends_before(key)).then(|| dead.clone())
    }

    /// Records that a reader at `point` sees no key in `range`, in place of what older readers found there.
    /// Does nothing if a newer reader has recorded an overlapping range.
    pub fn add(&self, range: Bounds, point: ReadPoint) {
        let (ranges, bytes) = &mut *self.0.write();
        if *bytes > MAX_BYTES {
            (*ranges, *bytes) = Default::default();
        }
        let end = range.end.as_deref().map_or(Unbounded, Excluded);
        let before_end =
            ranges.range::<[u8], _>((Unbounded, end)).rev().map(|(_, old)| old.clone());
        let overlapping = Vec::from_iter(before_end.take_while(|old| old.0.range.overlaps(&range)));
        if overlapping.iter().any(|(old, _)| old.sequence - 1 > point.sequence) {
            return;
        }
        let mut added = vec![(range.clone(), point.sequence + 1, point.time)];
        for (old, time) in overlapping {
            *bytes -= ranges.remove(&old.range.start).map_or(0, |_| old.bytes());
            // The parts of the old range on either side of the new one are still dead.
            let parts = [Backward, Forward].map(|side| old.range.beyond(&range, side));
            added.extend(parts.into_iter().flatten().map(|part| (part, old.sequence, time)));
        }
        for (range, sequence, time) in added {
            let dead = Arc::new(RangeTombstone { range, sequence });
            *bytes += dead.bytes();
            ranges.insert(dead.range.start.clone(), (dead, time));
        }
    }
}
