//! Folders that other tools wrote: respelt names, RKNN's accuracy_analysis and qnn-net-run.

use accelrig_testkit::repository;
use serde_json::json;

use crate::support::{Scratch, culprits, tensor, warns};

/// `m.onnx` has names as PyTorch exports them. For `script`, `layers` has every tensor of each of the samples `xs`.
fn with_layers(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.python(&format!(
        r#"
        save_model("m.onnx", """g (float[N,3,4,5] x) => (float[N,3] y, int64[N,1] top) <int64[2] axes = {{2, 3}}> {{
            a = Tanh(x) b = Neg(a) c = ReduceMax<keepdims=0>(b, axes) y = Abs(c) top = ArgMax<axis=1>(c) }}""")
        model = onnx.load("m.onnx")
        names = dict(x="in.0", a="/block.0/Tanh_output_0", b="/block.0/Neg:0", c="/head/Max", y="out/y")
        for node in model.graph.node:
            node.name = node.op_type
            node.input[:], node.output[:] = ([names.get(it, it) for it in side] for side in [node.input, node.output])
        model.graph.input[0].name, model.graph.output[0].name = names["x"], names["y"]
        onnx.save(model, "m.onnx")
        xs = np.random.default_rng(0).standard_normal((11, 1, 3, 4, 5), "f")
        np.savez("xs.npz", **{{names["x"]: xs}})
        def run(x):
            c = -np.tanh(x).min((2, 3))
            values = dict(x=x, a=np.tanh(x), b=-np.tanh(x), c=c, y=abs(c), top=c.argmax(1)[:, None])
            return {{names.get(name, name): value for name, value in values.items()}}
        layers = [run(x) for x in xs]
        def place(path):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            return path
        {script}
        "#
    ));
    scratch
}

#[test]
fn files_are_paired_with_the_tensors_whose_names_they_respell() {
    let scratch = with_layers(
        "
        for name, value in layers[0].items():
            np.save(place(f'slashes/{name.replace(\"/\", \"_\")}.npy'), value)
            np.save(place(f'all/{name.translate(str.maketrans(\"/.:\", \"___\")).lstrip(\"_\")}.npy'), value)
        np.savez('true.npz', **layers[0])
        ",
    );
    scratch.run("cp m.onnx all/model.onnx; echo compiled | tee all/model.bin > slashes/model.bin").succeeds();
    for sides in ["m.onnx slashes", "m.onnx all", "all m.onnx", "all slashes --model m.onnx"] {
        let report = scratch.compare(sides, 0);
        assert_eq!(
            json!([report["compared"], report["replayed"], report["unmatched"]]),
            json!([5, 5, []]),
            "{sides}"
        );
    }
    scratch.run("rm */model.bin").succeeds();
    for sides in ["all true.npz --whole", "true.npz all --whole", "slashes all"] {
        assert_eq!(scratch.compare(sides, 0)["compared"], 6, "{sides}");
    }

    scratch.run("rm slashes/_head_Max.npy").succeeds();
    assert_eq!(scratch.compare("all slashes --model m.onnx", 0)["unmatched"], json!(["/head/Max"]));
    scratch.run("rm slashes/out_y.npy").succeeds();
    for sides in ["all slashes --model m.onnx", "slashes m.onnx", "m.onnx slashes"] {
        assert_eq!(tensor(&scratch.compare(sides, 1), "out/y")["status"], "fail");
    }
    scratch.python("np.save('all/block_0_Neg_0.npy', 2 * np.load('all/block_0_Neg_0.npy'))");
    assert!(culprits(&scratch.compare("m.onnx all", 1)).contains(&"Neg"));
}

#[test]
fn an_ambiguous_name_is_left_to_the_user() {
    let model = r#"g (float[4] x) => (float[4] y) { "a/b" = Neg(x) "a.b" = Abs("a/b") y = Sqrt("a.b") }"#;
    let script = "
        os.mkdir('dump')
        for name, value in dict(x=ramp(4), a_b=-ramp(4), y=np.sqrt(ramp(4))).items():
            np.save(f'dump/{name}.npy', value)
    ";
    let scratch = Scratch::with_model(model, script);
    let report = scratch.compare("m.onnx dump", 0);
    assert!(report["compared"] == 1 && warns(&report, "'a_b' may be any of 'a/b', 'a.b'"), "{report}");
    let report = scratch.compare("m.onnx dump --mark_io_mapping a/b=a_b", 0);
    assert!(report["compared"] == 2 && !warns(&report, "ambiguous"), "{report}");
    scratch
        .run("compare m.onnx dump/a_b.npy --input_data dump/x.npy")
        .refuses(&["ambiguous", "--mark_io_mapping"]);
}

#[test]
fn rknn_folders_are_read_through_their_table() {
    let scratch = with_layers(
        "
        stored = {name: value.astype('f') for name, value in layers[0].items() if name != 'top'}
        stored = {'/head/Max_mm': stored.pop('/head/Max')[..., None, None], 'in.0_int8': xs[0], **stored}
        stored = {'/block.0/Neg:0_tp': stored.pop('/block.0/Neg:0').transpose(0, 2, 3, 1), **stored}
        model.graph.output.pop()
        onnx.save(model, 'm.onnx')
        table = ['layer_name    file_name', '-' * 30]
        for name, value in stored.items():
            stem = name.replace('/', '_')
            table.append(f'{name:40}{stem}.txt   ')
            for side in ['golden', 'simulator']:
                np.save(place(f'snapshot/{side}/npy/{stem}.npy'), value)
                np.savetxt(f'snapshot/{side}/{stem}.txt', value.ravel(), '%.9f')
        Path('snapshot/map_name_to_file.txt').write_text('\\n'.join(table))
        ",
    );
    let both = "snapshot/golden snapshot/simulator";
    scratch.run("compare m.onnx snapshot").refuses(&["'golden', 'simulator'"]);
    assert_eq!(scratch.compare(both, 0)["compared"], 6);
    assert_eq!(scratch.compare(&format!("{both} --model m.onnx"), 0)["compared"], 5);
    scratch.run("cp -r snapshot text; rm -r text/*/npy").succeeds();
    for target in ["snapshot/simulator", "snapshot/simulator/npy"] {
        // The vector is the model's tensor. The order of the transposed layer is not known.
        let report = scratch.compare(&format!("m.onnx {target}"), 0);
        assert!(report["compared"] == 3 && tensor(&report, "/head/Max")["status"] == "pass", "{report}");
    }
    assert_eq!(scratch.compare("m.onnx text/simulator", 0)["compared"], 2);
    scratch
        .run("echo 1 two > text/simulator/out_y.txt; compare m.onnx text/simulator")
        .refuses(&["out_y.txt", "value 2"]);

    for (file, code) in [("_block.0_Tanh_output_0", 0), ("out_y", 1)] {
        scratch.run(&format!("rm snapshot/simulator/{{{file}.txt,npy/{file}.npy}}")).succeeds();
        scratch.compare(both, code);
        scratch.compare(&format!("{both} --model m.onnx"), code);
    }
}

#[test]
fn each_result_of_qnn_net_run_is_a_sample() {
    let scratch = with_layers(
        "
        for number, sample in enumerate(layers):
            for name, value in list(sample.items())[1:]:
                value.astype('f').tofile(place(f'out/Result_{number}/{name}.raw'))
                Path(f'out/Result_{number}/{name}_native.raw').write_bytes(bytes(value.size))
                moved = np.moveaxis(value, 1, -1) * (2 if number == 10 and 'Neg' in name else 1)
                moved.astype('f').tofile(place(f'last/Result_{number}/{name}.raw'))
        Path('out/execution_metadata.yaml').write_text('inferences_completed: 11')
        xs[3].tofile('x3.raw')
        ",
    );
    let report = scratch.compare("m.onnx out --input_data xs.npz", 0);
    assert_eq!(json!([report["samples"], report["compared"], report["unmatched"]]), json!([11, 5, []]));
    assert!(report["replayed"] == 5 && !warns(&report, "channels last"), "{report}");
    scratch.compare("out m.onnx --input_data xs.npz", 0);

    let report = scratch.compare("m.onnx last --input_data xs.npz", 1);
    assert!(report["failing_samples"] == json!(["10"]) && culprits(&report).contains(&"Neg"), "{report}");
    assert!(warns(&report, "channels last") && tensor(&report, "/block.0/Tanh_output_0")["status"] == "pass");
    assert!(warns(&scratch.compare("out out --model m.onnx", 0), "no operator is replayed"));

    scratch.run("mv out/Result_3 .; mv x3.raw Result_3/in_0.raw").succeeds();
    assert_eq!(scratch.compare("m.onnx Result_3", 0)["compared"], 5);
    scratch.run("compare m.onnx out --input_data xs.npz").refuses(&["lacks Result_3"]);
    scratch.run("rm Result_3/out/y*").succeeds();
    assert_eq!(tensor(&scratch.compare("m.onnx Result_3", 1), "out/y")["status"], "fail");
}

#[test]
fn the_type_of_a_native_file_is_not_guessed() {
    let scratch = with_layers(
        "
        np.save('x.npy', xs[0])
        layers[0]['out/y'].astype('float16').tofile(place('out/Result_0/out_y_native.raw'))
        layers[0]['top'].astype('int32').tofile('out/Result_0/top_native.raw')
        ",
    );
    scratch.run("compare m.onnx out --input_data x.npy").refuses(&["out_y_native.raw", "--dtype float16"]);
    assert_eq!(scratch.compare("m.onnx out --input_data x.npy --dtype float16", 0)["compared"], 2);
}

#[test]
#[ignore = "needs ../shared"]
fn the_layers_of_real_npu_dumps_are_paired() {
    let (scratch, dumps) = (Scratch::new(), repository().with_file_name("shared").join("data/npu-dumps"));
    scratch
        .run(&format!(
            "ln -s {0}/qnn_htp_fp16_digits qnn; ln -s {0}/rknn_rk3588_i8_digits rknn",
            dumps.display()
        ))
        .succeeds();
    for (sides, compared) in [
        ("qnn/model.onnx qnn", 9),
        ("qnn/model.onnx rknn/simulator", 8),
        ("rknn/golden rknn/simulator --model qnn/model.onnx", 11),
    ] {
        scratch.run(&format!("compare {sides} --json r.json || test $? = 1")).succeeds();
        let report = scratch.json("r.json");
        assert_eq!(json!([report["compared"], report["replayed"]]), json!([compared, 9]), "{sides}");
    }
}
