//! Each format's model as the one kind of outline.

use std::path::Path;

use accelrig_core::units::plural;
use accelrig_feeds::popef::Popef;
use accelrig_feeds::{DType, Result, TensorSpec};
use accelrig_graph::{AscendModel, Descriptor, OnnxModel, Operator, TfGraph, TfNode};

use super::{NodeInfo, Outline, Source, TensorInfo};

/// The attributes under which an Ascend operator's outline has these facts.
pub const FUSION_PASSES: &str = "fusion passes";
pub const KERNEL: &str = "kernel";
pub const MADE_FROM: &str = "made from";

fn parameters(sizes: impl IntoIterator<Item = u64>) -> (&'static str, String) {
    let (count, total) =
        sizes.into_iter().fold((0, 0u64), |(count, total), it| (count + 1, total.saturating_add(it)));
    ("Parameters", format!("{total} in {}", plural(count, "weight")))
}

fn element_count(shape: impl IntoIterator<Item = usize>) -> u64 {
    shape.into_iter().fold(1, |count, size| count.saturating_mul(size as u64))
}

fn by_name(tensors: impl Iterator<Item = TensorInfo>) -> indexmap::IndexMap<String, TensorInfo> {
    tensors.filter(|it| !it.name.is_empty()).map(|it| (it.name.clone(), it)).collect()
}

impl Outline {
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(Source::open(path)?, path)
    }

    pub fn of(source: Source, path: &Path) -> Result<Self> {
        let mut outline = match &source {
            Source::Onnx(model) => of_onnx(model),
            Source::TensorFlow(graph) => of_tensorflow(graph),
            Source::Ascend(model) => of_ascend(model),
            Source::Popef(file) => of_popef(file),
        };
        if matches!(source, Source::Onnx(_)) && Popef::is_popef(path) {
            // The anchors have the shapes that the file runs with.
            let anchored = of_popef(&Popef::open(path)?);
            for (own, anchors) in
                [(&mut outline.inputs, anchored.inputs), (&mut outline.outputs, anchored.outputs)]
            {
                for tensor in own {
                    let anchor = anchors.iter().find(|anchor| anchor.name == tensor.name);
                    tensor.shape = anchor.and_then(|it| it.shape.clone()).or(tensor.shape.take());
                }
            }
            outline.metadata.insert(0, ("Packed in", "PopEF".into()));
        }
        for tensor in outline.inputs.iter().chain(&outline.outputs) {
            outline.tensors.insert(tensor.name.clone(), tensor.clone());
        }
        Ok(Outline { path: path.into(), source: Some(source), ..outline })
    }
}

pub fn onnx_tensor(model: &OnnxModel, name: &str) -> TensorInfo {
    let (dtype, dims) = model.stated(name).map_or((None, None), |it| (Some(it.type_name), it.dims));
    let shape =
        dims.is_some().then(|| TensorSpec { name: String::new(), dtype: DType::F32, dims }.shape_text());
    TensorInfo { name: name.into(), dtype, shape, is_weight: model.is_weight(name) }
}

fn of_onnx(model: &OnnxModel) -> Outline {
    let tensor = |name: &str| onnx_tensor(model, name);
    let nodes = model.nodes().iter().map(|node| {
        let of_bodies = node.reads().iter().filter(|name| !node.inputs().contains(name));
        NodeInfo {
            name: node.name().into(),
            op: if node.domain().is_empty() {
                node.op().into()
            } else {
                format!("{}.{}", node.domain(), node.op())
            },
            inputs: node.inputs().iter().chain(of_bodies).cloned().collect(),
            outputs: node.outputs().to_vec(),
            attributes: node.attributes(),
        }
    });
    let computed = model.nodes().iter().flat_map(|node| node.outputs()).map(String::as_str);
    Outline {
        metadata: model.metadata(),
        inputs: model.input_names().into_iter().map(tensor).collect(),
        outputs: model.output_names().into_iter().map(tensor).collect(),
        totals: vec![parameters(model.weight_sizes())],
        operator_types: model.operator_types(),
        nodes: nodes.collect(),
        tensors: by_name(model.weight_names().into_iter().chain(computed).map(tensor)),
        ..Outline::default()
    }
}

fn of_tensorflow(graph: &TfGraph) -> Outline {
    let inputs = graph.inputs().unwrap_or_default();
    let tensor = |name: &String| {
        let node = graph.producer(name).map(|at| &graph.nodes()[at]);
        let spec =
            node.and_then(TfNode::constant_spec).or(inputs.iter().find(|it| it.name == *name).cloned());
        let stated = spec.as_ref().map(TensorInfo::from).unwrap_or_default();
        TensorInfo { name: name.clone(), is_weight: node.is_some_and(|it| it.op() == "Const"), ..stated }
    };
    let nodes = graph.nodes().iter().map(|node| {
        let controls = node.control_inputs();
        let after = (!controls.is_empty()).then(|| ("runs after".into(), controls.join(", ")));
        let attributes = node.attributes().map(|(name, value)| (name.to_owned(), value.to_string()));
        NodeInfo {
            name: node.name().into(),
            op: node.op().into(),
            inputs: node.inputs().to_vec(),
            outputs: vec![format!("{}:0", node.name())],
            attributes: attributes.chain(after).collect(),
        }
    });
    let mut nodes: Vec<_> = nodes.collect();
    // The file does not count a node's outputs, so those past the first show only where they are read.
    for name in graph.nodes().iter().flat_map(TfNode::inputs) {
        if let Some(at) = graph.producer(name).filter(|&at| !nodes[at].outputs.contains(name)) {
            nodes[at].outputs.push(name.clone());
        }
    }
    let placeholders = graph.nodes().iter().filter(|node| node.is_placeholder());
    let constants = graph.nodes().iter().filter_map(|node| node.constant_spec()?.fixed_shape());
    Outline {
        metadata: vec![
            ("Format", "TensorFlow GraphDef".into()),
            ("Producer version", graph.producer_version().to_string()),
        ],
        inputs: placeholders.map(|node| tensor(&format!("{}:0", node.name()))).collect(),
        outputs: graph.output_names().iter().map(tensor).collect(),
        totals: vec![parameters(constants.map(element_count))],
        operator_types: nodes.iter().map(|node| node.op.clone()).collect(),
        tensors: by_name(nodes.iter().flat_map(|node| &node.outputs).map(tensor)),
        nodes,
        ..Outline::default()
    }
}

fn of_ascend(model: &AscendModel) -> Outline {
    let is_weight = |op: &Operator| matches!(&*op.op_type, "Const" | "Constant" | "FileConstant");
    let tensors = model.operators().iter().flat_map(|op| {
        op.outputs.iter().enumerate().map(move |(slot, it)| TensorInfo {
            name: format!("{}:{slot}", op.name),
            dtype: it.dtype.map(|dtype| dtype.to_string()),
            shape: Some(format!("{:?}{}", it.shape, it.layout.map_or(String::new(), |it| format!(" {it}")))),
            is_weight: is_weight(op),
        })
    });
    let nodes = model.operators().iter().map(|op| {
        let facts = [
            (MADE_FROM, op.original_names.join(", ")),
            (FUSION_PASSES, op.fusion_passes.join(", ")),
            (KERNEL, op.kernel.clone().unwrap_or_default()),
        ];
        NodeInfo {
            name: op.name.clone(),
            op: op.op_type.clone(),
            inputs: op.inputs.iter().map(|(source, slot)| format!("{source}:{slot}")).collect(),
            outputs: (0..op.outputs.len()).map(|slot| format!("{}:{slot}", op.name)).collect(),
            attributes: facts
                .into_iter()
                .filter(|it| !it.1.is_empty())
                .map(|(key, it)| (key.into(), it))
                .collect(),
        }
    });
    // Blocked layouts are padded, so the shape before compiling is the one that counts.
    let size = |it: &Descriptor| {
        let shape = it.origin_shape.as_ref().filter(|it| !it.is_empty()).unwrap_or(&it.shape);
        element_count(shape.iter().map(|&size| size.try_into().unwrap_or(0)))
    };
    let weights = model.operators().iter().filter(|op| is_weight(op)).flat_map(|op| &op.outputs);
    let bytes = model.weight_bytes().map(|bytes| ("Weight bytes", bytes.to_string()));
    Outline {
        metadata: vec![
            ("Format", "Ascend offline model".into()),
            ("Graph name", model.name().into()),
            ("Chip", model.soc_version().unwrap_or("not recorded").into()),
            ("atc version", model.atc_version().unwrap_or("not recorded").into()),
            ("Shapes", if model.is_dynamic() { "dynamic" } else { "fixed" }.into()),
        ],
        inputs: model.inputs().iter().map(Into::into).collect(),
        outputs: model.outputs().iter().map(Into::into).collect(),
        totals: [parameters(weights.map(size))].into_iter().chain(bytes).collect(),
        operator_types: model.operators().iter().map(|op| op.op_type.clone()).collect(),
        nodes: nodes.collect(),
        tensors: by_name(tensors),
        ..Outline::default()
    }
}

/// A compiled executable hides its operators, so there are only anchors and weights.
fn of_popef(file: &Popef) -> Outline {
    use accelrig_feeds::popef::{Direction, TensorInfo as Layout};
    let tensor = |name: &str, layout: &Layout, is_weight| TensorInfo {
        name: name.into(),
        dtype: layout.dtype().map(|dtype| dtype.to_string()),
        shape: Some(format!("{:?}", layout.shape)),
        is_weight,
    };
    let is_stored = |name: &str| file.tensors.iter().any(|blob| blob.name == name);
    let anchors = |direction| {
        let all = file.metadata.iter().flat_map(|it| &it.anchors);
        let wanted = all.filter(|it| it.direction == direction && !is_stored(&it.name));
        wanted.map(|it| tensor(&it.name, &it.info, false)).collect()
    };
    Outline {
        metadata: vec![
            (
                "Format",
                "PopEF with no ONNX model, so no operators; `accelrig popef dump` lists the rest".into(),
            ),
            ("Executables", file.executables.len().to_string()),
            ("Feeds", file.feeds.len().to_string()),
        ],
        inputs: anchors(Direction::Input),
        outputs: anchors(Direction::Output),
        totals: vec![parameters(file.tensors.iter().map(|it| element_count(it.info.shape.iter().copied())))],
        tensors: by_name(file.tensors.iter().map(|it| tensor(&it.name, &it.info, true))),
        ..Outline::default()
    }
}
