//! Compares two sides tensor by tensor and, where the graph is known, names the operators at fault.

mod culprit;
mod flat;
mod pairing;
mod result;
mod side;
mod tally;
mod walk;

use std::path::PathBuf;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::Precision;
use accelrig_graph::OnnxModel;

use crate::inputs::Requests;
use crate::metrics::{Options, Rule};
pub use culprit::changed_by_exposing;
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
}

/// `graph` is the reference's. `requests` are inputs from flags, for a side that holds none of its own.
pub fn compare(
    mut reference: Side,
    mut target: Side,
    graph: Option<&OnnxModel>,
    requests: Option<Requests>,
    settings: &Settings,
) -> Result<Comparison> {
    pairing::align(&mut reference, &mut target, graph, settings.whole)?;
    let mut tally = Tally::new(settings);
    let pairs = pairing::samples(&reference, &target, requests.as_ref(), &mut tally);
    match (graph, &reference, &target) {
        (Some(graph), ..) => walk::run(graph, &reference, &target, requests, pairs, settings, &mut tally)?,
        (None, Side::Stored(reference), Side::Stored(target)) => {
            flat::run(reference, target, pairs, settings, &mut tally)?
        }
        _ => return Err(Error::input("a model can only be compared along an ONNX graph")),
    }
    Ok(tally.finish(&reference, &target))
}
