//! What a table says about itself.
//!
//! ```text
//! first key slice | last key slice | entries | keys | deleted keys | filter items | oldest sequence
//!     | newest sequence | compression u8 | prefix rule | keyspace | range tombstones applied
//!     | has deadlines | count of blob files | for each: number | bytes in use | content hash u64
//! ```
//!
//! Numbers with no stated type are varints. A reader ignores what it doesn't know at the end.
//! Version 1 ends after the prefix rule. Version 2 has samples (`samples.rs`) after the deadlines,
//! and no content hash.

use std::collections::BTreeMap;

use bytes::BufMut;

use crate::blob::blob_bytes;
use crate::filter::PrefixRule;
use crate::format::{Compression, Entry, KeyspaceId, Reader, Sequence, put_slice, put_varint};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Properties {
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
    /// Every version of every key.
    pub entries: u64,
    /// Distinct keys.
    pub keys: u64,
    /// Keys whose newest entry is a tombstone.
    pub tombstones: u64,
    /// The keys and prefixes in the filter.
    pub filter_items: u64,
    pub oldest: Sequence,
    pub newest: Sequence,
    pub compression: Compression,
    /// The rule that the filter was built with. Scans go by this, never by the keyspace's present rule.
    pub prefix_rule: Option<PrefixRule>,
    pub keyspace: KeyspaceId,
    /// No range tombstone up to this sequence hides an entry of the table.
    pub tombstones_applied: Sequence,
    pub has_deadlines: bool,
    /// The blob files that the table points into, and how many bytes of each it uses.
    pub blob_bytes: BTreeMap<u64, u64>,
    /// A hash of all the bytes before the properties, so that no two tables have the same properties.
    pub content_hash: u64,
}

impl Properties {
    /// Takes account of the table's next entry.
    #[inline]
    pub fn count(&mut self, entry: Entry, is_new_key: bool) {
        if self.entries == 0 {
            self.first_key = entry.key.to_vec();
            self.oldest = entry.sequence;
        }
        if is_new_key {
            entry.key.clone_into(&mut self.last_key);
            self.keys += 1;
            self.tombstones += u64::from(entry.value.is_tombstone());
        }
        if let Some(blob) = entry.value.blob() {
            *self.blob_bytes.entry(blob.file).or_default() += blob_bytes(entry);
        }
        self.has_deadlines |= entry.value.deadline().is_some();
        self.entries += 1;
        self.oldest = self.oldest.min(entry.sequence);
        self.newest = self.newest.max(entry.sequence);
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_slice(&mut out, &self.first_key);
        put_slice(&mut out, &self.last_key);
        let counts = [self.entries, self.keys, self.tombstones, self.filter_items];
        for number in counts.into_iter().chain([self.oldest, self.newest]) {
            put_varint(&mut out, number);
        }
        out.push(self.compression as u8);
        PrefixRule::encode(self.prefix_rule, &mut out);
        self.keyspace.encode(&mut out);
        put_varint(&mut out, self.tombstones_applied);
        put_varint(&mut out, self.has_deadlines.into());
        put_varint(&mut out, self.blob_bytes.len() as u64);
        for (&file, &bytes) in &self.blob_bytes {
            put_varint(&mut out, file);
            put_varint(&mut out, bytes);
        }
        out.put_u64_le(self.content_hash);
        out
    }

    pub fn decode(bytes: &[u8], version: u32) -> Option<Self> {
        let mut reader = Reader(bytes);
        let mut table = Self {
            first_key: reader.slice()?.to_vec(),
            last_key: reader.slice()?.to_vec(),
            entries: reader.varint()?,
            keys: reader.varint()?,
            tombstones: reader.varint()?,
            filter_items: reader.varint()?,
            oldest: reader.varint()?,
            newest: reader.varint()?,
            compression: Compression::from_byte(reader.u8()?)?,
            prefix_rule: PrefixRule::decode(&mut reader)?,
            ..Self::default()
        };
        if version >= 2 {
            table.keyspace = KeyspaceId::decode(&mut reader)?;
            table.tombstones_applied = reader.varint()?;
            table.has_deadlines = reader.varint()? > 0;
            if version == 2 {
                skip_version_2_samples(&mut reader)?;
            }
            for _ in 0..reader.varint()? {
                table.blob_bytes.insert(reader.varint()?, reader.varint()?);
            }
            table.content_hash = if version == 2 { 0 } else { reader.u64()? };
        }
        let counts = [table.tombstones, table.keys, table.entries, u32::MAX.into()];
        let is_valid = counts.is_sorted() && table.keys > 0 && table.filter_items <= 2 * table.keys;
        (is_valid && table.first_key <= table.last_key).then_some(table)
    }
}

/// They are `last deadline | count | for each: key slice | five numbers`.
fn skip_version_2_samples(reader: &mut Reader) -> Option<()> {
    reader.varint()?;
    for _ in 0..reader.varint()? {
        reader.slice()?;
        (0..5).try_for_each(|_| reader.varint().map(drop))?;
    }
    Some(())
}
