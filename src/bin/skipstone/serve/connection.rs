//! Moves one client's bytes. It reads on while replies wait, because a client may send a whole
//! pipeline before it reads; and it never waits on the socket while it holds the keyspace.

use std::time::Duration;

use anyhow::Result;
use bytes::{Buf, BytesMut};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until, timeout};

use super::reply::Reply;
use super::resp::{MAX_REQUEST_BYTES, Parser, ProtocolError};
use super::session::Session;

/// With this much unread, a client's requests wait.
const MAX_UNREAD_BYTES: usize = 64 << 20;
/// Both limits, until the client gives the password.
const STRANGER_BYTES: usize = 16 << 10;
/// How long a client may take to give the password, or to read anything once it is held up.
const PATIENCE: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 16 << 10;
const IDLE_BUFFER_BYTES: usize = 1 << 20;

struct Connection {
    session: Session,
    parser: Parser,
    input: BytesMut,
    output: BytesMut,
    /// No more requests will be taken.
    is_closing: bool,
}

/// Fails only if the store does. A broken socket just ends the connection.
pub async fn serve(mut socket: TcpStream, session: Session) -> Result<()> {
    let (parser, input, output) = Default::default();
    let mut connection = Connection { session, parser, input, output, is_closing: false };
    let (mut reader, mut writer) = socket.split();
    let opened = Instant::now();
    loop {
        let committed_bytes = connection.output.len();
        if let Err(error) = connection.answer_requests().await {
            connection.output.truncate(committed_bytes);
            connection.refuse(format!("ERR {error}"));
            let _ = writer.try_write(&connection.output);
            return Err(error);
        }
        if connection.is_closing && connection.output.is_empty() {
            break;
        }
        connection.size_buffers();
        let takes_requests = connection.takes_requests();
        let deadline = match (connection.session.is_trusted, takes_requests) {
            (true, true) => None,
            (true, false) => Some(Instant::now() + PATIENCE),
            (false, _) => Some(opened + PATIENCE),
        };
        let Connection { input, output, is_closing, .. } = &mut connection;
        tokio::select! {
            biased;
            () = expire(deadline) => return Ok(()),
            sent = writer.write(output), if !output.is_empty() => match sent {
                Ok(0) | Err(_) => return Ok(()),
                Ok(bytes) => output.advance(bytes),
            },
            received = reader.read_buf(input), if takes_requests => match received {
                Ok(0) => *is_closing = true,
                // A client with a long pipeline takes turns with the others.
                Ok(bytes) if bytes >= READ_BYTES / 4 => yield_now().await,
                Ok(_) => {}
                Err(_) => return Ok(()),
            },
        }
    }
    // Closing over unread input resets the connection, and the client would lose our last reply.
    let _ = writer.shutdown().await;
    let _ = timeout(LINGER, io::copy(&mut reader, &mut io::sink())).await;
    Ok(())
}

async fn expire(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

impl Connection {
    fn limit(&self, bytes: usize) -> usize {
        if self.session.is_trusted { bytes } else { STRANGER_BYTES }
    }

    fn takes_requests(&self) -> bool {
        !self.is_closing && self.output.len() < self.limit(MAX_UNREAD_BYTES)
    }

    /// Answers the whole requests that have arrived, and commits what they wrote.
    async fn answer_requests(&mut self) -> Result<()> {
        while self.takes_requests() {
            let max_bytes = self.limit(MAX_REQUEST_BYTES);
            match self.parser.next(&mut self.input, max_bytes) {
                Ok(None) => break,
                Ok(Some(request)) => {
                    self.session.answer(request).encode(self.session.protocol, &mut self.output);
                    self.is_closing = self.session.has_quit;
                }
                Err(ProtocolError(reason)) => self.refuse(format!("ERR Protocol error: {reason}")),
            }
            let mut keyspace = self.session.shared.keyspace.borrow_mut();
            if keyspace.store.is_full() {
                keyspace.commit()?;
            }
        }
        if !self.session.shared.keyspace.borrow().store.is_empty() {
            // The other clients that are ready go first, and all share one write to the log.
            yield_now().await;
        }
        self.session.shared.keyspace.borrow_mut().commit()
    }

    fn refuse(&mut self, last_words: String) {
        Reply::Error(last_words.into()).encode(self.session.protocol, &mut self.output);
        self.is_closing = true;
    }

    /// Gives back what one large request or reply took, and makes room for the next read.
    fn size_buffers(&mut self) {
        for buffer in [&mut self.input, &mut self.output] {
            if buffer.is_empty() && buffer.try_reclaim(IDLE_BUFFER_BYTES) {
                *buffer = BytesMut::new();
            }
        }
        if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
            self.input.reserve(READ_BYTES);
        }
    }
}
