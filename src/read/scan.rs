//! Scans: choose the tables that can matter, merge them with the memtables, and show what is visible.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;

use super::View;
use super::jump::Jumper;
use super::scan_outcome::RunScan;
use super::scan_plan::{Plan, PlannedRun};
use crate::error::Result;
use crate::format::key::KeySpan;
use crate::iter::{Cursor, Direction, Merge, Moment, SharedContent, Visible};
use crate::memtable::{Memtable, MemtableScan};
use crate::range_deletes::RangeDeletes;
use crate::table::{Purpose, TableScan};

/// Past this length, little is gained by knowing it beforehand.
const MOST_EXPECTED: usize = 100;

thread_local! {
    /// How many entries this thread's last scan passed. Programs scan page by page, so the next
    /// decodes about as many at first. It changes no answer and no count.
    static LAST_LENGTH: Cell<usize> = const { Cell::new(0) };
}

/// The visible keys of a span, from either end. After an error it must not be used.
pub(crate) struct Scan {
    /// Each end is opened when it is first asked for.
    front: Option<Visible>,
    back: Option<Visible>,
    sources: Sources,
    is_counted: bool,
}

struct Sources {
    view: Arc<View>,
    moment: Moment,
    span: Arc<KeySpan>,
    use_filters: bool,
    plan: Plan,
}

impl Scan {
    #[inline]
    pub fn new(view: Arc<View>, moment: Moment, span: Arc<KeySpan>, use_filters: bool) -> Self {
        let plan = Plan::new(&view.version, &span, use_filters);
        let sources = Sources { view, moment, span, use_filters, plan };
        Self { front: None, back: None, sources, is_counted: false }
    }

    /// A scan of another span, of the same view at the same moment.
    pub fn again(&self, span: KeySpan) -> Self {
        let Sources { view, moment, use_filters, .. } = &self.sources;
        Self::new(view.clone(), *moment, span.into(), *use_filters)
    }

    #[inline]
    pub fn next(&mut self, direction: Direction) -> Result<Option<(Bytes, SharedContent)>> {
        let (this, other) = match direction {
            Direction::Forward => (&mut self.front, &self.back),
            Direction::Backward => (&mut self.back, &self.front),
        };
        let this = match this {
            Some(open) => open,
            None if self.sources.span.is_empty() => return Ok(None),
            None => this.insert(self.sources.open(direction)?),
        };
        // The two ends must not cross. If the back has given "y" and "x" and would give "m" next,
        // the front may go as far as "m". If the back has nothing left, neither has the front.
        let limit = other.as_ref().map(Visible::upcoming_key);
        this.next(|key| match (limit, direction) {
            (None, _) => false,
            (Some(None), _) => true,
            (Some(Some(limit)), Direction::Forward) => key > limit,
            (Some(Some(limit)), Direction::Backward) => key < limit,
        })
    }

    /// [`Visible::pass_plain`], while only this end is open.
    #[inline(always)]
    pub fn pass_plain(&mut self, direction: Direction) -> Option<usize> {
        match (direction, &mut self.front, &mut self.back) {
            (Direction::Forward, Some(end), None) | (Direction::Backward, None, Some(end)) => {
                end.pass_plain()
            }
            _ => None,
        }
    }

    /// The cursor that it named.
    #[inline(always)]
    pub fn cursor(&self, number: usize) -> &Cursor {
        &self.front.as_ref().or(self.back.as_ref()).expect("an end is open").cursors()[number]
    }

    /// [`Visible::dead_keys`], at this end.
    #[inline]
    pub fn dead_keys(&self, direction: Direction, at_least: u64) -> Option<(u64, KeySpan)> {
        let end = if direction == Direction::Forward { &self.front } else { &self.back };
        end.as_ref()?.dead_keys(at_least)
    }

    /// What has become of each run so far.
    pub fn runs(&self) -> Vec<RunScan> {
        self.sources.plan.describe(&self.sources.view.version, &self.sources.span, self.ends())
    }

    /// Adds that to the counters, once the scan has ended.
    pub fn count(&mut self) {
        if !std::mem::replace(&mut self.is_counted, true) {
            self.sources.plan.count(self.sources.view.counters(), self.ends());
        }
    }

    fn ends(&self) -> [Option<&[Cursor]>; 2] {
        [&self.front, &self.back].map(|end| end.as_ref().map(Visible::cursors))
    }
}

impl Drop for Scan {
    #[inline]
    fn drop(&mut self) {
        self.count();
        let cursors = self.ends().into_iter().flatten().flatten();
        LAST_LENGTH.set(cursors.map(|cursor| cursor.passed).sum::<usize>().min(MOST_EXPECTED));
    }
}

impl Sources {
    /// Opens one end. Its cursors end with one for each run that the plan reads.
    fn open(&self, direction: Direction) -> Result<Visible> {
        let Self { view, moment, plan, .. } = self;
        let deletes = view.deletes();
        let mut cursors = Vec::with_capacity(view.memtables.len() + plan.to_read().count());
        let memtables = view.memtables.iter().filter(|memtable| !memtable.is_empty());
        cursors.extend(memtables.map(|memtable| self.memtable(memtable, direction, &deletes)));
        cursors.extend(plan.to_read().map(|run| self.run(run, direction, &deletes)));
        // Each run's block has been asked for by now, so the waits for memory overlap.
        cursors.iter_mut().try_for_each(Cursor::advance)?;
        Ok(Visible::new(Merge::new(cursors, direction), *moment, deletes))
    }

    fn memtable(
        &self,
        memtable: &Arc<Memtable>,
        direction: Direction,
        deletes: &RangeDeletes,
    ) -> Cursor {
        let (memtable, sequence) = (memtable.clone(), self.moment.sequence);
        if deletes.is_empty() {
            let (span, expected) = (KeySpan::clone(&self.span), self.expected(memtable.keys()));
            let mut scan = MemtableScan::new(memtable, span, direction, sequence);
            scan.expect(expected);
            return Cursor::before(scan);
        }
        let jumper =
            Jumper { written: memtable.deletes.last_refill(), ..self.jumper(direction, deletes) };
        Cursor::before(jumper.follow(move |span| {
            Some(MemtableScan::new(memtable.clone(), KeySpan::clone(span), direction, sequence))
        }))
    }

    #[inline]
    fn run(&self, run: &PlannedRun, direction: Direction, deletes: &RangeDeletes) -> Cursor {
        let (version, mut places) = (&self.view.version, run.tables.clone());
        let purpose =
            Purpose::Scan { sequence: self.moment.sequence, use_filters: self.use_filters };
        let scan = move |table, span| TableScan::new(table, span, direction, purpose);
        if deletes.is_empty() {
            let first = direction.next(&mut places).expect("a run to read overlaps the span");
            let tables = &version.runs[run.run].tables;
            let mut current = scan(tables[first].table.clone(), self.span.clone());
            current.expect(self.expected(tables[first].properties.entries * tables.len() as u64));
            if places.is_empty() {
                return Cursor::before(current);
            }
            let (mut later, span) = (version.walk(run.run, places, direction), self.span.clone());
            return Cursor::before(std::iter::from_fn(move || {
                loop {
                    match current.next() {
                        None => current = scan(later.next()?, span.clone()),
                        chunk => return chunk,
                    }
                }
            }));
        }
        let jumper = self.jumper(direction, deletes);
        Cursor::before(version.walk(run.run, places, direction).flat_map(move |table| {
            let mut jumper = Jumper { written: table.properties.newest, ..jumper.clone() };
            let (first, last) = (&table.properties.first_key, &table.properties.last_key);
            let start = first.max(&jumper.span.start).clone();
            jumper.jump_from(if direction == Direction::Forward { &start } else { last });
            jumper.follow(move |span| {
                let (first, last) = (&table.properties.first_key, &table.properties.last_key);
                let overlaps = !span.starts_after(last) && !span.ends_before(first);
                overlaps.then(|| scan(table.clone(), span.clone()))
            })
        }))
    }

    /// How many entries the scan is likely to take from a source that has so many.
    #[inline]
    fn expected(&self, entries: u64) -> usize {
        let share = entries as f64 / self.view.version.entries.max(entries) as f64;
        (share * LAST_LENGTH.get() as f64) as usize
    }

    fn jumper(&self, direction: Direction, deletes: &RangeDeletes) -> Jumper {
        let (span, sequence) = (self.span.clone(), self.moment.sequence);
        Jumper { span, direction, deletes: deletes.clone(), written: 0, sequence }
    }
}
