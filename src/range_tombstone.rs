//! Range tombstones, and finding the one that covers a key.
//!
//! A range tombstone hides the entries in its key range that are older than itself. Range
//! tombstones are kept in memory, apart from the tables, so that a read which skips a table can't
//! miss one. A set of them never changes once it is built, so readers share it without a lock.

use std::collections::BinaryHeap;
use std::sync::{Arc, OnceLock};

use crate::cpu::prefetch_lines;
use crate::format::{Bounds, SearchTree, Sequence, abbreviate, common_prefix_len, is_less};

/// A set is merged with the next newer one unless it has at least this many times as many
/// tombstones. That keeps the sets few.
const GROWTH: usize = 8;

#[derive(Debug)]
pub(crate) struct RangeTombstone {
    /// Never empty.
    pub range: Bounds,
    pub sequence: Sequence,
}

impl RangeTombstone {
    /// Roughly how much memory this tombstone takes in a set.
    pub fn bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 128;
        OVERHEAD_BYTES + self.range.start.len() + self.range.end.as_ref().map_or(0, Vec::len)
    }
}

/// Sets of range tombstones, oldest first. Cloning copies no tombstone.
#[derive(Clone, Default)]
pub(crate) struct RangeTombstones(pub Vec<Arc<TombstoneSet>>);

impl RangeTombstones {
    /// Adds `new`, which must be oldest first, and newer than every tombstone here. Small sets are
    /// merged with `new`, and the resulting set keeps only the tombstones that `is_needed` accepts.
    /// No merge makes a set of more than `max_set_len`, which bounds the time of a call.
    pub fn add(
        &mut self,
        mut new: Vec<Arc<RangeTombstone>>,
        max_set_len: usize,
        is_needed: impl Fn(&RangeTombstone) -> bool,
    ) {
        let should_merge =
            |older: usize, newer: usize| older < GROWTH * newer && older + newer <= max_set_len;
        while let Some(older) = self.0.pop_if(|set| should_merge(set.tombstones.len(), new.len())) {
            new.splice(..0, older.tombstones.iter().cloned());
        }
        new.retain(|tombstone| is_needed(tombstone));
        if !new.is_empty() {
            self.0.push(Arc::new(TombstoneSet::new(new)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<RangeTombstone>> {
        self.0.iter().flat_map(|set| &set.tombstones)
    }

    /// The sequence of the newest tombstone, or 0 if there is none.
    pub fn newest(&self) -> Sequence {
        self.0.last().map_or(0, |set| set.newest())
    }

    /// The newest tombstone that covers `key` and is no newer than `sequence`.
    pub fn covering(&self, key: &[u8], sequence: Sequence) -> Option<&Arc<RangeTombstone>> {
        self.0.iter().rev().find_map(|set| set.covering(key, sequence))
    }

    /// The sequence of the tombstone that [`Self::covering`] finds, or 0 if there is none.
    pub fn deleted_at(&self, key: &[u8], sequence: Sequence) -> Sequence {
        self.covering(key, sequence).map_or(0, |tombstone| tombstone.sequence)
    }

    /// Whether the tombstones that are newer than `after`, and no newer than `up_to`, together cover
    /// every key from `first` to `last`.
    pub fn cover_all(&self, [first, last]: [&[u8]; 2], after: Sequence, up_to: Sequence) -> bool {
        let mut key = first;
        while let Some(tombstone) = self.covering(key, up_to).filter(|it| it.sequence > after) {
            match tombstone.range.end.as_deref().filter(|&end| end <= last) {
                Some(end) => key = end,
                None => return true,
            }
        }
        false
    }
}

/// Tombstones that may overlap, cut at their ends into fragments that don't.
///
/// ```text
/// #5           c-----------h
/// #9                 f-----------k
/// fragments    c: #5 f: #9       k: none
/// ```
pub(crate) struct TombstoneSet {
    /// Oldest first. There is at least one.
    pub tombstones: Vec<Arc<RangeTombstone>>,
    /// About the memory that the set takes.
    pub bytes: usize,
    fragments: Vec<Fragment>,
    /// Each fragment's start as an abbreviated key (see [`abbreviate`]): the 8 bytes after the
    /// `shared_len` bytes that all starts share.
    abbreviated: SearchTree,
    shared_len: usize,
    /// The older and the newer half of the tombstones, as sets of their own. A fragment names only
    /// its newest tombstone: in the diagram, a snapshot at 7 that looks up `g` finds #9, which is
    /// too new, and has to find #5 in the halves.
    halves: OnceLock<Box<[TombstoneSet; 2]>>,
}

/// The key range from this fragment's start up to the next fragment's start. Tombstones are named
/// by their indexes in the set.
#[derive(Clone, Copy)]
struct Fragment {
    /// The fragment starts at this tombstone's start, or with `is_at_end` at its end.
    bound_of: u32,
    is_at_end: bool,
    newest_covering: Option<u32>,
}

impl Fragment {
    fn start(self, tombstones: &[Arc<RangeTombstone>]) -> &[u8] {
        let range = &tombstones[self.bound_of as usize].range;
        range.end.as_ref().filter(|_| self.is_at_end).unwrap_or(&range.start)
    }
}

impl TombstoneSet {
    pub fn new(tombstones: Vec<Arc<RangeTombstone>>) -> Self {
        let mut bounds = Vec::new();
        for (bound_of, tombstone) in (0..).zip(&tombstones) {
            let bound = |is_at_end| Fragment { bound_of, is_at_end, newest_covering: None };
            bounds.push(bound(false));
            bounds.extend(tombstone.range.end.is_some().then(|| bound(true)));
        }
        let key = |fragment: &Fragment| fragment.start(&tombstones);
        bounds.sort_by_key(key);

        // Sweep the bounds in key order. Tombstones that have started wait in a heap, newest on top.
        let (mut fragments, mut started) = (Vec::<Fragment>::new(), BinaryHeap::new());
        for same in bounds.chunk_by(|a, b| key(a) == key(b)) {
            let starting = same.iter().filter(|bound| !bound.is_at_end);
            started.extend(starting.map(|bound| bound.bound_of));
            let has_ended = |&at: &u32| tombstones[at as usize].range.ends_before(key(&same[0]));
            while started.peek().is_some_and(has_ended) {
                started.pop();
            }
            let newest_covering = started.peek().copied();
            if fragments.last().is_none_or(|last| last.newest_covering != newest_covering) {
                fragments.push(Fragment { newest_covering, ..same[0] });
            }
        }
        let starts = Vec::from_iter(fragments.iter().map(key));
        let shared_len = common_prefix_len(starts[0], starts[starts.len() - 1]);
        let abbreviated = starts.iter().map(|start| abbreviate(&start[shared_len..]));
        let abbreviated = SearchTree::new(&Vec::from_iter(abbreviated));
        let bytes = tombstones.iter().map(|tombstone| tombstone.bytes()).sum();
        Self { tombstones, bytes, fragments, abbreviated, shared_len, halves: OnceLock::new() }
    }

    pub fn newest(&self) -> Sequence {
        self.tombstones[self.tombstones.len() - 1].sequence
    }

    /// How many fragments start at or before `key`.
    fn fragments_up_to(&self, key: &[u8]) -> usize {
        let start = |fragment: usize| self.fragments[fragment].start(&self.tombstones);
        if is_less(key, start(0)) {
            return 0;
        }
        let rest = key.strip_prefix(&start(0)[..self.shared_len]);
        let Some(rest) = rest else { return self.fragments.len() };
        let prefetch = |first, _| prefetch_lines::<5, _>(&self.fragments[first..]);
        self.abbreviated.find(abbreviate(rest), |at| start(at) <= key, prefetch) + 1
    }

    /// Whether any tombstone covers any key from `first` to `last`.
    pub fn overlaps(&self, first: &[u8], last: &[u8]) -> bool {
        let indexes = self.fragments_up_to(first).saturating_sub(1)..self.fragments_up_to(last);
        self.fragments[indexes].iter().any(|fragment| fragment.newest_covering.is_some())
    }

    /// The newest tombstone that covers `key` and is no newer than `sequence`.
    pub fn covering(&self, key: &[u8], sequence: Sequence) -> Option<&Arc<RangeTombstone>> {
        if self.tombstones[0].sequence > sequence {
            return None;
        }
        let fragment = self.fragments[self.fragments_up_to(key).checked_sub(1)?];
        let newest = &self.tombstones[fragment.newest_covering? as usize];
        if newest.sequence <= sequence {
            return Some(newest);
        }
        let halves = self.halves.get_or_init(|| {
            let (older, newer) = self.tombstones.split_at(self.tombstones.len() / 2);
            Box::new([older, newer].map(|half| Self::new(half.to_vec())))
        });
        halves.iter().rev().find_map(|half| half.covering(key, sequence))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_newest_delete_over_a_key_is_found_at_any_sequence() {
        let rng = &mut StdRng::seed_from_u64(1);
        for prefix in [&b""[..], b"a long shared prefix/"] {
            let key = |rng: &mut StdRng| {
                let tail = (0..rng.random_range(0..5)).map(|_| [0, 7, 255].choose(rng).unwrap());
                Vec::from_iter(prefix.iter().chain(tail).copied())
            };
            let (mut deletes, mut all) = (RangeTombstones::default(), Vec::new());
            for sequence in 1..300 {
                let end = Some(key(rng)).filter(|_| rng.random_bool(0.98));
                let range = Bounds { start: key(rng), end };
                if !range.is_empty() {
                    all.push(Arc::new(RangeTombstone { range, sequence }));
                    deletes.add(all[all.len() - 1..].to_vec(), usize::MAX, |_| true);
                }
                for key in [key(rng), key(rng), key(rng), b"a".into(), b"b".into()] {
                    let (written, at) =
                        (rng.random_range(..sequence), rng.random_range(..=sequence));
                    let over = all.iter().filter(|delete| delete.range.contains(&key));
                    let expected =
                        over.map(|delete| delete.sequence).rfind(|&s| written < s && s <= at);
                    assert_eq!(
                        Some(deletes.deleted_at(&key, at)).filter(|&found| found > written),
                        expected
                    );
                }
            }
            assert!(deletes.0.len() <= 3);
        }
    }

    #[test]
    fn each_of_many_deletes_is_found_whether_or_not_their_abbreviations_tie() {
        for tied in [1, 10, 100] {
            let key = |number: u64| [number / tied, number].map(u64::to_be_bytes).concat();
            let delete = |third: u64| {
                let range = Bounds { start: key(3 * third + 1), end: Some(key(3 * third + 2)) };
                Arc::new(RangeTombstone { range, sequence: third + 1 })
            };
            let set = TombstoneSet::new((0..300).map(delete).collect());
            for number in 0..=900 {
                let found = set.covering(&key(number), Sequence::MAX).map(|delete| delete.sequence);
                assert_eq!(found, (number % 3 == 1).then_some(number / 3 + 1));
            }
        }
    }
}
