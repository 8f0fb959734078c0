//! For the tests that check that a store is left as it was.

use std::fs;
use std::path::{Path, PathBuf};

/// Each file in a folder with its bytes, by name. Windows refuses to read a `LOCK` that is held.
pub fn files(folder: impl AsRef<Path>) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |path: PathBuf| {
        let is_lock = cfg!(windows) && path.ends_with("LOCK");
        let bytes = if is_lock { Vec::new() } else { fs::read(&path).unwrap() };
        (path, bytes)
    };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(read).collect();
    files.sort();
    files
}
