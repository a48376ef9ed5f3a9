//! Dumping and comparing graphs that are more than a short list of plain operators.

use crate::support::{Scratch, culprits, tensor};

/// The dump has onnxruntime's `y`, and with `Add` made `Sub` just that node is blamed.
#[track_caller]
fn check(text: &str, script: &str, culprit: &str) {
    let bad = text.replace("Add", "Sub");
    let scratch = Scratch::with_model(
        text,
        &format!("save_model('bad.onnx', {bad:?})\nnp.save('x.npy', ramp(2, 3) + 1)"),
    );
    scratch.python(script);
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    scratch.python(
        "same(np.load(dumped('output')['y']), reference('m.onnx', [{'x': np.load('x.npy')}])['y'][0])",
    );
    scratch.compare("m.onnx output", 0);
    for reference in ["output", "m.onnx --input_data x.npy"] {
        assert_eq!(culprits(&scratch.compare(&format!("{reference} bad.onnx"), 1)), [culprit]);
    }
}

#[test]
fn bodies_read_outer_tensors() {
    let graph = |node: &str| {
        format!(
            "g (float[2,3] x) => (float[2,3] y) <bool yes = {{1}}, int64 count = {{3}}, float[3] w = {{1, 2, 3}}> {{
            a = Neg(x) b = {node} y = Neg(b) }}"
        )
    };
    let branch = "If(yes) <then_branch = t () => (float[2,3] p) { p = Add(a, w) },
        else_branch = e () => (float[2,3] q) { q = Abs(x) }>";
    check(&graph(branch), "", "If_1");
    let repeat =
        "Loop(count, yes, x) <body = l (int64 i, bool go, float[2,3] v) => (bool on, float[2,3] next) {
        on = Identity(go) next = Add(v, a) }>";
    check(&graph(repeat), "", "Loop_1");
    let scan = "Scan(x) <num_scan_inputs = 1, body = s (float[3] row) => (float[3] out) {
        total = ReduceSum<keepdims=0>(a) out = Add(row, total) }>";
    check(&graph(scan), "", "Scan_1");
}

#[test]
fn local_functions_are_operators() {
    let text = r#"<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2,3] x) => (float[2,3] y) { a = Neg(x) b = local.Twice(a) y = Neg(b) }
        <domain: "local", opset_import: ["": 18]> Twice (p) => (q) { q = Add(p, p) }"#;
    check(text, "", "Twice_1");
}

#[test]
fn sequences_and_strings_are_passed_through() {
    let text = "g (float[2,3] x) => (float[2,3] y) <int64 one = {1}> {
        a = Neg(x) list = SequenceConstruct(x, a) b = SequenceAt(list, one)
        words = Cast<to=8>(b) c = Cast<to=1>(words) d = Add(c, a) again = SequenceAt(list, one) y = Mul(d, again) }";
    check(text, "", "Add_5");
}

#[test]
fn unsorted_nodes_keep_the_names_of_their_places() {
    check("g (float[2,3] x) => (float[2,3] y) { y = Neg(b) b = Add(a, a) a = Neg(x) }", "", "Add_1");
}

#[test]
fn a_very_long_chain_is_walked() {
    let scratch = Scratch::new();
    scratch.python(
        "
        nodes = ' '.join(f't{index + 1} = Neg(t{index})' for index in range(20000))
        save_model('m.onnx', f'g (float[2] t0) => (float[2] t20000) {{ {nodes} }}')
        ",
    );
    scratch
        .run("offline-dump --model_path m.onnx --include 't1999?,t20000' --onnx_fusion_switch 0")
        .succeeds();
    scratch.python("edit_tensor('output', 't20000', lambda it: -it)");
    assert_eq!(culprits(&scratch.compare("output output", 1)), ["Neg_19999"]);
}

#[test]
fn external_weights_may_lie_past_2_gib_or_behind_links() {
    let scratch = Scratch::new();
    scratch.python(
        "
        network('m.onnx')
        edit_model('m.onnx', 'bad.onnx', w2=lambda w: w * 1.01)
        model = onnx.load('m.onnx')
        for folder in ['far', 'blobs', 'snapshot']:
            os.mkdir(folder)
        with open('far/weights', 'wb') as file:
            file.seek(5 << 29)
            for weight in model.graph.initializer:
                onnx.external_data_helper.set_external_data(weight, 'weights', file.tell(), len(weight.raw_data))
                file.write(weight.raw_data)
                weight.ClearField('raw_data')
        Path('far/m.onnx').write_bytes(model.SerializeToString())
        onnx.save(onnx.load('m.onnx'), 'blobs/1', save_as_external_data=True, location='m.onnx_data')
        os.rename('blobs/m.onnx_data', 'blobs/2')
        os.symlink('../blobs/1', 'snapshot/m.onnx')
        os.symlink('../blobs/2', 'snapshot/m.onnx_data')
        ",
    );
    for folder in ["far", "snapshot"] {
        let line = format!(
            "ulimit -d 1000000; offline-dump --model_path {folder}/m.onnx -o {folder}.tree --threads 1"
        );
        scratch.run(&line).succeeds();
        assert_eq!(tensor(&scratch.compare(&format!("m.onnx {folder}.tree"), 0), "y")["max_abs"], 0.0);
        for reference in [format!("{folder}.tree"), format!("{folder}/m.onnx")] {
            let report = scratch.compare(&format!("{reference} bad.onnx --repro {folder}.cases"), 1);
            assert_eq!(culprits(&report), ["C"]);
        }
        scratch.python(&format!("onnx.checker.check_model('{folder}.cases/2_C/model.onnx')"));
    }
}
