//! The one reader of users' files: lines of `key` or `key<TAB>value`, or CSV with a header.
//! It streams, so its memory is that of one row.

mod csv_records;
mod csv_rows;
mod lines;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use csv_rows::CsvRows;
use lines::Lines;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

type Source = Box<dyn Read>;

/// Which columns of a CSV file to read. The default, none, means a file of lines.
#[derive(clap::Args, Clone, Default)]
pub struct Columns {
    /// Read CSV, and take keys from this column
    #[arg(long, value_name = "COLUMN")]
    pub key: Option<String>,
    /// Take values from this column [default: the whole row, as a JSON object]
    #[arg(long, value_name = "COLUMN", requires = "key")]
    pub value: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    /// The line that the row starts on, from 1.
    pub line: u64,
    pub key: String,
    pub value: String,
}

/// A file's rows, in order. An error names the file, the line and the cause; stop at the first.
pub struct Rows {
    name: String,
    format: Format,
}

enum Format {
    Lines(Lines),
    Csv(Box<CsvRows>),
}

impl Rows {
    /// Reads a file, or standard input if `path` is `-`.
    pub fn open(path: &Path, columns: &Columns) -> Result<Self> {
        if path == Path::new("-") {
            return Self::new("standard input", io::stdin(), columns);
        }
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::new(&path.display().to_string(), file, columns)
    }

    /// Reads `source`, plain or gzipped, calling it `name` in errors.
    pub fn new(name: &str, source: impl Read + 'static, columns: &Columns) -> Result<Self> {
        let format = Format::new(Box::new(source), columns).with_context(|| name.to_owned())?;
        Ok(Self { name: name.to_owned(), format })
    }

    /// What errors call the file.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.format.next_row().with_context(|| self.name.clone()).transpose()
    }
}

impl Format {
    fn new(mut source: Source, columns: &Columns) -> Result<Self> {
        if peek(&mut source, GZIP_MAGIC.len())? == GZIP_MAGIC {
            source = Box::new(MultiGzDecoder::new(source));
        }
        let was_utf16 = matches!(peek(&mut source, 2)?[..], [0xff, 0xfe] | [0xfe, 0xff]);
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = Box::new(decoder.utf8_passthru(true).strip_bom(true).build(source));
        let Some(key) = &columns.key else { return Ok(Self::Lines(Lines::new(text, was_utf16))) };
        Ok(Self::Csv(Box::new(CsvRows::new(text, was_utf16, key, columns.value.as_deref())?)))
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        let row = match self {
            Self::Lines(lines) => lines.next_row()?,
            Self::Csv(csv) => csv.next_row()?,
        };
        if let Some(row) = &row {
            ensure!(!is_blank(&row.key), "line {}: the row has no key", row.line);
        }
        Ok(row)
    }
}

/// The first `len` bytes of `source`, which will give them again.
fn peek(source: &mut Source, len: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(len as u64).read_to_end(&mut head)?;
    let rest = std::mem::replace(source, Box::new(io::empty()));
    *source = Box::new(Cursor::new(head.clone()).chain(rest));
    Ok(head)
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}
