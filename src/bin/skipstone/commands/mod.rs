//! Not built yet.

pub mod settings;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_: Command) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("this command is not built yet")
}
