//! `--extract`: the part of a model between named tensors.

use accelrig_core::names::{nearest, quoted_list};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};
use accelrig_graph::OnnxModel;
use indexmap::IndexSet;

use super::infer;
use crate::console;

pub struct Boundary {
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Boundary {
    pub fn parse(pairs: &[String], model: &OnnxModel) -> Result<Self> {
        let computed = model.nodes().iter().flat_map(|node| node.outputs()).map(String::as_str);
        let mut known: IndexSet<&str> =
            computed.chain(model.input_names()).chain(model.weight_names()).collect();
        known.swap_remove("");
        let (mut inputs, mut outputs) = (IndexSet::new(), IndexSet::new());
        for pair in pairs {
            let (list, names) = match pair.split_once('=') {
                Some(("input_names" | "input-names", names)) => (&mut inputs, names),
                Some(("output_names" | "output-names", names)) => (&mut outputs, names),
                _ => {
                    let found = printable(pair);
                    return Err(Error::input(format!(
                        "expected input_names=A,B or output_names=C, not '{found}'"
                    )));
                }
            };
            // A name that holds a comma goes in a pair of its own.
            let names = if known.contains(names) {
                vec![names]
            } else {
                names.trim_end_matches(',').split(',').collect()
            };
            for name in names {
                let found = known.get(name).or(known.get(name.trim()));
                list.insert(found.ok_or_else(|| unknown(name, &known, model))?.to_string());
            }
        }
        if outputs.is_empty() {
            outputs.extend(model.output_names().into_iter().map(String::from));
        }
        if let Some(name) = inputs.intersection(&outputs).next() {
            return Err(Error::input(format!("'{}' cannot be both an input and an output", printable(name))));
        }
        Ok(Self { inputs: Vec::from_iter(inputs), outputs: Vec::from_iter(outputs) })
    }

    pub fn cut(mut self, model: &OnnxModel) -> Result<OnnxModel> {
        let lacking = model.inputs_needed(&self.outputs, &self.inputs);
        if self.inputs.is_empty() {
            self.inputs = lacking;
        } else if !lacking.is_empty() {
            let (names, pronoun) = (quoted_list(&lacking), if lacking.len() == 1 { "it" } else { "them" });
            return Err(Error::input(format!(
                "the outputs also depend on {names}; add {pronoun} to input_names"
            )));
        }
        let read = model.reads_between(&self.outputs, &self.inputs);
        let idle = Vec::from_iter(self.inputs.iter().filter(|name| !read.contains(name.as_str())));
        if !idle.is_empty() {
            console::warn(format!("--extract: the outputs do not depend on {}", quoted_list(idle)));
        }
        let specs = infer::missing_specs(model, &self.inputs, &self.outputs)?;
        model.extract(&self.inputs, &self.outputs, &specs)
    }
}

fn unknown(name: &str, known: &IndexSet<&str>, model: &OnnxModel) -> Error {
    let shown = printable(name);
    Error::input(match model.nodes().iter().find(|node| node.name() == name) {
        Some(node) => {
            format!("'{shown}' is a node, not a tensor; it computes {}", quoted_list(node.outputs()))
        }
        None => format!("there is no tensor '{shown}'; the nearest are {}", nearest(name, known)),
    })
}
