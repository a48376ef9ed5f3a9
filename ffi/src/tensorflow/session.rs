//! One session a stream, and running a request in one.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{DType, Error, Result, Tensor};

use super::bindings as c;
use super::graph::Graph;
use super::library::{ELEMENT_TYPES, dtype_of};
use super::steps::{Steps, TRACING};
use crate::adapter::Blocking;
use crate::handle::Handle;
use crate::slot::copy_result;
use crate::{Kernel, Slot};

pub struct Sessions {
    graph: Graph,
    sessions: Vec<*mut c::TF_Session>,
    inputs: Vec<c::TF_Output>,
    outputs: Vec<c::TF_Output>,
    /// `None` unless it is profiled.
    pub steps: Option<Mutex<Steps>>,
}

// SAFETY: TensorFlow documents running a session as thread-safe, and the graph no longer changes.
unsafe impl Send for Sessions {}
// SAFETY: as above.
unsafe impl Sync for Sessions {}

/// Room for the arguments of a call. The tensors in it live only during one.
#[derive(Default)]
struct Scratch {
    fed: Vec<*mut c::TF_Tensor>,
    fetched: Vec<*mut c::TF_Tensor>,
    dims: Vec<i64>,
    shape: Vec<usize>,
}

// SAFETY: between requests it holds no pointer.
unsafe impl Send for Scratch {}

unsafe extern "C" fn leave_to_the_slot(_data: *mut c_void, _len: usize, _argument: *mut c_void) {}

impl Sessions {
    /// `config` is an encoded `ConfigProto`.
    pub fn new(
        graph: Graph,
        inputs: &[String],
        outputs: &[String],
        config: &[u8],
        streams: usize,
    ) -> Result<Self> {
        let ports = |names: &[String]| names.iter().map(|name| graph.port(name)).collect::<Result<Vec<_>>>();
        let mut this = Self {
            inputs: ports(inputs)?,
            outputs: ports(outputs)?,
            sessions: Vec::new(),
            graph,
            steps: None,
        };
        let (library, api) = (this.graph.library, &this.graph.library.api);
        // SAFETY: the options are new and the graph is live; each session is deleted before the graph.
        unsafe {
            let options = Handle::new(api.TF_NewSessionOptions(), api.TF_DeleteSessionOptions);
            library.checked(|status| {
                api.TF_SetConfig(options.ptr, config.as_ptr().cast(), config.len(), status)
            })?;
            for _ in 0..streams {
                let session =
                    library.checked(|status| api.TF_NewSession(this.graph.handle.ptr, options.ptr, status));
                this.sessions.push(session?);
            }
        }
        Ok(this)
    }

    fn steps(&self) -> Option<MutexGuard<'_, Steps>> {
        self.steps.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn run(
        &self,
        stream: usize,
        scratch: &mut Scratch,
        inputs: &mut [Tensor],
        outputs: &mut [Tensor],
    ) -> Result<()> {
        let (library, api) = (self.graph.library, &self.graph.library.api);
        if (inputs.len(), outputs.len()) != (self.inputs.len(), self.outputs.len()) {
            return Err(Error::input(format!(
                "{} inputs given for the model's {}",
                inputs.len(),
                self.inputs.len()
            )));
        }
        for input in inputs {
            scratch.fed.push(self.wrap_input(input, &mut scratch.dims)?);
        }
        scratch.fetched.resize(outputs.len(), ptr::null_mut());
        let options =
            c::TF_Buffer { data: TRACING.as_ptr().cast(), length: TRACING.len(), data_deallocator: None };
        let mut metadata = c::TF_Buffer { data: ptr::null(), length: 0, data_deallocator: None };
        let (options, to_metadata) = match self.steps {
            Some(_) => (&raw const options, &raw mut metadata),
            None => (ptr::null(), ptr::null_mut()),
        };
        // SAFETY: each list of ports is as long as its list of tensors, and the session is live.
        library.checked(|status| unsafe {
            api.TF_SessionRun(
                self.sessions[stream],
                options,
                self.inputs.as_ptr(),
                scratch.fed.as_ptr(),
                self.inputs.len() as i32,
                self.outputs.as_ptr(),
                scratch.fetched.as_mut_ptr(),
                self.outputs.len() as i32,
                ptr::null(),
                0,
                to_metadata,
                status,
            )
        })?;
        if let Some((mut steps, free)) = self.steps().zip(metadata.data_deallocator) {
            // SAFETY: the run has filled the buffer, which is read before its own function frees it.
            unsafe {
                let read = steps.read(std::slice::from_raw_parts(metadata.data.cast(), metadata.length));
                free(metadata.data.cast_mut(), metadata.length);
                read?;
            }
        }
        for (&result, output) in scratch.fetched.iter().zip(outputs) {
            // SAFETY: the run succeeded, so this is a dense tensor, of the type and shape that it states.
            unsafe {
                let dtype = dtype_of(api.TF_TensorType(result));
                let dtype = dtype.ok_or_else(|| Error::input("an output is not a tensor of numbers"))?;
                scratch.shape.clear();
                scratch
                    .shape
                    .extend((0..api.TF_NumDims(result)).map(|axis| api.TF_Dim(result, axis) as usize));
                copy_result(api.TF_TensorData(result).cast(), dtype, &scratch.shape, output)?;
            }
        }
        Ok(())
    }

    /// Wraps the buffer without copying it. The runtime never writes to memory that it does not own.
    fn wrap_input(&self, input: &mut Tensor, dims: &mut Vec<i64>) -> Result<*mut c::TF_Tensor> {
        let refused = || Error::system("TensorFlow did not take an input tensor");
        let (_, code) =
            ELEMENT_TYPES.iter().find(|(dtype, _)| *dtype == input.dtype()).ok_or_else(refused)?;
        dims.clear();
        dims.extend(input.shape().iter().map(|&size| size as i64));
        let (api, bytes) = (&self.graph.library.api, input.bytes_mut());
        let (data, rank) = (bytes.as_mut_ptr().cast(), dims.len() as i32);
        // SAFETY: the bytes make a tensor of this type and shape, and outlive it: `execute` deletes it.
        let tensor = unsafe {
            api.TF_NewTensor(
                *code,
                dims.as_ptr(),
                rank,
                data,
                bytes.len(),
                Some(leave_to_the_slot),
                ptr::null_mut(),
            )
        };
        if tensor.is_null() { Err(refused()) } else { Ok(tensor) }
    }
}

impl Blocking for Sessions {
    fn bind(&self, slot: &mut Slot) -> Result<()> {
        slot.attach(Scratch::default(), vec![Tensor::empty(DType::F32); self.outputs.len()]);
        Ok(())
    }

    fn kernels(&self, runs: usize) -> Result<Vec<Kernel>> {
        Ok(self.steps().map_or(Vec::new(), |mut it| it.take(runs)))
    }

    fn execute(&self, stream: usize, slot: &mut Slot) -> Result<()> {
        let (scratch, inputs, outputs) = slot.parts::<Scratch>()?;
        let result = self.run(stream, scratch, inputs, outputs);
        for tensor in
            scratch.fed.drain(..).chain(scratch.fetched.drain(..)).filter(|tensor| !tensor.is_null())
        {
            // SAFETY: we own both kinds, and nothing refers to them after the run.
            unsafe { self.graph.library.api.TF_DeleteTensor(tensor) };
        }
        result
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        let library = self.graph.library;
        for &session in &self.sessions {
            // SAFETY: the session is ours, and no request is running.
            let _ = library.checked(|status| unsafe { library.api.TF_DeleteSession(session, status) });
        }
    }
}
