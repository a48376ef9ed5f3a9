//! Reads one input's stored requests.

use accelrig_feeds::{Result, StoredTensor, Tensor, TensorReader, TensorSpec};

use super::split::{Run, split};
use crate::Context;

/// A request whose batch was filled up by repeating its last row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    pub real_rows: usize,
    pub batch: usize,
}

/// The stored requests of one input.
pub struct Runs {
    runs: Vec<Run>,
    /// The number of requests up to the end of each run.
    ends: Vec<u64>,
    open: Option<(usize, TensorReader)>,
    /// Holds a request that is stored in another type.
    unconverted: Tensor,
}

impl Runs {
    pub fn new(
        input: &TensorSpec,
        parts: Vec<StoredTensor>,
        counted: bool,
        context: &Context,
    ) -> Result<Self> {
        if let Some(other) = parts.iter().find(|part| part.dtype() != input.dtype) {
            let (path, found) = (other.path().display(), other.dtype());
            context.note(format!("{path}: converting {found} to {} for input '{}'", input.dtype, input.name));
        }
        let mut runs =
            parts.into_iter().map(|part| split(part, input, counted)).collect::<Result<Vec<_>>>()?;
        runs.retain(|run| run.count > 0);
        let ends = runs.iter().scan(0_u64, |total, run| {
            *total = total.saturating_add(run.count);
            Some(*total)
        });
        Ok(Self { ends: ends.collect(), runs, open: None, unconverted: Tensor::empty(input.dtype) })
    }

    pub fn count(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().zip(&self.ends).map(|(run, end)| end - run.count)
    }

    fn position(&self, request: u64) -> usize {
        self.ends.partition_point(|&end| end <= request)
    }

    pub fn shape(&self, request: u64) -> &[usize] {
        &self.runs[self.position(request)].shape
    }

    pub fn padding(&self, request: u64) -> Option<Padding> {
        let position = self.position(request);
        let run = &self.runs[position];
        let real_rows = run.last_rows.filter(|_| request + 1 == self.ends[position])?;
        Some(Padding { real_rows, batch: run.shape[0] })
    }

    pub fn padded_requests(&self) -> impl Iterator<Item = (u64, Padding)> {
        self.ends.iter().filter_map(|end| Some((end - 1, self.padding(end - 1)?)))
    }

    pub fn read(&mut self, request: u64, input: &TensorSpec, tensor: &mut Tensor) -> Result<()> {
        let (position, padding) = (self.position(request), self.padding(request));
        let run = &self.runs[position];
        let reader = match &mut self.open {
            Some((open, reader)) if *open == position => reader,
            closed => &mut closed.insert((position, run.stored.reader()?)).1,
        };
        let converting = run.stored.dtype() != input.dtype;
        let target = if converting { &mut self.unconverted } else { &mut *tensor };
        target.reset(run.stored.dtype(), &run.shape)?;
        let first_element = (request - (self.ends[position] - run.count)) as usize * target.len();
        let bytes = target.bytes_mut();
        match padding {
            None => reader.read_at(first_element, bytes)?,
            Some(Padding { real_rows, batch }) => {
                // A real row is valid input, which zeros may not be.
                let row = bytes.len() / batch;
                reader.read_at(first_element, &mut bytes[..real_rows * row])?;
                (real_rows..batch)
                    .for_each(|to| bytes.copy_within((real_rows - 1) * row..real_rows * row, to * row));
            }
        }
        if converting {
            let place = || format!("{}, request {request}", run.stored.path().display());
            self.unconverted.cast_into(input.dtype, tensor).map_err(|error| error.context(place()))?;
        }
        Ok(())
    }
}
