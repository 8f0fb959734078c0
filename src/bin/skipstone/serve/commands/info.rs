//! INFO: the server's state, and the reads that the store's own filters saved.

use bytes::Bytes;

use super::is;
use crate::serve::reply::{Answer, Reply};
use crate::serve::session::Session;

/// Clients choose their commands by it. Ours answer as this version's do.
const REDIS_VERSION: &str = "7.0.0";

type Field<'a> = (&'a str, &'a dyn ToString);

pub fn info(session: &mut Session, wanted: &[Bytes]) -> Answer {
    let (clients, data) = (&session.shared.clients, session.shared.database.borrow());
    let (filters, stats) = (&data.filters, data.store.db.stats());
    let sections: [(&str, &[Field]); 4] = [
        (
            "Server",
            &[
                ("redis_version", &REDIS_VERSION),
                ("redis_mode", &"standalone"),
                ("skipstone_version", &env!("CARGO_PKG_VERSION")),
            ],
        ),
        (
            "Clients",
            &[
                ("connected_clients", &clients.len()),
                ("maxclients", &clients.max_clients),
                ("client_memory", &clients.bytes.get()),
                ("client_memory_limit", &clients.max_bytes),
                ("evicted_clients", &clients.evictions.get()),
            ],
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
