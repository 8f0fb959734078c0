//! Where and when readers stand, and what flushes and merges therefore have to keep.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use arc_swap::Guard;

use super::{Store, Tree};
use crate::error::Result;
use crate::format::entry::{Sequence, Time};
use crate::iter::Moment;
use crate::read::View;

#[derive(Default)]
pub(super) struct Readers {
    /// How many snapshots stand at each moment.
    pub snapshots: BTreeMap<Moment, usize>,
    /// The times by which the flushes and merges under way judge deadlines.
    judging_at: Vec<Time>,
}

impl Store {
    /// The time, or 0 while no value has had a deadline.
    #[inline]
    pub fn now(&self) -> Time {
        if self.has_deadlines.load(Relaxed) { self.read_clock() } else { 0 }
    }

    pub fn read_clock(&self) -> Time {
        self.options.clock.now()
    }

    /// For a reader who has just taken `time` from [`Self::now`]. Were the time taken last, a key
    /// could be renewed and its old deadline pass in between, and the key would seem absent.
    #[inline]
    fn present(&self, time: Time) -> Moment {
        let sequence = self.visible.load(Acquire);
        // The store's first deadline may have come since.
        Moment { sequence, time: if time == 0 { self.now() } else { time } }
    }

    /// Where to read, and when: at a pinned moment, or else at present.
    ///
    /// The view must be loaded before the sequence. Say that we took sequence 5, and then our
    /// key was written again as 6 and flushed. The flush drops entry 5, as no snapshot holds it,
    /// and we may not see 6: the key would seem absent. A view loaded first keeps what it has.
    #[inline(always)]
    pub fn at(&self, tree: &Tree, pinned: Option<Moment>) -> Result<(Guard<Arc<View>>, Moment)> {
        loop {
            let view = tree.view.load();
            view.version.check_is_live()?;
            if let Some(moment) = pinned {
                return Ok((view, moment));
            }
            // For the same reason as in `present`, the view must still be in force at that time.
            let time = self.now();
            if time == 0 || Arc::ptr_eq(&view, &tree.view.load()) {
                return Ok((view, self.present(time)));
            }
        }
    }

    /// Keeps all that the present moment sees, until it is unpinned.
    ///
    /// A merge that is under way doesn't know of this pin. It does no harm: its tables hold only
    /// writes from before the pin, and it keeps the newest of those. But it drops what had expired
    /// when it began, so the pin takes that time if the clock has stepped back since.
    pub fn pin(&self) -> Moment {
        let mut readers = self.readers.lock();
        let mut moment = self.present(self.now());
        moment.time = readers.judging_at.iter().copied().fold(moment.time, Time::max);
        *readers.snapshots.entry(moment).or_default() += 1;
        moment
    }

    pub fn unpin(&self, moment: Moment) {
        if let Entry::Occupied(mut count) = self.readers.lock().snapshots.entry(moment) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// For a flush or a merge, which holds them until it has committed.
    pub(super) fn eras(&self) -> Eras<'_> {
        let mut readers = self.readers.lock();
        let mut time = self.now();
        readers.judging_at.push(time);
        let mut ends: Vec<_> = readers.snapshots.keys().copied().collect();
        ends.push(Moment { sequence: Sequence::MAX, time });
        // Later readers may see an era's entries too. If the clock has stepped back, their time is earlier.
        for end in ends.iter_mut().rev() {
            time = time.min(end.time);
            end.time = time;
        }
        Eras { store: self, ends }
    }
}

/// What [`Survivors`](crate::iter::Survivors) goes by.
pub(super) struct Eras<'a> {
    store: &'a Store,
    ends: Vec<Moment>,
}

impl Deref for Eras<'_> {
    type Target = [Moment];

    fn deref(&self) -> &[Moment] {
        &self.ends
    }
}

impl Drop for Eras<'_> {
    fn drop(&mut self) {
        let (times, ours) = (&mut self.store.readers.lock().judging_at, self[self.len() - 1].time);
        times.swap_remove(times.iter().position(|&time| time == ours).expect("it was added"));
    }
}
