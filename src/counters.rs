//! The counters behind [`Stats`](crate::Stats).
//!
//! Each thread adds to a shard of its own, so readers don't fight over a cache line. Nor do they need
//! an atomic addition, which would keep the processor from overlapping one look-up with the next.
//!
//! The `thread_local` crate would give each thread a shard too. But it can panic when it is called
//! from a thread-local's destructor, and a user's iterator that is dropped there counts its scan.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// What came of one run in a look-up. Each has a counter in [`Stats`](crate::Stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The key is outside every table's key range. The filter gets no credit for this.
    RangeSkip,
    /// The filter said that the key is absent: a saved read.
    FilterSkip,
    /// The filter said maybe, a block was fetched, and the key was not there.
    FalsePositive,
    /// No filter was asked, a block was fetched, and the key was not there.
    UnfilteredMiss,
    /// The table has the key or its tombstone, and the look-up ends.
    Hit,
    /// The table has the key, but only from after the snapshot that is being read.
    // This must stay last, because `Counter` numbers on from it.
    TooNew,
}

/// What became of one run in a scan. [`Stats`](crate::Stats) counts these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScanOutcome {
    /// By its key ranges and index, the run has nothing in the range, or nothing before the scan stopped.
    RangeSkip,
    /// The range lies within one prefix, and what follows the prefix lies outside the table's
    /// *window*: the range from the least to the greatest such suffix among its keys. This is a
    /// kind of range skip.
    WindowSkip,
    /// The range lies within one prefix, and the table's filter said that no key has it.
    PrefixSkip,
    /// The range filter said that there is no key in the range, or none before the scan stopped.
    RangeFilterSkip,
    /// A filter said maybe, a block was fetched, and it had nothing for the scan.
    FalsePositive,
    /// A block was fetched for nothing, and no filter was to blame.
    Unused,
    /// The scan took an entry from it, whether or not that was visible.
    // This must stay last, because `Counter` numbers on from it.
    Used,
}

/// The index of a count in a shard. A count for each [`Outcome`] comes before these.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    MemtableHits = Outcome::TooNew as isize + 1,
    BlockReads,
    CacheHits,
    CacheMisses,
    Scans,
    ScanSavedReads,
    ScanBlockReads,
    BlobReads,
    Writes,
    Commits,
    Conflicts,
    UserBytes,
    LogBytes,
    FlushBytes,
    CompactionBytes,
    Syncs,
    Flushes,
    Compactions,
    FlushWaits,
    Stalls,
    StallNanos,
    /// Calls of [`Shard::is_sampled`].
    SamplingDraws,
    /// The first of the counts for each [`ScanOutcome`].
    ScanOutcomes,
    /// The first of the counts of look-ups by their block reads: 0, 1, 2 to 3, 4 to 7 and so on.
    /// It must stay last.
    GetsByReads = Self::ScanOutcomes as isize + ScanOutcome::Used as isize + 1,
}

const COUNTS: usize = Counter::GetsByReads as usize + 1 + u32::BITS as usize;
/// This many threads get a shard of their own. Any more share `SHARED_SHARDS` others, with atomic
/// additions.
const OWN_SHARDS: usize = 32;
const SHARED_SHARDS: usize = 16;

/// Whether a living thread owns each slot.
static IS_OWNED: [AtomicBool; OWN_SHARDS] = [const { AtomicBool::new(false) }; _];

/// The index of the shard that a thread adds to, in every store.
struct ThreadSlot(usize);

impl ThreadSlot {
    fn take() -> Self {
        static SHARERS: AtomicUsize = AtomicUsize::new(0);
        let own = IS_OWNED.iter().position(|is_owned| !is_owned.swap(true, Acquire));
        Self(own.unwrap_or_else(|| OWN_SHARDS + SHARERS.fetch_add(1, Relaxed) % SHARED_SHARDS))
    }
}

impl Drop for ThreadSlot {
    fn drop(&mut self) {
        if self.0 < OWN_SHARDS {
            IS_OWNED[self.0].store(false, Release);
        }
    }
}

#[repr(align(128))]
pub(crate) struct Shard {
    counts: [AtomicU64; COUNTS],
    is_shared: bool,
}

impl Shard {
    pub fn add(&self, counter: Counter, amount: u64) {
        self.add_at(counter as usize, amount);
    }

    pub fn add_outcome(&self, outcome: Outcome, runs: u64) {
        self.add_at(outcome as usize, runs);
    }

    pub fn add_scan_outcome(&self, outcome: ScanOutcome, runs: u64) {
        self.add_at(Counter::ScanOutcomes as usize + outcome as usize, runs);
    }

    /// Counts `gets` look-ups that each read so many blocks.
    pub fn add_gets(&self, gets: u64, block_reads: u32) {
        let bucket = u32::BITS - block_reads.leading_zeros();
        self.add_at(Counter::GetsByReads as usize + bucket as usize, gets);
        self.add(Counter::BlockReads, gets * u64::from(block_reads));
    }

    /// True for one call in `one_in`. The next thread to own the shard goes on where this one stopped, so
    /// threads that live for one request are sampled too. Multiples of the golden ratio, unlike a fixed
    /// stride, can't fall into step with a pattern in the program's reads.
    pub fn is_sampled(&self, one_in: u32) -> bool {
        self.add(Counter::SamplingDraws, 1);
        let draw = self.counts[Counter::SamplingDraws as usize].load(Relaxed) as u32;
        draw.wrapping_mul(0x9e37_79b9) < u32::MAX / one_in
    }

    fn add_at(&self, index: usize, amount: u64) {
        let count = &self.counts[index];
        if !self.is_shared {
            count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
        } else if amount > 0 {
            count.fetch_add(amount, Relaxed);
        }
    }
}

/// A shard is allocated when a thread first counts, because a store may have a thousand keyspaces.
pub(crate) struct Counters([OnceLock<Box<Shard>>; OWN_SHARDS + SHARED_SHARDS]);

impl Default for Counters {
    fn default() -> Self {
        Self([const { OnceLock::new() }; _])
    }
}

impl Counters {
    /// This thread's shard. The caller must not pass it to another thread.
    pub fn local(&self) -> &Shard {
        thread_local!(static SLOT: ThreadSlot = ThreadSlot::take());
        // A thread that is ending may have given up its slot.
        let slot = SLOT.try_with(|slot| slot.0).unwrap_or(OWN_SHARDS);
        let empty = || Shard { counts: [0; _].map(AtomicU64::new), is_shared: slot >= OWN_SHARDS };
        self.0[slot].get_or_init(|| Box::new(empty()))
    }

    pub fn add(&self, counter: Counter, amount: u64) {
        self.local().add(counter, amount);
    }
}

/// Sums each count over all shards of all these counters. The result is laid out as a shard.
pub(crate) fn totals<'a>(all: impl IntoIterator<Item = &'a Counters>) -> [u64; COUNTS] {
    let mut totals = [0; COUNTS];
    for shard in all.into_iter().flat_map(|counters| &counters.0).filter_map(OnceLock::get) {
        for (total, count) in totals.iter_mut().zip(&shard.counts) {
            *total += count.load(Relaxed);
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_count_is_lost_by_more_threads_than_shards_or_by_their_successors() {
        let (counters, threads) = (Counters::default(), 2 * (OWN_SHARDS + SHARED_SHARDS));
        let all_have_slots = Barrier::new(threads);
        let count = || {
            counters.add(Counter::Scans, 1);
            all_have_slots.wait();
            (1..50_000).for_each(|_| counters.add(Counter::Scans, 1));
        };
        for _ in 0..2 {
            std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(count)));
        }
        assert_eq!(totals([&counters])[Counter::Scans as usize], 2 * 50_000 * threads as u64);
    }

    #[test]
    fn a_thread_can_count_while_its_thread_locals_are_dropped() {
        static COUNTERS: std::sync::LazyLock<Counters> =
            std::sync::LazyLock::new(Counters::default);
        struct CountsOnDrop;
        impl Drop for CountsOnDrop {
            fn drop(&mut self) {
                COUNTERS.add(Counter::Scans, 1);
            }
        }
        thread_local!(static EARLIER: CountsOnDrop = const { CountsOnDrop });
        let count = || EARLIER.with(|_| COUNTERS.add(Counter::Scans, 1));
        std::thread::spawn(count).join().unwrap();
        assert_eq!(totals([&*COUNTERS])[Counter::Scans as usize], 2);
    }
}
