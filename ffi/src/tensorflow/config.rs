//! The settings of a session.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
struct ConfigProto {
    #[prost(btree_map = "string, int32", tag = "1")]
    device_count: BTreeMap<String, i32>,
    #[prost(int32, tag = "2")]
    intra_op_parallelism_threads: i32,
    #[prost(int32, tag = "5")]
    inter_op_parallelism_threads: i32,
    #[prost(bool, tag = "7")]
    allow_soft_placement: bool,
    #[prost(message, optional, tag = "10")]
    graph_options: Option<GraphOptions>,
}

#[derive(Message)]
struct GraphOptions {
    #[prost(message, optional, tag = "3")]
    optimizer_options: Option<OptimizerOptions>,
    #[prost(message, optional, tag = "10")]
    rewrite_options: Option<RewriterConfig>,
}

#[derive(Message)]
struct OptimizerOptions {
    #[prost(int32, tag = "3")]
    opt_level: i32,
}

#[derive(Message)]
struct RewriterConfig {
    #[prost(bool, tag = "19")]
    disable_meta_optimizer: bool,
}

const ON_THE_CALLING_THREAD: i32 = -1;
const NO_OPTIMISATION: i32 = -1;

/// Operators run one after another, each on `threads` threads, so that a stream uses no more than that.
pub fn encoded(threads: usize, optimise: bool) -> Vec<u8> {
    let config = ConfigProto {
        // A GPU build would move the graph there, and compute float32 products in TensorFloat-32.
        device_count: [("GPU".into(), 0)].into(),
        // Graphs keep the names of the devices that they were trained on.
        allow_soft_placement: true,
        intra_op_parallelism_threads: threads as i32,
        inter_op_parallelism_threads: ON_THE_CALLING_THREAD,
        graph_options: (!optimise).then_some(GraphOptions {
            optimizer_options: Some(OptimizerOptions { opt_level: NO_OPTIMISATION }),
            rewrite_options: Some(RewriterConfig { disable_meta_optimizer: true }),
        }),
    };
    config.encode_to_vec()
}
