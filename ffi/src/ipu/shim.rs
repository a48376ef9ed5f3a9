//! The loaded shim, its errors and its descriptions of tensors.

use std::ffi::{CStr, CString, OsStr};
use std::path::PathBuf;
use std::sync::OnceLock;

use accelrig_feeds::{DType, Error, Result};

use super::bindings::{self as c, Api};
use super::setup::Sdk;
use crate::runtimes::{check_library, loading_error, one_line};

/// Opened once and never closed, because an abandoned session's threads still run its code.
pub struct Shim {
    pub api: Api,
    pub sdk: Sdk,
    pub path: PathBuf,
    pub title: String,
}

impl Shim {
    pub fn get() -> Result<&'static Self> {
        static OPENED: OnceLock<Shim> = OnceLock::new();
        match OPENED.get() {
            Some(shim) => Ok(shim),
            None => Self::open().map(|shim| OPENED.get_or_init(|| shim)),
        }
    }

    fn open() -> Result<Self> {
        let sdk = Sdk::enabled()?;
        let path = sdk.shim();
        if !path.is_file() {
            let missing = format!("the IPU shim for this Poplar SDK is not built: no {}", path.display());
            return Err(Error::system(missing).advice("run `accelrig setup ipu`"));
        }
        check_library(&path).map_err(|damage| damage.advice("run `accelrig setup ipu` to mend it"))?;
        // SAFETY: the file's folder is named by the hash of the source that these bindings describe.
        let api = unsafe { Api::new(&path) }.map_err(|cause| {
            let advice =
                format!("source the SDK's enable script, or delete {} and set up again", path.display());
            loading_error(cause).context("the IPU shim does not load").advice(advice)
        })?;
        // The folder's name holds the version, as in poplar-ubuntu_20_04-3.4.0+69-e5ea3b6c8a.
        let title = format!("Model Runtime ({})", sdk.root.file_name().unwrap_or_default().display());
        Ok(Self { api, sdk, path, title })
    }
}

/// Runs a function of the shim. The error is the SDK's text on one line.
#[inline]
pub fn call(function: impl FnOnce(*mut c::ipu_error) -> bool) -> std::result::Result<(), String> {
    let mut error = c::ipu_error::default();
    if function(&mut error) {
        return Ok(());
    }
    let text: Vec<u8> =
        error.text.iter().map(|byte| byte.to_ne_bytes()[0]).take_while(|&byte| byte != 0).collect();
    Err(one_line(&String::from_utf8_lossy(&text).replace(char::is_control, " ")))
}

pub fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|_| Error::input("a name holds NUL"))
}

/// An anchor or a feed blob.
pub struct TensorDescription {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub count: usize,
    pub is_per_replica: bool,
}

/// # Safety
/// `list` and `count` came from the shim, and their handle is still open.
pub unsafe fn described(list: *const c::ipu_tensor, count: usize) -> Result<Vec<TensorDescription>> {
    let describe = |index| {
        // SAFETY: the caller's promise; the header gives each pointer's extent.
        let (tensor, name, sizes) = unsafe {
            let tensor = &*list.add(index);
            let sizes: Vec<i64> = (0..tensor.rank).map(|axis| *tensor.shape.add(axis)).collect();
            (tensor, CStr::from_ptr(tensor.name).to_string_lossy().into_owned(), sizes)
        };
        let dtype = DType::from_onnx_code(tensor.type_)
            .ok_or_else(|| Error::input(format!("{name:?} has an unsupported type, such as float8")))?;
        let shape = sizes.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<Vec<_>>>();
        let shape = shape
            .filter(|shape| dtype.bytes_for(shape).is_some())
            .ok_or_else(|| Error::input(format!("{name:?} has the impossible shape {sizes:?}")))?;
        Ok(TensorDescription {
            name,
            dtype,
            shape,
            count: tensor.count as usize,
            is_per_replica: tensor.is_per_replica,
        })
    };
    (0..count).map(describe).collect()
}
