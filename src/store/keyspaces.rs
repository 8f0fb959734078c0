//! Making and dropping keyspaces. Each is one commit, and so is durable when it returns.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{KeyspaceOptions, Store, Tree};
use crate::error::{Error, Result};
use crate::format::keyspace::Keyspace;
use crate::format::limits::KEYSPACE_NAME_BYTES;
use crate::text::quoted;
use crate::version::{Change, Edit, Version};

impl Store {
    fn find_tree(&self, name: &str) -> Result<Option<Arc<Tree>>> {
        if !KEYSPACE_NAME_BYTES.contains(&name.len()) {
            let (given, (least, most)) = (name.len(), KEYSPACE_NAME_BYTES.into_inner());
            let reason = format!("it has {given} bytes, and must have from {least} to {most}");
            return Err(Error::invalid("keyspace name", reason));
        }
        Ok(self.writer.lock().trees.values().find(|tree| tree.name.keyspace.name == name).cloned())
    }

    /// In order.
    pub fn keyspace_names(&self) -> Vec<String> {
        let named = self.trees().into_iter().skip(1);
        let mut names: Vec<_> = named.map(|tree| tree.name.keyspace.name.clone()).collect();
        names.sort();
        names
    }

    pub fn open_keyspace(&self, name: &str, options: &KeyspaceOptions) -> Result<Arc<Tree>> {
        options.validate()?;
        let is_as_asked = |tree: &Arc<Tree>| {
            let settings = tree.version().settings;
            options.over(settings) == settings
        };
        if let Some(tree) = self.find_tree(name)?.filter(is_as_asked) {
            return Ok(tree);
        }
        let _naming = self.naming.lock();
        self.commit(match self.find_tree(name)? {
            Some(tree) if self.options.read_only => {
                let settings = options.over(tree.version().settings);
                return self
                    .renew_in_memory(&tree, |old| old.with_settings(settings).map(Some))
                    .map(|()| tree);
            }
            Some(tree) => Edit::of(tree.id(), Change::Set(options.over(tree.version().settings))),
            None if self.options.read_only => {
                let reason = format!(
                    "there is none named {}, and a read-only store makes none",
                    quoted(name)
                );
                return Err(Error::invalid("keyspace", reason));
            }
            None => {
                let id = self.next_keyspace.fetch_add(1, Relaxed);
                let settings = options.over(self.unnamed.version().settings);
                let keyspace = Keyspace { id, name: name.into() };
                let first = Version::empty(self.unnamed.context.sibling(), keyspace, settings);
                Edit::of(id, Change::Create(Box::new(first)))
            }
        })?;
        Ok(self.find_tree(name)?.expect("nobody else may drop it"))
    }

    pub fn drop_keyspace(&self, name: &str) -> Result<()> {
        let naming = self.naming.lock();
        let Some(tree) = self.find_tree(name)? else {
            return self.check_writable(&self.writer.lock());
        };
        // After a crash the drop must not stand without the writes before it, which may have
        // copied its data elsewhere.
        self.sync()?;
        let is_in_logs = tree.view.load().memtables.iter().any(|memtable| !memtable.is_empty());
        self.commit(Edit::of(tree.id(), Change::Drop))?;
        drop(naming);
        self.remove_unread();
        if is_in_logs { self.flush() } else { Ok(()) }
    }
}
