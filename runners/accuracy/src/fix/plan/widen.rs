//! Gives a wider range to the quantisers that cut off much of their tensors.

use std::collections::HashMap;

use accelrig_feeds::{DType, Result, Tensor};
use accelrig_graph::{Node, OnnxModel, Rewrite};
use indexmap::IndexMap;

use super::anchors::{Integer, Target};
use super::restore::Restore;
use crate::fix::regions::Grid;
use crate::fix::samples::Samples;
use crate::fix::survey::Survey;

/// Beyond this a value is a mask, which any quantiser is meant to cut off.
const MASK: f64 = 1e8;

/// The target with those quantisers widened whose error that halves, and their tensors. `None` if there are none.
pub fn widened(
    plan: &Restore,
    samples: &Samples,
    survey: &Survey,
    chosen: &[u64],
) -> Result<Option<(OnnxModel, Vec<String>)>> {
    let target = Target::new(&plan.target);
    let mut clipping = IndexMap::new();
    for (name, integer) in plan.anchors.iter().filter_map(|(name, it)| Some((name, it.integer.as_ref()?))) {
        let Some(facts) = survey.get(name).filter(|it| it.largest() < MASK) else { continue };
        let wider = integer.grid.covering(facts.range);
        // The parameters of integers that a plain operator moves belong to other tensors too.
        let mut users = target.readers(&integer.name).iter().copied().chain(target.producer(&integer.name));
        if wider.scale > 1.1 * integer.grid.scale && users.all(Node::is_quantised) {
            clipping.insert(name.as_str(), (integer, wider, [0.0; 2]));
        }
    }
    if !clipping.is_empty() {
        samples.trace(samples.reference, chosen, |name, tensor| {
            let Some((integer, wider, squares)) = clipping.get_mut(name) else { return };
            for (grid, sum) in [integer.grid, *wider].iter().zip(squares) {
                let finite = tensor.values_f64().filter(|it| it.is_finite());
                *sum += finite.map(|it| (grid.value(grid.level(it)) - it).powi(2)).sum::<f64>();
            }
        })?;
    }
    clipping.retain(|_, (.., [before, after])| 4.0 * *after < *before);
    if clipping.is_empty() {
        return Ok(None);
    }
    let grids =
        clipping.values().map(|&(integer, wider, _)| (integer.name.as_str(), (integer, wider))).collect();
    Ok(Some((regridded(&target, &grids)?, clipping.keys().map(|&name| name.into()).collect())))
}

fn regridded(target: &Target, grids: &HashMap<&str, (&Integer, Grid)>) -> Result<OnnxModel> {
    let (model, mut out) = (target.model, target.model.rewrite());
    let parameters =
        |name: &str| ["scale", "zero_point"].map(|it| model.unused_name(format!("{name}/wide_{it}")));
    for (name, (_, grid)) in grids {
        let [scale, zero_point] = parameters(name);
        out.weight(&scale, &Tensor::from_f64(DType::F32, &[], [grid.scale])?);
        out.weight(&zero_point, &Tensor::from_f64(grid.dtype, &[], [grid.zero_point])?);
    }
    let growth = |name: &String| {
        let integer = target.dequantiser(name).map_or(name, |it| &it.inputs()[0]);
        grids.get(integer.as_str()).map_or(1.0, |(old, new)| new.scale / old.grid.scale)
    };
    for node in model.nodes() {
        let operands = node.inputs().iter().enumerate().filter(|it| grids.contains_key(it.1.as_str()));
        let results = node.outputs().iter().filter_map(|name| {
            let scale = &grids.get(name.as_str())?.0.parameters[0];
            // Only a QLinearConcat has its result's parameters first.
            let mut slots = node.inputs().iter();
            let slot = match node.op() {
                "QLinearConcat" => slots.position(|it| it == scale),
                _ => slots.rposition(|it| it == scale),
            };
            Some((slot?, name))
        });
        let mut changes = Vec::new();
        for (slot, name) in operands.map(|(slot, name)| (slot + 1, name)).chain(results) {
            changes.extend((slot..).zip(parameters(name)));
        }
        let bias_slot = match node.op() {
            "Conv" | "ConvTranspose" | "Gemm" | "LayerNormalization" | "InstanceNormalization" => Some(2),
            "QGemm" => Some(6),
            "QLinearConv" => Some(8),
            _ => None,
        };
        if let Some((slot, bias)) = bias_slot.and_then(|slot| Some((slot, node.inputs().get(slot)?))) {
            let rescaled = rescaled_bias(target, &mut out, node, bias, growth(&node.inputs()[0]))?;
            changes.extend(rescaled.map(|name| (slot, name)));
        }
        out.keep(node);
        changes.iter().for_each(|(slot, name)| out.set_input(*slot, name));
    }
    out.finish()
}

/// An integer kernel takes an int32 bias to be in steps of its input's scale times its weight's.
fn rescaled_bias(
    target: &Target,
    out: &mut Rewrite,
    node: &Node,
    bias: &str,
    growth: f64,
) -> Result<Option<String>> {
    let (model, dequantiser) = (target.model, target.dequantiser(bias));
    let values = model.weight(dequantiser.map_or(bias, |it| &it.inputs()[0]))?;
    let Some(values) = values.filter(|it| growth != 1.0 && it.dtype() == DType::I32) else { return Ok(None) };
    let [integers, scale, floats] =
        ["integers", "scale", "floats"].map(|it| model.unused_name(format!("{}/bias_{it}", node.name())));
    let levels = values.values_f64().map(|it| (it / growth).round());
    out.weight(&integers, &Tensor::from_f64(DType::I32, values.shape(), levels)?);
    let Some(dequantiser) = dequantiser else { return Ok(Some(integers)) };
    let Some(steps) = model.weight(&dequantiser.inputs()[1])? else { return Ok(None) };
    out.weight(
        &scale,
        &Tensor::from_f64(steps.dtype(), steps.shape(), steps.values_f64().map(|it| it * growth))?,
    );
    out.copy(dequantiser, &str::to_owned, &|_| floats.clone());
    out.set_input(0, &integers);
    out.set_input(1, &scale);
    Ok(Some(floats))
}
