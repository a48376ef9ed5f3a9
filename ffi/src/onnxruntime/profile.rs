//! ONNX Runtime's profiler, and the cycles that Qualcomm's provider counts within its kernels.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result};
use accelrig_graph::OnnxModel;
use indexmap::IndexMap;
use ort::AsPointer;
use ort::memory::Allocator;
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use serde::Deserialize;

use super::error::{check, vendor_error};
use crate::{Fused, Kernel};

const OPTIMISED: &str = "optimised.onnx";
const CYCLES: &str = "cycles.csv";

pub fn enable(builder: SessionBuilder, folder: &Path) -> Result<SessionBuilder> {
    builder.with_profiling(folder.join("trace")).map_err(vendor_error)
}

/// The optimised graph tells which tensors a fused kernel writes. It cannot be saved once a provider has compiled it.
pub fn save_graph(builder: SessionBuilder, folder: &Path) -> Result<SessionBuilder> {
    let key = "session.optimized_model_external_initializers_file_name";
    let builder = builder.with_config_entry(key, "optimised.data").map_err(vendor_error)?;
    builder.with_optimized_model_path(folder.join(OPTIMISED)).map_err(vendor_error)
}

pub fn cycle_options(folder: &Path) -> [(String, String); 2] {
    let path = folder.join(CYCLES).display().to_string();
    [("profiling_level".into(), "detailed".into()), ("profiling_file_path".into(), path)]
}

/// Times are in whole microseconds.
#[derive(Deserialize)]
struct Event {
    name: String,
    ts: u64,
    dur: u64,
    #[serde(default)]
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    op_name: String,
    provider: String,
}

/// Ends the session's profile.
fn trace_file(session: &Session) -> Result<PathBuf> {
    let (allocator, mut name) = (Allocator::default(), std::ptr::null_mut());
    // SAFETY: the session and the allocator are live. The call gives a C string, which is copied before it is freed.
    unsafe {
        check((ort::api().SessionEndProfiling)(
            session.ptr().cast_mut(),
            allocator.ptr().cast_mut(),
            &mut name,
        ))?;
        let path = std::ffi::CStr::from_ptr(name).to_string_lossy().into_owned();
        check((ort::api().AllocatorFree)(allocator.ptr().cast_mut(), name.cast()))?;
        Ok(path.into())
    }
}

/// Of the last `runs` runs, in the order in which they ran.
pub fn kernels(session: &Session, runs: usize, is_on_cpu: bool) -> Result<Vec<Kernel>> {
    let path = trace_file(session)?;
    let failed = |cause: &dyn std::fmt::Display| {
        Error::system(format!("ONNX Runtime's profile cannot be read: {cause}"))
    };
    let file = BufReader::new(File::open(&path).map_err(|it| failed(&it))?);
    let events: Vec<Event> = serde_json::from_reader(file).map_err(|it| failed(&it))?;
    // An event is listed when it ends, so a run follows its kernels, and a Loop those of its body.
    let all = Vec::from_iter(events.split_inclusive(|it| it.name == "model_run"));
    let mut kernels = IndexMap::<&str, Kernel>::new();
    let mut partitions = Vec::new();
    for run in &all[all.len().saturating_sub(runs)..] {
        let mut outer = Vec::<(&str, &Event)>::new();
        for (name, event) in run.iter().filter_map(|it| Some((it.name.strip_suffix("_kernel_time")?, it))) {
            let has_body = ["If", "Loop", "Scan"].contains(&&*event.args.op_name);
            while outer
                .pop_if(|it| has_body && it.1.ts >= event.ts && it.1.ts + it.1.dur > event.ts)
                .is_some()
            {}
            outer.push((name, event));
        }
        for (name, Event { dur, args, .. }) in outer {
            let kernel = kernels.entry(name).or_insert_with(|| Kernel::new(name, &args.op_name));
            // Cutting off the nanoseconds takes half a microsecond on average.
            kernel.times_ns.push(1e3 * *dur as f64 + 500.0);
            kernel.is_on_cpu = !is_on_cpu && args.provider == "CPUExecutionProvider";
            partitions.extend((!is_on_cpu && !kernel.is_on_cpu).then_some(name));
        }
    }
    if let Ok(graph) = OnnxModel::open(path.with_file_name(OPTIMISED)) {
        connect(&mut kernels, &graph);
    }
    match is_on_cpu {
        true => Ok(kernels.into_values().collect()),
        false => {
            let text = std::fs::read_to_string(path.with_file_name(CYCLES)).map_err(|it| failed(&it))?;
            Ok(divided(kernels.into_values(), &partitions, &text))
        }
    }
}

/// Tells each kernel what it writes, and its first reader, from the optimised graph.
fn connect(kernels: &mut IndexMap<&str, Kernel>, graph: &OnnxModel) {
    let named = HashSet::<&str>::from_iter(graph.nodes().iter().map(|it| it.name_in_file()));
    let mut unnamed = Vec::from_iter((0..kernels.len()).filter(|&it| !named.contains(&*kernels[it].name)));
    // The nodes of an inlined function may have no names. They are saved in the order in which they run.
    let own = Vec::from_iter(graph.nodes().iter().map(|node| match node.name_in_file() {
        "" => unnamed.iter().position(|&it| kernels[it].op == node.op()).map(|it| unnamed.remove(it)),
        name => kernels.get_index_of(name),
    }));
    for (node, kernel) in graph.nodes().iter().zip(&own).filter_map(|(node, it)| Some((node, (*it)?))) {
        kernels[kernel].writes = node.outputs().to_vec();
        let reader = kernels[kernel].name.clone();
        for source in node.reads().iter().filter_map(|name| own[graph.producer(name)?]) {
            kernels[source].reader.get_or_insert_with(|| reader.clone());
        }
    }
}

/// Divides the time of each compiled kernel by its nodes' cycles. `executed` names the last of the file's blocks.
fn divided(kernels: impl Iterator<Item = Kernel>, executed: &[&str], csv: &str) -> Vec<Kernel> {
    let mut blocks = Vec::<Vec<(&str, f64)>>::new();
    for line in csv.lines() {
        match Vec::from_iter(line.splitn(7, ','))[..] {
            [_, "BACKEND", _, "CYCLES", _, "ROOT", _] => blocks.push(Vec::new()),
            [_, "NODE", count, "CYCLES", _, _, name] => {
                blocks.last_mut().into_iter().for_each(|it| it.push((name, count.parse().unwrap_or(0.0))));
            }
            _ => {}
        }
    }
    let mut counted = HashMap::<&str, Vec<_>>::new();
    let last = &blocks[blocks.len().saturating_sub(executed.len())..];
    executed.iter().zip(last).for_each(|(name, block)| counted.entry(name).or_default().push(block));
    let parts = |whole: Kernel| {
        let Some(runs) = counted.get(whole.name.as_str()) else { return vec![whole] };
        let mut parts = IndexMap::<&str, Kernel>::new();
        for (block, time) in runs.iter().zip(&whole.times_ns) {
            let total = block.iter().map(|it| it.1).sum::<f64>().max(1.0);
            for &(label, cycles) in *block {
                let name = label.rsplit_once("OpId_").map_or(label, |it| it.0.trim_end_matches([':', ' ']));
                let part = parts.entry(label).or_insert_with(|| Kernel::new(name, ""));
                part.cycles.push(cycles);
                part.times_ns.push(time * cycles / total);
            }
        }
        let is_idle = |it: &Kernel| it.cycles.iter().all(|&it| it == 0.0);
        parts
            .into_values()
            .map(|it| Kernel { fused: is_idle(&it).then_some(Fused::IntoNext), ..it })
            .collect()
    };
    kernels.flat_map(parts).collect()
}
