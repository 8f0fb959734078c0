//! Entry points for the fuzz targets. Each takes any bytes, and panics only on a bug.
//!
//! Random bytes would stop at the first checksum. So an input is a list of edits to a sound file, whose
//! checksums are then made right again, and the result goes through all that a store can do.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use crate::api::{Db, WriteBatch};
use crate::env::sim::{Image, SimDisk};
use crate::env::{FileName, Folder, ReadMode};
use crate::error::Result;
use crate::filter::{
    BloomFilter, FilterPolicy, LineBloom, RangeFilter, RangeFilterBuilder, Ribbon,
    ScalableBloomFilter, key_hash,
};
use crate::format::{CRC_BYTES, Compression, HEADER_BYTES};
use crate::inspect::{self, salvage_on};
use crate::options::{Background, Compaction, Options};
use crate::table::block::{FRAME_HEADER_BYTES, RestartArray, unpack};
use crate::table::{Table, TableContext};
use crate::wal::{self, LogFile};

const STORE: &str = "/store";

/// A closed store with a table of each kind, blob files, range tombstones, two keyspaces and several logs.
static SOUND: LazyLock<Image> = LazyLock::new(|| sound_store().expect("the disk is sound"));

fn options() -> Options {
    let mut options =
        Options::new().memtable_bytes(16 << 10).cache_bytes(0).clock(|| SystemTime::UNIX_EPOCH);
    (options.background, options.min_blob_bytes) = (Background::OnDemand, 5100);
    options
}

fn key(number: usize) -> String {
    format!("{}:{number}", number % 3)
}

fn sound_store() -> Result<Image> {
    let disk = SimDisk::new(Image::default());
    let open = |options: Options| options.open_on(disk.fs(), STORE.as_ref());
    let write = |db: &Db, value: &[u8]| {
        let mut batch = WriteBatch::new();
        (0..11).for_each(|number| batch.put(key(number), &value[..value.len().min(number)]));
        batch.delete(key(2));
        batch.on(&db.keyspace("named")?).put(key(1), &value[..1]);
        batch.delete_range(key(5)..key(8));
        batch.put_until(key(10), "", SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 33));
        db.write(batch)?;
        db.put(key(4), value)
    };
    for (filter, compression, value) in [
        (
            FilterPolicy::bloom(10.0).prefix_until(b':', 1).ranges(64.0),
            Compression::None,
            &[1; 3][..],
        ),
        (FilterPolicy::none(), Compression::Lz4, &[2; 5000]),
        (FilterPolicy::elastic(16.0).prefix_len(2), Compression::None, &[3; 3]),
    ] {
        let db = open(options().filter(filter).compression(compression))?;
        db.put(key(1), "kept for a snapshot")?;
        let _snapshot = db.snapshot();
        db.put(key(11), [value[0]; 5100])?;
        write(&db, value)?;
        db.flush()?;
    }
    let db = open(options().memtable_bytes(1).compaction(Compaction::Tiered))?;
    write(&db, b"logged")?;
    db.put(key(11), [4; 5100])?;
    drop(db);
    Ok(disk.image())
}

/// Each three bytes of `edits` are a place and a new byte. The place after the last appends.
fn edit(bytes: &mut Vec<u8>, edits: &[u8]) {
    for &[low, high, byte] in edits.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([low, high])) % (bytes.len() + 1);
        match bytes.get_mut(place) {
            Some(old) => *old = byte,
            None => bytes.push(byte),
        }
    }
}

fn fix_checksum(checksummed: &mut [u8]) {
    let (bytes, crc) = checksummed.split_last_chunk_mut::<CRC_BYTES>().expect("it had a checksum");
    *crc = crc32fast::hash(bytes).to_le_bytes();
}

/// Edits what follows the file header in a manifest or a public filter.
fn edit_body(mut bytes: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    let mut body = bytes.split_off(HEADER_BYTES);
    body.truncate(body.len() - CRC_BYTES);
    edit(&mut body, edits);
    crate::format::put_checksum(&mut body, 0);
    [bytes, body].concat()
}

fn sound_folder() -> Folder {
    Folder::open(SimDisk::new(SOUND.clone()).fs(), STORE.as_ref()).unwrap()
}

fn sound_bytes(name: FileName) -> Vec<u8> {
    sound_folder().open_file(name, ReadMode::Pread).unwrap().read_all().unwrap()
}

/// The file of some kind that a byte picks.
fn picked(byte: u8, is_of_kind: impl Fn(&FileName) -> bool) -> FileName {
    let names = Vec::from_iter(sound_folder().list().unwrap().ours.into_iter().filter(is_of_kind));
    names[usize::from(byte) % names.len()]
}

/// Any call may fail, but none may panic or hang, and what salvage makes has to be sound.
fn exercise(name: FileName, bytes: Vec<u8>) {
    let disk = SimDisk::new(SOUND.with_file(&Path::new(STORE).join(name.to_string()), Some(bytes)));
    drop(inspect::layout_in(
        Folder::open(disk.fs(), STORE.as_ref()).unwrap(),
        name.to_string().as_ref(),
    ));
    if let Ok(salvaged) = salvage_on(disk.fs(), STORE.as_ref(), "/new".as_ref()) {
        let db = options().clock(SystemTime::now).open_on(disk.fs(), "/new".as_ref()).unwrap();
        db.verify().unwrap();
        let named = db.keyspaces().into_iter().map(|name| db.keyspace(name).unwrap());
        let keys = named.chain([db.clone()]).flat_map(|db| db.iter()).map(Result::unwrap);
        assert_eq!(keys.count() as u64, salvaged.keys);
    }
    let Ok(db) = options().open_on(disk.fs(), STORE.as_ref()) else { return };
    for key in (0..12).map(key) {
        drop((db.get(&key), db.explain(&key).map(|steps| steps.to_string())));
        drop((db.range(&key..).next(), db.range(..&key).next_back(), db.prefix(&key[..2]).last()));
    }
    drop((db.multi_get((0..12).map(key)), db.iter().rev().last(), db.estimate(..)));
    db.iter().for_each(drop);
    db.keyspaces()
        .iter()
        .flat_map(|name| db.keyspace(name))
        .flat_map(|db| db.iter())
        .for_each(drop);
    inspect::tables(&db).iter().for_each(|table| drop(table.entries().last()));
    drop((db.stats().to_string(), db.verify(), db.checkpoint("/copy")));
    drop((db.put(key(0), "new"), db.flush(), db.wait_for_compaction(), db.compact()));
}

/// The manifest's decoder, and the store that it describes.
pub fn manifest(edits: &[u8]) {
    exercise(FileName::Manifest, edit_body(sound_bytes(FileName::Manifest), edits));
}

/// The decoder of a file of range tombstones, and the reads and compactions under them.
pub fn deletes(edits: &[u8]) {
    let name = picked(0, |name| matches!(name, FileName::RangeTombstones(_)));
    exercise(name, edit_body(sound_bytes(name), edits));
}

/// The log's decoder and recovery. The first byte picks the log.
pub fn log(input: &[u8]) {
    let Some((&pick, edits)) = input.split_first() else { return };
    let (folder, name) = (sound_folder(), picked(pick, |name| matches!(name, FileName::Log(_))));
    let sound = LogFile::load(&folder, name).unwrap();
    let mut bytes = sound.bytes.clone();
    edit(&mut bytes, edits);
    fix_checksum(&mut bytes[HEADER_BYTES..wal::SLOTS_OFFSET]);
    bytes[wal::SLOTS_OFFSET..wal::RECORDS_OFFSET]
        .chunks_mut(wal::SLOT_BYTES)
        .for_each(fix_checksum);
    for record in sound.records() {
        let (crc, rest) = bytes[record.offset..record.end()].split_at_mut(CRC_BYTES);
        crc.copy_from_slice(
            &wal::record_hasher(record.offset as u64, rest).finalize().to_le_bytes(),
        );
    }
    exercise(name, bytes);
}

/// The ranges of a sound frame that each end in a checksum.
fn checksummed_parts(frame: &[u8]) -> Vec<Range<usize>> {
    let None = unpack(frame).unwrap() else {
        return Vec::from_iter(Some(0..frame.len()));
    };
    let restarts = RestartArray::parse(frame, FRAME_HEADER_BYTES..frame.len(), false).unwrap();
    let ends = Vec::from_iter((0..=restarts.count).map(|number| restarts.offset(frame, number)));
    [FRAME_HEADER_BYTES].iter().chain(&ends).zip(&ends).map(|(&start, &end)| start..end).collect()
}

/// The decoders of blocks, index, properties, footer and filter. The first byte picks the table.
pub fn table(input: &[u8]) {
    let Some((&pick, edits)) = input.split_first() else { return };
    let number = picked(pick, |name| matches!(name, FileName::Table(_))).number().unwrap();
    let sound =
        Table::open(&TableContext::new(sound_folder(), ReadMode::Pread, 0), number).unwrap();
    let mut bytes = sound_bytes(FileName::Table(number));
    let mut checksummed: Vec<Range<u64>> = Vec::new();
    for Range { start, end } in (0..sound.index.block_count()).map(|block| sound.index.frame(block))
    {
        let parts = checksummed_parts(&bytes[start as usize..end as usize]);
        checksummed
            .extend(parts.iter().map(|part| start + part.start as u64..start + part.end as u64));
    }
    checksummed.extend(sound.footer.sections.iter().map(|at| at.offset..at.offset + at.len));
    checksummed.push(sound.footer.offset..sound.file.len - 4 - HEADER_BYTES as u64);

    edit(&mut bytes, edits);
    checksummed
        .into_iter()
        .for_each(|span| fix_checksum(&mut bytes[span.start as usize..span.end as usize]));
    exercise(FileName::Table(number), bytes);
}

/// A range filter with a model, edited, and asked about every key and about the edits themselves.
fn range_filter(edits: &[u8]) {
    static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut builder = RangeFilterBuilder::new(16.0);
        (100..300).for_each(|number| builder.add(format!("{number}:key").as_bytes(), 0));
        [100, 200].into_iter().for_each(|keys| builder.end_block(keys));
        builder.finish(separator, 0).expect("there are keys enough")
    });
    fn separator(block: usize) -> &'static [u8] {
        ["100:key", "2", "299:key"][block].as_bytes()
    }
    let mut bytes = SOUND.clone();
    edit(&mut bytes, edits);
    let Some(filter) = RangeFilter::decode(&bytes, 2) else { return };
    for key in
        (100..300).step_by(7).map(|number| number.to_string().into_bytes()).chain([edits.into()])
    {
        for (block, is_backward) in [(0, false), (0, true), (1, false), (1, true)] {
            filter.nearest(separator, block, b"1", Some(&key), is_backward);
            filter.nearest(separator, block, &key, None, is_backward);
        }
    }
}

/// The decoders of the in-table Bloom, Ribbon and range filters, and of the public filters.
pub fn filter(input: &[u8]) {
    range_filter(input);
    let hashes = input.chunks(8).map(key_hash).chain([0, u64::MAX]);
    if let Some(bloom) = LineBloom::decode(input) {
        for hash in hashes.clone() {
            assert_eq!(bloom.may_contain(hash), bloom.may_contain_portable(hash));
        }
    }
    if let Some((&len, planes)) = input.split_first() {
        let planes: Vec<_> = planes.chunks(usize::from(len).max(1)).collect();
        if let Some((all, first)) =
            Ribbon::join(None, &planes).zip(Ribbon::join(None, &planes[..1.min(planes.len())]))
        {
            hashes.for_each(|hash| assert!(first.may_contain(hash) || !all.may_contain(hash)));
        }
    }

    let fixed = edit_body(BloomFilter::new(10, 0.01).unwrap().to_bytes(), input);
    if let Ok(filter) = BloomFilter::from_bytes(&fixed) {
        filter.insert("new");
        assert!(BloomFilter::from_bytes(&filter.to_bytes()).unwrap().contains("new"));
        assert!((0.0..=1.0).contains(&filter.false_positive_rate()));
    }
    let mut scalable = ScalableBloomFilter::new(2, 0.01).unwrap();
    (0..5).for_each(|number| _ = scalable.insert(key(number)));
    if let Ok(mut filter) = ScalableBloomFilter::from_bytes(&edit_body(scalable.to_bytes(), input))
    {
        (0..20).for_each(|number| _ = filter.insert(key(number)));
        let copy = ScalableBloomFilter::from_bytes(&filter.to_bytes()).unwrap();
        assert!((0..20).all(|number| copy.contains(key(number))));
    }
}
