//! Compares two sides tensor by tensor and, where the graph is known, names the operators at fault.

mod aliases;
mod culprit;
mod flat;
mod folding;
mod fusion;
mod judging;
mod layout;
mod marked;
mod naming;
mod outputs;
mod pairing;
mod respelling;
mod result;
mod saved;
mod settings;
mod side;
mod tally;
mod walk;

use accelrig_core::inputs::Requests;
use accelrig_feeds::{Error, Result};
use accelrig_graph::Network;

pub(crate) use folding::Folding;
pub use fusion::changed_by_exposing;
pub use result::{
    Bin, Comparison, Culprit, CulpritKind, Effect, ErrorHistogram, Gate, Neighbour, Neighbourhood,
    NodeRemark, OutputSummary, Row, SideInfo, Status, Verdict,
};
pub use settings::{Marks, Settings};
pub use side::{Item, LiveModel, Side, Stored, StoredData, StoredOptions, Value};
use tally::Tally;

/// `graph` is the reference's. `requests` are inputs from flags, for a side that holds none of its own.
pub fn compare(
    mut reference: Side,
    mut target: Side,
    graph: Option<&dyn Network>,
    requests: Option<Requests>,
    settings: &Settings,
) -> Result<Comparison> {
    let layouts_differ = layouts_may_differ(&reference, &target, !settings.mapping.is_empty());
    let naming::Naming { mapped, warning } =
        naming::unify(&mut reference, &mut target, graph, settings.graph_is_targets, &settings.mapping)?;
    pairing::align(&mut reference, &mut target, graph, settings.whole, warning.as_deref())?;
    let mut tally = Tally::new(settings, layouts_differ);
    warning.into_iter().for_each(|warning| tally.warn(warning));
    let graph = pairing::graph_to_walk([&mut reference, &mut target], graph, &mut tally);
    let pairs = pairing::samples(&reference, &target, requests.as_ref(), &mut tally);
    for side in [&reference, &target] {
        if let Side::Model(model) = side {
            model.executor.expect_samples(pairs.len());
        }
    }
    let marked = marked::tensors(&settings.marks, mapped, &reference, &target)?;
    match (graph, &reference, &target, marked, requests) {
        (_, Side::Model(ours), Side::Model(theirs), Some(marked), Some(requests)) => marked::run(
            [&reference, &target],
            [ours, theirs],
            &marked,
            requests,
            pairs,
            settings,
            &mut tally,
        )?,
        (Some(graph), .., requests) => {
            walk::run(graph, &reference, &target, requests, pairs, settings, &mut tally)?
        }
        (None, Side::Stored(reference), Side::Stored(target), ..) => {
            flat::run(reference, target, pairs, settings, &mut tally)?
        }
        _ => return Err(Error::input("a model can only be compared along an ONNX graph")),
    }
    [reference.warnings("reference"), target.warnings("target")]
        .concat()
        .into_iter()
        .for_each(|it| tally.warn(it));
    tally.saved.take().map(saved::Saved::commit).transpose()?;
    let mut comparison = tally.finish(&reference, &target, graph)?;
    graph.inspect(|&graph| culprit::add_neighbourhoods(&mut comparison.culprits, graph));
    Ok(comparison)
}

/// Whether just one side is TensorFlow's. A dump with no model does not say, so mapping names to it counts.
fn layouts_may_differ(reference: &Side, target: &Side, is_mapped: bool) -> bool {
    let is_frozen = |side: &Side| side.graph().map(|graph| graph.as_onnx().is_none());
    match (is_frozen(reference), is_frozen(target)) {
        (Some(ours), Some(theirs)) => ours != theirs,
        _ => is_mapped,
    }
}
