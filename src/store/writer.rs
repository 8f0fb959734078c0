//! What writers take turns at: the logs, and the memtables that go with each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::Tree;
use crate::format::entry::Sequence;
use crate::memtable::Memtable;
use crate::read::View;
use crate::wal::Log;

/// The memtables that hold one log's writes. They are flushed together.
pub(super) type Generation = Vec<(Arc<Tree>, Arc<Memtable>)>;

#[derive(Default)]
pub(super) struct Writer {
    /// By their keyspaces' ids.
    pub trees: BTreeMap<u64, Arc<Tree>>,
    /// Newest first. Empty in a read-only store.
    pub logs: VecDeque<Arc<Log>>,
    /// One for each log but the newest, in the same order.
    pub full: VecDeque<Generation>,
    /// The memory of the memtables that take writes, all together.
    pub memtable_bytes: usize,
    pub last_sequence: Sequence,
    pub synced_sequence: Sequence,
    /// The newest log whose folder entry is durable.
    pub synced_log: u64,
    pub is_syncing: bool,
    /// Writes wait for that.
    pub is_committing_ingest: bool,
    /// How many edits were committed.
    pub commits: u64,
    /// The last merge found the disk full, so it is no use to wait for one.
    pub lacks_room: bool,
    /// The first failure, after which nothing more is written.
    pub failure: Option<Failure>,
}

pub(super) struct Failure {
    pub cause: String,
    /// Unless a log has failed, the writes that were acknowledged can still be synced.
    pub is_in_log: bool,
}

impl Writer {
    pub fn add_tree(&mut self, tree: Arc<Tree>) {
        self.memtable_bytes += tree.view.load().memtables[0].bytes();
        self.trees.insert(tree.id(), tree);
    }

    /// Numbers the next ops, and puts them in a memtable that takes writes.
    #[inline]
    pub fn insert(&mut self, memtable: &Memtable, ops: &[u8]) {
        let before = memtable.bytes();
        self.last_sequence = memtable.insert(ops, self.last_sequence + 1);
        self.memtable_bytes += memtable.bytes() - before;
    }

    /// Puts another in place of the tree's memtable, which has taken no write yet.
    pub fn renew_empty_memtable(&mut self, tree: &Tree, capacity_bytes: usize) {
        let view = tree.view.load_full();
        let mut memtables = view.memtables.clone();
        memtables[0] = Arc::new(Memtable::new(first_guess(capacity_bytes, self.trees.len())));
        self.memtable_bytes =
            self.memtable_bytes + memtables[0].bytes() - view.memtables[0].bytes();
        tree.view.store(Arc::new(View { memtables, version: view.version.clone() }));
    }

    /// Gives every tree a new memtable, and leaves the old ones to be flushed.
    pub fn rotate_memtables(&mut self, capacity_bytes: usize) {
        let (mut full, least_bytes) = (Vec::new(), first_guess(capacity_bytes, self.trees.len()));
        self.memtable_bytes = 0;
        for tree in self.trees.values() {
            let view = tree.view.load_full();
            let mut memtables = view.memtables.clone();
            let next =
                Memtable::new(memtables[0].content_bytes().clamp(least_bytes, capacity_bytes));
            self.memtable_bytes += next.bytes();
            let old = std::mem::replace(&mut memtables[0], Arc::new(next));
            if !old.is_empty() {
                memtables.insert(1, old.clone());
                full.push((tree.clone(), old));
            }
            tree.view.store(Arc::new(View { memtables, version: view.version.clone() }));
        }
        self.full.push_front(full);
    }
}

/// What to size a memtable for before its keyspace has shown what it takes. Added up over
/// keyspaces made one by one, this stays under twice the capacity.
pub(super) fn first_guess(capacity_bytes: usize, trees: usize) -> usize {
    capacity_bytes / trees / trees
}
