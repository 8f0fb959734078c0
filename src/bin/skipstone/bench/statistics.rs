//! Turns timed rounds into a median, a spread, percentiles, and a ratio with its interval.

use std::time::Duration;

use serde::Serialize;

use crate::units::number;

/// Of twelve ratios, the second lowest and the second highest enclose the true median with a
/// probability of 99.4%, whatever their distribution.
pub const ROUNDS: u64 = 12;
/// With fewer than twelve, the lowest and the highest of so many still do with 99.2%.
const FEWEST_ROUNDS: usize = 8;
/// Two stores that do the same work can differ by this factor in every round, by where their
/// memory lies.
const NOISE: f64 = 1.05;
/// Percentiles come from an even sample of at most twice so many times.
const KEPT_TIMES: u64 = 1_000_000;

/// One side's times in one pass.
pub struct Times {
    rounds: [Round; ROUNDS as usize],
    kept: Vec<u64>,
    keep_one_in: u64,
    lookups: u64,
    device_bytes: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Round {
    lookups: u64,
    lookup_ns: u64,
    elapsed: Duration,
}

#[derive(Clone, Default, Serialize)]
pub struct Timing {
    /// The mean of the median round, and then those of the fastest and the slowest.
    pub ns_per_lookup: f64,
    pub ns_per_lookup_min: f64,
    pub ns_per_lookup_max: f64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub lookups_per_second: f64,
    pub timed_lookups: u64,
    pub device_bytes: Option<u64>,
    /// Times, each with the share of look-ups that took no longer.
    #[serde(skip)]
    pub distribution: Vec<(f64, f64)>,
}

/// The median of the rounds' ratios of two times, with its 99% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratio {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Round {
    fn mean(&self) -> Option<f64> {
        (self.lookup_ns > 0).then(|| self.lookup_ns as f64 / self.lookups as f64)
    }
}

impl Times {
    /// For about so many look-ups.
    pub fn new(lookups: u64) -> Self {
        let (rounds, keep_one_in) = (Default::default(), (lookups / KEPT_TIMES).max(1));
        Self { rounds, kept: Vec::new(), keep_one_in, lookups: 0, device_bytes: Some(0) }
    }

    pub fn add(&mut self, round: usize, lookup_ns: &[u64], elapsed: Duration, device: Option<u64>) {
        let round = &mut self.rounds[round];
        round.lookups += lookup_ns.len() as u64;
        round.lookup_ns += lookup_ns.iter().sum::<u64>();
        round.elapsed += elapsed;
        let kept =
            lookup_ns.iter().zip(self.lookups..).filter(|(_, at)| at % self.keep_one_in == 0);
        self.kept.extend(kept.map(|(&ns, _)| ns));
        self.lookups += lookup_ns.len() as u64;
        self.device_bytes = self.device_bytes.zip(device).map(|(so_far, more)| so_far + more);
    }

    pub fn summary(&self) -> Timing {
        let rounds = || self.rounds.iter().filter(|round| round.mean().is_some());
        let means = sorted(rounds().filter_map(Round::mean));
        let rates =
            sorted(rounds().map(|round| round.lookups as f64 / round.elapsed.as_secs_f64()));
        let mut times = self.kept.clone();
        times.sort_unstable();
        let shares = (1..100).map(|percent| f64::from(percent) / 100.0).chain([0.995, 0.999]);
        Timing {
            ns_per_lookup: quantile(&means, 0.5),
            ns_per_lookup_min: quantile(&means, 0.0),
            ns_per_lookup_max: quantile(&means, 1.0),
            p50_ns: quantile(&times, 0.5),
            p99_ns: quantile(&times, 0.99),
            p999_ns: quantile(&times, 0.999),
            lookups_per_second: quantile(&rates, 0.5),
            timed_lookups: self.lookups,
            device_bytes: self.device_bytes,
            distribution: shares.map(|share| (quantile(&times, share) as f64, share)).collect(),
        }
    }
}

impl Ratio {
    /// `None` if too few rounds had a look-up to give an interval.
    pub fn of(above: &Times, below: &Times) -> Option<Self> {
        let pairs = above.rounds.iter().zip(&below.rounds);
        let ratios = sorted(pairs.filter_map(|(above, below)| Some(above.mean()? / below.mean()?)));
        let (last, dropped) =
            (ratios.len().checked_sub(1)?, usize::from(ratios.len() as u64 == ROUNDS));
        let median = (ratios[last / 2] * ratios[last.div_ceil(2)]).sqrt();
        (ratios.len() >= FEWEST_ROUNDS).then(|| Self {
            median,
            low: ratios[dropped],
            high: ratios[last - dropped],
        })
    }

    pub fn is_measurable(self) -> bool {
        self.low > NOISE || self.high < 1.0 / NOISE
    }

    /// Such as `28 to 33`.
    pub fn interval(self) -> String {
        format!("{} to {}", number(self.low), number(self.high))
    }

    fn inverse(self) -> Self {
        Self { median: self.median.recip(), low: self.high.recip(), high: self.low.recip() }
    }
}

/// What filters did to the time, given how many times faster they were. It follows `look-ups`.
pub fn speed(speedup: Option<Ratio>) -> String {
    let times = |ratio: Ratio, word| {
        format!("were {} times {word} ({})", number(ratio.median), ratio.interval())
    };
    match speedup {
        None => "were too few to compare their times".to_owned(),
        Some(ratio) if !ratio.is_measurable() => {
            format!("showed no measurable difference in time ({} times as fast)", ratio.interval())
        }
        Some(ratio) if ratio.median > 1.0 => times(ratio, "faster"),
        Some(ratio) => times(ratio.inverse(), "slower"),
    }
}

fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The smallest value that `share` of the values don't exceed.
pub fn quantile<T: Copy + Default>(sorted: &[T], share: f64) -> T {
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_give_their_median_and_spread_and_all_lookups_give_the_percentiles() {
        let mut times = Times::new(1_000);
        for (round, first) in [801, 1, 401, 201, 601].into_iter().enumerate() {
            times.add(
                round,
                &Vec::from_iter(first..first + 200),
                Duration::from_secs(first),
                Some(10),
            );
        }
        let timing = times.summary();
        let means = [timing.ns_per_lookup_min, timing.ns_per_lookup, timing.ns_per_lookup_max];
        assert_eq!(means, [100.5, 500.5, 900.5]);
        assert_eq!([timing.p50_ns, timing.p99_ns, timing.p999_ns], [500, 990, 999]);
        assert_eq!(timing.lookups_per_second, 200.0 / 401.0);
        assert_eq!((timing.timed_lookups, timing.device_bytes), (1_000, Some(50)));
    }

    #[test]
    fn a_ratio_is_a_difference_only_if_its_whole_interval_is() {
        let times = |means: &[u64]| {
            let mut times = Times::new(1);
            means
                .iter()
                .enumerate()
                .for_each(|(at, &ns)| times.add(at, &[ns], Duration::ZERO, None));
            times
        };
        let said = |off: &[u64]| speed(Ratio::of(&times(off), &times(&[100; 12])));
        let around = |ns: u64, outliers: [u64; 4]| said(&[&[ns; 8][..], &outliers].concat());
        assert_eq!(around(300, [90, 280, 330, 9_000]), "were 3 times faster (2.8 to 3.3)");
        assert_eq!(around(50, [1, 40, 80, 200]), "were 2 times slower (1.25 to 2.5)");
        assert_eq!(
            around(81, [70, 75, 110, 120]),
            "showed no measurable difference in time (0.75 to 1.1 times as fast)"
        );
        assert!(said(&[103; 12]).contains("no measurable difference"));
        assert!(said(&[300; 7]).contains("too few"));
    }
}
