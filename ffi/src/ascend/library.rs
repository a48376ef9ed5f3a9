//! Finds CANN, and turns its return codes into errors.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use accelrig_feeds::{Error, Result};

use super::bindings::{Api, aclError};
use crate::runtimes::{loading_error, one_line};

const HOME_VARIABLE: &str = "ASCEND_TOOLKIT_HOME";
const DEFAULT_HOMES: [&str; 2] = ["/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"];
const FORMS: [&[&str]; 2] = [&["libascendcl.so"], &["libacl_rt.so", "libacl_mdl.so"]];
/// For `aclrtCreateEventExWithFlag`, the newest function that we call.
const MINIMUM_CANN: &str = "8.0";

pub const SET_UP_ADVICE: &str = "install CANN and source its set_env.sh, which sets ASCEND_TOOLKIT_HOME";

/// Calls an AscendCL function that returns an `aclError`, and names it in the error.
macro_rules! acl {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        $library.check(stringify!($function), $library.api.$function($($argument),*))
    };
}
pub(super) use acl;

pub struct Library {
    pub api: Api,
    pub path: PathBuf,
}

/// If the user names a CANN folder, no other is searched, so another version is never used by mistake.
pub fn homes() -> Vec<PathBuf> {
    match std::env::var_os(HOME_VARIABLE).filter(|home| !home.is_empty()) {
        Some(home) => vec![std::path::absolute(&home).unwrap_or(home.into())],
        None => DEFAULT_HOMES.map(PathBuf::from).into(),
    }
}

impl Library {
    /// Opened once and never closed.
    pub fn get() -> Result<&'static Self> {
        static OPENED: OnceLock<Result<Library>> = OnceLock::new();
        OPENED.get_or_init(Self::find).as_ref().map_err(Error::clone)
    }

    fn find() -> Result<Self> {
        let folders: Vec<_> =
            homes().iter().flat_map(|home| [home.join("lib64"), home.join("acllib/lib64")]).collect();
        let mut first_failure = None;
        for (folder, form) in folders.iter().flat_map(|folder| FORMS.map(|form| (folder, form))) {
            let files: Vec<_> = form.iter().map(|name| folder.join(name)).collect();
            if files.iter().all(|file| file.exists()) {
                match Self::open(&files) {
                    Ok(library) => return Ok(library),
                    Err(error) => first_failure.get_or_insert(error),
                };
            }
        }
        let places = folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ");
        Err(first_failure.unwrap_or_else(|| {
            Error::system(format!("AscendCL was not found in {places}")).advice(SET_UP_ADVICE)
        }))
    }

    fn open(files: &[PathBuf]) -> Result<Self> {
        let open = |file: &PathBuf| {
            // SAFETY: the toolkit names this file as AscendCL, whose functions have the declared types.
            unsafe { Api::new(file) }.map_err(|cause| {
                loading_error(cause)
                    .advice("source CANN's set_env.sh, and check that the driver is installed")
            })
        };
        let mut api = open(&files[0])?;
        // Leaked, because its functions are copied out of it.
        let second = files.get(1).map(open).transpose()?.map(|second| &*Box::leak(Box::new(second)));
        match complete(&mut api, second) {
            Ok(()) => Ok(Self { api, path: files[0].clone() }),
            Err(missing) => Err(Error::system(format!("{} has no {missing}", files[0].display()))
                .advice(format!("install CANN {MINIMUM_CANN} or later"))),
        }
    }

    /// Call it on the thread that got `code`: the vendor's text is kept per thread.
    #[inline]
    pub fn check(&self, function: &str, code: aclError) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.error(function, code)) }
    }

    #[cold]
    fn error(&self, function: &str, code: aclError) -> Error {
        let mut message = format!("{function} failed with AscendCL error {code}");
        if let Some(meaning) = meaning(code) {
            message += &format!(" ({meaning})");
        }
        // SAFETY: the text is null or lasts until this thread's next call, and is copied before that.
        if let Some(detail) = unsafe { text(self.api.aclGetRecentErrMsg()) } {
            message += &format!(": {}", one_line(&detail.replace(char::is_control, " ")));
        }
        // These codes mean that the model file is at fault.
        if matches!(code, 100_003 | 145_002 | 145_006) {
            Error::input(message)
        } else {
            Error::system(message)
        }
    }
}

fn meaning(code: aclError) -> Option<&'static str> {
    Some(match code {
        100_003 | 145_002 | 145_006 => "not a whole offline model",
        100_009 => "the dump settings were refused",
        100_017 | 100_018 => "the buffers do not fit the model",
        107_001 | 200_002 | 207_004 => "no such device",
        200_000 | 207_001 | 245_000 => "out of memory",
        500_004 | 507_899 => "driver failure",
        507_011 => "the model failed to execute",
        507_014 => "AI Core time-out",
        507_015 => "AI Core exception",
        507_018 => "AI CPU exception",
        507_033 => "the device is in use or not ready",
        545_001 => "the model could not be loaded; it may be for another chip",
        _ => return None,
    })
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })?;
    (!text.is_empty()).then(|| text.to_string_lossy().into_owned())
}

pub fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(|cause| Error::in_file(path, cause))
}

/// Takes from `second` what `api` lacks. The error is a function that neither has.
fn complete(api: &mut Api, second: Option<&Api>) -> std::result::Result<(), &'static str> {
    macro_rules! require {
        ($($function:ident)*) => {$(
            if api.$function.is_err() {
                let found = second.and_then(|second| second.$function.as_ref().ok());
                api.$function = Ok(*found.ok_or(stringify!($function))?);
            }
        )*};
    }
    require! {
        aclInit aclFinalize aclGetRecentErrMsg aclrtGetSocName aclrtGetVersion aclrtGetDeviceCount
        aclrtSetDevice aclrtResetDevice aclrtCreateContext aclrtSetCurrentContext aclrtDestroyContext
        aclrtCreateStream aclrtSetStreamFailureMode aclrtSynchronizeStreamWithTimeout aclrtDestroyStream
        aclrtDestroyStreamForce aclrtCreateEventExWithFlag aclrtRecordEvent
        aclrtSynchronizeEventWithTimeout aclrtEventElapsedTime aclrtDestroyEvent aclrtSubscribeReport
        aclrtUnSubscribeReport aclrtProcessReport aclrtLaunchCallback aclrtMalloc aclrtMallocHost aclrtFree
        aclrtFreeHost aclrtMemcpy aclrtMemcpyAsync aclmdlLoadFromFile aclmdlUnload aclmdlCreateDesc
        aclmdlGetDesc aclmdlDestroyDesc aclmdlGetNumInputs aclmdlGetNumOutputs aclmdlGetInputSizeByIndex
        aclmdlGetOutputSizeByIndex aclmdlGetInputNameByIndex aclmdlGetOutputNameByIndex
        aclmdlGetInputDataType aclmdlGetOutputDataType aclmdlGetInputDimsV2 aclmdlGetOutputDims
        aclmdlCreateDataset aclmdlAddDatasetBuffer aclmdlDestroyDataset aclCreateDataBuffer
        aclDestroyDataBuffer aclmdlExecuteAsync aclmdlGetDynamicBatch aclmdlGetDynamicHW
        aclmdlGetInputDynamicGearCount aclmdlGetInputDynamicDims aclmdlSetDynamicBatchSize
        aclmdlSetDynamicHWSize aclmdlSetInputDynamicDims aclmdlGetCurOutputDims aclCreateTensorDesc
        aclDestroyTensorDesc aclmdlSetDatasetTensorDesc aclmdlGetDatasetTensorDesc aclGetTensorDescNumDims
        aclGetTensorDescDimV2 aclmdlInitDump aclmdlSetDump aclmdlFinalizeDump
    }
    Ok(())
}
