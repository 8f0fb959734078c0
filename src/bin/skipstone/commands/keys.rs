//! `put`, `get` and `delete`: one key at a time.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::encoding::Encoding;
use super::settings::Settings;
use super::store::FilterUse;

/// A key in a store.
#[derive(clap::Args)]
pub struct Target {
    /// The store's folder
    pub dir: PathBuf,
    /// The key; if it starts with a dash, put `--` before it
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    encoding: Encoding,
}

impl Target {
    pub fn key(&self) -> Result<Vec<u8>> {
        Ok(self.encoding.decode("key", &self.key)?.into())
    }
}

#[derive(clap::Args)]
pub struct Put {
    #[command(flatten)]
    target: Target,
    /// The value, which may be empty
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    #[command(flatten)]
    settings: Settings,
}

pub fn put(Put { target, value, settings }: Put) -> Result<()> {
    let (key, value) = (target.key()?, target.encoding.decode("value", &value)?);
    let db = settings.open(&target.dir)?;
    db.put(key, value)?;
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
    let key = target.key()?;
    let Some(value) = filters.read(&target.dir)?.get(key)? else { return Ok(ExitCode::from(1)) };
    let mut out = io::stdout().lock();
    out.write_all(&target.encoding.encode(&value))?;
    writeln!(out)?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    settings: Settings,
}

pub fn delete(Delete { target, settings }: Delete) -> Result<()> {
    let key = target.key()?;
    let db = settings.open_existing(&target.dir)?;
    db.delete(key)?;
    Ok(db.sync()?)
}
