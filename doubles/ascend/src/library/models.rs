//! Loading models, describing them, and the dump's settings.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use accelrig_graph::OnnxModel;

use super::state::{Failure, Outcome, State, broken, require};
use crate::compute::Machine;
use crate::layout::type_names;
use crate::plan::{GearKind, Plan, Port, TASKS, Value, WEIGHTS, partition};

/// Its handle is its id.
pub struct Model {
    pub plan: Arc<Plan>,
    pub machine: Arc<Mutex<Machine>>,
    /// The one that was set last.
    pub gear: Option<usize>,
    /// The device's folder in the dump.
    pub dump_folder: Option<PathBuf>,
    pub runs: usize,
}

#[derive(Default)]
struct Description {
    model: usize,
    /// Handed out, and so kept.
    names: Vec<CString>,
}

#[repr(C)]
pub struct Dims {
    name: [u8; 128],
    count: usize,
    dims: [i64; 128],
}

impl Dims {
    pub fn sizes(&self) -> &[i64] {
        &self.dims[..self.count]
    }

    fn set(&mut self, dims: &[i64]) {
        self.count = dims.len();
        self.dims[..dims.len()].copy_from_slice(dims);
    }
}

/// `aclmdlBatch` and `aclmdlHW`.
#[repr(C)]
struct Gears<const SIZES: usize> {
    count: usize,
    gears: [[i64; SIZES]; 128],
}

impl<const SIZES: usize> Gears<SIZES> {
    fn set(&mut self, keys: Vec<Vec<i64>>) {
        self.count = keys.len();
        self.gears.iter_mut().zip(keys).for_each(|(gear, key)| gear.copy_from_slice(&key));
    }
}

enum Side {
    Input,
    Output,
}

fn model(state: &mut State, description: usize) -> Outcome<&mut Model> {
    let id = state.get::<Description>(description)?.model;
    state.get(id)
}

fn port(state: &mut State, description: usize, side: Side, index: usize) -> Outcome<(&Port, &Value)> {
    let plan = &model(state, description)?.plan;
    let ports = if matches!(side, Side::Input) { &plan.inputs } else { &plan.outputs };
    ports.get(index).map_or(broken("the index is out of range"), |port| Ok((port, plan.value(port.place))))
}

fn name(state: &mut State, description: usize, side: Side, index: usize) -> Outcome<usize> {
    let name = CString::new(port(state, description, side, index)?.0.name.as_str()).unwrap();
    let address = name.as_ptr() as usize;
    state.get::<Description>(description)?.names.push(name);
    Ok(address)
}

fn keys(state: &mut State, description: usize, index: usize, kind: GearKind) -> Outcome<Vec<Vec<i64>>> {
    require(index == usize::MAX, "the index must be -1")?;
    let plan = &model(state, description)?.plan;
    Ok(plan.gears.iter().filter(|_| plan.gear_kind == Some(kind)).map(|gear| gear.key.clone()).collect())
}

fn read(path: &CStr, code: i32) -> Outcome<Vec<u8>> {
    std::fs::read(OsStr::from_bytes(path.to_bytes())).map_err(|cause| Failure::Code(code, cause.to_string()))
}

export! {
    fn aclmdlLoadFromFile(state, path: *const c_char, id: &mut u32) -> () {
        let file = read(CStr::from_ptr(path), 145_002)?;
        let content = partition(&file, TASKS).and_then(|plan| serde_json::from_slice::<Plan>(plan).ok());
        let plan = content.ok_or(Failure::Code(145_006, "the model's size or magic is invalid".into()))?;
        let onnx = OnnxModel::from_bytes(partition(&file, WEIGHTS).unwrap().into(), Path::new("model.onnx"));
        *id = state.count("model") as u32;
        let device = state.context()?.device.to_string();
        let dump_folder = state.dump.folder.as_ref().map(|folder| folder.join(device));
        let machine = Arc::new(Mutex::new(Machine::new(onnx.unwrap())));
        state.add_as(*id as usize, Model { plan: Arc::new(plan), machine, gear: None, dump_folder, runs: 0 });
        Ok(())
    }

    fn aclmdlUnload(state, id: u32) -> () {
        let is_dumped = state.get::<Model>(id as usize)?.dump_folder.is_some();
        require(!(is_dumped && state.dump.is_on), "the dump was not finalised first")?;
        state.remove::<Model>(id as usize)
    }

    fn aclmdlCreateDesc(state) -> usize {
        Ok(state.add(Description::default()))
    }

    fn aclmdlGetDesc(state, description: usize, id: u32) -> () {
        state.get::<Model>(id as usize)?;
        state.get::<Description>(description)?.model = id as usize;
        Ok(())
    }

    fn aclmdlDestroyDesc(state, description: usize) -> () {
        state.remove::<Description>(description)
    }

    fn aclmdlGetNumInputs(state, description: usize) -> usize {
        Ok(model(state, description)?.plan.inputs.len())
    }

    fn aclmdlGetNumOutputs(state, description: usize) -> usize {
        Ok(model(state, description)?.plan.outputs.len())
    }

    fn aclmdlGetInputSizeByIndex(state, description: usize, index: usize) -> usize {
        Ok(port(state, description, Side::Input, index)?.0.bytes)
    }

    fn aclmdlGetOutputSizeByIndex(state, description: usize, index: usize) -> usize {
        Ok(port(state, description, Side::Output, index)?.0.bytes)
    }

    fn aclmdlGetInputNameByIndex(state, description: usize, index: usize) -> usize {
        name(state, description, Side::Input, index)
    }

    fn aclmdlGetOutputNameByIndex(state, description: usize, index: usize) -> usize {
        name(state, description, Side::Output, index)
    }

    fn aclmdlGetInputDataType(state, description: usize, index: usize) -> i32 {
        Ok(type_names(port(state, description, Side::Input, index)?.1.dtype()).acl)
    }

    fn aclmdlGetOutputDataType(state, description: usize, index: usize) -> i32 {
        Ok(type_names(port(state, description, Side::Output, index)?.1.dtype()).acl)
    }

    fn aclmdlGetInputDimsV2(state, description: usize, index: usize, dims: &mut Dims) -> () {
        port(state, description, Side::Input, index).map(|(_, value)| dims.set(&value.dims))
    }

    fn aclmdlGetOutputDims(state, description: usize, index: usize, dims: &mut Dims) -> () {
        port(state, description, Side::Output, index).map(|(_, value)| dims.set(&value.dims))
    }

    fn aclmdlGetCurOutputDims(state, description: usize, index: usize, dims: &mut Dims) -> () {
        let Model { plan, gear: Some(gear), .. } = model(state, description)? else {
            return broken("no gear was set");
        };
        dims.set(&plan.gears[*gear].outputs[index]);
        Ok(())
    }

    fn aclmdlGetDynamicBatch(state, description: usize, gears: &mut Gears<1>) -> () {
        keys(state, description, usize::MAX, GearKind::Batch).map(|keys| gears.set(keys))
    }

    fn aclmdlGetDynamicHW(state, description: usize, index: usize, gears: &mut Gears<2>) -> () {
        keys(state, description, index, GearKind::ImageSize).map(|keys| gears.set(keys))
    }

    fn aclmdlGetInputDynamicGearCount(state, description: usize, index: usize, count: &mut usize) -> () {
        keys(state, description, index, GearKind::Dims).map(|keys| *count = keys.len())
    }

    fn aclmdlGetInputDynamicDims(
        state, description: usize, index: usize, gears: *mut Dims, count: usize
    ) -> () {
        let keys = keys(state, description, index, GearKind::Dims)?;
        require(count == keys.len(), "the count is not that of the gears")?;
        let gears = std::slice::from_raw_parts_mut(gears, count);
        gears.iter_mut().zip(keys).for_each(|(gear, key)| gear.set(&key));
        Ok(())
    }

    fn aclmdlInitDump(state) -> () {
        match std::mem::replace(&mut state.dump.is_on, true) {
            true => Err(Failure::Code(100_044, "the dump is already on".into())),
            false => Ok(()),
        }
    }

    fn aclmdlSetDump(state, path: *const c_char) -> () {
        require(state.dump.is_on, "aclmdlInitDump was not called")?;
        require(state.all::<Model>().next().is_none(), "a model was loaded before the dump was set")?;
        let settings = serde_json::from_slice::<serde_json::Value>(&read(CStr::from_ptr(path), 100_009)?);
        let settings = &settings.unwrap_or_default()["dump"];
        let is_all = settings["dump_list"] == serde_json::json!([{}]) && settings["dump_mode"] == "all";
        let folder = settings["dump_path"].as_str().map(Path::new);
        let folder = folder.filter(|folder| folder.is_absolute() && folder.is_dir());
        state.dump.folder = folder.map(|folder| folder.join(crate::dump::time_stamp()));
        require(is_all && folder.is_some(), "the settings do not ask for every tensor, in a folder")
    }

    fn aclmdlFinalizeDump(state) -> () {
        require(std::mem::take(&mut state.dump).is_on, "the dump is not on")
    }
}
