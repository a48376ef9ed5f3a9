//! Two nodes in the same place of two models. Two spellings may mean the same, so both are run.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_core::metrics::{LocalError, local_error};
use accelrig_feeds::{Error, Result, Tensor, TensorSpec};
use accelrig_ffi::Precision;
use accelrig_graph::{Network, Node};

use super::Replay;
use accelrig_core::layers::{Executor, Named, specs};
use accelrig_core::noise::policies::is_converted_tensor;
use accelrig_core::noise::{coarsest, unit};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The reference's node, then the target's.
pub struct Twins<'a> {
    models: [&'a dyn Network; 2],
    nodes: [usize; 2],
}

/// What the twins read at one position, in the reference's type: a conversion is no difference.
#[derive(Clone)]
struct Operand<'a> {
    names: [&'a String; 2],
    values: [Arc<Tensor>; 2],
    is_weight: bool,
    /// What the target's value has been rounded to, if it is not simply the reference's.
    rounded_to: Option<Precision>,
}

impl<'a> Twins<'a> {
    /// The target's node that computes the same tensor from the same tensors, weights and a converter's casts aside.
    pub fn find(graph: &'a dyn Network, index: usize, target: &'a dyn Network) -> Option<Self> {
        let node = &graph.nodes()[index];
        let before_cast = |name: &str| {
            let cast = Some(&target.nodes()[target.producer(name)?]).filter(|it| it.op() == "Cast")?;
            cast.inputs().first().filter(|_| node.op() != "Cast")
        };
        // Only a tensor that the reference lacks is a converter's.
        let is_added = |name: &&String| graph.producer(name).is_none() && !graph.is_weight(name);
        let output = node.outputs().iter().find(|name| !name.is_empty())?;
        let uncast = before_cast(output).filter(is_added).and_then(|name| target.producer(name));
        let place = uncast.or(target.producer(output))?;
        let twin = &target.nodes()[place];
        let is_same =
            |(ours, theirs): (&String, &String)| match (graph.is_weight(ours), target.is_weight(theirs)) {
                (false, false) => ours == theirs || is_added(&theirs) && before_cast(theirs) == Some(ours),
                (ours, theirs) => ours == theirs,
            };
        (node.reads().len() == twin.reads().len() && node.reads().iter().zip(twin.reads()).all(is_same))
            .then_some(Self { models: [graph, target], nodes: [index, place] })
    }

    pub fn node(&self, side: usize) -> &'a Node {
        &self.models[side].nodes()[self.nodes[side]]
    }

    /// Whether they differ on the inputs of the node's `replay`, or on ones that hide nothing.
    pub fn disagree(&self, executor: &Executor, replay: &Replay) -> bool {
        let reads = self.node(0).reads().iter().zip(self.node(1).reads());
        let real: Vec<_> = reads.filter_map(|(ours, theirs)| self.operand([ours, theirs], replay)).collect();
        let (mut varied, mut drawn, mut noise) = (real.clone(), HashMap::new(), ChaCha8Rng::seed_from_u64(0));
        // A constant as small as an epsilon would hide another operator from any input.
        let varies_weights = self.node(0).op() != self.node(1).op();
        for Operand { names, values, is_weight, .. } in &mut varied {
            let is_shared = Arc::ptr_eq(&values[0], &values[1]);
            if is_shared && values[0].dtype().is_float() && (varies_weights || !*is_weight) {
                let like = &values[0];
                let random = drawn.entry(names[0]).or_insert_with(|| {
                    let random = Tensor::from_f64(
                        like.dtype(),
                        like.shape(),
                        (0..like.len()).map(|_| noise.random_range(-2.0..2.0)),
                    );
                    random.map_or_else(|_| like.clone(), Arc::new)
                });
                values.fill(random.clone());
            }
        }
        [real, varied].iter().any(|operands| self.differ_on(operands, executor, replay).unwrap_or(false))
    }

    /// `None` for a weight that each model may as well supply itself.
    fn operand(&self, names: [&'a String; 2], replay: &Replay) -> Option<Operand<'a>> {
        if let Some((_, input)) = replay.inputs.iter().find(|(name, _)| name == names[0]) {
            let values = [input.clone(), input.clone()];
            return Some(Operand { names, values, is_weight: false, rounded_to: None });
        }
        let weight =
            |side: usize| self.models[side].weight(names[side]).ok()?.filter(|it| it.dtype().is_float());
        let (ours, theirs) = (Arc::new(weight(0)?), weight(1)?);
        let stored_as = Precision::of(theirs.dtype()).filter(|_| theirs.dtype() != ours.dtype());
        let is_same = ours.shape() == theirs.shape() && ours.bytes() == theirs.bytes();
        let (theirs, rounded_to) = match stored_as {
            Some(to) if is_converted_tensor(&ours, &theirs, to) => (ours.clone(), None),
            None if is_same => (ours.clone(), None),
            _ => (Arc::new(theirs.cast(ours.dtype()).ok()?), stored_as),
        };
        Some(Operand { names, values: [ours, theirs], is_weight: true, rounded_to })
    }

    fn differ_on(&self, operands: &[Operand], executor: &Executor, replay: &Replay) -> Result<bool> {
        let [our_inputs, their_inputs] = [0, 1].map(|side| {
            let mut inputs = Named::new();
            for Operand { names, values, .. } in operands {
                if inputs.iter().all(|(name, _)| name != names[side]) {
                    inputs.push((names[side].clone(), values[side].clone()));
                }
            }
            inputs
        });
        let outputs = self.node(0).outputs().iter().cloned().zip(self.node(1).outputs().iter().cloned());
        let (our_names, their_names): (Vec<_>, Vec<_>) = outputs
            .filter(|(ours, theirs)| !theirs.is_empty() && replay.expected.iter().any(|it| it.0 == *ours))
            .unzip();
        let ours = executor.run(self.models[0], &self.nodes[..1], &our_inputs, &our_names)?;
        let theirs = executor
            .run(self.models[1], &self.nodes[1..], &their_inputs, &their_names)
            .or_else(|_| self.run_retyped(executor, &their_inputs, &their_names, &ours))?;
        let precision = operands.iter().find_map(|it| it.rounded_to).unwrap_or(Precision::F32);
        Ok(ours.iter().zip(&theirs).any(|((_, ours), (_, theirs))| {
            // Two spellings may round and approximate differently.
            let limit = (8.0 * unit(coarsest(precision, [ours.dtype()]))).max(1e-5);
            let differs = |it: LocalError| {
                it.peak.max(it.rel_l2) > limit
                    || it.integer_differences + it.nonfinite_mismatches + it.huge_mismatches > 0
            };
            // A cast to a narrower type is how a model is converted; whether that overflows is the replay's to find.
            ours.shape() != theirs.shape()
                || ours.dtype() == theirs.dtype() && differs(local_error(ours, theirs))
        }))
    }

    /// A converted model states narrow types for its outputs, which wide inputs would contradict.
    fn run_retyped(
        &self,
        executor: &Executor,
        inputs: &Named,
        outputs: &[String],
        like: &Named,
    ) -> Result<Named> {
        let types = outputs.iter().zip(like).map(|(name, (_, tensor))| TensorSpec {
            name: name.clone(),
            dtype: tensor.dtype(),
            dims: None,
        });
        let model =
            self.models[1].as_onnx().ok_or_else(|| Error::input("only ONNX states its output types"))?;
        let part = model.cut(&self.nodes[1..], &specs(inputs), outputs)?;
        let part = part.with_output_specs(&types.collect::<Vec<_>>());
        executor.run(&part, &part.nodes_between(outputs, |_| false), inputs, outputs)
    }
}
