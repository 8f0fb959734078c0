//! Measures one store with one script: a pass to count, and then passes to time.

use anyhow::Result;
use skipstone::{ReadMode, Stats};

use super::data::Data;
use super::elastic;
use super::pass::{Pass, Seen, SideSeen};
use super::results::{Experiment, Measurement, Rates, Side, TablesRead};
use super::script::Script;
use super::statistics::{ROUNDS, Ratio, mean, quantile};
use super::store::{Handle, Store, Tuning};
use super::turn::Manner;
use crate::commands::settings;

/// A cold read takes some fifty warm ones, and an eviction comes before each look-up.
const COLD_ROUND_READS: u64 = 4_000;
const COLD_ROUND_LOOKUPS: u64 = 800;
const FEWEST_ROUND_LOOKUPS: u64 = 4;
const SHORT_ROUND_LOOKUPS: u64 = 50;
const MOST_ROUND_LOOKUPS: u64 = 50_000;

#[derive(Clone, Copy)]
pub struct Method {
    pub tuning: Tuning,
    pub threads: usize,
    pub cold: bool,
    /// Whether to measure with filters off too.
    pub compare: bool,
    /// A warm round has as many look-ups as take this many block reads on the slower side.
    pub round_reads: u64,
}

struct Session<'a> {
    method: Method,
    store: &'a Store,
    script: &'a Script,
}

impl Method {
    pub fn measure(
        self,
        experiment: Experiment,
        data: &Data,
        store: &Store,
        script: &Script,
    ) -> Result<Measurement> {
        let session = Session { method: self, store, script };
        let sides = session.open()?;
        let manner = Manner { counts_tables: data.by_partition(), ..Manner::ALONE };
        let counted = session.pass("Counting reads", &sides, manner, script.lookups);
        let counted = counted.run(script.requests())?;
        // A pass that writes uses its stores up.
        let sides = (!script.changes_the_store).then_some(sides);

        let reads = counted.sides.iter().map(|side| side.counts.block_reads).fold(1, u64::max);
        let lookups_for = |round_reads: u64, most: u64| {
            let fewest = FEWEST_ROUND_LOOKUPS * self.threads as u64;
            // Past a few times over, the same look-ups teach nothing more.
            let most = most.min((script.lookups / 4).max(SHORT_ROUND_LOOKUPS));
            (round_reads * script.lookups / reads).min(most).max(fewest)
        };
        let time = |lookups, is_cold| session.time(sides.as_deref(), lookups, is_cold);
        let is_timed_already = script.changes_the_store && self.threads == 1;
        let warm = (!is_timed_already)
            .then(|| time(lookups_for(self.round_reads, MOST_ROUND_LOOKUPS), false))
            .transpose()?;
        let cold = self
            .cold
            .then(|| time(lookups_for(COLD_ROUND_READS, COLD_ROUND_LOOKUPS), true))
            .transpose()?;
        let warm = warm.as_ref().unwrap_or(&counted);
        Ok(session.measurement(experiment, data, &counted, warm, cold.as_ref()))
    }
}

impl Session<'_> {
    fn open(&self) -> Result<Vec<Handle>> {
        let will_write = self.script.changes_the_store || self.store.shape.filter.adaptive;
        let sides = [true, false].into_iter().take(1 + usize::from(self.method.compare));
        sides.map(|filters| self.store.open(filters, self.method.tuning, will_write)).collect()
    }

    fn pass<'a>(
        &self,
        title: &'static str,
        sides: &'a [Handle],
        manner: Manner,
        lookups: u64,
    ) -> Pass<'a> {
        let (writes, adapts) = (self.script.changes_the_store, self.store.shape.filter.adaptive);
        Pass { title, sides, manner, lookups, writes, adapts }
    }

    /// Times about so many look-ups in each round: on the stores as they are, or with none, in
    /// another pass over all the requests.
    fn time(&self, sides: Option<&[Handle]>, lookups: u64, is_cold: bool) -> Result<Seen> {
        let title = if is_cold { "Timing cold look-ups" } else { "Timing look-ups" };
        let manner = |one_in: u64| Manner {
            threads: self.method.threads,
            cold_one_in: is_cold.then_some(one_in),
            counts_tables: false,
        };
        let Some(sides) = sides else {
            let (sides, all) = (self.open()?, self.script.lookups);
            let manner = manner(all.div_ceil(lookups * ROUNDS));
            return self.pass(title, &sides, manner, all).run(self.script.requests());
        };
        let sample = self.script.thinned(lookups * ROUNDS)?;
        let lookups = lookups.min(sample.len());
        let rounds = (0..ROUNDS).flat_map(|round| sample.spaced(lookups, round));
        self.pass(title, sides, manner(1), lookups * ROUNDS).run(rounds)
    }

    fn measurement(
        &self,
        experiment: Experiment,
        data: &Data,
        counted: &Seen,
        warm: &Seen,
        cold: Option<&Seen>,
    ) -> Measurement {
        let Self { script, store, method } = *self;
        let side = |at: usize| {
            let SideSeen { counts, tables_read, .. } = counted.sides.get(at)?;
            let is_by_pread = method.tuning.read_mode == ReadMode::Pread;
            Some(Side {
                kernel_reads: counts.kernel_reads.filter(|_| is_by_pread),
                unfiltered_misses: counts.unfiltered_misses.filter(|_| !data.by_partition()),
                tables_read: spread(tables_read.clone()),
                warm: warm.sides[at].times.summary(),
                cold: cold.map(|cold| cold.sides[at].times.summary()),
                ..counts.clone()
            })
        };
        let (on, off) = (side(0).unwrap_or_default(), side(1).unwrap_or_default());
        let speedup = |seen: &Seen| Ratio::of(&seen.sides.get(1)?.times, &seen.sides[0].times);

        let (filter, trees) = (store.shape.filter, &counted.trees[..]);
        let end = &trees[trees.len() - 1];
        let mean_of = |figure: fn(&Stats) -> Option<f64>| mean(trees.iter().filter_map(figure));
        let entries = mean_of(|tree| Some(tree.by_run.iter().map(|run| run.keys as f64).sum()));
        let mean_filter_bytes = mean_of(|tree| Some(tree.filter_bytes as f64)).unwrap_or(0.0);
        let keys: Vec<_> = trees.iter().map(keys_by_run).collect();
        let probes = on.false_positives + on.filter_skips;
        let rate = (probes > 0).then(|| on.false_positives as f64 / probes as f64);
        Measurement {
            experiment,
            shape: store.shape,
            filter: filter.kind,
            bits_per_key: settings::bits_per_key(filter),
            range_bits_per_key: filter.range_bits_per_key,
            adaptive: filter.adaptive,
            compaction: store.shape.compaction,
            tables: end.tables,
            runs: end.runs,
            mean_runs: mean_of(|tree| Some(tree.runs as f64)).unwrap_or(0.0),
            rows: data.rows.max(data.keys) as u64,
            keys: data.keys as u64,
            lookups: script.lookups,
            scans: script.scans,
            found: counted.found,
            never_stored: counted.never_stored,
            writes: script.writes,
            deletes: script.deletes,
            memtable_bytes: script.changes_the_store.then_some(method.tuning.memtable_bytes as u64),
            flushes: end.flushes,
            compactions: end.compactions,
            write_amplification: end.write_amplification().or(store.write_amplification),
            saved_reads: method.compare.then(|| off.block_reads.saturating_sub(on.block_reads)),
            speedup: speedup(warm),
            cold_speedup: cold.and_then(speedup),
            filter_bytes: end.filter_bytes,
            mean_filter_bytes,
            filter_bits_per_row: entries
                .filter(|&it| it > 0.0)
                .map(|it| 8.0 * mean_filter_bytes / it),
            index_bytes: end.index_bytes,
            false_positive_rate: Rates {
                measured: rate,
                predicted: mean_of(Stats::predicted_false_positive_rate),
            },
            predicted_elastic_gain: elastic::gain(filter, &keys),
            on,
            off,
            trees: keys,
            have_trees_differed: counted.have_trees_differed,
        }
    }
}

fn keys_by_run(tree: &Stats) -> Vec<u64> {
    tree.by_run.iter().map(|run| run.keys).filter(|&keys| keys > 0).collect()
}

fn spread(mut tables_read: Vec<u64>) -> Option<TablesRead> {
    tables_read.sort_unstable();
    let [p50, p99] = [0.5, 0.99].map(|share| quantile(&tables_read, share));
    Some(TablesRead { mean: mean(tables_read.iter().map(|&tables| tables as f64))?, p50, p99 })
}

#[cfg(test)]
mod tests {
    use skipstone::{Compaction, FilterPolicy};

    use super::super::data::Style;
    use super::super::request::{Op, Request};
    use super::super::store::Shape;
    use super::*;

    const TUNING: Tuning =
        Tuning { memtable_bytes: 1 << 20, cache_bytes: 0, read_mode: ReadMode::Pread };

    fn fill(data: &Data, dir: &tempfile::TempDir) -> Store {
        let shape =
            Shape { flushes: 2, filter: FilterPolicy::default(), compaction: Compaction::Off };
        Store::fill(data, shape, TUNING, dir.path()).unwrap()
    }

    #[test]
    fn a_wrong_answer_stops_the_run() {
        let dir = tempfile::tempdir().unwrap();
        let method =
            Method { tuning: TUNING, threads: 1, cold: false, compare: true, round_reads: 1 };
        for (style, op) in [(Style::Random, Op::Get), (Style::Partitions, Op::Prefix)] {
            let data = Data::generate(style, 10, 8, 1);
            let store = fill(&data, &dir);
            let found = |answered_by: &Data| {
                let mut lookups = [Request::new(data.lookup_key(3), op.clone())];
                answered_by.answer(&mut lookups);
                let script = Script::record(dir.path(), lookups.into_iter().map(Ok))?;
                method.measure(Experiment::Main, &data, &store, &script).map(|it| it.found)
            };
            assert_eq!(found(&data).unwrap(), 1);
            let error = found(&Data::generate(style, 10, 9, 1)).unwrap_err();
            assert!(error.to_string().contains("wrong answer"), "{error}");
        }
    }

    #[test]
    fn sides_that_disagree_stop_the_run() {
        let dir = tempfile::tempdir().unwrap();
        let stores = [8, 9].map(|bytes| fill(&Data::generate(Style::Random, 10, bytes, 1), &dir));
        let sides = stores.each_ref().map(|store| store.open(true, TUNING, false).unwrap());
        let manner = Manner::ALONE;
        let pass =
            Pass { title: "", sides: &sides, manner, lookups: 1, writes: false, adapts: false };
        let first = Request::new([], Op::Scan { end: None, rows: 1 });
        let error = pass.run([Ok(first)].into_iter()).err().unwrap();
        assert!(error.to_string().contains("wrong answer"), "{error}");
    }
}
