//! `accelrig compile`, compiled models as MODEL, and the cache of compilations.

#![cfg(target_arch = "x86_64")]

use serde_json::json;

use crate::plugins::Plugin;
use crate::support::{BENCHMARKS, Scratch, warns};

const DIGITS: &str = "examples/digits.onnx";

/// With a cache of its own, and the runtimes of the shared one.
fn with_empty_cache(mut scratch: Scratch) -> Scratch {
    scratch.run("mkdir cache; ln -s $ACCELRIG_CACHE/*-x86_64 cache").succeeds();
    scratch.set("ACCELRIG_CACHE", scratch.path("cache").to_str().unwrap());
    // Freed memory is overwritten, so that a runtime which still reads it shows.
    scratch.set("MALLOC_PERTURB_", "85");
    scratch
}

fn every_command_takes_what_is_compiled(scratch: Scratch, device: &str, file: &str) -> Scratch {
    let scratch = with_empty_cache(scratch);
    let made =
        scratch.report(&format!("accelrig compile {DIGITS} --device {device} --dim batch=4 -o {file}"));
    for bench in BENCHMARKS {
        let report = scratch.report(&format!("{bench} {file} --verify --reference {DIGITS}"));
        assert_eq!(report["batch"], 4);
        assert_eq!(report["model"], made["output"]);
        for key in ["device", "precision", "simulated", "nodes_on_cpu"] {
            assert_eq!(report[key], made[key], "{key}");
        }
    }
    let source = format!("{DIGITS} --device {device} --dim batch=4");
    for (model, output) in [(file, "compiled"), (&source, "cold"), (&source, "cached")] {
        scratch.run(&format!("real-data {model} examples/feed.popef -o {output}.npz")).succeeds();
    }
    scratch.python(
        "for it in 'compiled', 'cached': same(*(np.concatenate([*np.load(f'{name}.npz').values()]) for name in (it, 'cold')))",
    );
    scratch.run(&format!("accelrig devices --self-test {device} {file}")).succeeds();
    assert_eq!(scratch.compare(&format!("{DIGITS} {file}"), 0)["compared"], 1);
    scratch.run(&format!("offline-dump --model_path {file} -o tree")).succeeds().remarks("only its outputs");
    scratch.run(&format!("accelrig compile {source} -o beside-the-cache --html page.html")).succeeds();
    let stored = scratch.compare(&format!("{DIGITS} tree"), 0);
    assert_eq!(json!([stored["compared"], stored["replayed"]]), json!([1, 0]));
    scratch.run(&format!("bench-callbacks {file} --device cpu")).refuses(&[&format!("--device {device}")]);
    scratch.run(&format!("accelrig compile {file} -o again")).refuses(&["compiled already"]);
    scratch
}

#[test]
fn a_model_compiled_for_hexagon() {
    let scratch = every_command_takes_what_is_compiled(Plugin::qnn().scratch, "ort:qnn", "npu.onnx");
    scratch.run("bench-callbacks npu.onnx --precision bf16").fails(3, &["bf16", "--precision f16"]);
    scratch.python(
        "
        def changed(path, attribute, change):
            model = onnx.load('npu.onnx')
            for it in model.graph.node[0].attribute:
                it.s = change(it.s) if it.name == attribute else it.s
            onnx.save(model, path)
        changed('old.onnx', 'ep_sdk_version', lambda _: b'v2.1.0')
        changed('cut.onnx', 'ep_cache_context', lambda binary: binary[:999])
        changed('foreign.onnx', 'source', lambda _: b'OpenVINOExecutionProvider')
        quantise_digits('u8.onnx', np.load('in/image.npy'))
        ",
    );
    scratch.run("bench-callbacks old.onnx").refuses(&["SDK v2.1.0", "compile it again"]);
    scratch.run("bench-callbacks cut.onnx").refuses(&["cut.onnx", "compile it again"]);
    scratch.run("bench-callbacks foreign.onnx --device ort:qnn").refuses(&["--device ort:openvino"]);
    scratch.run("accelrig compile u8.onnx --device ort:qnn -o npu8.onnx").succeeds();
    assert_eq!(scratch.report("bench-callbacks npu8.onnx")["quantised"], true);
    scratch.run(&format!("accelrig compile {DIGITS} --device ort:qnn --precision bf16 -o b.onnx")).succeeds();
    assert_eq!(scratch.report("bench-callbacks b.onnx")["precision"], "bf16");
}

#[test]
fn a_context_model_of_another_tool_runs_with_its_binary_beside_it() {
    let scratch = with_empty_cache(Scratch::new());
    // The cache holds what ONNX Runtime itself wrote.
    scratch
        .run(&format!("bench-callbacks {DIGITS} --device ort:qnn; cp cache/compiled/*/model* ."))
        .succeeds();
    assert!(warns(&scratch.report("bench-callbacks model.onnx"), "does not state its precision"));
    scratch.run("bench-callbacks model.onnx --json model_qnn.bin").refuses(&["is an input"]);
    scratch.run("rm model_qnn.bin; bench-callbacks model.onnx").refuses(&["model_qnn.bin", "is missing"]);
}

#[test]
fn a_model_compiled_for_intels_plugin() {
    every_command_takes_what_is_compiled(Plugin::openvino().scratch, "ort:openvino", "intel.onnx");
}

#[test]
fn a_blob_of_ours_serves_openvino_and_one_of_its_own_serves_us() {
    let scratch = every_command_takes_what_is_compiled(Scratch::new(), "openvino", "ours.blob");
    scratch.python(
        "
        import io, openvino
        core, images = openvino.Core(), np.random.default_rng(0).random((4, 1, 28, 28), 'f')
        imported = core.import_model(io.BytesIO(Path('ours.blob').read_bytes()), 'CPU', {'INFERENCE_PRECISION_HINT': 'f32'})
        assert_allclose(imported(images)[0], reference('examples/digits.onnx', [{'image': images}])['probabilities'][0], atol=1e-4)
        compiled = core.compile_model('examples/digits.onnx', 'CPU', {'INFERENCE_PRECISION_HINT': 'f32'})
        Path('theirs.blob').write_bytes(compiled.export_model().getvalue())
        ",
    );
    let report =
        scratch.report(&format!("real-data theirs.blob examples/feed.popef --check --reference {DIGITS}"));
    assert!(warns(&report, "does not state its precision"));
    scratch
        .run("head -c 5000 ours.blob >cut.blob; bench-callbacks cut.blob")
        .refuses(&["cut.blob", "compile it again"]);
}

#[test]
fn what_has_no_compiled_form_is_refused() {
    let scratch = Scratch::new();
    scratch.run(&format!("accelrig compile {DIGITS} -o out")).refuses(&["cpu has no compiled form"]);
    scratch
        .run(&format!("accelrig compile {DIGITS} --device openvino -o {DIGITS}"))
        .refuses(&["is an input"]);
}

#[test]
fn a_compilation_is_reused_only_for_the_same_model_shapes_and_options() {
    for (device, option) in [("ort:qnn", "soc_model=69"), ("openvino", "PERFORMANCE_HINT=THROUGHPUT")] {
        let scratch = with_empty_cache(Scratch::new());
        scratch.python(
            "
            network('m.onnx')
            edit_model('m.onnx', 'other.onnx', w2=lambda w: -w)
            for name in 'm', 'other':
                os.mkdir(name)
                onnx.save(onnx.load(f'{name}.onnx'), f'{name}/m.onnx', save_as_external_data=True, location='w')
            ",
        );
        let is_cached = |flags: &str| {
            let report = scratch.report(&format!("bench-callbacks {flags} --device {device} --verify -n 2"));
            assert!(report["cold_load_s"].is_number(), "{report}");
            report["cached_load_s"].is_number()
        };
        let option = format!("m.onnx --provider_option {option}");
        for flags in ["m.onnx", "m.onnx --dim N=2", &option, "other.onnx", "m/m.onnx", "other/m.onnx"] {
            assert_eq!([is_cached(flags), is_cached(flags)], [false, true], "{device}: {flags}");
        }
        scratch.run("truncate -s -100 cache/compiled/*/model*").succeeds();
        assert_eq!([is_cached("m.onnx"), is_cached("m.onnx")], [false, true], "{device}: cut short");
        scratch.python(
            "
            for entry in Path('cache/compiled').glob('[!.]*'):
                largest = max(entry.iterdir(), key=lambda it: it.stat().st_size)
                content = bytearray(largest.read_bytes())
                content[len(content) // 2] ^= 1
                largest.write_bytes(content)
            ",
        );
        assert_eq!([is_cached("m.onnx"), is_cached("m.onnx")], [false, true], "{device}: one bit");
    }
}

#[test]
fn the_cache_stays_within_its_limit_and_can_be_done_without() {
    let scratch = with_empty_cache(Scratch::new());
    let line = |limit: &str, batch: u32| {
        format!(
            "ACCELRIG_COMPILE_CACHE_GB={limit} bench-callbacks {DIGITS} --device openvino --dim batch={batch}"
        )
    };
    // Room for two, of which the first is then used again.
    let cached =
        [1, 2, 1, 3, 1, 2].map(|batch| scratch.report(&line("0.0002", batch))["cached_load_s"].is_number());
    assert_eq!(cached, [false, false, true, false, true, false]);
    assert_eq!(scratch.report(&line("0", 1))["cold_load_s"], json!(null));
    scratch.run(&line("lots", 1)).refuses(&["ACCELRIG_COMPILE_CACHE_GB=lots"]);
    scratch.run("rm -r cache/compiled; touch cache/compiled").succeeds();
    scratch.run(&format!("{}; bench-callbacks {DIGITS} --device ort:qnn", line("1", 1))).succeeds();
}

#[test]
fn what_runs_once_runs_again_whatever_the_cache_can_make_of_it() {
    let scratch = with_empty_cache(Scratch::new());
    scratch.python(
        "
        save_model('default.onnx', 'g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }')
        save_model('branch.onnx', '''g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
            a = Relu(x)
            b = If(c) <then_branch = t () => (float[2] p) { p = Add(a, w) }, else_branch = e () => (float[2] q) { q = Mul(a, w) }>
            y = Neg(b) }''')
        ",
    );
    for model in ["default", "default", "branch", "branch"] {
        scratch.run(&format!("bench-callbacks {model}.onnx --device ort:qnn --anchor x --verify")).succeeds();
    }
}

#[test]
fn an_interrupted_compilation_leaves_nothing_behind() {
    let scratch = with_empty_cache(Scratch::new());
    scratch.link_minilm("model.onnx");
    let line = "bench-callbacks model.onnx --device ort:qnn --dim sequence_length=32";
    // If this shell is held up, the compilation may finish first. The run then goes on until the signal.
    let script = format!(
        "mkdir tmp; TMPDIR=$PWD/tmp {line} --duration 2m &
        until ls -A cache/compiled | grep -v 'lock$'; do kill -0 $!; sleep 0.01; done
        kill -TERM $!; wait $!"
    );
    scratch.run(&script).exits(130);
    let mut left = scratch.list("cache/compiled");
    left.retain(|name| !name.ends_with(".lock"));
    assert!(scratch.list("tmp").is_empty() && !left.iter().any(|name| name.starts_with('.')), "{left:?}");
    if !left.is_empty() {
        assert!(scratch.report(&format!("{line} -n 1 --warmup 0"))["cached_load_s"].is_number(), "{left:?}");
    }
}
