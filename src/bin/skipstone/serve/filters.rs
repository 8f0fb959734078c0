//! The named filters: all in memory, with every change staged for the store.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use skipstone::inspect::quoted;

use super::chain::{Chain, NO_MEMORY, Shape};
use super::clock::{Millis, to_millis};
use super::layout::{self, DIGESTS_PER_RECORD, FILTERS, ITEMS};
use super::reply::{Answer, Refusal};
use super::staged::Staged;

/// What a filter takes beside its name and links: its slots in the maps, and `tail`.
const FILTER_OVERHEAD_BYTES: u64 = 512;

struct Filter {
    id: u64,
    chain: Chain,
    deadline: Option<Millis>,
    /// The digests in the newest record, which each add writes again.
    tail: Vec<u8>,
}

pub struct Filters {
    by_name: HashMap<Rc<[u8]>, Filter>,
    by_deadline: BTreeSet<(Millis, Rc<[u8]>)>,
    pub max_bytes: u64,
    /// What is left of `max_bytes`.
    pub room: u64,
    next_id: u64,
}

impl Filters {
    /// The store's clock has not ticked yet, so expired filters show, and are deleted with their
    /// items. One that was merely hidden would come back empty if the system's clock were set back.
    pub fn load(store: &mut Staged, max_bytes: u64) -> Result<Self> {
        let (by_name, by_deadline) = Default::default();
        let mut filters = Self { by_name, by_deadline, max_bytes, room: max_bytes, next_id: 0 };
        let now = to_millis(SystemTime::now());
        let too_large = |refusal: Refusal| match refusal.to_string().as_str() {
            NO_MEMORY => anyhow!("its filters need over {max_bytes} bytes; raise --filter-memory"),
            _ => refusal.into(),
        };
        let foreign = |key: &[u8]| format!("`serve` did not write the key {}", key.escape_ascii());

        for entry in store.db.prefix(FILTERS) {
            let (key, header) = entry?;
            let (id, shape) = layout::decode_header(&header).with_context(|| foreign(&key))?;
            let (name, deadline) = (layout::name_in_key(&key), store.deadline(&key)?);
            if deadline.is_some_and(|deadline| deadline <= now) {
                store.delete(key.into());
                continue;
            }
            filters.allocate(name, id, shape).map_err(too_large)?;
            filters.schedule(name, deadline);
        }
        let mut by_id: HashMap<_, _> =
            filters.by_name.iter_mut().map(|named| (named.1.id, named)).collect();
        let mut orphans = BTreeSet::new();
        for entry in store.db.prefix(ITEMS) {
            let (key, record) = entry?;
            let id = layout::id_in_items_key(&key).with_context(|| foreign(&key))?;
            let Some((name, filter)) = by_id.get_mut(&id) else {
                orphans.insert(id);
                continue;
            };
            let (digests, rest) = record.as_chunks();
            ensure!(rest.is_empty(), foreign(&key));
            ensure!(
                key == layout::items_key(id, filter.chain.items),
                "the filter {} has lost items; to drop it, run `skipstone delete DIR --hex {}`",
                quoted(&name[..]),
                hex::encode([FILTERS, name].concat())
            );
            for &digest in digests {
                filter.chain.push(digest, &mut filters.room).map_err(too_large)?;
            }
            filter.tail = record.to_vec();
        }
        orphans.into_iter().for_each(|id| store.retire(layout::items_prefix(id)));
        Ok(filters)
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn get(&self, name: &[u8]) -> Option<&Chain> {
        self.by_name.get(name).map(|filter| &filter.chain)
    }

    pub fn deadline(&self, name: &[u8]) -> Option<Millis> {
        self.by_name.get(name)?.deadline
    }

    /// False if there is no such filter.
    pub fn set_deadline(
        &mut self,
        store: &mut Staged,
        name: &[u8],
        deadline: Option<Millis>,
    ) -> bool {
        let Some(Filter { id, chain, .. }) = self.by_name.get(name) else { return false };
        store.put([FILTERS, name].concat(), layout::encode_header(*id, chain.shape), deadline);
        self.schedule(name, deadline);
        true
    }

    fn schedule(&mut self, name: &[u8], deadline: Option<Millis>) {
        let Some((name, mut filter)) = self.by_name.remove_entry(name) else { return };
        if let Some(old) = std::mem::replace(&mut filter.deadline, deadline) {
            self.by_deadline.remove(&(old, Rc::clone(&name)));
        }
        self.by_deadline.extend(deadline.map(|deadline| (deadline, Rc::clone(&name))));
        self.by_name.insert(name, filter);
    }

    /// The name must be free.
    pub fn create(&mut self, store: &mut Staged, name: &[u8], shape: Shape) -> Answer<()> {
        let id = self.next_id;
        self.allocate(name, id, shape)?;
        store.put([FILTERS, name].concat(), layout::encode_header(id, shape), None);
        Ok(())
    }

    fn allocate(&mut self, name: &[u8], id: u64, shape: Shape) -> Answer<()> {
        let mut room = self.room.checked_sub(overhead_bytes(name)).ok_or(NO_MEMORY)?;
        let chain = Chain::new(shape, &mut room)?;
        self.room = room;
        self.next_id = self.next_id.max(id + 1);
        self.by_name.insert(name.into(), Filter { id, chain, deadline: None, tail: Vec::new() });
        Ok(())
    }

    /// What adds an item to a filter, and says whether it was new. A long name is hashed only once.
    pub fn adder(
        &mut self,
        store: &mut Staged,
        name: &[u8],
    ) -> Answer<impl FnMut(&[u8]) -> Answer<bool>> {
        let Filter { id, chain, tail, .. } = self.by_name.get_mut(name).ok_or("ERR not found")?;
        let room = &mut self.room;
        Ok(move |item: &[u8]| {
            let (digest, number) = (layout::digest(item), chain.items);
            if chain.contains(digest) {
                return Ok(false);
            }
            chain.push(digest, room)?;
            if number.is_multiple_of(DIGESTS_PER_RECORD) {
                tail.clear();
            }
            tail.extend(digest);
            store.put(layout::items_key(*id, number), tail.clone(), None);
            Ok(true)
        })
    }

    /// True if there was such a filter.
    pub fn remove(&mut self, store: &mut Staged, name: &[u8]) -> bool {
        self.schedule(name, None);
        let Some(filter) = self.by_name.remove(name) else { return false };
        self.room += overhead_bytes(name) + filter.chain.bytes;
        store.retire(layout::items_prefix(filter.id));
        store.delete([FILTERS, name].concat());
        true
    }

    /// False if none has expired.
    pub fn remove_one_expired(&mut self, store: &mut Staged) -> bool {
        let due = self.by_deadline.first().filter(|(deadline, _)| *deadline <= store.clock.now());
        due.cloned().is_some_and(|(_, name)| self.remove(store, &name))
    }

    /// In memory only.
    pub fn clear(&mut self) {
        (self.by_name, self.by_deadline) = Default::default();
        self.room = self.max_bytes;
    }
}

fn overhead_bytes(name: &[u8]) -> u64 {
    FILTER_OVERHEAD_BYTES + name.len() as u64
}
