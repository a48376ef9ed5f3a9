//! compare: the rule, the kinds of side, and how samples and names pair up.

use serde_json::json;

use crate::support::{OPEN_BATCH, Scratch, culprits, tensor, warns};

#[test]
fn the_rule_on_awkward_pairs() {
    let scratch = Scratch::new();
    scratch.python(
        "
        arrays = dict(zeros=[0., 0], ones=[1., 1], twos=[2., 2], nan=[np.nan, 1], inf=[np.inf, 1], three=3., four=4.,
                      big=[2**53], bigger=[2**53 + 1], row=[[1., 1]], near=[1., 1.01])
        for name, values in arrays.items():
            np.save(name, values)
        ",
    );
    for pair in [
        "zeros ones",
        "ones zeros",
        "nan ones",
        "ones nan",
        "nan inf",
        "ones twos",
        "three four",
        "big bigger",
        "ones row",
    ] {
        scratch.compare(&format!("{}.npy", pair.replace(' ', ".npy ")), 1);
    }
    scratch.compare("zeros.npy zeros.npy", 0);
    for name in ["nan", "inf"] {
        assert!(warns(&scratch.compare(&format!("{name}.npy {name}.npy"), 0), "same places"));
    }
    scratch.compare("ones.npy near.npy", 0);
    for flag in ["--atol 1e-3", "--rtol 1e-3", "--max_rel_l2 1e-3", "--min-cosine 0.999999"] {
        scratch.compare(&format!("ones.npy near.npy {flag}"), 1);
    }
    scratch.compare("big.npy bigger.npy --max_integer_differences 1", 0);
}

#[test]
fn every_kind_of_side_meets_every_other() {
    let scratch = Scratch::new();
    scratch.python(
        "
        from safetensors.numpy import save_file
        network('good.onnx')
        edit_model('good.onnx', 'bad.onnx', w3=lambda w: 2 * w)
        np.save('x.npy', ramp(2, 32) / 64)
        for name in ['good', 'bad']:
            y = reference(f'{name}.onnx', [{'x': np.load('x.npy')}])['y']
            os.mkdir(f'{name}.folder')
            np.save(f'{name}.folder/y.npy', y[0])
            np.save(f'{name}.npy', y[0])
            y.tofile(f'{name}.bin')
            np.savez(f'{name}.npz', y=y)
            save_file({'y': y[0]}, f'{name}.safetensors')
        ",
    );
    let make = "for it in good bad; do real-data -o $it.popef $it.onnx x.npy
        offline-dump --model_path $it.onnx --input_data x.npy -o $it.tree; done";
    scratch.run(make).succeeds();
    let kinds = ["onnx", "tree", "folder", "npy", "bin", "npz", "safetensors", "popef"];
    for (ours, theirs) in kinds.iter().flat_map(|ours| kinds.map(|theirs| (*ours, theirs))) {
        let flags = match [ours, theirs] {
            ["bin", "bin"] => "--dtype float32",
            sides if sides.contains(&"onnx") && !sides.contains(&"tree") => "--input_data x.npy",
            _ => "",
        };
        scratch.compare(&format!("good.{ours} good.{theirs} {flags}"), 0);
        let report = scratch.compare(&format!("good.{ours} bad.{theirs} {flags}"), 1);
        assert!(report["tensors"].as_array().unwrap().iter().any(|it| it["rel_l2"].as_f64() > Some(0.99)));
    }
    scratch.run("compare good.bin good.bin").refuses(&["--dtype"]);
    scratch.run("head -c 100 good.bin > short.bin; compare good.npy short.bin").refuses(&["short.bin"]);
    scratch.run("compare good.onnx good.npy").refuses(&["--input_data"]);
    scratch.run("compare good.npy good.npy --device openvino").refuses(&["--device"]);
    scratch.run("compare good.npy absent").refuses(&["absent"]);
}

#[test]
fn one_bad_sample_among_thousands_is_named() {
    let scratch = Scratch::with_model(
        "g (float[1,4] x) => (float[1,4] y, float total) { y = Neg(x) total = ReduceSum<keepdims=0>(x) }",
        "
        x = np.ones((10000, 1, 4), 'float32')
        np.save('good.npy', x)
        np.savez('good.npz', y=-x, total=x.sum((1, 2)))
        x[7777] *= 1.5
        np.save('bad.npy', x)
        ",
    );
    scratch
        .run("for it in good.popef bad.npz; do real-data -o $it m.onnx ${it%.*}.npy --inflight 256; done")
        .succeeds();
    for sides in ["good.npz bad.npz", "good.popef bad.npz", "good.npz bad.npz --model m.onnx"] {
        let report = scratch.compare(sides, 1);
        assert_eq!(
            (&report["samples"], &report["failing_samples"]),
            (&json!(10000), &json!(["7777"])),
            "{sides}"
        );
    }
    scratch.compare("good.npz bad.npz --whole", 0);
}

#[test]
fn samples_may_vary_in_shape_but_not_be_missing() {
    let scratch = Scratch::with_model(
        OPEN_BATCH,
        "
        np.savez('feed.npz', **{f'x/{index}': ramp(rows, 4) for index, rows in enumerate([1, 3, 3, 2])})
        np.savez('bad.npz', **{f'y/{index}': ramp(rows, 4) + (index == 2) for index, rows in enumerate([1, 3, 3, 2])})
        ",
    );
    let make = "real-data -o all.npz m.onnx feed.npz; real-data -o all.popef m.onnx feed.npz
        real-data -o few.popef m.onnx feed.npz -n 3; real-data -o one.npz m.onnx feed.npz -n 1";
    scratch.run(make).succeeds();
    assert_eq!(scratch.compare("all.npz all.popef", 0)["samples"], 4);
    assert_eq!(scratch.compare("all.popef bad.npz", 1)["failing_samples"], json!(["2"]));
    assert_eq!(scratch.compare("m.onnx bad.npz --input_data feed.npz", 1)["failing_samples"], json!(["2"]));
    assert_eq!(scratch.compare("all.npz few.popef", 1)["missing_samples"], json!(["3"]));
    assert_eq!(scratch.compare("m.onnx few.popef --input_data feed.npz", 1)["missing_samples"], json!(["3"]));
    assert_eq!(scratch.compare("all.npz one.npz", 1)["missing_samples"], json!(["1", "2", "3"]));
    assert!(warns(&scratch.compare("few.popef all.npz", 0), "1 sample that the reference lacks"));
}

#[test]
fn expected_results_must_be_there() {
    let scratch = Scratch::with_model(
        OPEN_BATCH,
        "
        np.save('x.npy', ramp(2, 4))
        np.savez('both.npz', y=ramp(2, 4), z=ramp(3))
        np.savez('wrong.npz', y=ramp(2, 4), z=-ramp(3))
        np.savez('y.npz', y=ramp(2, 4))
        np.savez('other.npz', p=ramp(2), q=ramp(2))
        ",
    );
    scratch.run("compare both.npz other.npz").refuses(&["no tensor name in common", "'z'", "'p'"]);
    for sides in ["y.npz", "y.npz --model m.onnx", "m.onnx --input_data x.npy", "wrong.npz --model m.onnx"] {
        assert_eq!(tensor(&scratch.compare(&format!("both.npz {sides}"), 1), "z")["status"], "fail");
    }
    assert_eq!(scratch.compare("y.npz both.npz", 0)["unmatched"], json!(["z"]));
    assert_eq!(scratch.compare("both.npz both.npz --model m.onnx", 0)["unmatched"], json!([]));
}

#[test]
fn every_output_of_a_model_counts() {
    let text = "g (float[2] x) => (float[2] y, float[2] w) <float[2] w = {1, 2}> { a = Neg(x) y = Exp(a) }";
    let scratch = Scratch::with_model(text, "np.save('x.npy', ramp(2))");
    for (from, to, output) in [("1, 2", "1, 5", "w"), ("float[2] y", "float[2] a", "y")] {
        scratch.python(&format!("save_model('bad.onnx', {:?})", text.replace(from, to)));
        assert_eq!(tensor(&scratch.compare("m.onnx bad.onnx", 1), output)["status"], "fail");
    }
    scratch.run("real-data -o out.npz m.onnx x.npy").succeeds();
    assert_eq!(scratch.compare("out.npz m.onnx --input_data x.npy", 0)["compared"], 2);
}

#[test]
fn trees_may_lack_layers_but_not_outputs_or_shapes() {
    let scratch = Scratch::new();
    scratch.python(
        "network('m.onnx')\nonnx.save(onnx.shape_inference.infer_shapes(onnx.load('m.onnx')), 'm.onnx')",
    );
    let make =
        "dump() { offline-dump --model_path m.onnx -o \"$@\"; }; dump all --dim N=1~3; dump few --dim N=3-1
        dump gaps --dim N=1~3 --exclude Relu; dump headless --dim N=1~3; rm headless/*/*/dump_data/onnx/Y.*
        dump other --dim N=1~3 --seed 1";
    scratch.run(make).succeeds();
    assert_eq!(scratch.compare("all gaps", 0)["unmatched"], json!(["b"]));
    assert_eq!(tensor(&scratch.compare("all headless", 1), "y")["status"], "fail");
    let report = scratch.compare("all few", 1);
    assert_eq!((&report["missing_samples"], &report["failed"]), (&json!(["x-2_32"]), &json!(0)));
    scratch.compare("all/*/x-3_32 few/*/x-3_32/dump_data/onnx", 0);
    let report = scratch.compare("all other", 1);
    assert!(warns(&report, "different values of input 'x'") && culprits(&report).is_empty());
    scratch.run("rm -r gaps/*/x-2_32").succeeds();
    assert_eq!(scratch.compare("m.onnx gaps", 1)["missing_samples"], json!(["x-2_32"]));
}

#[test]
fn a_sweep_in_msprobes_layout_is_either_side() {
    let scratch = Scratch::with_model(
        "g (float[N] x) => (float[N] y) { a = Neg(x) y = Abs(a) }",
        "
        for tree, factor in [('good', 1), ('bad', 3)]:
            for size in [9, 10]:
                folder, x = Path(f'{tree}/20260101000000/x-{size}/dump_data/onnx'), ramp(size) / 7
                folder.mkdir(parents=True)
                a = -x * (factor if size == 9 else 1)
                files = {'input_Neg_0': x, 'Neg_0': a, 'input_Abs_1': a, 'Abs_1': -a}
                for time, (stem, value) in enumerate(files.items()):
                    np.save(folder / f'{stem}.0.{1767225600000000 + time}.npy', value)
        ",
    );
    for sides in ["good good", "m.onnx good", "good m.onnx"] {
        assert_eq!(scratch.compare(sides, 0)["compared"].as_u64(), Some(2));
    }
    let report = scratch.compare("good bad", 1);
    assert_eq!((&report["failing_samples"], &report["first_divergence"]), (&json!(["x-9"]), &json!("Neg_0")));
    for sides in ["m.onnx bad", "good bad --model m.onnx"] {
        assert_eq!(culprits(&scratch.compare(sides, 1)), ["Neg_0"]);
    }
}

#[test]
fn the_csv_has_msprobes_columns_and_names_stay_text() {
    let scratch = Scratch::new();
    scratch.python(
        "
        np.savez('a.npz', **{'=1+1': np.float32([3, 4]), '1e5': np.float32([1, 2, 3]), 'a,b': np.float32([1])})
        np.savez('b.npz', **{'=1+1': np.float32([6, 8]), '1e5': np.float32([1, 2, 3]), 'a,b': np.float32([np.nan])})
        ",
    );
    scratch.compare("a.npz b.npz --csv out.csv", 1);
    scratch.python(
        r#"
        import csv
        rows = {row['GroundTruth']: row for row in csv.DictReader(open('out.csv'))}
        assert {name: row['IsPrecisionError'] for name, row in rows.items()} == {"'=1+1": 'YES', "'1e5": 'NO', 'a,b': 'YES'}
        figures = ['CosineSimilarity', 'MaxAbsoluteError', 'RelativeEuclideanDistance', 'MeanAbsoluteError']
        assert [float(rows["'=1+1"][column]) for column in figures] == [1, 4, 1, 3.5]
        "#,
    );
    for flag in ["--csv", "--json"] {
        scratch.write("out", "earlier");
        scratch.run(&format!("ulimit -f 0; compare a.npz b.npz {flag} out")).fails(3, &["out"]);
        assert_eq!(scratch.read("out"), b"earlier");
        scratch.run(&format!("compare a.npz b.npz {flag} b.npz")).refuses(&["b.npz"]);
    }
}

#[test]
fn a_live_check_writes_nothing() {
    let scratch = Scratch::new();
    scratch.python("network('m.onnx')");
    let before = scratch.list(".");
    // No file may grow past 0 bytes, wherever it is.
    let run = scratch.run("ulimit -f 0; compare m.onnx m.onnx --device openvino --precision f32");
    run.succeeds().prints("5 compared").prints("5 operators replayed");
    assert_eq!(scratch.list("."), before);
}

#[test]
fn a_pass_on_nothing_but_empty_tensors_says_so() {
    let scratch = Scratch::new();
    scratch.python(
        "np.savez('none.npz', a=ramp(0, 4), b=ramp(3, 0))\nnp.savez('some.npz', a=ramp(0, 4), b=ramp(3))",
    );
    assert!(warns(&scratch.compare("none.npz none.npz", 0), "only shapes were checked"));
    assert!(!warns(&scratch.compare("some.npz some.npz", 0), "only shapes were checked"));
}
