//! An offline model on the device.

use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::{DType, Dim, Error, Result, TensorSpec};

use super::bindings as c;
use super::context::{Context, Handle, Resource};
use super::library::{acl, c_path};
use super::timeout::within;

const DATA_TYPES: [(c::aclDataType, DType); 13] = [
    (c::ACL_FLOAT, DType::F32),
    (c::ACL_FLOAT16, DType::F16),
    (c::ACL_BF16, DType::BF16),
    (c::ACL_DOUBLE, DType::F64),
    (c::ACL_INT8, DType::I8),
    (c::ACL_INT16, DType::I16),
    (c::ACL_INT32, DType::I32),
    (c::ACL_INT64, DType::I64),
    (c::ACL_UINT8, DType::U8),
    (c::ACL_UINT16, DType::U16),
    (c::ACL_UINT32, DType::U32),
    (c::ACL_UINT64, DType::U64),
    (c::ACL_BOOL, DType::Bool),
];

pub const NO_DIMS: c::aclmdlIODims = c::aclmdlIODims { name: [0; 128], dimCount: 0, dims: [0; 128] };

/// One load of the model, which lasts as long as its context.
#[derive(Clone, Copy)]
pub struct LoadedModel {
    pub id: u32,
    pub description: Handle,
}

/// An input or output of the offline model.
#[derive(Clone)]
pub struct Port {
    pub spec: TensorSpec,
    pub type_code: c::aclDataType,
    /// In the dataset.
    pub index: usize,
    /// Of the largest shape; 0 if the model does not know.
    pub bytes: usize,
}

impl LoadedModel {
    pub fn new(context: &Arc<Context>, om: &Path) -> Result<Self> {
        let (held, om, timeout) = (context.clone(), om.to_owned(), context.timeout);
        within(timeout, move || held.enter().and_then(|()| Self::load(&held, &om))).unwrap_or_else(|| {
            let cause = format!("timed out: the NPU did not load the model within {timeout:?}");
            Err(context.fail(Error::system(cause).advice("check it with `npu-smi info`, or raise --timeout")))
        })
    }

    fn load(context: &Context, om: &Path) -> Result<Self> {
        let (library, path, mut id) = (context.library, c_path(om)?, 0);
        // SAFETY: the path outlives the call, and each handle is live when it is used.
        unsafe {
            acl!(library, aclmdlLoadFromFile(path.as_ptr(), &mut id))?;
            context.keep(Resource::Model(id));
            let description = Handle::returned("aclmdlCreateDesc", library.api.aclmdlCreateDesc())?;
            context.keep(Resource::Description(description));
            acl!(library, aclmdlGetDesc(description.ptr(), id))?;
            Ok(Self { id, description })
        }
    }
}

impl Port {
    pub fn new(
        name: Option<String>,
        type_code: c::aclDataType,
        dims: &c::aclmdlIODims,
        index: usize,
        bytes: usize,
    ) -> Result<Self> {
        let name = name.ok_or_else(|| Error::system(format!("AscendCL gives tensor {index} no name")))?;
        let (_, dtype) = *DATA_TYPES.iter().find(|(code, _)| *code == type_code).ok_or_else(|| {
            Error::input(format!("{name:?} has AscendCL data type {type_code}, which is not supported"))
        })?;
        let dims = match sizes(dims) {
            [-2] => None,
            sizes => {
                Some(sizes.iter().map(|&size| size.try_into().map_or(Dim::Unknown, Dim::Fixed)).collect())
            }
        };
        let spec = TensorSpec { name, dtype, dims };
        let needed = spec.fixed_shape().map(|shape| dtype.bytes_for(&shape).unwrap_or(usize::MAX));
        if bytes != 0 && needed.is_some_and(|needed| needed > bytes) {
            let (name, shape) = (&spec.name, spec.shape_text());
            return Err(Error::input(format!(
                "{name:?} is {dtype} {shape}, which its {bytes} bytes cannot hold"
            )));
        }
        Ok(Self { spec, type_code, index, bytes: bytes.max(needed.unwrap_or(0)) })
    }
}

pub fn sizes(dims: &c::aclmdlIODims) -> &[i64] {
    &dims.dims[..dims.dimCount.min(dims.dims.len())]
}
