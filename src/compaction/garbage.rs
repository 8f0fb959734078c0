//! Reclaiming the space of *garbage*: entries and values that no reader can see.
//!
//! A table that range tombstones cover is dropped unread. For all other garbage there is one score:
//! the bytes that would come back, over the bytes that would be written. It is worked out for
//! rewriting each table in place, along with its values in the blob files that have the most
//! garbage for their live bytes, and for a flush of all keyspaces' memtables. The best score wins,
//! if it is high enough. Bytes are estimated from the samples of each table and memtable
//! (`samples.rs`): each sample is one entry, with its sizes scaled up to stand for many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Job, Reason, stripe_of};
use crate::error::Result;
use crate::filter::key_hash;
use crate::format::{ReadPoint, Sequence, Time};
use crate::options::Compaction;
use crate::read::SuperVersion;
use crate::samples::{self, CheckedSamples, Sample, Sampler};
use crate::table::block::read_entries;
use crate::table::{LiveTable, footer};
use crate::version::Version;
use crate::wal::RECORDS_OFFSET;

/// An idle store acts on this score, which leaves at most a quarter as much garbage as live data.
const IDLE_SCORE: f64 = 0.25;
/// A store that is taking writes waits for this score, because its usual compactions will clear much garbage anyway.
const BUSY_SCORE: f64 = 1.0;
/// While a whole store has less garbage than this, it rewrites only what is nearly all garbage, and only
/// when it is idle.
const LITTLE_GARBAGE_BYTES: f64 = (1 << 20) as f64;
const LITTLE_GARBAGE_SCORE: f64 = 4.0;
/// In an idle store, a flush counts as writing this much more than it does, for its syncs and its new run.
const FLUSH_OVERHEAD_BYTES: f64 = (64 << 10) as f64;
/// One job empties at most this many blob files. More would keep other compactions waiting.
const MAX_BLOB_FILES: usize = 16;

/// Something that the compaction thread could do next.
pub(crate) enum Work {
    Flush,
    Compact(Arc<Version>, Job),
}

/// A job that drops the tables which lie wholly under range tombstones that every reader sees.
pub(crate) fn covered_tables(version: &Version, oldest_reader: Sequence) -> Option<Job> {
    let tombstones = &version.range_tombstones;
    if tombstones.is_empty() {
        return None;
    }
    let mut inputs = Vec::new();
    for (run, at, table) in version.indexed_tables() {
        let keys = [table.first_key(), table.last_key()];
        if tombstones.cover_all(keys, table.properties.newest, oldest_reader) {
            inputs.push((run, at..at + 1));
        }
    }
    (!inputs.is_empty()).then_some(Job { inputs, reason: Reason::Covered })
}

#[derive(Clone, Copy, Default)]
struct Score {
    freed: f64,
    written: f64,
}

impl Score {
    /// Adds what a sample stands for. A live value in a blob file does not count as written.
    fn add(&mut self, sample: &Sample, is_dead: bool) {
        if is_dead {
            self.freed += sample.inline_bytes as f64 + sample.blob_bytes as f64;
        } else {
            self.written += sample.inline_bytes as f64;
        }
    }

    fn value(self) -> f64 {
        self.freed / (self.written + 1.0)
    }
}

/// Scores the ways to free space in a store, as its keyspaces are added one by one.
pub(crate) struct GarbageSurvey<'a> {
    /// The [`ReadPoint`] of each live snapshot, oldest first, and then that of the present. Each
    /// ends a snapshot stripe: see `CompactionIterator` in `mod.rs`.
    stripes: &'a [ReadPoint],
    is_idle: bool,
    min_score: f64,
    /// What a flush would free outside the log, and what it would write.
    flush: Score,
    /// Whether any keyspace that is compacted at all has unflushed writes.
    has_memtable: bool,
    candidates: Vec<(Score, Work)>,
    /// When the next of the sampled values expires, and so becomes garbage.
    pub next_deadline: Option<Time>,
}

impl<'a> GarbageSurvey<'a> {
    pub fn new(stripes: &'a [ReadPoint], is_idle: bool) -> Self {
        Self {
            stripes,
            is_idle,
            min_score: if is_idle { IDLE_SCORE } else { BUSY_SCORE },
            flush: Score::default(),
            has_memtable: false,
            candidates: Vec::new(),
            next_deadline: None,
        }
    }

    /// The work with the best score, if that is high enough. `log_bytes` is the length of the log
    /// that takes writes, and `memtable_bytes` is the capacity of its memtables.
    pub fn best_work(mut self, log_bytes: u64, memtable_bytes: usize) -> Option<Work> {
        if self.has_memtable {
            // A flush frees the whole log, but for the part that it writes again.
            let freed = self.flush.freed + (log_bytes as f64 - self.flush.written).max(0.0);
            // A busy store will soon flush anyway, so an early flush must free a memtable's worth.
            let early_bytes = if self.is_idle { 0.0 } else { memtable_bytes as f64 };
            let written = self.flush.written + FLUSH_OVERHEAD_BYTES.max(early_bytes);
            self.candidates.push((Score { freed, written }, Work::Flush));
        }
        if self.candidates.iter().map(|(score, _)| score.freed).sum::<f64>() < LITTLE_GARBAGE_BYTES
        {
            self.min_score = if self.is_idle { LITTLE_GARBAGE_SCORE } else { f64::INFINITY };
        }
        let candidates = self.candidates.into_iter().map(|(score, work)| (score.value(), work));
        let (score, work) = candidates.max_by(|a, b| a.0.total_cmp(&b.0))?;
        (score >= self.min_score).then_some(work)
    }

    pub fn add_memtable(&mut self, view: &SuperVersion) {
        let is_compacted = view.version.settings.compaction != Compaction::Off;
        self.has_memtable |= is_compacted && !view.memtables[0].is_empty();
        for sample in view.memtables[0].samples() {
            let has_older = || view.version.may_contain(0, &sample.key);
            if is_compacted
                && (self.is_hidden_by_memtable(&sample, view)
                    || self.is_expired_or_needless(&sample, has_older))
            {
                self.flush.freed += sample.blob_bytes as f64;
            } else {
                self.flush.add(&sample, false);
            }
        }
    }

    /// Scores rewriting each table of a keyspace.
    pub fn add_tables(&mut self, view: &SuperVersion) {
        let version = &view.version;
        let blob_files = self.deadest_blob_files(version);
        let newest = version.newest();
        let all_bytes = version.bytes() as f64;
        for (run, at, table) in version.indexed_tables() {
            // A table that can't be read is left to `verify`. An estimate must never stop writes.
            let Ok([mut score, after_flush]) = self.score_table(view, run, table, newest) else {
                continue;
            };
            if after_flush.value() >= self.min_score {
                self.flush.freed += after_flush.freed - score.freed;
            }
            // A set of range tombstones can go once all the tables under it are rewritten, so each
            // of those frees a share of it.
            for set in &version.range_tombstones.0 {
                if set.newest() <= self.stripes[0].sequence
                    && table.predates(set.newest())
                    && set.overlaps(table.first_key(), table.last_key())
                {
                    score.freed += set.bytes as f64 * table.file.len as f64 / all_bytes;
                }
            }
            // A table frees its share of a mostly dead blob file by moving its own values out.
            let mut emptied = BTreeSet::new();
            for (number, &used) in &table.properties.blob_bytes {
                if let Some(file_score) = blob_files.get(number) {
                    score.freed += used as f64 * file_score;
                    score.written += used as f64;
                    emptied.insert(*number);
                }
            }
            let job = Job::one_table(run, at, Reason::Garbage(emptied));
            self.candidates.push((score, Work::Compact(version.clone(), job)));
        }
    }

    /// Scores rewriting a table now, and after the memtable has been flushed. `newest` is the
    /// sequence of the newest write in any table.
    fn score_table(
        &mut self,
        view: &SuperVersion,
        run: usize,
        table: &LiveTable,
        newest: Sequence,
    ) -> Result<[Score; 2]> {
        let version = &view.version;
        let mut cached = table.samples.lock();
        let checked = match &mut *cached {
            Some(checked) => checked,
            none => {
                let samples = load_samples(table)?.into_iter().map(|each| (each, None)).collect();
                none.insert(CheckedSamples { samples, checked_through: 0 })
            }
        };
        // The table itself may hold a newer entry of a key, if it was written under a snapshot.
        let newer_runs = 0..run + usize::from(table.properties.entries > table.properties.keys);
        for (sample, overwritten_at) in &mut checked.samples {
            if overwritten_at.is_none() && checked.checked_through < newest {
                let after = sample.sequence.max(checked.checked_through);
                *overwritten_at =
                    version.find_newer(newer_runs.clone(), &sample.key, after, Sequence::MAX)?;
            }
        }
        checked.checked_through = newest;

        let [mut now, mut after_flush] = [Score::default(); 2];
        for (sample, overwritten_at) in &checked.samples {
            let stripe_end = stripe_of(self.stripes, sample.sequence).sequence;
            let has_older = || version.has_older(run, &sample.key).unwrap_or(true);
            let is_dead = overwritten_at.is_some_and(|newer| newer <= stripe_end)
                || version.range_tombstones.deleted_at(&sample.key, stripe_end) > sample.sequence
                || self.is_expired_or_needless(sample, has_older);
            now.add(sample, is_dead);
            after_flush.add(sample, is_dead || self.is_hidden_by_memtable(sample, view));
        }
        Ok([now, after_flush])
    }

    /// Whether the sample has expired for every reader, or is a tombstone with nothing left to hide.
    fn is_expired_or_needless(&mut self, sample: &Sample, has_older: impl Fn() -> bool) -> bool {
        let Some(deadline) = sample.deadline else {
            let is_seen_by_all = sample.sequence <= self.stripes[0].sequence;
            return sample.is_tombstone && is_seen_by_all && !has_older();
        };
        if self.stripes.last().is_some_and(|present| present.time < deadline) {
            self.next_deadline = Some(self.next_deadline.unwrap_or(Time::MAX).min(deadline));
        }
        deadline <= stripe_of(self.stripes, sample.sequence).time
    }

    /// Whether the memtable overwrites or deletes the sample, with no snapshot in between.
    fn is_hidden_by_memtable(&self, sample: &Sample, view: &SuperVersion) -> bool {
        let Sample { key, sequence, .. } = sample;
        let memtable = &view.memtables[0];
        let stripe_end = stripe_of(self.stripes, *sequence).sequence;
        let written_at = memtable.get(key, key_hash(key), stripe_end, |entry| entry.sequence);
        written_at.unwrap_or(0).max(memtable.range_deleted_at(key, stripe_end)) > *sequence
    }

    /// The blob files to empty, each with its dead bytes over its live ones. They are the deadest,
    /// and only as many as bring the keyspace's files as a whole under the minimum score.
    fn deadest_blob_files(&self, version: &Version) -> BTreeMap<u64, f64> {
        let mut files = Vec::new();
        let mut excess_bytes = 0.0;
        for (number, (file, used)) in version.blob_files() {
            let dead = file.len().saturating_sub(RECORDS_OFFSET as u64).saturating_sub(used);
            files.push((number, Score { freed: dead as f64, written: used as f64 }));
            excess_bytes += dead as f64 - self.min_score * used as f64;
        }
        files.sort_by(|a, b| b.1.value().total_cmp(&a.1.value()));
        let mut deadest = BTreeMap::new();
        for (number, score) in files.into_iter().take(MAX_BLOB_FILES) {
            if excess_bytes > 0.0 {
                excess_bytes -= score.freed;
                deadest.insert(number, score.value());
            }
        }
        deadest
    }
}

/// Reads a table's samples. A table of one block has none, and nor has a table from before format
/// version 3, so some of its blocks are sampled now.
fn load_samples(table: &LiveTable) -> Result<Vec<Sample>> {
    const MAX_BLOCKS: usize = 128;
    if let Some(samples) = table.footer.decode_any(&table.file, footer::SAMPLES, samples::decode)? {
        return Ok(samples);
    }
    let (mut sampler, count) = (Sampler::default(), table.index.block_count());
    let blocks = (0..count).step_by(count.div_ceil(MAX_BLOCKS));
    let scale = count as f64 / blocks.len() as f64;
    for block in blocks {
        let block = read_entries(&table.file, table.index.frame(block))?;
        block.entries().for_each(|entry| sampler.add(entry, key_hash(entry.key)));
    }
    Ok(sampler.finish(scale))
}
