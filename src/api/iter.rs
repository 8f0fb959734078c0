//! Iterators: a scan as its caller holds it.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::Db;

use crate::error::{Error, Result};
use crate::format::Direction::{self, Backward, Forward};
use crate::format::{BlobHandle, Bounds, Entry, Kind, successor};
use crate::read::{Scan, ScanRecorder};
use crate::stats::ScanExplanation;

/// Keys and values in order, from either end, as they were when the iterator was made. It ends
/// after an error.
///
/// An error is an item like any other to `count` and `nth`. To count keys, use
/// `try_fold(0, |count, item| item.map(|_| count + 1))`.
///
/// While it lives, the store stays open, and keeps the memtables and table files that the iterator reads.
///
/// Neighbouring keys share a buffer of up to 4 KiB, as do neighbouring values. To keep a few items of a
/// long scan without their neighbours, copy them.
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Iter {
    pub(super) entries: Entries,
    /// Set once the scan has returned an error. The iterator then has no more items.
    pub(super) has_failed: bool,
    /// The range that the iterator was made for. A seek scans a part of this.
    pub(super) range: Arc<Bounds>,
    /// The value that was lent last, if it came from a blob file.
    pub(super) blob: Bytes,
    pub(super) keys: SharedBuffer,
    pub(super) values: SharedBuffer,
    /// This field is last, so that the scan's tables are dropped before the store closes.
    pub(super) db: Db,
}

/// The part of an [`Iter`] that lends entries. While one is lent, the other fields can still be changed.
pub(super) struct Entries {
    /// An error if the scan could not be made. It is taken out when the caller sees it.
    pub scan: Result<Scan, Option<Error>>,
    /// Set in a transaction.
    pub recorder: Option<ScanRecorder>,
}

impl Entries {
    /// Moves one end to its next key, and returns its entry. After an error, `has_failed` ends the scan.
    #[inline(always)]
    fn next(&mut self, direction: Direction, has_failed: &mut bool) -> Result<Option<Entry<'_>>> {
        let entry = match &mut self.scan {
            Ok(_) if *has_failed => return Ok(None),
            Ok(scan) => scan.advance(direction).inspect_err(|_| *has_failed = true)?,
            Err(error) => return error.take().map_or(Ok(None), Err),
        };
        if let Some(recorder) = &self.recorder {
            recorder.reach(entry.map(|entry| entry.key), direction);
        }
        Ok(entry)
    }
}

impl Iter {
    /// As [`next`](Iterator::next), but it only lends the key and value, until the next call. That
    /// spares copying them, and suits a scan that looks at each pair and keeps few.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("no:oslo", "0.7 million")?;
    /// let (mut pairs, mut bytes) = (db.prefix("no:"), 0);
    /// while let Some((key, value)) = pairs.next_ref()? {
    ///     bytes += key.len() + value.len();
    /// }
    /// assert_eq!(bytes, 18);
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    #[inline(always)]
    pub fn next_ref(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(Forward)
    }

    /// As [`next_ref`](Iter::next_ref), from the back.
    #[inline(always)]
    pub fn next_back_ref(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(Backward)
    }

    #[inline(always)]
    fn lend(&mut self, direction: Direction) -> Result<Option<(&[u8], &[u8])>> {
        let entry = self.entries.next(direction, &mut self.has_failed)?;
        let Some(Entry { key, value, .. }) = entry else { return Ok(None) };
        if value.kind == Kind::Inline {
            return Ok(Some((key, value.bytes)));
        }
        if let Some(handle) = value.blob() {
            self.blob = read_blob(&self.db, handle, &mut self.has_failed)?;
        }
        Ok(Some((key, value.inline().unwrap_or(&self.blob))))
    }

    fn next_key(&mut self, direction: Direction) -> Result<Option<Bytes>> {
        let entry = self.entries.next(direction, &mut self.has_failed)?;
        Ok(entry.map(|entry| self.keys.append(entry.key).split().freeze()))
    }

    #[inline(always)]
    fn next_pair(&mut self, direction: Direction) -> Result<Option<(Bytes, Bytes)>> {
        let entry = self.entries.next(direction, &mut self.has_failed)?;
        let Some(Entry { key, value, .. }) = entry else { return Ok(None) };
        if let Some(handle) = value.blob() {
            let blob = read_blob(&self.db, handle, &mut self.has_failed)?;
            return Ok(Some((self.keys.append(key).split().freeze(), blob)));
        }
        let (key, value) =
            (self.keys.append(key), self.values.append(value.inline().unwrap_or_default()));
        Ok(Some((key.split().freeze(), value.split().freeze())))
    }

    /// Only the keys. No blob file is read.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("no:oslo", "0.7 million")?;
    /// assert_eq!(db.prefix("no:").keys().next().unwrap()?, "no:oslo");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn keys(self) -> Keys {
        Keys(self)
    }

    /// Takes up to `limit` keys from the front, and tells for each run whether it was read or skipped. It
    /// is the real scan, so it counts in [`Stats`](crate::Stats).
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// db.put("no:oslo", "")?;
    /// db.flush()?;
    /// let scan = db.prefix("no:").explain(usize::MAX)?;
    /// println!("{scan}");
    /// assert_eq!((scan.keys, scan.runs[0].outcome), (1, skipstone::ScanOutcome::Used));
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn explain(self, limit: usize) -> Result<ScanExplanation> {
        self.explain_from(Forward, limit)
    }

    /// As [`explain`](Iter::explain), from the back.
    pub fn explain_back(self, limit: usize) -> Result<ScanExplanation> {
        self.explain_from(Backward, limit)
    }

    fn explain_from(mut self, direction: Direction, limit: usize) -> Result<ScanExplanation> {
        self.entries.scan.as_mut().err().and_then(Option::take).map_or(Ok(()), Err)?;
        let mut keys = 0;
        while keys < limit as u64 && self.entries.next(direction, &mut self.has_failed)?.is_some() {
            keys += 1;
        }
        Ok(ScanExplanation { keys, runs: self.entries.scan.map_or(Vec::new(), Scan::explain) })
    }

    /// Restarts both ends. The iterator then has the keys of its original range from `key` on, as they were
    /// when it was made. This works after the last item, but not after an error.
    ///
    /// ```
    /// # let db = skipstone::Options::new().open_in_memory()?;
    /// for city in ["bern", "lima", "oslo"] {
    ///     db.put(city, "")?;
    /// }
    /// let mut cities = db.iter();
    /// cities.seek("c");
    /// assert_eq!(cities.next().unwrap()?.0, "lima");
    /// cities.seek_back("c");
    /// assert_eq!(cities.next_back().unwrap()?.0, "bern");
    /// # Ok::<(), skipstone::Error>(())
    /// ```
    pub fn seek(&mut self, key: impl AsRef<[u8]>) {
        self.restart(key.as_ref().max(&self.range.start).to_vec(), self.range.end.clone());
    }

    /// As [`seek`](Iter::seek), for the other end: what is left is the keys of its range up to and
    /// including `key`.
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) {
        let end = Some(successor(key.as_ref())).into_iter().chain(self.range.end.clone()).min();
        self.restart(self.range.start.clone(), end);
    }

    fn restart(&mut self, start: Vec<u8>, end: Option<Vec<u8>>) {
        let range = Arc::new(Bounds { start, end });
        self.entries.recorder.iter_mut().for_each(|recorder| recorder.restart(range.clone()));
        self.entries.scan.iter_mut().for_each(|scan| scan.restart(range.clone()));
    }
}

fn read_blob(db: &Db, handle: BlobHandle, has_failed: &mut bool) -> Result<Bytes> {
    db.own_keyspace().context.read_blob(handle).inspect_err(|_| *has_failed = true)
}

/// The room that is left in a buffer which owned items share, and the bytes copied so far.
#[derive(Default)]
pub(super) struct SharedBuffer(BytesMut, usize);

impl SharedBuffer {
    /// Copies `bytes` into the buffer. The caller then splits them off. That is an atomic operation, which
    /// waits for all earlier writes, so a pair is faster if both its parts are copied first.
    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) -> &mut BytesMut {
        self.1 += bytes.len();
        if self.0.capacity() < bytes.len() {
            // Buffers start small, so that an item of a short scan keeps little memory alive.
            let items = (self.1 + 256).min(4096) / bytes.len();
            self.0 = BytesMut::with_capacity(items.max(1) * bytes.len());
        }
        self.0.extend_from_slice(bytes);
        &mut self.0
    }
}

impl Iterator for Iter {
    type Item = Result<(Bytes, Bytes)>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_pair(Forward).transpose()
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Iter {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.next_pair(Backward).transpose()
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").field("db", &self.db).finish_non_exhaustive()
    }
}

/// The keys of an [`Iter`], from either end.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Keys(Iter);

impl Keys {
    /// As [`Iter::seek`].
    pub fn seek(&mut self, key: impl AsRef<[u8]>) {
        self.0.seek(key);
    }

    /// As [`Iter::seek_back`].
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) {
        self.0.seek_back(key);
    }
}

impl Iterator for Keys {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_key(Forward).transpose()
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Keys {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_key(Backward).transpose()
    }
}

impl FusedIterator for Keys {}
