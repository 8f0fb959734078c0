//! One side's turn at some requests: serving them, timing them, and asking the kernel what it read.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::data::scatter;
use super::interrupt;
use super::kernel::{self, Meter, Reads};
use super::request::{Answer, Request};
use super::store::Handle;

#[derive(Clone, Copy)]
pub struct Manner {
    pub threads: usize,
    /// Time only one look-up in so many, each after the store's files are evicted.
    pub cold_one_in: Option<u64>,
    /// Note how many runs each scan reads.
    pub counts_tables: bool,
}

#[derive(Default)]
pub struct Turn {
    /// One for each request.
    pub answers: Vec<Answer>,
    pub lookup_ns: Vec<u64>,
    pub tables_read: Vec<u64>,
    /// Of the timed look-ups and, unless those are cold, the writes.
    pub elapsed: Duration,
    /// What look-ups read. Flushes and merges read too, but only during writes.
    pub reads: Option<Reads>,
}

impl Manner {
    pub const ALONE: Self = Self { threads: 1, cold_one_in: None, counts_tables: false };

    /// `first` is the number of the requests before these.
    pub fn take_turn(self, side: &Handle, requests: &[Request], first: u64) -> Result<Turn> {
        let share = requests.len().div_ceil(self.threads);
        let mut shares = requests.chunks(share).zip((first..).step_by(share));
        let (own, first) = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let spawn = |(share, first)| {
                thread::Builder::new().spawn_scoped(scope, move || self.serve(side, share, first))
            };
            let threads = shares.map(spawn).collect::<Result<Vec<_>, _>>()?;
            let mut turn = self.serve(side, own, first)?;
            for thread in threads {
                let other =
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                turn.answers.extend(other.answers);
                turn.lookup_ns.extend(other.lookup_ns);
                turn.elapsed = turn.elapsed.max(other.elapsed);
                turn.reads = Reads::sum(turn.reads, other.reads);
            }
            Ok(turn)
        })
    }

    fn serve(
        self,
        Handle { db, dir, .. }: &Handle,
        requests: &[Request],
        first: u64,
    ) -> Result<Turn> {
        let (mut turn, mut meter) = (Turn::default(), Meter::new());
        let mut runs_read = if self.counts_tables { db.stats().scan_runs_read } else { 0 };
        for (request, number) in requests.iter().zip(first..) {
            interrupt::check()?;
            let (op, salt) = (&request.op, scatter(number as usize, 0));
            let is_measured = self.cold_one_in.is_none_or(|n| op.is_lookup() && salt % n == 0);
            let mut answer = Answer::default();
            if op.reads() {
                if is_measured && self.cold_one_in.is_some() {
                    kernel::evict(dir)?;
                }
                meter.set_running(is_measured);
                let start = Instant::now();
                answer = request.read(db)?;
                let took = start.elapsed();
                if is_measured {
                    turn.elapsed += took;
                    turn.lookup_ns.extend(op.is_lookup().then_some(took.as_nanos() as u64));
                }
            }
            if self.counts_tables && op.is_scan() {
                let earlier = std::mem::replace(&mut runs_read, db.stats().scan_runs_read);
                turn.tables_read.push(runs_read - earlier);
            }
            if op.writes_after(answer) {
                meter.set_running(false);
                let start = Instant::now();
                request.write(db, salt)?;
                turn.elapsed += self.cold_one_in.map_or(start.elapsed(), |_| Duration::ZERO);
            }
            turn.answers.push(answer);
        }
        Ok(Turn { reads: meter.finish(), ..turn })
    }
}
