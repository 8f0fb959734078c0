//! Never suggests an item twice. Each user's history is one small filter, stored under their name:
//! it can't forget an item, and the price is that it passes over a few that are really new.
//!
//! ```text
//! cargo run --release --example recommend
//! ```

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::Zipf;
use skipstone::filter::ScalableBloomFilter;
use skipstone::{Db, WriteBatch};

const RATE: f64 = 0.01;
/// Most histories stay short. The filter grows for those that don't.
const FIRST_ITEMS: u64 = 100;
const PAGE: usize = 10;

/// The first `PAGE` of `candidates` that the user has not been shown, now recorded as shown.
fn suggest(db: &Db, user: &str, candidates: &[u64]) -> Result<Vec<u64>> {
    loop {
        let stored = db.get(user)?;
        let mut shown = match &stored {
            Some(bytes) => ScalableBloomFilter::from_bytes(bytes)?,
            None => ScalableBloomFilter::new(FIRST_ITEMS, RATE)?,
        };
        let fresh = candidates.iter().copied().filter(|item| shown.insert(item.to_le_bytes()));
        let page = fresh.take(PAGE).collect();
        let mut batch = WriteBatch::new();
        batch.put(user, shown.to_bytes());
        // If another request for this user got in first, start again from what it wrote.
        if db.write_if(user, stored.as_deref(), batch)? {
            return Ok(page);
        }
    }
}

const USERS: usize = 300;
const DAYS: usize = 40;

#[derive(Default)]
struct Report {
    suggested: usize,
    repeated: usize,
    wrongly_skipped: usize,
    stored_bytes: usize,
}

/// Checks the suggestions against exact histories, which a real service would not keep.
fn simulate() -> Result<Report> {
    let folder = tempfile::tempdir()?;
    let (mut rng, popularity) = (StdRng::seed_from_u64(1), Zipf::new(1e6, 1.0)?);
    let mut histories = vec![HashSet::new(); USERS];
    let mut skipped = HashSet::new();
    let mut report = Report::default();
    let mut db = Db::open(folder.path())?;
    for day in 0..DAYS {
        if day == DAYS / 2 {
            // A restart: only the store remembers.
            drop(db);
            db = Db::open(folder.path())?;
        }
        // Some users come every day, some every eighth.
        for user in (0..USERS).filter(|user| day % (1 + user % 8) == 0) {
            // The most popular items rank first, so the same ones come up again and again.
            let ranked: BTreeSet<u64> = (0..100).map(|_| rng.sample(popularity) as u64).collect();
            let candidates = Vec::from_iter(ranked);
            let page = suggest(&db, &format!("user/{user}"), &candidates)?;
            let history = &mut histories[user];
            report.suggested += page.len();
            report.repeated += page.iter().filter(|&&item| !history.insert(item)).count();
            let passed = candidates.iter().take_while(|&item| page.get(PAGE - 1) != Some(item));
            skipped.extend(passed.filter(|item| !history.contains(item)).map(|&item| (user, item)));
        }
    }
    report.wrongly_skipped = skipped.len();
    for entry in db.iter() {
        report.stored_bytes += entry?.1.len();
    }
    Ok(report)
}

fn main() -> Result<()> {
    let Report { suggested, repeated, wrongly_skipped, stored_bytes } = simulate()?;
    let percent = 100.0 * wrongly_skipped as f64 / (suggested + wrongly_skipped) as f64;
    println!("{suggested} suggestions to {USERS} users over {DAYS} days, {repeated} repeated");
    println!("{wrongly_skipped} unseen items wrongly skipped ({percent:.2}%)");
    let (filter, list) = (stored_bytes / USERS, suggested * size_of::<u64>() / USERS);
    println!("{filter} bytes per user, against {list} for a list of 8-byte ids");
    Ok(())
}

#[test]
fn nothing_is_suggested_twice_and_little_is_skipped() -> Result<()> {
    let report = simulate()?;
    assert_eq!(report.repeated, 0);
    assert!((1..report.suggested / 100).contains(&report.wrongly_skipped));
    assert!(report.stored_bytes < report.suggested * 4);
    Ok(())
}

#[test]
fn racing_requests_for_one_user_share_no_item() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (db, candidates) = (Db::open(folder.path())?, Vec::from_iter(0..3_000));
    let browse = || Vec::from_iter((0..50).flat_map(|_| suggest(&db, "ada", &candidates).unwrap()));
    let shown: HashSet<u64> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(browse)).into_iter().flat_map(|t| t.join().unwrap()).collect()
    });
    assert_eq!(shown.len(), 4 * 50 * PAGE);
    Ok(())
}
