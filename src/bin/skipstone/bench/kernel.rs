//! What the operating system can say or do for a benchmark: count reads, and fill or empty the
//! page cache.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The kernel's counts for this thread, so that background compaction stays out of them.
#[derive(Clone, Copy)]
pub struct Reads {
    pub calls: u64,
    /// Bytes that came from a device, not from the page cache.
    pub device_bytes: u64,
}

impl Reads {
    /// Runs `work`, and gives its reads if this system counts them.
    pub fn during<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Option<Self>)> {
        let before = Self::now();
        let result = work()?;
        let reads = before.zip(Self::now()).map(|(before, after)| Self {
            // Taking `before` was itself one call.
            calls: (after.calls - before.calls).saturating_sub(1),
            device_bytes: after.device_bytes - before.device_bytes,
        });
        Ok((result, reads))
    }

    fn now() -> Option<Self> {
        let mut buffer = [0; 512];
        let len = File::open("/proc/thread-self/io").ok()?.read(&mut buffer).ok()?;
        let text = str::from_utf8(&buffer[..len]).ok()?;
        let number = |name| field(text, name)?.parse().ok();
        Some(Self { calls: number("syscr")?, device_bytes: number("read_bytes")? })
    }
}

/// Brings the files in `dir` into the page cache, which may have dropped them while they were idle.
pub fn preload(dir: &Path) -> io::Result<()> {
    each_file(dir, |mut file| io::copy(&mut file, &mut io::sink()).map(drop))
}

/// Drops the files in `dir`, and no others, from the page cache, if synced and not mapped.
#[cfg(target_os = "linux")]
pub fn evict(dir: &Path) -> io::Result<()> {
    each_file(dir, |file| Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?))
}

#[cfg(not(target_os = "linux"))]
pub fn evict(_: &Path) -> io::Result<()> {
    Err(io::Error::other("only Linux can evict a file from the page cache"))
}

fn each_file(dir: &Path, work: impl Fn(File) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        match File::open(entry.path()) {
            // The lock file is empty, and Windows would refuse to read it.
            Ok(file) if file.metadata()?.len() == 0 => {}
            Ok(file) => work(file)?,
            // Compaction has just replaced it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Tries eviction on a new file in `dir`, because the advice can succeed and do nothing.
pub fn check_eviction(dir: &Path) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(&[1; 1 << 16])?;
    file.as_file().sync_all()?;
    evict(dir)?;
    let (_, reads) = Reads::during(|| Ok(fs::read(file.path())?))?;
    let reads = reads.context("this kernel doesn't count the bytes read from a device")?;
    ensure!(
        reads.device_bytes > 0,
        "files in {} can't be evicted from memory (as on tmpfs); point --dir at a disk",
        dir.parent().unwrap_or(dir).display(),
    );
    Ok(())
}

/// Such as `AMD EPYC, 2 cores, linux x86_64`.
pub fn machine() -> String {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = field(&cpu, "model name").map(|model| format!("{model}, ")).unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let cores = crate::units::several(cores, "core");
    format!("{model}{cores}, {} {}", std::env::consts::OS, std::env::consts::ARCH)
}

/// The value on the line `name: value`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|field| field.0.trim() == name).map(|field| field.1.trim())
}
