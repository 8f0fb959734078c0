//! Skipstone beside fjall and RocksDB, on Linux. Prints the tables of docs/benchmarks.md.

mod alone;
mod data;
mod engines;
mod race;
mod work;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use engines::Kind;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Scale,
    Space,
    Sixteen,
    Thousand,
    Compacted,
    Shapes,
}

/// Times Skipstone, fjall and RocksDB in alternating rounds, and prints medians and ratios
#[derive(Parser)]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Where to put the stores, which take up to 10 GiB
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    dir: PathBuf,
    /// Rounds of the 5M fill
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    fill_rounds: u8,
    /// Run only Skipstone with its defaults, as for profiling
    #[arg(long)]
    no_peers: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let wants = |part| args.parts.is_empty() || args.parts.contains(&part);
    if wants(Part::Scale) {
        alone::scale(&args.dir)?;
    }
    if wants(Part::Space) {
        alone::space(&args.dir)?;
    }
    let kinds = if args.no_peers { vec![Kind::Skipstone] } else { Kind::ALL.to_vec() };
    let race = race::Race { dir: &args.dir, kinds, fill_rounds: args.fill_rounds.into() };
    if [Part::Sixteen, Part::Thousand, Part::Compacted, Part::Shapes].into_iter().any(wants) {
        println!();
        race.print_header();
    }
    if wants(Part::Sixteen) {
        race.sixteen_tables()?;
    }
    if wants(Part::Thousand) {
        race.thousand_tables()?;
    }
    if wants(Part::Compacted) {
        race.compacted()?;
    }
    if wants(Part::Shapes) {
        race.key_shapes()?;
    }
    Ok(())
}
