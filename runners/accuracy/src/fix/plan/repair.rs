//! The reference for a device that has no float32: some nodes are kept from its fusions, or left to the CPU.

use std::collections::{HashMap, HashSet};

use accelrig_core::layers::Named;
use accelrig_feeds::{DType, Result, TensorSpec};
use accelrig_graph::{OnnxModel, Retyping};

use crate::fix::regions::{Region, grouped};
use crate::fix::result::Remedy;
use crate::fix::session::Runtime;
use crate::fix::survey::Survey;

pub struct Repair {
    pub regions: Vec<Region>,
    /// Each region's.
    pub remedies: Vec<Remedy>,
}

impl Repair {
    pub fn new(model: &OnnxModel, survey: &Survey) -> Self {
        let regions = grouped(model, survey);
        Self { remedies: vec![Remedy::Unfused; regions.len()], regions }
    }

    pub fn build(&self, model: &OnnxModel, survey: &Survey, kept: &[usize]) -> Result<OnnxModel> {
        let nodes = |remedy: Remedy| {
            let regions = kept.iter().filter(move |&&it| self.remedies[it] == remedy);
            regions.flat_map(|&it| self.regions[it].nodes.iter().copied())
        };
        let unfused = HashSet::<&str>::from_iter(nodes(Remedy::Unfused).map(|it| model.nodes()[it].name()));
        let floats = |name: &str| survey.is_float32(name);
        let model = in_float64(model, &floats, &nodes(Remedy::Cpu).collect())?;
        unfused_after(&model, &|node, name| unfused.contains(node) && floats(name))
    }

    /// Those of `regions` whose every operator the CPU has in float64.
    pub fn movable(&self, model: &OnnxModel, survey: &Survey, regions: &[usize]) -> Vec<usize> {
        let (plain, mut known) = (Runtime::plain(false), HashMap::new());
        let loads = |node: usize| {
            let operands = model.nodes()[node].reads().iter().filter(|name| !model.is_weight(name));
            let spec =
                |name: &String| survey.get(name).map(|it| TensorSpec::fixed(name, it.dtype, &it.shape));
            let results = model.nodes()[node].outputs().iter().filter(|name| !name.is_empty());
            let inputs = Vec::from_iter(operands.filter_map(spec));
            let cut = model.cut(&[node], &inputs, &Vec::from_iter(results.cloned()))?;
            let cut = in_float64(&cut, &|name| survey.is_float32(name), &(0..cut.nodes().len()).collect())?;
            plain.session(&cut)?.load(&Named::new()).map(drop)
        };
        let mut moves = |&node: &usize| {
            let proto = &model.nodes()[node];
            proto.converts_to(DType::F64, model.opset())
                && *known.entry(proto.op()).or_insert_with(|| loads(node).is_ok())
        };
        regions.iter().copied().filter(|&it| self.regions[it].nodes.iter().all(&mut moves)).collect()
    }
}

/// No NPU has float64, so a runtime that shares a model with the CPU leaves such nodes there.
fn in_float64(model: &OnnxModel, floats: &dyn Fn(&str) -> bool, nodes: &HashSet<usize>) -> Result<OnnxModel> {
    model.retyped(&Retyping { floats, nodes, dtype: DType::F64, is_emulated: false })
}

/// Puts `Max(x, x)` after the chosen outputs of nodes. It changes no value, fits no fusion's pattern, and is not
/// removed as an Identity would be.
pub fn unfused_after(model: &OnnxModel, is_chosen: &dyn Fn(&str, &str) -> bool) -> Result<OnnxModel> {
    let (mut out, inner) = (model.rewrite(), |name: &str| model.unused_name(format!("{name}/unfused")));
    for node in model.nodes() {
        let is_chosen = |name: &str| !model.is_weight(name) && is_chosen(node.name(), name);
        out.copy(node, &str::to_owned, &|name| if is_chosen(name) { inner(name) } else { name.into() });
        for name in node.outputs().iter().filter(|name| is_chosen(name)) {
            out.add("Max", &[&inner(name), &inner(name)], name);
        }
    }
    out.finish()
}
