//! What goes into a slot for each request.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Slot;

/// A benchmark holds a feed up to this size in memory, so that the disk is not part of the measurement.
const MOST_BYTES_HELD: usize = 1 << 30;

pub struct Samples {
    requests: Mutex<Requests>,
    /// The input whose rows are the items.
    anchor: usize,
    /// The feed's request that is sent first.
    first: u64,
    /// Its inputs, if it is not the feed's first: each slot would otherwise decompress its way there.
    first_inputs: OnceLock<Result<Vec<Tensor>>>,
    mode: Mode,
}

enum Mode {
    /// Each slot keeps a sample of its own, and nothing is copied during the run.
    Resident,
    /// Inputs and item count of each sample, copied in turn.
    Held(Vec<(Vec<Tensor>, u64)>),
    /// Read from the feed as they are needed.
    Streamed,
}

impl Samples {
    fn new(requests: Requests, anchor: usize, first: u64, mode: Mode) -> Self {
        Self { requests: Mutex::new(requests), anchor, first, first_inputs: OnceLock::new(), mode }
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
        let mode = match requests.count() {
            None | Some(1) => Mode::Resident,
            Some(count) => hold(&mut requests, anchor, count.min(needed), context)?,
        };
        Ok(Self::new(requests, anchor, 0, mode))
    }

    /// Cycles through the `drawn` samples, made-up ones too: request `n` holds `drawn[n % drawn.len()]`.
    pub fn pooled(mut requests: Requests, anchor: usize, drawn: &[u64]) -> Result<Self> {
        let mode = held(&mut requests, anchor, drawn.iter().copied())?;
        Ok(Self::new(requests, anchor, 0, mode))
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The inputs of one of the feed's requests, padding included.
    pub fn inputs(&self, request: u64) -> Result<Vec<Tensor>> {
        self.requests().sample(request)
    }

    pub(super) fn new_slot(&self, index: usize) -> Result<Box<Slot>> {
        let mut requests = self.requests();
        // From a feed, the first sample: a later one may be past what was asked for.
        let request = if requests.count().is_some() { self.first } else { index as u64 };
        let inputs = match self.first {
            0 => requests.sample(request),
            _ => self.first_inputs.get_or_init(|| requests.sample(request)).clone(),
        };
        let mut slot = Slot::new(index, inputs?);
        slot.items = requests.items(request, self.anchor)?;
        Ok(slot)
    }

    /// Fills the slot for request `slot.id`. Returns whether there was anything to copy.
    #[inline]
    pub(super) fn fill(&self, slot: &mut Slot) -> Result<bool> {
        match &self.mode {
            Mode::Resident => return Ok(false),
            Mode::Held(samples) => {
                let (inputs, items) = &samples[(slot.id % samples.len() as u64) as usize];
                slot.inputs.iter_mut().zip(inputs).try_for_each(|(to, from)| to.copy_from(from))?;
                slot.items = *items;
            }
            Mode::Streamed => {
                let (mut requests, request) = (self.requests(), self.first + slot.id);
                let request = requests.count().map_or(request, |count| request % count);
                requests.fill(request, &mut slot.inputs)?;
                slot.items = requests.items(request, self.anchor)?;
            }
        }
        Ok(true)
    }
}

fn hold(requests: &mut Requests, anchor: usize, count: u64, context: &Context) -> Result<Mode> {
    const BOOKKEEPING_BYTES: usize = 256;
    let mut bytes = 0_usize;
    for request in 0..count {
        bytes = bytes.saturating_add(requests.bytes(request)?).saturating_add(BOOKKEEPING_BYTES);
        if bytes > MOST_BYTES_HELD {
            context.note("the feed is over 1 GiB, so it is read during the run, as part of the overhead");
            return Ok(Mode::Streamed);
        }
    }
    held(requests, anchor, 0..count)
}

fn held(requests: &mut Requests, anchor: usize, drawn: impl Iterator<Item = u64>) -> Result<Mode> {
    // Read in the feed's order, since going back in a compressed feed decompresses it again.
    let mut places = Vec::from_iter(drawn.zip(0_usize..));
    places.sort_unstable();
    let mut samples = vec![(Vec::new(), 0); places.len()];
    for (request, place) in places {
        samples[place] = (requests.sample(request)?, requests.items(request, anchor)?);
    }
    Ok(Mode::Held(samples))
}
