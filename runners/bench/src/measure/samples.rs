//! What goes into a slot for each request.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Slot;

use crate::load::{Size, Ticket, Workload, padding_of};

/// A benchmark holds a feed up to this size in memory, so that the disk is not part of the measurement.
const MOST_BYTES_HELD: usize = 1 << 30;

pub struct Samples {
    requests: Mutex<Requests>,
    /// The input whose rows are the items.
    pub(super) anchor: usize,
    pub(super) has_padding: bool,
    /// The feed's request that is sent first.
    first: u64,
    /// Its inputs, if it is not the feed's first: each slot would otherwise decompress its way there.
    first_inputs: OnceLock<Result<Vec<Tensor>>>,
    mode: Mode,
}

enum Mode {
    /// Each slot keeps a sample of its own, and nothing is copied during the run.
    Resident,
    Held(Workload),
    /// Read from the feed as they are needed.
    Streamed,
}

/// How many of the first `count` requests can be held in memory.
pub fn most_held(requests: &Requests, count: u64) -> Result<u64> {
    const BOOKKEEPING_BYTES: usize = 512;
    let mut bytes = 0_usize;
    for request in 0..count {
        bytes = bytes.saturating_add(requests.bytes(request)?).saturating_add(BOOKKEEPING_BYTES);
        if bytes > MOST_BYTES_HELD {
            return Ok(request);
        }
    }
    Ok(count)
}

impl Samples {
    fn new(requests: Requests, anchor: usize, first: u64, mode: Mode) -> Self {
        let has_padding = match &mode {
            Mode::Held(workload) => workload.has_padding(),
            _ => requests.paddings().next().is_some(),
        };
        Self {
            requests: Mutex::new(requests),
            anchor,
            has_padding,
            first,
            first_inputs: OnceLock::new(),
            mode,
        }
    }

    /// Every sample in order from request `first` on, read as it is needed. Each device needs its own: going
    /// back in a compressed feed decompresses it again.
    pub fn streamed(requests: Requests, anchor: usize, first: u64) -> Self {
        Self::new(requests, anchor, first, Mode::Streamed)
    }

    /// Puts the reader just before the first request, so that getting there is not measured.
    pub fn rewind(&self) -> Result<()> {
        self.first.checked_sub(1).map_or(Ok(()), |before| self.inputs(before).map(drop))
    }

    /// For a benchmark that runs at most `needed` requests.
    pub fn cycled(mut requests: Requests, anchor: usize, needed: u64, context: &Context) -> Result<Self> {
        let mode = match requests.distinct().filter(|&count| count > 1).map(|count| count.min(needed)) {
            None => Mode::Resident,
            Some(count) if most_held(&requests, count)? == count => {
                Mode::Held(Workload::read(&mut requests, anchor, 0..count)?)
            }
            Some(_) => {
                context.note("the feed is over 1 GiB, so it is read during the run, as part of the overhead");
                Mode::Streamed
            }
        };
        Ok(Self::new(requests, anchor, 0, mode))
    }

    /// Cycles through the `drawn` samples, made-up ones too: request `n` holds `drawn[n % drawn.len()]`.
    pub fn pooled(mut requests: Requests, anchor: usize, drawn: &[u64]) -> Result<Self> {
        let workload = Workload::read(&mut requests, anchor, drawn.iter().copied())?;
        Ok(Self::held(requests, anchor, workload))
    }

    pub fn held(requests: Requests, anchor: usize, workload: Workload) -> Self {
        Self::new(requests, anchor, 0, Mode::Held(workload))
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn workload(&self) -> Option<&Workload> {
        if let Mode::Held(workload) = &self.mode { Some(workload) } else { None }
    }

    /// The most items in a request, if requests are put together from single ones.
    #[inline]
    pub fn batch_size(&self) -> Option<usize> {
        Some(self.workload()?.batches.as_ref()?.size)
    }

    /// The same for all requests, unless the samples are held.
    pub fn size(&self, ticket: Ticket) -> Size {
        self.workload().map_or(Size { rows: 1, length: 1 }, |workload| workload.size(ticket))
    }

    /// Over the whole feed, and 1 where single items arrive.
    pub fn items_per_arrival(&self) -> Result<f64> {
        self.workload()
            .map_or_else(|| Ok(self.requests().items(0, self.anchor)? as f64), |it| Ok(it.mean_items()))
    }

    /// The inputs of one of the feed's requests, padding included.
    pub fn inputs(&self, request: u64) -> Result<Vec<Tensor>> {
        self.requests().sample(request)
    }

    pub(super) fn new_slot(&self, index: usize) -> Result<Box<Slot>> {
        if let Some(workload) = self.workload() {
            let mut slot = workload.batch(0)?;
            slot.index = index;
            return Ok(slot);
        }
        let mut requests = self.requests();
        // From a feed, the first sample: a later one may be past what was asked for.
        let request = if requests.count().is_some() { self.first } else { index as u64 };
        let inputs = match self.first {
            0 => requests.sample(request),
            _ => self.first_inputs.get_or_init(|| requests.sample(request)).clone(),
        };
        let mut slot = Slot::new(index, inputs?);
        self.count_items(&requests, request, &mut slot).map(|()| slot)
    }

    fn count_items(&self, requests: &Requests, request: u64, slot: &mut Slot) -> Result<()> {
        slot.items = requests.items(request, self.anchor)?;
        slot.padding = padding_of(requests, self.anchor, &slot.inputs, slot.items);
        Ok(())
    }

    /// Returns whether there was anything to copy.
    #[inline]
    pub(super) fn fill(&self, slot: &mut Slot, ticket: Ticket) -> Result<bool> {
        match &self.mode {
            Mode::Resident => return Ok(false),
            Mode::Held(workload) => workload.fill(slot, ticket)?,
            Mode::Streamed => {
                let (mut requests, request) = (self.requests(), self.first + ticket.request);
                let request = requests.count().map_or(request, |count| request % count);
                requests.fill(request, &mut slot.inputs)?;
                self.count_items(&requests, request, slot)?;
            }
        }
        Ok(true)
    }
}
