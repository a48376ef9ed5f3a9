//! Pairs the tensors of a slot with the inputs and outputs of the offline model.

use accelrig_feeds::{Dim, Error, Result, TensorSpec};

use super::gears::Gears;
use super::loaded::Port;
use super::signature::Signature;
use crate::Model;

/// msprobe's default for `--output_size`.
const DEFAULT_OUTPUT_BYTES: usize = 90_000_000;

pub struct IoMapping {
    /// In the offline model's order, each with its position in the slot.
    pub inputs: Vec<(Port, usize)>,
    /// In slot order.
    pub outputs: Vec<Port>,
    /// Room for every output of the offline model, wanted or not.
    pub output_bytes: Vec<usize>,
    pub gears: Option<Gears>,
    /// Whether shapes are stated for each request, and those of the outputs known only afterwards.
    pub is_ranged: bool,
    pub warnings: Vec<String>,
}

impl IoMapping {
    pub fn new(signature: Signature, model: &Model, output_sizes: &[usize]) -> Result<Self> {
        let Signature { inputs, outputs, gears } = signature;
        let is_ranged =
            gears.is_none() && inputs.iter().chain(&outputs).any(|port| port.spec.fixed_shape().is_none());
        let mut warnings = Vec::new();
        let order = match_outputs(&outputs, &model.outputs, &mut warnings)?;
        if !output_sizes.is_empty() && (output_sizes.len() != order.len() || output_sizes.contains(&0)) {
            let count = order.len();
            return Err(Error::input(format!(
                "--output_size needs a size above 0 for each of {count} outputs"
            )));
        }
        let room = |port: &Port| {
            let asked =
                order.iter().position(|&index| index == port.index).and_then(|at| output_sizes.get(at));
            match port.bytes {
                0 if port.spec.fixed_shape().is_none() => asked.copied().unwrap_or(DEFAULT_OUTPUT_BYTES),
                bytes => bytes,
            }
        };
        let wanted = order.iter().zip(&model.outputs).map(|(&index, spec)| output(&outputs[index], spec));
        Ok(Self {
            inputs: match_inputs(inputs, &model.inputs)?,
            output_bytes: outputs.iter().map(room).collect(),
            outputs: wanted.collect::<Result<_>>()?,
            gears,
            is_ranged,
            warnings,
        })
    }
}

/// The outputs under their ONNX names, if they have such names and those are unique.
pub fn output_specs(outputs: &[Port]) -> Vec<TensorSpec> {
    let short = |port: &Port| onnx_names(&port.spec.name).next().unwrap_or(&port.spec.name).to_owned();
    let named = |port: &Port| match outputs.iter().filter(|other| short(other) == short(port)).count() {
        1 => TensorSpec { name: short(port), ..port.spec.clone() },
        _ => port.spec.clone(),
    };
    outputs.iter().map(named).collect()
}

/// What follows each `:index:` in `node:index:onnx_name`; there are several if a name has one itself.
fn onnx_names(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices(':').filter_map(|(colon, _)| {
        let (index, rest) = name[colon + 1..].split_once(':')?;
        index.parse::<u32>().is_ok().then_some(rest)
    })
}

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().map(|port| port.spec.name.as_str()).collect()
}

fn match_inputs(ports: Vec<Port>, specs: &[TensorSpec]) -> Result<Vec<(Port, usize)>> {
    let (taken, given) = (names(&ports), specs.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>());
    let positions: Option<Vec<_>> =
        taken.iter().map(|name| given.iter().position(|other| other == name)).collect();
    let Some(positions) = positions.filter(|_| taken.len() == given.len()) else {
        return Err(Error::input(format!("the offline model takes the inputs {taken:?}, not {given:?}")));
    };
    for (port, spec) in ports.iter().zip(positions.iter().map(|&position| &specs[position])) {
        if port.spec.dtype != spec.dtype || !shapes_agree(&port.spec, spec) {
            return Err(mismatch(&port.spec, spec));
        }
    }
    Ok(ports.into_iter().zip(positions).collect())
}

/// For each wanted output, its index in the offline model.
fn match_outputs(ports: &[Port], specs: &[TensorSpec], warnings: &mut Vec<String>) -> Result<Vec<usize>> {
    let names = names(ports);
    let by_name = |TensorSpec { name: wanted, .. }: &TensorSpec| {
        (names.iter().position(|name| name == wanted))
            .or_else(|| names.iter().position(|name| onnx_names(name).next() == Some(wanted)))
            .or_else(|| names.iter().position(|name| onnx_names(name).any(|onnx_name| onnx_name == wanted)))
    };
    let found: Vec<_> = specs.iter().map(by_name).collect();
    // Outputs chosen with atc's --out_nodes lose their ONNX names, which leaves only their order to go by.
    let is_spare =
        |index: &usize| !found.contains(&Some(*index)) && onnx_names(names[*index]).next().is_none();
    let spare: Vec<_> = (0..names.len()).filter(is_spare).collect();
    let lost: Vec<_> =
        specs.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(spec, _)| &spec.name).collect();
    if !lost.is_empty() && lost.len() != spare.len() {
        return Err(Error::input(format!("the offline model has no output {:?}; it has {names:?}", lost[0])));
    } else if !lost.is_empty() && names.len() > 1 {
        warnings.push(format!(
            "the offline model does not name the outputs {lost:?}, so they are matched by order"
        ));
    }
    let mut spare = spare.into_iter();
    Ok(found.into_iter().filter_map(|index| index.or_else(|| spare.next())).collect())
}

/// The port under the slot's name and, since atc adds and drops axes of 1, in the slot's shape.
fn output(port: &Port, spec: &TensorSpec) -> Result<Port> {
    let squeezed = |spec: &TensorSpec| {
        spec.fixed_shape().map(|shape| shape.into_iter().filter(|&size| size != 1).collect::<Vec<_>>())
    };
    let is_reshaped = squeezed(spec).is_some() && squeezed(spec) == squeezed(&port.spec);
    if port.spec.dtype != spec.dtype || !(is_reshaped || shapes_agree(&port.spec, spec)) {
        return Err(mismatch(&port.spec, spec));
    }
    let dims = if is_reshaped { spec.dims.clone() } else { port.spec.dims.clone() };
    Ok(Port { spec: TensorSpec { dims, ..spec.clone() }, ..port.clone() })
}

fn shapes_agree(a: &TensorSpec, b: &TensorSpec) -> bool {
    match (&a.dims, &b.dims) {
        (Some(a), Some(b)) => dims_agree(a, b.iter().map(Dim::fixed)),
        _ => true,
    }
}

/// atc may turn a scalar into a vector of one.
pub fn dims_agree(dims: &[Dim], sizes: impl ExactSizeIterator<Item = Option<usize>>) -> bool {
    let ranks_agree = dims.len() == sizes.len() || (dims == [Dim::Fixed(1)] && sizes.len() == 0);
    ranks_agree && dims.iter().zip(sizes).all(|(dim, size)| dim.fixed().zip(size).is_none_or(|(a, b)| a == b))
}

pub fn mismatch(offline: &TensorSpec, given: &TensorSpec) -> Error {
    let text = |spec: &TensorSpec| format!("{} {}", spec.dtype, spec.shape_text());
    Error::input(format!("{:?} is {} in the offline model, not {}", given.name, text(offline), text(given)))
}
