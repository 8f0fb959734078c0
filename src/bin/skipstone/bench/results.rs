//! What was measured. The field names are those of `--json` and `--csv`.

use serde::{Serialize, Serializer};
use skipstone::{Compaction, FilterKind};

use crate::commands::settings;
use crate::units;

#[derive(Serialize)]
pub struct Results {
    pub data: String,
    pub queries: String,
    pub seed: u64,
    pub threads: usize,
    pub machine: String,
    pub build: &'static str,
    #[serde(flatten)]
    pub main: Measurement,
    pub others: Vec<Measurement>,
    pub notes: Vec<String>,
}

/// Why a measurement was made.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Experiment {
    /// The flags asked for it.
    Main,
    Compacted,
    BitsPerKey,
    Tables,
    MissShare,
    Sequential,
    SequentialHits,
    OneRunHits,
}

/// One store and one list of requests.
#[derive(Serialize)]
pub struct Measurement {
    pub experiment: Experiment,
    #[serde(serialize_with = "flag_value")]
    pub filter: FilterKind,
    pub bits_per_key: f64,
    #[serde(serialize_with = "flag_value")]
    pub compaction: Compaction,
    pub tables: u64,
    pub runs: u64,
    pub rows: u64,
    pub keys: u64,
    pub lookups: u64,
    pub found: u64,
    pub writes: u64,
    pub saved_reads: Option<u64>,
    pub filter_bytes: u64,
    pub index_bytes: u64,
    pub false_positive_rate: Rates,
    pub on: Side,
    /// Left empty where only the filter changes from one measurement to the next.
    #[serde(skip_serializing_if = "Side::is_empty")]
    pub off: Side,
    #[serde(skip)]
    pub keys_by_run: Vec<u64>,
    #[serde(skip)]
    pub has_unfiltered_run: bool,
}

#[derive(Serialize)]
pub struct Rates {
    pub measured: Option<f64>,
    pub predicted: Option<f64>,
}

/// The figures with filters on, or with filters off.
#[derive(Default, Serialize)]
pub struct Side {
    pub block_reads: u64,
    pub kernel_reads: Option<u64>,
    pub range_skips: u64,
    pub filter_skips: u64,
    pub false_positives: u64,
    pub unfiltered_misses: Option<u64>,
    /// Only for reads by partition, which can take several blocks from a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables_read: Option<TablesRead>,
    #[serde(flatten)]
    pub warm: Timing,
    pub cold: Option<Timing>,
}

/// For each look-up.
#[derive(Clone, Copy, Serialize)]
pub struct TablesRead {
    pub mean: f64,
    pub p50: u64,
    pub p99: u64,
}

#[derive(Default, Serialize)]
pub struct Timing {
    /// The mean of the median round, and then those of the fastest and the slowest.
    pub ns_per_lookup: f64,
    pub ns_per_lookup_min: f64,
    pub ns_per_lookup_max: f64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub lookups_per_second: f64,
    pub timed_lookups: u64,
    pub device_bytes: Option<u64>,
    /// Times, each with the share of look-ups that took no longer.
    #[serde(skip)]
    pub distribution: Vec<(f64, f64)>,
}

impl Results {
    pub fn all(&self) -> impl Iterator<Item = &Measurement> {
        std::iter::once(&self.main).chain(&self.others)
    }

    pub fn of(&self, experiment: Experiment) -> Vec<&Measurement> {
        self.all().filter(|measured| measured.experiment == experiment).collect()
    }
}

impl Measurement {
    pub fn per_lookup(&self, count: u64) -> f64 {
        count as f64 / self.lookups.max(1) as f64
    }

    /// Reads per look-up that found nothing, with filters on. On a small budget, an elastic filter
    /// may leave a run unfiltered.
    pub fn waste(&self) -> f64 {
        match self.on.tables_read {
            // Scans don't count unfiltered misses, so all that they read is the bound on them.
            Some(read) if self.has_unfiltered_run => read.mean,
            _ => self.per_lookup(self.on.false_positives + self.on.unfiltered_misses.unwrap_or(0)),
        }
    }

    pub fn miss_share(&self) -> f64 {
        self.per_lookup(self.lookups - self.found)
    }

    pub fn saved_share(&self) -> f64 {
        self.saved_reads.unwrap_or(0) as f64 / self.off.block_reads.max(1) as f64
    }

    pub fn speedup(&self) -> f64 {
        self.off.warm.ns_per_lookup / self.on.warm.ns_per_lookup
    }

    pub fn cold_speedup(&self) -> Option<f64> {
        Some(self.off.cold.as_ref()?.ns_per_lookup / self.on.cold.as_ref()?.ns_per_lookup)
    }

    /// Such as `32 uncompacted tables`.
    pub fn tree(&self) -> String {
        if self.compaction == Compaction::Off {
            return units::several(self.tables, "uncompacted table");
        }
        let (tables, runs) =
            (units::several(self.tables, "table"), units::several(self.runs, "run"));
        format!("{tables} in {runs} after {} compaction", settings::name(self.compaction))
    }
}

impl Side {
    fn is_empty(&self) -> bool {
        self.warm.distribution.is_empty()
    }
}

fn flag_value<S: Serializer>(value: &impl std::fmt::Debug, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&settings::name(value))
}
