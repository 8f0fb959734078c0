//! Looking inside a store's files, and rescuing a damaged store.

mod look;
mod salvage;

#[allow(unused_imports)]
pub use look::*;
#[allow(unused_imports)]
pub use salvage::*;
