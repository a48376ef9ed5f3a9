//! Which operators a session has left to the CPU.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use accelrig_feeds::Result;
use ort::AsPointer;
use ort::session::Session;
use ort::sys::{OrtApi, OrtStatusPtr};

use super::request::check;

/// The session setting without which there is nothing to ask for.
pub const RECORD: &str = "session.record_ep_graph_assignment_info";
pub const API_VERSION: u32 = 24;

type Object = *const c_void;
type GetList = unsafe extern "C" fn(Object, *mut *const Object, *mut usize) -> OrtStatusPtr;
type GetText = unsafe extern "C" fn(Object, *mut *const c_char) -> OrtStatusPtr;

/// `OrtApi` at [`API_VERSION`], whose entries never move. `ort` would offer these only by requiring that version.
#[repr(C)]
pub struct PlacementApi {
    _earlier: [usize; 407],
    subgraphs_of_session: GetList,
    provider_of_subgraph: GetText,
    nodes_of_subgraph: GetList,
    _name_and_domain_of_node: [GetText; 2],
    operator_of_node: GetText,
}

impl PlacementApi {
    /// # Safety
    /// `api` is the runtime's answer for [`API_VERSION`].
    pub unsafe fn of(api: *const OrtApi) -> Option<&'static Self> {
        // SAFETY: the caller's promise. The table is static.
        unsafe { api.cast::<Self>().as_ref() }
    }

    /// For a session that was made with [`RECORD`].
    pub fn operators_on_cpu(&self, session: &Session) -> Result<BTreeSet<String>> {
        let mut operators = BTreeSet::new();
        // SAFETY: each getter receives its own kind of object, which the session owns.
        unsafe {
            for subgraph in list(self.subgraphs_of_session, session.ptr().cast())? {
                if text(self.provider_of_subgraph, subgraph)? == "CPUExecutionProvider" {
                    for node in list(self.nodes_of_subgraph, subgraph)? {
                        operators.insert(text(self.operator_of_node, node)?);
                    }
                }
            }
        }
        Ok(operators)
    }
}

unsafe fn list(get: GetList, owner: Object) -> Result<Vec<Object>> {
    let (mut first, mut count) = (ptr::null(), 0);
    // SAFETY: `owner` is live and of the getter's kind, and so the array has `count` entries.
    unsafe {
        check(get(owner, &mut first, &mut count))?;
        Ok((0..count).map(|at| *first.add(at)).collect())
    }
}

unsafe fn text(get: GetText, owner: Object) -> Result<String> {
    let mut text = ptr::null();
    // SAFETY: `owner` is live and of the getter's kind, and so the result is a C string.
    unsafe {
        check(get(owner, &mut text))?;
        Ok(CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}
