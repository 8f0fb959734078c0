//! The engines side by side, in alternating rounds.

use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::data::{Keys, Shape, VALUE_BYTES, mix};
use crate::engines::{Engine, Kind};
use crate::work::{self, micros_each};

const READ_ROUNDS: usize = 5;

type Sample = (Kind, f64);

struct Entrant {
    kind: Kind,
    engine: Box<dyn Engine>,
    dir: TempDir,
}

pub struct Race<'a> {
    pub dir: &'a Path,
    pub kinds: Vec<Kind>,
    pub fill_rounds: usize,
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

impl Race<'_> {
    pub fn print_header(&self) {
        let names: Vec<_> = self.kinds.iter().map(|kind| kind.name()).collect();
        println!("| Work | {} | Best peer ÷ Skipstone |", names.join(" | "));
        println!("|---|{}", "--:|".repeat(names.len() + 1));
    }

    /// Prints each engine's median. Less is better in every row.
    fn print_row(&self, label: &str, samples: &[Sample]) {
        let median_of = |kind: Kind| {
            let own: Vec<_> =
                samples.iter().filter(|sample| sample.0 == kind).map(|sample| sample.1).collect();
            (!own.is_empty()).then(|| median(own))
        };
        let cell = |figure: f64| {
            format!("{figure:.0$}", (2 - figure.log10().floor() as i32).max(0) as usize)
        };
        let cells: Vec<_> =
            self.kinds.iter().map(|&kind| median_of(kind).map_or("-".into(), cell)).collect();
        let peers =
            self.kinds.iter().filter(|kind| kind.is_peer()).filter_map(|&kind| median_of(kind));
        let ratio = peers.min_by(f64::total_cmp).zip(median_of(Kind::Skipstone));
        let ratio = ratio.map_or("-".into(), |(peer, ours)| format!("**{:.2}**", peer / ours));
        println!("| {label} | {} | {ratio} |", cells.join(" | "));
    }

    fn enter(&self, kind: Kind, compacts: bool) -> Result<Entrant> {
        let dir = tempfile::tempdir_in(self.dir)?;
        Ok(Entrant { kind, engine: kind.open(dir.path(), compacts)?, dir })
    }

    /// In each round every engine does the same `work`. Round 0 warms up, and is not counted.
    fn read_row<Q>(
        &self,
        label: &str,
        entrants: &[Entrant],
        prepare: impl Fn(usize) -> Q,
        work: impl Fn(&dyn Engine, &Q) -> Result<f64>,
    ) -> Result<()> {
        let mut samples = Vec::new();
        for round in 0..=READ_ROUNDS {
            let queries = prepare(round);
            for entrant in entrants {
                work::warm(entrant.dir.path())?;
                let micros = work(&*entrant.engine, &queries)?;
                samples.extend((round > 0).then_some((entrant.kind, micros)));
            }
        }
        self.print_row(label, &samples);
        Ok(())
    }

    fn get_row(
        &self,
        label: &str,
        entrants: &[Entrant],
        set: (Shape, u64),
        hits: bool,
        count: usize,
    ) -> Result<()> {
        let queries = |round| work::queries(set.0, set.1, hits, count, round);
        self.read_row(label, entrants, queries, |engine, keys| {
            work::gets(engine, &keys.slices(), hits)
        })
    }

    /// Stores whose `keys` are spread over so many tables that all overlap.
    fn overlapping(
        &self,
        shape: Shape,
        keys: u64,
        tables: u64,
    ) -> Result<(Vec<Entrant>, Vec<Sample>)> {
        let (mut entrants, mut fills) = (Vec::new(), Vec::new());
        // fjall halts writes at 30 overlapping runs.
        for &kind in self.kinds.iter().filter(|&&kind| kind != Kind::Fjall || tables < 30) {
            let entrant = self.enter(kind, false)?;
            let engine = &*entrant.engine;
            let write_table = |table| {
                work::fill(engine, shape, table * keys / tables..(table + 1) * keys / tables)?;
                engine.flush()
            };
            fills.push((
                kind,
                micros_each(keys as usize, || (0..tables).try_for_each(write_table))?,
            ));
            engine.settle()?;
            ensure!(
                engine.tables()? as u64 == tables,
                "{} made {} tables",
                kind.name(),
                engine.tables()?
            );
            entrants.push(entrant);
        }
        Ok((entrants, fills))
    }

    pub fn sixteen_tables(&self) -> Result<()> {
        let set @ (shape, keys) = (Shape::Random, 2_000_000);
        let (entrants, _) = self.overlapping(shape, keys, 16)?;
        self.get_row("Miss, 2M keys in 16 overlapping tables, µs", &entrants, set, false, 100_000)?;
        self.get_row("Hit, the same, µs", &entrants, set, true, 100_000)?;
        self.read_row(
            "Misses in batches of 64, the same, µs a key",
            &entrants,
            |round| work::queries(shape, keys, false, 128_000, round),
            |engine, keys| work::batched_misses(engine, &keys.slices()),
        )
    }

    pub fn thousand_tables(&self) -> Result<()> {
        let set @ (shape, keys) = (Shape::Random, 2_000_000);
        let (entrants, _) = self.overlapping(shape, keys, 1000)?;
        self.get_row("Miss, 2M keys in 1,000 overlapping tables, µs", &entrants, set, false, 5_000)
    }

    pub fn key_shapes(&self) -> Result<()> {
        for (name, shape) in
            [("48-byte common prefix", Shape::LongPrefix), ("8 to 72 bytes", Shape::MixedLength)]
        {
            let set = (shape, 2_000_000);
            let (entrants, fills) = self.overlapping(shape, set.1, 16)?;
            self.print_row(&format!("Put and flush, 2M keys, {name} (one round), µs"), &fills);
            self.get_row("Miss, the same in 16 tables, µs", &entrants, set, false, 100_000)?;
            self.get_row("Hit, the same, µs", &entrants, set, true, 100_000)?;
        }
        Ok(())
    }

    /// Fills a new store for each engine in each round, and gives the last round's.
    fn filled(&self, shape: Shape, keys: u64) -> Result<Vec<Entrant>> {
        let (mut fills, mut slowest_puts, mut amplifications) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut entrants = Vec::new();
        for _ in 0..self.fill_rounds {
            entrants.clear();
            for &kind in &self.kinds {
                let entrant = self.enter(kind, true)?;
                let written_before = work::kernel_figure("io", "wchar:")?;
                let micros = micros_each(keys as usize, || {
                    let slowest = work::fill(&*entrant.engine, shape, 0..keys)?;
                    slowest_puts.push((kind, slowest.as_secs_f64() * 1e3));
                    Ok(())
                })?;
                entrant.engine.flush()?;
                entrant.engine.settle()?;
                let written = work::kernel_figure("io", "wchar:")? - written_before;
                fills.push((kind, micros));
                amplifications.push((kind, written / (keys as f64 * (16 + VALUE_BYTES) as f64)));
                entrants.push(entrant);
            }
        }
        self.print_row("Fill with 5M random puts, µs", &fills);
        self.print_row("Its slowest put, ms", &slowest_puts);
        self.print_row("Its write amplification", &amplifications);
        Ok(entrants)
    }

    pub fn compacted(&self) -> Result<()> {
        let set @ (shape, keys) = (Shape::Random, 5_000_000);
        let entrants = self.filled(shape, keys)?;
        self.get_row(
            "Miss, those 5M keys, compacted by default, µs",
            &entrants,
            set,
            false,
            300_000,
        )?;
        self.get_row("Hit, the same, µs", &entrants, set, true, 100_000)?;

        let sorted = Keys::new(shape, 0..keys).sorted();
        let sorted = sorted.slices();
        let (seeks, rows) = (20_000, 10);
        let expected = |round: usize| {
            let starts = (round * seeks..(round + 1) * seeks)
                .map(|draw| mix(draw as u64) as usize % (sorted.len() - rows));
            starts.flat_map(|start| &sorted[start..start + rows]).copied().collect::<Vec<_>>()
        };
        self.read_row(
            "Seek and read 10, the same, µs",
            &entrants,
            expected,
            |engine, expected| {
                micros_each(seeks, || {
                    expected.chunks(rows).try_for_each(|rows| work::scan(engine, rows))
                })
            },
        )?;
        self.read_row(
            "Full scan, the same, µs a key",
            &entrants,
            |_| (),
            |engine, ()| micros_each(sorted.len(), || work::scan(engine, &sorted)),
        )
    }
}
