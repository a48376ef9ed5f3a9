//! One input or output in a dump file.

use std::fmt::Display;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::messages::{OpOutput, Shape, dtype_from_code};
use super::undo::plan;
use super::{Layout, undo_layout};
use crate::input_file::{InputFile, invalid};
use crate::{DType, Error, Result, Tensor};

/// The node output that the compiler says a tensor stands for. For a Cast or TransData it can be wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    pub node: String,
    pub output_index: usize,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpTensor {
    /// `None` for a type that [`Tensor`] cannot hold, such as int4.
    pub dtype: Option<DType>,
    pub layout: Layout,
    /// As stored, with blocks and padding.
    pub shape: Vec<usize>,
    pub original_shape: Option<Vec<usize>>,
    pub origin: Option<Origin>,
    file: Arc<InputFile>,
    /// Such as `output 0`.
    label: String,
    type_code: i32,
    offset: u64,
    size: u64,
}

impl DumpTensor {
    pub(super) fn new(
        file: &Arc<InputFile>,
        label: String,
        offset: u64,
        header: OpOutput,
    ) -> io::Result<Self> {
        let sizes = |shape: Shape| -> Vec<usize> {
            shape.dims.into_iter().map(|size| usize::try_from(size).unwrap_or(usize::MAX)).collect()
        };
        for shape in header.shape.iter().chain(&header.original_shape) {
            Tensor::check_rank(shape.dims.len()).map_err(|cause| invalid(cause.context(&label)))?;
        }
        let (dtype, size) = (dtype_from_code(header.data_type), header.size);
        let shape = header.shape.map(sizes).unwrap_or_default();
        // An optional tensor that is left out has a description and no bytes.
        if let Some(dtype) = dtype
            && size > 0
            && dtype.bytes_for(&shape).is_none_or(|needed| needed as u64 > size)
        {
            return Err(invalid(format!(
                "is damaged: {label} is {dtype} {shape:?}, but has only {size} bytes"
            )));
        }
        // A dynamic model leaves -1 in an original shape, and an empty one says nothing unless it is a scalar's.
        let is_known = |original: &Vec<usize>| {
            DType::U8.bytes_for(original).is_some() && (!original.is_empty() || shape.is_empty())
        };
        let origin = header.original_op.filter(|op| !op.name.is_empty()).map(|op| Origin {
            node: op.name,
            output_index: op.output_index as usize,
            layout: Layout::from_code(op.format),
        });
        Ok(Self {
            dtype,
            layout: Layout::from_code(header.format).with_groups(header.sub_format),
            original_shape: header.original_shape.map(sizes).filter(is_known),
            shape,
            origin,
            file: Arc::clone(file),
            label,
            type_code: header.data_type,
            offset,
            size,
        })
    }

    /// The tensor as the model describes it: in its original layout, without padding.
    pub fn read(&self) -> Result<Tensor> {
        let (shape, layout) = self.original()?;
        self.read_as(&shape, layout)
    }

    /// For when the compiled graph knows what the header lacks.
    pub fn read_as(&self, original_shape: &[usize], original_layout: Layout) -> Result<Tensor> {
        undo_layout(&self.read_stored()?, self.layout, original_shape, original_layout)
            .map_err(|cause| self.error(cause))
    }

    /// Whether the header allows [`read_as`](Self::read_as) with these arguments.
    pub fn can_read_as(&self, original_shape: &[usize], original_layout: Layout) -> bool {
        self.stored_dtype().is_ok() && self.fits(original_shape, original_layout)
    }

    /// The tensor as it lay on the device.
    pub fn read_stored(&self) -> Result<Tensor> {
        let dtype = self.stored_dtype()?;
        let mut tensor = Tensor::zeros(dtype, &self.shape)?;
        self.file
            .open()?
            .read_exact_at(tensor.bytes_mut(), self.offset)
            .map_err(|cause| self.error(cause))?;
        if dtype == DType::Bool {
            tensor.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(tensor)
    }

    /// The shape and layout that [`read`](Self::read) gives.
    pub fn original(&self) -> Result<(Vec<usize>, Layout)> {
        let stated = self.origin.as_ref().map(|origin| origin.layout);
        let is_plain = self.layout == Layout::Nd || self.layout.axes().is_some();
        let Some(shape) = &self.original_shape else {
            return match stated.and_then(|layout| Some((self.shape_in(layout)?, layout))) {
                Some(reordered) => Ok(reordered),
                None if is_plain => Ok((self.shape.clone(), self.layout)),
                None => Err(self.error(format!(
                    "is stored as {} without its original shape; give the .om or its JSON with --graph",
                    self.layout
                ))),
            };
        };
        // Inputs never state their original layout, so it is inferred from the shapes. If both fit, it is channels
        // first.
        let likely = [Layout::Nd, Layout::Nhwc, Layout::Ndhwc, Layout::Hwcn];
        let layout = stated.or_else(|| likely.into_iter().find(|&layout| self.fits(shape, layout)));
        Ok((shape.clone(), layout.unwrap_or(Layout::Nd)))
    }

    /// The stored shape with its axes in the order of `layout`, if both layouts name the same axes.
    fn shape_in(&self, layout: Layout) -> Option<Vec<usize>> {
        let (stored, wanted) = (self.layout.axes()?, layout.axes()?);
        let size = |name| Some(self.shape[stored.iter().position(|letter| letter == name)?]);
        (stored.len() == self.shape.len() && wanted.len() == stored.len())
            .then(|| wanted.iter().map(size).collect())?
    }

    fn fits(&self, shape: &[usize], layout: Layout) -> bool {
        plan(&self.shape, self.layout, shape, layout).is_ok()
    }

    fn stored_dtype(&self) -> Result<DType> {
        let unsupported =
            || self.error(format!("has element type {}, which is not supported", self.type_code));
        let dtype = self.dtype.ok_or_else(unsupported)?;
        if dtype.bytes_for(&self.shape).is_none_or(|needed| needed as u64 > self.size) {
            return Err(self.error("was dumped without its values"));
        }
        Ok(dtype)
    }

    fn error(&self, cause: impl Display) -> Error {
        self.file.error(format!("{}: {cause}", self.label))
    }
}
