//! The times of the first requests of a run, one by one, for a trace.

use std::sync::{Mutex, PoisonError};

use accelrig_ffi::Slot;

const MOST_REQUESTS: usize = 10_000;

/// On the clock of [`accelrig_ffi::now_ns`].
#[derive(Clone, Copy, Debug)]
pub struct LoggedRequest {
    pub id: u64,
    pub handed_at: u64,
    pub started_at: u64,
    pub finished_at: u64,
}

pub struct RequestLog(Mutex<Vec<LoggedRequest>>);

impl RequestLog {
    pub fn new() -> Self {
        Self(Vec::with_capacity(MOST_REQUESTS).into())
    }

    #[inline]
    pub fn record(&self, slot: &Slot) {
        if slot.id < MOST_REQUESTS as u64 {
            let Slot { id, handed_at, started_at, finished_at, .. } = *slot;
            let request = LoggedRequest { id, handed_at, started_at, finished_at };
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(request);
        }
    }

    pub fn take(&self) -> Vec<LoggedRequest> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
