//! A store to look into.

use skipstone::{Compaction, Options};
use tempfile::TempDir;

/// Three overlapping tables of 300 keys, and a log with a put and a delete.
pub fn store(options: Options) -> TempDir {
    let folder = TempDir::new().unwrap();
    let db = options.compaction(Compaction::Off).open(&folder).unwrap();
    for table in 0..3 {
        for key in (table..900).step_by(3) {
            db.put(format!("key{key:03}"), "some value").unwrap();
        }
        db.flush().unwrap();
    }
    db.put(b"\xff\x00", "").and_then(|()| db.delete("a\n\x1b[2J")).unwrap();
    folder
}
