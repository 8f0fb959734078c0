//! A scan as its caller holds it.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use arc_swap::Guard;
use bytes::Bytes;

use super::Db;
use super::transaction::Overlay;
use crate::error::{Error, Result};
use crate::format::key::{KeySpan, successor};
use crate::iter::{Direction, Moment, SharedContent};
use crate::read::Scan;
use crate::stats::ScanExplanation;
use crate::store::LONG_STRETCH;

/// Keys and values in order, from either end, as they were when it was made. It ends after an error.
///
/// An error is an item like any other to `count` and `nth`. To count keys, use
/// `try_fold(0, |count, item| item.map(|_| count + 1))`.
///
/// While it lives, the store stays open, and the memtables and table files of that moment are kept.
///
/// Neighbouring keys share a buffer, as do neighbouring values, of about 4 KiB. To keep a few items
/// of a long scan without their neighbours, copy them.
#[must_use = "an iterator reads nothing until it is advanced"]
pub struct Iter {
    /// In place of a scan that failed, its error until that has been given out.
    scan: Result<Scan, Option<Error>>,
    /// What it was made for. A seek scans a part of this.
    span: Arc<KeySpan>,
    is_at_end: bool,
    /// Whether its next step is to tell the store which runs it read.
    is_sampled: bool,
    /// What [`Iter::next_ref`] gave last, unless the scan itself holds that.
    lent: Option<(Bytes, Bytes)>,
    /// In a transaction.
    overlay: Option<Box<Overlay>>,
    /// Last, so that the tables are let go before the store may close.
    db: Db,
}

impl Iter {
    pub(super) fn new(db: &Db, span: KeySpan, pinned: Result<Option<Moment>>) -> Self {
        let span = Arc::new(span);
        let start = |(view, moment)| {
            Scan::new(Guard::into_inner(view), moment, span.clone(), db.use_filters)
        };
        let scan =
            pinned.and_then(|pinned| db.store().at(db.tree(), pinned)).map(start).map_err(Some);
        let is_sampled = is_sampled(db);
        Self { scan, span, is_at_end: false, is_sampled, lent: None, overlay: None, db: db.clone() }
    }

    pub(super) fn under(self, overlay: Overlay) -> Self {
        Self { overlay: Some(Box::new(overlay)), ..self }
    }

    /// As [`next`](Iterator::next), but it only lends the key and value, until the next call. That
    /// spares counting references, and suits a scan that looks at each pair and keeps few.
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
        if let Some(cursor) = self.pass_plain(Direction::Forward) {
            return Ok(self.scan.as_ref().ok().map(|scan| scan.cursor(cursor).last()));
        }
        self.lent = self.any_pair(Direction::Forward).transpose()?;
        Ok(self.lent.as_ref().map(|(key, value)| (&key[..], &value[..])))
    }

    /// Takes up to `limit` keys from the front, and tells what became of each run. It is the real
    /// scan, so it counts in [`Stats`](crate::Stats).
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
        self.explain_from(Direction::Forward, limit)
    }

    /// As [`explain`](Iter::explain), from the back.
    pub fn explain_back(self, limit: usize) -> Result<ScanExplanation> {
        self.explain_from(Direction::Backward, limit)
    }

    fn explain_from(mut self, direction: Direction, limit: usize) -> Result<ScanExplanation> {
        if let Err(error) = &mut self.scan {
            error.take().map_or(Ok(()), Err)?;
        }
        let mut items = std::iter::from_fn(|| self.step(direction)).take(limit);
        let keys = items.try_fold(0, |keys, item| item.map(|_| keys + 1))?;
        Ok(ScanExplanation { keys, runs: self.scan.as_ref().map(Scan::runs).unwrap_or_default() })
    }

    /// Starts again: what is left is the keys of its range from `key` on, wherever either end was
    /// before. It still shows the moment at which it was made, and works even after the last item.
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
        let start = key.as_ref().max(&self.span.start).to_vec();
        self.restart(KeySpan { start, end: self.span.end.clone() });
    }

    /// As [`seek`](Iter::seek), for the other end: what is left is the keys of its range up to and
    /// including `key`.
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) {
        let key = key.as_ref();
        let end =
            if self.span.ends_before(key) { self.span.end.clone() } else { Some(successor(key)) };
        self.restart(KeySpan { start: self.span.start.clone(), end });
    }

    fn restart(&mut self, span: KeySpan) {
        if let Some(overlay) = &mut self.overlay {
            overlay.restart(span.clone());
        }
        if let Ok(scan) = &mut self.scan {
            *scan = scan.again(span);
            (self.is_at_end, self.is_sampled) = (false, is_sampled(&self.db));
        }
    }

    #[inline]
    pub(super) fn step(&mut self, direction: Direction) -> Option<Result<(Bytes, SharedContent)>> {
        let scan = match &mut self.scan {
            Ok(_) if self.is_at_end => return None,
            Ok(scan) => scan,
            Err(error) => return error.take().map(Err),
        };
        let item = match &mut self.overlay {
            None => scan.next(direction).transpose(),
            Some(overlay) => overlay.next(scan, direction).transpose(),
        };
        if self.is_sampled {
            self.is_sampled = false;
            self.db.store().report_scan(self.db.tree(), &scan.runs());
        }
        if let Some((keys, span)) = scan.dead_keys(direction, LONG_STRETCH) {
            self.db.store().report_dead_keys(self.db.tree(), keys, span);
        }
        match item {
            Some(Ok(_)) => {}
            Some(Err(_)) => self.scan = Err(None),
            None => {
                scan.count();
                self.is_at_end = true;
            }
        }
        item
    }

    #[inline(always)]
    fn pass_plain(&mut self, direction: Direction) -> Option<usize> {
        self.scan.as_mut().ok().filter(|_| self.overlay.is_none())?.pass_plain(direction)
    }

    #[inline(always)]
    fn pair(&mut self, direction: Direction) -> Option<Result<(Bytes, Bytes)>> {
        match self.pass_plain(direction) {
            Some(cursor) => Some(Ok(self.scan.as_ref().ok()?.cursor(cursor).share_last())),
            None => self.any_pair(direction),
        }
    }

    fn any_pair(&mut self, direction: Direction) -> Option<Result<(Bytes, Bytes)>> {
        Some(self.step(direction)?.and_then(|(key, content)| match content.content().place() {
            None => Ok((key, content.into_value().expect("it is visible"))),
            Some(place) => {
                let value = self.db.tree().context.large_value(place);
                Ok((key, value.inspect_err(|_| self.scan = Err(None))?))
            }
        }))
    }
}

/// A handle with filters off is there to measure the store, and so doesn't change it.
#[inline]
fn is_sampled(db: &Db) -> bool {
    db.use_filters && db.store().samples_scan(db.tree())
}

impl Iterator for Iter {
    type Item = Result<(Bytes, Bytes)>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.pair(Direction::Forward)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Iter {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.pair(Direction::Backward)
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").field("db", &self.db).finish_non_exhaustive()
    }
}
