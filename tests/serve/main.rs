//! `skipstone serve`, through its socket.
#![cfg(feature = "cli")]

mod commands;
mod durability;
mod harness;
mod limits;
