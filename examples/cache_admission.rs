//! The cache_admission example.
fn main() {}
