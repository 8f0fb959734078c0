//! Layouts and contents.
