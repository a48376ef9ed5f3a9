//! The reference for a device that has no float32: some nodes are kept from its fusions, or left to the CPU.

use std::collections::HashSet;

use accelrig_feeds::{DType, Dim, Result, TensorSpec};
use accelrig_graph::{Node, OnnxModel, Rewrite};

use crate::fix::effects::Effects;
use crate::fix::regions::{Region, grouped};
use crate::fix::result::Remedy;
use crate::fix::survey::Survey;

const FIRST_OPSET_WITH_SCAN: i64 = 9;
const FIRST_OPSET_WITH_INTEGER_MAX: i64 = 12;

pub struct Repair {
    /// The groups, then each float node outside them, and last the junctions.
    pub regions: Vec<Region>,
    /// Each region's.
    pub remedies: Vec<Remedy>,
    /// A junction is a product with the group that alone reads it, which compilers fuse. These are its two regions.
    junctions: Vec<[usize; 2]>,
}

impl Repair {
    pub fn new(model: &OnnxModel, survey: &Survey) -> Self {
        let (nodes, mut regions) = (model.nodes(), grouped(model, survey));
        let is_product = |region: &Region| survey.multiply_adds(&nodes[region.nodes[0]]) > 0.0;
        let junction = |product: usize| {
            let result = &regions[product].results.first()?.tensor;
            let reads = |region: &usize| regions[*region].reads.iter().any(|it| it.tensor == *result);
            let [reader] = Vec::from_iter((product..regions.len()).filter(reads))[..] else { return None };
            (is_product(&regions[product]) && !is_product(&regions[reader])).then_some([product, reader])
        };
        let junctions = Vec::from_iter((0..regions.len()).filter_map(junction));

        // A compiler may fold the nodes of a mask wrongly too. No probe shows that, since it has them as constants.
        let is_float = |name: &String| survey.is_float32(name) && !model.is_weight(name);
        let others = nodes
            .iter()
            .enumerate()
            .filter(|it| !survey.is_active(it.1) && it.1.outputs().iter().any(is_float));
        regions.extend(others.map(|it| Region { nodes: vec![it.0], reads: Vec::new(), results: Vec::new() }));
        for &[product, reader] in &junctions {
            let (first, second) = (&regions[product], &regions[reader]);
            let outer = second.reads.iter().filter(|it| it.tensor != first.results[0].tensor);
            let (nodes, reads) =
                ([&first.nodes[..], &second.nodes].concat(), first.reads.iter().chain(outer));
            regions.push(Region { nodes, reads: reads.cloned().collect(), results: second.results.clone() });
        }
        Self { remedies: vec![Remedy::Unfused; regions.len()], regions, junctions }
    }

    fn first_junction(&self) -> usize {
        self.regions.len() - self.junctions.len()
    }

    /// Each region's. That of a junction is what it has beyond its parts.
    pub fn effects(&self, model: &OnnxModel, effects: &Effects) -> Result<Vec<f64>> {
        // In one probe the runtime would merge a product's two copies, and so expose the junction's.
        let (parts, junctions) = self.regions.split_at(self.first_junction());
        let of =
            |regions: &[Region]| effects.of(model, &Vec::from_iter(regions), &|probe, _| Ok(probe.clone()));
        let mut all = of(parts)?;
        for (whole, parts) in of(junctions)?.into_iter().zip(&self.junctions) {
            let apart = all[parts[0]].hypot(all[parts[1]]);
            all.push(if whole > 1.5 * apart { (whole * whole - apart * apart).sqrt() } else { 0.0 });
        }
        Ok(all)
    }

    /// For each region, its remedy and the effect that this leaves of what is `measured`. It is to break the fusions
    /// where that halves the effect, and else to leave the nodes to the CPU if the runtime `shares` a model with it.
    pub fn choose(&self, effects: &Effects, measured: &[f64], shares: bool) -> Result<Vec<(Remedy, f64)>> {
        let Effects { exact: model, survey, .. } = *effects;
        let parts = &self.regions[..self.first_junction()];
        let groups =
            Vec::from_iter((0..parts.len()).filter(|&it| measured[it] > 0.0 && parts[it].nodes.len() > 1));
        let regions = Vec::from_iter(groups.iter().map(|&it| &parts[it]));
        let left = effects
            .of(model, &regions, &|probe, floats| with_barriers(probe, &|_, it| floats(it)).finish())?;
        let mut remedies = Vec::from_iter(measured.iter().map(|&effect| (Remedy::Unfused, effect)));
        groups.into_iter().zip(left).for_each(|(region, effect)| remedies[region].1 = effect);
        remedies[parts.len()..].fill((Remedy::Unfused, 0.0));
        for ((remedy, effect), region) in remedies.iter_mut().zip(measured).zip(parts) {
            // Sizes that go into a body are no constants there, so the shapes after it would be open.
            let is_float = |name: &str| survey.get(name).is_some_and(|it| it.dtype.is_float());
            let can_move =
                region.reads.iter().all(|it| is_float(&it.tensor) || model.producer(&it.tensor).is_none());
            if shares && can_move && model.opset() >= FIRST_OPSET_WITH_SCAN && 2.0 * remedy.1 > *effect {
                *remedy = (Remedy::Cpu, 0.0);
            }
        }
        Ok(remedies)
    }

    pub fn build(&self, model: &OnnxModel, survey: &Survey, kept: &[usize]) -> Result<OnnxModel> {
        let nodes = |region: usize| {
            let all = &self.regions[region].nodes;
            let chosen = if region < self.first_junction() { all } else { &all[..1] };
            Vec::from_iter(chosen.iter().map(|&it| &model.nodes()[it]))
        };
        let (moved, unfused): (Vec<_>, Vec<_>) =
            kept.iter().partition(|&&it| self.remedies[it] == Remedy::Cpu);
        let unfused = HashSet::<&str>::from_iter(unfused.into_iter().flat_map(nodes).map(Node::name));
        let takes_barrier = |name: &str| match survey.get(name).map(|it| it.dtype) {
            Some(DType::I32 | DType::I64) => model.opset() >= FIRST_OPSET_WITH_INTEGER_MAX,
            dtype => dtype == Some(DType::F32),
        };
        let mut out = with_barriers(model, &|node, name| unfused.contains(node) && takes_barrier(name));
        // A provider that compiles takes no subgraph, so the runtime leaves those to the CPU.
        for region in moved {
            let results = self.regions[region].results.iter().filter_map(|port| {
                let facts = survey.get(&port.tensor)?;
                let dims = Some(vec![Dim::Unknown; facts.shape.len()]);
                Some(TensorSpec { name: port.tensor.clone(), dtype: facts.dtype, dims })
            });
            out.add_as_body(&nodes(region), &Vec::from_iter(results))?;
        }
        out.finish()
    }
}

/// Puts `Max(x, x)` after the chosen outputs of nodes. It changes no value, fits no fusion's pattern, and is not
/// removed as an Identity would be.
fn with_barriers<'a>(model: &'a OnnxModel, is_chosen: &dyn Fn(&str, &str) -> bool) -> Rewrite<'a> {
    let (mut out, inner) = (model.rewrite(), |name: &str| model.unused_name(format!("{name}/unfused")));
    for node in model.nodes() {
        let is_chosen = |name: &str| !model.is_weight(name) && is_chosen(node.name(), name);
        out.copy(node, &str::to_owned, &|name| if is_chosen(name) { inner(name) } else { name.into() });
        for name in node.outputs().iter().filter(|name| is_chosen(name)) {
            out.add("Max", &[&inner(name), &inner(name)], name);
        }
    }
    out
}
