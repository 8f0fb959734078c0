//! Windows, where files are named by path, and an open folder is kept from moving instead.
//!
//! Windows won't delete a mapped file, so a table is unmapped before it is removed.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memmap2::Mmap;

use super::{Access, Location};

/// Without this flag, `CreateFileW` opens no folder.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_SHARE_READ: u32 = 1;
const FILE_SHARE_WRITE: u32 = 2;
const ERROR_INVALID_FUNCTION: i32 = 1;
const ERROR_SHARING_VIOLATION: i32 = 32;

/// A file can't be replaced while a virus scanner or a reader has it open, nor opened while it is
/// being replaced. Such a call has changed nothing, so it is tried again, for about two seconds.
fn patiently<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for doubling in 0..11 {
        match call() {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => {}
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(1 << doubling));
    }
    call()
}

pub struct OpenFolder {
    /// Open without `FILE_SHARE_DELETE`, so nobody can rename or remove the folder.
    _handle: File,
    /// With no link in it, which someone could point elsewhere.
    path: PathBuf,
}

impl OpenFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Some RAM disks and virtual drives can't tell a file's final path.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let _handle = File::options()
            .read(true)
            .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(&path)?;
        Ok(Self { _handle, path })
    }

    /// `LockFileEx` takes only files.
    pub fn lockable(&self) -> Option<&File> {
        None
    }
}

impl Location {
    fn whole_path(&self) -> PathBuf {
        let start = self.folder.as_ref().map_or(Path::new(""), |folder| &folder.open.path);
        start.join(&self.path)
    }

    /// The standard library lets others read, write, rename and delete what it opens.
    pub fn open(&self, access: Access) -> io::Result<File> {
        match access {
            Access::Read => patiently(|| File::open(self.whole_path())),
            Access::Write => File::options().write(true).open(self.whole_path()),
            Access::Create => File::create_new(self.whole_path()),
        }
    }

    pub fn find(&self) -> io::Result<()> {
        fs::metadata(self.whole_path()).map(drop)
    }

    pub fn list(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.whole_path())?.map(|entry| Ok(entry?.file_name())).collect()
    }

    /// `FlushFileBuffers` needs the right to write. A network share has no such call for a folder.
    pub fn sync_folder(&self) -> io::Result<()> {
        let mut options = File::options();
        options.write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
        match options.open(self.whole_path())?.sync_all() {
            Err(error) if error.raw_os_error() == Some(ERROR_INVALID_FUNCTION) => Ok(()),
            synced => synced,
        }
    }

    pub fn rename(&self, to: &Self) -> io::Result<()> {
        patiently(|| fs::rename(self.whole_path(), to.whole_path()))
    }

    pub fn hard_link(&self, to: &Self) -> io::Result<()> {
        fs::hard_link(self.whole_path(), to.whole_path())
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(self.whole_path())
    }
}

pub fn lock(file: &File, shared: bool) -> io::Result<()> {
    Ok(if shared { file.try_lock_shared() } else { file.try_lock() }?)
}

pub fn unlock(file: &File) -> io::Result<()> {
    file.unlock()
}

pub fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

pub fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_read(&mut bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

pub fn open_file_limit() -> usize {
    usize::MAX
}

pub fn advise_random(_: &Mmap) {}

pub fn advise_soon(_: &Mmap, _: usize, _: usize) {}
