//! A slot's values, bound to a session by name once. `Run` copies every name and value on each call, which is
//! a tenth of a small model's request.

use std::ffi::c_char;
use std::ptr;

use accelrig_feeds::Result;
use ort::AsPointer;
use ort::session::{RunOptions, Session};
use ort::sys::{OrtIoBinding, OrtValue};

use super::error::check;

/// Only for the CPU: another provider copies an input when it is bound, and would never see a later one.
pub struct Prebound(*mut OrtIoBinding);

// SAFETY: a binding is not tied to a thread, and only the slot's holder uses it.
unsafe impl Send for Prebound {}

impl Prebound {
    /// # Safety
    /// Each name is a C string, and each value is live.
    pub unsafe fn new(
        session: &Session,
        inputs: impl Iterator<Item = (*const c_char, *mut OrtValue)>,
        outputs: impl Iterator<Item = (*const c_char, *mut OrtValue)>,
    ) -> Result<Self> {
        let (api, mut this) = (ort::api(), Self(ptr::null_mut()));
        // SAFETY: the caller's promise. The binding copies the names, and shares the values' buffers.
        unsafe {
            check((api.CreateIoBinding)(session.ptr().cast_mut(), &mut this.0))?;
            for (name, value) in inputs {
                check((api.BindInput)(this.0, name, value))?;
            }
            for (name, value) in outputs {
                check((api.BindOutput)(this.0, name, value))?;
            }
        }
        Ok(this)
    }

    /// # Safety
    /// The buffers of the bound values are still live, and nothing else uses them.
    #[inline]
    pub unsafe fn run(&self, session: &Session, options: &RunOptions) -> Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe { (ort::api().RunWithBinding)(session.ptr().cast_mut(), options.ptr(), self.0) })
    }
}

impl Drop for Prebound {
    fn drop(&mut self) {
        // SAFETY: the binding is ours or null. Releasing it touches neither its session nor the buffers.
        unsafe { (ort::api().ReleaseIoBinding)(self.0) };
    }
}
