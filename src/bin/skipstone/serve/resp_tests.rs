use bytes::{Bytes, BytesMut};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::resp::{MAX_REQUEST_BYTES, Parser, ProtocolError};

/// The requests in `stream`, which arrives `chunk_bytes` at a time, and the error that ended it.
fn parse(stream: &[u8], chunk_bytes: usize) -> (Vec<Vec<Bytes>>, Option<ProtocolError>) {
    let (mut parser, mut input, mut requests) = (Parser::default(), BytesMut::new(), Vec::new());
    for chunk in stream.chunks(chunk_bytes) {
        input.extend_from_slice(chunk);
        while let Some(outcome) = parser.next(&mut input, MAX_REQUEST_BYTES).transpose() {
            match outcome {
                Ok(request) => requests.push(request),
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

#[test]
fn inline_commands_take_quotes_and_escapes() {
    let stream = concat!(
        "\r\n*0\r\n*-1\r\n  SET k HTTP/1.1\n",
        r#"ECHO "a b\n\x41\xZZ\"" 'c\n\'' "" d"e f""#,
        "\r\n"
    );
    let (requests, error) = parse(stream.as_bytes(), 1);
    assert_eq!(requests[0], ["SET", "k", "HTTP/1.1"]);
    assert_eq!(requests[1], ["ECHO", "a b\nAxZZ\"", "c\\n'", "", "de f"]);
    assert_eq!((requests.len(), error), (2, None));
}

#[test]
fn bad_requests_are_refused_before_their_bytes_arrive() {
    let endless_line = "x".repeat(64 << 10);
    for (stream, reason) in [
        ("*1048577\r\n", "at most 1048576 arguments"),
        ("*99999999999999999999\r\n", "invalid multibulk length"),
        ("*\r\n", "invalid multibulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*2\r\n$1\r\na\r\n$67108864\r\n", "over the limit of 67108864 bytes"),
        ("*2\r\n$1\r\na\r\n$18446744073709551615\r\n", "over the limit"),
        ("*1\r\n*1\r\n", "flat array"),
        ("*1\r\n$1\r\nab\r\n", "longer than it says"),
        ("ECHO \"a\r\n", "unbalanced quotes"),
        ("ECHO 'a'b\r\n", "unbalanced quotes"),
        ("GET / HTTP/1.1\r\n", "not HTTP"),
        ("Host: localhost\r\n", "not HTTP"),
        (&endless_line, "a line is over the limit"),
    ] {
        let (requests, error) = parse(stream.as_bytes(), 7);
        assert!(requests.is_empty() && error.unwrap().0.contains(reason), "{reason}");
    }
}

/// Mostly pieces of the protocol, since uniform bytes would fail at the first line.
fn near_protocol() -> impl Strategy<Value = Vec<u8>> {
    let pieces = vec!["*1\r\n", "*2\r\n", "$1\r\n", "$0\r\n", "a\r\n", "\r\n", "\n", "*", "$", "9"];
    let quoting = vec![" ", "\"", "'", "\\", "\\x", "-1", "f"];
    let piece = prop_oneof![
        6 => prop::sample::select(pieces).prop_map(Vec::from),
        3 => prop::sample::select(quoting).prop_map(Vec::from),
        1 => vec(any::<u8>(), 1..3),
    ];
    vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn requests_come_back_as_sent(
        requests in vec(vec(vec(any::<u8>(), 0..20), 1..5), 0..5),
        chunk_bytes in 1..50_usize,
    ) {
        let mut stream = Vec::new();
        for request in &requests {
            stream.extend(format!("*{}\r\n", request.len()).bytes());
            for argument in request {
                stream.extend(format!("${}\r\n", argument.len()).bytes());
                stream.extend(argument.iter().chain(b"\r\n"));
            }
        }
        let (parsed, error) = parse(&stream, chunk_bytes);
        prop_assert_eq!(parsed, requests);
        prop_assert_eq!(error, None);
    }

    #[test]
    fn any_bytes_parse_alike_however_they_are_cut(stream in near_protocol(), chunk_bytes in 1..9_usize) {
        let whole = parse(&stream, usize::MAX);
        prop_assert!(whole.0.iter().all(|request| !request.is_empty()));
        prop_assert_eq!(parse(&stream, chunk_bytes), whole);
    }
}
