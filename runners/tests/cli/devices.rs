//! Choosing a device, and devices that refuse or fail.

use crate::support::{BENCHMARKS, FIXED, Scratch};

#[test]
fn devices_lists_what_is_usable_and_what_to_do_about_the_rest() {
    let scratch = Scratch::new();
    let run = scratch.run("accelrig devices --json devices.json");
    run.succeeds().prints("ONNX Runtime 1.").prints("OpenVINO 20").prints("ORT_DYLIB_PATH");
    let report = scratch.json("devices.json");
    for device in ["cpu", "openvino:CPU"] {
        let row = report["devices"].as_array().unwrap().iter().find(|row| row["device"] == device).unwrap();
        assert!(row["usable"] == true && scratch.path(row["library"].as_str().unwrap()).is_file(), "{row}");
    }
}

#[test]
fn a_missing_device_is_an_error_and_never_the_cpu() {
    let scratch = Scratch::new();
    let bench = "bench-callbacks examples/digits.popef";
    for (line, phrases) in [
        (format!("{bench} --device ort:cann"), ["cann", "ORT_DYLIB_PATH"]),
        (format!("{bench} --device openvino:GPU.99"), ["GPU.99", "CPU"]),
        (format!("ORT_DYLIB_PATH=absent.so {bench}"), ["ORT_DYLIB_PATH=absent.so", "unset"]),
        (
            format!("ORT_DYLIB_PATH=examples/labels.txt {bench}"),
            ["ORT_DYLIB_PATH=examples/labels.txt", "unset"],
        ),
    ] {
        assert!(!scratch.run(&line).fails(3, &phrases).stdout.contains("items / sec"));
    }
}

#[test]
fn a_precision_is_used_or_refused() {
    let scratch = Scratch::new();
    scratch.run("bench-callbacks examples/digits.popef --precision f16").fails(3, &["f16", "f32"]);
    // What OpenVINO can do depends on the processor, so its Python API says what to expect.
    let used = scratch.python(
        "
        import openvino
        for asked in ['f32', 'f16', 'bf16']:
            compiled = openvino.Core().compile_model('examples/digits.onnx', 'CPU', {'INFERENCE_PRECISION_HINT': asked})
            print(asked, compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name())
        ",
    );
    for (asked, used) in used.lines().map(|line| line.split_once(' ').unwrap()) {
        let run = scratch
            .run(&format!("bench-callbacks examples/digits.popef --device openvino --precision {asked}"));
        match asked == used {
            true => run.succeeds().prints(&format!("Precision: {asked}")),
            false => run.fails(3, &[asked]),
        };
    }
}

/// Pinned, every model would run on the first cores, and two devices would be no faster than one.
#[test]
fn openvino_ties_no_thread_to_a_core() {
    let scratch = Scratch::with_model("g (float[512,512] x) => (float[512,512] y) { y = MatMul(x, x) }", "");
    scratch.python(
        "
        masks = affinities('bench-callbacks m.onnx --device openvino --threads 1')
        assert masks == {frozenset(os.sched_getaffinity(0))}, masks
        ",
    );
}

#[test]
fn an_openvino_ir_runs_on_openvino_by_default() {
    let scratch = Scratch::new();
    scratch.python(
        "import openvino; openvino.save_model(openvino.Core().read_model('examples/digits.onnx'), 'm.xml', False)",
    );
    for bench in BENCHMARKS {
        let report = scratch.report(&format!("{bench} m.xml"));
        assert!(report["device"] == "openvino:CPU" && report["fed_by"] == "runtime", "{report}");
    }
    scratch.run("real-data -o ir.npz m.xml examples/feed.popef --precision f32").succeeds();
    scratch.run("real-data -o onnx.npz examples/digits.onnx examples/feed.popef").succeeds();
    scratch.python(
        "assert_allclose(*(next(iter(np.load(it).values())) for it in ['ir.npz', 'onnx.npz']), atol=1e-3)",
    );
    scratch.run("bench-callbacks m.xml --device cpu").refuses(&["--device openvino"]);
    scratch.run("truncate -s 100 m.bin; bench-callbacks m.xml").refuses(&["m.xml"]);
}

/// OpenVINO's C callback fires for a failed request as it does for a good one.
#[test]
fn a_failed_request_is_never_counted_as_a_success() {
    let scratch = Scratch::with_model(
        "g (float[6] x, int64[2] target) => (float[A,B] y) { y = Reshape(x, target) }",
        "np.savez('feed.npz', x=ramp(8, 6), target=[[2, 3]] * 5 + [[4, 4]] + [[3, 2]] * 2)",
    );
    scratch.write("out.npz", "earlier");
    for device in ["cpu", "openvino"] {
        for command in
            ["bench-callbacks m.onnx --feed", "bench-queues m.onnx --feed", "real-data -o out.npz m.onnx"]
        {
            for inflight in [1, 4] {
                let flags =
                    format!("-n 8 --device {device} --inflight {inflight} --anchor x --json failed.json");
                scratch
                    .run(&format!("{command} feed.npz {flags}"))
                    .fails(3, &["request 5"])
                    .prints("INCOMPLETE");
                let report = scratch.json("failed.json");
                let succeeded = report["requests"].as_u64().unwrap();
                assert!(report["failed"] == 1 && report["complete"] == false, "{report}");
                assert!(succeeded == 5 || inflight > 1 && succeeded < 8, "{report}");
            }
        }
    }
    assert_eq!(scratch.read("out.npz"), b"earlier");
}

#[test]
fn a_stale_output_shape_in_the_model_does_not_cut_the_result() {
    let stale = FIXED.replace("float[2,3] x", "float[N,3] x");
    let scratch = Scratch::with_model(
        &stale,
        "np.savez('x.npz', **{f'x/{it}': ramp(2 + it // 4, 3) for it in range(6)})",
    );
    scratch.run("real-data -o out.npz m.onnx x.npz").succeeds();
    scratch.python("for it in range(6): same(np.load('out.npz')[f'y/{it}'], ramp(2 + it // 4, 3))");
}

#[test]
fn outputs_that_are_other_names_for_a_tensor_follow_every_request() {
    let scratch = Scratch::with_model(
        "g (float[1,2] x) => (float[1,2] x, float[1,2] a, float[1,2] b, float[1,2] y, float[1,2] c, float[1,2] z,
                              float[1,2] e, float[1,2] f, float[1,2] w) <float[1,2] w = {7, 8}> {
            a = Dropout(x) b = Identity(x) y = Neg(x) c = Dropout(y) z = Dropout(y)
            hidden = Abs(y) e = Dropout(hidden) f = Cast<to = 1>(hidden) }",
        "np.save('x.npy', ramp(12, 2))",
    );
    for device in ["cpu", "openvino"] {
        scratch
            .run(&format!("real-data m.onnx x.npy -o {device}.npz --device {device} --streams 2"))
            .succeeds();
        scratch.python(&format!(
            "for name, expected in reference('m.onnx', [{{'x': row[None]}} for row in np.load('x.npy')]).items():
                same(np.load('{device}.npz')[name].ravel(), expected.ravel())"
        ));
        scratch.compare(&format!("m.onnx m.onnx --device {device} --input_data x.npy"), 0);
    }
}

#[test]
fn openvino_feeds_inputs_that_it_has_renamed() {
    let scratch = Scratch::with_model(
        "g (float[N] p, float[N] q, float[N] r) => (float[N] c, float[N] b, float[N] a) {
            c = Dropout(r) b = Neg(q) a = Dropout(p) }",
        "np.savez('x.npz', p=ramp(3), q=ramp(3) + 10, r=ramp(3) + 20)",
    );
    scratch.run("real-data m.onnx x.npz --device openvino --check").succeeds();
    scratch.compare("m.onnx m.onnx --device openvino --dim N=3", 0);
}
