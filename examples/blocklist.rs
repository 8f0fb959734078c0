//! The blocklist example.
fn main() {}
