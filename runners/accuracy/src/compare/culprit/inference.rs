//! The precision of a target that does not record it.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_core::metrics::local_error;
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::Replay;
use super::limits::{Limits, has_16_bits, is_round_number, round};
use super::probe::{PRODUCTS, Probe, mapped};
use crate::compare::side::Item;
use crate::layers::{Executor, Named};

const REDUCED: [Precision; 2] = [Precision::BF16, Precision::F16];
const MOST_TENSORS: usize = 64;
const MOST_PRODUCTS: usize = 8;

/// `inputs` are those that the target ran on.
pub fn infer_precision(graph: &dyn Network, items: &[Item], inputs: &Named) -> Result<Precision> {
    let items: Vec<_> = items.iter().filter(|item| !item.is_input && !item.value.is_raw()).collect();
    let mut votes = Vec::new();
    for item in spread(&items, MOST_TENSORS) {
        votes.extend(stored_precision(&item.value.read(None)?));
    }
    // A runtime keeps some operators in float32, so a good share of the tensors is enough. Of the products,
    // a few in 16 bits are a fault.
    let of_products = || with_share(&votes_of_products(graph, &items, inputs), 0.6);
    Ok(with_share(&votes, 0.25).or_else(of_products).unwrap_or(Precision::F32))
}

fn with_share(votes: &[Precision], share: f64) -> Option<Precision> {
    let count = |precision: &Precision| votes.iter().filter(|vote| *vote == precision).count() as f64;
    REDUCED.into_iter().find(|precision| count(precision) >= share * votes.len().max(1) as f64)
}

fn spread<T>(all: &[T], most: usize) -> impl Iterator<Item = &T> {
    all.iter().step_by(all.len().div_ceil(most).max(1))
}

/// Reduced precision often arrives as float32, but with its low bits zero. `None` if the values do not tell.
fn stored_precision(tensor: &Tensor) -> Option<Precision> {
    const FEWEST_DISTINCT: usize = 8;
    if let Some(reduced) = Precision::of(tensor.dtype()).filter(|it| has_16_bits(*it)) {
        return Some(reduced);
    }
    let mut values: Vec<_> =
        tensor.values_f64().filter(|&it| it.is_normal() && !is_round_number(it)).take(4096).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let fits = |precision: &Precision| values.iter().all(|&value| round(value, *precision) == value);
    (values.len() >= FEWEST_DISTINCT).then(|| REDUCED.into_iter().find(fits).unwrap_or(Precision::F32))
}

/// With every tensor exposed, OpenVINO keeps all but the products in float32, and often their results too.
fn votes_of_products(graph: &dyn Network, items: &[&Item], inputs: &Named) -> Vec<Precision> {
    let stored: HashMap<_, _> = items.iter().map(|item| (&item.name, &item.value)).collect();
    let tensor = |name: &String| match stored.get(name) {
        Some(value) => value.read(None).ok().map(Arc::new),
        None => inputs.iter().find(|(input, _)| input == name).map(|(_, tensor)| tensor.clone()),
    };
    let (nodes, executor) = (graph.nodes(), Executor::plain(graph));
    let products: Vec<_> = (0..nodes.len()).filter(|&it| PRODUCTS.contains(&nodes[it].op())).collect();
    let vote = |&node: &usize| {
        let outputs = nodes[node].outputs();
        let actual = tensor(outputs.first()?)?;
        if let Some(reduced) = stored_precision(&actual).filter(|it| has_16_bits(*it)) {
            return Some(reduced);
        }
        let reads = nodes[node].reads().iter().filter(|name| !graph.is_weight(name));
        let inputs: Named = reads.map(|name| Some((name.clone(), tensor(name)?))).collect::<Option<_>>()?;
        let expected = executor.run(graph, &[node], &inputs, outputs).ok()?;
        let replay = Replay { inputs, expected, actual: vec![(0, actual)] };
        let nodes = &[node];
        rounding_of(&Probe { graph, executor: &executor, nodes, replay: &replay, position: 0, masks: None })
    };
    spread(&products, MOST_PRODUCTS).filter_map(vote).collect()
}

/// The precision that takes most of an operator's error away when its operands are rounded to it.
fn rounding_of(probe: &Probe) -> Option<Precision> {
    const GAIN: f64 = 4.0;
    let actual = probe.actual();
    let error = |it: &Tensor| (it.shape() == actual.shape()).then(|| local_error(it, actual).rel_l2);
    let unrounded = error(&probe.expected().1)?;
    if unrounded <= Limits::of(Precision::F32).rel_l2 {
        return Some(Precision::F32);
    }
    let explains = |&precision: &Precision| {
        [true, false].into_iter().any(|rounds_bias| {
            let output = probe.rerun(|_, operand| match rounds_bias || operand.shape().len() > 1 {
                true => mapped(operand, |value| round(value, precision)),
                false => operand.clone(),
            });
            output.and_then(|it| error(&it)).is_some_and(|left| GAIN * left < unrounded)
        })
    };
    Some(REDUCED.into_iter().find(explains).unwrap_or(Precision::F32))
}
