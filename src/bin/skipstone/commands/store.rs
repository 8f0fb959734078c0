//! Opens a store to read it, which creates nothing and changes no byte.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use skipstone::{Db, Error, Options};

pub fn read(dir: &Path) -> skipstone::Result<Db> {
    Options::new().read_only(true).open(dir)
}

/// `None` if there is no store yet.
pub fn find(dir: &Path) -> Result<Option<Db>> {
    match read(dir) {
        Err(Error::Io { cause, path, .. })
            if cause.kind() == ErrorKind::NotFound && path == std::path::absolute(dir)? =>
        {
            Ok(None)
        }
        opened => Ok(Some(opened?)),
    }
}

/// For the commands that look keys up.
#[derive(clap::Args)]
pub struct FilterUse {
    /// Read the same files without asking any filter
    #[arg(long)]
    no_filters: bool,
}

impl FilterUse {
    pub fn read(&self, dir: &Path) -> skipstone::Result<Db> {
        Ok(read(dir)?.with_filters(!self.no_filters))
    }
}
