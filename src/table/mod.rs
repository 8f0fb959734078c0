//! A table (SSTable): an immutable file of entries in key order, with a filter and an index.
//!
//! ```text
//! data blocks | filters | samples | index | properties | footer
//! ```
//!
//! The footer lists the sections between the data blocks and itself. Everything carries a CRC32, which is
//! checked each time that it is read from the file. All entries of one key lie in one block, so a look-up
//! reads one block at most.

pub(crate) mod block;
mod builder;
pub(crate) mod footer;
mod index;
mod live;
mod properties;
mod reader;
mod source;
#[cfg(test)]
mod tests;
mod verify;

pub(crate) use block::Found;
pub(crate) use builder::TableBuilder;
pub(crate) use live::LiveTable;
pub(crate) use properties::Properties;
pub(crate) use reader::{Caching, FetchedBlock, OwnedValue, Table, TableContext};
pub(crate) use source::{ScanReader, TableSource};
