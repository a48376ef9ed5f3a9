//! Comparing tensors that stay in their files.

use std::ops::Range;
use std::{panic, thread};

use accelrig_feeds::{Error, Result, StoredTensor, Tensor};

use super::block::{BLOCK, Elements};
use super::divergence::Divergence;
use super::pass::Pass;
use super::{Metrics, Options, kernels};

/// Elements per read: few system calls, and still in the cache when they are summed.
const CHUNK: usize = 24 * BLOCK;

/// From this many elements on, a second thread takes the second half. The split does not depend on the
/// number of cores, so neither does the rounding.
const SPLIT_FROM: usize = 1 << 22;

/// Like [`measure`](super::measure), in memory that does not grow with the tensors.
pub fn measure_stored(reference: &StoredTensor, target: &StoredTensor, options: &Options) -> Result<Metrics> {
    measure_in_parts(reference, target, options, reference.len() >= SPLIT_FROM)
}

pub(super) fn measure_in_parts(
    reference: &StoredTensor,
    target: &StoredTensor,
    options: &Options,
    split: bool,
) -> Result<Metrics> {
    let len = reference.len();
    if len != target.len() {
        let (ours, theirs) = (reference.shape(), target.shape());
        return Err(Error::input(format!("cannot compare a {ours:?} tensor with a {theirs:?} tensor")));
    }
    let kernels = kernels::fastest();
    let fresh = Pass::new(kernels, [reference.dtype(), target.dtype()], reference.shape(), options);
    let pass_over = |range: Range<usize>| -> Result<Pass> {
        let mut pass = fresh.clone();
        for_each_chunk(reference, target, range, |first, reference, target| {
            pass.add(first, reference, target)
        })?;
        Ok(pass)
    };
    let middle = (len / 2).next_multiple_of(fresh.granularity());
    let pass = if split && middle < len {
        thread::scope(|scope| -> Result<Pass> {
            let helper = thread::Builder::new().spawn_scoped(scope, || pass_over(middle..len));
            let mut pass = pass_over(0..middle)?;
            pass.append(&match helper {
                Ok(helper) => helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?,
                Err(_) => pass_over(middle..len)?,
            });
            Ok(pass)
        })?
    } else {
        pass_over(0..len)?
    };
    let mut metrics = pass.metrics();
    if options.kl_divergence {
        let mut divergence = Divergence::new(kernels, pass.ranges());
        for_each_chunk(reference, target, 0..len, |_, reference, target| divergence.add(reference, target))?;
        metrics.kl_divergence = Some(divergence.value());
    }
    Ok(metrics)
}

fn for_each_chunk(
    reference: &StoredTensor,
    target: &StoredTensor,
    range: Range<usize>,
    mut visit: impl FnMut(usize, Elements, Elements),
) -> Result<()> {
    let mut readers = [reference.reader()?, target.reader()?];
    let mut chunks = [Tensor::empty(reference.dtype()), Tensor::empty(target.dtype())];
    for first in range.clone().step_by(CHUNK) {
        for (reader, chunk) in readers.iter_mut().zip(&mut chunks) {
            chunk.reset(chunk.dtype(), &[CHUNK.min(range.end - first)])?;
            reader.read_at(first, chunk.bytes_mut())?;
        }
        visit(first, Elements::of(&chunks[0]), Elements::of(&chunks[1]));
    }
    Ok(())
}
