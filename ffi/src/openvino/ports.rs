//! Where a model's inputs and outputs are.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::ptr;

use accelrig_feeds::{Dim, Error, Result, TensorSpec};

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

type FindPort<M, Key> =
    unsafe extern "C" fn(*const M, Key, *mut *mut c::ov_output_const_port_t) -> c::ov_status_e;

/// A model that has been read and one that is compiled have the same calls under other names. Each pair is by [`Side`].
pub struct Signature<'a, M> {
    pub library: &'static Library,
    pub model: &'a Handle<M>,
    pub count: [unsafe extern "C" fn(*const M, *mut usize) -> c::ov_status_e; 2],
    pub by_index: [FindPort<M, usize>; 2],
    pub by_name: [FindPort<M, *const c_char>; 2],
}

impl<M> Signature<'_, M> {
    fn port(&self, side: Side, address: Address, fallback_name: String) -> Result<Port> {
        let (library, api, model) = (self.library, &self.library.api, self.model.ptr);
        // SAFETY: the model is live, and the runtime checks the name or index.
        let port = library.create(api.ov_output_const_port_free, |out| unsafe {
            match &address {
                Address::Name(name) => self.by_name[side as usize](model, name.as_ptr(), out),
                Address::Index(index) => self.by_index[side as usize](model, *index, out),
                Address::Unused => c::NOT_FOUND,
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
        let (count_ports, prefix) = (self.count[side as usize], ["input", "output"][side as usize]);
        let mut count = 0;
        // SAFETY: the model is live.
        self.library.check(unsafe { count_ports(self.model.ptr, &mut count) })?;
        (0..count).map(|index| self.port(side, Address::Index(index), format!("{prefix}_{index}"))).collect()
    }

    pub fn ports(&self, side: Side, model: &Model) -> Result<Vec<Port>> {
        if matches!(model.source, Source::OpenVinoIr(_) | Source::OpenVinoBlob(_)) {
            return self.ports_in_order(side);
        }
        match side {
            Side::Input => self.inputs(&model.inputs),
            Side::Output => self.outputs(&model.outputs),
        }
    }

    pub fn port_named(&self, side: Side, name: &str) -> Result<Port> {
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

    pub fn describe(&self, source: Source) -> Result<Model> {
        let specs =
            |side| Ok::<_, Error>(self.ports_in_order(side)?.into_iter().map(|port| port.spec).collect());
        Ok(Model::new(source, specs(Side::Input)?, specs(Side::Output)?))
    }
}

fn fixed_size(range: c::ov_dimension_t) -> Option<usize> {
    usize::try_from(range.min).ok().filter(|_| range.min == range.max)
}
