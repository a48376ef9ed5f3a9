//! One slot's memory and events, and the work that a request puts on a stream.

use std::sync::Arc;

use accelrig_feeds::{Error, Result, Tensor, TensorSpec};

use super::bindings as c;
use super::context::{Context, Handle, Resource, SlotResources};
use super::io_mapping::{IoMapping, dims_agree, mismatch};
use super::library::acl;
use super::loaded::{LoadedModel, NO_DIMS, Port, sizes};
use crate::slot::copy_result;
use crate::{Slot, Stages, now_ns};

/// Device memory, and the pinned memory through which it is filled or read.
struct Buffer {
    device: Handle,
    pinned: Handle,
    bytes: usize,
}

/// All the inputs, or all the outputs.
struct Dataset {
    handle: Handle,
    buffers: Vec<Buffer>,
    _owned: SlotResources,
}

impl Dataset {
    /// A buffer that is not `staged` is never copied through pinned memory, so it gets a minimal amount.
    fn new(context: &Arc<Context>, sizes: &[usize], staged: bool) -> Result<Self> {
        let (library, mut owned, mut buffers) = (context.library, SlotResources::new(context), Vec::new());
        // SAFETY: each handle is live when it is used, and `owned` releases it once.
        unsafe {
            let handle = Handle::returned("aclmdlCreateDataset", library.api.aclmdlCreateDataset())?;
            owned.hold(Resource::Dataset, handle);
            for &bytes in sizes {
                // Nothing of size 0 can be allocated.
                let (room, policy) = (bytes.max(1), c::ACL_MEM_MALLOC_HUGE_FIRST);
                let device = Handle::written(|out| acl!(library, aclrtMalloc(out, room, policy)))?;
                owned.hold(Resource::DeviceMemory, device);
                let pinned_room = if staged { room } else { 1 };
                let pinned = Handle::written(|out| acl!(library, aclrtMallocHost(out, pinned_room)))?;
                owned.hold(Resource::PinnedMemory, pinned);
                let view = library.api.aclCreateDataBuffer(device.ptr(), room);
                let view = owned.hold(Resource::DataBuffer, Handle::returned("aclCreateDataBuffer", view)?);
                acl!(library, aclmdlAddDatasetBuffer(handle.ptr(), view.ptr()))?;
                buffers.push(Buffer { device, pinned, bytes });
            }
            Ok(Self { handle, buffers, _owned: owned })
        }
    }
}

pub struct Request {
    context: Arc<Context>,
    io_mapping: Arc<IoMapping>,
    inputs: Dataset,
    outputs: Dataset,
    /// Before the copy in, then after it, the execution and the copy out.
    events: Vec<Handle>,
    _events: SlotResources,
    /// Of the outputs, in slot order. Kept between requests, so that reading one allocates nothing.
    shapes: Vec<Vec<usize>>,
    /// The time spent filling the pinned memory.
    staging_ns: u64,
}

pub fn bind(context: &Arc<Context>, io_mapping: &Arc<IoMapping>, slot: &mut Slot) -> Result<()> {
    check_inputs(io_mapping, &slot.inputs)?;
    context.health()?;
    context.enter()?;
    let (mut owned, mut events) = (SlotResources::new(context), Vec::new());
    for _ in 0..4 {
        // SAFETY: a place for the handle. Only events of this kind may be recorded again.
        let create =
            |out| unsafe { acl!(context.library, aclrtCreateEventExWithFlag(out, c::ACL_EVENT_TIME_LINE)) };
        events.push(owned.hold(Resource::Event, Handle::written(create)?));
    }
    let shapes: Vec<_> =
        io_mapping.outputs.iter().map(|port| port.spec.fixed_shape().unwrap_or(vec![0])).collect();
    let request = Request {
        inputs: input_dataset(context, io_mapping, &slot.inputs)?,
        outputs: Dataset::new(context, &io_mapping.output_bytes, !io_mapping.is_ranged)?,
        context: context.clone(),
        io_mapping: io_mapping.clone(),
        events,
        _events: owned,
        shapes,
        staging_ns: 0,
    };
    let outputs = io_mapping.outputs.iter().zip(&request.shapes);
    let outputs =
        outputs.map(|(port, shape)| Tensor::zeros(port.spec.dtype, shape)).collect::<Result<_>>()?;
    slot.attach(request, outputs);
    Ok(())
}

fn paired<'a>(
    io_mapping: &'a IoMapping,
    inputs: &'a [Tensor],
) -> impl Iterator<Item = (&'a Port, &'a Tensor)> + Clone {
    io_mapping.inputs.iter().map(|(port, position)| (port, &inputs[*position]))
}

fn check_inputs(io_mapping: &IoMapping, inputs: &[Tensor]) -> Result<()> {
    if inputs.len() != io_mapping.inputs.len() {
        return Err(Error::system("the slot's tensors are not as many as the model's"));
    }
    for (Port { spec, .. }, tensor) in paired(io_mapping, inputs) {
        let sizes = tensor.shape().iter().copied().map(Some);
        let fits = spec.dims.as_ref().is_none_or(|dims| dims_agree(dims, sizes));
        if !fits || spec.dtype != tensor.dtype() || tensor.shape().len() > NO_DIMS.dims.len() {
            return Err(mismatch(spec, &TensorSpec::fixed(&spec.name, tensor.dtype(), tensor.shape())));
        }
    }
    Ok(())
}

fn input_dataset(context: &Arc<Context>, io_mapping: &IoMapping, inputs: &[Tensor]) -> Result<Dataset> {
    let room = |(port, tensor): (&Port, &Tensor)| match tensor.bytes().len() {
        // Spare room, so that shapes that keep growing seldom cost an allocation.
        bytes if bytes > port.bytes => bytes.next_power_of_two(),
        _ => port.bytes,
    };
    let mut sizes: Vec<_> = paired(io_mapping, inputs).map(room).collect();
    if let Some(gears) = &io_mapping.gears {
        sizes.insert(gears.selector.index, gears.selector.bytes);
    }
    Dataset::new(context, &sizes, true)
}

impl Request {
    /// Fills the pinned memory and states the shapes. Queues nothing.
    pub fn prepare(&mut self, context: &Arc<Context>, model: LoadedModel, inputs: &[Tensor]) -> Result<()> {
        if !Arc::ptr_eq(context, &self.context) {
            return Err(Error::system("the slot was not bound to this device"));
        }
        let (library, io_mapping) = (context.library, &*self.io_mapping);
        check_inputs(io_mapping, inputs)?;
        let ports = paired(io_mapping, inputs);
        let gear = io_mapping.gears.as_ref().map(|gears| gears.find(ports.clone())).transpose()?;
        if ports.clone().any(|(port, tensor)| tensor.bytes().len() > self.inputs.buffers[port.index].bytes) {
            self.inputs = input_dataset(context, io_mapping, inputs)?;
        }
        let began_at = now_ns();
        for (port, tensor) in ports.clone() {
            let (bytes, pinned) = (tensor.bytes(), self.inputs.buffers[port.index].pinned.ptr::<u8>());
            // SAFETY: the pinned memory is large enough, as just checked, and no queued work uses it.
            unsafe { pinned.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        self.staging_ns = now_ns() - began_at;

        if let Some((gears, gear)) = io_mapping.gears.as_ref().zip(gear) {
            gears.select(library, model, self.inputs.handle, gear)?;
            let mut dims = NO_DIMS;
            for (port, shape) in
                io_mapping.outputs.iter().zip(&mut self.shapes).filter(|(port, _)| is_open(port))
            {
                // SAFETY: the description is live, and only this stream's holder changes its gear.
                unsafe {
                    acl!(library, aclmdlGetCurOutputDims(model.description.ptr(), port.index, &mut dims))
                }?;
                set_shape(shape, port, sizes(&dims), &self.outputs)?;
            }
        } else if io_mapping.is_ranged {
            ports.clone().try_for_each(|(port, tensor)| self.state_shape(port, tensor.shape()))?;
        }
        Ok(())
    }

    fn state_shape(&self, port: &Port, shape: &[usize]) -> Result<()> {
        let (library, mut dims) = (self.context.library, NO_DIMS.dims);
        dims.iter_mut().zip(shape).for_each(|(dim, &size)| *dim = size as i64);
        // SAFETY: `check_inputs` bounds the rank by the length of `dims`. The dataset copies the description.
        unsafe {
            let rank = shape.len() as i32;
            let stated =
                library.api.aclCreateTensorDesc(port.type_code, rank, dims.as_ptr(), c::ACL_FORMAT_ND);
            let stated = Handle::returned("aclCreateTensorDesc", stated)?.ptr();
            let result =
                acl!(library, aclmdlSetDatasetTensorDesc(self.inputs.handle.ptr(), stated, port.index));
            library.api.aclDestroyTensorDesc(stated);
            result
        }
    }

    /// Queues the copies and the execution. Whatever the result, [`end`](Self::end) must follow.
    pub fn queue(&self, model: LoadedModel, stream: Handle, inputs: &[Tensor]) -> Result<()> {
        let (library, io_mapping, stream) = (self.context.library, &*self.io_mapping, stream.ptr());
        // SAFETY: sizes were checked against the buffers in `prepare`. The buffers, datasets and events stay
        // untouched until the last event has passed or, if the device fails, until the stream is gone.
        unsafe {
            let copy = |to: Handle, from: Handle, bytes, kind| match bytes {
                0 => Ok(()),
                _ => acl!(library, aclrtMemcpyAsync(to.ptr(), bytes, from.ptr(), bytes, kind, stream)),
            };
            acl!(library, aclrtRecordEvent(self.events[0].ptr(), stream))?;
            for (port, tensor) in paired(io_mapping, inputs) {
                let buffer = &self.inputs.buffers[port.index];
                copy(buffer.device, buffer.pinned, tensor.bytes().len(), c::ACL_MEMCPY_HOST_TO_DEVICE)?;
            }
            acl!(library, aclrtRecordEvent(self.events[1].ptr(), stream))?;
            let (inputs, outputs) = (self.inputs.handle.ptr(), self.outputs.handle.ptr());
            acl!(library, aclmdlExecuteAsync(model.id, inputs, outputs, stream)).map_err(|error| {
                let advice = "check that the shapes are within the model's ranges, and --output_size";
                if io_mapping.is_ranged { error.advice(advice) } else { error }
            })?;
            acl!(library, aclrtRecordEvent(self.events[2].ptr(), stream))?;
            for (port, shape) in io_mapping.outputs.iter().zip(&self.shapes).filter(|_| !io_mapping.is_ranged)
            {
                let buffer = &self.outputs.buffers[port.index];
                let bytes = shape.iter().product::<usize>() * port.spec.dtype.size();
                copy(buffer.pinned, buffer.device, bytes, c::ACL_MEMCPY_DEVICE_TO_HOST)?;
            }
        }
        Ok(())
    }

    /// Marks the end of what was queued.
    pub fn end(&self, stream: Handle) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { acl!(self.context.library, aclrtRecordEvent(self.events[3].ptr(), stream.ptr())) }
    }

    /// Returns when all that was queued has succeeded; anything else fails the device.
    pub fn wait(&self, timeout_ms: i32) -> Result<()> {
        let api = &self.context.library.api;
        // SAFETY: the event is live and was recorded.
        let code = unsafe { api.aclrtSynchronizeEventWithTimeout(self.events[3].ptr(), timeout_ms) };
        self.context.check_wait("aclrtSynchronizeEventWithTimeout", code)
    }

    /// After [`wait`](Self::wait): fills the slot's outputs, and returns how long that took.
    pub fn collect(&mut self, outputs: &mut [Tensor]) -> Result<u64> {
        let (library, io_mapping, began_at) = (self.context.library, &*self.io_mapping, now_ns());
        if outputs.len() != io_mapping.outputs.len() {
            return Err(Error::system("the slot's tensors are not as many as the model's"));
        }
        for ((port, shape), tensor) in io_mapping.outputs.iter().zip(&mut self.shapes).zip(outputs) {
            let buffer = &self.outputs.buffers[port.index];
            if !io_mapping.is_ranged {
                // SAFETY: the copy of exactly this shape into the pinned memory has ended.
                unsafe { copy_result(buffer.pinned.ptr::<u8>(), port.spec.dtype, shape, tensor) }?;
                continue;
            }
            if is_open(port) {
                set_shape(
                    shape,
                    port,
                    sizes(&shape_after_run(&self.context, &self.outputs, port)?),
                    &self.outputs,
                )?;
            }
            // The size is known only now. The copy is synchronous, since a queued one would wait behind later requests.
            tensor.reset(port.spec.dtype, shape)?;
            let (size, to) = (tensor.bytes().len(), tensor.bytes_mut().as_mut_ptr().cast());
            if size > 0 {
                let kind = c::ACL_MEMCPY_DEVICE_TO_HOST;
                // SAFETY: both sides hold `size` bytes, and the call returns when it is done with them.
                unsafe { acl!(library, aclrtMemcpy(to, size, buffer.device.ptr(), size, kind)) }?;
            }
        }
        Ok(now_ns() - began_at)
    }

    /// The device's own times, plus the host's share of each copy.
    pub fn stages(&self, collecting_ns: u64) -> Result<Stages> {
        let between = |first: usize| {
            let (start, end, mut ms) = (self.events[first].ptr(), self.events[first + 1].ptr(), 0.0);
            // SAFETY: both events are live and have passed.
            unsafe { acl!(self.context.library, aclrtEventElapsedTime(&mut ms, start, end)) }
                .map(|()| (f64::from(ms) * 1e6) as u64)
        };
        Ok(Stages {
            copy_in_ns: self.staging_ns + between(0)?,
            compute_ns: between(1)?,
            copy_out_ns: between(2)? + collecting_ns,
        })
    }
}

fn is_open(port: &Port) -> bool {
    port.spec.dims.as_ref().is_none_or(|dims| dims.iter().any(|dim| dim.fixed().is_none()))
}

fn shape_after_run(context: &Context, outputs: &Dataset, port: &Port) -> Result<c::aclmdlIODims> {
    let (library, mut dims) = (context.library, NO_DIMS);
    // SAFETY: the dataset is live and idle, and owns the description that it returns.
    unsafe {
        let found = library.api.aclmdlGetDatasetTensorDesc(outputs.handle.ptr(), port.index);
        let found = Handle::returned("aclmdlGetDatasetTensorDesc", found)?.ptr();
        dims.dimCount = library.api.aclGetTensorDescNumDims(found);
        let sizes = dims.dims.get_mut(..dims.dimCount);
        let sizes =
            sizes.ok_or_else(|| Error::system(format!("AscendCL gives {:?} no rank", port.spec.name)))?;
        for (axis, size) in sizes.iter_mut().enumerate() {
            acl!(library, aclGetTensorDescDimV2(found, axis, size))?;
        }
    }
    Ok(dims)
}

/// Takes a shape from the runtime, if the output's memory can hold it.
fn set_shape(shape: &mut Vec<usize>, port: &Port, sizes: &[i64], outputs: &Dataset) -> Result<()> {
    let (name, room) = (&port.spec.name, outputs.buffers[port.index].bytes);
    if sizes.iter().any(|&size| size < 0) {
        return Err(Error::system(format!("AscendCL leaves the shape of {name:?} open, as {sizes:?}")));
    }
    shape.clear();
    shape.extend(sizes.iter().map(|&size| size as usize));
    if port.spec.dtype.bytes_for(shape).is_none_or(|bytes| bytes > room) {
        return Err(Error::input(format!(
            "{name:?} of shape {shape:?} exceeds {room} bytes; raise --output_size"
        )));
    }
    Ok(())
}
