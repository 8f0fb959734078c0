//! The signup example.
fn main() {}
