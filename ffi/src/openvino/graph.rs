//! A model as the runtime has read it, and where its inputs and outputs are.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;

use accelrig_feeds::{Dim, Error, Result, TensorSpec};
use accelrig_graph::TfGraph;

use super::bindings as c;
use super::library::{Library, c_string, dtype_of};
use crate::handle::Handle;
use crate::{Model, Source};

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
pub enum Side {
    Input,
    Output,
}

pub struct Graph {
    pub library: &'static Library,
    pub handle: Handle<c::ov_model_t>,
}

impl Graph {
    pub fn read(library: &'static Library, source: &Source) -> Result<Self> {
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

    pub fn ports(&self, side: Side, model: &Model) -> Result<Vec<Port>> {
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
    pub fn fix_shapes(&self, model: &Model) -> Result<()> {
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
