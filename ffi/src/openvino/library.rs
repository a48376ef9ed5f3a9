//! OpenVINO's library, its errors and its handles.

use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Mutex;

use accelrig_feeds::{DType, Error, Result};

use super::bindings::{self as c, Api};
use crate::Runtime;
use crate::handle::Handle;
use crate::runtimes::{OnMissing, one_line};

/// Release 2025.1 renumbered the element types.
const OLDEST_RELEASE: (u32, u32) = (2025, 1);

pub const ELEMENT_TYPES: [(DType, c::ov_element_type_e); 18] = [
    (DType::Bool, c::OV_BOOLEAN),
    (DType::U8, c::U8),
    (DType::U16, c::U16),
    (DType::U32, c::U32),
    (DType::U64, c::U64),
    (DType::I8, c::I8),
    (DType::I16, c::I16),
    (DType::I32, c::I32),
    (DType::I64, c::I64),
    (DType::F16, c::F16),
    (DType::BF16, c::BF16),
    (DType::F32, c::F32),
    (DType::F64, c::F64),
    (DType::I4, c::I4),
    (DType::U4, c::U4),
    (DType::F4E2M1, c::F4E2M1),
    (DType::F8E4M3FN, c::F8E4M3),
    // The header's name is a slip: the type is e5m2.
    (DType::F8E5M2, c::F8E5M3),
];

pub fn dtype_of(code: c::ov_element_type_e) -> Result<DType> {
    let known = ELEMENT_TYPES.iter().find(|(_, known)| *known == code);
    known
        .map(|(dtype, _)| *dtype)
        .ok_or_else(|| Error::input(format!("OpenVINO type {code} is not supported")))
}

pub fn c_string(text: impl AsRef<std::ffi::OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|_| Error::input("a name holds NUL"))
}

/// Opened once and never closed, because the runtime's threads outlive its handles.
pub struct Library {
    pub api: Api,
    pub core: *mut c::ov_core_t,
    pub path: PathBuf,
    pub title: String,
}

// SAFETY: OpenVINO documents its core as thread-safe, and the function table never changes.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub fn get() -> Result<&'static Self> {
        static OPENED: Mutex<Option<&'static Library>> = Mutex::new(None);
        Runtime::OpenVino.open_once(&OPENED, OnMissing::Fail, Self::open)
    }

    fn open(path: &Path) -> Result<Self> {
        // SAFETY: the user or our cache names this file as OpenVINO's C library, which the table declares.
        let api = unsafe { Api::new(path) }.map_err(crate::runtimes::loading_error)?;
        let mut library = Self { api, core: ptr::null_mut(), path: path.to_owned(), title: String::new() };
        let mut version = c::ov_version_t { buildNumber: ptr::null(), description: ptr::null() };
        // SAFETY: the call fills `version`, whose text is copied before it is freed.
        let build = unsafe {
            library.check(library.api.ov_get_openvino_version(&mut version))?;
            let build = CStr::from_ptr(version.buildNumber).to_string_lossy().into_owned();
            library.api.ov_version_free(&mut version);
            build
        };
        let release = build.split('-').next().unwrap_or_default();
        let mut numbers = release.split('.').map(|number| number.parse().unwrap_or(0));
        if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_RELEASE {
            return Err(Error::system(format!("OpenVINO {release} is too old: 2025.1 or later is needed")));
        }
        library.title = format!("OpenVINO {release}");
        let mut core = ptr::null_mut();
        // SAFETY: the call only writes the pointer.
        library.check(unsafe { library.api.ov_core_create(&mut core) })?;
        library.core = core;
        Ok(library)
    }

    #[inline]
    pub fn check(&self, status: c::ov_status_e) -> Result<()> {
        if status == c::OK {
            return Ok(());
        }
        // SAFETY: the result is null, or a copy that the caller frees.
        let message = unsafe { self.take_text(self.api.ov_get_last_err_msg()) };
        // The text is a trail of "Exception from file:line:" lines with the cause among them.
        let lines = message.lines().filter(|line| !line.starts_with("Exception from"));
        let cause = one_line(&lines.collect::<Vec<_>>().join(" "));
        Err(Error::system(format!("OpenVINO error {status}: {cause}")))
    }

    /// Runs a call that makes an object through its last argument.
    pub fn create<T>(
        &self,
        free: unsafe extern "C" fn(*mut T),
        call: impl FnOnce(*mut *mut T) -> c::ov_status_e,
    ) -> Result<Handle<T>> {
        let mut ptr = ptr::null_mut();
        self.check(call(&mut ptr))?;
        // SAFETY: the call made the object, `free` is its own, and no OpenVINO object is tied to a thread.
        Ok(unsafe { Handle::new(ptr, free) })
    }

    /// Runs a call that returns text through its last argument.
    pub fn text(&self, call: impl FnOnce(*mut *mut c_char) -> c::ov_status_e) -> Result<String> {
        let mut text = ptr::null_mut();
        self.check(call(&mut text))?;
        // SAFETY: the call succeeded, so the text is ours to free.
        Ok(unsafe { self.take_text(text) })
    }

    /// # Safety
    /// `text` is null, or a string that the runtime allocated for the caller.
    unsafe fn take_text(&self, text: *const c_char) -> String {
        if text.is_null() {
            return String::new();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            self.api.ov_free(text);
            copy
        }
    }

    pub fn plugins(&self) -> Result<Vec<String>> {
        let mut list = c::ov_available_devices_t { devices: ptr::null_mut(), size: 0 };
        // SAFETY: the call fills the list with `size` strings, which are copied before it is freed.
        unsafe {
            self.check(self.api.ov_core_get_available_devices(self.core, &mut list))?;
            let name = |index| CStr::from_ptr(*list.devices.add(index)).to_string_lossy().into_owned();
            let names = (0..list.size).map(name).collect();
            self.api.ov_available_devices_free(&mut list);
            Ok(names)
        }
    }

    pub fn hardware(&self, plugin: &str) -> Option<String> {
        let (plugin, key) = (c_string(plugin).ok()?, c"FULL_DEVICE_NAME");
        // SAFETY: both strings outlive the call.
        let name = self.text(|out| unsafe {
            self.api.ov_core_get_property(self.core, plugin.as_ptr(), key.as_ptr(), out)
        });
        name.ok().map(|name| name.trim().to_owned())
    }
}
