//! A cursor over what is readable of one run. What it passes over lies between the last key before
//! and the first key after, and is noted so.

use std::ops::Bound;
use std::sync::Arc;
use std::vec;

use bytes::Bytes;

use super::blocks::Blocks;
use super::report::Findings;
use crate::entry::{Entry, Sequence};
use crate::error::{Error, Result};
use crate::iter::Cursor;
use crate::table::TableHome;
use crate::table::block::Block;

/// A key's newest version in the run.
struct Newest {
    key: Bytes,
    value: Option<Vec<u8>>,
    sequence: Sequence,
}

pub(super) struct ReadableRun {
    home: Arc<TableHome>,
    findings: Findings,
    /// What is still to come, at each level. The first entry is the current one.
    tables: vec::IntoIter<u64>,
    blocks: Option<Blocks>,
    entries: vec::IntoIter<Newest>,
    last_key: Option<Bytes>,
    /// Where the keys of a stretch that was unreadable now would start.
    start: Bound<Bytes>,
    /// The findings whose keys end at the next key that is known.
    open: Vec<usize>,
    /// Whether the table's last block was unreadable, so that one more is the same finding.
    is_in_damage: bool,
}

impl ReadableRun {
    pub fn new(home: &Arc<TableHome>, tables: Vec<u64>, findings: &Findings) -> Result<Self> {
        let mut run = Self {
            home: home.clone(),
            findings: findings.clone(),
            tables: tables.into_iter(),
            blocks: None,
            entries: Default::default(),
            last_key: None,
            start: Bound::Unbounded,
            open: Vec::new(),
            is_in_damage: false,
        };
        run.advance()?;
        Ok(run)
    }

    fn lose(&mut self, error: Error) -> Result<()> {
        if !std::mem::replace(&mut self.is_in_damage, true) {
            self.open
                .push(self.findings.note(error, Some((self.start.clone(), Bound::Unbounded)))?);
        }
        Ok(())
    }

    fn end_losses(&mut self, end: &Bound<Bytes>) {
        self.open.drain(..).for_each(|finding| self.findings.end_keys(finding, end.clone()));
    }

    /// Leaves the present table for the next, and says whether there was one.
    fn next_table(&mut self) -> Result<bool> {
        if let Some(table) = self.blocks.take().and_then(|blocks| blocks.properties) {
            let last_key = Bytes::from(table.last_key);
            self.end_losses(&Bound::Included(last_key.clone()));
            self.start = Bound::Excluded(last_key);
        }
        self.is_in_damage = false;
        let Some(number) = self.tables.next() else { return Ok(false) };
        match Blocks::open(&self.home, number, &self.findings) {
            Ok(blocks) => {
                if let Some(table) = &blocks.properties {
                    let first_key = Bytes::copy_from_slice(&table.first_key);
                    self.end_losses(&Bound::Excluded(first_key.clone()));
                    self.start = Bound::Included(first_key);
                }
                self.blocks = Some(blocks);
            }
            Err(error) => self.lose(error)?,
        }
        Ok(true)
    }

    fn enter(&mut self, entries: Vec<Newest>) {
        if let Some((first, last)) = entries.first().zip(entries.last()) {
            self.end_losses(&Bound::Excluded(first.key.clone()));
            self.last_key = Some(last.key.clone());
            self.start = Bound::Excluded(last.key.clone());
        }
        (self.entries, self.is_in_damage) = (entries.into_iter(), false);
    }
}

/// `None` unless the block is well formed, and its keys rise from `after` on.
fn decode(block: &[u8], after: Option<&Bytes>) -> Option<Vec<Newest>> {
    let (mut entries, mut is_sorted) = (Vec::<Newest>::new(), true);
    Block::parse(block)?.for_each(|Entry { key, value, sequence }| {
        let last = entries.last().map(|last| &last.key);
        if last.is_none_or(|last| last != key) {
            is_sorted &= last.or(after).is_none_or(|last| last < key);
            let (key, value) = (Bytes::copy_from_slice(key), value.map(<[u8]>::to_vec));
            entries.push(Newest { key, value, sequence });
        }
    })?;
    is_sorted.then_some(entries)
}

impl Cursor for ReadableRun {
    fn entry(&self) -> Option<Entry<'_>> {
        let Newest { key, value, sequence } = self.entries.as_slice().first()?;
        Some(Entry { key, value: value.as_deref(), sequence: *sequence })
    }

    fn advance(&mut self) -> Result<()> {
        self.entries.next();
        while self.entries.as_slice().is_empty() {
            let next =
                self.blocks.as_mut().and_then(|blocks| Some((blocks.next()?, blocks.file())));
            let Some(((offset, block), file)) = next else {
                if self.next_table()? { continue } else { break }
            };
            let malformed = || file.damaged(offset, "a data block is malformed");
            let entries = match block {
                Ok(block) => decode(&block, self.last_key.as_ref()).ok_or_else(malformed),
                Err(Error::Io { cause, action: "read", .. }) => {
                    Err(file.damaged(offset, &cause.to_string()))
                }
                Err(error) => Err(error),
            };
            match entries {
                Ok(entries) => self.enter(entries),
                Err(error) => self.lose(error)?,
            }
        }
        Ok(())
    }
}
