//! Compares along the reference's graph, replaying each operator on the way.

mod ending;
mod excuses;
mod findings;
mod reference;
mod sample;
mod stream;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_core::inputs::Requests;
use accelrig_core::names::quoted_list;
use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::culprit::{Replayer, infer_format};
use super::outputs::OutputJudge;
use super::pairing::Pair;
use super::side::{Kind, Sample};
use super::{LiveModel, Row, Settings, Side, Tally, layout};
use accelrig_core::layers::Named;
use sample::Walk;
use stream::Stream;

/// What stays the same from sample to sample.
pub struct Setup<'a> {
    graph: &'a dyn Network,
    settings: &'a Settings,
    /// The tensors that must be on both sides.
    required: HashSet<String>,
    outputs: HashSet<String>,
    /// The outputs that no tensor holds.
    opaque: HashSet<String>,
    /// Absent where the target has nothing but results, so that there is no single operator to look at.
    replayer: Option<Replayer<'a>>,
    /// Where it is a model that runs now.
    target: Option<&'a LiveModel>,
    /// The reference runs now, as a replay would.
    has_plain_reference: bool,
    judge: Mutex<OutputJudge>,
}

pub fn run(
    graph: &dyn Network,
    reference: &Side,
    target: &Side,
    mut requests: Option<Requests>,
    pairs: Vec<Pair>,
    settings: &Settings,
    tally: &mut Tally,
) -> Result<()> {
    let (specs, mut setup) = (graph.inputs()?, None);
    for pair in pairs {
        let samples = [(reference, pair.reference), (target, pair.target)]
            .map(|(side, index)| side.stored().map(|it| it.sample(index)));
        let given = requests
            .as_mut()
            .map(|it| it.named_sample(it.count().map_or(0, |count| pair.reference as u64 % count)));
        let given = given.transpose()?;
        let [ours, theirs] =
            samples.each_ref().map(|sample| inputs_of(sample.as_deref(), &specs, tally.layouts_differ));
        let (ours, theirs) = (ours?, theirs?);
        // Each side keeps the inputs that it ran on; one that has none borrows them.
        let fill = |own: &Named, other: &Named| {
            let sources = [own, given.as_ref().unwrap_or(other), other];
            let find = |spec: &TensorSpec| {
                sources.iter().flat_map(|it| it.iter()).find(|(name, _)| *name == spec.name).cloned()
            };
            specs.iter().filter_map(find).collect::<Named>()
        };
        let inputs = [fill(&ours, &theirs), fill(&theirs, &ours)];
        let blame = |error| requests.as_ref().map_or(Error::clone(&error), |it| it.guesses().blame(error));
        let mut streams = [
            Stream::open(reference, samples[0].as_deref(), graph, &inputs[0], false, tally.layouts_differ)
                .map_err(blame)?,
            Stream::open(target, samples[1].as_deref(), graph, &inputs[1], true, tally.layouts_differ)
                .map_err(blame)?,
        ];
        let setup = match &mut setup {
            Some(setup) => setup,
            unmade => {
                let first = samples[1].as_deref().map(|sample| (sample, &inputs[1]));
                unmade.insert(Setup::new(graph, reference, target, first, settings, tally)?)
            }
        };
        let mut walk = Walk::new(setup, pair.name, &inputs, tally);
        walk.compare_inputs(&inputs, samples[1].as_deref())?;
        walk.compare_nodes(&mut streams)?;
        walk.compare_constant_outputs(&mut streams)?;
        walk.compare_leftovers(&mut streams)?;
    }
    if let (Side::Model(_), Side::Model(model)) = (reference, target) {
        // The target may compute a tensor and yet not hand it to its users.
        let offered = [model.output_names(), model.aliases.mapped.clone()].concat();
        for name in graph.output_names().into_iter().filter(|name| !offered.iter().any(|it| it == name)) {
            tally.add_missing(
                Row { name: name.into(), is_output: true, ..Row::default() },
                "target's outputs",
            );
        }
    }
    if let Side::Model(model) = target {
        model.executor.info().iter().flat_map(|info| &info.warnings).for_each(|warning| tally.warn(warning));
    }
    let off_device = tally
        .coverage
        .off_device
        .iter()
        .map(|&node| &graph.nodes()[node])
        .filter(|node| node.op() != "Constant");
    let names = Vec::from_iter(off_device.map(|node| node.name().to_owned()));
    if !names.is_empty() {
        tally.warn(format!(
            "the device did not compute {} of {} operators, so nothing is known of it there: {}",
            names.len(),
            graph.nodes().len(),
            quoted_list(&names)
        ));
    }

    Ok(())
}

/// The graph's inputs that a sample holds, in the graph's types.
fn inputs_of(sample: Option<&Sample>, specs: &[TensorSpec], layouts_differ: bool) -> Result<Named> {
    let mut inputs = Named::new();
    for spec in specs {
        let Some(item) = sample.and_then(|it| it.items.iter().find(|item| item.name == spec.name)) else {
            continue;
        };
        let shape = spec.fixed_shape();
        let tensor = item.value.read(shape.as_deref().map(|shape| (spec.dtype, shape)))?;
        let tensor =
            tensor.cast(spec.dtype).map_err(|error| error.context(format!("input '{}'", spec.name)))?;
        inputs.push((spec.name.clone(), Arc::new(layout::fitted(tensor, spec, layouts_differ)?)));
    }
    Ok(inputs)
}

impl<'a> Setup<'a> {
    fn new(
        graph: &'a dyn Network,
        reference: &Side,
        target: &'a Side,
        first_sample: Option<(&Sample, &Named)>,
        settings: &'a Settings,
        tally: &mut Tally,
    ) -> Result<Self> {
        let outputs = own_outputs(graph, reference);
        let is_one_file = target
            .stored()
            .is_some_and(|it| it.kind == Kind::TensorFile || it.path.is_file() && it.is_dump());
        let required = match reference.stored() {
            Some(results) if !results.is_dump() => reference.names().into_iter().collect(),
            // One file against a network asks about that tensor alone.
            _ if is_one_file => HashSet::new(),
            _ => outputs.clone(),
        };
        let required = target.filtered(reference.filtered(required));
        let has_layers = target.stored().is_none_or(|it| {
            it.is_dump() && !it.is_of_compiled_model()
                || target.names().iter().any(|name| !outputs.contains(name))
        });
        let mut replayer = None;
        if has_layers {
            let precision = target_precision(graph, target, first_sample, tally);
            tally.target_precision = Some(precision);
            // Operators and weights of different formats cannot be set side by side.
            let twin = target.graph().filter(|it| it.as_onnx().is_none() == graph.as_onnx().is_none());
            replayer = Some(Replayer::new(graph, twin, precision, tally)?);
        }
        let judge = Mutex::new(OutputJudge::new(graph, [reference, target], tally));
        let target = if let Side::Model(model) = target { Some(&**model) } else { None };
        let has_plain_reference = matches!(reference, Side::Model(model) if model.executor.is_plain(graph));
        let opaque = graph.as_onnx().iter().flat_map(|model| model.opaque_outputs()).map(|it| it.0).collect();
        Ok(Self { has_plain_reference, graph, settings, required, outputs, opaque, replayer, target, judge })
    }

    fn judge(&self) -> MutexGuard<'_, OutputJudge> {
        self.judge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A tree's model lists every tensor as an output. Its real ones are in the manifest, or else those that nothing reads.
fn own_outputs(graph: &dyn Network, reference: &Side) -> HashSet<String> {
    if graph.as_onnx().is_none_or(|model| model.tensor_outputs().is_ok()) {
        return graph.output_names().into_iter().map(Into::into).collect();
    } else if let Some(recorded) = reference.stored().and_then(|it| it.outputs.as_ref()) {
        return recorded.iter().cloned().collect();
    }
    let read: HashSet<_> = graph.nodes().iter().flat_map(|node| node.reads()).collect();
    let ends = graph.nodes().iter().filter(|node| node.outputs().iter().all(|name| !read.contains(name)));
    ends.flat_map(|node| node.outputs())
        .filter(|name| !name.is_empty() && !graph.is_weight(name))
        .cloned()
        .collect()
}

fn target_precision(
    graph: &dyn Network,
    target: &Side,
    sample: Option<(&Sample, &Named)>,
    tally: &mut Tally,
) -> Precision {
    if let Some(precision) = tally.settings.precision.or(target.precision()) {
        return precision;
    }
    let inferred = sample.map(|(sample, inputs)| infer_format(graph, &sample.items, inputs));
    let (precision, is_quantised) = inferred.unwrap_or((Precision::F32, false));
    tally.target_is_quantised = is_quantised && target.graph().is_none() && !graph.is_quantised();
    let format = if is_quantised { "a quantiser's".into() } else { precision.to_string() };
    tally.warn(format!(
        "the target does not record its precision; its errors look like {format} (--precision sets it)"
    ));
    precision
}
