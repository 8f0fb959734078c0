//! Reads rows and queries from the user's files or the bundled ones, and keys from a store.

use anyhow::{Context, Result, bail};

use super::sample::Sample;
use crate::bench::args::Args;
use crate::bench::data::{Data, Held};
use crate::bench::store::Handle;
use crate::bench::trace;
use crate::input::{Columns, Row, Rows, is_named_csv};
use crate::output;
use crate::units::several;

const PLACES: &[u8] = include_bytes!("../../../../../data/places.tsv.gz");
const WORDS: &[u8] = include_bytes!("../../../../../data/words.txt.gz");

/// With the sample's limit on bytes, these keep a run within its memory.
const MAX_ROWS: usize = 8_000_000;
const MAX_QUERIES: usize = 1_000_000;
/// So many rows show whether a file is a trace.
const TELLING_ROWS: usize = 20;

/// The keys to look up, in order.
pub struct Listed {
    pub name: String,
    pub keys: Vec<Vec<u8>>,
}

/// `None` if the requests are to be drawn.
pub fn queries(args: &Args, notes: &mut Vec<String>) -> Result<Option<Listed>> {
    let is_bundled = args.keys.is_none() && args.store.is_none();
    let rows = match &args.queries {
        Some(path) => {
            Rows::open(path, &Columns { value: args.columns.key.clone(), ..args.columns.clone() })?
        }
        None if is_bundled && !args.sets_the_mix() && args.distribution.is_none() => {
            Rows::new("English words", WORDS, &Columns::default())?
        }
        None => return Ok(None),
    };
    let name = rows.name().to_owned();
    let sample = read(rows, MAX_QUERIES, &[], false, args, notes)?;
    notes.extend(sample.note());
    Ok(Some(Listed { name, keys: sample.keys().map(<[u8]>::to_vec).collect() }))
}

/// The rows to store, and the keys that are held out of them as the misses, if any are needed.
pub fn rows(
    args: &Args,
    listed: Option<&Listed>,
    notes: &mut Vec<String>,
) -> Result<(Data, Vec<Vec<u8>>)> {
    let rows = match &args.keys {
        None => Rows::new("place names", PLACES, &Columns::default())?,
        // Here --key names a column of the trace, and of this file only if that is plainly CSV.
        Some(path)
            if args.op.is_some()
                && args.columns.value.is_none()
                && !is_named_csv(&path.to_string_lossy()) =>
        {
            Rows::open(path, &Columns { key: None, ..args.columns.clone() })?
        }
        Some(path) => Rows::open(path, &args.columns)?,
    };
    let wanted = listed.map_or(&[][..], |listed| &listed.keys);
    let mut sample = read(rows, MAX_ROWS, wanted, true, args, notes)?;
    let meaning = match args.trace {
        Some(_) => " The trace misses the rest: `load` them all, and pass --store.",
        None => " Rates carry over to the whole file; memory grows with its keys.",
    };
    notes.extend(sample.note().map(|note| note + meaning));
    let mut held_out = Vec::new();
    if listed.is_none() && args.trace.is_none() {
        held_out = sample.hold_out()?;
        let held = several(held_out.len() as u64, "key");
        notes.push(format!("The misses come from {held} held out of the store."));
    }
    Ok((sample.into_data(), held_out))
}

fn read(
    mut rows: Rows,
    max_rows: usize,
    wanted: &[Vec<u8>],
    keeps_values: bool,
    args: &Args,
    notes: &mut Vec<String>,
) -> Result<Sample> {
    let name = rows.name().to_owned();
    let first: Vec<Row> = rows.by_ref().take(TELLING_ROWS).collect::<Result<_>>()?;
    let lines: Vec<_> = first.iter().map(|row| format!("{}\t{}", row.key, row.value)).collect();
    if args.trace.is_none() && trace::looks_like_one(&lines) {
        let hint = format!("{name} looks like a trace, but was read as keys; --trace replays it.");
        output::remark(&hint);
        notes.push(hint);
    }
    let decode = |row: &Row| {
        let value = if keeps_values { &row.value } else { "" };
        anyhow::Ok((args.spelling.key(&row.key)?, args.spelling.decode("value", value)?))
    };
    let rows = first.into_iter().map(Ok).chain(rows).map(|row| {
        row.and_then(|row| decode(&row).with_context(|| format!("{name}: line {}", row.line)))
    });
    Sample::read(&name, rows, max_rows, wanted, args.seed)
}

/// A sample of the store's keys, with no values. Its `keys` counts all of them.
pub fn keys_of(store: &Handle, args: &Args) -> Result<Data> {
    let mut name = store.dir.display().to_string();
    name.extend(args.keyspace.iter().map(|keyspace| format!(", keyspace {keyspace}")));
    let mut keys = store.db.iter().keys().map(|key| Ok((key?, Vec::new()))).peekable();
    if keys.peek().is_none() {
        return match &store.db.keyspaces()[..] {
            _ if args.trace.is_some() => Ok(Data::held(name, Held::default(), 0)),
            names @ [_, ..] if args.keyspace.is_none() => {
                bail!(
                    "{name} has its keys in keyspaces; pass --keyspace, one of {}",
                    output::quoted_list(names)
                )
            }
            _ => bail!("{name} is empty: it has no keys"),
        };
    }
    let sample = Sample::read(&name, keys, MAX_QUERIES, &[], args.seed)?;
    let keys = sample.file_rows;
    let mut data = sample.into_data();
    data.keys = keys;
    Ok(data)
}
