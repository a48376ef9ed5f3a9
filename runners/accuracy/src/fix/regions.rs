//! The parts of a model that are mended as a whole.

use std::collections::{BTreeSet, HashMap};

use accelrig_feeds::{DType, Result, Tensor};
use accelrig_graph::OnnxModel;

use super::survey::Survey;

/// A longer chain is cut, so that keeping one of its nodes does not keep them all.
const MOST_NODES: usize = 16;

#[derive(Clone)]
pub struct Region {
    /// Positions in the reference.
    pub nodes: Vec<usize>,
    pub reads: Vec<Port>,
    pub results: Vec<Port>,
}

/// Where a tensor of the reference is found in the model that is mended.
#[derive(Clone)]
pub struct Port {
    pub tensor: String,
    pub name: String,
    /// If that model holds it as integers.
    pub grid: Option<Grid>,
}

impl Port {
    pub fn plain(tensor: &str, name: &str) -> Self {
        Self { tensor: tensor.into(), name: name.into(), grid: None }
    }
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub scale: f64,
    pub zero_point: f64,
    pub dtype: DType,
}

impl Grid {
    /// The lowest and the highest integer.
    pub fn levels(dtype: DType) -> Option<[f64; 2]> {
        match dtype {
            DType::U8 => Some([0.0, 255.0]),
            DType::I8 => Some([-128.0, 127.0]),
            DType::U16 => Some([0.0, 65535.0]),
            DType::I16 => Some([-32768.0, 32767.0]),
            _ => None,
        }
    }

    fn ends(&self) -> [f64; 2] {
        Self::levels(self.dtype).unwrap_or_default()
    }

    pub fn range(&self) -> [f64; 2] {
        self.ends().map(|level| self.value(level))
    }

    /// One of the same type and symmetry that covers `range` too.
    pub fn covering(&self, range: [f64; 2]) -> Self {
        let ([lowest, highest], own) = (self.ends(), self.range());
        let (low, high) = (own[0].min(range[0]), own[1].max(range[1]));
        if lowest < 0.0 && self.zero_point == 0.0 {
            return Self { scale: (high / highest).max(low / lowest), ..*self };
        }
        let scale = (high - low) / (highest - lowest);
        Self { scale, zero_point: (lowest - low / scale).round(), ..*self }
    }

    pub fn level(&self, value: f64) -> f64 {
        let [lowest, highest] = self.ends();
        ((value / self.scale).round_ties_even() + self.zero_point).max(lowest).min(highest)
    }

    pub fn value(&self, level: f64) -> f64 {
        (level - self.zero_point) * self.scale
    }

    pub fn quantise(&self, values: &Tensor) -> Result<Tensor> {
        Tensor::from_f64(self.dtype, values.shape(), values.values_f64().map(|it| self.level(it)))
    }

    pub fn dequantise(&self, levels: &Tensor) -> Result<Tensor> {
        Tensor::from_f64(DType::F32, levels.shape(), levels.values_f64().map(|it| self.value(it)))
    }
}

/// Each product alone, and the other nodes in groups with one way out: a normalisation, an activation, a softmax
/// with its mask. Only the last node of a group has readers outside it.
pub fn grouped(model: &OnnxModel, survey: &Survey) -> Vec<Region> {
    let (nodes, outputs) = (model.nodes(), model.output_names());
    let mut groups = Vec::<Vec<usize>>::new();
    let mut readers = HashMap::<&str, BTreeSet<usize>>::new();
    for (position, node) in nodes.iter().enumerate().rev().filter(|it| survey.is_active(it.1)) {
        let stands_alone = |node: usize| survey.multiply_adds(&nodes[node]) > 0.0 || nodes[node].has_bodies();
        let results = node.outputs().iter().map(String::as_str);
        let later = BTreeSet::from_iter(results.clone().filter_map(|it| readers.get(it)).flatten().copied());
        let may_join = later.len() == 1
            && !stands_alone(position)
            && results.clone().all(|it| !outputs.contains(&it) && (it.is_empty() || survey.is_data(it)));
        let has_room = |&group: &usize| groups[group].len() < MOST_NODES && !stands_alone(groups[group][0]);
        let group = later.first().copied().filter(|it| may_join && has_room(it)).unwrap_or(groups.len());
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(position);
        node.reads().iter().for_each(|name| _ = readers.entry(name).or_default().insert(group));
    }
    let port = |name: &String| {
        (survey.get(name).is_some() && !model.is_weight(name)).then(|| Port::plain(name, name))
    };
    let region = |mut group: Vec<usize>| {
        let results = nodes[group[0]].outputs().iter().filter_map(port).collect();
        let is_outside = |name: &&String| model.producer(name).is_none_or(|it| !group.contains(&it));
        let reads = BTreeSet::from_iter(group.iter().flat_map(|&it| nodes[it].reads()).filter(is_outside));
        group.reverse();
        Region { nodes: group, reads: reads.into_iter().filter_map(port).collect(), results }
    };
    groups.into_iter().rev().map(region).collect()
}
