//! Reading a store that someone else is writing.

use skipstone::*;

use crate::store::{files, let_flushed_log_close, pairs, scratch, table_files};

fn beside() -> Options {
    Options::new().beside_writer(true)
}

#[test]
fn a_reader_keeps_its_moment_after_the_writer_has_deleted_every_file_of_it() {
    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let (dir, copy) = (scratch(), scratch());
        let db = Db::open(dir.path()).unwrap();
        db.put("in a table", "1").unwrap();
        db.flush().unwrap();
        db.put("in the log", "2").unwrap();
        // Otherwise the writer's own sync, a second later, could change the log.
        db.sync().unwrap();
        let_flushed_log_close(dir.path());
        let (then, before) = (pairs(db.iter()), files(dir.path()));
        let seen = beside().read_mode(mode).open(dir.path()).unwrap();
        assert!(matches!(seen.put("a", "b"), Err(Error::ReadOnly { .. })));
        assert!(files(dir.path()) == before);

        db.put("in a table", "3").unwrap();
        db.compact().unwrap();
        // Without POSIX deletion, Windows shows a deleted file for as long as it is open.
        assert!(cfg!(windows) || table_files(dir.path()).iter().all(|t| !before.contains_key(t)));
        drop(db);
        Db::open(dir.path()).expect("the reader holds no lock");

        assert_eq!(pairs(seen.iter()), then);
        seen.verify().unwrap();
        seen.checkpoint(copy.path()).unwrap();
        assert_eq!(pairs(Db::open(copy.path()).unwrap().iter()), then);
    }
}

#[test]
fn a_reader_reports_what_is_missing_as_any_open_does() {
    let dir = scratch();
    let same_refusal = |path: &std::path::Path| {
        let refusal = |options: Options| options.open(path).unwrap_err().to_string();
        assert_eq!(refusal(beside()), refusal(Options::new().read_only(true)));
    };
    same_refusal(&dir.path().join("none"));
    same_refusal(dir.path());
    let db = Db::open(dir.path()).unwrap();
    db.put("oslo", "NO").unwrap();
    db.flush().unwrap();
    drop(db);
    for (path, bytes) in files(dir.path()).into_iter().filter(|file| !file.1.is_empty()) {
        std::fs::remove_file(&path).unwrap();
        same_refusal(dir.path());
        std::fs::write(path, bytes).unwrap();
    }
}

#[cfg(unix)]
mod busy {
    use std::io::Read;
    use std::os::unix::fs::FileExt;
    use std::process::Stdio;

    use super::*;
    use crate::store::{child, wait_until};

    const SLOTS: u64 = 200;

    /// Write `n` puts `n` in slot `n % SLOTS` and under `count` in another keyspace. Then the file
    /// `acknowledged` grows to `n` bytes. It ends when its parent closes its input.
    fn write_for_ever(dir: &std::path::Path) {
        std::thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).unwrap() as i32));
        let db = Options::new().memtable_bytes(16 << 10).open(dir.join("db")).unwrap();
        let counts = db.keyspace("counts").unwrap();
        let acknowledged = std::fs::File::create(dir.join("acknowledged")).unwrap();
        for n in 1u64.. {
            let mut batch = WriteBatch::new();
            batch.put((n % SLOTS).to_be_bytes(), n.to_be_bytes());
            batch.on(&counts).put("count", n.to_be_bytes());
            db.write(batch).unwrap();
            acknowledged.write_all_at(&[0], n - 1).unwrap();
            if n % 7 == 0 {
                db.sync().unwrap();
            }
        }
    }

    fn checked_count(seen: &Db) -> u64 {
        let number = |bytes: Bytes| u64::from_be_bytes(bytes[..].try_into().unwrap());
        let count = number(seen.keyspace("counts").unwrap().get("count").unwrap().unwrap());
        let mut slots = Vec::from_iter(pairs(seen.iter()).into_iter().map(|pair| number(pair.1)));
        slots.sort();
        assert_eq!(slots, Vec::from_iter(count + 1 - SLOTS..=count));
        count
    }

    #[test]
    fn each_open_beside_a_busy_process_has_whole_batches_and_all_that_was_acknowledged() {
        if let Some(dir) = child::argument() {
            return write_for_ever(dir.as_ref());
        }
        let dir = scratch();
        let mut command = child::command(dir.path());
        let mut writer = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let acknowledged = || dir.path().join("acknowledged").metadata().map_or(0, |m| m.len());
        wait_until(|| acknowledged() > SLOTS);

        let mut kept = Vec::new();
        for round in 0..200 {
            let mode = [ReadMode::Mmap, ReadMode::Pread][round % 2];
            let least = acknowledged();
            let seen = beside().read_mode(mode).open(dir.path().join("db")).unwrap();
            let count = checked_count(&seen);
            assert!(count >= least, "{count} of {least}");
            kept.extend((round % 25 == 0).then_some((seen, count)));
            // The readers that are kept don't hold the writer up.
            wait_until(|| acknowledged() > count + 20);
        }
        for (seen, count) in kept {
            assert_eq!(checked_count(&seen), count);
            seen.verify().unwrap();
        }
        assert!(writer.wait().unwrap().success());
    }
}
