//! The recommend example.
fn main() {}
