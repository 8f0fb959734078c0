//! Comparing keys, and ranges of keys.

/// Returns the abbreviated key: the first eight bytes as a big-endian number, padded with zeros. If
/// two keys' abbreviations differ, the keys are in the same order as the abbreviations, so most
/// comparisons follow no pointer.
#[inline]
pub(crate) fn abbreviate(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => key.iter().zip((0..8).rev()).map(|(&byte, at)| u64::from(byte) << (8 * at)).sum(),
    }
}

/// The same as `a < b`, but with no call to `memcmp`, which costs more than comparing short keys
/// in place.
#[inline]
pub(crate) fn is_less(a: &[u8], b: &[u8]) -> bool {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(&a), Some(&b)) if a != b => u64::from_be_bytes(a) < u64::from_be_bytes(b),
        _ => is_less_after_prefix(a, b),
    }
}

fn is_less_after_prefix(a: &[u8], b: &[u8]) -> bool {
    let shared = common_prefix_len(a, b);
    a.get(shared) < b.get(shared)
}

#[inline]
pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    let mut whole = 0;
    for (&a, &b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let differing = u64::from_le_bytes(a) ^ u64::from_le_bytes(b);
        if differing != 0 {
            return whole + differing.trailing_zeros() as usize / 8;
        }
        whole += 8;
    }
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// Counts the sorted keys that come before a target key, given the abbreviations of all of them.
/// `is_before(i)` compares whole keys, and is called only where the abbreviations are equal.
#[inline(always)]
pub(crate) fn count_before(
    sorted: &[u64],
    target: u64,
    is_before: impl Fn(usize) -> bool,
) -> usize {
    let low = sorted.partition_point(|&abbreviated| abbreviated < target);
    if sorted.get(low) == Some(&target) { break_tie(sorted, low, is_before) } else { low }
}

#[inline(never)]
fn break_tie(sorted: &[u64], mut low: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let target = sorted[low];
    let mut high = low + sorted[low..].partition_point(|&abbreviated| abbreviated == target);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Returns the least key that is greater than `key`.
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The order in which a cursor visits keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Takes the next of some ascending `items`: from the front, or going backward from the back.
    pub fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }

    /// Visits ascending `items` in this direction.
    pub fn walk<I: DoubleEndedIterator>(self, mut items: I) -> impl Iterator<Item = I::Item> {
        std::iter::from_fn(move || self.next(&mut items))
    }
}

/// A key range, from `start` up to but not including `end`. With no `end`, it has no upper bound.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub(crate) start: Vec<u8>,
    pub(crate) end: Option<Vec<u8>>,
}

impl Bounds {
    pub(crate) fn of_prefix(prefix: &[u8]) -> Self {
        let last = prefix.iter().rposition(|&byte| byte < u8::MAX);
        let end = last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self { start: prefix.to_vec(), end }
    }

    /// The keys from `first` to `last`, both included.
    pub(crate) fn between(first: &[u8], last: &[u8]) -> Self {
        Self { start: first.to_vec(), end: Some(successor(last)) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends_before(&self.start)
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        !self.starts_after(key) && !self.ends_before(key)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        !self.ends_before(&other.start) && !other.ends_before(&self.start)
    }

    /// The part of this range that a cursor moving in `direction` comes to after it has left `other`, if any.
    pub(crate) fn beyond(&self, other: &Self, direction: Direction) -> Option<Self> {
        let (start, end) = match direction {
            Direction::Forward => (other.end.clone()?, self.end.clone()),
            Direction::Backward => (self.start.clone(), Some(other.start.clone())),
        };
        Some(Self { start, end }).filter(|rest| !rest.is_empty())
    }

    /// Whether this range ends no later than the keys that start with `prefix` do.
    pub(crate) fn ends_within(&self, prefix: &[u8]) -> bool {
        let Some(last) = prefix.iter().rposition(|&byte| byte < u8::MAX) else { return true };
        let Some(end) = &self.end else { return false };
        end.starts_with(prefix) || end.split_last() == Some((&(prefix[last] + 1), &prefix[..last]))
    }

    pub(crate) fn starts_after(&self, key: &[u8]) -> bool {
        !self.start.is_empty() && is_less(key, &self.start)
    }

    pub(crate) fn ends_before(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_some_and(|end| !is_less(key, end))
    }

    /// Whether a cursor that is at `key` and moves in `direction` has left this range behind.
    pub(crate) fn is_passed_by(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => self.ends_before(key),
            Direction::Backward => self.starts_after(key),
        }
    }

    /// The bound at which a cursor that moves in `direction` enters this range.
    pub(crate) fn near_bound(&self, direction: Direction) -> Option<&[u8]> {
        match direction {
            Direction::Forward => Some(&self.start),
            Direction::Backward => self.end.as_deref(),
        }
    }

    /// The bound at which a cursor that moves in `direction` leaves this range.
    pub(crate) fn far_bound(&self, direction: Direction) -> Option<&[u8]> {
        match direction {
            Direction::Forward => self.end.as_deref(),
            Direction::Backward => Some(&self.start),
        }
    }
}
