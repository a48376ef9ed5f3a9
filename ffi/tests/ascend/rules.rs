//! Breaks each of AscendCL's rules on purpose, to show that the double notices.

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code, nonstandard_style, unused_imports)]
mod c {
    // The crate keeps its bindings private.
    include!("../../src/ascend/bindings.rs");
}

use std::ffi::{CString, c_void};
use std::fs;
use std::path::Path;
use std::ptr::{null, null_mut};

use accelrig_testkit::ascend::HANG;

use crate::lab::*;

type Pointer = *mut c_void;

/// All that one request needs, rightly set up.
struct Scene {
    api: c::Api,
    context: Pointer,
    streams: [Pointer; 2],
    model: u32,
    memory: Pointer,
    pinned: Pointer,
    set: *mut c::aclmdlDataset,
}

impl Scene {
    fn new(folder: &Path, om: &Path) -> Self {
        // SAFETY: the double has the declared ABI, and each pointer is a place for a result.
        unsafe {
            let api = c::Api::new(folder.join("cann/lib64/libascendcl.so")).unwrap();
            let [mut context, mut first, mut second, mut memory, mut pinned] = [null_mut(); 5];
            let (path, mut model) = (CString::new(om.to_str().unwrap()).unwrap(), 0);
            api.aclInit(null());
            api.aclrtSetDevice(0);
            api.aclrtCreateContext(&mut context, 0);
            api.aclrtCreateStream(&mut first);
            api.aclrtCreateStream(&mut second);
            api.aclmdlLoadFromFile(path.as_ptr(), &mut model);
            api.aclrtMalloc(&mut memory, 32, 0);
            api.aclrtMallocHost(&mut pinned, 32);
            let set = api.aclmdlCreateDataset();
            api.aclmdlAddDatasetBuffer(set, api.aclCreateDataBuffer(memory, 32));
            Self { api, context, streams: [first, second], model, memory, pinned, set }
        }
    }

    /// The kernel hangs, so this and all later work stays queued.
    fn execute(&self, stream: usize) -> &c::Api {
        // SAFETY: the double never follows a handle.
        unsafe { self.api.aclmdlExecuteAsync(self.model, self.set, self.set, self.streams[stream]) };
        &self.api
    }

    fn copy_in(&self, from: *const c_void) -> i32 {
        // SAFETY: the double reads `from` only if it is pinned.
        unsafe { self.api.aclrtMemcpyAsync(self.memory, 32, from, 32, 1, self.streams[0]) }
    }
}

unsafe extern "C" fn synchronise(scene: Pointer) {
    // SAFETY: the pointer is the scene's, which outlives the callback.
    unsafe {
        let scene = &*scene.cast::<Scene>();
        scene.api.aclrtSynchronizeStreamWithTimeout(scene.streams[0], 1);
    }
}

type Breach = (&'static str, fn(&Scene) -> i32);

// SAFETY: the double never follows a handle, and refuses each call that breaks a rule.
const BREACHES: &[Breach] = unsafe {
    &[
        ("a process ended without aclFinalize", |it| it.copy_in(it.pinned)),
        ("aclFinalize: leaked Model", |it| it.api.aclFinalize()),
        ("aclrtDestroyContext: leaked Model", |it| it.api.aclrtDestroyContext(it.context)),
        ("aclrtResetDevice: the device still has a context", |it| it.api.aclrtResetDevice(0)),
        ("aclrtCreateContext: the device is not set", |it| it.api.aclrtCreateContext(&mut null_mut(), 1)),
        ("aclrtFree: called while AscendCL is not initialised", |it| {
            it.api.aclFinalize() + it.api.aclrtFree(it.memory)
        }),
        ("aclrtFree: the argument is no live DeviceMemory", |it| {
            it.api.aclrtFree(it.memory) + it.api.aclrtFree(it.memory)
        }),
        ("aclrtMalloc: nothing of size 0", |it| it.api.aclrtMalloc(&mut null_mut(), 0, 0)),
        ("aclmdlUnload: the thread has no current context", |it| {
            let (api, model) = (&it.api, it.model);
            std::thread::scope(|scope| scope.spawn(|| api.aclmdlUnload(model)).join().unwrap())
        }),
        ("aclmdlUnload: the Model belongs to another context", |it| {
            it.api.aclrtCreateContext(&mut null_mut(), 0) + it.api.aclmdlUnload(it.model)
        }),
        ("aclmdlExecuteAsync: the model is running on another stream", |it| {
            it.execute(0).aclmdlExecuteAsync(it.model, it.set, it.set, it.streams[1])
        }),
        ("aclrtMemcpyAsync: the host's buffer is not pinned", |it| it.copy_in([0_u8; 32].as_ptr().cast())),
        ("aclrtMemcpy: the copy is empty, or overruns", |it| {
            it.api.aclrtMemcpy(it.memory, 64, it.pinned, 64, 1)
        }),
        ("aclrtFree: queued work still uses", |it| it.execute(0).aclrtFree(it.memory)),
        ("aclrtFreeHost: queued work still uses", |it| {
            it.execute(0);
            it.copy_in(it.pinned) + it.api.aclrtFreeHost(it.pinned)
        }),
        ("aclmdlDestroyDataset: queued work still uses", |it| it.execute(0).aclmdlDestroyDataset(it.set)),
        ("aclmdlUnload: queued work still uses", |it| it.execute(0).aclmdlUnload(it.model)),
        ("aclrtDestroyStream: the stream has unfinished tasks", |it| {
            it.execute(0).aclrtDestroyStream(it.streams[0])
        }),
        ("aclrtDestroyStream: the stream is still subscribed", |it| {
            it.api.aclrtSubscribeReport(1, it.streams[0]) + it.api.aclrtDestroyStream(it.streams[0])
        }),
        ("aclrtLaunchCallback: the stream has no report thread", |it| {
            it.api.aclrtLaunchCallback(Some(synchronise), null_mut(), 0, it.streams[0])
        }),
        ("aclrtProcessReport: the thread is subscribed to no stream", |it| it.api.aclrtProcessReport(1)),
        ("aclrtSynchronizeStreamWithTimeout: called inside a callback", |it| {
            it.api.aclrtSubscribeReport(libc::pthread_self() as _, it.streams[0]);
            it.api.aclrtLaunchCallback(
                Some(synchronise),
                std::ptr::from_ref(it).cast_mut().cast(),
                0,
                it.streams[0],
            );
            it.api.aclrtProcessReport(-1)
        }),
        ("aclrtEventElapsedTime: the event has not passed", |it| {
            let mut event = null_mut();
            it.api.aclrtCreateEventExWithFlag(&mut event, c::ACL_EVENT_TIME_LINE);
            it.execute(0).aclrtRecordEvent(event, it.streams[0]);
            it.api.aclrtEventElapsedTime(&mut 0.0, event, event)
        }),
        ("aclmdlSetDynamicBatchSize: the model has no gears", |it| {
            it.api.aclmdlSetDynamicBatchSize(it.model, it.set, 0, 2)
        }),
        ("aclmdlSetDump: a model was loaded before", |it| {
            it.api.aclmdlInitDump() + it.api.aclmdlSetDump(c"".as_ptr())
        }),
    ]
};

#[test]
fn the_double_catches_each_broken_rule() {
    let lab = Lab::new(false);
    let om = lab.om(&lab.onnx("twice", TWICE), "twice", &["--input_shape=x:2,4"]);
    for (complaint, breach) in BREACHES {
        lab.unchecked(&[(HANG, "kernel")], || {
            let scene = std::mem::ManuallyDrop::new(Scene::new(&lab.folder, &om));
            assert!(!lab.folder.join("records/violations").exists(), "the set-up broke a rule");
            breach(&scene);
        });
        lab.outside(|toolkit| {
            let found = toolkit.violations();
            assert!(found.iter().any(|it| it.starts_with(complaint)), "{complaint}: {found:?}");
            let records = lab.folder.join("records").read_dir().unwrap();
            records.for_each(|record| fs::remove_file(record.unwrap().path()).unwrap());
        });
    }
}
