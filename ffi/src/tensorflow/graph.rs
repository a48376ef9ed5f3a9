//! A graph that the runtime has imported, and what it knows of its tensors.

use std::ffi::CString;

use accelrig_feeds::{Dim, Error, Result, TensorSpec};
use accelrig_graph::TfGraph;

use super::bindings as c;
use super::library::{Library, dtype_of};
use crate::handle::Handle;

pub struct Graph {
    pub library: &'static Library,
    pub handle: Handle<c::TF_Graph>,
}

impl Graph {
    pub fn import(library: &'static Library, graph: &TfGraph) -> Result<Self> {
        let (api, bytes) = (&library.api, graph.bytes());
        let buffer =
            c::TF_Buffer { data: bytes.as_ptr().cast(), length: bytes.len(), data_deallocator: None };
        // SAFETY: both objects are new, and the buffer, which is only read, outlives the call.
        unsafe {
            let handle = Handle::new(api.TF_NewGraph(), api.TF_DeleteGraph);
            let options = Handle::new(api.TF_NewImportGraphDefOptions(), api.TF_DeleteImportGraphDefOptions);
            library
                .checked(|status| api.TF_GraphImportGraphDef(handle.ptr, &buffer, options.ptr, status))
                .map_err(Error::input)?;
            Ok(Self { library, handle })
        }
    }

    pub fn port(&self, tensor: &str) -> Result<c::TF_Output> {
        let (api, name) = (&self.library.api, TfGraph::tensor_name(tensor));
        let find = || {
            let (node, index) = name.rsplit_once(':')?;
            let (node, index) = (CString::new(node).ok()?, index.parse().ok()?);
            // SAFETY: the graph is live and the name outlives the call; a null result is not used.
            unsafe {
                let oper = api.TF_GraphOperationByName(self.handle.ptr, node.as_ptr());
                (!oper.is_null() && index < api.TF_OperationNumOutputs(oper))
                    .then_some(c::TF_Output { oper, index })
            }
        };
        find().ok_or_else(|| Error::input(format!("the graph has no tensor '{tensor}'")))
    }

    /// `None` for a value that no tensor of ours can hold, such as a string.
    pub fn spec(&self, tensor: &str) -> Result<Option<TensorSpec>> {
        let (library, api, graph, port) =
            (self.library, &self.library.api, self.handle.ptr, self.port(tensor)?);
        // SAFETY: the port belongs to this graph, and `sizes` has room for its rank.
        let (code, rank, sizes) = unsafe {
            let rank = library.checked(|status| api.TF_GraphGetTensorNumDims(graph, port, status))?;
            let mut sizes = vec![0; rank.max(0) as usize];
            if rank > 0 {
                library.checked(|status| {
                    api.TF_GraphGetTensorShape(graph, port, sizes.as_mut_ptr(), rank, status)
                })?;
            }
            (api.TF_OperationOutputType(port), rank, sizes)
        };
        let dims = sizes.into_iter().map(|size| size.try_into().map_or(Dim::Unknown, Dim::Fixed));
        let dims = (rank >= 0).then(|| dims.collect());
        Ok(dtype_of(code).map(|dtype| TensorSpec { name: tensor.into(), dtype, dims }))
    }
}
