//! Accepts clients, and syncs the log each second, until a signal comes or the store fails.

use std::cell::RefCell;
use std::io::{self, Write};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use super::clients::Clients;
use super::connection;
use super::database::Database;
use super::session::{Session, Shared};

const MAX_CLIENTS: usize = 1024;
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A failed accept, such as for want of file descriptors, would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

pub async fn serve(
    listener: std::net::TcpListener,
    database: Database,
    password: Option<Vec<u8>>,
    max_client_bytes: u64,
) -> Result<()> {
    let mut stopped = pin!(crate::stop::signal()?);
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    writeln!(io::stdout(), "Listening on {}", listener.local_addr()?)?;

    let (database, max_clients) = (RefCell::new(database), max_clients());
    let clients = Clients::new(max_clients, max_client_bytes);
    let shared = Rc::new(Shared { database, password, clients, walker: Arc::default() });
    let mut tasks = JoinSet::new();
    tasks.spawn_local(keep_up(Rc::clone(&shared)));
    loop {
        tokio::select! {
            biased;
            () = &mut stopped => return Ok(()),
            Some(ended) = tasks.join_next() => ended??,
            accepted = listener.accept() => match accepted {
                // Each task but the first has a socket, which outlasts its client by a moment.
                Ok((socket, _)) if tasks.len() > max_clients => _ = turn_away(socket),
                Ok((socket, _)) => {
                    // This fails only on a broken socket, which the first read reports too.
                    let _ = socket.set_nodelay(true);
                    let session = Session::new(Rc::clone(&shared));
                    tasks.spawn_local(connection::serve(socket, session));
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

/// Syncs the log. It also moves the clock on, so that an idle server frees what has expired.
async fn keep_up(shared: Rc<Shared>) -> Result<()> {
    loop {
        sleep(SYNC_INTERVAL).await;
        shared.database.borrow_mut().begin();
        shared.database.borrow_mut().commit()?;
        let db = shared.database.borrow().store.db.clone();
        spawn_blocking(move || db.sync()).await??;
    }
}

fn turn_away(socket: TcpStream) -> io::Result<()> {
    socket.into_std()?.write_all(b"-ERR max number of clients reached\r\n")
}

/// Clients get half of the file descriptors at most: a store that can't open a file stops writing.
fn max_clients() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return (files / 2).min(MAX_CLIENTS as u64) as usize;
    }
    MAX_CLIENTS
}
