//! Tables with unusual keys, and with a damaged filter.

use std::fs;

use skipstone::{Error, FilterPolicy, WriteBatch, inspect};

use crate::store::{disk_bytes, key, let_flushed_log_close, plain, put_all, scratch, table_files};

#[test]
fn the_index_stays_under_a_tenth_of_the_data_however_long_the_shared_prefixes() {
    for (key_bytes, keys) in [(300, 4000), (5000, 4000), (65_535, 400)] {
        let long_key =
            |number: usize| format!("{}{number:08}", ["a", "b"][number % 2].repeat(key_bytes - 8));
        let dir = scratch();
        let db = plain().open(dir.path()).unwrap();
        let mut batch = WriteBatch::new();
        (0..keys).for_each(|number| batch.put(long_key(number), "value"));
        db.write(batch).unwrap();
        db.flush().unwrap();
        let_flushed_log_close(dir.path());
        let data = (key_bytes * keys) as u64;
        assert!(db.stats().index_bytes < data / 10, "{key_bytes}: {}", db.stats().index_bytes);
        assert!(disk_bytes(dir.path()) < data / 4, "{key_bytes}: {}", disk_bytes(dir.path()));
        assert!((0..keys).step_by(7).all(|number| db.get(long_key(number)).unwrap().is_some()));
        assert_eq!(db.iter().rev().count(), keys);
    }
}

#[test]
fn a_damaged_plane_leaves_a_filter_with_the_planes_before_it() {
    const SOUND_PLANES: usize = 11;
    let dir = scratch();
    let open = || plain().filter(FilterPolicy::elastic(10.0)).open(dir.path()).unwrap();
    let db = open();
    put_all(&db, (0..1000).map(|id| 100 * id), "small table");
    db.flush().unwrap();
    drop(db);
    let path = &table_files(dir.path())[0];
    let mut planes =
        inspect::layout(path).unwrap().into_iter().filter(|span| span.label == "filter");
    let mut bytes = fs::read(path).unwrap();
    bytes[planes.nth(SOUND_PLANES).unwrap().offset as usize + 9] ^= 1;
    fs::write(path, bytes).unwrap();

    // Beside a large table, the small one is due more planes than it can have.
    for round in 0..2 {
        let db = open();
        put_all(&db, (0..50_000).map(|id| 2 * id + 1), "large table");
        db.flush().unwrap();
        db.put("writes", "go on").unwrap();
        assert_eq!(db.get(key(500)).unwrap().unwrap(), "small table");
        let small = db.stats().by_run.pop().unwrap();
        assert_eq!(
            small.predicted_false_positive_rate,
            Some(0.5f64.powi(SOUND_PLANES as i32)),
            "{round}"
        );
        assert!(matches!(db.verify(), Err(Error::Corruption { .. })));
    }
}
