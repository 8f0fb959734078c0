//! Which compaction each policy picks, for runs laid out by hand.

use std::ops::Range;

use rand::prelude::*;

use super::{Job, MAX_RUNS, Output, Picker};
use crate::env::sim::{Image, SimDisk};
use crate::env::{Folder, ReadMode};
use crate::format::{Entry, Sequence, Value};
use crate::options::Compaction::{self, Leveled, Off, Tiered};
use crate::options::Settings;
use crate::table::{LiveTable, TableContext};
use crate::version::{Run, Version};

/// Every entry has this sequence.
const WRITTEN_AT: Sequence = 10;
/// The target size. A table of 10 keys is about as large, and one of a single key is small.
const TABLE_BYTES: u64 = 10_000;

type Inputs = Vec<(usize, Range<usize>)>;

fn table_of(ids: Range<u16>, value: Option<&[u8]>) -> LiveTable {
    let folder = Folder::open(SimDisk::new(Image::default()).fs(), "/".as_ref()).unwrap();
    let context = TableContext::new(folder, ReadMode::Pread, 0);
    let (version, next_file) =
        (Version::empty(context, Default::default(), Settings::default()), 1.into());
    let value = value.map_or(Value::TOMBSTONE, Value::new);
    let mut output = Output::new(&version, &next_file, u64::MAX);
    for id in ids {
        output.add(Entry { key: &id.to_be_bytes(), sequence: WRITTEN_AT, value }).unwrap();
    }
    output.finish().unwrap().0.remove(0)
}

/// About a kilobyte for each key.
fn table(ids: Range<u16>) -> LiveTable {
    table_of(ids, Some(&[0; 1000]))
}

fn tombstones(ids: Range<u16>) -> LiveTable {
    table_of(ids, None)
}

fn flushed(table: LiveTable) -> Run {
    Run::new(vec![table], false)
}

fn compacted(tables: impl IntoIterator<Item = LiveTable>) -> Run {
    Run::new(Vec::from_iter(tables), true)
}

/// A compacted run of tables with 10 keys each.
fn level(ids: Range<u16>) -> Run {
    compacted(ids.step_by(10).map(|first| table(first..first + 10)))
}

/// Flushed runs with so many keys each.
fn sized(keys: &[u16]) -> Vec<Run> {
    keys.iter().map(|&keys| flushed(table(0..keys))).collect()
}

fn choose(policy: Compaction, runs: &[Run]) -> Option<Inputs> {
    Picker { runs, table_bytes: TABLE_BYTES }.pick(policy).map(|job| job.inputs)
}

/// These runs, of one table each.
fn whole(runs: Range<usize>) -> Inputs {
    runs.map(|run| (run, 0..1)).collect()
}

#[test]
fn four_flushed_runs_are_compacted_and_three_are_not() {
    for policy in [Leveled, Tiered] {
        assert_eq!(choose(policy, &[]), None);
        assert_eq!(choose(policy, &sized(&[10; 3])), None);
        assert_eq!(choose(policy, &sized(&[10; 4])), Some(whole(0..4)));
    }
}

#[test]
fn of_very_many_runs_the_oldest_32_are_compacted_unless_compaction_is_off() {
    let runs = sized(&[1; 50]);
    assert_eq!(choose(Leveled, &runs), Some(whole(18..50)));
    assert_eq!(choose(Tiered, &runs), Some(whole(18..50)));
    assert_eq!(choose(Off, &runs), None);
}

#[test]
fn flushed_runs_join_only_the_tables_that_they_overlap() {
    let runs = [vec![flushed(table(25..35)); 4], vec![level(0..60)]].concat();
    assert_eq!(choose(Leveled, &runs), Some([whole(0..4), vec![(4, 2..4)]].concat()));
}

#[test]
fn flushed_runs_start_a_new_level_above_one_that_dwarfs_them() {
    let runs = [sized(&[10; 4]), vec![level(0..400)]].concat();
    assert_eq!(choose(Leveled, &runs), Some(whole(0..4)));
}

#[test]
fn a_level_over_an_eighth_of_the_next_pushes_down_its_cheapest_table() {
    let upper = compacted([table(5..15), table(20..30), table(35..45)]);
    assert_eq!(choose(Leveled, &[upper.clone(), level(0..200)]), Some(vec![(0, 1..2), (1, 2..3)]));
    assert_eq!(choose(Leveled, &[upper, level(0..300)]), None);
}

#[test]
fn a_small_merge_takes_in_small_neighbours_and_no_large_ones() {
    let trickle = vec![flushed(table_of(50..51, Some(b""))); 4];
    let inputs_beside = |older: [LiveTable; 2]| {
        let runs = [trickle.clone(), vec![compacted(older)]].concat();
        choose(Leveled, &runs).unwrap().pop().unwrap()
    };
    assert_eq!(inputs_beside([table(0..1), table(90..91)]), (4, 0..2));
    assert_eq!(inputs_beside([table(0..3), table(90..91)]), (4, 1..2));
}

#[test]
fn tiered_compactions_only_neighbours_of_similar_size_and_the_smallest_first() {
    assert_eq!(choose(Tiered, &sized(&[2, 2, 50, 2, 2])), None);
    assert_eq!(choose(Tiered, &sized(&[50, 4, 6, 8, 10, 50])), Some(whole(1..5)));
    assert_eq!(choose(Tiered, &sized(&[2, 2, 2, 2, 50, 50, 50, 50, 50])), Some(whole(0..4)));
}

#[test]
fn tiered_compactions_the_cheapest_four_of_too_many_unlike_runs() {
    let mut keys = [1, 20].repeat(10);
    assert_eq!(choose(Tiered, &sized(&keys)), None);
    keys.insert(7, 1);
    let inputs = choose(Tiered, &sized(&keys)).unwrap();
    assert_eq!(inputs.iter().map(|(run, _)| keys[*run]).sum::<u16>(), 23);
}

/// Otherwise a stalled writer would wait forever.
#[test]
fn any_runs_that_stall_writers_give_a_compaction_of_adjacent_runs() {
    let rng = &mut StdRng::seed_from_u64(1);
    let tables = [1, 5, 25, 125, 625].map(|keys| table(0..keys));
    for _ in 0..500 {
        let compacted_share = rng.random();
        let run = |_| {
            Run::new(vec![tables.choose(rng).unwrap().clone()], rng.random_bool(compacted_share))
        };
        let runs: Vec<_> = (0..MAX_RUNS).map(run).collect();
        for policy in [Leveled, Tiered] {
            let inputs = choose(policy, &runs).unwrap();
            assert!(inputs.len() > 1 && inputs.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0));
        }
    }
}

#[test]
fn only_sound_tables_that_do_not_overlap_are_moved_as_they_are() {
    let moved = |newer: LiveTable| {
        let runs = [flushed(newer), flushed(table(10..20))];
        let tables = Job::whole_runs(&runs, 0..2).trivial_output(&runs, TABLE_BYTES)?;
        Some(tables.iter().map(|table| table.first_key()[1]).collect::<Vec<_>>())
    };
    assert_eq!(moved(table(20..30)), Some(vec![10, 20]));
    assert_eq!(moved(table(19..29)), None, "it overlaps");
    assert_eq!(moved(table(20..21)), None, "it is too small");
    assert_eq!(moved(table(20..50)), None, "it is too large");
    assert_eq!(moved(tombstones(20..1000)), None, "it is garbage");
}

#[test]
fn more_flushed_runs_gather_before_a_large_level_is_rewritten() {
    let enough = |run: u64, level: u64| super::pick::level_0_trigger(run << 20, level << 20);
    assert_eq!(
        [0, 500, 1000, 1500, 2000, 50_000].map(|level| enough(64, level)),
        [4, 4, 4, 6, 8, 8]
    );
    assert_eq!([enough(0, 0), enough(1, 500), enough(1, 600)], [4, 4, 8]);
}
