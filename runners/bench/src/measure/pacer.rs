//! Sends requests when they are due, and charges each its wait from then on.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use accelrig_ffi::{Slot, now_ns};

use super::histogram::{Distribution, SharedHistogram};
use super::recorder::Recorder;
use super::{Limit, Plan};
use crate::load::{Batcher, Batching, Load, Schedule};

/// A sleep overshoots by about this much, so the end of a wait is spun.
const SPIN_NS: u64 = 200_000;
const LONGEST_SLEEP_NS: u64 = 20_000_000;

pub struct Pacer {
    batcher: Mutex<Batcher>,
    batching: Option<Batching>,
    /// With batching, the due times of each slot's items.
    dues: Box<[AtomicU64]>,
    patience_ns: u64,
    /// A timed run does not work off its backlog beyond this.
    last_send_ns: u64,
    lateness: SharedHistogram,
    last_due_ns: AtomicU64,
    gave_up: AtomicBool,
    latencies: Box<[AtomicU64]>,
    completed: AtomicUsize,
}

/// How an open-loop run kept to its schedule.
#[derive(Debug)]
pub struct Pacing {
    /// From when a request was due and had room to when it was sent.
    pub lateness: Distribution,
    /// From the start to when the last request that was sent was due.
    pub schedule_ns: u64,
    /// Whether requests that were due were left unsent.
    pub gave_up: bool,
    /// Unrounded and in order of completion, if the plan keeps them.
    pub latencies: Vec<u64>,
}

impl Pacer {
    pub fn new(load: &Load, plan: &Plan) -> Self {
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        let (schedule, last_send_ns, kept): (Schedule, _, _) = match plan.limit {
            Limit::Requests(count) => (Box::new(load.schedule().take(count as usize)), u64::MAX, count),
            Limit::Time(time) => {
                let end = nanoseconds(time);
                (
                    Box::new(load.schedule().take_while(move |&due| due <= end)),
                    end + end.max(2_000_000_000),
                    0,
                )
            }
        };
        let zeros = |count: usize| (0..count).map(|_| AtomicU64::new(0)).collect();
        Self {
            batcher: Mutex::new(Batcher::new(schedule, load.batching.unwrap_or(Batching::NONE))),
            batching: load.batching,
            dues: zeros(load.batching.map_or(0, |batching| batching.size * plan.inflight)),
            patience_ns: load.patience.map_or(u64::MAX, nanoseconds),
            last_send_ns,
            lateness: SharedHistogram::default(),
            last_due_ns: AtomicU64::new(0),
            gave_up: AtomicBool::new(false),
            latencies: zeros(if plan.keep_latencies { kept as usize } else { 0 }),
            completed: AtomicUsize::new(0),
        }
    }

    /// The right to send the next request. Its holder may be waiting for a due time.
    #[inline]
    pub fn turn(&self, may_wait: bool) -> Option<MutexGuard<'_, Batcher>> {
        match may_wait {
            true => Some(self.batcher.lock().unwrap_or_else(PoisonError::into_inner)),
            false => self.batcher.try_lock().ok(),
        }
    }

    /// Gives the slot the arrivals that are due at `now`; false if the run is hopelessly behind.
    #[inline]
    pub fn send(
        &self,
        batcher: &mut Batcher,
        slot: &mut Slot,
        began_at: u64,
        sendable_at: u64,
        now: u64,
    ) -> bool {
        let (mut count, mut last_due) = (0, 0);
        for due in batcher.take(now - began_at) {
            if count == 0 {
                slot.handed_at = began_at + due;
            }
            if let Some(batching) = self.batching {
                self.dues[slot.index * batching.size + count].store(began_at + due, Relaxed);
                slot.items = count as u64 + 1;
            }
            (count, last_due) = (count + 1, due);
        }
        if now - slot.handed_at > self.patience_ns || now - began_at > self.last_send_ns {
            self.gave_up.store(true, Relaxed);
            return false;
        }
        self.lateness.record(now.saturating_sub(sendable_at));
        self.last_due_ns.store(last_due, Relaxed);
        true
    }

    #[inline]
    pub fn record(&self, recorder: &Recorder, slot: &Slot) {
        let record = |due: u64, items| {
            recorder.record_from(due, items, slot);
            if !self.latencies.is_empty() {
                let place = self.completed.fetch_add(1, Relaxed);
                self.latencies[place].store(slot.finished_at.saturating_sub(due), Relaxed);
            }
        };
        match self.batching {
            None => record(slot.handed_at, slot.items),
            Some(batching) => {
                let dues = &self.dues[slot.index * batching.size..][..slot.items as usize];
                dues.iter().for_each(|due| record(due.load(Relaxed), 1));
            }
        }
    }

    pub fn pacing(&self) -> Pacing {
        Pacing {
            lateness: self.lateness.snapshot(),
            schedule_ns: self.last_due_ns.load(Relaxed),
            gave_up: self.gave_up.load(Relaxed),
            latencies: self.latencies[..self.completed.load(Relaxed)]
                .iter()
                .map(|it| it.load(Relaxed))
                .collect(),
        }
    }
}

/// Returns the time once it is `moment` or later; `None` if `stopped` is set first.
#[inline]
pub fn wait_until(moment: u64, stopped: &AtomicBool) -> Option<u64> {
    while !stopped.load(Relaxed) {
        let now = now_ns();
        match moment.saturating_sub(now) {
            0 => return Some(now),
            // A runtime's thread that shares this core may be finishing the previous request.
            5_000..=SPIN_NS => std::thread::yield_now(),
            1..5_000 => std::hint::spin_loop(),
            left => std::thread::sleep(Duration::from_nanos((left - SPIN_NS).min(LONGEST_SLEEP_NS))),
        }
    }
    None
}
