//! SCAN, KEYS and DBSIZE, which walk the store's keys: the filters' in order, then the strings'.

use bytes::Bytes;

use super::names::{FILTER_TYPE, STRING_TYPE};
use super::{NOT_AN_INTEGER, SYNTAX_ERROR, integer, is};
use crate::serve::database::{Database, MAX_REPLY_BYTES, reply_too_large};
use crate::serve::glob::Glob;
use crate::serve::layout::{FILTERS, name_in_key};
use crate::serve::reply::{Answer, Protocol, Reply};

const DEFAULT_COUNT: i64 = 10;
/// COUNT is a hint. A page ends sooner if it has cost about a millisecond's steps.
const MAX_PAGE_COST: usize = 1 << 20;
/// The cost of reaching a key, beside that of matching it.
const KEY_COST: usize = 32;

/// A command that may read every key. It holds its own view of them, so any thread can run it.
/// It tells its argument what each key costs, and stops if that refuses.
pub type Walk = Box<dyn FnOnce(&mut dyn FnMut(usize) -> Answer<()>) -> Answer + Send>;

pub fn scan(data: &mut Database, args: &[Bytes]) -> Answer {
    let cursor = str::from_utf8(&args[0]).ok().and_then(|digits| digits.parse().ok());
    let cursor = cursor.ok_or("ERR invalid cursor")?;
    let (mut pattern, mut count, mut wanted_type) = (&b"*"[..], DEFAULT_COUNT, None);
    for option in args[1..].chunks(2) {
        match option {
            [name, value] if is(name, "match") => pattern = value,
            [name, value] if is(name, "type") => wanted_type = Some(value),
            [name, value] if is(name, "count") => match integer(value).ok_or(NOT_AN_INTEGER)? {
                ..=0 => return Err(SYNTAX_ERROR.into()),
                positive => count = positive,
            },
            _ => return Err(SYNTAX_ERROR.into()),
        }
    }
    let glob = Glob::new(pattern)?;
    count_start(data)?;
    let (mut names, mut cost, mut next_cursor) = (Vec::new(), 0, 0);
    for (seen, key) in (0..).zip(data.stored_keys(&glob.prefix, data.cursors.place(cursor))) {
        let key = key?;
        if seen == count || cost >= MAX_PAGE_COST {
            next_cursor = data.cursors.remember(&key);
            break;
        }
        let name = name_in_key(&key);
        let own_type = if key.starts_with(FILTERS) { FILTER_TYPE } else { STRING_TYPE };
        cost += KEY_COST + glob.cost(name);
        if wanted_type.is_none_or(|wanted| is(wanted, own_type)) && glob.matches(name) {
            names.push(Reply::Bulk(key.slice_ref(name)));
        }
    }
    data.count_read(cost)?;
    Ok(Reply::Array(vec![Reply::text(next_cursor.to_string()), Reply::Array(names)]))
}

/// Walks and pages start by copying the staged keys, which a transaction can make many.
pub fn count_start(data: &mut Database) -> Answer<()> {
    data.count_read(KEY_COST * data.store.len())
}

pub fn keys(data: &Database, args: &[Bytes]) -> Answer<Walk> {
    let glob = Glob::new(&args[0])?;
    let stored = data.stored_keys(&glob.prefix, &[]);
    Ok(Box::new(move |spend| {
        let (mut len, mut replies) = (0, Vec::new());
        for key in stored {
            let key = key?;
            let name = name_in_key(&key);
            spend(KEY_COST + glob.cost(name))?;
            if glob.matches(name) {
                Reply::Bulk(key.slice_ref(name)).encode(Protocol::Resp2, &mut replies);
                len += 1;
            }
            if replies.len() > MAX_REPLY_BYTES {
                return Err(reply_too_large());
            }
        }
        Ok(Reply::Encoded { len, replies })
    }))
}

pub fn dbsize(data: &Database, _: &[Bytes]) -> Answer<Walk> {
    let stored = data.stored_keys(&[], &[]);
    Ok(Box::new(move |spend| {
        let ones = stored.map(|key| spend(KEY_COST + key?.len()).map(|()| 1));
        ones.sum::<Answer<u64>>().map(Reply::count)
    }))
}
