//! What is where: the parts of a file, and the entries and filter bits of an open store.

mod contents;
mod layout;

pub use contents::{Entry, Table, memtable, tables};
pub use layout::{Span, layout};
