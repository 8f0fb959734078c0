//! CSV records, each with the line that it starts on.
//!
//! The parser is fed one line at a time. Left to itself it would miscount lines after a blank one,
//! hold a record of any size, and take the rest of the file for a field whose quote never closes.

use std::io::{self, Cursor, Read};

use anyhow::{Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::lines::{Lines, MAX_ROW_BYTES, too_long};
use super::{Source, is_blank};

pub struct Records {
    parser: Reader<Feed>,
    /// The record that `advance` last reached.
    pub cells: StringRecord,
}

impl Records {
    pub fn new(source: Source, delimiter: u8) -> Self {
        let feed = Feed { lines: Lines::new(source), line: Cursor::default(), record: None };
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        Self { parser: builder.from_reader(feed), cells: StringRecord::new() }
    }

    /// Moves to the next record that is not blank, and gives its line.
    pub fn advance(&mut self) -> Result<Option<u64>> {
        loop {
            self.parser.read_record(&mut self.cells)?;
            let Some(record) = self.parser.get_mut().record.take() else { return Ok(None) };
            if !self.cells.iter().all(is_blank) {
                return Ok(Some(record.line));
            }
        }
    }
}

struct Feed {
    lines: Lines,
    line: Cursor<Vec<u8>>,
    /// The record that the parser is inside, if any.
    record: Option<Extent>,
}

struct Extent {
    line: u64,
    bytes: usize,
}

impl Feed {
    /// Leaves `line` empty at the end of the file.
    fn refill(&mut self) -> Result<()> {
        self.line.set_position(0);
        let buffer = self.line.get_mut();
        buffer.clear();
        while let Some((line, text)) = self.lines.next_line()? {
            if self.record.is_some() || !is_blank(text) {
                let record = self.record.get_or_insert(Extent { line, bytes: 0 });
                record.bytes += text.len() + 1;
                ensure!(record.bytes <= MAX_ROW_BYTES, "line {}: {}", record.line, too_long());
                buffer.extend_from_slice(text.as_bytes());
                buffer.push(b'\n');
                return Ok(());
            }
        }
        match &self.record {
            Some(record) => bail!("line {}: a quote opens and never closes", record.line),
            None => Ok(()),
        }
    }
}

impl Read for Feed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.refill().map_err(|error| io::Error::other(format!("{error:#}")))?;
        }
        self.line.read(out)
    }
}
