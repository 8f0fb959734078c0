//! The timed work. Every answer is checked, and each function gives microseconds per operation.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::data::{Keys, Shape, is_value_of, mix, value_of};
use crate::engines::Engine;

pub fn micros_each(count: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / count as f64)
}

/// Puts keys with these numbers, and gives the slowest put.
pub fn fill(engine: &dyn Engine, shape: Shape, numbers: Range<u64>) -> Result<Duration> {
    let (mut key, mut slowest, mut last) = (Vec::new(), Duration::ZERO, Instant::now());
    for number in numbers {
        key.clear();
        shape.push_key(number, &mut key);
        engine.put(&key, &value_of(&key))?;
        let now = Instant::now();
        (slowest, last) = (slowest.max(now - last), now);
    }
    Ok(slowest)
}

/// `count` keys that a store of `stored` keys has, or has not. Each round gets other ones.
pub fn queries(shape: Shape, stored: u64, hits: bool, count: usize, round: usize) -> Keys {
    let draws = (round * count..(round + 1) * count).map(|draw| draw as u64);
    Keys::new(shape, draws.map(|draw| if hits { mix(draw) % stored } else { stored + draw }))
}

fn checker(hits: bool) -> impl FnMut(&[u8], Option<&[u8]>) {
    move |key, value| assert!(value.map(|value| is_value_of(key, value)) == hits.then_some(true))
}

pub fn gets(engine: &dyn Engine, keys: &[&[u8]], hits: bool) -> Result<f64> {
    micros_each(keys.len(), || keys.iter().try_for_each(|key| engine.get(key, &mut checker(hits))))
}

pub fn batched_misses(engine: &dyn Engine, keys: &[&[u8]]) -> Result<f64> {
    micros_each(keys.len(), || {
        keys.chunks(64).try_for_each(|keys| engine.multi_get(keys, &mut checker(false)))
    })
}

/// Scans from the first of `expected`, and has to find just those.
pub fn scan(engine: &dyn Engine, expected: &[&[u8]]) -> Result<()> {
    let mut rest = expected.iter();
    engine.scan(expected[0], expected.len(), &mut |key, value| {
        assert!(Some(&key) == rest.next() && value.is_some_and(|value| is_value_of(key, value)));
    })?;
    assert_eq!(rest.len(), 0, "the scan ended early");
    Ok(())
}

/// Reads the tables under `dir`, as the kernel may have dropped them from its cache while they lay idle.
pub fn warm(dir: &Path) -> Result<()> {
    let mut buffer = vec![0; 1 << 20];
    for entry in std::fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            warm(&path)?;
        } else if let Ok(mut file) = File::open(path) {
            while file.read(&mut buffer)? > 0 {}
        }
    }
    Ok(())
}

/// A number from one of the kernel's files about this process.
pub fn kernel_figure(file: &str, label: &str) -> Result<f64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}"))?;
    let line = text.lines().find_map(|line| line.strip_prefix(label)).context("no such line")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
