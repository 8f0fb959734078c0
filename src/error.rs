//! The one error type.

use std::fmt::{Debug, Display};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::text::quoted;

/// What every call that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message names the file, offset or limit, and what to do next.
///
/// Match on the variants. The words in their fields are for people, and may change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system failed a system call.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried, such as `"write"` or `"sync"`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's error, which the message includes.
        cause: io::Error,
    },

    /// Stored bytes are not the ones that were written.
    #[error("{}", damage_message(path, *offset, reason))]
    #[non_exhaustive]
    Corruption {
        /// The damaged file. Empty if the bytes came from memory, as a serialised filter's do.
        path: PathBuf,
        /// Where the damaged block or record starts.
        offset: u64,
        /// What is wrong with it.
        reason: String,
    },

    /// The store is open: in another process, or in this one, where any [`Db`](crate::Db),
    /// [`Snapshot`](crate::Snapshot), [`Transaction`](crate::Transaction) or [`Iter`](crate::Iter)
    /// keeps it open.
    #[error(
        "{} is open elsewhere: in another process, or through a Db, Snapshot, Transaction or Iter \
         that this one still holds; close it there, or open it with beside_writer to read it",
        path.display()
    )]
    #[non_exhaustive]
    Locked {
        /// The store's folder.
        path: PathBuf,
    },

    /// Something is over its size limit. Nothing was written.
    #[error("the {what} is {bytes} bytes, over the limit of {limit}; make it smaller or split it")]
    #[non_exhaustive]
    TooLarge {
        /// What is too large, such as `"key"`, `"value"` or `"batch"`.
        what: &'static str,
        /// Its size.
        bytes: u64,
        /// The largest size allowed.
        limit: u64,
    },

    /// An option or argument can't be used.
    #[error("invalid {option}: {reason}")]
    #[non_exhaustive]
    InvalidOption {
        /// Which one.
        option: &'static str,
        /// What is wrong with it, and what is allowed.
        reason: String,
    },

    /// A newer release wrote these bytes.
    #[error(
        "{} has format version {found}, and this release reads up to {supported}; upgrade Skipstone",
        subject(path)
    )]
    #[non_exhaustive]
    UnsupportedVersion {
        /// The file. Empty if the bytes came from memory.
        path: PathBuf,
        /// The version that it needs.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },

    /// A write was asked of a store opened with `read_only` or `beside_writer`.
    #[error("{} is open read-only; reopen it without read_only or beside_writer to write", path.display())]
    #[non_exhaustive]
    ReadOnly {
        /// The store's folder.
        path: PathBuf,
    },

    /// An earlier write failed, so the store takes no more until it is reopened. Reads go on.
    #[error(
        "{} takes no writes after a failure ({cause}); fix the cause, then reopen it",
        path.display()
    )]
    #[non_exhaustive]
    Poisoned {
        /// The store's folder.
        path: PathBuf,
        /// The first failure's message.
        cause: String,
    },

    /// Another write touched what the transaction had read. Nothing was written.
    #[error("another write changed what the transaction read; run it again")]
    Conflict,

    /// The handle's keyspace was dropped. A new keyspace of the same name needs a new handle.
    #[error("the keyspace {} was dropped; Db::keyspace makes a new one", quoted(name))]
    #[non_exhaustive]
    KeyspaceDropped {
        /// Its name.
        name: String,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn corruption(path: &Path, offset: u64, reason: impl Into<String>) -> Self {
        Self::Corruption { path: path.into(), offset, reason: reason.into() }
    }

    pub(crate) fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
        if bytes > limit {
            return Err(Self::TooLarge { what, bytes: bytes as u64, limit: limit as u64 });
        }
        Ok(())
    }

    pub(crate) fn check_range<T>(
        option: &'static str,
        given: T,
        range: RangeInclusive<T>,
    ) -> Result<()>
    where
        T: PartialOrd + Debug + Display,
    {
        let reason = || format!("{given:?} is not from {} to {}", range.start(), range.end());
        if range.contains(&given) { Ok(()) } else { Err(Self::invalid(option, reason())) }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    /// Whether the disk, or the user's quota, is full.
    pub(crate) fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn invalid(option: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidOption { option, reason: reason.into() }
    }
}

/// For traits that ask for an `io::Error`. It keeps the whole error, and the system's kind.
///
/// ```
/// # use std::io;
/// fn open(path: &std::path::Path) -> io::Result<skipstone::Db> {
///     Ok(skipstone::Options::new().read_only(true).open(path)?)
/// }
/// let error = open(&tempfile::tempdir()?.path().join("none")).unwrap_err();
/// assert_eq!(error.kind(), io::ErrorKind::NotFound);
/// assert!(error.downcast::<skipstone::Error>().is_ok());
/// # Ok::<(), io::Error>(())
/// ```
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Io { cause, .. } => cause.kind(),
            Error::Corruption { .. } => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

fn subject(path: &Path) -> String {
    if path.as_os_str().is_empty() { "the data".into() } else { path.display().to_string() }
}

fn damage_message(path: &Path, offset: u64, reason: &str) -> String {
    let advice = if path.as_os_str().is_empty() {
        "use another copy"
    } else {
        "restore a backup, or copy out what is readable with `skipstone salvage`"
    };
    format!("{} is damaged at offset {offset}: {reason}; {advice}", subject(path))
}
