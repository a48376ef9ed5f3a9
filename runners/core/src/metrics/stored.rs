//! Comparing tensors that stay in their files.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

use accelrig_feeds::{Error, Result, StoredTensor, Tensor, TensorReader};

use super::block::BLOCK;
use super::divergence::Divergence;
use super::elements::Elements;
use super::pass::Pass;
use super::{Metrics, Options, kernels};

/// Elements per read: few system calls, and still in the cache when they are summed.
const CHUNK: usize = 24 * BLOCK;

/// From this many elements on, two threads share the work. It is cut into pieces, since one core is often
/// slower than the other. The cuts do not depend on the cores, so neither does the rounding.
const SPLIT_FROM: usize = 1 << 22;
const PIECES: usize = 64;

/// Like [`measure`](super::measure), in memory that does not grow with the tensors.
pub fn measure_stored(reference: &StoredTensor, target: &StoredTensor, options: &Options) -> Result<Metrics> {
    let is_shared = reference.len() >= SPLIT_FROM && reference.is_divisible() && target.is_divisible();
    measure_in_parts(reference, target, options, if is_shared { PIECES } else { 1 })
}

pub(super) fn measure_in_parts(
    reference: &StoredTensor,
    target: &StoredTensor,
    options: &Options,
    pieces: usize,
) -> Result<Metrics> {
    let len = reference.len();
    if len != target.len() {
        let (ours, theirs) = (reference.shape(), target.shape());
        return Err(Error::input(format!("cannot compare a {ours:?} tensor with a {theirs:?} tensor")));
    }
    let kernels = kernels::fastest();
    let fresh = Pass::new(kernels, [reference.dtype(), target.dtype()], reference.shape(), options);
    let piece_len = len.div_ceil(pieces).max(1).next_multiple_of(fresh.granularity());
    let next_first = AtomicUsize::new(0);
    let work = || -> Result<Vec<(usize, Pass)>> {
        let (mut chunks, mut passes) = (Chunks::open(reference, target)?, Vec::new());
        while let start = next_first.fetch_add(piece_len, Relaxed)
            && start < len
        {
            let mut pass = fresh.clone();
            chunks.visit(start..len.min(start + piece_len), |first, ours, theirs| {
                pass.add(first, ours, theirs)
            })?;
            passes.push((start, pass));
        }
        Ok(passes)
    };
    let mut passes = thread::scope(|scope| -> Result<_> {
        let helper = (piece_len < len).then(|| thread::Builder::new().spawn_scoped(scope, work));
        let mut passes = work()?;
        if let Some(Ok(helper)) = helper {
            passes.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(passes)
    })?;
    passes.sort_by_key(|(start, _)| *start);
    let mut pass = fresh;
    passes.iter().for_each(|(_, later)| pass.append(later));
    let mut metrics = pass.metrics();
    if options.kl_divergence {
        let mut divergence = Divergence::new(kernels, pass.ranges());
        Chunks::open(reference, target)?.visit(0..len, |_, ours, theirs| divergence.add(ours, theirs))?;
        metrics.kl_divergence = Some(divergence.value());
    }
    Ok(metrics)
}

/// A reader and a buffer for each side.
struct Chunks([(TensorReader, Tensor); 2]);

impl Chunks {
    fn open(reference: &StoredTensor, target: &StoredTensor) -> Result<Self> {
        let side = |stored: &StoredTensor| stored.reader().map(|it| (it, Tensor::empty(stored.dtype())));
        Ok(Self([side(reference)?, side(target)?]))
    }

    fn visit(&mut self, range: Range<usize>, mut visit: impl FnMut(usize, Elements, Elements)) -> Result<()> {
        for first in range.clone().step_by(CHUNK) {
            for (reader, chunk) in &mut self.0 {
                chunk.reset(chunk.dtype(), &[CHUNK.min(range.end - first)])?;
                reader.read_at(first, chunk.bytes_mut())?;
            }
            visit(first, Elements::of(&self.0[0].1), Elements::of(&self.0[1].1));
        }
        Ok(())
    }
}
