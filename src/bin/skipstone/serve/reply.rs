//! What a command answers, and how each version of the protocol writes it.

use std::fmt::Write;

use bytes::{BufMut, Bytes, BytesMut};

pub type Answer<T = Reply> = Result<T, Refusal>;

pub const OK: Reply = Reply::Status("OK");

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

pub enum Reply {
    Status(&'static str),
    Error(Refusal),
    Integer(u64),
    Flag(bool),
    Bulk(Bytes),
    Null,
    Array(Vec<Reply>),
    Map(Vec<(&'static str, Reply)>),
    /// A map of one; RESP2 leaves the label out.
    Labelled(&'static str, Box<Reply>),
}

/// An error's text. Clients take its first word for its kind.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    pub fn arity(command: &str) -> Self {
        Self(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// Quotes the start of a word from the client.
    pub fn about(what: &str, word: &[u8]) -> Self {
        Self(format!("ERR {what} '{}'", word[..word.len().min(64)].escape_ascii()))
    }
}

impl From<&str> for Refusal {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<skipstone::Error> for Refusal {
    fn from(error: skipstone::Error) -> Self {
        Self(format!("ERR {error}"))
    }
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Bulk(text.into().into())
    }

    pub fn encode(&self, protocol: Protocol, out: &mut BytesMut) {
        let resp3 = protocol == Protocol::Resp3;
        match self {
            Self::Status(text) => line(out, b'+', text),
            Self::Error(Refusal(text)) => line(out, b'-', &text.replace(['\r', '\n'], " ")),
            Self::Integer(value) => number(out, b':', *value),
            Self::Flag(flag) if resp3 => line(out, b'#', if *flag { "t" } else { "f" }),
            Self::Flag(flag) => number(out, b':', u64::from(*flag)),
            Self::Bulk(bytes) => {
                number(out, b'$', bytes.len() as u64);
                out.put_slice(bytes);
                out.put_slice(b"\r\n");
            }
            Self::Null if resp3 => line(out, b'_', ""),
            Self::Null => line(out, b'$', "-1"),
            Self::Array(items) => {
                number(out, b'*', items.len() as u64);
                items.iter().for_each(|item| item.encode(protocol, out));
            }
            Self::Map(fields) => {
                let (kind, per_field) = if resp3 { (b'%', 1) } else { (b'*', 2) };
                number(out, kind, fields.len() as u64 * per_field);
                for (label, value) in fields {
                    line(out, b'+', label);
                    value.encode(protocol, out);
                }
            }
            Self::Labelled(label, value) => {
                number(out, if resp3 { b'%' } else { b'*' }, 1);
                if resp3 {
                    line(out, b'+', label);
                }
                value.encode(protocol, out);
            }
        }
    }
}

fn line(out: &mut BytesMut, kind: u8, text: &str) {
    out.put_u8(kind);
    out.put_slice(text.as_bytes());
    out.put_slice(b"\r\n");
}

fn number(out: &mut BytesMut, kind: u8, value: u64) {
    out.put_u8(kind);
    write!(out, "{value}\r\n").expect("the buffer grows");
}
