//! The samples of the feed, and what the reference makes of them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use accelrig_core::Context;
use accelrig_core::inputs::{Labels, Requests};
use accelrig_core::layers::{Executor, Named, Part, Tracer};
use accelrig_feeds::{Error, Result, Tensor};
use accelrig_graph::OnnxModel;

use super::score::{Score, output_error};
use super::session::{Runtime, Session};
use crate::predictions::{classes, predictions};

const RANDOM_SAMPLES: u64 = 4;
/// Beyond this, the reference's outputs are computed again when they are needed.
const MOST_KEPT_BYTES: usize = 512 << 20;

pub struct Samples<'a> {
    pub reference: &'a OnnxModel,
    pub count: u64,
    pub context: &'a Context,
    requests: RefCell<Requests>,
    session: RefCell<Session>,
    kept: RefCell<HashMap<u64, Named>>,
    /// Each sample's.
    labels: Vec<Vec<u64>>,
}

impl<'a> Samples<'a> {
    pub fn new(reference: &'a OnnxModel, requests: Requests, context: &'a Context) -> Result<Self> {
        let samples = Self {
            reference,
            count: requests.count().unwrap_or(RANDOM_SAMPLES),
            context,
            requests: requests.into(),
            session: Rc::new(Runtime::plain(reference)).session(reference)?.into(),
            kept: RefCell::default(),
            labels: Vec::new(),
        };
        let first = samples.expected(0).map_err(|error| samples.requests.borrow().guesses().blame(error))?;
        if !first.iter().any(|it| it.1.values_f64().any(f64::is_finite)) {
            return Err(Error::input("the reference's outputs for the first sample are empty or not finite")
                .advice("check --input_data"));
        }
        if let Some(node) = reference.nodes().iter().find(|node| node.is_random())
            && output_error(&first, &samples.session.borrow_mut().run(&samples.inputs(0)?)?) > 0.0
        {
            return Err(Error::input(format!(
                "node '{}' draws random numbers, so the reference differs from itself",
                node.name()
            ))
            .advice("make the noise an input of the model, or set its scale to 0"));
        }
        Ok(samples)
    }

    /// The first output is the one that is scored.
    pub fn set_labels(&mut self, labels: &Labels) -> Result<()> {
        let (name, mut items) = (self.reference.output_names()[0], 0);
        for sample in 0..self.count {
            let scores = self.expected(sample)?.swap_remove(0).1;
            let count = self.predictions(sample, &scores)?.len();
            let own = Vec::from_iter(labels.classes.iter().copied().skip(items).take(count));
            if scores.dtype().is_float() {
                labels.check_scores(&own, name, classes(scores.shape()))?;
            }
            items += count;
            self.labels.push(own);
        }
        if items != labels.classes.len() {
            let cause =
                format!("holds {} labels, but output '{name}' has {items} items", labels.classes.len());
            return Err(Error::in_file(&labels.path, cause));
        }
        Ok(())
    }

    pub fn inputs(&self, sample: u64) -> Result<Named> {
        self.context.check_cancelled()?;
        self.requests.borrow_mut().named_sample(sample)
    }

    pub fn expected(&self, sample: u64) -> Result<Named> {
        if let Some(outputs) = self.kept.borrow().get(&sample) {
            return Ok(outputs.clone());
        }
        let outputs = self.session.borrow_mut().run(&self.inputs(sample)?)?;
        let has_nan = |it: &Tensor| it.as_slice::<f32>().is_some_and(|it| it.iter().any(|it| it.is_nan()));
        for (name, _) in outputs.iter().filter(|it| has_nan(&it.1)) {
            self.context.warn(format!(
                "the reference's output '{name}' has NaN, and those elements show nothing of a model"
            ));
        }
        let (bytes, mut kept) = (outputs.iter().map(|it| it.1.bytes().len()), self.kept.borrow_mut());
        if bytes.sum::<usize>().saturating_mul(kept.len()) < MOST_KEPT_BYTES {
            kept.insert(sample, outputs.clone());
        }
        Ok(outputs)
    }

    /// Without those of the rows that pad a batch. A lone score for each item predicts nothing.
    fn predictions(&self, sample: u64, output: &Tensor) -> Result<Vec<Option<u64>>> {
        let shape = output.shape();
        if output.dtype().is_float() && shape.iter().skip(usize::from(shape.len() > 1)).all(|&it| it <= 1) {
            return Ok(Vec::new());
        }
        let mut all = predictions(output);
        let padding = self.requests.borrow().paddings().find(|it| it.0 == sample);
        if let Some((_, padding)) = padding.filter(|it| shape.first() == Some(&it.1.batch)) {
            all.truncate(all.len() / padding.batch * padding.real_rows);
        }
        Ok(all)
    }

    /// The predictions are those of the first output, and every integer of the others.
    pub fn score(&self, sample: u64, outputs: &Named) -> Result<Score> {
        let expected = self.expected(sample)?;
        let named = |name: &String| outputs.iter().find(|it| it.0 == *name).cloned();
        let outputs = Named::from_iter(expected.iter().filter_map(|it| named(&it.0)));
        let mut score = Score { rel_l2: output_error(&expected, &outputs), ..Score::default() };
        for (position, (ours, theirs)) in expected.iter().zip(&outputs).enumerate() {
            if position > 0 && ours.1.dtype().is_float() {
                continue;
            }
            let sides = [self.predictions(sample, &ours.1)?, self.predictions(sample, &theirs.1)?];
            // A negative integer is no class, but can still differ.
            let agreed = match ours.1.dtype().is_float() {
                true => sides[0].iter().zip(&sides[1]).filter(|(a, b)| a == b).count(),
                false => {
                    let pairs = ours.1.values_f64().zip(theirs.1.values_f64());
                    pairs.take(sides[0].len()).filter(|(a, b)| a == b).count()
                }
            };
            score.predictions += sides[0].len() as u64;
            score.flips += (sides[0].len() - agreed) as u64;
            if !ours.1.dtype().is_float() {
                let own = [sides[0].len() - agreed, sides[0].len()];
                score.integers = [0, 1].map(|it| score.integers[it] + own[it] as u64);
            }
            if let Some(labels) = self.labels.get(sample as usize).filter(|_| position == 0) {
                let right = |found: &[_]| found.iter().zip(labels).filter(|it| *it.0 == Some(*it.1)).count();
                (score.labelled, score.correct) = (labels.len() as u64, sides.map(|it| right(&it) as u64));
            }
        }
        Ok(score)
    }

    /// Tensors of `model`, computed plainly, with those that are `given` in place of its own.
    pub fn compute(&self, model: &OnnxModel, sample: u64, names: &[String], given: &Named) -> Result<Named> {
        let inputs = [self.inputs(sample)?, given.clone()].concat();
        let known = |name: &str| inputs.iter().find(|it| it.0 == name);
        let wanted = Vec::from_iter(names.iter().filter(|it| known(it).is_none()).cloned());
        let nodes = model.nodes_between(&wanted, |name| known(name).is_some());
        let mut computed = Executor::plain(model).run(model, &nodes, &inputs, &wanted)?.into_iter();
        Ok(names.iter().filter_map(|name| known(name).cloned().or_else(|| computed.next())).collect())
    }

    /// The outputs of a 16-bit model with each node's result stored in its type, which the CPU otherwise skips.
    pub fn node_by_node(&self, model: &OnnxModel, sample: u64) -> Result<Named> {
        let (specs, executor) = (model.inputs()?, Executor::plain(model));
        let mut inputs = Named::new();
        for (name, tensor) in self.inputs(sample)? {
            let dtype = specs.iter().find(|it| it.name == name).map(|it| it.dtype);
            inputs.extend(dtype.map(|it| tensor.cast(it)).transpose()?.map(|it| (name, it.into())));
        }
        let outputs = Vec::from_iter(model.output_names().into_iter().map(String::from));
        let nodes = model.nodes_between(&outputs, |_| false);
        Part { graph: model, executor: &executor, nodes: &nodes, inputs: &inputs, outputs: &outputs }
            .trace(|part| part.run())
    }

    /// Shows `visit` each input and each computed tensor of `model`, for each of `samples`.
    pub fn trace(
        &self,
        model: &OnnxModel,
        samples: &[u64],
        mut visit: impl FnMut(&str, &Tensor),
    ) -> Result<()> {
        let executor = Executor::plain(model);
        executor.expect_samples(samples.len());
        for &sample in samples {
            let inputs = self.inputs(sample)?;
            inputs.iter().for_each(|(name, tensor)| visit(name, tensor));
            let mut tracer = Tracer::new(model, &executor, &inputs);
            while let Some(step) = tracer.step()? {
                let outputs = model.nodes()[step.node].outputs().iter().zip(&step.outputs);
                outputs.filter_map(|(name, it)| Some((name, it.as_ref()?))).for_each(|it| visit(it.0, it.1));
            }
        }
        Ok(())
    }
}

/// At most `most` of `samples`, at even steps.
pub fn spread(samples: &[u64], most: usize) -> Vec<u64> {
    samples.iter().copied().step_by(samples.len().div_ceil(most).max(1)).collect()
}
