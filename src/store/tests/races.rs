//! One call is held at the disk, and a second is made meanwhile.

use super::*;
use crate::compaction::Task;
use crate::{Error, FilterPolicy, inspect};

/// Runs `first` until it makes `call`, and holds it there for as long as `meanwhile` runs.
fn during(disk: &SimDisk, call: Call, first: impl FnOnce() + Send, meanwhile: impl FnOnce()) {
    disk.pause(call, "first");
    thread::scope(|scope| {
        thread::Builder::new().name("first".into()).spawn_scoped(scope, first).unwrap();
        disk.wait_until_paused();
        meanwhile();
        disk.resume();
    });
}

/// The same, for a `second` that may have to wait for the first.
fn overlap(disk: &SimDisk, call: Call, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    thread::scope(|scope| {
        during(disk, call, first, || {
            scope.spawn(second);
            let_others_run();
        })
    });
}

#[test]
fn two_threads_that_make_one_keyspace_get_the_same() {
    let (disk, db) = open(on_demand());
    let put = |key: &str| db.keyspace("shared").unwrap().put(key, "").unwrap();
    overlap(&disk, Call::Rename, || put("a"), || put("b"));
    assert_eq!(db.keyspaces(), ["shared"]);
    assert_eq!(count(db.keyspace("shared").unwrap().iter()), 2);
}

#[test]
fn an_ingest_waits_for_another_and_is_newer() {
    let (disk, db) = open(on_demand());
    let ingest = |value: &str| assert_eq!(db.ingest([("key", value)]).unwrap(), 1);
    overlap(&disk, Call::Create, || ingest("first"), || ingest("second"));
    assert_eq!(db.get("key").unwrap().unwrap(), "second");
}

/// A reader may be held up for any time between loading its view and taking its sequence.
#[test]
fn a_view_that_lacks_an_ingest_lacks_the_writes_after_it() {
    let (disk, db) = open(on_demand());
    let mut before = None;
    let ingest = || assert_eq!(db.ingest([("data", "")]).unwrap(), 1);
    during(&disk, Call::Rename, ingest, || before = Some(db.tree().view.load_full()));
    db.put("the data is loaded", "").unwrap();
    let before = before.unwrap();
    assert!(before.version.runs.is_empty());
    assert!(before.memtables.iter().all(|memtable| memtable.is_empty()));
}

#[test]
fn an_ingest_that_the_writers_overtake_is_refused() {
    let (_, db) = open(on_demand());
    let overtake = |_: &_| db.store().writer.lock().last_sequence += 1 << 36;
    let error = db.ingest([("key", "")].into_iter().inspect(overtake)).unwrap_err();
    assert!(error.to_string().contains("load it in parts"), "{error}");
    assert_eq!(db.stats().tables, 0);
}

#[test]
fn ingests_wait_for_merges_as_writes_do() {
    let (_, db) = open(on_demand());
    (0..2 * MOST_RUNS).for_each(|_| assert_eq!(db.ingest([("key", "")]).unwrap(), 1));
    assert!(db.stats().runs <= MOST_RUNS as u64);
}

/// A commit retires tables after it has installed its view, so that lock holds an ingest there.
#[test]
fn until_an_ingest_is_visible_merges_keep_what_it_hides() {
    let (_, db) = open(on_demand());
    let retired = db.store().retired.lock();
    thread::scope(|scope| {
        scope.spawn(|| db.ingest([("key", "")]).unwrap());
        wait_until(|| !db.tree().version().runs.is_empty());
        let oldest_reader = db.store().eras()[0].sequence;
        drop(retired);
        assert_eq!(oldest_reader, 0);
    });
}

#[test]
fn tables_that_a_compact_is_reading_are_left_to_it() {
    let others: [fn(&Db) -> Result<()>; 2] = [Db::compact, |db| {
        db.delete_range(..).and_then(|()| db.flush()).and_then(|()| db.wait_for_compaction())
    }];
    for (other, keys_left) in others.into_iter().zip([1, 0]) {
        let (disk, db) = open(on_demand());
        db.put("key", "").unwrap();
        db.flush().unwrap();
        overlap(&disk, Call::Create, || db.compact().unwrap(), || other(&db).unwrap());
        assert_eq!(count(db.iter()), keys_left);
    }
}

#[test]
fn a_long_merge_gives_up_when_its_keyspace_is_dropped() {
    let (disk, db) = open(Options { large_value_bytes: usize::MAX, ..on_demand() });
    let doomed = db.keyspace("doomed").unwrap();
    doomed.ingest((0..20).map(|key| ([key], vec![key; 100_000]))).unwrap();
    let compact = || assert!(matches!(doomed.compact(), Err(Error::KeyspaceDropped { .. })));
    during(&disk, Call::Create, compact, || {
        db.drop_keyspace("doomed").unwrap();
        disk.take_calls();
    });
    assert!(!disk.take_calls().contains(&Call::Sync));
}

#[test]
fn tables_that_are_moved_while_their_keyspace_is_dropped_are_deleted() {
    let (_, db) = open(on_demand().memtable_bytes(16 << 10));
    let events = db.keyspace("events").unwrap();
    events.ingest((0..80u32).map(|id| (id.to_be_bytes(), [0; 100]))).unwrap();
    let (store, version) = (db.store(), events.tree().version());
    let task = Task::whole_runs(&version.runs, 0..1);
    assert!(task.without_writing(&version.runs, store.table_bytes(&version)).is_some());
    db.drop_keyspace("events").unwrap();
    store.merge(events.tree(), &task, &version, &store.eras()).unwrap();
    drop(version);
    db.wait_for_compaction().unwrap();
    assert!(!inspect::files(&db).names().unwrap().iter().any(|name| name.ends_with(".sst")));
}

#[test]
fn a_checkpoint_omits_a_range_delete_that_still_waits_for_its_sync() {
    let (disk, db) = open(on_demand().durability(Durability::Synced));
    db.put("kept", "").unwrap();
    let delete = || db.delete_range(..).unwrap();
    during(&disk, Call::Sync, delete, || db.checkpoint("/copy").unwrap());
    let copy = on_demand().open_on(disk.fs(), "/copy".as_ref()).unwrap();
    copy.put("later", "").unwrap();
    assert_eq!(count(copy.iter()), 2);
}

/// It installs a version too, which would otherwise undo a commit made meanwhile.
#[test]
fn following_the_traffic_waits_for_a_commit() {
    let (disk, db) = open(on_demand().filter(FilterPolicy::elastic(10.0).adaptive()));
    db.put("key", "").unwrap();
    let follow = || {
        db.store().follow_traffic().unwrap();
        assert_eq!(db.stats().tables, 1);
    };
    overlap(&disk, Call::Rename, || db.flush().unwrap(), follow);
}
