//! `accelrig popef pack | dump | unpack`.

use crate::support::{OPEN_BATCH, Scratch};

#[test]
fn a_packed_model_has_fixed_anchors_and_unpacks_unchanged() {
    let scratch = Scratch::with_model(OPEN_BATCH, "");
    scratch.run("accelrig popef pack m.onnx --dim N=8 -o m.popef").succeeds();
    let dump = scratch.run("accelrig popef dump m.popef");
    for (name, side) in [("x", "INPUT"), ("y", "OUTPUT")] {
        let info = "TensorInfo: { dtype: F32, sizeInBytes: 128, shape [8, 4] }";
        dump.succeeds().prints(&format!("  Name: \"{name}\":\n    Type: {side}\n    {info}\n"));
    }
    assert_eq!(scratch.report("bench-callbacks m.popef")["batch"], 8);
    scratch.run("accelrig popef unpack m.popef -o out").succeeds();
    assert_eq!(scratch.read("out/model.onnx"), scratch.read("m.onnx"));
}

#[test]
fn external_weights_are_packed_with_the_model() {
    let scratch = Scratch::new();
    scratch.python(
        "
        os.mkdir('split')
        onnx.save(onnx.load('examples/digits.onnx'), 'split/m.onnx', save_as_external_data=True, location='w.data')
        ",
    );
    let real_data = |model: &str| {
        scratch.run(&format!("real-data -o out.npz {model} examples/feed.popef -n 5")).succeeds();
        scratch.read("out.npz")
    };
    let expected = real_data("examples/digits.onnx");
    assert_eq!(real_data("split/m.onnx"), expected);
    scratch.run("accelrig popef pack split/m.onnx -o m.popef; rm split/w.data").succeeds();
    assert_eq!(real_data("m.popef"), expected);
    scratch.run("bench-callbacks split/m.onnx").refuses(&["w.data"]);
}

#[test]
fn feeds_are_listed_in_the_lines_of_popef_dump() {
    let scratch = Scratch::new();
    scratch.python("np.save('x.npy', ramp(101, 1, 1, 28, 28, dtype='int32'))");
    let run =
        scratch.run("accelrig popef pack --feed input=x.npy -o feed.popef; accelrig popef dump feed.popef");
    run.succeeds().prints("PopEF file: feed.popef\nExecutables:\nFeeds:\n  Name: \"input\":\n    Version:");
    run.prints("Available read size: 316736\n    Number of tensors: 101\n");
    run.prints("TensorInfo: { dtype: S32, sizeInBytes: 3136, shape [1, 1, 28, 28] }");
    scratch.run("accelrig popef pack --feed x.npy -o bad.popef").refuses(&["NAME=FILE"]);
    scratch.run("accelrig popef pack --feed a=x.npy a=x.npy -o bad.popef").refuses(&["twice"]);
}

#[test]
fn any_names_unpack_to_distinct_files_inside_the_folder() {
    Scratch::new().python(
        "
        import safetensors.numpy
        names = ['a.b', 'a/b', 'a_b', 'A_B', 'x:0', '../up', '/root', '..', 'two words', '输入', 'n' * 300, 'n' * 301]
        arrays = {name: ramp(2, 3) + index for index, name in enumerate(names)}
        safetensors.numpy.save_file(arrays, 'in.safetensors')
        for line in ['pack --feed in.safetensors -o in.popef', 'unpack in.popef -o deep/out']:
            subprocess.run(['accelrig', 'popef', *line.split()], check=True)
        files = {it['name']: it['file'] for it in json.loads(Path('deep/out/manifest.json').read_text())['files']}
        assert os.listdir('deep') == ['out'] and len(os.listdir('deep/out')) == len(names) + 1
        for name, expected in arrays.items():
            same(np.load(Path('deep/out', files[name])), expected)
        ",
    );
}
