//! The report's sections. Every title and sentence is worked out from the measurements.

use anyhow::Result;
use skipstone::FilterKind;

use super::WASTE_GOAL;
use super::chart::{self, Axis, ELASTIC, Mark, NEUTRAL, ON, Series, sides};
use crate::bench::data::PARTITION_END;
use crate::bench::results::{Experiment, Measurement, Results};
use crate::bench::store::policy;
use crate::bench::summary;
use crate::bench::text::{Table, cells};
use crate::commands::settings;
use crate::units::{bytes, number, percent, several, speed, time};

const KINDS: [(FilterKind, &str, &str); 2] =
    [(FilterKind::Bloom, "Bloom", ON), (FilterKind::Elastic, "elastic", ELASTIC)];
const READS: Axis = Axis { label: "Block reads per look-up", log: true, format: number };
const TIME: Axis = Axis { label: "Time per look-up", log: true, format: time };

#[derive(Default)]
pub struct Section {
    pub heading: &'static str,
    pub text: Vec<String>,
    pub code: Option<String>,
    /// As SVG.
    pub charts: Vec<String>,
    pub numbers: Table,
}

pub fn all(results: &Results) -> Result<[Section; 7]> {
    let mut budgets = results.of(Experiment::BitsPerKey);
    budgets.sort_by_key(|measured| (measured.filter as u8, measured.bits_per_key as u32));
    Ok([
        headline(results),
        bits(&budgets)?,
        tables(&results.of(Experiment::Tables)),
        misses(&results.of(Experiment::MissShare)),
        latency(&results.main),
        hard_cases(results),
        advice(&budgets),
    ])
}

fn headline(results @ Results { main, .. }: &Results) -> Section {
    let (saved, memory) = (percent(main.saved_share()), bytes(main.filter_bytes));
    let title = format!("Filters saved {saved} of block reads, for {memory} of memory");
    let case = format!("{}, {} misses", main.tree(), percent(main.miss_share()));
    let reads = [main.off.block_reads, main.on.block_reads].map(|reads| reads as f64);
    let axis = Axis { label: "Block reads", ..READS };
    Section {
        heading: "Reads with filters on and off",
        text: vec![summary::setting(results).join(" "), summary::findings(main).join(" ")],
        charts: vec![chart::bars(&title, axis, &[(case, reads)])],
        numbers: summary::comparison(main),
        ..Section::default()
    }
}

fn bits(budgets: &[&Measurement]) -> Result<Section> {
    let first = budgets[0];
    let runs = &first.keys_by_run;
    // A run left without a filter counts as one that always says maybe, as in the prediction.
    let probes = first.waste() + first.per_lookup(first.on.filter_skips);
    let rate = |measured: &Measurement| measured.waste() / probes.max(f64::MIN_POSITIVE);
    let mut rates = Vec::new();
    let mut at_ten_bits = Vec::new();
    for (filter, name, colour) in KINDS {
        let own = || budgets.iter().filter(|measured| measured.filter == filter);
        let points = own().map(|measured| (measured.bits_per_key, rate(measured))).collect();
        rates.push(Series { name: format!("{name}, measured"), colour, mark: Mark::Dots, points });
        let most_bits = own().map(|measured| measured.bits_per_key as u32).fold(1, u32::max);
        let predict = |bits| {
            let estimate = policy(filter, bits).estimate(runs)?;
            Ok((bits, estimate.wasted_reads_per_miss / runs.len() as f64))
        };
        let points = (1..=most_bits).map(f64::from).map(predict).collect::<Result<_>>()?;
        rates.push(Series { name: format!("{name}, predicted"), colour, mark: Mark::Line, points });
        at_ten_bits.extend(
            own()
                .find(|measured| measured.bits_per_key == 10.0)
                .map(|&measured| (rate(measured), measured.waste())),
        );
    }
    let points = rates[3].points.iter().map(|&(bits, _)| (bits, lowest_rate(bits, runs))).collect();
    rates.push(Series {
        name: "limit for any filter".into(),
        colour: NEUTRAL,
        mark: Mark::Dashes,
        points,
    });

    let x = Axis { label: "Bits per key", log: false, format: number };
    let (bloom, elastic) = (at_ten_bits[0], at_ten_bits[1]);
    let title = format!(
        "At 10 bits per key, false positives were {} with Bloom and {} with elastic",
        percent(bloom.0),
        percent(elastic.0)
    );
    let y = Axis { label: "False-positive rate", log: true, format: percent };
    let rate_chart = chart::lines(&title, x, y, &rates);

    rates.iter_mut().flat_map(|series| &mut series.points).for_each(|point| point.1 *= probes);
    let title = format!(
        "At 10 bits per key, 100 look-ups wasted {} reads with Bloom and {} with elastic",
        number(100.0 * bloom.1),
        number(100.0 * elastic.1)
    );
    let y = Axis { label: "Wasted reads per look-up", ..READS };
    Ok(Section {
        heading: "Bits per key",
        text: vec![format!(
            "A false positive is a filter saying \"maybe\" of a key that its table lacks, and it \
             wastes one read. Here a look-up asks {} filters about a key that they lack. A point \
             with no false positive has no place on a log scale, and is only among the numbers.",
            number(probes)
        )],
        charts: vec![rate_chart, chart::lines(&title, x, y, &rates)],
        numbers: summary::budgets(budgets),
        ..Section::default()
    })
}

/// No filter beats 2^-bits. The best split of the bits makes each run's rate proportional to its
/// share of the keys, which scales the mean rate by 2^entropy / runs.
fn lowest_rate(bits_per_key: f64, keys_by_run: &[u64]) -> f64 {
    let keys: u64 = keys_by_run.iter().sum();
    let shares = keys_by_run.iter().map(|&run| run as f64 / keys as f64);
    let entropy: f64 = shares.map(|share| -share * share.log2()).sum();
    (entropy - bits_per_key).exp2() / keys_by_run.len() as f64
}

fn tables(points: &[&Measurement]) -> Section {
    let last = points[points.len() - 1];
    let most = several(last.tables, "table");
    let [off, on] = reads(last).map(number);
    let x = Axis { label: "Uncompacted tables", log: true, format: number };
    let by_tables = |title: String, y: Axis, figures: fn(&Measurement) -> [f64; 2]| {
        chart::lines(&title, x, y, &both_sides(points, |measured| measured.tables as f64, figures))
    };
    Section {
        heading: "Number of tables",
        text: vec![
            "The same rows, flushed into more and more tables. Without filters, a miss reads every \
             table whose key range holds the key. A filter's size is rounded up, so tiny tables \
             get more bits per key than was asked."
                .into(),
        ],
        charts: vec![
            by_tables(
                format!("With {most}, filters cut a look-up from {off} block reads to {on}"),
                READS,
                reads,
            ),
            by_tables(
                format!("With {most}, look-ups with filters were {}", speed(last.speedup())),
                TIME,
                times,
            ),
        ],
        numbers: numbers("Tables", points, |measured| number(measured.tables as f64)),
        ..Section::default()
    }
}

fn misses(points: &[&Measurement]) -> Section {
    let fewer_reads = |measured: &Measurement| reads(measured)[0] / reads(measured)[1];
    let gain = |name: &str, colour, gain: &dyn Fn(&Measurement) -> f64| Series {
        name: name.into(),
        colour,
        mark: Mark::LineAndDots,
        points: points.iter().map(|measured| (measured.miss_share(), gain(measured))).collect(),
    };
    let (hits, misses) = (points[0], points[points.len() - 1]);
    let title = format!(
        "Filters saved {} of reads with no misses, and {} with only misses",
        percent(hits.saved_share()),
        percent(misses.saved_share())
    );
    let x = Axis { label: "Share of look-ups that miss", log: false, format: percent };
    let y = Axis {
        label: "Gain: filters off ÷ filters on",
        log: false,
        format: |gain| number(gain) + "×",
    };
    let series =
        [gain("in block reads", ON, &fewer_reads), gain("in time", ELASTIC, &Measurement::speedup)];
    Section {
        heading: "Share of misses",
        text: vec![format!(
            "Stored keys mixed with made-up absent ones, on {}. Hits can gain too: a filter skips \
             the newer tables on the way to the one that has the key.",
            hits.tree()
        )],
        charts: vec![chart::lines(&title, x, y, &series)],
        numbers: numbers("Misses", points, |measured| percent(measured.miss_share())),
        ..Section::default()
    }
}

fn latency(main: &Measurement) -> Section {
    let y = Axis { label: "Share of look-ups that took no longer", log: false, format: percent };
    let temperatures = [
        ("Warm", Some([&main.off.warm, &main.on.warm])),
        ("Cold", main.off.cold.as_ref().zip(main.on.cold.as_ref()).map(<[_; 2]>::from)),
    ];
    let mut section = Section {
        heading: "Latency",
        text: vec![
            "Warm, the files are in the page cache. Cold, they are evicted before each look-up, so \
             the device does the reads."
                .into(),
        ],
        numbers: vec![cells(["", "p50", "p99", "p99.9", "Look-ups timed"])],
        ..Section::default()
    };
    for (temperature, timings) in temperatures {
        let Some(timings) = timings else {
            section.text.push("Eviction was not possible here; the notes below say why.".into());
            continue;
        };
        let [off, on] = timings.map(|timing| time(timing.p50_ns as f64));
        let title = format!(
            "{temperature}, the median look-up took {off} without filters and {on} with them"
        );
        let series = sides(Mark::Line, |side| timings[side].distribution.clone());
        section.charts.push(chart::lines(&title, TIME, y, &series));
        for (series, timing) in series.iter().zip(timings) {
            let mut row = vec![format!("{temperature}, {}", series.name)];
            row.extend([timing.p50_ns, timing.p99_ns, timing.p999_ns].map(|ns| time(ns as f64)));
            row.push(number(timing.timed_lookups as f64));
            section.numbers.push(row);
        }
    }
    section
}

fn hard_cases(results: &Results) -> Section {
    use Experiment::{Compacted, OneRunHits, Sequential, SequentialHits};
    let name = |measured: &Measurement| match measured.experiment {
        Sequential => format!("Sequential keys, {} misses", percent(measured.miss_share())),
        SequentialHits => "Sequential keys, all hits".into(),
        OneRunHits => "One run, all hits".into(),
        _ => measured.tree(),
    };
    let cases =
        [Compacted, Sequential, SequentialHits, OneRunHits].map(|case| results.of(case)).concat();
    let saved = |case| {
        let [off, on] = reads(results.of(case)[0]);
        number(off - on)
    };
    let title = format!(
        "Sequential keys left filters {} reads per look-up to save; hits in one run left {}",
        saved(Sequential),
        saved(OneRunHits)
    );
    let bars: Vec<_> = cases.iter().map(|measured| (name(measured), reads(measured))).collect();
    Section {
        heading: "Where filters don't help",
        text: vec![format!(
            "Compaction leaves few runs to skip. Keys written in order make tables that don't \
             overlap, so the key range rules out all but one. And no filter can save the read that \
             finds the key. For scale, the first section had {} reads per look-up without filters.",
            number(reads(&results.main)[0])
        )],
        charts: vec![chart::bars(&title, READS, &bars)],
        numbers: numbers("Case", &cases, name),
        ..Section::default()
    }
}

fn advice(budgets: &[&Measurement]) -> Section {
    let smallest = |filter| {
        budgets.iter().find(|measured| measured.filter == filter && measured.waste() < WASTE_GOAL)
    };
    let enough: Vec<_> = KINDS.iter().filter_map(|kind| smallest(kind.0).copied()).collect();
    let goal = format!(
        "wasted reads under 1 per {} look-ups on {}",
        number(1.0 / WASTE_GOAL),
        budgets[0].tree()
    );
    let Some(best) = enough.iter().min_by_key(|measured| measured.filter_bytes) else {
        let text = vec![format!(
            "No filter of up to 64 bits per key kept {goal}. Compact into fewer runs."
        )];
        return Section {
            heading: "Advice",
            text,
            numbers: summary::budgets(budgets),
            ..Section::default()
        };
    };
    let (filter, bits) = (settings::name(best.filter), best.bits_per_key);
    let prefix =
        best.on.tables_read.map(|_| format!(".prefix_until(b'{}', 1)", char::from(PARTITION_END)));
    Section {
        heading: "Advice",
        text: vec![format!(
            "The smallest budget that kept {goal} was {bits} bits per key with the {filter} \
             filter. It took {} and wasted {} reads per 100 look-ups. Fewer runs need fewer bits.",
            bytes(best.filter_bytes),
            number(100.0 * best.waste())
        )],
        code: Some(format!(
            "Options::new().filter(FilterPolicy::{filter}({bits:?}){})",
            prefix.unwrap_or_default()
        )),
        numbers: summary::budgets(&enough),
        ..Section::default()
    }
}

/// Off, then on.
fn reads(measured: &Measurement) -> [f64; 2] {
    [&measured.off, &measured.on].map(|side| measured.per_lookup(side.block_reads))
}

fn times(measured: &Measurement) -> [f64; 2] {
    [&measured.off, &measured.on].map(|side| side.warm.ns_per_lookup)
}

fn both_sides(
    points: &[&Measurement],
    x: fn(&Measurement) -> f64,
    y: fn(&Measurement) -> [f64; 2],
) -> [Series; 2] {
    sides(Mark::LineAndDots, |side| {
        points.iter().map(|measured| (x(measured), y(measured)[side])).collect()
    })
}

fn numbers(header: &str, points: &[&Measurement], name: impl Fn(&Measurement) -> String) -> Table {
    let row = |measured: &&Measurement| {
        let mut row = vec![name(measured)];
        row.extend(reads(measured).map(number));
        row.extend(times(measured).map(time));
        row.extend([bytes(measured.filter_bytes), number(measured.lookups as f64)]);
        row
    };
    let header =
        [header, "Reads, off", "Reads, on", "Time, off", "Time, on", "Filters", "Look-ups"];
    std::iter::once(cells(header)).chain(points.iter().map(row)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_two_to_the_minus_bits_and_lower_for_unequal_runs() {
        assert_eq!(lowest_rate(10.0, &[500; 4]), 1.0 / 1024.0);
        // The best split for sizes 3:1, found by trying them all.
        let mean_rate = |large: f64| ((-large).exp2() + (3.0 * large - 40.0).exp2()) / 2.0;
        let best = (9_000..11_000).map(|bits| mean_rate(f64::from(bits) / 1e3)).fold(1.0, f64::min);
        assert!((lowest_rate(10.0, &[300, 100]) / best - 1.0).abs() < 1e-5);
    }
}
