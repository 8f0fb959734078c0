//! The counters behind [`Stats`](crate::Stats).
//!
//! Each thread adds to a copy of its own, so readers don't fight over a cache line. Nor do they need
//! an atomic addition, which would keep the processor from overlapping one look-up with the next.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    MemtableHits,
    RangeSkips,
    FilterSkips,
    FalsePositives,
    UnfilteredMisses,
    TableHits,
    TooNew,
    BlockReads,
    CacheHits,
    CacheMisses,
    Scans,
    ScanRangeSkips,
    ScanWindowSkips,
    ScanPrefixSkips,
    ScanRangeFilterSkips,
    ScanRunsUsed,
    ScanRunsUnused,
    ScanSavedReads,
    ScanFalsePositives,
    ScanBlockReads,
    ValueReads,
    UserBytes,
    LogBytes,
    FlushBytes,
    CompactionBytes,
    Syncs,
    Flushes,
    Compactions,
    FlushWaits,
    Stalls,
    /// It has to stay the last.
    StallNanos,
}

const COUNTERS: usize = Counter::StallNanos as usize + 1;
/// Look-ups are counted by their block reads: 0, 1, 2 to 3, 4 to 7, and so on.
pub(crate) const READ_BUCKETS: usize = u32::BITS as usize + 1;
/// So many threads can have a copy to themselves. Any more take turns at so many shared ones.
const OWN_SHARDS: usize = 32;
const SHARED_SHARDS: usize = 16;

/// A bit for each number below [`OWN_SHARDS`] that a living thread has.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// Which copy of every store's counters a thread adds to.
struct Seat(usize);

impl Seat {
    fn take() -> Self {
        static LATECOMERS: AtomicU64 = AtomicU64::new(0);
        let has_room = |taken: u64| (taken.trailing_ones() as usize) < OWN_SHARDS;
        let take_first_free = |taken| has_room(taken).then(|| taken | (taken + 1));
        Self(match TAKEN.try_update(Acquire, Relaxed, take_first_free) {
            Ok(taken) => taken.trailing_ones() as usize,
            Err(_) => OWN_SHARDS + LATECOMERS.fetch_add(1, Relaxed) as usize % SHARED_SHARDS,
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        TAKEN.fetch_and(!(1 << self.0), Release);
    }
}

#[repr(align(128))]
pub(crate) struct Shard {
    counts: [AtomicU64; COUNTERS],
    gets_by_reads: [AtomicU64; READ_BUCKETS],
    is_shared: bool,
}

impl Shard {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.add_to(&self.counts[counter as usize], amount);
    }

    #[inline]
    fn add_to(&self, count: &AtomicU64, amount: u64) {
        if !self.is_shared {
            count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
        } else if amount > 0 {
            count.fetch_add(amount, Relaxed);
        }
    }

    /// Counts `gets` look-ups that each read so many blocks.
    #[inline]
    pub fn add_gets(&self, gets: u64, block_reads: u32) {
        let bucket = u32::BITS - block_reads.leading_zeros();
        self.add_to(&self.gets_by_reads[bucket as usize], gets);
        self.add(Counter::BlockReads, gets * u64::from(block_reads));
    }
}

/// A copy is made when a thread first counts, since a store may have a thousand keyspaces.
pub(crate) struct Counters([OnceLock<Box<Shard>>; OWN_SHARDS + SHARED_SHARDS]);

impl Counters {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; _])
    }

    /// This thread's copy, which no other thread may be given.
    #[inline]
    pub fn local(&self) -> &Shard {
        thread_local!(static SEAT: Seat = Seat::take());
        // A thread that is ending may have given up its seat.
        let seat = SEAT.try_with(|seat| seat.0).unwrap_or(OWN_SHARDS);
        self.0[seat].get_or_init(|| {
            Box::new(Shard {
                counts: [const { AtomicU64::new(0) }; COUNTERS],
                gets_by_reads: [const { AtomicU64::new(0) }; READ_BUCKETS],
                is_shared: seat >= OWN_SHARDS,
            })
        })
    }

    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.local().add(counter, amount);
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.sum(|shard| &shard.counts[counter as usize])
    }

    pub fn gets_by_reads(&self) -> [u64; READ_BUCKETS] {
        std::array::from_fn(|bucket| self.sum(|shard| &shard.gets_by_reads[bucket]))
    }

    fn sum(&self, count: impl Fn(&Shard) -> &AtomicU64) -> u64 {
        self.0.iter().filter_map(OnceLock::get).map(|shard| count(shard).load(Relaxed)).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_count_is_lost_by_more_threads_than_copies_or_by_their_successors() {
        let (counters, threads) = (Counters::new(), 2 * (OWN_SHARDS + SHARED_SHARDS));
        let all_are_seated = Barrier::new(threads);
        let count = || {
            counters.add(Counter::Scans, 1);
            all_are_seated.wait();
            (1..50_000).for_each(|_| counters.add(Counter::Scans, 1));
        };
        for _ in 0..2 {
            std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(count)));
        }
        assert_eq!(counters.total(Counter::Scans), 2 * 50_000 * threads as u64);
    }
}
