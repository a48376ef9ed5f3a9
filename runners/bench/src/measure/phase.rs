//! The state of one warm-up or measurement, shared by the threads that feed, record and watch it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use accelrig_ffi::{Slot, now_ns};
use crossbeam_utils::CachePadded;

use super::histogram::Writers;
use super::pacer::{Pacer, wait_until};
use super::recorder::Recorder;
use super::request_log::RequestLog;
use super::{Ending, Limit, Plan, Samples};
use crate::load::Ticket;
use crate::verify::Verifier;

pub struct Phase {
    pub limit: Limit,
    pub recorder: CachePadded<Recorder>,
    pub pacer: Option<Pacer>,
    pub log: Option<RequestLog>,
    verifier: Option<Arc<Verifier>>,
    samples: Arc<Samples>,
    next_id: CachePadded<AtomicU64>,
    began_at: OnceLock<u64>,
    first_service_ns: OnceLock<u64>,
    /// When each slot was handed over; 0 while the device does not owe it.
    outstanding: Box<[AtomicU64]>,
    stopped: AtomicBool,
    early_ending: OnceLock<Ending>,
}

impl Phase {
    pub fn new(plan: &Plan, samples: Arc<Samples>, writers: Writers) -> Self {
        Self {
            limit: plan.limit,
            pacer: plan.load.as_ref().map(|load| Pacer::new(load, plan)),
            log: plan.keep_requests.then(RequestLog::new),
            verifier: plan.verifier.clone(),
            recorder: CachePadded::new(Recorder::new(writers)),
            samples,
            next_id: CachePadded::default(),
            began_at: OnceLock::new(),
            first_service_ns: OnceLock::new(),
            outstanding: (0..plan.inflight).map(|_| AtomicU64::new(0)).collect(),
            stopped: AtomicBool::new(false),
            early_ending: OnceLock::new(),
        }
    }

    /// Puts the next request into the slot and starts its clock; false if the phase has no more.
    /// `just_now` is a reading of the clock from the last few instructions, which saves taking another.
    #[inline]
    pub fn issue(&self, slot: &mut Slot, just_now: Option<u64>) -> bool {
        if self.stopped.load(Relaxed) {
            return false;
        }
        slot.id = self.next_id.fetch_add(1, Relaxed);
        if matches!(self.limit, Limit::Requests(count) if slot.id >= count) {
            return false;
        }
        let count = self.samples.batch_size().unwrap_or(1);
        let now = match self.samples.fill(slot, Ticket::in_turn(slot.id, count)) {
            Ok(copied) => just_now.filter(|_| !copied).unwrap_or_else(now_ns),
            Err(error) => {
                self.end(Ending::Aborted(error));
                return false;
            }
        };
        let began_at = *self.began_at.get_or_init(|| now);
        if matches!(self.limit, Limit::Time(time) if now.saturating_sub(began_at) >= time.as_nanos() as u64) {
            return false;
        }
        slot.handed_at = now;
        self.outstanding[slot.index].store(now, Relaxed);
        true
    }

    /// Like [`issue`](Self::issue) for an open loop, where the clock starts when the request is due. Also false
    /// if none is due yet and the caller may not wait. Until `room_at`, the device could not have taken it.
    #[inline]
    pub fn issue_when_due(&self, slot: &mut Slot, room_at: u64, may_wait: bool) -> bool {
        self.try_issue_when_due(slot, room_at, may_wait).is_some()
    }

    #[inline]
    fn try_issue_when_due(&self, slot: &mut Slot, room_at: u64, may_wait: bool) -> Option<()> {
        let pacer = self.pacer.as_ref()?;
        let mut batcher = pacer.turn(may_wait)?;
        let ready_ns = batcher.ready_at()?;
        if !may_wait && now_ns() < self.began_at()?.saturating_add(ready_ns) {
            return None;
        }
        slot.id = self.next_id.fetch_add(1, Relaxed);
        let fill = |slot: &mut Slot, ticket| {
            self.samples.fill(slot, ticket).map_err(|error| self.end(Ending::Aborted(error))).ok()
        };
        // What a batch holds is known only when it leaves, so putting it together is part of its wait.
        let is_batch = self.samples.batch_size().is_some();
        if !is_batch {
            fill(slot, Ticket { round: pacer.round, ..Ticket::in_turn(slot.id, 1) })?;
        }
        let began_at = *self.began_at.get_or_init(now_ns);
        let ready_at = began_at.saturating_add(ready_ns);
        let now = wait_until(ready_at, &self.stopped)?;
        let Some(ticket) = pacer.send(&mut batcher, slot, began_at, [ready_at, room_at], now) else {
            self.stopped.store(true, Relaxed);
            return None;
        };
        drop(batcher);
        if is_batch {
            fill(slot, ticket)?;
        }
        self.outstanding[slot.index].store(now, Relaxed);
        Some(())
    }

    #[inline]
    pub fn record(&self, slot: &Slot) {
        self.outstanding[slot.index].store(0, Relaxed);
        if let Some(error) = &slot.error {
            self.recorder.record_failure();
            return self
                .end(Ending::RequestFailed(error.clone().context(format!("request {} failed", slot.id))));
        }
        match &self.pacer {
            None => self.recorder.record_from(slot.handed_at, slot.items, slot),
            Some(pacer) => pacer.record(&self.recorder, slot),
        }
        if self.samples.has_padding {
            self.recorder.record_batch(slot, self.samples.anchor);
        }
        if let Some(log) = &self.log {
            log.record(slot);
        }
        if slot.id == 0 {
            let _ = self.first_service_ns.set(slot.finished_at.saturating_sub(slot.started_at));
        }
        if let Some(verifier) = &self.verifier {
            verifier.check(slot);
        }
    }

    /// Issues no further request. The first reason given is the one reported.
    #[cold]
    pub fn end(&self, ending: Ending) {
        let _ = self.early_ending.set(ending);
        self.stopped.store(true, Relaxed);
    }

    pub fn ending(&self) -> Ending {
        self.early_ending.get().cloned().unwrap_or(Ending::Complete)
    }

    pub fn began_at(&self) -> Option<u64> {
        self.began_at.get().copied()
    }

    pub fn first_service_ns(&self) -> Option<u64> {
        self.first_service_ns.get().copied()
    }

    /// When the request that the device has owed longest was handed over.
    pub fn oldest_outstanding(&self) -> Option<u64> {
        self.outstanding.iter().map(|handed_at| handed_at.load(Relaxed)).filter(|&at| at > 0).min()
    }
}
