//! A Poplar executable, read by the SDK.

use std::path::PathBuf;
use std::ptr;

use accelrig_feeds::{DType, Error, Result, TensorSpec};

use super::bindings as c;
use super::shim::{Shim, TensorDescription, c_string, call, described};
use crate::Precision;

pub struct Executable {
    shim: &'static Shim,
    handle: *mut c::ipu_model,
    pub inputs: Vec<TensorDescription>,
    pub outputs: Vec<TensorDescription>,
    pub device_iterations: usize,
}

// SAFETY: the model is plain data, tied to no thread.
unsafe impl Send for Executable {}

impl Executable {
    pub fn open(shim: &'static Shim, files: &[PathBuf]) -> Result<Self> {
        let paths = files.iter().map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = paths.iter().map(|path| path.as_ptr()).collect();
        let names = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
        let (mut handle, mut signature) = (ptr::null_mut(), c::ipu_signature::default());
        // SAFETY: the paths outlive the call, which fills the handle and the signature.
        call(|error| unsafe {
            shim.api.ipu_model_open(pointers.as_ptr(), pointers.len(), &mut handle, &mut signature, error)
        })
        .map_err(|cause| Error::input(format!("{names}: the Poplar SDK cannot read this model: {cause}")))?;

        let device_iterations = signature.device_iterations as usize;
        let mut executable =
            Self { shim, handle, inputs: Vec::new(), outputs: Vec::new(), device_iterations };
        let anchors = |list, count| {
            // SAFETY: the list is the signature's, and `executable` keeps its handle open.
            let mut anchors = unsafe { described(list, count) }.map_err(|error| error.context(&names))?;
            for anchor in &mut anchors {
                fold_replicas(anchor, signature.replicas as usize).map_err(|error| error.context(&names))?;
            }
            Result::Ok(anchors)
        };
        executable.inputs = anchors(signature.inputs, signature.input_count)?;
        executable.outputs = anchors(signature.outputs, signature.output_count)?;
        if executable.inputs.is_empty() || executable.outputs.is_empty() {
            return Err(Error::input(format!(
                "{names}: the main program needs a user input and a user output"
            )));
        }
        Ok(executable)
    }

    pub fn handle(&self) -> *const c::ipu_model {
        self.handle
    }

    pub fn input_specs(&self) -> Vec<TensorSpec> {
        specs(&self.inputs)
    }

    pub fn output_specs(&self) -> Vec<TensorSpec> {
        specs(&self.outputs)
    }

    /// Only a guess: the arithmetic between the anchors may use another type.
    pub fn anchor_precision(&self) -> Precision {
        let has_half = self.inputs.iter().chain(&self.outputs).any(|anchor| anchor.dtype == DType::F16);
        if has_half { Precision::F16 } else { Precision::F32 }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and a session keeps its own reference to the model.
        unsafe { self.shim.api.ipu_model_close(self.handle) };
    }
}

fn specs(anchors: &[TensorDescription]) -> Vec<TensorSpec> {
    anchors.iter().map(|anchor| TensorSpec::fixed(&anchor.name, anchor.dtype, &anchor.shape)).collect()
}

/// `[replicas, batch, ...]` becomes `[replicas * batch, ...]`, so that the first axis counts a request's items.
fn fold_replicas(anchor: &mut TensorDescription, replicas: usize) -> Result<()> {
    if replicas == 1 {
        return Ok(());
    }
    // TensorFlow describes one replica's tensor. No source tells how Model Runtime shares that among them.
    if !anchor.is_per_replica || anchor.shape.first() != Some(&replicas) {
        let name = &anchor.name;
        return Err(Error::input(format!(
            "the model has {replicas} replicas, but {name:?} has no replica axis, so requests cannot be counted"
        ))
        .advice("export it for one replica, and run one process for each IPU"));
    }
    if anchor.shape.len() > 1 {
        anchor.shape.remove(0);
        anchor.shape[0] *= replicas;
    }
    Ok(())
}
