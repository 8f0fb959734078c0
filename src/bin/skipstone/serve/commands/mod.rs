//! The table of commands, and a request's way to its handler: password, transaction, run.
//!
//! A handler gets the arguments after the name, in a number that it allows.

mod bloom;
mod client;
mod expiry;
mod info;
mod listing;
mod names;
mod strings;
mod transaction;

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;

use super::database::Database;
use super::reply::{Answer, OK, Refusal, Reply, excerpt};
use super::session::Session;
use Handler::{Client, Data, Login, Transaction, Walk};
use expiry::{MILLISECONDS, SECONDS};

const MANY: usize = usize::MAX;
/// How much of a client's words Redis quotes in an error.
const QUOTED_BYTES: usize = 128;
const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";
const SYNTAX_ERROR: &str = "ERR syntax error";

#[derive(Clone, Copy)]
enum Handler {
    Data(fn(&mut Database, &[Bytes]) -> Answer),
    /// Outside a transaction, it runs beside the other commands.
    Walk(fn(&Database, &[Bytes]) -> Answer<listing::Walk>),
    Client(fn(&mut Session, &[Bytes]) -> Answer),
    /// As `Client`, and needs no password.
    Login(fn(&mut Session, &[Bytes]) -> Answer),
    /// Runs at once, where the others queue after MULTI.
    Transaction(fn(&mut Session) -> Answer),
    Quit,
}

/// A subcommand's name follows a bar. As in Redis, some handlers check the number of arguments
/// further, and inside a transaction that error spoils only its own command.
static COMMANDS: &[(&str, RangeInclusive<usize>, Handler)] = &[
    ("get", 1..=1, Data(strings::get)),
    ("set", 2..=MANY, Data(strings::set)),
    ("mget", 1..=MANY, Data(strings::mget)),
    ("mset", 2..=MANY, Data(strings::mset)),
    ("setnx", 2..=2, Data(strings::setnx)),
    ("setex", 3..=3, Data(|data, args| strings::set_expiring(data, args, SECONDS, "setex"))),
    ("psetex", 3..=3, Data(|data, args| strings::set_expiring(data, args, MILLISECONDS, "psetex"))),
    ("incr", 1..=1, Data(strings::incr)),
    ("incrby", 2..=2, Data(strings::incr)),
    ("decr", 1..=1, Data(strings::decr)),
    ("decrby", 2..=2, Data(strings::decr)),
    ("del", 1..=MANY, Data(names::del)),
    ("unlink", 1..=MANY, Data(names::del)),
    ("exists", 1..=MANY, Data(names::exists)),
    ("type", 1..=1, Data(names::type_of)),
    ("flushdb", 0..=MANY, Data(names::flush)),
    ("flushall", 0..=MANY, Data(names::flush)),
    ("expire", 2..=MANY, Data(|data, args| expiry::expire(data, args, SECONDS, "expire"))),
    ("pexpire", 2..=MANY, Data(|data, args| expiry::expire(data, args, MILLISECONDS, "pexpire"))),
    ("ttl", 1..=1, Data(|data, args| expiry::ttl(data, args, SECONDS))),
    ("pttl", 1..=1, Data(|data, args| expiry::ttl(data, args, MILLISECONDS))),
    ("persist", 1..=1, Data(expiry::persist)),
    ("scan", 1..=MANY, Data(listing::scan)),
    ("keys", 1..=1, Walk(listing::keys)),
    ("dbsize", 0..=0, Walk(listing::dbsize)),
    ("bf.add", 2..=2, Data(bloom::add)),
    ("bf.madd", 2..=MANY, Data(bloom::madd)),
    ("bf.exists", 2..=2, Data(bloom::exists)),
    ("bf.mexists", 2..=MANY, Data(bloom::mexists)),
    ("bf.reserve", 3..=6, Data(bloom::reserve)),
    ("bf.insert", 3..=MANY, Data(bloom::insert)),
    ("bf.info", 1..=2, Data(bloom::info)),
    ("bf.card", 1..=1, Data(bloom::card)),
    ("ping", 0..=MANY, Client(client::ping)),
    ("echo", 1..=1, Client(client::ping)),
    ("select", 1..=1, Client(client::select)),
    ("client|setname", 1..=1, Client(client::set_name)),
    ("client|getname", 0..=0, Client(client::get_name)),
    ("info", 0..=MANY, Client(info::info)),
    ("hello", 0..=MANY, Login(client::hello)),
    ("auth", 1..=MANY, Login(client::auth)),
    ("multi", 0..=0, Transaction(transaction::multi)),
    ("exec", 0..=0, Transaction(transaction::exec)),
    ("discard", 0..=0, Transaction(transaction::discard)),
    ("quit", 0..=MANY, Handler::Quit),
];

/// The reply must wait for [`Database::commit`].
pub async fn answer(session: &mut Session, request: Vec<Bytes>) -> Reply {
    session.shared.database.borrow_mut().begin();
    let is_exec = is(&request[0], "exec");
    let answer = match (admit(session, &request), &mut session.transaction) {
        (Err(refusal), _) => Err(transaction::spoil(session, is_exec, refusal)),
        (Ok((Walk(start), args)), None) => walk_aside(session, start, args).await,
        (Ok((handler @ (Transaction(_) | Handler::Quit), args)), _)
        | (Ok((handler, args)), None) => run(session, handler, args),
        (Ok(_), Some(queued)) => {
            queued.push(request).map_err(|refusal| transaction::spoil(session, false, refusal))
        }
    };
    answer.unwrap_or_else(Reply::Error)
}

/// Walks on another thread, so that other clients don't wait. One at a time, since a reply counts
/// toward no client's memory until it is whole.
async fn walk_aside(
    session: &Session,
    start: fn(&Database, &[Bytes]) -> Answer<listing::Walk>,
    args: &[Bytes],
) -> Answer {
    let turn = Arc::clone(&session.shared.walker).lock_owned().await;
    let walk = start(&session.shared.database.borrow(), args)?;
    let walking = tokio::task::spawn_blocking(move || (walk(&mut |_| Ok(())), turn));
    walking.await.map_err(|error| format!("ERR {error}"))?.0
}

fn admit<'a>(session: &Session, request: &'a [Bytes]) -> Answer<(Handler, &'a [Bytes])> {
    let (handler, args) = find(request)?;
    if !(session.is_trusted || matches!(handler, Login(_) | Handler::Quit)) {
        return Err("NOAUTH Authentication required.".into());
    }
    Ok((handler, args))
}

fn run(session: &mut Session, handler: Handler, args: &[Bytes]) -> Answer {
    match handler {
        Data(run) => run(&mut session.shared.database.borrow_mut(), args),
        Walk(start) => {
            let data = &mut session.shared.database.borrow_mut();
            listing::count_start(data)?;
            start(data, args)?(&mut |cost| data.count_read(cost))
        }
        Client(run) | Login(run) => run(session, args),
        Transaction(run) => run(session),
        Handler::Quit => {
            session.has_quit = true;
            Ok(OK)
        }
    }
}

/// A request's handler and arguments.
fn find(request: &[Bytes]) -> Answer<(Handler, &[Bytes])> {
    let (words, args) =
        request.split_at(if is(&request[0], "client") { request.len().min(2) } else { 1 });
    let is_named = |name: &str| match words {
        [command, subcommand] => {
            name.split_once('|').is_some_and(|(a, b)| is(command, a) && is(subcommand, b))
        }
        _ => is(&words[0], name) && !name.contains('|'),
    };
    match COMMANDS.iter().find(|(name, ..)| is_named(name)) {
        Some((_, arity, handler)) if arity.contains(&args.len()) => Ok((*handler, args)),
        Some((name, ..)) => Err(Refusal::arity(name)),
        None => Err(unknown(words, args)),
    }
}

fn unknown(words: &[Bytes], args: &[Bytes]) -> Refusal {
    let name = excerpt(&words[words.len() - 1], QUOTED_BYTES);
    if words.len() == 2 {
        return format!("ERR unknown subcommand '{name}'. Try CLIENT HELP.").into();
    }
    if is(&words[0], "client") {
        return Refusal::arity("client");
    }
    let mut quoted = String::new();
    for arg in args {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else { break };
        quoted += &format!("'{}' ", excerpt(arg, room));
    }
    format!("ERR unknown command '{name}', with args beginning with: {quoted}").into()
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
