//! A memtable's entries, in the order of their arrival. They never move, so an offset names one.
//!
//! ```text
//! a key's first entry   rank u8 (0) | entry
//! a later entry         previous u32 | shortcut u32 | rank u8 | entry
//! ```
//!
//! Each entry points to the one before, and also has a shortcut that goes back 2^rank - 1
//! entries. From a key's second entry on, the shortcuts' lengths are 1, 1, 3, 1, 1, 3, 7, and so
//! on, so a snapshot finds its entry among a million in a few dozen steps.

use byteorder::{ByteOrder, LittleEndian};
use bytes::BufMut;

use crate::cpu::prefetch;
use crate::format::codec::Reader;
use crate::format::entry::{Entry, Sequence};

/// Where an entry starts. Its links lie just before that.
pub(crate) type Offset = u32;

#[derive(Clone, Copy)]
struct Links {
    previous: Offset,
    shortcut: Offset,
    rank: u8,
}

pub(crate) struct Arena(Vec<u8>);

impl Arena {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// `previous` is the newest entry that the key has so far.
    #[inline]
    pub fn push(&mut self, entry: Entry, previous: Option<Offset>) -> Offset {
        let links = previous.map(|previous| self.links_after(previous));
        if let Some(links) = links {
            self.0.put_u32_le(links.previous);
            self.0.put_u32_le(links.shortcut);
        }
        self.0.push(links.map_or(0, |links| links.rank));
        let offset = self.0.len().try_into().expect("the limits keep a memtable under 4 GiB");
        entry.encode(&mut self.0);
        offset
    }

    /// Two shortcuts of one length that follow each other are spanned by one.
    fn links_after(&self, previous: Offset) -> Links {
        let first = self.links(previous);
        match first.zip(first.and_then(|first| self.links(first.shortcut))) {
            Some((first, second)) if first.rank == second.rank => {
                Links { previous, shortcut: second.shortcut, rank: first.rank + 1 }
            }
            _ => Links { previous, shortcut: previous, rank: 1 },
        }
    }

    #[inline]
    fn links(&self, offset: Offset) -> Option<Links> {
        let (&rank, before) = self.0[..offset as usize].split_last()?;
        let link = |back: usize| LittleEndian::read_u32(&before[before.len() - back..]);
        (rank > 0).then(|| Links { previous: link(8), shortcut: link(4), rank })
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

    /// Of the entry at `newest` and those before it, the newest that is no newer than `sequence`.
    #[inline]
    pub fn entry_at(&self, newest: Offset, sequence: Sequence) -> Option<Entry<'_>> {
        let mut versions = self.way_back(newest, sequence).map(|offset| self.entry(offset));
        versions.find(|entry| entry.sequence <= sequence)
    }

    /// Older and older entries, by every shortcut that ends on one still newer than `sequence`.
    #[inline]
    pub fn way_back(&self, from: Offset, sequence: Sequence) -> impl Iterator<Item = Offset> {
        let mut last = None;
        std::iter::from_fn(move || {
            last = Some(match last {
                None => from,
                Some(last) => {
                    let Links { previous, shortcut, .. } = self.links(last)?;
                    if self.entry(shortcut).sequence > sequence { shortcut } else { previous }
                }
            });
            last
        })
    }

    /// Starts loading an entry, or the front of a long one.
    #[inline]
    pub fn prefetch(&self, offset: Offset) {
        let rest = &self.0[offset as usize..];
        prefetch(&rest[..rest.len().min(128)]);
    }
}
