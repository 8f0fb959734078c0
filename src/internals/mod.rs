//! Unstable: lets this repository's benches and fuzz targets reach inside. Any release may change it.

pub mod filter;
pub mod fuzz;
