//! Turns timed rounds into a median, a spread and percentiles.

use std::time::Duration;

use super::results::Timing;

/// What one thread, or all together, saw in a timed round.
#[derive(Default)]
pub struct Round {
    pub lookup_ns: Vec<u64>,
    pub elapsed: Duration,
    pub device_bytes: Option<u64>,
}

pub fn summarise(rounds: &[Round]) -> Timing {
    let sorted = |figure: fn(&Round) -> f64| {
        let mut figures: Vec<f64> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let means = sorted(|round| mean(&round.lookup_ns));
    let rates = sorted(|round| round.lookup_ns.len() as f64 / round.elapsed.as_secs_f64());
    let mut times: Vec<u64> = rounds.iter().flat_map(|round| &round.lookup_ns).copied().collect();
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
        timed_lookups: times.len() as u64,
        device_bytes: rounds.iter().map(|round| round.device_bytes).sum(),
        distribution: shares.map(|share| (quantile(&times, share) as f64, share)).collect(),
    }
}

pub fn mean(values: &[u64]) -> f64 {
    values.iter().sum::<u64>() as f64 / values.len().max(1) as f64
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
        let round = |first: u64| Round {
            lookup_ns: (first..first + 200).collect(),
            elapsed: Duration::from_secs(first),
            device_bytes: Some(10),
        };
        let timing = summarise(&[801, 1, 401, 201, 601].map(round));
        let means = [timing.ns_per_lookup_min, timing.ns_per_lookup, timing.ns_per_lookup_max];
        assert_eq!(means, [100.5, 500.5, 900.5]);
        assert_eq!([timing.p50_ns, timing.p99_ns, timing.p999_ns], [500, 990, 999]);
        assert_eq!(timing.lookups_per_second, 200.0 / 401.0);
        assert_eq!((timing.timed_lookups, timing.device_bytes), (1_000, Some(50)));
    }
}
