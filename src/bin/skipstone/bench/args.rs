//! The flags of `skipstone bench`.

use std::path::PathBuf;

use clap::ValueEnum;
use skipstone::{Compaction, FilterKind, ReadMode};

use crate::commands::settings::{COMPACTIONS, Choices, FILTERS, FilterExtras, one_of};
use crate::input::Columns;
use crate::output::Format;
use crate::parse::{self, count, within};
use crate::spelling::Spelling;

pub const MAX_GENERATED: u64 = 100_000_000;
pub const MAX_REQUESTS: u64 = 1_000_000_000;
pub const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_MEMTABLE_BYTES: u64 = 1 << 30;
const VALUE_BYTES: usize = 100;

const DATA: &str = "Data [default: 171,075 place names, asked for 130,792 English words]";
const REQUESTS: &str = "Requests";
const TRACE: &str = "Trace";
const STORE: &str = "Store (a list such as bloom,elastic measures each)";
const METHOD: &str = "Method";
const OUTPUT: &str = "Output";

const READ_MODES: Choices<ReadMode> = &[
    ("pread", ReadMode::Pread, "A system call for each block, which the kernel counts"),
    ("mmap", ReadMode::Mmap, "Through a map, as the library does by default"),
];

/// The flags that say how to draw requests.
const DRAWN: [&str; 6] =
    ["miss_share", "write_share", "scan_share", "scan_kind", "distribution", "miss_distribution"];

// Clap waives a `requires` if what is required conflicts with a flag that is given. So a flag also
// has the conflicts of the one that it requires.
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    group = clap::ArgGroup::new("generated").args(["generate", "workload"]).multiple(true),
    group = clap::ArgGroup::new("own_data").args(["keys", "store"]),
    group = clap::ArgGroup::new("files").args(["keys", "queries", "trace"]).multiple(true),
    group = clap::ArgGroup::new("made_up_values")
        .args(["generate", "workload", "store", "trace"]).multiple(true),
    group = clap::ArgGroup::new("replay")
        .args(["trace", "trace_format", "op", "op_names", "size"]).multiple(true)
        .conflicts_with_all(DRAWN).conflicts_with_all(["generated", "queries"]),
    mut_arg("key", |key| key.requires("files")),
    mut_arg("value", |value| value.requires("keys").conflicts_with("store")),
    mut_arg("hex", |hex| hex.requires("files").help("The files hold keys and values in hex")),
    mut_arg("json", |json| json.help_heading(OUTPUT)),
    next_help_heading = DATA,
)]
pub struct Args {
    /// Measure this store, live or not; no byte of it is changed
    #[arg(long, value_name = "DIR", conflicts_with_all = ["generated", "tables", "order"])]
    pub store: Option<PathBuf>,
    /// The store's keyspace [default: the unnamed one]
    #[arg(long, value_name = "NAME", requires = "store", conflicts_with_all = ["keys", "generated"])]
    pub keyspace: Option<String>,
    /// Store these rows: lines of `key` or `key<TAB>value`, plain or .gz; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "generated")]
    pub keys: Option<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    pub spelling: Spelling,
    /// Store N generated 16-byte keys (such as 500000 or 2M)
    #[arg(long, value_name = "N", value_parser = count(MAX_GENERATED))]
    pub generate: Option<u64>,
    /// Run cassandra, ycsb-a to ycsb-f, or a YCSB property file; --generate sets its size
    #[arg(long, value_name = "NAME|FILE", value_parser = preset)]
    pub workload: Option<Preset>,
    /// The size of made-up values [default: 100]
    #[arg(long, value_name = "N", value_parser = within(0..=MAX_VALUE_BYTES))]
    #[arg(requires = "made_up_values")]
    pub value_bytes: Option<usize>,
    /// The order of the writes
    #[arg(long, default_value = "random")]
    pub order: Order,

    /// Look up these keys [default: stored keys, and held-out or made-up ones as the misses]
    #[arg(long, value_name = "FILE", requires = "own_data", help_heading = REQUESTS)]
    #[arg(conflicts_with_all = DRAWN, conflicts_with = "generated")]
    pub queries: Option<PathBuf>,
    /// How many requests to make [default: every query, all of a trace, or 100000]
    #[arg(long, value_name = "N", value_parser = count(MAX_REQUESTS), help_heading = REQUESTS)]
    pub requests: Option<u64>,
    /// The fraction of look-ups that ask for an absent key [default: 0.95]
    #[arg(long, value_name = "FRACTION", value_parser = within(0.0..=1.0), help_heading = REQUESTS)]
    pub miss_share: Option<f64>,
    /// The fraction of requests that overwrite a stored key [default: 0]
    #[arg(long, value_name = "FRACTION", value_parser = within(0.0..=1.0))]
    #[arg(conflicts_with = "workload", help_heading = REQUESTS)]
    pub write_share: Option<f64>,
    /// The fraction of look-ups that are scans [default: 0, or 1 with --scan-kind]
    #[arg(long, value_name = "FRACTION", value_parser = within(0.0..=1.0), help_heading = REQUESTS)]
    pub scan_share: Option<f64>,
    /// The kinds of scan, which take turns [default: all]
    #[arg(long, value_name = "KIND", value_delimiter = ',', help_heading = REQUESTS)]
    pub scan_kind: Vec<ScanKind>,
    /// Which stored keys are asked for [default: uniform]
    #[arg(long, help_heading = REQUESTS)]
    pub distribution: Option<Distribution>,
    /// Which absent keys are asked for [default: uniform]
    #[arg(long, value_name = "DISTRIBUTION", help_heading = REQUESTS)]
    pub miss_distribution: Option<MissDistribution>,

    /// Replay these requests in order, on a store that is empty but for --keys or --store
    #[arg(long, value_name = "FILE", help_heading = TRACE)]
    pub trace: Option<PathBuf>,
    /// The trace's layout [default: what its first line shows]
    #[arg(long, value_name = "FORMAT", requires = "trace", help_heading = TRACE)]
    pub trace_format: Option<TraceFormat>,
    /// Read the trace as CSV, with operations in this column and keys in that of --key
    #[arg(long, value_name = "COLUMN", requires_all = ["trace", "key"], help_heading = TRACE)]
    #[arg(conflicts_with = "trace_format")]
    pub op: Option<String>,
    /// What its words mean, as in R=get,W=put: get, put, delete, seek, scan, prefix or skip
    #[arg(long, value_name = "WORD=OP", value_delimiter = ',', value_parser = op_name)]
    #[arg(requires = "trace", help_heading = TRACE)]
    pub op_names: Vec<(String, Verb)>,
    /// The column with the size of each written value
    #[arg(long, value_name = "COLUMN", requires = "op", help_heading = TRACE)]
    #[arg(conflicts_with = "trace_format")]
    pub size: Option<String>,

    /// How many tables to flush [default: 32]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = count(100_000))]
    #[arg(help_heading = STORE)]
    pub tables: Vec<u64>,
    /// How tables are merged [default: off; leveled for a trace or YCSB; a store's own]
    #[arg(long, value_name = "POLICY", value_delimiter = ',')]
    #[arg(value_parser = one_of(COMPACTIONS), help_heading = STORE)]
    pub compaction: Vec<Compaction>,
    /// The kind of filter [default: bloom, or a store's own]
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    #[arg(value_parser = one_of(FILTERS), help_heading = STORE)]
    pub filter: Vec<FilterKind>,
    /// Filter memory [default: 10, or a store's own]
    #[arg(long, value_name = "B", value_delimiter = ',')]
    #[arg(value_parser = within(1.0..=64.0), help_heading = STORE)]
    pub bits_per_key: Vec<f64>,
    #[command(flatten, next_help_heading = STORE)]
    pub extras: FilterExtras,

    /// The requests' writes are flushed at this size [default: 64MiB; less for YCSB]
    #[arg(long, value_name = "SIZE", value_parser = memtable, help_heading = METHOD)]
    pub memtable: Option<usize>,
    /// The size of the block cache
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = parse::bytes)]
    #[arg(help_heading = METHOD)]
    pub cache: u64,
    /// How tables are read
    #[arg(long, value_name = "MODE", default_value = "pread", value_parser = one_of(READ_MODES))]
    #[arg(help_heading = METHOD)]
    pub read_mode: ReadMode,
    /// Also time look-ups with the store's files evicted from the page cache
    #[arg(long, help_heading = METHOD)]
    pub cold: bool,
    /// Put the temporary stores inside this folder [default: the system's temporary folder]
    #[arg(long, help_heading = METHOD)]
    pub dir: Option<PathBuf>,
    /// How many threads share the timed requests
    #[arg(long, value_name = "N", default_value = "1", value_parser = within(1..=256_usize))]
    #[arg(help_heading = METHOD)]
    pub threads: usize,
    /// The seed of all that is generated or sampled
    #[arg(long, value_name = "N", default_value = "1", help_heading = METHOD)]
    pub seed: u64,

    #[command(flatten)]
    pub format: Format,
    /// Also try other settings, and write a page with advice and charts
    #[arg(long, value_name = "FILE.html", help_heading = OUTPUT)]
    pub report: Option<PathBuf>,
    /// Write the measurements, one row each
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub csv: Option<PathBuf>,
}

impl Args {
    /// Whether a flag asks for misses, writes or scans in a share of its own.
    pub fn sets_the_mix(&self) -> bool {
        self.miss_share.or(self.write_share).or(self.scan_share).is_some()
            || self.miss_distribution.is_some()
            || !self.scan_kind.is_empty()
    }

    pub fn value_bytes(&self) -> usize {
        self.value_bytes.unwrap_or(VALUE_BYTES)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let properties = match &self.workload {
            Some(Preset::YcsbFile(path)) => Some(path),
            _ => None,
        };
        self.keys.iter().chain(&self.queries).chain(&self.trace).chain(properties)
    }

    /// The folder that temporary files and stores go into.
    pub fn temporary_dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}

#[derive(Clone, PartialEq)]
pub enum Preset {
    Cassandra,
    Ycsb(char),
    YcsbFile(PathBuf),
}

fn preset(text: &str) -> Result<Preset, &'static str> {
    match text.to_ascii_lowercase().as_bytes() {
        b"cassandra" => Ok(Preset::Cassandra),
        &[b'y', b'c', b's', b'b', b'-', letter @ b'a'..=b'f'] => Ok(Preset::Ycsb(letter.into())),
        _ if text == "-" || PathBuf::from(text).exists() => Ok(Preset::YcsbFile(text.into())),
        _ => Err("expected cassandra, ycsb-a to ycsb-f, or a file of YCSB's properties"),
    }
}

fn op_name(text: &str) -> Result<(String, Verb), &'static str> {
    const EXPECTED: &str = "expected WORD=OP, with OP get, put, delete, seek, scan, prefix or skip";
    let (word, verb) = text.rsplit_once('=').ok_or(EXPECTED)?;
    Ok((word.trim().to_owned(), Verb::from_str(verb.trim(), true).map_err(|_| EXPECTED)?))
}

fn memtable(text: &str) -> Result<usize, &'static str> {
    let bytes =
        parse::bytes(text).ok().filter(|bytes| (1_000..=MAX_MEMTABLE_BYTES).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or("expected a size from 1KiB to 1GiB, such as 4MiB")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Order {
    /// As generated, or as in the file
    Random,
    /// Sorted by key, so that tables don't overlap
    Sequential,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Distribution {
    /// All alike
    Uniform,
    /// A few hot keys, anywhere in the store
    Zipf,
    /// Mostly the keys written last
    Latest,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum MissDistribution {
    /// Each in turn
    Uniform,
    /// A few hot keys
    Zipf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ScanKind {
    /// The keys with a key's prefix, under --prefix-until or --prefix-len
    Prefix,
    /// From a key through those that differ from it only in the last byte; a partition's window
    Range,
    /// The first key at or after a key
    Seek,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TraceFormat {
    /// Twitter's cache traces
    Twitter,
    /// Meta's CacheLib traces
    Meta,
    /// The readable output of RocksDB's trace_analyzer
    Rocksdb,
    /// One key a line: a read, and a write if it misses
    Keys,
}

/// What a word in a trace's column of operations means. The aliases need no `--op-names`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Verb {
    #[value(aliases = ["gets", "get_lease", "read"])]
    Get,
    #[value(aliases = ["set", "set_lease", "write", "insert", "update"])]
    Put,
    #[value(alias = "del")]
    Delete,
    Seek,
    Scan,
    Prefix,
    Skip,
}
