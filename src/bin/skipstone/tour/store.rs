//! What the page can do to a store, and how much of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skipstone::{Db, Explanation, Options, Outcome, inspect};
use tempfile::TempDir;

use super::scene::{Scene, value_for};
use super::views::{self, Key};
use crate::commands::explain::table_steps;

/// With these, a practice store stays within a few megabytes.
const MOST_KEY_BYTES: usize = 100;
const MOST_WRITES: usize = 2000;
const MOST_RUNS: u64 = 40;

const MISSES: usize = 100;
/// A search for a false positive gives up after trying this many runs, over all its keys.
const MOST_HUNT_STEPS: u64 = 200_000;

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
    /// Closes the store if need be, so that the log is always replayed.
    Open,
}

/// Each scene's store, made when it is first asked for.
pub struct Stores {
    by_scene: HashMap<Scene, Store>,
    own: Option<Own>,
}

/// The user's store, which stands in for the practice stores that can do without writing.
#[derive(Clone)]
struct Own {
    db: Db,
    folder: PathBuf,
    /// Read once, since it may be long, and our lock keeps writers out.
    log: Value,
}

enum Home {
    Own(Own),
    Practice(TempDir),
}

struct Store {
    /// `None` while lesson 7 has it closed. Before `home`, so that it closes before its folder goes.
    db: Option<Db>,
    home: Home,
    /// How many runs there were after each of the learner's writes.
    runs_by_write: Vec<u64>,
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
        let open = |folder: PathBuf| -> Result<Own> {
            let db = open_uncached(Options::new().read_only(true), &folder)?;
            Ok(Own { db, log: views::log(&folder)?, folder })
        };
        Ok(Self { by_scene: HashMap::new(), own: own.map(open).transpose()? })
    }

    /// Gives the store as the action left it, with what the action found under `result`.
    pub fn act(&mut self, scene: Scene, action: Action) -> Result<Value> {
        if matches!(action, Action::Reset) {
            self.by_scene.remove(&scene);
        }
        let store = match self.by_scene.entry(scene) {
            Entry::Occupied(store) => store.into_mut(),
            Entry::Vacant(place) => place.insert(Store::new(scene, self.own.as_ref())?),
        };
        let result = store.act(scene, action)?;
        let (own, log, capacity) = match &store.home {
            Home::Own(own) => (Some(own.folder.display().to_string()), own.log.clone(), None),
            Home::Practice(dir) => (None, views::log(dir.path())?, Some(scene.memtable_bytes())),
        };
        Ok(json!({
            "own": own,
            "log": log,
            "open": store.db.as_ref().map(|db| views::contents(db, capacity)).transpose()?,
            "runs_by_write": store.runs_by_write,
            "tally": store.tally,
            "result": result,
        }))
    }
}

impl Store {
    fn new(scene: Scene, own: Option<&Own>) -> Result<Self> {
        let (db, home) = if let Some(own) = own.filter(|_| scene.suits_any_store()) {
            (own.db.clone(), Home::Own(own.clone()))
        } else {
            let dir = TempDir::with_prefix("skipstone-tour-")?;
            let db = open_uncached(scene.options(), dir.path())?;
            scene.prepare(&db)?;
            (db, Home::Practice(dir))
        };
        let (runs_by_write, absent_keys_tried, tally) = Default::default();
        Ok(Self { db: Some(db), home, runs_by_write, absent_keys_tried, tally })
    }

    fn folder(&self) -> &Path {
        match &self.home {
            Home::Own(own) => &own.folder,
            Home::Practice(dir) => dir.path(),
        }
    }

    fn db(&self) -> Result<&Db> {
        self.db.as_ref().context("the store is closed; reopen it first")
    }

    fn act(&mut self, scene: Scene, action: Action) -> Result<Value> {
        match action {
            Action::Look | Action::Reset => {}
            Action::Layout { file } => return views::layout(self.db()?, self.folder(), &file),
            Action::Get { key } => return self.look_up(scene, key.bytes()),
            Action::Hunt => return self.hunt(scene),
            Action::Miss => {
                for key in self.absent_keys()?.take(MISSES) {
                    self.compare(&key)?;
                    self.absent_keys_tried += 1;
                }
            }
            _ if matches!(self.home, Home::Own(_)) => bail!("your own store is shown read-only"),
            Action::Put { key } => self.write(&key, |db| db.put(&key, value_for(&key)))?,
            Action::Delete { key } => self.write(&key, |db| db.delete(&key))?,
            Action::Fill { count } => {
                for _ in 0..count {
                    let key = scene.key(self.runs_by_write.len() as u64);
                    self.write(&key, |db| db.put(&key, value_for(&key)))?;
                }
            }
            Action::Flush => self.db()?.flush()?,
            Action::Compact => self.db()?.compact()?,
            Action::Close => self.db = None,
            Action::Open => {
                self.db = None;
                self.db = Some(open_uncached(scene.options(), self.folder())?);
            }
        }
        Ok(Value::Null)
    }

    fn write(&mut self, key: &str, write: impl FnOnce(&Db) -> skipstone::Result<()>) -> Result<()> {
        let db = self.db()?;
        ensure!(
            key.len() <= MOST_KEY_BYTES,
            "the tour stores keys of up to {MOST_KEY_BYTES} bytes"
        );
        ensure!(
            self.runs_by_write.len() < MOST_WRITES,
            "this store has had its {MOST_WRITES} writes; reset it"
        );
        ensure!(
            db.stats().runs < MOST_RUNS,
            "this store has {MOST_RUNS} runs; compact or reset it"
        );
        write(db)?;
        // With no work left in the background, the picture depends on the writes alone.
        db.wait_for_compaction()?;
        self.runs_by_write.push(db.stats().runs);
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

    fn look_up(&mut self, scene: Scene, key: &[u8]) -> Result<Value> {
        let [on, off] = self.compare(key)?;
        let mut lookup = views::lookup(&on, &off);
        // Each of these reads a whole table, so only the lesson that draws it pays.
        match scene {
            Scene::Hunt => lookup["false_positive"] = views::false_positive(self.db()?, &on)?,
            Scene::Delete => lookup["tombstone"] = views::tombstone(self.db()?, &on)?,
            _ => {}
        }
        Ok(lookup)
    }

    fn hunt(&mut self, scene: Scene) -> Result<Value> {
        let stats = self.db()?.stats();
        let keys = self.absent_keys()?;
        ensure!(stats.filter_bytes > 0, "this store has no filters, and so no false positives");
        let most_tries = MOST_HUNT_STEPS.div_ceil(stats.runs);
        for (tries, key) in (1..=most_tries).zip(keys) {
            self.absent_keys_tried += 1;
            let explanation = self.db()?.explain(&key)?;
            if table_steps(&explanation).any(|step| step.outcome == Outcome::FalsePositive) {
                let mut found = self.look_up(scene, &key)?;
                found["tries"] = tries.into();
                return Ok(found);
            }
        }
        bail!("{most_tries} absent keys met no false positive: the filters have bits to spare")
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
fn open_uncached(options: Options, folder: &Path) -> skipstone::Result<Db> {
    options.cache_bytes(0).open(folder)
}
