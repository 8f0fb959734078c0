//! The commands on names, whatever they hold.

use std::collections::hash_map::{Entry, HashMap};

use bytes::Bytes;

use super::{SYNTAX_ERROR, is};
use crate::serve::database::Database;
use crate::serve::reply::{Answer, OK, Reply};

/// RedisBloom's name for its type.
pub const FILTER_TYPE: &str = "MBbloom--";
pub const STRING_TYPE: &str = "string";

pub fn del(data: &mut Database, names: &[Bytes]) -> Answer {
    count(names, |name| data.delete(name))
}

pub fn exists(data: &mut Database, names: &[Bytes]) -> Answer {
    // A name that comes again is not looked up again: a block with a large value is slow to check.
    let mut known = HashMap::new();
    count(names, |name| match known.entry(name) {
        Entry::Occupied(entry) => Ok(*entry.get()),
        Entry::Vacant(entry) => Ok(*entry.insert(data.exists(name)?)),
    })
}

pub fn type_of(data: &mut Database, args: &[Bytes]) -> Answer {
    Ok(Reply::Status(match data.filters.get(&args[0]) {
        Some(_) => FILTER_TYPE,
        None if data.exists(&args[0])? => STRING_TYPE,
        None => "none",
    }))
}

fn count<'a>(names: &'a [Bytes], mut test: impl FnMut(&'a [u8]) -> Answer<bool>) -> Answer {
    names.iter().map(|name| test(name).map(u64::from)).sum::<Answer<u64>>().map(Reply::count)
}

/// One range delete, whatever the store holds, so ASYNC and SYNC are the same.
pub fn flush(data: &mut Database, args: &[Bytes]) -> Answer {
    if args.len() > 1 || !args.iter().all(|mode| is(mode, "async") || is(mode, "sync")) {
        return Err(SYNTAX_ERROR.into());
    }
    data.clear();
    Ok(OK)
}
