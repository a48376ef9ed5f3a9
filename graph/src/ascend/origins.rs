//! Deciding which ONNX tensor each output of each NPU operator holds.

use std::collections::HashMap;

use accelrig_feeds::npu::{DumpFile, mangle};

use super::onnx_names::OnnxNames;
use super::{AscendModel, Operator};

/// An operator's position in [`TensorOrigins::steps`], and an output slot.
pub type Port = (usize, usize);

/// An NPU operator, as the compiled model and the dump describe it. At least one of them does.
pub struct Step<'a> {
    pub name: &'a str,
    pub op_type: &'a str,
    pub operator: Option<&'a Operator>,
    /// Several if it ran in a loop or in slices.
    pub files: Vec<&'a DumpFile>,
    /// The output behind each connected input.
    pub sources: Vec<Option<Port>>,
}

impl Step<'_> {
    pub fn original_names(&self) -> &[String] {
        self.operator.map_or(&[], |operator| &operator.original_names)
    }

    fn output_count(&self) -> usize {
        let dumped = self.files.first().map_or(0, |file| file.outputs.len());
        self.operator.map_or(dumped, |operator| operator.outputs.len())
    }

    /// The name and output index that the descriptor gives as the origin, then those that the dump gives.
    fn origins(&self, slot: usize) -> impl Iterator<Item = (&str, usize)> {
        let descriptor = self.operator.and_then(|operator| operator.outputs.get(slot));
        let compiled =
            descriptor.and_then(|output| Some((output.origin_name.as_deref()?, output.origin_index)));
        let dumped = self.files.first().and_then(|file| file.outputs.get(slot)?.origin.as_ref());
        compiled.into_iter().chain(dumped.map(|origin| (origin.node.as_str(), origin.output_index)))
    }
}

pub struct TensorOrigins<'a> {
    pub steps: Vec<Step<'a>>,
    pub positions: HashMap<&'a str, usize>,
    /// The ONNX tensor that an output holds, where that is beyond doubt.
    pub tensors: HashMap<Port, String>,
    pub onnx: &'a OnnxNames<'a>,
}

impl<'a> TensorOrigins<'a> {
    pub fn new(files: &'a [DumpFile], compiled: Option<&'a AscendModel>, onnx: &'a OnnxNames<'a>) -> Self {
        let operators = compiled.map_or(&[][..], AscendModel::operators);
        let mut positions = HashMap::new();
        let mut mangled = HashMap::new();
        for (at, operator) in operators.iter().enumerate() {
            positions.entry(operator.name.as_str()).or_insert(at);
            mangled.entry(mangle(&operator.name)).and_modify(|taken| *taken = None).or_insert(Some(at));
        }
        let step = |operator: &'a Operator| {
            let port = |(name, slot): &(String, usize)| Some((*positions.get(name.as_str())?, *slot));
            let sources = operator.inputs.iter().map(port).collect();
            let (name, op_type) = (&operator.name, &operator.op_type);
            Step { name, op_type, operator: Some(operator), files: Vec::new(), sources }
        };
        let mut steps: Vec<Step> = operators.iter().map(step).collect();
        for file in files {
            let (name, op_type) = (file.op_name.as_str(), file.op_type.as_str());
            let known = positions.get(name).copied().or_else(|| *mangled.get(name)?);
            let at = known.unwrap_or_else(|| {
                steps.push(Step { name, op_type, operator: None, files: Vec::new(), sources: Vec::new() });
                steps.len() - 1
            });
            positions.insert(name, at);
            steps[at].files.push(file);
        }
        let mut claims = Self { steps, positions, tensors: HashMap::new(), onnx };
        claims.decide();
        claims
    }

    /// Whether the compiler inserted the operator to change only a type or a layout.
    pub fn is_converter(&self, at: usize) -> bool {
        let step = &self.steps[at];
        if step.op_type == "Aipp" {
            return false;
        }
        // Without the graph, `trans_` alone may start the name of a Cast that was fused with a real operator.
        let is_named_so =
            step.name.starts_with("trans_") && (step.operator.is_some() || step.op_type.is_empty());
        (is_named_so || matches!(step.op_type, "Cast" | "TransData" | "TransDataRNN"))
            && step.original_names().is_empty()
            && self.onnx.recorded_position(step.name).is_none()
    }

    fn decide(&mut self) {
        let ports = |at: usize| (0..self.steps[at].output_count()).map(move |slot| (at, slot));
        let (converted, computed): (Vec<Port>, Vec<Port>) =
            (0..self.steps.len()).flat_map(ports).partition(|port| self.is_converter(port.0));
        let claim = |port| self.preprocessed_input(port).or_else(|| self.computed_claim(port));
        let claimed: HashMap<Port, String> =
            computed.iter().filter_map(|&port| Some((port, claim(port)?))).collect();

        let mut readers = HashMap::<Port, Vec<usize>>::new();
        for (at, step) in self.steps.iter().enumerate().filter(|(at, _)| !self.is_converter(*at)) {
            for source in step.sources.iter().flatten() {
                readers.entry(self.before_converters(*source)).or_default().push(at);
            }
        }
        let is_finished = |(port, tensor): &(&Port, &String)| {
            let mut readers = readers.get(port).into_iter().flatten();
            !readers.any(|&reader| self.continues(**port, tensor, reader, &claimed))
        };
        self.tensors = claimed.iter().filter(is_finished).map(|(port, name)| (*port, name.clone())).collect();
        let copies = converted.iter().filter_map(|&port| Some((port, self.converted_claim(port)?)));
        let copies: Vec<_> = copies.collect();
        self.tensors.extend(copies);
    }

    fn before_converters(&self, port: Port) -> Port {
        let source =
            |port: &Port| *self.steps[port.0].sources.first().filter(|_| self.is_converter(port.0))?;
        // Bounded, because a damaged graph can hold a cycle.
        std::iter::successors(Some(port), source).take(64).last().unwrap_or(port)
    }

    fn stated_origin(&self, (at, slot): Port) -> Option<&str> {
        self.steps[at].origins(slot).find_map(|(name, index)| {
            let input = self.onnx.input(name).filter(|_| index == 0 && self.is_converter(at));
            let computed = || self.onnx.output_of(self.onnx.recorded_position(name)?, index);
            input.map(|input| input.name.as_str()).or_else(computed)
        })
    }

    /// What AIPP makes of image bytes is the ONNX model's input, unless it stays an integer for a quantised reader.
    fn preprocessed_input(&self, (at, slot): Port) -> Option<String> {
        let step = Some(&self.steps[at]).filter(|step| step.op_type == "Aipp" && slot == 0)?;
        let source = &self.steps[(*step.sources.first()?)?.0];
        let input = self.onnx.input(source.name).filter(|input| input.dtype.is_float())?;
        step.operator?.outputs.first()?.dtype?.is_float().then(|| input.name.clone())
    }

    fn computed_claim(&self, (at, slot): Port) -> Option<String> {
        let step = &self.steps[at];
        if let Some(operator) = step.operator.filter(|operator| operator.is_input()) {
            // With AIPP, the input of this name takes raw image bytes.
            let (input, dtype) = (self.onnx.input(step.name)?, operator.outputs[slot].dtype?);
            return (input.dtype.is_float() == dtype.is_float()).then(|| input.name.clone());
        }
        if let Some(tensor) = self.stated_origin((at, slot)) {
            return Some(tensor.into());
        }
        let names = step.original_names();
        let node = if names.is_empty() {
            let has_other_origin = step.origins(slot).next().is_some();
            let node = match step.operator {
                Some(_) => self.onnx.recorded_position(step.name),
                None => self.onnx.position(step.name).filter(|_| !self.has_output_helper(step.name, slot)),
            };
            node.filter(|_| !has_other_origin)?
        } else {
            let nodes = self.onnx.computing(names);
            let are_known = names.iter().all(|name| self.onnx.recorded_position(name).is_some());
            let is_slot_clear = nodes.len() == 1 || step.output_count() == 1;
            self.onnx.only_end(&nodes).filter(|_| are_known && is_slot_clear)?
        };
        // With fewer outputs than the node, nothing says which were left out.
        let has_every_slot = step.output_count() >= self.onnx.node(node).outputs().len();
        self.onnx.output_of(node, slot).filter(|_| has_every_slot).map(String::from)
    }

    /// Without the graph, only a name such as `NMS_Output0TransposeAfter` shows that an output is unfinished.
    fn has_output_helper(&self, name: &str, slot: usize) -> bool {
        let prefix = format!("{name}_Output{slot}");
        self.steps.iter().any(|step| step.name.starts_with(&prefix))
    }

    /// Whether `reader` computes more of the ONNX node that `port` names, because the compiler split that node.
    fn continues(&self, port: Port, tensor: &str, reader: usize, claimed: &HashMap<Port, String>) -> bool {
        let step = &self.steps[reader];
        let Some(node) = self.onnx.model.producer(tensor) else { return step.op_type == "Aipp" };
        let node_name = self.onnx.nodes.name(node);
        let claims: Vec<_> =
            (0..step.output_count()).filter_map(|slot| claimed.get(&(reader, slot))).collect();
        let is_helper = claims.is_empty()
            && step.original_names().is_empty()
            && step.name.strip_prefix(node_name).is_some_and(|rest| rest.starts_with(['_', '/']));
        // A batch normalisation also lists the node before it, which has not moved.
        let shares_node = self.stated_origin(port).is_none()
            && !step.op_type.starts_with("BNInfer")
            && step.original_names().iter().any(|name| name == node_name);
        claims.iter().any(|claim| *claim == tensor) || is_helper || shares_node
    }

    /// A converter's output is the same ONNX tensor as its input. Its stated origin can be the node that reads it.
    fn converted_claim(&self, port: Port) -> Option<String> {
        let source = self.tensors.get(&self.before_converters(port)).map(String::as_str);
        let tensor = match (self.stated_origin(port), source) {
            (None, source) => source?,
            (Some(stated), Some(source)) if self.onnx.views(stated).any(|view| view == source) => stated,
            (Some(stated), Some(source)) => {
                // A layout change can stand in for a Transpose, and then either side is possible.
                let fed = self.onnx.producer(stated).filter(|node| node.op() != "Transpose")?;
                let mut reads = fed.reads().iter().flat_map(|read| self.onnx.views(read));
                reads.any(|read| read == source).then_some(source)?
            }
            (Some(stated), None) => {
                // A view's input and output are the same values, and a graph input has only one side.
                let is_view = self.onnx.views(stated).nth(1).is_some();
                let is_input = self.onnx.input(stated).is_some() && self.steps[port.0].operator.is_none();
                (is_view || is_input).then_some(stated)?
            }
        };
        Some(tensor.into())
    }
}
