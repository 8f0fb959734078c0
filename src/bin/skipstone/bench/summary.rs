//! Says what was measured, in the sentences and tables that the terminal and the report share.

use skipstone::FilterKind;

use super::measure::ROUNDS;
use super::results::{Experiment, Measurement, Results, Side, Timing};
use super::text::{Table, cells, paragraphs, plain};
use crate::commands::settings;
use crate::units::{bytes, count, number, percent, several, speed, time};

/// All of it, for the terminal.
pub fn render(results: &Results) -> String {
    let mut blocks = vec![paragraphs(&setting(results))];
    let asked = results.of(Experiment::Main);
    let mut in_full = vec![&results.main];
    if results.main.on.tables_read.is_some() {
        in_full.extend(results.of(Experiment::Compacted).first());
    }
    for measured in in_full {
        if measured.experiment == Experiment::Compacted {
            blocks.push(format!("The same, on {}:", measured.tree()));
        }
        blocks.push(plain(&comparison(measured)));
        blocks.push(paragraphs(&findings(measured)));
    }
    if asked.len() > 1 {
        blocks.push(plain(&budgets(&asked)));
    }
    blocks.push(paragraphs(&[&results.notes[..], &[method(results)]].concat()));
    blocks.join("\n\n")
}

pub fn setting(Results { data, queries, main, .. }: &Results) -> [String; 2] {
    let (rows, keys) = (several(main.rows, "row"), several(main.keys, "key"));
    let (lookups, found) = (several(main.lookups, "look-up"), count(main.found));
    let writes = if main.writes > 0 { several(main.writes, "write") + ", " } else { String::new() };
    [
        format!("Stored {data}: {rows} ({keys}) in {}.", main.tree()),
        format!("Asked for {queries}: {writes}{lookups}, {found} found, every answer checked."),
    ]
}

pub fn method(results: &Results) -> String {
    format!(
        "Counts are from one pass, with pread and no block cache. Times are from {ROUNDS} \
         alternating rounds of {} on {}. Seed {}; {} build; {}.",
        several(results.main.on.warm.timed_lookups / ROUNDS as u64, "look-up"),
        several(results.threads as u64, "thread"),
        results.seed,
        results.build,
        results.machine,
    )
}

pub fn findings(measured: &Measurement) -> Vec<String> {
    if measured.filter == FilterKind::None {
        return vec!["These tables have no filters, so both columns do the same work.".to_owned()];
    }
    let (share, saved) =
        (percent(measured.saved_share()), count(measured.saved_reads.unwrap_or(0)));
    let (tree, misses) = (measured.tree(), percent(measured.miss_share()));
    let cache =
        match [&measured.on, &measured.off].iter().flat_map(|side| side.warm.device_bytes).sum() {
            0 => "files in the page cache".to_owned(),
            missed => {
                format!("files in the page cache but for {} read from the device", bytes(missed))
            }
        };
    let mut findings = vec![
        format!(
            "Filters saved {share} of block reads ({saved}); look-ups were {}.",
            speed(measured.speedup())
        ),
        format!("Conditions: {tree}, {misses} misses, {cache}."),
    ];
    if let (Some(on), Some(off)) = (measured.on.tables_read, measured.off.tables_read)
        && 0.0 < on.mean
        && on.mean < off.mean
    {
        findings.push(format!("A look-up read {} times fewer tables.", number(off.mean / on.mean)));
    }
    findings.extend(measured.cold_speedup().map(|speedup| {
        format!("Cold, with the files evicted, look-ups with filters were {}.", speed(speedup))
    }));
    let [rate, predicted] = rates(measured, "not");
    findings.push(format!("False positives: {rate} measured, {predicted} predicted."));
    findings.push(format!(
        "Filter memory: {} ({}, {} bits per key). Index memory: {}.",
        bytes(measured.filter_bytes),
        settings::name(measured.filter),
        measured.bits_per_key,
        bytes(measured.index_bytes),
    ));
    findings
}

/// Filters off beside filters on. A figure that wasn't measured has no row.
pub fn comparison(measured: &Measurement) -> Table {
    let mut table = vec![cells(["", "filters off", "filters on"])];
    let mut row = |label: &str, cell: &dyn Fn(&Side) -> Option<String>| {
        let both = cell(&measured.off).zip(cell(&measured.on));
        table.extend(both.map(|(off, on)| vec![label.to_owned(), off, on]));
    };
    row("Block reads", &|side| Some(count(side.block_reads)));
    row("  counted by the kernel", &|side| side.kernel_reads.map(count));
    row("  per look-up", &|side| Some(number(measured.per_lookup(side.block_reads))));
    row("Tables read per look-up", &|side| Some(number(side.tables_read?.mean)));
    row("  p50 / p99", &|side| {
        side.tables_read.map(|read| [read.p50, read.p99].map(count).join(" / "))
    });
    row("Tables skipped by key range", &|side| Some(count(side.range_skips)));
    row("Tables skipped by filter", &|side| Some(count(side.filter_skips)));
    for (label, cold) in [("Time per look-up", false), ("Time per cold look-up", true)] {
        let mut row = |label: &str, cell: &dyn Fn(&Timing) -> Option<String>| {
            row(label, &|side| cell(if cold { side.cold.as_ref()? } else { &side.warm }));
        };
        row(label, &|timing| Some(time(timing.ns_per_lookup)));
        row("  fastest, slowest round", &|timing| {
            Some([timing.ns_per_lookup_min, timing.ns_per_lookup_max].map(time).join(", "))
        });
        row("  p50", &|timing| Some(time(timing.p50_ns as f64)));
        row("  p99", &|timing| Some(time(timing.p99_ns as f64)));
        row("  p99.9", &|timing| Some(time(timing.p999_ns as f64)));
        row("  look-ups per second", &|timing| Some(number(timing.lookups_per_second)));
        if cold {
            row("  look-ups timed", &|timing| Some(count(timing.timed_lookups)));
            row("  read from the device", &|timing| timing.device_bytes.map(bytes));
        }
    }
    table
}

/// One row for each filter budget.
pub fn budgets(budgets: &[&Measurement]) -> Table {
    let header =
        ["Bits per key", "Memory", "False positives", "Predicted", "Wasted per look-up", "Time"];
    let row = |measured: &&Measurement| {
        let [rate, predicted] = rates(measured, "-");
        vec![
            format!("{} {}", settings::name(measured.filter), measured.bits_per_key),
            bytes(measured.filter_bytes),
            rate,
            predicted,
            number(measured.waste()),
            time(measured.on.warm.ns_per_lookup),
        ]
    };
    std::iter::once(cells(header)).chain(budgets.iter().map(row)).collect()
}

fn rates(measured: &Measurement, if_unknown: &str) -> [String; 2] {
    let rates = &measured.false_positive_rate;
    [rates.measured, rates.predicted].map(|rate| rate.map_or(if_unknown.to_owned(), percent))
}
