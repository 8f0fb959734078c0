//! The log and the state machine, with no network.

use bytes::Bytes;
use openraft::storage::RaftStateMachine;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftSnapshotBuilder, SnapshotMeta, StorageError};
use skipstone::{Db, Options};
use skipstone_raft::Types;
use skipstone_raft::log::Log;
use skipstone_raft::machine::{Contents, Machine};
use tempfile::TempDir;

struct OnDisk;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let db = Db::open(dir.path()).unwrap();
        Ok((dir, Log::open(&db).unwrap(), Machine::open(&db).unwrap()))
    }
}

#[tokio::test]
async fn openraft_s_storage_suite_passes() {
    Suite::test_all(OnDisk).await.unwrap();
}

#[tokio::test]
async fn a_snapshot_replaces_the_state_whole_or_leaves_no_trace() {
    let db = Options::new().open_in_memory().unwrap();
    let mut machine = Machine::open(&db).unwrap();
    let holding = |key: &'static str| [Ok((Bytes::from(key), Bytes::new()))].into_iter();
    for key in ["old", "new"] {
        let contents = Contents::Received(machine.receive(holding(key)).unwrap());
        machine.install_snapshot(&SnapshotMeta::default(), contents).await.unwrap();
    }
    drop(machine.receive(holding("refused")).unwrap());
    assert_eq!(db.keyspaces().len(), 1);

    // As a crash would, this leaves the keyspace behind.
    std::mem::forget(machine.receive(holding("crashed")).unwrap());
    let machine = Machine::open(&db).unwrap();
    assert_eq!(db.keyspaces().len(), 1);
    let has = |key: &str| machine.get(key.as_bytes()).unwrap().is_some();
    assert_eq!(["old", "new", "refused", "crashed"].map(has), [false, true, false, false]);
}

#[tokio::test]
async fn the_log_is_kept_for_a_node_that_has_just_taken_a_snapshot() {
    let mut machine = Machine::open(&Options::new().open_in_memory().unwrap()).unwrap();
    let mut builder = machine.try_create_snapshot_builder(false).await.unwrap();
    let Contents::Outgoing(_, last_sent) = builder.build_snapshot().await.unwrap().snapshot else {
        panic!("it was built here");
    };
    assert!(machine.try_create_snapshot_builder(false).await.is_some(), "no node has taken it");
    last_sent.set_to_now();
    assert!(machine.try_create_snapshot_builder(false).await.is_none());
    assert!(machine.try_create_snapshot_builder(true).await.is_some());
}
