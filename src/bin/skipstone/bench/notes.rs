//! What the figures would mislead about, if it went unsaid.

use super::args::Args;
use super::kernel;
use super::pass::MOST_DELETED;
use super::results::{Measurement, Source};
use super::workload::Workload;
use crate::units::{bytes, count, percent};

/// A run that waits for a processor this much of the time says so.
const BUSY_SHARE: f64 = 0.2;

pub fn about(args: &Args, workload: &Workload, measured: &[Measurement]) -> Vec<String> {
    let (main, mut notes) = (&measured[0], Vec::new());
    let mut unflushed = measured.iter().filter(|measured| measured.flushes == 0);
    if let Some(memtable_bytes) = unflushed.find_map(|measured| measured.memtable_bytes) {
        notes.push(format!(
            "The writes never flushed their memtable of {}, so no filter was asked about them. \
             A smaller --memtable shows a tree in service.",
            bytes(memtable_bytes)
        ));
    }
    if workload.source == Source::Trace && workload.data.rows == 0 {
        let bound = if main.deletes > MOST_DELETED as u64 { "at most " } else { "" };
        notes.push(format!(
            "The store started empty, and {bound}{} of the look-ups ({}) found nothing because the trace \
             had not written their key. In service some of those would hit; --keys or --store \
             fills the store first.",
            percent(main.per_lookup(main.never_stored)),
            count(main.never_stored),
        ));
    }
    let is_drawn = workload.source == Source::Lookups && args.queries.is_none();
    if args.store.is_some() && is_drawn && args.miss_share.is_none() {
        notes.push(format!(
            "A store doesn't record its requests, so the {} misses are an assumption. \
             --miss-share, --queries or --trace gives your own.",
            percent(main.miss_share())
        ));
    }
    if args.queries.is_some() && main.found == 0 {
        notes.push("No query was found. Keys must match in spaces and letter case too.".to_owned());
    }
    if workload.source == Source::Ycsb {
        notes.push(
            "YCSB's reads never miss, so a filter can only skip the newer runs on the way to a key. \
             A service whose look-ups miss gains more than this shows."
                .to_owned(),
        );
    }
    let filter = main.shape.filter;
    if main.scans > 0 && filter.range_bits_per_key.is_none() && !workload.data.by_partition() {
        let note = match filter.prefix {
            Some(_) => "Only scans within one prefix asked a filter; --range-bits covers the rest.",
            None => "No scan asked a filter: that takes --range-bits, or a prefix rule.",
        };
        notes.push(note.to_owned());
    }
    if main.on.cache_hits > 0 {
        notes.push("A block that the cache held is no block read, so less is left to save.".into());
    }
    if let Some(share) = kernel::share_spent_waiting().filter(|&share| share > BUSY_SHARE) {
        notes.push(format!(
            "The machine was busy: this run waited for a processor {} of the time. That can skew \
             times beyond their intervals, but not counts.",
            percent(share)
        ));
    }
    if measured.iter().any(|measured| measured.have_trees_differed) {
        notes.push("The two sides did not flush and merge alike, so their trees differed.".into());
    }
    notes
}
