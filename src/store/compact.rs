//! Running compactions: the one that is due next in any keyspace, and those that the user asks for.
//!
//! *Required* work keeps the sorted runs few, and drops tables that range tombstones cover.
//! *Optional* work reclaims space, or speeds up scans. A manual compaction *reserves* the runs that
//! exist when it starts, and background compactions leave reserved runs alone.

use std::io::ErrorKind;
use std::iter::once_with;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::install::Cause;
use super::{Keyspace, Store};
use crate::compaction::{GarbageSurvey, Job, Picker, Reason, Work, covered_tables};
use crate::counters::Counter;
use crate::error::{Error, Result};
use crate::format::{Bounds, Time};
use crate::options::{Background, Compaction};
use crate::read::{MIN_WASTED_READS, SuperVersion};
use crate::version::Version;

/// A compaction gives up rather than leave less of the disk free than this, which the log may need.
const MIN_FREE_BYTES: u64 = 4 << 20;
/// A compaction that writes less than this goes on all the same: it may be what frees the disk.
const SMALL_COMPACTION_BYTES: u64 = 1 << 20;
/// One job of a manual compaction reads at most this many runs, which bounds its memory.
const MAX_MANUAL_RUNS: usize = 256;
/// Scans can trigger a flush only if the memtable is larger than its keyspace's tables divided by
/// this. Seeking in a smaller memtable is cheap.
const LARGE_MEMTABLE_SHARE: u64 = 32;

/// What came of looking for a compaction.
#[derive(PartialEq)]
pub(crate) enum Progress {
    Made,
    /// Nothing is due now. The time, if any, is when more values will expire and become garbage.
    NothingUntil(Option<Time>),
}

impl Store {
    /// Runs one compaction that is due, or a flush that clears the way for one. A compaction that
    /// finds the disk full leaves nothing behind, and the next candidate is tried. If none fits,
    /// the disk-full error is returned, and the store is not poisoned.
    pub fn compact_next(&self, is_idle: bool) -> Result<Progress> {
        let mut next_keyspace = self.locks.compaction.lock();
        self.check_writable()?;
        self.or_poison(self.rebalance_filters())?;
        let mut keyspaces = self.keyspaces();
        let first = keyspaces.partition_point(|keyspace| keyspace.id() < *next_keyspace);
        keyspaces.rotate_left(first);

        // Writers may be waiting for fewer runs, so every keyspace's required work comes first.
        let required = keyspaces.iter().filter_map(|keyspace| self.required_work(keyspace));
        let mut next_deadline = None;
        let optional = once_with(|| self.optional_work(&keyspaces, is_idle, &mut next_deadline));
        let mut disk_full = None;
        let mut has_run = false;
        for work in required.chain(optional.flatten()) {
            match self.run_work(work, &keyspaces, &mut next_keyspace) {
                Err(error) if self.failure.get().is_none() => disk_full = Some(error),
                result => has_run = result?,
            }
            if has_run {
                break;
            }
        }
        // Writers who wait for a compaction that does not fit go on without it.
        self.writer.lock().is_disk_full = disk_full.is_some();
        self.changed.notify_all();
        match disk_full {
            _ if has_run => Ok(Progress::Made),
            Some(error) => Err(error),
            None => Ok(Progress::NothingUntil(next_deadline)),
        }
    }

    /// Picks a job that drops the tables which range tombstones cover, or else one that keeps the
    /// runs few.
    fn required_work(&self, keyspace: &Keyspace) -> Option<Work> {
        let (version, unreserved) = keyspace.unreserved_runs();
        let oldest_reader = self.snapshot_stripes()[0].sequence;
        let is_reserved = unreserved < version.runs.len();
        let covered = if is_reserved { None } else { covered_tables(&version, oldest_reader) };
        let runs = &version.runs[..unreserved];
        let picker = Picker { runs, table_bytes: self.table_bytes(&version) };
        let job = covered.or_else(|| picker.pick(version.settings.compaction))?;
        Some(Work::Compact(version, job))
    }

    /// Picks the work that best reclaims space, and then the work from [`Self::work_for_scans`].
    /// Also sets `next_deadline` to when more values will expire.
    fn optional_work(
        &self,
        keyspaces: &[Arc<Keyspace>],
        is_idle: bool,
        next_deadline: &mut Option<Time>,
    ) -> Vec<Work> {
        if self.is_closing.load(Relaxed) {
            return Vec::new();
        }
        let stripes = self.snapshot_stripes();
        let mut survey = GarbageSurvey::new(&stripes, is_idle);
        let mut for_scans = None;
        for keyspace in keyspaces {
            // As in `unreserved_runs`, the reservation has to be read before the version.
            let is_reserved = keyspace.reserved_through.load(Acquire) > 0;
            let view = keyspace.view.load_full();
            survey.add_memtable(&view);
            let is_off = view.version.settings.compaction == Compaction::Off;
            if is_off || is_reserved || keyspace.has_damage.load(Relaxed) {
                continue;
            }
            survey.add_tables(&view);
            // Without threads, the same writes must give the same tables, whatever was read.
            if for_scans.is_none() && self.options.background == Background::Threads {
                for_scans = self.work_for_scans(&view);
            }
        }
        *next_deadline = survey.next_deadline;
        let log_bytes = self.writer.lock().logs[0].log.len();
        let for_space = survey.best_work(log_bytes, self.options.memtable_bytes);
        for_space.into_iter().chain(for_scans).collect()
    }

    /// Picks a flush or a compaction if scans of `view` have wasted enough reads to justify one,
    /// like LevelDB's seek compaction. `read/scan_outcome.rs` counts those reads.
    fn work_for_scans(&self, view: &SuperVersion) -> Option<Work> {
        let SuperVersion { memtables, version, wasted_reads: wasted, .. } = view;
        let is_large = memtables[0].content_bytes() as u64 * LARGE_MEMTABLE_SHARE > version.bytes();
        let is_unchanged = wasted.last_write.load(Relaxed) == memtables[0].last_sequence();
        if is_large && is_unchanged && wasted.in_memtable.load(Relaxed) >= MIN_WASTED_READS {
            return Some(Work::Flush);
        }
        let reads = Some(wasted.in_runs.load(Relaxed)).filter(|&n| n >= MIN_WASTED_READS)?;
        let picker = Picker { runs: &version.runs, table_bytes: self.table_bytes(version) };
        Some(Work::Compact(version.clone(), picker.for_scans(reads)?))
    }

    /// Returns false if the work was given up. An error in a compaction poisons the store, which
    /// stops all writes, with two exceptions. A full disk before the install is only returned.
    /// Corruption met by an optional compaction only ends the keyspace's optional compactions.
    fn run_work(&self, work: Work, keyspaces: &[Arc<Keyspace>], turn: &mut u64) -> Result<bool> {
        let Work::Compact(version, job) = work else { return self.flush_early().map(|()| true) };
        let id = version.keyspace.id;
        let keyspace = keyspaces.iter().find(|each| each.id() == id).expect("it gave the work");
        *turn = id + 1;
        let is_optional = matches!(job.reason, Reason::Garbage(_) | Reason::Scans);
        match self.run_job(keyspace, &job, &version) {
            Err(error) if error.is_disk_full() || self.failure.get().is_some() => Err(error),
            Err(error @ Error::Corruption { .. }) if is_optional => {
                log::error!("space in a damaged keyspace is no longer won back: {error}");
                keyspace.has_damage.store(true, Relaxed);
                Ok(true)
            }
            result => self.or_poison(result),
        }
    }

    /// Runs a job and installs its output. Returns false if the job was given up, because the store
    /// is closing or the keyspace was dropped.
    pub fn run_job(&self, keyspace: &Keyspace, job: &Job, version: &Version) -> Result<bool> {
        let folder = self.folder();
        let may_go_on = |written_bytes| {
            let is_large = written_bytes >= SMALL_COMPACTION_BYTES;
            if is_large && folder.free_bytes().is_some_and(|free| free < MIN_FREE_BYTES) {
                let cause = ErrorKind::StorageFull.into();
                return Err(Error::io("compact tables in", &folder.path, cause));
            }
            Ok(!self.is_closing.load(Relaxed) && !keyspace.view.load().version.is_dropped)
        };
        let stripes = self.snapshot_stripes();
        let mut output = self.new_output(version, self.table_bytes(version));
        let (tables, written_bytes) = match job.trivial_output(&version.runs, output.table_bytes) {
            Some(tables) => (tables, 0),
            None if job.run(version, &stripes, &mut output, may_go_on)? => output.finish()?,
            None => return Ok(false),
        };
        version.context.counters.add(Counter::CompactionBytes, written_bytes);
        self.install(vec![(keyspace.id(), job.change(&version.runs, tables))], Cause::Other)?;
        version.context.counters.add(Counter::Compactions, 1);
        Ok(true)
    }

    /// The target size of a compaction's output tables: a memtable's size, or 1/1024 of the
    /// keyspace if that is more, but always from 4 KiB to 64 MiB.
    pub(super) fn table_bytes(&self, version: &Version) -> u64 {
        let blob_bytes = version.tables().map(|table| table.blob_bytes());
        let bytes = blob_bytes.fold(version.bytes(), u64::saturating_add);
        (self.options.memtable_bytes as u64).max(bytes / 1024).clamp(4 << 10, 64 << 20)
    }

    /// Moves the memory of adaptive filters to the tables where look-ups miss most
    /// (`filter/budget.rs`). Nothing on disk changes.
    pub(super) fn rebalance_filters(&self) -> Result<()> {
        for keyspace in self.keyspaces() {
            if keyspace.version().settings.filter.adaptive {
                self.update_in_memory(&keyspace, Version::with_rebalanced_filters)?;
            }
        }
        Ok(())
    }

    /// Compacts all of the keyspace's entries in `range` into one run.
    pub fn compact_range(&self, keyspace: &Keyspace, range: &Bounds) -> Result<()> {
        let mut has_more = !range.is_empty();
        self.run_manual_jobs(keyspace, |version, first_reserved| {
            let job = Job::manual(&version.runs, first_reserved, range.clone());
            let mut job = job.filter(|_| has_more)?;
            has_more = job.inputs.len() > MAX_MANUAL_RUNS;
            job.inputs.truncate(MAX_MANUAL_RUNS);
            Some(job)
        })
    }

    /// Rewrites each table by itself, with the present settings. Each stays in its run.
    pub fn rewrite_tables(&self, keyspace: &Keyspace) -> Result<()> {
        let mut first_new = None;
        self.run_manual_jobs(keyspace, |version, first_reserved| {
            let first_new = *first_new.get_or_insert_with(|| self.next_file.load(Relaxed));
            let mut reserved = version.indexed_tables().filter(|&(run, ..)| run >= first_reserved);
            let (run, at, _) = reserved.find(|(.., table)| table.number < first_new)?;
            Some(Job::one_table(run, at, Reason::NewSettings))
        })
    }

    /// Flushes, reserves the keyspace's runs, and runs the jobs that `next_job` picks, given the
    /// index of the first reserved run. Newer runs go on being compacted in the background, so
    /// writers are not held back.
    fn run_manual_jobs(
        &self,
        keyspace: &Keyspace,
        mut next_job: impl FnMut(&Version, usize) -> Option<Job>,
    ) -> Result<()> {
        keyspace.version().check_not_dropped()?;
        self.flush()?;
        let _manual = self.locks.manual_compaction.lock();
        let compacting = self.locks.compaction.lock();
        keyspace.reserved_through.store(keyspace.version().newest(), Release);
        scopeguard::defer! {
            keyspace.reserved_through.store(0, Release);
            self.wake_compaction_thread();
        }
        // Reserved runs don't count towards a write stall, so wake the stalled writers. Taking the
        // write lock first ensures that none misses the notification.
        drop((self.writer.lock(), compacting));
        self.changed.notify_all();
        loop {
            let (version, first_reserved) = keyspace.unreserved_runs();
            let Some(job) = next_job(&version, first_reserved) else { break };
            match self.run_job(keyspace, &job, &version) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if error.is_disk_full() => return Err(error),
                Err(error) => return self.or_poison(Err(error)),
            }
        }
        keyspace.version().check_not_dropped()
    }
}
