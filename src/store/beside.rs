//! Opening a store beside its writer, who takes no notice.
//!
//! The reader takes hold of the files as a kill at one moment would have left them, and then recovers
//! from those as any read-only open does. Tables never change, and one that is open outlives its
//! name. Logs change only at their ends, so copies of those fix the moment. Everything else is in the
//! manifest: if that is the same before and after, nothing has been missed. If not, the reader tries again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;

use super::Options;
use crate::env::{FileName, FileReader, Folder, OPENING, ReadMode};
use crate::error::{Error, Result};
use crate::version::Manifest;
use crate::wal::{MOST_ZEROS, RECORDS_OFFSET};

/// An attempt opens a few files, and a commit that spoils one takes three syncs.
const MOST_ATTEMPTS: usize = 1000;

type Files = BTreeMap<FileName, FileReader>;

impl Options {
    /// Makes `folder` show, from now on, the store as it is now.
    pub(super) fn hold_still(&self, folder: &Folder) -> Result<()> {
        folder.pin()?;
        // On Windows a map would keep the writer from deleting the file.
        let mode = if cfg!(windows) { ReadMode::Pread } else { self.read_mode };
        let mut files = Files::new();
        for _ in 0..MOST_ATTEMPTS {
            let listing = folder.list()?;
            match read_manifest(folder)? {
                Some(manifest)
                    if try_to_hold(folder, &listing.ours, &manifest, mode, &mut files)? =>
                {
                    folder.hold(files);
                    return Ok(());
                }
                Some(_) => {}
                // A reader creates nothing, so this says what is there instead of a store.
                None => self.create(folder, &listing)?,
            }
        }
        let cause = io::Error::new(ErrorKind::TimedOut, "its manifest keeps changing; try again");
        Err(Error::io(OPENING, folder.path(), cause))
    }
}

/// False if the writer committed meanwhile. `files` keeps what the next attempt need not open again.
/// A file that is really missing is left for recovery to report.
fn try_to_hold(
    folder: &Folder,
    listed: &[FileName],
    manifest_file: &FileReader,
    mode: ReadMode,
    files: &mut Files,
) -> Result<bool> {
    let manifest = Manifest::read(manifest_file)?;
    let mut earlier = std::mem::take(files);
    for name in manifest.files() {
        let file = match earlier.remove(&name) {
            None => open_if_there(folder, name, mode)?,
            held => held,
        };
        files.extend(file.map(|file| (name, file)));
    }
    let mut logs = Vec::new();
    for (name, front, file) in open_logs(folder, listed, manifest.first_log)? {
        // Records may yet take the place of zeros here. The rest is fixed, and can be copied later.
        let Some(end) = copy(&file, file.len().saturating_sub(MOST_ZEROS)..file.len())? else {
            return Ok(false);
        };
        logs.push((name, front, end, file));
    }
    let Some(manifest_now) = read_manifest(folder)? else { return Ok(false) };
    if manifest_now.read_all()? != manifest_file.read_all()? {
        return Ok(false);
    }
    for (name, front, end, file) in logs {
        let Some(mut bytes) = copy(&file, 0..file.len() - end.len() as u64)? else {
            return Ok(false);
        };
        bytes.extend(end);
        // Its marks may since have moved past the end that was copied.
        bytes.iter_mut().zip(front).for_each(|(now, then)| *now = then);
        files.insert(name, FileReader::in_memory(file.path(), bytes));
    }
    files.insert(FileName::Manifest, manifest_file.clone());
    Ok(true)
}

/// `None` if the log has shrunk: the writer has closed or reopened the store, and cut its end off.
fn copy(log: &FileReader, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
    match log.read_at(bytes.start, bytes.end - bytes.start) {
        Err(Error::Corruption { .. }) => Ok(None),
        read => Ok(Some(read?.into_owned())),
    }
}

/// Each live log, with its header and marks as they were before it was opened.
fn open_logs(
    folder: &Folder,
    listed: &[FileName],
    first_log: u64,
) -> Result<Vec<(FileName, Vec<u8>, FileReader)>> {
    let mut fronts = BTreeMap::new();
    let live = FileName::Log(first_log)..=FileName::Log(u64::MAX);
    let mut names: BTreeSet<_> = listed.iter().copied().filter(|n| live.contains(n)).collect();
    names.insert(*live.start());
    while let Some(name @ FileName::Log(number)) = names.pop_first() {
        if let Some(file) = open_if_there(folder, name, ReadMode::Pread)? {
            let mut front = file.read_front(RECORDS_OFFSET)?.into_owned();
            // The listing is already old, so try the next log too. But one that is only just being
            // made is the newest. It has no write yet, and recovery will pass it over.
            if front.len() == RECORDS_OFFSET {
                names.extend(number.checked_add(1).map(FileName::Log));
            }
            front.resize(RECORDS_OFFSET, 0);
            fronts.insert(name, front);
        }
    }
    // Only the newest can still grow, since each of the others had a successor before this.
    let mut logs = Vec::new();
    for (name, front) in fronts {
        logs.extend(open_if_there(folder, name, ReadMode::Pread)?.map(|file| (name, front, file)));
    }
    Ok(logs)
}

/// A copy, since on Windows a file that is kept open may be impossible to replace.
fn read_manifest(folder: &Folder) -> Result<Option<FileReader>> {
    let file = open_if_there(folder, FileName::Manifest, ReadMode::Pread)?;
    file.map(|file| Ok(FileReader::in_memory(file.path(), file.read_all()?))).transpose()
}

fn open_if_there(folder: &Folder, name: FileName, mode: ReadMode) -> Result<Option<FileReader>> {
    match folder.open(name, mode) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;
    use std::thread;

    use crate::env::sim::{Call, Image, SimDisk};
    use crate::env::{FileName, ReadMode};
    use crate::store::Steps;
    use crate::{Bytes, Db, Options, Result};

    type Contents = Vec<(String, Vec<(Bytes, Bytes)>)>;

    fn contents(db: &Db) -> Contents {
        let pairs = |db: &Db| db.iter().collect::<Result<_>>().unwrap();
        let named =
            db.keyspaces().into_iter().map(|n| (n.clone(), pairs(&db.keyspace(n).unwrap())));
        named.chain([(String::new(), pairs(db))]).collect()
    }

    /// With a table, a value file, a file of range deletes, a second keyspace, and a log with zeros.
    fn busy_store() -> (SimDisk, Db) {
        let disk = SimDisk::new(Image::default());
        let options = Options { steps: Steps::OnDemand, ..Options::new().memtable_bytes(16 << 10) };
        let db = options.open_on(disk.fs(), "/store".as_ref()).unwrap();
        ["a", "b", "c"].iter().for_each(|key| db.put(key, "in a table").unwrap());
        db.put("in a value file", [1; 9000]).unwrap();
        db.flush().unwrap();
        assert_eq!(db.stats().value_files, 1);
        db.delete_range("a".."b").unwrap();
        db.flush().unwrap();
        db.keyspace("old").unwrap().put("d", "in the log").unwrap();
        (0..6).for_each(|_| db.put("e", [1; 100]).and_then(|()| db.sync()).unwrap());
        disk.take_calls();
        (disk, db)
    }

    fn open_beside(disk: &SimDisk) -> Db {
        Options::new().beside_writer(true).open_on(disk.fs(), "/store".as_ref()).unwrap()
    }

    /// Holds the reader up for `work` after so many `calls`, which `next_call` follows.
    fn open_beside_around(
        disk: &SimDisk,
        calls: usize,
        next_call: Call,
        work: impl FnOnce(),
    ) -> Db {
        let (same_disk, mut made) = (disk.clone(), 1..);
        let (paused, is_paused) = std::sync::mpsc::channel();
        disk.fail_when(move |_, _| {
            if made.next() == Some(calls) {
                same_disk.pause(next_call, "reader");
                paused.send(()).unwrap();
            }
            None
        });
        thread::scope(|scope| {
            let reader = thread::Builder::new().name("reader".into());
            let reader = reader.spawn_scoped(scope, || open_beside(disk)).unwrap();
            is_paused.recv().unwrap();
            disk.wait_until_paused();
            disk.fail_when(|_, _| None);
            work();
            disk.resume();
            reader.join().unwrap()
        })
    }

    #[test]
    fn a_reader_starts_over_if_a_writer_opens_the_store_and_cuts_off_a_long_torn_tail() {
        let disk = SimDisk::new(Image::default());
        let open = |disk: &SimDisk| Options::new().open_on(disk.fs(), "/store".as_ref()).unwrap();
        open(&disk).put("key", "").unwrap();
        let log = disk.fs().reopen("/store/000001.wal".as_ref()).unwrap();
        log.write_at(2 * super::MOST_ZEROS, &[1]).unwrap();
        disk.take_calls();
        open_beside(&disk);
        for (at, call) in disk.take_calls().into_iter().enumerate().skip(1) {
            let disk = SimDisk::new(disk.image());
            let seen = open_beside_around(&disk, at, call, || drop(open(&disk)));
            assert!(seen.contains_key("key").unwrap(), "before call {at}");
        }
    }

    #[test]
    fn a_log_that_was_only_being_made_is_no_hole_before_the_next() {
        let later = SimDisk::new(Image::default());
        let options = Options { steps: Steps::OnDemand, ..Options::new().memtable_bytes(1) };
        let db = options.open_on(later.fs(), "/store".as_ref()).unwrap();
        ["a", "b", "c"].iter().for_each(|key| db.put(key, "").and_then(|()| db.sync()).unwrap());
        let folder = db.store().folder();
        let [second, third] = [2, 3].map(|number| folder.path_of(FileName::Log(number)));
        let bytes = |path: &PathBuf| folder.open_path(path.clone(), ReadMode::Pread)?.read_all();
        let earlier = later.image().with_file(&second, Some(Vec::new())).with_file(&third, None);

        let disk = SimDisk::new(earlier.clone());
        open_beside(&disk);
        for (at, call) in disk.take_calls().into_iter().enumerate().skip(1) {
            let disk = SimDisk::new(earlier.clone());
            let seen = open_beside_around(&disk, at, call, || {
                disk.fs().reopen(&second).unwrap().write_at(0, &bytes(&second).unwrap()).unwrap();
                disk.fs().create(&third).unwrap().write_at(0, &bytes(&third).unwrap()).unwrap();
            });
            assert!(seen.contains_key("a").unwrap(), "before call {at}");
        }
    }

    /// Each is followed by one more write, which a reader must not see without it.
    const WORK: [fn(&Db) -> Result<()>; 9] = [
        |_| Ok(()),
        // Fills the memtable, so that the next write starts a log.
        |db| db.put("large", [0; 20_000]),
        |db| db.delete("b").and_then(|()| db.compact()),
        |db| db.put("longer than the zeros", [0; 3000]),
        |db| db.keyspace("new").map(drop),
        // The manifest then depends on a log that the reader has not listed.
        |db| db.put("large", [0; 20_000]).and_then(|()| db.keyspace("new").map(drop)),
        |db| db.drop_keyspace("old"),
        |db| db.ingest([("ingested", "")]).map(drop),
        |db| db.put("c", "flushed").and_then(|()| db.flush()),
    ];

    #[test]
    fn whatever_the_writer_does_between_two_calls_the_reader_sees_one_of_its_states() {
        let (disk, _db) = busy_store();
        open_beside(&disk);
        let calls = disk.take_calls();
        assert!(
            calls.len() > 10 && !calls.iter().any(|c| c.changes_the_disk() || *c == Call::Lock)
        );

        for (work, at) in (0..=WORK.len()).flat_map(|w| (1..calls.len()).map(move |at| (w, at))) {
            let (disk, db) = busy_store();
            let mut states = vec![contents(&db)];
            let seen = open_beside_around(&disk, at, calls[at], || {
                WORK.get(work).inspect(|work| work(&db).unwrap());
                states.push(contents(&db));
                db.put("last", "").and_then(|()| db.sync()).unwrap();
                states.push(contents(&db));
                // The last round has no work, but cuts the log's zeros off as a close does.
                if work == WORK.len() {
                    db.store().close_logs().unwrap();
                }
            });
            db.delete_range(..).and_then(|()| db.compact()).unwrap();
            assert!(states.contains(&contents(&seen)), "work {work} before call {at}");
            seen.verify().unwrap();
        }
    }
}
