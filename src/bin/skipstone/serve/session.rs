//! One client's state, and the way of its request to a handler: password, transaction, run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;

use super::commands::{self, Handler};
use super::keyspace::Keyspace;
use super::reply::{Answer, OK, Protocol, Reply};

pub const NO_AUTH: &str = "NOAUTH Authentication required.";
/// Low enough that whatever a transaction writes fits one batch.
const MAX_TRANSACTION_BYTES: usize = 128 << 20;

/// What all clients have in common. One thread serves them, so each command runs alone.
pub struct Shared {
    pub keyspace: RefCell<Keyspace>,
    pub password: Option<Vec<u8>>,
    pub clients: Cell<usize>,
    pub max_clients: usize,
}

pub struct Session {
    pub shared: Rc<Shared>,
    pub id: u64,
    pub name: Vec<u8>,
    pub protocol: Protocol,
    /// It gave the password, or there is none.
    pub is_trusted: bool,
    pub has_quit: bool,
    transaction: Option<Transaction>,
}

#[derive(Default)]
struct Transaction {
    queue: Vec<(Handler, Vec<Bytes>)>,
    bytes: usize,
    is_aborted: bool,
}

impl Session {
    pub fn new(shared: Rc<Shared>, id: u64) -> Self {
        shared.clients.update(|clients| clients + 1);
        Self {
            id,
            name: Vec::new(),
            protocol: Protocol::Resp2,
            is_trusted: shared.password.is_none(),
            has_quit: false,
            transaction: None,
            shared,
        }
    }

    /// The reply must wait for [`Keyspace::commit`].
    pub fn answer(&mut self, request: Vec<Bytes>) -> Reply {
        self.shared.keyspace.borrow_mut().reply_bytes = 0;
        let answer = match (self.admit(&request), &mut self.transaction) {
            (Ok(handler @ (Handler::Transaction(_) | Handler::Quit)), _) | (Ok(handler), None) => {
                self.run(handler, &request)
            }
            (handler, Some(transaction)) => {
                let answer = handler.and_then(|handler| transaction.push(handler, request));
                transaction.is_aborted |= answer.is_err();
                answer
            }
            (Err(refusal), None) => Err(refusal),
        };
        answer.unwrap_or_else(Reply::Error)
    }

    fn admit(&self, request: &[Bytes]) -> Answer<Handler> {
        let handler = commands::find(request)?;
        let is_open = matches!(handler, Handler::Login(_) | Handler::Quit);
        if self.is_trusted || is_open { Ok(handler) } else { Err(NO_AUTH.into()) }
    }

    fn run(&mut self, handler: Handler, request: &[Bytes]) -> Answer {
        match handler {
            Handler::Data(run) => run(&mut self.shared.keyspace.borrow_mut(), &request[1..]),
            Handler::Client(run) | Handler::Login(run) => run(self, &request[1..]),
            Handler::Transaction(run) => run(self),
            Handler::Quit => {
                self.has_quit = true;
                Ok(OK)
            }
        }
    }

    pub fn multi(&mut self) -> Answer {
        if self.transaction.is_some() {
            return Err("ERR MULTI calls can not be nested".into());
        }
        self.transaction = Some(Transaction::default());
        Ok(OK)
    }

    pub fn exec(&mut self) -> Answer {
        let transaction = self.transaction.take().ok_or("ERR EXEC without MULTI")?;
        if transaction.is_aborted {
            return Err("EXECABORT Transaction discarded because of previous errors.".into());
        }
        let answers = transaction.queue.into_iter().map(|(handler, args)| self.run(handler, &args));
        Ok(Reply::Array(answers.map(|answer| answer.unwrap_or_else(Reply::Error)).collect()))
    }

    pub fn discard(&mut self) -> Answer {
        self.transaction.take().ok_or("ERR DISCARD without MULTI")?;
        Ok(OK)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.clients.update(|clients| clients - 1);
    }
}

impl Transaction {
    fn push(&mut self, handler: Handler, request: Vec<Bytes>) -> Answer {
        let held: usize = request.iter().map(|word| size_of::<Bytes>() + word.len()).sum();
        self.bytes = self.bytes.saturating_add(held);
        if self.bytes > MAX_TRANSACTION_BYTES {
            self.queue = Vec::new();
            let limit = MAX_TRANSACTION_BYTES;
            return Err(format!("ERR transaction is over the limit of {limit} bytes").into());
        }
        self.queue.push((handler, request));
        Ok(Reply::Status("QUEUED"))
    }
}
