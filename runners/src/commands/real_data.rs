//! real-data: every sample of a feed through the queues, and the outputs to a file.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use accelrig_feeds::{Dim, Error, FeedWriter, Result, Tensor, TensorSpec};
use accelrig_ffi::Slot;

use super::accuracy::Scorer;
use super::session::{self, Place, Shaped, is_all_nan};
use crate::cli::{RealDataArgs, requests_or_num};
use crate::console;
use crate::inputs::{Labels, Padding, Requests, Unfed, files_named};
use crate::measure::{Ending, Feeding, Limit, Rig, Samples};
use crate::model::{ModelFile, is_model_part};
use crate::process::{self, Exit};
use crate::ranks::{Rank, Share, Written};
use crate::report::{Check, Failure, FeedShare};
use crate::verify::{Judge, Reference, Spool};

pub fn run(args: &RealDataArgs) -> Result<Exit> {
    let asked = requests_or_num(args.requests)?;
    let (parts, feeds): (Vec<_>, Vec<_>) =
        args.feeds.iter().cloned().partition(|it| is_model_part(it.as_ref()));
    let model_files: Vec<_> =
        [args.model.clone()].into_iter().chain(parts.into_iter().map(PathBuf::from)).collect();
    let model = session::open_model(&model_files, &args.run)?;
    let others = args.labels.iter().chain(&args.reference).cloned().collect();
    let inputs = [model_files, model.side_files(), files_named(&feeds), others];
    let place = Place::new(&args.run, args.output.as_ref(), inputs.concat())?;
    let [device] = &place.devices[..] else {
        return Err(Error::input(
            "--device: real-data drives one device; for several, start a rank for each with mpirun or srun",
        ));
    };

    let requests = Requests::new(&model, &args.run.inputs, &feeds, Unfed::Refuse)?;
    let share = place.rank.as_ref().map_or(Share::WHOLE, Rank::share);
    let count = count(args, asked, &requests, share)?;
    let own = share.of(count);
    let labels = args.labels.as_deref().map(Labels::read).transpose()?;
    let reference = args.check.then(|| Reference::new(&model, args.reference.as_deref())).transpose()?;
    let names: Vec<_> = model.runnable.outputs.iter().map(|output| output.name.clone()).collect();
    let writer = place.output.as_ref().map(|path| FeedWriter::create(path, &names)).transpose()?;
    let batch_axes = batch_axes(&model, &requests);

    let shaped = Shaped::announce(model, &requests, &args.run)?;
    let plan = session::plan(&args.run, Feeding::Queues, Limit::Requests(own.end - own.start));
    let (device, setting) = shaped.load(device, args.run.streams, &plan)?;
    let scorer = labels
        .map(|it| Scorer::new(it, &requests, shaped.anchor, (own.start, count), &shaped.runnable.outputs));
    let collector = Arc::new(Mutex::new(Collector {
        writer,
        scorer: scorer.transpose()?,
        spool: args.check.then(|| Spool::new(place.output.as_deref())).transpose()?,
        paddings: requests.paddings().filter(|(request, _)| own.contains(request)).collect(),
        batch_axes,
        all_nan: vec![0; names.len()],
        untrimmed: vec![false; names.len()],
        first_shapes: Vec::new(),
        uniform: vec![true; names.len()],
        seen: own.start..own.start,
        names,
    }));
    let shared = collector.clone();
    let sink =
        Box::new(move |slot: &Slot| shared.lock().unwrap_or_else(PoisonError::into_inner).accept(slot));
    let samples = Arc::new(Samples::streamed(requests, shaped.anchor, own.start));
    process::catch_interrupts();
    let mut measured = Rig::warm_up(device.clone(), samples.clone(), &plan)?.measure(&plan, Some(sink));
    let mut report = shaped.report(setting, &*device, &plan, &mut measured);
    drop(device);

    let mut collector = collector.lock().unwrap_or_else(PoisonError::into_inner);
    report.warnings.extend(shaped.nan_warnings(collector.all_nan.clone(), collector.seen.end - own.start));
    report.warnings.extend(collector.padding_warnings());
    report.accuracy = collector.scorer.as_ref().and_then(Scorer::result);
    report.feed_share = place.rank.as_ref().map(|_| FeedShare { first: own.start, of: count });
    if report.complete {
        let judge = Judge::new(args.rule.rule(), args.rule.options());
        let concluded = collector.finish(&place, &report.device).and_then(|written| {
            report.output = written;
            reference.map(|reference| collector.check(&reference, &judge, &samples)).transpose()
        });
        match concluded {
            Ok(check) => report.check = check,
            Err(error) => session::fail(&mut report, &mut measured, error),
        }
        if !report.complete && process::interrupted() {
            measured.ending = Ending::Interrupted;
        }
    } else if let Some(path) = &place.output {
        console::note(format!("{} was not written, because the run did not finish", path.display()));
    }
    place.publish(report, &[measured])
}

/// The requests to run, over all ranks.
fn count(args: &RealDataArgs, asked: Option<u64>, requests: &Requests, share: Share) -> Result<u64> {
    if let Some((asked, held)) = asked.zip(requests.count()).filter(|(asked, held)| asked > held) {
        let source = if args.requests.is_some() { "-n" } else { "NUM" };
        return Err(Error::input(format!("{source} asks for {asked} requests, but the feed holds {held}")));
    }
    match asked.or(requests.count()).unwrap_or(1) {
        count if count < share.count => {
            Err(Error::input(format!("{} ranks cannot share {count} requests; start fewer", share.count)))
        }
        count => Ok(count),
    }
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
    /// Keeps the outputs for `--check`.
    spool: Option<Spool>,
    names: Vec<String>,
    paddings: HashMap<u64, Padding>,
    batch_axes: Vec<Option<usize>>,
    /// For each output, the number of requests in which it was all NaN.
    all_nan: Vec<u64>,
    untrimmed: Vec<bool>,
    first_shapes: Vec<Vec<usize>>,
    /// For each output, whether it has had one shape so far.
    uniform: Vec<bool>,
    /// The feed's requests that have come in.
    seen: Range<u64>,
}

impl Collector {
    fn accept(&mut self, slot: &Slot) -> Result<()> {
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
        self.seen.end += 1;
        Ok(())
    }

    fn padding_warnings(&self) -> impl Iterator<Item = String> {
        if let Some(Padding { real_rows, batch }) = self.paddings.values().next() {
            console::note(format!("a batch of {real_rows} was padded to {batch}, and its outputs trimmed"));
        }
        let untrimmed = self.names.iter().zip(&self.untrimmed).filter(|(_, untrimmed)| **untrimmed);
        untrimmed.map(|(name, _)| format!("output '{name}' has no batch axis, so the padding is part of it"))
    }

    /// Writes the output feed, and describes it if `merge` will need that.
    fn finish(&mut self, place: &Place, device: &str) -> Result<Option<Written>> {
        if let Some((writer, path)) = self.writer.take().zip(place.output.as_ref()) {
            crate::sdk_feeds::finish(writer, path, device)?;
        }
        let path = place.output.as_ref().filter(|_| place.rank.is_some());
        path.map(|path| Written::describe(path, &self.names, &self.uniform)).transpose()
    }

    /// The reference runs the same padded batch, since a quantised row depends on its neighbours.
    /// The padding rows are not judged: they would dilute the real rows' error.
    fn check(&mut self, reference: &Reference, judge: &Judge, samples: &Samples) -> Result<Check> {
        let mut check = reference.empty_check(judge);
        let Some(spool) = self.spool.take() else { return Ok(check) };
        let (mut outputs, reference) = (spool.replay()?, reference.load()?);
        for request in self.seen.clone() {
            if process::interrupted() {
                return Err(Error::system("interrupted"));
            }
            for (index, expected) in reference.run(&samples.inputs(request)?)?.into_iter().enumerate() {
                let actual = outputs.pop()?;
                let Some(expected) = expected else { continue };
                let padding = self.paddings.get(&request);
                let trimmed = padding.map(|&padding| trim(&expected, self.batch_axes[index], padding));
                check.compared += 1;
                if let Err(reason) =
                    judge.compare(&trimmed.transpose()?.flatten().unwrap_or(expected), &actual)
                {
                    check.failed += 1;
                    check.failures.push(Failure { request, output: self.names[index].clone(), reason });
                    check.failures.truncate(Check::MOST_LISTED);
                }
            }
        }
        Ok(check.concluded())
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
