//! The released items of `accelrig-graph`.

use std::collections::HashSet;
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use accelrig_feeds::{DType, Dim, FileSet, Result, Tensor, TensorSpec, npu};
use accelrig_graph::{
    AscendModel, Descriptor, MappedTensor, Node, NpuMapping, OnnxModel, Operator, Partition, Stated,
    TfAttribute, TfCut, TfGraph, TfNode, is_graph_def, onnx_tensors, read_whole,
};

use crate::any;

fn ascend_model() {
    implements!(AscendModel: Display, Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    fn is_om(path: impl AsRef<Path>) {
        let _: bool = AscendModel::is_om(path);
    }
    fn open(path: impl AsRef<Path>) {
        let _: Result<AscendModel> = AscendModel::open(path);
    }
    let _: &str = AscendModel::name(any::<&AscendModel>());
    let _: Option<&str> = AscendModel::soc_version(any::<&AscendModel>());
    let _: Option<&str> = AscendModel::atc_version(any::<&AscendModel>());
    let _: bool = AscendModel::is_dynamic(any::<&AscendModel>());
    let _: Vec<TensorSpec> = AscendModel::inputs(any::<&AscendModel>());
    let _: Vec<TensorSpec> = AscendModel::outputs(any::<&AscendModel>());
    let _: &[Operator] = AscendModel::operators(any::<&AscendModel>());
    let _: &[Partition] = AscendModel::partitions(any::<&AscendModel>());
    let _: Option<u64> = AscendModel::weight_bytes(any::<&AscendModel>());
}

fn descriptor() {
    implements!(Descriptor: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Option<DType> = any::<Descriptor>().dtype;
    let _: Option<npu::Layout> = any::<Descriptor>().layout;
    let _: Vec<i64> = any::<Descriptor>().shape;
    let _: Option<String> = any::<Descriptor>().origin_name;
    let _: usize = any::<Descriptor>().origin_index;
    let _: Option<npu::Layout> = any::<Descriptor>().origin_layout;
    let _: Option<Vec<i64>> = any::<Descriptor>().origin_shape;
}

fn mapped_tensor() {
    implements!(MappedTensor: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<MappedTensor>().onnx_tensor;
    let _: String = any::<MappedTensor>().npu_op;
    let _: Vec<String> = any::<MappedTensor>().fused_nodes;
    let _: npu::DumpTensor = any::<MappedTensor>().stored;
    let _: Result<Tensor> = MappedTensor::read(any::<&MappedTensor>());
}

fn node() {
    implements!(Node: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Vec<(String, String)> = Node::attributes(any::<&Node>());
    let _: Vec<String> = Node::differences(any::<&Node>(), any::<&Node>());
    let _: &str = Node::name(any::<&Node>());
    let _: &str = Node::op(any::<&Node>());
    let _: &str = Node::domain(any::<&Node>());
    let _: &[String] = Node::inputs(any::<&Node>());
    let _: &[String] = Node::outputs(any::<&Node>());
    let _: &[String] = Node::reads(any::<&Node>());
    let _: bool = Node::is_random(any::<&Node>());
    let _: Option<i64> = Node::int_attribute(any::<&Node>(), any::<&str>());
    let _: bool = Node::is_quantised(any::<&Node>());
}

fn npu_mapping() {
    implements!(NpuMapping: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Vec<MappedTensor> = any::<NpuMapping>().matched;
    let _: Vec<String> = any::<NpuMapping>().unmatched;
}

fn onnx_model() {
    implements!(OnnxModel: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    fn nodes_between(available: impl Fn(&str) -> bool) {
        let _: Vec<usize> = OnnxModel::nodes_between(any::<&OnnxModel>(), any::<&[String]>(), available);
    }
    let _: Result<OnnxModel> =
        OnnxModel::cut(any::<&OnnxModel>(), any::<&[usize]>(), any::<&[TensorSpec]>(), any::<&[String]>());
    let _: Vec<(&'static str, String)> = OnnxModel::metadata(any::<&OnnxModel>());
    let _: Vec<String> = OnnxModel::operator_types(any::<&OnnxModel>());
    let _: Vec<u64> = OnnxModel::weight_sizes(any::<&OnnxModel>());
    let _: Option<Stated> = OnnxModel::stated(any::<&OnnxModel>(), any::<&str>());
    let _: Result<bool> =
        OnnxModel::same_weight_bytes(any::<&OnnxModel>(), any::<&str>(), any::<&OnnxModel>(), any::<&str>());
    let _: OnnxModel = OnnxModel::sorted(any::<&OnnxModel>());
    let _: OnnxModel = OnnxModel::exposing(any::<&OnnxModel>(), any::<&[String]>());
    let _: OnnxModel = OnnxModel::with_output_specs(any::<&OnnxModel>(), any::<&[TensorSpec]>());
    let _: Result<OnnxModel> = OnnxModel::with_weights(any::<&OnnxModel>(), any::<&[(&str, &Tensor)]>());
    let _: Result<()> = OnnxModel::check_links(any::<&OnnxModel>());
    let _: Vec<String> =
        OnnxModel::inputs_needed(any::<&OnnxModel>(), any::<&[String]>(), any::<&[String]>());
    fn reads_between<'a>(model: &'a OnnxModel, outputs: &'a [String], given: &[String]) {
        let _: HashSet<&'a str> = OnnxModel::reads_between(model, outputs, given);
    }
    let _: Result<OnnxModel> = OnnxModel::extract(
        any::<&OnnxModel>(),
        any::<&[String]>(),
        any::<&[String]>(),
        any::<&[TensorSpec]>(),
    );
    let _: Result<OnnxModel> =
        OnnxModel::skeleton(any::<&OnnxModel>(), any::<&[String]>(), any::<&[String]>());
    let _: Option<usize> = OnnxModel::index_limit(any::<&OnnxModel>(), any::<&str>());
    let _: bool = OnnxModel::is_divisor(any::<&OnnxModel>(), any::<&str>());
    fn open(path: impl AsRef<Path>) {
        let _: Result<OnnxModel> = OnnxModel::open(path);
    }
    let _: Result<OnnxModel> = OnnxModel::from_bytes(any::<Vec<u8>>(), any::<&Path>());
    let _: &[Node] = OnnxModel::nodes(any::<&OnnxModel>());
    let _: Option<usize> = OnnxModel::producer(any::<&OnnxModel>(), any::<&str>());
    let _: &Path = OnnxModel::folder(any::<&OnnxModel>());
    let _: bool = OnnxModel::has_external_data(any::<&OnnxModel>());
    let _: Vec<PathBuf> = OnnxModel::external_files(any::<&OnnxModel>());
    let _: String = OnnxModel::sha256(any::<&OnnxModel>());
    let _: Option<&TfGraph> = OnnxModel::frozen(any::<&OnnxModel>());
    let _: Option<DType> = OnnxModel::float_type(any::<&OnnxModel>());
    let _: bool = OnnxModel::is_quantised(any::<&OnnxModel>());
    let _: Result<Vec<TensorSpec>> = OnnxModel::inputs(any::<&OnnxModel>());
    let _: Result<Vec<TensorSpec>> = OnnxModel::outputs(any::<&OnnxModel>());
    let _: Vec<&str> = OnnxModel::input_names(any::<&OnnxModel>());
    let _: Vec<&str> = OnnxModel::output_names(any::<&OnnxModel>());
    let _: Result<OnnxModel> = OnnxModel::sorted_throughout(any::<&OnnxModel>());
    let _: Vec<&str> = OnnxModel::weight_names(any::<&OnnxModel>());
    let _: bool = OnnxModel::is_weight(any::<&OnnxModel>(), any::<&str>());
    let _: Result<Option<Tensor>> = OnnxModel::weight(any::<&OnnxModel>(), any::<&str>());
    let _: Vec<u8> = OnnxModel::to_bytes(any::<&OnnxModel>());
    let _: Result<Vec<u8>> = OnnxModel::to_self_contained_bytes(any::<&OnnxModel>());
    fn save(path: impl AsRef<Path>) {
        let _: Result<()> = OnnxModel::save(any::<&OnnxModel>(), path);
    }
    let _: Result<()> = OnnxModel::save_among(any::<&OnnxModel>(), any::<&mut FileSet>(), any::<&Path>());
}

fn operator() {
    implements!(Operator: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<Operator>().name;
    let _: String = any::<Operator>().op_type;
    let _: Vec<(String, usize)> = any::<Operator>().inputs;
    let _: Vec<String> = any::<Operator>().original_names;
    let _: Vec<Descriptor> = any::<Operator>().outputs;
    let _: Vec<String> = any::<Operator>().fusion_passes;
    let _: Option<String> = any::<Operator>().kernel;
}

fn partition() {
    implements!(Partition: Clone, Copy, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: u32 = any::<Partition>().kind;
    let _: u64 = any::<Partition>().offset;
    let _: u64 = any::<Partition>().size;
}

fn stated() {
    implements!(Stated: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<Stated>().type_name;
    let _: Option<DType> = any::<Stated>().dtype;
    let _: Option<Vec<Dim>> = any::<Stated>().dims;
    let _: bool = any::<Stated>().is_tensor;
}

fn tf_attribute() {
    implements!(TfAttribute: Clone, Debug, PartialEq, Display, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        TfAttribute::Text(any::<String>()),
        TfAttribute::Int(any::<i64>()),
        TfAttribute::Float(any::<f32>()),
        TfAttribute::Bool(any::<bool>()),
        TfAttribute::Type(any::<String>()),
        TfAttribute::Shape(any::<Option<Vec<Dim>>>()),
        TfAttribute::Tensor(any::<String>(), any::<Option<Vec<Dim>>>()),
        TfAttribute::Function(any::<String>()),
        TfAttribute::List(any::<Vec<TfAttribute>>()),
    ];
}

fn tf_cut() {
    implements!(TfCut: Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: TfGraph = any::<TfCut>().graph;
    let _: Vec<String> = any::<TfCut>().inputs;
    let _: Vec<String> = any::<TfCut>().outputs;
    let _: Result<TfCut> = TfCut::with_outputs_as_ends(any::<TfCut>());
}

fn tf_graph() {
    implements!(TfGraph: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<TfCut> = TfGraph::cut(any::<&TfGraph>(), any::<&[TensorSpec]>(), any::<&[String]>());
    fn open(path: impl AsRef<Path>) {
        let _: Result<TfGraph> = TfGraph::open(path);
    }
    let _: String = TfGraph::tensor_name(any::<&str>());
    let _: &[TfNode] = TfGraph::nodes(any::<&TfGraph>());
    let _: Option<usize> = TfGraph::producer(any::<&TfGraph>(), any::<&str>());
    let _: Result<Vec<TensorSpec>> = TfGraph::inputs(any::<&TfGraph>());
    let _: Vec<String> = TfGraph::output_names(any::<&TfGraph>());
    let _: i32 = TfGraph::producer_version(any::<&TfGraph>());
    let _: Option<DType> = TfGraph::float_type(any::<&TfGraph>());
    let _: &[u8] = TfGraph::bytes(any::<&TfGraph>());
    let _: String = TfGraph::sha256(any::<&TfGraph>());
    let _: Result<OnnxModel> = TfGraph::outline(any::<&TfGraph>());
}

fn tf_node() {
    implements!(TfNode: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: &str = TfNode::name(any::<&TfNode>());
    let _: &str = TfNode::op(any::<&TfNode>());
    let _: &[String] = TfNode::inputs(any::<&TfNode>());
    let _: &[String] = TfNode::control_inputs(any::<&TfNode>());
    let _: &dyn Iterator<Item = (&str, TfAttribute)> = &TfNode::attributes(any::<&TfNode>());
    let _: bool = TfNode::is_placeholder(any::<&TfNode>());
    let _: Option<TensorSpec> = TfNode::constant_spec(any::<&TfNode>());
    let _: Result<Tensor> = TfNode::constant(any::<&TfNode>());
}

fn functions() {
    fn call_is_graph_def(path: impl AsRef<Path>) {
        let _: bool = is_graph_def(path);
    }
    let _: Result<NpuMapping> =
        onnx_tensors(any::<&npu::DumpRun>(), any::<Option<&AscendModel>>(), any::<&OnnxModel>());
    let _: Result<Vec<u8>> = read_whole(any::<&Path>(), any::<&str>());
}
