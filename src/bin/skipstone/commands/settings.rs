//! The flags that choose a store's settings.

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum FilterArg {
    /// One cache line per probe
    Bloom,
    /// A Ribbon filter whose memory is split among the runs to waste the fewest reads
    Elastic,
    /// No filter
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum CompactionArg {
    /// Fewest runs and least space
    Leveled,
    /// Fewer bytes written
    Tiered,
    /// Tables pile up
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum CompressionArg {
    /// Fastest reads
    None,
    /// Smaller tables
    Lz4,
}
