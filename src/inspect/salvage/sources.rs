//! Sorting a folder's files by keyspace: as the manifest lists them, or else as they say themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report::{ANY_KEY, Findings};
use crate::env::{FileName, ReadMode};
use crate::error::Result;
use crate::format::keyspace::Keyspace;
use crate::memtable::Memtable;
use crate::range_deletes::RangeDelete;
use crate::table::footer::{self, Footer};
use crate::table::{Properties, Table, TableContext};
use crate::version::{ListedTree, Manifest, NOT_THE_ONE, Settings, deletes_file};

/// All that was found of one keyspace.
#[derive(Default)]
pub(super) struct Source {
    pub name: String,
    pub settings: Settings,
    /// The tables' numbers. One that no manifest lists may overlap any other, and is a run alone.
    pub runs: Vec<Vec<u64>>,
    pub memtables: Vec<Arc<Memtable>>,
    pub deletes: Vec<Arc<RangeDelete>>,
}

pub(super) struct Sources {
    by_id: BTreeMap<u64, Source>,
    /// A keyspace with a lower id that the manifest doesn't list was dropped.
    next_keyspace: u64,
    /// Tables that nothing assigns to a keyspace.
    strays: Vec<u64>,
    /// Whether files count that no manifest lists.
    pub has_unlisted: bool,
}

impl Sources {
    /// Finds the tables and the files of range deletes.
    pub fn find(
        context: &Arc<TableContext>,
        names: &[FileName],
        manifest: Option<&Manifest>,
        findings: &Findings,
    ) -> Result<Self> {
        let by_id = [(0, Source::default())].into();
        let next_keyspace = manifest.map_or(1, |manifest| manifest.next_keyspace);
        let mut sources = Self { by_id, next_keyspace, strays: Vec::new(), has_unlisted: false };
        let mut first_unlisted = 0;
        if let Some(manifest) = manifest {
            for tree in &manifest.trees {
                let source = listed(context, tree, &findings.about(&tree.keyspace.name))?;
                sources.by_id.insert(tree.keyspace.id, source);
            }
            // A copy of an open store can have an old manifest. Then what it misses is in later files.
            let mut needed = manifest.files().chain([FileName::Log(manifest.first_log)]);
            if needed.all(|name| names.binary_search(&name).is_ok()) {
                return Ok(sources);
            }
            first_unlisted = manifest.next_file;
        }
        sources.has_unlisted = true;
        for &name in names.iter().filter(|name| name.number() >= Some(first_unlisted)) {
            match name {
                FileName::Table(number) => match keyspace_of(context, number) {
                    Ok(keyspace) => sources.add(&keyspace, |to| to.runs.push(vec![number])),
                    // What is wrong with it is noted when it is read.
                    Err(_) => sources.strays.push(number),
                },
                FileName::Deletes(number) => {
                    if let Some((keyspace, deletes)) = read_deletes(context, number, findings)? {
                        sources.add(&keyspace, |to| to.deletes.extend(deletes));
                    }
                }
                _ => {}
            }
        }
        Ok(sources)
    }

    /// Does nothing if the keyspace is known to have been dropped.
    pub fn add(&mut self, keyspace: &Keyspace, add: impl FnOnce(&mut Source)) {
        if keyspace.id >= self.next_keyspace || self.by_id.contains_key(&keyspace.id) {
            let new = || Source { name: keyspace.name.clone(), ..Source::default() };
            add(self.by_id.entry(keyspace.id).or_insert_with(new));
        }
    }

    /// In order of name, so the unnamed one is first.
    pub fn finish(self, context: &TableContext, findings: &Findings) -> Result<Vec<Source>> {
        // Of namesakes the last stays, since the others were dropped before it was made.
        let mut by_name = BTreeMap::new();
        by_name.extend(self.by_id.into_values().map(|source| (source.name.clone(), source)));
        let has_named = by_name.len() > 1;
        for number in self.strays {
            let mut name = String::new();
            if has_named {
                name = FileName::Table(number).to_string();
                let reason =
                    format!("its keyspace is unknown, so its keys are in one named {name}");
                let error = context.folder.damaged(FileName::Table(number), reason);
                findings.note(error, Some(ANY_KEY))?;
            }
            let source = by_name.entry(name.clone());
            source.or_insert(Source { name, ..Source::default() }).runs.push(vec![number]);
        }
        Ok(by_name.into_values().collect())
    }
}

fn listed(context: &Arc<TableContext>, tree: &ListedTree, findings: &Findings) -> Result<Source> {
    let (name, settings) = (tree.keyspace.name.clone(), tree.settings);
    let mut source = Source { name, settings, ..Source::default() };
    for run in &tree.runs {
        let mut numbers = Vec::new();
        for &(number, bytes) in &run.tables {
            let table = Table::open(context, number).ok();
            let is_ours = |table: &Table| table.properties.origin.keyspace == tree.keyspace;
            if let Some(table) = table.as_ref().filter(|t| t.bytes() != bytes || !is_ours(t)) {
                let error = table.file.damaged(0, "the table is not the one in the manifest");
                findings.note(error, Some(ANY_KEY))?;
            }
            numbers.extend(table.as_ref().is_none_or(is_ours).then_some(number));
        }
        source.runs.push(numbers);
    }
    for &number in &tree.delete_files {
        match read_deletes(context, number, findings)? {
            Some((keyspace, deletes)) if keyspace == tree.keyspace => {
                source.deletes.extend(deletes)
            }
            Some(_) => {
                let error = context.folder.damaged(FileName::Deletes(number), NOT_THE_ONE);
                findings.note(error, Some(ANY_KEY))?;
            }
            None => {}
        }
    }
    Ok(source)
}

fn keyspace_of(context: &TableContext, table: u64) -> Result<Keyspace> {
    let file = context.folder.open(FileName::Table(table), ReadMode::Pread)?;
    Ok(Footer::read(&file)?.decode(&file, footer::PROPERTIES, Properties::decode)?.origin.keyspace)
}

/// `None` if the file is damaged, which may bring any key back.
fn read_deletes(
    context: &TableContext,
    number: u64,
    findings: &Findings,
) -> Result<Option<(Keyspace, Vec<Arc<RangeDelete>>)>> {
    match deletes_file::load(&context.folder, number) {
        Ok((keyspace, set)) => Ok(Some((keyspace, set.deletes))),
        Err(error) => findings.note(error, Some(ANY_KEY)).map(|_| None),
    }
}
