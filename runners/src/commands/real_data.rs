//! real-data: every sample of a feed through the queues, and the outputs to a file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use accelrig_feeds::{Dim, Error, FeedWriter, Result, Tensor, TensorSpec};
use accelrig_ffi::Slot;

use super::accuracy::Scorer;
use super::session::{Session, check_outputs, is_all_nan};
use crate::cli::{RealDataArgs, requests_or_num};
use crate::console;
use crate::inputs::{Labels, Padding, Requests, Unfed, files_named};
use crate::measure::{Ending, Feeding, Limit, Samples};
use crate::model::{ModelFile, is_model_part};
use crate::process::Exit;

pub fn run(args: &RealDataArgs) -> Result<Exit> {
    let asked = requests_or_num(args.requests)?;
    let (parts, feeds): (Vec<_>, Vec<_>) =
        args.feeds.iter().cloned().partition(|it| is_model_part(it.as_ref()));
    let model_files: Vec<_> =
        [args.model.clone()].into_iter().chain(parts.into_iter().map(PathBuf::from)).collect();
    let model = ModelFile::open(&model_files)?;
    let inputs = [model_files, model.side_files(), files_named(&feeds), Vec::from_iter(args.labels.clone())];
    check_outputs(&args.run, args.output.as_ref(), inputs.concat())?;

    let requests = Requests::new(&model, &args.run.inputs, &feeds, Unfed::Refuse)?;
    let count = match (asked, requests.count()) {
        (Some(asked), Some(held)) if asked > held => {
            let source = if args.requests.is_some() { "-n" } else { "NUM" };
            return Err(Error::input(format!(
                "{source} asks for {asked} requests, but the feed holds {held}"
            )));
        }
        _ => asked.or(requests.count()).unwrap_or(1),
    };
    let labels = args.labels.as_deref().map(Labels::read).transpose()?;
    let names: Vec<_> = model.runnable.outputs.iter().map(|output| output.name.clone()).collect();
    let writer = args.output.as_ref().map(|path| FeedWriter::create(path, &names)).transpose()?;
    let batch_axes = batch_axes(&model, &requests);

    let session = Session::load(model, &requests, &args.run, Feeding::Queues, Limit::Requests(count))?;
    let scorer = labels.map(|labels| Scorer::new(labels, &requests, session.anchor, count, &session.outputs));
    let collector = Arc::new(Mutex::new(Collector {
        writer,
        scorer: scorer.transpose()?,
        paddings: requests.paddings().filter(|(request, _)| *request < count).collect(),
        batch_axes,
        all_nan: vec![0; names.len()],
        untrimmed: vec![false; names.len()],
        seen: 0,
    }));
    let shared = collector.clone();
    let sink =
        Box::new(move |slot: &Slot| shared.lock().unwrap_or_else(PoisonError::into_inner).accept(slot));
    let samples = Samples::streamed(requests, session.anchor);
    let mut finished = session.measure(samples, Some(sink))?;

    let mut collector = collector.lock().unwrap_or_else(PoisonError::into_inner);
    finished.warn_of_nan(collector.all_nan.clone(), collector.seen);
    for (name, _) in names.iter().zip(&collector.untrimmed).filter(|(_, untrimmed)| **untrimmed) {
        finished
            .report
            .warnings
            .push(format!("output '{name}' has no batch axis, so the padding is part of it"));
    }
    if let Some(padding) = collector.paddings.values().next() {
        let Padding { real_rows, batch } = padding;
        console::note(format!("a batch of {real_rows} was padded to {batch}, and its outputs trimmed"));
    }
    finished.report.accuracy = collector.scorer.as_ref().and_then(Scorer::result);
    if let Some((writer, path)) = collector.writer.take().zip(args.output.as_ref()) {
        if !matches!(finished.measurement.ending, Ending::Complete) {
            console::note(format!("{} was not written, because the run did not finish", path.display()));
        } else if let Err(error) = writer.finish() {
            finished.fail(error);
        }
    }
    finished.publish()
}

/// The axis of each output that may be the batch, going by the names of the padded inputs' dimensions.
fn batch_axes(model: &ModelFile, requests: &Requests) -> Vec<Option<usize>> {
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

struct Collector {
    writer: Option<FeedWriter>,
    scorer: Option<Scorer>,
    paddings: HashMap<u64, Padding>,
    batch_axes: Vec<Option<usize>>,
    /// For each output, the number of requests in which it was all NaN.
    all_nan: Vec<u64>,
    untrimmed: Vec<bool>,
    seen: u64,
}

impl Collector {
    fn accept(&mut self, slot: &Slot) -> Result<()> {
        let padding = self.paddings.get(&slot.id);
        for (index, output) in slot.outputs.iter().enumerate() {
            let trimmed =
                padding.map(|&padding| trim(output, self.batch_axes[index], padding)).transpose()?;
            self.untrimmed[index] |= matches!(trimmed, Some(None));
            let output = trimmed.as_ref().and_then(Option::as_ref).unwrap_or(output);
            self.all_nan[index] += u64::from(is_all_nan(output));
            if let Some(scorer) = &mut self.scorer {
                scorer.score(index, output, slot.items)?;
            }
            if let Some(writer) = &mut self.writer {
                writer.append(index, output)?;
            }
        }
        self.seen += 1;
        Ok(())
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
