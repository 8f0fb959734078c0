//! What a layout says of each span, in words.

use crate::env::FileName;
use crate::error::Result;
use crate::filter::bloom::LineBloom;
use crate::format::entry::{Entry, Write};
use crate::format::keyspace::Keyspace;
use crate::format::op::{Op, by_keyspace};
use crate::table::{Table, footer};
use crate::text::{quoted, quoted_start};
use crate::version::manifest::Section;
use crate::version::{ListedTree, Settings};

/// A label and a note.
pub fn manifest_section(section: &Section) -> (&'static str, String) {
    match *section {
        Section::Tree(ListedTree { keyspace, settings, .. }) => {
            let Settings { filter, compaction, compression } = settings;
            let note =
                format!("filter {filter}; compaction {compaction:?}; compression {compression:?}");
            let name = if keyspace.id == 0 { String::new() } else { quoted(&keyspace.name) + ": " };
            ("keyspace", name + &note.to_lowercase())
        }
        Section::Run(run) => {
            let origin = if run.is_merged { "merged" } else { "flushed" };
            let names = run.tables.iter().map(|&(number, _)| FileName::Table(number).to_string());
            ("run", format!("{origin}: {}", Vec::from_iter(names).join(" ")))
        }
        Section::Deletes(number) => ("range deletes", FileName::Deletes(number).to_string()),
        Section::Values(number, _) => ("value file", FileName::Values(number).to_string()),
    }
}

pub fn first_op(record: &[u8]) -> String {
    let Some((keyspace, ops)) = by_keyspace(record).next() else { return "nothing".into() };
    let note = match Op::decode_all(ops).next() {
        Some(Op::Write(Write { key, content })) if content.is_tombstone() => {
            format!("delete {}", quoted_start(key))
        }
        Some(Op::Write(Write { key, content })) => {
            format!(
                "put {}{}",
                quoted_start(key),
                content.deadline().map_or("", |_| " with a deadline")
            )
        }
        Some(Op::DeleteRange { start, end }) => {
            format!("delete {}", range(start, end))
        }
        Some(Op::Keyspace(_)) | None => "nothing".into(),
    };
    note + &in_keyspace(&keyspace)
}

pub fn range(start: &[u8], end: Option<&[u8]>) -> String {
    format!("from {} to {}", quoted_start(start), end.map_or("the end".into(), quoted_start))
}

fn in_keyspace(keyspace: &Keyspace) -> String {
    if keyspace.id == 0 { String::new() } else { format!(" in {}", quoted(&keyspace.name)) }
}

pub fn block(table: &Table, block: usize) -> Result<String> {
    let chunk = table.read_block(block)?.chunk()?;
    let key = |entry: Option<Entry>| quoted_start(entry.expect("a block has entries").key);
    let (first, last) = (key(chunk.entries().next()), key(chunk.entries().next_back()));
    Ok(format!("{}, {first} to {last}", counted(chunk.slots.len() as u64, "entry", "entries")))
}

pub fn section(table: &Table, section: &footer::Section) -> Result<String> {
    let (contents, about) = (section.read(&table.file)?, &table.properties);
    Ok(match section.kind {
        footer::BLOOM => {
            let malformed = || table.file.damaged(section.offset, "the filter is malformed");
            let shape = LineBloom::decode(&contents).ok_or_else(malformed)?.shape();
            let percent = match 100.0 * shape.rate(about.filter_items) {
                ..0.01 => "under 0.01".into(),
                percent => format!("{percent:.2}"),
            };
            format!(
                "Bloom: {} bits, {}, {}; {percent}% false positives",
                8 * shape.bytes(),
                counted(about.filter_items, "item", "items"),
                counted(shape.probes.into(), "probe", "probes"),
            )
        }
        footer::RIBBON_PLANE => "one Ribbon plane, which halves the false positives".into(),
        footer::RANGE_FILTER => {
            let bytes = table.load_range_filter()?.map_or(0, |filter| filter.bytes());
            let bits = 8.0 * bytes as f64 / about.keys as f64;
            format!("where each key lies in its block, in {bits:.1} bits a key")
        }
        footer::WINDOW => table.load_window()?.map_or_else(String::new, |window| {
            let [least, greatest] = window.ends().map(quoted_start);
            format!("after the prefix comes {least} to {greatest}")
        }),
        footer::INDEX => {
            let blocks = counted(table.index.block_count() as u64, "block", "blocks");
            format!("separator and length of {blocks}")
        }
        footer::PROPERTIES => format!(
            "{} ({} deleted), {} to {}{}, writes #{} to #{}{}",
            counted(about.keys, "key", "keys"),
            about.tombstones,
            quoted_start(&about.first_key),
            quoted_start(&about.last_key),
            in_keyspace(&about.origin.keyspace),
            about.oldest,
            about.newest,
            match about.values.len() as u64 {
                0 => String::new(),
                files => format!("; large values in {}", counted(files, "file", "files")),
            }
        ),
        kind => format!("of kind {kind}, which this release passes over"),
    })
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
