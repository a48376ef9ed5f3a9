//! The process, its devices and their contexts.

use std::ffi::CString;
use std::sync::LazyLock;

use super::state::{CONTEXT, Context, Failure, require};
use super::{ERROR_HANDED_OUT, RECENT_ERROR};

static CHIP: LazyLock<CString> = LazyLock::new(|| CString::new(crate::CHIP).unwrap());

fn device_count() -> u32 {
    std::env::var(crate::DEVICES).map_or(2, |count| count.parse().unwrap())
}

/// A record that exists from `aclInit` to `aclFinalize`.
fn marker() -> String {
    format!("running.{}", std::process::id())
}

export! {
    fn aclInit(state, _config: usize) -> () {
        if state.is_initialised {
            return Err(Failure::Code(100_002, "repeated initialisation".into()));
        }
        require(!state.turns.contains_key("aclFinalize"), "older releases cannot start twice")?;
        state.is_initialised = true;
        crate::record(&marker(), "");
        Ok(())
    }

    fn aclFinalize(state) -> () {
        state.is_initialised = false;
        std::fs::remove_file(crate::record_path(&marker())).unwrap();
        crate::record("called", &state.turns.keys().copied().collect::<Vec<_>>().join("\n"));
        state.check_leaks(None)?;
        require(state.devices_set.is_empty(), "a device was not reset")?;
        require(!state.dump.is_on, "the dump was not finalised")
    }

    fn aclGetRecentErrMsg(_) -> usize {
        let text = RECENT_ERROR.take();
        let address = text.as_ref().map_or(0, |text| text.as_ptr() as usize);
        ERROR_HANDED_OUT.set(text);
        Ok(address)
    }

    fn aclrtGetSocName(_) -> usize {
        Ok(if device_count() == 0 { 0 } else { CHIP.as_ptr() as usize })
    }

    fn aclrtGetVersion(_, major: &mut i32, minor: &mut i32, patch: &mut i32) -> () {
        (*major, *minor, *patch) = (0, 0, 0);
        Ok(())
    }

    fn aclrtGetDeviceCount(_, count: &mut u32) -> () {
        *count = device_count();
        Ok(())
    }

    fn aclrtSetDevice(state, device: i32) -> () {
        if device as u32 >= device_count() {
            return Err(Failure::Code(107_001, format!("device {device} does not exist")));
        }
        state.devices_set.push(device);
        Ok(())
    }

    fn aclrtResetDevice(state, device: i32) -> () {
        require(state.devices_set.contains(&device), "the device is not set")?;
        state.devices_set.retain(|&other| other != device);
        require(state.all::<Context>().all(|(_, it)| it.device != device), "the device still has a context")
    }

    fn aclrtCreateContext(state, context: &mut usize, device: i32) -> () {
        require(state.devices_set.contains(&device), "the device is not set")?;
        *context = state.new_handle();
        CONTEXT.set(*context);
        state.add_as(*context, Context { device, stopped_by: None });
        Ok(())
    }

    fn aclrtSetCurrentContext(state, context: usize) -> () {
        require(state.peek::<Context>(context).is_some(), "the argument is no live Context")?;
        CONTEXT.set(context);
        Ok(())
    }

    fn aclrtDestroyContext(state, context: usize) -> () {
        state.remove::<Context>(context)?;
        state.check_leaks(Some(context))
    }
}
