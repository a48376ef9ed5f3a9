//! Getting a model compiled, by the plugin or from the cache, and reading back what the runtime really chose.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{Error, Result};

use super::counters::Counters;
use super::executable::Executable;
use super::graph::Graph;
use super::library::Library;
use super::ports::{Port, Side};
use crate::compiler::cache;
use crate::{DeviceInfo, DeviceSpec, FedBy, LoadOptions, Model, Precision, ProviderOptions, Source};

const PRECISION: &str = "INFERENCE_PRECISION_HINT";

pub struct Compiled {
    pub library: &'static Library,
    pub executable: Executable,
    pub info: DeviceInfo,
    /// Each in slot order.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    counters: Option<Mutex<Counters>>,
    /// The runtime may read weights straight from these bytes.
    _source: Source,
}

// SAFETY: OpenVINO allows requests to be created from one compiled model on any thread.
unsafe impl Sync for Compiled {}

impl Compiled {
    pub fn new(plugin: &str, model: &Model, options: &LoadOptions) -> Result<Self> {
        let library = Library::get()?;
        let device = DeviceSpec::OpenVino(plugin.into());
        let Some(hardware) = library.hardware(plugin) else {
            let seen = library.plugins()?.join(", ");
            return Err(Error::system(format!(
                "{device} is not available: {} sees only {seen}; check the hardware and its driver",
                library.path.display()
            )));
        };
        let mut info = DeviceInfo::new(device.to_string(), &library.title, options.streams);
        (info.hardware, info.library) = (Some(hardware), Some(library.path.clone()));
        (info.fed_by, info.nodes_on_cpu) = (FedBy::Runtime, Some(0));
        info.provider_options = properties(plugin, options.streams, options.threads, options.precision);
        info.provider_options
            .extend(options.profile_folder.iter().map(|_| ("PERF_COUNT".into(), "YES".into())));
        info.provider_options.extend(options.provider_options.clone());

        let model = &super::frozen::as_read(model)?;
        let executable = match &model.source {
            Source::OpenVinoBlob(path) => import(library, plugin, path, options, &mut info),
            _ if options.is_part || !cache::is_in_use()? => compile(library, plugin, model, &info),
            _ => through_cache(library, plugin, model, &mut info),
        };
        let executable = executable.map_err(|error| match options.provider_options.is_empty() {
            true => error,
            false => error.advice("check --provider_option"),
        })?;
        read_back(&executable, plugin, model, options, &mut info);
        let [inputs, outputs] =
            [Side::Input, Side::Output].map(|side| executable.signature().ports(side, model));
        Ok(Self {
            library,
            executable,
            info,
            inputs: inputs?,
            outputs: outputs?,
            counters: options.profile_folder.as_ref().map(|_| Mutex::default()),
            _source: model.source.clone(),
        })
    }

    /// `None` unless it is profiled.
    pub fn counters(&self) -> Option<MutexGuard<'_, Counters>> {
        self.counters.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// accelrig's default properties, for both OpenVINO itself and its plugin for ONNX Runtime.
pub fn properties(
    plugin: &str,
    streams: usize,
    threads: Option<usize>,
    precision: Option<Precision>,
) -> ProviderOptions {
    let mut properties = ProviderOptions::new();
    // Left alone, the CPU plugin computes in bfloat16 on some processors and in float32 on others.
    if let Some(precision) = precision.or((plugin == "CPU").then_some(Precision::F32)) {
        properties.insert(PRECISION.into(), precision.to_string());
    }
    if !plugin.starts_with("NPU") {
        properties.insert("NUM_STREAMS".into(), streams.to_string());
    }
    if plugin == "CPU" {
        // It pins every model to the first cores, so two devices or ranks on one host would share them.
        properties.insert("ENABLE_CPU_PINNING".into(), "NO".into());
        // It counts the affinity mask's cores by itself, but knows nothing of a quota.
        let threads =
            threads.or_else(|| crate::cores::is_under_quota().then(|| crate::cores::per_stream(streams)));
        properties
            .extend(threads.map(|threads| ("INFERENCE_NUM_THREADS".into(), (threads * streams).to_string())));
    }
    properties
}

fn compile(library: &'static Library, plugin: &str, model: &Model, info: &DeviceInfo) -> Result<Executable> {
    let graph = Graph::read(library, &model.source)?;
    graph.fix_shapes(model)?;
    Executable::compile(&graph, plugin, &info.provider_options)
}

/// A model that the plugin cannot export, or the disk cannot hold, still runs.
fn through_cache(
    library: &'static Library,
    plugin: &str,
    model: &Model,
    info: &mut DeviceInfo,
) -> Result<Executable> {
    let settings = (&model.inputs, &info.name, &info.runtime, &info.hardware, &info.provider_options);
    let file = |folder: &Path| folder.join("model.blob");
    let reload = |folder: &Path, ()| {
        Executable::import(library, read_blob(&file(folder))?, plugin, &info.provider_options)
    };
    let (executable, entry) = cache::load("openvino", model, &[format!("{settings:?}")], reload, |folder| {
        let executable = compile(library, plugin, model, info)?;
        let _ = executable.export(&file(folder)).map_err(|_| std::fs::remove_file(file(folder)));
        Ok((executable, ()))
    })?;
    info.compilation = entry.ok().map(|entry| entry.compilation);
    Ok(executable)
}

fn read_blob(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::in_file(path, cause))
}

fn import(
    library: &'static Library,
    plugin: &str,
    path: &Path,
    options: &LoadOptions,
    info: &mut DeviceInfo,
) -> Result<Executable> {
    // The CPU plugin imports a blob under any precision, whichever it was compiled for.
    if plugin == "CPU" && options.precision.is_none() {
        info.warnings
            .push("the blob does not state its precision; if it is not f32, pass --precision".into());
    }
    info.compiled_file = Some(path.into());
    Executable::import(library, read_blob(path)?, plugin, &info.provider_options).map_err(|error| {
        let cause = format!("is no blob that {} can import on {}: {error}", info.runtime, info.name);
        Error::input(cause).advice("compile it again for this device and version")
    })
}

/// The runtime treats every property as a hint, and changes it without a word.
fn read_back(
    executable: &Executable,
    plugin: &str,
    model: &Model,
    options: &LoadOptions,
    info: &mut DeviceInfo,
) {
    let answer = executable.property(c"INFERENCE_PRECISION_HINT").ok();
    let (precision, warning) = precision_of(answer.as_deref(), plugin, model.precision);
    info.precision = precision;
    info.warnings.extend(warning);
    let count = |key| executable.property(key).ok()?.parse::<usize>().ok().filter(|&count| count > 0);
    let streams = count(c"NUM_STREAMS").unwrap_or(options.streams);
    let threads = count(c"INFERENCE_NUM_THREADS").map(|total| (total / streams).max(1));
    if streams != options.streams {
        info.warnings.push(format!("OpenVINO runs {streams} streams, not {}", options.streams));
    }
    if let Some(asked) = options.threads.filter(|&asked| Some(asked) != threads) {
        let used = threads.map_or("its own number of".into(), |threads| threads.to_string());
        info.warnings.push(format!("OpenVINO runs {used} threads a stream, not {asked}"));
    }
    (info.streams, info.threads) = (streams, threads);
}

/// A plugin need not answer, and the NPU's may not. It has no float32 arithmetic, so float16 is the safe reading.
fn precision_of(answer: Option<&str>, plugin: &str, own: Precision) -> (Precision, Option<String>) {
    match answer {
        // Its other answer, "dynamic", means the model's own types.
        Some(answer) => (answer.parse().unwrap_or(own), None),
        None => {
            let usual = if plugin == "CPU" { own } else { Precision::F16 };
            (usual, Some(format!("OpenVINO does not tell the precision of {plugin}; {usual} is assumed")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_that_does_not_tell_its_precision_loads_with_a_warning() {
        assert_eq!(precision_of(Some("bf16"), "CPU", Precision::F32), (Precision::BF16, None));
        assert_eq!(precision_of(Some("dynamic"), "GPU", Precision::F32), (Precision::F32, None));
        let (assumed, warning) = precision_of(None, "NPU", Precision::F32);
        assert!(assumed == Precision::F16 && warning.unwrap().contains("f16 is assumed"));
    }
}
