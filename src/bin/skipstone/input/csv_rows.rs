//! Rows of a CSV file. The header is the first row that has the key column, and the delimiter is
//! the one that shows it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};

use super::csv_records::Records;
use super::lines::Lines;
use super::{Row, Source, is_blank, peek};

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// The header must lie this near the start, so that a mistyped column is refused at once.
const HEADER_SEARCH_BYTES: usize = 256 << 10;
/// How far down an error looks for the row that was probably meant as the header.
const TITLE_LINES: u64 = 10;

pub struct CsvRows {
    records: Records,
    header: Vec<String>,
    key: usize,
    value: Option<usize>,
}

impl CsvRows {
    pub fn new(
        mut source: Source,
        was_utf16: bool,
        key: &str,
        value: Option<&str>,
    ) -> Result<Self> {
        ensure!(!is_blank(key), "the key column's name is empty");
        let head = peek(&mut source, HEADER_SEARCH_BYTES)?;
        let (line, header, delimiter) = find_header(&head, key)?;
        let mut records = Records::new(Lines::new(source, was_utf16), delimiter);
        while records.advance()?.is_some_and(|start| start < line) {}

        let place = || format!("line {line}");
        let key = find_column(&header, key).with_context(place)?;
        let value = value.map(|name| find_column(&header, name)).transpose().with_context(place)?;
        let mut seen = HashSet::new();
        let repeated = header.iter().find(|name| !name.is_empty() && !seen.insert(*name));
        if let (None, Some(name)) = (value, repeated) {
            bail!("line {line}: two columns are named {name:?}; rename one, or pass --value");
        }
        Ok(Self { records, header, key, value })
    }

    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let Some(line) = self.records.advance()? else { return Ok(None) };
        ensure!(
            self.records.is_well_quoted(),
            "line {line}: text follows a closing quote; quote the whole field and double its quotes"
        );
        let (cells, width) = (&self.records.cells, self.header.len());
        ensure!(
            cells.len() >= width && cells.iter().skip(width).all(is_blank),
            "line {line}: the header has {width} columns, and this row has {}",
            cells.len()
        );
        let value = match self.value {
            Some(column) => cells[column].to_owned(),
            None => self.row_as_json(),
        };
        Ok(Some(Row { line, key: cells[self.key].to_owned(), value }))
    }

    fn row_as_json(&self) -> String {
        let cells = self.header.iter().zip(&self.records.cells).zip(1..);
        let fields = cells.filter_map(|((name, cell), number)| match (name.as_str(), cell) {
            ("", "") => None,
            ("", _) => Some((format!("column {number}"), cell)),
            _ => Some((name.clone(), cell)),
        });
        serde_json::Value::from_iter(fields).to_string()
    }
}

/// The header's line, column names and delimiter.
fn find_header(head: &[u8], key: &str) -> Result<(u64, Vec<String>, u8)> {
    let mut headers = Vec::new();
    let mut widest = (1, Vec::new());
    let mut failure = None;
    // A cut through the last line could break a character, or pass off half a name as the key's.
    let whole = match head.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
        Some(end) if head.len() == HEADER_SEARCH_BYTES => &head[..end],
        _ => head,
    };
    for delimiter in DELIMITERS {
        let lines = Lines::new(Box::new(Cursor::new(whole.to_vec())), false);
        let mut records = Records::new(lines, delimiter);
        while let Some(line) = records.advance().unwrap_or_else(|error| {
            failure.get_or_insert(error);
            None
        }) {
            let mut names: Vec<_> =
                records.cells.iter().map(|name| name.trim().to_owned()).collect();
            while names.pop_if(|name| name.is_empty()).is_some() {}
            if names.iter().any(|name| same_name(name, key)) {
                headers.push((line, names, delimiter));
                break;
            }
            if line <= TITLE_LINES && names.len() > widest.1.len() {
                widest = (line, names);
            }
        }
    }
    match (
        headers.into_iter().min_by_key(|(line, names, _)| (*line, Reverse(names.len()))),
        failure,
    ) {
        (Some(header), _) => Ok(header),
        (None, Some(failure)) if widest.1.len() < 2 => Err(failure),
        (None, _) if head.trim_ascii().is_empty() => bail!("it is empty, so it has no header"),
        (None, _) => bail!("line {}: {}", widest.0, no_column(&widest.1, key)),
    }
}

fn same_name(name: &str, wanted: &str) -> bool {
    name.to_lowercase() == wanted.trim().to_lowercase()
}

/// A name in the very letter case asked for wins over the others.
fn find_column(header: &[String], wanted: &str) -> Result<usize> {
    let mut found: Vec<_> = (0..header.len()).filter(|&i| same_name(&header[i], wanted)).collect();
    if found.iter().any(|&i| header[i] == wanted) {
        found.retain(|&i| header[i] == wanted);
    }
    match found[..] {
        [column] => Ok(column),
        [] => bail!(no_column(header, wanted)),
        _ => bail!("two columns are named {wanted:?}; rename one"),
    }
}

fn no_column(header: &[String], wanted: &str) -> String {
    format!("there is no column {wanted:?} among {:.300}", format!("{header:?}"))
}
