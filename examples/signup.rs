//! "Is this name free?" A sign-up service whose checks rarely read a block, and whose claims have
//! exactly one winner.
//!
//! ```text
//! cargo run --release --example signup                             compare three ways to check
//! cargo run --release --example signup -- --serve [PORT [FOLDER]]  serve until Ctrl-C
//!
//! GET  /username?name=ada    200 {"name":"ada","free":true}
//! POST /username?name=ada    201, or 409 if it is taken
//! ```

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use quick_cache::unsync::Cache;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::Zipf;
use serde_json::{Value, json};
use skipstone::{Db, Durability, Options};
use tokio::net::TcpListener;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let scratch = tempfile::tempdir()?;
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => compare(scratch.path()).map(drop),
        ["--serve"] => serve("3000", scratch.path()),
        ["--serve", port] => serve(port, scratch.path()),
        ["--serve", port, folder] => serve(port, folder.as_ref()),
        _ => bail!("usage: signup [--serve [PORT [FOLDER]]]"),
    }
}

#[tokio::main]
async fn serve(port: &str, folder: &Path) -> Result<()> {
    let port: u16 = port.parse().context("the port must be a number up to 65535")?;
    // Whoever is told that a name is theirs must still have it after a power cut.
    let db = Options::new().durability(Durability::Synced).open(folder)?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("try http://{}/username?name=ada", listener.local_addr()?);
    let ctrl_c = async { _ = tokio::signal::ctrl_c().await };
    Ok(axum::serve(listener, app(db)).with_graceful_shutdown(ctrl_c).await?)
}

fn app(db: Db) -> Router {
    Router::new().route("/username", get(check).post(claim)).with_state(db)
}

type Refusal = (StatusCode, String);

#[derive(serde::Deserialize)]
struct Form {
    name: String,
}

impl Form {
    /// One spelling for each name, so that nobody can pass for `ada` as `Ada`.
    fn key(&self) -> Result<String, Refusal> {
        let is_plain = self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_plain && (1..=32).contains(&self.name.len()) {
            return Ok(self.name.to_ascii_lowercase());
        }
        Err((StatusCode::BAD_REQUEST, "a name is 1 to 32 of a-z, 0-9 and _\n".into()))
    }
}

async fn check(State(db): State<Db>, Query(form): Query<Form>) -> Result<Json<Value>, Refusal> {
    let name = form.key()?;
    blocking(move || Ok(Json(json!({ "name": name, "free": !db.contains_key(&name)? })))).await
}

async fn claim(State(db): State<Db>, Query(form): Query<Form>) -> Result<StatusCode, Refusal> {
    let name = form.key()?;
    // A check followed by a put would let two racing sign-ups both win.
    let won = blocking(move || db.put_if_absent(name, "account details")).await?;
    Ok(if won { StatusCode::CREATED } else { StatusCode::CONFLICT })
}

/// A call to the store may wait for the disk, so it runs off the threads that drive async tasks.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> skipstone::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let result = async { anyhow::Ok(tokio::task::spawn_blocking(call).await??) }.await;
    result.map_err(|error| {
        eprintln!("{error}");
        (StatusCode::INTERNAL_SERVER_ERROR, "the store failed\n".into())
    })
}

const USERS: u64 = 100_000;
const CHECKS: usize = 100_000;
const CACHED_ANSWERS: usize = 10_000;

/// Puts the same checks to the store in three ways, without HTTP, whose cost is the same for all.
/// Returns each way's count of free names and of block reads.
fn compare(folder: &Path) -> Result<Vec<(usize, u64)>> {
    let db = Db::open(folder)?;
    for user in 0..USERS {
        db.put(format!("user{user}"), "account details")?;
    }
    db.flush()?;
    drop(db);

    // People try a popular name, find it taken, and go on to variants that nobody has asked for.
    let (mut rng, popular) = (StdRng::seed_from_u64(1), Zipf::new(USERS as f64, 1.0)?);
    let next_name = |_| match (rng.sample(popular) as u64 - 1, rng.random_bool(0.3)) {
        (user, true) => format!("user{user}"),
        (user, false) => format!("user{user}_{}", rng.random_range(0..100_000)),
    };
    let names: Vec<String> = (0..CHECKS).map(next_name).collect();

    println!("{CHECKS} checks against {USERS} names");
    println!("{:<24}{:>8}{:>13}{:>11}", "", "free", "block reads", "µs/check");
    let mut results = Vec::new();
    for (way, use_filters, use_cache) in [
        ("store without filters", false, false),
        ("a cache in front of it", false, true),
        ("store with filters", true, false),
    ] {
        let db = Options::new().use_filters(use_filters).cache_bytes(0).open(folder)?;
        let mut cache = Cache::new(CACHED_ANSWERS);
        let (start, mut free) = (Instant::now(), 0);
        for name in &names {
            let taken = match use_cache {
                true => cache.get_or_insert_with(name, || db.contains_key(name))? == Some(&true),
                false => db.contains_key(name)?,
            };
            free += usize::from(!taken);
        }
        let micros = start.elapsed().as_secs_f64() * 1e6 / CHECKS as f64;
        let block_reads = db.stats().block_reads;
        println!("{way:<24}{free:>8}{block_reads:>13}{micros:>11.2}");
        results.push((free, block_reads));
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::task::JoinSet;

    use super::*;

    async fn request(server: SocketAddr, method: &str, name: &str) -> String {
        let mut stream = TcpStream::connect(server).await.unwrap();
        let head = format!("{method} /username?name={name} HTTP/1.0\r\n\r\n");
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply.split_off("HTTP/1.0 ".len())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn one_of_many_racing_sign_ups_wins() {
        let folder = tempfile::tempdir().unwrap();
        let db = Options::new().durability(Durability::Synced).open(folder.path()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app(db)).into_future());

        for round in 0..25 {
            let name = format!("ada{round}");
            assert!(request(server, "GET", &name).await.contains(r#""free":true"#));
            let spellings = [name.clone(), name.to_uppercase()].into_iter().cycle().take(16);
            let racers = spellings.map(|name| async move { request(server, "POST", &name).await });
            let replies = racers.collect::<JoinSet<_>>().join_all().await;
            let count = |status| replies.iter().filter(|reply| reply.starts_with(status)).count();
            assert_eq!((count("201"), count("409")), (1, 15));
            assert!(request(server, "GET", &name).await.contains(r#""free":false"#));
        }
        for name in ["", "a%20b", "%D0%B0da", &"a".repeat(33)] {
            assert!(request(server, "POST", name).await.starts_with("400"));
        }
    }

    #[test]
    fn filters_save_more_reads_than_a_cache() {
        let folder = tempfile::tempdir().unwrap();
        let [plain, cached, filtered] = compare(folder.path()).unwrap()[..] else { panic!() };
        assert!(plain.0 == cached.0 && plain.0 == filtered.0);
        assert!(cached.1 < plain.1 && filtered.1 < cached.1 / 2);
    }
}
