//! TensorFlow's library, its errors and its handles.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use accelrig_feeds::{DType, Error, Result};

use super::bindings::{self as c, Api};
use crate::Runtime;
use crate::handle::Handle;
use crate::quiet::without_stderr;
use crate::runtimes::{OnMissing, loading_error, one_line};

pub const ELEMENT_TYPES: [(DType, c::TF_DataType); 13] = [
    (DType::Bool, c::TF_BOOL),
    (DType::U8, c::TF_UINT8),
    (DType::U16, c::TF_UINT16),
    (DType::U32, c::TF_UINT32),
    (DType::U64, c::TF_UINT64),
    (DType::I8, c::TF_INT8),
    (DType::I16, c::TF_INT16),
    (DType::I32, c::TF_INT32),
    (DType::I64, c::TF_INT64),
    (DType::F16, c::TF_HALF),
    (DType::BF16, c::TF_BFLOAT16),
    (DType::F32, c::TF_FLOAT),
    (DType::F64, c::TF_DOUBLE),
];

pub fn dtype_of(code: c::TF_DataType) -> Option<DType> {
    ELEMENT_TYPES.iter().find(|(_, known)| *known == code).map(|(dtype, _)| *dtype)
}

/// Opened once and never closed, because the runtime's threads outlive its handles.
pub struct Library {
    pub api: Api,
    pub path: PathBuf,
    pub title: String,
}

impl Library {
    pub fn get() -> Result<&'static Self> {
        static OPENED: Mutex<Option<&'static Library>> = Mutex::new(None);
        Runtime::TensorFlow.open_once(&OPENED, OnMissing::Fail, Self::open)
    }

    fn open(path: &Path) -> Result<Self> {
        // On a processor with VNNI it announces oneDNN as it loads, whatever its log level.
        // SAFETY: the user or our cache names this file as TensorFlow's library, which the table declares.
        let api = without_stderr(|| unsafe { Api::new(path) }).map_err(loading_error)?;
        // SAFETY: the result is a static string.
        let version = unsafe { CStr::from_ptr(api.TF_Version()) }.to_string_lossy();
        Ok(Self { title: format!("TensorFlow {version}"), api, path: path.to_owned() })
    }

    /// Runs a call that reports through a status.
    pub fn checked<T>(&self, call: impl FnOnce(*mut c::TF_Status) -> T) -> Result<T> {
        // SAFETY: the status is new.
        let status = unsafe { Handle::new(self.api.TF_NewStatus(), self.api.TF_DeleteStatus) };
        let result = call(status.ptr);
        // SAFETY: the status is live.
        let code = unsafe { self.api.TF_GetCode(status.ptr) };
        if code == c::TSL_OK {
            return Ok(result);
        }
        // SAFETY: the status is live, and its text is copied before it is freed.
        let text = unsafe { CStr::from_ptr(self.api.TF_Message(status.ptr)) }.to_string_lossy();
        let message = format!("TensorFlow: {}", one_line(&text));
        Err(if code == c::TSL_INVALID_ARGUMENT { Error::input(message) } else { Error::system(message) })
    }
}
