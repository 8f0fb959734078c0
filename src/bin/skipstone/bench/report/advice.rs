//! The section that opens the report: settings to paste, what they cost, and what they gain.

use skipstone::{FilterKind, FilterPolicy, PrefixRule};

use super::section::{READS, Section};
use super::{WASTE_GOAL, chart};
use crate::bench::results::{Experiment, Measurement, Results};
use crate::bench::statistics::speed;
use crate::bench::summary;
use crate::commands::settings;
use crate::units::{bytes, number, percent};

const HEADING: &str = "Advice";

pub fn advice(results: &Results) -> Section {
    let goal = format!("under 1 per {} look-ups", number(1.0 / WASTE_GOAL));
    let none = |text: String| Section { heading: HEADING, text: vec![text], ..Section::default() };
    let Some(advised) = results.of(Experiment::Advice).pop() else {
        return none(format!(
            "No filter of up to 64 bits per key kept wasted reads {goal} on {}. Compact into fewer runs.",
            results.main.tree()
        ));
    };
    if advised.mean_runs == 0.0 {
        return none(
            "There is none: these requests never met a table. Lower --memtable, or fill the store \
             with --keys or --store."
                .into(),
        );
    }
    // The advice for a tree that merges is from its steady state, so that is what it is held against.
    let steady =
        results.of(Experiment::SteadyState).into_iter().find(|it| it.shape == results.main.shape);
    let given = steady.unwrap_or(&results.main);
    let ([off, on], tree) = (advised.reads(), advised.tree());

    let mut text = vec![match advised.memory() {
        0 => format!("Cost and gain: none. A look-up takes {} block reads on {tree}.", number(on)),
        _ => format!(
            "Cost in memory: {}. Gain: a look-up takes {} block reads instead of {} with filters \
             off, {} fewer, and look-ups {}.",
            summary::memory(advised),
            number(on),
            number(off),
            percent(advised.saved_share()),
            speed(advised.speedup),
        ),
    }];
    if given.shape.filter != advised.shape.filter {
        text.push(format!(
            "The setting that was measured first, {}, takes {} and {} block reads.",
            given.label(),
            bytes(given.memory()),
            number(given.reads()[1]),
        ));
    }
    text.push(match advised.filter {
        FilterKind::None => format!(
            "With no filter of keys, these requests kept the reads that one could save {goal}. \
             Keep one all the same if other requests look up keys."
        ),
        _ => format!(
            "This is the smallest filter of keys that kept its wasted reads {goal} on {tree}. \
             Fewer runs need fewer bits."
        ),
    });
    if results.is_users_store {
        text.push(
            "It applies to new tables; rewrite_tables() or the compact command gives it to the \
             rest."
                .into(),
        );
    }

    let bar = |what: &str, it: &Measurement| {
        (format!("{what}: {}, in {}", it.label(), bytes(it.memory())), [None, Some(it.reads()[1])])
    };
    let bars = [
        ("No filters".to_owned(), [Some(off), None]),
        bar("Measured first", given),
        bar("Advised", advised),
    ];
    let title = format!("With the advice, a look-up takes {} block reads", number(on));
    Section {
        heading: HEADING,
        code: vec![
            rust(advised.shape.filter, results.keyspace.as_deref()),
            flags(advised.shape.filter, given.shape.filter),
        ],
        text,
        charts: vec![chart::bars(&title, READS, &bars)],
        numbers: summary::comparison(advised),
    }
}

fn rust(filter: FilterPolicy, keyspace: Option<&str>) -> String {
    let mut policy = match filter.kind {
        FilterKind::None => "FilterPolicy::none()".to_owned(),
        kind => format!("FilterPolicy::{}({:?})", settings::name(kind), filter.bits_per_key),
    };
    policy.extend(match filter.prefix {
        Some(PrefixRule::Until { byte, nth, .. }) => {
            Some(format!(".prefix_until(b'{}', {nth})", byte.escape_ascii()))
        }
        Some(PrefixRule::Len(len)) => Some(format!(".prefix_len({len})")),
        _ => None,
    });
    policy.extend(filter.range_bits_per_key.map(|bits| format!(".ranges({bits:?})")));
    policy.extend(filter.adaptive.then_some(".adaptive()"));
    match keyspace {
        Some(name) => {
            format!("db.keyspace_with({name:?}, KeyspaceOptions::new().filter({policy}))")
        }
        None => format!("Options::new().filter({policy})"),
    }
}

/// A flag that is left out keeps its setting, so what only the `given` filter has is set to 0.
fn flags(filter: FilterPolicy, given: FilterPolicy) -> String {
    let mut flags = format!("--filter {}", settings::name(filter.kind));
    if filter.kind != FilterKind::None {
        flags += &format!(" --bits-per-key {}", filter.bits_per_key);
    }
    flags.extend(match filter.prefix {
        Some(PrefixRule::Until { byte, nth, .. }) => {
            Some(format!(" --prefix-until {byte:#04x} --prefix-nth {nth}"))
        }
        Some(PrefixRule::Len(len)) => Some(format!(" --prefix-len {len}")),
        _ => given.prefix.map(|_| " --prefix-len 0".to_owned()),
    });
    let range_bits = filter.range_bits_per_key.or(given.range_bits_per_key.and(Some(0.0)));
    flags.extend(range_bits.map(|bits| format!(" --range-bits {bits}")));
    flags + if filter.adaptive { " --adaptive" } else { "" }
}
