//! `skipstone tour`'s server. The page is played in `tests/browser`.
#![cfg(feature = "cli")]

#[path = "support/files.rs"]
mod files;
#[path = "support/sample_store.rs"]
mod sample_store;
#[cfg(unix)]
#[path = "support/signals.rs"]
mod signals;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use skipstone::inspect::layout;
use skipstone::{Db, FilterPolicy, MAX_KEY_BYTES, Options};
use tempfile::TempDir;

use files::files;
use sample_store::store;

const BINARY: &str = env!("CARGO_BIN_EXE_skipstone");

struct Tour {
    child: Child,
    host: String,
    /// Where it makes its practice stores.
    temporary: TempDir,
}

impl Tour {
    fn start(own: Option<&Path>) -> Self {
        let temporary = TempDir::new().unwrap();
        let mut command = Command::new(BINARY);
        command.arg("tour").args(own).envs(["TMPDIR", "TMP"].map(|name| (name, temporary.path())));
        let child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut tour = Self { child, host: String::new(), temporary };
        let mut line = String::new();
        BufReader::new(tour.child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        tour.host = line.split('/').nth(2).expect(&line).into();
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
        let headers = format!("Host: {0}\r\nOrigin: http://{0}\r\n", self.host);
        let (status, all) = self.send(&format!("POST /api/{route}"), &headers, &body.to_string());
        let body = all.split_once("\r\n\r\n").unwrap().1;
        if status == 200 { Ok(serde_json::from_str(body).unwrap()) } else { Err(body.into()) }
    }

    fn act(&self, scene: &str, action: Value) -> Value {
        self.post(&format!("store/{scene}"), action).unwrap()
    }

    #[track_caller]
    fn refuses(&self, route: &str, body: Value, cause: &str) {
        let error = self.post(route, body).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    fn practice_stores(&self) -> usize {
        fs::read_dir(&self.temporary).unwrap().count()
    }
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
fn a_foreign_host_or_origin_is_refused_before_anything_is_done() {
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
        for (request, body) in [("GET /", ""), ("POST /api/store/write", r#"{"do":"look"}"#)] {
            assert_eq!(tour.send(request, &headers, body).0, 403, "{request}: {headers}");
        }
    }
    assert_eq!(tour.practice_stores(), 0);
    let tunnel = "Host: localhost:9000\r\nOrigin: http://localhost:9000\r\n";
    assert_eq!(tour.send("POST /api/store/write", tunnel, r#"{"do":"look"}"#).0, 200);
}

#[test]
fn what_a_page_can_store_or_ask_for_is_bounded() {
    let tour = Tour::start(None);
    let put = |key: String| json!({ "do": "put", "key": key });
    tour.act("write", put("k".repeat(100)));
    tour.refuses("store/write", put("k".repeat(101)), "keys of up to 100 bytes");
    tour.refuses("store/write", put("k".repeat(7 * MAX_KEY_BYTES)), "length limit");
    tour.refuses("store/another", put("k".into()), "unknown variant");

    let flood = json!({ "do": "fill", "count": u16::MAX });
    tour.refuses("store/write", flood.clone(), "has 40 runs");
    tour.refuses("store/delete", flood, "has had its 2000 writes");
    tour.refuses("store/delete", json!({ "do": "delete", "key": "k" }), "has had its 2000 writes");
    let stores = fs::read_dir(&tour.temporary).unwrap().map(|store| store.unwrap().path());
    assert!(stores.flat_map(files).map(|(_, bytes)| bytes.len()).sum::<usize>() < 1 << 20);
    assert_eq!(tour.act("write", json!({ "do": "reset" }))["open"]["runs"], 0);
    assert_eq!(tour.practice_stores(), 2);

    tour.refuses("filter", json!({ "added": vec!["ada"; 101], "asked": [] }), "100 names");
    let long_value = json!({ "do": "put", "key": "k", "value": "v".repeat(1001) });
    tour.refuses("store/write", long_value, "values of up to 1000 bytes");
    tour.refuses("trade", json!({ "merge": "all", "runs": 1 }), "2 runs");
    tour.refuses("scan", json!({ "prefix": "k".repeat(101) }), "up to 100 bytes");
    tour.refuses("budget", json!({ "bits": [0, 0, 0, u64::MAX] }), "up to 12 bits");
    tour.refuses("rates", json!({ "bits": 0, "items": 1 }), "bits must be");
    tour.refuses("rates", json!({ "bits": 64, "items": u64::MAX }), "items must be");
    for file in ["MANIFEST", "../000001.sst"] {
        tour.refuses("store/delete", json!({ "do": "layout", "file": file }), "no such table");
    }
}

#[test]
fn each_tab_has_its_own_stores_and_the_longest_idle_gives_way() {
    let tour = Tour::start(None);
    let writes_of = |tab: usize, action: &str| {
        let headers = format!("Host: localhost\r\nTour-Tab: {tab}\r\n");
        let body = json!({ "do": action, "key": "oslo" }).to_string();
        let (_, all) = tour.send("POST /api/store/write", &headers, &body);
        let store: Value = serde_json::from_str(all.split_once("\r\n\r\n").unwrap().1).unwrap();
        store["log"]["count"].as_u64().unwrap()
    };
    assert_eq!(
        [0, 1, 2, 3, 4, 5, 6, 7, 0, 8].map(|tab| writes_of(tab, "put")),
        [1, 1, 1, 1, 1, 1, 1, 1, 2, 1]
    );
    assert_eq!(tour.practice_stores(), 8);
    assert_eq!([0, 2, 1].map(|tab| writes_of(tab, "look")), [2, 1, 0]);
    let long_name = format!("Host: localhost\r\nTour-Tab: {}\r\n", "t".repeat(65));
    assert_eq!(tour.send("POST /api/store/write", &long_name, r#"{"do":"look"}"#).0, 400);
}

#[test]
fn a_closed_store_says_so_until_it_is_reopened() {
    let tour = Tour::start(None);
    let before = tour.act("recover", json!({ "do": "look" }));
    assert_eq!(tour.act("recover", json!({ "do": "close" }))["open"], Value::Null);
    tour.refuses("store/recover", json!({ "do": "get", "key": "oslo" }), "closed");
    let after = tour.act("recover", json!({ "do": "open" }));
    assert_eq!(after["open"]["memtable"].as_array().unwrap().len(), 4);
    assert_eq!(after["open"]["memtable"], before["open"]["memtable"]);
}

#[test]
fn the_tally_is_the_engines_own_counters() {
    let folder = store(Options::new().filter(FilterPolicy::bloom(2.0)));
    let tour = Tour::start(Some(folder.path()));
    let open = |filters| Options::new().read_only(true).use_filters(filters).open(&folder).unwrap();
    let (on, off) = (open(true), open(false));
    let mut tally = Value::Null;
    for key in (0..1000).step_by(37).flat_map(|at| [format!("key{at:03}"), format!("key{at}x")]) {
        let shown = tour.act("read", json!({ "do": "get", "key": key }));
        assert_eq!(shown["result"]["found"], on.contains_key(&key).unwrap());
        off.contains_key(&key).unwrap();
        tally = shown["tally"].clone();
    }
    let (on, off) = (on.stats(), off.stats());
    assert!(on.false_positives > 0 && on.range_skips > 0);
    let counted = json!({
        "lookups": on.gets, "saved": on.filter_skips,
        "reads_on": on.block_reads, "reads_off": off.block_reads,
    });
    assert_eq!(tally, counted);
}

#[test]
fn the_users_store_is_never_changed() {
    let folder = store(Options::new());
    let before = files(&folder);
    let tour = Tour::start(Some(folder.path()));
    let action = |verb| json!({ "do": verb, "key": "key001", "count": 1, "file": "000001.sst" });
    for scene in ["read", "hunt", "sandbox"] {
        for verb in ["put", "delete", "fill", "flush", "compact", "close", "open"] {
            tour.refuses(&format!("store/{scene}"), action(verb), "read-only");
        }
        for verb in ["look", "layout", "get", "miss", "hunt", "reset"] {
            assert_eq!(tour.act(scene, action(verb))["own"], folder.path().to_str().unwrap());
        }
    }
    assert_eq!(tour.act("read", json!({ "do": "get", "key": [255, 0] }))["result"]["found"], true);
    tour.act("read", json!({ "do": "get", "key": "\u{1}".repeat(MAX_KEY_BYTES) }));
    assert_eq!(tour.act("write", action("put"))["own"], Value::Null);
    drop(tour);
    assert!(files(&folder) == before);
}

#[test]
fn a_live_store_is_shown_as_it_was_and_its_writer_goes_on() {
    let folder = store(Options::new());
    let db = Db::open(&folder).unwrap();
    db.put("before", "").unwrap();
    let tour = Tour::start(Some(folder.path()));
    let layout = json!({ "do": "layout", "file": "000001.sst" });
    assert!(tour.act("read", layout.clone())["result"].is_array());

    db.put("after", "").and_then(|()| db.delete("key001")).and_then(|()| db.compact()).unwrap();
    for (key, is_found) in [("before", true), ("key001", true), ("after", false)] {
        let shown = tour.act("read", json!({ "do": "get", "key": key }));
        assert_eq!(shown["result"]["found"], is_found, "{key}");
    }
    assert!(tour.act("hunt", json!({ "do": "hunt" }))["result"]["false_positive"].is_object());
    tour.refuses("store/read", layout, "has merged 000001.sst away");
}

#[test]
fn long_lists_are_cut_but_hide_no_damage() {
    let folder = TempDir::new().unwrap();
    let db = Db::open(&folder).unwrap();
    let fill = |count: u8| (0..count).try_for_each(|key| db.put([key], [0; 3000]));
    fill(100).and_then(|()| db.flush()).and_then(|()| fill(20)).unwrap();
    drop(db);
    let path = folder.path().join("000001.sst");
    let (mut bytes, hurt) = (fs::read(&path).unwrap(), layout(&path).unwrap()[30].offset);
    bytes[hurt as usize + 20] ^= 1;
    fs::write(&path, &bytes).unwrap();

    let tour = Tour::start(Some(folder.path()));
    let shown = tour.act("read", json!({ "do": "layout", "file": "000001.sst" }));
    assert!(shown["log"]["count"] == 20 && shown["open"]["memtable_has_more"] == true);
    let parts = shown["result"].as_array().unwrap();
    assert!(parts.len() < 20);
    let total: u64 = parts.iter().map(|part| part["bytes"].as_u64().unwrap()).sum();
    assert_eq!(total, bytes.len() as u64);
    let damaged = parts.iter().filter(|part| part["damaged"] == true);
    assert_eq!(damaged.map(|part| &part["offset"]).collect::<Vec<_>>(), [hurt]);
}

#[test]
fn a_search_for_a_false_positive_ends_when_there_is_none() {
    for (filter, cause) in
        [(FilterPolicy::none(), "has no filters"), (FilterPolicy::bloom(64.0), "bits to spare")]
    {
        let folder = store(Options::new().filter(filter));
        let tour = Tour::start(Some(folder.path()));
        tour.refuses("store/hunt", json!({ "do": "hunt" }), cause);
        tour.refuses("store/write", json!({ "do": "hunt" }), "no table yet");
    }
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
fn a_signal_leaves_no_folder_behind_even_in_the_middle_of_an_action() {
    use rustix::process::Signal;

    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        signals::let_through(signal);
        let mut tour = Tour::start(None);
        tour.act("write", json!({ "do": "look" }));
        let mut waiting = TcpStream::connect(&tour.host).unwrap();
        let body = r#"{"do":"fill","count":100}"#;
        let about = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        let request = "POST /api/store/tiered HTTP/1.1\r\nHost: localhost";
        write!(waiting, "{request}\r\n{about}\r\n\r\n{body}").unwrap();
        let has_begun = (0..60_000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            tour.practice_stores() == 2
        });
        assert!(has_begun);
        assert!(signals::end_with(signal, &mut tour.child).success());
        assert_eq!(tour.practice_stores(), 0);
    }
}
