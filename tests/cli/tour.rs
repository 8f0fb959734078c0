//! `skipstone tour`'s server. The page is played in `tests/browser`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use skipstone::{Db, FilterPolicy, MAX_KEY_BYTES, Options, inspect};
use tempfile::TempDir;

use crate::files::files;
use crate::sample_store::store;

use crate::BINARY;

struct Tour {
    child: Child,
    host: String,
    /// Empty unless the tour shows a user's store.
    token: String,
    /// The tour's folder for temporary files.
    temporary: TempDir,
}

impl Tour {
    fn start(own: Option<&Path>) -> Self {
        let temporary = TempDir::new().unwrap();
        let mut command = Command::new(BINARY);
        command.arg("tour").args(own).envs(["TMPDIR", "TMP"].map(|name| (name, temporary.path())));
        let child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut tour = Self { child, host: String::new(), token: String::new(), temporary };
        let mut line = String::new();
        BufReader::new(tour.child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        tour.host = line.split('/').nth(2).expect(&line).into();
        tour.token = line.split_once("?token=").map_or("", |(_, rest)| &rest[..32]).into();
        assert!(tour.host.starts_with("127.0.0.1:"), "{line}");
        tour
    }

    /// The status, and all that follows it. Each of `headers` ends its own line.
    fn send(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(&self.host).unwrap();
        let about = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        let request = format!("{request} HTTP/1.0\r\n{headers}{about}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn post(&self, route: &str, body: Value) -> Result<Value, String> {
        let Self { host, token, .. } = self;
        let headers = format!("Host: {host}\r\nOrigin: http://{host}\r\nTour-Token: {token}\r\n");
        let (status, all) = self.send(&format!("POST /api/{route}"), &headers, &body.to_string());
        let body = all.split_once("\r\n\r\n").unwrap().1;
        if status == 200 { Ok(serde_json::from_str(body).unwrap()) } else { Err(body.into()) }
    }

    fn replay(&self, scene: &str, history: Value) -> Result<Value, String> {
        self.post("store", json!({ "scene": scene, "history": history }))
    }

    fn ask(&self, scene: &str, query: Value) -> Result<Value, String> {
        let shown = self.post("store", json!({ "scene": scene, "query": query }))?;
        Ok(shown["result"].clone())
    }
}

#[track_caller]
fn assert_refused(answer: Result<Value, String>, cause: &str) {
    let error = answer.unwrap_err();
    assert!(error.contains(cause), "{error}");
}

fn oldest_table(db: &Db) -> String {
    inspect::tables(db).pop().unwrap().file
}

impl Drop for Tour {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[track_caller]
fn assert_does_not_start(dir: &Path, flags: &[&str], cause: &str) {
    let output = Command::new(BINARY).arg("tour").arg(dir).args(flags).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && error.contains(cause), "{error}");
}

#[test]
fn each_file_of_the_page_is_served_under_a_content_policy() {
    let tour = Tour::start(None);
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/skipstone/tour/page");
    for (path, bytes) in files(page) {
        let name = path.file_name().unwrap().to_str().unwrap().replace("index.html", "");
        let (status, response) = tour.send(&format!("GET /{name}"), "Host: localhost\r\n", "");
        assert!(status == 200 && response.as_bytes().ends_with(&bytes), "{name}");
        assert!(response.contains("content-security-policy: default-src 'self'"), "{name}");
    }
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let tour = Tour::start(None);
    let host = &tour.host;
    for headers in [
        String::new(),
        "Host: example.test\r\n".into(),
        "Host: localhost.example.test\r\n".into(),
        "Host: localhost:80@example.test\r\n".into(),
        "Host: example.test\r\nOrigin: http://example.test\r\n".into(),
        format!("Host: {host}\r\nOrigin: http://example.test\r\n"),
        format!("Host: {host}\r\nOrigin: http://{host}.example.test\r\n"),
        format!("Host: {host}\r\nOrigin: http://127.0.0.1:1\r\n"),
        format!("Host: {host}\r\nOrigin: null\r\n"),
    ] {
        for (request, body) in [("GET /", ""), ("POST /api/own", "{}")] {
            assert_eq!(tour.send(request, &headers, body).0, 403, "{request}: {headers}");
        }
    }
    let tunnel = "Host: localhost:9000\r\nOrigin: http://localhost:9000\r\n";
    assert_eq!(tour.send("POST /api/own", tunnel, "{}").0, 200);
}

#[test]
fn the_users_store_is_shown_only_with_the_printed_token() {
    let folder = store(Options::new());
    let [tour, other] = [(); 2].map(|()| Tour::start(Some(folder.path())));
    let request = json!({ "scene": "read", "query": { "do": "get", "key": "key001" } });
    for token in ["", &tour.token[..31], &format!("{}0", tour.token), &other.token] {
        for route in ["POST /api/own", "POST /api/store"] {
            let headers = format!("Host: localhost\r\nTour-Token: {token}\r\n");
            assert_eq!(tour.send(route, &headers, &request.to_string()).0, 403, "{token}");
        }
    }
    assert_eq!(tour.send("POST /api/store", "Host: localhost\r\n", &request.to_string()).0, 403);
    assert!(!tour.send("GET /", "Host: localhost\r\n", "").1.contains(&tour.token));
    let shown = tour.post("store", request).unwrap();
    assert_eq!(shown["result"]["lookup"]["value"]["part"], "some value");
}

#[test]
fn a_practice_store_depends_on_its_history_alone_and_makes_no_file() {
    let tour = Tour::start(None);
    let history = json!([{ "do": "fill", "count": 100 }, { "do": "delete", "key": [255] }]);
    let first = tour.replay("leveled", history.clone()).unwrap();
    assert_eq!(tour.replay("leveled", json!([])).unwrap()["open"]["runs"], 0);
    assert_eq!(tour.replay("leveled", history).unwrap(), first);
    let last = first["log"]["records"].as_array().unwrap().last().unwrap();
    assert_eq!(*last, json!({ "sequence": 101, "key": [255], "is_delete": true }));
    assert_eq!(first["open"]["memtable"].as_array().unwrap().last().unwrap()["sequence"], 101);
    assert_eq!(fs::read_dir(&tour.temporary).unwrap().count(), 0);
}

#[test]
fn what_a_page_can_store_or_ask_for_is_bounded() {
    let tour = Tour::start(None);
    let put = |key: usize, value: usize| {
        let put = json!({ "do": "put", "key": "k".repeat(key), "value": "v".repeat(value) });
        tour.replay("write", json!([put]))
    };
    put(100, 1000).unwrap();
    assert_refused(put(101, 0), "up to 100 bytes");
    assert_refused(put(0, 1001), "up to 1000 bytes");
    assert_refused(put(16 << 20, 0), "length limit");
    assert_refused(tour.replay("another", json!([])), "unknown variant");
    let fill = |count: u16| tour.replay("delete", json!([{ "do": "fill", "count": count }]));
    fill(2000).unwrap();
    assert_refused(fill(2001), "2000 writes");
    assert_refused(
        tour.replay("write", vec![json!({ "do": "flush" }); 4001].into()),
        "4000 actions",
    );

    for (route, request, cause) in [
        ("filter", json!({ "added": vec!["ada"; 101], "asked": [] }), "100 names"),
        ("trade", json!({ "compact": "all", "runs": 1 }), "2 runs"),
        ("scan", json!({ "from": "x", "to": "a" }), "must sort before"),
        ("budget", json!({ "bits": [0, 0, 0, u64::MAX] }), "up to 12 bits"),
        ("rates", json!({ "bits": 0, "items": 1 }), "bits must be"),
        ("rates", json!({ "bits": 64, "items": u64::MAX }), "items must be"),
    ] {
        assert_refused(tour.post(route, request), cause);
    }
    for (verb, file) in [("layout", "MANIFEST"), ("layout", "../000001.sst"), ("list", "LOCK")] {
        let query = json!({ "do": verb, "file": file, "skip": 0 });
        assert_refused(tour.ask("delete", query), "no such table");
    }
}

#[test]
fn a_closed_store_says_so_until_it_is_reopened() {
    let tour = Tour::start(None);
    let (close, open) = (json!({ "do": "close" }), json!({ "do": "open" }));
    assert_eq!(tour.replay("recover", json!([close])).unwrap()["open"], Value::Null);
    assert_refused(tour.replay("recover", json!([close, { "do": "flush" }])), "closed");
    let [before, after] = [json!([]), json!([close, open])]
        .map(|history| tour.replay("recover", history).unwrap()["open"]["memtable"].clone());
    assert_eq!(after.as_array().unwrap().len(), 4);
    assert_eq!(after, before);
}

#[test]
fn the_tally_is_the_engines_own_counters() {
    let folder = store(Options::new().filter(FilterPolicy::bloom(2.0)));
    let tour = Tour::start(Some(folder.path()));
    let open = |filters| Options::new().read_only(true).use_filters(filters).open(&folder).unwrap();
    let (on, off) = (open(true), open(false));
    let mut tallies = Vec::new();
    for key in (0..1000).step_by(37).flat_map(|at| [format!("key{at:03}"), format!("key{at}x")]) {
        let result = tour.ask("read", json!({ "do": "get", "key": key })).unwrap();
        assert_eq!(result["lookup"]["value"].is_object(), on.contains_key(&key).unwrap());
        off.contains_key(&key).unwrap();
        tallies.push(result["tally"].clone());
    }
    let (on, off) = (on.stats(), off.stats());
    assert!(on.false_positives > 0 && on.range_skips > 0);
    let sum = |name| tallies.iter().map(|tally| tally[name].as_u64().unwrap()).sum::<u64>();
    assert_eq!(
        ["lookups", "saved", "reads_on", "reads_off"].map(sum),
        [on.gets, on.filter_skips, on.block_reads, off.block_reads]
    );
}

#[test]
fn the_users_store_is_never_changed() {
    let folder = store(Options::new());
    let file = oldest_table(&Options::new().read_only(true).open(&folder).unwrap());
    let before = files(&folder);
    let tour = Tour::start(Some(folder.path()));
    let action = |verb| json!([{ "do": verb, "key": "key001", "value": "", "count": 1 }]);
    for scene in ["read", "hunt", "sandbox"] {
        for verb in ["put", "delete", "fill", "flush", "compact", "close", "open"] {
            assert_refused(tour.replay(scene, action(verb)), "read-only");
        }
        for verb in ["layout", "get", "miss", "hunt", "scan", "list"] {
            let query =
                json!({ "do": verb, "key": "key001", "file": file, "skip": 0, "prefix": "" });
            tour.ask(scene, query).unwrap();
        }
    }
    tour.ask("read", json!({ "do": "get", "key": "\u{1}".repeat(MAX_KEY_BYTES) })).unwrap();
    assert_refused(tour.post("store", json!({ "scene": "read", "keyspace": "new" })), "new");
    assert_eq!(tour.replay("write", action("put")).unwrap()["log"]["count"], 1);
    drop(tour);
    assert!(files(&folder) == before);
}

#[test]
fn a_live_store_is_shown_as_it_was_and_its_writer_goes_on() {
    let folder = store(Options::new());
    let db = Db::open(&folder).unwrap();
    db.put("before", "").unwrap();
    let (tour, file) = (Tour::start(Some(folder.path())), oldest_table(&db));
    let layout = json!({ "do": "layout", "file": file });
    assert!(tour.ask("read", layout.clone()).unwrap()["parts"].is_array());

    db.put("after", "").and_then(|()| db.delete("key001")).and_then(|()| db.compact()).unwrap();
    db.wait_for_compaction().unwrap();
    for (key, is_found) in [("before", true), ("key001", true), ("after", false)] {
        let result = tour.ask("read", json!({ "do": "get", "key": key })).unwrap();
        assert_eq!(result["lookup"]["value"].is_object(), is_found, "{key}");
    }
    let hunted = tour.ask("hunt", json!({ "do": "hunt", "skip": 0 })).unwrap();
    assert!(hunted["lookup"]["false_positive"].is_object());
    assert_refused(tour.ask("read", layout), &format!("has compacted {file} away"));
}

#[test]
fn a_long_value_comes_whole_in_parts_that_split_no_character() {
    let folder = TempDir::new().unwrap();
    let text = "東京".repeat(100_000);
    let db = Db::open(&folder).unwrap();
    db.put("long", &text).and_then(|()| db.flush()).and_then(|()| db.put("long", "new")).unwrap();
    let (tour, file) = (Tour::start(Some(folder.path())), oldest_table(&db));
    let mut read = String::new();
    while read.len() < text.len() {
        let query = json!({ "do": "entry", "file": file, "nth": 0, "from": read.len() });
        read += tour.ask("sandbox", query).unwrap()["whole"]["value"]["part"].as_str().unwrap();
    }
    assert!(read == text);
}

#[test]
fn long_lists_are_cut_but_hide_no_damage() {
    let folder = TempDir::new().unwrap();
    let db = Db::open(&folder).unwrap();
    let fill = |count: u8| (0..count).try_for_each(|key| db.put([key], [0; 3000]));
    fill(100).and_then(|()| db.flush()).and_then(|()| fill(20)).unwrap();
    let file = oldest_table(&db);
    drop(db);
    let path = folder.path().join(&file);
    let spans = inspect::layout(&path).unwrap();
    let (mut bytes, hurt) = (fs::read(&path).unwrap(), spans[spans.len() / 2].offset);
    bytes[hurt as usize + 20] ^= 1;
    fs::write(&path, &bytes).unwrap();

    let tour = Tour::start(Some(folder.path()));
    let request = json!({ "scene": "read", "query": { "do": "layout", "file": file } });
    let shown = tour.post("store", request).unwrap();
    assert!(shown["log"]["count"] == 20 && shown["open"]["memtable_has_more"] == true);
    let parts = shown["result"]["parts"].as_array().unwrap();
    assert!(parts.len() < 20);
    let total: u64 = parts.iter().map(|part| part["bytes"].as_u64().unwrap()).sum();
    assert_eq!(total, bytes.len() as u64);
    let damaged = parts.iter().filter(|part| part["damaged"] == true);
    assert_eq!(damaged.map(|part| &part["offset"]).collect::<Vec<_>>(), [hurt]);
}

#[test]
fn a_search_for_a_false_positive_ends_when_there_is_none() {
    let hunt = || json!({ "do": "hunt", "skip": 0 });
    for (filter, cause) in
        [(FilterPolicy::none(), "has no filters"), (FilterPolicy::bloom(64.0), "bits to spare")]
    {
        let folder = store(Options::new().filter(filter));
        let tour = Tour::start(Some(folder.path()));
        assert_refused(tour.ask("hunt", hunt()), cause);
        assert_refused(tour.ask("write", hunt()), "no table yet");
    }
}

#[test]
fn a_made_up_absent_key_is_never_a_stored_one() {
    let folder = TempDir::new().unwrap();
    let db = Db::open(&folder).unwrap();
    ["a", "a~1", "a~2", "z"].iter().try_for_each(|key| db.put(key, "")).unwrap();
    db.flush().unwrap();
    let tour = Tour::start(Some(folder.path()));
    let tally = &tour.ask("read", json!({ "do": "miss", "skip": 0 })).unwrap()["tally"];
    assert_eq!([&tally["lookups"], &tally["reads_on"]], [100, 0]);
}

#[test]
fn a_missing_store_or_a_taken_port_is_an_error() {
    let folder = TempDir::new().unwrap();
    assert_does_not_start(&folder.path().join("missing"), &[], "missing");
    assert_does_not_start(folder.path(), &[], "the folder is empty");
    assert!(files(&folder).is_empty());
    drop(Db::open(&folder).unwrap());
    let tour = Tour::start(None);
    let port = tour.host.split_once(':').unwrap().1;
    assert_does_not_start(folder.path(), &["--port", port], "try another --port");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_the_tour_cleanly() {
    use rustix::process::Signal;

    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        crate::signals::let_through(signal);
        let mut tour = Tour::start(None);
        tour.replay("write", json!([])).unwrap();
        assert!(crate::signals::end_with(signal, &mut tour.child).success());
    }
}
