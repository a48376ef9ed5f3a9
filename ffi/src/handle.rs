//! Owning an object of a runtime's C API.

/// Freed on drop.
pub struct Handle<T> {
    pub ptr: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

// SAFETY: the promise of `new`.
unsafe impl<T> Send for Handle<T> {}

impl<T> Handle<T> {
    /// # Safety
    /// `ptr` is an object that the caller owns, that `free` releases, and that is not tied to a thread.
    pub unsafe fn new(ptr: *mut T, free: unsafe extern "C" fn(*mut T)) -> Self {
        Self { ptr, free }
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { (self.free)(self.ptr) };
    }
}
