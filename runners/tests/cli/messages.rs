//! Messages that could mislead, or bury what matters.

use crate::support::{FIXED, Scratch};

#[test]
fn many_warnings_of_one_kind_become_one() {
    let outputs = Vec::from_iter((0..27).map(|number| format!("float[3] y{number}"))).join(", ");
    let nodes = String::from_iter((0..27).map(|number| format!("y{number} = Sqrt(x) ")));
    let model = format!("g (float[3] x) => ({outputs}) {{ {nodes} }}");
    let scratch = Scratch::with_model(&model, "np.save('x.npy', -1 - ramp(3))");
    for line in ["real-data m.onnx x.npy -o out.npz", "bench-queues m.onnx --feed x.npy"] {
        let run = scratch.run(&format!("{line} --json r.json"));
        run.succeeds().remarks("'y0' is all NaN").remarks("(and 26 more like it, for 'y1', 'y2'");
        assert_eq!(run.stderr.matches("is all NaN").count(), 1);
        assert_eq!(scratch.json("r.json")["warnings"].to_string().matches("is all NaN").count(), 1);
    }
}

#[test]
fn equal_tensors_are_called_identical_only_if_no_operator_is_at_fault() {
    let model = "g (float[2] x) => (float[2] y) <float[2] w = {1, 1}> { y = Mul(x, w) }";
    let scratch =
        Scratch::with_model(model, &format!("save_model('other.onnx', {:?})", model.replace("1}", "2}")));
    scratch.run("compare m.onnx m.onnx").succeeds().prints("Every compared tensor is identical");
    let run = scratch.run("compare m.onnx other.onnx --input_data x=zeros");
    run.exits(1).prints("weight 'w' differs").prints(" 0 failed");
    assert!(!run.stdout.contains("identical"), "{}", run.stdout);
}

#[test]
fn a_pytorch_file_is_named_as_one_wherever_it_is_given() {
    let script = "
        import pickle, zipfile
        with zipfile.ZipFile('new.pt', 'w') as archive:
            archive.writestr('new/data.pkl', pickle.dumps({}, 2)), archive.writestr('new/data/0', bytes(24))
        Path('old.pth').write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2))
        os.link('old.pth', 'pytorch_model.bin')
        np.savez('x.npz', **{'x/data/0': ramp(2, 3)})
    ";
    let scratch = Scratch::with_model(FIXED, script);
    for file in ["new.pt", "old.pth"] {
        for line in ["bench-queues F", "accelrig model print F", "compare F F", "real-data m.onnx F -o o.npz"]
        {
            scratch.run(&line.replace('F', file)).refuses(&[file, "is a PyTorch file", "torch.onnx.export"]);
        }
        scratch
            .run(&format!("real-data m.onnx x=rand --labels {file}"))
            .refuses(&[file, "is a PyTorch file"]);
    }
    scratch.run("real-data m.onnx pytorch_model.bin -o o.npz").refuses(&["is a PyTorch file"]);
    scratch.run("compare x.npz x.npz").succeeds();
}
