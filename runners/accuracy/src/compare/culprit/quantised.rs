//! The formats of the tensors that the target quantises and the reference does not.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_core::layers::Part;
use accelrig_core::metrics::distance;
use accelrig_core::noise::policies::clipping;
use accelrig_core::noise::{Format, Grid};
use accelrig_feeds::{DType, Result, Tensor};
use accelrig_graph::{Network, Node};

use super::structure::counterpart;

/// They compute in floats, on weights that are stored in integers.
const WEIGHT_ONLY: [&str; 4] = ["DequantizeLinear", "GatherBlockQuantized", "MatMulBnb4", "MatMulNBits"];

const LAYOUTS: [&str; 5] = ["Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];

#[derive(Default)]
pub struct Quantisation<'a> {
    /// Absent if it is not known, or quantises nothing that the reference does not.
    target: Option<&'a dyn Network>,
    /// A dump with no model, whose values lie on grids.
    is_inferred: bool,
    /// The tensors that come from a quantiser with a fixed scale, or that only such a one reads.
    grids: HashMap<&'a str, (Grid, &'a Node)>,
    /// What the parts so far read.
    formats: Mutex<HashMap<String, Format>>,
}

/// Of a QuantizeLinear or DequantizeLinear with one constant scale.
fn grid_of(model: &dyn Network, node: &Node) -> Option<Grid> {
    let operand = |slot: usize| model.weight(node.inputs().get(slot)?).ok()?.filter(|it| it.len() == 1);
    let (step, zero_point) = (operand(1)?.values_f64().next()?, operand(2));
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

/// A tensor has the grid of the DequantizeLinear that gives it, or else of the QuantizeLinear nodes that alone read it.
/// A change of layout in between makes no difference.
fn grids(model: &dyn Network) -> HashMap<&str, (Grid, &Node)> {
    let (mut given, mut read) = (HashMap::new(), HashMap::<&str, Option<_>>::new());
    let own = |node, op| Some((grid_of(model, Some(node).filter(|it: &&Node| it.op() == op)?)?, node));
    let across = |node: &Node| LAYOUTS.contains(&node.op());
    for node in model.nodes() {
        let before =
            node.inputs().first().filter(|_| across(node)).and_then(|it| given.get(it.as_str()).copied());
        given
            .extend(node.outputs().first().map(String::as_str).zip(own(node, "DequantizeLinear").or(before)));
    }
    for node in model.nodes().iter().rev() {
        let after = node.outputs().first().filter(|_| across(node)).and_then(|it| *read.get(it.as_str())?);
        for (slot, name) in node.reads().iter().enumerate() {
            let grid = own(node, "QuantizeLinear").or(after).filter(|_| slot == 0);
            read.entry(name).and_modify(|known| *known = grid.and(*known)).or_insert(grid);
        }
    }
    read.into_iter().filter_map(|(name, grid)| Some((name, grid?))).chain(given).collect()
}

impl<'a> Quantisation<'a> {
    pub fn new(graph: &dyn Network, target: Option<&'a dyn Network>, is_inferred: bool) -> Self {
        let target = target.filter(|it| it.is_quantised());
        // Where the reference quantises too, the replay does the same as the target.
        let grids = target.filter(|_| !graph.is_quantised()).map(grids).unwrap_or_default();
        Self { target, is_inferred, grids, formats: Mutex::default() }
    }

    fn formats(&self) -> MutexGuard<'_, HashMap<String, Format>> {
        self.formats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn clip(&self, name: &str, tensor: Arc<Tensor>) -> Arc<Tensor> {
        let Some((grid, _)) = self.grids.get(name).filter(|_| tensor.dtype().is_float()) else {
            return tensor;
        };
        let clipped = tensor.values_f64().map(|value| value.clamp(grid.lowest, grid.highest));
        Tensor::from_f64(tensor.dtype(), tensor.shape(), clipped).map_or_else(|_| tensor.clone(), Arc::new)
    }

    /// Why its quantiser is at fault, if that cuts off much of a tensor, and its readers do not saturate there anyway.
    pub fn clips(&self, part: &Part, name: &String, values: &Tensor) -> Option<String> {
        let (grid, node) = self.grids.get(name.as_str())?;
        let (share, error) = clipping(values, *grid)?;
        let whole = Arc::new(values.clone());
        let is_unmoved = |(at, reader): (usize, &Node)| {
            let alone = Part { nodes: &[at], outputs: &reader.outputs()[..1], ..*part };
            let run = |it| Part { inputs: &vec![(name.clone(), it)], ..alone }.run().ok()?.pop();
            let results = run(whole.clone()).zip(run(self.clip(name, whole.clone())));
            results.is_some_and(|(right, clipped)| distance(&right.1, &clipped.1) < error.min(0.05) / 2.0)
        };
        let mut readers =
            part.graph.nodes().iter().enumerate().filter(|it| it.1.reads().contains(name)).peekable();
        let is_harmless = readers.peek().is_some() && readers.all(is_unmoved);
        let (node, Grid { lowest, highest, .. }, percent) = (node.name(), grid, 100.0 * share);
        (!is_harmless).then(|| format!(
            "quantiser '{node}' clips {percent:.1}% of '{name}' to [{lowest:.4}, {highest:.4}], a relative L2 of {error:.2}; calibrate on inputs like these"
        ))
    }

    pub fn covers(&self, name: &str) -> bool {
        self.formats().contains_key(name)
    }

    /// For a tensor of the whole model, as far as its parts have been [learnt](Self::learn).
    pub fn known_format(&self, name: &str) -> Option<Format> {
        let step = self.grids.get(name).map(|(grid, _)| Format::Step(grid.step));
        step.or_else(|| self.formats().get(name).cloned())
    }

    /// For a tensor of a part that is quantised.
    pub fn format(&self, part: &Part, name: &str, tensor: &Tensor) -> Option<Format> {
        let is_output = part.outputs[0] == name;
        if self.is_inferred && !part.graph.is_weight(name) {
            return Format::of_values(tensor).or(Some(Format::BYTES));
        }
        // A quantiser that only reads the output has not rounded it yet.
        let is_unrounded = self.grids.get(name).is_none_or(|(_, node)| node.op() == "QuantizeLinear");
        self.known_format(name).filter(|_| !(is_output && is_unrounded))
    }

    /// Notes the formats of what `part` reads. False unless the target quantises there and the reference does not.
    pub fn learn(&self, part: &Part) -> bool {
        let region = self.target.map(|target| counterpart(part, target)).unwrap_or_default();
        if part.operators().any(Node::is_quantised)
            || !self.is_inferred && !region.iter().any(|it| it.is_quantised() || it.has_quantised_body())
        {
            return false;
        }
        let has_integer_inputs = self.is_inferred
            || region
                .iter()
                .any(|it| it.has_quantised_body() || it.is_quantised() && !WEIGHT_ONLY.contains(&it.op()));
        let is_kept = |name: &String| {
            region.iter().any(|it| it.reads().contains(name))
                && self.target.and_then(|it| it.weight(name).ok()?).is_some_and(|it| it.dtype().is_float())
        };
        for (node, name) in
            part.operators().flat_map(|node| node.reads().iter().map(move |name| (node, name)))
        {
            let format = match part.graph.weight(name).ok().flatten() {
                Some(weight) if is_kept(name) || !weight.dtype().is_float() => None,
                Some(weight) => self.weight_format(part, &region, node, &weight),
                None => has_integer_inputs.then_some(Format::BYTES),
            };
            self.formats().extend(format.map(|it| (name.clone(), it)));
        }
        true
    }

    /// From the integers that the region holds for it. `None` if there are none, as for a bias or a folded weight.
    fn weight_format(&self, part: &Part, region: &[&Node], reader: &Node, weight: &Tensor) -> Option<Format> {
        let attribute = |name| region.iter().find_map(|node| node.int_attribute(name)).filter(|&it| it > 0);
        let added = region.iter().flat_map(|node| node.reads());
        let stored: Vec<Result<_>> = added
            .filter_map(|name| self.target?.weight(name).map(|it| Some((name, it?))).transpose())
            .collect();
        let is_twin = |it: &&Tensor| matches!(it.dtype(), DType::U8 | DType::I8) && it.len() == weight.len();
        // A region may hold several weights of one size.
        let twins = stored.iter().flatten().map(|it| &it.1).filter(is_twin);
        let integers = twins.max_by(|a, b| likeness(weight, a).total_cmp(&likeness(weight, b)));
        let span = |it: &Tensor| it.values_f64().fold(0.0, f64::max) - it.values_f64().fold(0.0, f64::min);
        let (shape, is_matrix) = (weight.shape(), weight.shape().len() > 1);
        let steps = match (attribute("bits"), integers) {
            (Some(bits), _) if is_matrix => 2_f64.powi(bits.min(32) as i32) - 1.0,
            // No fewer than 7 bits' worth, or a weight that is nearly all zero would excuse anything.
            (_, Some(integers)) => span(integers).max(63.0),
            // A weight that no tensor can hold is one of four bits.
            _ if is_matrix && stored.iter().any(Result::is_err) => 15.0,
            _ if self.is_inferred || is_matrix => 255.0,
            _ => return None,
        };
        let in_columns =
            reader.op() == "MatMul" || reader.op() == "Gemm" && reader.int_attribute("transB") != Some(1);
        let axis = if in_columns {
            shape.len().saturating_sub(1)
        } else {
            usize::from(reader.op() == "ConvTranspose")
        };
        if let Some(integers) = integers.filter(|it| {
            part.nodes.len() > 1 && it.shape() == shape && it.len() > 4 * shape.get(axis).unwrap_or(&1)
        }) {
            return Some(fitted(weight, integers, axis));
        }
        let mut scales =
            stored.iter().flatten().filter(|it| it.1.dtype().is_float() && !part.graph.is_weight(it.0));
        let channels = shape
            .get(axis)
            .filter(|&&count| is_matrix && (in_columns || axis == 0) && scales.any(|it| it.1.len() == count));
        let size =
            attribute("block_size").map_or(weight.len() / channels.unwrap_or(&1).max(&1), |it| it as usize);
        Some(Format::Blocks { steps, size: size.max(1), in_columns })
    }
}

/// The size of their covariance, over the integers' deviation.
fn likeness(weight: &Tensor, integers: &Tensor) -> f64 {
    let mean = integers.values_f64().sum::<f64>() / integers.len() as f64;
    let pairs = weight.values_f64().zip(integers.values_f64().map(|it| it - mean));
    let (products, squares) = pairs.fold((0.0, 1e-30), |sums, (a, b)| (sums.0 + a * b, sums.1 + b * b));
    f64::abs(products) / f64::sqrt(squares)
}

/// A converter may fold a factor for each channel into a weight before it quantises that. The step, in the weight's own
/// units, is then the ratio of its spread to that of the integers.
fn fitted(weight: &Tensor, integers: &Tensor, axis: usize) -> Format {
    let (count, run) = (weight.shape()[axis], weight.shape()[axis + 1..].iter().product::<usize>());
    let [ours, theirs] = [weight, integers].map(|tensor| {
        let mut ends = vec![[f64::MAX, f64::MIN]; count];
        for (at, value) in tensor.values_f64().enumerate() {
            let [low, high] = &mut ends[at / run % count];
            (*low, *high) = (low.min(value), high.max(value));
        }
        ends
    });
    // Where all became one integer, the step is beyond them all.
    let step = |(&[low, high], &[least, most]): (&[f64; 2], &[f64; 2])| {
        if most > least { (high - low) / (most - least) } else { 3.0 * high.max(-low) }
    };
    Format::Channels(ours.iter().zip(&theirs).map(step).map(|it| it.max(1e-30)).collect(), run)
}
