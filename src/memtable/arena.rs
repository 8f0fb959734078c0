//! A memtable's entries, in the order of their arrival. They never move, so an offset names one.
//!
//! ```text
//! a key's first entry   rank u8 (0) | entry
//! a later entry         previous u32 | skip u32 | rank u8 | entry
//! ```
//!
//! An entry points to the previous entry of its key, and also has a skip pointer that goes back
//! 2^rank - 1 entries. From a key's second entry on, the skips' lengths are 1, 1, 3, 1, 1, 3, 7, and so
//! on. So a snapshot finds its entry among a million versions of a key in a few dozen steps.

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;

use crate::cpu::prefetch;
use crate::format::{Entry, Reader, Sequence};

/// Where an entry starts. Its links lie just before that.
pub(crate) type Offset = u32;

#[derive(Clone, Copy)]
struct Links {
    previous: Offset,
    skip: Offset,
    rank: u8,
}

pub(crate) struct Arena(Vec<u8>);

impl Arena {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// `previous` is the newest entry that the key has so far.
    #[inline]
    pub fn push(&mut self, entry: Entry, previous: Option<Offset>) -> Offset {
        let links = previous.map(|previous| self.links_after(previous));
        if let Some(links) = links {
            self.0.put_u32_le(links.previous);
            self.0.put_u32_le(links.skip);
        }
        self.0.push(links.map_or(0, |links| links.rank));
        let offset = self.0.len().try_into().expect("the limits keep a memtable under 4 GiB");
        entry.encode(&mut self.0);
        offset
    }

    /// Where two skips of one length follow each other, the new entry's skip spans both.
    fn links_after(&self, previous: Offset) -> Links {
        let first = self.links(previous);
        match first.zip(first.and_then(|first| self.links(first.skip))) {
            Some((first, second)) if first.rank == second.rank => {
                Links { previous, skip: second.skip, rank: first.rank + 1 }
            }
            _ => Links { previous, skip: previous, rank: 1 },
        }
    }

    fn links(&self, offset: Offset) -> Option<Links> {
        let (&rank, before) = self.0[..offset as usize].split_last()?;
        let link = |back: usize| LittleEndian::read_u32(&before[before.len() - back..]);
        (rank > 0).then(|| Links { previous: link(8), skip: link(4), rank })
    }

    #[inline]
    pub fn entry(&self, offset: Offset) -> Entry<'_> {
        Entry::decode(&mut Reader(&self.0[offset as usize..])).expect("push encoded it")
    }

    /// The same key's next older entry.
    #[inline]
    pub fn previous(&self, offset: Offset) -> Option<Offset> {
        Some(self.links(offset)?.previous)
    }

    /// Follows a key's entries from `offset` back to the newest that is no newer than `sequence`.
    pub fn entry_at(&self, mut offset: Offset, sequence: Sequence) -> Option<Entry<'_>> {
        loop {
            let entry = self.entry(offset);
            if entry.sequence <= sequence {
                return Some(entry);
            }
            let Links { previous, skip, .. } = self.links(offset)?;
            offset = if self.entry(skip).sequence > sequence { skip } else { previous };
        }
    }

    /// Prefetches an entry, or the front of a long one.
    #[inline]
    pub fn prefetch(&self, offset: Offset) {
        let rest = &self.0[offset as usize..];
        prefetch(&rest[..rest.len().min(128)]);
    }
}
