//! Reads one input's stored requests.

mod read_ahead;
mod sample_files;

use std::collections::BTreeSet;
use std::sync::Arc;

use accelrig_feeds::{DType, Error, Result, StoredTensor, Tensor, TensorReader};
use rayon::prelude::*;

use super::split::Division;
use crate::Context;
use read_ahead::ReadAhead;
use sample_files::Content;
pub use sample_files::{Input, SampleFiles};

/// The headers of this many files are read at a time.
const EXAMINED_AT_ONCE: usize = 256;

/// A request whose batch was filled up by repeating its last row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    pub real_rows: usize,
    pub batch: usize,
}

/// Consecutive requests of one shape.
#[derive(Clone)]
pub struct Run {
    pub division: Division,
    /// Without one, each piece is the file of a sample.
    array: Option<StoredTensor>,
    pub first_sample: usize,
}

/// The stored requests of one input.
pub struct Runs {
    runs: Vec<Run>,
    /// The number of requests up to the end of each run.
    ends: Vec<u64>,
    dtype: DType,
    pub files: Option<Arc<SampleFiles>>,
    open: Option<(usize, TensorReader)>,
    ahead: ReadAhead,
    /// Holds a request that is stored in another type.
    unconverted: Tensor,
}

impl Run {
    /// Whether it is all or a part of one sample, rather than a series of them.
    pub fn is_one_sample(&self) -> bool {
        self.array.is_some()
    }
}

fn note_conversion(found: Option<(&std::path::Path, DType)>, input: &Input, context: &Context) {
    if let Some((path, found)) = found {
        let (path, wanted, name) = (path.display(), input.spec.dtype, &input.spec.name);
        context.note(format!("{path}: converting {found} to {wanted} for input '{name}'"));
    }
}

impl Runs {
    pub fn of_arrays(
        input: &Input,
        parts: Vec<StoredTensor>,
        counted: bool,
        context: &Context,
    ) -> Result<Self> {
        let other = parts.iter().find(|part| part.dtype() != input.spec.dtype);
        note_conversion(other.map(|part| (part.path(), part.dtype())), input, context);
        let run = |part: StoredTensor| {
            Ok(Run {
                division: input.divide(part.path(), part.shape(), counted)?,
                array: Some(part),
                first_sample: 0,
            })
        };
        Ok(Self::new(parts.into_iter().map(run).collect::<Result<_>>()?, input.spec.dtype, None))
    }

    /// Neighbours of one shape share a run, and so a batch.
    pub fn of_files(files: SampleFiles, context: &Context) -> Result<Self> {
        let (mut runs, mut other, dtype) = (Vec::<Run>::new(), None, files.input.spec.dtype);
        for first in (0..files.paths.len()).step_by(EXAMINED_AT_ONCE) {
            context.check_cancelled()?;
            let samples = first..files.paths.len().min(first + EXAMINED_AT_ONCE);
            let contents: Vec<_> =
                samples.clone().into_par_iter().map(|sample| files.examine(sample)).collect();
            for (first_sample, content) in samples.zip(contents) {
                let mut found =
                    |it: DType| other = other.or((it != dtype).then_some((&*files.paths[first_sample], it)));
                match (content?, runs.last_mut().filter(|run| run.array.is_none())) {
                    (Content::Small(stored, division), last) => {
                        found(stored);
                        match last.filter(|run| Division { pieces: 1, ..run.division.clone() } == division) {
                            Some(run) => run.division.pieces += 1,
                            None => runs.push(Run { division, array: None, first_sample }),
                        }
                    }
                    (Content::Arrays(arrays), _) => {
                        runs.extend(arrays.into_iter().map(|(array, division)| {
                            found(array.dtype());
                            Run { division, array: Some(array), first_sample }
                        }))
                    }
                }
            }
        }
        note_conversion(other, &files.input, context);
        Ok(Self::new(runs, dtype, Some(Arc::new(files))))
    }

    fn new(runs: Vec<Run>, dtype: DType, files: Option<Arc<SampleFiles>>) -> Self {
        let (ends, open, ahead) = Default::default();
        let mut new = Self { runs, ends, dtype, files, open, ahead, unconverted: Tensor::empty(dtype) };
        new.recount();
        new
    }

    fn recount(&mut self) {
        self.runs.retain(|run| run.division.requests() > 0);
        let ends = self.runs.iter().scan(0_u64, |total, run| {
            *total = total.saturating_add(run.division.requests());
            Some(*total)
        });
        (self.ends, self.open) = (ends.collect(), None);
    }

    /// Starts a new batch at each of these samples, where another input's shape changes.
    pub fn break_at(&mut self, samples: &BTreeSet<usize>) {
        let parts = self.runs.iter().flat_map(|run| {
            let end = run.first_sample + if run.is_one_sample() { 1 } else { run.division.pieces };
            let starts =
                || std::iter::once(run.first_sample).chain(samples.range(run.first_sample + 1..end).copied());
            starts()
                .zip(starts().skip(1).chain([end]))
                .map(|(first_sample, end)| {
                    let pieces = if run.is_one_sample() { run.division.pieces } else { end - first_sample };
                    Run {
                        division: Division { pieces, ..run.division.clone() },
                        array: run.array.clone(),
                        first_sample,
                    }
                })
                .collect::<Vec<_>>()
        });
        self.runs = parts.collect();
        self.recount();
    }

    /// Makes each row on `axis` a request of its own.
    pub fn split_into_rows(&mut self, axis: usize) -> Result<()> {
        for Run { division, .. } in &mut self.runs {
            match division.shape.get_mut(axis).filter(|_| division.axis == axis) {
                Some(rows) => *rows = 1,
                None => return Err(Error::input("the feed does not divide along the batch axis")),
            }
        }
        self.recount();
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Each run, with its first request.
    pub fn runs(&self) -> impl Iterator<Item = (u64, &Run)> {
        self.runs.iter().zip(&self.ends).map(|(run, end)| (end - run.division.requests(), run))
    }

    fn position(&self, request: u64) -> usize {
        self.ends.partition_point(|&end| end <= request)
    }

    pub fn division(&self, request: u64) -> &Division {
        &self.runs[self.position(request)].division
    }

    pub fn shape(&self, request: u64) -> &[usize] {
        &self.division(request).shape
    }

    pub fn padding(&self, request: u64) -> Option<Padding> {
        let position = self.position(request);
        let division = &self.runs[position].division;
        let real_rows = division.last_rows().filter(|_| request + 1 == self.ends[position])?;
        Some(Padding { real_rows, batch: division.batch() })
    }

    pub fn padded_requests(&self) -> impl Iterator<Item = (u64, Padding)> {
        self.ends.iter().filter_map(|end| Some((end - 1, self.padding(end - 1)?)))
    }

    pub fn read(&mut self, request: u64, tensor: &mut Tensor) -> Result<()> {
        let (position, padding) = (self.position(request), self.padding(request));
        let Run { division, array, first_sample } = &self.runs[position];
        let stored = array.as_ref().map_or(self.dtype, StoredTensor::dtype);
        let target = if stored == self.dtype { &mut *tensor } else { &mut self.unconverted };
        target.reset(stored, &division.shape)?;
        let (batch, size) = (division.batch(), stored.size());
        // A block is all the rows for one index of the axes before theirs.
        let blocks: usize = division.shape.iter().take(division.axis).product();
        let row = target.bytes().len().checked_div(blocks * batch).unwrap_or(0);
        // With one block, the pieces of an array are one piece.
        let piece_rows =
            division.piece_rows * if blocks == 1 && array.is_some() { division.pieces } else { 1 };
        let first_row = (request - (self.ends[position] - division.requests())) as usize * batch;
        let (real_rows, mut done) = (padding.map_or(batch, |it| it.real_rows), 0);
        while done < real_rows && row > 0 {
            let (piece, from) = ((first_row + done) / piece_rows, (first_row + done) % piece_rows);
            let rows = (piece_rows - from).min(real_rows - done);
            for (index, block) in target.bytes_mut().chunks_mut(batch * row).enumerate() {
                let (to, start) = (&mut block[done * row..][..rows * row], (index * piece_rows + from) * row);
                match (array, &self.files) {
                    (Some(array), _) => {
                        let reader = match &mut self.open {
                            Some((open, reader)) if *open == position => reader,
                            closed => &mut closed.insert((position, array.reader()?)).1,
                        };
                        reader.read_at((piece * blocks * piece_rows * row + start) / size, to)?;
                    }
                    (None, Some(files)) => match self.ahead.get(files, first_sample + piece)?.bytes() {
                        bytes if bytes.len() == blocks * piece_rows * row => {
                            to.copy_from_slice(&bytes[start..][..to.len()])
                        }
                        _ => {
                            return Err(Error::in_file(
                                &files.paths[first_sample + piece],
                                "changed while it was in use",
                            ));
                        }
                    },
                    (None, None) => unreachable!("a run without an array is made from files"),
                }
            }
            done += rows;
        }
        // A real row is valid input, which zeros may not be.
        for block in target.bytes_mut().chunks_mut((batch * row).max(1)) {
            (real_rows..batch)
                .for_each(|to| block.copy_within((real_rows - 1) * row..real_rows * row, to * row));
        }
        if let Some(array) = array.as_ref().filter(|_| stored != self.dtype) {
            let place = || format!("{}, request {request}", array.path().display());
            self.unconverted.cast_into(self.dtype, tensor).map_err(|error| error.context(place()))?;
        }
        Ok(())
    }
}
