//! Finds the fused group that makes the untouched model wrong, where the model with every tensor exposed is right.
//! The device runs the model from some tensor on, with the earlier ones computed by the reference runtime. That
//! undoes any fusion across the cut, so bisection finds the group's first tensor, and then its last.

use std::collections::{BTreeSet, HashSet};

use accelrig_core::layers::{Executor, MOST_NODES, Named};
use accelrig_core::metrics::{FAR, distance};
use accelrig_core::noise::{coarsest, usual_error};
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

/// The places at which a group may end. Seven take three compilations.
const MOST_ENDS: usize = 7;

pub struct Search<'a> {
    /// The target's model, its device and its inputs.
    pub graph: &'a dyn Network,
    pub executor: &'a Executor,
    pub inputs: Named,
    /// The tensors at which it can be cut, in graph order.
    pub tensors: &'a [String],
    pub output: &'a str,
    pub expected: &'a Tensor,
    pub context: &'a accelrig_core::Context,
    pub compilations: usize,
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

impl Search<'_> {
    /// The nodes that compute `outputs` from the tensors that are `given`, and the exact values that they read.
    fn cut(&self, outputs: &[String], given: &[String]) -> Result<(Vec<usize>, Named)> {
        let (graph, given) = (self.graph, HashSet::<&str>::from_iter(given.iter().map(String::as_str)));
        let nodes = graph.nodes_between(outputs, &|name| given.contains(name));
        let reads = BTreeSet::from_iter(nodes.iter().flat_map(|&it| graph.nodes()[it].reads()));
        let is_outside = |name: &str| graph.producer(name).is_some_and(|it| !nodes.contains(&it));
        let earlier = Vec::from_iter(
            reads.iter().filter(|it| given.contains(it.as_str()) && is_outside(it)).map(|it| (*it).clone()),
        );
        let mut inputs = self.plainly(&earlier, &Named::new())?;
        inputs.extend(self.inputs.iter().filter(|it| reads.contains(&it.0)).cloned());
        Ok((nodes, inputs))
    }

    /// On the reference runtime, with `known` in place of its own values.
    fn plainly(&self, outputs: &[String], known: &Named) -> Result<Named> {
        let nodes = self.graph.nodes_between(outputs, &|name| known.iter().any(|it| it.0 == name));
        Executor::plain(self.graph).run(self.graph, &nodes, &[&self.inputs[..], known].concat(), outputs)
    }

    fn on_device(&mut self, outputs: &[String], given: &[String]) -> Result<(Vec<usize>, Named, Named)> {
        self.context.check_cancelled()?;
        self.compilations += 1;
        let (nodes, inputs) = self.cut(outputs, given)?;
        // What a device keeps loaded is of no use to the next cut.
        let results = self.executor.fresh(self.graph).run(self.graph, &nodes, &inputs, outputs)?;
        Ok((nodes, inputs, results))
    }

    fn error(&mut self, given: &[String], exposed: &[String]) -> Result<f64> {
        let outputs = [&[self.output.to_owned()], exposed].concat();
        Ok(distance(self.expected, &self.on_device(&outputs, given)?.2[0].1))
    }

    /// The output's errors are `whole` untouched, and `exposed` with every tensor exposed.
    pub fn locate(mut self, whole: f64, exposed: f64) -> Result<Option<Group>> {
        let (tensors, output) = (self.tensors, [self.output.to_owned()]);
        // Errors add as squares. Of several wrong groups, this finds the one that takes the sum past its half.
        let (mut bad, mut good) = ((0, whole), (tensors.len(), exposed));
        while good.0 > bad.0 + 1 {
            let middle = (bad.0 + good.0) / 2;
            let error = self.error(&tensors[..middle], &[])?;
            *if 2.0 * error * error > whole * whole + exposed * exposed { &mut bad } else { &mut good } =
                (middle, error);
        }
        let Some(first) = tensors.get(bad.0).and_then(|it| self.graph.producer(it)) else { return Ok(None) };
        let ends = self.ends(first);
        let (mut range, mut nodes, mut sample) =
            (0..ends.len(), ends.last().cloned().unwrap_or(vec![first]), None);
        while !range.is_empty() {
            let middle = (range.start + range.end) / 2;
            let (cut, inputs, mut result) =
                self.on_device(&[self.last_tensor(&ends[middle]).clone()], &tensors[..bad.0])?;
            let spoilt =
                if result[0].0 == output[0] { Ok(result.clone()) } else { self.plainly(&output, &result) };
            let effect = spoilt.map_or(f64::INFINITY, |it| distance(self.expected, &it[0].1));
            if 4.0 * effect * effect > bad.1 * bad.1 - good.1 * good.1 {
                (range.end, nodes) = (middle, ends[middle].clone());
                sample = Some(Sample { nodes: cut, inputs, result: result.swap_remove(0) });
            } else {
                range.start = middle + 1;
            }
        }
        let (mut alike, mut error_without) = (1, good.1);
        if bad.1 < 0.95 * whole || good.1 > 2.0 * exposed.max(0.01 * whole) {
            let starts = self.starts_like(&nodes);
            (alike, error_without) = (starts.len(), self.error(&[], &starts)?);
            // Some runtimes compute an exposed tensor beside the fused group, which stays as it was.
            if 2.0 * error_without > whole {
                error_without = self.error(&starts, &[])?;
            }
        }
        Ok(Some(Group { nodes, sample, alike, error_without, compilations: self.compilations }))
    }

    fn last_tensor(&self, group: &[usize]) -> &String {
        &self.graph.nodes()[group[group.len() - 1]].outputs()[0]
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
        FAR => "NaN, infinity or huge values".into(),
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
