//! A table as a version holds it: with its filters loaded, and its blob files open.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Table, footer};
use crate::error::{Error, Result};
use crate::filter::{LineBloom, RangeFilter, Ribbon, SEED_BYTES, TableFilter, Window};
use crate::format::{Bounds, CRC_BYTES, Sequence, abbreviate};

/// All that it takes to skip the table is here, so a miss follows no pointer but the one to the filter's bits.
#[derive(Clone)]
pub(crate) struct LiveTable {
    /// The first and last key, abbreviated to their first 8 bytes (`format/key.rs`).
    first: u64,
    last: u64,
    /// A Ribbon filter has as many planes (bit arrays: see `filter/ribbon.rs`) loaded as this
    /// version's memory budget allows.
    pub filter: Option<TableFilter>,
    pub predicted_rate: Option<f64>,
    table: Arc<Table>,
}

impl LiveTable {
    /// Loads the filters. A Ribbon filter gets its planes later, when the table joins a version.
    pub fn new(mut table: Table) -> Result<Self> {
        table.load_scan_filters()?;
        let open = |&number| table.context.blob_files.open(number);
        table.blob_files = table.properties.blob_bytes.keys().map(open).collect::<Result<_>>()?;
        let (first, last) = (abbreviate(table.first_key()), abbreviate(table.last_key()));
        let mut live =
            Self { first, last, filter: None, predicted_rate: None, table: table.into() };
        live.load_planes(0)?;
        Ok(live)
    }

    /// Loads all of a Bloom filter, or so many planes of a Ribbon filter.
    pub fn load_planes(&mut self, planes: usize) -> Result<()> {
        self.filter = self.load_filter(planes, self.filter.as_ref())?;
        let items = self.properties.filter_items;
        self.predicted_rate = self.filter.as_ref().map(|filter| filter.rate(items));
        Ok(())
    }

    /// Whether the table's key range holds `key`. The caller passes its abbreviation too.
    #[inline(always)]
    pub fn spans(&self, key: &[u8], abbreviated: u64) -> bool {
        let Self { first, last, .. } = *self;
        (if first == abbreviated { self.first_key() <= key } else { first < abbreviated })
            && (if last == abbreviated { key <= self.last_key() } else { abbreviated < last })
    }

    /// False if the filter rules out the key that has this hash.
    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.may_contain(hash))
    }

    pub fn filter_bytes(&self) -> u64 {
        self.filter.as_ref().map_or(0, TableFilter::bytes) + self.range_filter_bytes()
    }
}

impl Deref for LiveTable {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl Table {
    pub fn first_key(&self) -> &[u8] {
        &self.properties.first_key
    }

    pub fn last_key(&self) -> &[u8] {
        &self.properties.last_key
    }

    pub fn key_range(&self) -> Bounds {
        Bounds::between(self.first_key(), self.last_key())
    }

    pub fn overlaps(&self, range: &Bounds) -> bool {
        !range.starts_after(self.last_key()) && !range.ends_before(self.first_key())
    }

    /// The bytes of blob files that the table uses.
    pub fn blob_bytes(&self) -> u64 {
        self.properties.blob_bytes.values().copied().fold(0, u64::saturating_add)
    }

    /// Whether a range tombstone of this sequence could hide any entry. The tombstone can't if it
    /// is older than every entry, or if the entries that it hid were left out when the table was
    /// written.
    pub fn predates(&self, tombstone: Sequence) -> bool {
        self.properties.oldest.max(self.properties.tombstones_applied) < tombstone
    }

    /// Loads the range filter and the [`Window`].
    pub fn load_scan_filters(&mut self) -> Result<()> {
        let decode = |bytes: &[u8]| RangeFilter::decode(bytes, self.index.block_count());
        self.range_filter = self.footer.decode_any(&self.file, footer::RANGE_FILTER, decode)?;
        self.window = self.footer.decode_any(&self.file, footer::WINDOW, Window::decode)?;
        Ok(())
    }

    pub fn range_filter_bytes(&self) -> u64 {
        self.range_filter.as_ref().map_or(0, RangeFilter::bytes)
    }

    /// If the filter is a Ribbon, returns the memory that one plane takes, and how many planes can be loaded.
    pub fn ribbon_planes(&self) -> Option<(u64, usize)> {
        let first = self.footer.of_kind(footer::RIBBON_PLANE).next()?;
        let bytes = first.len.saturating_sub(SEED_BYTES + CRC_BYTES as u64);
        Some((bytes.max(1), self.intact_planes.load(Relaxed)))
    }

    /// Reads all of a Bloom filter, or up to so many planes of a Ribbon. Planes in `loaded` are not read again.
    pub(super) fn load_filter(
        &self,
        planes: usize,
        loaded: Option<&TableFilter>,
    ) -> Result<Option<TableFilter>> {
        if let Some(bloom) = self.footer.decode_any(&self.file, footer::BLOOM, LineBloom::decode)? {
            return Ok(Some(TableFilter::Bloom(bloom)));
        }
        let loaded = match loaded {
            Some(TableFilter::Ribbon(ribbon)) => Some((ribbon, ribbon.planes().min(planes))),
            _ => None,
        };
        let (kept, mut more) = (loaded.map_or(0, |(_, kept)| kept), Vec::new());
        // The planes before a damaged one are a filter too, so the damage costs a few reads and nothing else.
        let stop_at = |planes: usize, error: Error| {
            if self.intact_planes.fetch_min(planes, Relaxed) > planes {
                log::warn!("a filter goes on with {planes} planes: {error}");
            }
        };
        for section in self.footer.of_kind(footer::RIBBON_PLANE).take(planes).skip(kept) {
            match section.read(&self.file) {
                Ok(plane) => more.push(plane),
                Err(error @ Error::Corruption { .. }) => {
                    stop_at(kept + more.len(), error);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        let mut ribbon = Ribbon::join(loaded, &more);
        if ribbon.is_none() && !more.is_empty() {
            stop_at(kept, self.file.damaged(self.footer.offset, "the filter is malformed"));
            ribbon = Ribbon::join(loaded, &more[..0]);
        }
        Ok(ribbon.map(TableFilter::Ribbon))
    }
}
