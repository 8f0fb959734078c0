//! Read points, and the live snapshots that flushes and compactions have to respect. A *read point*
//! is the sequence number that a reader sees up to, and the time by which it judges deadlines.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use arc_swap::Guard;

use super::{Keyspace, Store};
use crate::env::Stopwatch;
use crate::error::Result;
use crate::format::{ReadPoint, Sequence, Time};
use crate::read::SuperVersion;

#[derive(Default)]
pub(super) struct Snapshots {
    /// How many snapshots stand at each read point, and since when.
    live: BTreeMap<ReadPoint, (u64, Stopwatch)>,
    /// The times by which the flushes and compactions under way judge deadlines.
    compaction_times: Vec<Time>,
}

impl Store {
    /// The time, or 0 while no value has had a deadline.
    pub fn now(&self) -> Time {
        if self.has_deadlines.load(Relaxed) { self.options.clock.now() } else { 0 }
    }

    /// The read point of the present. The time is read before the sequence. Otherwise a key could be renewed, and
    /// its old deadline pass, between the two, and the key would seem absent.
    #[inline(always)]
    fn present(&self) -> ReadPoint {
        let time = self.now();
        let sequence = self.visible.load(Acquire);
        // The store's first deadline may have come meanwhile.
        ReadPoint { sequence, time: if time == 0 { self.now() } else { time } }
    }

    /// Returns a keyspace's super-version, and the read point of a `snapshot` or else of the present.
    ///
    /// That super-version was the current one at that read point. An older one could lack writes, and a newer one
    /// could lack entries: say that we took sequence 5, and then our key was written again as 6 and flushed. The
    /// flush drops entry 5, as no snapshot holds it, and the key would seem absent.
    #[inline(always)]
    pub fn read_view(
        &self,
        keyspace: &Keyspace,
        snapshot: Option<ReadPoint>,
    ) -> Result<(Guard<Arc<SuperVersion>>, ReadPoint)> {
        loop {
            let view = keyspace.view.load();
            view.version.check_not_dropped()?;
            let point = snapshot.unwrap_or_else(|| self.present());
            if !view.is_superseded.load(Acquire) {
                return Ok((view, point));
            }
        }
    }

    /// Registers a snapshot of the present. Compaction keeps every entry that it sees until
    /// [`Self::release_snapshot`].
    ///
    /// A compaction that is under way doesn't know of this snapshot. That does no harm: its input holds only older
    /// writes, and it keeps the newest of those. But it drops what had expired when it began, so the snapshot takes
    /// that time if the clock has stepped back since.
    pub fn take_snapshot(&self) -> ReadPoint {
        let mut snapshots = self.snapshots.lock();
        let mut point = self.present();
        point.time = snapshots.compaction_times.iter().copied().fold(point.time, Time::max);
        snapshots.live.entry(point).or_insert_with(|| (0, Stopwatch::start())).0 += 1;
        point
    }

    pub fn release_snapshot(&self, point: ReadPoint) {
        if let Entry::Occupied(mut live) = self.snapshots.lock().live.entry(point) {
            live.get_mut().0 -= 1;
            if live.get().0 == 0 {
                live.remove();
                // What only this snapshot saw is garbage now.
                self.timer().arm();
            }
        }
    }

    /// The number of live snapshots, and the age of the oldest.
    pub fn snapshot_stats(&self) -> (u64, Option<Duration>) {
        let live = &self.snapshots.lock().live;
        let age = live.values().next().map(|(_, since)| since.elapsed());
        (live.values().map(|&(count, _)| count).sum(), age)
    }

    /// The read points of the live snapshots, oldest first, and then of the present. A flush or a
    /// compaction keeps one version of a key for each *stripe*: the writes after one of these read
    /// points, up to the next. The caller must call this after it has taken its input, and hold the
    /// result until it has installed its output.
    pub(super) fn snapshot_stripes(&self) -> impl Deref<Target = Vec<ReadPoint>> {
        let mut snapshots = self.snapshots.lock();
        let now = self.now();
        snapshots.compaction_times.push(now);
        let mut ends = Vec::from_iter(snapshots.live.keys().copied());
        ends.push(ReadPoint { sequence: Sequence::MAX, time: now });
        // Later readers may see a stripe's entries too. If the clock has stepped back, their time is earlier.
        let mut time = now;
        for end in ends.iter_mut().rev() {
            time = time.min(end.time);
            end.time = time;
        }
        scopeguard::guard(ends, move |_| {
            let times = &mut self.snapshots.lock().compaction_times;
            times.swap_remove(times.iter().position(|&time| time == now).expect("it was added"));
        })
    }
}
