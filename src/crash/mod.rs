//! Crashes and failures on the simulated disk.
