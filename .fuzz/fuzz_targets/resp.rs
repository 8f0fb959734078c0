//! The Redis parser never panics, and finds the same requests however the bytes are cut up.

#![no_main]

#[allow(dead_code, reason = "the server uses the rest")]
#[path = "../../src/bin/skipstone/serve/resp.rs"]
mod resp;

use bytes::{Bytes, BytesMut};

/// The requests before the first error, and whether there was one.
fn parse(input: &[u8], chunk_bytes: usize) -> (Vec<Vec<Bytes>>, bool) {
    let (mut parser, mut buffer) = (resp::Parser::default(), BytesMut::new());
    let mut requests = Vec::new();
    for chunk in input.chunks(chunk_bytes) {
        buffer.extend_from_slice(chunk);
        loop {
            match parser.next(&mut buffer, resp::MAX_REQUEST_BYTES) {
                Ok(Some(request)) => requests.push(request),
                Ok(None) => break,
                Err(_) => return (requests, true),
            }
        }
    }
    (requests, false)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&chunk_bytes, input)) = input.split_first() {
        assert_eq!(parse(input, usize::from(chunk_bytes) + 1), parse(input, usize::MAX));
    }
});
