//! Requests in order, kept in a temporary file with no name.
//!
//! However many they are and wherever they came from, a pipe too, they can be played again and
//! again in constant memory. The file is blocks of `length u32 | requests`.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use byteorder::{LE, ReadBytesExt, WriteBytesExt};

use super::interrupt;
use super::request::{Answer, Op, Request};

const BLOCK_BYTES: usize = 256 << 10;

pub struct Script {
    file: File,
    dir: PathBuf,
    blocks: usize,
    /// Scans too.
    pub lookups: u64,
    pub scans: u64,
    /// Deletes too.
    pub writes: u64,
    pub deletes: u64,
    pub changes_the_store: bool,
}

impl Script {
    pub fn record(dir: &Path, requests: impl Iterator<Item = Result<Request>>) -> Result<Self> {
        let (lookups, scans, writes, deletes, blocks, changes_the_store) = Default::default();
        let file = tempfile::tempfile_in(dir)
            .with_context(|| format!("cannot make a temporary file in {}", dir.display()))?;
        let dir = dir.to_owned();
        let mut script =
            Self { file, dir, blocks, lookups, scans, writes, deletes, changes_the_store };
        let mut block = Vec::new();
        for request in requests {
            let request = request?;
            script.count(&request.op);
            block = postcard::to_extend(&request, block)?;
            if block.len() >= BLOCK_BYTES {
                script.append(&mut block)?;
            }
        }
        script.append(&mut block)?;
        Ok(script)
    }

    fn count(&mut self, op: &Op) {
        self.lookups += u64::from(op.is_lookup());
        self.writes += u64::from(!op.is_lookup());
        self.scans += u64::from(op.is_scan());
        self.deletes += u64::from(matches!(op, Op::Delete | Op::DeleteRange { .. }));
        self.changes_the_store |= !op.is_lookup() || op.writes_after(Answer::default());
    }

    fn append(&mut self, block: &mut Vec<u8>) -> Result<()> {
        interrupt::check()?;
        let written =
            self.file.write_u32::<LE>(block.len() as u32).and_then(|()| self.file.write_all(block));
        block.clear();
        self.blocks += 1;
        written.with_context(|| format!("cannot keep the requests in {}", self.dir.display()))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn len(&self) -> u64 {
        self.lookups + self.writes
    }

    pub fn requests(&self) -> impl Iterator<Item = Result<Request>> {
        let mut offset = 0;
        (0..self.blocks).flat_map(move |_| match self.block(&mut offset) {
            Ok(requests) => requests.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn block(&self, offset: &mut u64) -> Result<Vec<Request>> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(*offset))?;
        let mut block = vec![0; file.read_u32::<LE>()? as usize];
        file.read_exact(&mut block)?;
        *offset = file.stream_position()?;
        let (mut requests, mut rest) = (Vec::new(), &block[..]);
        while !rest.is_empty() {
            let request;
            (request, rest) = postcard::take_from_bytes(rest)?;
            requests.push(request);
        }
        Ok(requests)
    }

    /// At most `count` requests, evenly spaced. Another `offset` picks their neighbours.
    pub fn spaced(&self, count: u64, offset: u64) -> impl Iterator<Item = Result<Request>> {
        let len = self.len();
        let is_picked =
            move |at: u64| (at + offset) % len * count.clamp(1, len) % len < count.max(1);
        let picked =
            self.requests().zip(0..).filter(move |(got, at)| got.is_err() || is_picked(*at));
        picked.map(|(request, _)| request)
    }

    pub fn thinned(&self, count: u64) -> Result<Self> {
        Self::record(&self.dir, self.spaced(count, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_come_back_in_order_across_blocks_and_thin_out_evenly() {
        let dir = tempfile::tempdir().unwrap();
        let all: Vec<_> = (0..100).map(|at| Request::new([at; 10_000], Op::Get)).collect();
        let script = Script::record(dir.path(), all.iter().cloned().map(Ok)).unwrap();
        assert!(script.blocks > 2);
        assert_eq!(script.requests().collect::<Result<Vec<_>>>().unwrap(), all);
        let picks = |count, offset| -> Vec<u8> {
            script.spaced(count, offset).map(|request| request.unwrap().key[0]).collect()
        };
        assert_eq!((picks(3, 0), picks(3, 1)), (vec![0, 34, 67], vec![33, 66, 99]));
        assert_eq!(picks(1_000, 7).len(), 100);
    }
}
