//! A model that a plugin has compiled or imported.

use std::ffi::CStr;
use std::path::Path;

use accelrig_feeds::Result;

use super::bindings as c;
use super::graph::Graph;
use super::library::{Library, c_string};
use super::ports::Signature;
use crate::ProviderOptions;
use crate::handle::Handle;

pub struct Executable {
    pub library: &'static Library,
    pub handle: Handle<c::ov_compiled_model_t>,
    /// An imported model gets a core of its own, because an import takes its properties only from the core.
    _core: Handle<c::ov_core_t>,
    /// An imported model reads its weights straight from these bytes, though the C API does not say so.
    _blob: Vec<u8>,
}

impl Executable {
    fn new(
        library: &'static Library,
        plugin: &str,
        properties: &ProviderOptions,
        make: impl FnOnce(*mut c::ov_core_t, &CStr, *mut *mut c::ov_compiled_model_t) -> c::ov_status_e,
    ) -> Result<Self> {
        let (api, plugin) = (&library.api, c_string(plugin)?);
        // SAFETY: the call only writes the pointer.
        let core = library.create(api.ov_core_free, |out| unsafe { api.ov_core_create(out) })?;
        for (key, value) in properties {
            let (key, value) = (c_string(key)?, c_string(value)?);
            // SAFETY: the function reads two strings from its variadic part, and all three outlive it.
            library.check(unsafe {
                (api.ov_core_set_property)(core.ptr, plugin.as_ptr(), key.as_ptr(), value.as_ptr())
            })?;
        }
        let handle = library.create(api.ov_compiled_model_free, |out| make(core.ptr, &plugin, out))?;
        Ok(Self { library, handle, _core: core, _blob: Vec::new() })
    }

    pub fn compile(graph: &Graph, plugin: &str, properties: &ProviderOptions) -> Result<Self> {
        // SAFETY: the core and the model are live, and the call is told of no variadic argument.
        Self::new(graph.library, plugin, properties, |core, plugin, out| unsafe {
            (graph.library.api.ov_core_compile_model)(core, graph.handle.ptr, plugin.as_ptr(), 0, out)
        })
    }

    pub fn import(
        library: &'static Library,
        blob: Vec<u8>,
        plugin: &str,
        properties: &ProviderOptions,
    ) -> Result<Self> {
        // SAFETY: the pointer and length are those of `blob`, which outlives the model.
        let imported = Self::new(library, plugin, properties, |core, plugin, out| unsafe {
            library.api.ov_core_import_model(core, blob.as_ptr().cast(), blob.len(), plugin.as_ptr(), out)
        });
        imported.map(|imported| Self { _blob: blob, ..imported })
    }

    pub fn export(&self, file: &Path) -> Result<()> {
        let path = c_string(file)?;
        // SAFETY: the model is live, and the path outlives the call.
        self.library
            .check(unsafe { self.library.api.ov_compiled_model_export_model(self.handle.ptr, path.as_ptr()) })
    }

    pub fn property(&self, key: &CStr) -> Result<String> {
        let api = &self.library.api;
        // SAFETY: the model is live, and the key outlives the call.
        self.library
            .text(|out| unsafe { api.ov_compiled_model_get_property(self.handle.ptr, key.as_ptr(), out) })
    }

    pub fn signature(&self) -> Signature<'_, c::ov_compiled_model_t> {
        let api = &self.library.api;
        Signature {
            library: self.library,
            model: &self.handle,
            count: [api.ov_compiled_model_inputs_size, api.ov_compiled_model_outputs_size],
            by_index: [api.ov_compiled_model_input_by_index, api.ov_compiled_model_output_by_index],
            by_name: [api.ov_compiled_model_input_by_name, api.ov_compiled_model_output_by_name],
        }
    }
}
