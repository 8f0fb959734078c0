//! The ops of one atomic write, encoded as the log will hold them.

use std::sync::Arc;

use super::TreeName;
use crate::error::Result;
use crate::format::keyspace::Keyspace;
use crate::format::limits::{self, MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::format::op::{Op, put_keyspace};
use crate::wal::RECORD_HEADER_BYTES;

/// At most what a switch takes in the log, beside its keyspace's name.
const SWITCH_BYTES: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Batch {
    /// Empty, or room for a record's header and then the ops, with no switches between them yet.
    pub(super) record: Vec<u8>,
    /// Where the ops switch to another tree. They start with the home tree: that of the handle which
    /// writes the batch.
    switches: Vec<Switch>,
    pub len: usize,
    /// The keys' and values' own bytes.
    user_bytes: usize,
    switch_bytes: usize,
    pub has_deadlines: bool,
    pub(super) has_range_deletes: bool,
    /// What first passed its limit: its name, its size and the limit.
    too_large: Option<(&'static str, usize, usize)>,
}

#[derive(Clone)]
struct Switch {
    /// `None` is the home tree.
    to: Option<Arc<TreeName>>,
    /// The bytes of ops before it, and the user's bytes among those.
    after: (usize, usize),
}

/// Neighbouring ops for one tree.
pub(crate) struct Stretch<'a> {
    pub tree: &'a TreeName,
    pub ops: &'a [u8],
    pub user_bytes: usize,
}

impl Batch {
    /// Adds an op for `tree`, or with `None` for the home tree.
    #[inline]
    pub fn add(&mut self, tree: Option<&Arc<TreeName>>, op: Op) {
        self.len += 1;
        if tree != self.switches.last().and_then(|switch| switch.to.as_ref()) {
            self.switches
                .push(Switch { to: tree.cloned(), after: (self.ops().len(), self.user_bytes) });
            self.switch_bytes += tree.map_or(0, |tree| SWITCH_BYTES + tree.keyspace.name.len());
        }
        let pair = op.pair();
        let [a, b] = match op {
            Op::Write(write) => {
                self.has_deadlines |= write.content.deadline().is_some();
                let value_len = write.content.value().map_or(0, <[u8]>::len);
                [("key", write.key.len(), MAX_KEY_BYTES), ("value", value_len, MAX_VALUE_BYTES)]
            }
            _ => {
                self.has_range_deletes = true;
                // Ending with the longest key, or starting after it, takes one byte more.
                [pair.a, pair.b].map(|key| ("end of the range", key.len(), MAX_KEY_BYTES + 1))
            }
        };
        let ops_len = self.ops().len() + pair.encoded_len();
        let sizes = [a, b, ("batch", ops_len + self.switch_bytes, MAX_BATCH_BYTES)];
        self.too_large =
            self.too_large.or(sizes.into_iter().find(|(_, bytes, limit)| bytes > limit));
        if self.too_large.is_some() {
            (self.record, self.switches) = Default::default();
            return;
        }
        self.record.reserve(RECORD_HEADER_BYTES + ops_len - self.record.len());
        if self.record.is_empty() {
            self.record.resize(RECORD_HEADER_BYTES, 0);
        }
        pair.encode(&mut self.record);
        self.user_bytes += a.1 + b.1;
    }

    pub fn ops(&self) -> &[u8] {
        self.record.get(RECORD_HEADER_BYTES..).unwrap_or_default()
    }

    /// In order. None is empty.
    #[inline]
    pub fn stretches<'a>(&'a self, home: &'a TreeName) -> impl Iterator<Item = Stretch<'a>> {
        let switches = self.switches.iter().map(|switch| (switch.to.as_deref(), switch.after));
        let (mut tree, mut start) = (home, (0, 0));
        let cut = move |(next, end): (Option<&'a TreeName>, (usize, usize))| {
            let ops = &self.ops()[start.0..end.0];
            let stretch = Stretch { tree, ops, user_bytes: end.1 - start.1 };
            (tree, start) = (next.unwrap_or(home), end);
            Some(stretch).filter(|_| !ops.is_empty())
        };
        switches.chain([(None, (self.ops().len(), self.user_bytes))]).filter_map(cut)
    }

    /// Checks the sizes and the keyspaces. If the ops are not all for the unnamed keyspace, it gives
    /// the record to log in place of the batch's own: one with switches.
    #[inline]
    pub(super) fn check_and_add_switches(&self, home: &TreeName) -> Result<Option<Vec<u8>>> {
        self.too_large.map_or(Ok(()), |(what, bytes, limit)| limits::check(what, bytes, limit))?;
        if self.switches.is_empty() && home.keyspace.id == 0 {
            return Ok(None);
        }
        let mut record =
            Vec::with_capacity(self.record.len() + self.switch_bytes + 2 * SWITCH_BYTES);
        record.resize(RECORD_HEADER_BYTES, 0);
        let mut current = Keyspace::default().id;
        for Stretch { tree, ops, .. } in self.stretches(home) {
            home.check_same_store(tree)?;
            if std::mem::replace(&mut current, tree.keyspace.id) != tree.keyspace.id {
                put_keyspace(&tree.keyspace, &mut record);
            }
            record.extend_from_slice(ops);
            // Switches back to the home tree could not be counted before. The first is free, so
            // that a batch of the largest size fits any keyspace.
            let free = RECORD_HEADER_BYTES + SWITCH_BYTES + home.keyspace.name.len();
            limits::check("batch", record.len().saturating_sub(free), MAX_BATCH_BYTES)?;
        }
        Ok(Some(record))
    }
}
