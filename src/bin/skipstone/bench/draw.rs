//! Draws requests when no file lists them.

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

use super::args::Distribution;
use super::data::{Data, Request, scatter};

/// The skew of YCSB's workloads.
const ZIPF_EXPONENT: f64 = 0.99;

#[derive(Clone, Copy)]
pub struct Mix {
    pub lookups: usize,
    pub miss_share: f64,
    pub writes: usize,
    pub distribution: Distribution,
    pub seed: u64,
}

impl Mix {
    /// The misses are the `held_out` keys in turn. Without any, they are made up.
    pub fn draw(&self, data: &Data, tables: usize, held_out: &[Bytes]) -> Vec<Request> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let misses = (self.lookups as f64 * self.miss_share).round() as usize;
        let mut keys: Vec<Bytes> = held_out.iter().cycle().take(misses).cloned().collect();
        keys.resize_with(misses, || absent_key(data, tables, &mut rng));
        keys.resize_with(self.lookups + self.writes, || {
            data.lookup_key(self.pick_row(data.rows, &mut rng))
        });
        let mut requests = data.lookups(keys);
        requests[self.lookups..].iter_mut().for_each(|request| request.is_write = true);
        requests.shuffle(&mut rng);
        requests
    }

    fn pick_row(&self, rows: usize, rng: &mut StdRng) -> usize {
        let zipf = Zipf::new(rows as f64, ZIPF_EXPONENT).expect("data has at least one row");
        match self.distribution {
            Distribution::Uniform => rng.random_range(0..rows),
            Distribution::Zipf => scatter(rng.sample(zipf) as usize, self.seed) as usize % rows,
            Distribution::Latest => rows.saturating_sub(rng.sample(zipf) as usize),
        }
    }
}

/// A key just after the smaller of two keys of one table, so that it is inside that table's range.
fn absent_key(data: &Data, tables: usize, rng: &mut StdRng) -> Bytes {
    let rows = data.table(rng.random_range(0..tables), tables);
    let second = rng.random_range((rows.start + 1).min(rows.end - 1)..rows.end);
    let smaller = data.lookup_key(second.saturating_sub(1)).min(data.lookup_key(second));
    let (stem, end) = smaller.split_at(smaller.len() - usize::from(data.by_partition));
    [stem, format!("~{:08x}", rng.random::<u32>()).as_bytes(), end].concat().into()
}
