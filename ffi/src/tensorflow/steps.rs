//! TensorFlow's step statistics.

use accelrig_feeds::{Error, Result};
use indexmap::IndexMap;
use prost::Message;

use crate::Kernel;

/// An encoded `RunOptions` whose `trace_level` is `SOFTWARE_TRACE`.
pub const TRACING: [u8; 2] = [8, 1];

#[derive(Message)]
struct RunMetadata {
    #[prost(message, optional, tag = "1")]
    step_stats: Option<StepStats>,
}

#[derive(Message)]
struct StepStats {
    #[prost(message, repeated, tag = "1")]
    dev_stats: Vec<DeviceStepStats>,
}

#[derive(Message)]
struct DeviceStepStats {
    #[prost(message, repeated, tag = "2")]
    node_stats: Vec<NodeExecStats>,
}

#[derive(Message)]
struct NodeExecStats {
    #[prost(string, tag = "1")]
    node_name: String,
    /// `name = Op(inputs)`.
    #[prost(string, tag = "8")]
    timeline_label: String,
    #[prost(int64, tag = "16")]
    all_end_rel_nanos: i64,
}

/// By name.
#[derive(Default)]
pub struct Steps(IndexMap<String, Kernel>);

impl Steps {
    pub fn read(&mut self, metadata: &[u8]) -> Result<()> {
        let devices =
            RunMetadata::decode(metadata).map_err(Error::system)?.step_stats.unwrap_or_default().dev_stats;
        for NodeExecStats { node_name, timeline_label, all_end_rel_nanos } in
            devices.into_iter().flat_map(|it| it.node_stats)
        {
            let op =
                timeline_label.split_once(" = ").and_then(|it| it.1.split_once('(')).map_or("", |it| it.0);
            if !["Const", "NoOp", "_Arg", "_Retval"].contains(&op) {
                let kernel = self.0.entry(node_name).or_insert_with_key(|name| Kernel::new(name, op));
                kernel.times_ns.push(all_end_rel_nanos as f64);
            }
        }
        Ok(())
    }

    /// Of the last `runs` runs.
    pub fn take(&mut self, runs: usize) -> Vec<Kernel> {
        let mut kernels = Vec::from_iter(std::mem::take(&mut self.0).into_values());
        kernels.iter_mut().for_each(|it| drop(it.times_ns.drain(..it.times_ns.len().saturating_sub(runs))));
        kernels
    }
}
