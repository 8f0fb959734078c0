//! The measurements as tables of figures.

use crate::bench::results::{Experiment, Measurement, Side};
use crate::bench::statistics::{Ratio, Timing};
use crate::bench::text::{Table, cells};
use crate::commands::settings;
use crate::units::{bytes, count, number, percent, several, time};

/// Filters off beside filters on. A figure that wasn't measured has no row.
pub fn comparison(measured: &Measurement) -> Table {
    let mut table = vec![cells(["", "filters off", "filters on"])];
    let mut row = |label: &str, cell: &dyn Fn(&Side) -> Option<String>| {
        let both = cell(&measured.off).zip(cell(&measured.on));
        table.extend(both.map(|(off, on)| vec![label.to_owned(), off, on]));
    };
    let if_any = |figure: fn(&Side) -> u64| {
        move |side: &Side| (figure(&measured.off) > 0).then(|| count(figure(side)))
    };
    row("Block reads", &|side| Some(count(side.block_reads)));
    row("  and large values", &if_any(|side| side.value_reads));
    row("  counted by the kernel", &|side| side.kernel_reads.map(count));
    row(
        if measured.off.value_reads > 0 { "  blocks per look-up" } else { "  per look-up" },
        &|side| Some(number(measured.per_lookup(side.block_reads))),
    );
    row("Tables read per look-up", &|side| Some(number(side.tables_read?.mean)));
    row("  p50 / p99", &|side| {
        side.tables_read.map(|read| [read.p50, read.p99].map(count).join(" / "))
    });
    row("Memtable hits", &if_any(|side| side.memtable_hits));
    row("Cache hits", &if_any(|side| side.cache_hits));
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

pub const OVERVIEW_KEY: &str = "Wasted reads, reads and the time are those of one look-up. A \
    speed-up is over filters off; \"same\" is no measurable difference.";

/// One row for each measurement, under a heading for each tree if they are several.
pub fn overview(all: &[&Measurement]) -> Table {
    let mut table = vec![cells([
        "Filter",
        "Memory",
        "False pos.",
        "Predicted",
        "Wasted",
        "Bits a row",
        "Reads, off",
        "Reads, on",
        "Runs",
        "Write amp.",
        "Time",
        "Speed-up",
    ])];
    let mut groups: Vec<String> = Vec::new();
    for group in all.iter().map(|measured| group(measured)) {
        groups.extend((!groups.contains(&group)).then_some(group));
    }
    let or_dash = |figure: Option<f64>| figure.map_or("-".to_owned(), number);
    for heading in &groups {
        table.extend((groups.len() > 1).then(|| vec![format!("{heading}:")]));
        for measured in all.iter().filter(|measured| group(measured) == *heading) {
            let ([rate, predicted], [off, on]) = (rates(measured, "-"), measured.reads());
            table.push(vec![
                measured.label(),
                bytes(measured.memory()),
                rate,
                predicted,
                number(measured.waste()),
                or_dash(measured.filter_bits_per_row),
                or_dash(measured.saved_reads.map(|_| off)),
                number(on),
                number(measured.mean_runs),
                or_dash(measured.write_amplification),
                time(measured.on.warm.ns_per_lookup),
                speedup_cell(measured.speedup),
            ]);
        }
    }
    table
}

fn speedup_cell(speedup: Option<Ratio>) -> String {
    let Some(ratio) = speedup else { return "-".to_owned() };
    let median = if ratio.is_measurable() { number(ratio.median) } else { "same".to_owned() };
    format!("{median} ({})", ratio.interval())
}

/// Such as `32 tables, leveled, steady`: all about a measurement but its filter.
pub fn group(measured: &Measurement) -> String {
    let policy = settings::name(measured.compaction);
    let tree = match measured.shape.flushes {
        0 => format!("compaction {policy}"),
        flushes => format!("{}, {policy}", several(flushes as u64, "table")),
    };
    let kind = match measured.experiment {
        Experiment::SteadyState => ", steady",
        Experiment::TimeWindows => ", windows",
        Experiment::Compacted => " later",
        _ => "",
    };
    tree + kind
}

pub fn rates(measured: &Measurement, if_unknown: &str) -> [String; 2] {
    let rates = &measured.false_positive_rate;
    [rates.measured, rates.predicted].map(|rate| rate.map_or(if_unknown.to_owned(), percent))
}

/// One row for each step of an experiment, with the `name` of that step under `header`.
pub fn steps(
    header: &str,
    points: &[&Measurement],
    name: impl Fn(&Measurement) -> String,
) -> Table {
    let row = |measured: &&Measurement| {
        let mut row = vec![name(measured)];
        row.extend(measured.reads().map(number));
        row.extend(measured.times().map(time));
        row.extend([speedup_cell(measured.speedup), bytes(measured.memory())]);
        row.extend(
            [measured.filter_bits_per_row.unwrap_or(0.0), measured.lookups as f64].map(number),
        );
        row
    };
    let header = [
        header,
        "Reads, off",
        "Reads, on",
        "Time, off",
        "Time, on",
        "Speed-up",
        "Filters",
        "Bits a row",
        "Look-ups",
    ];
    std::iter::once(cells(header)).chain(points.iter().map(row)).collect()
}
