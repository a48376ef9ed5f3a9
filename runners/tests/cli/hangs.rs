//! Models that never finish, under time limits and signals.

use std::time::Duration;

use accelrig_testkit::with_growing_limit;
use serde_json::json;

use crate::support::Scratch;

const NEGATE: &str = "g (float[4] x) => (float[4] y) { y = Neg(x) }";

fn scratch() -> Scratch {
    let mut scratch = Scratch::with_model(NEGATE, "endless_models(); np.save('x.npy', ramp(4))");
    // Compilations are kept apart from the other tests', so that what is left of one shows.
    let runtimes = std::env::var("ACCELRIG_CACHE").unwrap();
    scratch.run(&format!("mkdir cache; ln -s {runtimes:?}/{{onnxruntime,openvino}}-* cache")).succeeds();
    scratch.set("ACCELRIG_CACHE", "cache");
    scratch
}

#[test]
fn timeout_ends_an_endless_run_in_every_command() {
    let scratch = scratch();
    scratch.python(
        "
        flags, reference = '--input_shape x:4 --compile_timeout 10m', '--reference loop.onnx'
        on_cpu, on_openvino = 'running loop.onnx on cpu', 'running loop.onnx on openvino:CPU'
        as_reference = 'ONNX Runtime did not finish running the reference loop.onnx on cpu'
        for line, phrase in [
            (f'compare loop.onnx m.onnx {flags} --json never.json', 'ONNX Runtime did not finish running'),
            (f'compare m.onnx loop.onnx {flags} --device openvino', on_openvino),
            (f'offline-dump --model_path loop.onnx {flags}', on_cpu),
            (f'bench-queues m.onnx --verify {reference} {flags}', as_reference),
            (f'accelrig capacity m.onnx --slo p99=1s --verify {reference} {flags}', as_reference),
            ('accelrig popef pack loop.onnx --dim N=4 -o never.popef', 'loop.onnx on cpu'),
        ]:
            ended(started(f'{line} --timeout 200ms'), 3, 'timed out', 'raise --timeout', phrase)
        ",
    );
    assert_eq!(scratch.list("."), ["cache", "examples", "folded.onnx", "loop.onnx", "m.onnx", "x.npy"]);
}

#[test]
fn a_check_that_times_out_keeps_the_figures_and_has_no_verdict() {
    let scratch = scratch();
    let line = "real-data m.onnx x.npy --check --reference loop.onnx --compile_timeout 10m --json r.json";
    with_growing_limit(Duration::from_millis(300), |limit| {
        let run = scratch.run(&format!("{line} --timeout {limit:?}"));
        let is_the_reference = run.fails(3, &["timed out"]).stderr.contains("the reference loop.onnx");
        is_the_reference.then_some(()).ok_or(run.stderr)
    });
    let report = scratch.json("r.json");
    assert_eq!(json!([report["requests"], report["complete"], report["check"]]), json!([1, false, null]));
}

#[test]
fn a_replay_that_times_out_is_no_verdict() {
    let model = "g (float[4] x) => (float[4] y) <int64 n = {2}, bool yes = {1}> {
        count = Abs(n)
        y = Loop(count, yes, x) <body = b (int64 i, bool go, float[4] v) => (bool again, float[4] w) {
            again = Identity(go) w = Neg(v) }> }";
    let script = "
        for tree in 'ab':
            ended(started(f'offline-dump --model_path m.onnx -o {tree}'), 0)
        edit_tensor('b', 'count', lambda count: count + 2**62)
        edit_tensor('b', 'y', lambda y: y + 1)
    ";
    let scratch = Scratch::with_model(model, script);
    for line in ["compare a/* b/*", "accelrig shell a/* b/* -c 'ac -c'"] {
        scratch.run(&format!("{line} --timeout 200ms")).fails(3, &["timed out", "ONNX Runtime"]);
    }
}

#[test]
fn an_endless_compilation_ends_and_leaves_nothing() {
    let scratch = scratch();
    scratch.python(
        "
        import signal
        flags = 'folded.onnx --dim N=4 --device openvino'
        waiting = started(f'offline-dump --model_path {flags} --timeout 1ms')
        ended(waiting, 3, 'OpenVINO did not finish loading folded.onnx', 'within 5s', '--timeout')
        compiling = started(f'accelrig compile {flags} -o never.blob --compile_timeout 300ms')
        ended(compiling, 3, 'OpenVINO did not finish compiling folded.onnx', '--compile_timeout')
        searching = started(f'accelrig capacity {flags} --slo p99=1s')
        wait_until(lambda: any(Path('cache').glob('compiled/*.partial*')), searching)
        searching.send_signal(signal.SIGTERM)
        ended(searching, 130)
        ",
    );
    assert!(scratch.list("cache/compiled").iter().all(|name| name.ends_with(".lock")));
    assert_eq!(scratch.list("."), ["cache", "examples", "folded.onnx", "loop.onnx", "m.onnx", "x.npy"]);
}

#[test]
fn each_signal_ends_an_endless_reference_and_keeps_the_figures() {
    let scratch = scratch();
    scratch.python(
        "
        import signal
        # Whatever the tests were started under.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        for name in ['SIGINT', 'SIGTERM', 'SIGHUP']:
            child = started(f'real-data m.onnx x.npy --check --reference loop.onnx -o {name}.npz --json r.json')
            # The outputs are written before they are checked.
            wait_until(Path(f'{name}.npz').exists, child)
            child.send_signal(getattr(signal, name))
            ended(child, 130)
            report = json.loads(Path('r.json').read_text())
            assert (report['requests'], report['complete']) == (1, False), report
            os.remove('r.json'), os.remove(f'{name}.npz')

            child = started('real-data loop.onnx x.npy -o never.npz')
            wait_until(lambda: any(Path().glob('.*.partial')), child)
            child.send_signal(getattr(signal, name))
            ended(child, 130)
        ",
    );
    assert_eq!(scratch.list("."), ["cache", "examples", "folded.onnx", "loop.onnx", "m.onnx", "x.npy"]);
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    Scratch::new().python(
        "
        import signal
        child = started('nohup bench-queues examples/digits.onnx --device null:service=10ms -n 30')
        child.stdout.readline()
        child.send_signal(signal.SIGHUP)
        ended(child, 0)
        ",
    );
}
