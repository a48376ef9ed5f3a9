//! Every command on the double of the Poplar SDK, through the real shim.

use std::time::Duration;

use accelrig_ffi::Runtime;
use accelrig_testkit::ipu::Sdk;
use accelrig_testkit::with_growing_limit;
use serde_json::json;

use crate::support::{BENCHMARKS, Run, Scratch};

/// More nodes than one segment takes, with a float and an integer tensor that cross between two.
const MODEL: &str = "g (float[2,3] x) => (float[2,3] y) {
    a = Relu(x)  b = Neg(a)  c = Exp(b)  i = ArgMax<axis=1>(x)  j = Add(i, i)  k = Cast<to=1>(j)  y = Add(c, k) }";

struct Ipu {
    scratch: Scratch,
    sdk: Sdk,
    variables: String,
}

impl Ipu {
    /// With `m.onnx`, its executable `m.popef`, and five requests in `x.npy`.
    fn new(poprt: &[(&str, &str)]) -> Self {
        let scratch = Scratch::with_model(MODEL, "np.save('x.npy', np.cos(ramp(5, 2, 3)))");
        let sdk = Sdk::install();
        std::fs::copy(sdk.compile(&scratch.path("m.onnx"), "m.popef", &[], poprt), scratch.path("m.popef"))
            .unwrap();
        let set_up = || Runtime::OnnxRuntime.set_up().unwrap().into();
        let reference = ("ORT_DYLIB_PATH", std::env::var_os("ORT_DYLIB_PATH").unwrap_or_else(set_up));
        let all = sdk.env().into_iter().chain([reference, ("ACCELRIG_CACHE", sdk.root.join("cache").into())]);
        // The binaries under test are on the shell's PATH only.
        let export = |(name, value): (&str, std::ffi::OsString)| match name {
            "PATH" => format!("export PATH='{}':$PATH;", sdk.root.join("bin").display()),
            _ => format!("export {name}='{}';", value.display()),
        };
        let ipu = Self { variables: all.map(export).collect(), scratch, sdk };
        ipu.run("accelrig setup ipu").succeeds().prints("is ready");
        ipu
    }

    fn run(&self, line: &str) -> Run {
        self.scratch.run(&format!("{} unset CXX\n{line}", self.variables))
    }

    #[track_caller]
    fn report(&self, line: &str, code: i32) -> serde_json::Value {
        self.run(&format!("{line} --json report.json")).exits(code);
        self.scratch.json("report.json")
    }
}

#[test]
fn the_benchmarks_and_the_self_test_run_an_executable() {
    let ipu = Ipu::new(&[]);
    for benchmark in BENCHMARKS {
        let report = ipu.report(&format!("{benchmark} m.popef --rank 1"), 0);
        assert_eq!((&report["device"], &report["requests"]), (&json!("ipu:1"), &json!(10)));
    }
    // Only the queues enqueue.
    ipu.run("DOUBLE_IPU_FAIL=enqueue bench-callbacks m.popef").succeeds();
    ipu.run("DOUBLE_IPU_FAIL=enqueue bench-queues m.popef").fails(3, &["enqueue"]);
    ipu.run("accelrig devices --self-test ipu m.popef").succeeds().prints("16 of 16 checks passed");
    ipu.run("bench-queues m.popef --device cpu").refuses(&["--device ipu"]);
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn files_that_we_cannot_parse_go_through_the_sdk() {
    let ipu = Ipu::new(&[("DOUBLE_IPU_FRAMING", "foreign")]);
    ipu.run("DOUBLE_IPU_FRAMING=foreign real-data -o out.popef m.popef x.npy").succeeds();
    ipu.scratch.run("accelrig popef unpack out.popef -o without").refuses(&["out.popef"]);
    ipu.run("accelrig popef unpack out.popef -o out; real-data -o again.npz m.popef x=out.popef").succeeds();
    ipu.scratch.python(
        "
        expected = reference('m.onnx', [{'x': x} for x in np.load('x.npy')])['y']
        assert_allclose(np.load('out/y.npy'), expected, rtol=1e-6, strict=True)
        assert_allclose(np.load('again.npz')['y'], reference('m.onnx', [{'x': y} for y in expected])['y'], rtol=1e-5)
        ",
    );
    assert_eq!(ipu.report("compare m.onnx out.popef --input_data x.npy", 0)["samples"], 5);
    assert_eq!(ipu.report("compare m.onnx m.popef --input_data x.npy", 0)["samples"], 5);
    ipu.run("head -c -9 out.popef > cut.popef; real-data -o no.npz m.popef x=cut.popef")
        .refuses(&["cut.popef"]);
    ipu.run("head -c 200 m.popef > cut.popef; bench-queues cut.popef").refuses(&["cut.popef"]);
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn the_feeds_of_ranks_are_merged_through_the_sdk() {
    let ipu = Ipu::new(&[]);
    let ranks = "for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 real-data -o out.popef m.popef x.npy; done";
    let merge = "accelrig merge out.rank*.json -o all.popef; real-data -o alone.popef m.popef x.npy";
    ipu.run(&format!("export DOUBLE_IPU_FRAMING=foreign; {ranks}; {merge}; cmp all.popef alone.popef"))
        .succeeds();
    // Only the SDK can have written it.
    ipu.scratch.run("accelrig popef unpack all.popef -o without").refuses(&["all.popef"]);
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn an_onnx_model_is_dumped_and_compared_layer_by_layer() {
    let ipu = Ipu::new(&[]);
    ipu.run("offline-dump --model_path m.onnx --device ipu --precision f16 -o ipu")
        .succeeds()
        .prints("7 tensors");
    ipu.scratch.python("assert np.load(next(Path('ipu').rglob('ArgMax*.npy'))).dtype == 'int64'");
    for line in ["compare m.onnx ipu", "compare m.onnx m.onnx --device ipu --precision f16"] {
        let report = ipu.report(line, 0);
        assert_eq!((&report["compared"], &report["target"]["precision"]), (&json!(7), &json!("f16")));
    }
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn an_executable_is_compared_on_its_outputs() {
    let ipu = Ipu::new(&[]);
    assert_eq!(ipu.report("compare m.onnx m.popef", 0)["compared"], 1);
    ipu.scratch.python(&format!("save_model('other.onnx', {:?})", MODEL.replace("Add(c", "Sub(c")));
    let report = ipu.report("compare other.onnx m.popef --input_data x.npy", 1);
    assert_eq!((&report["verdict"], &report["culprits"]), (&json!("fail"), &json!([])));
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn an_export_that_cannot_be_counted_gives_no_figures() {
    let ipu = Ipu::new(&[("DOUBLE_IPU_EXPORTER", "tensorflow"), ("DOUBLE_IPU_REPLICAS", "2")]);
    let (flags, variables) = (["--batches_per_step", "4"], [("DOUBLE_IPU_RETURN_PERIOD", "4")]);
    let last_only = ipu.sdk.compile(&ipu.scratch.path("m.onnx"), "final.popef", &flags, &variables);
    std::fs::copy(last_only, ipu.scratch.path("final.popef")).unwrap();
    for command in ["bench-callbacks", "bench-queues", "compare m.onnx"] {
        ipu.run(&format!("{command} m.popef")).refuses(&["m.popef", "no replica axis"]);
        ipu.run(&format!("{command} final.popef")).fails(3, &["output 'y'", "output mode All"]);
    }
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn a_missing_sdk_a_busy_device_an_error_and_a_hang_exit_with_3() {
    let ipu = Ipu::new(&[]);
    ipu.run("POPLAR_SDK_ENABLED= accelrig setup ipu").fails(3, &["POPLAR_SDK_ENABLED"]);
    for command in
        ["bench-callbacks", "bench-queues", "real-data --input_data x.npy -o out.npz", "compare m.onnx"]
    {
        ipu.run(&format!("POPLAR_SDK_ENABLED= {command} m.popef")).fails(3, &["m.popef", "setup ipu"]);
        ipu.run(&format!("DOUBLE_IPU_BUSY=1 {command} m.popef --timeout 1s")).fails(3, &[]);
    }
    ipu.run("POPLAR_SDK_ENABLED= offline-dump --model_path m.onnx --device ipu").fails(3, &["setup ipu"]);
    let has_figures = |report: &serde_json::Value| report["requests"].as_u64() > Some(0);
    for benchmark in BENCHMARKS {
        let line = format!("{benchmark} m.popef -n 99 --warmup 0");
        let failed = ipu.report(&format!("DOUBLE_IPU_FAIL=main:40 {line}"), 3);
        let hung = with_growing_limit(Duration::from_secs(2), |timeout| {
            let flags = format!("--timeout {timeout:?} --json hung.json");
            let run = ipu.run(&format!("echo {{}} >hung.json; DOUBLE_IPU_STALL=main:40 {line} {flags}"));
            run.exits(3);
            Some(ipu.scratch.json("hung.json")).filter(has_figures).ok_or(run.stderr)
        });
        for report in [failed, hung] {
            assert!(report["complete"] == false && has_figures(&report), "{report:#}");
        }
    }
    assert_eq!(ipu.sdk.violations(), [""; 0]);
}

#[test]
fn compile_writes_an_executable_and_gives_up_on_a_poprt_that_hangs() {
    let ipu = Ipu::new(&[]);
    ipu.run("accelrig compile m.onnx --device ipu -o made.popef").succeeds();
    assert_eq!(ipu.report("bench-callbacks made.popef --verify --reference m.onnx", 0)["device"], "ipu");
    // A model that no other test has left in the cache.
    ipu.scratch.python("save_model('other.onnx', 'g (float[7] x) => (float[7] y) { y = Neg(x) }')");
    let hanging = "mkdir slow; printf '#!/bin/sh\\nsleep 600\\n' >slow/poprt; chmod +x slow/poprt; PATH=$PWD/slow:$PATH";
    ipu.run(&format!("{hanging}; bench-callbacks other.onnx --device ipu --compile_timeout 1s"))
        .fails(3, &["poprt timed out", "--compile_timeout"]);
}
