//! The named filters: all in memory, with every change staged for the store.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow, ensure};

use super::chain::{Chain, NO_MEMORY, Shape};
use super::layout::{self, DIGESTS_PER_RECORD, FILTERS, ITEMS};
use super::reply::{Answer, Refusal};
use super::staged::Staged;

/// What a filter takes beside its name and links: its slot in the map, and `tail`.
const FILTER_OVERHEAD_BYTES: u64 = 512;

struct Filter {
    id: u64,
    chain: Chain,
    /// The digests in the newest record, which each add writes again.
    tail: Vec<u8>,
}

pub struct Filters {
    by_name: HashMap<Vec<u8>, Filter>,
    pub max_bytes: u64,
    /// What is left of `max_bytes`.
    pub room: u64,
    next_id: u64,
    /// Removed filters whose items are still in the store: they may be too many for one batch.
    removed: HashSet<u64>,
}

impl Filters {
    pub fn load(store: &Staged, max_bytes: u64) -> Result<Self> {
        let (by_name, removed) = Default::default();
        let mut filters = Self { by_name, max_bytes, room: max_bytes, next_id: 0, removed };
        let too_large = |refusal: Refusal| match refusal.to_string().as_str() {
            NO_MEMORY => anyhow!("its filters need over {max_bytes} bytes; raise --filter-memory"),
            _ => refusal.into(),
        };
        let foreign = |key: &[u8]| format!("`serve` did not write the key {}", key.escape_ascii());

        for entry in store.db.prefix(FILTERS) {
            let (key, header) = entry?;
            let (id, shape) = layout::decode_header(&header).with_context(|| foreign(&key))?;
            filters.allocate(&key[FILTERS.len()..], id, shape).map_err(too_large)?;
        }
        let mut by_id: HashMap<_, _> = filters.by_name.values_mut().map(|f| (f.id, f)).collect();
        for entry in store.db.prefix(ITEMS) {
            let (key, record) = entry?;
            let id = layout::id_in_items_key(&key).with_context(|| foreign(&key))?;
            let Some(filter) = by_id.get_mut(&id) else {
                filters.removed.insert(id);
                continue;
            };
            let (digests, rest) = record.as_chunks();
            let is_next = key == layout::items_key(id, filter.chain.items);
            ensure!(is_next && rest.is_empty(), foreign(&key));
            for &digest in digests {
                filter.chain.push(digest, &mut filters.room).map_err(too_large)?;
            }
            filter.tail = record.to_vec();
        }
        Ok(filters)
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn get(&self, name: &[u8]) -> Option<&Chain> {
        self.by_name.get(name).map(|filter| &filter.chain)
    }

    /// The name must be free.
    pub fn create(&mut self, store: &mut Staged, name: &[u8], shape: Shape) -> Answer<()> {
        let id = self.next_id;
        self.allocate(name, id, shape)?;
        store.put([FILTERS, name].concat(), layout::encode_header(id, shape));
        Ok(())
    }

    fn allocate(&mut self, name: &[u8], id: u64, shape: Shape) -> Answer<()> {
        let mut room = self.room.checked_sub(overhead_bytes(name)).ok_or(NO_MEMORY)?;
        let chain = Chain::new(shape, &mut room)?;
        self.room = room;
        self.next_id = self.next_id.max(id + 1);
        self.by_name.insert(name.to_vec(), Filter { id, chain, tail: Vec::new() });
        Ok(())
    }

    /// True if the item is new.
    pub fn add(&mut self, store: &mut Staged, name: &[u8], item: &[u8]) -> Answer<bool> {
        let Filter { id, chain, tail } = self.by_name.get_mut(name).ok_or("ERR not found")?;
        let (digest, number) = (layout::digest(item), chain.items);
        if chain.contains(digest) {
            return Ok(false);
        }
        chain.push(digest, &mut self.room)?;
        if number.is_multiple_of(DIGESTS_PER_RECORD) {
            tail.clear();
        }
        tail.extend(digest);
        store.put(layout::items_key(*id, number), tail.clone());
        Ok(true)
    }

    /// True if there was such a filter.
    pub fn remove(&mut self, store: &mut Staged, name: &[u8]) -> bool {
        let Some(filter) = self.by_name.remove(name) else { return false };
        self.room += overhead_bytes(name) + filter.chain.bytes;
        self.removed.insert(filter.id);
        store.delete([FILTERS, name].concat());
        true
    }

    /// Deletes the items of removed filters. Call it once their removal is committed, and after
    /// `load` before any `create`, which could take one of their ids.
    pub fn sweep(&mut self, store: &mut Staged) -> skipstone::Result<()> {
        self.removed.drain().try_for_each(|id| store.delete_prefix(&layout::items_prefix(id)))
    }
}

fn overhead_bytes(name: &[u8]) -> u64 {
    FILTER_OVERHEAD_BYTES + name.len() as u64
}
