//! Prints a command's report on stdout, and its remarks on stderr.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

/// How a command prints its report.
#[derive(clap::Args)]
pub struct Format {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Format {
    pub fn print(&self, text: &str, json: impl Serialize) -> Result<()> {
        if self.json { print(&serde_json::to_string_pretty(&json)?) } else { print(text) }
    }
}

/// A closed pipe is no error here, so that the command's exit status still tells what it found.
pub fn print(report: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", report.trim_end()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}

/// Unlike `eprintln!`, it doesn't panic if stderr is closed or full.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "skipstone: {text}");
}
