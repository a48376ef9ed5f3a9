//! The type, shape and range of each of the reference's tensors, and the work of each node.

use std::collections::{HashMap, HashSet};

use accelrig_core::work::multiply_adds;
use accelrig_feeds::{DType, Result, Tensor};
use accelrig_graph::{Node, OnnxModel};

use super::samples::Samples;

pub struct Facts {
    pub dtype: DType,
    /// In the first sample.
    pub shape: Vec<usize>,
    /// Of the finite float32 values, and 0.
    pub range: [f64; 2],
}

impl Facts {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn largest(&self) -> f64 {
        self.range[1].max(-self.range[0])
    }
}

pub struct Survey {
    facts: HashMap<String, Facts>,
    /// The floats that come from float inputs or from matrices of weights. The others are sizes, masks and positions.
    data: HashSet<String>,
}

fn range_of(tensor: &Tensor) -> [f64; 2] {
    // Lanes let the compiler use SIMD.
    let (mut lowest, mut highest) = ([0.0_f32; 16], [0.0_f32; 16]);
    for values in tensor.as_slice::<f32>().unwrap_or_default().chunks(16) {
        for ((low, high), &value) in lowest.iter_mut().zip(&mut highest).zip(values) {
            let value = if value.is_finite() { value } else { 0.0 };
            (*low, *high) = (low.min(value), high.max(value));
        }
    }
    [lowest.into_iter().fold(0.0, f32::min).into(), highest.into_iter().fold(0.0, f32::max).into()]
}

impl Survey {
    pub fn new(model: &OnnxModel, samples: &Samples, chosen: &[u64]) -> Result<Self> {
        let mut facts = HashMap::<String, Facts>::new();
        let mut note = |name: &str, tensor: &Tensor| {
            let (dtype, shape, [low, high]) = (tensor.dtype(), tensor.shape().to_vec(), range_of(tensor));
            let known = facts.entry(name.into()).or_insert(Facts { dtype, shape, range: [0.0; 2] });
            known.range = [known.range[0].min(low), known.range[1].max(high)];
        };
        samples.trace(model, chosen, &mut note)?;
        for name in model.weight_names() {
            // One of a type that we cannot hold is not float32 either.
            model.weight(name).ok().flatten().inspect(|values| note(name, values));
        }
        let mut survey = Self { facts, data: HashSet::new() };
        let is_matrix = |name: &&str| {
            survey.get(name).is_some_and(|it| it.shape.iter().filter(|&&size| size > 1).count() > 1)
        };
        let seeds = model.input_names().into_iter().chain(model.weight_names().into_iter().filter(is_matrix));
        let is_float = |name: &str| survey.get(name).is_none_or(|it| it.dtype.is_float());
        let mut data = HashSet::<String>::from_iter(seeds.filter(|it| is_float(it)).map(String::from));
        for node in model.nodes() {
            if node.is_quantised() || node.has_bodies() || node.reads().iter().any(|it| data.contains(it)) {
                data.extend(node.outputs().iter().filter(|it| !it.is_empty() && is_float(it)).cloned());
            }
        }
        survey.data = data;
        Ok(survey)
    }

    /// `None` for a value that is no plain tensor.
    pub fn get(&self, name: &str) -> Option<&Facts> {
        self.facts.get(name)
    }

    pub fn is_float32(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.dtype == DType::F32)
    }

    pub fn is_data(&self, name: &str) -> bool {
        self.data.contains(name)
    }

    /// Whether the node computes on data, and not only on its shape.
    pub fn is_active(&self, node: &Node) -> bool {
        let touches_data = node.reads().iter().chain(node.outputs()).any(|name| self.is_data(name));
        touches_data && !matches!(node.op(), "Shape" | "Size" | "Constant")
    }

    /// 0 for a node that is no product.
    pub fn multiply_adds(&self, node: &Node) -> f64 {
        multiply_adds(node, &|name| Some(&self.get(name)?.shape))
    }
}
