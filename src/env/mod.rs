//! The library's only access to files and to the time, like LevelDB's `Env`. Tests put a disk behind
//! these traits that crashes and fails.

mod file;
mod folder;
mod memory;
#[cfg(any(unix, windows))]
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(any(unix, windows))]
mod real;
#[cfg(any(test, feature = "internals"))]
#[cfg_attr(not(test), allow(dead_code, reason = "the fuzz targets need no crashes"))]
pub(crate) mod sim;
mod time;

use std::any::Any;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use file::{FileReader, FileWriter, READING};
pub(crate) use folder::{FileGuard, FileName, Folder, Listing, OPENING};
pub(crate) use time::{Clock, Coldness, IS_BARE_WASM, Stopwatch, Timer};

use crate::error::{Error, Result};

/// An empty file that is only ever locked.
pub(crate) const LOCK_FILE: &str = "LOCK";
const MANIFEST_FILE: &str = "MANIFEST";

/// Returns the operating system's file system. A browser has none, and the error then names `path`.
pub(crate) fn real_fs(path: &Path) -> Result<Arc<dyn Fs>> {
    let fs: Option<Arc<dyn Fs>> = cfg_select! {
        any(unix, windows) => Some(Arc::new(real::RealFs)),
        _ => None,
    };
    let reason = "this target has no files; use open_in_memory";
    fs.ok_or_else(|| Error::io("open", path, io::Error::new(io::ErrorKind::Unsupported, reason)))
}

/// How tables are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadMode {
    /// Tables and finished blob files are mapped into memory, and read in place. This is fastest, but a device error, or a
    /// table cut short by another program, ends the process with `SIGBUS`.
    #[default]
    Mmap,
    /// Each block is one system call, and a device error is an [`Error::Io`].
    Pread,
}

/// Holds a store's lock until it is dropped.
pub(crate) type Lock = Box<dyn Any + Send + Sync>;

/// A file system: the operations that take a whole path, because no directory is open yet.
pub(crate) trait Fs: Send + Sync {
    /// Makes the directory and any missing parents. It may fail with `AlreadyExists`.
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// A path that goes on naming the same folder if the program changes its working directory.
    fn absolute(&self, path: &Path) -> PathBuf;
    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Dir>>;
}

/// An open directory. It stays the same directory even if its path comes to name another.
///
/// No change is durable until it is synced: a file's bytes by [`WriteFile::sync`], and the
/// directory's entries by [`Dir::sync`]. The methods that have defaults matter only on a real disk.
pub(crate) trait Dir: Any + Send + Sync {
    fn list(&self) -> io::Result<Vec<OsString>>;
    /// Locks [`LOCK_FILE`]. Fails with `NotFound` if there is none, and at once with `WouldBlock` if
    /// another holder is in the way, even one in this process.
    fn lock(&self, shared: bool) -> io::Result<Lock>;
    fn sync(&self) -> io::Result<()>;
    /// Fails if the name is taken.
    fn create(&self, name: &Path) -> io::Result<Box<dyn WriteFile>>;
    /// Opens an existing file for writing.
    fn reopen(&self, name: &Path) -> io::Result<Box<dyn WriteFile>>;
    /// With `pin`, the result stays readable even after another process removes the file.
    fn open(&self, name: &Path, mode: ReadMode, pin: bool) -> io::Result<Arc<dyn ReadFile>>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, name: &Path) -> io::Result<()>;
    /// Gives a file the same name in `target`. Fails if that is on another file system.
    fn hard_link(&self, name: &Path, target: &dyn Dir) -> io::Result<()>;

    /// A random number. A simulated disk gives one that is the same in every run.
    fn random(&self) -> u64 {
        RandomState::new().hash_one(())
    }

    /// Fails if another program has removed the store.
    fn check_exists(&self) -> io::Result<()> {
        Ok(())
    }

    /// How much more this program may write here, if that is known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    fn make_read_only(&self, _name: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Makes this directory, and the files that it creates from now on, no more open to other users
    /// than `source` is. After an error that still holds for the files, but not for the directory.
    fn restrict_like(&self, _source: &dyn Dir) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) trait WriteFile: Send + Sync {
    /// After a failure, some of the bytes may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub(crate) trait ReadFile: Send + Sync {
    /// The file's length when it was opened.
    fn len(&self) -> u64;
    /// Reads exactly `len` bytes. Unless the file is memory-mapped, they may lie past
    /// [`Self::len`].
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>>;

    /// The whole file, if it is mapped and so can be read in place.
    fn mapped(&self) -> Option<Bytes> {
        None
    }

    /// A hint that these bytes will soon be read.
    fn read_ahead(&self, _offset: u64, _len: usize) {}
}
