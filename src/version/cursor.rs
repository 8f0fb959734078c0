//! Walking the tables of one run, one after another.

use std::ops::Range;
use std::sync::Arc;

use super::Version;
use crate::entry::Entry;
use crate::error::Result;
use crate::iter::{Cursor, Direction};
use crate::key::KeySpan;
use crate::table::{Purpose, TableCursor};

pub(crate) struct RunCursor {
    current: TableCursor,
    version: Arc<Version>,
    run: usize,
    /// The tables still to come.
    tables: Range<usize>,
    direction: Direction,
    purpose: Purpose,
}

impl RunCursor {
    /// Starts at one end of `span`. `tables` is not empty, and all of them overlap `span`.
    pub fn new(
        version: &Arc<Version>,
        (run, mut tables): (usize, Range<usize>),
        span: &KeySpan,
        direction: Direction,
        purpose: Purpose,
    ) -> Result<Self> {
        let first = direction.next(&mut tables).expect("a cursor needs a table");
        let table = version.runs[run].tables[first].table.clone();
        let current = TableCursor::new(table, span, direction, purpose)?;
        Ok(Self { current, version: version.clone(), run, tables, direction, purpose })
    }

    fn next_table(&mut self) -> Result<()> {
        if let Some(next) = self.direction.next(&mut self.tables) {
            let table = self.version.runs[self.run].tables[next].table.clone();
            self.current =
                TableCursor::new(table, &KeySpan::default(), self.direction, self.purpose)?;
        }
        Ok(())
    }
}

impl Cursor for RunCursor {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.current.entry()
    }

    fn advance(&mut self) -> Result<()> {
        self.current.advance()?;
        if self.current.is_done() { self.next_table() } else { Ok(()) }
    }
}
