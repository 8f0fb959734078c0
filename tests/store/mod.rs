//! The library, through its public API, on real files.

mod beside;
mod cache;
mod checkpoint;
mod compaction;
mod counters;
mod elastic;
mod expiry;
mod folder;
mod ingest;
mod iterators;
mod keyspaces;
mod large_values;
mod limits;
mod model;
mod opening;
mod prefixes;
mod queues;
mod range_deletes;
mod resources;
mod scans;
mod space;
mod tables;
mod threads;
mod traits;
mod transactions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use skipstone::{Bytes, Compaction, Db, Iter, Options, WriteBatch};
use tempfile::TempDir;

#[cfg(unix)]
use crate::child;

/// A folder for a small store. These tests sync tens of thousands of times and cut no power, so it
/// is in memory where the system offers that.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Each flush stays a run of its own, and each block fetched is a read.
fn plain() -> Options {
    Options::new().compaction(Compaction::Off).cache_bytes(0)
}

/// In the order of the ids.
fn key(id: u64) -> [u8; 8] {
    id.to_be_bytes()
}

fn put_all(db: &Db, ids: impl IntoIterator<Item = u64>, value: impl AsRef<[u8]>) {
    let mut batch = WriteBatch::new();
    ids.into_iter().for_each(|id| batch.put(key(id), &value));
    db.write(batch).unwrap();
}

fn delete_all(db: &Db, ids: impl IntoIterator<Item = u64>) {
    let mut batch = WriteBatch::new();
    ids.into_iter().for_each(|id| batch.delete(key(id)));
    db.write(batch).unwrap();
}

/// Deals the even ids below `end` among so many new tables, whose key ranges therefore overlap.
fn deal_tables(db: &Db, tables: u64, end: u64) {
    for table in 0..tables {
        put_all(db, (2 * table..end).step_by(2 * tables as usize), [7; 40]);
        db.flush().unwrap();
    }
}

fn pairs(iter: Iter) -> Vec<(Bytes, Bytes)> {
    iter.collect::<Result<_, _>>().unwrap()
}

fn ids(pairs: impl Iterator<Item = skipstone::Result<(Bytes, Bytes)>>) -> Vec<u64> {
    pairs.map(|pair| u64::from_be_bytes(pair.unwrap().0[..].try_into().unwrap())).collect()
}

fn paths(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each file in a folder, with its bytes. Windows refuses to read a locked file, even an empty one.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: &Path| match path.metadata().unwrap().len() {
        0 => Vec::new(),
        _ => fs::read(path).unwrap(),
    };
    paths(folder).map(|path| (path.clone(), read(&path))).collect()
}

/// Writes over a file, even a finished one, which is read-only.
fn overwrite(path: &Path, bytes: &[u8]) {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    fs::write(path, bytes).unwrap();
}

fn paths_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    paths(folder).filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn table_files(folder: &Path) -> Vec<PathBuf> {
    paths_with_extension(folder, "sst")
}

/// A file that is removed meanwhile counts as empty.
fn disk_bytes(folder: &Path) -> u64 {
    paths(folder).flat_map(fs::metadata).map(|file| file.len()).sum()
}

/// For what the threads do unasked. The limit only turns a hang into a failure.
#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The flush thread closes a deleted log just after `flush` returns. Without POSIX deletion, Windows
/// lists the file until then.
fn let_flushed_log_close(folder: &Path) {
    wait_until(|| !cfg!(windows) || paths_with_extension(folder, "wal").len() == 1);
}

/// So that what follows has to be noticed by an idle store. Too short a pause fails no test.
fn let_threads_fall_asleep() {
    thread::sleep(Duration::from_millis(30));
}
