//! An open keyspace, and creating and dropping one. Each of those publishes a manifest, and so is
//! durable when it returns.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwap;

use super::install::Cause;
use super::{Store, Writer};
use crate::compaction::MAX_RUNS;
use crate::error::{Error, Result};
use crate::format::{KEYSPACE_NAME_BYTES, KeyspaceId};
use crate::memtable::Memtable;
use crate::options::{Compaction, KeyspaceOptions, Settings};
use crate::read::SuperVersion;
use crate::table::TableContext;
use crate::text::quoted;
use crate::version::{Change, Run, Version};

/// Tells a keyspace from every other in this process, without keeping it alive.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyspaceRef {
    /// Each opening of a store has a number of its own.
    pub store: u64,
    pub id: KeyspaceId,
}

impl KeyspaceRef {
    pub fn check_same_store(&self, other: &Self) -> Result<()> {
        let reason = "the handle is of another store, or of this one before it was reopened";
        if self.store == other.store { Ok(()) } else { Err(Error::invalid("keyspace", reason)) }
    }
}

pub(crate) struct Keyspace {
    pub reference: Arc<KeyspaceRef>,
    pub context: Arc<TableContext>,
    /// Replaced only under the write lock. Readers load it with no lock.
    pub view: ArcSwap<SuperVersion>,
    /// During a manual compaction, the runs with writes up to this sequence are reserved for it.
    pub(super) reserved_through: AtomicU64,
    /// Set once an optional compaction has met a damaged file. No more of those are tried.
    pub(super) has_damage: AtomicBool,
}

impl Keyspace {
    pub fn id(&self) -> u64 {
        self.reference.id.id
    }

    pub fn version(&self) -> Arc<Version> {
        self.view.load().version.clone()
    }

    /// Installs a new super-version, and returns the old one. The caller holds the write lock.
    pub(super) fn replace_view(
        &self,
        memtables: Vec<Arc<Memtable>>,
        version: Arc<Version>,
    ) -> Arc<SuperVersion> {
        let new = SuperVersion::new(memtables, version, self.view.load().dead_ranges.clone());
        let old = self.view.swap(Arc::new(new));
        old.is_superseded.store(true, Release);
        old
    }

    /// Returns the version, and how many of its newest runs are not reserved.
    pub(super) fn unreserved_runs(&self) -> (Arc<Version>, usize) {
        // The reservation is read first. Otherwise a manual compaction could end between the two
        // loads, and the tables that it has just replaced would seem free to be compacted again.
        let reserved_through = self.reserved_through.load(Acquire);
        let version = self.version();
        let is_newer = |run: &Run| run.tables[0].properties.oldest > reserved_through;
        let count = version.runs.iter().take_while(|run| is_newer(run)).count();
        (version, count)
    }

    /// Whether the keyspace has so many runs that writers have to wait for a compaction.
    pub(super) fn has_fallen_behind(&self) -> bool {
        let (version, runs) = self.unreserved_runs();
        version.settings.compaction != Compaction::Off && runs >= MAX_RUNS
    }
}

/// How many bytes a memtable should preallocate while its keyspace's share of the writes is
/// unknown. Summed over keyspaces that are created one by one, this stays under twice the capacity.
pub(super) fn expected_memtable_bytes(capacity: usize, keyspaces: usize) -> usize {
    capacity / keyspaces / keyspaces
}

impl Writer {
    /// Adds one of `count` keyspaces, whose memtables share `capacity`, to the store of this number.
    pub fn add_keyspace(&mut self, store: u64, version: Version, capacity: usize, count: usize) {
        let memtable = Arc::new(Memtable::new(expected_memtable_bytes(capacity, count)));
        self.memtable_bytes += memtable.bytes();
        let view = SuperVersion::new(vec![memtable], Arc::new(version), Arc::default());
        let keyspace = Keyspace {
            reference: Arc::new(KeyspaceRef { store, id: view.version.keyspace.clone() }),
            context: view.version.context.clone(),
            view: ArcSwap::from_pointee(view),
            reserved_through: 0.into(),
            has_damage: false.into(),
        };
        self.keyspaces.insert(keyspace.id(), Arc::new(keyspace));
    }
}

impl Store {
    fn find_keyspace(&self, name: &str) -> Result<Option<Arc<Keyspace>>> {
        if !KEYSPACE_NAME_BYTES.contains(&name.len()) {
            let (min, max) = KEYSPACE_NAME_BYTES.into_inner();
            let reason = format!("it has {} bytes, and must have from {min} to {max}", name.len());
            return Err(Error::invalid("keyspace name", reason));
        }
        let writer = self.writer.lock();
        Ok(writer.keyspaces.values().find(|each| each.reference.id.name == name).cloned())
    }

    /// Finds or creates a keyspace, and gives it the settings in `options`.
    pub fn open_keyspace(&self, name: &str, options: &KeyspaceOptions) -> Result<Arc<Keyspace>> {
        options.validate()?;
        let settings_for = |keyspace: &Keyspace| options.apply_to(keyspace.version().settings);
        if let Some(keyspace) = self.find_keyspace(name)?
            && settings_for(&keyspace) == keyspace.version().settings
        {
            return Ok(keyspace);
        }
        let _changing = self.locks.keyspace.lock();
        let Some(keyspace) = self.find_keyspace(name)? else {
            return self.create_keyspace(name, settings_for(&self.default_keyspace));
        };
        let settings = settings_for(&keyspace);
        if self.options.read_only {
            self.update_in_memory(&keyspace, |old| old.with_settings(settings).map(Some))?;
        } else {
            self.install(vec![(keyspace.id(), Change::Set(settings))], Cause::Other)?;
        }
        Ok(keyspace)
    }

    fn create_keyspace(&self, name: &str, settings: Settings) -> Result<Arc<Keyspace>> {
        if self.options.read_only {
            let name = quoted(name);
            let reason = format!("there is none named {name}, and a read-only store makes none");
            return Err(Error::invalid("keyspace", reason));
        }
        let id = self.next_keyspace.fetch_add(1, Relaxed);
        let context = self.default_keyspace.context.for_new_keyspace();
        let version = Version::empty(context, KeyspaceId { id, name: name.into() }, settings);
        // The lock is held until the keyspace is added, or the next manifest would leave it out.
        let _publishing = self.locks.manifest.lock();
        self.write_manifest(&[Arc::new(version.clone())], Cause::Other)?;
        let mut writer = self.writer.lock();
        let store = self.default_keyspace.reference.store;
        let count = writer.keyspaces.len() + 1;
        writer.add_keyspace(store, version, self.options.memtable_bytes, count);
        Ok(writer.keyspaces[&id].clone())
    }

    pub fn drop_keyspace(&self, name: &str) -> Result<()> {
        let changing = self.locks.keyspace.lock();
        let Some(keyspace) = self.find_keyspace(name)? else { return self.check_writable() };
        // After a crash the drop must not stand without the writes before it, which may have copied
        // the keyspace's data elsewhere.
        self.sync()?;
        let is_in_logs = keyspace.view.load().memtables.iter().any(|memtable| !memtable.is_empty());
        self.install(vec![(keyspace.id(), Change::Drop)], Cause::Other)?;
        drop(changing);
        if is_in_logs { self.flush() } else { Ok(()) }
    }
}
