//! Numbered lines of checked text, under both formats. A line ends at LF, CRLF or CR.

use std::io::{self, BufRead, BufReader};

use anyhow::{Context, Result, bail, ensure};

use super::{Row, Source, is_blank};

/// Bounds the memory taken by a file with no line breaks, or by a quote that never closes.
pub const MAX_ROW_BYTES: usize = 64 << 20;

pub struct Lines {
    source: BufReader<Source>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
    /// The decoder of UTF-16 turns what is broken into U+FFFD, so different keys could become one.
    was_utf16: bool,
}

impl Lines {
    pub fn new(source: Source, was_utf16: bool) -> Self {
        let source = BufReader::with_capacity(64 << 10, source);
        Self { source, line: Vec::new(), number: 0, after_cr: false, was_utf16 }
    }

    /// The next line that is not blank, as `key` or `key<TAB>value`.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        while let Some((line, text)) = self.next_line()? {
            if !is_blank(text) {
                let (key, value) = text.split_once('\t').unwrap_or((text, ""));
                return Ok(Some(Row { line, key: key.to_owned(), value: value.to_owned() }));
            }
        }
        Ok(None)
    }

    /// The next line's number, and its text without the line break.
    pub fn next_line(&mut self) -> Result<Option<(u64, &str)>> {
        self.number += 1;
        let number = self.number;
        let place = || format!("line {number}");
        if !self.fill_line().with_context(place)? {
            return Ok(None);
        }
        Ok(Some((number, self.check_text().with_context(place)?)))
    }

    fn check_text(&self) -> Result<&str> {
        const ADVICE: &str = "save the file as UTF-8";
        let Ok(text) = str::from_utf8(&self.line) else {
            bail!("the text is not valid UTF-8; {ADVICE}")
        };
        ensure!(!text.contains('\0'), "a NUL byte is not valid text; {ADVICE}");
        ensure!(
            !(self.was_utf16 && text.contains(char::REPLACEMENT_CHARACTER)),
            "the text is not valid UTF-16, or has the mark of a lost character (U+FFFD); {ADVICE}"
        );
        Ok(text)
    }

    /// False at the end of the file.
    fn fill_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        if std::mem::take(&mut self.after_cr) && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        loop {
            let chunk = self.source.fill_buf()?;
            if chunk.is_empty() {
                return Ok(!self.line.is_empty());
            }
            let end = chunk.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let text = &chunk[..end.unwrap_or(chunk.len())];
            if self.line.len() + text.len() > MAX_ROW_BYTES {
                return Err(io::Error::other(too_long()));
            }
            self.line.extend_from_slice(text);
            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            let used = text.len() + usize::from(end.is_some());
            self.source.consume(used);
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

pub fn too_long() -> String {
    format!("the row is over the limit of {} MiB", MAX_ROW_BYTES >> 20)
}
