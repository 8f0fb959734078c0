//! The commands that set up a connection.

use bytes::Bytes;

use super::{integer, is};
use crate::serve::reply::{Answer, OK, Protocol, Refusal, Reply};
use crate::serve::session::{NO_AUTH, Session};

const DEFAULT_USER: &[u8] = b"default";

pub fn ping(_: &mut Session, args: &[Bytes]) -> Answer {
    Ok(args.first().cloned().map_or(Reply::Status("PONG"), Reply::Bulk))
}

pub fn select(_: &mut Session, args: &[Bytes]) -> Answer {
    match integer(&args[0]).ok_or("ERR value is not an integer or out of range")? {
        0 => Ok(OK),
        _ => Err("ERR DB index is out of range".into()),
    }
}

pub fn client(session: &mut Session, args: &[Bytes]) -> Answer {
    match (&args[0].to_ascii_lowercase()[..], &args[1..]) {
        (b"setname", [name]) => {
            session.name = name.to_vec();
            Ok(OK)
        }
        (b"getname", []) if session.name.is_empty() => Ok(Reply::Null),
        (b"getname", []) => Ok(Reply::Bulk(session.name.clone().into())),
        (b"setname" | b"getname", _) => Err(Refusal::arity("client")),
        _ => Err(Refusal::about("unknown subcommand", &args[0])),
    }
}

pub fn auth(session: &mut Session, args: &[Bytes]) -> Answer {
    match args {
        [user, password] => log_in(session, user, password),
        _ if session.shared.password.is_none() => {
            Err("ERR AUTH <password> called without any password configured".into())
        }
        _ => log_in(session, DEFAULT_USER, &args[0]),
    }
    .map(|()| OK)
}

pub fn hello(session: &mut Session, mut args: &[Bytes]) -> Answer {
    let protocol = match args.split_off_first().map(|version| integer(version)) {
        None => session.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(_) => return Err("NOPROTO unsupported protocol version".into()),
    };
    let mut name = None;
    loop {
        args = match args {
            [] => break,
            [option, user, password, rest @ ..] if is(option, "auth") => {
                log_in(session, user, password)?;
                rest
            }
            [option, value, rest @ ..] if is(option, "setname") => {
                name = Some(value.to_vec());
                rest
            }
            [option, ..] => return Err(Refusal::about("Syntax error in HELLO option", option)),
        };
    }
    if !session.is_trusted {
        return Err(NO_AUTH.into());
    }
    session.protocol = protocol;
    if let Some(name) = name {
        session.name = name;
    }
    Ok(Reply::Map(vec![
        ("server", Reply::text("skipstone")),
        ("version", Reply::text(env!("CARGO_PKG_VERSION"))),
        ("proto", Reply::Integer(protocol as u64)),
        ("id", Reply::Integer(session.id)),
        ("mode", Reply::text("standalone")),
        ("role", Reply::text("master")),
        ("modules", Reply::Array(Vec::new())),
    ]))
}

fn log_in(session: &mut Session, user: &[u8], guess: &[u8]) -> Answer<()> {
    let password = session.shared.password.as_deref();
    if user != DEFAULT_USER || password.is_some_and(|password| !is_password(guess, password)) {
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    }
    session.is_trusted = true;
    Ok(())
}

/// Takes as long wherever the first wrong byte is, so that timing can't guide a guess.
fn is_password(guess: &[u8], password: &[u8]) -> bool {
    let pairs = guess.iter().zip(password.iter().cycle());
    let difference = pairs.fold(0, |bits, (a, b)| std::hint::black_box(bits | (a ^ b)));
    (difference == 0) & (guess.len() == password.len())
}
