//! The grammars of FEED and `--input_data`, and how feeds divide into requests.

use crate::support::{FIXED, OPEN_BATCH, SUBTRACT, Scratch, warns};

const TWO_INPUTS: &str = "
    import safetensors.numpy
    a, b = 3 * ramp(2, 3), ramp(2, 3)
    os.mkdir('named'), os.mkdir('numbered')
    np.save('named/a.npy', a), np.save('named/b.npy', b), b.tofile('b.bin')
    for index, array in enumerate([a, b]):
        onnx.save_tensor(numpy_helper.from_array(array), f'numbered/input_{index}.pb')
    onnx.save_tensor(numpy_helper.from_array(a), 'numbered/output_0.pb')
    np.savez('plain.npz', b=b, a=a), np.savez_compressed('small.npz', a=a, b=b), np.savez('nameless.npz', a, b)
    np.savez('misspelt.npz', a=a, bb=b), np.savez('only_a.npz', a=a), np.save('twice.npy', ramp(4, 3))
    safetensors.numpy.save_file({'a': a, 'b': b}, 'both.safetensors')
";

#[test]
fn every_grammar_reaches_the_right_input() {
    let scratch = Scratch::with_model(SUBTRACT, TWO_INPUTS);
    scratch.run("accelrig popef pack --feed b=named/b.npy a=named/a.npy -o both.popef").succeeds();
    let forms = [
        "m.onnx plain.npz",
        "m.onnx small.npz",
        "m.onnx nameless.npz",
        "m.onnx both.safetensors",
        "m.onnx both.popef",
        "m.onnx named",
        "m.onnx numbered/",
        "m.onnx b=named/b.npy a=named/a.npy",
        "m.onnx only_a.npz b=b.bin",
        "m.onnx a=plain.npz b=both.safetensors",
        "m.onnx --input_data named/a.npy,b.bin",
        "m.onnx --input-data 'named/a.npy, b.bin,'",
        "m.onnx --input_data b=b.bin,a=named/a.npy",
        "m.onnx --input_data b=b.bin a=named/a.npy",
        "m.onnx --input_data b=b.bin --input_data a=named/a.npy",
        "--input_data named/a.npy,b.bin m.onnx",
        "--input_data b=b.bin a=named/a.npy m.onnx",
        "--input_data b=b.bin m.onnx only_a.npz",
    ];
    for (index, form) in forms.iter().enumerate() {
        scratch.run(&format!("real-data -o out{index}.npz {form}")).succeeds();
    }
    scratch.run("real-data -o fillers.npz m.onnx --input_data a=zeros b=ones").succeeds();
    scratch.run("bench-callbacks --input_data a=rand b=ones m.onnx").succeeds();
    scratch.python(&format!(
        "for index in range({}): same(np.load(f'out{{index}}.npz')['y'], 2 * ramp(1, 2, 3))
same(np.load('fillers.npz')['y'], np.full((1, 2, 3), -1, 'float32'))",
        forms.len()
    ));
}

#[test]
fn inputs_are_never_guessed() {
    let scratch = Scratch::with_model(SUBTRACT, TWO_INPUTS);
    for (feed, phrases) in [
        ("a=named/a.npy bb=b.bin", &["'bb'", "'a', 'b'"][..]),
        ("misspelt.npz", &["'bb'", "'a', 'b'"]),
        ("only_a.npz", &["no data for 'b'"]),
        ("named/a.npy", &["NAME=FILE"]),
        ("plain.npz a=named/a.npy", &["'a' is given twice"]),
        ("a=twice.npy b=b.bin", &["2 requests", "'a'", "'b'"]),
        ("--input_data b.bin,b.bin,b.bin", &["3 given", "2 inputs"]),
        ("absent.npz", &["absent.npz"]),
        ("plain.npz -n 2", &["2 requests", "holds 1"]),
    ] {
        scratch.run(&format!("real-data -o out.npz m.onnx {feed}")).refuses(phrases);
    }
    scratch.run("NUM=2 real-data -o out.npz m.onnx plain.npz").refuses(&["NUM", "holds 1"]);
}

#[test]
fn outputs_keep_the_input_order_across_streams() {
    let scratch = Scratch::with_model(FIXED, "np.save('x.npy', ramp(500, 2, 3))");
    for device in ["cpu", "openvino"] {
        let flags = format!("--device {device} --streams 2 --inflight 16 --precision f32");
        scratch.run(&format!("real-data -o {device}.npz m.onnx x.npy {flags}")).succeeds();
    }
    scratch.run("NUM=3 real-data -o first.npz m.onnx x.npy").succeeds();
    scratch.python(
        "
        for name, count in dict(cpu=500, openvino=500, first=3).items():
            same(np.load(f'{name}.npz')['y'], ramp(count, 2, 3))
        ",
    );
}

#[test]
fn a_last_partial_batch_is_padded_and_trimmed() {
    let scratch = Scratch::with_model(OPEN_BATCH, "np.save('x.npy', ramp(8, 4))");
    let report = scratch.report("real-data -o out.npz m.onnx x.npy --dim N=3");
    assert!(report["requests"] == 3 && report["items"] == 8 && report["batch"] == 3, "{report}");
    assert_eq!(scratch.report("real-data -o whole.npz m.onnx x.npy")["requests"], 1);
    scratch.run("real-data -o out.popef m.onnx x.npy --dim N=3").succeeds().remarks("padded to 3");
    scratch.run("real-data -o again.npz m.onnx x=out.popef --dim N=3").succeeds();
    scratch.run("real-data -o twice.npz m.onnx x=out.npz --dim N=3").succeeds();
    scratch.python(
        "
        same(np.load('whole.npz')['y'], ramp(1, 8, 4))
        for name in ['out', 'again', 'twice']:
            out = np.load(f'{name}.npz')
            assert list(out) == ['y/0', 'y/1', 'y/2']
            same(np.concatenate(list(out.values())), ramp(8, 4))
        ",
    );
}

#[test]
fn only_the_batch_axis_is_trimmed() {
    let scratch = Scratch::with_model(
        "g (float[N,3] x, float[K,3] keys) => (float[3,N] turned, float[K,N] scores, float[3] sum)
            <int64[1] rows = {0}> {
            turned = Transpose(x)
            scores = MatMul(keys, turned)
            sum = ReduceSum<keepdims = 0>(x, rows)
        }",
        "np.save('x.npy', ramp(2, 3)); np.save('keys.npy', ramp(4, 3))",
    );
    let report = scratch.report("real-data -o out.npz m.onnx x=x.npy keys=ones --dim N=3 --dim K=3");
    assert!(warns(&report, "'sum' has no batch axis") && !warns(&report, "'scores'"), "{report}");
    scratch.python(
        "
        out = np.load('out.npz')
        same(out['turned'][0], ramp(2, 3).T)
        same(out['scores'][0], np.ones((3, 3), 'float32') @ ramp(2, 3).T)
        assert out['sum'].shape == (1, 3)
        ",
    );
}

#[test]
fn varying_shapes_are_kept_and_read_back() {
    let scratch = Scratch::with_model(
        "g (float[1,T] x) => (float[1,T] y) { y = Neg(x) }",
        "np.savez('in.npz', **{f'x/{index}': ramp(1, 2 + index // 2 % 3) + index for index in range(12)})",
    );
    for device in ["cpu", "openvino"] {
        for middle in ["npz", "popef", "safetensors"] {
            let real_data = format!("real-data --device {device} --precision f32 m.onnx");
            scratch.run(&format!("{real_data} in.npz -o middle.{middle}")).succeeds();
            scratch.run(&format!("{real_data} x=middle.{middle} -o back/{device}-{middle}.npz")).succeeds();
        }
    }
    let dump = scratch.run("accelrig popef dump middle.popef");
    assert_eq!(dump.succeeds().stdout.matches("Number of tensors: 2").count(), 6);
    scratch.python(
        "
        given = np.load('in.npz')
        for result in map(np.load, Path('back').iterdir()):
            assert len(result) == 12
            for index in range(12):
                same(result[f'y/{index}'], given[f'x/{index}'])
        ",
    );
}

#[test]
fn a_feed_far_larger_than_the_memory_used_streams() {
    let scratch = Scratch::with_model(
        "g (float[1,1048576] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
        "
        sparse = np.lib.format.open_memmap('x.npy', 'w+', 'float32', (1100, 1, 1048576))
        sparse[-1, 0, -1] = 7
        sparse.flush()
        ",
    );
    // 4.3 GiB, so the last request also lies beyond 32-bit offsets.
    let report = scratch.report("ulimit -d 1000000; real-data -o out.npz m.onnx x.npy --threads 1");
    assert!(report["peak_memory_bytes"].as_u64().unwrap() < 500 << 20, "{report}");
    scratch.python("same(np.load('out.npz')['y'], np.float32([0] * 1099 + [7]))");
    let report = scratch.report("ulimit -d 1000000; bench-queues m.onnx --feed x.npy -n 400 --threads 1");
    assert!(report["peak_memory_bytes"].as_u64().unwrap() < 500 << 20, "{report}");
}
