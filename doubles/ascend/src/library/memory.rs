//! Device memory, pinned memory, and copies between them.

use std::sync::Arc;

use super::state::{Outcome, State, broken, require};
use super::streams::{Work, enqueue};

const HOST_TO_DEVICE: i32 = 1;
const DEVICE_TO_HOST: i32 = 2;
const GARBAGE: u8 = 0xa5;

pub struct DeviceMemory(pub Vec<u8>);

/// Its handle is its address.
struct PinnedMemory(Vec<u8>);

#[derive(Clone, Copy)]
pub struct Transfer {
    host: usize,
    device: usize,
    size: usize,
    is_inward: bool,
}

impl Transfer {
    fn new(state: &mut State, to: usize, room: usize, from: usize, size: usize, kind: i32) -> Outcome<Self> {
        let (host, device) = match kind {
            HOST_TO_DEVICE => (from, to),
            DEVICE_TO_HOST => (to, from),
            _ => return broken("the kind of copy is unknown"),
        };
        let held = state.get::<DeviceMemory>(device)?.0.len();
        require(0 < size && size <= room.min(held), "the copy is empty, or overruns its buffer")?;
        Ok(Self { host, device, size, is_inward: kind == HOST_TO_DEVICE })
    }

    /// # Safety
    /// The host's side holds `size` bytes.
    pub unsafe fn run(self, state: &mut State) -> Outcome<()> {
        let (host, device) = (self.host as *mut u8, state.get::<DeviceMemory>(self.device)?.0.as_mut_ptr());
        let (from, to) = if self.is_inward { (host, device) } else { (device, host) };
        // SAFETY: the caller's promise, and the device's side was checked when the transfer was made.
        unsafe { to.copy_from_nonoverlapping(from, self.size) };
        Ok(())
    }
}

fn uninitialised(size: usize) -> Outcome<Vec<u8>> {
    require(size > 0, "nothing of size 0 can be allocated")?;
    // Only the start is spoiled, so that large reserves cost no pages.
    let mut bytes = vec![0; size];
    bytes[..size.min(1 << 16)].fill(GARBAGE);
    Ok(bytes)
}

export! {
    fn aclrtMalloc(state, address: &mut usize, size: usize, _policy: i32) -> () {
        *address = state.add(DeviceMemory(uninitialised(size)?));
        Ok(())
    }

    fn aclrtMallocHost(state, address: &mut usize, size: usize) -> () {
        let mut bytes = uninitialised(size)?;
        *address = bytes.as_mut_ptr() as usize;
        state.add_as(*address, PinnedMemory(bytes));
        Ok(())
    }

    fn aclrtFree(state, address: usize) -> () {
        state.remove::<DeviceMemory>(address)
    }

    fn aclrtFreeHost(state, address: usize) -> () {
        state.remove::<PinnedMemory>(address)
    }

    fn aclrtMemcpy(state, to: usize, room: usize, from: usize, size: usize, kind: i32) -> () {
        let transfer = Transfer::new(state, to, room, from, size, kind)?;
        state.get_idle::<DeviceMemory>(transfer.device)?;
        transfer.run(state)
    }

    fn aclrtMemcpyAsync(
        state, to: usize, room: usize, from: usize, size: usize, kind: i32, stream: usize
    ) -> () {
        let transfer = Transfer::new(state, to, room, from, size, kind)?;
        let pinned = state.peek::<PinnedMemory>(transfer.host);
        require(pinned.is_some_and(|pinned| size <= pinned.0.len()), "the host's buffer is not pinned")?;
        // The host's side is pinned memory of that size, which cannot be freed while in use.
        enqueue(state, stream, Work::Copy(Arc::new(move |state| transfer.run(state))), vec![to, from])
    }
}
