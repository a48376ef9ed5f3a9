//! Ending a process in which a runtime hangs.

/// Makes the C library's `exit` skip every handler that was registered before this call, and keep its exit code.
/// A runtime's handlers would wait for its threads, or free what they still use. Unfinished files are removed.
pub fn skip_exit_handlers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_int, c_void};

        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn leave(code: c_int, _: *mut c_void) {
            accelrig_feeds::AtomicFile::discard_all();
            // SAFETY: a null stream flushes them all, which `_exit` does not.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(code)
            }
        }
        // SAFETY: the handler ignores its argument.
        unsafe { on_exit(leave, std::ptr::null_mut()) };
    }
}
