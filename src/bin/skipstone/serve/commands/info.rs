//! INFO: the server's state, and the reads that the store's own filters saved.

use bytes::Bytes;

use super::is;
use crate::serve::reply::{Answer, Reply};
use crate::serve::session::Session;

type Field<'a> = (&'a str, &'a dyn ToString);

pub fn info(session: &mut Session, wanted: &[Bytes]) -> Answer {
    let shared = &session.shared;
    let keys = shared.keyspace.borrow();
    let (filters, stats) = (&keys.filters, keys.store.db.stats());
    let sections: [(&str, &[Field]); 4] = [
        ("Server", &[("skipstone_version", &env!("CARGO_PKG_VERSION"))]),
        (
            "Clients",
            &[("connected_clients", &shared.clients.get()), ("maxclients", &shared.max_clients)],
        ),
        (
            "Bloom",
            &[
                ("bloom_filters", &filters.len()),
                ("bloom_memory", &(filters.max_bytes - filters.room)),
                ("bloom_memory_limit", &filters.max_bytes),
            ],
        ),
        (
            "Stats",
            &[
                ("tables", &stats.tables),
                ("runs", &stats.runs),
                ("gets", &stats.gets),
                ("block_reads", &stats.block_reads),
                ("range_skips", &stats.range_skips),
                ("filter_skips", &stats.filter_skips),
                ("false_positives", &stats.false_positives),
                ("unfiltered_misses", &stats.unfiltered_misses),
                ("table_hits", &stats.table_hits),
                ("filter_bytes", &stats.filter_bytes),
                ("index_bytes", &stats.index_bytes),
            ],
        ),
    ];
    let is_wanted = |title| {
        let names = [title, "all", "default", "everything"];
        wanted.is_empty() || wanted.iter().any(|word| names.iter().any(|name| is(word, name)))
    };
    let texts = sections.iter().filter(|(title, _)| is_wanted(title)).map(|(title, fields)| {
        let lines = fields.iter().map(|(name, value)| format!("{name}:{}\r\n", value.to_string()));
        format!("# {title}\r\n{}", lines.collect::<String>())
    });
    Ok(Reply::text(texts.collect::<Vec<_>>().join("\r\n")))
}
