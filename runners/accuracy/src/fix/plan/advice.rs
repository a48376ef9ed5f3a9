//! Standard cures for what made the kept regions of a quantised model lose so much.

use std::rc::Rc;
use std::sync::Arc;

use accelrig_core::layers::specs;
use accelrig_core::names::quoted_list;
use accelrig_core::noise::quantile;
use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::DeviceSpec;
use accelrig_graph::{Node, OnnxModel};
use indexmap::IndexMap;

use super::restore::Restore;
use crate::fix::samples::Samples;
use crate::fix::session::Runtime;
use crate::fix::survey::Survey;

/// Only the regions with the largest effects are looked into.
const MOST_REGIONS: usize = 12;
const SATURATES: &str = "this CPU's products of uint8 and int8 saturate in 16 bits; quantise with reduce_range, or \
                         with uint8 weights";
const PER_CHANNEL: &str =
    "some channels of the weight are much smaller than others; quantise with per_channel";
const OUTLIERS: &str =
    "a few large inputs leave few steps for the rest; try SmoothQuant, or 16-bit activations";
const BLOCKS: &str = "the weights have few bits; try a smaller block_size, or 8 bits";

pub fn advice(
    plan: &Restore,
    kept: &[usize],
    samples: &Samples,
    survey: &Survey,
    device: &DeviceSpec,
) -> Result<Vec<String>> {
    let (reference, target, mut cures) = (samples.reference, &plan.target, IndexMap::<_, Vec<String>>::new());
    let saturates = *device == DeviceSpec::Cpu && cpu_saturates()?;
    let is_product = |node: &&Node| {
        !node.is_quantised() && survey.multiply_adds(node) > 0.0 && reference.is_weight(&node.inputs()[1])
    };
    let products = Vec::from_iter(kept.iter().take(MOST_REGIONS).filter_map(|&region| {
        let region = &plan.regions[region];
        Some((region, region.nodes.iter().map(|&it| &reference.nodes()[it]).find(is_product)?))
    }));
    let mut names = Vec::from_iter(products.iter().map(|it| it.1.inputs()[0].clone()));
    names.sort_unstable();
    names.dedup();
    let inputs = samples.compute(reference, 0, &names, &Vec::new())?;
    for (region, product) in products {
        let nodes = target.nodes_between(&[region.results[0].name.clone()], |name| {
            region.reads.iter().any(|it| it.name == name)
        });
        let nodes =
            Vec::from_iter(nodes.into_iter().map(|it| &target.nodes()[it]).filter(|it| it.is_quantised()));
        let reads = region_weights(target, &nodes);
        let has_blocks = nodes.iter().any(|it| it.int_attribute("block_size").is_some_and(|size| size > 0));
        let is_wide = |it: &Tensor| {
            it.dtype() == DType::I8 && it.len() > 1 && it.values_f64().any(|it| it.abs() > 64.0)
        };
        let has_one_scale = reads.iter().all(|it| it.len() == 1 || it.dtype() != DType::F32);
        let has_outliers = |it: &Tensor| {
            let sizes = || it.values_f64().map(f64::abs).filter(|&size| size > 0.0);
            quantile(sizes(), 1.0) > 30.0 * quantile(sizes(), 0.75)
        };
        let input = inputs.iter().find(|it| it.0 == product.inputs()[0]);
        let cure = if nodes.is_empty() {
            continue;
        } else if has_blocks {
            BLOCKS
        } else if saturates && reads.iter().any(is_wide) {
            SATURATES
        } else if has_one_scale && has_uneven_channels(reference, product)? {
            PER_CHANNEL
        } else if input.is_some_and(|it| has_outliers(&it.1)) {
            OUTLIERS
        } else {
            continue;
        };
        cures.entry(cure).or_default().push(product.name().into());
    }
    Ok(cures.into_iter().map(|(cure, nodes)| format!("{}: {cure}", quoted_list(&nodes))).collect())
}

fn region_weights(model: &OnnxModel, nodes: &[&Node]) -> Vec<Tensor> {
    nodes.iter().flat_map(|it| it.reads()).filter_map(|name| model.weight(name).ok().flatten()).collect()
}

fn has_uneven_channels(model: &OnnxModel, product: &Node) -> Result<bool> {
    let Some(weight) = model.weight(&product.inputs()[1])?.filter(|it| it.shape().len() > 1) else {
        return Ok(false);
    };
    let are_rows = product.op() == "Conv" || product.int_attribute("transB") == Some(1);
    let channels = if are_rows { weight.shape()[0] } else { weight.shape()[weight.shape().len() - 1] };
    let mut largest = vec![0.0_f64; channels];
    for (at, value) in weight.values_f64().enumerate() {
        let channel = if are_rows { at / (weight.len() / channels) } else { at % channels };
        largest[channel] = largest[channel].max(value.abs());
    }
    Ok(quantile(largest.iter().copied(), 1.0) > 4.0 * quantile(largest.iter().copied(), 0.5))
}

/// x86 without VNNI adds two products at a time in 16 bits.
fn cpu_saturates() -> Result<bool> {
    const SIZE: usize = 64;
    let filled = |dtype, byte| Tensor::from_bytes(dtype, &[SIZE, SIZE], &[byte; SIZE * SIZE]).map(Arc::new);
    let inputs = vec![("a".into(), filled(DType::U8, 255)?), ("b".into(), filled(DType::I8, 127)?)];
    let output = TensorSpec::fixed("y", DType::I32, &[SIZE, SIZE]);
    let model = OnnxModel::of_one_operator("product", "MatMulInteger", &specs(&inputs), &output)?;
    let outputs = Rc::new(Runtime::plain(&model)).session(&model)?.run(&inputs)?;
    Ok(outputs[0].1.values_f64().any(|it| it != (255 * 127 * SIZE) as f64))
}
