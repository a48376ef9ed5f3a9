//! Every command on the double of AscendCL, which also holds the processes to its rules.

use std::time::Duration;

use accelrig_testkit::ascend::{DEVICES, FAIL, FAULT, HANG, Toolkit};
use accelrig_testkit::with_growing_limit;
use serde_json::json;

use crate::support::{BENCHMARKS, Run, Scratch, culprits, warns};

const MODEL: &str = "examples/digits.onnx";

struct Npu {
    scratch: Scratch,
    toolkit: Toolkit,
}

impl Npu {
    /// With `digits.om`, compiled with these flags of atc's.
    fn with_om(flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let toolkit = Toolkit::install(&scratch.path("toolkit"), false);
        let om = toolkit.compile(&scratch.path(MODEL), "digits", flags);
        std::fs::rename(om, scratch.path("digits.om")).unwrap();
        std::fs::create_dir(scratch.path("tmp")).unwrap();
        Self { scratch, toolkit }
    }

    fn new() -> Self {
        Self::with_om(&["--input_shape=image:2,1,28,28"])
    }

    fn run(&self, line: &str) -> Run {
        let export = |(name, value): (_, std::ffi::OsString)| format!("export {name}='{}';", value.display());
        let variables: String = self.toolkit.variables().into_iter().map(export).collect();
        self.scratch.run(&format!("{variables} export TMPDIR=$PWD/tmp\n{line}"))
    }

    #[track_caller]
    fn report(&self, line: &str, code: i32) -> serde_json::Value {
        self.run(&format!("{line} --json report.json")).exits(code);
        self.scratch.json("report.json")
    }

    #[track_caller]
    fn is_left_clean(&self) {
        assert_eq!(self.toolkit.violations(), [""; 0]);
        assert_eq!(self.scratch.list("tmp"), [""; 0]);
    }
}

#[track_caller]
fn assert_blames_the_fused_group(report: &serde_json::Value) {
    let culprits = report["culprits"].as_array().unwrap();
    let groups: Vec<_> = culprits.iter().map(|culprit| &culprit["nodes"]).collect();
    assert_eq!(groups, [&json!(["/block2/Conv", "/block2/Relu"])], "{report:#}");
}

#[test]
fn the_benchmarks_run_an_om_and_compile_an_onnx_model_once() {
    let npu = Npu::new();
    for (benchmark, wait) in BENCHMARKS.into_iter().zip(["aclrtProcessReport", "aclrtSynchronizeEvent"]) {
        let before = npu.toolkit.functions_called().len();
        let report = npu.report(&format!("{benchmark} digits.om --rank 1 --streams 2"), 0);
        let facts = ["device", "precision", "batch", "requests"].map(|key| report[key].clone());
        assert_eq!(facts, [json!("ascend:1"), json!("f16"), json!(2), json!(10)]);
        assert!(npu.toolkit.functions_called()[before..].iter().any(|name| name.contains(wait)), "{wait}");
        let stages = ["copy_in", "compute", "copy_out"].map(|it| report["stages_ns"][it].as_f64().unwrap());
        assert!(stages.iter().all(|&ns| ns > 0.0), "{stages:?}");
        npu.run(&format!("{benchmark} {MODEL} --device ascend"))
            .succeeds()
            .prints("copy in")
            .remarks("in f16");
    }
    assert_eq!(npu.toolkit.atc_runs().len(), 2, "digits.om, and the ONNX model once");
    npu.run("bench-queues digits.om --device cpu").refuses(&["--device ascend"]);
    npu.run("bench-queues digits.om --device ascend:1 --rank 2").refuses(&["--rank 2"]);
    npu.run("bench-queues digits.om --rank 256").refuses(&["--rank"]);
    npu.is_left_clean();
}

#[test]
fn real_data_gives_the_references_answers_and_heeds_output_size() {
    let npu = Npu::with_om(&["--input_shape=image:1~8,1,28,28"]);
    npu.scratch.python("np.save('x.npy', np.random.default_rng(1).random((5, 3, 1, 28, 28), 'float32'))");
    npu.run("real-data -o out.npz digits.om x.npy --output_size 4096").succeeds();
    npu.scratch.python(
        "
        [(name, expected)] = reference('examples/digits.onnx', [{'image': x} for x in np.load('x.npy')]).items()
        assert_allclose(np.load('out.npz')[name], expected, atol=0.01, strict=True)
        ",
    );
    npu.run("real-data -o out.npz digits.om x.npy --output_size 1,2").refuses(&["--output_size"]);
    npu.is_left_clean();
    npu.run("real-data -o out.npz digits.om x.npy --output_size 8").fails(3, &[]);
}

#[test]
fn a_dump_is_the_manuals_tree_and_passes_where_there_is_no_cann() {
    let npu = Npu::new();
    npu.run("offline-dump --model_path digits.om -o npu --rank 1").succeeds().prints("9 operators");
    npu.scratch.python(
        "
        [root] = Path('npu').iterdir()
        assert sorted(it.name for it in root.iterdir()) == ['dump_data', 'input', 'manifest.json', 'model']
        assert len(list(root.glob('dump_data/npu/*/1/digits/*/0/*'))) == 9
        assert json.loads((root / 'model/digits.json').read_text())['graph']
        [summary] = root.glob('dump_data/npu/*_summary.json')
        outputs, summary = Path(str(summary).removesuffix('_summary.json')), json.loads(summary.read_text())
        assert_allclose(summary['throughput'], 2 * 1000 / summary['NPU_compute_time']['mean'])
        [infile], [outfile] = summary['filesinfo']['0']['infiles'], summary['filesinfo']['0']['outfiles']
        image = np.fromfile(infile, 'float32').reshape(2, 1, 28, 28)
        [[expected]] = reference('examples/digits.onnx', [{'image': image}]).values()
        assert_allclose(np.load(outputs / 'output_0.npy'), expected, atol=0.01, strict=True)
        assert Path(outfile).read_bytes() == np.load(outputs / 'output_0.npy').tobytes()
        ",
    );
    npu.is_left_clean();
    let report = npu.scratch.report(&format!("compare {MODEL} npu"));
    assert_eq!((&report["target"]["precision"], &report["warnings"]), (&json!("f16"), &json!([])));
    assert_eq!(
        (&report["compared"], &report["unmatched"]),
        (&json!(7), &json!(["/block1/Conv_output_0", "/block2/Conv_output_0"]))
    );

    // The file that the user gets counts, whatever the operators dumped.
    npu.scratch.python("[file] = Path('npu').rglob('output_0.npy'); np.save(file, 1 - np.load(file))");
    npu.scratch.run(&format!("compare {MODEL} npu")).exits(1);
    npu.scratch
        .run(&format!("truncate -s -9 npu/*/model/*.json; compare {MODEL} npu"))
        .refuses(&["digits.json"]);
    let cut = "truncate -s -9 npu/*/dump_data/npu/*/1/*/*/0/Softmax*";
    npu.scratch.run(&format!("{cut}; compare {MODEL} npu --graph digits.om")).refuses(&["SoftmaxV2"]);
}

#[test]
fn a_fault_inside_a_fused_operator_is_blamed_on_its_group() {
    let npu = Npu::new();
    npu.run(&format!("offline-dump --model_path {MODEL} --dim batch=2 -o cpu --rank 3 --output_size 9"))
        .succeeds();
    for line in
        [format!("{MODEL} {MODEL} --device ascend"), format!("{MODEL} digits.om"), "cpu digits.om".into()]
    {
        assert_eq!(npu.report(&format!("compare {line}"), 0)["culprits"], json!([]));
        assert_blames_the_fused_group(&npu.report(&format!("{FAULT}=/block2/Conv compare {line}"), 1));
    }
    npu.run(&format!("{FAULT}=/block2/Conv offline-dump --model_path digits.om -o npu")).succeeds();
    assert_blames_the_fused_group(&npu.report(&format!("compare {MODEL} npu"), 1));
    // As another tool leaves it, and then the run's folder alone.
    assert_blames_the_fused_group(&npu.report(&format!("rm npu/*/manifest.json; compare {MODEL} npu"), 1));
    let moved = format!("mv npu/*/dump_data/npu/*/0/digits/*/0 run; compare {MODEL} run --graph digits.om");
    assert_blames_the_fused_group(&npu.report(&moved, 1));
    npu.is_left_clean();
}

#[test]
fn a_sweep_gets_a_whole_tree_for_each_shape() {
    let npu = Npu::with_om(&["--input_shape=image:-1,1,28,28", "--dynamic_batch_size=1,3"]);
    let sweep = "--dym_shape_range image:1-3,1,28,28";
    npu.run(&format!("offline-dump --model_path {MODEL} {sweep} -o cpu")).succeeds();
    for (model, folder) in [("digits.om".to_owned(), "om"), (format!("{MODEL} --device ascend"), "atc")] {
        npu.run(&format!("offline-dump --model_path {model} {sweep} -o {folder}")).succeeds();
        npu.run(&format!("ls {folder}/*/image-{{1,3}}_1_28_28/{{model/digits.json,input/input_0.bin}}"))
            .succeeds();
        assert_eq!(npu.report(&format!("compare cpu {folder}"), 0)["samples"], 2);
        assert_eq!(npu.report(&format!("compare {MODEL} {folder}/*/image-3*"), 0)["samples"], 1);
    }
    assert_eq!(npu.report("compare cpu digits.om", 0)["samples"], 2);
    npu.report(&format!("compare {MODEL} digits.om --dim batch=3"), 0);
    npu.run("offline-dump --model_path digits.om --input_shape image:2,1,28,28 -o none")
        .refuses(&["fit none"]);
    assert_eq!(npu.scratch.list("none"), [""; 0]);
    npu.is_left_clean();
}

#[test]
fn models_that_lost_their_names_or_take_image_bytes_are_compared_too() {
    let (npu, shape) = (Npu::new(), "--input_shape=image:2,1,28,28");
    npu.scratch.write("aipp.cfg", "aipp_op { aipp_mode: static\n var_reci_chn_0: 0.0039 }");
    let aipp = format!("--insert_op_conf={}", npu.scratch.path("aipp.cfg").display());
    for (name, flag) in [("aipp", aipp.as_str()), ("nameless", "--out_nodes=/head/Softmax:0")] {
        npu.toolkit.compile(&npu.scratch.path(MODEL), name, &[shape, flag]);
        let line = format!("compare {MODEL} toolkit/{name}.om");
        assert_eq!(npu.report(&line, 0)["compared"], 7);
        assert_blames_the_fused_group(&npu.report(&format!("{FAULT}=/block2/Conv {line}"), 1));
    }
    npu.run("rm toolkit/cann/bin/atc; offline-dump --model_path digits.om -o npu")
        .succeeds()
        .remarks("atc was not");
    assert_eq!(npu.report(&format!("compare {MODEL} npu"), 0)["compared"], 7);
    npu.is_left_clean();
}

#[test]
fn the_self_test_covers_both_paths_and_can_fail() {
    let npu = Npu::new();
    let report = npu.report("accelrig devices --self-test ascend:1 digits.om", 0);
    assert_eq!((&report["passed"], report["checks"].as_array().unwrap().len()), (&json!(true), 16));
    npu.run(&format!("{FAIL}=kernel:9 accelrig devices --self-test ascend digits.om"))
        .exits(1)
        .prints("FAIL  queues");
    npu.run(&format!("{DEVICES}=0 accelrig devices --self-test ascend {MODEL}")).fails(3, &["no NPU"]);
    npu.run("accelrig devices").succeeds().prints("ascend:1");
    npu.is_left_clean();
}

#[test]
fn what_is_missing_or_damaged_gets_one_message() {
    let npu = Npu::new();
    npu.run("head -c 900 digits.om > cut.om").succeeds();
    let compare = format!("compare {MODEL}");
    for command in [
        "bench-callbacks",
        "bench-queues",
        "real-data --input_data image=rand -o out.npz",
        "offline-dump --model_path",
        &compare,
    ] {
        npu.run(&format!("ASCEND_TOOLKIT_HOME=nowhere {command} digits.om")).fails(3, &["nowhere"]);
        npu.run(&format!("{DEVICES}=0 {command} digits.om")).fails(3, &["no NPU"]);
        npu.run(&format!("{command} digits.om --rank 2")).fails(3, &["rank 2"]);
        npu.run(&format!("{FAIL}=kernel {command} digits.om")).fails(3, &[]);
        npu.run(&format!("{command} cut.om")).refuses(&["cut.om"]);
    }
    npu.run("ASCEND_TOOLKIT_HOME=nowhere bench-queues digits.om --device null")
        .succeeds()
        .prints("[2, 1, 28, 28]");
    npu.is_left_clean();
}

#[test]
fn an_error_or_a_hang_keeps_the_figures() {
    let npu = Npu::new();
    for benchmark in BENCHMARKS {
        let line = format!("{benchmark} digits.om --warmup 0 --inflight 1");
        let failed = npu.report(&format!("{FAIL}=kernel:5 {line}"), 3);
        let hung = with_growing_limit(Duration::from_secs(1), |timeout| {
            let flags = format!("--timeout {timeout:?} --json hung.json");
            let run = npu.run(&format!("echo {{}} >hung.json; {HANG}=kernel:5 {line} {flags}"));
            run.fails(3, &["timed out"]);
            Some(npu.scratch.json("hung.json"))
                .filter(|it| it["requests"].as_u64() >= Some(4))
                .ok_or(run.stderr)
        });
        for report in [failed, hung] {
            assert_eq!((&report["requests"], &report["complete"]), (&json!(4), &json!(false)), "{report}");
            assert!(!warns(&report, "NaN"));
        }
    }
    npu.run(&format!("{HANG}=kernel compare {MODEL} digits.om --timeout 3s")).fails(3, &["timed out"]);
    npu.run(&format!("{HANG}=aclrtSetDevice offline-dump --model_path digits.om --timeout 1s"))
        .fails(3, &["timed out"]);
    npu.run(&format!("{HANG}=aclFinalize bench-queues digits.om")).succeeds();
    assert_eq!(npu.scratch.list("tmp"), [""; 0]);
}

#[test]
fn nameless_nodes_are_found_under_the_names_that_atc_gives_them() {
    let npu = Npu::new();
    npu.scratch.python(
        "
        save_model('m.onnx', '''m (float[2,4] x) => (float[2,4] y) <float[1] k = {3}> {
            a = Add(x, k)  b = Mul(a, k)  c = Mul(b, k)  d = MatMul(c, w)  e = Relu(d)  y = Mul(e, k) }''')
        model = onnx.load('m.onnx')
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype='float32') / 2, 'w'))
        model.graph.node[0].name = 'stem'
        onnx.save(model, 'm.onnx')
        for at, node in enumerate(model.graph.node):
            node.name = node.name or f'{node.op_type}_{at}'
        onnx.save(model, 'numbered.onnx')
        ",
    );
    for (onnx, om, flags) in
        [("m", "m", &[][..]), ("m", "labelled", &["--out_nodes=Mul_4:0"]), ("numbered", "numbered", &[])]
    {
        npu.toolkit.compile(&npu.scratch.path(&format!("{onnx}.onnx")), om, flags);
    }
    npu.run("offline-dump --model_path m.onnx -o cpu").succeeds();
    // msprobe leaves a copy like numbered.onnx, and either file may be the one that was compiled.
    for line in [
        "m.onnx m.onnx --device ascend",
        "m.onnx toolkit/labelled.om",
        "cpu toolkit/m.om",
        "numbered.onnx toolkit/m.om",
        "m.onnx toolkit/numbered.om",
    ] {
        let report = npu.report(&format!("compare {line}"), 0);
        assert_eq!((&report["compared"], &report["unmatched"]), (&json!(5), &json!(["d"])), "{line}");
        assert_eq!(culprits(&npu.report(&format!("{FAULT}=Mul_2 compare {line}"), 1)), ["Mul_2"], "{line}");
    }
    // The output at the host is known only as `Mul_4:0`.
    npu.run("offline-dump --model_path toolkit/labelled.om -o npu").succeeds();
    npu.scratch.python("[file] = Path('npu').rglob('output_0.npy'); np.save(file, -np.load(file))");
    npu.report("compare m.onnx npu", 1);
    npu.is_left_clean();
}

#[test]
fn the_static_subgraphs_of_a_dynamic_model_are_compared_with_it() {
    let npu = Npu::new();
    npu.scratch.python(
        r#"
        save_model('m.onnx', '''<ir_version: 8, opset_import: ["": 17]> m (float[n,4] x) => (float[1,4] y) {
            a = ReduceMean<axes=[0]>(x)  b = Exp(a)  c = Add(x, b)  d = ReduceMax<axes=[0]>(c)  y = Abs(d) }''')
        "#,
    );
    npu.toolkit.compile(&npu.scratch.path("m.onnx"), "m", &["--input_shape=x:1~8,4"]);
    let dump = "offline-dump --model_path toolkit/m.om --dym_shape_range x:2-3,4";
    npu.run(&format!("{dump} -o npu && {FAULT}=Exp_1 {dump} -o faulty")).succeeds();
    npu.run("ls -d npu/*/x-2_4/dump_data/npu/*/0/{m,m_sub_1_know,m_sub_3_know}").succeeds();
    let counts = |target: &str| {
        let report = npu.report(&format!("compare m.onnx {target}"), 0);
        [report["samples"].clone(), report["unmatched"].clone()]
    };
    assert_eq!(counts("npu"), [json!(2), json!([])]);
    assert_eq!(culprits(&npu.report("compare m.onnx faulty", 1)), ["Exp_1"]);
    // As another tool leaves it.
    npu.run("rm {npu,faulty}/*/manifest.json").succeeds();
    assert_eq!(counts("npu"), [json!(2), json!([])]);
    assert_eq!(culprits(&npu.report("compare m.onnx faulty", 1)), ["Exp_1"]);

    // Another model beside it is refused, and the advice works.
    let device = "npu/*/x-2_4/dump_data/npu/*/0";
    npu.run("offline-dump --model_path digits.om -o other").succeeds();
    npu.run(&format!("mv other/*/dump_data/npu/*/0/digits {device}")).succeeds();
    npu.run("compare m.onnx npu").refuses(&[
        "several models",
        "\"digits\"",
        "\"m\"",
        "name the folder of one",
    ]);
    assert_eq!(counts(&format!("{device}/m")), [json!(1), json!([])]);
    npu.is_left_clean();
}

#[test]
fn compile_writes_an_om_and_gives_up_on_an_atc_that_hangs() {
    let npu = Npu::new();
    npu.run(&format!("accelrig compile {MODEL} --device ascend --dim batch=3 -o made.om")).succeeds();
    assert_eq!(npu.report("bench-callbacks made.om", 0)["batch"], 3);
    let cached = npu.report(&format!("bench-callbacks {MODEL} --device ascend --dim batch=3"), 0);
    assert!(cached["cached_load_s"].is_number() && cached["nodes_on_cpu"].is_null(), "{cached}");
    let hanging = "atc=$ASCEND_TOOLKIT_HOME/bin/atc; rm $atc
        printf '#!/bin/sh\\nsleep 600\\n' >$atc; chmod +x $atc";
    npu.run(&format!("{hanging}; bench-callbacks {MODEL} --device ascend --compile_timeout 1s"))
        .fails(3, &["atc timed out", "--compile_timeout"]);
    npu.is_left_clean();
}
