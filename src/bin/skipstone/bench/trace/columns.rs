//! Traces that are CSV: Meta's, and any whose columns the flags name.

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::{NO_EXPIRY, Reader, number, request, unknown_operation, value_size};
use crate::bench::args::{Args, Verb};
use crate::bench::request::{Op, Request, SCAN_ROWS};
use crate::input::{CsvTable, Text};
use crate::spelling::Spelling;

const MAX_REPEATS: usize = 1_000_000;

pub struct Csv {
    csv: CsvTable,
    key: usize,
    op: usize,
    size: Option<usize>,
    repeats: Option<usize>,
    has_expiry: bool,
    names: Vec<(String, Verb)>,
    spelling: Spelling,
    value_bytes: usize,
}

impl Csv {
    pub fn named_by_flags(text: Text, args: &Args) -> Result<Self> {
        let [key, op] = [&args.columns.key, &args.op].map(|name| name.as_deref().unwrap_or(""));
        Self::new(text, args, key, op, args.size.as_deref())
    }

    /// The order of its columns differs by year.
    pub fn meta(text: Text, args: &Args) -> Result<Self> {
        let table = Self::new(text, args, "key", "op", Some("size"))?;
        Ok(Self { repeats: Some(table.csv.column("op_count")?), ..table })
    }

    fn new(text: Text, args: &Args, key: &str, op: &str, size: Option<&str>) -> Result<Self> {
        let csv = CsvTable::new(text, key, &args.columns.dialect)?;
        Ok(Self {
            key: csv.column(key)?,
            op: csv.column(op)?,
            size: size.map(|name| csv.column(name)).transpose()?,
            repeats: None,
            has_expiry: csv.column("ttl").is_ok(),
            names: args.op_names.clone(),
            spelling: args.spelling,
            value_bytes: args.value_bytes(),
            csv,
        })
    }

    /// A name in the very letter case of the cell wins over the others.
    fn verb(&self) -> Result<Verb> {
        let word = self.csv.cell(self.op).trim();
        let exact = self.names.iter().find(|name| name.0 == word);
        let found =
            exact.or_else(|| self.names.iter().find(|name| name.0.eq_ignore_ascii_case(word)));
        let advice = "say what it means with --op-names, as in R=get,W=put,PING=skip";
        let verb = found.map(|name| name.1).or_else(|| Verb::from_str(word, true).ok());
        verb.ok_or_else(|| unknown_operation(word, advice))
    }

    fn row(&self) -> Result<(Request, usize)> {
        let size = self.size.map(|at| self.csv.cell(at)).filter(|cell| !cell.trim().is_empty());
        let op = match self.verb()? {
            Verb::Get => Op::Get,
            Verb::Put => Op::Put(size.map_or(Ok(self.value_bytes), value_size)?),
            Verb::Delete => Op::Delete,
            Verb::Seek => Op::Scan { end: None, rows: 1 },
            Verb::Scan => Op::Scan { end: None, rows: SCAN_ROWS },
            Verb::Prefix => Op::Prefix,
            Verb::Skip => return Ok((Request::new([], Op::Get), 0)),
        };
        let repeats = self.repeats.map(|at| number("op_count", self.csv.cell(at), MAX_REPEATS));
        Ok((request(self.csv.cell(self.key), self.spelling, op)?, repeats.unwrap_or(Ok(1))?))
    }
}

impl Reader for Csv {
    fn next(&mut self) -> Result<Option<(Request, usize)>> {
        let line = self.csv.advance()?;
        line.map(|line| self.row().with_context(|| format!("line {line}"))).transpose()
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.has_expiry.then(|| NO_EXPIRY.to_owned()))
    }
}
