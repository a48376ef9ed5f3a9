//! Finds the fused group that makes the untouched model wrong, where the model with every tensor exposed is right.
//! Exposing a tensor inside a fused group undoes it, so bisection finds the group's first tensor, and then its last.

use std::collections::HashSet;

use accelrig_core::layers::{Executor, Named, Part};
use accelrig_core::metrics::local_error;
use accelrig_core::noise::{coarsest, usual_error};
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

/// The places at which a group may end. Seven take three compilations.
const MOST_ENDS: usize = 7;
const MOST_NODES: usize = 64;

pub struct Search<'a> {
    /// The target's model, its device and its inputs.
    pub graph: &'a dyn Network,
    pub executor: Executor,
    pub inputs: Named,
    /// The tensors that can be exposed, in graph order.
    pub tensors: &'a [String],
    pub output: &'a str,
    pub expected: &'a Tensor,
    pub context: &'a accelrig_core::Context,
}

pub struct Group {
    pub nodes: Vec<usize>,
    /// What the device gave the group, and its result; absent if no run showed the group's end.
    pub sample: Option<Sample>,
    /// The groups of the same operators, if this one alone does not account for the error.
    pub alike: usize,
    /// The output's relative L2 error with those undone.
    pub error_without: f64,
    pub compilations: usize,
}

/// With the nodes that compute the one from the other.
pub struct Sample {
    pub nodes: Vec<usize>,
    pub inputs: Named,
    pub result: (String, std::sync::Arc<Tensor>),
}

/// NaN, infinity and a wrong shape count as very far.
pub fn distance(expected: &Tensor, actual: &Tensor) -> f64 {
    let error = (expected.shape() == actual.shape()).then(|| local_error(expected, actual));
    error.filter(|it| it.nonfinite_mismatches + it.huge_mismatches == 0).map_or(1e6, |it| it.rel_l2.min(1e6))
}

impl Search<'_> {
    /// The output's error with these tensors exposed, and the tensors.
    fn run(&self, exposed: &[String], compilations: &mut usize) -> Result<(f64, Named)> {
        self.context.check_cancelled()?;
        *compilations += 1;
        let outputs = self.graph.output_names().into_iter().map(String::from);
        let outputs =
            Vec::from_iter(outputs.filter(|it| !exposed.contains(it)).chain(exposed.iter().cloned()));
        let (graph, nodes) = (self.graph, self.graph.nodes_between(&outputs, &|_| false));
        let results =
            Part { graph, executor: &self.executor, nodes: &nodes, inputs: &self.inputs, outputs: &outputs }
                .run()?;
        let output = results.iter().find(|it| it.0 == self.output);
        Ok((output.map_or(f64::NAN, |it| distance(self.expected, &it.1)), results))
    }

    /// The output's errors are `whole` untouched, and `exposed` with every tensor exposed.
    pub fn locate(&self, whole: f64, exposed: f64) -> Result<Option<Group>> {
        // Errors add as squares. Of several wrong groups, this finds the one that takes the sum past its half.
        let between = |bad: f64, good: f64| ((bad * bad + good * good) / 2.0).sqrt();
        let (mut bad, mut good, mut compilations) = ((0, whole), (self.tensors.len(), exposed), 0);
        while good.0 > bad.0 + 1 {
            let middle = (bad.0 + good.0) / 2;
            let error = self.run(&self.tensors[..middle], &mut compilations)?.0;
            *if error > between(whole, exposed) { &mut bad } else { &mut good } = (middle, error);
        }
        let Some(first) = self.tensors.get(bad.0).and_then(|it| self.graph.producer(it)) else {
            return Ok(None);
        };
        let (before, ends) = (&self.tensors[..bad.0], self.ends(first));
        let (mut range, mut found) = (0..ends.len(), None);
        while !range.is_empty() {
            let middle = (range.start + range.end) / 2;
            let end = [self.last_tensor(&ends[middle]).clone()];
            let (error, tensors) = self.run(&[before, &end].concat(), &mut compilations)?;
            if error > between(bad.1, good.1) {
                (range.end, found) = (middle, Some((middle, self.sample(&end, before, tensors))));
            } else {
                range.start = middle + 1;
            }
        }
        let (nodes, sample) = match found {
            Some((end, sample)) => (ends[end].clone(), sample),
            None => (ends.last().cloned().unwrap_or(vec![first]), None),
        };
        let (mut alike, mut error_without) = (1, good.1);
        if bad.1 < 0.95 * whole || good.1 > 2.0 * exposed.max(0.01 * whole) {
            let starts = self.starts_like(&nodes);
            (alike, error_without) = (starts.len(), self.run(&starts, &mut compilations)?.0);
        }
        Ok(Some(Group { nodes, sample, alike, error_without, compilations }))
    }

    fn last_tensor(&self, group: &[usize]) -> &String {
        &self.graph.nodes()[group[group.len() - 1]].outputs()[0]
    }

    fn sample(&self, end: &[String], before: &[String], mut tensors: Named) -> Option<Sample> {
        let result = tensors.extract_if(.., |it| it.0 == end[0]).next()?;
        let nodes = self.graph.nodes_between(end, &|name| before.iter().any(|it| it == name));
        let is_read = |name: &String| nodes.iter().any(|&it| self.graph.nodes()[it].reads().contains(name));
        let is_given = |name: &String| self.graph.producer(name).is_none_or(|it| !nodes.contains(&it));
        let inputs =
            tensors.into_iter().chain(self.inputs.clone()).filter(|it| is_read(&it.0) && is_given(&it.0));
        Some(Sample { inputs: inputs.collect(), nodes, result })
    }

    /// The groups that start at `first` and have one result: what their other nodes give is read only inside.
    fn ends(&self, first: usize) -> Vec<Vec<usize>> {
        let (nodes, outputs) = (self.graph.nodes(), self.graph.output_names());
        let (mut group, mut inner, mut ends) =
            (vec![first], HashSet::<&String>::from_iter(nodes[first].outputs()), Vec::new());
        for (index, node) in nodes.iter().enumerate().skip(first + 1) {
            if ends.len() == MOST_ENDS || group.len() == MOST_NODES {
                break;
            } else if node.reads().iter().any(|name| inner.contains(name)) {
                group.push(index);
                let is_closed =
                    !nodes[index + 1..].iter().flat_map(|it| it.reads()).any(|name| inner.contains(name));
                let name = self.last_tensor(&group);
                if is_closed && (self.tensors.contains(name) || outputs.contains(&name.as_str())) {
                    ends.push(group.clone());
                }
                inner.extend(node.outputs());
            }
        }
        ends
    }

    /// The first tensor of each group of the same operators.
    fn starts_like(&self, group: &[usize]) -> Vec<String> {
        let ops = |group: &[usize]| Vec::from_iter(group.iter().map(|&it| self.graph.nodes()[it].op()));
        let is_like = |node: usize| {
            ops(&[node]) == ops(&group[..1]) && self.ends(node).iter().any(|it| ops(it) == ops(group))
        };
        self.tensors.iter().filter(|name| self.graph.producer(name).is_some_and(is_like)).cloned().collect()
    }
}

impl Group {
    /// Such as "Gelu (Div, Erf, Add, Mul, Mul)".
    pub fn title(&self, graph: &dyn Network) -> String {
        const KNOWN: [(&str, &[&str]); 5] = [
            ("Gelu", &["Erf", "Mul"]),
            ("Gelu", &["Tanh", "Mul", "Add"]),
            ("Attention", &["Softmax", "MatMul"]),
            ("normalisation", &["ReduceMean", "Sqrt"]),
            ("Swish", &["Sigmoid", "Mul"]),
        ];
        let ops = Vec::from_iter(self.nodes.iter().map(|&it| graph.nodes()[it].op()));
        let known = KNOWN.iter().find(|(_, needed)| needed.iter().all(|op| ops.contains(op)));
        format!("{} ({})", known.map_or("group", |it| it.0), ops.join(", "))
    }
}

/// A warning, if an output with every layer exposed is not that of the untouched model.
pub fn changed_by_exposing(
    name: &str,
    exposed: &Tensor,
    untouched: &Tensor,
    precision: Precision,
) -> Option<String> {
    let change = match distance(untouched, exposed) {
        _ if exposed.shape() != untouched.shape() => {
            format!("shape {:?}, not {:?}", exposed.shape(), untouched.shape())
        }
        size if size > usual_error(coarsest(precision, [untouched.dtype()])) => {
            format!("relative L2 {size:.2e}")
        }
        _ if untouched.dtype().is_float() || exposed.values_f64().eq(untouched.values_f64()) => return None,
        _ => "other integers".into(),
    };
    Some(format!(
        "exposing every layer changes output '{name}' ({change}): a fusion in the untouched model matters"
    ))
}
