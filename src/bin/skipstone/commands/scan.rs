//! `scan`: a range of keys with their values, one to a line.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde_json::json;
use skipstone::Bytes;

use super::range::{RangeFlags, Walk};
use super::store::Place;
use crate::spelling::Spelling;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    range: RangeFlags,
    #[command(flatten)]
    walk: Walk,
    /// Print a JSON object for each key, which keeps tabs and line breaks in the data apart
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    spelling: Spelling,
}

pub fn run(args: Args) -> Result<()> {
    let mut entries = args.range.decode(args.spelling)?.scan(&args.place.read()?);
    let next = || if args.walk.reverse { entries.next_back() } else { entries.next() };
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    for entry in std::iter::from_fn(next).take(args.walk.limit()) {
        args.print(entry?, &mut out)?;
    }
    Ok(out.flush()?)
}

impl Args {
    fn print(&self, (key, value): (Bytes, Bytes), out: &mut impl Write) -> Result<()> {
        if self.json {
            let (key, value) =
                (self.spelling.encode_text(&key)?, self.spelling.encode_text(&value)?);
            // As one string, since `serde_json` would hide a closed pipe inside its own error.
            out.write_all(json!({ "key": key, "value": value }).to_string().as_bytes())?;
        } else {
            out.write_all(&self.spelling.encode(&key))?;
            out.write_all(b"\t")?;
            out.write_all(&self.spelling.encode(&value))?;
        }
        Ok(out.write_all(b"\n")?)
    }
}
