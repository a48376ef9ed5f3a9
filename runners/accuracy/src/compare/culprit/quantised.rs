//! Regions that the target's model computes in integers. They are judged against their step sizes.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_feeds::{DType, Result, Tensor};
use accelrig_graph::{Network, Node};

use super::limits::Limits;
use super::probe::{Probe, mapped, noise};
use super::structure::counterpart;

/// An activation that is quantised on the fly is spread over 8 bits.
const ACTIVATION_STEPS: f64 = 255.0;

pub struct Quantisation<'a> {
    graph: &'a dyn Network,
    target: &'a dyn Network,
    /// The tensors that the target reads only through a quantiser with a fixed scale.
    grids: HashMap<&'a str, Grid>,
}

#[derive(Clone, Copy)]
struct Grid {
    step: f64,
    lowest: f64,
    highest: f64,
}

/// The target's nodes that stand for one replayed operator.
pub struct Region<'a> {
    owner: &'a Quantisation<'a>,
    nodes: Vec<&'a Node>,
}

/// Of a QuantizeLinear or DequantizeLinear with one constant scale.
fn grid_of(model: &dyn Network, node: &Node) -> Option<Grid> {
    let operand = |slot: usize| model.weight(node.inputs().get(slot)?).ok()?.filter(|it| it.len() == 1);
    let step = node.op().ends_with("uantizeLinear").then(|| operand(1))??.values_f64().next()?;
    let zero_point = operand(2);
    let zero = zero_point.as_ref().and_then(|it| it.values_f64().next()).unwrap_or(0.0);
    let (lowest, highest) = match zero_point?.dtype() {
        DType::U8 => (0.0, 255.0),
        DType::I8 => (-128.0, 127.0),
        DType::U16 => (0.0, 65535.0),
        DType::I16 => (-32768.0, 32767.0),
        _ => return None,
    };
    Some(Grid { step, lowest: (lowest - zero) * step, highest: (highest - zero) * step })
        .filter(|_| step.is_normal() && step > 0.0)
}

impl<'a> Quantisation<'a> {
    pub fn new(graph: &'a dyn Network, target: &'a dyn Network) -> Self {
        let mut readers = HashMap::<&str, Option<Grid>>::new();
        // Where the reference quantises too, the replay does the same as the target.
        let nodes = if graph.is_quantised() { &[] } else { target.nodes() };
        for node in nodes {
            for (slot, name) in node.reads().iter().enumerate() {
                let grid =
                    (slot == 0 && node.op() == "QuantizeLinear").then(|| grid_of(target, node)).flatten();
                readers.entry(name).and_modify(|known| *known = known.and(grid)).or_insert(grid);
            }
        }
        Self {
            graph,
            target,
            grids: readers.into_iter().filter_map(|(name, grid)| Some((name, grid?))).collect(),
        }
    }

    pub fn clip(&self, name: &str, tensor: Arc<Tensor>) -> Arc<Tensor> {
        let grid = self.grids.get(name).filter(|_| tensor.dtype().is_float());
        grid.map_or(tensor.clone(), |grid| mapped(&tensor, |value| value.clamp(grid.lowest, grid.highest)))
    }

    /// `None` unless the target quantises on the way to `output` where the `replayed` nodes do not.
    pub fn region(&'a self, output: &str, replayed: &[usize]) -> Option<Region<'a>> {
        let nodes = counterpart(self.graph, replayed, self.target, output);
        let in_reference = replayed.iter().any(|&node| self.graph.nodes()[node].is_quantised());
        (!in_reference && nodes.iter().any(|node| node.is_quantised()))
            .then_some(Region { owner: self, nodes })
    }
}

fn range(tensor: &Tensor) -> f64 {
    let ordinary = tensor.values_f64().filter(|value| value.abs() < 1e30);
    let (lowest, highest) =
        ordinary.fold((0.0_f64, 0.0_f64), |(low, high), value| (low.min(value), high.max(value)));
    highest - lowest
}

impl Region<'_> {
    /// Into how many steps the region's weights are divided, from the integers that they really use.
    fn weight_steps(&self) -> f64 {
        if let Some(bits) = self.nodes.iter().find_map(|node| node.int_attribute("bits")) {
            return 2_f64.powi(bits.clamp(1, 32) as i32) - 1.0;
        }
        let weights =
            self.nodes.iter().flat_map(|node| node.reads()).map(|name| self.owner.target.weight(name));
        let weights: Vec<_> = weights.collect();
        // A weight that no tensor can hold is one of four bits.
        if weights.iter().any(Result::is_err) {
            return 15.0;
        }
        let integers =
            weights.iter().flatten().flatten().filter(|it| matches!(it.dtype(), DType::U8 | DType::I8));
        // No fewer than 7 bits' worth, or a weight that is nearly all zero would excuse anything.
        integers
            .filter(|it| it.len() > 1)
            .max_by_key(|it| it.len())
            .map_or(ACTIVATION_STEPS, |it| range(it).max(63.0))
    }

    /// The error that comes from moving each operand and the result by up to half a step.
    pub fn expected_noise(&self, probe: &Probe) -> Limits {
        let (owner, weight_steps, mut noise) = (self.owner, self.weight_steps(), noise(0));
        let mut blur = |tensor: &Arc<Tensor>, step: f64| mapped(tensor, |value| value + step / 2.0 * noise());
        let is_kept = |name: &str| self.nodes.iter().any(|node| node.reads().iter().any(|read| read == name));
        let blurred = probe.rerun(|name, tensor| match owner.grids.get(name) {
            Some(grid) => blur(tensor, grid.step),
            None if owner.graph.is_weight(name) && is_kept(name) => tensor.clone(),
            None if owner.graph.is_weight(name) => blur(tensor, range(tensor) / weight_steps),
            None => blur(tensor, range(tensor) / ACTIVATION_STEPS),
        });
        let Some(mut blurred) = blurred else { return Limits::default() };
        if let Some(grid) = self.nodes.last().and_then(|last| grid_of(owner.target, last)) {
            blurred = mapped(&blur(&blurred, grid.step), |value| value.clamp(grid.lowest, grid.highest));
        }
        probe.error_of(&owner.clip(&probe.expected().0, blurred))
    }
}
