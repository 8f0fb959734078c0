//! Copying what is readable out of a damaged store.
//!
//! Every entry and range delete carries its sequence number, and every file says whose it is, so the
//! newest readable entry of each key can be found with no manifest, index or filter. Memory holds
//! the logs, the range deletes, a block for each run, and one unfinished table.

mod blocks;
mod copy;
mod logs;
mod report;
mod run;
mod sources;

use std::path::Path;
use std::sync::Arc;

use report::Findings;
pub use report::{Damage, Salvaged};
use sources::Sources;

use crate::compaction::NewTables;
use crate::env::{Folder, Fs, ReadMode, real_fs};
use crate::error::{Error, Result};
use crate::format::entry::Sequence;
use crate::format::keyspace::Keyspace;
use crate::store::assemble;
use crate::table::TableContext;
use crate::version::{Manifest, Run, Version};

const TABLE_BYTES: u64 = 64 << 20;
/// An entry that is this far ahead of the logs is from an ingest that never committed.
const FAR_AHEAD: Sequence = 1 << 32;

/// Copies the newest readable value of every key in the store `from` into a new store in the new or
/// empty folder `to`, and reports what could not be read. Keyspaces and deadlines are kept. No byte
/// of `from` is changed.
///
/// A damaged filter, index or manifest costs no data. Without the manifest, the new store gets the
/// default settings, and every file in the folder counts, so keys that were deleted may come back:
/// see [`Salvaged::deleted_keys_may_be_back`].
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let (broken, rescued) = (dir.path().join("broken"), dir.path().join("rescued"));
/// skipstone::Db::open(&broken)?.put("oslo", "NO")?;
/// std::fs::remove_file(broken.join("MANIFEST")).unwrap();
///
/// let salvaged = skipstone::inspect::salvage(&broken, &rescued)?;
/// assert!(salvaged.damage.iter().all(|damage| damage.keys.is_none()));
/// assert!(salvaged.deleted_keys_may_be_back);
/// assert_eq!(skipstone::Db::open(&rescued)?.get("oslo")?.unwrap(), "NO");
/// # Ok::<(), skipstone::Error>(())
/// ```
pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvaged> {
    salvage_on(real_fs(from.as_ref())?, from.as_ref(), to.as_ref())
}

pub(crate) fn salvage_on(fs: Arc<dyn Fs>, from: &Path, to: &Path) -> Result<Salvaged> {
    // Under a map, a bad sector would end the process.
    let context = TableContext::new(Folder::new(fs, from)?, ReadMode::Pread, 0);
    let (folder, target) = (&context.folder, context.folder.other(to)?);
    let refused =
        |reason| Error::invalid("folder", format!("{} {reason}", folder.path().display()));
    if target.path().strip_prefix(folder.path()).is_ok_and(|rest| !rest.starts_with("..")) {
        return Err(refused("must be left as it is; put the new store outside it"));
    }
    let _lock = folder.lock(true)?;
    let names = folder.list()?.ours;
    if names.is_empty() {
        return Err(refused("holds no store"));
    }

    let findings = Findings::default();
    let manifest = match Manifest::load(folder) {
        Ok(manifest) => Some(manifest),
        Err(error) => findings.note(error, None).map(|_| None)?,
    };
    let mut sources = Sources::find(&context, &names, manifest.as_ref(), &findings)?;
    let last_logged = logs::read(folder, &names, manifest.as_ref(), &mut sources, &findings)?;
    let last =
        last_logged.filter(|_| sources.has_unlisted).map_or(Sequence::MAX, |at| at + FAR_AHEAD);
    let sources = sources.finish(&context, &findings)?;

    let mut keys = 0;
    assemble(target, 1, |new_context, next_file| {
        let mut versions = Vec::new();
        for (id, source) in (0..).zip(sources) {
            let findings = findings.about(&source.name);
            let keyspace = Keyspace { id, name: source.name.clone() };
            let mut version = Version::empty(new_context.sibling(), keyspace, source.settings);
            let mut output = NewTables::new(&version, next_file);
            output.table_bytes = Some(TABLE_BYTES);
            keys += copy::copy(&context, source, last, &mut output, &findings)?;
            let tables = output.finish()?;
            version.runs.extend((!tables.is_empty()).then_some(Run { is_merged: true, tables }));
            versions.push(version);
        }
        Ok(versions)
    })?;
    Ok(Salvaged { keys, damage: findings.take(), deleted_keys_may_be_back: manifest.is_none() })
}
