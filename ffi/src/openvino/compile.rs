//! Compiling a model, and reading back what the runtime really chose.

use std::ffi::CStr;
use std::ptr;

use accelrig_feeds::{Error, Result};

use super::bindings as c;
use super::graph::{Graph, Port, Side};
use super::library::{Library, c_string};
use crate::handle::Handle;
use crate::{DeviceInfo, DeviceSpec, FedBy, LoadOptions, Model, Precision, Source};

pub struct Compiled {
    pub library: &'static Library,
    pub handle: Handle<c::ov_compiled_model_t>,
    pub info: DeviceInfo,
    /// Each in slot order.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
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
        let model = &super::frozen::as_read(model)?;
        let graph = Graph::read(library, &model.source)?;
        graph.fix_shapes(model)?;
        let mut compiled = Self {
            library,
            handle: compile(&graph, plugin, &properties(plugin, options))?,
            info: DeviceInfo::new(device.to_string(), &library.title, options.streams),
            inputs: graph.ports(Side::Input, model)?,
            outputs: graph.ports(Side::Output, model)?,
            _source: model.source.clone(),
        };
        compiled.info.hardware = Some(hardware);
        compiled.info.library = Some(library.path.clone());
        compiled.info.fed_by = FedBy::Runtime;
        compiled.read_back(model, options)?;
        Ok(compiled)
    }

    fn property(&self, key: &CStr) -> Result<String> {
        let api = &self.library.api;
        // SAFETY: the model is live, and the key outlives the call.
        self.library
            .text(|out| unsafe { api.ov_compiled_model_get_property(self.handle.ptr, key.as_ptr(), out) })
    }

    /// The runtime treats every property as a hint, and changes it without a word.
    fn read_back(&mut self, model: &Model, options: &LoadOptions) -> Result<()> {
        // Its other answer, "dynamic", means the model's own types.
        self.info.precision = self.property(c"INFERENCE_PRECISION_HINT")?.parse().unwrap_or(model.precision);
        let count = |key| self.property(key).ok()?.parse::<usize>().ok().filter(|&count| count > 0);
        let streams = count(c"NUM_STREAMS").unwrap_or(options.streams);
        let threads = count(c"INFERENCE_NUM_THREADS").map(|total| (total / streams).max(1));
        if streams != options.streams {
            self.info.warnings.push(format!("OpenVINO runs {streams} streams, not {}", options.streams));
        }
        if let Some(asked) = options.threads.filter(|&asked| Some(asked) != threads) {
            let used = threads.map_or("its own number of".into(), |threads| threads.to_string());
            self.info.warnings.push(format!("OpenVINO runs {used} threads a stream, not {asked}"));
        }
        (self.info.streams, self.info.threads) = (streams, threads);
        Ok(())
    }
}

fn properties(plugin: &str, options: &LoadOptions) -> Vec<(&'static CStr, String)> {
    let mut properties = Vec::new();
    // Left alone, the CPU plugin computes in bfloat16 on some processors and in float32 on others.
    if let Some(precision) = options.precision.or((plugin == "CPU").then_some(Precision::F32)) {
        properties.push((c"INFERENCE_PRECISION_HINT", precision.to_string()));
    }
    if !plugin.starts_with("NPU") {
        properties.push((c"NUM_STREAMS", options.streams.to_string()));
    }
    if plugin == "CPU" {
        // It pins every model to the first cores, so two devices or ranks on one host would share them.
        properties.push((c"ENABLE_CPU_PINNING", "NO".into()));
        let threads = options.threads.map(|threads| (threads * options.streams).to_string());
        properties.extend(threads.map(|threads| (c"INFERENCE_NUM_THREADS", threads)));
    }
    properties
}

fn compile(
    graph: &Graph,
    plugin: &str,
    properties: &[(&CStr, String)],
) -> Result<Handle<c::ov_compiled_model_t>> {
    let (library, plugin) = (graph.library, c_string(plugin)?);
    let values = properties.iter().map(|(_, value)| c_string(value)).collect::<Result<Vec<_>>>()?;
    let mut words: Vec<_> =
        properties.iter().zip(&values).flat_map(|((key, _), value)| [key.as_ptr(), value.as_ptr()]).collect();
    let count = words.len();
    words.resize(count.max(8), ptr::null());
    let [k1, v1, k2, v2, k3, v3, k4, v4] = words[..] else {
        return Err(Error::system("too many OpenVINO properties"));
    };
    // SAFETY: the function reads `count` strings from its variadic part, and all of those are live.
    library.create(library.api.ov_compiled_model_free, |out| unsafe {
        (library.api.ov_core_compile_model)(
            library.core,
            graph.handle.ptr,
            plugin.as_ptr(),
            count,
            out,
            k1,
            v1,
            k2,
            v2,
            k3,
            v3,
            k4,
            v4,
        )
    })
}
