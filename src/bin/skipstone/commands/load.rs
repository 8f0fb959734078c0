//! `load`: a file's rows into a store, in order. Whatever stops it, the store holds the rows up to
//! some point and none after. With `--sorted`, that point is the start or the end.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use skipstone::{Db, WriteBatch};

use super::settings::Settings;
use super::store::Place;
use crate::input::{Columns, Row, Rows};
use crate::output::Format;
use crate::progress;
use crate::spelling::Spelling;
use crate::units::several;

/// Enough rows to share one write to the log.
const BATCH_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    /// Lines of `key` or `key<TAB>value`, or CSV with --key; plain or gzipped; `-` is stdin
    file: PathBuf,
    /// The keys rise in byte order: write tables directly, and store all rows or none
    #[arg(long)]
    sorted: bool,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    settings: Settings,
}

struct Pair {
    line: u64,
    key: Vec<u8>,
    value: Vec<u8>,
}

pub fn run(args: Args) -> Result<()> {
    let rows = Rows::open(&args.file, &args.columns)?;
    let file = rows.name().to_owned();
    let mut order = args.sorted.then(Order::default);
    let pairs = rows.map(|row| {
        let row = row?;
        let pair = decode(&row, args.spelling, order.as_mut());
        pair.with_context(|| format!("{file}: line {}", row.line))
    });
    // The wrong file usually shows in its first row, and then leaves no empty store behind.
    let mut pairs = pairs.peekable();
    pairs.next_if(Result::is_err).transpose()?;
    let db = args.settings.open(&args.place)?;

    let progress = progress::counter("rows");
    let pairs = progress.wrap_iter(pairs);
    let rows = if args.sorted { ingest(&db, pairs) } else { write(&db, pairs) }?;
    drop(progress);
    args.format.print(&format!("Stored {}.", several(rows, "row")), json!({ "rows": rows }))
}

fn decode(row: &Row, spelling: Spelling, order: Option<&mut Order>) -> Result<Pair> {
    let key = spelling.key(&row.key)?;
    order.map(|order| order.check(&key)).transpose()?;
    Ok(Pair { line: row.line, key, value: spelling.decode("value", &row.value)? })
}

/// The store would refuse keys out of order too, but with no line number.
#[derive(Default)]
struct Order {
    last: Option<Vec<u8>>,
}

impl Order {
    fn check(&mut self, key: &[u8]) -> Result<()> {
        const ADVICE: &str = "--sorted needs each key once, in the order of their bytes, as from \
                              `LC_ALL=C sort`";
        match self.last.replace(key.to_vec()) {
            Some(last) if last == key => bail!("the key repeats the one above; {ADVICE}"),
            Some(last) if *last > *key => bail!("the key sorts before the one above; {ADVICE}"),
            _ => Ok(()),
        }
    }
}

fn ingest(db: &Db, pairs: impl Iterator<Item = Result<Pair>>) -> Result<u64> {
    let rows = db.try_ingest(pairs.map(|pair| pair.map(|pair| (pair.key, pair.value))));
    let rows = rows.map_err(|error| anyhow!("{error:#}; no row is stored"))?;
    db.wait_for_compaction().context("all rows are stored, but merging them failed")?;
    Ok(rows)
}

/// How many rows are in, and the line of the last.
#[derive(Clone, Copy, Default)]
struct Stored {
    rows: u64,
    line: u64,
}

fn write(db: &Db, pairs: impl Iterator<Item = Result<Pair>>) -> Result<u64> {
    let mut stored = Stored::default();
    let written = write_batches(db, pairs, &mut stored);
    let settled = db.flush().and_then(|()| db.wait_for_compaction());
    let Stored { rows, line } = stored;
    let count = several(rows, "row");
    match written.and_then(|()| Ok(settled?)) {
        Ok(()) => Ok(rows),
        Err(error) if rows == 0 => bail!("{error:#}; no row is stored"),
        Err(error) => {
            bail!("{error:#}; stored {count}, from the first through the one on line {line}")
        }
    }
}

/// The rows ahead of a bad one go in too, so that the user can go on from the line in the error.
fn write_batches(
    db: &Db,
    pairs: impl Iterator<Item = Result<Pair>>,
    stored: &mut Stored,
) -> Result<()> {
    let mut pairs = pairs.peekable();
    while pairs.peek().is_some() {
        let (mut batch, mut bytes, mut after) = (WriteBatch::new(), 0, *stored);
        while bytes < BATCH_BYTES
            && let Some(Ok(Pair { line, key, value })) = pairs.next_if(Result::is_ok)
        {
            bytes += key.len() + value.len();
            batch.put(key, value);
            after = Stored { rows: after.rows + 1, line };
        }
        db.write(batch)?;
        *stored = after;
        pairs.next_if(Result::is_err).transpose()?;
    }
    Ok(())
}
