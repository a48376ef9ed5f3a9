//! Getting ONNX Runtime on a machine that has none.

use crate::support::Scratch;

/// An empty cache, and a `python3` that has pip but none of the runtimes.
fn bare_machine() -> (Scratch, &'static str) {
    let scratch = Scratch::new();
    scratch.python(
        "
        import pip, venv
        venv.create('bare', symlinks=True)
        os.symlink(Path(pip.__file__).parent, next(Path('bare/lib').glob('python*/site-packages')) / 'pip')
        ",
    );
    let environment = "unset ORT_DYLIB_PATH OPENVINO_DYLIB_PATH ACCELRIG_OFFLINE LD_LIBRARY_PATH PYTHONPATH
        export ACCELRIG_CACHE=cache PATH=$PWD/bare/bin:$PATH;";
    (scratch, environment)
}

#[test]
fn offline_nothing_is_fetched() {
    let (scratch, bare) = bare_machine();
    let run = |line: &str| scratch.run(&format!("{bare} ACCELRIG_OFFLINE=1 {line}"));
    run("bench-callbacks examples/digits.popef")
        .fails(3, &["looked in", "cache", "accelrig setup onnxruntime"]);
    run("bench-callbacks examples/digits.popef --device openvino").fails(3, &["accelrig setup openvino"]);
    run("bench-callbacks examples/digits.popef --device null").succeeds();
    run("accelrig devices").succeeds().prints("missing").prints("accelrig setup");
    assert!(!scratch.path("cache").exists());
}

#[test]
fn an_installed_python_package_serves_without_set_up() {
    let scratch = Scratch::new();
    let environment =
        "unset ORT_DYLIB_PATH; ACCELRIG_OFFLINE=1 ACCELRIG_CACHE=cache PATH=$(dirname \"$PYTHON\"):$PATH";
    scratch.run(&format!("{environment} accelrig devices")).succeeds().prints("-packages/onnxruntime/capi");
    scratch.run(&format!("{environment} bench-callbacks examples/digits.popef")).succeeds();
}

#[test]
fn concurrent_first_starts_share_one_download() {
    let (scratch, bare) = bare_machine();
    let starts = "for start in 1 2 3 4; do bench-callbacks examples/digits.popef & starts+=($!); done
        for start in ${starts[@]}; do wait $start; done";
    let run = scratch.run(&format!("{bare} {starts}"));
    assert_eq!(run.succeeds().stdout.matches("items / sec").count(), 4);
    assert_eq!(run.stderr.matches("Setting up ONNX Runtime").count(), 1, "{}", run.stderr);
    assert!(!scratch.list("cache").iter().any(|name| name.contains("partial")));
    scratch.run(&format!("{bare} PIP_NO_INDEX=1 accelrig setup onnxruntime")).succeeds().prints("is ready");
}

#[test]
fn a_wheel_with_another_hash_is_not_installed() {
    let (scratch, bare) = bare_machine();
    scratch.python(
        "
        import importlib.metadata, platform, zipfile
        version, tag = importlib.metadata.version('onnxruntime'), f'cp311-cp311-manylinux_2_28_{platform.machine()}'
        os.mkdir('wheels'), os.mkdir('nothing')
        with zipfile.ZipFile(f'wheels/onnxruntime-{version}-{tag}.whl', 'w') as wheel:
            wheel.writestr('onnxruntime/capi/libonnxruntime.so.1', 'not the library')
            about = f'onnxruntime-{version}.dist-info'
            wheel.writestr(f'{about}/METADATA', f'Metadata-Version: 2.1\\nName: onnxruntime\\nVersion: {version}\\n')
            wheel.writestr(f'{about}/WHEEL', f'Wheel-Version: 1.0\\nTag: {tag}\\n')
        ",
    );
    for (folder, phrase) in [("wheels", "SHA-256"), ("nothing", "pip failed")] {
        let line = format!("{bare} PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD/{folder} accelrig setup onnxruntime");
        scratch.run(&line).fails(3, &[phrase, "ORT_DYLIB_PATH"]);
        assert_eq!(scratch.list("cache"), ["onnxruntime.lock"]);
    }
}

#[test]
fn a_damaged_runtime_is_named_and_mended() {
    let (scratch, bare) = bare_machine();
    // With no record of its files, as an earlier release left it.
    let copy = "mkdir cache; cp -RL \"$ACCELRIG_CACHE\"/onnxruntime-* cache; rm -f cache/*/*.json";
    scratch.run(copy).succeeds();
    let run =
        |line: &str| scratch.run(&format!("{bare} LIBRARY=$(echo cache/*/libonnxruntime.so.*); {line}"));
    let (bench, set_up) = ("bench-callbacks examples/digits.popef", "accelrig setup onnxruntime");
    let offline = format!("ACCELRIG_OFFLINE=1 {bench}");

    run(&format!("truncate -s 1000000 $LIBRARY; {offline}"))
        .fails(3, &["libonnxruntime.so", "cut short", set_up]);
    run(&format!("ORT_DYLIB_PATH=$LIBRARY {bench}")).fails(3, &["ORT_DYLIB_PATH", "cut short"]);
    run("accelrig devices").succeeds().prints("cut short");
    run(set_up).succeeds().remarks("cut short").prints("is ready");
    run(&offline).succeeds();

    run("printf damage | dd of=$LIBRARY bs=1 seek=1000000 conv=notrunc").succeeds();
    run(&format!("PIP_NO_INDEX=1 {set_up}"))
        .fails(3, &["pip failed"])
        .remarks("has changed since it was set up");
    run(&format!("rm cache/*/libonnxruntime_providers_shared.so; {offline}"))
        .fails(3, &["is missing", set_up]);
}
