//! Reading a model, compiling it, and reading back what the runtime really chose.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;

use accelrig_feeds::{Dim, Error, Result, TensorSpec};
use accelrig_graph::TfGraph;

use super::bindings as c;
use super::library::{Library, c_string, dtype_of};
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

pub struct Port {
    pub address: Address,
    pub spec: TensorSpec,
    /// Whether an output's name also leads to an input or to another output, as it does when the operator
    /// between them is dropped. A buffer given under that name would go to the other port.
    pub is_alias: bool,
    /// The same for all the names of one tensor.
    first_name: Option<String>,
}

pub enum Address {
    Name(CString),
    /// For the ports of an IR, which may have no name.
    Index(usize),
    /// An input that the runtime dropped because nothing reads it.
    Unused,
}

#[derive(Clone, Copy)]
enum Side {
    Input,
    Output,
}

struct Graph {
    library: &'static Library,
    handle: Handle<c::ov_model_t>,
}

impl Graph {
    fn read(library: &'static Library, source: &Source) -> Result<Self> {
        let (api, core) = (&library.api, library.core);
        let handle = match source {
            Source::OnnxFile(path) | Source::OpenVinoIr(path) => {
                let file = c_string(path)?;
                // SAFETY: the path outlives the call; a null weights path means "beside the model".
                let read = |out| unsafe { api.ov_core_read_model(core, file.as_ptr(), ptr::null(), out) };
                library.create(api.ov_model_free, read)?
            }
            // SAFETY: the pointer and length are those of `bytes`; ONNX needs no weights tensor.
            Source::OnnxBytes(bytes, None) => library.create(api.ov_model_free, |out| unsafe {
                api.ov_core_read_model_from_memory_buffer(
                    core,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    ptr::null(),
                    out,
                )
            })?,
            Source::TensorFlow(graph) => super::frozen::read(library, graph)?,
            Source::AscendOm(_) | Source::Poplar(_) => return Err(source.refusal()),
            Source::OnnxBytes(_, Some(_)) => {
                return Err(Error::input("OpenVINO reads external data only for a model that is in a file"));
            }
        };
        Ok(Self { library, handle })
    }

    fn port(&self, side: Side, address: Address, fallback_name: String) -> Result<Port> {
        let (library, api, model) = (self.library, &self.library.api, self.handle.ptr);
        // SAFETY: the model is live, and the runtime checks the name or index.
        let port = library.create(api.ov_output_const_port_free, |out| unsafe {
            match (&address, side) {
                (Address::Name(name), Side::Input) => {
                    api.ov_model_const_input_by_name(model, name.as_ptr(), out)
                }
                (Address::Name(name), Side::Output) => {
                    api.ov_model_const_output_by_name(model, name.as_ptr(), out)
                }
                (Address::Index(index), Side::Input) => api.ov_model_const_input_by_index(model, *index, out),
                (Address::Index(index), Side::Output) => {
                    api.ov_model_const_output_by_index(model, *index, out)
                }
                (Address::Unused, _) => c::NOT_FOUND,
            }
        })?;
        let mut code = c::DYNAMIC;
        let mut shape =
            c::ov_partial_shape_t { rank: c::ov_rank_t { min: 0, max: 0 }, dims: ptr::null_mut() };
        // SAFETY: the port is live. A static rank comes with that many dimensions, copied before they are freed.
        let dims = unsafe {
            library.check(api.ov_port_get_element_type(port.ptr, &mut code))?;
            library.check(api.ov_port_get_partial_shape(port.ptr, &mut shape))?;
            let dim = |axis| fixed_size(*shape.dims.add(axis)).map_or(Dim::Unknown, Dim::Fixed);
            let dims = fixed_size(shape.rank).map(|rank| (0..rank).map(dim).collect());
            api.ov_partial_shape_free(&mut shape);
            dims
        };
        // SAFETY: the port is live.
        let first_name = library.text(|out| unsafe { api.ov_port_get_any_name(port.ptr, out) }).ok();
        let name =
            first_name.clone().filter(|_| matches!(address, Address::Index(_))).unwrap_or(fallback_name);
        let dtype = dtype_of(code).map_err(|error| error.context(&name))?;
        Ok(Port { address, spec: TensorSpec { name, dtype, dims }, is_alias: false, first_name })
    }

    fn ports_in_order(&self, side: Side) -> Result<Vec<Port>> {
        let (count_ports, prefix) = match side {
            Side::Input => (self.library.api.ov_model_inputs_size, "input"),
            Side::Output => (self.library.api.ov_model_outputs_size, "output"),
        };
        let mut count = 0;
        // SAFETY: the model is live.
        self.library.check(unsafe { count_ports(self.handle.ptr, &mut count) })?;
        (0..count).map(|index| self.port(side, Address::Index(index), format!("{prefix}_{index}"))).collect()
    }

    fn ports(&self, side: Side, model: &Model) -> Result<Vec<Port>> {
        if matches!(model.source, Source::OpenVinoIr(_)) {
            return self.ports_in_order(side);
        }
        match side {
            Side::Input => self.inputs(&model.inputs),
            Side::Output => self.outputs(&model.outputs),
        }
    }

    fn port_named(&self, side: Side, name: &str) -> Result<Port> {
        self.port(side, Address::Name(c_string(name)?), name.into())
    }

    /// The runtime drops an input that nothing reads, and renames one that leads straight to an output.
    fn inputs(&self, specs: &[TensorSpec]) -> Result<Vec<Port>> {
        let named: Vec<_> = specs.iter().map(|spec| self.port_named(Side::Input, &spec.name).ok()).collect();
        let mut renamed = self.ports_in_order(Side::Input)?;
        renamed.retain(|port| named.iter().flatten().all(|known| known.first_name != port.first_name));
        if !renamed.is_empty() && renamed.len() != named.iter().filter(|port| port.is_none()).count() {
            return Err(Error::system("OpenVINO has both dropped and renamed inputs of the model"));
        }
        let mut renamed = renamed.into_iter();
        let unused = |spec: &TensorSpec| Port {
            address: Address::Unused,
            spec: spec.clone(),
            is_alias: false,
            first_name: None,
        };
        let ports = named.into_iter().zip(specs);
        Ok(ports
            .map(|(port, spec)| port.or_else(|| renamed.next()).unwrap_or_else(|| unused(spec)))
            .collect())
    }

    fn outputs(&self, specs: &[TensorSpec]) -> Result<Vec<Port>> {
        let outputs = specs.iter().map(|spec| self.port_named(Side::Output, &spec.name));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut uses = HashMap::<_, usize>::new();
        for port in &outputs {
            *uses.entry(port.first_name.clone()).or_default() += 1;
        }
        for port in &mut outputs {
            let as_input = self.port_named(Side::Input, &port.spec.name);
            port.is_alias = as_input.is_ok() || uses[&port.first_name] > 1;
        }
        Ok(outputs)
    }

    /// Fixed shapes let the plugin choose its fastest kernels, as benchmark_app's `-shape` does.
    fn fix_shapes(&self, model: &Model) -> Result<()> {
        let mut changed = Vec::new();
        for (port, wanted) in self.ports(Side::Input, model)?.iter().zip(&model.inputs) {
            let as_c = |dim: &Dim| dim.fixed().map_or(-1, |size| size as i64);
            let sizes = |spec: &TensorSpec| Some(spec.dims.as_ref()?.iter().map(as_c).collect::<Vec<_>>());
            if let Some(dims) = sizes(wanted).filter(|dims| Some(dims) != sizes(&port.spec).as_ref()) {
                let dims: Vec<_> =
                    dims.iter().map(|&size| c::ov_dimension_t { min: size, max: size }).collect();
                changed.push((c_string(&port.spec.name)?, dims));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = changed.iter().map(|(name, _)| name.as_ptr()).collect();
        let shapes = changed.iter_mut().map(|(_, dims)| c::ov_partial_shape_t {
            rank: c::ov_rank_t { min: dims.len() as i64, max: dims.len() as i64 },
            dims: dims.as_mut_ptr(),
        });
        let shapes: Vec<_> = shapes.collect();
        // SAFETY: names and shapes are equally many, and point into `changed`.
        let status = unsafe {
            self.library.api.ov_model_reshape(
                self.handle.ptr,
                names.as_mut_ptr(),
                shapes.as_ptr(),
                shapes.len(),
            )
        };
        self.library.check(status).map_err(|error| Error::input(error).context("the input shapes do not fit"))
    }
}

fn fixed_size(range: c::ov_dimension_t) -> Option<usize> {
    usize::try_from(range.min).ok().filter(|_| range.min == range.max)
}

pub fn describe(source: Source) -> Result<Model> {
    let graph = Graph::read(Library::get()?, &source).map_err(Error::input)?;
    let specs =
        |side| Ok::<_, Error>(graph.ports_in_order(side)?.into_iter().map(|port| port.spec).collect());
    Ok(Model::new(source, specs(Side::Input)?, specs(Side::Output)?))
}

pub fn infer_outputs(graph: &TfGraph, inputs: &[TensorSpec], names: &[String]) -> Result<Vec<TensorSpec>> {
    let cut = graph.cut(inputs, names)?.with_outputs_as_ends()?;
    let graph = Graph::read(Library::get()?, &Source::TensorFlow(cut.graph))?;
    let spec = |(end, name): (&String, &String)| {
        Ok(graph.port(Side::Output, Address::Name(c_string(end)?), name.clone())?.spec)
    };
    cut.outputs.iter().zip(names).map(spec).collect()
}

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
    if let Some(threads) = options.threads.filter(|_| plugin == "CPU") {
        properties.push((c"INFERENCE_NUM_THREADS", (threads * options.streams).to_string()));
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
    words.resize(count.max(6), ptr::null());
    let [k1, v1, k2, v2, k3, v3] = words[..] else {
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
        )
    })
}
