//! Opens the two sides of a comparison, and chooses the graph along which they are compared.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::document::ModelId;
use accelrig_core::inputs::{MissingInput, Requests};
use accelrig_core::model::{ModelFile, is_model};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result, TemporaryFolder};
use accelrig_ffi::{DeviceSpec, LoadOptions, ipu};
use accelrig_graph::{AscendModel, Network, is_graph_def};

use super::recorded_target;
use crate::compare::{LiveModel, Marks, Side, Stored, StoredOptions};
use crate::options::CompareOptions;
use accelrig_core::layers::Executor;

/// The models that the options lead to. No side has been read or run yet.
pub struct Models {
    reference: Option<ModelFile>,
    target: Option<ModelFile>,
    /// That of `--model`.
    named: Option<ModelFile>,
    /// Those that the reference's and the target's dump trees hold.
    in_trees: [Option<Arc<dyn Network>>; 2],
}

pub struct Sides {
    pub reference: Side,
    pub target: Side,
    pub graph: Option<Arc<dyn Network>>,
    pub graph_is_targets: bool,
    pub model: Option<ModelId>,
    pub requests: Option<Requests>,
    /// Holds the tree of a target that had to run whole.
    pub recording: Option<TemporaryFolder>,
}

impl Models {
    pub fn open(options: &CompareOptions, context: &Context) -> Result<Self> {
        let open = |path: &PathBuf| ModelFile::open(path, context);
        let reference = is_model(&options.reference).then(|| open(&options.reference)).transpose()?;
        let target = match &reference {
            Some(same) if options.reference == options.target => {
                Some(same.clone().fitted_to(std::slice::from_ref(&options.device)))
            }
            _ if !is_model(&options.target) => None,
            _ => Some(ModelFile::open_on(std::slice::from_ref(&options.target), &options.device, context)?),
        };
        check_options(options, [reference.is_some(), target.is_some()])?;
        let named = options.model.as_ref().map(open).transpose()?;
        let in_trees = [Stored::model_in(&options.reference)?, Stored::model_in(&options.target)?];
        Ok(Self { reference, target, named, in_trees })
    }

    /// The reference and the target, if both are models.
    pub fn both(&self) -> Option<[ModelFile; 2]> {
        Some([self.reference.clone()?, self.target.clone()?])
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let models = [&self.reference, &self.named, &self.target].into_iter().flatten();
        models.flat_map(|model| [model.path.clone()].into_iter().chain(model.side_files()))
    }

    pub fn into_sides(self, options: &CompareOptions, context: &Context) -> Result<Sides> {
        let Self { reference, target, named, in_trees } = self;
        // The target's model is the last resort: it still shows where a device departs from it.
        let has_graph = |model: &&ModelFile| {
            (model.graph.is_some() || is_graph_def(&model.path)) && in_trees[0].is_none()
        };
        let file = reference.as_ref().or(named.as_ref()).or(target.as_ref().filter(has_graph));
        let graph = file.map(|file| file.layers("compared layer by layer")).transpose()?;
        in_trees
            .iter()
            .flatten()
            .try_for_each(|model| context.trust().admit_dumped(&**model, graph.is_none()))?;
        let graph = graph.or(in_trees[0].clone()).or(in_trees[1].clone());
        let graph_is_targets =
            graph.is_some() && reference.is_none() && named.is_none() && in_trees[0].is_none();
        let model = match file {
            Some(file) => Some(file.id(context)?),
            None => graph
                .as_ref()
                .map(|graph| ModelId { path: graph.folder().display().to_string(), sha256: graph.sha256() }),
        };

        let both_run = reference.is_some() && target.is_some();
        let recording =
            target.as_ref().map(|model| recorded_target::folder_for(model, options)).transpose()?.flatten();
        let requests = match recording {
            Some(_) if matches!(options.marks, Marks::Listed(_)) => {
                return Err(Error::input(
                    "--mark_outputs: this target runs whole, so its tensors cannot be chosen; leave the flag out",
                ));
            }
            Some(_) => None,
            None => requests(options, file.or(target.as_ref()), graph.as_deref(), both_run, context)?,
        };

        let compiled = options.graph.as_ref().map(AscendModel::open).transpose()?;
        let known =
            StoredOptions { graph: graph.as_deref(), compiled: compiled.as_ref(), raw_dtype: options.dtype };
        let stored =
            |path: &Path, own_model| Stored::open(path, own_model, known).map(Box::new).map(Side::Stored);
        let [reference_model, target_model] = in_trees;
        let reference = match reference {
            Some(model) => {
                let device = options.reference_device.clone().unwrap_or_else(|| model.default_device());
                let mut load_options = LoadOptions::default();
                (load_options.optimise, load_options.timeout) =
                    (options.optimise_reference, options.limits().request().time);
                live(model, device, load_options)?
            }
            None => stored(&options.reference, reference_model)?,
        };
        let target = match target {
            Some(model) => match (target_device(options, &model, context)?, &recording) {
                (_, Some(folder)) => {
                    recorded_target::record(model, &reference, folder.path(), options, known, context)?
                }
                (device, None) => live(model, device, options.load_options())?,
            },
            None => stored(&options.target, target_model)?,
        };
        Ok(Sides { reference, target, graph, graph_is_targets, model, requests, recording })
    }
}

/// Refuses options that do not apply to these kinds of side. `are_models` is for the reference, then the target.
fn check_options(options: &CompareOptions, are_models: [bool; 2]) -> Result<()> {
    let not_a_model =
        [&options.reference, &options.target].into_iter().zip(are_models).find(|(_, is_model)| !is_model);
    if let Some((path, _)) = not_a_model.filter(|_| options.as_model_debugger) {
        path.metadata().map_err(|cause| Error::in_file(path, cause))?;
        return Err(Error::in_file(path, "is not a model; other sides go in `compare REFERENCE TARGET`"));
    }
    let (device, reference_device) = (&options.device, options.reference_device.as_ref());
    let refusal = match are_models {
        [false, _] if reference_device.is_some() => {
            "--src_backend: the reference is not a model, so nothing would run there"
        }
        [false, _] | [_, false] if matches!(options.marks, Marks::Listed(_)) => {
            "--mark_outputs: both sides must be models; offline-dump --include chooses a dump's tensors"
        }
        [false, false] if options.dump_dir.is_some() => {
            "--dump_data: neither side is a model, so all is on disk already"
        }
        _ if reference_device.is_some_and(|spec| device.capabilities(spec).computes_nothing) => {
            "--src_backend: null computes nothing; choose another"
        }
        [true, _] if options.model.is_some() => {
            "--model: the reference is a model already; leave the flag out"
        }
        [_, false] if device.device.is_some() => {
            "--device: the target is not a model, so nothing would run there"
        }
        [_, false] if !device.provider_options.is_empty() || device.provider_library.is_some() => {
            "--provider_option, --provider_library: the target is not a model; leave them out"
        }
        _ if !(options.local_tolerance.is_normal() && options.local_tolerance > 0.0) => {
            "local_tolerance must be above zero"
        }
        _ => return Ok(()),
    };
    Err(Error::input(refusal))
}

fn target_device(options: &CompareOptions, model: &ModelFile, context: &Context) -> Result<DeviceSpec> {
    let device = options.device.computing(model.default_device())?;
    if !options.as_model_debugger || options.device.device.is_some() {
        return Ok(device);
    }
    let (device, reason) = match device {
        DeviceSpec::Cpu if ipu::is_installed() => {
            (options.device.or(DeviceSpec::Ipu(None))?, "a Poplar SDK is set up")
        }
        DeviceSpec::Cpu => (device, "no IPU is usable"),
        _ => (device, "that is its format's device"),
    };
    let path = printable(&model.path.to_string_lossy());
    context.note(format!("{path} runs on {device}, since {reason}; --dst_backend chooses another"));
    Ok(device)
}

/// Inputs from the flags. Random ones only make sense when both sides run now.
fn requests(
    options: &CompareOptions,
    file: Option<&ModelFile>,
    graph: Option<&dyn Network>,
    both_run: bool,
    context: &Context,
) -> Result<Option<Requests>> {
    if !both_run && options.inputs.input_data.is_empty() {
        return Ok(None);
    }
    let of_tree = graph.filter(|_| file.is_none()).map(ModelFile::of_tree).transpose()?;
    let model = file
        .or(of_tree.as_ref())
        .ok_or_else(|| Error::input("--input_data: no model is known; pass --model"))?;
    Requests::new(
        model,
        &options.inputs,
        &[],
        if both_run { MissingInput::Random } else { MissingInput::Refuse },
        context,
    )
    .map(Some)
}

fn live(model: ModelFile, device: DeviceSpec, options: LoadOptions) -> Result<Side> {
    let graph = model.layers("compared layer by layer")?;
    let executor = Executor::new(device, options, &*graph);
    let (path, runnable, aliases) = (model.path, model.runnable, Default::default());
    Ok(Side::Model(Box::new(LiveModel { path, graph, runnable, executor, aliases })))
}
