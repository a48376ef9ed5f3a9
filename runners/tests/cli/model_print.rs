//! `accelrig model print`.

use accelrig_testkit::ascend_sample;

use crate::support::Scratch;

/// Has the names that the examples in PopRT's manual use.
pub const MANUAL: &str = r#"
text = '''g (float[1,2,4,4] input) => (float[1,2,4,4] output) <float[2,2,1,1] w = {1, 2, 3, 4.5}> {
    [Conv] Conv_output_0 = Conv <kernel_shape = [1, 1]> (input, w)
    [Sigmoid] Sigmoid_output_0 = Sigmoid(Conv_output_0)
    [Mul] Mul_output_0 = Mul(Conv_output_0, Sigmoid_output_0)
    [Relu] output = Relu(Mul_output_0) }'''
save_model('model.onnx', text)
model = onnx.load('model.onnx')
model.graph.initializer[0].name = model.graph.node[0].input[1] = 'onnx::Conv_770'
model.producer_name = 'pytorch'
onnx.save(model, 'model.onnx')
"#;

#[test]
fn the_manuals_examples_work() {
    let scratch = Scratch::new();
    scratch.python(MANUAL);
    let run = |line: &str| scratch.run(&format!("accelrig model {line}"));
    run("modify --src_model model.onnx --extract input_names=Conv_output_0 output_names=Mul_output_0 \
         --output_model extracted.onnx")
    .succeeds();
    run("modify --src_model model.onnx --update onnx::Conv_770=zeros").succeeds();
    run("print --src_model model.onnx --name onnx::Conv_770")
        .succeeds()
        .prints("Weight: onnx::Conv_770\n  Shape: [2, 2, 1, 1]\n  Data type: float32\n")
        .prints("Value:\n    [[[[1.0]],\n      [[2.0]]],\n     [[[3.0]],\n      [[4.5]]]]\n");
    run("print --src_model ./extracted.onnx --level graph")
        .succeeds()
        .prints("Model inputs:\n  Name: Conv_output_0\n    Shape: [1, 2, 4, 4]\n    Data type: float32\n")
        .prints("Model graph:\n  Node: Sigmoid\n  Node: Mul\n");
    scratch.python(
        "
        x = ramp(1, 2, 4, 4) / 8
        for path in ['extracted.onnx', 'model.onnx.updated.onnx']:
            onnx.checker.check_model(path, full_check=True)
        assert_allclose(reference('extracted.onnx', [{'Conv_output_0': x}])['Mul_output_0'][0], x / (1 + np.exp(-x)), 1e-5)
        same(reference('model.onnx.updated.onnx', [{'input': x}])['output'][0], 0 * x)
        ",
    );
}

#[test]
fn each_level_adds_to_the_one_before() {
    let scratch = Scratch::new();
    scratch.python(MANUAL);
    let additions = [
        ("model", "  Producer name: pytorch\n"),
        ("graph", "  Node: Conv\n"),
        ("node", "    Op type: Conv\n    Attributes:\n      kernel_shape: [1, 1]\n"),
        ("tensor", "      Weight: onnx::Conv_770\n        Shape: [2, 2, 1, 1]\n"),
    ];
    for (position, (level, _)) in additions.iter().enumerate() {
        let run = scratch.run(&format!("accelrig model print --model model.onnx --level {level}"));
        let shown = additions.map(|(_, text)| run.succeeds().stdout.contains(text));
        assert_eq!(shown, std::array::from_fn(|at| at <= position), "{}", run.stdout);
    }
    let found = scratch.run("accelrig model print model.onnx --name '^(Mul|onnx)'");
    let heads: Vec<_> = found.succeeds().stdout.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!(heads, ["Node: Mul", "Weight: onnx::Conv_770", "Tensor: Mul_output_0"]);
    assert!(!found.stdout.contains("Value:"));
    scratch
        .run("accelrig model print model.onnx --name onnx::Conv_707")
        .refuses(&["nearest are 'onnx::Conv_770'"]);
}

#[test]
fn counts_agree_with_onnx_and_cover_a_packed_model() {
    let scratch = Scratch::new();
    let expected = scratch.python(
        "
        graph = onnx.load('examples/digits.onnx').graph
        sizes = [numpy_helper.to_array(it).size for it in graph.initializer]
        print(f'  Parameters: {sum(sizes)} in {len(sizes)} weights\\n  Operators: {len(graph.node)}')
        print('    Conv:', sum(node.op_type == 'Conv' for node in graph.node))
        ",
    );
    scratch.run("accelrig model print examples/digits.onnx").succeeds().prints(&expected).prints("[batch, ");
    let packed =
        "accelrig popef pack examples/digits.onnx --dim batch=7 -o p.bin; accelrig model print p.bin";
    scratch.run(packed).succeeds().prints(&expected).prints("Shape: [7, 1, ");
    scratch.run("accelrig model print examples/feed.popef").succeeds().prints("no ONNX model");
}

#[test]
#[ignore = "needs ../shared"]
fn tensorflow_and_ascend_models_print() {
    let files = ["pb/a3c_pong_model.pb", "om/a3c_pong_model.om", "atc-json/tdnn.json"];
    let [frozen, compiled, json] = files.map(|name| ascend_sample(name).display().to_string());
    let print =
        |file: &str, flags: &str| Scratch::new().run(&format!("accelrig model print '{file}' {flags}"));
    // The compiler keeps every weight but the one-element axis of ArgMax.
    print(&frozen, "--level tensor").succeeds().prints("Parameters: 151689 in 12").prints("    Conv2D: 3\n");
    print(&compiled, "--level tensor")
        .succeeds()
        .prints("Parameters: 151688 in 11")
        .prints("    Conv2D: 3\n");
    print(&json, "--name ^Pad_49$").succeeds().prints("Op type: PadV3").prints("kernel: te_padv3_");
    Scratch::new().run(&format!("accelrig model modify '{frozen}' --sort")).refuses(&["only an ONNX model"]);
}

#[test]
fn odd_names_types_and_files_are_handled() {
    let scratch = Scratch::with_model(
        "g (string[2] s, int64[2] x) => (string[2] t, int64[2] y) <int64[2] w = {9007199254740993, -1}> {
            t = Identity(s) y = Add(x, w) }",
        r"
        model = onnx.load('m.onnx')
        model.graph.node[1].name = 'a+(b\x1b[2J\nNode: forged'
        onnx.save(model, 'm.onnx')
        Path('cut.onnx').write_bytes(Path('m.onnx').read_bytes()[:40])
        ",
    );
    scratch.run("accelrig model print m.onnx").succeeds().prints("Data type: string");
    scratch.run("accelrig model print m.onnx --name w").succeeds().prints("[9007199254740993, -1]");
    scratch.run("accelrig model print m.onnx --name 'a+('").succeeds().prints(r"a+(b\u{1b}[2J\nNode: forged");
    for (file, cause) in
        [("cut.onnx", "truncated"), ("examples", "regular file"), ("none.pb", "No such file")]
    {
        scratch.run(&format!("accelrig model print {file}")).refuses(&[file, cause]);
    }
}
