//! `scan`: a range of keys with their values, one to a line.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use skipstone::{Bytes, Db, Iter};

use super::encoding::Encoding;
use super::store;

#[derive(clap::Args)]
pub struct Args {
    /// The store's folder
    dir: PathBuf,
    /// Only keys that start with this
    #[arg(long, allow_negative_numbers = true)]
    prefix: Option<OsString>,
    /// Only this key and those after it
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// Only keys before this one, which is left out
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
    /// Start at the last key
    #[arg(long)]
    reverse: bool,
    /// Stop after this many keys
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON object for each key, which keeps tabs and line breaks in the data apart
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    encoding: Encoding,
}

pub fn run(args: Args) -> Result<()> {
    let mut entries = args.select(&store::read(&args.dir)?)?;
    let next = || if args.reverse { entries.next_back() } else { entries.next() };
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    for entry in std::iter::from_fn(next).take(args.limit.unwrap_or(usize::MAX)) {
        args.print(entry?, &mut out)?;
    }
    Ok(out.flush()?)
}

impl Args {
    /// The keys that meet all of the conditions.
    fn select(&self, db: &Db) -> Result<Iter> {
        let decode = |what, text: &Option<OsString>| {
            text.as_ref().map(|text| self.encoding.decode(what, text).map(Vec::from)).transpose()
        };
        let prefix = decode("prefix", &self.prefix)?.unwrap_or_default();
        let (from, to) = (decode("--from key", &self.from)?, decode("--to key", &self.to)?);
        if from.is_none() && to.is_none() {
            return Ok(db.prefix(prefix));
        }
        let end = to.into_iter().chain(first_key_after(&prefix)).min();
        let start = from.unwrap_or_default().max(prefix);
        Ok(match end {
            Some(end) => db.range(start..end),
            None => db.range(start..),
        })
    }

    fn print(&self, (key, value): (Bytes, Bytes), out: &mut impl Write) -> Result<()> {
        if self.json {
            let (key, value) =
                (self.encoding.encode_text(&key)?, self.encoding.encode_text(&value)?);
            // As one string, since `serde_json` would hide a closed pipe inside its own error.
            out.write_all(json!({ "key": key, "value": value }).to_string().as_bytes())?;
        } else {
            out.write_all(&self.encoding.encode(&key))?;
            out.write_all(b"\t")?;
            out.write_all(&self.encoding.encode(&value))?;
        }
        Ok(out.write_all(b"\n")?)
    }
}

/// The least key past all that start with `prefix`, if there is one.
fn first_key_after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
