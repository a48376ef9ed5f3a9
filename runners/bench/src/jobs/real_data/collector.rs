//! Takes in one device's outputs, in feed order: trims, scores, keeps and checks them.

use std::collections::HashMap;
use std::ops::Range;

use accelrig_core::Context;
use accelrig_core::inputs::{Padding, Requests};
use accelrig_core::metrics::{Rule, RuleOptions};
use accelrig_core::model::ModelFile;
use accelrig_core::noise::batch_axis;
use accelrig_feeds::{Dim, FeedWriter, Result, Tensor, TensorSpec};
use accelrig_ffi::{Precision, Slot};

use super::scorer::Scorer;
use crate::jobs::prepared::PreparedModel;
use crate::measure::Samples;
use crate::verify::{Check, Evidence, Failure, Pair, Reference, Spool, Tolerance, is_all_nan, why_vacuous};

/// The axis of each output that may be the batch, going by the names of the padded inputs' dimensions.
pub fn batch_axes(model: &ModelFile, requests: &Requests) -> Vec<Option<usize>> {
    let mut declared = model.declared_inputs();
    declared.retain(|input| requests.is_padded(&input.name));
    let first_dims = declared.iter().filter_map(|input| input.dims.as_ref()?.first());
    let names: Vec<_> = first_dims.filter(|dim| matches!(dim, Dim::Named(_))).collect();
    let axis = |output: &TensorSpec| {
        let Some(dims) = &output.dims else { return Some(0) };
        // Beside a named batch, a first axis of fixed size is something else.
        let first = (names.is_empty() || dims.first()?.fixed().is_none()).then_some(0);
        dims.iter().position(|dim| names.contains(&dim)).or(first)
    };
    model.runnable.outputs.iter().map(axis).collect()
}

pub struct Collector {
    /// Only the first device's outputs can go straight to the file.
    pub writer: Option<FeedWriter>,
    pub scorer: Option<Scorer>,
    /// Keeps the outputs for `--check`, or until those of earlier devices are written.
    pub spool: Option<Spool>,
    pub evidence: Evidence,
    /// The device's.
    pub precision: Option<Precision>,
    names: Vec<String>,
    paddings: HashMap<u64, Padding>,
    batch_axes: Vec<Option<usize>>,
    /// For each output, the number of requests in which it was all NaN.
    all_nan: Vec<u64>,
    untrimmed: Vec<bool>,
    first_shapes: Vec<Vec<usize>>,
    /// For each output, whether it has had one shape so far.
    pub uniform: Vec<bool>,
    /// The feed's requests that have come in.
    seen: Range<u64>,
}

impl Collector {
    /// For the feed's requests in `own`. It writes, scores and keeps nothing yet.
    pub fn new(
        names: Vec<String>,
        batch_axes: Vec<Option<usize>>,
        requests: &Requests,
        own: &Range<u64>,
    ) -> Self {
        Self {
            writer: None,
            scorer: None,
            spool: None,
            precision: None,
            evidence: Evidence::new(&names, &[]),
            paddings: requests.paddings().filter(|(request, _)| own.contains(request)).collect(),
            batch_axes,
            all_nan: vec![0; names.len()],
            untrimmed: vec![false; names.len()],
            first_shapes: Vec::new(),
            uniform: vec![true; names.len()],
            seen: own.start..own.start,
            names,
        }
    }

    pub fn accept(&mut self, slot: &Slot) -> Result<()> {
        let padding = self.paddings.get(&self.seen.end);
        for (index, output) in slot.outputs.iter().enumerate() {
            let trimmed =
                padding.map(|&padding| trim(output, self.batch_axes[index], padding)).transpose()?;
            self.untrimmed[index] |= matches!(trimmed, Some(None));
            let output = trimmed.as_ref().and_then(Option::as_ref).unwrap_or(output);
            self.all_nan[index] += u64::from(is_all_nan(output));
            if self.seen.is_empty() {
                self.first_shapes.push(output.shape().to_vec());
            }
            self.uniform[index] &= self.first_shapes[index] == output.shape();
            if let Some(spool) = &mut self.spool {
                spool.push(output)?;
            }
            if let Some(scorer) = &mut self.scorer {
                scorer.score(index, output, slot.items)?;
            }
            if let Some(writer) = &mut self.writer {
                writer.append(index, output)?;
            }
        }
        self.evidence.add(&slot.outputs, None);
        self.seen.end += 1;
        Ok(())
    }

    pub fn warnings(&self, prepared: &PreparedModel, context: &Context) -> impl Iterator<Item = String> {
        if let Some(Padding { real_rows, batch }) = self.paddings.values().next() {
            context.note(format!("a batch of {real_rows} was padded to {batch}, and its outputs trimmed"));
        }
        let untrimmed = self.names.iter().zip(&self.untrimmed).filter(|(_, untrimmed)| **untrimmed);
        let untrimmed = untrimmed
            .map(|(name, _)| format!("output '{name}' has no batch axis, so the padding is part of it"));
        prepared
            .nan_warnings(self.all_nan.clone(), self.seen.end - self.seen.start)
            .into_iter()
            .chain(untrimmed)
    }

    pub fn append_kept(&mut self, writer: &mut FeedWriter) -> Result<()> {
        let Some(spool) = &mut self.spool else { return Ok(()) };
        let mut outputs = spool.replay()?;
        let mut places = self.seen.clone().flat_map(|_| 0..self.names.len());
        places.try_for_each(|index| writer.append(index, &outputs.pop()?))
    }

    /// The reference runs the same padded batch, since a quantised row depends on its neighbours.
    /// The padding rows are not judged: they would dilute the real rows' error.
    pub fn check(
        &mut self,
        reference: &Reference,
        flags: &RuleOptions,
        samples: &Samples,
        context: &Context,
    ) -> Result<Check> {
        // A compiled model does not tell whether it was quantised or its weights narrowed.
        let precision = self.precision.filter(|_| reference.has_target_graph());
        let mut tolerance = Tolerance::new(reference, precision, flags, Rule::default());
        let Some(spool) = &mut self.spool else { return Ok(tolerance.empty_check()) };
        let (mut outputs, loaded, mut failed, mut failures) =
            (spool.replay()?, reference.load()?, 0, Vec::new());
        // For each output, in how many requests it matched to no purpose, and why.
        let mut vacuous = vec![(0, ""); self.names.len()];
        for request in self.seen.clone() {
            context.check_cancelled()?;
            let (inputs, padding) = (samples.inputs(request)?, self.paddings.get(&request));
            let trimmed =
                |index: usize, whole: &Tensor| trim(whole, self.batch_axes[index], *padding?).ok()?;
            let mut sides = Vec::new();
            for (index, expected) in loaded.run(&inputs)?.into_iter().enumerate() {
                let actual = outputs.pop()?;
                let items = expected.as_ref().and_then(|it| {
                    self.batch_axes[index].filter(|&axis| axis > 0).or(batch_axis(&inputs, it))
                });
                sides.extend(expected.map(|it| (index, items, trimmed(index, &it).unwrap_or(it), actual)));
            }
            let pairs = sides.iter().map(|(output, items, expected, actual)| Pair {
                output: *output,
                sides: [expected, actual],
                items: *items,
            });
            let doubtful = Vec::from_iter(pairs.filter(|&it| tolerance.judge(it).failure.is_some()));
            for (output, _, expected, _) in &sides {
                let has_matched = |_: &&str| doubtful.iter().all(|pair| pair.output != *output);
                if let Some(reason) = why_vacuous(&inputs, expected).filter(has_matched) {
                    vacuous[*output] = (vacuous[*output].0 + 1, reason);
                }
            }
            if doubtful.is_empty() {
                continue;
            }
            for (pair, reason) in doubtful.iter().zip(tolerance.settle(&inputs, &doubtful, &trimmed)?) {
                failed += u64::from(reason.is_some());
                failures.extend(reason.map(|reason| Failure {
                    request,
                    output: self.names[pair.output].clone(),
                    reason,
                }));
                failures.truncate(Check::MOST_LISTED);
            }
        }
        Ok(self.conclude(Check { failed, failures, ..tolerance.empty_check() }, &vacuous))
    }

    /// A vacuous match is not counted as compared.
    fn conclude(&self, mut check: Check, vacuous: &[(u64, &str)]) -> Check {
        let (outputs, requests) = (self.names.iter().zip(vacuous), self.seen.end - self.seen.start);
        for (name, (_, reason)) in outputs.clone().filter(|(_, (count, _))| *count == requests) {
            check.leave_unchecked(name, reason);
        }
        let check = self.evidence.conclude(check);
        let counted =
            outputs.filter(|(name, _)| !check.unchecked.contains(name)).map(|(_, (count, _))| count);
        Check { compared: check.compared.saturating_sub(counted.sum()), ..check }.concluded()
    }
}

/// The output without its padding rows; `None` if `axis` is not the batch after all.
fn trim(output: &Tensor, axis: Option<usize>, padding: Padding) -> Result<Option<Tensor>> {
    let Some(axis) = axis.filter(|&axis| output.shape().get(axis) == Some(&padding.batch)) else {
        return Ok(None);
    };
    let mut shape = output.shape().to_vec();
    shape[axis] = padding.real_rows;
    let row = shape[axis + 1..].iter().product::<usize>() * output.dtype().size();
    let blocks = output.bytes().chunks((row * padding.batch).max(1));
    let kept: Vec<_> = blocks.map(|block| &block[..row * padding.real_rows]).collect();
    Tensor::from_bytes(output.dtype(), &shape, &kept.concat()).map(Some)
}
