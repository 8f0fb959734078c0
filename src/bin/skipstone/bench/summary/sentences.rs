//! The measurements in words.

use skipstone::FilterKind;

use super::tables::{group, rates};
use crate::bench::results::{Experiment, Measurement, Results, Source};
use crate::bench::statistics::{ROUNDS, speed};
use crate::bench::workload::WINDOWS;
use crate::units::{bytes, count, number, percent, several};

pub fn setting(results @ Results { data, queries, main, .. }: &Results) -> [String; 2] {
    let (rows, keys, tree) = (several(main.rows, "row"), several(main.keys, "key"), main.tree());
    let stored = match (results.is_users_store, main.flushes) {
        (true, 0) => format!("Measured {data}: {keys} in {tree}."),
        (true, _) => format!("Started from a copy of {data}: {keys}."),
        _ if main.rows == 0 => format!("Started from {data}."),
        (false, 0) => format!("Stored {data}: {rows} ({keys}) in {tree}."),
        (false, _) => format!("Stored {data}: {rows} ({keys})."),
    };
    let among = |whole: u64, noun: &str, part: u64, parts_noun: &str| match part {
        0 => several(whole, noun),
        _ => format!("{} ({})", several(whole, noun), several(part, parts_noun)),
    };
    let mut requests = among(main.lookups, "look-up", main.scans, "scan");
    if main.writes > 0 {
        requests = format!("{}, {requests}", among(main.writes, "write", main.deletes, "delete"));
    }
    let verb = if results.source == Source::Lookups { "Asked for" } else { "Replayed" };
    let has_rows = results.source == Source::Lookups && !results.is_users_store;
    let checked = if has_rows && main.scans == 0 {
        "every answer checked"
    } else {
        "the same answers on and off"
    };
    [stored, format!("{verb} {queries}: {requests}, {} found, {checked}.", count(main.found))]
}

/// How a measurement that goes with the first differs from it.
pub fn introduction(measured: &Measurement) -> Option<String> {
    match measured.experiment {
        Experiment::Compacted => Some(format!("The same, on {}:", measured.tree())),
        Experiment::TimeWindows => Some(format!(
            "Each partition for one of {WINDOWS} windows of time, on {}:",
            measured.tree()
        )),
        Experiment::SteadyState => Some(format!(
            "That tree is one moment of a merge cycle. In steady state, with the same look-ups \
             spread among {}:",
            several(measured.writes, "overwrite")
        )),
        _ => None,
    }
}

pub fn method(results @ Results { main, .. }: &Results) -> String {
    let cache = match results.cache_bytes {
        0 => "no block cache".to_owned(),
        size => format!("a block cache of {}", bytes(size)),
    };
    format!(
        "Counts are from one pass, with {} and {cache}. Times are from {} on {}, in {ROUNDS} \
         rounds in which on and off take turns; a ratio's interval is of 99%. Seed {}; {} build; {}.",
        results.read_mode,
        several(main.on.warm.timed_lookups, "look-up"),
        several(results.threads as u64, "thread"),
        results.seed,
        results.build,
        results.machine,
    )
}

pub fn findings(measured: &Measurement) -> Vec<String> {
    let (share, saved) =
        (percent(measured.saved_share()), count(measured.saved_reads.unwrap_or(0)));
    let speedup = speed(measured.speedup);
    let has_filters = measured.mean_filter_bytes > 0.0;
    let mut findings = vec![match has_filters {
        true => format!("Filters saved {share} of block reads ({saved}); look-ups {speedup}."),
        false => {
            format!("There were no filters, so both columns did the same work; look-ups {speedup}.")
        }
    }];
    let cache = match [&measured.on, &measured.off].iter().flat_map(|it| it.warm.device_bytes).sum()
    {
        0 => String::new(),
        missed => format!(" but for {} read from the device", bytes(missed)),
    };
    let (tree, misses) = (measured.tree(), percent(measured.miss_share()));
    findings.push(format!("Conditions: {tree}, {misses} misses, files in the page cache{cache}."));
    findings.extend(writing(measured));
    if !has_filters {
        return findings;
    }
    if let (Some(on), Some(off)) = (measured.on.tables_read, measured.off.tables_read)
        && 0.0 < on.mean
        && on.mean < off.mean
    {
        findings.push(format!("A look-up read {} times fewer tables.", number(off.mean / on.mean)));
    }
    if measured.on.cold.is_some() {
        let speedup = speed(measured.cold_speedup);
        findings.push(format!("Cold, with the files evicted, look-ups with filters {speedup}."));
    }
    let [rate, predicted] = rates(measured, "not");
    findings.push(format!("False positives: {rate} measured, {predicted} predicted."));
    findings.push(format!(
        "Filter memory: {} (set as {}). Index memory: {}.",
        memory(measured),
        measured.label(),
        bytes(measured.index_bytes),
    ));
    findings
}

fn writing(measured: &Measurement) -> Option<String> {
    let amplification = number(measured.write_amplification?);
    Some(match measured.memtable_bytes {
        None => format!("Write amplification in filling the store: {amplification}."),
        Some(size) => format!(
            "Write amplification: {amplification}, with {} of {} and {}.",
            several(measured.flushes, "flushed memtable"),
            bytes(size),
            several(measured.compactions, "merge"),
        ),
    })
}

/// What the filters really took, such as `197 KiB, or 10.1 bits a row`.
pub fn memory(measured: &Measurement) -> String {
    let average = if measured.flushes > 0 { " on average" } else { "" };
    let bits = measured.filter_bits_per_row.map(|bits| format!(", or {} bits a row", number(bits)));
    format!("{}{average}{}", bytes(measured.memory()), bits.unwrap_or_default())
}

/// A sentence for each elastic filter that has a Bloom filter of its size beside it.
pub fn elastic_gains(all: &[&Measurement]) -> Vec<String> {
    // Scans that ask no filter waste the same under both.
    let by_key_filter =
        |it: &Measurement| it.on.false_positives + it.on.unfiltered_misses.unwrap_or(0);
    let sentence = |elastic: &&Measurement| {
        let gain = elastic.predicted_elastic_gain.filter(|_| {
            elastic.false_positive_rate.measured.is_some() && elastic.range_bits_per_key.is_none()
        })?;
        let bloom = all.iter().find(|other| {
            (other.filter, other.bits_per_key) == (FilterKind::Bloom, elastic.bits_per_key)
                && group(other) == group(elastic)
        })?;
        Some(format!(
            "At {} bits ({}), Bloom wasted {} reads and elastic {}. The filters' arithmetic \
             expects {gain}.",
            elastic.bits_per_key,
            group(elastic),
            count(by_key_filter(bloom)),
            count(by_key_filter(elastic)),
        ))
    };
    all.iter().filter_map(sentence).collect()
}
