use accelrig_feeds::npu::{Layout, find_runs, mangle};
use accelrig_feeds::{DType, Result};
use accelrig_graph::{AscendModel, NpuMapping, OnnxModel, onnx_tensors};
use accelrig_testkit::npu_dump::{Dumped, dump_file};
use accelrig_testkit::protobuf::nested;
use accelrig_testkit::{ascend_sample, assert_refused, python};
use tempfile::TempDir;

/// A folder of dump files, and an ONNX graph whose nodes' outputs are named `{node}.{slot}`.
struct Scene {
    folder: TempDir,
    onnx: OnnxModel,
    time: usize,
}

impl Scene {
    /// `nodes` are `Op_name input...`, separated by commas. The last one makes `output`.
    fn new(inputs: &str, nodes: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let script = format!(
            "from onnx import helper as h, save
inputs, nodes = {inputs:?}.split(), [line.split() for line in {nodes:?}.split(',')]
outputs = lambda name: ['output'] if name == nodes[-1][0] else [f'{{name}}.{{n}}' for n in range(4 if 'NMS' in name else 1)]
reads = lambda names: [name if name in inputs or '.' in name else name + '.0' for name in names]
made = [h.make_node(name.split('_')[0], reads(rest), outputs(name), name) for name, *rest in nodes]
values = lambda names: [h.make_tensor_value_info(name, 1, None) for name in names]
save(h.make_model(h.make_graph(made, 'g', values(inputs), values(['output']))), 'model.onnx')"
        );
        python::run(folder.path(), &script);
        Self { onnx: OnnxModel::open(folder.path().join("model.onnx")).unwrap(), folder, time: 0 }
    }

    fn write(&mut self, op_type: &str, name: &str, header_name: &str, inputs: &[Dumped], outputs: &[Dumped]) {
        self.time += 1;
        let path = self.folder.path().join(format!("{op_type}.{}.1.2.{}", mangle(name), self.time));
        std::fs::write(path, dump_file(header_name, inputs, outputs)).unwrap();
    }

    /// Dumps operators as the graph describes them, with bare headers. Element `i` has the bits `i`, wrapped.
    fn dump(&mut self, compiled: &AscendModel, names: &[&str]) {
        let operator = |name: &str| compiled.operators().iter().find(|it| it.name == name).unwrap();
        let tensor = |it: &accelrig_graph::Descriptor| {
            let shape: Vec<usize> = it.shape.iter().map(|&size| size as usize).collect();
            let dtype = it.dtype.unwrap();
            let values = (0..shape.iter().product::<usize>()).map(usize::to_le_bytes);
            let bytes = values.flat_map(|bits| bits.into_iter().take(dtype.size())).collect();
            let dtype =
                (1..13).find(|&code| accelrig_feeds::npu::dtype_from_code(code) == Some(dtype)).unwrap();
            let layout = (0..40).find(|&code| Some(Layout::from_code(code)) == it.layout).unwrap();
            Dumped { dtype: dtype as u64, layout: layout as u64, shape, bytes, extra: Vec::new() }
        };
        for op in names.iter().map(|name| operator(name)) {
            let fed = op.inputs.iter().map(|(name, _)| operator(name)).filter(|it| it.op_type == "Data");
            let inputs: Vec<_> = fed.map(|data| tensor(&data.outputs[0])).collect();
            self.write(
                &op.op_type,
                &op.name,
                "",
                &inputs,
                &op.outputs.iter().map(tensor).collect::<Vec<_>>(),
            );
        }
    }

    fn map(&self, compiled: Option<&AscendModel>) -> Result<NpuMapping> {
        onnx_tensors(&find_runs(self.folder.path()).unwrap()[0], compiled, &self.onnx)
    }
}

fn pairs(mapping: &NpuMapping) -> Vec<String> {
    let pair = |it: &accelrig_graph::MappedTensor| {
        format!("{} {} {}", it.onnx_tensor, it.npu_op, it.fused_nodes.join("+"))
    };
    mapping.matched.iter().map(|tensor| pair(tensor).trim_end().replace("PartitionedCall_", "")).collect()
}

const TDNN: &str = "Transpose_0 feats, Pad_49 Transpose_0, Conv_52 Pad_49, Transpose_55 Conv_52, \
    BatchNormalization_60 Transpose_55, RandomNormalLike_327 BatchNormalization_60, Concat_341 RandomNormalLike_327, \
    Unsqueeze_342 Concat_341, MatMul_368 Unsqueeze_342, Add_370 MatMul_368, LogSoftmax_385 Add_370, \
    Reshape_390 LogSoftmax_385, Squeeze_391 Reshape_390";

#[test]
#[ignore = "needs ../shared"]
fn the_traps_of_a_real_graph_are_avoided() {
    let path = ascend_sample("atc-json/tdnn.json");
    let compiled = AscendModel::open(path).unwrap();
    let mut scene = Scene::new("feats", TDNN);
    scene.dump(&compiled, &["trans_TransData_4"]);
    assert_eq!(pairs(&scene.map(Some(&compiled)).unwrap()), ["Pad_49.0 trans_TransData_4 Pad_49"]);

    let random = "PartitionedCall_RandomNormalLike_327_random_standard_normal_170";
    let scaled = "trans_Cast_65PartitionedCall_RandomNormalLike_327_mul_171";
    scene.dump(&compiled, &["trans_Cast_0", "Pad_49", "PartitionedCall_Conv_52_Conv2D_12"]);
    scene.dump(
        &compiled,
        &["trans_Cast_10trans_TransData_8", "BatchNormalization_60_BNInferenceD", random, scaled],
    );
    scene.dump(&compiled, &["PartitionedCall_RandomNormalLike_327_add_172", "trans_TransData_73", "Mul_312"]);
    scene.dump(&compiled, &["MatMul_368", "trans_TransData_93", "LogSoftmax_385", "trans_Cast_95"]);
    let mapping = scene.map(Some(&compiled)).unwrap();
    let expected = [
        "feats trans_Cast_0",
        "Pad_49.0 Pad_49 Pad_49",
        "Conv_52.0 Conv_52_Conv2D_12 Conv_52",
        "BatchNormalization_60.0 BatchNormalization_60_BNInferenceD BatchNormalization_60",
        "RandomNormalLike_327.0 RandomNormalLike_327_add_172 RandomNormalLike_327",
        "Unsqueeze_342.0 trans_TransData_73 Unsqueeze_342",
        "Add_370.0 MatMul_368 MatMul_368+Add_370",
        "LogSoftmax_385.0 LogSoftmax_385 LogSoftmax_385",
        "Reshape_390.0 trans_Cast_95 Reshape_390",
        "output trans_Cast_95 Squeeze_391",
    ];
    assert_eq!(pairs(&mapping), expected);
    assert_eq!(mapping.unmatched, [random, scaled, "Mul_312"].map(|name| format!("{name}:0")));
    let read = |at: usize| mapping.matched[at].read().unwrap();
    assert_eq!((read(0).dtype(), read(0).shape()), (DType::F32, &[1, 1800, 23][..]));
    assert_eq!(read(2).shape(), [1, 512, 1, 1800]);
    let bits =
        |tensor: usize, at: usize| read(tensor).as_slice::<accelrig_feeds::f16>().unwrap()[at].to_bits();
    assert_eq!(bits(2, 17 * 1800 + 5), (1800 + 5) * 16 + 1);
    assert_eq!((read(6).shape(), bits(6, 27)), (&[1, 1, 28][..], 256 + 11));

    let other = AscendModel::open(ascend_sample("om/hh_om.om")).unwrap();
    let mut scene = Scene::new("feats", TDNN);
    scene.dump(&compiled, &["Pad_49"]);
    assert_refused(scene.map(Some(&other)), "has none of the dump's operators");
}

#[test]
#[ignore = "needs ../shared"]
fn an_output_that_the_compiler_still_transposes_is_not_matched() {
    let path = ascend_sample("atc-json/sub_model.json");
    let compiled = AscendModel::open(path).unwrap();
    let nodes = "BatchMultiClassNMS_1203 boxes_all scores_all, Cast_1206 BatchMultiClassNMS_1203.2";
    let mut scene = Scene::new("boxes_all scores_all", nodes);
    scene.dump(
        &compiled,
        &["BatchMultiClassNMS_1203", "BatchMultiClassNMS_1203_Output0TransposeAfter", "Cast_1206"],
    );
    for graph in [Some(&compiled), None] {
        let mapping = scene.map(graph).unwrap();
        let names: Vec<_> =
            mapping.matched.iter().map(|tensor| tensor.onnx_tensor.replace("BatchMultiClass", "")).collect();
        assert_eq!(names, ["NMS_1203.1", "NMS_1203.2", "NMS_1203.3", "output"]);
        assert_eq!(mapping.unmatched[0], "BatchMultiClassNMS_1203:0");
    }
}

#[test]
fn without_the_graph_only_what_headers_prove_is_matched() {
    let nodes =
        "Conv_1 x, Relu_2 Conv_1, Abs_/a Relu_2, Neg_/b Abs_/a, Neg__b Neg_/b, Exp_3 Neg__b, Log_4 Exp_3";
    let mut scene = Scene::new("x", nodes);
    let from = |origin: &str| {
        let extra = if origin.is_empty() { Vec::new() } else { nested(4, nested(1, origin)) };
        [Dumped { dtype: 2, layout: 2, shape: vec![2], bytes: vec![0; 4], extra }]
    };
    for (op_type, name, origin) in [
        ("Cast", "trans_Cast_0", "x"),
        ("TransData", "trans_TransData_1", "Conv_1"),
        ("Conv2D", "Conv_1", "Relu_2"),
        ("Abs", "Abs_/a", ""),
        ("Neg", "Neg_/b", ""),
        ("Exp", "twin1", "Exp_3"),
        ("Exp", "twin2", "Exp_3"),
        ("Log", "Log_4", ""),
        ("Log", "Log_4", ""),
    ] {
        scene.write(op_type, name, "", &[], &from(origin));
    }
    let mapping = scene.map(None).unwrap();
    assert_eq!(pairs(&mapping), ["x trans_Cast_0", "Relu_2.0 Conv_1 Relu_2", "Abs_/a.0 Abs__a Abs_/a"]);
    assert_eq!(mapping.unmatched, ["trans_TransData_1:0", "Neg__b:0", "twin1:0", "twin2:0", "Log_4:0"]);

    let mut scene = Scene::new("x", "Abs_/a x, Neg_1 Abs_/a");
    scene.write("Abs", "Abs_/a", "Abs_/a", &from(""), &from(""));
    assert_eq!(pairs(&scene.map(None).unwrap()), ["x Abs_/a", "Abs_/a.0 Abs_/a Abs_/a"]);
}

#[test]
fn nameless_nodes_are_counted_in_file_order_and_before_those_of_subgraphs() {
    let folder = TempDir::new().unwrap();
    let script = "from onnx import helper as h, save
values = lambda *names: [h.make_tensor_value_info(name, 1, None) for name in names]
branch = lambda out: h.make_graph([h.make_node('Neg', ['a'], [out])], out, [], values(out))
nodes = [
    h.make_node('Abs', ['x'], ['a'], 'stem'),
    h.make_node('Constant', [], ['flag'], value=h.make_tensor('', 9, [], [True])),
    h.make_node('If', ['flag'], ['b'], 'choice', then_branch=branch('t'), else_branch=branch('e')),
    h.make_node('Neg', ['c'], ['d']),
    h.make_node('Neg', ['b'], ['c']),
    h.make_node('Exp', ['d'], ['y'], 'head'),
]
save(h.make_model(h.make_graph(nodes, 'g', values('x'), values('y'))), 'model.onnx')";
    python::run(folder.path(), script);
    let mut scene =
        Scene { onnx: OnnxModel::open(folder.path().join("model.onnx")).unwrap(), folder, time: 0 };
    let output = [Dumped { dtype: 2, layout: 2, shape: vec![2], bytes: vec![0; 4], extra: Vec::new() }];
    // atc puts the branch's name in front only for operators that register a hook for their subgraphs.
    for name in ["choice_0_then_branch/Neg_3", "Neg_4", "Neg_2", "Neg_1"] {
        scene.write("Neg", name, name, &[], &output);
    }
    let mapping = scene.map(None).unwrap();
    assert_eq!(pairs(&mapping), ["c Neg_2 Neg_4", "d Neg_1 Neg_3"]);
    assert_eq!(mapping.unmatched, ["choice_0_then_branch/Neg_3:0", "Neg_4:0"]);
}
