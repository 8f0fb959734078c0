//! What RocksDB's `trace_analyzer -convert_to_human_readable_trace` writes: lines of
//! `key in hexadecimal, type, column family, value size, time`, with spaces between.
//!
//! By the tool's version, a range delete has both its keys on one line, takes a line for each, or
//! gives only the first.

use anyhow::{Context, Result, bail};

use super::{Reader, number, unknown_operation, value_size};
use crate::bench::request::{Op, Request};
use crate::commands::range::after_prefix;
use crate::input::Lines;
use crate::spelling::checked_key;
use crate::units::several;

/// The keys of a column family other than 0 go behind this and its number.
const OTHER_FAMILIES: [u8; 8] = [0xff; 8];

pub struct Analyzed {
    lines: Lines,
    /// A row that was read in search of a range delete's end, and was not that.
    ahead: Option<Row>,
    has_other_families: bool,
    endless_deletes: u64,
}

struct Row {
    request: Request,
    family: u32,
    time: usize,
    /// It is a range delete with one key.
    lacks_end: bool,
}

impl Row {
    fn of(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let (key, range_end, [kind, family, size, time]) = match words[..] {
            [key, kind, family, size, time] => (key, None, [kind, family, size, time]),
            [key, end, kind @ "4", family, size, time] => {
                (key, Some(end), [kind, family, size, time])
            }
            _ => bail!("expected a key in hexadecimal, a type, a column family, a size and a time"),
        };
        let family = number("column family", family, u32::MAX as usize)? as u32;
        let (start, end) = match family {
            0 => (Vec::new(), Some(OTHER_FAMILIES.to_vec())),
            _ => {
                let start = [&OTHER_FAMILIES[..], &family.to_be_bytes()].concat();
                (start.clone(), after_prefix(&start))
            }
        };
        let key = key_of(&start, key)?;
        let range_end = range_end.map(|end| key_of(&start, end)).transpose()?;
        let lacks_end = kind == "4" && range_end.is_none();
        let op = match kind {
            // One key of a multi-get is a get. A merge, and a put of wide columns, are puts.
            "0" | "8" => Op::Get,
            "1" | "5" | "9" => Op::Put(value_size(size)?),
            "2" | "3" => Op::Delete,
            "4" => range_end.map_or(Op::Delete, |end| Op::DeleteRange { end }),
            "6" => Op::Scan { end, rows: 1 },
            "7" => Op::SeekBack { start },
            _ => Err(unknown_operation(kind, "expected a type from 0 to 9"))?,
        };
        let time = number("time", time, usize::MAX)?;
        Ok(Self { request: Request::new(key, op), family, time, lacks_end })
    }
}

fn key_of(family_start: &[u8], text: &str) -> Result<Vec<u8>> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    let key = hex::decode(digits).context("the key is not hexadecimal")?;
    checked_key([family_start, &key].concat())
}

pub fn is_analyzed(line: &str) -> bool {
    Row::of(line).is_ok()
}

impl Analyzed {
    pub fn new(lines: Lines) -> Self {
        Self { lines, ahead: None, has_other_families: false, endless_deletes: 0 }
    }

    fn row(&mut self) -> Result<Option<Row>> {
        match self.ahead.take() {
            None => self.lines.parse_next(|_, line| Row::of(line)),
            ahead => Ok(ahead),
        }
    }
}

impl Reader for Analyzed {
    fn next(&mut self) -> Result<Option<(Request, usize)>> {
        let Some(mut row) = self.row()? else { return Ok(None) };
        self.has_other_families |= row.family != 0;
        if row.lacks_end {
            self.ahead = self.row()?;
            let is_end = |next: &mut Row| {
                next.lacks_end && (next.family, next.time) == (row.family, row.time)
            };
            let end = self.ahead.take_if(is_end).map(|end| end.request.key);
            self.endless_deletes += u64::from(end.is_none());
            row.request.op = end.map_or(Op::Delete, |end| Op::DeleteRange { end });
        }
        Ok(Some((row.request, 1)))
    }

    fn notes(&self) -> Vec<String> {
        let families = self.has_other_families.then(|| {
            "The trace's column families shared one tree, each with keys of its own.".to_owned()
        });
        let deletes = (self.endless_deletes > 0).then(|| {
            let deletes = several(self.endless_deletes, "range delete");
            format!("The trace gives no end for {deletes}, so only the first key was deleted.")
        });
        families.into_iter().chain(deletes).collect()
    }
}
