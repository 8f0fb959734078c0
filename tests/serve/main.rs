//! `skipstone serve`, through its socket.
#![cfg(feature = "cli")]

mod commands;
mod durability;
mod expiry;
#[path = "../support/files.rs"]
mod files;
mod golden;
mod harness;
mod limits;
mod listing;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(unix)]
mod signals;
