//! Compares two sides tensor by tensor and, where the graph is known, names the operators at fault.

mod culprit;
mod flat;
mod layout;
mod marked;
mod naming;
mod pairing;
mod result;
mod saved;
mod side;
mod tally;
mod walk;

use std::path::PathBuf;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::Precision;
use accelrig_graph::OnnxModel;

use crate::inputs::Requests;
use crate::metrics::{Options, Rule};
pub use culprit::{ErrorHistogram, Neighbour, Neighbourhood, changed_by_exposing};
pub use result::{Comparison, Culprit, Row, SideInfo, Status, Verdict};
pub use side::{Content, Item, LiveModel, Side, Stored, StoredOptions, Value};
use tally::Tally;

pub struct Settings {
    pub rule: Rule,
    pub options: Options,
    /// The target's, where the user states it.
    pub precision: Option<Precision>,
    /// Multiplies the limits on local error.
    pub local_tolerance: f64,
    /// Never guess that an array's first axis counts samples.
    pub whole: bool,
    /// Keep each sample's rows, not only each tensor's worst.
    pub keep_all_rows: bool,
    pub repro: Option<PathBuf>,
    pub marks: Marks,
    /// `SRC=DST` pairs of names for the same tensor.
    pub mapping: Vec<String>,
    /// The reference has no graph, so the target's is walked.
    pub graph_is_targets: bool,
    /// Where the compared tensors are saved.
    pub dump_folder: Option<PathBuf>,
}

/// Which tensors of two models are compared.
pub enum Marks {
    All,
    /// The outputs, unless a layer is mapped: that asks for a comparison layer by layer.
    Outputs,
    /// The outputs, the mapped tensors, and these lists of names.
    Listed(Vec<String>),
}

/// `graph` is the reference's. `requests` are inputs from flags, for a side that holds none of its own.
pub fn compare(
    mut reference: Side,
    mut target: Side,
    graph: Option<&OnnxModel>,
    requests: Option<Requests>,
    settings: &Settings,
) -> Result<Comparison> {
    let layouts_differ = layout::may_differ(&reference, &target, !settings.mapping.is_empty());
    let mapped =
        naming::unify(&mut reference, &mut target, graph, settings.graph_is_targets, &settings.mapping)?;
    pairing::align(&mut reference, &mut target, graph, settings.whole)?;
    let mut tally = Tally::new(settings);
    tally.layouts_differ = layouts_differ;
    let pairs = pairing::samples(&reference, &target, requests.as_ref(), &mut tally);
    let marked = marked::tensors(&settings.marks, mapped, &reference, &target)?;
    match (graph, &reference, &target, marked, requests) {
        (_, Side::Model(ours), Side::Model(theirs), Some(marked), Some(requests)) => {
            marked::run([ours, theirs], &marked, requests, pairs, settings, &mut tally)?
        }
        (Some(graph), .., requests) => {
            walk::run(graph, &reference, &target, requests, pairs, settings, &mut tally)?
        }
        (None, Side::Stored(reference), Side::Stored(target), ..) => {
            flat::run(reference, target, pairs, settings, &mut tally)?
        }
        _ => return Err(Error::input("a model can only be compared along an ONNX graph")),
    }
    tally.saved.take().map(saved::Saved::commit).transpose()?;
    let mut comparison = tally.finish(&reference, &target);
    graph.inspect(|graph| culprit::add_neighbourhoods(&mut comparison.culprits, graph));
    Ok(comparison)
}
