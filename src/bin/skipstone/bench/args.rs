//! The flags of `skipstone bench`.

use std::path::PathBuf;

use anyhow::Result;
use skipstone::{Compaction, FilterKind};

use crate::commands::settings::{COMPACTIONS, FILTERS, check_bits_apply, one_of};
use crate::input::Columns;
use crate::output::Format;
use crate::parse::{count, within};

const DATA: &str = "Data [default: 171,075 place names, asked for 130,792 English words]";
const REQUESTS: &str = "Requests";
const STORE: &str = "Store";
const METHOD: &str = "Method";
const OUTPUT: &str = "Output";

#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    group = clap::ArgGroup::new("generated").args(["generate", "workload"]).multiple(true),
    mut_arg("key", |key| key.requires("keys").help_heading(DATA)),
    mut_arg("value", |value| value.help_heading(DATA)),
    mut_arg("json", |json| json.help_heading(OUTPUT)),
)]
pub struct Args {
    /// Store these rows: lines of `key` or `key<TAB>value`, plain or .gz; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "generated", help_heading = DATA)]
    pub keys: Option<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    /// Store N generated 16-byte keys (such as 500000 or 2M)
    #[arg(long, value_name = "N", value_parser = count(100_000_000), help_heading = DATA)]
    pub generate: Option<u64>,
    /// Run a ready-made case; --generate sets its number of partitions
    #[arg(long, value_name = "NAME", help_heading = DATA)]
    pub workload: Option<Preset>,
    /// The size of generated values [default: 100]
    #[arg(long, value_name = "N", value_parser = within(0..=1_usize << 20))]
    #[arg(requires = "generated", help_heading = DATA)]
    pub value_bytes: Option<usize>,
    /// The order of the writes
    #[arg(long, default_value = "random", help_heading = DATA)]
    pub order: Order,

    /// Look up these keys [default: stored keys, and held-out ones as the misses]
    #[arg(long, value_name = "FILE", requires = "keys", help_heading = REQUESTS)]
    #[arg(conflicts_with_all = ["miss_share", "write_share", "distribution", "generated"])]
    pub queries: Option<PathBuf>,
    /// How many requests to make [default: every query, or 100000]
    #[arg(long, value_name = "N", value_parser = count(10_000_000), help_heading = REQUESTS)]
    pub requests: Option<u64>,
    /// The fraction of look-ups that ask for an absent key [default: 0.95]
    #[arg(long, value_name = "FRACTION", value_parser = within(0.0..=1.0), help_heading = REQUESTS)]
    pub miss_share: Option<f64>,
    /// The fraction of requests that overwrite a stored key [default: 0]
    #[arg(long, value_name = "FRACTION", value_parser = within(0.0..=1.0))]
    #[arg(conflicts_with = "workload", help_heading = REQUESTS)]
    pub write_share: Option<f64>,
    /// Which stored keys are asked for [default: uniform]
    #[arg(long, help_heading = REQUESTS)]
    pub distribution: Option<Distribution>,

    /// How many tables to flush [default: 32]
    #[arg(long, value_name = "N", value_parser = count(100_000), help_heading = STORE)]
    pub tables: Option<u64>,
    /// The kind of filter
    #[arg(long, value_name = "KIND", default_value = "bloom")]
    #[arg(value_parser = one_of(FILTERS), help_heading = STORE)]
    pub filter: FilterKind,
    /// Filter memory; a list such as 5,10,16 measures each [default: 10]
    #[arg(long, value_name = "B", value_delimiter = ',')]
    #[arg(value_parser = within(1.0..=64.0), help_heading = STORE)]
    bits_per_key: Vec<f64>,
    /// How tables are merged as they are written
    #[arg(long, value_name = "POLICY", default_value = "off")]
    #[arg(value_parser = one_of(COMPACTIONS), help_heading = STORE)]
    pub compaction: Compaction,

    /// Also time look-ups with the store's files evicted from the page cache
    #[arg(long, help_heading = METHOD)]
    pub cold: bool,
    /// Put the temporary store inside this folder [default: the system's temporary folder]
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
    /// Also vary the filter, the tables and the misses, and write a page of charts
    #[arg(long, value_name = "FILE.html", help_heading = OUTPUT)]
    pub report: Option<PathBuf>,
    /// Write the measurements, one row each
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub csv: Option<PathBuf>,
}

impl Args {
    /// The bits per key of each store to measure: at least one.
    pub fn budgets(&self) -> Result<&[f64]> {
        check_bits_apply(self.filter, !self.bits_per_key.is_empty())?;
        Ok(if self.bits_per_key.is_empty() { &[10.0] } else { &self.bits_per_key })
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Preset {
    /// 2,000 overlapping tables read by partition, before and after size-tiered compaction
    Cassandra,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// As generated, or as in the file
    Random,
    /// Sorted by key, so that tables don't overlap
    Sequential,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Distribution {
    /// All alike
    Uniform,
    /// A few hot keys, anywhere in the store
    Zipf,
    /// Mostly the keys written last
    Latest,
}
