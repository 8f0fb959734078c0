//! What the page can do to a store, and how much of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skipstone::{Db, Explanation, Options, Outcome, inspect};
use tempfile::TempDir;

use super::scene::{Scene, value_for};
use super::views::{self, Key};

/// With these, a practice store stays within a few megabytes.
const MOST_KEY_BYTES: usize = 100;
const MOST_WRITES: u64 = 2000;
const MOST_RUNS: u64 = 40;

const MISSES: usize = 100;
const MOST_TRIES: usize = 200_000;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Action {
    Look,
    /// Shows one table's bytes.
    Layout {
        file: String,
    },
    /// Looks a key up with filters on, and again with them off.
    Get {
        key: Key,
    },
    /// Does that for many absent keys.
    Miss,
    /// Does it for the next absent key that a filter lets through.
    Hunt,
    Reset,
    Put {
        key: String,
    },
    Delete {
        key: String,
    },
    /// Puts the scene's next keys.
    Fill {
        count: u16,
    },
    Flush,
    Compact,
    Close,
    Open,
}

/// Each scene's store, made when it is first asked for.
pub struct Stores {
    practice: HashMap<Scene, Store>,
    /// The user's, which stands in for the scenes that can do without writing.
    own: Option<Store>,
}

struct Store {
    /// `None` while lesson 7 has it closed.
    db: Option<Db>,
    folder: PathBuf,
    /// `None` for the user's store. After `db`, so that the store closes before its folder goes.
    temporary: Option<TempDir>,
    writes: u64,
    absent_keys_tried: usize,
    tally: Tally,
}

/// The learner's look-ups so far. The store's own counters mix filters on with off.
#[derive(Default, Serialize)]
struct Tally {
    lookups: u64,
    reads_off: u64,
    reads_on: u64,
    saved: u64,
}

impl Stores {
    pub fn new(own: Option<PathBuf>) -> Result<Self> {
        let open = |folder| Store::open(Options::new().read_only(true), folder, None);
        Ok(Self { practice: HashMap::new(), own: own.map(open).transpose()? })
    }

    /// Gives the store as the action left it, with what the action found under `result`.
    pub fn act(&mut self, scene: Scene, action: Action) -> Result<Value> {
        if matches!(action, Action::Reset) {
            self.practice.remove(&scene);
        }
        let store = match (&mut self.own, self.practice.entry(scene)) {
            (Some(own), _) if matches!(scene, Scene::Read | Scene::Sandbox) => own,
            (_, Entry::Occupied(store)) => store.into_mut(),
            (_, Entry::Vacant(place)) => place.insert(Store::practice(scene)?),
        };
        let result = store.act(scene, action)?;
        let is_practice = store.temporary.is_some();
        let open = |db| views::contents(db, is_practice.then(|| scene.memtable_bytes()));
        Ok(json!({
            "own": (!is_practice).then(|| store.folder.display().to_string()),
            "log": views::log(&store.folder)?,
            "open": store.db.as_ref().map(open).transpose()?,
            "writes": store.writes,
            "tally": store.tally,
            "result": result,
        }))
    }
}

impl Store {
    fn open(options: Options, folder: PathBuf, temporary: Option<TempDir>) -> Result<Self> {
        let db = Some(open_uncached(options, &folder)?);
        Ok(Self { db, folder, temporary, writes: 0, absent_keys_tried: 0, tally: Tally::default() })
    }

    fn practice(scene: Scene) -> Result<Self> {
        let temporary = TempDir::with_prefix("skipstone-tour-")?;
        let store = Self::open(scene.options(), temporary.path().into(), Some(temporary))?;
        scene.prepare(store.db()?)?;
        Ok(store)
    }

    fn db(&self) -> Result<&Db> {
        self.db.as_ref().context("the store is closed; reopen it first")
    }

    fn act(&mut self, scene: Scene, action: Action) -> Result<Value> {
        match action {
            Action::Look => {}
            Action::Layout { file } => return views::layout(self.db()?, &self.folder, &file),
            Action::Get { key } => return self.look_up(key.bytes()),
            Action::Hunt => return self.hunt(),
            Action::Miss => {
                for key in self.absent_keys()?.take(MISSES) {
                    self.compare(&key)?;
                    self.absent_keys_tried += 1;
                }
            }
            Action::Reset => (self.tally, self.absent_keys_tried) = Default::default(),
            _ if self.temporary.is_none() => bail!("your own store is shown read-only"),
            Action::Put { key } => self.write(&key, |db| db.put(&key, value_for(&key)))?,
            Action::Delete { key } => self.write(&key, |db| db.delete(&key))?,
            Action::Fill { count } => {
                for _ in 0..count {
                    let key = scene.key(self.writes);
                    self.write(&key, |db| db.put(&key, value_for(&key)))?;
                }
            }
            Action::Flush => self.db()?.flush()?,
            Action::Compact => self.db()?.compact()?,
            Action::Close => self.db = None,
            Action::Open if self.db.is_some() => {}
            Action::Open => self.db = Some(open_uncached(scene.options(), &self.folder)?),
        }
        Ok(Value::Null)
    }

    fn write(&mut self, key: &str, write: impl FnOnce(&Db) -> skipstone::Result<()>) -> Result<()> {
        let db = self.db()?;
        ensure!(
            key.len() <= MOST_KEY_BYTES,
            "the tour stores keys of up to {MOST_KEY_BYTES} bytes"
        );
        ensure!(self.writes < MOST_WRITES, "this store has had its {MOST_WRITES} writes; reset it");
        ensure!(
            db.stats().runs < MOST_RUNS,
            "this store has {MOST_RUNS} runs; compact or reset it"
        );
        write(db)?;
        // With no work left in the background, the picture depends on the writes alone.
        db.wait_for_compaction()?;
        self.writes += 1;
        Ok(())
    }

    fn compare(&mut self, key: &[u8]) -> Result<[Explanation; 2]> {
        let (on, off) = (self.db()?.explain(key)?, self.db()?.with_filters(false).explain(key)?);
        self.tally.lookups += 1;
        self.tally.reads_off += off.block_reads();
        self.tally.reads_on += on.block_reads();
        self.tally.saved += on.saved_reads();
        Ok([on, off])
    }

    fn look_up(&mut self, key: &[u8]) -> Result<Value> {
        let [on, off] = self.compare(key)?;
        views::lookup(self.db()?, &on, &off)
    }

    fn hunt(&mut self) -> Result<Value> {
        for (tries, key) in (1..=MOST_TRIES).zip(self.absent_keys()?) {
            self.absent_keys_tried += 1;
            let explanation = self.db()?.explain(&key)?;
            if views::table_steps(&explanation).any(|step| step.outcome == Outcome::FalsePositive) {
                let mut found = self.look_up(&key)?;
                found["tries"] = tries.into();
                return Ok(found);
            }
        }
        bail!("{MOST_TRIES} absent keys met no false positive: the filters are large, or absent")
    }

    /// Stored keys with a number added, which puts most of them inside the tables' ranges.
    fn absent_keys(&self) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
        let mut stems = Vec::new();
        for table in inspect::tables(self.db()?).iter().rev().take(4) {
            for entry in table.entries().take(50) {
                stems.push(entry?.key);
            }
        }
        ensure!(!stems.is_empty(), "this store has no table yet; flush it first");
        Ok((self.absent_keys_tried..).map(move |nth| {
            [&stems[nth % stems.len()], format!("~{}", nth / stems.len() + 1).as_bytes()].concat()
        }))
    }
}

/// With no block cache, each block that a look-up fetches is a read.
fn open_uncached(options: Options, folder: &std::path::Path) -> skipstone::Result<Db> {
    options.cache_bytes(0).open(folder)
}
