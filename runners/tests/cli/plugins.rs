//! Plugin providers, on their makers' own software: Hexagon's simulator, OpenVINO and software Vulkan.

#![cfg(target_arch = "x86_64")]

use serde_json::{Value, json};

use crate::support::{BENCHMARKS, Scratch, culprits, tensor, warns};

const DIGITS: &str = "examples/digits.onnx";
/// The simulator takes the sum, and leaves Erf to the CPU.
const SHARED: &str =
    "g (float[1,4] x) => (float[1,4] y, float[1,4] z) { a = Add(x, x) b = Erf(a) y = Neg(b) z = Erf(x) }";

pub struct Plugin {
    pub scratch: Scratch,
    device: &'static str,
    provider: &'static str,
    library: String,
}

impl Plugin {
    fn new(device: &'static str, provider: &'static str, name: &str) -> Self {
        let scratch = Scratch::new();
        let ready =
            scratch.run(&format!("accelrig popef unpack examples/feed.popef -o in; accelrig setup {name}"));
        let library = ready.succeeds().stdout.trim_end().rsplit("ready: ").next().unwrap().into();
        Self { scratch, device, provider, library }
    }

    pub fn qnn() -> Self {
        Self::new("ort:qnn", "QNNExecutionProvider", "qnn")
    }

    /// Intel's plugin offers no device on another maker's processor, so there it is told that this one is Intel's.
    pub fn openvino() -> Self {
        let mut plugin = Self::new("ort:openvino", "OpenVINOExecutionProvider", "ort-openvino");
        let Self { scratch, library, .. } = &mut plugin;
        if !std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("GenuineIntel") {
            scratch
                .run(&format!("bench-callbacks {DIGITS} --device ort:openvino"))
                .fails(3, &["only Intel's"]);
            let file = "libonnxruntime_providers_openvino_plugin.so";
            let source = "\"$REPOSITORY/doubles/intel_cpu.c\"";
            scratch
                .run(&format!("cc -shared -fPIC -DPLUGIN='\"{library}\"' {source} -o {file} -ldl"))
                .succeeds();
            *library = scratch.path(file).display().to_string();
            scratch.set("ORT_OPENVINO_DYLIB_PATH", library);
        }
        plugin
    }

    fn webgpu() -> Self {
        let driver = std::env::var("ACCELRIG_TEST_VULKAN").unwrap_or_default();
        assert!(std::path::Path::new(&driver).exists(), "ACCELRIG_TEST_VULKAN names no software Vulkan");
        let mut plugin = Self::new("ort:webgpu", "WebGpuExecutionProvider", "webgpu");
        plugin.scratch.set("VK_ICD_FILENAMES", &driver);
        plugin.scratch.set("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1");
        plugin
    }

    /// Runs real-data, and checks its outputs bit for bit against the plugin's under Python.
    fn equals_python(&self, model: &str, feed: &str, flags: &str, requests: &str) -> Value {
        let Self { scratch, device, provider, library } = self;
        let report =
            scratch.report(&format!("real-data {model} {feed} -o out.npz --device {device} {flags}"));
        scratch.python(&format!(
            "
            (ours,) = np.load('out.npz').values()
            same(ours, on_plugin('report.json', {provider:?}, {library:?}, {model:?}, {requests}))
            "
        ));
        assert_eq!(report["nodes_on_cpu"], 0);
        report
    }

    fn runs_digits(&self, model: &str, flags: &str) -> Value {
        let flags = format!("{flags} --labels examples/labels.txt");
        self.equals_python(
            model,
            "examples/feed.popef",
            &flags,
            "[{'image': it} for it in np.load('in/image.npy')]",
        )
    }

    /// The four binaries beside real-data, and the conformance suite.
    fn passes_every_command(&self, model: &str, flags: &str, is_simulated: bool) -> Value {
        let Self { scratch, device, .. } = self;
        let target = format!("--device {device} {flags}");
        let mut reports = BENCHMARKS
            .map(|bench| scratch.report(&format!("{bench} {model} {target} -n 20 --verify")))
            .to_vec();
        reports.push(scratch.report(&format!("accelrig devices --self-test {device} {model} {flags}")));
        for report in &reports {
            assert_eq!(
                json!([report["simulated"], report["nodes_on_cpu"]]),
                json!([is_simulated, 0]),
                "{report}"
            );
        }
        scratch.run(&format!("rm -rf tree; offline-dump --model_path {model} {target} -o tree")).succeeds();
        let (live, stored) = (
            scratch.compare(&format!("{model} {model} {target}"), 0),
            scratch.compare(&format!("{model} tree"), 0),
        );
        for key in ["simulated", "nodes_on_cpu", "provider_options", "compared", "unchecked", "replayed"] {
            assert_eq!(live[key], stored[key], "{key}");
        }
        assert_eq!(live["simulated"], is_simulated);
        live
    }

    fn runs_minilm(&self, flags: &str) -> Value {
        let Self { scratch, device, .. } = self;
        scratch.link_minilm("model.onnx");
        scratch.python(
            "
            ids = np.random.default_rng(0).integers(1000, 30000, (1, 32))
            np.savez('feed.npz', input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids)
            ",
        );
        let once = format!("{flags} --warmup 0");
        self.equals_python(
            "model.onnx",
            "feed.npz",
            &format!("{once} --check"),
            "[dict(np.load('feed.npz'))]",
        );
        for bench in BENCHMARKS {
            let report =
                scratch.report(&format!("{bench} model.onnx --device {device} {once} --feed feed.npz -n 1"));
            assert!(report["nodes_on_cpu"] == 0 && report["cached_load_s"].is_number(), "{report}");
        }
        scratch
            .run(&format!(
                "offline-dump --model_path model.onnx --device {device} {flags} --input_data feed.npz -o big"
            ))
            .succeeds();
        scratch.compare("model.onnx big", 0)
    }
}

#[test]
fn digits_on_hexagon_in_float16() {
    let plugin = Plugin::qnn();
    let report = plugin.runs_digits(DIGITS, "--precision f16 --check");
    assert_eq!(json!([report["accuracy"]["top1_correct"], report["precision"]]), json!([98, "f16"]));
    let comparison = plugin.passes_every_command(DIGITS, "--precision f16", true);
    assert_eq!(json!([comparison["compared"], comparison["replayed"]]), json!([9, 9]));
}

#[test]
fn digits_on_hexagon_in_uint8() {
    let plugin = Plugin::qnn();
    plugin.scratch.python("quantise_digits('u8.onnx', np.load('in/image.npy'))");
    let report = plugin.runs_digits("u8.onnx", "");
    assert!(
        report["quantised"] == true && report["accuracy"]["top1_correct"].as_u64() >= Some(97),
        "{report}"
    );
    // Only the integers are exposed, so that the kernels which are checked are those that the model runs on.
    let comparison = plugin.passes_every_command("u8.onnx", "", true);
    assert_eq!(tensor(&comparison, "probabilities (whole model)")["status"], "pass");
    assert!(comparison["replayed"].as_u64() >= Some(28) && comparison["unmatched"][0].is_string());
    let scratch = &plugin.scratch;
    assert_eq!(scratch.compare(&format!("{DIGITS} u8.onnx --device ort:qnn"), 0)["replayed"], 9);
    let integers = "/block2/Relu_output_0_QuantizeLinear";
    for change in ["lambda it: it - (it > 0)", "lambda it: it - 20 * (it == it.max())"] {
        scratch.run("rm -rf wrong; cp -R tree wrong").succeeds();
        scratch.python(&format!(
            "edit_tensor('wrong', '{integers}_Output', lambda it: ({change})(it).astype('uint8'))"
        ));
        assert!(culprits(&scratch.compare("u8.onnx wrong", 1)).contains(&integers), "{change}");
    }
}

#[test]
fn minilm_on_hexagon_in_float16() {
    let report = Plugin::qnn().runs_minilm("--precision f16");
    // Exposing its operand undoes the fused GELU, and the NPU has no Erf of its own.
    let erf = tensor(&report, "/encoder/layer.0/intermediate/intermediate_act_fn/Erf_output_0");
    assert_eq!(json!([report["nodes_on_cpu"], erf["status"]]), json!([6, "unchecked"]));
}

#[test]
fn digits_and_minilm_on_intels_plugin() {
    let plugin = Plugin::openvino();
    assert_eq!(plugin.runs_digits(DIGITS, "--check")["accuracy"]["top1_correct"], 98);
    assert_eq!(plugin.passes_every_command(DIGITS, "", false)["replayed"], 9);
    plugin.scratch.python("quantise_digits('u8.onnx', np.load('in/image.npy'))");
    plugin.runs_digits("u8.onnx", "");
    assert_eq!(plugin.runs_minilm("")["nodes_on_cpu"], 0);
    let bench = format!("bench-callbacks {DIGITS} --device ort:openvino");
    plugin.scratch.run(&format!("{bench} --provider_option num_of_threads=1")).refuses(&["is ignored"]);
    plugin
        .scratch
        .run(&format!("{bench} --provider_option load_config=x"))
        .refuses(&["JSON", "--provider_option"]);
}

#[test]
#[ignore = "needs a software Vulkan"]
fn digits_on_software_vulkan() {
    let plugin = Plugin::webgpu();
    assert_eq!(plugin.runs_digits(DIGITS, "--check")["accuracy"]["top1_correct"], 98);
    assert_eq!(plugin.passes_every_command(DIGITS, "", true)["replayed"], 9);
    let Plugin { scratch, library, .. } = &plugin;
    let bench = format!("bench-callbacks {DIGITS} --device ort:webgpu");
    scratch.run(&format!("{bench} --streams 2")).refuses(&["one stream"]);
    scratch.run(&format!("{bench} --device ort:webgpu -n 200 --verify")).succeeds();
    scratch.run(&format!("{bench} --precision f16")).fails(3, &["f16", "f32"]);
    scratch.run(&format!("VK_ICD_FILENAMES=/absent {bench}")).fails(3, &["adapter", "Vulkan driver"]);
    scratch
        .run(&format!("accelrig capacity {DIGITS} --device ort:webgpu --slo p99=1s"))
        .refuses(&["simulated"]);
    // Under another name it is a plugin of which nothing is known, not even that it does not compile.
    let foreign = format!("{DIGITS} --device ort:mine --provider_library mine.so");
    scratch
        .run(&format!("cp {library} mine.so; accelrig compile {foreign} -o c.onnx"))
        .refuses(&["no compiled form"]);
    for _ in 0..2 {
        let report = scratch.report(&format!("bench-queues {foreign} --verify"));
        assert_eq!(
            json!([report["device"], report["precision"], report["cold_load_s"]]),
            json!(["ort:mine", "f32", null])
        );
    }
}

#[test]
fn the_simulator_computes_in_the_precision_that_is_reported() {
    let scratch = Scratch::new();
    scratch.python(
        "
        save_model('m.onnx', 'g (float[N,32] x, float[32,32] w) => (float[N,32] y) { y = MatMul(x, w) }')
        random = np.random.default_rng(0)
        np.savez('x.npz', x=random.normal(size=(8, 32)).astype('f'), w=random.normal(size=(32, 32)).astype('f'))
        ",
    );
    let line = "real-data m.onnx x.npz --dim N=8 --anchor x -o out.npz --device ort:qnn";
    for (flags, precision, least, most) in [
        ("", "f16", 1e-4, 1e-3),
        ("--precision bf16", "bf16", 2e-3, 2e-2),
        ("--precision f32", "f32", 0.0, 1e-5),
        // A chip without float16.
        ("--provider_option soc_model=30", "f32", 0.0, 1e-5),
    ] {
        let report = scratch.report(&format!("{line} {flags}"));
        let error = scratch.python(
            "
            exact = reference('m.onnx', [dict(np.load('x.npz'))])['y']
            print(np.linalg.norm(np.load('out.npz')['y'] - exact) / np.linalg.norm(exact))
            ",
        );
        assert!((least..most).contains(&error.parse().unwrap()), "{flags}: {error}");
        assert!(
            report["precision"] == precision && warns(&report, "NPU itself cannot") == (precision == "f32")
        );
    }
    scratch.run(&format!("{line} --provider_option soc_model=30 --precision f16")).fails(3, &["f16", "f32"]);
    scratch.python("save_model('half.onnx', 'g (float16[4] x) => (float16[4] y) { y = Mul(x, x) }')");
    for wider in ["f32", "bf16"] {
        let line = format!("bench-callbacks half.onnx --device ort:qnn --precision {wider}");
        scratch.run(&line).fails(3, &["it would compute in f16"]);
    }
}

#[test]
fn a_simulator_is_marked_everywhere_and_sizes_no_fleet() {
    let scratch = Scratch::new();
    for (line, mark) in [
        (format!("bench-queues {DIGITS} --device ort:qnn"), "SIMULATED"),
        (format!("compare {DIGITS} {DIGITS} --device ort:qnn"), "f16); simulated"),
        (format!("accelrig devices --self-test ort:qnn {DIGITS}"), "Simulated"),
        ("accelrig devices".into(), "(simulated)"),
    ] {
        let run = scratch.run(&format!("{line} --html page.html"));
        assert!(!run.succeeds().prints(mark).stdout.contains("LIBNATIVE"), "{line}");
        assert!(String::from_utf8(scratch.read("page.html")).unwrap().contains(">simulated<"), "{line}");
    }
    scratch
        .run(&format!("offline-dump --model_path {DIGITS} --device ort:qnn"))
        .succeeds()
        .prints("Simulated");
    scratch.run(&format!("accelrig capacity {DIGITS} --device ort:qnn --slo p99=1s")).refuses(&["simulated"]);
    let both = scratch.report(&format!("bench-callbacks {DIGITS} --device cpu --device ort:qnn"));
    assert_eq!(json!([both["simulated"], both["parts"][0]["simulated"]]), json!([true, false]));
}

#[test]
fn what_the_cpu_computed_is_no_evidence_for_the_device() {
    let scratch = Scratch::with_model(SHARED, "");
    assert_eq!(scratch.report("bench-callbacks m.onnx --device ort:qnn")["nodes_on_cpu"], 2);
    scratch
        .run("offline-dump --model_path m.onnx --device ort:qnn -o tree")
        .succeeds()
        .remarks("on the CPU: Erf");
    scratch.run("offline-dump --model_path m.onnx -o good").succeeds();
    let statuses = |report: &Value, names: &[&str]| {
        json!(Vec::from_iter(names.iter().map(|it| &tensor(report, it)["status"])))
    };
    for sides in ["m.onnx m.onnx --device ort:qnn", "m.onnx tree", "good tree"] {
        let report = scratch.compare(sides, 0);
        assert_eq!(
            statuses(&report, &["a", "b", "y", "z"]),
            json!(["pass", "unchecked", "pass", "unchecked"])
        );
        assert_eq!(json!([report["compared"], report["replayed"], report["nodes_on_cpu"]]), json!([2, 2, 2]));
    }
    let marked = scratch.compare("m.onnx m.onnx --device ort:qnn --mark_outputs a,b", 0);
    assert_eq!(statuses(&marked, &["a", "b", "y", "z"]), json!(["pass", "unchecked", "pass", "unchecked"]));
    scratch
        .run("accelrig compile m.onnx --device ort:qnn -o c.onnx")
        .succeeds()
        .remarks("nothing of it: 'z'");
    assert_eq!(statuses(&scratch.compare("m.onnx c.onnx", 0), &["y", "z"]), json!(["pass", "unchecked"]));
    // A wrong tensor is wrong wherever it was computed.
    scratch.python("edit_tensor('tree', 'z', lambda z: z + 1)");
    assert_eq!(culprits(&scratch.compare("m.onnx tree", 1)), ["Erf_3"]);
}

#[test]
fn constants_are_no_evidence_for_the_device() {
    let scratch = Scratch::with_model(
        "g (float[1,4] x) => (float[1,4] y, int64[2] s, float[1] k, float[1] w) <float[1] w = {2}> {
            k = Constant<value = float[1] {3}>() y = Mul(x, k) s = Shape(y) }",
        "",
    );
    let report = scratch.compare("m.onnx m.onnx --device ort:qnn", 0);
    assert_eq!(json!([report["compared"], report["unchecked"], report["replayed"]]), json!([1, 3, 1]));
}

#[test]
fn a_model_that_would_run_wholly_on_the_cpu_is_refused() {
    let scratch = Scratch::with_model("g (float[1,4] x) => (float[1,4] y) { y = Erf(x) }", "");
    for device in ["ort:qnn", "ort:azure"] {
        for command in ["bench-callbacks", "compare m.onnx", "offline-dump --model_path"] {
            scratch.run(&format!("{command} m.onnx --device {device}")).fails(3, &[device, "run on the CPU"]);
        }
    }
    scratch.run("accelrig compile m.onnx --device ort:qnn -o c.onnx").fails(3, &["run on the CPU"]);
    assert!(!scratch.path("c.onnx").exists());
}

#[test]
fn open_dimensions_are_fixed_for_the_npu_or_refused() {
    let scratch = Scratch::with_model(
        "g (float[?,?] x) => (float[?,?] y) { y = Relu(x) }",
        "np.savez('ragged.npz', **{f'x/{it}': ramp(1, 2 + it) for it in range(2)})",
    );
    assert_eq!(
        scratch.report("bench-callbacks m.onnx --device ort:qnn --input_shape x:2,3")["nodes_on_cpu"],
        0
    );
    scratch
        .run("real-data m.onnx ragged.npz -o out.npz --device ort:qnn")
        .refuses(&["needs fixed shapes", "\"x\""]);
}

#[test]
fn a_bad_plugin_or_option_is_one_clear_error() {
    let Plugin { scratch, library, .. } = Plugin::qnn();
    let run = |flags: &str| scratch.run(&format!("bench-callbacks {DIGITS} {flags}"));
    run("--device ort:mine").refuses(&["qnn", "--provider_library"]);
    run("--device ort:mine --provider_library absent.so").refuses(&["absent.so", "No such file"]);
    run(&format!("--device ort:mine --provider_library {DIGITS}")).refuses(&["is no plugin provider"]);
    run(&format!("--device ort:webgpu --provider_library {library}")).refuses(&["Qualcomm's"]);
    run(&format!("--provider_library {library}")).refuses(&["--device ort:NAME"]);
    run(&format!("--device ort:cuda --provider_library {library}")).refuses(&["--device ort:qnn"]);
    run("--device ort:qnn --provider_option soc_model=abc").refuses(&["Unrecognized"]);
    run("--device ort:qnn:1").fails(3, &["accelrig devices"]);
    run("--provider_option a=b").refuses(&["cpu takes no options"]);
    run("--device ort:qnn --provider_option soc_model").refuses(&["KEY=VALUE"]);
    run("--device ort:qnn --provider_option soc_model=9999")
        .refuses(&["--provider_option", "Invalid config"]);
    run("--device ort:qnn --provider_option htp_performance_mode=fastest").refuses(&["not valid"]);
    run("--device ort:qnn --provider_option backend_path=absent.so").fails(3, &["absent.so"]);
    run("--device ort:qnn --provider_option soc_modle=69").succeeds().remarks("the option soc_modle");
    run("--device openvino --provider_option NO_SUCH=1").fails(3, &["NO_SUCH", "--provider_option"]);
    let report = scratch
        .report(&format!("bench-callbacks {DIGITS} --device openvino --provider_option NUM_STREAMS=2"));
    assert_eq!(report["provider_options"]["NUM_STREAMS"], "2");
    let named =
        scratch.report(&format!("bench-callbacks {DIGITS} --device ort:mine --provider_library {library}"));
    assert_eq!(json!([named["device"], named["simulated"]]), json!(["ort:mine", true]));
}

#[test]
fn qualcomms_wheel_is_installed_only_when_named_or_is_found_in_python() {
    let Plugin { scratch, library, .. } = Plugin::qnn();
    let elsewhere = "export ORT_DYLIB_PATH=$(echo $ACCELRIG_CACHE/onnxruntime-*/) ACCELRIG_CACHE=$PWD/cache;";
    let bench = format!("bench-callbacks {DIGITS} --device ort:qnn");
    scratch.run(&format!("{elsewhere} {bench}")).fails(3, &["accelrig setup qnn"]);
    let package =
        format!("mkdir site; ln -s $(dirname {library}) site/onnxruntime_qnn; export PYTHONPATH=$PWD/site;");
    scratch
        .run(&format!("{elsewhere} {package} accelrig devices; {bench}"))
        .succeeds()
        .prints("site/onnxruntime_qnn");
    assert_eq!(scratch.list("cache"), ["compiled"]);
    let refused = scratch.run(&format!(
        "cp -R $ACCELRIG_CACHE/onnxruntime-* cache; {elsewhere} PIP_NO_INDEX=1 accelrig setup qnn"
    ));
    refused.fails(3, &["pip failed"]).remarks("Qualcomm's own AI Stack License");
    assert!(std::path::Path::new(&library).with_file_name("Qualcomm_LICENSE.pdf").exists());
}

#[test]
fn an_output_that_the_cpu_computed_is_no_evidence_of_the_device() {
    let scratch = Plugin::qnn().scratch;
    scratch.python(&format!(
        "save_model('m.onnx', {SHARED:?}); save_model('other.onnx', {:?}); np.save('x.npy', ramp(3, 4) / 8)",
        SHARED.replace("z = Erf", "z = Abs")
    ));
    for line in ["real-data m.onnx x.npy --check", "bench-queues m.onnx --feed x.npy --verify -n 3"] {
        let run = scratch.run(&format!("{line} --device ort:qnn"));
        run.succeeds().prints("pass (3 outputs compared");
        run.prints("1 unchecked, being computed by the CPU in place of the device: 'z')");
        scratch.run(&format!("{line} --device ort:qnn --reference other.onnx")).exits(1).prints("output 'z'");
    }
}
