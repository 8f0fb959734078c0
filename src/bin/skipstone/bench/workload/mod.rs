//! Turns the flags into rows or a store, and a script of requests.

mod draw;
mod files;
mod sample;
mod shapes;
mod start;
mod ycsb;

use std::path::Path;

use anyhow::{Result, ensure};
use skipstone::FilterPolicy;

use super::args::{Args, Distribution, Order, ScanKind};
use super::data::Data;
use super::kernel;
use super::request::{Op, Request};
use super::results::Source;
use super::script::Script;
use super::store::{Handle, MEMTABLE_BYTES, Shape, Store, TABLE_BYTES, Tuning};
use crate::progress;
use crate::units::{bytes, count};
pub use draw::WINDOWS;
use draw::{Mix, Pool, answered};
use files::Listed;
use start::Requests;

/// Without filters every look-up may read every table. A pass that could take more reads than the
/// first number (about a minute) is cut to the second.
const LONGEST_PASS_READS: u64 = 40_000_000;
const CUT_PASS_READS: u64 = 5_000_000;
const BLOCK_BYTES: usize = 4 << 10;
/// So many flushes take either policy through several merge cycles.
const FEWEST_STEADY_FLUSHES: usize = 16;

pub struct Workload {
    /// The rows to store; or of a user's store, a sample of its keys.
    pub data: Data,
    pub users_store: Option<Handle>,
    /// The settings to measure: at least one.
    pub shapes: Vec<Shape>,
    pub tuning: Tuning,
    pub script: Script,
    pub source: Source,
    /// Where the requests came from.
    pub queries: String,
    /// What a reader must know to interpret the figures.
    pub notes: Vec<String>,
    mix: Mix,
    /// The size that `--memtable` gave.
    memtable: Option<usize>,
}

impl Workload {
    pub fn new(args: &Args) -> Result<Self> {
        let stdins = args.inputs().filter(|path| path.as_os_str() == "-").count();
        ensure!(stdins < 2, "only one of the files can be standard input");
        let (mut notes, mut tuning, dir) = (Vec::new(), Tuning::new(args), args.temporary_dir());
        let open = |dir| Handle::on_users_store(dir, args.keyspace.as_deref(), tuning);
        let users_store = args.store.as_deref().map(open).transpose()?;
        let (data, requests) = start::read(args, users_store.as_ref(), &mut notes)?;
        check_room(&data, &dir)?;
        let data = if args.order == Order::Sequential { data.sorted() } else { data };
        let (source, own) = (requests.source(), users_store.as_ref().map(|store| store.db.stats()));
        let shapes = shapes::all(args, &data, own.as_ref(), source)?;
        let mix = Mix::new(args, &data, shapes[0].filter.prefix)?;
        let pool = Pool { data: &data, tables: shapes[0].flushes.max(1), held_out: &[] };

        let (queries, mut script) = record(requests, &mix, pool, args, &mut notes)?;
        ensure!(script.lookups > 0, "{queries} has no look-ups, so filters have nothing to save");
        match source {
            Source::Lookups => {
                let tables = shapes.iter().map(|shape| shape.flushes as u64).max();
                let runs = own.map(|own| own.runs).or(tables).unwrap_or(1).max(1);
                let blocks = (data.bytes / data.rows).div_ceil(BLOCK_BYTES).max(1) as u64;
                script = shorten(script, args.requests, runs * blocks, &mut notes)?;
            }
            // Few writes take a small memtable, or they would show one moment of a merge cycle.
            Source::Ycsb if args.memtable.is_none() => {
                let written = script.writes as usize * data.memtable_bytes(data.rows);
                let cycling = (written / FEWEST_STEADY_FLUSHES).max(BLOCK_BYTES);
                tuning.memtable_bytes = flush_bytes(&data, shapes[0]).min(cycling);
            }
            Source::Ycsb | Source::Trace => {}
        }
        let is_cut =
            |shape: &Shape| shape.flushes > 0 && data.memtable_bytes(shape.flushes) > TABLE_BYTES;
        if shapes.iter().any(is_cut) {
            let most = bytes(TABLE_BYTES as u64);
            notes.push(format!("To fit in memory, rows were also flushed at every {most}."));
        }
        let memtable = args.memtable;
        Ok(Self {
            data,
            users_store,
            shapes,
            tuning,
            script,
            source,
            queries,
            notes,
            mix,
            memtable,
        })
    }

    pub fn store(&self, shape: Shape, scratch: &Path) -> Result<Store> {
        match &self.users_store {
            Some(original) => Store::reshape(original, shape, self.tuning, scratch),
            None => Store::fill(&self.data, shape, self.tuning, scratch),
        }
    }

    /// A store in which every table has this filter. A user's own may have those of earlier settings.
    pub fn store_with(&self, filter: FilterPolicy, scratch: &Path) -> Result<Store> {
        let shape = Shape { filter, ..self.shapes[0] };
        match &self.users_store {
            Some(original) => Store::rewrite(original, shape, self.tuning, scratch),
            None => self.store(shape, scratch),
        }
    }

    /// Whether the requests leave a tree of our own rows as they find it.
    pub fn is_at_rest(&self) -> bool {
        self.users_store.is_none() && self.data.rows > 0 && !self.script.changes_the_store
    }

    /// The look-ups of `script`, spread evenly among writes that go on at the pace at which the
    /// store was filled; and the tuning that flushes those.
    pub fn in_service(&self, script: &Script, shape: Shape) -> Result<(Script, Tuning)> {
        let data = &self.data;
        let memtable_bytes = self.memtable.unwrap_or(flush_bytes(data, shape));
        let passes = (FEWEST_STEADY_FLUSHES * memtable_bytes).div_ceil(data.memtable_bytes(1));
        let writes = (data.rows * passes.min(FEWEST_STEADY_FLUSHES)) as u64;
        let writes_before = |lookup: u64| (lookup * writes / script.len()) as usize;
        let write = |nth: usize| {
            let row = nth % data.rows;
            Ok(Request::new(data.key(row), Op::Put(data.value(row).len())))
        };
        let requests = script.requests().zip(0..).flat_map(|(lookup, nth)| {
            let lookup = lookup.map(|lookup| Request { expected: None, ..lookup });
            (writes_before(nth)..writes_before(nth + 1)).map(write).chain([lookup])
        });
        Ok((Script::record(script.dir(), requests)?, Tuning { memtable_bytes, ..self.tuning }))
    }

    /// So many uniform look-ups with this share of misses, for a store of `data` in `tables`.
    pub fn drawn(
        &self,
        data: &Data,
        tables: usize,
        lookups: u64,
        miss_share: f64,
    ) -> Result<Script> {
        let mix = Mix {
            lookups: lookups as usize,
            miss_share,
            writes: 0,
            distribution: Distribution::Uniform,
            are_misses_skewed: false,
            ..self.mix.clone()
        };
        let requests = mix.draw(Pool { data, tables, held_out: &[] });
        Script::record(self.script.dir(), answered(data, requests))
    }

    /// The same partitions, each asked for one window of time.
    pub fn time_windows(&self, tables: usize) -> Result<Script> {
        let lookups = self.script.lookups as usize;
        let mix =
            Mix { lookups, scan_share: 1.0, scan_kinds: vec![ScanKind::Range], ..self.mix.clone() };
        let pool = Pool { data: &self.data, tables, held_out: &[] };
        Script::record(self.script.dir(), mix.draw(pool).map(Ok))
    }
}

/// The requests, and what to call them.
fn record(
    requests: Requests,
    mix: &Mix,
    pool: Pool,
    args: &Args,
    notes: &mut Vec<String>,
) -> Result<(String, Script)> {
    let dir = args.temporary_dir();
    // Only rows that are stored here tell what each look-up must find.
    let checked = |requests: &mut dyn Iterator<Item = Request>| match args.store {
        Some(_) => Script::record(&dir, requests.map(Ok)),
        None => Script::record(&dir, answered(pool.data, requests)),
    };
    Ok(match requests {
        Requests::Trace(mut trace) => {
            let most = args.requests.map_or(usize::MAX, |most| most as usize);
            let counter = progress::counter("requests read");
            let script = Script::record(&dir, counter.wrap_iter(trace.by_ref().take(most)))?;
            ensure!(script.len() > 0, "{} is empty: it has no requests", trace.name);
            notes.extend(trace.notes());
            (trace.name, script)
        }
        Requests::Ycsb(ycsb) => {
            let script = Script::record(&dir, ycsb.draw(pool.data, args.seed)?.map(Ok))?;
            (ycsb.name, script)
        }
        Requests::Listed(Listed { name, keys }) => {
            (name, checked(&mut keys.into_iter().map(|key| Request::new(key, Op::Get)))?)
        }
        Requests::Drawn { held_out } => {
            let name =
                if held_out.is_empty() { "random picks" } else { "stored and held-out keys" };
            (name.to_owned(), checked(&mut mix.clone().draw(Pool { held_out: &held_out, ..pool }))?)
        }
    })
}

fn check_room(data: &Data, dir: &Path) -> Result<()> {
    let (needed, free) = (data.bytes as u64, kernel::free_bytes(dir).unwrap_or(u64::MAX));
    let [rows, room] = [needed, free].map(bytes);
    ensure!(
        needed <= free,
        "the rows take {rows}, and the disk has {room} free; store fewer, or set --dir"
    );
    Ok(())
}

/// The memtable with which writes go on making tables of the size that the store was filled with.
fn flush_bytes(data: &Data, shape: Shape) -> usize {
    data.memtable_bytes(shape.flushes).clamp(BLOCK_BYTES, MEMTABLE_BYTES)
}

/// As many requests as were asked for, or else as end in good time if each takes so many `reads`.
fn shorten(all: Script, asked: Option<u64>, reads: u64, notes: &mut Vec<String>) -> Result<Script> {
    match asked {
        Some(asked) if asked < all.len() => all.thinned(asked),
        None if all.len() * reads > LONGEST_PASS_READS => {
            let sample = all.thinned(CUT_PASS_READS / reads)?;
            ensure!(
                sample.lookups > 0,
                "look-ups are too rare for a sample; lower --write-share, or pass --requests"
            );
            let [some, every, reads] = [sample.len(), all.len(), all.len() * reads].map(count);
            notes.push(format!(
                "The figures are for an even sample of {some} of the {every} requests: all of them \
                 could take {reads} block reads with filters off. --requests sets the number."
            ));
            Ok(sample)
        }
        _ => Ok(all),
    }
}
