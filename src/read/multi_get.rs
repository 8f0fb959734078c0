//! Many look-ups at once. They take the steps of `get` together, run by run, so that the filters'
//! cache misses overlap and a block that holds several of the keys is read once.

use bytes::Bytes;

use super::get_outcome::Tally;
use super::{Lookup, SuperVersion};
use crate::env::Coldness;
use crate::error::Result;
use crate::format::ReadPoint;
use crate::table::{Caching, LiveTable, OwnedValue};
use crate::version::Run;

/// The filters' cache lines are prefetched for this many keys before the first key is probed.
const KEYS_AHEAD: usize = 64;
/// One block read in this many is timed, to tell whether it missed the page cache.
const TIMED_EVERY: usize = 8;

struct Search<'a> {
    lookup: Lookup<'a>,
    /// `None` until the key's newest entry is found. `Some(None)` if that entry is deleted or has
    /// expired.
    answer: Option<Option<Bytes>>,
    block_reads: u32,
}

/// A block that one of the searches needs.
struct BlockRequest<'a> {
    table: &'a LiveTable,
    block: usize,
    search: usize,
}

pub(crate) fn multi_get(
    view: &SuperVersion,
    point: ReadPoint,
    use_filters: bool,
    keys: &[&[u8]],
) -> Result<Vec<Option<Bytes>>> {
    let no_observer = &mut ();
    let tally = &mut Tally::new(view, no_observer, keys.len() as u64, use_filters);
    let mut searches = Vec::with_capacity(keys.len());
    for key in keys {
        let lookup = Lookup::new(view, point, use_filters, key);
        let found = lookup.search_memtables(tally, OwnedValue::new);
        let answer = found.map(|found| lookup.read(found)).transpose()?;
        searches.push(Search { lookup, answer, block_reads: 0 });
    }
    let searched = search_runs(&view.version.runs, &mut searches, tally);
    for search in searches.iter().filter(|search| search.block_reads > 0) {
        view.counters().local().add_gets(1, search.block_reads);
        tally.gets -= 1;
    }
    searched.map(|()| searches.into_iter().map(|search| search.answer.flatten()).collect())
}

fn search_runs(runs: &[Run], searches: &mut [Search], tally: &mut Tally<()>) -> Result<()> {
    let (mut pending, mut requests) = (Vec::from_iter(0..searches.len()), Vec::new());
    pending.retain(|&at| searches[at].answer.is_none());
    for run in runs {
        if pending.is_empty() {
            break;
        }
        for some in pending.chunks(KEYS_AHEAD) {
            let lookups = some.iter().map(|&at| (at, &searches[at].lookup));
            for (_, lookup) in lookups.clone().filter(|(_, lookup)| lookup.use_filters) {
                let table = run.table_near(lookup.key, lookup.abbreviated);
                table.and_then(|it| it.filter.as_ref()).inspect(|it| it.prefetch(lookup.hash));
            }
            for (search, lookup) in lookups {
                let Some(table) = lookup.table_to_read(run, tally) else { continue };
                let block = table.index.block_for(lookup.key, &[]);
                requests.push(BlockRequest { table, block, search });
            }
        }
        if !requests.is_empty() {
            read_blocks(&mut requests, searches, tally)?;
            requests.clear();
            pending.retain(|&at| searches[at].answer.is_none());
        }
    }
    Ok(())
}

/// Reads the blocks that one run's searches need. Once a read has missed the page cache, this
/// starts read-ahead for all the later blocks together. Read-ahead from the start would cost a
/// system call for each block that is in the page cache.
fn read_blocks(
    requests: &mut [BlockRequest],
    searches: &mut [Search],
    tally: &mut Tally<()>,
) -> Result<()> {
    let block_id = |request: &BlockRequest| (request.table.number, request.block);
    requests.sort_unstable_by_key(block_id);
    for request in &*requests {
        request.table.prefetch(request.table.index.frame(request.block).start, 128);
    }
    let mut blocks = requests.chunk_by(|a, b| block_id(a) == block_id(b)).enumerate();
    let coldness = Coldness::default();
    while let Some((at, sharers)) = blocks.next() {
        let is_timed = requests.len() > 1 && at % TIMED_EVERY == 0 && !coldness.is_cold();
        coldness.time_if(is_timed, || read_block(sharers, searches, tally))?;
        if is_timed && coldness.is_cold() {
            blocks.clone().for_each(|(_, it)| it[0].table.read_ahead(it[0].block..=it[0].block));
        }
    }
    Ok(())
}

fn read_block(
    sharers: &[BlockRequest],
    searches: &mut [Search],
    tally: &mut Tally<()>,
) -> Result<()> {
    let BlockRequest { table, block, search: first } = sharers[0];
    let block = table.fetch_block(block, Caching::Fill)?;
    searches[first].block_reads += u32::from(block.was_read);
    for request in sharers {
        let search = &mut searches[request.search];
        let found = search.lookup.search_block(table, &block, tally, OwnedValue::new)?;
        search.answer = found.map(|found| search.lookup.read(found)).transpose()?;
    }
    Ok(())
}
