//! Redis's database 0, in which a name holds a string, a filter or nothing.

use anyhow::{Result, bail};
use bytes::Bytes;
use skipstone::Db;

use super::chain::{Chain, Shape};
use super::clock::{Clock, Millis};
use super::cursors::Cursors;
use super::filters::Filters;
use super::layout::{self, FILTERS, MARK_KEY, MAX_NAME_BYTES, STRINGS, VERSION};
use super::reply::{Answer, Refusal};
use super::resp::MAX_REQUEST_BYTES;
use super::staged::{Keys, Staged};

const WRONG_TYPE: &str = "WRONGTYPE Operation against a key holding the wrong kind of value";
/// A short MGET or transaction can ask for one large value a million times.
pub const MAX_REPLY_BYTES: usize = 2 * MAX_REQUEST_BYTES;

pub struct Database {
    pub store: Staged,
    pub filters: Filters,
    pub cursors: Cursors,
    /// How many bytes the current request has read. That also bounds what EXPIRE writes back.
    read_bytes: usize,
    failure: Option<skipstone::Error>,
}

impl Database {
    /// `clock` is the store's, and has not ticked yet.
    pub fn load(db: Db, clock: Clock, max_filter_bytes: u64) -> Result<Self> {
        layout::check_mark(&db)?;
        let mut store = Staged::new(db, clock);
        let filters = Filters::load(&mut store, max_filter_bytes)?;
        store.put(MARK_KEY.into(), VERSION, None);
        store.commit()?;
        Ok(Self { store, filters, cursors: Cursors::default(), read_bytes: 0, failure: None })
    }

    /// Starts a request: time moves on, and filters expire. A whole transaction counts as one.
    pub fn begin(&mut self) {
        self.read_bytes = 0;
        self.store.clock.tick();
        while self.filters.remove_one_expired(&mut self.store) {
            if self.store.is_full() {
                // A failure comes back at the commit that the reply waits for.
                let _ = self.commit();
            }
        }
    }

    /// Makes the changes so far survive a kill. After one failure the filters in memory are ahead
    /// of the store, so every later call fails too and nothing more is acknowledged.
    pub fn commit(&mut self) -> Result<()> {
        if self.failure.is_none() {
            self.failure = self.store.commit().err();
        }
        match &self.failure {
            Some(error) => bail!("{error}"),
            None => Ok(()),
        }
    }

    pub fn now(&self) -> Millis {
        self.store.clock.now()
    }

    /// Refuses once the request has read too much.
    pub fn count_read(&mut self, bytes: usize) -> Answer<()> {
        self.read_bytes = self.read_bytes.saturating_add(bytes);
        if self.read_bytes > MAX_REPLY_BYTES {
            return Err(
                format!("{}, counting all that the request reads", reply_too_large()).into()
            );
        }
        Ok(())
    }

    /// Copies no value.
    fn has_string(&self, name: &[u8]) -> Answer<bool> {
        string_key(name).map_or(Ok(false), |key| Ok(self.store.contains(&key)?))
    }

    /// `None` for a filter too.
    pub fn string_if_any(&mut self, name: &[u8]) -> Answer<Option<Bytes>> {
        self.count_read(0)?;
        let Some(key) = string_key(name) else { return Ok(None) };
        let value = self.store.get(&key)?;
        self.count_read(value.as_ref().map_or(0, Bytes::len))?;
        Ok(value)
    }

    /// Refuses a name that holds a filter.
    pub fn string(&mut self, name: &[u8]) -> Answer<Option<Bytes>> {
        if self.filters.get(name).is_some() {
            return Err(WRONG_TYPE.into());
        }
        self.string_if_any(name)
    }

    pub fn exists(&self, name: &[u8]) -> Answer<bool> {
        Ok(self.filters.get(name).is_some() || self.has_string(name)?)
    }

    pub fn deadline(&self, name: &[u8]) -> Answer<Option<Millis>> {
        match (self.filters.deadline(name), string_key(name)) {
            (None, Some(key)) => Ok(self.store.deadline(&key)?),
            (deadline, _) => Ok(deadline),
        }
    }

    /// The stored keys of the names that start with `prefix`, in order, but for those before `from`.
    pub fn stored_keys(&self, prefix: &[u8], from: &[u8]) -> Keys {
        let [filters, strings] =
            [FILTERS, STRINGS].map(|kind| self.store.keys(&[kind, prefix].concat(), from));
        Box::new(filters.chain(strings))
    }

    /// Replaces whatever the name holds.
    pub fn set(&mut self, name: &[u8], value: Bytes, deadline: Option<Millis>) -> Answer<()> {
        check_name(name)?;
        self.filters.remove(&mut self.store, name);
        self.store.put([STRINGS, name].concat(), value, deadline);
        Ok(())
    }

    /// The store keeps a deadline with its value, so a string is written again.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<Millis>) -> Answer<()> {
        if !self.filters.set_deadline(&mut self.store, name, deadline)
            && let Some(value) = self.string_if_any(name)?
        {
            self.set(name, value, deadline)?;
        }
        Ok(())
    }

    /// True if the name held something.
    pub fn delete(&mut self, name: &[u8]) -> Answer<bool> {
        let was_string = self.has_string(name)?;
        if was_string {
            self.store.delete([STRINGS, name].concat());
        }
        Ok(was_string || self.filters.remove(&mut self.store, name))
    }

    pub fn clear(&mut self) {
        self.filters.clear();
        self.store.clear();
    }

    /// Refuses a name that holds a string.
    pub fn filter(&self, name: &[u8]) -> Answer<Option<&Chain>> {
        match self.filters.get(name) {
            None if self.has_string(name)? => Err(WRONG_TYPE.into()),
            filter => Ok(filter),
        }
    }

    /// False if the filter was there already.
    pub fn ensure_filter(&mut self, name: &[u8], shape: Shape) -> Answer<bool> {
        check_name(name)?;
        let is_new = self.filter(name)?.is_none();
        if is_new {
            self.filters.create(&mut self.store, name, shape)?;
            // A string that has expired would be back if the clock were set back.
            self.store.delete([STRINGS, name].concat());
        }
        Ok(is_new)
    }
}

pub fn reply_too_large() -> Refusal {
    format!("ERR reply is over the limit of {MAX_REPLY_BYTES} bytes").into()
}

pub fn check_name(name: &[u8]) -> Answer<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("ERR key is over the limit of {MAX_NAME_BYTES} bytes").into());
    }
    Ok(())
}

/// `None` for a name that is too long to hold anything.
fn string_key(name: &[u8]) -> Option<Vec<u8>> {
    (name.len() <= MAX_NAME_BYTES).then(|| [STRINGS, name].concat())
}
