//! The target, with the reference's nodes and weights in the regions that are kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use accelrig_feeds::Result;
use accelrig_graph::OnnxModel;
use indexmap::IndexMap;

use super::anchors::{Anchor, Target};
use crate::fix::regions::{Port, Region};
use crate::fix::survey::Survey;

pub struct Restore {
    pub target: OnnxModel,
    pub anchors: IndexMap<String, Anchor>,
    /// Each ends at one anchor, and starts at those before it.
    pub regions: Vec<Region>,
}

impl Anchor {
    fn integer_port(&self, tensor: &str) -> Option<Port> {
        self.integer.as_ref().map(|it| Port { grid: Some(it.grid), ..Port::plain(tensor, &it.name) })
    }

    /// A unit's error includes the rounding of its result.
    fn result_port(&self, tensor: &str) -> Option<Port> {
        let float = self.float.as_ref().filter(|_| !self.is_of_unit);
        float.map(|name| Port::plain(tensor, name)).or_else(|| self.integer_port(tensor))
    }
}

impl Restore {
    pub fn new(reference: &OnnxModel, target: OnnxModel, survey: &Survey) -> Self {
        let anchors = Target::new(&target).anchors(reference, survey);
        let region = |(name, anchor): (&String, &Anchor)| {
            let mut nodes =
                reference.nodes_between(std::slice::from_ref(name), |it| anchors.contains_key(it));
            let read = BTreeSet::from_iter(nodes.iter().flat_map(|&it| reference.nodes()[it].reads()));
            let mut reads = Vec::new();
            for (name, earlier) in read.into_iter().filter_map(|it| anchors.get_key_value(it)) {
                reads.extend(earlier.result_port(name));
                // The unit before has paid for that rounding, and keeping this region would not undo it.
                let rounded = earlier.dequantised.iter().filter(|_| earlier.is_of_unit && !anchor.is_of_unit);
                reads.extend(rounded.map(|it| Port::plain(name, it)));
            }
            let last = *nodes.last()?;
            nodes.retain(|&it| it == last || survey.is_active(&reference.nodes()[it]));
            Some(Region { nodes, reads, results: vec![anchor.result_port(name)?] })
        };
        Self { regions: anchors.iter().filter_map(region).collect(), anchors, target }
    }

    pub fn build(&self, reference: &OnnxModel, kept: &[usize]) -> Result<OnnxModel> {
        let (target, mut out) = (Target::new(&self.target), self.target.rewrite());
        let results = Vec::from_iter(kept.iter().map(|&it| self.regions[it].results[0].tensor.clone()));
        let is_kept = HashSet::<&str>::from_iter(results.iter().map(String::as_str));
        let derived = |name: &str, role: &str| self.target.unused_name(format!("{name}/{role}"));
        let private =
            |name: &str| if self.target.defines(name) { derived(name, "float") } else { name.into() };
        let written = |name: &str| {
            let float =
                self.anchors.get(name).filter(|_| is_kept.contains(name)).and_then(|it| it.float.clone());
            float.unwrap_or_else(|| private(name))
        };
        let read = |name: &str| match self.anchors.get(name).filter(|_| !is_kept.contains(name)) {
            Some(Anchor { float: Some(float), is_of_unit: false, .. }) => float.clone(),
            Some(anchor) => {
                anchor.dequantised.first().cloned().unwrap_or_else(|| derived(name, "dequantised"))
            }
            None if reference.producer(name).is_none() && !reference.is_weight(name) => name.into(),
            None => written(name),
        };

        // An operator that computes in floats anyway need not read a kept tensor through its quantiser.
        let rounded =
            results.iter().flat_map(|name| self.anchors[name].dequantised.iter().map(move |it| (it, name)));
        let exact =
            HashMap::<&str, _>::from_iter(rounded.map(|(rounded, name)| (rounded.as_str(), written(name))));
        for node in self.target.nodes() {
            let bypass = |name: &str| exact.get(name).filter(|_| !target.takes_integers(node)).cloned();
            out.copy(node, &|name| bypass(name).unwrap_or_else(|| name.into()), &str::to_owned);
        }
        for output in self.target.output_names() {
            exact.get(output).inspect(|float| _ = out.add("Identity", &[float], output));
        }
        // These come to life only beside a kept region.
        for (name, anchor) in &self.anchors {
            let Some(integer) = &anchor.integer else { continue };
            let [scale, zero_point] = &integer.parameters;
            out.add("DequantizeLinear", &[&integer.name, scale, zero_point], &derived(name, "dequantised"));
            if anchor.float.is_none() && is_kept.contains(name.as_str()) {
                out.add("QuantizeLinear", &[&written(name), scale, zero_point], &integer.name);
            }
        }
        for node in reference.nodes_between(&results, |it| self.anchors.contains_key(it)) {
            out.import(reference, &reference.nodes()[node], &read, &written)?;
        }
        out.finish()
    }
}
