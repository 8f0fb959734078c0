//! `salvage`: copies what is readable out of a damaged store, and says what is not.

use std::fmt::Write;
use std::ops::Bound;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use skipstone::Bytes;
use skipstone::inspect::{Damage, salvage};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if no data was lost, and with 1 if some may have been.")]
pub struct Args {
    /// The damaged store's folder, which is left as it is
    dir: PathBuf,
    /// A new folder for what can be read
    new_dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let salvaged = salvage(&args.dir, &args.new_dir)?;
    let mut out = String::new();
    for Damage { path, offset, reason, keys, .. } in &salvaged.damage {
        writeln!(out, "{}, offset {offset}: {reason}", path.display())?;
        match keys {
            Some(keys) => writeln!(out, "  may be lost, older or undeleted: {}", describe(keys))?,
            None if path.ends_with("MANIFEST") => {
                writeln!(out, "  this cost no data, but the new store has the default settings")?;
                writeln!(out, "  if the store was not closed cleanly, deleted keys may be back")?;
            }
            None => writeln!(out, "  this cost no data")?,
        }
    }
    writeln!(out, "Keys copied to {}: {}", args.new_dir.display(), salvaged.keys)?;
    output::print(&out)?;
    let is_whole = salvaged.damage.iter().all(|damage| damage.keys.is_none());
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe((start, end): &(Bound<Bytes>, Bound<Bytes>)) -> String {
    let side = |bound: &Bound<Bytes>, included, excluded| match bound {
        Bound::Included(key) => format!(" {included} {}", quoted(key)),
        Bound::Excluded(key) => format!(" {excluded} {}", quoted(key)),
        Bound::Unbounded => String::new(),
    };
    format!("any key{}{}", side(start, "from", "after"), side(end, "through", "before"))
}

fn quoted(key: &[u8]) -> String {
    match str::from_utf8(key) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("\"{}\"", key.escape_ascii()),
    }
}
