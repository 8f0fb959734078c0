//! The library, through its public API, on real files.

mod model;
