//! `tensorflow`: frozen graphs on the CPU, through the C API behind the worker adapter.

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code, nonstandard_style, unused_imports)]
mod bindings;
mod config;
mod graph;
mod library;
mod session;
mod steps;

use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_graph::TfGraph;

use crate::adapter::Workers;
use crate::model::names;
use crate::{
    Availability, Backend, Capabilities, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Source,
};
use graph::Graph;
pub use library::Library;
use session::Sessions;

/// Each lets float32 operators compute in a narrower type, and the runtime does not tell whether they do.
const NARROWING_VARIABLES: [&str; 3] =
    ["TF_SET_ONEDNN_FPMATH_MODE", "ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"];

pub struct TensorFlowBackend;

impl Backend for TensorFlowBackend {
    fn names(&self) -> &'static [&'static str] {
        &["tensorflow"]
    }

    fn title(&self) -> &'static str {
        "TensorFlow"
    }

    fn parse(&self, _: &str, detail: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        detail.map_or(Ok(DeviceSpec::TensorFlow), |_| Err("tensorflow has no numbered devices".into()))
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities { profiles: true, ..Capabilities::default() }
    }

    fn survey(&self) -> Vec<Availability> {
        vec![match Library::get() {
            Ok(library) => {
                Availability::usable(DeviceSpec::TensorFlow, &library.title, Some(library.path.clone()))
            }
            Err(error) => Availability::unusable(DeviceSpec::TensorFlow, error),
        }]
    }

    /// Its library is large, and slow to open. One that is missing is left to the step that needs it.
    fn start(&self, _: &DeviceSpec, _: &LoadOptions) -> Result<()> {
        let _ = Library::get();
        Ok(())
    }

    fn load(&self, _: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        load(model, options)
    }
}

fn load(model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    let Source::TensorFlow(whole) = &model.source else { return Err(model.source.refusal()) };
    let narrows = |name: &&str| {
        std::env::var_os(name).is_some_and(|mode| !mode.is_empty() && !mode.eq_ignore_ascii_case("strict"))
    };
    if let Some(name) = NARROWING_VARIABLES.into_iter().find(narrows) {
        return Err(Error::system(format!("{name} lets TensorFlow lower the precision unseen; unset it")));
    }
    let library = Library::get()?;
    let threads = options.threads.unwrap_or_else(|| crate::cores::per_stream(options.streams));
    let mut info = DeviceInfo::new(DeviceSpec::TensorFlow.to_string(), &library.title, options.streams);
    (info.library, info.precision, info.threads) =
        (Some(library.path.clone()), model.precision, Some(threads));
    info.nodes_on_cpu = Some(0);

    let (inputs, outputs) = (names(&model.inputs), names(&model.outputs));
    let is_whole = whole.inputs().is_ok_and(|own| names(&own) == inputs) && whole.output_names() == outputs;
    let (graph, inputs, outputs) = if is_whole {
        (Graph::import(library, whole)?, inputs, outputs)
    } else {
        let cut = whole.cut(&model.inputs, &outputs)?;
        (Graph::import(library, &cut.graph)?, cut.inputs, cut.outputs)
    };
    let config = config::encoded(threads, options.optimise);
    let mut runtime = Sessions::new(graph, &inputs, &outputs, &config, options.streams)?;
    runtime.steps = options.profile_folder.as_ref().map(|_| Default::default());
    Ok(Box::new(Workers { info, runtime }))
}

pub fn infer_outputs(
    library: &'static Library,
    frozen: &TfGraph,
    outputs: &[String],
) -> Result<Vec<TensorSpec>> {
    let graph = Graph::import(library, frozen)?;
    let unsupported = |name| Error::input(format!("output '{name}' is not a tensor of numbers"));
    outputs.iter().map(|name| graph.spec(name)?.ok_or_else(|| unsupported(name))).collect()
}

pub fn unsupported_outputs(whole: &TfGraph, model: &Model) -> Result<Vec<String>> {
    let cut = whole.cut(&model.inputs, &names(&model.outputs))?;
    let (graph, mut unsupported) = (Graph::import(Library::get()?, &cut.graph)?, Vec::new());
    for (output, name) in model.outputs.iter().zip(&cut.outputs) {
        unsupported.extend(graph.spec(name)?.is_none().then(|| output.name.clone()));
    }
    Ok(unsupported)
}
