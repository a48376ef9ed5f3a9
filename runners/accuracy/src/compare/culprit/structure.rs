//! What differs between the two models themselves. This finds faults too small to show through the target's noise.

use std::collections::{HashMap, HashSet};

use accelrig_core::metrics::local_error;
use accelrig_core::names::quoted_list;
use accelrig_feeds::Result;
use accelrig_ffi::Precision;
use accelrig_graph::{Network, Node};

use super::explain::{element, pure_scale};
use super::twins::Twins;
use super::{Finding, Replay};
use crate::compare::folding::Folding;
use crate::compare::{CulpritKind, Tally};
use accelrig_core::layers::{Executor, Part};
use accelrig_core::noise::policies::{is_converted, is_converted_tensor};

pub struct Structure<'a> {
    graph: &'a dyn Network,
    target: &'a dyn Network,
    differences: HashMap<usize, Difference<'a>>,
}

enum Difference<'a> {
    Weight(String),
    /// With how the target's node is written differently.
    Operator(Twins<'a>, String),
}

impl<'a> Structure<'a> {
    pub fn new(
        graph: &'a dyn Network,
        target: &'a dyn Network,
        precision: Precision,
        folding: &Folding,
        tally: &mut Tally,
    ) -> Result<Self> {
        let (mut differences, mut compared) = (HashMap::new(), HashSet::new());
        for (index, node) in graph.nodes().iter().enumerate() {
            let Some(twins) =
                Twins::find(graph, index, target).filter(|_| folding.by_readers(index).is_none())
            else {
                continue;
            };
            let twin = twins.node(1);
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
                differences.insert(index, Difference::Operator(twins, spelling.join("; ")));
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

    /// The casts that only the target makes on its way to the output, which the tensors at either end do not show.
    pub fn casts_within(&self, part: &Part) -> Vec<&'a Node> {
        let ours = |it: &Node| self.graph.nodes()[self.graph.producer(&it.outputs()[0])?].cast_type();
        counterpart(part, self.target)
            .into_iter()
            .filter(|it| it.op() == "Cast" && it.cast_type() != ours(it))
            .collect()
    }

    pub fn has_wrong_weight(&self, node: usize) -> bool {
        matches!(self.differences.get(&node), Some(Difference::Weight(_)))
    }

    /// `replay` is that of this node alone, if there is one.
    pub fn fault_in(&self, node: usize, executor: &Executor, replay: Option<&Replay>) -> Option<Finding> {
        match self.differences.get(&node)? {
            Difference::Weight(reason) => Some(Finding::Culprit(CulpritKind::Weight, reason.clone())),
            Difference::Operator(twins, reason) => twins
                .disagree(executor, replay?)
                .then(|| Finding::Culprit(CulpritKind::Operator, reason.clone())),
        }
    }
}

/// The target's nodes that do the work of the reference's `part`.
pub fn counterpart<'a>(part: &Part, target: &'a dyn Network) -> Vec<&'a Node> {
    let is_outside = |name: &str| part.graph.producer(name).is_some_and(|node| !part.nodes.contains(&node));
    target.nodes_between(part.outputs, &is_outside).into_iter().map(|node| &target.nodes()[node]).collect()
}

fn weight_difference(
    graph: &dyn Network,
    name: &str,
    target: &dyn Network,
    twin: &str,
    precision: Precision,
) -> Result<Option<String>> {
    if let Some((ours, theirs)) = graph.as_onnx().zip(target.as_onnx())
        && ours.same_weight_bytes(name, theirs, twin)?
    {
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
    let is_only_rounded = is_converted_tensor(&ours, &theirs, stored_as.unwrap_or(precision));
    let error = local_error(&ours, &theirs);
    let Some(worst) = error.worst_index.filter(|_| !is_only_rounded) else { return Ok(None) };
    let count =
        pairs().filter(|&(a, b)| a != b && stored_as.is_none_or(|to| !is_converted(a, b, to))).count().max(1);
    let how =
        pure_scale(&error).filter(|_| count > 1).unwrap_or(format!("{count} of {} elements", ours.len()));
    Ok(Some(format!("weight '{name}' differs ({how}), most {}", element(&ours, &theirs, worst))))
}
