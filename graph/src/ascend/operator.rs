//! One operator of a compiled model, and the descriptions of its tensors.

use std::collections::HashSet;

use accelrig_feeds::npu::{Layout, dtype_from_code};
use accelrig_feeds::{DType, Result};

use super::attributes::Attributes;
use super::messages::{OpDef, TensorDef};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operator {
    pub name: String,
    pub op_type: String,
    /// The operator and output slot behind each connected input. Control edges are left out.
    pub inputs: Vec<(String, usize)>,
    /// The source model's nodes that went into it, each once. Often empty where the name is unchanged.
    pub original_names: Vec<String>,
    pub outputs: Vec<Descriptor>,
    /// The compiler's fusion passes that made or changed it.
    pub fusion_passes: Vec<String>,
    pub kernel: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor {
    /// `None` for a type that tensors cannot hold.
    pub dtype: Option<DType>,
    /// `None` for a layout of an unknown name.
    pub layout: Option<Layout>,
    /// As stored. -1 is a size chosen at run time, and `[-2]` an unknown rank.
    pub shape: Vec<i64>,
    /// The node, or graph input, that the compiler says the tensor comes from.
    pub origin_name: Option<String>,
    pub origin_index: usize,
    pub origin_layout: Option<Layout>,
    pub origin_shape: Option<Vec<i64>>,
}

impl Operator {
    pub(super) fn new(op: &OpDef, attributes: &Attributes) -> Result<Self> {
        let mut original_names = attributes.texts(&op.attr, "_datadump_original_op_names")?;
        let mut seen = HashSet::new();
        original_names.retain(|name| !name.is_empty() && seen.insert(name.clone()));
        let edge = |input: &String| {
            let (source, slot) = input.rsplit_once(':')?;
            Some((source.to_owned(), slot.parse().ok()?))
        };
        let mut fusion_passes = attributes.texts(&op.attr, "pass_name")?;
        fusion_passes.extend(attributes.texts(&op.attr, "pass_name_ub")?);
        fusion_passes.extend(attributes.text(&op.attr, "pass_name_ub")?);
        Ok(Self {
            fusion_passes,
            kernel: attributes.text(&op.attr, "_kernelname")?,
            name: op.name.clone(),
            op_type: op.op_type.clone(),
            inputs: op.input.iter().filter_map(edge).collect(),
            original_names,
            outputs: op
                .output_desc
                .iter()
                .map(|tensor| Descriptor::new(tensor, attributes))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn is_input(&self) -> bool {
        matches!(self.op_type.as_str(), "Data" | "RefData" | "AippData")
    }
}

impl Descriptor {
    pub(super) fn new(tensor: &TensorDef, attributes: &Attributes) -> Result<Self> {
        let text = |key| attributes.text(&tensor.attr, key);
        let layout = |key| Ok(text(key)?.as_deref().and_then(Layout::from_name));
        let origin_layout: Result<_> = layout("origin_format");
        let index = attributes.int(&tensor.attr, "_datadump_origin_output_index")?;
        Ok(Self {
            dtype: dtype_from_code(tensor.dtype),
            layout: Layout::from_name(&tensor.layout),
            shape: tensor.shape.as_ref().map(|shape| shape.dim.clone()).unwrap_or_default(),
            origin_name: text("_datadump_origin_name")?,
            origin_index: usize::try_from(index.unwrap_or(0)).unwrap_or(usize::MAX),
            origin_layout: origin_layout?.or(layout("_datadump_origin_format")?),
            origin_shape: attributes.ints(&tensor.attr, "origin_shape")?,
        })
    }
}

pub fn fixed_shape(dims: &[i64]) -> Option<Vec<usize>> {
    dims.iter().map(|&size| usize::try_from(size).ok()).collect()
}
