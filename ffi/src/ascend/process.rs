//! What AscendCL keeps for the whole process: its initialisation, and the devices in use.

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{Error, Result};

use super::library::{Library, acl, text};
use super::timeout::{TIMEOUT_AFTER_FAILURE, within};

const ALREADY_INITIALISED: i32 = 100_002;

#[derive(PartialEq)]
enum Initialised {
    No,
    ByUs,
    /// Such as ONNX Runtime's CANN provider, which then also finalises.
    ByOthers,
}

struct Process {
    initialised: Initialised,
    /// Contexts by rank. Resetting a device ends them all, so only the last one does it.
    users: [usize; 256],
}

static PROCESS: Mutex<Process> = Mutex::new(Process { initialised: Initialised::No, users: [0; 256] });

fn process() -> MutexGuard<'static, Process> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The library, initialised.
pub fn start() -> Result<&'static Library> {
    let (library, mut process) = (Library::get()?, process());
    if process.initialised == Initialised::No {
        // SAFETY: a null path means no configuration.
        process.initialised = match unsafe { library.api.aclInit(ptr::null()) } {
            ALREADY_INITIALISED => Initialised::ByOthers,
            code => library.check("aclInit", code).map(|()| Initialised::ByUs)?,
        };
    }
    Ok(library)
}

/// Finalises AscendCL, unless it was never used or a device is still held. Call it last thing in `main`:
/// older CANN releases cannot start again afterwards, and an exit handler would run too late.
/// Returns false if the runtime is still in use or does not answer; its exit handlers may then hang.
pub fn shut_down() -> bool {
    // A thread that hangs in the driver may hold the lock for good.
    let Ok(mut process) = PROCESS.try_lock() else { return false };
    if process.users.iter().any(|&users| users > 0) {
        return false;
    } else if process.initialised != Initialised::ByUs {
        return true;
    }
    process.initialised = Initialised::No;
    // SAFETY: nothing of ours is left in the runtime.
    let finalise = || Library::get().map(|library| unsafe { library.api.aclFinalize() });
    within(TIMEOUT_AFTER_FAILURE, finalise).is_some()
}

pub fn title(library: &Library) -> Result<String> {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: three places for three numbers.
    unsafe { acl!(library, aclrtGetVersion(&mut major, &mut minor, &mut patch)) }?;
    Ok(format!("AscendCL {major}.{minor}.{patch}"))
}

/// As atc's `--soc_version` takes it.
pub fn chip(library: &Library) -> Option<String> {
    // SAFETY: the name is null or static.
    unsafe { text(library.api.aclrtGetSocName()) }
}

/// At least 1.
pub fn device_count(library: &Library) -> Result<u32> {
    let mut count = 0;
    // SAFETY: a place for the number.
    match unsafe { acl!(library, aclrtGetDeviceCount(&mut count)) } {
        Ok(()) if count == 0 => Err(Error::system("AscendCL sees no NPU")),
        result => result.map(|()| count),
    }
    .map_err(|error| error.advice("check the driver with `npu-smi info`"))
}

pub fn acquire(library: &Library, rank: u8) -> Result<()> {
    let count = device_count(library)?;
    if u32::from(rank) >= count {
        return Err(Error::system(format!("there is no NPU of rank {rank}; pass a rank below {count}")));
    }
    let users = &mut process().users[usize::from(rank)];
    if *users == 0 {
        // SAFETY: takes no pointer.
        unsafe { acl!(library, aclrtSetDevice(rank.into())) }
            .map_err(|error| error.advice("see `npu-smi info` for a free rank"))?;
    }
    *users += 1;
    Ok(())
}

/// Undoes one [`acquire`].
pub fn release(library: &Library, rank: u8) {
    let users = &mut process().users[usize::from(rank)];
    *users -= 1;
    if *users == 0 {
        // SAFETY: the device's last context is gone.
        unsafe { library.api.aclrtResetDevice(rank.into()) };
    }
}
