//! The command lines of the replaced tools' manuals, through links to accelrig.

use accelrig_testkit::ascend::{FAULT, Toolkit};

use crate::support::{Run, Scratch};
use crate::tensorflow::with_graphs;

pub const TOOLS: [&str; 6] = [
    "model_debugger",
    "model_runner_benchmark_callbacks",
    "model_runner_benchmark_queues",
    "model_runner_real_data",
    "msprobe",
    "popef_dump",
];
/// Goes before a line that uses the links.
pub const LINKED: &str = "accelrig setup links links >/dev/null; PATH=$PWD/links:$PATH;";

fn run(scratch: &Scratch, line: &str) -> Run {
    scratch.run(&format!("{LINKED} {line}"))
}

#[track_caller]
fn last_line(run: &Run) -> &str {
    run.stdout.lines().last().unwrap_or_default()
}

/// With `model.onnx`, and `model.om` compiled with these flags. Also returns what sets the toolkit's variables.
fn with_npu(flags: &[&str]) -> (Scratch, String) {
    let scratch = Scratch::new();
    let toolkit = Toolkit::install(&scratch.path("toolkit"), false);
    std::fs::copy(scratch.path("examples/digits.onnx"), scratch.path("model.onnx")).unwrap();
    std::fs::rename(toolkit.compile(&scratch.path("model.onnx"), "model", flags), scratch.path("model.om"))
        .unwrap();
    let export = |(name, value): (_, std::ffi::OsString)| format!("export {name}='{}';", value.display());
    (scratch, toolkit.variables().into_iter().map(export).collect())
}

#[test]
fn links_are_made_again_and_replace_nothing_else() {
    let scratch = Scratch::new();
    scratch.run("mkdir bin; ln -s /gone/accelrig bin/msprobe; accelrig setup links bin").succeeds();
    scratch.run("bin/msprobe --version && accelrig setup links bin").succeeds();
    assert_eq!(scratch.list("bin"), TOOLS);
    for (folder, make) in [("a", "echo mine >"), ("b", "ln -s gone"), ("c", "mkdir")] {
        let line = format!("mkdir {folder}; {make} {folder}/msprobe; accelrig setup links {folder}");
        scratch.run(&line).refuses(&["msprobe", "not a link to accelrig"]);
        assert_eq!(scratch.list(folder), ["msprobe"]);
    }
    assert_eq!(scratch.read("a/msprobe"), b"mine\n");
}

#[test]
fn model_runtimes_benchmarks_end_as_scripts_expect() {
    let scratch = Scratch::with_model(
        r#"g (int32[1,110] "input/1", int32[1,110] input) => (float[1,110] "Reshape:0") {
            sum = Add("input/1", input) "Reshape:0" = Cast<to=1>(sum) }"#,
        "",
    );
    scratch.run("accelrig popef pack m.onnx -o bert.popef").succeeds();
    for feeding in ["callbacks", "queues"] {
        let ran = run(&scratch, &format!("NUM=1000 model_runner_benchmark_{feeding} bert.popef"));
        ran.succeeds().prints(&format!("Feeding: {feeding}")).prints("] Total elapsed time in seconds: ");
        ran.prints("] Processed batch(1) * iterations(1000) = 1000\n");
        let fields: Vec<_> = last_line(&ran).split(' ').collect();
        assert!(fields[0].starts_with('[') && fields[1].parse::<f64>().unwrap() > 0.0, "{fields:?}");
        assert_eq!(fields[2..], ["items", "/", "sec"]);

        let missed = run(&scratch, &format!("model_runner_benchmark_{feeding} bert.popef --slo p50=1ns"));
        assert!(!missed.exits(1).prints("iterations(10)").stdout.contains("items / sec"));
    }
}

#[test]
fn model_runtimes_real_data_walk_through_runs() {
    let scratch = Scratch::new();
    scratch.run("cp examples/digits.popef executable.popef; cp examples/feed.popef .").succeeds();
    run(&scratch, "popef_dump feed.popef").succeeds().prints("PopEF file: feed.popef").prints("tensors: 101");
    let ran = run(&scratch, "model_runner_real_data -o out_feed.popef -n 4 executable.popef feed.popef");
    assert!(last_line(ran.succeeds()).ends_with("] Main thread returned"));
    run(&scratch, "popef_dump out_feed.popef")
        .succeeds()
        .prints("Number of tensors: 4")
        .prints("shape [1, 10]");
    run(&scratch, "popef_dump --all executable.popef").succeeds().prints("Anchors:");
    run(&scratch, "popef_dump -m executable.popef").refuses(&["-m"]);

    let wrong = "model_debugger modify --model examples/digits.onnx --update block2.weight=rand -o wrong.onnx
        model_runner_real_data -n 4 wrong.onnx feed.popef --check --reference executable.popef";
    assert!(!run(&scratch, wrong).exits(1).stdout.contains("Main thread returned"));
}

#[test]
fn the_model_debuggers_listings_run() {
    let scratch = with_graphs();
    let against_tensorflow = "model_debugger compare --src_model model.onnx --src_backend onnxruntime \
        --dst_model model.pb --dst_backend tensorflow --input_data x:0=rand --compare_method mse,rmse,mae \
        --dump_data --dump_dir temp_output";
    run(&scratch, against_tensorflow).succeeds().prints("rmse - diff");
    assert_eq!(scratch.list("temp_output"), ["y:0_dst.npy", "y:0_src.npy"]);

    scratch.python(
        r#"
        save_model('model.onnx', '''g (float[1,1,2,2] input) => (float[1,1,2,2] y)
            <float[1,1,1,1] "onnx::Conv_770" = {3}> { Conv_output_0 = Conv(input, "onnx::Conv_770")
            [square] Mul_output_0 = Mul(Conv_output_0, Conv_output_0) y = Neg(Mul_output_0) }''')
        "#,
    );
    let two = "model_debugger compare --src_model model1.onnx --dst_model model2.onnx --input_data input=rand \
        --mark_outputs all";
    run(&scratch, &format!("cp model.onnx model1.onnx; cp model.onnx model2.onnx; {two}"))
        .succeeds()
        .prints("Mul_output_0 - shape: (1, 1, 2, 2)");
    let edits = "model_debugger modify --src_model model.onnx --extract input_names=Conv_output_0 \
            output_names=Mul_output_0 --output_model extracted.onnx
        model_debugger modify --src_model model.onnx --update onnx::Conv_770=zeros
        mkdir debug_tools_dev; mv extracted.onnx debug_tools_dev";
    run(&scratch, edits).succeeds();
    run(&scratch, "model_debugger print --src_model model.onnx --name onnx::Conv_770")
        .succeeds()
        .prints("Value:");
    let graph =
        run(&scratch, "model_debugger print --src_model ./debug_tools_dev/extracted.onnx --level graph");
    assert_eq!(graph.succeeds().prints("Node: square").stdout.matches("Node: ").count(), 1);
    run(&scratch, &format!("cp model.onnx.updated.onnx model2.onnx; {two}")).exits(1);
}

#[test]
fn msprobe_dumps_both_kinds_of_model() {
    let (scratch, npu) = with_npu(&["--input_shape=image:1,1,28,28"]);
    run(&scratch, "msprobe install_deps -m offline --no_check")
        .succeeds()
        .prints("is ready")
        .remarks("--no_check");
    for (model, device) in [("model.onnx", "onnx"), ("model.om", "npu")] {
        let ran =
            run(&scratch, &format!("{npu} msprobe offline_dump --model_path $PWD/{model} -o $PWD/{device}"));
        assert_eq!(last_line(ran.succeeds().prints("dump data success")), "msprobe ends successfully.");
        scratch.run(&format!("ls {device}/*/{{dump_data/{device},input/input_0.bin,model}}")).succeeds();
    }
    let flags = "--input_data onnx/*/input/input_0.bin --input_shape image:1,1,28,28 --rank 0 --output_size 10000 \
        --onnx_fusion_switch False";
    run(&scratch, &format!("msprobe offline_dump --model_path model.onnx {flags}; ls output/*/model"))
        .succeeds();

    let two = "msprobe compare -m offline_data -gp onnx -tp output -o results";
    let ran = run(&scratch, &format!("{two}; {two}"));
    assert_eq!(last_line(ran.succeeds()), "msprobe compare ends successfully.");
    let results = scratch.list("results");
    assert!(results.len() == 2 && results.iter().all(|name| name.starts_with("result_")), "{results:?}");

    let contradiction = "offline_dump --model_path model.om --device ascend:0 --rank 1";
    for (line, phrase) in [
        (contradiction, "--rank 1"),
        ("offline_dump --model_path gone.onnx", "gone.onnx"),
        ("install_deps -m online", "online"),
        ("acc_check", "acc_check"),
        ("compare -m offline_data -gp model.onnx -tp model.onnx", "-m offline_model"),
        ("compare -m atb -gp onnx -tp output", "atb"),
        ("compare -m offline_data -gp onnx -tp output -fr rules.json", "-fr"),
        ("compare -m offline_data -gp onnx -tp output --input_shape x:1", "--input_shape"),
        ("compare -m offline_model -gp model.onnx -tp model.om -om x", "-om"),
        ("compare -m offline_model -gp model.onnx -tp model.om --xlsx", "--xlsx"),
        ("compare -m offline_model -gp model.om -tp model.om", "-gp"),
    ] {
        let refused = run(&scratch, &format!("{npu} msprobe {line}"));
        assert!(!refused.refuses(&[phrase]).stdout.contains("successfully"), "{line}");
    }
}

#[test]
fn msprobe_compare_leaves_its_files_and_fails_on_a_mismatch() {
    let (scratch, npu) = with_npu(&["--input_shape=image:-1,1,28,28", "--dynamic_batch_size=1,3"]);
    let compare = "msprobe compare -m offline_model -gp $PWD/model.onnx -tp $PWD/model.om";
    let one = "--input_shape image:3,1,28,28";
    let passed = run(&scratch, &format!("{npu} {compare} -o $PWD/right {one} -ofs False --rank 1"));
    assert_eq!(last_line(passed.succeeds()), "msprobe compare ends successfully.");
    let sweep = "--dym_shape_range image:1-3,1,28,28";
    let failed = run(&scratch, &format!("{npu} {FAULT}=/block2/Conv {compare} -o wrong {sweep}"));
    assert!(!failed.exits(1).prints("/block2/Conv").stdout.contains("successfully"));
    let two_onnx = "msprobe compare -m offline_model -gp model.onnx -tp model.onnx.updated.onnx";
    run(&scratch, &format!("model_debugger modify model.onnx --update block2.weight=rand; {two_onnx}"))
        .exits(1);
    scratch.python(
        "
        import csv
        def check(folder, root, batch, is_wrong):
            rows = list(csv.DictReader(open(folder / f'result_{root.name}.csv')))
            assert {row['Shape'].split(',')[0] for row in rows} == {f'[{batch}'}, rows
            assert any(row['IsPrecisionError'] == 'YES' for row in rows) == is_wrong, rows
            assert {'npu', 'onnx'} == set(os.listdir(folder / 'dump_data')) and (folder / 'model/model.json').exists()
            image = np.fromfile(folder / 'input/input_0.bin', 'float32').reshape(batch, 1, 28, 28)
            (expected,) = reference('model.onnx', [{'image': image}]).values()
            last = max((folder / 'dump_data/onnx').iterdir(), key=lambda file: file.name.split('.')[-2])
            assert_allclose(np.load(last), expected[0], 1e-4, 1e-5)
            assert (root / 'model/new_model.onnx').exists()
            return len(rows)
        (right,), (wrong,) = Path('right').iterdir(), Path('wrong').iterdir()
        check(right, right, 3, False)
        count = sum(check(wrong / f'image-{batch}_1_28_28', wrong, batch, True) for batch in [1, 3])
        assert len(list(csv.DictReader(open(wrong / 'result_summary.csv')))) == count
        assert 'YES\\n' in next(Path('output').glob('*/result_*.csv')).read_text()
        ",
    );
}

#[test]
fn the_two_dumps_that_msprobe_compare_leaves_are_read_apart() {
    let (scratch, npu) = with_npu(&["--input_shape=image:1,1,28,28"]);
    scratch.run("accelrig model modify model.onnx --update block2.weight=rand -o bad.onnx").succeeds();
    for (out, target, [golden, device]) in [
        ("a", "bad.onnx", ["golden", "onnx"]),
        ("b", "bad.onnx --device openvino", ["onnx", "openvino"]),
        ("c", "model.om", ["onnx", "npu"]),
    ] {
        let models = format!("msprobe compare -m offline_model -gp model.onnx -tp {target} -o {out}");
        let toolkit = if device == "npu" { &npu } else { "" };
        run(&scratch, &format!("{toolkit} {FAULT}=/block2/Conv {models}")).exits(1);
        let dumps = format!("-gp {out}/*/dump_data/{golden} -tp {out}/*/dump_data/{device} -o results");
        run(&scratch, &format!("msprobe compare -m offline_data {dumps}")).exits(1).prints("with a mismatch");
        let inputs = format!("--input_data $(echo {out}/*/input/input_0.bin) --input_shape image:1,1,28,28");
        scratch.compare(&format!("model.onnx {out}/*/dump_data/{golden} {inputs}"), 0);
    }
}

#[test]
fn no_closing_line_follows_a_result_that_was_not_saved() {
    let scratch = Scratch::new();
    let bench = "model_runner_benchmark_queues examples/digits.popef --json j.json";
    let ran = run(&scratch, &format!("(trap '' XFSZ; ulimit -f 0; {bench} 2>&1 || echo exit $?) | cat"));
    assert!(!ran.prints("exit 3").stdout.contains(" items / sec"), "{}", ran.stdout);
}
