//! Datasets, the shapes that are set on them, and execution.

use std::path::PathBuf;
use std::sync::Arc;

use accelrig_feeds::Tensor;

use super::memory::DeviceMemory;
use super::models::{Dims, Model};
use super::state::{Failure, Locked, Outcome, State, broken, require};
use super::streams::{Work, enqueue};
use crate::layout::dims_of;
use crate::plan::{GEAR_INPUT, GearKind, Plan};

#[derive(Clone, Copy)]
struct DataBuffer {
    memory: usize,
    size: usize,
}

#[derive(Default)]
struct Dataset {
    buffers: Vec<usize>,
    /// For each buffer, the handle of the dataset's own [`TensorDesc`].
    shapes: Vec<Option<usize>>,
    /// Good for one run.
    gear: Option<usize>,
}

struct TensorDesc {
    dims: Vec<i64>,
    is_datasets: bool,
}

#[derive(Clone)]
pub struct Execution {
    model: usize,
    inputs: Vec<(DataBuffer, Vec<i64>)>,
    outputs: Vec<DataBuffer>,
    output_set: usize,
    dump_folder: Option<PathBuf>,
    run: usize,
}

impl Execution {
    /// The inner error is the device's.
    pub fn run(self, state: &mut Locked) -> Outcome<Result<(), String>> {
        let model = state.get::<Model>(self.model)?;
        let (plan, machine, mut inputs) = (model.plan.clone(), model.machine.clone(), Vec::new());
        for ((buffer, dims), port) in self.inputs.iter().zip(&plan.inputs) {
            let shape: Vec<_> = dims.iter().map(|&size| size as usize).collect();
            let mut tensor = Tensor::zeros(plan.value(port.place).dtype(), &shape).unwrap();
            let size = tensor.bytes().len();
            tensor.bytes_mut().copy_from_slice(&state.get::<DeviceMemory>(buffer.memory)?.0[..size]);
            inputs.push(tensor);
        }
        let results = state.unlocked(|| -> crate::Result<_> {
            let results = machine.lock().unwrap().run(&plan, inputs)?;
            if let Some(folder) = &self.dump_folder {
                crate::dump::write(folder, self.model, self.run, &plan, &results)?;
            }
            Ok(results)
        });
        let results = match results {
            Ok(results) => results,
            Err(cause) => return Ok(Err(cause.to_string())),
        };
        for (index, (buffer, port)) in self.outputs.iter().zip(&plan.outputs).enumerate() {
            let tensor = &results[port.place.0][port.place.1];
            let size = tensor.bytes().len();
            if size > buffer.size {
                return Ok(Err(format!("output {index} needs {size} bytes, but has {}", buffer.size)));
            }
            state.get::<DeviceMemory>(buffer.memory)?.0[..size].copy_from_slice(tensor.bytes());
            if plan.ranges.is_some() {
                attach(state, self.output_set, index, dims_of(tensor))?;
            }
        }
        Ok(Ok(()))
    }
}

fn attach(state: &mut State, set: usize, index: usize, dims: Vec<i64>) -> Outcome<()> {
    require(index < state.get::<Dataset>(set)?.shapes.len(), "the index is out of range")?;
    let copy = state.add(TensorDesc { dims, is_datasets: true });
    let earlier = state.get::<Dataset>(set)?.shapes[index].replace(copy);
    earlier.map_or(Ok(()), |earlier| state.remove::<TensorDesc>(earlier))
}

fn set_gear(
    state: &mut State,
    id: u32,
    set: usize,
    index: usize,
    kind: GearKind,
    key: &[i64],
) -> Outcome<()> {
    let model = state.get::<Model>(id as usize)?;
    require(model.plan.gear_kind == Some(kind), "the model has no gears of this kind")?;
    require(
        model.plan.inputs.get(index).is_some_and(|it| it.name == GEAR_INPUT),
        "that is not the gear input",
    )?;
    let gear = model.plan.gears.iter().position(|gear| gear.key == key);
    model.gear = Some(gear.ok_or(Failure::Code(145_013, format!("{key:?} is no gear")))?);
    state.get_idle::<Dataset>(set)?.gear = gear;
    Ok(())
}

fn input_shapes(state: &mut State, plan: &Plan, set: usize) -> Outcome<Vec<Vec<i64>>> {
    let dataset = state.get::<Dataset>(set)?;
    let (gear, stated) = (dataset.gear.take(), dataset.shapes.clone());
    let mut shapes: Vec<_> = plan.inputs.iter().map(|port| plan.value(port.place).dims.clone()).collect();
    if plan.gear_kind.is_some() {
        require(stated.iter().all(Option::is_none), "a model with gears takes no tensor description")?;
        let Some(gear) = gear else { return broken("no gear was set for this run") };
        shapes.iter_mut().zip(&plan.gears[gear].inputs).for_each(|(shape, dims)| shape.clone_from(dims));
    }
    for ((shape, ranges), stated) in shapes.iter_mut().zip(plan.ranges.iter().flatten()).zip(stated) {
        let Some(stated) = stated else { return broken("an input has no tensor description") };
        shape.clone_from(&state.get::<TensorDesc>(stated)?.dims);
        let is_inside = shape.iter().zip(ranges).all(|(size, (least, most))| (least..=most).contains(&size));
        if shape.len() != ranges.len() || !is_inside {
            return Err(Failure::Code(145_000, format!("the shape {shape:?} is out of range")));
        }
    }
    Ok(shapes)
}

/// The dataset's buffers. Their handles, and those of their memory, are added to `uses`.
fn buffers(state: &mut State, set: usize, count: usize, uses: &mut Vec<usize>) -> Outcome<Vec<DataBuffer>> {
    let handles = state.get::<Dataset>(set)?.buffers.clone();
    require(handles.len() == count, "the dataset's buffers are not as many as the model's")?;
    let check = |handle| {
        let buffer = *state.get::<DataBuffer>(handle)?;
        require(
            buffer.size <= state.get::<DeviceMemory>(buffer.memory)?.0.len(),
            "a buffer overruns its memory",
        )?;
        uses.extend([handle, buffer.memory]);
        Ok(buffer)
    };
    handles.into_iter().map(check).collect()
}

export! {
    fn aclmdlCreateDataset(state) -> usize {
        Ok(state.add(Dataset::default()))
    }

    fn aclmdlAddDatasetBuffer(state, set: usize, buffer: usize) -> () {
        state.get::<DataBuffer>(buffer)?;
        let dataset = state.get_idle::<Dataset>(set)?;
        dataset.buffers.push(buffer);
        dataset.shapes.push(None);
        Ok(())
    }

    fn aclmdlDestroyDataset(state, set: usize) -> () {
        let shapes = state.get::<Dataset>(set)?.shapes.clone();
        state.remove::<Dataset>(set)?;
        shapes.into_iter().flatten().try_for_each(|shape| state.remove::<TensorDesc>(shape))
    }

    fn aclCreateDataBuffer(state, memory: usize, size: usize) -> usize {
        Ok(state.add(DataBuffer { memory, size }))
    }

    fn aclDestroyDataBuffer(state, buffer: usize) -> () {
        state.remove::<DataBuffer>(buffer)
    }

    fn aclmdlExecuteAsync(state, id: u32, input_set: usize, output_set: usize, stream: usize) -> () {
        let model = id as usize;
        let busy_on = state.streams_using(model).next();
        require(busy_on.is_none_or(|other| other == stream), "the model is running on another stream")?;
        let Model { plan, dump_folder, runs, .. } = state.get(model)?;
        require(dump_folder.is_none() || busy_on.is_none(), "a dumped run was not synchronised")?;
        let (plan, dump_folder, run) = (plan.clone(), dump_folder.clone(), *runs);
        *runs += 1;

        let mut uses = vec![model, input_set, output_set];
        let inputs = buffers(state, input_set, plan.inputs.len(), &mut uses)?;
        let outputs = buffers(state, output_set, plan.outputs.len(), &mut uses)?;
        let inputs: Vec<_> = inputs.into_iter().zip(input_shapes(state, &plan, input_set)?).collect();
        for ((buffer, dims), port) in inputs.iter().zip(&plan.inputs) {
            let needed = dims.iter().product::<i64>() as usize * plan.value(port.place).dtype().size();
            require(buffer.size >= needed.max(port.bytes), "an input buffer is too small")?;
        }
        let fit = outputs.iter().zip(&plan.outputs).all(|(buffer, port)| buffer.size >= port.bytes);
        require(fit, "an output buffer is too small")?;
        let execution = Execution { model, inputs, outputs, output_set, dump_folder, run };
        enqueue(state, stream, Work::Execute(Arc::new(move |state| execution.clone().run(state))), uses)
    }

    fn aclmdlSetDynamicBatchSize(state, id: u32, set: usize, index: usize, batch: i64) -> () {
        set_gear(state, id, set, index, GearKind::Batch, &[batch])
    }

    fn aclmdlSetDynamicHWSize(state, id: u32, set: usize, index: usize, height: i64, width: i64) -> () {
        set_gear(state, id, set, index, GearKind::ImageSize, &[height, width])
    }

    fn aclmdlSetInputDynamicDims(state, id: u32, set: usize, index: usize, dims: &Dims) -> () {
        set_gear(state, id, set, index, GearKind::Dims, dims.sizes())
    }

    fn aclCreateTensorDesc(state, _dtype: i32, rank: i32, dims: *const i64, _format: i32) -> usize {
        let dims = (0..rank as usize).map(|axis| *dims.add(axis)).collect();
        Ok(state.add(TensorDesc { dims, is_datasets: false }))
    }

    fn aclDestroyTensorDesc(state, tensor: usize) -> () {
        require(!state.get::<TensorDesc>(tensor)?.is_datasets, "the description belongs to its dataset")?;
        state.remove::<TensorDesc>(tensor)
    }

    fn aclmdlSetDatasetTensorDesc(state, set: usize, tensor: usize, index: usize) -> () {
        state.get_idle::<Dataset>(set)?;
        let dims = state.get::<TensorDesc>(tensor)?.dims.clone();
        attach(state, set, index, dims)
    }

    fn aclmdlGetDatasetTensorDesc(state, set: usize, index: usize) -> usize {
        Ok(state.get_idle::<Dataset>(set)?.shapes.get(index).copied().flatten().unwrap_or(0))
    }

    fn aclGetTensorDescNumDims(state, tensor: usize) -> usize {
        Ok(state.get::<TensorDesc>(tensor)?.dims.len())
    }

    fn aclGetTensorDescDimV2(state, tensor: usize, axis: usize, size: &mut i64) -> () {
        let found = state.get::<TensorDesc>(tensor)?.dims.get(axis);
        found.map(|found| *size = *found).map_or(broken("the axis is out of range"), Ok)
    }
}
