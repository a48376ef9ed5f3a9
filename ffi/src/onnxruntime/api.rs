//! The calls of ONNX Runtime 1.24 that `ort` would offer only by requiring that version.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;

use accelrig_feeds::{Error, Result};
use ort::AsPointer;
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::sys::{OrtApi, OrtStatusPtr};

use super::error::check;
use crate::{Placement, ProviderOptions};

/// The session setting without which there is no placement to ask for.
pub const RECORD_PLACEMENT: &str = "session.record_ep_graph_assignment_info";
pub const VERSION: u32 = 24;

type Object = *const c_void;
type Text = *const c_char;
type GetList = unsafe extern "C" fn(Object, *mut *const Object, *mut usize) -> OrtStatusPtr;
type GetText = unsafe extern "C" fn(Object, *mut Text) -> OrtStatusPtr;
type Getter<T> = unsafe extern "C" fn(Object) -> T;

/// `OrtApi` at [`VERSION`], whose entries never move.
#[repr(C)]
pub struct NewerApi {
    _to_297: [usize; 298],
    pairs_of: unsafe extern "C" fn(Object, *mut *const Text, *mut *const Text, *mut usize),
    _to_300: [usize; 2],
    register_library: unsafe extern "C" fn(Object, Text, Text) -> OrtStatusPtr,
    _302: usize,
    devices_of_environment: GetList,
    append_devices: unsafe extern "C" fn(
        Object,
        Object,
        *const Object,
        usize,
        *const Text,
        *const Text,
        usize,
    ) -> OrtStatusPtr,
    _to_306: [usize; 2],
    kind_of_hardware: Getter<c_int>,
    _308: usize,
    vendor_of_hardware: Getter<Text>,
    _310: usize,
    metadata_of_hardware: Getter<Object>,
    provider_of_device: Getter<Text>,
    vendor_of_device: Getter<Text>,
    metadata_of_device: Getter<Object>,
    _315: usize,
    hardware_of_device: Getter<Object>,
    _to_406: [usize; 90],
    subgraphs_of_session: GetList,
    provider_of_subgraph: GetText,
    nodes_of_subgraph: GetList,
    name_of_node: GetText,
    _domain_of_node: GetText,
    operator_of_node: GetText,
}

const _: () = assert!(std::mem::offset_of!(NewerApi, subgraphs_of_session) == 407 * size_of::<usize>());

/// In the order in which a plugin's devices are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Npu,
    Gpu,
    Cpu,
}

/// One provider on one piece of hardware.
pub struct EpDevice {
    handle: Object,
    pub provider: String,
    pub provider_vendor: String,
    pub kind: Kind,
    pub hardware_vendor: String,
    /// The hardware's and the provider's.
    pub metadata: BTreeMap<String, String>,
}

// SAFETY: the handle leads to data that does not change, and that lives as long as the environment.
unsafe impl Send for EpDevice {}
// SAFETY: as above.
unsafe impl Sync for EpDevice {}

fn c_string(text: impl AsRef<std::ffi::OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|_| Error::input("a name holds NUL"))
}

impl NewerApi {
    /// # Safety
    /// `api` is the runtime's answer for [`VERSION`].
    pub unsafe fn of(api: *const OrtApi) -> Option<&'static Self> {
        // SAFETY: the caller's promise. The table is static.
        unsafe { api.cast::<Self>().as_ref() }
    }

    /// Loads a plugin for good, and returns the devices that it adds. No other thread may do so meanwhile.
    pub fn register(&self, environment: &Environment, name: &str, library: &Path) -> Result<Vec<EpDevice>> {
        let (environment, name, library) = (environment.ptr().cast(), c_string(name)?, c_string(library)?);
        // SAFETY: each call receives its own kind of object, all of which the environment owns.
        unsafe {
            let earlier = list(self.devices_of_environment, environment)?;
            check((self.register_library)(environment, name.as_ptr(), library.as_ptr()))?;
            let added = list(self.devices_of_environment, environment)?
                .into_iter()
                .filter(|device| !earlier.contains(device));
            let describe = |handle| {
                let hardware = (self.hardware_of_device)(handle);
                let lists = [(self.metadata_of_hardware)(hardware), (self.metadata_of_device)(handle)];
                EpDevice {
                    handle,
                    provider: copy((self.provider_of_device)(handle)),
                    provider_vendor: copy((self.vendor_of_device)(handle)),
                    kind: match (self.kind_of_hardware)(hardware) {
                        0 => Kind::Cpu,
                        1 => Kind::Gpu,
                        _ => Kind::Npu,
                    },
                    hardware_vendor: copy((self.vendor_of_hardware)(hardware)),
                    metadata: lists.into_iter().flat_map(|pairs| self.pairs(pairs)).collect(),
                }
            };
            Ok(added.map(describe).collect())
        }
    }

    unsafe fn pairs(&self, pairs: Object) -> Vec<(String, String)> {
        let (mut keys, mut values, mut count) = (ptr::null(), ptr::null(), 0);
        // SAFETY: `pairs` is live, and so both arrays have `count` C strings.
        unsafe {
            (self.pairs_of)(pairs, &mut keys, &mut values, &mut count);
            (0..count).map(|at| (copy(*keys.add(at)), copy(*values.add(at)))).collect()
        }
    }

    pub fn append(
        &self,
        builder: &mut SessionBuilder,
        environment: &Environment,
        device: &EpDevice,
        options: &ProviderOptions,
    ) -> Result<()> {
        let keys = options.keys().map(c_string).collect::<Result<Vec<_>>>()?;
        let values = options.values().map(c_string).collect::<Result<Vec<_>>>()?;
        let [keys, values] = [&keys, &values].map(|all| Vec::from_iter(all.iter().map(|text| text.as_ptr())));
        let (session, environment) = (builder.ptr_mut().cast_const().cast(), environment.ptr().cast());
        // SAFETY: the objects are live. Keys and values are equally many, and the call copies them.
        check(unsafe {
            (self.append_devices)(
                session,
                environment,
                &device.handle,
                1,
                keys.as_ptr(),
                values.as_ptr(),
                keys.len(),
            )
        })
    }

    /// For a session that was made with [`RECORD_PLACEMENT`].
    pub fn placement(&self, session: &Session) -> Result<Placement> {
        let mut placement = Placement::default();
        // SAFETY: each getter receives its own kind of object, which the session owns.
        unsafe {
            for subgraph in list(self.subgraphs_of_session, session.ptr().cast())? {
                let is_on_cpu = text(self.provider_of_subgraph, subgraph)? == "CPUExecutionProvider";
                for node in list(self.nodes_of_subgraph, subgraph)? {
                    let name = text(self.name_of_node, node)?;
                    match is_on_cpu {
                        true => placement.on_cpu.push((name, text(self.operator_of_node, node)?)),
                        false => drop(placement.on_device.insert(name)),
                    }
                }
            }
        }
        Ok(placement)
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
    unsafe { check(get(owner, &mut text)).map(|()| copy(text)) }
}

unsafe fn copy(text: Text) -> String {
    // SAFETY: the callers pass a C string of the runtime's.
    unsafe { CStr::from_ptr(text).to_string_lossy().into_owned() }
}
