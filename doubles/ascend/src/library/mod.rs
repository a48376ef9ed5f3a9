//! The AscendCL ABI. Every call passes through [`call`], which holds it to the rules that all share.

// The functions bear AscendCL's names.
#![allow(non_snake_case)]

/// Defines AscendCL functions. Handles are plain numbers, so a stale one is noticed and never followed.
macro_rules! export {
    ($(fn $name:ident($state:pat $(, $argument:ident: $type:ty)*) -> $reply:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("double_", stringify!($name)))]
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> <$reply as super::Reply>::Abi {
            // SAFETY: the caller's pointers are as AscendCL's header demands.
            super::call::<$reply>(stringify!($name), |$state| unsafe { $body })
        }
    )*};
}

mod datasets;
mod devices;
mod memory;
mod models;
mod state;
mod streams;

use std::cell::{Cell, RefCell};
use std::ffi::CString;

use state::{Failure, Locked, Outcome, broken};

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    static RECENT_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
    static ERROR_HANDED_OUT: RefCell<Option<CString>> = const { RefCell::new(None) };
}

const NEEDS_NO_CONTEXT: &str = "aclInit aclFinalize aclGetRecentErrMsg aclrtGetSocName aclrtGetVersion \
    aclrtGetDeviceCount aclrtSetDevice aclrtResetDevice aclrtCreateContext aclrtSetCurrentContext";

/// What a function returns through the C ABI.
trait Reply: Sized {
    type Abi;
    fn abi(result: Result<Self, i32>) -> Self::Abi;
}

/// An `aclError`.
impl Reply for () {
    type Abi = i32;
    fn abi(result: Result<(), i32>) -> i32 {
        result.err().unwrap_or(0)
    }
}

/// A size or a pointer.
impl Reply for usize {
    type Abi = usize;
    fn abi(result: Result<usize, i32>) -> usize {
        result.unwrap_or(0)
    }
}

/// An enumeration.
impl Reply for i32 {
    type Abi = i32;
    fn abi(result: Result<i32, i32>) -> i32 {
        result.unwrap_or(-1)
    }
}

fn call<R: Reply>(name: &'static str, body: impl FnOnce(&mut Locked) -> Outcome<R>) -> R::Abi {
    let outcome = checked(name, &mut Locked::new(), body);
    R::abi(outcome.map_err(|failure| {
        let (code, text) = match failure {
            Failure::Code(code, text) => (code, text),
            Failure::Broken(rule) => {
                crate::record("violations", &format!("{name}: {rule}"));
                (100_000, rule)
            }
        };
        RECENT_ERROR
            .set(CString::new(format!("EE9999: {text}\n        TraceBack (most recent call last):")).ok());
        code
    }))
}

fn checked<R>(
    name: &'static str,
    state: &mut Locked,
    body: impl FnOnce(&mut Locked) -> Outcome<R>,
) -> Outcome<R> {
    if IN_CALLBACK.get() {
        return broken("called inside a callback");
    } else if !state.is_initialised && !matches!(name, "aclInit" | "aclGetRecentErrMsg") {
        return broken("called while AscendCL is not initialised");
    } else if !NEEDS_NO_CONTEXT.split_whitespace().any(|it| it == name) {
        state.context()?;
    }
    let turn = state.count(name);
    if planted(crate::HANG, name, turn).is_some() {
        state.wait(-1, |_| false);
    }
    let Some(code) = planted(crate::FAIL, name, turn) else { return body(state) };
    // A release takes effect all the same, so that what is left at the end is the caller's fault.
    if ["Destroy", "Free", "Unload", "Reset", "Finalize", "UnSubscribe"].iter().any(|it| name.contains(it)) {
        body(state)?;
    }
    Err(Failure::Code(code.unwrap_or(500_003), "planted failure".into()))
}

/// Whether `variable` names this turn of `what`, and with which code.
fn planted(variable: &str, what: &str, turn: u64) -> Option<Option<i32>> {
    let setting = std::env::var(variable).ok()?;
    let mut parts = setting.split(':');
    let is_now = parts.next() == Some(what) && parts.next().map_or(1, |it| it.parse().unwrap()) == turn;
    is_now.then(|| parts.next().map(|code| code.parse().unwrap()))
}
