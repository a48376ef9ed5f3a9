//! `ascend`: Huawei's NPU, through AscendCL. It has run only against a test double, never on hardware.

mod atc;
mod backend;
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code, nonstandard_style, unused_imports)]
mod bindings;
mod context;
mod gears;
mod io_mapping;
mod library;
mod loaded;
mod precision;
mod process;
mod request;
mod signature;
mod streams;
mod timeout;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{AtomicFile, Error, Result, create_folder};

use crate::{Availability, Compilation, Device, DeviceInfo, DeviceSpec, FedBy, LoadOptions, Model, Source};
pub use atc::model_json;
pub(crate) use backend::AscendBackend;
use context::{Context, Resource};
use io_mapping::IoMapping;
use library::{Library, acl, c_path};
use loaded::LoadedModel;
pub use process::shut_down;
use streams::{Npu, Stream};

/// The inputs and outputs of an offline model, as the NPU of that rank reports them once it is loaded.
/// A model with AIPP takes images as bytes, whatever its ONNX model took.
pub fn describe(om: &Path, rank: u8, timeout: Duration) -> Result<Model> {
    let head = precision::head_of(om)?;
    let context = Context::open(rank, timeout)?;
    let signature = LoadedModel::new(&context, om).and_then(|loaded| loaded.signature(context.library));
    let signature = signature.map_err(|error| error.context(om.display()))?;
    let inputs = signature.inputs.iter().map(|port| port.spec.clone()).collect();
    let mut model =
        Model::new(Source::AscendOm(om.into()), inputs, io_mapping::output_specs(&signature.outputs));
    model.precision = precision::of_offline_model(&head, &signature).precision;
    Ok(model)
}

/// The offline model that loading uses: the model's own file, or what atc makes of an ONNX model.
pub fn compiled(model: &Model, options: &LoadOptions) -> Result<PathBuf> {
    offline_model(model, options).map(|(om, _)| om)
}

fn offline_model(model: &Model, options: &LoadOptions) -> Result<(PathBuf, Option<Compilation>)> {
    match &model.source {
        Source::AscendOm(om) => Ok((om.clone(), None)),
        Source::OnnxFile(_) | Source::OnnxBytes(..) => {
            atc::compile(process::start()?, model, options).map(|(om, compilation)| (om, Some(compilation)))
        }
        other => Err(other.refusal()),
    }
}

fn load(rank: u8, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    let head = match &model.source {
        Source::AscendOm(om) => Some(precision::head_of(om)?),
        Source::OnnxFile(_) | Source::OnnxBytes(..) => None,
        other => return Err(other.refusal()),
    };
    if options.dump_folder.is_some() && options.streams > 1 {
        return Err(Error::input("the NPU dumps from one stream only; pass --streams 1"));
    }
    let context = Context::open(rank, options.timeout)?;
    let (library, (om, compilation)) = (context.library, offline_model(model, options)?);
    if let Some(folder) = &options.dump_folder {
        start_dump(&context, folder)?;
    }
    let loads = (0..options.streams).map(|_| LoadedModel::new(&context, &om)).collect::<Result<Vec<_>>>()?;
    let signature = loads[0].signature(library)?;
    let arithmetic = match head {
        Some(head) => precision::of_offline_model(&head, &signature),
        None => precision::mode_for(model, options.precision)?.arithmetic,
    };
    let io_mapping = Arc::new(IoMapping::new(signature, model, &options.output_sizes)?);

    let mut info =
        DeviceInfo::new(DeviceSpec::Ascend(rank).to_string(), process::title(library)?, options.streams);
    (info.library, info.hardware) = (Some(library.path.clone()), process::chip(library));
    (info.precision, info.fed_by) = (arithmetic.precision, FedBy::Runtime);
    (info.compiled_file, info.compilation) = (Some(om), compilation);
    info.warnings.extend(arithmetic.warning.into_iter().chain(io_mapping.warnings.clone()));
    if options.threads.is_some() {
        info.warnings.push("--threads has no effect on the NPU".into());
    }
    let streams = loads.into_iter().map(|loaded| Stream::new(&context, loaded, options.inflight));
    let streams = streams.collect::<Result<Vec<_>>>()?;
    info.warnings.extend(streams.iter().find_map(Stream::warning));
    Ok(Box::new(Npu {
        streams,
        uses_callbacks: !options.use_queues,
        is_dumping: options.dump_folder.is_some(),
        info,
        context,
        io_mapping,
    }))
}

/// Has every operator of the models that are loaded next write its inputs and outputs under `folder`.
fn start_dump(context: &Context, folder: &Path) -> Result<()> {
    create_folder(folder)?;
    let folder = folder.canonicalize().map_err(|cause| Error::writing(folder, cause))?;
    let name = folder.to_str().ok_or_else(|| Error::in_file(&folder, "AscendCL needs a path in UTF-8"))?;
    let settings = serde_json::json!({"dump": {
        "dump_path": name, "dump_list": [{}], "dump_mode": "all", "dump_op_switch": "off",
        "dump_data": "tensor",
    }});
    let file = folder.join(format!(".acl.{}.json", std::process::id()));
    let path = c_path(&file)?;
    // SAFETY: takes nothing.
    unsafe { acl!(context.library, aclmdlInitDump()) }?;
    context.keep(Resource::Dump);
    AtomicFile::save(&file, settings.to_string().as_bytes())?;
    // SAFETY: the path outlives the call, which reads the file before it returns.
    let result = unsafe { acl!(context.library, aclmdlSetDump(path.as_ptr())) };
    let _ = std::fs::remove_file(&file);
    result
}

fn survey() -> Vec<Availability> {
    let look = || {
        let library = process::start()?;
        let (count, title) = (process::device_count(library)?, process::title(library)?);
        let detail = format!("{title} on {}", process::chip(library).as_deref().unwrap_or("an NPU"));
        let row = |rank| Availability::usable(DeviceSpec::Ascend(rank), &detail, Some(library.path.clone()));
        Ok((0..=u8::MAX).take(count as usize).map(row).collect())
    };
    let silent = || Err(Error::system("timed out: the driver does not answer; check it with `npu-smi info`"));
    Library::get()
        .and_then(|_| timeout::within(LoadOptions::default().timeout, look).unwrap_or_else(silent))
        .unwrap_or_else(|error| vec![Availability::unusable("ascend", error)])
}
