//! Runs requests against one store with filters on and off: one pass to count, then rounds to time.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use skipstone::{Db, FilterKind, Stats};

use super::data::{Request, thin};
use super::kernel::{self, Reads};
use super::progress;
use super::results::{Experiment, Measurement, Rates, Side, TablesRead, Timing};
use super::statistics::{Round, mean, quantile, summarise};
use super::store::{Handle, Store};

pub const ROUNDS: usize = 5;
/// A cold read takes some fifty warm ones, and an eviction comes before each request.
const COLD_ROUND_READS: usize = 10_000;
const COLD_ROUND_REQUESTS: usize = 2_000;
const MIN_ROUND_REQUESTS: usize = 10;

#[derive(Clone, Copy)]
pub struct Method {
    pub threads: usize,
    pub cold: bool,
    /// Whether to measure with filters off too.
    pub compare: bool,
    /// A warm round has as many requests as take this many block reads on the slower side.
    pub round_reads: usize,
}

struct Session<'a> {
    store: &'a Store<'a>,
    requests: &'a [Request],
    method: Method,
    /// The settings of `with_filters` to measure.
    sides: &'a [bool],
    /// The one handle of all passes, unless they write.
    shared: Option<Handle>,
}

impl Method {
    pub fn measure(
        self,
        experiment: Experiment,
        store: &Store,
        requests: &[Request],
    ) -> Result<Measurement> {
        let lookups = requests.iter().filter(|request| !request.is_write);
        let found = lookups.clone().filter(|lookup| !lookup.values.is_empty()).count();
        let lookups = lookups.count();
        let handle = store.open(false)?;
        let tree = handle.db.stats();
        let session = Session {
            store,
            requests,
            method: self,
            sides: if self.compare { &[true, false] } else { &[true] },
            shared: (lookups == requests.len()).then_some(handle),
        };
        let mut sides = session.run()?.into_iter();
        let (on, off) = (sides.next().unwrap_or_default(), sides.next().unwrap_or_default());
        let probes = on.false_positives + on.filter_skips;
        let filtered = store.shape.filter != FilterKind::None;
        Ok(Measurement {
            experiment,
            filter: store.shape.filter,
            bits_per_key: if filtered { store.shape.bits_per_key } else { 0.0 },
            compaction: store.shape.compaction,
            tables: tree.tables,
            runs: tree.runs,
            rows: store.data.rows as u64,
            keys: store.data.keys as u64,
            lookups: lookups as u64,
            found: found as u64,
            writes: (requests.len() - lookups) as u64,
            saved_reads: self.compare.then(|| off.block_reads.saturating_sub(on.block_reads)),
            filter_bytes: tree.filter_bytes,
            index_bytes: tree.index_bytes,
            false_positive_rate: Rates {
                measured: (probes > 0).then(|| on.false_positives as f64 / probes as f64),
                predicted: tree.predicted_false_positive_rate(),
            },
            on,
            off,
            has_unfiltered_run: tree.by_run.iter().any(|run| run.filter_bytes == 0),
            keys_by_run: tree.by_run.iter().map(|run| run.keys).collect(),
        })
    }
}

impl Session<'_> {
    fn run(&self) -> Result<Vec<Side>> {
        let counted =
            self.sides.iter().map(|&filters| self.pass(filters, |db, _| self.count(db, filters)));
        let mut sides = counted.collect::<Result<Vec<_>>>()?;
        let most_reads = sides.iter().map(|side| side.block_reads as usize).fold(1, usize::max);
        let requests_for = |reads: usize| {
            (reads * self.requests.len() / most_reads).max(MIN_ROUND_REQUESTS * self.method.threads)
        };
        let warm = self.time(requests_for(self.method.round_reads), false)?;
        sides.iter_mut().zip(warm).for_each(|(side, warm)| side.warm = warm);
        if self.method.cold {
            let cold = self.time(requests_for(COLD_ROUND_READS).min(COLD_ROUND_REQUESTS), true)?;
            sides.iter_mut().zip(cold).for_each(|(side, cold)| side.cold = Some(cold));
        }
        Ok(sides)
    }

    fn pass<T>(&self, filters: bool, work: impl FnOnce(&Db, &Handle) -> Result<T>) -> Result<T> {
        let handle = match &self.shared {
            Some(handle) => handle,
            None => &self.store.open(true)?,
        };
        work(&handle.db.with_filters(filters), handle)
    }

    fn count(&self, db: &Db, filters: bool) -> Result<Side> {
        let message = format!("Counting reads with filters {}", if filters { "on" } else { "off" });
        let bar = progress::bar(message, self.requests.len());
        let before = db.stats();
        let mut tables_so_far = before.scan_runs_read;
        let mut tables_read = Vec::new();
        let ((), reads) = Reads::during(|| {
            bar.wrap_iter(self.requests.iter()).try_for_each(|request| {
                self.serve(db, request)?;
                if self.store.data.by_partition {
                    let earlier = std::mem::replace(&mut tables_so_far, db.stats().scan_runs_read);
                    tables_read.push(tables_so_far - earlier);
                }
                Ok(())
            })
        })?;
        let after = db.stats();
        let growth = |counter: fn(&Stats) -> u64| counter(&after) - counter(&before);
        tables_read.sort_unstable();
        Ok(Side {
            block_reads: growth(|stats| stats.block_reads + stats.scan_block_reads),
            kernel_reads: reads.map(|reads| reads.calls),
            range_skips: growth(|stats| stats.range_skips + stats.scan_range_skips),
            filter_skips: growth(|stats| stats.filter_skips + stats.scan_filter_skips),
            false_positives: growth(|stats| stats.false_positives + stats.scan_false_positives),
            unfiltered_misses: (!self.store.data.by_partition)
                .then(|| growth(|stats| stats.unfiltered_misses)),
            tables_read: self.store.data.by_partition.then(|| TablesRead {
                mean: mean(&tables_read),
                p50: quantile(&tables_read, 0.5),
                p99: quantile(&tables_read, 0.99),
            }),
            ..Side::default()
        })
    }

    /// The sides take turns on the same requests, so that a drift of the machine touches both.
    fn time(&self, requests_per_round: usize, cold: bool) -> Result<Vec<Timing>> {
        let message = if cold { "Timing cold look-ups" } else { "Timing look-ups" };
        let bar = progress::bar(message.to_owned(), ROUNDS);
        let mut rounds: Vec<Vec<Round>> = self.sides.iter().map(|_| Vec::new()).collect();
        for round in bar.wrap_iter(0..ROUNDS) {
            let requests = thin(self.requests, requests_per_round, round);
            for (&filters, rounds) in self.sides.iter().zip(&mut rounds) {
                rounds.push(self.pass(filters, |db, handle| {
                    if !cold {
                        kernel::preload(&handle.dir)?;
                    }
                    self.time_threads(db, &requests, cold.then_some(handle))
                })?);
            }
        }
        Ok(rounds.iter().map(|rounds| summarise(rounds)).collect())
    }

    fn time_threads(&self, db: &Db, requests: &[Request], cold: Option<&Handle>) -> Result<Round> {
        thread::scope(|scope| {
            let mut shares = requests.chunks(requests.len().div_ceil(self.method.threads));
            let own_share = shares.next().unwrap_or_default();
            let spawn = |share| {
                thread::Builder::new().spawn_scoped(scope, move || self.time_share(db, share, cold))
            };
            let threads = shares.map(spawn).collect::<Result<Vec<_>, _>>()?;
            let mut round = self.time_share(db, own_share, cold)?;
            for thread in threads {
                let share =
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                round.lookup_ns.extend(share.lookup_ns);
                round.elapsed = round.elapsed.max(share.elapsed);
                round.device_bytes = round.device_bytes.zip(share.device_bytes).map(|(a, b)| a + b);
            }
            Ok(round)
        })
    }

    fn time_share(&self, db: &Db, requests: &[Request], cold: Option<&Handle>) -> Result<Round> {
        let mut round = Round { lookup_ns: Vec::with_capacity(requests.len()), ..Round::default() };
        let ((), reads) = Reads::during(|| {
            // One request's end is the next one's start, so each pays for one reading of the clock.
            let mut start = Instant::now();
            for request in requests {
                if let Some(handle) = cold {
                    kernel::evict(&handle.dir)?;
                    start = Instant::now();
                }
                self.serve(db, request)?;
                let end = Instant::now();
                round.elapsed += end - start;
                if !request.is_write {
                    round.lookup_ns.push((end - start).as_nanos() as u64);
                }
                start = end;
            }
            Ok(())
        })?;
        Ok(Round { device_bytes: reads.map(|reads| reads.device_bytes), ..round })
    }

    /// Makes one request and checks its answer.
    fn serve(&self, db: &Db, Request { key, values, is_write }: &Request) -> Result<()> {
        progress::keep_going()?;
        let right = if *is_write {
            return Ok(db.put(key, &values[0])?);
        } else if self.store.data.by_partition {
            let found = db.prefix(key).map(|row| row.map(|(_, value)| value));
            found.collect::<Result<Vec<_>, _>>()? == *values
        } else {
            db.get(key)?.as_slice() == *values
        };
        ensure!(right, "the store gave a wrong answer for {key:?}; this is a bug in Skipstone");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use skipstone::Compaction;

    use super::super::data::Data;
    use super::super::store::Shape;
    use super::*;

    #[test]
    fn a_wrong_answer_stops_the_run() {
        let dir = tempfile::tempdir().unwrap();
        let (filter, compaction) = (FilterKind::Bloom, Compaction::Off);
        let shape = Shape { flushes: 2, filter, bits_per_key: 10.0, compaction };
        let method = Method { threads: 1, cold: false, compare: true, round_reads: 1 };
        for by_partition in [false, true] {
            let data = Data::generate(10, by_partition, 8, 1);
            let store = Store::build(&data, shape, dir.path()).unwrap();
            let mut lookups = data.lookups(vec![data.lookup_key(3)]);
            assert_eq!(method.measure(Experiment::Main, &store, &lookups).unwrap().found, 1);
            lookups[0].values[0] = "another".into();
            let error = method.measure(Experiment::Main, &store, &lookups).err().unwrap();
            assert!(error.to_string().contains("wrong answer"), "{error}");
        }
    }
}
