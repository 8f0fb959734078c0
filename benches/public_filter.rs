//! The public filter beside fastbloom.
fn main() {}
