//! Frozen graphs in the measuring commands and offline-dump, against TensorFlow's Python results.

use std::sync::OnceLock;

use accelrig_testkit::ascend_sample;

use crate::support::{BENCHMARKS, Scratch};

/// A folder with the files of `tensorflow_models.py`, which runs once: importing TensorFlow takes seconds.
pub fn with_graphs() -> Scratch {
    static MADE: OnceLock<Vec<u8>> = OnceLock::new();
    let archive = MADE.get_or_init(|| {
        let maker = Scratch::new();
        maker.python(include_str!("tensorflow_models.py"));
        maker.run("tar cf .made.tar --exclude examples *").succeeds();
        maker.read(".made.tar")
    });
    let scratch = Scratch::new();
    scratch.write("made.tar", archive);
    scratch.run("tar xf made.tar").succeeds();
    scratch
}

/// Holds every tensor of the tree in `folder` to Python's, and returns their names.
fn check_tree(scratch: &Scratch, folder: &str, recorded: &str) -> String {
    scratch.python(&format!(
        "
        root = next(Path('{folder}').iterdir())
        expected, entries = np.load('{recorded}'), json.load(open(root / 'manifest.json'))['samples'][0]['tensors']
        entries = [it for it in entries if not it['name'].startswith(('cond/', 'while/', 'assert'))]
        for entry in entries:
            assert_allclose(np.load(root / entry['file']), expected[entry['name']], 1e-4, 1e-5, strict=True)
        print(*[it['name'] for it in entries], *os.listdir(root / 'dump_data'))
        "
    ))
}

#[test]
fn the_benchmarks_run_a_graph_quietly_with_the_threads_asked_for() {
    let scratch = with_graphs();
    for benchmark in BENCHMARKS {
        let line = format!("{benchmark} model.pb --streams 2 --threads 3 --input_shape x:4,6,6,2 --anchor x");
        let run = scratch.run(&format!("{line} --json report.json"));
        run.succeeds().prints("2 streams of 3 threads").prints("Output 'y:0'");
        assert!(
            run.stderr.lines().all(|line| line.starts_with("warning: ") || line.starts_with("note: ")),
            "{}",
            run.stderr
        );
        let report = scratch.json("report.json");
        assert_eq!((&report["device"], &report["batch"]), (&"tensorflow".into(), &4.into()));
    }
    scratch.run("bench-queues model.pb --device openvino --verify").succeeds();
    assert_eq!(scratch.report("bench-callbacks half.pb")["precision"], "f16");
}

#[test]
fn either_spelling_names_an_input_in_every_feed() {
    let scratch = with_graphs();
    scratch
        .python("np.savez('a.npz', x=np.load('x.npy')); os.mkdir('b'); np.save('b/x.npy', np.load('x.npy'))");
    for (index, feed) in ["x=x.npy", "x:0=x.npy", "a.npz", "b", "x.npy --device openvino"].iter().enumerate()
    {
        scratch.run(&format!("real-data -o out{index}.npz model.pb {feed}")).succeeds();
    }
    scratch.python(
        "
        for index in range(5):
            assert_allclose(np.load(f'out{index}.npz')['y:0'][0], np.load('model.npz')['y:0'], 1e-4, strict=True)
        ",
    );
}

#[test]
fn what_cannot_run_is_refused_in_a_line() {
    let scratch = with_graphs();
    scratch.write("cut.pb", &scratch.read("model.pb")[..300]);
    scratch.run("bench-callbacks cut.pb").refuses(&["cut.pb", "truncated"]);
    scratch.run("bench-callbacks unfrozen.pb").refuses(&["not frozen", "'scale'"]);
    scratch.run("bench-callbacks model.pb --device cpu").refuses(&["--device tensorflow"]);
    scratch.run("bench-callbacks model.onnx --device tensorflow").refuses(&["--device cpu"]);
    scratch.run("bench-callbacks model.pb --precision bf16").fails(3, &["would compute in f32"]);
    scratch
        .run("ONEDNN_DEFAULT_FPMATH_MODE=BF16 bench-callbacks model.pb")
        .fails(3, &["FPMATH_MODE", "unset"]);
    // OpenVINO can run the graph on a machine that has no TensorFlow, but never stands in for it.
    let absent = "TENSORFLOW_DYLIB_PATH=examples bench-callbacks model.pb";
    scratch.run(absent).fails(3, &["TENSORFLOW_DYLIB_PATH"]);
    scratch.run(&format!("{absent} --device openvino")).succeeds();
}

#[test]
fn dumps_hold_what_python_fetches() {
    let scratch = with_graphs();
    for device in ["tensorflow", "openvino"] {
        scratch
            .run(&format!(
                "offline-dump --model_path model.pb --input_data x.npy --device {device} -o {device}"
            ))
            .succeeds();
        let names = format!("net/conv:0 net/act:0 net/pool:0 net/dense:0 y:0 {device}");
        assert_eq!(check_tree(&scratch, device, "model.npz"), names);
    }
    scratch.run("ls tensorflow/*/dump_data/tensorflow/net_conv.0.????????????????.npy").succeeds();
    scratch
        .run("offline-dump --model_path model.pb --input_data x.npy --include y:0,net/act -o some")
        .succeeds();
    assert_eq!(check_tree(&scratch, "some", "model.npz"), "net/act:0 y:0 tensorflow");

    scratch
        .run("offline-dump --model_path awkward.pb --input_data small.npy -o odd")
        .succeeds()
        .remarks("'text:0'");
    let names = check_tree(&scratch, "odd", "awkward.npz");
    assert!(["halves:1", "parsed:0", "best:0 best:1"].iter().all(|name| names.contains(name)), "{names}");
}

#[test]
#[ignore = "needs ../shared"]
fn the_pong_player_agrees_with_python_and_with_openvino() {
    let (player, scratch) = (ascend_sample("pb/a3c_pong_model.pb"), with_graphs());
    assert_eq!(scratch.read("pong.pb"), std::fs::read(player).unwrap());
    for device in ["tensorflow", "openvino"] {
        let flags = format!("--device {device} --precision f32 --input_data s=frame.npy");
        scratch.run(&format!("offline-dump --model_path pong.pb {flags} -o {device}")).succeeds();
        assert!(check_tree(&scratch, device, "pong.npz").contains("W_0/actor/ap/Softmax:0 out_a:0"));
        scratch.run(&format!("real-data pong.pb frame.npy -o out.npz --device {device}")).succeeds();
        scratch.python("same(np.load('out.npz')['out_a:0'][0], np.load('pong.npz')['out_a:0'])");
    }
    let report = scratch.compare("pong.pb pong.pb --device openvino --precision f32", 0);
    assert!(report["compared"] == 17 && report["replayed"] == 17, "{report}");
}
