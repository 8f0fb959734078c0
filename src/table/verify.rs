//! Checking a whole table against itself.

use std::cmp::Reverse;

use super::block::read_entries;
use super::{Caching, Table};
use crate::blob::BlobFile;
use crate::error::Result;
use crate::filter::{Nearest, RangeFilter, TableFilter, key_hash, prefix_hash};
use crate::format::successor;

impl Table {
    /// Checks the checksum over every byte of the file.
    pub fn verify_checksums(&self) -> Result<()> {
        self.file.read_ahead(0, self.file.len);
        for index in 0..self.index.block_count() {
            let block = self.fetch_block(index, Caching::Bypass)?;
            block.restarts.check(&block.bytes).map_err(self.damaged(index))?;
        }
        self.footer.sections.iter().try_for_each(|section| section.read(&self.file).map(drop))
    }

    /// Reads every byte. It checks the checksums, the order and the counts, that the index leads to each key,
    /// that each filter admits each key, and that each large value is what its handle says.
    pub fn verify(mut self) -> Result<()> {
        self.file.read_ahead(0, self.file.len);
        self.footer.sections.iter().try_for_each(|section| section.read(&self.file).map(drop))?;
        self.load_scan_filters()?;
        self.block_sequences = self.load_block_sequences()?.into();
        let filter = self.load_filter(usize::MAX, None)?;
        if filter.is_none() && self.ribbon_planes().is_some() {
            return Err(self.file.damaged(self.footer.offset, "the filter is malformed"));
        }
        let open = |&number| BlobFile::open(&self.context.folder, number);
        let blob_files = self.properties.blob_bytes.keys().map(open).collect::<Result<Vec<_>>>()?;

        // The properties that follow from the entries are counted again.
        let mut counted = self.properties.clone();
        (counted.entries, counted.keys, counted.tombstones, counted.newest) = (0, 0, 0, 0);
        (counted.has_deadlines, counted.blob_bytes) = Default::default();
        let mut last_sequence = 0;
        for block in 0..self.index.block_count() {
            let damaged = |reason| self.file.damaged(self.index.frame(block).start, reason);
            for entry in read_entries(&self.file, self.index.frame(block))?.entries() {
                let is_first = counted.entries == 0;
                let last = (&counted.last_key[..], Reverse(last_sequence));
                if !is_first && last >= (entry.key, Reverse(entry.sequence)) {
                    return Err(damaged("a data block's entries are out of order"));
                }
                self.check_finds(entry.key, block, filter.as_ref()).map_err(damaged)?;
                if entry.sequence > self.newest_in(block) {
                    return Err(damaged("an entry is newer than the table says"));
                }
                // A blob file that is not listed makes the properties differ.
                if let Some(blob) = entry.value.blob()
                    && let Ok(at) = blob_files.binary_search_by_key(&blob.file, |file| file.number)
                {
                    blob_files[at].read(blob)?;
                }
                counted.count(entry, is_first || entry.key != counted.last_key);
                last_sequence = entry.sequence;
            }
        }
        let mismatch =
            || self.file.damaged(self.footer.offset, "the properties don't match the entries");
        (counted == self.properties).then_some(()).ok_or_else(mismatch)
    }

    /// Fails with the reason if a read would not find `key`, which lies in `block`.
    fn check_finds(
        &self,
        key: &[u8],
        block: usize,
        filter: Option<&TableFilter>,
    ) -> Result<(), &'static str> {
        let admits = |hash| filter.is_none_or(|filter| filter.may_contain(hash));
        let prefix = self.properties.prefix_rule.and_then(|rule| rule.of(key));
        let rest = key.get(self.index.prefix_len..).unwrap_or_default();
        let separator = |block| self.index.separator(block);
        let nearest =
            |it: &RangeFilter| it.nearest(separator, block, rest, Some(&successor(rest)), false);
        let suffix = prefix.map(|prefix| &key[prefix.len()..]);
        if self.index.block_for(key, &[]) != block {
            Err("the index doesn't lead to a key in this block")
        } else if !admits(key_hash(key)) || !prefix.map(prefix_hash).is_none_or(admits) {
            Err("the filter denies a key in this block")
        } else if self.range_filter.iter().any(|it| nearest(it) != Nearest::Anywhere) {
            Err("the range filter denies a key in this block")
        } else if self.window.as_ref().zip(suffix).is_some_and(|(it, suffix)| !it.holds(suffix)) {
            Err("a key in this block lies outside the table's window")
        } else {
            Ok(())
        }
    }
}
