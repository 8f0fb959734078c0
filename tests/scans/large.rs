//! Scans over large blocks, and over many versions of a key.

use skipstone::FilterPolicy;

use crate::scans::{add_table, in_memory};

const RUNS: u64 = 60;
/// Three versions of this make a key large, while each is too small for a blob file.
const VALUE: [u8; 7000] = [7; 7000];

#[test]
fn a_seek_over_many_runs_reads_at_most_one_large_block_of_each() {
    let db = in_memory(FilterPolicy::default());
    for run in 0..RUNS {
        let keys = ["in every run".into(), format!("key{run:02}"), format!("later{run:02}")];
        let _snapshots = [(); 2].map(|()| {
            keys.iter().for_each(|key| db.put(key, VALUE).unwrap());
            db.snapshot()
        });
        add_table(&db, keys, &VALUE);
    }
    // The index has the very key at either end of a table. Elsewhere a seek may read one block of each run.
    assert_eq!(
        [db.iter().explain(1), db.iter().explain_back(1)].map(|scan| scan.unwrap().block_reads()),
        [1, 1]
    );
    for scan in [
        db.range("key3"..).explain(1),
        db.range(.."key3").explain_back(1),
        db.range(.."j").explain_back(1),
    ] {
        let scan = scan.unwrap();
        assert!(scan.keys == 1 && scan.runs.iter().all(|run| run.block_reads <= 1), "{scan}");
    }
    let all = db.iter().explain(usize::MAX).unwrap();
    assert_eq!((all.keys, all.block_reads()), (2 * RUNS + 1, 3 * RUNS));
}

#[test]
fn each_snapshot_scans_its_own_version_of_a_hot_key() {
    let db = in_memory(FilterPolicy::default().ranges(16.0));
    add_table(&db, ["a", "hot", "z"], b"old");
    let before = db.snapshot();
    let write = |round: u32| db.put("hot", round.to_string()).map(|()| db.snapshot()).unwrap();
    let snapshots = Vec::from_iter((0..300).map(write));
    add_table(&db, ["b", "y"], b"new");
    for (round, snapshot) in snapshots.iter().enumerate() {
        assert_eq!(snapshot.range("c"..).next().unwrap().unwrap().1, round.to_string());
        assert_eq!(snapshot.range(.."x").next_back().unwrap().unwrap().1, round.to_string());
    }
    assert_eq!(before.range("c"..).next().unwrap().unwrap().1, "old");
}

#[test]
fn a_snapshot_passes_megabytes_of_long_keys_that_it_does_not_see() {
    let db = in_memory(FilterPolicy::default());
    let ends = [["a"; 100].concat(), ["z"; 100].concat()];
    add_table(&db, &ends, b"");
    let before = db.snapshot();
    add_table(&db, (0..6000).map(|id| format!("m{id:01000}")), b"");
    db.compact().unwrap();
    assert_eq!(db.stats().runs, 1);
    assert_eq!(Vec::from_iter(before.iter().keys().map(Result::unwrap)), ends);
    assert_eq!(before.iter().keys().rev().map(Result::unwrap).count(), 2);
}
