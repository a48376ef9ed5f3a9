//! Takes in one device's outputs, in feed order: trims, scores and keeps them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::inputs::{Padding, Requests, Sample, SampleMap};
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Dim, FeedWriter, FileNames, Result, StagedFolder, Tensor, TensorSpec};
use accelrig_ffi::{Precision, Slot};

use super::scorer::Scorer;
use crate::jobs::prepared::PreparedModel;
use crate::verify::{Evidence, Spool, is_all_nan};

/// The axis of each output that may be the batch, going by the names of the dimensions that samples are gathered on.
pub fn batch_axes(model: &ModelFile, requests: &Requests) -> Vec<Option<usize>> {
    let declared = model.declared_inputs();
    let gathered =
        declared.iter().filter_map(|input| input.dims.as_ref()?.get(requests.gathered_axis(&input.name)?));
    let names: Vec<_> = gathered.filter(|dim| matches!(dim, Dim::Named(_))).collect();
    let axis = |output: &TensorSpec| {
        let Some(dims) = &output.dims else { return Some(0) };
        // Beside a named batch, a first axis of fixed size is something else.
        let first = (names.is_empty() || dims.first()?.fixed().is_none()).then_some(0);
        dims.iter().position(|dim| names.contains(&dim)).or(first)
    };
    model.runnable.outputs.iter().map(axis).collect()
}

/// Which rows of the outputs belong to whom.
pub struct Layout {
    pub names: Vec<String>,
    pub samples: Option<Arc<SampleMap>>,
    pub batch_axes: Vec<Option<usize>>,
    paddings: HashMap<u64, Padding>,
}

impl Layout {
    /// `whole` without its padding rows; `None` if it has none, or no batch axis.
    pub fn trimmed(&self, request: u64, output: usize, whole: &Tensor) -> Option<Tensor> {
        let (padding, axis) = (self.paddings.get(&request)?, self.batch_axes[output]?);
        whole.rows(axis, 0..padding.real_rows).ok().filter(|_| whole.shape()[axis] == padding.batch)
    }

    /// What belongs to `sample` of a trimmed output, which `all` share; `None` if it has no batch axis.
    pub fn part<'a>(
        &self,
        sample: &Sample,
        all: &[Sample],
        output: usize,
        whole: &'a Tensor,
    ) -> Option<Cow<'a, Tensor>> {
        let Some(rows) = sample.rows.clone() else { return Some(Cow::Borrowed(whole)) };
        let axis = self.batch_axes[output]
            .filter(|&axis| whole.shape().get(axis) == Some(&(all.len() * rows.len())))?;
        whole.rows(axis, rows).ok().map(Cow::Owned)
    }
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
    pub layout: Layout,
    /// For each output, the number of requests in which it was all NaN.
    all_nan: Vec<u64>,
    untrimmed: Vec<bool>,
    first_shapes: Vec<Vec<usize>>,
    /// For each output, whether it has had one shape so far.
    pub uniform: Vec<bool>,
    /// The feed's requests that have come in.
    pub seen: Range<u64>,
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
            all_nan: vec![0; names.len()],
            untrimmed: vec![false; names.len()],
            first_shapes: Vec::new(),
            uniform: vec![true; names.len()],
            seen: own.start..own.start,
            layout: Layout {
                names,
                samples: requests.samples().cloned(),
                batch_axes,
                paddings: requests.paddings().filter(|(request, _)| own.contains(request)).collect(),
            },
        }
    }

    pub fn accept(&mut self, slot: &Slot) -> Result<()> {
        let is_padded = self.layout.paddings.contains_key(&self.seen.end);
        for (index, output) in slot.outputs.iter().enumerate() {
            let trimmed = self.layout.trimmed(self.seen.end, index, output);
            self.untrimmed[index] |= is_padded && trimmed.is_none();
            let output = trimmed.as_ref().unwrap_or(output);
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
        if let Some(Padding { real_rows, batch }) = self.layout.paddings.values().next() {
            context.note(format!("a batch of {real_rows} was padded to {batch}, and its outputs trimmed"));
        }
        let untrimmed = self.layout.names.iter().zip(&self.untrimmed).filter(|(_, untrimmed)| **untrimmed);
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
        let mut places = self.seen.clone().flat_map(|_| 0..self.layout.names.len());
        places.try_for_each(|index| writer.append(index, &outputs.pop()?))
    }

    /// Writes what was kept as a file for each sample and output.
    pub fn write_files(&mut self, folder: &StagedFolder, context: &Context) -> Result<()> {
        let (Some(spool), layout) = (&mut self.spool, &self.layout) else { return Ok(()) };
        let (mut outputs, mut stems) = (spool.replay()?, FileNames::default());
        let ending = |name: &String| {
            if layout.names.len() > 1 { format!(".{}.npy", stems.stem_for(name)) } else { ".npy".into() }
        };
        let endings = Vec::from_iter(layout.names.iter().map(ending));
        for request in self.seen.clone() {
            context.check_cancelled()?;
            let samples = layout.samples.as_ref().map_or(Vec::new(), |it| it.samples_in(request));
            for (output, ending) in endings.iter().enumerate() {
                let whole = outputs.pop()?;
                let part = |sample| {
                    Some((
                        layout.samples.as_ref()?.stem(sample),
                        layout.part(sample, &samples, output, &whole)?,
                    ))
                };
                let parts = samples.iter().map(part).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
                for (mut stem, part) in parts
                    .unwrap_or_else(|| vec![(format!("request_{request}").into(), Cow::Borrowed(&whole))])
                {
                    stem.as_mut_os_string().push(ending);
                    folder.add_npy(&stem, &part)?;
                }
            }
        }
        Ok(())
    }
}
