//! The commands that read and write a store.

mod explain;
mod inspect;
mod keys;
mod load;
mod maintenance;
pub mod range;
mod salvage;
mod scan;
pub mod settings;
mod stats;
pub mod store;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a value under a key, creating the store if there is none
    Put(keys::Put),
    /// Print a key's value, or exit with 1 if it has none
    Get(keys::Get),
    /// Remove a key, or a range of keys
    Delete(keys::Delete),
    /// Print keys and values in key order
    Scan(scan::Args),
    /// Store the rows of a text or CSV file, creating the store if there is none
    Load(load::Args),
    /// Show a look-up or a scan step by step: what was skipped, why, and what was read
    Explain(explain::Args),
    /// Print a store's settings, runs and memory
    Stats(stats::Args),
    /// Turn the memtable into a table
    Flush(maintenance::Rewrite),
    /// Merge all tables into one run, under the current settings
    Compact(maintenance::Rewrite),
    /// Check every checksum, key order and filter
    Verify(maintenance::Verify),
    /// Make a consistent copy that opens alone
    Checkpoint(maintenance::Checkpoint),
    /// Print the layout of any of a store's files
    Inspect(inspect::Args),
    /// Copy all that is readable from a damaged store into a new one
    Salvage(salvage::Args),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        // These three have an exit status for bad news.
        Command::Get(args) => return keys::get(args),
        Command::Inspect(args) => return inspect::run(args),
        Command::Salvage(args) => return salvage::run(args),
        Command::Put(args) => keys::put(args),
        Command::Delete(args) => keys::delete(args),
        Command::Scan(args) => scan::run(args),
        Command::Load(args) => load::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Flush(args) => maintenance::flush(args),
        Command::Compact(args) => maintenance::compact(args),
        Command::Verify(args) => maintenance::verify(args),
        Command::Checkpoint(args) => maintenance::checkpoint(args),
    }
    .map(|()| ExitCode::SUCCESS)
}
