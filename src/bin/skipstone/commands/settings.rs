//! The flags that choose a store's settings. A flag left out keeps what the store has recorded.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use skipstone::{Compaction, Compression, Db, FilterKind, FilterPolicy, Options};

use super::store;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (the store records them, and keeps those left out)")]
pub struct Settings {
    /// The filter that new tables get [at first: bloom]
    #[arg(long, value_name = "KIND")]
    filter: Option<FilterArg>,
    /// Filter memory for each key, from 1 to 64 [at first: 10]
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    bits_per_key: Option<f64>,
    /// How tables are merged [at first: leveled]
    #[arg(long, value_name = "POLICY")]
    compaction: Option<CompactionArg>,
    /// How new tables' blocks are compressed [at first: none]
    #[arg(long, value_name = "KIND")]
    compression: Option<CompressionArg>,
}

impl Settings {
    /// Opens a store to write, creating it if there is none.
    pub fn open(&self, dir: &Path) -> Result<Db> {
        let mut options = Options::new();
        if self.filter.is_some() || self.bits_per_key.is_some() {
            let recorded = store::find(dir)?.map(|db| db.stats().filter);
            options = options.filter(self.amend(recorded.unwrap_or_default())?);
        }
        if let Some(compaction) = self.compaction {
            options = options.compaction(compaction.into());
        }
        if let Some(compression) = self.compression {
            options = options.compression(compression.into());
        }
        Ok(options.open(dir)?)
    }

    /// As `open`, for commands that have no use for a new store: its name must be a typing error.
    pub fn open_existing(&self, dir: &Path) -> Result<Db> {
        drop(store::read(dir)?);
        self.open(dir)
    }

    fn amend(&self, mut policy: FilterPolicy) -> Result<FilterPolicy> {
        policy.kind = self.filter.map_or(policy.kind, Into::into);
        policy.bits_per_key = self.bits_per_key.unwrap_or(policy.bits_per_key);
        // Only an elastic filter can have a cap.
        policy.max_bytes = policy.max_bytes.filter(|_| policy.kind == FilterKind::Elastic);
        check_bits_apply(policy.kind, self.bits_per_key.is_some())?;
        Ok(policy)
    }
}

/// Refuses a `--bits-per-key` that would be ignored.
pub fn check_bits_apply(filter: FilterKind, has_bits: bool) -> Result<()> {
    ensure!(
        filter != FilterKind::None || !has_bits,
        "--bits-per-key needs a filter; pass --filter bloom or --filter elastic"
    );
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum FilterArg {
    /// One cache line per probe
    Bloom,
    /// A Ribbon filter whose memory is split among the runs to waste the fewest reads
    Elastic,
    /// No filter
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum CompactionArg {
    /// Fewest runs and least space
    Leveled,
    /// Fewer bytes written
    Tiered,
    /// Tables pile up
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum CompressionArg {
    /// Fastest reads
    None,
    /// Smaller tables
    Lz4,
}

impl From<FilterArg> for FilterKind {
    fn from(arg: FilterArg) -> Self {
        match arg {
            FilterArg::Bloom => Self::Bloom,
            FilterArg::Elastic => Self::Elastic,
            FilterArg::None => Self::None,
        }
    }
}

impl From<CompactionArg> for Compaction {
    fn from(arg: CompactionArg) -> Self {
        match arg {
            CompactionArg::Leveled => Self::Leveled,
            CompactionArg::Tiered => Self::Tiered,
            CompactionArg::Off => Self::Off,
        }
    }
}

impl From<CompressionArg> for Compression {
    fn from(arg: CompressionArg) -> Self {
        match arg {
            CompressionArg::None => Self::None,
            CompressionArg::Lz4 => Self::Lz4,
        }
    }
}

/// A setting as its flag spells it.
pub fn name(setting: impl std::fmt::Debug) -> String {
    format!("{setting:?}").to_lowercase()
}
