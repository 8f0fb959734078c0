//! Finding what a damaged store has of each keyspace: its tables, its range tombstones, and every
//! intact record of the logs. The manifest assigns files to keyspaces. Without it, each file's own
//! contents do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::tables::read_properties;
use super::{Damage, PAGE_BYTES};
use crate::cursor::Buffer;
use crate::env::{FileName, ReadMode};
use crate::error::{Error, Result};
use crate::format::{Bounds, Entry, KeyspaceId, Op, Ops, Sequence};
use crate::options::Settings;
use crate::range_tombstone::RangeTombstone;
use crate::table::footer::Footer;
use crate::table::{Table, TableContext};
use crate::version::manifest::{ListedFile, ListedKeyspace, Manifest, NOT_THE_LISTED_FILE};
use crate::version::tombstone_file::TombstoneFile;
use crate::wal::{LogFile, RECORDS_OFFSET, Recovery};

/// A log that has lost its header numbers its writes from here, above every table and intact log.
const AFTER_ALL: Sequence = Sequence::MAX / 2;
/// An entry that is this far ahead of the logs is from an ingest that never committed.
const FAR_AHEAD: Sequence = 1 << 32;

/// All that was found of one keyspace.
#[derive(Default)]
pub(super) struct FoundKeyspace {
    pub settings: Settings,
    /// The tables' numbers. A table that no manifest lists may overlap any other, so it is a run alone.
    pub runs: Vec<Vec<u64>>,
    /// The logs' entries, not yet sorted.
    pub logged: Buffer,
    pub range_tombstones: Vec<Arc<RangeTombstone>>,
}

/// All that was found of a store.
pub(super) struct Found {
    /// By name, so the default keyspace is first.
    pub keyspaces: BTreeMap<String, FoundKeyspace>,
    /// Entries with a higher sequence number never committed.
    pub last_sequence: Sequence,
}

/// `names` is the folder's listing. What can't be read is added to `damage`.
pub(super) fn find(
    context: &Arc<TableContext>,
    names: &[FileName],
    manifest: Option<&Manifest>,
    damage: &mut Vec<Damage>,
) -> Result<Found> {
    let mut finder = Finder { context, damage, keyspaces: BTreeMap::new() };
    let listed = manifest.map_or(&[][..], |manifest| &manifest.keyspaces);
    for keyspace in listed {
        finder.add_listed(keyspace)?;
    }
    // A copy of an open store can have an old manifest, some of whose files are gone. Their data is
    // then in the files that were made later.
    let is_current = manifest.is_some_and(|manifest| {
        let mut needed = manifest.files().chain([FileName::Log(manifest.first_log)]);
        needed.all(|name| names.binary_search(&name).is_ok())
    });
    let mut unassigned = Vec::new();
    if !is_current {
        unassigned = finder.add_unlisted(names, manifest.map_or(0, |old| old.next_file))?;
    }
    finder.add_lost_files(names)?;
    let last_logged = finder.add_logs(logs_to_read(names, manifest))?.filter(|_| !is_current);

    // Ids only rise. So of two keyspaces with one name, the earlier was dropped, and so was one
    // that the manifest could have listed but does not.
    let mut keyspaces = BTreeMap::from([(String::new(), FoundKeyspace::default())]);
    for (keyspace, found) in finder.keyspaces {
        let is_new = manifest.is_none_or(|manifest| keyspace.id >= manifest.next_keyspace);
        if is_new || listed.iter().any(|listed| listed.keyspace == keyspace) {
            keyspaces.insert(keyspace.name, found);
        }
    }
    let has_several = keyspaces.len() > 1;
    for number in unassigned {
        let mut name = String::new();
        if has_several {
            name = FileName::Table(number).to_string();
            let reason = format!("its keyspace is unknown, so its keys are in one named {name}");
            damage.push(Damage::any_key(context.folder.damaged(FileName::Table(number), reason))?);
        }
        keyspaces.entry(name).or_default().runs.push(vec![number]);
    }
    let last_sequence = last_logged.map_or(Sequence::MAX, |last| last + FAR_AHEAD);
    Ok(Found { keyspaces, last_sequence })
}

/// The numbers of the logs whose writes may not be in tables. They include the manifest's first log
/// and the first of each gap, so that opening those reports them as missing.
fn logs_to_read(names: &[FileName], manifest: Option<&Manifest>) -> BTreeSet<u64> {
    let logs = names.iter().filter(|name| matches!(name, FileName::Log(_)));
    let numbers: BTreeSet<_> = match manifest.map(|manifest| manifest.first_log) {
        Some(first) => Recovery::live_logs(names, first).chain([first]).collect(),
        None => logs.filter_map(|name| name.number()).collect(),
    };
    let successors = numbers.iter().rev().skip(1).map(|number| number + 1);
    successors.chain(numbers.iter().copied()).collect()
}

struct Finder<'a> {
    context: &'a Arc<TableContext>,
    damage: &'a mut Vec<Damage>,
    /// Dropped keyspaces are among these.
    keyspaces: BTreeMap<KeyspaceId, FoundKeyspace>,
}

impl Finder<'_> {
    /// Records damage that may have cost any key.
    fn lose(&mut self, error: Error) -> Result<()> {
        self.damage.push(Damage::any_key(error)?);
        Ok(())
    }

    /// Like `result.ok()`, but it records the error as damage that may have cost any key.
    fn or_lose<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        result.map(Some).or_else(|error| self.lose(error).map(|()| None))
    }

    /// A file that differs from the listed one is reported, but still used if it is of this keyspace.
    fn add_listed(&mut self, listed: &ListedKeyspace) -> Result<()> {
        let folder = &self.context.folder;
        let first_damage = self.damage.len();
        let mut found = FoundKeyspace { settings: listed.settings, ..FoundKeyspace::default() };
        for run in &listed.runs {
            let numbers = found.runs.push_mut(Vec::new());
            for file in &run.tables {
                // A table that won't open is reported when its run is read.
                let table = Table::open(self.context, file.number()).ok();
                let is_ours = table.iter().all(|it| it.properties.keyspace == listed.keyspace);
                if !is_ours || table.is_some_and(|it| !file.matches(ListedFile::of_table(&it))) {
                    self.lose(folder.damaged(file.name, NOT_THE_LISTED_FILE))?;
                }
                numbers.extend(is_ours.then(|| file.number()));
            }
        }
        for file in &listed.tombstone_files {
            let loaded = self.or_lose(TombstoneFile::load(folder, file.number()))?;
            let Some((keyspace, loaded)) = loaded else { continue };
            if keyspace != listed.keyspace || !file.matches(loaded.listed) {
                self.lose(folder.damaged(file.name, NOT_THE_LISTED_FILE))?;
            }
            if keyspace == listed.keyspace {
                found.range_tombstones.extend_from_slice(&loaded.set.tombstones);
            }
        }
        for damage in &mut self.damage[first_damage..] {
            damage.keyspace = Some(listed.keyspace.name.clone());
        }
        self.keyspaces.insert(listed.keyspace.clone(), found);
        Ok(())
    }

    /// Adds the files from `first_number` on. Returns the tables whose keyspace is unreadable.
    fn add_unlisted(&mut self, names: &[FileName], first_number: u64) -> Result<Vec<u64>> {
        let folder = &self.context.folder;
        let mut unassigned = Vec::new();
        for &name in names.iter().filter(|name| name.number() >= Some(first_number)) {
            if let FileName::Table(number) = name {
                let file = folder.open_file(name, ReadMode::Pread);
                match file.and_then(|file| read_properties(&file, &Footer::read(&file)?)) {
                    Ok(properties) => self.keyspace(properties.keyspace).runs.push(vec![number]),
                    Err(_) => unassigned.push(number),
                }
            } else if let FileName::RangeTombstones(number) = name
                && let Some((id, file)) = self.or_lose(TombstoneFile::load(folder, number))?
            {
                self.keyspace(id).range_tombstones.extend_from_slice(&file.set.tombstones);
            }
        }
        Ok(unassigned)
    }

    fn keyspace(&mut self, id: KeyspaceId) -> &mut FoundKeyspace {
        self.keyspaces.entry(id).or_default()
    }

    /// Adds the records that recovery set aside because they followed a hole (`wal/recovery.rs`).
    fn add_lost_files(&mut self, names: &[FileName]) -> Result<()> {
        const REASON: &str =
            "these writes follow a hole in a log; they are copied, but those in the hole are gone";
        for &name in names.iter().filter(|name| matches!(name, FileName::Lost(_))) {
            self.lose(self.context.folder.damaged(name, REASON))?;
            if let Some(log) = self.read_log(name)?
                && let Some(header) = self.or_lose(log.header())?
            {
                self.add_records(&log, &mut (header.first_sequence - 1))?;
            }
        }
        Ok(())
    }

    /// Adds the logs' records. Returns the last sequence number, if the newest log was readable.
    fn add_logs(&mut self, numbers: BTreeSet<u64>) -> Result<Option<Sequence>> {
        let (mut sequence, mut is_readable) = (0, false);
        // The log before and the end of its records, unless it is already reported as cut short.
        let mut previous: Option<(LogFile, usize)> = None;
        for number in numbers {
            let before = previous.take();
            let log = self.read_log(FileName::Log(number))?;
            is_readable = log.is_some();
            let Some(log) = log else { continue };
            match log.header() {
                Ok(header) => {
                    sequence = sequence.max(header.first_sequence - 1);
                    if let Some((before, end)) = before
                        && (end as u64) < header.previous_len
                    {
                        self.lose(before.damaged(end, "the log ends too soon"))?;
                    }
                }
                Err(error) => {
                    sequence = sequence.max(AFTER_ALL);
                    // Only a synced offset (the log's own record of how much of it is durable) can
                    // prove that no record is missing.
                    match log.synced_offset() {
                        0 => self.lose(error)?,
                        _ => self.damage.push(Damage::new(error)?),
                    }
                }
            }
            // A torn tail past the synced offset was never promised, and is no damage.
            let end = self.add_records(&log, &mut sequence)?;
            if (end as u64) < log.synced_offset() {
                self.lose(log.damaged(end, "a record that was synced is unreadable"))?;
            } else {
                previous = Some((log, end));
            }
        }
        Ok(is_readable.then_some(sequence))
    }

    /// A page that the device can't read is left as zeros, so it costs only the records that touch it.
    fn read_log(&mut self, name: FileName) -> Result<Option<LogFile>> {
        let file = self.or_lose(self.context.folder.open_file(name, ReadMode::Pread))?;
        let Some(file) = file else { return Ok(None) };
        let mut bytes = vec![0; file.len as usize];
        for (offset, page) in (0..).step_by(PAGE_BYTES).zip(bytes.chunks_mut(PAGE_BYTES)) {
            if let Some(read) = self.or_lose(file.read_at(offset, page.len() as u64))? {
                page.copy_from_slice(&read);
            }
        }
        Ok(Some(LogFile::from_bytes(file.path, bytes)))
    }

    /// Numbers the log's ops on from `sequence`. Returns the offset at which its last record ends.
    fn add_records(&mut self, log: &LogFile, sequence: &mut Sequence) -> Result<usize> {
        let mut end = RECORDS_OFFSET;
        for record in log.search_from(RECORDS_OFFSET) {
            if record.offset > end {
                let next = record.offset;
                let reason = format!("the records from here to offset {next} are unreadable");
                self.lose(log.damaged(end, &reason))?;
            }
            let mut ops = Ops::new(record.ops);
            while let Some((id, op)) = ops.next() {
                *sequence += 1;
                self.keyspace(KeyspaceId { id, name: ops.keyspace.1.into() }).add(op, *sequence);
            }
            end = record.end();
        }
        Ok(end)
    }
}

impl FoundKeyspace {
    fn add(&mut self, op: Op, sequence: Sequence) {
        match op {
            Op::Put { key, value } => self.logged.push_copy(Entry { key, value, sequence }),
            Op::DeleteRange { start, end } => {
                let range = Bounds { start: start.into(), end: end.map(Vec::from) };
                self.range_tombstones.push(Arc::new(RangeTombstone { range, sequence }));
            }
        }
    }
}
