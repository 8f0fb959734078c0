//! The BF.* commands. Clients match on the error texts, so they are RedisBloom's to the letter.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::{SYNTAX_ERROR, integer, is};
use crate::serve::chain::{Chain, Shape};
use crate::serve::database::Database;
use crate::serve::layout::digest;
use crate::serve::reply::{Answer, OK, Refusal, Reply};

const CAPACITIES: RangeInclusive<i64> = 1..=1 << 30;
const EXPANSIONS: RangeInclusive<i64> = 0..=1 << 15;
const LOOSEST_RATE: f64 = 0.25;
const NOT_FOUND: &str = "ERR not found";

pub fn add(data: &mut Database, args: &[Bytes]) -> Answer {
    data.ensure_filter(&args[0], Shape::default())?;
    data.filters.adder(&mut data.store, &args[0])?(&args[1]).map(Reply::Flag)
}

pub fn madd(data: &mut Database, args: &[Bytes]) -> Answer {
    add_all(data, &args[0], Shape::default(), &args[1..])
}

/// An item that is refused ends the array with its error; those before it stay added.
fn add_all(data: &mut Database, name: &[u8], shape: Shape, items: &[Bytes]) -> Answer {
    data.ensure_filter(name, shape)?;
    let mut replies = Vec::with_capacity(items.len());
    let mut add = data.filters.adder(&mut data.store, name)?;
    let outcome =
        items.iter().try_for_each(|item| add(item).map(|new| replies.push(Reply::Flag(new))));
    replies.extend(outcome.err().map(Reply::Error));
    Ok(Reply::Array(replies))
}

pub fn exists(data: &mut Database, args: &[Bytes]) -> Answer {
    Ok(probe(data.filters.get(&args[0]), &args[1]))
}

pub fn mexists(data: &mut Database, args: &[Bytes]) -> Answer {
    let chain = data.filters.get(&args[0]);
    Ok(Reply::Array(args[1..].iter().map(|item| probe(chain, item)).collect()))
}

fn probe(chain: Option<&Chain>, item: &[u8]) -> Reply {
    Reply::Flag(chain.is_some_and(|chain| chain.contains(digest(item))))
}

pub fn reserve(data: &mut Database, args: &[Bytes]) -> Answer {
    let rate = float(&args[1]).ok_or("ERR bad error rate")?;
    let rate =
        usable_rate(rate).ok_or("ERR error rate must be in the range (0.000000, 1.000000)")?;
    let capacity = integer(&args[2]).ok_or("ERR bad capacity")?;
    let capacity =
        within(CAPACITIES, capacity).ok_or("ERR capacity must be in the range [1, 1073741824]")?;

    let (mut expansion, mut scales) = (None, true);
    let mut options = args[3..].iter();
    while let Some(option) = options.next() {
        if is(option, "expansion") {
            let value = options.next().ok_or("ERR no expansion")?;
            expansion = Some(integer(value).ok_or("ERR bad expansion")?);
        } else if is(option, "nonscaling") {
            scales = false;
        } else {
            return Err(SYNTAX_ERROR.into());
        }
    }
    let expansion = match (scales, expansion) {
        (true, None) => Shape::default().expansion,
        (true, Some(value)) => {
            within(EXPANSIONS, value).ok_or("ERR expansion must be in the range [0, 32768]")?
        }
        (false, None | Some(0)) => 0,
        (false, Some(_)) => return Err("Nonscaling filters cannot expand".into()),
    };
    let is_new = data.ensure_filter(&args[0], Shape { rate, capacity, expansion })?;
    if is_new { Ok(OK) } else { Err("ERR item exists".into()) }
}

pub fn insert(data: &mut Database, args: &[Bytes]) -> Answer {
    let (mut shape, mut creates, mut scales) = (Shape::default(), true, true);
    let mut rest = &args[1..];
    let mut next = || rest.split_off_first().ok_or_else(|| Refusal::arity("bf.insert"));
    loop {
        match &next()?.to_ascii_lowercase()[..] {
            b"error" => {
                shape.rate = float(next()?).and_then(usable_rate).ok_or("Bad error rate")?
            }
            b"capacity" => {
                let capacity = integer(next()?).and_then(|value| within(CAPACITIES, value));
                shape.capacity = capacity.ok_or("Bad capacity")?;
            }
            b"expansion" => {
                let expansion = integer(next()?).and_then(|value| within(EXPANSIONS, value));
                shape.expansion = expansion.ok_or("Bad expansion")?;
            }
            b"nocreate" => creates = false,
            b"nonscaling" => scales = false,
            b"items" => break,
            _ => return Err("Unknown argument received".into()),
        }
    }
    if rest.is_empty() {
        return Err(Refusal::arity("bf.insert"));
    }
    if !creates {
        data.filter(&args[0])?.ok_or(NOT_FOUND)?;
    }
    shape.expansion = if scales { shape.expansion } else { 0 };
    add_all(data, &args[0], shape, rest)
}

pub fn info(data: &mut Database, args: &[Bytes]) -> Answer {
    let chain = data.filter(&args[0])?.ok_or(NOT_FOUND)?;
    let expansion = match chain.shape.expansion {
        0 => Reply::Null,
        expansion => Reply::Integer(expansion.into()),
    };
    let mut fields = [
        ("capacity", "Capacity", Reply::count(chain.capacity)),
        ("size", "Size", Reply::count(chain.bytes)),
        ("filters", "Number of filters", Reply::count(chain.links.len())),
        ("items", "Number of items inserted", Reply::count(chain.items)),
        ("expansion", "Expansion rate", expansion),
    ]
    .into_iter();
    let Some(wanted) = args.get(1) else {
        return Ok(Reply::Map(
            fields.map(|(_, label, value)| (Reply::Status(label), value)).collect(),
        ));
    };
    let field = fields.find(|(keyword, ..)| is(wanted, keyword));
    let (_, label, value) = field.ok_or("Invalid information value")?;
    Ok(Reply::Labelled(label, Box::new(value)))
}

pub fn card(data: &mut Database, args: &[Bytes]) -> Answer {
    Ok(Reply::count(data.filter(&args[0])?.map_or(0, |chain| chain.items)))
}

fn float(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|value: &f64| !value.is_nan())
}

fn usable_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(LOOSEST_RATE))
}

fn within<T: TryFrom<i64>>(range: RangeInclusive<i64>, value: i64) -> Option<T> {
    T::try_from(value).ok().filter(|_| range.contains(&value))
}
