//! The state machine: the users' keys in a keyspace, and a record of how far they are applied.
//!
//! To send a snapshot is to scan a Skipstone snapshot, so building one copies nothing. The receiver
//! ingests it into a new keyspace, and one write then makes that keyspace the live one. A crash
//! leaves the old state or the new, and a keyspace that the next open drops.

use std::io::Result;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use serde::{Deserialize, Serialize};
use skipstone::{Db, WriteBatch};
use tokio::task::spawn_blocking;

use crate::wire::{encode, load};
use crate::{Types, Write};

const APPLIED: &str = "applied";
const STATE_PREFIX: &str = "state-";
/// A batch of writes ends at about this size.
const BATCH_BYTES: usize = 1 << 20;
/// How long the log is kept for a node that has taken a snapshot.
const CATCHING_UP: Duration = Duration::from_secs(60);

pub type Snapshot = SnapshotOf<Types, Contents>;

/// Written in the same batch as the writes that it speaks of.
#[derive(Clone, Serialize, Deserialize)]
struct Applied {
    keyspace: String,
    meta: SnapshotMetaOf<Types>,
}

#[derive(Clone)]
pub struct Machine {
    db: Db,
    live: Arc<RwLock<(Applied, Db)>>,
    last_sent: LastSent,
}

/// When another node last took a page of a snapshot.
#[derive(Clone, Default)]
pub struct LastSent(Arc<RwLock<Option<Instant>>>);

impl LastSent {
    pub fn set_to_now(&self) {
        *self.0.write().expect("no holder panics") = Some(Instant::now());
    }

    fn is_recent(&self) -> bool {
        self.0.read().expect("no holder panics").is_some_and(|sent| sent.elapsed() < CATCHING_UP)
    }
}

pub enum Contents {
    Outgoing(Box<skipstone::Iter>, LastSent),
    Received(Received),
}

/// A keyspace that is dropped with this, unless it has been installed.
pub struct Received {
    machine: Machine,
    name: String,
}

impl Drop for Received {
    fn drop(&mut self) {
        // If this fails, the next open tries again.
        let _ = self.machine.drop_unless_live(&self.name);
    }
}

impl Machine {
    pub fn open(db: &Db) -> Result<Self> {
        let first = || Applied { keyspace: format!("{STATE_PREFIX}0"), meta: Default::default() };
        let applied = load(db.get(APPLIED)?)?.unwrap_or_else(first);
        let state = db.keyspace(&applied.keyspace)?;
        let live = Arc::new(RwLock::new((applied, state)));
        let machine = Self { db: db.clone(), live, last_sent: LastSent::default() };
        for name in db.keyspaces().iter().filter(|name| name.starts_with(STATE_PREFIX)) {
            machine.drop_unless_live(name)?;
        }
        Ok(machine)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        // The lock keeps an install from dropping the keyspace meanwhile.
        Ok(self.live.read().expect("no holder panics").1.get(key)?)
    }

    /// Writes sorted pairs straight into tables. It blocks until they end.
    pub fn receive(
        &self,
        pairs: impl Iterator<Item = skipstone::Result<(Bytes, Bytes)>>,
    ) -> Result<Received> {
        let name = format!("{STATE_PREFIX}{:x}", rand::random::<u64>());
        let received = Received { machine: self.clone(), name };
        self.db.keyspace(&received.name)?.try_ingest(pairs)?;
        Ok(received)
    }

    fn live(&self) -> (Applied, Db) {
        self.live.read().expect("no holder panics").clone()
    }

    /// The record and the keys change together, for readers and across a crash.
    fn commit(&self, mut batch: WriteBatch, applied: &Applied, state: &Db) -> Result<()> {
        batch.put(APPLIED, encode(applied)?);
        let mut live = self.live.write().expect("no holder panics");
        self.db.write(batch)?;
        *live = (applied.clone(), state.clone());
        Ok(())
    }

    fn drop_unless_live(&self, name: &str) -> Result<()> {
        if name != self.live().0.keyspace {
            self.db.drop_keyspace(name)?;
        }
        Ok(())
    }

    fn install(&self, meta: SnapshotMetaOf<Types>, contents: Contents) -> Result<()> {
        let received = match contents {
            Contents::Received(received) => received,
            // openraft's storage suite hands one machine's snapshot straight to another.
            Contents::Outgoing(pairs, _) => self.receive(pairs)?,
        };
        let (old, _) = self.live();
        let applied = Applied { keyspace: received.name.clone(), meta };
        self.commit(WriteBatch::new(), &applied, &self.db.keyspace(&received.name)?)?;
        self.db.sync()?;
        self.drop_unless_live(&old.keyspace)
    }

    fn snapshot(&self) -> Snapshot {
        let (applied, state) = &*self.live.read().expect("no holder panics");
        Snapshot {
            meta: applied.meta.clone(),
            snapshot: Contents::Outgoing(Box::new(state.snapshot().iter()), self.last_sent.clone()),
        }
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Contents;

    async fn build_snapshot(&mut self) -> Result<Snapshot> {
        Ok(self.snapshot())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Contents;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let (Applied { meta, .. }, _) = self.live();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> Result<()>
    where
        S: Stream<Item = Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut applied, state) = self.live();
        let (mut batch, mut bytes, mut responders) = (WriteBatch::new(), 0, Vec::new());
        while let Some((entry, responder)) = entries.try_next().await? {
            applied.meta.last_log_id = Some(entry.log_id);
            responders.extend(responder);
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(Write { key, value }) => {
                    bytes += key.len() + value.as_ref().map_or(0, Bytes::len);
                    match value {
                        Some(value) => batch.on(&state).put(key, value),
                        None => batch.on(&state).delete(key),
                    }
                }
                EntryPayload::Membership(members) => {
                    applied.meta.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                }
            }
            if bytes >= BATCH_BYTES {
                self.commit(std::mem::take(&mut batch), &applied, &state)?;
                bytes = 0;
            }
        }
        self.commit(batch, &applied, &state)?;
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    /// A build lets openraft purge the log. If a snapshot's receiver then lacked what follows that, it
    /// would be sent another, and so on for as long as the writes last.
    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Self> {
        (force || !self.last_sent.is_recent()).then(|| self.clone())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        contents: Contents,
    ) -> Result<()> {
        let (machine, meta) = (self.clone(), meta.clone());
        spawn_blocking(move || machine.install(meta, contents)).await?
    }

    /// A new one each time, since one that was kept would hold on to overwritten values.
    async fn get_current_snapshot(&mut self) -> Result<Option<Snapshot>> {
        Ok(Some(self.snapshot()).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
