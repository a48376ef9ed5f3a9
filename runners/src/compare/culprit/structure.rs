//! What differs between the two models themselves. This finds faults too small to show through the target's noise.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::{Node, OnnxModel};

use super::Replay;
use super::explain::{element, pure_scale};
use super::limits::{Limits, coarsest};
use super::narrowing::is_converted;
use super::probe::{mapped, noise};
use crate::compare::Tally;
use crate::console::quoted_list;
use crate::layers::{Executor, Named};
use crate::metrics::local_error;

pub struct Structure<'a> {
    graph: &'a OnnxModel,
    target: &'a OnnxModel,
    differences: HashMap<usize, Difference>,
}

enum Difference {
    Weight(String),
    /// The target's node, and how it is written differently.
    Operator(usize, String),
}

impl<'a> Structure<'a> {
    pub fn new(
        graph: &'a OnnxModel,
        target: &'a OnnxModel,
        precision: Precision,
        tally: &mut Tally,
    ) -> Result<Self> {
        let (mut differences, mut compared) = (HashMap::new(), HashSet::new());
        for (index, node) in graph.nodes().iter().enumerate() {
            let Some((place, twin)) = twin_of(node, graph, target) else { continue };
            let is_constant = node.op() == "Constant" && twin.op() == "Constant";
            let spelling = if is_constant { Vec::new() } else { node.differences(twin) };
            // A Constant node answers for its own value; an initializer's readers answer for it.
            let operands = node.reads().iter().zip(twin.reads());
            let weights =
                operands.filter(|(ours, _)| graph.is_weight(ours) && graph.producer(ours).is_none());
            for (ours, theirs) in
                weights.chain(node.outputs().iter().zip(twin.outputs()).filter(|_| is_constant))
            {
                compared.insert(ours.as_str());
                // Another spelling may want its weights laid out otherwise, so only running it can tell.
                if spelling.is_empty()
                    && let Some(reason) = weight_difference(graph, ours, target, theirs, precision)?
                {
                    differences.insert(index, Difference::Weight(reason));
                }
            }
            if !spelling.is_empty() {
                differences.insert(index, Difference::Operator(place, spelling.join("; ")));
            }
        }
        let mut unplaced = Vec::new();
        for name in
            graph.weight_names().into_iter().filter(|it| !compared.contains(it) && target.is_weight(it))
        {
            unplaced
                .extend(weight_difference(graph, name, target, name, precision)?.map(|_| name.to_owned()));
        }
        if !unplaced.is_empty() {
            unplaced.sort();
            tally.warn(format!(
                "weights differ whose readers do not pair up between the models: {}",
                quoted_list(&unplaced)
            ));
        }
        Ok(Self { graph, target, differences })
    }

    pub fn has_wrong_weight(&self, node: usize) -> bool {
        matches!(self.differences.get(&node), Some(Difference::Weight(_)))
    }

    /// `replay` is that of this node alone, if there is one.
    pub fn fault_in(&self, node: usize, executor: &Executor, replay: Option<&Replay>) -> Option<String> {
        match self.differences.get(&node)? {
            Difference::Weight(reason) => Some(reason.clone()),
            // Two spellings may mean the same, so both are run: on the real inputs, then on ones that hide nothing.
            Difference::Operator(twin, reason) => {
                let (inputs, mut noise) = (&replay?.inputs, noise(0));
                let mut vary = |tensor: &Arc<Tensor>| {
                    if tensor.dtype().is_float() { mapped(tensor, |_| 2.0 * noise()) } else { tensor.clone() }
                };
                let mut varied: Named =
                    inputs.iter().map(|(name, tensor)| (name.clone(), vary(tensor))).collect();
                // A constant as small as an epsilon would hide another operator from any input.
                if self.graph.nodes()[node].op() != self.target.nodes()[*twin].op() {
                    let constants = self.shared_constants(node, *twin, inputs);
                    varied.extend(constants.iter().map(|(name, tensor)| (name.clone(), vary(tensor))));
                }
                let outputs: Vec<_> = replay?.expected.iter().map(|(name, _)| name.clone()).collect();
                [inputs, &varied]
                    .iter()
                    .any(|inputs| self.disagree(node, *twin, executor, inputs, &outputs))
                    .then(|| reason.clone())
            }
        }
    }

    /// The weights that both nodes read under one name and with one value, and that are not among `inputs`.
    fn shared_constants(&self, node: usize, twin: usize, inputs: &Named) -> Named {
        let is_shared = |name: &&String| {
            self.target.nodes()[twin].reads().contains(name)
                && inputs.iter().all(|(input, _)| input != *name)
                && self.graph.same_weight_bytes(name, self.target, name).unwrap_or(false)
        };
        let names = self.graph.nodes()[node].reads().iter().filter(is_shared);
        names.filter_map(|name| Some((name.clone(), Arc::new(self.graph.weight(name).ok()??)))).collect()
    }

    fn disagree(
        &self,
        node: usize,
        twin: usize,
        executor: &Executor,
        inputs: &Named,
        outputs: &[String],
    ) -> bool {
        let ours = executor.run(self.graph, &[node], inputs, outputs).unwrap_or_default();
        let theirs = executor.run(self.target, &[twin], inputs, outputs).unwrap_or_default();
        ours.iter().zip(&theirs).any(|((_, ours), (_, theirs))| {
            let limits = Limits::of(coarsest(Precision::F32, [ours.dtype()].into_iter()));
            // A cast to a narrower type is how a model is converted; whether that overflows is the replay's to find.
            ours.shape() != theirs.shape()
                || ours.dtype() == theirs.dtype() && !limits.admit(&local_error(ours, theirs), ours.dtype())
        })
    }
}

/// The target's node that computes the same tensor from the same tensors, weights and a converter's casts aside.
fn twin_of<'a>(node: &Node, graph: &OnnxModel, target: &'a OnnxModel) -> Option<(usize, &'a Node)> {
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
    let is_same = |(ours, theirs): (&String, &String)| match (graph.is_weight(ours), target.is_weight(theirs))
    {
        (false, false) => ours == theirs || is_added(&theirs) && before_cast(theirs) == Some(ours),
        (ours, theirs) => ours == theirs,
    };
    (node.reads().len() == twin.reads().len() && node.reads().iter().zip(twin.reads()).all(is_same))
        .then_some((place, twin))
}

fn weight_difference(
    graph: &OnnxModel,
    name: &str,
    target: &OnnxModel,
    twin: &str,
    precision: Precision,
) -> Result<Option<String>> {
    if graph.same_weight_bytes(name, target, twin)? {
        return Ok(None);
    }
    let (Ok(Some(ours)), Ok(Some(theirs))) = (graph.weight(name), target.weight(twin)) else {
        return Ok(Some(format!("weight '{name}' differs")));
    };
    if ours.shape() != theirs.shape() {
        return Ok(Some(format!("weight '{name}' is {:?}, not {:?}", theirs.shape(), ours.shape())));
    } else if ours.dtype().is_float() && !theirs.dtype().is_float() {
        // It is quantised, which the replay judges.
        return Ok(None);
    }
    let pairs = || ours.values_f64().zip(theirs.values_f64());
    let stored_as = Precision::of(theirs.dtype()).filter(|_| theirs.dtype() != ours.dtype());
    let is_only_rounded =
        ours.dtype().is_float() && pairs().all(|(a, b)| is_converted(a, b, stored_as.unwrap_or(precision)));
    let error = local_error(&ours, &theirs);
    let Some(worst) = error.worst_index.filter(|_| !is_only_rounded) else { return Ok(None) };
    let count =
        pairs().filter(|&(a, b)| a != b && stored_as.is_none_or(|to| !is_converted(a, b, to))).count().max(1);
    let how =
        pure_scale(&error).filter(|_| count > 1).unwrap_or(format!("{count} of {} elements", ours.len()));
    Ok(Some(format!("weight '{name}' differs ({how}), most {}", element(&ours, &theirs, worst))))
}
