//! A table (SSTable): an immutable file of entries in key order, with a filter and an index.
//!
//! ```text
//! data blocks | filters | index | properties | footer
//! ```
//!
//! Data blocks and the footer describe themselves; the footer lists the sections between them.
//! Everything carries a CRC32, checked each time it is read from the file. All entries of one key
//! lie in one block, so a look-up reads one block at most.
//!
//! A key whose entries are many or long is *alone*: it has a block to itself, so that
//! nobody pays for it who wants the keys beside it.

mod block;
mod block_builder;
mod cache;
mod context;
mod fetch;
mod filters;
pub(crate) mod footer;
pub(crate) mod frame;
mod group;
mod index;
mod properties;
mod reader;
mod samples;
mod scan;
#[cfg(test)]
mod tests;
mod values;
mod verify;
mod writer;

pub(crate) use context::TableContext;
pub(crate) use fetch::FetchedBlock;
pub use frame::Compression;
pub(crate) use group::Found;
pub(crate) use properties::{Origin, Properties};
pub(crate) use reader::Table;
pub(crate) use samples::Sample;
pub(crate) use scan::{Purpose, TableScan};
pub(crate) use writer::TableWriter;
