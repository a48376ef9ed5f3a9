//! The buffers and timestamps of one request.

use std::any::Any;

use accelrig_feeds::{DType, Error, Tensor};

/// Buffers that are allocated and bound once, plus the id and timestamps of the request now in them.
/// Whoever holds the box owns the buffers, so nothing in here needs a lock.
pub struct Slot {
    /// Which of the feeder's slots this is.
    pub index: usize,
    pub id: u64,
    /// How many rows of the batch are real items, not padding.
    pub items: u64,
    /// How many elements of the input that counts the items are padding.
    pub padding: u64,
    /// Set by the feeder, from [`now_ns`](crate::now_ns).
    pub handed_at: u64,
    /// Set by the device: when execution began.
    pub started_at: u64,
    /// Set by the device: when the outputs became readable on the host.
    pub finished_at: u64,
    /// Set by a device that times its copies apart from its arithmetic.
    pub stages: Option<Stages>,
    /// Set by the device if the request failed; the outputs then mean nothing.
    pub error: Option<Error>,
    /// The device's handles on the buffers. Declared first, so that they are released first.
    binding: Option<Box<dyn Any + Send>>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

/// The parts of a request's service time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stages {
    pub copy_in_ns: u64,
    pub compute_ns: u64,
    pub copy_out_ns: u64,
}

impl Slot {
    pub fn new(index: usize, inputs: Vec<Tensor>) -> Box<Self> {
        Box::new(Self {
            index,
            id: 0,
            items: 0,
            padding: 0,
            handed_at: 0,
            started_at: 0,
            finished_at: 0,
            stages: None,
            error: None,
            binding: None,
            inputs,
            outputs: Vec::new(),
        })
    }

    pub(crate) fn attach(&mut self, binding: impl Any + Send, outputs: Vec<Tensor>) {
        self.binding = Some(Box::new(binding));
        self.outputs = outputs;
    }

    /// The binding, inputs and outputs.
    #[inline]
    pub(crate) fn parts<B: Any>(&mut self) -> Result<(&mut B, &mut [Tensor], &mut [Tensor]), Error> {
        match self.binding.as_mut().and_then(|binding| binding.downcast_mut()) {
            Some(binding) => Ok((binding, &mut self.inputs, &mut self.outputs)),
            None => Err(Error::system("the slot was not bound to this device")),
        }
    }
}

/// What a runtime was told about a buffer. A feeder may resize or replace a tensor between requests,
/// so a device compares before each one and binds again on a change.
pub(crate) struct BufferView {
    address: usize,
    dtype: DType,
    shape: Vec<i64>,
}

impl BufferView {
    pub fn of(tensor: &Tensor) -> Self {
        Self {
            address: tensor.bytes().as_ptr().addr(),
            dtype: tensor.dtype(),
            shape: tensor.shape().iter().map(|&size| size as i64).collect(),
        }
    }

    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    #[inline]
    pub fn describes(&self, tensor: &Tensor) -> bool {
        self.address == tensor.bytes().as_ptr().addr()
            && self.dtype == tensor.dtype()
            && self.shape.iter().map(|&size| size as usize).eq(tensor.shape().iter().copied())
    }
}

/// Copies a result out of memory that the runtime owns.
///
/// # Safety
/// `data` points to a dense tensor of that type and shape.
pub(crate) unsafe fn copy_result(
    data: *const u8,
    dtype: DType,
    shape: &[usize],
    into: &mut Tensor,
) -> Result<(), Error> {
    let bytes = match dtype.bytes_for(shape) {
        // SAFETY: the caller's promise; an empty tensor, whose pointer may be null, is left out.
        Some(length @ 1..) => unsafe {
            std::slice::from_raw_parts(data, if dtype.is_packed() { length.div_ceil(2) } else { length })
        },
        _ => &[],
    };
    if dtype.is_packed() {
        return into.copy_from(&Tensor::from_packed(dtype, shape, bytes)?);
    }
    into.assign(dtype, shape, bytes)
}
