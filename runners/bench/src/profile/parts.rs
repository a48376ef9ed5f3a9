//! An estimate for a device with no profiler: the slowest part of the graph is halved again and again, and each half
//! is timed as a model of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use accelrig_core::layers::{Executor, Named, specs};
use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::{Kernel, Model};
use accelrig_graph::OnnxModel;

use super::attribution::Attributed;
use super::shapes::Shapes;
use super::timing::{Bench, quartiles};

const TIME_A_PART: Duration = Duration::from_millis(30);

struct Parts<'a> {
    bench: &'a Bench<'a>,
    graph: &'a OnnxModel,
    shapes: &'a Shapes<'a>,
    model: &'a Model,
    inputs: &'a Named,
}

/// At most `most` parts, in order, whose times are scaled to add up to those of the `whole`.
pub fn by_parts(
    bench: &Bench,
    (graph, shapes): (&OnnxModel, &Shapes),
    (model, inputs): (&Model, &Named),
    whole: &[f64],
    most: usize,
) -> Result<Vec<Attributed>> {
    let timer = Parts { bench, graph, shapes, model, inputs };
    let floor = timer.floor().unwrap_or(0.0);
    let live = Vec::from_iter((0..graph.nodes().len()).filter(|&it| shapes.is_live[it]));
    let (mut parts, mut failures) = (vec![(live, whole.to_vec(), true)], 0);
    // The lower quartile is the steadiest on a busy host.
    let time = |times: &[f64]| quartiles(times)[0];
    while parts.len() + failures < most {
        let divisible = (0..parts.len()).filter(|&it| parts[it].2 && parts[it].0.len() > 1);
        let Some(at) = divisible.max_by(|&a, &b| time(&parts[a].1).total_cmp(&time(&parts[b].1))) else {
            break;
        };
        let (first, second) = parts[at].0.split_at(timer.middle(&parts[at].0));
        match [first, second].map(|nodes| timer.time(nodes).map(|times| (nodes.to_vec(), times, true))) {
            [Ok(first), Ok(second)] => drop(parts.splice(at..=at, [first, second])),
            [Err(error), _] | [_, Err(error)] => {
                bench.context.check_cancelled().and(bench.context.watchdog().check())?;
                bench.context.warn(format!("a part could not be timed alone, so it is not divided: {error}"));
                (parts[at].2, failures) = (false, failures + 1);
            }
        }
    }
    for (_, times, _) in &mut parts {
        times.iter_mut().for_each(|it| *it = (*it - floor).max(*it / 100.0));
    }
    let scale = quartiles(whole)[1] / parts.iter().map(|it| quartiles(&it.1)[1]).sum::<f64>().max(1.0);
    let row = |(nodes, times, _): (Vec<usize>, Vec<f64>, bool)| {
        let mut kernel = Kernel::default();
        kernel.times_ns = times.into_iter().map(|it| it * scale).collect();
        Attributed { kernel, nodes, is_added: false }
    };
    Ok(parts.into_iter().map(row).collect())
}

impl Parts<'_> {
    /// The time of a request that has next to nothing to do.
    fn floor(&self) -> Result<f64> {
        let inputs = vec![("x".into(), Arc::new(Tensor::zeros(DType::F32, &[1, 8])?))];
        let output = TensorSpec::fixed("y", DType::F32, &[1, 8]);
        let empty = OnnxModel::of_one_operator("empty", "Relu", &specs(&inputs), &output)?;
        Ok(quartiles(&self.bench.time_part(&empty, &inputs, self.model, TIME_A_PART)?)[0])
    }

    /// Where to divide. Just before a product is best, since a device fuses a product with what follows it.
    fn middle(&self, nodes: &[usize]) -> usize {
        let products = (1..nodes.len()).filter(|&it| self.shapes.flops(nodes[it]) > 0.0);
        products.min_by_key(|it| it.abs_diff(nodes.len() / 2)).unwrap_or(nodes.len() / 2)
    }

    fn time(&self, nodes: &[usize]) -> Result<Vec<f64>> {
        let (graph, shapes) = (self.graph, self.shapes);
        let outputs = Vec::from_iter(shapes.results(nodes).into_iter().cloned());
        if outputs.is_empty() {
            return Ok(vec![0.0]);
        }
        // Weights keep the nodes that dequantise them, which a device takes as a part of their reader.
        let is_given = |name: &str| {
            let is_outside =
                |it: usize| !nodes.contains(&it) && (shapes.is_live[it] || !graph.nodes()[it].is_quantised());
            graph.producer(name).is_none_or(is_outside) && !graph.is_weight(name)
        };
        let all = graph.nodes_between(&outputs, is_given);
        let reads = BTreeSet::from_iter(all.iter().flat_map(|&it| graph.nodes()[it].reads()));
        let wanted =
            reads.iter().filter(|it| is_given(it) && graph.producer(it).is_some()).map(|&it| it.clone());
        let wanted = [Vec::from_iter(wanted), outputs.clone()].concat();
        let earlier = graph.nodes_between(&wanted, |_| false);
        let mut given = Executor::plain(graph).run(graph, &earlier, self.inputs, &wanted)?;
        let results = given.split_off(wanted.len() - outputs.len());
        given.extend(self.inputs.iter().filter(|it| reads.contains(&it.0)).cloned());
        let (fed, constants): (Named, Named) = given
            .iter()
            .cloned()
            .partition(|it| graph.producer(&it.0).is_none_or(|node| shapes.is_live[node]));
        let constants = Vec::from_iter(constants.iter().map(|(name, tensor)| (name.as_str(), &**tensor)));
        let part = graph
            .cut(&all, &specs(&given), &outputs)?
            .with_output_specs(&specs(&results))
            .with_weights(&constants)?;
        self.bench.time_part(&part, &fed, self.model, TIME_A_PART)
    }
}
