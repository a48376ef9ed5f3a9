//! The reference in 16 bits, but for the nodes that are kept.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use accelrig_feeds::{DType, Result, Tensor, bf16, f16};
use accelrig_graph::{Node, OnnxModel, Retyping};

use crate::fix::effects::Effects;
use crate::fix::regions::{Region, grouped};
use crate::fix::samples::Samples;
use crate::fix::score::output_error;
use crate::fix::session::Runtime;
use crate::fix::survey::Survey;

/// Other samples reach further than those that were surveyed.
const HEADROOM: f64 = 2.0;
/// A constant below the first is a mask. The second masks as well, and a few of them still add up to a float16.
const MASKS: [f32; 2] = [-1e8, -1e4];

pub struct Convert {
    pub dtype: DType,
    pub is_emulated: bool,
    /// Each has only nodes that can be converted.
    pub regions: Vec<Region>,
    /// The nodes whose values do not fit the type, each with how.
    pub required: BTreeMap<usize, String>,
}

fn is_bound(node: &Node, name: &str) -> bool {
    matches!(node.op(), "Min" | "Max") || node.op() == "Clip" && node.inputs()[0] != name
}

/// The reference with masks that 16 bits can hold, if that leaves its outputs as they are.
pub fn with_small_masks(samples: &Samples, chosen: &[u64]) -> Result<OnnxModel> {
    let (model, mut masks) = (samples.reference, Vec::new());
    let reads =
        model.nodes().iter().flat_map(|node| node.reads().iter().filter(|name| !is_bound(node, name)));
    let read = HashSet::<&str>::from_iter(reads.map(String::as_str));
    for name in model.weight_names().into_iter().filter(|name| read.contains(name)) {
        let Ok(Some(mut values)) = model.weight(name) else { continue };
        let is_mask = |it: f32| it <= MASKS[0] && it.is_finite();
        let floats = values.as_slice_mut::<f32>().unwrap_or_default();
        if floats.iter().all(|&it| it == 0.0 || is_mask(it)) && floats.iter().any(|&it| is_mask(it)) {
            floats.iter_mut().filter(|it| is_mask(**it)).for_each(|it| *it = MASKS[1]);
            masks.push((name, values));
        }
    }
    if masks.is_empty() {
        return Ok(model.clone());
    }
    let changed =
        model.with_weights(&Vec::<(&str, &Tensor)>::from_iter(masks.iter().map(|it| (it.0, &it.1))))?;
    let plain = Rc::new(Runtime::plain(model));
    let mut session = plain.session(&changed)?;
    for &sample in chosen {
        if output_error(&samples.expected(sample)?, &session.run(&samples.inputs(sample)?)?) > 1e-6 {
            return Ok(model.clone());
        }
    }
    Ok(changed)
}

impl Convert {
    pub fn new(model: &OnnxModel, survey: &Survey, dtype: DType, is_emulated: bool) -> Self {
        let converts = |node: &Node| {
            let tensors = || node.reads().iter().chain(node.outputs()).filter(|name| !name.is_empty());
            node.converts_to(dtype, model.opset())
                && tensors().all(|name| survey.get(name).is_some())
                && tensors().any(|name| survey.is_float32(name))
        };
        let mut regions = grouped(model, survey);
        regions.iter_mut().for_each(|region| region.nodes.retain(|&it| converts(&model.nodes()[it])));
        regions.retain(|region| !region.nodes.is_empty());
        let nodes = regions.iter().flat_map(|region| &region.nodes);
        let overflow =
            |&node: &usize| Some((node, overflow(model, &model.nodes()[node], survey, dtype, is_emulated)?));
        Self { dtype, is_emulated, required: nodes.filter_map(overflow).collect(), regions }
    }

    /// With every region but those `kept` converted, and the nodes that overflow too if `is_blind`.
    pub fn nodes(&self, kept: &[usize], is_blind: bool) -> HashSet<usize> {
        let regions = self.regions.iter().enumerate().filter(|it| !kept.contains(&it.0));
        let nodes = regions.flat_map(|it| it.1.nodes.iter().copied());
        nodes.filter(|node| is_blind || !self.required.contains_key(node)).collect()
    }

    /// The effect of each of `regions`, with the nodes that overflow converted too if `is_blind`.
    pub fn effects(&self, effects: &Effects, regions: &[&Region], is_blind: bool) -> Result<Vec<f64>> {
        let names = self.nodes(&[], is_blind).into_iter().map(|it| effects.exact.nodes()[it].name());
        let names = HashSet::<&str>::from_iter(names);
        effects.of(effects.exact, regions, &|probe, floats| {
            let nodes = (0..probe.nodes().len()).filter(|&it| names.contains(probe.nodes()[it].name()));
            self.apply(probe, floats, &nodes.collect(), self.is_emulated)
        })
    }

    pub fn apply(
        &self,
        model: &OnnxModel,
        floats: &dyn Fn(&str) -> bool,
        nodes: &HashSet<usize>,
        is_emulated: bool,
    ) -> Result<OnnxModel> {
        model.retyped(&Retyping { floats, nodes, dtype: self.dtype, is_emulated })
    }
}

/// Both the node that writes a large tensor and those that read it are kept, so no Cast of it is left to overflow.
fn overflow(
    model: &OnnxModel,
    node: &Node,
    survey: &Survey,
    dtype: DType,
    is_emulated: bool,
) -> Option<String> {
    let most = if dtype == DType::F16 { f16::MAX.to_f64() } else { bf16::MAX.to_f64() };
    let largest = |name: &String| survey.get(name).map_or(0.0, |it| it.largest());
    let is_large = |name: &&String| match model.is_weight(name) {
        true => largest(name) > most && !is_bound(node, name),
        false => largest(name) * HEADROOM > most,
    };
    if let Some(name) = node.outputs().iter().chain(node.typed_operands()).find(is_large) {
        return Some(format!("'{name}' reaches {:.1e}", largest(name)));
    }
    // An emulation rounds only between nodes, but a kernel may keep a sum or a square in the same type.
    let (input, output) = node.inputs().first().zip(node.outputs().first()).filter(|_| is_emulated)?;
    let count = |name: &String| survey.get(name).map_or(1, |it| it.len().max(1)) as f64;
    let (what, size) = match node.op() {
        "ReduceMean" | "GlobalAveragePool" => ("sum", largest(output) * count(input) / count(output)),
        op if op == "ReduceL2" || op.ends_with("Normalization") && op != "BatchNormalization" => {
            ("square", largest(input).powi(2))
        }
        _ => return None,
    };
    (size * HEADROOM > most).then(|| format!("the {what} of '{input}' reaches {size:.1e}"))
}
