//! Turns the flags into rows and requests: bundled, read from files, or generated.

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::args::{Args, Distribution, Order};
use super::data::{Data, Request, thin};
use super::draw::Mix;
use super::sample::Sample;
use crate::input::{Columns, Rows};
use crate::units::{count, several};

const PLACES: &[u8] = include_bytes!("../../../../data/places.tsv.gz");
const WORDS: &[u8] = include_bytes!("../../../../data/words.txt.gz");

/// With the sample's limit on bytes, these keep a run within 2 GiB.
const MAX_ROWS: usize = 8_000_000;
const MAX_QUERIES: usize = 1_000_000;

/// Without filters every look-up may read every table. A pass that could take more reads than the
/// first number (about a minute) is cut to the second.
const LONGEST_PASS_READS: usize = 40_000_000;
const CUT_PASS_READS: usize = 5_000_000;

struct Defaults {
    tables: u64,
    requests: u64,
    miss_share: f64,
}

const BY_KEY: Defaults = Defaults { tables: 32, requests: 100_000, miss_share: 0.95 };
const BY_PARTITION: Defaults = Defaults { tables: 2_000, requests: 2_000, miss_share: 0.0 };
const PARTITIONS: u64 = 100_000;
const VALUE_BYTES: usize = 100;

pub struct Workload {
    pub data: Data,
    pub tables: usize,
    pub requests: Vec<Request>,
    /// Where the requests came from.
    pub queries: String,
    /// What a reader must know to interpret the figures.
    pub notes: Vec<String>,
}

/// Where the keys to look up come from.
enum Queries {
    Listed { name: String, keys: Vec<Bytes> },
    Drawn { held_out: Vec<Bytes> },
}

impl Workload {
    pub fn new(args: &Args) -> Result<Self> {
        let by_partition = args.workload.is_some();
        let defaults = if by_partition { BY_PARTITION } else { BY_KEY };
        let mut notes = Vec::new();
        let (mut data, queries) = match args.generate.or(by_partition.then_some(PARTITIONS)) {
            Some(count) => {
                let value_bytes = args.value_bytes.unwrap_or(VALUE_BYTES);
                let data = Data::generate(count as usize, by_partition, value_bytes, args.seed);
                (data, Queries::Drawn { held_out: Vec::new() })
            }
            None => read_files(args, &mut notes)?,
        };
        let tables = args.tables.unwrap_or(defaults.tables) as usize;
        ensure!(
            tables <= data.keys,
            "more tables than keys: {}, but only {} to store; lower --tables",
            several(tables as u64, "table"),
            several(data.keys as u64, "key"),
        );
        if args.order == Order::Sequential {
            data = data.sorted();
        }

        let (queries, mut requests) = match queries {
            Queries::Listed { name, keys } => (name, data.lookups(keys)),
            Queries::Drawn { held_out } => {
                let name =
                    if held_out.is_empty() { "random picks" } else { "stored and held-out keys" };
                (name.to_owned(), mix(args, &defaults)?.draw(&data, tables, &held_out))
            }
        };
        if let Some(asked) = args.requests {
            requests = thin(&requests, asked as usize, 0);
        } else if requests.len() * tables > LONGEST_PASS_READS {
            let all = count(requests.len() as u64);
            let reads = count((requests.len() * tables) as u64);
            requests = thin(&requests, CUT_PASS_READS / tables, 0);
            notes.push(format!(
                "The figures are for an even sample of {} of the {all} requests: all of them could \
                 take {reads} block reads with filters off. --requests sets the number.",
                count(requests.len() as u64),
            ));
        }
        Ok(Self { data, tables, requests, queries, notes })
    }
}

fn mix(args: &Args, defaults: &Defaults) -> Result<Mix> {
    let requests = args.requests.unwrap_or(defaults.requests) as usize;
    let writes = (requests as f64 * args.write_share.unwrap_or(0.0)).round() as usize;
    ensure!(writes < requests, "--write-share leaves no look-ups to measure; lower it");
    Ok(Mix {
        lookups: requests - writes,
        miss_share: args.miss_share.unwrap_or(defaults.miss_share),
        writes,
        distribution: args.distribution.unwrap_or(Distribution::Uniform),
        seed: args.seed,
    })
}

fn read_files(args: &Args, notes: &mut Vec<String>) -> Result<(Data, Queries)> {
    let drawn = args.miss_share.or(args.write_share).is_some() || args.distribution.is_some();
    let (rows, queries) = match &args.keys {
        None => {
            let bundled = |name, file| Rows::new(name, file, &Columns::default());
            let words = (!drawn).then(|| bundled("English words", WORDS));
            (bundled("place names", PLACES)?, words.transpose()?)
        }
        Some(keys) => {
            let both_stdin = keys.as_os_str() == "-" && args.queries.as_ref() == Some(keys);
            ensure!(!both_stdin, "only one of --keys and --queries can be standard input");
            let key_only = Columns { value: args.columns.key.clone(), ..args.columns.clone() };
            let queries = args.queries.as_ref().map(|queries| Rows::open(queries, &key_only));
            (Rows::open(keys, &args.columns)?, queries.transpose()?)
        }
    };
    let read_rows =
        |rows, wanted: &[Bytes], notes: &mut Vec<String>| {
            let sample = Sample::read(rows, MAX_ROWS, wanted, args.seed)?;
            notes.extend(sample.note().map(|note| {
                note + " Rates carry over to the whole file; memory grows with its keys."
            }));
            anyhow::Ok(sample)
        };
    let Some(queries) = queries else {
        let mut sample = read_rows(rows, &[], notes)?;
        let held_out = sample.hold_out()?;
        let held = several(held_out.len() as u64, "key");
        notes.push(format!("The misses come from {held} held out of the store."));
        return Ok((sample.into_data(), Queries::Drawn { held_out }));
    };
    let name = queries.name().to_owned();
    let queries = Sample::read(queries, MAX_QUERIES, &[], args.seed)?;
    notes.extend(queries.note());
    let keys: Vec<Bytes> = queries.keys().map(Bytes::copy_from_slice).collect();
    drop(queries);
    Ok((read_rows(rows, &keys, notes)?.into_data(), Queries::Listed { name, keys }))
}
