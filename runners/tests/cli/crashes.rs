//! Runtimes that crash.

use crate::support::Scratch;

/// Other processors do not trap on this division.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_crash_names_the_runtime_and_the_stage_and_leaves_no_file() {
    let model = "g (int64[4] a, int64[4] b) => (int64[4] y) { y = Div(a, b) }";
    let scratch = Scratch::with_model(model, "np.savez('x.npz', a=np.full(4, -2**63), b=np.full(4, -1))");
    for (line, stage) in [
        ("real-data m.onnx x.npz -o out.npz", "running m.onnx on cpu"),
        ("offline-dump --model_path m.onnx --input_data x.npz", "running m.onnx on cpu"),
        ("bench-queues m.onnx --feed x.npz --device null --verify", "running the reference m.onnx on cpu"),
    ] {
        scratch.run(line).fails(3, &["ONNX Runtime crashed (SIGFPE in libonnxruntime.so", stage, "--device"]);
    }
    assert_eq!(scratch.list("."), ["examples", "m.onnx", "x.npz"]);
}

#[test]
fn a_crash_while_compiling_names_that_stage() {
    Scratch::new().python(
        "
        import signal
        endless_models()
        os.mkdir('cache')
        (runtime,) = Path(os.environ['ACCELRIG_CACHE']).glob('openvino-*')
        os.environ.update(ACCELRIG_CACHE='cache', OPENVINO_DYLIB_PATH=str(runtime))
        is_compiling = lambda: any(Path('cache').glob('compiled/*.partial*'))
        for name in ['SIGSEGV', 'SIGABRT']:
            child = started('bench-queues folded.onnx --dim N=4 --device openvino')
            wait_until(is_compiling, child)
            child.send_signal(getattr(signal, name))
            ended(child, 3, f'OpenVINO crashed ({name}) while loading folded.onnx on openvino:CPU', '--device')
            assert not is_compiling()
        ",
    );
}

#[test]
fn weights_that_are_cut_short_while_mapped_are_named() {
    Scratch::with_model(
        "g (float[512,512] x) => (float[512,512] y) { y = Add(x, w) }",
        "
        model = onnx.load('m.onnx')
        model.graph.initializer.append(numpy_helper.from_array(ramp(512, 512), 'w'))
        onnx.save(model, 'm.onnx', save_as_external_data=True, location='m.data')
        child = started('bench-callbacks m.onnx --duration 5m --threads 2')
        wait_until(lambda: 'm.data' in Path(f'/proc/{child.pid}/maps').read_text(), child)
        os.truncate('m.data', 0)
        ended(child, 3, 'ONNX Runtime crashed (SIGBUS', 'm.onnx on cpu', 'm.data was cut short')
        ",
    );
}
