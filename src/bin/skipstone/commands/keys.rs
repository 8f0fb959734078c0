//! `put`, `get` and `delete`: one key at a time, or for `delete` a range.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::range::RangeFlags;
use super::settings::Settings;
use super::store::{FilterUse, Place};
use crate::parse;
use crate::spelling::Spelling;

/// A key in a store.
#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    place: Place,
    /// The key; if it starts with a dash, put `--` before it
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    spelling: Spelling,
}

#[derive(clap::Args)]
pub struct Put {
    #[command(flatten)]
    target: Target,
    /// The value, which may be empty
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    /// Let the key expire after this long, such as 90s, 15m, 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse::duration, allow_negative_numbers = true)]
    ttl: Option<Duration>,
    #[command(flatten)]
    settings: Settings,
}

pub fn put(Put { target, value, ttl, settings }: Put) -> Result<()> {
    let Target { place, key, spelling } = target;
    let (key, value) = (spelling.key(key)?, spelling.decode("value", value)?);
    let db = settings.open(&place)?;
    match ttl {
        Some(ttl) => db.put_until(key, value, SystemTime::now() + ttl)?,
        None => db.put(key, value)?,
    }
    Ok(db.sync()?)
}

#[derive(clap::Args)]
pub struct Get {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    filters: FilterUse,
}

pub fn get(Get { target, filters }: Get) -> Result<ExitCode> {
    let Target { place, key, spelling } = target;
    let key = spelling.decode("key", key)?;
    let Some(value) = filters.read(&place)?.get(key)? else { return Ok(ExitCode::from(1)) };
    let mut out = io::stdout().lock();
    out.write_all(&spelling.encode(&value))?;
    writeln!(out)?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    place: Place,
    /// The key; if it starts with a dash, put `--` before it
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["range", "all"])]
    #[arg(required_unless_present_any = ["range", "all"])]
    key: Option<OsString>,
    #[command(flatten)]
    range: RangeFlags,
    /// Every key of the keyspace
    #[arg(long, conflicts_with = "range")]
    all: bool,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    settings: Settings,
}

pub fn delete(Delete { place, key, range, all, spelling, settings }: Delete) -> Result<()> {
    let key = key.map(|key| spelling.decode("key", key)).transpose()?;
    let range = range.decode(spelling)?;
    // A script's unset variable must not empty a store.
    ensure!(
        key.is_some() || all || !range.is_everything(),
        "an empty --prefix or --from would delete every key; if that is meant, pass --all instead"
    );
    let db = settings.open_existing(&place)?;
    match key {
        Some(key) => db.delete(key)?,
        None => range.delete(&db)?,
    }
    Ok(db.sync()?)
}
