//! The table of commands. A handler gets the arguments after the name, in a number that it allows.

mod bloom;
mod client;
mod info;
mod strings;

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::keyspace::Keyspace;
use super::reply::{Answer, Refusal};
use super::session::Session;
use Handler::{Client, Data, Login, Transaction};

const MANY: usize = usize::MAX;
const SYNTAX_ERROR: &str = "ERR syntax error";

#[derive(Clone, Copy)]
pub enum Handler {
    Data(fn(&mut Keyspace, &[Bytes]) -> Answer),
    Client(fn(&mut Session, &[Bytes]) -> Answer),
    /// As `Client`, and needs no password.
    Login(fn(&mut Session, &[Bytes]) -> Answer),
    /// Runs at once, where the others queue after MULTI.
    Transaction(fn(&mut Session) -> Answer),
    Quit,
}

static COMMANDS: [(&str, RangeInclusive<usize>, Handler); 26] = [
    ("get", 1..=1, Data(strings::get)),
    ("set", 2..=MANY, Data(strings::set)),
    ("mget", 1..=MANY, Data(strings::mget)),
    ("mset", 2..=MANY, Data(strings::mset)),
    ("del", 1..=MANY, Data(strings::del)),
    ("exists", 1..=MANY, Data(strings::exists)),
    ("type", 1..=1, Data(strings::type_of)),
    ("bf.add", 2..=2, Data(bloom::add)),
    ("bf.madd", 2..=MANY, Data(bloom::madd)),
    ("bf.exists", 2..=2, Data(bloom::exists)),
    ("bf.mexists", 2..=MANY, Data(bloom::mexists)),
    ("bf.reserve", 3..=6, Data(bloom::reserve)),
    ("bf.insert", 3..=MANY, Data(bloom::insert)),
    ("bf.info", 1..=2, Data(bloom::info)),
    ("bf.card", 1..=1, Data(bloom::card)),
    ("ping", 0..=1, Client(client::ping)),
    ("echo", 1..=1, Client(client::ping)),
    ("select", 1..=1, Client(client::select)),
    ("client", 1..=MANY, Client(client::client)),
    ("info", 0..=MANY, Client(info::info)),
    ("hello", 0..=MANY, Login(client::hello)),
    ("auth", 1..=2, Login(client::auth)),
    ("multi", 0..=0, Transaction(Session::multi)),
    ("exec", 0..=0, Transaction(Session::exec)),
    ("discard", 0..=0, Transaction(Session::discard)),
    ("quit", 0..=MANY, Handler::Quit),
];

pub fn find(request: &[Bytes]) -> Answer<Handler> {
    let command = COMMANDS.iter().find(|(name, ..)| is(&request[0], name));
    let (name, arity, handler) =
        command.ok_or_else(|| Refusal::about("unknown command", &request[0]))?;
    if arity.contains(&(request.len() - 1)) { Ok(*handler) } else { Err(Refusal::arity(name)) }
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// Redis takes an integer only in its one plain spelling: no `+1`, no `01`.
fn integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word)
        .ok()?
        .parse()
        .ok()
        .filter(|value: &i64| value.to_string().as_bytes() == word)
}
