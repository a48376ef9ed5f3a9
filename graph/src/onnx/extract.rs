//! Sub-models that are saved as files, and so must state the type and rank of every input and output.

use std::collections::HashSet;
use std::sync::Arc;

use accelrig_feeds::{Result, TensorSpec};

use super::OnnxModel;
use super::edit::{type_of, value};
use super::proto::ValueInfoProto;

/// Shape inference reads the values of small weights, such as axes and shapes, but only the shapes of the rest.
const MAX_SHAPE_WEIGHT_ELEMENTS: u64 = 64;

impl OnnxModel {
    /// The graph inputs, in their order, that `outputs` depend on even when the tensors `given` are fed.
    pub fn inputs_needed(&self, outputs: &[String], given: &[String]) -> Vec<String> {
        let read = self.reads_between(outputs, given);
        let needed = |name: &&str| read.contains(name) && !given.iter().any(|other| other == name);
        self.input_names().into_iter().filter(needed).map(Into::into).collect()
    }

    /// The outputs, and every tensor that is read on the way to them from the tensors `given`.
    pub fn reads_between<'a>(&'a self, outputs: &'a [String], given: &[String]) -> HashSet<&'a str> {
        let nodes = self.nodes_between(outputs, |name| given.iter().any(|other| other == name));
        let reads = nodes.into_iter().flat_map(|node| self.nodes()[node].reads());
        reads.chain(outputs).map(String::as_str).collect()
    }

    /// The part between these tensors. Each has its type from `specs`, or else as this model states it.
    pub fn extract(&self, inputs: &[String], outputs: &[String], specs: &[TensorSpec]) -> Result<Self> {
        let nodes = self.nodes_between(outputs, |name| inputs.iter().any(|other| other == name));
        let typed = |names: &[String]| names.iter().map(|name| self.typed_value(name, specs)).collect();
        let inputs: Vec<_> = typed(inputs);
        Ok(self
            .cut_from(&nodes, &inputs, outputs)?
            .with_graph(|graph| graph.outputs = typed(outputs))
            .with_outputs_indexed())
    }

    /// A model from which a runtime can infer the types of `outputs` without loading any large weight:
    /// those become inputs. It starts at the tensors `given`, and at the graph's inputs.
    pub fn skeleton(&self, outputs: &[String], given: &[String]) -> Result<Self> {
        let nodes = self.nodes_between(outputs, |name| given.iter().any(|other| other == name));
        let is_fed = |name: &&str| match self.index.weights.get(*name) {
            Some(weight) => weight.element_count() > MAX_SHAPE_WEIGHT_ELEMENTS,
            None => self.producer(name).is_none() || given.iter().any(|other| other == name),
        };
        let fed = self.reads_between(outputs, given).into_iter().filter(is_fed);
        self.cut_from(&nodes, &Vec::from_iter(fed.map(|name| self.typed_value(name, &[]))), outputs)
    }

    fn typed_value(&self, name: &str, specs: &[TensorSpec]) -> Arc<ValueInfoProto> {
        value(
            name,
            specs.iter().find(|spec| spec.name == name).map(type_of).or_else(|| self.stated_type(name)),
        )
    }
}
