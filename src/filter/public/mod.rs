//! The textbook filters.
