//! One request through the C API's `Run`, on values that wrap the slot's own buffers.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::ptr;

use accelrig_feeds::{DType, Error, Result, Tensor};
use ort::AsPointer;
use ort::memory::MemoryInfo;
use ort::session::{RunOptions, Session};
use ort::sys::{ONNXTensorElementDataType, OrtValue};

use super::error::{check, vendor_error};
use super::prebound::Prebound;
use crate::adapter::Blocking;
use crate::slot::{BufferView, copy_result};
use crate::{Kernel, Model, Slot};

/// One session a stream, so that each has its own thread pool.
pub struct Sessions {
    sessions: Vec<Session>,
    input_names: Names,
    output_names: Names,
    /// The type and shape of each output that the runtime can write into a buffer of ours.
    fixed_outputs: Vec<Option<(DType, Vec<usize>)>>,
    /// Shared by every request, so that all can be stopped at once.
    run_options: RunOptions,
    /// Other providers must have no [`Prebound`] request.
    is_on_cpu: bool,
}

struct Names {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

// SAFETY: the pointers lead into `_owned`, which is never changed.
unsafe impl Send for Names {}
// SAFETY: as above.
unsafe impl Sync for Names {}

impl Names {
    fn new<'a>(names: impl Iterator<Item = &'a String>) -> Result<Self> {
        let c_string =
            |name: &String| CString::new(name.as_str()).map_err(|_| Error::input("a name holds NUL"));
        let owned = names.map(c_string).collect::<Result<Vec<_>>>()?;
        Ok(Self { pointers: owned.iter().map(|name| name.as_ptr()).collect(), _owned: owned })
    }
}

/// Values in the layout that `Run` takes. A null output is one that the runtime allocates.
struct Values {
    handles: Vec<*mut OrtValue>,
    views: Vec<Option<BufferView>>,
    /// For a type of 4 bits, the copy that the value wraps. It has no view, so each request packs it again.
    packed: Vec<Vec<u8>>,
}

// SAFETY: a value is not tied to a thread, and only the slot's holder uses it.
unsafe impl Send for Values {}

impl Values {
    fn unbound(count: usize) -> Self {
        Self {
            handles: vec![ptr::null_mut(); count],
            views: (0..count).map(|_| None).collect(),
            packed: vec![Vec::new(); count],
        }
    }

    #[inline]
    fn wraps(&self, index: usize, tensor: &Tensor) -> bool {
        self.views[index].as_ref().is_some_and(|view| view.describes(tensor))
    }

    #[inline]
    fn wraps_all(&self, tensors: &[Tensor]) -> bool {
        tensors.iter().enumerate().all(|(index, tensor)| self.wraps(index, tensor))
    }

    fn named<'a>(&'a self, names: &'a Names) -> impl Iterator<Item = (*const c_char, *mut OrtValue)> + 'a {
        names.pointers.iter().copied().zip(self.handles.iter().copied())
    }

    fn wrap(&mut self, index: usize, tensor: &mut Tensor) -> Result<()> {
        let data = tensor.bytes_mut().as_mut_ptr();
        self.wrap_at(index, tensor, data)
    }

    /// `data` is the start of the tensor's bytes.
    fn wrap_at(&mut self, index: usize, tensor: &Tensor, data: *mut u8) -> Result<()> {
        self.release(index);
        let view = BufferView::of(tensor);
        let (code, is_packed) = (tensor.dtype().onnx_code(), tensor.dtype().is_packed());
        let (data, length) = match &mut self.packed[index] {
            copy if is_packed => {
                *copy = tensor.packed_bytes();
                (copy.as_mut_ptr(), copy.len())
            }
            _ => (data, tensor.bytes().len()),
        };
        let memory = MemoryInfo::default();
        // SAFETY: the enum has a variant for the code of each of our types. The value borrows the buffer,
        // and is only used after `wraps` has confirmed that the buffer is still the tensor's.
        check(unsafe {
            (ort::api().CreateTensorWithDataAsOrtValue)(
                memory.ptr(),
                data.cast(),
                length,
                view.shape().as_ptr(),
                view.shape().len(),
                std::mem::transmute::<i32, ONNXTensorElementDataType>(code),
                &mut self.handles[index],
            )
        })?;
        self.views[index] = (!is_packed).then_some(view);
        Ok(())
    }

    fn release(&mut self, index: usize) {
        self.views[index] = None;
        // SAFETY: the handle is ours or null, and is forgotten here.
        unsafe { (ort::api().ReleaseValue)(std::mem::take(&mut self.handles[index])) };
    }

    fn release_all(&mut self) {
        (0..self.handles.len()).for_each(|index| self.release(index));
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        self.release_all();
    }
}

struct Binding {
    inputs: Values,
    outputs: Values,
    /// By stream. Cleared whenever a value changes.
    prebound: Vec<Option<Prebound>>,
    /// Kept between requests, so that reading a shape allocates nothing.
    shape: Vec<usize>,
}

impl Sessions {
    pub fn new(sessions: Vec<Session>, model: &Model, is_on_cpu: bool) -> Result<Self> {
        // `Run` refuses to return nothing. It computes every output, whichever are asked for.
        let stand_in = model.opaque_outputs.first().filter(|_| model.outputs.is_empty()).map(|it| &it.0);
        Ok(Self {
            sessions,
            run_options: RunOptions::new().map_err(vendor_error)?,
            is_on_cpu: is_on_cpu && stand_in.is_none(),
            input_names: Names::new(model.inputs.iter().map(|spec| &spec.name))?,
            output_names: Names::new(model.outputs.iter().map(|spec| &spec.name).chain(stand_in))?,
            fixed_outputs: fixed_outputs(model),
        })
    }

    #[inline]
    fn run(&self, stream: usize, binding: &mut Binding) -> Result<()> {
        let (inputs, outputs) = (&self.input_names.pointers, &self.output_names.pointers);
        // SAFETY: names and values are equally many, and each value wraps a live buffer of the slot.
        check(unsafe {
            (ort::api().Run)(
                self.sessions[stream].ptr().cast_mut(),
                self.run_options.ptr(),
                inputs.as_ptr(),
                binding.inputs.handles.as_ptr().cast(),
                inputs.len(),
                outputs.as_ptr(),
                outputs.len(),
                binding.outputs.handles.as_mut_ptr(),
            )
        })
    }

    fn run_in_place(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if inputs.len() != self.input_names.pointers.len() {
            return Err(Error::system("the inputs are for another model"));
        }
        let mut outputs = vec![Tensor::empty(DType::F32); self.fixed_outputs.len()];
        let mut binding = Binding {
            inputs: Values::unbound(inputs.len()),
            outputs: Values::unbound(outputs.len()),
            prebound: Vec::new(),
            shape: Vec::new(),
        };
        for (index, tensor) in inputs.iter().enumerate() {
            // `Run` takes its inputs as constants, so nothing is written through this pointer.
            binding.inputs.wrap_at(index, tensor, tensor.bytes().as_ptr().cast_mut())?;
        }
        self.run(0, &mut binding)?;
        for (index, tensor) in outputs.iter_mut().enumerate() {
            copy_value(binding.outputs.handles[index], &mut binding.shape, tensor)?;
            binding.outputs.release(index);
        }
        Ok(outputs)
    }

    /// For a slot whose every tensor is wrapped.
    #[inline]
    fn run_prebound(&self, stream: usize, binding: &mut Binding) -> Result<()> {
        let session = &self.sessions[stream];
        let prebound = match &mut binding.prebound[stream] {
            Some(prebound) => prebound,
            // SAFETY: the names are ours, and each value wraps a live buffer of the slot.
            empty => empty.insert(unsafe {
                let inputs = binding.inputs.named(&self.input_names);
                Prebound::new(session, inputs, binding.outputs.named(&self.output_names))?
            }),
        };
        // SAFETY: no value has changed since it was bound.
        unsafe { prebound.run(session, &self.run_options) }
    }

    /// Copies out what the runtime allocated. An output that came as the model declares it is wrapped from
    /// then on; doing so unseen would fail on the many models whose declared shapes are stale.
    #[cold]
    fn collect(&self, index: usize, binding: &mut Binding, tensor: &mut Tensor) -> Result<()> {
        let copied = copy_value(binding.outputs.handles[index], &mut binding.shape, tensor);
        binding.outputs.release(index);
        copied?;
        match &self.fixed_outputs[index] {
            Some((dtype, shape)) if *dtype == tensor.dtype() && shape == tensor.shape() => {
                binding.outputs.wrap(index, tensor)
            }
            _ => Ok(()),
        }
    }
}

impl Blocking for Sessions {
    /// Only on the CPU, whose sessions take several callers at once, and whose kernels leave their inputs alone.
    fn run_borrowed(&self, inputs: &[&Tensor]) -> Option<Result<Vec<Tensor>>> {
        self.is_on_cpu.then(|| self.run_in_place(inputs))
    }

    /// The runtime looks at the flag between operators, and within a Loop's body too.
    fn abort(&self) {
        let _ = self.run_options.terminate();
    }

    fn kernels(&self, runs: usize) -> Result<Vec<Kernel>> {
        super::profile::kernels(&self.sessions[0], runs, self.is_on_cpu)
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        let mut inputs = Values::unbound(slot.inputs.len());
        for (index, tensor) in slot.inputs.iter_mut().enumerate() {
            inputs.wrap(index, tensor)?;
        }
        let count = self.fixed_outputs.len();
        let prebound = self.sessions.iter().map(|_| None).collect();
        let outputs = Values::unbound(self.output_names.pointers.len());
        let binding = Binding { inputs, outputs, prebound, shape: Vec::new() };
        slot.attach(binding, vec![Tensor::empty(DType::F32); count]);
        Ok(())
    }

    fn execute(&self, stream: usize, slot: &mut Slot) -> Result<()> {
        let (binding, inputs, outputs) = slot.parts::<Binding>()?;
        if inputs.len() != binding.inputs.handles.len()
            || outputs.len().max(1) != binding.outputs.handles.len()
        {
            return Err(Error::system("the slot's tensors changed in number after binding"));
        }
        let counts = [inputs.len(), outputs.len(), binding.prebound.len()];
        if counts != [self.input_names.pointers.len(), self.fixed_outputs.len(), self.sessions.len()] {
            return Err(Error::system("the slot was bound for another model"));
        }
        if self.is_on_cpu && binding.outputs.wraps_all(outputs) && binding.inputs.wraps_all(inputs) {
            if self.run_prebound(stream, binding).is_ok() {
                return Ok(());
            }
            // As below, an output may have outgrown its buffer.
            binding.outputs.release_all();
        }
        binding.prebound.fill_with(|| None);
        for (index, tensor) in inputs.iter_mut().enumerate() {
            if !binding.inputs.wraps(index, tensor) {
                binding.inputs.wrap(index, tensor)?;
            }
        }
        let mut any_wrapped = false;
        for (index, tensor) in outputs.iter().enumerate() {
            match binding.outputs.wraps(index, tensor) {
                true => any_wrapped = true,
                false => binding.outputs.release(index),
            }
        }
        let mut result = self.run(stream, binding);
        if result.is_err() && any_wrapped {
            // An output may have outgrown the shape that the model declares.
            binding.outputs.release_all();
            result = self.run(stream, binding);
        }
        result?;
        if outputs.is_empty() {
            binding.outputs.release_all();
        }
        for (index, tensor) in outputs.iter_mut().enumerate() {
            if binding.outputs.views[index].is_none() {
                self.collect(index, binding, tensor)?;
            }
        }
        Ok(())
    }
}

/// An output that is an input or another output too is returned as that value, and our buffer stays as it was.
fn fixed_outputs(model: &Model) -> Vec<Option<(DType, Vec<usize>)>> {
    let mut uses = HashMap::<&str, usize>::new();
    for spec in model.inputs.iter().chain(&model.outputs) {
        *uses.entry(&spec.name).or_default() += 1;
    }
    let shapes = model.outputs.iter().map(|spec| (spec, spec.fixed_shape()));
    shapes
        .map(|(spec, shape)| {
            Some((spec.dtype, shape.filter(|_| uses[spec.name.as_str()] == 1 && !spec.dtype.is_packed())?))
        })
        .collect()
}

fn copy_value(value: *mut OrtValue, shape: &mut Vec<usize>, into: &mut Tensor) -> Result<()> {
    let api = ort::api();
    let (mut info, mut data, mut rank, mut code) = (ptr::null_mut(), ptr::null_mut(), 0, 0_i32);
    // SAFETY: `value` is a live output of `Run`. The type is read as an integer, since a newer runtime has
    // types that the enum lacks. Sizes are non-negative 64-bit integers, as many as `rank` says.
    unsafe {
        check((api.GetTensorTypeAndShape)(value, &mut info))?;
        let described = check((api.GetTensorElementType)(info, (&raw mut code).cast()))
            .and_then(|()| check((api.GetDimensionsCount)(info, &mut rank)))
            .and_then(|()| {
                const { assert!(size_of::<usize>() == size_of::<i64>()) };
                shape.resize(rank, 0);
                check((api.GetDimensions)(info, shape.as_mut_ptr().cast(), rank))
            });
        (api.ReleaseTensorTypeAndShapeInfo)(info);
        described?;
        let dtype = DType::from_any_onnx_code(code)
            .ok_or_else(|| Error::input(format!("an output has ONNX type {code}, which is not supported")))?;
        check((api.GetTensorMutableData)(value, &mut data))?;
        copy_result(data.cast(), dtype, shape, into)
    }
}
