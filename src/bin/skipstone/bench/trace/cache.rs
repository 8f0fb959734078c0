//! The traces of caches that come as plain lines.

use anyhow::{Context, Result, ensure};

use super::{NAME_THE_FORMAT, NO_EXPIRY, Reader, request, unknown_operation, value_size};
use crate::bench::request::{Op, Request};
use crate::input::Lines;
use crate::spelling::Spelling;

/// One key a line: a read, and if that misses, a write.
pub struct Keys {
    pub lines: Lines,
    pub spelling: Spelling,
    pub value_bytes: usize,
    /// Only the first line spoke for this format, and it may have been a title.
    pub is_guess: bool,
}

impl Reader for Keys {
    fn next(&mut self) -> Result<Option<(Request, usize)>> {
        let op = Op::GetOrPut(self.value_bytes);
        self.lines.parse_next(|_, key| {
            let has_columns = self.is_guess && key.contains([',', ';', '\t']);
            ensure!(!has_columns, "it has columns, and the first line had none; {NAME_THE_FORMAT}");
            Ok((request(key, self.spelling, op)?, 1))
        })
    }

    fn notes(&self) -> Vec<String> {
        vec!["Each line was a look-up; a key that was missing was then stored.".to_owned()]
    }
}

/// `time,key,key size,value size,client,operation,TTL`, with no header.
pub struct Twitter {
    lines: Lines,
    spelling: Spelling,
    has_expiry: bool,
}

struct Row<'a> {
    key: &'a str,
    size: &'a str,
    operation: &'a str,
    ttl: &'a str,
}

impl<'a> Row<'a> {
    /// A key may hold commas and is never quoted, so the other columns are counted from the ends.
    fn of(line: &'a str) -> Option<Self> {
        let mut cells = line.split_once(',')?.1.rsplitn(6, ',');
        let [ttl, operation, _client, size, _key_size, key] = std::array::from_fn(|_| cells.next());
        Some(Self { key: key?, size: size?, operation: operation?.trim(), ttl: ttl?.trim() })
    }

    fn op(&self) -> Result<Op> {
        Ok(match self.operation.to_ascii_lowercase().as_str() {
            "get" | "gets" => Op::Get,
            "set" | "append" | "prepend" | "incr" | "decr" => Op::Put(value_size(self.size)?),
            "add" => Op::PutIfAbsent(value_size(self.size)?),
            "replace" | "cas" => Op::PutIfPresent(value_size(self.size)?),
            "delete" => Op::Delete,
            _ => {
                Err(unknown_operation(self.operation, "expected one of memcached's, such as get"))?
            }
        })
    }
}

pub fn is_twitter(line: &str) -> bool {
    line.starts_with(|first: char| first.is_ascii_digit())
        && Row::of(line).is_some_and(|row| row.op().is_ok())
}

impl Twitter {
    pub fn new(lines: Lines, spelling: Spelling) -> Self {
        Self { lines, spelling, has_expiry: false }
    }
}

impl Reader for Twitter {
    fn next(&mut self) -> Result<Option<(Request, usize)>> {
        self.lines.parse_next(|_, line| {
            let row = Row::of(line)
                .context("expected time,key,key size,value size,client,operation,TTL")?;
            self.has_expiry |= row.ttl != "0";
            Ok((request(row.key, self.spelling, row.op()?)?, 1))
        })
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.has_expiry.then(|| NO_EXPIRY.to_owned()))
    }
}
