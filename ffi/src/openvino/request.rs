//! One infer request for each slot, working in the slot's own buffers.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use accelrig_feeds::{Error, Result, Tensor};
use crossbeam_channel::Sender;
use crossbeam_utils::atomic::AtomicCell;

use super::compile::Compiled;
use super::library::{ELEMENT_TYPES, dtype_of};
use super::ports::{Address, Port};
use super::{Finished, bindings as c};
use crate::handle::Handle;
use crate::slot::{BufferView, copy_result};
use crate::{Slot, now_ns};

struct Binding {
    /// Declared first: freeing it waits for its callback, which uses the next two fields.
    request: Handle<c::ov_infer_request_t>,
    /// The runtime keeps this pointer rather than a copy.
    _callback: Box<c::ov_callback_t>,
    mailbox: Arc<Mailbox>,
    compiled: Arc<Compiled>,
    inputs: Vec<Option<BufferView>>,
    /// For an input of 4 bits, the copy that is shared. It has no view, so each request packs it again.
    packed: Vec<Vec<u8>>,
    /// `None` for an output that is copied from the runtime: an alias, or one of dynamic shape.
    outputs: Vec<Option<BufferView>>,
    /// Kept between requests, so that reading a shape allocates nothing.
    shape: Vec<usize>,
}

// SAFETY: the callback's pointer leads to `mailbox`, which is Sync.
unsafe impl Send for Binding {}

/// Holds the slot while the runtime works in its buffers.
struct Mailbox {
    running: AtomicCell<Option<Box<Slot>>>,
    finished: Sender<Finished>,
}

unsafe extern "C" fn on_completion(mailbox: *mut c_void) {
    let finished_at = now_ns();
    // SAFETY: this is the pointer given in `bind`, and the mailbox outlives the request.
    let mailbox = unsafe { &*mailbox.cast::<Mailbox>() };
    if let Some(mut slot) = mailbox.running.take() {
        slot.finished_at = finished_at;
        let _ = mailbox.finished.send(Some(slot));
    }
}

pub fn bind(compiled: &Arc<Compiled>, finished: Sender<Finished>, slot: &mut Slot) -> Result<()> {
    let (library, api) = (compiled.library, &compiled.library.api);
    // SAFETY: the compiled model is live.
    let create =
        |out| unsafe { api.ov_compiled_model_create_infer_request(compiled.executable.handle.ptr, out) };
    let request = library.create(api.ov_infer_request_free, create)?;
    let mailbox = Arc::new(Mailbox { running: AtomicCell::new(None), finished });
    let args = Arc::as_ptr(&mailbox).cast_mut().cast();
    let callback = Box::new(c::ov_callback_t { callback_func: Some(on_completion), args });
    // SAFETY: the callback and the mailbox move into the binding, where they outlive the request.
    library.check(unsafe { api.ov_infer_request_set_callback(request.ptr, &*callback) })?;

    let allocate = |port: &Port| Tensor::zeros(port.spec.dtype, &port.spec.fixed_shape().unwrap_or(vec![0]));
    let mut outputs = compiled.outputs.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let mut binding = Binding {
        request,
        _callback: callback,
        mailbox,
        compiled: compiled.clone(),
        inputs: compiled.inputs.iter().map(|_| None).collect(),
        packed: vec![Vec::new(); compiled.inputs.len()],
        outputs: compiled.outputs.iter().map(|_| None).collect(),
        shape: Vec::new(),
    };
    for (index, port) in compiled.outputs.iter().enumerate() {
        if port.spec.fixed_shape().is_some() && !port.is_alias && !port.spec.dtype.is_packed() {
            binding.outputs[index] = Some(binding.share(
                port,
                api.ov_infer_request_set_output_tensor_by_index,
                &mut outputs[index],
                None,
            )?);
        }
    }
    binding.refresh(&mut slot.inputs, &mut outputs)?;
    slot.attach(binding, outputs);
    Ok(())
}

/// Hands the slot to the runtime, or gives it back with its error set.
pub fn start(mut slot: Box<Slot>) -> std::result::Result<(), Box<Slot>> {
    let prepared = slot.parts::<Binding>().and_then(|(binding, inputs, outputs)| {
        binding.refresh(inputs, outputs)?;
        Ok((binding.compiled.library, binding.request.ptr, binding.mailbox.clone()))
    });
    slot.started_at = now_ns();
    slot.error = prepared.as_ref().err().cloned();
    let Ok((library, request, mailbox)) = prepared else { return Err(slot) };
    mailbox.running.store(Some(slot));
    // SAFETY: the request and its buffers belong to the slot, which stays in the mailbox until the callback.
    let started = library.check(unsafe { library.api.ov_infer_request_start_async(request) });
    match started.map_err(|error| (error, mailbox.running.take())) {
        Err((error, Some(mut slot))) => {
            slot.error = Some(error);
            Err(slot)
        }
        _ => Ok(()),
    }
}

/// After the callback: learns whether the request succeeded, and fetches the outputs that are not shared.
pub fn finish(slot: &mut Slot) -> Result<()> {
    let (binding, _, outputs) = slot.parts::<Binding>()?;
    let library = binding.compiled.library;
    // SAFETY: the request is live.
    library.check(unsafe { library.api.ov_infer_request_wait(binding.request.ptr) })?;
    let mut copied = false;
    for (index, tensor) in outputs.iter_mut().enumerate() {
        if binding.outputs[index].is_none() {
            binding.copy_output(index, tensor)?;
            copied = true;
        }
    }
    if copied {
        slot.finished_at = now_ns();
    }
    let (binding, ..) = slot.parts::<Binding>()?;
    binding.compiled.counters().map_or(Ok(()), |mut it| it.read(library, binding.request.ptr))
}

type SetByIndex =
    unsafe extern "C" fn(*mut c::ov_infer_request_t, usize, *const c::ov_tensor_t) -> c::ov_status_e;

impl Binding {
    /// Shares again each buffer that has moved or changed shape.
    fn refresh(&mut self, inputs: &mut [Tensor], outputs: &mut [Tensor]) -> Result<()> {
        if inputs.len() != self.inputs.len() || outputs.len() != self.outputs.len() {
            return Err(Error::system("the slot's tensors are not as many as the model's"));
        }
        let api = &self.compiled.library.api;
        for (index, tensor) in inputs.iter_mut().enumerate() {
            if !self.inputs[index].as_ref().is_some_and(|view| view.describes(tensor)) {
                let port = &self.compiled.inputs[index];
                let packed = tensor.dtype().is_packed().then(|| {
                    self.packed[index] = tensor.packed_bytes();
                    self.packed[index].as_mut_ptr()
                });
                let view =
                    self.share(port, api.ov_infer_request_set_input_tensor_by_index, tensor, packed)?;
                self.inputs[index] = packed.is_none().then_some(view);
            }
        }
        for (index, tensor) in outputs.iter_mut().enumerate() {
            if self.outputs[index].as_ref().is_some_and(|view| !view.describes(tensor)) {
                let port = &self.compiled.outputs[index];
                tensor.reset(port.spec.dtype, &port.spec.fixed_shape().unwrap_or_default())?;
                self.outputs[index] =
                    Some(self.share(port, api.ov_infer_request_set_output_tensor_by_index, tensor, None)?);
            }
        }
        Ok(())
    }

    fn share(
        &self,
        port: &Port,
        set_by_index: SetByIndex,
        tensor: &mut Tensor,
        packed: Option<*mut u8>,
    ) -> Result<BufferView> {
        let (library, api) = (self.compiled.library, &self.compiled.library.api);
        let view = BufferView::of(tensor);
        let shape = c::ov_shape_t { rank: view.shape().len() as i64, dims: view.shape().as_ptr().cast_mut() };
        let code =
            ELEMENT_TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).map_or(c::DYNAMIC, |row| row.1);
        let data = packed.unwrap_or(tensor.bytes_mut().as_mut_ptr()).cast();
        // SAFETY: the shape is only read. The request borrows the buffer, and is only started after
        // `refresh` has confirmed that the buffer is still the tensor's.
        let shared = library.create(api.ov_tensor_free, |out| unsafe {
            api.ov_tensor_create_from_host_ptr(code, shape, data, out)
        })?;
        // SAFETY: the request and the tensor are live; the request keeps its own reference.
        let status = unsafe {
            match &port.address {
                Address::Name(name) => {
                    api.ov_infer_request_set_tensor(self.request.ptr, name.as_ptr(), shared.ptr)
                }
                Address::Index(index) => set_by_index(self.request.ptr, *index, shared.ptr),
                Address::Unused => c::OK,
            }
        };
        library.check(status).map_err(|error| error.context(&port.spec.name))?;
        Ok(view)
    }

    fn copy_output(&mut self, index: usize, into: &mut Tensor) -> Result<()> {
        let (library, api, request) = (self.compiled.library, &self.compiled.library.api, self.request.ptr);
        // SAFETY: the request is live and idle.
        let result = library.create(api.ov_tensor_free, |out| unsafe {
            match &self.compiled.outputs[index].address {
                Address::Name(name) => api.ov_infer_request_get_tensor(request, name.as_ptr(), out),
                _ => api.ov_infer_request_get_output_tensor_by_index(request, index, out),
            }
        })?;
        let (mut code, mut data) = (c::DYNAMIC, ptr::null_mut());
        let mut shape = c::ov_shape_t { rank: 0, dims: ptr::null_mut() };
        // SAFETY: the tensor is live and dense. Its shape has `rank` sizes, copied before they are freed.
        unsafe {
            library.check(api.ov_tensor_get_element_type(result.ptr, &mut code))?;
            library.check(api.ov_tensor_data(result.ptr, &mut data))?;
            library.check(api.ov_tensor_get_shape(result.ptr, &mut shape))?;
            self.shape.clear();
            self.shape.extend((0..shape.rank as usize).map(|axis| *shape.dims.add(axis) as usize));
            api.ov_shape_free(&mut shape);
            copy_result(data.cast(), dtype_of(code)?, &self.shape, into)
        }
    }
}
