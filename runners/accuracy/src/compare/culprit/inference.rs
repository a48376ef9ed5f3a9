//! The number format of a target that does not record it, from how its operators err.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_core::layers::{Executor, Live, MOST_NODES, Named, Tracer};
use accelrig_core::noise::{Format, has_16_bits, is_product, quantile, round};
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use crate::compare::side::Item;

const MOST_VOTES: usize = 48;
/// The relative errors that divide float32 from float16, that from bfloat16, and that from a fault.
const BOUNDS: [f64; 3] = [3e-5, 1.4e-3, 3e-2];

struct Vote {
    is_product: bool,
    error: f64,
    is_on_a_grid: bool,
}

/// The precision, and whether the target is quantised. `inputs` are those that it ran on.
pub fn infer_format(graph: &dyn Network, items: &[Item], inputs: &Named) -> (Precision, bool) {
    let stored: HashMap<_, _> = items.iter().map(|item| (&item.name, &item.value)).collect();
    let (executor, mut live, mut votes) = (Executor::plain(graph), Live::new(graph, inputs), Vec::new());
    // The reference's run gives raw files their types and shapes.
    let mut tracer =
        items.iter().any(|it| it.value.borrows_shape()).then(|| Tracer::new(graph, &executor, inputs));
    for (index, node) in graph.nodes().iter().enumerate() {
        let like =
            tracer.as_mut().and_then(|it| it.step().ok()?).map(|step| step.outputs).unwrap_or_default();
        tracer.take_if(|_| like.is_empty());
        let read = |(slot, name)| {
            let like =
                like.get(slot).and_then(Option::as_ref).map(|it: &Arc<Tensor>| (it.dtype(), it.shape()));
            stored.get(name)?.read(like).ok()
        };
        let outputs = Vec::from_iter(node.outputs().iter().enumerate().map(read));
        if let Some(actual) = outputs.first().and_then(Option::as_ref).filter(|it| it.dtype().is_float()) {
            if let Some(stated) = Precision::of(actual.dtype()).filter(|it| has_16_bits(*it)) {
                return (stated, false);
            }
            let (nodes, inputs) = live.subgraph(&node.outputs()[..1]);
            let replay = (nodes.len() <= MOST_NODES)
                .then(|| executor.run(graph, &nodes, &inputs, &node.outputs()[..1]));
            let error = replay.and_then(|it| scatter(&it.ok()?.pop()?.1, actual));
            let is_on_a_grid = Format::of_values(actual).is_some();
            votes.extend(error.map(|error| Vote { is_product: is_product(node), error, is_on_a_grid }));
        }
        if votes.len() == MOST_VOTES {
            break;
        }
        live.advance(index, &Vec::from_iter(outputs.into_iter().map(|it| it.map(Arc::new))));
    }
    elect(votes)
}

/// A runtime keeps some operators in float32, and with every tensor exposed OpenVINO keeps all but the products.
/// Of the products, a few in 16 bits are a fault.
fn elect(mut votes: Vec<Vote>) -> (Precision, bool) {
    // An image is on a grid too, but no operator errs to keep it there.
    let is_rounded = votes.iter().any(|it| it.is_on_a_grid && it.error > BOUNDS[0]);
    if is_rounded && 3 * votes.iter().filter(|it| it.is_on_a_grid).count() > votes.len() {
        return (Precision::F16, true);
    }
    votes.retain(|it| it.error < BOUNDS[2]);
    let (all, products) = (votes.len(), votes.iter().filter(|it| it.is_product).count());
    votes.retain(|it| it.error > BOUNDS[0]);
    let is_reduced =
        3 * votes.len() > all || 5 * votes.iter().filter(|it| it.is_product).count() > 3 * products;
    match quantile(votes.iter().map(|it| it.error), 0.5) {
        _ if !is_reduced => (Precision::F32, false),
        error => (if error < BOUNDS[1] { Precision::F16 } else { Precision::BF16 }, false),
    }
}

/// The upper quartile of the elements' relative errors, apart from a common factor: what rounding does to most, and
/// a fault seldom does. `None` if the values do not tell, being few or the same in any format.
fn scatter(expected: &Tensor, actual: &Tensor) -> Option<f64> {
    let pairs =
        expected.values_f64().zip(actual.values_f64()).filter(|(a, b)| a.is_normal() && b.is_finite());
    let pairs = Vec::from_iter(pairs.step_by(expected.len().div_ceil(4096) | 1));
    let fits = |to| pairs.iter().all(|&(value, _)| (round(value, to) / value - 1.0).abs() < BOUNDS[0] / 30.0);
    if expected.shape() != actual.shape() || pairs.len() < 4 || fits(Precision::F16) || fits(Precision::BF16)
    {
        return None;
    }
    let factor = quantile(pairs.iter().map(|(a, b)| b / a), 0.5);
    Some(quantile(pairs.iter().map(|(a, b)| (b / a - factor).abs()), 0.75))
}
