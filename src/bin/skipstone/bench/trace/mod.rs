//! Reads a trace of a real service's requests, one row at a time.

mod cache;
mod columns;
mod rocksdb;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::args::{Args, TraceFormat, Verb};
use super::request::{Op, Request};
use crate::input::{Lines, Text};
use crate::output::quoted_start;
use crate::spelling::Spelling;

/// Refuses a column that holds something else, such as a time, before it fills the disk.
const MAX_VALUE_BYTES: usize = 64 << 20;
const NAME_THE_FORMAT: &str = "pass --trace-format, or for any CSV --key COLUMN --op COLUMN";
const NO_EXPIRY: &str = "The trace's TTLs were left out: a key stayed until it was deleted.";

/// The rows of one format.
trait Reader {
    /// The next request, and how many times it is made.
    fn next(&mut self) -> Result<Option<(Request, usize)>>;

    /// Where the replay departs from what was recorded. Known once all rows are read.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Trace {
    pub name: String,
    reader: Box<dyn Reader>,
    repeats: Option<std::iter::RepeatN<Request>>,
}

impl Trace {
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        let text = Text::open(path, &args.columns.dialect)?;
        let name = text.name.clone();
        Ok(Self { reader: reader(text, args).with_context(|| name.clone())?, name, repeats: None })
    }

    pub fn notes(&self) -> Vec<String> {
        self.reader.notes()
    }
}

impl Iterator for Trace {
    type Item = Result<Request>;

    fn next(&mut self) -> Option<Result<Request>> {
        loop {
            if let Some(request) = self.repeats.as_mut().and_then(Iterator::next) {
                return Some(Ok(request));
            }
            match self.reader.next().with_context(|| self.name.clone()).transpose()? {
                Ok((request, times)) => self.repeats = Some(std::iter::repeat_n(request, times)),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

fn reader(mut text: Text, args: &Args) -> Result<Box<dyn Reader>> {
    if args.op.is_some() {
        return Ok(Box::new(columns::Csv::named_by_flags(text, args)?));
    }
    ensure!(
        args.columns.key.is_none() || args.keys.is_some(),
        "--key needs --op, the column that says what each request does"
    );
    let format = match args.trace_format {
        Some(format) => format,
        None => {
            let line = text.first_line()?;
            format_of(&line).with_context(|| {
                format!("{} shows no format; {NAME_THE_FORMAT}", quoted_start(&line))
            })?
        }
    };
    ensure!(
        args.op_names.is_empty() || format == TraceFormat::Meta,
        "--op-names needs --key and --op, the columns of a CSV file"
    );
    let (spelling, value_bytes) = (args.spelling, args.value_bytes());
    let is_guess = args.trace_format.is_none();
    Ok(match format {
        TraceFormat::Twitter => Box::new(cache::Twitter::new(Lines::new(text), spelling)),
        TraceFormat::Meta => Box::new(columns::Csv::meta(text, args)?),
        TraceFormat::Rocksdb => Box::new(rocksdb::Analyzed::new(Lines::new(text))),
        TraceFormat::Keys => {
            Box::new(cache::Keys { lines: Lines::new(text), spelling, value_bytes, is_guess })
        }
    })
}

fn format_of(first_line: &str) -> Option<TraceFormat> {
    const SEPARATORS: [char; 4] = [',', ';', '\t', ' '];
    let line = first_line.trim();
    if cache::is_twitter(line) {
        Some(TraceFormat::Twitter)
    } else if rocksdb::is_analyzed(line) {
        Some(TraceFormat::Rocksdb)
    } else if words(line).any(|word| word == "op_count") {
        Some(TraceFormat::Meta)
    } else {
        (!line.contains(SEPARATORS)).then_some(TraceFormat::Keys)
    }
}

/// Whether a file that starts with these lines records requests, and not just keys.
pub fn looks_like_one(lines: &[String]) -> bool {
    let [first, rest @ ..] = lines else { return false };
    let has = |line: &String, is_telling: fn(&str) -> bool| {
        words(line).count() > 1 && words(line).any(|word| is_telling(&word))
    };
    format_of(first).is_some_and(|format| format != TraceFormat::Keys)
        || has(first, |word| ["op", "operation"].contains(&word))
        || (!rest.is_empty()
            && rest.iter().all(|line| has(line, |word| Verb::from_str(word, true).is_ok())))
}

fn words(line: &str) -> impl Iterator<Item = String> {
    line.split([',', ';', '\t', ' ', '"']).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn request(key: &str, spelling: Spelling, op: Op) -> Result<Request> {
    ensure!(!key.trim().is_empty(), "the row has no key");
    Ok(Request::new(spelling.key(key)?, op))
}

fn number(what: &str, text: &str, most: usize) -> Result<usize> {
    // A data frame writes a column that has empty cells as floats.
    match text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse() {
        Ok(number) if number <= most => Ok(number),
        _ => bail!("the {what} is {}, not a number from 0 to {most}", quoted_start(text)),
    }
}

fn value_size(text: &str) -> Result<usize> {
    number("value's size", text, MAX_VALUE_BYTES)
}

fn unknown_operation(word: &str, advice: &str) -> anyhow::Error {
    anyhow::anyhow!("unknown operation {}; {advice}", quoted_start(word))
}
