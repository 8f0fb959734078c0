use std::time::Instant;

use skipstone::{Bytes, Db, Result};

use crate::{add_dealt_runs, add_run, entries, get, key, options, text, unless_endless};

fn with_runs(runs_from_oldest: &'static [&str], test: fn(Db)) {
    unless_endless("Does reorder drop a cursor that has run out?", move || {
        let db = options().open_in_memory().unwrap();
        runs_from_oldest.iter().for_each(|run| add_run(&db, run));
        test(db);
    });
}

fn keys(pairs: impl Iterator<Item = Result<(Bytes, Bytes)>>) -> String {
    pairs.map(|pair| text(pair.unwrap().0)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_runs_come_out_as_one_in_either_direction() {
    with_runs(&["c= h= i=", "a= j=", "e=", "b= f= k=", "d= g="], |db| {
        let hint = "A cursor that has moved needs a new node, and may have to pass several others.";
        assert_eq!(keys(db.iter()), "a b c d e f g h i j k", "{hint}");
        let hint =
            "Going backward the greater key is first, but abbreviated keys are inverted already.";
        assert_eq!(keys(db.iter().rev()), "k j i h g f e d c b a", "{hint}");
    });
}

#[test]
fn b_keys_that_start_alike_are_compared_whole() {
    with_runs(&["santiago1= santiago4=", "santiago2=", "santiago3="], |db| {
        let hint =
            "An abbreviated key is only the first 8 bytes. If two are equal, the keys decide.";
        assert_eq!(keys(db.iter()), "santiago1 santiago2 santiago3 santiago4", "{hint}");
        assert_eq!(keys(db.iter().rev()), "santiago4 santiago3 santiago2 santiago1", "{hint}");
    });
}

#[test]
fn c_a_compaction_keeps_the_newest_version_alone() {
    with_runs(&["a=1 b=1 c=1 d=1", "b=2 c=2 d=2", "a=3 c=3", "a=4 d=4"], |db| {
        db.compact().unwrap();
        let hint = "Of equal keys the earlier cursor's must come first, since it is the newer.";
        let values = ["a", "b", "c", "d"].map(|key| get(&db, key).unwrap_or_default());
        assert_eq!(values, ["4", "2", "3", "4"], "An old value won. {hint}");
        let hint =
            "Nobody can see the older versions. Drop an entry if the last had its key and stripe.";
        assert_eq!(entries(&db), "a=4 b=2 c=3 d=4", "{hint}");
    });
}

#[test]
fn d_a_snapshot_keeps_what_it_sees() {
    with_runs(&["a=1 b=1", "a=2"], |db| {
        let _snapshot = db.snapshot();
        add_run(&db, "a=3");
        add_run(&db, "a=4 b");
        db.compact().unwrap();
        let hint = "The snapshot sees a=2 and b=1. Keep the newest version of each stripe, and keep \
                    b's tombstone, or b=1 shows through to the present.";
        assert_eq!(entries(&db), "a=4 a=2 b b=1", "{hint}");
    });
}

#[test]
fn e_a_tombstone_stays_until_it_has_nothing_to_hide() {
    with_runs(&["a=1 b=1", "b"], |db| {
        let hint =
            "b came back. Keep a tombstone if has_older(). Does your flush of lab 1 say true?";
        assert_eq!(get(&db, "b"), None, "{hint}");
        db.compact().unwrap();
        let hint = "All runs were compacted, so the tombstone hides nothing more, and can go.";
        assert_eq!(entries(&db), "a=1", "{hint}");
    });
}

#[test]
fn f_expired_values_and_deleted_ranges_are_cleared_too() {
    with_runs(&["a=1 b=1 c=1"], |db| {
        db.put_until("a", "2", std::time::UNIX_EPOCH).unwrap();
        db.delete_range("b".."c").unwrap();
        db.flush().unwrap();
        let hint = "a=1 came back. An expired value hides older ones, just as a tombstone does.";
        assert_eq!(get(&db, "a"), None, "{hint}");
        db.compact().unwrap();
        assert_eq!(entries(&db), "c=1", "Ask the stripe what an entry is hidden_by.");
    });
}

#[test]
fn measure_what_a_merge_costs_and_a_compaction_frees() {
    with_runs(&[], |db| {
        const KEYS: usize = 16_000;
        println!("runs  ns for each key scanned");
        for runs in [1, 4, 16, 64] {
            let db = options().open_in_memory().unwrap();
            add_dealt_runs(&db, runs, KEYS);
            let start = Instant::now();
            let scanned: Vec<_> = db.iter().map(|pair| pair.unwrap().0).collect();
            println!("{runs:4}  {:23}", start.elapsed().as_nanos() / KEYS as u128);
            let is_right = scanned.iter().map(text).eq((0..KEYS).map(|nth| key(2 * nth)));
            assert!(is_right, "{runs} runs came out of order. Does reorder go far enough?");
        }
        (0..8).for_each(|_| add_dealt_runs(&db, 1, 1000));
        let before = db.stats().table_bytes;
        db.compact().unwrap();
        let after = db.stats().table_bytes;
        println!("\n1,000 keys, written 8 times: {before} bytes before compaction, {after} after");
        assert!(after < before / 6, "Seven in eight entries are dead, and should be gone.");
    });
}
