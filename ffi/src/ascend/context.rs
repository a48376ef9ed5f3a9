//! A context on one NPU. It releases everything that was created in it, in the order that AscendCL requires.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use accelrig_feeds::{Error, Result};

use super::bindings::aclError;
use super::library::{Library, acl};
use super::process;
use super::timeout::{TIMEOUT_AFTER_FAILURE, within};

/// An object or memory of the runtime's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(*mut c_void);

// SAFETY: AscendCL's objects belong to a context, not to a thread, and each thread enters that context.
unsafe impl Send for Handle {}
// SAFETY: sharing the address does nothing; each use is a call that states its own reason.
unsafe impl Sync for Handle {}

impl Handle {
    /// For a function that writes a handle and returns a code.
    pub fn written(create: impl FnOnce(*mut *mut c_void) -> Result<()>) -> Result<Self> {
        let mut pointer = ptr::null_mut();
        create(&mut pointer).map(|()| Self(pointer))
    }

    /// For a function that returns a handle or null.
    pub fn returned<T>(function: &str, pointer: *mut T) -> Result<Self> {
        if pointer.is_null() {
            return Err(Error::system(format!("{function} returned nothing")));
        }
        Ok(Self(pointer.cast()))
    }

    pub fn ptr<T>(self) -> *mut T {
        self.0.cast()
    }
}

/// In the order of release.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Stream(Handle),
    Event(Handle),
    Dataset(Handle),
    DataBuffer(Handle),
    DeviceMemory(Handle),
    PinnedMemory(Handle),
    Dump,
    Description(Handle),
    Model(u32),
}

pub struct Context {
    pub library: &'static Library,
    pub timeout: Duration,
    handle: Handle,
    rank: u8,
    /// After a failure, work may be stuck on the streams. No more is queued, and memory is freed only after the streams
    /// are destroyed.
    failure: OnceLock<Error>,
    kept: Mutex<Vec<Resource>>,
}

impl Context {
    /// The calling thread is in the context afterwards.
    pub fn open(rank: u8, timeout: Duration) -> Result<Arc<Self>> {
        Library::get()?;
        let open = move || {
            let library = process::start()?;
            process::acquire(library, rank)?;
            // SAFETY: a place for the handle.
            let handle =
                Handle::written(|out| unsafe { acl!(library, aclrtCreateContext(out, rank.into())) })
                    .inspect_err(|_| process::release(library, rank))?;
            Ok(Self { library, timeout, handle, rank, failure: OnceLock::new(), kept: Mutex::default() })
        };
        let context = within(timeout, open).unwrap_or_else(|| {
            Err(Error::system(format!("timed out: the NPU of rank {rank} did not open within {timeout:?}"))
                .advice("check it with `npu-smi info`, or raise --timeout"))
        })?;
        context.enter()?;
        Ok(Arc::new(context))
    }

    /// Each thread calls this before anything else.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context is live.
        unsafe { acl!(self.library, aclrtSetCurrentContext(self.handle.ptr())) }
    }

    /// Releases `resource` when the context is dropped.
    pub fn keep(&self, resource: Resource) {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).push(resource);
    }

    /// Ends all use of the device. Returns the first failure, since later ones only follow from it.
    pub fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    #[inline]
    pub fn health(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn timeout_ms(&self) -> i32 {
        milliseconds(self.timeout)
    }

    /// Checks the return code of a wait. A failed wait fails the context, since work may still be running.
    pub fn check_wait(&self, function: &str, code: aclError) -> Result<()> {
        match code {
            107_019 | 107_020 | 507_046 | 507_047 => Err(self.timed_out()),
            code => self.library.check(function, code).map_err(|error| self.fail(error)),
        }
    }

    pub fn timed_out(&self) -> Error {
        let cause = format!("timed out: the NPU did not complete a request within {:?}", self.timeout);
        self.fail(Error::system(cause).advice("raise --timeout if requests really take that long"))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let (library, handle, rank, failed) = (self.library, self.handle, self.rank, self.health().is_err());
        let kept = std::mem::take(self.kept.get_mut().unwrap_or_else(PoisonError::into_inner));
        let close = move || {
            // SAFETY: everything that used the context held it, so this is its last use.
            unsafe {
                library.api.aclrtSetCurrentContext(handle.ptr());
                release(library, kept, failed);
                library.api.aclrtDestroyContext(handle.ptr());
            }
            process::release(library, rank);
        };
        // Even a healthy device may hang here, and must not keep the results from the user.
        let patience = if failed { Duration::ZERO } else { self.timeout };
        within(patience.max(TIMEOUT_AFTER_FAILURE), close);
    }
}

/// The resources of one slot, which can be released before the context is.
pub struct SlotResources {
    context: Arc<Context>,
    resources: Vec<Resource>,
}

impl SlotResources {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), resources: Vec::new() }
    }

    pub fn hold(&mut self, kind: fn(Handle) -> Resource, handle: Handle) -> Handle {
        self.resources.push(kind(handle));
        handle
    }
}

impl Drop for SlotResources {
    fn drop(&mut self) {
        let resources = std::mem::take(&mut self.resources);
        if self.context.health().and_then(|()| self.context.enter()).is_ok() {
            // SAFETY: a healthy device gives a slot back only when all of that slot's work is done.
            unsafe { release(self.context.library, resources, false) };
        } else {
            resources.into_iter().for_each(|resource| self.context.keep(resource));
        }
    }
}

/// Ignores return codes: there is no way to recover, and the other resources must still be released.
///
/// # Safety
/// The thread is in the resources' context, and no work uses them once the streams among them are gone.
unsafe fn release(library: &Library, mut resources: Vec<Resource>, has_failed: bool) {
    let api = &library.api;
    resources.sort();
    for resource in resources {
        // SAFETY: the caller's promise; each resource is listed once.
        unsafe {
            match resource {
                Resource::Stream(handle) if has_failed => api.aclrtDestroyStreamForce(handle.ptr()),
                Resource::Stream(handle) => api.aclrtDestroyStream(handle.ptr()),
                Resource::Event(handle) => api.aclrtDestroyEvent(handle.ptr()),
                Resource::Dataset(handle) => api.aclmdlDestroyDataset(handle.ptr()),
                Resource::DataBuffer(handle) => api.aclDestroyDataBuffer(handle.ptr()),
                Resource::DeviceMemory(handle) => api.aclrtFree(handle.ptr()),
                Resource::PinnedMemory(handle) => api.aclrtFreeHost(handle.ptr()),
                Resource::Dump => api.aclmdlFinalizeDump(),
                Resource::Description(handle) => api.aclmdlDestroyDesc(handle.ptr()),
                Resource::Model(id) => api.aclmdlUnload(id),
            };
        }
    }
}

/// At least 1, because AscendCL refuses 0.
pub fn milliseconds(time: Duration) -> i32 {
    time.as_millis().clamp(1, i32::MAX as u128) as i32
}
