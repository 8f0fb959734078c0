//! Open files, for writing or for reading, with errors that name the file.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{ReadFile, WriteFile};
use crate::error::{Error, Result};

/// The `action` in the error of a failed read. Salvage treats such an error as damage, and goes on.
pub(crate) const READING: &str = "read";

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(action, path, cause)
}

/// Makes every sync of a file fail once one has. The kernel may report a lost write only once, and to
/// only one of several threads.
#[derive(Default)]
pub(super) struct NoRetry {
    has_failed: Mutex<bool>,
}

impl NoRetry {
    pub fn sync(&self, path: &Path, sync: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let mut has_failed = self.has_failed.lock();
        if *has_failed {
            return Err(Error::io("sync", path, io::Error::other("an earlier sync failed")));
        }
        sync().inspect_err(|_| *has_failed = true).map_err(failed("sync", path))
    }
}

pub(crate) struct FileWriter {
    file: Box<dyn WriteFile>,
    pub path: PathBuf,
    no_retry: NoRetry,
}

impl FileWriter {
    pub(super) fn new(path: PathBuf, file: Box<dyn WriteFile>) -> Self {
        Self { file, path, no_retry: NoRetry::default() }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes).map_err(failed("write", &self.path))
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.file.truncate(len).map_err(failed("truncate", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.no_retry.sync(&self.path, || self.file.sync())
    }
}

#[derive(Clone)]
pub(crate) struct FileReader {
    /// The whole file, if it is memory-mapped or in memory.
    pub mmap: Option<Bytes>,
    file: Arc<dyn ReadFile>,
    /// The file's length when it was opened.
    pub len: u64,
    pub path: PathBuf,
}

impl FileReader {
    pub(super) fn new(path: PathBuf, file: Arc<dyn ReadFile>) -> Self {
        Self { mmap: file.mapped(), len: file.len(), file, path }
    }

    /// Serves `bytes` as if they were the file at `path`.
    pub fn in_memory(path: &Path, bytes: Vec<u8>) -> Self {
        Self::new(path.into(), Arc::new(Bytes::from(bytes)))
    }

    /// Reads exactly `len` bytes, in place if the file is mapped.
    pub fn read_at(&self, offset: u64, len: u64) -> Result<Cow<'_, [u8]>> {
        self.read_within(self.len, offset, len)
    }

    /// As [`Self::read_at`], for a file that has grown to `file_len` since it was opened. The range is
    /// checked first, so that a damaged length can't cause a huge allocation.
    pub fn read_within(&self, file_len: u64, offset: u64, len: u64) -> Result<Cow<'_, [u8]>> {
        let cut_short = || self.damaged(offset, "the file ends too soon");
        let is_inside = offset.checked_add(len).is_some_and(|end| end <= file_len);
        let len = usize::try_from(len).ok().filter(|_| is_inside).ok_or_else(cut_short)?;
        if let Some(map) = &self.mmap {
            return Ok(Cow::Borrowed(&map[offset as usize..][..len]));
        }
        self.file.read_at(offset, len).map(Cow::Owned).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => cut_short(),
            _ => failed(READING, &self.path)(error),
        })
    }

    /// Reads the first `len` bytes, or all of a shorter file.
    pub fn read_front(&self, len: usize) -> Result<Cow<'_, [u8]>> {
        self.read_at(0, self.len.min(len as u64))
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        Ok(self.read_at(0, self.len)?.into_owned())
    }

    /// Starts read-ahead for a part of a memory-mapped file, which the kernel would otherwise read
    /// page by page.
    pub fn read_ahead(&self, offset: u64, len: u64) {
        self.file.read_ahead(offset, len.min(self.len.saturating_sub(offset)) as usize);
    }

    #[cold]
    pub fn damaged(&self, offset: u64, reason: &str) -> Error {
        Error::corruption(&self.path, offset, reason)
    }
}

impl ReadFile for Bytes {
    fn len(&self) -> u64 {
        self[..].len() as u64
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let rest = self.get(offset as usize..).unwrap_or_default();
        Ok(rest.get(..len).ok_or(ErrorKind::UnexpectedEof)?.to_vec())
    }

    fn mapped(&self) -> Option<Bytes> {
        Some(self.clone())
    }
}
