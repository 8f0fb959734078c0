//! Prefix, range and seek requests.

use crate::*;

const GENERATED: &str = "bench --generate 8000 --tables 8 --requests 600";

#[test]
fn scans_take_their_share_and_find_what_the_misses_leave() {
    let run =
        json(&format!("{GENERATED} --scan-share 0.25 --scan-kind prefix,range --miss-share 0.5"));
    assert_eq!(["lookups", "scans", "found"].map(|field| at(&run, field)), [600.0, 150.0, 300.0]);
    assert!(has_note(&run, "No scan asked a filter"));
    assert_the_kernel_agrees(&run);
}

#[test]
fn scans_are_not_said_to_be_checked_against_the_rows() {
    let text = |flags| text_in(tempdir().unwrap().path(), &format!("{GENERATED} {flags}"));
    assert!(text("--scan-share 0").contains("every answer checked"));
    assert!(text("--scan-share 0.5").contains("the same answers on and off"));
}

#[test]
fn each_kind_of_scan_is_saved_by_the_filter_that_fits_it() {
    for (kind, filter) in [
        ("prefix", "--prefix-len 8"),
        ("range", "--prefix-len 8"),
        ("prefix", "--range-bits 16"),
        ("range", "--range-bits 16"),
        ("seek", "--range-bits 16"),
    ] {
        let without = json(&format!("{GENERATED} --scan-kind {kind}"));
        let with = json(&format!("{GENERATED} --scan-kind {kind} {filter}"));
        assert_eq!((at(&without, "saved_reads"), &without["found"]), (0.0, &with["found"]));
        assert!(
            5.0 * at(&with, "on/block_reads") < at(&with, "off/block_reads"),
            "{kind}: {with:#}"
        );
        assert_the_kernel_agrees(&with);
    }
}

#[test]
fn a_partitions_window_of_time_reads_one_table_of_the_four_that_hold_it() {
    let run = json("bench --workload cassandra --generate 2000 --tables 40 --requests 200");
    let windows = of(&run, "time_windows")[0];
    assert_eq!(at(windows, "found"), 200.0);
    assert!((1.0..1.2).contains(&at(windows, "on/tables_read/mean")), "{windows:#}");
    assert!(at(windows, "off/tables_read/p50") >= 39.0);
    [&run, windows].into_iter().for_each(assert_the_kernel_agrees);
}

#[test]
fn a_prefix_that_is_shorter_than_a_partition_finds_its_rows() {
    let args = "bench --workload cassandra --generate 200 --tables 4 --requests 50";
    assert_eq!(at(&json(&format!("{args} --scan-kind prefix --prefix-len 4")), "found"), 50.0);
}

#[test]
fn an_adaptive_filter_wastes_less_when_lookups_hit() {
    let args = "bench --generate 18000 --value-bytes 0 --tables 18 --compaction tiered --requests 40000 \
                --miss-share 0 --filter elastic --bits-per-key 3";
    let (fixed, adaptive) = (json(args), json(&format!("{args} --adaptive")));
    assert!(2.0 * at(&adaptive, "on/wasted_reads") < at(&fixed, "on/wasted_reads"), "{adaptive:#}");
    assert_counts_add_up(&adaptive);
}
