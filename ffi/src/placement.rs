//! Which nodes of a model ran where.

use std::collections::{BTreeMap, BTreeSet};

use accelrig_graph::{Node, OnnxModel};
use serde::{Deserialize, Serialize};

/// The nodes as the runtime has them, after it has folded constants and changed layouts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Placement {
    /// Each with its operator.
    pub(crate) on_cpu: Vec<(String, String)>,
    pub(crate) on_device: BTreeSet<String>,
    /// The model's outputs that no node on the device contributes to.
    pub(crate) outputs_off_device: BTreeMap<String, Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Site {
    Device,
    Cpu,
    /// The runtime folded the node into a constant, or replaced it, before it assigned nodes to providers.
    Removed,
}

/// A node that is rewritten for another layout keeps its name, with a number added.
const RENAMED: &str = "_token_";

/// The outputs that are constants once shapes are fixed, and those of which the CPU computes every step.
pub(crate) fn outputs_off_device(
    model: &OnnxModel,
    is_on_cpu: impl Fn(&Node) -> bool,
) -> BTreeMap<String, Site> {
    // A node that was renamed or fused may be on the device, and so may all that follows it.
    let mut sites = BTreeMap::from_iter(model.input_names().into_iter().map(|name| (name, Site::Cpu)));
    for node in model.nodes() {
        let operands = Vec::from_iter(node.reads().iter().filter_map(|name| sites.get(name.as_str())));
        let site = match node.op() {
            "Shape" | "Size" => continue,
            _ if operands.is_empty() && !node.is_random() => continue,
            _ if is_on_cpu(node) && !operands.contains(&&Site::Device) => Site::Cpu,
            _ => Site::Device,
        };
        sites.extend(node.outputs().iter().map(|name| (name.as_str(), site)));
    }
    let outputs = model
        .output_names()
        .into_iter()
        .map(|name| (name.into(), *sites.get(name).unwrap_or(&Site::Removed)));
    outputs.filter(|(_, site)| *site != Site::Device).collect()
}

impl Placement {
    pub fn takes_a_node(&self) -> bool {
        !self.on_device.is_empty()
    }

    /// Where a model output was computed, if no node on the device contributes to it.
    pub fn site_of_output(&self, output: &str) -> Option<Site> {
        self.outputs_off_device.get(output).copied()
    }

    pub(crate) fn trace_outputs(&mut self, model: &OnnxModel) {
        self.outputs_off_device = outputs_off_device(model, |node| self.site_of(node.name()) == Site::Cpu);
    }

    /// Where a node of the user's model ran.
    pub fn site_of(&self, node: &str) -> Site {
        let renamed = format!("{node}{RENAMED}");
        let is_it = |name: &String| name == node || name.starts_with(&renamed);
        if self.on_cpu.iter().any(|(name, _)| is_it(name)) {
            Site::Cpu
        } else if self.on_device.contains(node) || self.on_device.range(renamed.clone()..).take(1).any(is_it)
        {
            Site::Device
        } else {
            Site::Removed
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_found_under_its_new_name_but_not_under_a_longer_one() {
        let on_device = ["conv_token_3", "conv2", "relu_1"].map(String::from).into();
        let placement = Placement {
            on_cpu: vec![("pool_token_5".into(), "MaxPool".into())],
            on_device,
            ..Placement::default()
        };
        let sites = ["conv", "conv2", "pool", "relu"].map(|node| placement.site_of(node));
        assert_eq!(sites, [Site::Device, Site::Device, Site::Cpu, Site::Removed]);
    }
}
