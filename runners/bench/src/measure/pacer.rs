//! Sends requests when they are due, and charges each its wait from then on.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use accelrig_core::sync::lock;
use accelrig_ffi::{Slot, now_ns};

use super::histogram::{Distribution, SharedHistogram};
use super::recorder::Recorder;
use super::{Limit, Plan};
use crate::load::{Batcher, Batching, Load, Schedule, Ticket};

/// A sleep overshoots by about this much, so the end of a wait is spun.
const SPIN_NS: u64 = 200_000;
const LONGEST_SLEEP_NS: u64 = 20_000_000;

pub struct Pacer {
    batcher: Mutex<Batcher>,
    pub round: u64,
    is_batching: bool,
    /// What each slot holds; empty unless batches are formed or requests kept.
    sent: Box<[Mutex<Sent>]>,
    patience_ns: u64,
    /// A timed run does not work off its backlog beyond this.
    last_send_ns: u64,
    lateness: SharedHistogram,
    last_due_ns: AtomicU64,
    gave_up: AtomicBool,
    kept: Option<Mutex<(Vec<u64>, Vec<Served>)>>,
}

#[derive(Default)]
struct Sent {
    served: Served,
    began_at: u64,
    dues: Vec<u64>,
}

/// One request. Its times count from the start of the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Served {
    pub ticket: Ticket,
    /// When it could have left, had a stream been free.
    pub ready_ns: u64,
    pub finished_ns: u64,
}

/// How an open-loop run kept to its schedule.
#[derive(Debug)]
pub struct Pacing {
    pub began_at: u64,
    /// From when a request was due and had room to when it was sent.
    pub lateness: Distribution,
    /// From the start to when the last request that was sent was due.
    pub schedule_ns: u64,
    /// Whether requests that were due were left unsent.
    pub gave_up: bool,
    /// Unrounded and in order of completion, if the plan keeps them.
    pub latencies: Vec<u64>,
    pub served: Vec<Served>,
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
        let slots = if load.batching.is_some() || plan.keep_latencies { plan.inflight } else { 0 };
        Self {
            batcher: Mutex::new(Batcher::new(schedule, load.batching.unwrap_or(Batching::NONE))),
            round: load.round,
            is_batching: load.batching.is_some(),
            sent: (0..slots).map(|_| Mutex::default()).collect(),
            patience_ns: load.patience.map_or(u64::MAX, nanoseconds),
            last_send_ns,
            lateness: SharedHistogram::default(),
            last_due_ns: AtomicU64::new(0),
            gave_up: AtomicBool::new(false),
            kept: plan
                .keep_latencies
                .then(|| (Vec::with_capacity(kept as usize), Vec::with_capacity(kept as usize)).into()),
        }
    }

    /// The right to send the next request. Its holder may be waiting for a due time.
    #[inline]
    pub fn turn(&self, may_wait: bool) -> Option<MutexGuard<'_, Batcher>> {
        match may_wait {
            true => Some(lock(&self.batcher)),
            false => self.batcher.try_lock().ok(),
        }
    }

    /// Gives the slot the arrivals that are due at `now`; `None` if the run is hopelessly behind.
    #[inline]
    pub fn send(
        &self,
        batcher: &mut Batcher,
        slot: &mut Slot,
        began_at: u64,
        [ready_at, room_at]: [u64; 2],
        now: u64,
    ) -> Option<Ticket> {
        let (first, mut dues) = (batcher.taken, batcher.take(now - began_at).peekable());
        let ticket = Ticket { round: self.round, request: slot.id, first, count: dues.len() };
        slot.handed_at = began_at + dues.peek()?;
        let served = Served { ticket, ready_ns: ready_at - began_at, finished_ns: 0 };
        let last_due = match self.sent.get(slot.index).map(lock) {
            Some(mut sent) => {
                (sent.served, sent.began_at) = (served, began_at);
                sent.dues.clear();
                sent.dues.extend(dues);
                sent.dues.last().copied()
            }
            None => dues.last(),
        };
        let late_ns = now.saturating_sub(ready_at.max(room_at));
        if now - slot.handed_at > self.patience_ns || now - began_at > self.last_send_ns {
            self.gave_up.store(true, Relaxed);
            // A pause of the sender would otherwise leave no trace.
            if let Some(kept) = self.kept.as_ref().filter(|_| late_ns > self.patience_ns / 2) {
                lock(kept).1.push(Served { finished_ns: now - began_at, ..served });
            }
            return None;
        }
        self.lateness.record(late_ns);
        self.last_due_ns.store(last_due?, Relaxed);
        Some(ticket)
    }

    #[inline]
    pub fn record(&self, recorder: &Recorder, slot: &Slot) {
        let Some(sent) = self.sent.get(slot.index).map(lock) else {
            return recorder.record_from(slot.handed_at, slot.items, slot);
        };
        let items = if self.is_batching { 1 } else { slot.items };
        sent.dues.iter().for_each(|due| recorder.record_from(sent.began_at + due, items, slot));
        if let Some(mut kept) = self.kept.as_ref().map(lock) {
            let finished_ns = slot.finished_at.saturating_sub(sent.began_at);
            kept.0.extend(sent.dues.iter().map(|&due| finished_ns.saturating_sub(due)));
            kept.1.push(Served { finished_ns, ..sent.served });
        }
    }

    pub fn pacing(&self, began_at: u64) -> Pacing {
        let (latencies, served) =
            self.kept.as_ref().map(|kept| std::mem::take(&mut *lock(kept))).unwrap_or_default();
        Pacing {
            began_at,
            lateness: self.lateness.snapshot(),
            schedule_ns: self.last_due_ns.load(Relaxed),
            gave_up: self.gave_up.load(Relaxed),
            latencies,
            served,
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
