//! The clock for deadlines, stopwatches, and the timer that drives periodic background work.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant, SystemTime};

use crate::format::{Time, time_of};

/// WebAssembly outside WASI has neither a clock nor threads.
pub(crate) const IS_BARE_WASM: bool = cfg!(all(target_family = "wasm", target_os = "unknown"));

/// Tells the time by which deadlines are judged: the system's, unless the user has given a clock.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>);

// These keep `Options` usable inside `catch_unwind`.
impl UnwindSafe for Clock {}
impl RefUnwindSafe for Clock {}

impl Clock {
    pub fn new(now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(now)))
    }

    pub fn now(&self) -> Time {
        match &self.0 {
            Some(now) => time_of(now()),
            None if IS_BARE_WASM => 0,
            None => time_of(SystemTime::now()),
        }
    }

    /// How long to sleep before looking whether `deadline` has passed. It is at least a second, so
    /// that many deadlines share a wake-up. A user's clock may jump, so that is polled.
    pub fn time_until(&self, deadline: Time) -> Duration {
        let nanos = if self.0.is_some() { 0 } else { deadline.saturating_sub(self.now()) };
        Duration::from_nanos(nanos).max(Timer::PERIOD)
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}

/// Measures real time. Where there is no clock, it stays at zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    pub fn start() -> Self {
        Self((!IS_BARE_WASM).then(Instant::now))
    }

    pub fn elapsed(self) -> Duration {
        self.0.map_or(Duration::ZERO, |start| start.elapsed())
    }
}

/// Whether a file is *cold*: its last timed read was so slow that it must have missed the page cache.
/// Read-ahead costs a system call, which pays only in a cold file.
#[derive(Default)]
pub(crate) struct Coldness(pub AtomicBool);

impl Coldness {
    pub fn is_cold(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn time_if<T>(&self, is_timed: bool, read: impl FnOnce() -> T) -> T {
        let stopwatch = is_timed.then(Stopwatch::start);
        let result = read();
        let is_cold = stopwatch.map(|stopwatch| stopwatch.elapsed() > Duration::from_micros(15));
        // Storing only a change keeps readers from fighting over the cache line.
        is_cold.filter(|&it| it != self.is_cold()).inspect(|&it| self.0.store(it, Relaxed));
        result
    }
}

/// A one-shot timer. Arming it wakes the store's timer thread, which does its work one period later.
/// Otherwise that thread sleeps, so an idle store makes no system calls.
#[derive(Default)]
pub(crate) struct Timer {
    pub is_armed: AtomicBool,
    /// Unset in a store with no background threads.
    pub thread: OnceLock<Thread>,
}

impl Timer {
    pub const PERIOD: Duration = Duration::from_secs(1);

    /// Takes no lock, and costs one load if the timer is armed already.
    pub fn arm(&self) {
        if !self.is_armed.load(SeqCst) && !self.is_armed.swap(true, SeqCst) {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }
}
