//! Draws requests when no file lists them.

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use skipstone::PrefixRule;

use crate::bench::args::{Args, Distribution, MissDistribution, ScanKind};
use crate::bench::data::{Data, Style, scatter, time_text};
use crate::bench::request::{Op, Request, SCAN_ROWS};
use crate::commands::range::after_prefix;

/// The skew of YCSB's workloads.
const ZIPF_EXPONENT: f64 = 0.99;
/// A time window is one part in this many of all the time that the rows span.
pub const WINDOWS: usize = 10;
/// Answers are worked out for so many bytes of requests at a time, each with a pass over the rows.
const BATCH_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub struct Mix {
    pub lookups: usize,
    pub miss_share: f64,
    pub scan_share: f64,
    pub scan_kinds: Vec<ScanKind>,
    pub prefix_rule: Option<PrefixRule>,
    pub writes: usize,
    /// What a write does to a stored key.
    pub write: Op,
    pub distribution: Distribution,
    pub are_misses_skewed: bool,
    pub seed: u64,
}

/// Where the keys come from. The misses are the `held_out` keys; without any, they are made up.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub data: &'a Data,
    pub tables: usize,
    pub held_out: &'a [Vec<u8>],
}

/// Hands out exactly so many marks among so many draws, in random order.
struct Urn {
    marks: usize,
    draws: usize,
}

impl Urn {
    fn with_share(share: f64, draws: usize) -> Self {
        Self { marks: (draws as f64 * share).round() as usize, draws }
    }

    fn draw(&mut self, rng: &mut StdRng) -> bool {
        let is_marked = rng.random_range(0..self.draws) < self.marks;
        (self.marks, self.draws) = (self.marks - usize::from(is_marked), self.draws - 1);
        is_marked
    }
}

impl Mix {
    pub fn new(args: &Args, data: &Data, prefix_rule: Option<PrefixRule>) -> Result<Self> {
        let (requests, miss_share) =
            if data.by_partition() { (2_000, 0.0) } else { (100_000, 0.95) };
        let requests = args.requests.unwrap_or(requests) as usize;
        let writes = (requests as f64 * args.write_share.unwrap_or(0.0)).round() as usize;
        ensure!(writes < requests, "--write-share leaves no look-ups to measure; lower it");
        let distribution = args.distribution.unwrap_or(Distribution::Uniform);
        ensure!(
            args.store.is_none() || distribution != Distribution::Latest,
            "a store doesn't say which keys were written last; pass uniform or zipf, or a --trace"
        );
        let (scan_share, scan_kinds) = match &args.scan_kind[..] {
            [] => (0.0, vec![ScanKind::Prefix, ScanKind::Range, ScanKind::Seek]),
            kinds => (1.0, kinds.to_vec()),
        };
        Ok(Self {
            lookups: requests - writes,
            miss_share: args.miss_share.unwrap_or(miss_share),
            scan_share: args.scan_share.unwrap_or(scan_share),
            scan_kinds,
            prefix_rule,
            writes,
            write: match args.store {
                Some(_) => Op::Put(args.value_bytes()),
                None => Op::Rewrite(Vec::new()),
            },
            distribution,
            are_misses_skewed: args.miss_distribution == Some(MissDistribution::Zipf),
            seed: args.seed,
        })
    }

    pub fn draw(self, pool: Pool) -> impl Iterator<Item = Request> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let mut writes = Urn { marks: self.writes, draws: self.lookups + self.writes };
        let mut misses = Urn::with_share(self.miss_share, self.lookups);
        let mut scans = Urn::with_share(self.scan_share, self.lookups);
        (0..writes.draws).map(move |_| {
            let row = pick(self.distribution, pool.data.rows, self.seed, &mut rng);
            if writes.draw(&mut rng) {
                return Request::new(pool.data.key(row), self.write.clone());
            }
            let (is_miss, is_scan) = (misses.draw(&mut rng), scans.draw(&mut rng));
            let key = match (is_miss, self.are_misses_skewed) {
                (false, _) => pool.data.lookup_key(row),
                (true, false) => pool.absent_key(misses.marks, is_scan, self.seed),
                (true, true) => pool.absent_key(rank(pool.misses(), &mut rng), is_scan, self.seed),
            };
            match self.scan_kinds[scans.marks % self.scan_kinds.len()] {
                _ if !is_scan && pool.data.by_partition() => Request::new(key, Op::Prefix),
                _ if !is_scan => Request::new(key, Op::Get),
                ScanKind::Seek => Request::new(key, Op::Scan { end: None, rows: 1 }),
                ScanKind::Range if pool.data.by_partition() => window(pool.data, &key, row),
                ScanKind::Range => {
                    let end = after_prefix(&key[..key.len().saturating_sub(1)]);
                    Request::new(key, Op::Scan { end, rows: SCAN_ROWS })
                }
                ScanKind::Prefix => {
                    let must_be_changed = is_miss && pool.held_out.is_empty();
                    Request::new(prefix(key, self.prefix_rule, must_be_changed), Op::Prefix)
                }
            }
        })
    }
}

impl Pool<'_> {
    /// How many absent keys skewed misses choose among.
    fn misses(&self) -> usize {
        if self.held_out.is_empty() { self.data.rows } else { self.held_out.len() }
    }

    fn absent_key(&self, which: usize, is_scan: bool, seed: u64) -> Vec<u8> {
        let Self { data, tables, held_out } = *self;
        if !held_out.is_empty() {
            return held_out[which % held_out.len()].clone();
        }
        // A range filter can't tell a key from its near neighbour, so a scan gets a fresh one.
        if is_scan && data.style() == Some(Style::Random) {
            return data.lookup_key(data.rows + which);
        }
        // Just after the smaller of two keys of one table, so that it is inside that table's range.
        let random = |nth: u64| scatter(which, seed.wrapping_add(nth)) as usize;
        let rows = data.table(random(1) % tables, tables);
        let second = rows.end - 1 - random(2) % (rows.len() - 1).max(1);
        let smaller = data.lookup_key(second.saturating_sub(1)).min(data.lookup_key(second));
        let (stem, end) = smaller.split_at(smaller.len() - usize::from(data.by_partition()));
        [stem, format!("~{:08x}", random(3) as u32).as_bytes(), end].concat()
    }
}

/// The part of `partition` that was written in the same window of time as `row`.
fn window(data: &Data, partition: &[u8], row: usize) -> Request {
    let length = data.rows.div_ceil(WINDOWS);
    let at = |time: usize| [partition, time_text(time).as_bytes()].concat();
    let start = data.in_source(row) / length * length;
    Request::new(at(start), Op::Scan { end: Some(at(start + length)), rows: SCAN_ROWS })
}

/// The key's prefix under the rule, or else all of it. A made-up key has a stored key's prefix,
/// which must be changed to make a miss.
fn prefix(mut key: Vec<u8>, rule: Option<PrefixRule>, must_be_changed: bool) -> Vec<u8> {
    let (len, separators) = match rule {
        Some(PrefixRule::Len(len)) => (Some(len), 0),
        Some(PrefixRule::Until { byte, nth, .. }) => {
            ((1..=key.len()).filter(|&end| key[end - 1] == byte).nth(nth - 1), 1)
        }
        _ => (None, 0),
    };
    if let Some(len) = len.filter(|&len| len < key.len()) {
        key.truncate(len);
        if must_be_changed {
            key[(len - 1).saturating_sub(separators)] = b'~';
        }
    }
    key
}

/// One of `rows` rows, of which the last was written last.
pub fn pick(distribution: Distribution, rows: usize, seed: u64, rng: &mut StdRng) -> usize {
    match distribution {
        Distribution::Uniform => rng.random_range(0..rows),
        Distribution::Zipf => scatter(rank(rows, rng), seed) as usize % rows,
        Distribution::Latest => rows - 1 - rank(rows, rng),
    }
}

/// A number below `count`, and mostly a small one.
pub fn rank(count: usize, rng: &mut StdRng) -> usize {
    let zipf = Zipf::new(count as f64, ZIPF_EXPONENT).expect("there is something to choose from");
    (rng.sample(zipf) as usize).clamp(1, count) - 1
}

/// The requests, with what `data` says that they must find.
pub fn answered(
    data: &Data,
    mut requests: impl Iterator<Item = Request>,
) -> impl Iterator<Item = Result<Request>> {
    let next_batch = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(request) = requests.next()
        {
            let value_bytes = if request.op.is_lookup() { 0 } else { data.bytes / data.rows };
            bytes += request.bytes() + value_bytes;
            batch.push(request);
        }
        (!batch.is_empty()).then(|| {
            data.answer(&mut batch);
            batch
        })
    };
    std::iter::from_fn(next_batch).flatten().map(Ok)
}
